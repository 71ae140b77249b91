//! Dense matrices on the CPU. The threads share one large matrix, or else take matrices of a batch in turn.

pub(crate) mod lanes;
mod whole;

use std::{
    marker::PhantomData,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use faer::{Par, traits::ComplexField};
use rayon::prelude::*;

use super::{
    Failure,
    engine::{Eliminated, Engine, Region},
    view::View,
};
use crate::{
    Complex32, Complex64, Progress, Result, Scalar, Vector,
    device::{host, parallel},
    matrix::symmetry::{Symmetry, is_mirrored},
    scalar::{modulus, table_of},
};

/// The entries in one task: enough to hide the cost of handing it to a thread.
const TASK_ENTRIES: usize = 1 << 15;

struct Kernels<T>(PhantomData<T>);

type Shared<T> = &'static (dyn Engine<T> + Sync);

static F32: Shared<f32> = &Kernels(PhantomData);
static F64: Shared<f64> = &Kernels(PhantomData);
static C32: Shared<Complex32> = &Kernels(PhantomData);
static C64: Shared<Complex64> = &Kernels(PhantomData);

pub(super) fn engine<T: Scalar>() -> &'static dyn Engine<T> {
    *table_of::<Shared<T>>(&[&F32, &F64, &C32, &C64])
}

/// Calls `work` in parallel for each of `count` items of so many entries.
fn for_each_item(count: usize, entries: usize, work: impl Fn(usize) + Sync) {
    parallel::for_each(count, TASK_ENTRIES / entries, work);
}

/// The threads for each matrix of a batch.
fn threads_for<T: Scalar>(a: View<T>) -> Par {
    if a.count() == 1 && a.rows() * a.columns() > TASK_ENTRIES { Par::rayon(0) } else { Par::Seq }
}

/// Calls `work` with the place of each entry of a region, in the order of memory.
fn for_each_entry<T: Scalar>(view: View<T>, region: Region, work: impl Fn(usize, usize, usize) + Sync) {
    let (by_rows, rows, columns) = (view.by_rows(), view.rows(), view.columns());
    let (lines, length) = if by_rows { (rows, columns) } else { (columns, rows) };
    for_each_item(view.count() * lines, length, |line| {
        let (matrix, line, lower) = (line / lines, line % lines, region == Region::Lower);
        match by_rows {
            true => (0..if lower { line + 1 } else { columns }).for_each(|column| work(matrix, line, column)),
            false => (if lower { line } else { 0 }..rows).for_each(|row| work(matrix, row, line)),
        }
    });
}

impl<T: Scalar + ComplexField> Engine<T> for Kernels<T> {
    unsafe fn factor(
        &self,
        a: View<T>,
        pivots: usize,
        threshold: Option<f64>,
        progress: &Progress,
    ) -> Result<Eliminated> {
        let merge = |mut earlier: Eliminated, later: Eliminated| {
            earlier.failures.extend(later.failures);
            earlier.is_suspect |= later.is_suspect;
            earlier.lifted_pivots += later.lifted_pivots;
            earlier
        };
        let matrices = (0..a.count()).into_par_iter();
        // SAFETY: by the contract, and each matrix is in one task.
        unsafe {
            if pivots == a.rows() && threshold.is_none() && lanes::suit(pivots, a.count()) {
                let factor = |first: usize| lanes::factor(a, first..a.count().min(first + lanes::RUN));
                Ok(matrices.step_by(lanes::RUN).map(factor).reduce(Eliminated::default, merge))
            } else {
                host::expect_products(a.count() as f64 * (a.rows() as f64).powi(3) / 3.0)?;
                let factor = |matrix| whole::factor(a, matrix, pivots, threshold, threads_for(a), progress);
                matrices
                    .map(factor)
                    .try_reduce(Eliminated::default, |earlier, later| Ok(merge(earlier, later)))
            }
        }
    }

