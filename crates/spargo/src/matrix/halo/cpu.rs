//! The functions of kernels.rs on the CPU.

use std::ops::Range;

use crate::{
    Bsr, Result, Scalar,
    device::{parallel, threads::SharedSlice},
    matrix::{Rows, indices::NONE},
};

/// The items or rows that a thread takes at a time.
const PIECE: usize = 1 << 14;

pub(super) fn gather<T: Scalar>(values: &[T], positions: &[u32], width: usize, out: &mut [T]) {
    parallel::for_each_chunk(out, PIECE * width, 1, |piece, out| {
        for (item, &position) in out.chunks_exact_mut(width).zip(positions.iter().skip(piece * PIECE)) {
            match (item, position) {
                (item, NONE) => item.fill(T::default()),
                ([single], _) => *single = values[position as usize],
                (item, _) => item.copy_from_slice(&values[position as usize * width..][..width]),
            }
        }
    });
}

pub(super) fn scatter_add<T: Scalar>(values: &[T], positions: &[u32], width: usize, out: &mut [T]) {
    for (item, &position) in values.chunks_exact(width).zip(positions) {
        out[position as usize * width..].iter_mut().zip(item).for_each(|(sum, &term)| *sum += term);
    }
}

/// The positions of a row's blocks in the ghosts' columns, which come last.
#[inline]
pub(super) fn ghost_blocks(rows: &Rows, i: usize) -> Range<usize> {
    let count = rows.row(i).iter().rev().take_while(|&&j| j as usize >= rows.len()).count();
    rows.range(i).end - count..rows.range(i).end
}

pub(super) fn own_values<T: Scalar>(a: &Bsr<T>, own: &Rows, out: &mut [T]) -> Result<()> {
    let (rows, values, area) = (a.pattern().rows(), a.values().as_slice()?, a.block_size().pow(2));
    let out = SharedSlice::new(out);
    parallel::for_each(own.len(), PIECE, |i| {
        // SAFETY: the rows' ranges are disjoint.
        let row = unsafe { out.part(own.range(i).start * area..own.range(i).end * area) };
        row.copy_from_slice(&values[rows.range(i).start * area..][..row.len()]);
    });
    Ok(())
}

pub(super) fn add_ghost_terms<T: Scalar>(
    a: &Bsr<T>,
    listed: &[u32],
    ghosts: &[T],
    y: &mut [T],
) -> Result<()> {
    let (rows, values, b) = (a.pattern().rows(), a.values().as_slice()?, a.block_size());
    for i in listed.iter().map(|&i| i as usize) {
        for position in ghost_blocks(rows, i) {
            let x = &ghosts[(rows.columns[position] as usize - rows.len()) * b..][..b];
            for r in 0..b {
                let strip = &values[(position * b + r) * b..][..b];
                strip.iter().zip(x).for_each(|(&value, &x)| y[i * b + r] += value * x);
            }
        }
    }
    Ok(())
}
