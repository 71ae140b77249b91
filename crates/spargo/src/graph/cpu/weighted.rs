//! The common walk, in registers: rows of the neighbours, each times a weight that is the same along the fastest axis.

use super::{
    Edges,
    output::{Output, challenge},
    terms::{Routes, Terms, share},
};
use crate::{
    Feature,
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

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        let Self(&Weighted { terms, output }, pieces) = self;
        let (edges, routes, sign, start): (Edges, _, _, _) =
            (terms.edges, terms.routes, output.sign, output.start());
        let (rows, weights) = (terms.operands[0].1, terms.operands.get(1).copied());
        let ([width, weights_width, _], extent) = (terms.space.widths, terms.space.axes[0].extent);
        for &piece in pieces {
            for run in &terms.runs {
                // The last columns overlap those before, and so are computed twice.
                for column in (0..extent).step_by(N).map(|column| column.min(extent - N)) {
                    let rows = &rows[run.from[0] + column..];
                    let (mut values, mut at, mut row) = ([start; N], [piece.begin; N], [start; N]);
                    for position in piece.positions() {
                        let (neighbour, ahead) = (edges.neighbours[position] as usize, edges.ahead(position));
                        host::prefetch_whole(
                            rows.as_ptr().wrapping_add(edges.neighbours[ahead] as usize * width),
                            N,
                        );
                        let weight = match (weights, routes) {
                            (Some((place, weights)), _) => widened(
                                weights
                                    [edges.index(place, piece.row, position) * weights_width + run.from[1]],
                            ),
                            (_, Routes::Shared(offsets)) => share(offsets, neighbour),
                            _ => <T::Sum as crate::Scalar>::ONE,
                        };
                        T::widen_all(&rows[neighbour * width..][..N], &mut row);
                        match IS_EXTREME {
                            true => challenge(&mut values, &mut at, &row, sign * weight, |_| position as u32),
                            false => (0..N).for_each(|k| values[k] += weight * row[k]),
                        }
                    }
                    // SAFETY: a piece belongs to one task.
                    unsafe { output.finish(piece, run.to + column, &mut { values }, &{ at }) };
                }
            }
        }
    }
}
