//! A front's share of a solve with `w` right-hand sides, by matrix products.

use std::ops::Range;

use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::{
        matmul::matmul,
        triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place},
    },
    prelude::Reborrow,
};

use super::{Number, front::for_each_piece, kernels::Block};
use crate::device::threads::SharedSlice;

/// A large front is solved in steps of so many pivots.
const STEP: usize = 256;

/// The entries of a panel that are worth waking a thread for.
pub(super) const TASK_ENTRIES: usize = 1 << 16;

pub(super) fn steps(pivots: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..pivots).step_by(STEP).map(move |first| first..pivots.min(first + STEP))
}

fn by_rows<T>(x: &mut [T], w: usize) -> MatMut<'_, T> {
    MatMut::from_row_major_slice_mut(x, x.len() / w, w)
}

/// Solves for the pivots' rows of the front, puts them in `x`, and takes their multiples from the rows below.
///
/// # Safety
/// Here and below, no thread writes the panel.
pub(super) unsafe fn forward<T: Number>(l: Block<T>, x: &mut [T], front: &mut [T], w: usize) {
    for step in steps(l.columns) {
        let (known, later) = front[step.start * w..l.rows * w].split_at_mut(step.len() * w);
        // SAFETY: by the contract.
        let [top, below] =
            [step.clone(), step.end..l.rows].map(|rows| unsafe { l.part(rows, step.clone()).as_faer() });
        solve_lower_triangular_in_place(top.rb(), by_rows(known, w), Par::Seq);
        subtract(later, below.rb(), known, w);
    }
    x.copy_from_slice(&front[..x.len()]);
}

/// Solves for `x`, given the unknowns of the rows below in the front.
pub(super) unsafe fn backward<T: Number>(l: Block<T>, x: &mut [T], front: &mut [T], w: usize) {
    front[..x.len()].copy_from_slice(x);
    for step in steps(l.columns).rev() {
        let (own, known) = front[step.start * w..l.rows * w].split_at_mut(step.len() * w);
        // SAFETY: by the contract.
        let [top, below] =
            [step.clone(), step.end..l.rows].map(|rows| unsafe { l.part(rows, step.clone()).as_faer() });
        subtract(own, below.rb().adjoint(), known, w);
        solve_upper_triangular_in_place(top.rb().adjoint(), by_rows(own, w), Par::Seq);
    }
    x.copy_from_slice(&front[..x.len()]);
}

/// `Y −= A X`.
fn subtract<T: Number>(
    y: &mut [T],
    a: MatRef<impl faer::traits::Conjugate<Canonical = T>>,
    x: &[T],
    w: usize,
) {
    let (y, x) = (SharedSlice::new(y), MatRef::from_row_major_slice(x, a.ncols(), w));
    for_each_piece(0..a.nrows(), (TASK_ENTRIES / a.ncols().max(1)).max(32), |rows| {
        // SAFETY: the threads take disjoint rows.
        let y = by_rows(unsafe { y.part(rows.start * w..rows.end * w) }, w);
        matmul(y, Accum::Add, a.subrows(rows.start, rows.len()), x, -T::ONE, Par::Seq);
    });
}
