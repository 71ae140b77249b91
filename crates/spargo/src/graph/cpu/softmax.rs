//! The softmax over each row, or its backward pass, for a few columns at a time.
//!
//! The parts of a row that was cut leave their summaries in slots. Once those are merged, a second pass writes the parts.

use std::{array, ops::Range};

use super::{Edges, output::add, read, tiles};
use crate::{
    Feature, Real, Result, Scalar as _, Vector,
    device::{host, threads::SharedSlice},
    graph::{adjacency::Adjacency, plan::Piece},
    matrix::indices::NONE,
    simd::exp_in_place,
};

/// About this many exponentials are taken in one loop, however short their rows are.
const BATCH_TERMS: usize = 256;

/// Forward, the largest score and `Σ exp(score − top)`. Backward, `Σ weight × gradient`.
#[derive(Clone, Copy)]
struct Summary<S> {
    top: S,
    total: S,
}

fn masked<S: Real>() -> S {
    S::from_f64(f64::NEG_INFINITY)
}

/// `x − top`, which is 0 between equal infinities.
#[inline(always)]
fn below<S: Real>(x: S, top: S) -> S {
    if x == top { S::default() } else { x - top }
}

impl<S: Real> Summary<S> {
    fn start() -> Self {
        Self { top: masked(), total: S::default() }
    }

    fn merge(&mut self, other: Self) {
        let scale = (-below(other.top, self.top).abs()).exp();
        match other.top > self.top {
            true => *self = Self { top: other.top, total: self.total * scale + other.total },
            false => self.total += other.total * scale,
        }
    }
}

struct Softmax<'a, T: Feature> {
    edges: Edges<'a>,
    width: usize,
    values: &'a [T],
    gradient: Option<&'a [T]>,
    out: SharedSlice<'a, T>,
    parts: SharedSlice<'a, Summary<T::Sum>>,
    are_merged: bool,
}

/// Pieces that no other thread has, nor their slots.
struct Task<'a, T: Feature>(&'a Softmax<'a, T>, &'a [Piece]);

impl<T: Feature> pulp::WithSimd for Task<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        let Self(softmax, pieces) = self;
        // SAFETY: the pieces are this task's.
        unsafe {
            match softmax.width {
                16.. => softmax.run_by::<16>(pieces),
                8.. => softmax.run_by::<8>(pieces),
                4.. => softmax.run_by::<4>(pieces),
                _ => softmax.run_by::<1>(pieces),
            }
        }
    }
}

