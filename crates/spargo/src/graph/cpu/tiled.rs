//! An elementwise walk, in tiles of columns that stay in registers.
//!
//! Where a row is narrower than a tile, the spare lanes take whatever follows it, and are not stored.

use std::array;

use super::{
    Edges, each_lane,
    output::{Output, add, challenge},
    read,
    terms::{Routes, Terms, share},
    tiles,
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

/// Whether each operand has the output's row, or one element for all of it.
pub fn suit<T: Feature>(Terms { space, formula, .. }: &Terms<T>) -> bool {
    *formula != Formula::DivisorSlope && matches!(space.axes[..], [axis] if !axis.is_summed)
}

pub fn run<T: Feature>(terms: &Terms<T>, pieces: &[Piece], output: &Output<T>) {
    let arch = pulp::Arch::new();
    match terms.space.width {
        1 => Task::<T, 1>(terms, pieces, output).run(),
        2..=4 => Task::<T, 4>(terms, pieces, output).run(),
        5..=8 => arch.dispatch(Task::<T, 8>(terms, pieces, output)),
        9..=16 => arch.dispatch(Task::<T, 16>(terms, pieces, output)),
        17..64 => arch.dispatch(Task::<T, 32>(terms, pieces, output)),
        _ => arch.dispatch(Task::<T, 64>(terms, pieces, output)),
    }
}

/// The first `N` elements, with copies of the last for those that are lacking.
#[inline(always)]
fn window<E: Copy, const N: usize>(rest: &[E]) -> [E; N] {
    #[cold]
    fn padded<E: Copy, const N: usize>(rest: &[E]) -> [E; N] {
        array::from_fn(|k| rest[k.min(rest.len() - 1)])
    }
    rest.first_chunk().map_or_else(|| padded(rest), |window| *window)
}

/// One tile of each row of an array.
#[derive(Clone, Copy)]
struct Tile<'a, E, const N: usize> {
    place: Place,
    /// From the tile's start in the first row.
    values: &'a [E],
    width: usize,
}

impl<'a, E: Copy, const N: usize> Tile<'a, E, N> {
    #[inline(always)]
    fn new((place, values): (Place, &'a [E]), width: usize, column: usize) -> Self {
        Self { place, values: values.get(column.min(width - 1)..).unwrap_or_default(), width }
    }

    /// The elements that the edge at a position reads, and what follows them.
    #[inline(always)]
    fn at(self, edges: Edges, row: u32, position: usize) -> &'a [E] {
        let start = |position| edges.index(self.place, row, position) * self.width;
        let ahead = || self.values.as_ptr().wrapping_add(start(edges.ahead(position)));
        match self.width {
            _ if N == 1 => {}
            1 => host::prefetch(ahead(), 1),
            _ => host::prefetch_whole(ahead(), N),
        }
        &self.values[start(position)..]
    }
}

impl<T: Feature, const N: usize> Tile<'_, T, N> {
    #[inline(always)]
    fn read(self, edges: Edges, row: u32, position: usize) -> [T::Sum; N] {
        let rest = self.at(edges, row, position);
        if self.width == 1 { [widened(rest[0]); N] } else { read(&window::<T, N>(rest), 0) }
    }
}

struct Task<'a, T: Feature, const N: usize>(&'a Terms<'a, T>, &'a [Piece], &'a Output<'a, T>);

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
        let Self(&Terms { edges, space, formula, ref operands, routes, .. }, pieces, output) = self;
        let (lanes, is_extreme, reduces) = (space.width.min(N), output.is_extreme(), output.reduce.is_some());
        let (is_unary, zero) = (operands.len() == 1, T::Sum::default());
        let tiles = Vec::from_iter(tiles::<N>(space.width.max(N)).map(|column| {
            let tile = |k: usize| Tile::<T, N>::new(operands[k], space.widths[k], column);
            (column, tile(0), tile(operands.len() - 1))
        }));
        for &piece in pieces {
            for &(column, left, right) in &tiles {
                let (mut values, mut at) = ([output.start(); N], [piece.begin; N]);
                for position in piece.positions() {
                    let mut a = left.read(edges, piece.row, position);
                    if let Routes::Shared(offsets) = routes {
                        let share: T::Sum = share(offsets, edges.index(left.place, piece.row, position));
                        a = each_lane(|k| a[k] * share);
                    }
                    let b = if is_unary { a } else { right.read(edges, piece.row, position) };
                    let mut terms: [_; N] = match formula {
                        Formula::Add => each_lane(|k| a[k] + b[k]),
                        Formula::Sub => each_lane(|k| a[k] - b[k]),
                        Formula::Mul => each_lane(|k| a[k] * b[k]),
                        Formula::Div => each_lane(|k| a[k] / b[k]),
                        Formula::Negate => each_lane(|k| -a[k]),
                        Formula::Copy | Formula::DivisorSlope => a,
                    };
                    macro_rules! keep_won {
                        ($winners:ident) => {{
                            let tile = Tile::<_, N>::new((left.place, $winners), left.width, column);
                            let (winners, id) =
                                (window::<_, N>(tile.at(edges, piece.row, position)), edges.id(position));
                            terms = each_lane(|k| if winners[k].eq(&(id as _)) { terms[k] } else { zero });
                        }};
                    }
                    match routes {
                        Routes::Whole | Routes::Shared(_) => {}
                        Routes::Won(winners) => keep_won!(winners),
                        Routes::WonWide(winners) => keep_won!(winners),
                    }
                    // SAFETY: a piece belongs to one task.
                    unsafe {
                        match (reduces, is_extreme) {
                            (true, true) => {
                                challenge(&mut values, &mut at, &terms, output.sign, |_| position as u32)
                            }
                            (true, false) => add(&mut values, &terms),
                            _ if lanes == N => output.store_edge(position, column, &terms),
                            _ => output.store_edge(position, 0, &{ terms }[..lanes]),
                        }
                    }
                }
                // SAFETY: as above.
                unsafe {
                    match reduces {
                        true if lanes == N => output.finish(piece, column, &mut { values }, &{ at }),
                        true => output.finish(piece, 0, &mut { values }[..lanes], &{ at }[..lanes]),
                        false => {}
                    }
                }
            }
        }
    }
}
