//! The softmax over each row, or its backward pass, in the manner of `cuda/softmax.cu`.

use super::Edges;
use crate::{
    Feature, Real, Result, Scalar as _, Vector,
    device::{host, threads::SharedSlice},
    graph::{adjacency::Adjacency, plan::Piece},
    matrix::indices::NONE,
};

/// Forward, the largest score and `Σ exp(score − top)`. Backward, `Σ weight × gradient`.
#[derive(Clone, Copy)]
struct Summary<S> {
    top: S,
    total: S,
}

impl<S: Real> Summary<S> {
    fn start() -> Self {
        Self { top: S::from_f64(f64::NEG_INFINITY), total: S::default() }
    }

    /// `exp(−|x − top|)`, which is 1 between equal infinities.
    fn closeness(self, x: S) -> S {
        if x == self.top { S::ONE } else { (-(x - self.top).abs()).exp() }
    }

    fn merge(&mut self, other: Self) {
        let scale = self.closeness(other.top);
        match other.top > self.top {
            true => *self = Self { top: other.top, total: self.total * scale + other.total },
            false => self.total += other.total * scale,
        }
    }

    fn weight(self, score: S) -> S {
        (if score == Self::start().top { S::default() } else { self.closeness(score) }) / self.total
    }
}

struct Softmax<'a, T> {
    edges: Edges<'a>,
    width: usize,
    values: &'a [T],
    gradient: Option<&'a [T]>,
    out: SharedSlice<'a, T>,
}

impl<T: Feature> Softmax<'_, T> {
    /// Calls `visit(first element, values, gradient)` for each edge of a piece. `rows` has room for two.
    fn for_each_edge(
        &self,
        piece: Piece,
        rows: &mut [T::Sum],
        visit: impl FnMut(usize, &mut [T::Sum], &[T::Sum]),
    ) {
        // The usual counts of heads are constants, since loops over so few elements would cost more than their work.
        match self.width {
            1 => self.for_each_row(piece, rows[..2].split_at_mut(1), visit),
            4 => self.for_each_row(piece, rows[..8].split_at_mut(4), visit),
            8 => self.for_each_row(piece, rows[..16].split_at_mut(8), visit),
            width => self.for_each_row(piece, rows.split_at_mut(width), visit),
        }
    }

    #[inline(always)]
    fn for_each_row(
        &self,
        piece: Piece,
        (values, gradient): (&mut [T::Sum], &mut [T::Sum]),
        mut visit: impl FnMut(usize, &mut [T::Sum], &[T::Sum]),
    ) {
        let width = values.len();
        for position in piece.positions() {
            let (first, ahead) =
                (self.edges.id(position) * width, self.edges.id(self.edges.ahead(position)) * width);
            let read = |array: &[T], row: &mut [T::Sum]| {
                host::prefetch_whole(array.as_ptr().wrapping_add(ahead), width);
                T::widen_all(&array[first..][..width], row);
            };
            read(self.values, values);
            self.gradient.inspect(|array| read(array, gradient));
            visit(first, values, gradient);
        }
    }

    fn summarise(&self, piece: Piece, rows: &mut [T::Sum], summaries: &mut [Summary<T::Sum>]) {
        summaries.fill(Summary::start());
        self.for_each_edge(
            piece,
            rows,
            #[inline(always)]
            |_, values, gradient| {
                for ((summary, &mut value), &gradient) in summaries.iter_mut().zip(values).zip(gradient) {
                    match self.gradient {
                        Some(_) => summary.total += value * gradient,
                        None => summary.merge(Summary { top: value, total: T::Sum::ONE }),
                    }
                }
            },
        );
    }

    /// # Safety
    /// No other thread has the piece.
    unsafe fn write(&self, piece: Piece, rows: &mut [T::Sum], summaries: &[Summary<T::Sum>]) {
        self.for_each_edge(
            piece,
            rows,
            #[inline(always)]
            |first, values, gradient| {
                for ((summary, value), &gradient) in summaries.iter().zip(&mut *values).zip(gradient) {
                    *value = self
                        .gradient
                        .map_or_else(|| summary.weight(*value), |_| *value * (gradient - summary.total));
                }
                // SAFETY: by the contract, and ids are distinct.
                T::narrow_all(values, unsafe { self.out.part(first..first + values.len()) });
            },
        );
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
    let softmax = Softmax { edges, width, values, gradient, out: SharedSlice::new(out.as_mut_slice()?) };
    let mut parts = host::tabulate(adjacency.slots() * width, |_| Summary::start())?;
    let parts = SharedSlice::new(&mut parts);
    // SAFETY: a slot belongs to one piece, and to one row that was cut. Each of those belongs to one task.
    let slot = |slot: usize| unsafe { parts.part(slot * width..(slot + 1) * width) };
    let scratch = || (vec![T::Sum::default(); 2 * width], vec![Summary::start(); width]);

    edges.in_tasks(width, &|pieces| {
        let (mut rows, mut summaries) = scratch();
        for &piece in pieces {
            softmax.summarise(piece, &mut rows, &mut summaries);
            match piece.slot {
                // SAFETY: a piece belongs to one task.
                NONE => unsafe { softmax.write(piece, &mut rows, &summaries) },
                part => slot(part as usize).copy_from_slice(&summaries),
            }
        }
    });
    if edges.splits.is_empty() {
        return Ok(());
    }
    // Backward, every top stays the same, so merging adds the totals.
    edges.for_each_split(&|split| {
        let mut whole = vec![Summary::start(); width];
        split
            .slots()
            .for_each(|part| whole.iter_mut().zip(slot(part)).for_each(|(whole, part)| whole.merge(*part)));
        split.slots().for_each(|part| slot(part).copy_from_slice(&whole));
    });
    edges.in_tasks(width, &|pieces| {
        let (mut rows, _) = scratch();
        for &piece in pieces.iter().filter(|piece| piece.slot != NONE) {
            // SAFETY: a piece belongs to one task.
            unsafe { softmax.write(piece, &mut rows, slot(piece.slot as usize)) };
        }
    });
    Ok(())
}
