//! The pivoting within a slab: a congruence `M A Mᴴ = diag(d)` of its square on the diagonal. slab.cuh does the same on a GPU.
//!
//! The largest diagonal entry is the next pivot if it is not small beside its column. Otherwise the largest entry of all, at `(q, p)`,
//! makes a 2 × 2 pivot (Bunch and Parlett, 1971). Adding a multiple of row and column `q` to `p` brings that entry onto the diagonal,
//! and then `p` and `q` are ordinary pivots, one after the other.
//!
//! As in Gauss-Jordan inversion, each column that has been eliminated goes on to hold that column of `M`.

use super::Symmetry;
use crate::{
    Complex64, Scalar,
    multifrontal::{
        SLAB,
        pivoting::{magnitude, members},
    },
    scalar::{modulus, quotient, scaled},
};

/// A diagonal pivot is at least this fraction of its column's largest entry.
const ALPHA: f64 = 0.5;

/// When and how a column was eliminated within its slab; see slab.cuh.
#[derive(Clone, Copy, Default)]
pub(super) struct Step(pub u32);

impl Step {
    const STARTS_PAIR: u32 = SLAB as u32;
    const IS_RAISED: u32 = 2 * SLAB as u32;

    /// The columns of the slab that were eliminated before it.
    pub fn rank(self) -> usize {
        self.0 as usize % SLAB
    }

    /// Whether it and the next one are a 2 × 2 pivot.
    pub fn starts_pair(self) -> bool {
        self.0 & Self::STARTS_PAIR != 0
    }

    /// Whether its pivot was below the floor.
    pub fn is_raised(self) -> bool {
        self.0 & Self::IS_RAISED != 0
    }
}

/// A square that is stored by rows.
pub(super) struct Slab<'a, T> {
    pub entries: &'a mut [T],
    pub size: usize,
    pub symmetry: Symmetry,
}

/// A pivot's sign in `S`. Only that of a Hermitian matrix has one, since any complex number has a root.
#[inline(always)]
pub(super) fn sign<T: Scalar>(pivot: T, symmetry: Symmetry) -> f64 {
    if symmetry == Symmetry::Hermitian && pivot.widen().re < 0.0 { -1.0 } else { 1.0 }
}

