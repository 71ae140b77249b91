//! The triangular solves, front by front. The unknowns are stored by rows, `width` right-hand sides to each.

use std::ops::Range;

use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::{
        matmul::matmul,
        triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place},
    },
    prelude::Reborrow,
};

use super::{Number, Workspace, front::for_each_piece, kernels::Block};
use crate::{
    Scalar,
    cholesky::supernodes::Supernodes,
    device::{host::prefetch_past, threads::SharedSlice},
};

/// A large front is solved in steps of so many pivots.
const STEP: usize = 256;

/// The entries of a panel that are worth waking a thread for.
const TASK_ENTRIES: usize = 1 << 17;

/// The sums that are kept side by side, so that the compiler can put them in a vector.
const LANES: usize = 8;

pub(super) struct Sweep<'a, T> {
    pub supernodes: &'a Supernodes,
    pub panels: &'a [T],
    pub x: SharedSlice<'a, T>,
    pub width: usize,
}

/// Runs the inlined `work` with the widest vectors that the processor has.
macro_rules! vectorized {
    ($work:expr) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $work,
        )
    };
}

impl<T: Number> Sweep<'_, T> {
    /// # Safety
    /// No other thread works on this supernode.
    unsafe fn open(&self, s: usize) -> (Block<'_, T>, &mut [T]) {
        let (columns, panel) = (self.supernodes.columns(s), &self.panels[self.supernodes.panel(s)]);
        // SAFETY: by the contract.
        let x = unsafe { self.x.part(columns.start * self.width..columns.end * self.width) };
        (Block::new(panel, self.supernodes.height(s), columns.len()), x)
    }

    /// Each front takes its children's sums, solves for its pivots, and leaves its own sums for the rows below.
    ///
    /// # Safety
    /// The fronts' other descendants are done, and no other thread works on them.
    pub unsafe fn forward(&self, fronts: Range<usize>, workspace: Workspace<T>) {
        let w = self.width;
        for s in fronts {
            // SAFETY: by the contract.
            unsafe {
                let (l, x) = self.open(s);
                let (m, k, sums) = (l.rows, l.columns, workspace.of(s, l.rows - l.columns));
                sums.fill(T::default());
                for child in self.supernodes.children(s) {
                    let places = self.supernodes.relative(child);
                    let (own, terms) =
                        (places.partition_point(|&i| (i as usize) < k), workspace.read(child, places.len()));
                    add_rows(x, &places[..own], 0, terms, w);
                    add_rows(sums, &places[own..], k, &terms[own * w..], w);
                }
                for step in (0..k).step_by(STEP).map(|first| first..k.min(first + STEP)) {
                    let (known, later) = x[step.start * w..].split_at_mut(step.len() * w);
                    substitute(l.part(step.clone(), step.clone()), known, w);
                    subtract(later, l.part(step.end..k, step), known, w);
                }
                subtract(sums, l.part(k..m, 0..k), x, w);
            }
        }
    }

    /// # Safety
    /// The fronts' other ancestors are done, and no other thread works on them.
    pub unsafe fn backward(&self, fronts: Range<usize>, workspace: Workspace<T>) {
        let w = self.width;
        for s in fronts.rev() {
            // SAFETY: by the contract.
            unsafe {
                let (l, x) = self.open(s);
                let (m, k, below) = (l.rows, l.columns, workspace.of(s, l.rows - l.columns));
                let rows = self.supernodes.rows(s).iter().map(|&row| row as usize);
                match w {
                    1 => below.iter_mut().zip(rows).for_each(|(below, row)| *below = self.x.read(row)),
                    _ => below.chunks_exact_mut(w).zip(rows).for_each(|(below, row)| {
                        below.copy_from_slice(self.x.shared(row * w..(row + 1) * w))
                    }),
                }
                subtract_adjoint(x, l.part(k..m, 0..k), below, w);
                for step in (0..k).step_by(STEP).rev().map(|first| first..k.min(first + STEP)) {
                    let (own, known) = x[step.start * w..].split_at_mut(step.len() * w);
                    subtract_adjoint(own, l.part(step.end..k, step.clone()), known, w);
                    substitute_adjoint(l.part(step.clone(), step), own, w);
                }
            }
        }
    }
}

fn add_rows<T: Scalar>(to: &mut [T], places: &[u32], first: usize, terms: &[T], w: usize) {
    let places = places.iter().map(|&place| place as usize - first);
    match w {
        1 => places.zip(terms).for_each(|(i, &term)| to[i] += term),
        _ => places
            .zip(terms.chunks_exact(w))
            .for_each(|(i, terms)| to[i * w..].iter_mut().zip(terms).for_each(|(to, &term)| *to += term)),
    }
}

fn by_rows<T>(x: &mut [T], w: usize) -> MatMut<'_, T> {
    MatMut::from_row_major_slice_mut(x, x.len() / w, w)
}

