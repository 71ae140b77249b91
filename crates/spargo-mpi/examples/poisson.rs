//! Solves −u″ = 2 on (0, 1) with u = 0 at both ends. Each rank assembles only its own rows.
//!
//! `mpirun -n 4 target/release/examples/poisson`

use spargo::distributed::{Matrix, Solver};
use spargo_mpi::mpi::{self, Threading};

const POINTS: usize = 100_000;

fn main() -> spargo::Result<()> {
    let (universe, _) = mpi::initialize_with_threading(Threading::Serialized).expect("MPI starts once");
    let ranks = spargo_mpi::ranks(&universe.world())?;
    let own = POINTS * ranks.rank() / ranks.size()..POINTS * (ranks.rank() + 1) / ranks.size();

    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for i in own.clone() {
        for j in i.saturating_sub(1)..POINTS.min(i + 2) {
            columns.push(j);
            values.push(if j == i { 2.0 } else { -1.0 });
        }
        offsets.push(columns.len());
    }
    let step = 1.0 / (POINTS + 1) as f64;
    let b = vec![2.0 * step * step; own.len()];

    let u = spargo::with_threads(ranks.threads(), || {
        let a = Matrix::new(&ranks, 1, &offsets, &columns, &values.into())?;
        Solver::new(&a, &"method=cg preconditioner=amg rtol=1e-6".parse()?)?.solve(&b.into())
    })??;

    let exact = own.map(|i| (i + 1) as f64 * step).map(|x| x * (1.0 - x));
    let error = u.as_slice()?.iter().zip(exact).map(|(u, exact)| (u - exact).abs()).fold(0.0, f64::max);
    println!("rank {}: the largest error is {error:.0e}", ranks.rank());
    Ok(())
}