impl<T: Feature> Softmax<'_, T> {
    /// # Safety
    /// Here and below, no other thread has the pieces, or their slots.
    #[inline(always)]
    unsafe fn run_by<const N: usize>(&self, pieces: &[Piece]) {
        let (mut rows, are_together) = (Vec::new(), |a: &Piece, b: &Piece| {
            !self.are_merged && a.begin as usize * N / BATCH_TERMS == b.begin as usize * N / BATCH_TERMS
        });
        for batch in pieces.chunk_by(are_together).filter(|batch| !self.are_merged || batch[0].slot != NONE) {
            for column in tiles::<N>(self.width) {
                // SAFETY: by the contract.
                unsafe {
                    match self.gradient {
                        None => self.forward::<N>(batch, column, &mut rows),
                        Some(gradient) => self.backward::<N>(batch, column, gradient),
                    }
                }
            }
        }
    }

    /// The columns of the edge at a position.
    #[inline(always)]
    fn read<const N: usize>(&self, array: &[T], position: usize, column: usize) -> [T::Sum; N] {
        let start = |position| self.edges.id(position) * self.width + column;
        if N > 1 || self.edges.ids.is_some() {
            let ahead = start(self.edges.ahead(self.edges.ahead(position)));
            [array.as_ptr(), self.out.as_ptr()]
                .into_iter()
                .for_each(|it| host::prefetch(it.wrapping_add(ahead), 1));
        }
        read(array, start(position))
    }

    #[inline(always)]
    unsafe fn write<const N: usize>(&self, position: usize, column: usize, tile: [T::Sum; N]) {
        let first = self.edges.id(position) * self.width + column;
        // SAFETY: by the contract, and ids are distinct.
        T::narrow_all(&tile, unsafe { self.out.part(first..first + N) });
    }

    /// A piece's own value of one field of its summaries, which a part leaves in its slot; or after the merger, that of its row.
    #[inline(always)]
    unsafe fn settle<const N: usize>(
        &self,
        (piece, column): (Piece, usize),
        field: impl Fn(&mut Summary<T::Sum>) -> &mut T::Sum,
        own: [T::Sum; N],
    ) -> [T::Sum; N] {
        if piece.slot == NONE {
            return own;
        }
        let first = piece.slot as usize * self.width + column;
        // SAFETY: by the contract.
        let slot = unsafe { self.parts.part(first..first + N) };
        if !self.are_merged {
            (0..N).for_each(|k| *field(&mut slot[k]) = own[k]);
        }
        array::from_fn(|k| *field(&mut slot[k]))
    }

    fn is_final(&self, piece: Piece) -> bool {
        piece.slot == NONE || self.are_merged
    }

    /// The pieces of a batch are consecutive.
    #[inline(always)]
    unsafe fn forward<const N: usize>(&self, batch: &[Piece], column: usize, rows: &mut Vec<[T::Sum; N]>) {
        let (first, zero) = (batch[0].positions().start, T::Sum::default());
        let own =
            |piece: Piece| -> Range<usize> { piece.positions().start - first..piece.positions().end - first };
        rows.resize(own(batch[batch.len() - 1]).end, [zero; N]);
        for (position, row) in (first..).zip(&mut *rows) {
            *row = self.read(self.values, position, column);
        }
        for &piece in batch {
            let (rows, mut tops) = (&mut rows[own(piece)], [masked(); N]);
            for row in &*rows {
                (0..N).for_each(|k| tops[k] = if row[k] > tops[k] { row[k] } else { tops[k] });
            }
            // SAFETY: by the contract.
            let tops = unsafe { self.settle((piece, column), |it| &mut it.top, tops) };
            for row in rows {
                (0..N)
                    .for_each(|k| row[k] = if row[k] == masked() { row[k] } else { below(row[k], tops[k]) });
            }
        }
        exp_in_place(rows.as_flattened_mut());
        for &piece in batch {
            let (rows, mut totals) = (&rows[own(piece)], [zero; N]);
            rows.iter().for_each(|row| add(&mut totals, row));
            // SAFETY: by the contract.
            let totals = unsafe { self.settle((piece, column), |it| &mut it.total, totals) };
            let totals = totals.map(|total| if total == zero { T::Sum::ONE } else { total });
            for (position, row) in piece.positions().zip(rows).take_while(|_| self.is_final(piece)) {
                let weights: [_; N] = array::from_fn(|k| row[k] / totals[k]);
                // SAFETY: by the contract.
                unsafe { self.write(position, column, weights) };
            }
        }
    }

    #[inline(always)]
    unsafe fn backward<const N: usize>(&self, batch: &[Piece], column: usize, gradient: &[T]) {
        let both = |position| {
            (self.read::<N>(self.values, position, column), self.read::<N>(gradient, position, column))
        };
        for &piece in batch {
            let mut totals = [T::Sum::default(); N];
            for position in piece.positions() {
                let (weights, gradient) = both(position);
                (0..N).for_each(|k| totals[k] += weights[k] * gradient[k]);
            }
            // SAFETY: by the contract.
            let totals = unsafe { self.settle((piece, column), |it| &mut it.total, totals) };
            for position in piece.positions().take_while(|_| self.is_final(piece)) {
                let (weights, gradient) = both(position);
                let slopes: [_; N] = array::from_fn(|k| weights[k] * (gradient[k] - totals[k]));
                // SAFETY: by the contract.
                unsafe { self.write(position, column, slopes) };
            }
        }
    }
}

pub fn softmax<T: Feature>(
    adjacency: &Adjacency,
    width: usize,
    values: &Vector<T>,
    gradient: Option<&Vector<T>>,
    out: &mut Vector<T>,
) -> Result<()> {
    let (edges, values, gradient) =
        (Edges::of(adjacency)?, values.as_slice()?, gradient.map(Vector::as_slice).transpose()?);
    let mut parts = host::tabulate(adjacency.slots() * width, |_| Summary::start())?;
    let (out, parts) = (SharedSlice::new(out.as_mut_slice()?), SharedSlice::new(&mut parts));
    let pass = |are_merged| {
        let softmax = Softmax { edges, width, values, gradient, out, parts, are_merged };
        edges.in_tasks(width, &|pieces| pulp::Arch::new().dispatch(Task(&softmax, pieces)));
    };
    pass(false);
    if edges.splits.is_empty() {
        return Ok(());
    }
    // Backward, every top stays the same, so merging adds the totals.
    edges.for_each_split(&|split| {
        // SAFETY: a slot belongs to one row that was cut, and that to one task.
        let slot = |slot: usize| unsafe { parts.part(slot * width..(slot + 1) * width) };
        let mut whole = vec![Summary::start(); width];
        split
            .slots()
            .for_each(|part| whole.iter_mut().zip(slot(part)).for_each(|(whole, part)| whole.merge(*part)));
        split.slots().for_each(|part| slot(part).copy_from_slice(&whole));
    });
    pass(true);
    Ok(())
}
