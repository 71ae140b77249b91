//! The twin of `solve.c`, with the same arguments and output. Its solver borrows the values, as only a Rust program's can.

use std::{env, error::Error, fs, time::Instant};

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use spargo::{Bsr, Device, Options, Pattern, System, Vector};

const RUNS: usize = 10;

fn next_array<T: Pod>(bytes: &mut &[u8], len: usize) -> Vec<T> {
    pod_collect_to_vec(bytes.split_off(..len * size_of::<T>()).expect("the file is too short"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, device, options, x_path] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: solve FILE cpu|cuda OPTIONS X_FILE".into());
    };
    let (device, options, file): (Device, Options, _) = (device.parse()?, options.parse()?, fs::read(path)?);
    let bytes = &mut &file[..];
    let [block_rows, side, blocks] = next_array::<[usize; 3]>(bytes, 1)[0];
    let n = block_rows * side;
    let mut numbers = |len| Vector::from(next_array::<f64>(bytes, len)).to(&device);
    let (values, b, mut x) = (numbers(blocks * side * side)?, numbers(n)?, numbers(n)?);
    let mut indices = |len| Vector::from(next_array::<i32>(bytes, len)).to(&device);
    let (offsets, columns) = (indices(block_rows + 1)?, indices(blocks)?);

    let now = || device.synchronize().map(|()| Instant::now());
    let mut least = [f64::INFINITY; 3];
    for _ in 0..RUNS {
        let start = now()?;
        let a = Bsr::new(Pattern::from_vectors((n, n), side, &offsets, &columns)?, values.view())?;
        let mut system = System::new(a.view(), &options)?;
        system.solve(&b)?;
        let solved = now()?;
        x = system.solve(&b)?;
        let solved_again = now()?;
        system.refactor(a.view())?;
        let times = [solved - start, solved_again - solved, now()? - solved_again];
        least.iter_mut().zip(times).for_each(|(least, time)| *least = least.min(1e3 * time.as_secs_f64()));
    }
    println!("{} {} {}", least[0], least[1], least[2]);
    Ok(fs::write(x_path, cast_slice(&x.to_vec()?))?)
}
