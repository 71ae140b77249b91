//! One column's way from its first entry to the root of the tree (Davis and Hager, 1999).

use std::ops::Range;

use super::{Change, Column};
use crate::{
    Pattern, Scalar,
    multifrontal::{Supernodes, pivoting::square},
    scalar::{modulus, scaled},
    simd::in_vectors,
};

pub(super) struct Path<'a, T> {
    supernodes: &'a Supernodes,
    first: usize,
    /// The column, in the rows of that supernode's front.
    start: Vec<T>,
}

/// An entry of `L⁻¹ c`, and the pivot that a downdate by `c` would leave in its column.
pub(super) struct Solved<T> {
    pub column: usize,
    pub y: T,
    pub downdated_pivot: f64,
}

impl<'a, T: Scalar> Path<'a, T> {
    /// The path of a column whose rows are all in the column of `L` that the first of them has. Any other would fill `L` in.
    ///
    /// A zero in a panel may only be padding, so it counts only if the matrix's `pattern` has it.
    pub fn of(
        column: &Column<T>,
        numbers: &[u32],
        supernodes: &'a Supernodes,
        pattern: &Pattern,
        panels: &[T],
    ) -> Option<Self> {
        let pivot_row = column.iter().map(|entry| entry.0 as usize).min_by_key(|&row| numbers[row])?;
        let pivot = numbers[pivot_row] as usize;
        let first = supernodes.owner(pivot);
        let height = supernodes.height(first);
        let of_factor = &panels[supernodes.panel(first)][supernodes.position_of(first, pivot) * height..];

        let mut start = vec![T::default(); height];
        for &(row, value) in column {
            let (row, number) = (row as usize, numbers[row as usize] as usize);
            let position = supernodes.position_of(first, number);
            let is_in_front = position < height && supernodes.row_at(first, position) == number;
            let is_stored =
                || pattern.position_of(row, pivot_row).or(pattern.position_of(pivot_row, row)).is_some();
            if !is_in_front || (of_factor[position] == T::default() && !is_stored()) {
                return None;
            }
            start[position] = value;
        }
        Some(Self { supernodes, first, start })
    }

    fn fronts(&self) -> impl Iterator<Item = usize> {
        let parent =
            |&s: &usize| Some(self.supernodes.parents[s] as usize).filter(|&it| it < self.supernodes.len());
        std::iter::successors(Some(self.first), parent)
    }

    /// Those of the panels on the path.
    pub fn entries(&self) -> usize {
        self.fronts().map(|s| self.supernodes.panel(s).len()).sum()
    }

    /// Carries the column `v` along the path. `step` gets each column of the factor in which that is not zero, where it is among the
    /// panels from its diagonal down, and the same rows of `v`.
    #[inline(always)]
    fn walk(&self, mut step: impl FnMut(usize, Range<usize>, &mut [T])) {
        let (supernodes, mut v) = (self.supernodes, self.start.clone());
        let mut child = None;
        for s in self.fronts() {
            let (height, panel) = (supernodes.height(s), supernodes.panel(s).start);
            if let Some(child) = child.replace(s) {
                let below = std::mem::replace(&mut v, vec![T::default(); height])
                    .split_off(supernodes.columns(child).len());
                supernodes
                    .relative(child)
                    .iter()
                    .zip(below)
                    .for_each(|(&position, value)| v[position as usize] = value);
            }
            for (j, column) in supernodes.columns(s).enumerate() {
                if v[j] != T::default() {
                    step(column, panel + j * height + j..panel + (j + 1) * height, &mut v[j..]);
                }
            }
        }
    }

    /// The entries of `y = L⁻¹ c` that are not zero, in ascending order.
    pub fn solve(&self, panels: &[T]) -> Vec<Solved<T>> {
        let (mut solved, mut remainder) = (Vec::new(), 1.0);
        in_vectors!(self.walk(
            #[inline(always)]
            |column, range, v| {
                let (root, below) = (panels[range.start].widen().re, &panels[range.start + 1..range.end]);
                let y = scaled(v[0], root.recip());
                v[1..].iter_mut().zip(below).for_each(|(v, &l)| *v -= l * y);
                // A downdate multiplies the determinant of the columns so far by 1 − ‖y‖².
                let before = remainder;
                remainder -= square(y);
                solved.push(Solved { column, y, downdated_pivot: root * root * (remainder / before) });
            }
        ));
        solved
    }

    /// Rotates `v` into each column `l` of the factor, so that `l lᴴ ± v vᴴ` stays as it is and the first entry of `v` vanishes.
    ///
    /// An update is a Givens rotation. A downdate is a hyperbolic one, in the mixed form that is stable (Bojanczyk et al., 1987).
    pub fn rotate(&self, panels: &mut [T], change: Change) {
        in_vectors!(self.walk(
            #[inline(always)]
            |_, range, v| {
                let l = &mut panels[range];
                let (old, head) = (l[0].widen().re, v[0]);
                let new = match change {
                    Change::Update => old.hypot(modulus(head)),
                    Change::Downdate => (old - modulus(head)).sqrt() * (old + modulus(head)).sqrt(),
                };
                l[0] = T::narrow(new.into());
                let pairs = l[1..].iter_mut().zip(&mut v[1..]);
                match change {
                    Change::Update => {
                        let (cosine, sine) = (old / new, scaled(head, new.recip()));
                        pairs.for_each(|(l, v)| {
                            (*l, *v) = (scaled(*l, cosine) + sine.conj() * *v, scaled(*v, cosine) - sine * *l)
                        });
                    }
                    Change::Downdate => {
                        let (cosine, secant, sine) = (new / old, old / new, scaled(head, old.recip()));
                        pairs.for_each(|(l, v)| {
                            *v = scaled(*v - sine * *l, secant);
                            *l = scaled(*l, cosine) - sine.conj() * *v;
                        });
                    }
                }
            }
        ));
    }
}
