//! The pivoting within a slab: `G₀ A G₁ᴴ = I` for its square on the diagonal. slab.cuh does the same on a GPU.
//!
//! Each pivot is the largest entry of its column, and at least half of the largest in its row (rook pivoting). No row or column is moved.
//! As in Gauss-Jordan inversion, what has been eliminated goes on to hold the inverses of `L` and `U`, which fit one square together.

use crate::{
    Scalar,
    multifrontal::{
        SLAB,
        pivoting::{magnitude, members},
    },
    scalar::quotient,
};

/// A pivot is at least this fraction of the largest entry in its row.
const ALPHA: f64 = 0.5;

/// A square that is stored by rows, and for each of its columns what its pivot is.
pub(super) struct Slab<'a, T> {
    entries: &'a mut [T],
    size: usize,
    pub pivots: [T; SLAB],
    pub pivot_rows: [usize; SLAB],
    /// How many pivots came before it.
    pub turns: [usize; SLAB],
}

impl<'a, T: Scalar> Slab<'a, T> {
    /// Eliminates all columns. A pivot below the `floor` is raised to it, and nothing is eliminated with it.
    #[inline(always)]
    pub fn eliminated(entries: &'a mut [T], size: usize, floor: f64) -> Self {
        let mut slab =
            Self { entries, size, pivots: [T::default(); SLAB], pivot_rows: [0; SLAB], turns: [0; SLAB] };
        let (mut open_rows, mut open_columns) = (u32::MAX >> (SLAB - size), u32::MAX >> (SLAB - size));
        for turn in 0..size {
            let (p, q) = slab.choose(open_rows, open_columns);
            open_rows ^= 1 << p;
            open_columns ^= 1 << q;
            let is_raised = magnitude(slab.at(p, q)) < floor;
            let pivot = if is_raised { T::narrow(floor.into()) } else { slab.at(p, q) };
            let reciprocal = if is_raised { T::default() } else { quotient(T::ONE, pivot) };
            slab.eliminate(p, q, reciprocal, open_rows, open_columns);
            (slab.pivots[q], slab.pivot_rows[q], slab.turns[q]) = (pivot, p, turn);
        }
        slab
    }

    #[inline(always)]
    fn at(&self, i: usize, j: usize) -> T {
        self.entries[i * self.size + j]
    }

    /// The row and the column of the next pivot, among those that are still open.
    #[inline(always)]
    fn choose(&self, open_rows: u32, open_columns: u32) -> (usize, usize) {
        let mut q = open_columns.trailing_zeros() as usize;
        loop {
            let (p, candidate) = largest(open_rows, |i| self.at(i, q));
            match largest(open_columns, |j| self.at(p, j)) {
                (j, rival) if ALPHA * rival > candidate => q = j,
                _ => return (p, q),
            }
        }
    }

    /// Takes multiples of row `p` from the others. A row that was eliminated before holds a row of `U⁻¹`, and changes only in the open columns.
    #[inline(always)]
    fn eliminate(&mut self, p: usize, q: usize, reciprocal: T, open_rows: u32, open_columns: u32) {
        let (mut whole, mut open) = ([T::default(); SLAB], [T::default(); SLAB]);
        whole[..self.size].copy_from_slice(&self.entries[p * self.size..][..self.size]);
        members(open_columns).for_each(|j| open[j] = whole[j]);
        for (i, row) in self.entries.chunks_exact_mut(self.size).enumerate() {
            let (multiple, is_open) = (row[q] * reciprocal, open_rows >> i & 1 == 1);
            if i == p {
                members(open_columns).for_each(|j| row[j] = -row[j] * reciprocal);
                continue;
            }
            let pivot_row = if is_open { &whole } else { &open };
            row.iter_mut().zip(pivot_row).for_each(|(entry, &above)| *entry -= multiple * above);
            if is_open {
                row[q] = -multiple;
            }
        }
    }

    /// Calls `store(t, j, c, entry)` with each entry of `Gₜ`. Its row `j` belongs to the pivot in column `j`.
    #[inline(always)]
    pub fn for_each_inverse_entry(&self, mut store: impl FnMut(usize, usize, usize, T)) {
        for j in 0..self.size {
            let reciprocal = quotient(T::ONE, self.pivots[j]);
            for c in 0..self.size {
                let (of_lower, of_upper) = match self.turns[c].cmp(&self.turns[j]) {
                    std::cmp::Ordering::Less => {
                        (self.at(self.pivot_rows[j], c), self.at(self.pivot_rows[c], j))
                    }
                    std::cmp::Ordering::Equal => (T::ONE, T::ONE),
                    std::cmp::Ordering::Greater => (T::default(), T::default()),
                };
                store(0, j, self.pivot_rows[c], of_lower);
                store(1, j, c, (of_upper * reciprocal).conj());
            }
        }
    }
}

/// The first member of a set that has the largest entry, and the magnitude of that.
#[inline(always)]
fn largest<T: Scalar>(set: u32, entry: impl Fn(usize) -> T) -> (usize, f64) {
    let larger =
        |best: (usize, f64), k| if magnitude(entry(k)) > best.1 { (k, magnitude(entry(k))) } else { best };
    members(set).fold((set.trailing_zeros() as usize, 0.0), larger)
}