    unsafe fn spoil(&self, a: View<T>, failures: &[Failure]) -> Result<()> {
        for &Failure { matrix, .. } in failures {
            let (failed, nan) = (a.matrices(matrix..matrix + 1), T::narrow(f64::NAN.into()));
            // SAFETY: the caller has given us the lower triangles, and each entry is in one task.
            for_each_entry(failed, Region::Lower, |_, row, column| unsafe {
                failed.at(0, row, column).write(nan)
            });
        }
        Ok(())
    }

    unsafe fn row_norms(&self, l: View<T>, norms: &mut Vector<f64>) -> Result<()> {
        let n = l.rows();
        parallel::for_each_chunk(norms.as_mut_slice()?, 1, TASK_ENTRIES.div_ceil(n), |k, norm| {
            // SAFETY: the entries are in the view.
            let square = |column| modulus(unsafe { l.at(k / n, k % n, column).read() }).powi(2);
            norm[0] = (0..=k % n).map(square).sum::<f64>().sqrt();
        });
        Ok(())
    }

    unsafe fn solve(&self, b: View<T>, l: View<T>) -> Result<()> {
        let entries = l.rows() * (l.rows() + b.columns());
        // SAFETY: by the contract, and each matrix is in one task.
        for_each_item(b.count(), entries, |matrix| unsafe { whole::solve(b, l, matrix, threads_for(b)) });
        Ok(())
    }

    unsafe fn copy(&self, to: View<T>, from: View<T>, region: Region) -> Result<()> {
        // SAFETY: by the contract, and each entry is in one task.
        for_each_entry(to, region, |matrix, row, column| unsafe {
            let value = from.meaning(from.at(matrix, row, column).read());
            let is_real = region == Region::Lower && row == column;
            to.at(matrix, row, column).write(if is_real {
                T::narrow(value.widen().re.into())
            } else {
                to.meaning(value)
            });
        });
        Ok(())
    }

    unsafe fn first_not_finite(&self, a: View<T>, region: Region) -> Result<Option<usize>> {
        let first = AtomicUsize::new(usize::MAX);
        for_each_entry(a, region, |matrix, row, column| {
            // SAFETY: the entry is in the view.
            if !Scalar::is_finite(unsafe { a.at(matrix, row, column).read() }) {
                first.fetch_min((matrix * a.rows() + row) * a.columns() + column, Relaxed);
            }
        });
        Ok(Some(first.into_inner()).filter(|&first| first != usize::MAX))
    }

    unsafe fn asymmetries(&self, a: View<T>, tolerance: f64) -> Result<Vec<u64>> {
        /// A triangle is compared with its mirror image in squares of this side, so that both are read in whole cache lines.
        const SQUARE: usize = 64;
        let (n, strips) = (a.rows(), a.rows().div_ceil(SQUARE));
        let firsts = host::tabulate(a.count(), |_| AtomicU64::new(u64::MAX))?;
        for_each_item(a.count() * strips, n * n.min(SQUARE), |strip| {
            let (matrix, top, mut first) = (strip / strips, strip % strips * SQUARE, u64::MAX);
            // SAFETY: the matrix is square, so each entry's mirror image is in the view too.
            let entry = |i, j| unsafe { a.at(matrix, i, j).read() };
            for left in (0..=top).step_by(SQUARE) {
                for i in top..n.min(top + SQUARE) {
                    let is_sound = |j| {
                        Scalar::is_finite(entry(i, j))
                            && is_mirrored(entry, (i, j), entry(i, j), Symmetry::Hermitian, tolerance)
                    };
                    let found = (left..(i + 1).min(left + SQUARE)).find(|&j| !is_sound(j));
                    first = found.map_or(first, |j| first.min((i * n + j) as u64));
                }
            }
            firsts[matrix].fetch_min(first, Relaxed);
        });
        Ok(firsts.into_iter().map(AtomicU64::into_inner).collect())
    }
}