/// # Safety
/// Here and below, no thread writes the block.
#[inline(always)]
unsafe fn column<'a, T: Number>(l: Block<T>, j: usize) -> &'a [T] {
    prefetch_past(l.at(0, j));
    // SAFETY: by the contract.
    unsafe { std::slice::from_raw_parts(l.at(0, j), l.rows) }
}

#[inline(always)]
fn take_multiple<T: Scalar>(y: &mut [T], column: &[T], x: T) {
    y.iter_mut().zip(column).for_each(|(y, &entry)| *y -= entry * x);
}

/// `Σ conj(column[i]) x[i]`.
#[inline(always)]
fn dot<T: Scalar>(column: &[T], x: &[T]) -> T {
    let ((chunks, tail), (x_chunks, x_tail)) = (column.as_chunks::<LANES>(), x.as_chunks::<LANES>());
    let mut sums = [T::default(); LANES];
    for (chunk, x) in chunks.iter().zip(x_chunks) {
        (0..LANES).for_each(|k| sums[k] += chunk[k].conj() * x[k]);
    }
    let rest = tail.iter().zip(x_tail).fold(T::default(), |sum, (entry, &x)| sum + entry.conj() * x);
    (0..LANES / 2).fold(rest, |sum, k| sum + (sums[k] + sums[k + LANES / 2]))
}

/// `X = L⁻¹ X`.
unsafe fn substitute<T: Number>(l: Block<T>, x: &mut [T], w: usize) {
    // SAFETY: by the contract.
    unsafe {
        if w > 1 {
            return solve_lower_triangular_in_place(l.as_faer().rb(), by_rows(x, w), Par::Seq);
        }
        vectorized!(for j in 0..l.columns {
            let (column, (known, later)) = (column(l, j), x.split_at_mut(j + 1));
            known[j] = known[j] * T::narrow(column[j].widen().re.recip().into());
            take_multiple(later, &column[j + 1..], known[j]);
        })
    }
}

/// `X = L⁻ᴴ X`.
unsafe fn substitute_adjoint<T: Number>(l: Block<T>, x: &mut [T], w: usize) {
    // SAFETY: by the contract.
    unsafe {
        if w > 1 {
            return solve_upper_triangular_in_place(l.as_faer().rb().adjoint(), by_rows(x, w), Par::Seq);
        }
        vectorized!(for j in (0..l.columns).rev() {
            let column = column(l, j);
            x[j] =
                (x[j] - dot(&column[j + 1..], &x[j + 1..])) * T::narrow(column[j].widen().re.recip().into());
        })
    }
}

/// `Y −= L X`.
unsafe fn subtract<T: Number>(y: &mut [T], l: Block<T>, x: &[T], w: usize) {
    let y = SharedSlice::new(y);
    // SAFETY: by the contract, and the threads take disjoint rows.
    for_each_piece(0..l.rows, (TASK_ENTRIES / l.columns).max(512), |rows| unsafe {
        let (y, l) = (y.part(rows.start * w..rows.end * w), l.part(rows, 0..l.columns));
        if w > 1 {
            let x = MatRef::from_row_major_slice(x, l.columns, w);
            return matmul(by_rows(y, w), Accum::Add, l.as_faer().rb(), x, -T::ONE, Par::Seq);
        }
        vectorized!({
            let (fours, rest) = x.as_chunks::<4>();
            for (x, j) in fours.iter().zip((0..).step_by(4)) {
                let [a, b, c, d] = [0, 1, 2, 3].map(|k| &column(l, j + k)[..y.len()]);
                (0..y.len()).for_each(|i| y[i] -= (a[i] * x[0] + b[i] * x[1]) + (c[i] * x[2] + d[i] * x[3]));
            }
            rest.iter().zip(4 * fours.len()..).for_each(|(&x, j)| take_multiple(y, column(l, j), x));
        })
    });
}

/// `Y −= Lᴴ X`.
unsafe fn subtract_adjoint<T: Number>(y: &mut [T], l: Block<T>, x: &[T], w: usize) {
    if l.rows == 0 {
        return;
    }
    let y = SharedSlice::new(y);
    // SAFETY: by the contract, and the threads take disjoint columns.
    for_each_piece(0..l.columns, (TASK_ENTRIES / l.rows).max(32), |columns| unsafe {
        let (y, l) = (y.part(columns.start * w..columns.end * w), l.part(0..l.rows, columns));
        if w > 1 {
            let x = MatRef::from_row_major_slice(x, l.rows, w);
            return matmul(by_rows(y, w), Accum::Add, l.as_faer().rb().adjoint(), x, -T::ONE, Par::Seq);
        }
        vectorized!(for (j, y) in y.iter_mut().enumerate() {
            *y -= dot(column(l, j), x);
        })
    });
}
