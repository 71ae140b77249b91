//! A front's part of a solve with `w` right-hand sides, by matrix products.

use std::ops::Range;

use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::{
        matmul::matmul,
        triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place},
    },
    prelude::IntoConst,
};

use super::{Number, block::Block, front::for_each_piece};
use crate::{device::threads::SharedSlice, multifrontal::SLAB};

/// A large front is solved in steps of so many pivots.
pub(super) const STEP: usize = 256;

/// The entries of a panel that are worth waking a thread for.
pub(super) const TASK_ENTRIES: usize = 1 << 16;

pub(super) fn steps(pivots: usize, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..pivots).step_by(size).map(move |first| first..pivots.min(first + size))
}

fn by_rows<T>(x: &mut [T], w: usize) -> MatMut<'_, T> {
    MatMut::from_row_major_slice_mut(x, x.len() / w, w)
}

/// A step's square on the diagonal, and the rows below that.
///
/// # Safety
/// Here and below, no thread writes the panel.
unsafe fn split<'a, T: Number>(l: Block<T>, step: &Range<usize>) -> [MatRef<'a, T>; 2] {
    // SAFETY: the panel is only read.
    [step.clone(), step.end..l.rows].map(|rows| unsafe { l.part(rows, step.clone()).as_faer() }.into_const())
}

/// Solves for the pivots' rows of the front, puts them in `x`, and takes their multiples from the rows below.
/// If the panel `is_inverted`, each slab has the inverse of its square on the diagonal.
pub(super) unsafe fn forward<T: Number>(
    l: Block<T>,
    is_inverted: bool,
    x: &mut [T],
    front: &mut [T],
    w: usize,
) {
    for step in steps(l.columns, if is_inverted { SLAB } else { STEP }) {
        let (own, later) = front[step.start * w..l.rows * w].split_at_mut(step.len() * w);
        let x = &mut x[step.start * w..step.end * w];
        // SAFETY: the panel is only read.
        let [square, below] = unsafe { split(l, &step) };
        if is_inverted {
            matmul(by_rows(x, w), Accum::Replace, square, by_rows(own, w), T::ONE, Par::Seq);
        } else {
            solve_lower_triangular_in_place(square, by_rows(own, w), Par::Seq);
            x.copy_from_slice(own);
        }
        subtract(later, below, x, w);
    }
}

/// Solves for `x`, given the unknowns of the rows below in the front.
pub(super) unsafe fn backward<T: Number>(
    l: Block<T>,
    is_inverted: bool,
    x: &mut [T],
    front: &mut [T],
    w: usize,
) {
    for step in steps(l.columns, if is_inverted { SLAB } else { STEP }).rev() {
        let (own, known) = front[step.start * w..l.rows * w].split_at_mut(step.len() * w);
        let x = &mut x[step.start * w..step.end * w];
        // SAFETY: the panel is only read.
        let [square, below] = unsafe { split(l, &step) };
        subtract(x, below.adjoint(), known, w);
        if is_inverted {
            matmul(by_rows(own, w), Accum::Replace, square.adjoint(), by_rows(x, w), T::ONE, Par::Seq);
            x.copy_from_slice(own);
        } else {
            solve_upper_triangular_in_place(square.adjoint(), by_rows(x, w), Par::Seq);
            own.copy_from_slice(x);
        }
    }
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
