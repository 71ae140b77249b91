//! The common walk, in registers: rows of the neighbours, each times a weight that is the same along the fastest axis.

use super::{
    AHEAD, Edges, each_lane,
    output::{Output, challenge},
    terms::{Routes, Run, Terms, share},
    tiles,
};
use crate::{
    Feature, Scalar as _,
    device::host::{self, LINE_BYTES},
    graph::{
        Reduce,
        plan::Piece,
        walk::{Formula, Place},
    },
    matrix::indices::NONE,
    scalar::{sealed::Real as _, widened},
};

/// An output of this size is written past the caches. A smaller one may still be there when it is next read.
const STREAMED_BYTES: usize = 8 << 20;

/// Short heads are added up this many at once.
const HEADS: usize = 4;

pub struct Weighted<'a, T: Feature> {
    terms: &'a Terms<'a, T>,
    output: &'a Output<'a, T>,
}

impl<'a, T: Feature> Weighted<'a, T> {
    pub fn of(terms: &'a Terms<T>, output: &'a Output<T>) -> Option<Self> {
        let Terms { space, formula, operands, routes, .. } = terms;
        let (fastest, is_whole) = (space.axes[0], space.terms() == space.width);
        let reads_rows =
            operands[0].0 == Place::Neighbour && (fastest.strides[0] == 1 || fastest.extent == 1);
        let scales = match formula {
            Formula::Copy => true,
            Formula::Mul => fastest.strides[1] == 0,
            _ => false,
        };
        let reduces = output.reduce.is_some() && matches!(routes, Routes::Whole | Routes::Shared(_));
        (is_whole && reads_rows && scales && reduces).then_some(Self { terms, output })
    }

    /// Takes as many columns at once as there are, up to 64.
    pub fn run(&self, pieces: &[Piece]) {
        let (axes, arch) = (&self.terms.space.axes, pulp::Arch::new());
        let has_heads = !self.output.is_extreme()
            && matches!(axes[..], [head, heads] if heads.extent >= HEADS && heads.strides[..2] == [head.extent, 1]);
        match axes[0].extent {
            16 if has_heads => arch.dispatch(Task::<T, { 16 * HEADS }, HEADS, false>(self, pieces)),
            8 if has_heads => arch.dispatch(Task::<T, { 8 * HEADS }, HEADS, false>(self, pieces)),
            4 if has_heads => arch.dispatch(Task::<T, { 4 * HEADS }, HEADS, false>(self, pieces)),
            2 if has_heads => arch.dispatch(Task::<T, { 2 * HEADS }, HEADS, false>(self, pieces)),
            64.. => self.run_by::<64>(pieces),
            32.. => self.run_by::<32>(pieces),
            16.. => self.run_by::<16>(pieces),
            8.. => self.run_by::<8>(pieces),
            4.. => self.run_by::<4>(pieces),
            2.. => self.run_by::<2>(pieces),
            _ => self.run_by::<1>(pieces),
        }
    }

    fn run_by<const N: usize>(&self, pieces: &[Piece]) {
        match self.output.is_extreme() {
            true => pulp::Arch::new().dispatch(Task::<T, N, 1, true>(self, pieces)),
            false => pulp::Arch::new().dispatch(Task::<T, N, 1, false>(self, pieces)),
        }
    }
}

/// Takes `N` columns at once, which have `H` weights.
struct Task<'a, T: Feature, const N: usize, const H: usize, const IS_EXTREME: bool>(
    &'a Weighted<'a, T>,
    &'a [Piece],
);

impl<T: Feature, const N: usize, const H: usize, const IS_EXTREME: bool> pulp::WithSimd
    for Task<'_, T, N, H, IS_EXTREME>
{
    type Output = ();

    /// The two commonest weights get a loop of their own.
    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        let Terms { edges, space, ref operands, routes, .. } = *self.0.terms;
        let width = space.widths[1];
        match (operands.get(1).copied(), routes) {
            (None, Routes::Whole) if H == 1 => self.reduce(|_, _, _| [T::Sum::ONE; H]),
            (Some((Place::Edge, weights)), Routes::Whole) if edges.ids.is_none() => {
                self.reduce(
                    #[inline(always)]
                    |_, position, column| {
                        let first = position * width + column;
                        // SAFETY: there is a row of weights for each position, in which the columns lie.
                        let weights = unsafe { weights.get_unchecked(first..first + H) };
                        host::prefetch_past(weights.as_ptr());
                        each_lane(|h| widened(weights[h]))
                    },
                );
            }
            (weights, _) => self.reduce(
                #[inline(always)]
                |row, position, column| {
                    let share = match routes {
                        Routes::Shared(offsets) => share(offsets, edges.neighbours[position] as usize),
                        _ => T::Sum::ONE,
                    };
                    let Some((place, weights)) = weights else { return [share; H] };
                    let element = |position| edges.index(place, row, position) * width + column;
                    edges.ids.inspect(|ids| host::prefetch_past(&ids[position]));
                    host::prefetch(weights.as_ptr().wrapping_add(element(edges.ahead(position))), 1);
                    let weights = &weights[element(position)..][..H];
                    each_lane(|h| share * widened(weights[h]))
                },
            ),
        }
    }
}

