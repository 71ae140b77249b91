//! The common walk, in registers: rows of the neighbours, each times a weight that is the same along the fastest axis.

use super::{
    AHEAD,
    output::{Output, challenge},
    terms::{Routes, Run, Terms, share},
};
use crate::{
    Feature, Scalar as _,
    device::host,
    graph::{
        plan::Piece,
        walk::{Formula, Place},
    },
    scalar::widened,
};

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
                    host::prefetch_past(&raw const weights[position * width + column]);
                    widened(weights[position * width + column])
                });
            }
            (weights, _) => self.reduce(
                #[inline(always)]
                |row, position, column| match (weights, routes) {
                    (Some((place, weights)), _) => {
                        let element = |position| edges.index(place, row, position) * width + column;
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
        let (edges, sign, start) = (terms.edges, output.sign, output.start());
        let (rows, width, extent) = (terms.operands[0].1, terms.space.widths[0], terms.space.axes[0].extent);
        let columns = |position: usize, first: usize| {
            // SAFETY: the position is an edge's, and each neighbour has a row, in which the columns lie.
            unsafe {
                rows.get_unchecked(*edges.neighbours.get_unchecked(position) as usize * width + first..)
                    .get_unchecked(..N)
            }
        };
        let streams = extent.is_multiple_of(N) && output.suits_streaming(N);
        // Rows of one line are asked for further ahead, so that as many lines are under way.
        let distance = if N * size_of::<T>() <= host::LINE_BYTES { 3 * AHEAD } else { AHEAD };
        for &piece in pieces {
            host::prefetch_past(edges.neighbours.as_ptr().wrapping_add(piece.begin as usize));
            for &Run { from: [first, weight_column, _], to } in &terms.runs {
                // The last columns overlap those before, and so are computed twice.
                for column in (0..extent.div_ceil(N)).map(|chunk| (chunk * N).min(extent - N)) {
                    let (mut values, mut at, mut row) = ([start; N], [piece.begin; N], [start; N]);
                    for position in piece.positions() {
                        host::prefetch_whole(
                            columns(edges.ahead_by(position, distance), first + column).as_ptr(),
                            N,
                        );
                        T::widen_all(columns(position, first + column), &mut row);
                        let weight = weight(piece.row, position, weight_column);
                        match IS_EXTREME {
                            true => challenge(&mut values, &mut at, &row, sign * weight, |_| position as u32),
                            false => (0..N).for_each(|k| values[k] += weight * row[k]),
                        }
                    }
                    // SAFETY: a piece belongs to one task. If it streams, its columns are whole lines that do not overlap.
                    unsafe {
                        output.finish_by(
                            piece,
                            to + column,
                            &mut { values },
                            &{ at },
                            #[inline(always)]
                            |values, to| {
                                let mut rounded = [T::zeroed(); N];
                                T::narrow_all(values, &mut rounded);
                                if streams {
                                    host::stream(&rounded, to)
                                } else {
                                    to.copy_from_slice(&rounded)
                                }
                            },
                        );
                    }
                }
            }
        }
        host::end_streaming();
    }
}
