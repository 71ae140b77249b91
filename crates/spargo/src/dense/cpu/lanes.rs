//! Small matrices, several at once, each in a lane of the vector registers.

use std::{array::from_fn, ops::Range};

use crate::{
    Scalar,
    dense::{Failure, view::View},
};

/// One register of AVX-512 in f64.
pub(super) const LANES: usize = 8;

/// Past this size, a group no longer stays near the core, and one matrix fills the lanes well enough.
pub(super) const MAX_ROWS: usize = 64;

/// An entry of each matrix of a group.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Lanes<T>([T; LANES]);

/// Where a row starts in a lower triangle that is packed row after row.
#[inline(always)]
fn packed(row: usize) -> usize {
    row * (row + 1) / 2
}

/// Factors these groups of [`LANES`] matrices. The last may be short.
///
/// # Safety
/// As for the engine, and no other thread works on these groups.
pub(super) unsafe fn factor<T: Scalar>(a: View<T>, groups: Range<usize>) -> Vec<Failure> {
    let (n, mut failures) = (a.rows(), Vec::new());
    // For each entry, in the order of memory: its place in the packed triangle, and in the first matrix.
    let mut places: Vec<_> =
        (0..n).flat_map(|i| (0..=i).map(move |j| (packed(i) + j, a.at(0, i, j)))).collect();
    places.sort_unstable_by_key(|place| place.1);
    let mut group = vec![Lanes([T::ONE; LANES]); packed(n)];
    for first in groups.map(|group| group * LANES) {
        let matrices = (first..a.count().min(first + LANES)).enumerate();
        let shift = |matrix: usize| matrix * a.raw.matrix_step as usize;
        for (lane, matrix) in matrices.clone() {
            // SAFETY: the entry is in this group.
            places.iter().for_each(|&(k, at)| group[k].0[lane] = unsafe { at.add(shift(matrix)).read() });
        }
        let rows = pulp::Arch::new().dispatch(
            #[inline(always)]
            || factor_group(&mut group, n),
        );
        for (lane, matrix) in matrices {
            // SAFETY: the entry is in this group.
            places.iter().for_each(|&(k, at)| unsafe { at.add(shift(matrix)).write(group[k].0[lane]) });
            failures.extend((rows[lane] < n).then_some(Failure { matrix, row: rows[lane] }));
        }
    }
    failures
}

/// `L[i,j] = (A[i,j] − Σ L[i,k] conj(L[j,k])) / L[j,j]`, column after column. Returns each lane's first failing row, or `n`.
#[inline(always)]
fn factor_group<T: Scalar>(group: &mut [Lanes<T>], n: usize) -> [usize; LANES] {
    let mut failing = [n; LANES];
    for j in 0..n {
        let pivots = remainder(group, j, j).map(|pivot| pivot.widen().re);
        for lane in 0..LANES {
            failing[lane] =
                failing[lane].min(if pivots[lane] > 0.0 && pivots[lane] < f64::INFINITY { n } else { j });
        }
        let roots: [f64; LANES] = from_fn(|lane| pivots[lane].sqrt());
        let reciprocals: [T; LANES] = from_fn(|lane| T::narrow((1.0 / roots[lane]).into()));
        group[packed(j) + j].0 = from_fn(|lane| T::narrow(roots[lane].into()));
        for i in j + 1..n {
            let rest = remainder(group, i, j);
            group[packed(i) + j].0 = from_fn(|lane| rest[lane] * reciprocals[lane]);
        }
    }
    failing
}

#[inline(always)]
fn remainder<T: Scalar>(group: &[Lanes<T>], i: usize, j: usize) -> [T; LANES] {
    let mut sum = [T::default(); LANES];
    for (left, right) in group[packed(i)..][..j].iter().zip(&group[packed(j)..][..j]) {
        for lane in 0..LANES {
            sum[lane] += left.0[lane] * right.0[lane].conj();
        }
    }
    let given = group[packed(i) + j].0;
    from_fn(|lane| given[lane] - sum[lane])
}