/// `N` columns of the neighbours' rows.
#[derive(Clone, Copy)]
struct Columns<'a, T, const N: usize> {
    neighbours: &'a [u32],
    rows: &'a [T],
    width: usize,
    first: usize,
    /// Whether they may start within a cache line.
    straddle: bool,
}

impl<T: Feature, const N: usize> Columns<'_, T, N> {
    /// Rows of one line are asked for further ahead, so that as many lines are under way.
    const AHEAD: usize = if size_of::<[T; N]>() <= LINE_BYTES { 3 * AHEAD } else { AHEAD };

    /// Calls `visit` with the position and the columns of each edge of a piece.
    #[inline(always)]
    fn for_each(self, piece: Piece, mut visit: impl FnMut(usize, &[T::Sum; N])) {
        let Self { neighbours, rows, width, first, straddle } = self;
        // SAFETY: the position is an edge's, and each neighbour has a row, in which the columns lie.
        let at = |position: usize| unsafe {
            let offset = *neighbours.get_unchecked(position) as usize * width + first;
            rows.get_unchecked(offset..offset + N)
        };
        let (distance, mut row) =
            (Self::AHEAD.min(neighbours.len() - piece.positions().end), [T::Sum::default(); N]);
        for position in piece.positions() {
            host::prefetch_past(neighbours.as_ptr().wrapping_add(position));
            match straddle {
                true => host::prefetch_whole(at(position + distance).as_ptr(), N),
                false => host::prefetch(at(position + distance).as_ptr(), N),
            }
            T::widen_all(at(position), &mut row);
            visit(position, &row);
        }
    }
}

/// Rounds and stores the sums of a whole row, or with a count their means.
///
/// # Safety
/// If it `streams`, as for [`host::stream`].
#[inline(always)]
unsafe fn store<T: Feature, const N: usize>(
    sums: [T::Sum; N],
    count: Option<u32>,
    out: &mut [T],
    streams: bool,
) {
    let (mut values, mut rounded) = (sums, [T::zeroed(); N]);
    if let Some(count) = count {
        (0..N).for_each(|k| values[k] = sums[k] / T::Sum::from_f64(count.max(1).into()));
    }
    T::narrow_all(&values, &mut rounded);
    match streams {
        // SAFETY: by the contract.
        true => unsafe { host::stream(&rounded, out) },
        false => out.copy_from_slice(&rounded),
    }
}

impl<T: Feature, const N: usize, const H: usize, const IS_EXTREME: bool> Task<'_, T, N, H, IS_EXTREME> {
    /// `weight` takes a row, a position, and the first column of the weights.
    #[inline(always)]
    fn reduce(self, weight: impl Fn(u32, usize, usize) -> [T::Sum; H]) {
        let Self(&Weighted { terms, output }, pieces) = self;
        let (Edges { neighbours, .. }, rows, space) = (terms.edges, terms.operands[0].1, terms.space);
        let (width, out_width) = (space.widths[0], space.width);
        let (runs, extent) =
            if H == 1 { (&terms.runs[..], space.axes[0].extent) } else { (&terms.runs[..1], width) };
        let (out, sign, start, is_mean) =
            (output.values, output.sign, output.start(), output.reduce == Some(Reduce::Mean));

        let in_lines = |array: *const T| {
            extent.is_multiple_of(N) && (array.addr() | size_of::<[T; N]>()).is_multiple_of(LINE_BYTES)
        };
        let is_large = terms.edges.pieces.len() * out_width * size_of::<T>() >= STREAMED_BYTES;
        let (straddle, streams) = (!in_lines(rows.as_ptr()), is_large && in_lines(out.as_ptr()));

        // A wide row is read in one go, since its lines share a page. A narrow one saves setting up these loops.
        for pieces in pieces.chunks(if out_width == N { pieces.len() } else { 1 }) {
            for &Run { from: [first, weights, _], to } in runs {
                for column in tiles::<N>(extent) {
                    let weights = if H == 1 { weights } else { column / (N / H) };
                    let columns =
                        Columns::<T, N> { neighbours, rows, width, first: first + column, straddle };
                    for piece in pieces {
                        host::prefetch_past(piece);
                        let (piece, mut values, mut at) = (*piece, [start; N], [piece.begin; N]);
                        columns.for_each(
                            piece,
                            #[inline(always)]
                            |position, row| match (IS_EXTREME, weight(piece.row, position, weights)) {
                                (true, by) => {
                                    challenge(&mut values, &mut at, row, sign * by[0], |_| position as u32)
                                }
                                (false, by) => (0..N).for_each(|k| values[k] += by[k / (N / H)] * row[k]),
                            },
                        );
                        let place = piece.row as usize * out_width + to + column;
                        // SAFETY: a piece belongs to one task. Columns that stream are whole lines, and do not overlap.
                        unsafe {
                            match IS_EXTREME || piece.slot != NONE {
                                true => output.finish(piece, to + column, &mut { values }, &{ at }),
                                false => store(
                                    values,
                                    is_mean.then_some(piece.len),
                                    out.part(place..place + N),
                                    streams,
                                ),
                            }
                        }
                    }
                }
            }
        }
        host::end_streaming();
    }
}
