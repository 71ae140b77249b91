//! A front's part of a solve with one right-hand side, which is bound by reading the panel.
//!
//! Most columns are short, so no loop has a remainder: a column is read in whole vectors, from above its diagonal to past its end.
//! What is too much meets zeros in the front, or lands in rows that nothing reads.

use std::{array, ops::Range};

use super::{
    Number,
    block::Block,
    front::for_each_piece,
    wide::{STEP, TASK_ENTRIES, steps},
};
use crate::{
    Scalar,
    device::{host::prefetch, threads::SharedSlice},
    multifrontal::SLAB,
    simd::in_vectors,
};

/// One register of AVX-512 in f64.
pub(super) const LANES: usize = 8;

/// The columns that share one pass over the front.
const COLUMNS: usize = 4;

/// How far ahead the panels are asked for, at the least. The processor's own prefetcher does not follow short columns backward.
const AHEAD_BYTES: usize = 4096;

type Lanes<T> = [T; LANES];

/// Up to [`COLUMNS`] columns of a panel. The last is repeated in place of those that are missing.
struct Group<T> {
    columns: Range<usize>,
    starts: [*const Lanes<T>; COLUMNS],
    ahead: isize,
}

/// `direction` is 1 or −1, as the sweep goes through the memory.
#[inline(always)]
fn groups<T: Number>(
    l: Block<T>,
    columns: Range<usize>,
    direction: isize,
) -> impl DoubleEndedIterator<Item = Group<T>> {
    let (end, ahead) =
        (columns.end, direction * (COLUMNS * l.rows * size_of::<T>()).max(AHEAD_BYTES) as isize);
    columns.step_by(COLUMNS).map(move |first| Group {
        columns: first..end.min(first + COLUMNS),
        starts: array::from_fn(|c| l.at(0, (first + c).min(end - 1)).cast_const().cast()),
        ahead,
    })
}

impl<T: Number> Group<T> {
    /// # Safety
    /// Here and below, no thread writes the panel, and a vector may be read from each of its entries on.
    #[inline(always)]
    unsafe fn load(&self, c: usize, vector: usize) -> Lanes<T> {
        let at = self.starts[c].wrapping_add(vector);
        prefetch(at.wrapping_byte_offset(self.ahead), 1);
        // SAFETY: the panels are followed by a vector of zeros.
        unsafe { *at }
    }

    /// `y −= L x`, in the vectors of rows from `first` on.
    #[inline(always)]
    unsafe fn subtract(&self, y: &mut [Lanes<T>], first: usize, known: &[T]) {
        let x: [T; COLUMNS] =
            array::from_fn(|c| known[self.columns.clone()].get(c).copied().unwrap_or_default());
        for (y, v) in y.iter_mut().zip(first..) {
            // SAFETY: the vector starts within the panel, which is only read.
            let (a, b, c, d) =
                unsafe { (self.load(0, v), self.load(1, v), self.load(2, v), self.load(3, v)) };
            for i in 0..LANES {
                y[i] -= (a[i] * x[0] + b[i] * x[1]) + (c[i] * x[2] + d[i] * x[3]);
            }
        }
    }

    /// `y −= Lᴴ x`, in the vectors of rows from `first` on.
    #[inline(always)]
    unsafe fn subtract_adjoint(&self, y: &mut [T], first: usize, x: &[Lanes<T>]) {
        let mut sums = [[T::default(); LANES]; COLUMNS];
        for (x, v) in x.iter().zip(first..) {
            for c in 0..COLUMNS {
                // SAFETY: the vector starts within the panel, which is only read.
                let entries = unsafe { self.load(c, v) };
                for i in 0..LANES {
                    sums[c][i] += entries[i].conj() * x[i];
                }
            }
        }
        for (y, s) in y.iter_mut().zip(&sums) {
            *y -= ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
        }
    }
}

/// The vectors of rows that go with a step's triangle. The threads share the others.
fn own_vectors<T>(l: Block<T>, step: &Range<usize>) -> usize {
    if (l.rows - step.end) * step.len() <= TASK_ENTRIES { l.rows } else { step.end }.div_ceil(LANES)
}

#[inline(always)]
fn reciprocal<T: Scalar>(pivot: T) -> T {
    T::narrow(pivot.widen().re.recip().into())
}

/// The slabs of a step.
#[inline(always)]
fn slabs(step: Range<usize>) -> impl DoubleEndedIterator<Item = Range<usize>> {
    step.clone().step_by(SLAB).map(move |first| first..step.end.min(first + SLAB))
}

/// Solves for the pivots' rows of the front, puts them in `x`, and takes their multiples from the rows below.
/// If the panel `is_inverted`, each slab has the inverse of its square on the diagonal.
pub(super) unsafe fn forward<T: Number>(l: Block<T>, is_inverted: bool, x: &mut [T], front: &mut [T]) {
    for step in steps(l.columns, STEP) {
        let split = own_vectors(l, &step);
        let (own, later) = front.as_chunks_mut::<LANES>().0.split_at_mut(split);
        // SAFETY: the panel is only read, and the threads take disjoint rows.
        unsafe {
            if is_inverted {
                in_vectors!(forward_by_inverses(l, step.clone(), x, own));
            } else {
                in_vectors!(forward_by_substitution(l, step.clone(), x, own));
            }
            if !later.is_empty() {
                let (len, later) = (later.len(), SharedSlice::new(later));
                for_each_piece(0..len, 2 * TASK_ENTRIES / step.len() / LANES, |piece| {
                    in_vectors!(for group in groups(l, step.clone(), 1) {
                        group.subtract(later.part(piece.clone()), split + piece.start, x);
                    })
                });
            }
        }
    }
}

