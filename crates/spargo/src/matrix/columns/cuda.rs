//! Launching `columns.cu`. The callers have checked every length and device against the block's shape.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::{CHUNK, Columns, MEASURES, Residuals};
use crate::{
    Matrix, Result, Scalar, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
    matrix::Storage,
    scalar::sealed::Scalar as _,
};

static PROGRAM: Program = Program { name: "columns", files: &[include_str!("columns.cu")] };

const THREADS: usize = 256;

/// The right-hand sides that share a pass over the matrix.
const WIDTH: usize = 4;

/// A row gets a lane for about so many of the entries that rows have on average, and for at most so many of the longest row's.
const USUAL_ENTRIES_PER_LANE: usize = 4;
const MOST_ENTRIES_PER_LANE: usize = 256;

/// A GPU runs this many lanes at the same time. Within that number, each row may get as many as the longest one needs.
const FREE_LANES: usize = 1 << 16;

/// A sparse row with more entries than this gets a whole block.
const LONG_ROW: usize = 2048;

/// So many blocks fill a GPU.
const BLOCKS: usize = 1024;

fn defines<T: Scalar>() -> [Define; 7] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Wide", T::Wide::CUDA),
        Define::Int("THREADS", THREADS),
        Define::Int("CHUNK", CHUNK),
        Define::Int("MEASURES", MEASURES),
        Define::Int("WIDTH", WIDTH),
        Define::Int("LONG_ROW", LONG_ROW),
    ]
}

fn kernel<T: Scalar>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines::<T>(), name)
}

/// `Coefficients` in columns.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Coefficients {
    values: Address,
    offsets: Address,
    columns: Address,
    block_size: usize,
    steps: [usize; 3],
}

/// `System` in columns.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct System {
    shape: Columns,
    a: Coefficients,
    x: Address,
    b: Address,
    r: Address,
    magnitudes: Address,
    weights: Address,
}

const _: () =
    assert!(size_of::<Coefficients>() == 56 && size_of::<Columns>() == 24 && size_of::<System>() == 120);

pub(super) fn norms<T: Scalar>(gpu: &'static Gpu, columns: Columns, v: &Vector<T>) -> Result<Vec<f64>> {
    let partial = Vector::<f64>::for_overwrite(columns.count() * columns.chunks(), v.device())?;
    let grid = Grid::one_each(partial.len() * WARP, THREADS);
    // SAFETY: each warp reads one chunk of the block, and writes one number.
    unsafe { kernel::<T>(gpu, c"norms")?.launch(grid, [&columns, v, &partial]) }?;
    partial.into_vec()
}

pub(super) fn measures<T: Scalar>(
    gpu: &'static Gpu,
    Residuals { columns, values, magnitudes, .. }: &Residuals<T>,
    b: Option<&Vector<T>>,
    weights: &Vector<f64>,
) -> Result<Vec<f64>> {
    let partial =
        Vector::<f64>::for_overwrite(columns.count() * columns.chunks() * MEASURES, values.device())?;
    let (grid, b) = (Grid::one_each(partial.len() * WARP, THREADS), Address::or_null(b));
    // SAFETY: each warp reads one chunk of the blocks and of the weights, and writes one number.
    unsafe {
        kernel::<T>(gpu, c"measures")?.launch(grid, [columns, &b, values, magnitudes, weights, &partial])
    }?;
    partial.into_vec()
}

pub(super) fn scale<T: Scalar>(
    gpu: &'static Gpu,
    columns: Columns,
    v: &mut Vector<T>,
    of_rows: &Vector<f64>,
    of_columns: Option<&[f64]>,
) -> Result<()> {
    let of_columns = of_columns.map(|factors| Vector::from(factors).to(v.device())).transpose()?;
    let (grid, of_columns) = (Grid::one_each(v.len(), THREADS), Address::or_null(of_columns.as_ref()));
    v.as_mut_ptr()?;
    // SAFETY: each thread takes one entry of the block, with its row's and its column's factor.
    unsafe { kernel::<T>(gpu, c"scale")?.launch(grid, [&columns, v, of_rows, &of_columns]) }
}

pub(super) fn add<T: Scalar>(
    gpu: &'static Gpu,
    columns: Columns,
    x: &mut Vector<T>,
    d: &Vector<T>,
    chosen: &[bool],
) -> Result<()> {
    let flags = || Vector::from(Vec::from_iter(chosen.iter().map(|&flag| u32::from(flag)))).to(x.device());
    let flags = chosen.contains(&false).then(flags).transpose()?;
    let chosen = Address::or_null(flags.as_ref());
    x.as_mut_ptr()?;
    // SAFETY: each thread takes one entry of the blocks, with its column's flag.
    unsafe { kernel::<T>(gpu, c"add")?.launch(Grid::one_each(x.len(), THREADS), [&columns, x, d, &chosen]) }
}

pub(super) fn residuals<T: Scalar>(
    gpu: &'static Gpu,
    a: &Matrix<T>,
    x: &Vector<T>,
    b: Option<&Vector<T>>,
    Residuals { columns, values, magnitudes, weights, .. }: &mut Residuals<T>,
) -> Result<()> {
    let (coefficients, longest_row) = match a.storage() {
        Storage::Sparse(a) => {
            let [offsets, columns] = a.pattern().arrays().each_ref().map(Address::of);
            let (values, block_size) = (Address::of(a.values()), a.block_size());
            let longest = a.pattern.longest_row() * block_size;
            (Coefficients { values, offsets, columns, block_size, steps: [0; 3] }, longest)
        }
        Storage::Dense(a) => {
            let (row_step, column_step) = a.layout().major_first((a.stride(), 1));
            let steps = [a.spacing(), row_step, column_step];
            (Coefficients { values: Address::of(a.values()), steps, ..Zeroable::zeroed() }, columns.rows)
        }
    };
    let has_long_rows = matches!(a.storage(), Storage::Sparse(_)) && longest_row > LONG_ROW;
    let longest_row = if has_long_rows { LONG_ROW } else { longest_row };
    let lanes = (a.nnz() / columns.rows / USUAL_ENTRIES_PER_LANE).max(longest_row / MOST_ENTRIES_PER_LANE);
    let spare_lanes = (longest_row / USUAL_ENTRIES_PER_LANE).min(FREE_LANES / columns.rows);
    let lanes = lanes.max(spare_lanes).next_power_of_two().min(WARP);
    let groups = columns.matrices * columns.width.div_ceil(WIDTH) * columns.rows;
    let system = System {
        shape: *columns,
        a: coefficients,
        x: Address::of(x),
        b: Address::or_null(b),
        r: Address::of(values),
        magnitudes: Address::of(magnitudes),
        weights: Address::of(weights),
    };
    let name = if columns.width == 1 { c"one_residual" } else { c"many_residuals" };
    // SAFETY: the matrix is valid and has the block's rows, and each group of lanes writes one row of a few columns.
    unsafe {
        kernel::<T>(gpu, name)?.launch(Grid::one_each(groups * lanes, THREADS), [&system, &(lanes as u32)])
    }?;
    if has_long_rows {
        let blocks = columns.rows.div_ceil(THREADS).max(BLOCKS);
        let grid = Grid { blocks: blocks * columns.width, threads: THREADS };
        // SAFETY: likewise, and each row that was left out goes to one block for each column.
        unsafe { kernel::<T>(gpu, c"long_residuals")?.launch(grid, [&system, &(blocks as u32)]) }?;
    }
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let kernels = ["norms", "measures", "scale", "add", "one_residual", "many_residuals", "long_residuals"];
    compile_for_every_chip(&PROGRAM, &each_type!(defines()), &kernels);
}
