//! The common walk, in registers: rows of the neighbours, each times a weight that is the same along the fastest axis.

use super::{
    AHEAD,
    output::{Output, challenge},
    terms::{Routes, Run, Terms, share},
};
use crate::{
    Feature, Scalar as _,
    device::host::{self, LINE_BYTES},
    graph::{
        Reduce,
        plan::Piece,
        space::Space,
        walk::{Formula, Place},
    },
    matrix::indices::NONE,
    scalar::{sealed::Real as _, widened},
};

/// An output of this size is written past the caches. A smaller one may still be there when it is next read.
const STREAMED_BYTES: usize = 8 << 20;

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
            Formula::Mul => fastest.strides[1] == 0 && matches!(routes, Routes::Whole),
            _ => false,
        };
        let reduces = output.reduce.is_some() && matches!(routes, Routes::Whole | Routes::Shared(_));
        (is_whole && reads_rows && scales && reduces).then_some(Self { terms, output })
    }

    /// Takes as many columns at once as there are, up to 64.
    pub fn run(&self, pieces: &[Piece]) {
        match self.terms.space.axes[0].extent {
            64.. => self.run_by::<64>(pieces),
            32.. => self.run_by::<32>(pieces),
            16.. => self.run_by::<16>(pieces),
            8.. => self.run_by::<8>(pieces),
            4.. => self.run_by::<4>(pieces),
            _ => self.run_by::<1>(pieces),
        }
    }

    fn run_by<const N: usize>(&self, pieces: &[Piece]) {
        match self.output.is_extreme() {
            true => pulp::Arch::new().dispatch(Task::<T, N, true>(self, pieces)),
            false => pulp::Arch::new().dispatch(Task::<T, N, false>(self, pieces)),
        }
    }
}

struct Task<'a, T: Feature, const N: usize, const IS_EXTREME: bool>(&'a Weighted<'a, T>, &'a [Piece]);

impl<T: Feature, const N: usize, const IS_EXTREME: bool> pulp::WithSimd for Task<'_, T, N, IS_EXTREME> {
    type Output = ();

    /// The two commonest weights get a loop of their own.
    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        let Terms { edges, space, ref operands, routes, .. } = *self.0.terms;
        let width = space.widths[1];
        match (operands.get(1).copied(), routes) {
            (None, Routes::Whole) => self.reduce(|_, _, _| T::Sum::ONE),
            (Some((Place::Edge, weights)), _) if edges.ids.is_none() => {
                self.reduce(|_, position, column| {
                    // SAFETY: there is a row of weights for each position, in which the column lies.
                    let weight = unsafe { weights.get_unchecked(position * width + column) };
                    host::prefetch_past(weight);
                    widened(*weight)
                });
            }
            (weights, _) => self.reduce(
                #[inline(always)]
                |row, position, column| match (weights, routes) {
                    (Some((place, weights)), _) => {
                        let element = |position| edges.index(place, row, position) * width + column;
                        edges.ids.inspect(|ids| host::prefetch_past(&ids[position]));
                        host::prefetch(weights.as_ptr().wrapping_add(element(edges.ahead(position))), 1);
                        widened(weights[element(position)])
                    }
                    (_, Routes::Shared(offsets)) => share(offsets, edges.neighbours[position] as usize),
                    _ => T::Sum::ONE,
                },
            ),
        }
    }
}

impl<T: Feature, const N: usize, const IS_EXTREME: bool> Task<'_, T, N, IS_EXTREME> {
    /// `weight` takes a row, a position, and a column of the weights.
    #[inline(always)]
    fn reduce(self, weight: impl Fn(u32, usize, usize) -> T::Sum) {
        let Self(&Weighted { terms, output }, pieces) = self;
        let (neighbours, sign, start, out) =
            (terms.edges.neighbours, output.sign, output.start(), output.values);
        let (rows, &Space { widths: [width, ..], width: out_width, .. }) = (terms.operands[0].1, terms.space);
        let (extent, is_mean) = (terms.space.axes[0].extent, output.reduce == Some(Reduce::Mean));

        let in_lines = |array: *const T| {
            extent.is_multiple_of(N) && (array.addr() | size_of::<[T; N]>()).is_multiple_of(LINE_BYTES)
        };
        let straddles = !in_lines(rows.as_ptr());
        let streams =
            in_lines(out.as_ptr()) && terms.edges.pieces.len() * out_width * size_of::<T>() >= STREAMED_BYTES;
        // Rows of one line are asked for further ahead, so that as many lines are under way.
        let distance = if N * size_of::<T>() <= LINE_BYTES { 3 * AHEAD } else { AHEAD };

        // A wide row is read in one go, since its lines share a page. A narrow one saves setting up these loops.
        for pieces in pieces.chunks(if out_width == N { pieces.len() } else { 1 }) {
            for &Run { from: [first, weight_column, _], to } in &terms.runs {
                // The last columns overlap those before, and so are computed twice.
                for column in (0..extent.div_ceil(N)).map(|chunk| (chunk * N).min(extent - N)) {
                    // SAFETY: the position is an edge's, and each neighbour has a row, in which the columns lie.
                    let columns = |position: usize| unsafe {
                        let offset = *neighbours.get_unchecked(position) as usize * width + first + column;
                        rows.get_unchecked(offset..offset + N)
                    };
                    for piece in pieces {
                        host::prefetch_past(piece);
                        let piece = *piece;
                        let positions = piece.positions();
                        let distance = distance.min(neighbours.len() - positions.end);
                        let (mut values, mut at, mut row) = ([start; N], [piece.begin; N], [start; N]);
                        for position in positions {
                            host::prefetch_past(neighbours.as_ptr().wrapping_add(position));
                            let ahead = columns(position + distance).as_ptr();
                            if straddles {
                                host::prefetch_whole(ahead, N)
                            } else {
                                host::prefetch(ahead, N)
                            }
                            T::widen_all(columns(position), &mut row);
                            let weight = weight(piece.row, position, weight_column);
                            match IS_EXTREME {
                                true => {
                                    challenge(&mut values, &mut at, &row, sign * weight, |_| position as u32)
                                }
                                false => (0..N).for_each(|k| values[k] += weight * row[k]),
                            }
                        }
                        if IS_EXTREME || piece.slot != NONE {
                            // SAFETY: a piece belongs to one task.
                            unsafe { output.finish(piece, to + column, &mut { values }, &{ at }) };
                            continue;
                        }
                        if is_mean {
                            values = values.map(|sum| sum / T::Sum::from_f64(piece.len.max(1).into()));
                        }
                        let (mut rounded, place) =
                            ([T::zeroed(); N], piece.row as usize * out_width + to + column);
                        T::narrow_all(&values, &mut rounded);
                        // SAFETY: a row belongs to one task. If it streams, its columns are whole lines that do not overlap.
                        unsafe {
                            let out = out.part(place..place + N);
                            if streams { host::stream(&rounded, out) } else { out.copy_from_slice(&rounded) }
                        }
                    }
                }
            }
        }
        host::end_streaming();
    }
}
