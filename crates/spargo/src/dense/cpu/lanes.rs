//! Small matrices, several at once, each in a lane of the vector registers.

use std::{ops::Range, slice};

use bytemuck::Zeroable;

use crate::{
    Scalar,
    dense::{Failure, engine::Eliminated, pivots::suspect_ratio, view::View},
    device::host,
};

/// One register of AVX-512 in f64.
pub(crate) const LANES: usize = 8;

/// The matrices in a task, of which all but the first group are prefetched.
pub(super) const RUN: usize = 16 * LANES;

/// Past 64 rows, a group no longer stays near the core. Past 16, idle lanes cost more than a call to faer.
pub(super) fn suit(rows: usize, count: usize) -> bool {
    rows <= if 2 * count >= LANES { 64 } else { 16 }
}

/// The rows whose sums run at once, so that no addition waits for another.
const ROWS: usize = 4;

/// An entry of each matrix of a group.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Lanes<T>(pub [T; LANES]);

impl<T: Copy> Lanes<T> {
    #[inline(always)]
    pub fn all(x: T) -> Self {
        Self([x; LANES])
    }

    #[inline(always)]
    pub fn map(mut self, function: impl Fn(T) -> T) -> Self {
        for lane in 0..LANES {
            self.0[lane] = function(self.0[lane]);
        }
        self
    }
}

impl Lanes<f64> {
    /// The lanes of all, one after another.
    #[inline(always)]
    pub fn flattened(all: &mut [Self]) -> &mut [f64] {
        const { assert!(size_of::<Self>() == LANES * size_of::<f64>()) };
        // SAFETY: by the assertion there is no padding, and the borrow passes to the result.
        unsafe { slice::from_raw_parts_mut(all.as_mut_ptr().cast(), all.len() * LANES) }
    }
}

macro_rules! lane_by_lane {
    ($($Operator:ident::$method:ident),+) => {$(
        impl std::ops::$Operator for Lanes<f64> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..LANES {
                    self.0[lane] = self.0[lane].$method(other.0[lane]);
                }
                self
            }
        }
    )+};
}
lane_by_lane!(Add::add, Sub::sub, Mul::mul, Div::div);

/// Where a row starts in a lower triangle that is packed row after row.
#[inline(always)]
pub(crate) fn packed(row: usize) -> usize {
    row * (row + 1) / 2
}

/// Calls `work` with each entry of a matrix's lower triangle and its place in the packed one, in the order of memory.
/// Meanwhile it asks for the same entries of the matrix `ahead`.
///
/// # Safety
/// Nothing else uses these entries.
#[inline(always)]
unsafe fn for_each_entry<T: Scalar>(
    a: View<T>,
    matrix: usize,
    ahead: Option<usize>,
    mut work: impl FnMut(usize, &mut T),
) {
    let (n, by_rows) = (a.rows(), a.by_rows());
    for line in 0..n {
        let (column, length) = if by_rows { (0, line + 1) } else { (line, n - line) };
        ahead.inspect(|&ahead| host::prefetch(a.at(ahead, line, column), length));
        // SAFETY: by the contract, and a line's entries are consecutive.
        let entries = unsafe { slice::from_raw_parts_mut(a.at(matrix, line, column), length) };
        let mut place = packed(line) + column;
        for (k, entry) in entries.iter_mut().enumerate() {
            work(place, entry);
            place += if by_rows { 1 } else { line + k + 1 };
        }
    }
}

/// Factors these matrices, [`LANES`] at a time.
///
/// # Safety
/// As for the engine, and no other thread works on these matrices.
pub(super) unsafe fn factor<T: Scalar>(a: View<T>, matrices: Range<usize>) -> Eliminated {
    let (n, mut found) = (a.rows(), Eliminated::default());
    let mut group = vec![Lanes([T::ONE; LANES]); packed(n)];
    for first in matrices.clone().step_by(LANES) {
        let members = (first..matrices.end).take(LANES).enumerate();
        for (lane, matrix) in members.clone() {
            // SAFETY: by the contract.
            unsafe { for_each_entry(a, matrix, None, |place, entry| group[place].0[lane] = *entry) };
        }
        let (rows, are_suspect) = pulp::Arch::new().dispatch(Group { entries: &mut group, n });
        for (lane, matrix) in members {
            // SAFETY: by the contract.
            unsafe {
                for_each_entry(a, matrix, Some(matrix + LANES), |place, entry| *entry = group[place].0[lane])
            };
            found.failures.extend((rows[lane] < n).then(|| Failure::of_pivot(matrix, rows[lane])));
            found.is_suspect |= are_suspect[lane];
        }
    }
    found
}

