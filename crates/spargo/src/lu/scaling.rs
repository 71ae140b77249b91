//! Scaling by powers of two, which rounds nothing, so that the largest entry of each row and of each column is about 1.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cuda;
use crate::{
    Layout, Matrix, Result, Scalar, Vector,
    device::{host, parallel},
    matrix::Storage,
    scalar::{modulus, reciprocal_power_of_two},
};

/// The entries that a thread takes at a time, at the least.
const GRAIN: usize = 1 << 14;

/// The factors for the rows and for the columns, on the matrix's device.
pub(super) type Scales = [Vector<'static, f64>; 2];

/// Scales the rows of a finite matrix whose columns have these factors, and then the columns anew. Each largest entry is then in `[1, 2)`.
pub(super) fn equilibrate<T: Scalar>(a: &Matrix<T>, of_columns: &[f64]) -> Result<Scales> {
    equilibrate_from(a, &Vector::from(of_columns).moved_to(a.device())?)
}

/// The same with factors that are on the matrix's device.
pub(super) fn equilibrate_from<T: Scalar>(a: &Matrix<T>, of_columns: &Vector<f64>) -> Result<Scales> {
    let of_rows = factors(a, 0, of_columns)?;
    let of_columns = factors(a, 1, &of_rows)?;
    Ok([of_rows, of_columns])
}

/// The factors along one axis, given those `across` it. A row or column of zeros gets 1.
fn factors<T: Scalar>(a: &Matrix<T>, axis: usize, across: &Vector<f64>) -> Result<Vector<'static, f64>> {
    if let Some(gpu) = a.device().gpu() {
        return cuda::factors(gpu, a, axis, across);
    }
    // The bits of numbers that are not negative order as the numbers do.
    let (across, largest) = (across.as_slice()?, host::zeros::<AtomicU64>(across.len())?);
    for_each_entry(a, |at, value| {
        // The lowest bit tells a subnormal number from a zero.
        let (size, largest) = (modulus(value) * across[at[1 - axis]], &largest[at[axis]]);
        let bits = size.to_bits() & EXPONENT | u64::from(size > 0.0);
        if bits > largest.load(Relaxed) {
            largest.fetch_max(bits, Relaxed);
        }
    })?;
    let factor = |bits: u64| if bits == 0 { 1.0 } else { reciprocal_power_of_two(f64::from_bits(bits)) };
    host::tabulate(largest.len(), |k| factor(largest[k].load(Relaxed))).map(Vector::from)
}

/// The bits of an `f64` that decide its factor.
const EXPONENT: u64 = 0x7ff << 52;

/// Calls `visit` in parallel with the row and the column of each stored entry of a square matrix on the host, and with its value.
fn for_each_entry<T: Scalar>(a: &Matrix<T>, visit: impl Fn([usize; 2], T) + Sync) -> Result<()> {
    let n = a.shape().0;
    let grain = GRAIN * n / a.nnz().max(1);
    match a.storage() {
        Storage::Sparse(a) => {
            let values = a.values().as_slice()?;
            parallel::for_each(n, grain, |i| {
                a.pattern().for_each_in_row(i, |j, position| visit([i, j], values[position]))
            });
        }
        Storage::Dense(a) => {
            let (values, is_by_rows) = (a.values().as_slice()?, a.layout() == Layout::RowMajor);
            parallel::for_each(n, grain, |line| {
                for (k, &value) in values[line * a.stride()..][..n].iter().enumerate() {
                    visit(if is_by_rows { [line, k] } else { [k, line] }, value);
                }
            });
        }
    }
    Ok(())
}
