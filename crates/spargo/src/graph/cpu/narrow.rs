//! A walk with a few terms on an edge, none of which add up. They stay in registers, since loops over so few would cost more than their work.
//!
//! The registers' spare lanes take whatever follows a row, and are not stored.

use std::array;

use super::{
    Edges,
    output::{Output, add, challenge},
    read,
    terms::{Routes, Terms},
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

const MOST_TERMS: usize = 16;

pub fn suit<T: Feature>(Terms { space, formula, routes, .. }: &Terms<T>) -> bool {
    let is_plain = *formula != Formula::DivisorSlope && matches!(routes, Routes::Whole);
    is_plain && space.axes.len() == 1 && space.terms() == space.width && space.width <= MOST_TERMS
}

pub fn run<T: Feature>(terms: &Terms<T>, pieces: &[Piece], output: &Output<T>) {
    match terms.space.width {
        1 => run_by::<T, 1>(terms, pieces, output),
        2..=4 => run_by::<T, 4>(terms, pieces, output),
        5..=8 => run_by::<T, 8>(terms, pieces, output),
        _ => run_by::<T, MOST_TERMS>(terms, pieces, output),
    }
}

#[cold]
fn read_last<T: Feature, const N: usize>(rest: &[T]) -> [T::Sum; N] {
    array::from_fn(|k| widened(rest[k.min(rest.len() - 1)]))
}

/// The row that the edge at a position reads, from an array at a place with rows of a width.
#[inline(always)]
fn operand<T: Feature, const N: usize>(
    edges: Edges,
    ((place, array), width): ((Place, &[T]), usize),
    row: u32,
    position: usize,
) -> [T::Sum; N] {
    let start = |position| edges.index(place, row, position) * width;
    if N > 1 {
        host::prefetch_whole(array.as_ptr().wrapping_add(start(edges.ahead(position))), N);
    }
    match &array[start(position)..] {
        rest if N == 1 || width == 1 => [widened(rest[0]); N],
        rest if rest.len() < N => read_last(rest),
        rest => read(rest, 0),
    }
}

fn run_by<T: Feature, const N: usize>(terms: &Terms<T>, pieces: &[Piece], output: &Output<T>) {
    let &Terms { edges, space, formula, ref operands, .. } = terms;
    let (width, is_extreme, reduces) = (space.width.min(N), output.is_extreme(), output.reduce.is_some());
    let (is_unary, operands) =
        (operands.len() == 1, [0, operands.len() - 1].map(|k| (operands[k], space.widths[k])));
    for &piece in pieces {
        let (mut values, mut at) = ([output.start(); N], [piece.begin; N]);
        for position in piece.positions() {
            let a = operand::<T, N>(edges, operands[0], piece.row, position);
            let b = if is_unary { a } else { operand(edges, operands[1], piece.row, position) };
            let terms: [_; N] = match formula {
                Formula::Add => array::from_fn(|k| a[k] + b[k]),
                Formula::Sub => array::from_fn(|k| a[k] - b[k]),
                Formula::Mul => array::from_fn(|k| a[k] * b[k]),
                Formula::Div => array::from_fn(|k| a[k] / b[k]),
                Formula::Negate => a.map(|a| -a),
                Formula::Copy | Formula::DivisorSlope => a,
            };
            // SAFETY: a piece belongs to one task.
            unsafe {
                match (reduces, is_extreme) {
                    (true, true) => challenge(&mut values, &mut at, &terms, output.sign, |_| position as u32),
                    (true, false) => add(&mut values, &terms),
                    _ if width == N => output.store_edge(position, &terms),
                    _ => output.store_edge(position, &{ terms }[..width]),
                }
            }
        }
        if reduces {
            // SAFETY: as above.
            unsafe { output.finish(piece, 0, &mut { values }[..width], &{ at }[..width]) };
        }
    }
}
