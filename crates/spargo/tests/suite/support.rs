//! Seeded inputs, and comparisons.

use std::fmt::Debug;

use spargo::{Bsr, Coo, Csr, Device, Options, Report, Result, Scalar, Solver, Vector};

pub use crate::random::Random;

impl Random {
    /// Random blocks at these places and on the diagonal, which dominates. Each diagonal block has its rows
    /// rotated, so that inverting it takes pivoting.
    pub fn matrix(
        &mut self,
        n: usize,
        b: usize,
        places: impl IntoIterator<Item = (usize, usize)>,
    ) -> Bsr<'static, f64> {
        let (mut coo, mut weights) = (Coo::new((n * b, n * b)).unwrap(), vec![0.0; n]);
        for (i, j) in places.into_iter().chain((0..n).map(|i| (i, i))) {
            (0..b * b).for_each(|k| coo.push(i * b + k / b, j * b + k % b, self.signed()).unwrap());
            weights[i] += b as f64;
        }
        (0..n * b)
            .for_each(|row| coo.push(row, row / b * b + (row + 1) % b, 1.5 * weights[row / b]).unwrap());
        coo.into_csr().unwrap().to_bsr(b).unwrap()
    }

    /// Places near the diagonal, with no symmetry, and rows of very different lengths.
    pub fn places(&mut self, n: usize, reach: usize) -> Vec<(usize, usize)> {
        let mut places = Vec::new();
        for i in 0..n {
            let length = [0, 1, 2, 3, 5, 8, 8, 30][self.below(8)];
            places.extend(
                (0..length).map(|_| (i, (i + self.below(2 * reach)).saturating_sub(reach).min(n - 1))),
            );
        }
        places
    }
}

/// The entries of these rows that are not zero.
pub fn sparse<T: Scalar, const N: usize>(rows: &[[T; N]]) -> Csr<'static, T> {
    spargo::Dense::new((rows.len(), N), spargo::Layout::RowMajor, rows.as_flattened())
        .unwrap()
        .to_csr()
        .unwrap()
}

pub fn upload<T: Scalar>(values: &[T], device: &Device) -> Vector<'static, T> {
    Vector::from(values).to(device).unwrap()
}

/// Solves from a zero guess.
pub fn solve_with<T: Scalar>(
    a: &Bsr<T>,
    b: &[T],
    options: &Options,
    device: &Device,
) -> Result<(Report, Vec<T>)> {
    let (a, mut x) = (a.to(device)?, Vector::zeros(b.len(), device)?);
    let mut solver = Solver::new(a.pattern(), options)?;
    solver.refactor(&a)?;
    Ok((solver.solve_into(&a, &upload(b, device), &mut x)?, x.into_vec()?))
}

/// The same pattern, with each value replaced by `change(row, column, value)`.
pub fn changed(a: &Bsr<f64>, change: impl Fn(usize, usize, f64) -> f64) -> Bsr<'static, f64> {
    let values: Vec<_> = a.entries().unwrap().map(|(i, j, value)| change(i, j, value)).collect();
    Bsr::new(a.pattern().clone(), values).unwrap()
}

/// `‖x − y‖₂ / ‖y‖₂`, at any scale.
pub fn distance(x: &[f64], y: &[f64]) -> f64 {
    assert_eq!(x.len(), y.len());
    let norm = |values: &mut dyn Iterator<Item = f64>| values.fold(0.0, f64::hypot);
    norm(&mut x.iter().zip(y).map(|(x, y)| x - y)) / norm(&mut y.iter().copied()).max(f64::MIN_POSITIVE)
}

pub fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "expected {words:?} in {message:?}");
}

/// Runs a check for each block size at once, since a GPU compiles its kernels anew for each.
pub fn for_each_block_size(check: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    concurrently(1..=spargo::MAX_BLOCK_SIZE, check)
}

pub fn concurrently<I: Send>(
    items: impl IntoIterator<Item = I>,
    check: impl Fn(I) -> Result<()> + Sync,
) -> Result<()> {
    // A sanitizer loses track of launches from several threads.
    if std::env::var_os("SPARGO_TEST_SERIALLY").is_some() {
        return items.into_iter().try_for_each(check);
    }
    std::thread::scope(|scope| {
        let check = &check;
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(move || check(item))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// The Laplacian of a graph with these conductances, plus `grounding(i)` on the diagonal.
pub fn laplacian(
    n: usize,
    edges: impl IntoIterator<Item = (usize, usize, f64)>,
    grounding: impl Fn(usize) -> f64,
) -> Bsr<'static, f64> {
    let mut coo = Coo::new((n, n)).unwrap();
    (0..n).for_each(|i| coo.push(i, i, grounding(i)).unwrap());
    for (i, j, conductance) in edges {
        for (row, column, sign) in [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)] {
            coo.push(row, column, sign * conductance).unwrap();
        }
    }
    coo.into_csr().unwrap().into()
}

/// A square or a cube that is grounded on one side, with a barrier across its middle, and a solution that jumps there.
/// The conductances are powers of two, so the product of the two is exact.
pub fn barrier(side: usize, axes: u32, halvings: i32) -> (Bsr<'static, f64>, Vec<f64>) {
    let (n, layer) = (side.pow(axes), side.pow(axes - 1));
    let is_behind = |i: usize| i / layer >= side / 2;
    let later_neighbours = |i: usize| {
        (0..axes)
            .map(|axis| side.pow(axis))
            .filter(move |stride| i / stride % side + 1 < side)
            .map(move |stride| (i, i + stride))
    };
    let edges = (0..n)
        .flat_map(later_neighbours)
        .map(|(i, j)| (i, j, if is_behind(i) == is_behind(j) { 1.0 } else { 0.5f64.powi(halvings) }));
    let mut random = Random(12);
    let x = (0..n).map(|i| random.below(8) as f64 / 8.0 + f64::from(is_behind(i))).collect();
    (laplacian(n, edges, |i| f64::from(i < layer)), x)
}
