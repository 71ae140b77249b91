//! Dot products on the edges.
//!
//! Each leaves up to 16 partial sums in a batch of many edges. Halving the whole batch, by adding neighbours,
//! then takes far fewer shuffles than adding up each product's own.

use std::borrow::Cow;

use super::{
    AHEAD, each_lane,
    output::Output,
    read,
    terms::{Routes, Terms, share},
};
use crate::{
    Feature, Real,
    device::host,
    graph::{
        plan::Piece,
        walk::{Formula, Place},
    },
};

const MOST_LANES: usize = 16;

/// The partial sums in a batch. It stays in L1, and its halving is too short to let the prefetches run dry.
const BATCH: usize = 256;

pub fn suit<T: Feature>(terms: &Terms<T>, output: &Output<T>) -> bool {
    let fastest = terms.space.axes[0];
    let is_dot = terms.formula == Formula::Mul && fastest.is_summed && fastest.strides[..2] == [1, 1];
    let is_one_each = terms.runs.len() == terms.space.width;
    let is_whole = matches!(terms.routes, Routes::Whole | Routes::Shared(_));
    is_dot && is_one_each && is_whole && output.reduce.is_none()
}

pub fn run<T: Feature>(terms: &Terms<T>, pieces: &[Piece], output: &Output<T>) {
    let (space, len) = (terms.space, terms.space.axes[0].extent);
    // Short products that lie side by side in both rows share a vector.
    let are_packed = len.is_power_of_two() && len <= MOST_LANES && space.widths[..2] == [space.terms(); 2];
    let (task, arch) = (Dots { terms, pieces, output, are_packed }, pulp::Arch::new());
    match if are_packed { 1 << space.terms().trailing_zeros() } else { len } {
        MOST_LANES.. => arch.dispatch(Task::<T, MOST_LANES>(task)),
        8.. => arch.dispatch(Task::<T, 8>(task)),
        4.. => Task::<T, 4>(task).run(),
        _ => Task::<T, 2>(task).run(),
    }
}

struct Dots<'a, T: Feature> {
    terms: &'a Terms<'a, T>,
    pieces: &'a [Piece],
    output: &'a Output<'a, T>,
    are_packed: bool,
}

/// An operand's row for each edge of a task. With these at hand, the loop over the edges does not branch at the end of each node's.
struct Rows<'a, T> {
    values: &'a [T],
    width: usize,
    indices: Cow<'a, [u32]>,
    scatter: bool,
}

impl<'a, T: Feature> Rows<'a, T> {
    fn of(terms: &'a Terms<T>, operand: usize, pieces: &[Piece]) -> Self {
        let (edges, (place, values)) = (terms.edges, terms.operands[operand]);
        let positions = pieces[0].begin as usize..pieces[pieces.len() - 1].positions().end;
        let indices = match (place, edges.ids) {
            (Place::Neighbour, _) => Cow::from(&edges.neighbours[positions]),
            (Place::Edge, Some(ids)) => Cow::from(&ids[positions]),
            (Place::Edge, None) => positions.map(|position| position as u32).collect(),
            (Place::Row, _) => {
                let mut rows = Vec::with_capacity(positions.len());
                pieces.iter().for_each(|piece| rows.resize(rows.len() + piece.len as usize, piece.row));
                Cow::from(rows)
            }
        };
        Self { values, width: terms.space.widths[operand], indices, scatter: edges.scatters(place) }
    }

    /// The width is passed in so that it can be a constant.
    #[inline(always)]
    fn at(&self, edge: usize, width: usize) -> &'a [T] {
        if let Some(&ahead) = self.indices.get(edge + AHEAD) {
            let row = self.values.as_ptr().wrapping_add(ahead as usize * width);
            match self.scatter {
                true => host::prefetch_whole(row, width),
                false => host::prefetch(row, 1),
            }
        }
        &self.values[self.indices[edge] as usize * width..][..width]
    }
}