struct Group<'a, T> {
    entries: &'a mut [Lanes<T>],
    n: usize,
}

impl<T: Scalar> pulp::WithSimd for Group<'_, T> {
    /// Each lane's first failing row, or `n`; and whether it has a suspect pivot.
    type Output = ([usize; LANES], [bool; LANES]);

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) -> Self::Output {
        let (Self { entries, n }, mut failing, mut are_suspect) = (self, [usize::MAX; LANES], [false; LANES]);
        for j in 0..n {
            let (pivots, mut reciprocals) = (pivots(entries, j), [T::ONE; LANES]);
            for lane in 0..LANES {
                let pivot = pivots[lane].widen().re;
                are_suspect[lane] |= pivot < suspect_ratio::<T>() * entries[packed(j) + j].0[lane].widen().re;
                failing[lane] =
                    failing[lane].min(if (pivot > 0.0) & (pivot < f64::INFINITY) { n } else { j });
                entries[packed(j) + j].0[lane] = T::narrow(pivot.sqrt().into());
                reciprocals[lane] = T::narrow(pivot.sqrt().recip().into());
            }
            finish_column(entries, n, j, reciprocals);
        }
        (failing, are_suspect)
    }
}

/// `A[j,j] − Σ |L[j,k]|²`, once the columns before `j` are finished.
#[inline(always)]
pub(crate) fn pivots<T: Scalar>(entries: &[Lanes<T>], j: usize) -> [T; LANES] {
    remainders::<T, 1>(entries, j, j)[0]
}

/// `L[i,j] = (A[i,j] − Σ L[i,k] conj(L[j,k])) / L[j,j]` below the diagonal, given the reciprocals of `L[j,j]`.
#[inline(always)]
pub(crate) fn finish_column<T: Scalar>(
    entries: &mut [Lanes<T>],
    n: usize,
    j: usize,
    reciprocals: [T; LANES],
) {
    let rest = j + 1 + (n - j - 1) % ROWS;
    for i in j + 1..rest {
        finish::<T, 1>(entries, i, j, reciprocals);
    }
    for i in (rest..n).step_by(ROWS) {
        finish::<T, ROWS>(entries, i, j, reciprocals);
    }
}

/// Finishes column `j` of `R` rows from `i` on.
#[inline(always)]
fn finish<T: Scalar, const R: usize>(entries: &mut [Lanes<T>], i: usize, j: usize, reciprocals: [T; LANES]) {
    let mut rests = remainders::<T, R>(entries, i, j);
    for r in 0..R {
        for lane in 0..LANES {
            rests[r][lane] = rests[r][lane] * reciprocals[lane];
        }
        entries[packed(i + r) + j].0 = rests[r];
    }
}

#[inline(always)]
fn remainders<T: Scalar, const R: usize>(entries: &[Lanes<T>], i: usize, j: usize) -> [[T; LANES]; R] {
    let (mut sums, pivot_row) = ([[T::default(); LANES]; R], &entries[packed(j)..][..j]);
    let mut rows = [pivot_row; R];
    for r in 0..R {
        rows[r] = &entries[packed(i + r)..][..j];
    }
    for k in 0..j {
        for r in 0..R {
            for lane in 0..LANES {
                sums[r][lane] += rows[r][k].0[lane] * pivot_row[k].0[lane].conj();
            }
        }
    }
    for r in 0..R {
        let given = entries[packed(i + r) + j].0;
        for lane in 0..LANES {
            sums[r][lane] = given[lane] - sums[r][lane];
        }
    }
    sums
}