#[inline(always)]
unsafe fn forward_by_substitution<T: Number>(
    l: Block<T>,
    step: Range<usize>,
    x: &mut [T],
    front: &mut [Lanes<T>],
) {
    for group in groups(l, step, 1) {
        // SAFETY: the panel is only read.
        unsafe {
            for j in group.columns.clone() {
                let rest = (group.columns.start..j)
                    .fold(front.as_flattened()[j], |rest, c| rest - *l.at(j, c) * x[c]);
                x[j] = rest * reciprocal(*l.at(j, j));
            }
            let first = group.columns.end / LANES;
            group.subtract(&mut front[first..], first, x);
        }
    }
}

#[inline(always)]
unsafe fn forward_by_inverses<T: Number>(
    l: Block<T>,
    step: Range<usize>,
    x: &mut [T],
    front: &mut [Lanes<T>],
) {
    for slab in slabs(step) {
        let (first, below) = (slab.start / LANES, slab.end / LANES);
        let mut negated = [[T::default(); LANES]; SLAB / LANES];
        for group in groups(l, slab.clone(), 1) {
            // SAFETY: the panel is only read.
            unsafe {
                group.subtract(&mut negated[..slab.len().div_ceil(LANES)], first, front.as_flattened())
            };
        }
        x[slab.clone()].iter_mut().zip(negated.as_flattened()).for_each(|(x, &negated)| *x = -negated);
        for group in groups(l, slab, 1) {
            // SAFETY: as above.
            unsafe { group.subtract(&mut front[below..], below, x) };
        }
    }
}

/// Solves for `x`, given the unknowns of the rows below in a front that is otherwise zero.
pub(super) unsafe fn backward<T: Number>(l: Block<T>, is_inverted: bool, x: &mut [T], front: &mut [T]) {
    for step in steps(l.columns, STEP).rev() {
        let split = own_vectors(l, &step);
        let (own, later) = front.as_chunks_mut::<LANES>().0.split_at_mut(split);
        // SAFETY: the panel is only read, and the threads take disjoint columns.
        unsafe {
            if !later.is_empty() {
                let x = SharedSlice::new(x);
                let size = (TASK_ENTRIES / later.len() / LANES + 1).next_multiple_of(COLUMNS);
                for_each_piece(step.clone(), size, |piece| {
                    in_vectors!(for group in groups(l, piece, 1) {
                        group.subtract_adjoint(x.part(group.columns.clone()), split, later);
                    })
                });
            }
            if is_inverted {
                in_vectors!(backward_by_inverses(l, step, x, own));
            } else {
                in_vectors!(backward_by_substitution(l, step, x, own));
            }
        }
    }
}

#[inline(always)]
unsafe fn backward_by_substitution<T: Number>(
    l: Block<T>,
    step: Range<usize>,
    x: &mut [T],
    front: &mut [Lanes<T>],
) {
    for group in groups(l, step, -1).rev() {
        // SAFETY: the panel is only read.
        unsafe {
            let first = group.columns.end / LANES;
            group.subtract_adjoint(&mut x[group.columns.clone()], first, &front[first..]);
            for j in group.columns.clone().rev() {
                let rest =
                    (j + 1..group.columns.end).fold(x[j], |rest, i| rest - Scalar::conj(*l.at(i, j)) * x[i]);
                x[j] = rest * reciprocal(*l.at(j, j));
                front.as_flattened_mut()[j] = x[j];
            }
        }
    }
}

#[inline(always)]
unsafe fn backward_by_inverses<T: Number>(
    l: Block<T>,
    step: Range<usize>,
    x: &mut [T],
    front: &mut [Lanes<T>],
) {
    for slab in slabs(step).rev() {
        let (first, below) = (slab.start / LANES, slab.end / LANES);
        for group in groups(l, slab.clone(), -1).rev() {
            // SAFETY: the panel is only read.
            unsafe { group.subtract_adjoint(&mut x[group.columns.clone()], below, &front[below..]) };
        }
        let mut negated = [[T::default(); LANES]; SLAB / LANES];
        for (x, negated) in x[slab.clone()].iter_mut().zip(negated.as_flattened_mut()) {
            *negated = -std::mem::take(x);
        }
        let negated = &negated[..slab.len().div_ceil(LANES)];
        for group in groups(l, slab.clone(), -1) {
            // SAFETY: as above.
            unsafe { group.subtract_adjoint(&mut x[group.columns.clone()], first, negated) };
        }
        front.as_flattened_mut()[slab.clone()].copy_from_slice(&x[slab]);
    }
}