impl<T: Scalar> Slab<'_, T> {
    #[inline(always)]
    fn at(&mut self, i: usize, j: usize) -> &mut T {
        &mut self.entries[i * self.size + j]
    }

    /// Replaces the whole square `A` by `G`, for which `G A Gᴴ = S`. Each row of that is one of `M`, over the root of its pivot.
    #[inline(always)]
    pub fn diagonalize(&mut self, floor: f64, pivots: &mut [T], steps: &mut [u32]) {
        let all = u32::MAX >> (SLAB - self.size);
        let mut open = all;
        while open != 0 {
            let (p, partner) = self.choose(open, floor);
            let pair = partner.map(|q| (q, self.add_partner(p, q, open)));
            for column in [Some(p), partner].into_iter().flatten() {
                let rank = (all ^ open).count_ones();
                open ^= 1 << column;
                let (pivot, is_raised) = self.eliminate(column, open, floor);
                pivots[column] = pivot;
                steps[column] = rank | if is_raised { Step::IS_RAISED } else { 0 };
            }
            // So far, column p of M stands for the sum e_p + t e_q.
            if let Some((q, t)) = pair {
                steps[p] |= Step::STARTS_PAIR;
                for i in members(open | 1 << p | 1 << q) {
                    let of_sum = *self.at(i, p);
                    *self.at(i, q) += t * of_sum;
                }
            }
        }
        for (row, &pivot) in self.entries.chunks_exact_mut(self.size).zip(&*pivots) {
            let reciprocal_root = match self.symmetry {
                Symmetry::Hermitian => T::narrow(modulus(pivot).sqrt().recip().into()),
                Symmetry::Symmetric => T::narrow(principal_root(pivot.widen().conj()) / modulus(pivot)),
            };
            row.iter_mut().for_each(|entry| *entry = *entry * reciprocal_root);
        }
    }

    /// The next pivot among the `open` columns, and its partner if it is 2 × 2.
    #[inline(always)]
    fn choose(&self, open: u32, floor: f64) -> (usize, Option<usize>) {
        let size_of = |i: usize, j: usize| magnitude(self.entries[i * self.size + j]);
        let larger = |best: (f64, usize, usize), (i, j)| {
            if size_of(i, j) > best.0 { (size_of(i, j), i, j) } else { best }
        };
        let first = open.trailing_zeros() as usize;
        let (diagonal, p, _) = members(open).map(|i| (i, i)).fold((0.0, first, first), larger);
        let bound = (diagonal / ALPHA).max(floor);
        if members(open).all(|j| size_of(p, j) <= bound) {
            return (p, None);
        }
        let off_diagonal = members(open).flat_map(|i| members(open ^ 1 << i).map(move |j| (i, j)));
        let (_, i, j) = off_diagonal.fold((0.0, p, p), larger);
        (j, Some(i).filter(|&i| i != j))
    }

    /// Adds `t` times row `q` to row `p`, and likewise the columns. Returns `t`, which has modulus 1 and lets nothing cancel on the diagonal.
    #[inline(always)]
    fn add_partner(&mut self, p: usize, q: usize, open: u32) -> T {
        let (coupling, trace) = (*self.at(q, p), *self.at(p, p) + *self.at(q, q));
        let phase = match self.symmetry {
            Symmetry::Hermitian => scaled(coupling.conj(), modulus(coupling).recip()),
            Symmetry::Symmetric => T::ONE,
        };
        let t = if (trace.conj() * phase * coupling).widen().re < 0.0 { -phase } else { phase };
        for j in 0..self.size {
            let term = t * *self.at(q, j);
            *self.at(p, j) += term;
        }
        for i in members(open) {
            let term = self.symmetry.mirror(t) * *self.at(i, q);
            *self.at(i, p) += term;
        }
        t
    }

    /// Eliminates column `p` from the rows that are still `open`. Returns its pivot, and whether that was raised to the floor.
    #[inline(always)]
    fn eliminate(&mut self, p: usize, open: u32, floor: f64) -> (T, bool) {
        let entry = self.at(p, p).widen();
        let found =
            if self.symmetry == Symmetry::Hermitian { T::narrow(entry.re.into()) } else { T::narrow(entry) };
        let is_raised = magnitude(found) < floor;
        let pivot = if is_raised { T::narrow(floor.copysign(entry.re).into()) } else { found };
        let reciprocal = if is_raised { T::default() } else { quotient(T::ONE, pivot) };
        for i in members(open) {
            let multiple = *self.at(i, p) * reciprocal;
            let (row, pivot_row) = two_rows(self.entries, self.size, i, p);
            row.iter_mut().zip(pivot_row).for_each(|(entry, &above)| *entry -= multiple * above);
            row[p] = -multiple;
        }
        members(open).for_each(|j| *self.at(p, j) = T::default());
        *self.at(p, p) = T::ONE;
        (pivot, is_raised)
    }
}

/// Two different rows of a square, the first to change and the second to read.
#[inline(always)]
fn two_rows<T>(entries: &mut [T], size: usize, changed: usize, read: usize) -> (&mut [T], &[T]) {
    let (earlier, later) = entries.split_at_mut(changed.max(read) * size);
    let (earlier, later) = (&mut earlier[changed.min(read) * size..][..size], &mut later[..size]);
    if changed < read { (earlier, later) } else { (later, earlier) }
}

/// `√z` for a `z` other than zero, without the trigonometry of the polar form.
#[inline(always)]
fn principal_root(z: Complex64) -> Complex64 {
    let larger = ((modulus(z) + z.re.abs()) / 2.0).sqrt();
    let smaller = z.im / (2.0 * larger);
    if z.re >= 0.0 {
        Complex64::new(larger, smaller)
    } else {
        Complex64::new(smaller.abs(), larger.copysign(z.im))
    }
}
