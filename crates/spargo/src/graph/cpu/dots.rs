//! Dot products on the edges, straight from the operands' rows.

use super::{
    output::Output,
    terms::{LANES, Routes, Terms, across},
};
use crate::{
    Feature,
    graph::{plan::Piece, walk::Formula},
    scalar::widened,
};

pub fn suit<T: Feature>(terms: &Terms<T>, output: &Output<T>) -> bool {
    let fastest = terms.space.axes[0];
    let is_dot = terms.formula == Formula::Mul && fastest.is_summed && fastest.strides[..2] == [1, 1];
    let is_one_each = terms.runs.len() == terms.space.width;
    is_dot && is_one_each && output.reduce.is_none() && matches!(terms.routes, Routes::Whole)
}

/// Adds the products of `N` elements at a time to the first `N` lanes, and returns what is left of the two rows.
#[inline(always)]
fn take<'a, T: Feature, const N: usize>(lanes: &mut [T::Sum; LANES], [a, b]: [&'a [T]; 2]) -> [&'a [T]; 2] {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<N>(), b.as_chunks::<N>());
    let (mut x, mut y) = ([T::Sum::default(); N], [T::Sum::default(); N]);
    for (a, b) in a.iter().zip(b) {
        T::widen_all(a, &mut x);
        T::widen_all(b, &mut y);
        (0..N).for_each(|k| lanes[k] += x[k] * y[k]);
    }
    [a_rest, b_rest]
}

#[inline(always)]
fn dot<T: Feature>(rows: [&[T]; 2]) -> T::Sum {
    let (mut long, mut short) = ([T::Sum::default(); LANES], [T::Sum::default(); LANES]);
    let rest = take::<T, LANES>(&mut long, rows);
    let [a, b] = take::<T, 4>(&mut short, rest);
    let mut whole = (short[0] + short[2]) + (short[1] + short[3]);
    if rows[0].len() >= LANES {
        whole += across(long);
    }
    a.iter().zip(b).fold(whole, |sum, (&a, &b)| sum + widened(a) * widened(b))
}

#[inline(always)]
pub fn run<T: Feature>(terms: &Terms<T>, pieces: &[Piece], output: &Output<T>) {
    let ([(a_place, a), (b_place, b)], space) = ([terms.operands[0], terms.operands[1]], terms.space);
    let (len, mut dots) = (space.axes[0].extent, vec![T::Sum::default(); space.width]);
    for piece in pieces {
        terms.prefetch_next_row(piece.row);
        for position in piece.positions() {
            terms.prefetch(piece.row, position);
            let a = &a[terms.edges.index(a_place, piece.row, position) * space.widths[0]..];
            let b = &b[terms.edges.index(b_place, piece.row, position) * space.widths[1]..];
            for (sum, run) in dots.iter_mut().zip(&terms.runs) {
                *sum = dot([&a[run.from[0]..][..len], &b[run.from[1]..][..len]]);
            }
            // SAFETY: a piece belongs to one task.
            unsafe { output.store_edge(position, &dots) };
        }
    }
}
