//! What the kernels that pivot on a static plan share (Duff, Hogg and Lopez, 2020). pivoting.cuh has the same for a GPU.
//!
//! Pivots are chosen freely within each slab. One *fails* if it makes an entry below the slab too large. That entry is dropped, so that
//! the failure does not spread, and one factorization so finds all the pivots to [delay](super::delays).

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Scalar, device::threads::SharedSlice, scalar::is_single};

/// The usual limit on the growth of a factor's entries. It costs about a third of the digits, which refinement makes up for.
pub(crate) fn allowed_growth<T: Scalar>() -> f64 {
    if is_single::<T>() { 1e3 } else { 1e6 }
}

/// An entry `c` that is too large: a score, packed above its row of the front. The highest score in a column names the row to delay it to.
///
/// The score is `|c|²` times a hash from 1 to 16. So columns that fail alike choose different rows among their largest.
fn failure(square: f64, row: usize, column: usize) -> u64 {
    let hash = (row as u32 ^ (column as u32).wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b) >> 16;
    let score = square as f32 * (1.0 + hash as f32 * (15.0 / 65536.0));
    u64::from(score.to_bits() | 1) << 32 | row as u64
}

/// Drops the entries whose squares are above a `bound`, from the part of a factor's column that starts at `first_row` of its front.
/// `failures` has zero for each column, or its greatest [`failure`].
///
/// # Safety
/// The column is in range, and nothing but this function uses the failures meanwhile.
#[cold]
pub(crate) unsafe fn drop_failures<T: Scalar>(
    failures: SharedSlice<u64>,
    column: usize,
    first_row: usize,
    entries: &mut [T],
    bound: f64,
) {
    // SAFETY: the column is in range, and every access to it is atomic.
    let worst = unsafe { AtomicU64::from_ptr(failures.as_ptr().add(column).cast_mut()) };
    for (entry, row) in entries.iter_mut().zip(first_row..).filter(|(entry, _)| square(**entry) > bound) {
        worst.fetch_max(failure(square(*entry), row, column), Relaxed);
        *entry = T::default();
    }
}

/// `|x|²`.
#[inline(always)]
pub(crate) fn square<T: Scalar>(x: T) -> f64 {
    let z = x.widen();
    if T::IS_COMPLEX { z.norm_sqr() } else { z.re * z.re }
}

/// `|re| + |im|`, which serves to compare entries.
#[inline(always)]
pub(crate) fn magnitude<T: Scalar>(x: T) -> f64 {
    if T::IS_COMPLEX { x.widen().re.abs() + x.widen().im.abs() } else { x.widen().re.abs() }
}

/// The indices of the bits that are set.
#[inline(always)]
pub(crate) fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}