#[inline(always)]
fn products<T: Feature, const N: usize>(a: &[T], b: &[T], first: usize) -> [T::Sum; N] {
    let (a, b) = (read::<T, N>(a, first), read::<T, N>(b, first));
    each_lane(|k| a[k] * b[k])
}

/// The products of two equally long slices, of at least `N`, added up in `N` lanes.
#[inline(always)]
fn partial_sums<T: Feature, const N: usize>(a: &[T], b: &[T]) -> [T::Sum; N] {
    let mut sums = products::<T, N>(a, b, 0);
    for chunk in 1..a.len() / N {
        let more = products::<T, N>(a, b, chunk * N);
        sums = each_lane(|k| sums[k] + more[k]);
    }
    if !a.len().is_multiple_of(N) {
        let (more, counted) = (products::<T, N>(a, b, a.len() - N), (N - a.len() % N) as u32);
        sums = each_lane(|k| sums[k] + if k as u32 >= counted { more[k] } else { T::Sum::default() });
    }
    sums
}

#[inline(always)]
fn add_neighbours<S: Real>(from: &[S], to: &mut [S]) {
    to.iter_mut().zip(from.as_chunks().0).for_each(|(sum, &[left, right])| *sum = left + right);
}

struct Task<'a, T: Feature, const N: usize>(Dots<'a, T>);

impl<T: Feature, const N: usize> pulp::WithSimd for Task<'_, T, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        self.run();
    }
}

impl<T: Feature, const N: usize> Task<'_, T, N> {
    #[inline(always)]
    fn run(self) {
        let Dots { terms, pieces, output, are_packed } = self.0;
        let space = terms.space;
        // Each span of the two rows gives a vector of partial sums.
        let (span, starts): (_, Vec<_>) = match are_packed {
            true => (N, (0..space.terms()).step_by(N).map(|start| [start; 2]).collect()),
            false => {
                (space.axes[0].extent, terms.runs.iter().map(|run| [run.from[0], run.from[1]]).collect())
            }
        };
        let [left, right] = [0, 1].map(|operand| Rows::of(terms, operand, pieces));
        let per_edge = starts.len() * N;
        let (count, most) = (left.indices.len(), BATCH.div_ceil(per_edge));
        let [mut batch, mut spare] = [(); 2].map(|()| vec![T::Sum::default(); most * per_edge]);
        for first in (0..count).step_by(most) {
            let edges = first..count.min(first + most);
            let sums = batch.as_chunks_mut().0;
            // Rows of one vector get a loop with no inner ones.
            if [left.width, right.width] == [N; 2] && starts.len() == 1 {
                for (edge, sums) in edges.clone().zip(sums) {
                    *sums = partial_sums::<T, N>(left.at(edge, N), right.at(edge, N));
                }
            } else {
                for (edge, sums) in edges.clone().zip(sums.chunks_exact_mut(starts.len())) {
                    let (a, b) = (left.at(edge, left.width), right.at(edge, right.width));
                    for (sums, &[i, j]) in sums.iter_mut().zip(&starts) {
                        *sums = partial_sums::<T, N>(&a[i..][..span], &b[j..][..span]);
                    }
                }
            }
            let mut filled = edges.len() * per_edge;
            while filled > edges.len() * space.width {
                add_neighbours(&batch[..filled], &mut spare);
                std::mem::swap(&mut batch, &mut spare);
                filled /= 2;
            }
            if let Routes::Shared(offsets) = terms.routes {
                for (dots, &node) in batch.chunks_exact_mut(space.width).zip(&left.indices[edges]) {
                    let share: T::Sum = share(offsets, node as usize);
                    dots.iter_mut().for_each(|dot| *dot = *dot * share);
                }
            }
            // SAFETY: a piece belongs to one task.
            unsafe { output.store_edges(pieces[0].begin as usize + first, &batch[..filled]) };
        }
    }
}
