//! Reducing terms, and where the results go.

use super::Edges;
use crate::{
    Feature, Real, Result, Scalar as _,
    device::{host, threads::SharedSlice},
    graph::{
        Reduce,
        plan::{Piece, Split},
        walk::Winners,
    },
    matrix::indices::NONE,
    scalar::sealed::Real as _,
};

/// Adds terms to sums.
#[inline(always)]
pub fn add<S: Real>(sums: &mut [S], terms: &[S]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
}

/// Lets later terms, times `sign`, challenge the largest so far. A NaN beats every number, and nothing beats a NaN.
#[inline(always)]
pub fn challenge<S: Real>(
    best: &mut [S],
    at: &mut [u32],
    terms: &[S],
    sign: S,
    position: impl Fn(usize) -> u32,
) {
    for (k, ((best, at), &term)) in best.iter_mut().zip(at).zip(terms).enumerate() {
        let term = sign * term;
        let wins = (term > *best) | (term.is_nan() & !best.is_nan());
        (*best, *at) = (if wins { term } else { *best }, if wins { position(k) } else { *at });
    }
}

/// The results of the parts of rows, and their winners' positions if those are wanted.
pub struct Parts<S>(Vec<S>, Vec<u32>);

impl<S: Real> Parts<S> {
    pub fn new(len: usize, has_winners: bool) -> Result<Self> {
        Ok(Self(host::zeros(len)?, host::zeros(if has_winners { len } else { 0 })?))
    }
}

pub struct Output<'a, T: Feature> {
    edges: Edges<'a>,
    pub reduce: Option<Reduce>,
    /// A minimum is found as the maximum of the terms times this −1.
    pub sign: T::Sum,
    width: usize,
    pub values: SharedSlice<'a, T>,
    /// For the nodes and the edges: the words, and whether two make an id.
    winners: [Option<(SharedSlice<'a, u32>, bool)>; 2],
    part_values: SharedSlice<'a, T::Sum>,
    part_winners: Option<SharedSlice<'a, u32>>,
}

impl<'a, T: Feature> Output<'a, T> {
    pub fn new(
        edges: Edges<'a>,
        reduce: Option<Reduce>,
        width: usize,
        values: &'a mut [T],
        winners: &'a mut Winners,
        Parts(part_values, part_winners): &'a mut Parts<T::Sum>,
    ) -> Result<Self> {
        let [nodes, ids] = winners.each_mut().map(|ids| {
            ids.as_mut().map(|ids| Ok((SharedSlice::new(ids.words.as_mut_slice()?), ids.is_wide))).transpose()
        });
        Ok(Self {
            edges,
            reduce,
            sign: T::Sum::from_f64(if reduce == Some(Reduce::Min) { -1.0 } else { 1.0 }),
            width,
            values: SharedSlice::new(values),
            winners: [nodes?, ids?],
            part_values: SharedSlice::new(part_values),
            part_winners: (!part_winners.is_empty()).then(|| SharedSlice::new(part_winners)),
        })
    }

    pub fn is_extreme(&self) -> bool {
        self.reduce.is_some_and(Reduce::has_winners)
    }

    /// What a reduction starts from.
    #[inline(always)]
    pub fn start(&self) -> T::Sum {
        T::Sum::from_f64(if self.is_extreme() { f64::NEG_INFINITY } else { 0.0 })
    }

    /// Stores the results of an edge, from `column`.
    ///
    /// # Safety
    /// No other thread has the edge.
    #[inline(always)]
    pub unsafe fn store_edge(&self, position: usize, column: usize, terms: &[T::Sum]) {
        let to = self.edges.id(position) * self.width + column;
        // SAFETY: by the contract, and ids are distinct.
        T::narrow_all(terms, unsafe { self.values.part(to..to + terms.len()) });
    }

    /// Stores the results of the edges from a position on.
    ///
    /// # Safety
    /// No other thread has these edges.
    #[inline(always)]
    pub unsafe fn store_edges(&self, first: usize, rows: &[T::Sum]) {
        // SAFETY: by the contract. Without ids, the edges' rows are consecutive.
        let store = |(row, position)| unsafe { self.store_edge(position, 0, row) };
        match (self.edges.ids, self.width) {
            (None, _) => store((rows, first)),
            (_, 1) => rows.chunks_exact(1).zip(first..).for_each(store),
            (_, width) => rows.chunks_exact(width).zip(first..).for_each(store),
        }
    }

    /// Stores a piece's reduction of the columns from `column`. A maximum's winners are at the positions `at`.
    ///
    /// # Safety
    /// No other thread has the piece.
    #[inline(always)]
    pub unsafe fn finish(&self, piece: Piece, column: usize, values: &mut [T::Sum], at: &[u32]) {
        let is_part = piece.slot != NONE;
        let first = if is_part { piece.slot } else { piece.row } as usize * self.width + column;
        let range = first..first + values.len();
        if is_part {
            // SAFETY: by the contract, and a slot belongs to one piece.
            unsafe {
                self.part_values.part(range.clone()).copy_from_slice(values);
                self.part_winners.inspect(|winners| winners.part(range).copy_from_slice(at));
            }
            return;
        }
        match self.reduce {
            _ if piece.len == 0 => values.fill(T::Sum::default()),
            Some(Reduce::Mean) => {
                values.iter_mut().for_each(|sum| *sum = *sum / T::Sum::from_f64(piece.len.into()))
            }
            Some(Reduce::Min) => values.iter_mut().for_each(|value| *value = -*value),
            _ => {}
        }
        // SAFETY: by the contract, and a row has one whole piece.
        unsafe {
            T::narrow_all(values, self.values.part(range));
            if self.winners.iter().any(Option::is_some) {
                self.name_winners(first, at, piece.len == 0);
            }
        }
    }

    /// # Safety
    /// No other thread has the elements from `first`.
    unsafe fn name_winners(&self, first: usize, at: &[u32], is_empty: bool) {
        for (winners, table) in self.winners.iter().zip([Some(self.edges.neighbours), self.edges.ids]) {
            let Some((words, is_wide)) = *winners else { continue };
            let words_each = 1 + usize::from(is_wide);
            // SAFETY: by the contract.
            let words = unsafe { words.part(first * words_each..(first + at.len()) * words_each) };
            let names = at.iter().map(|&position| table.map_or(position, |table| table[position as usize]));
            match (is_empty, is_wide) {
                (true, _) => words.fill(NONE),
                (_, true) => bytemuck::cast_slice_mut(words)
                    .iter_mut()
                    .zip(names)
                    .for_each(|(to, name)| *to = u64::from(name)),
                _ => words.iter_mut().zip(names).for_each(|(to, name)| *to = name),
            }
        }
    }

    /// Merges the parts of a row, once all are finished. It adds in f64, since very many like parts all round the same way.
    pub fn merge(&self, split: Split) {
        let (mut values, mut at) = (vec![self.start(); self.width], vec![split.begin; self.width]);
        let mut sums = vec![0.0; self.width];
        for range in split.slots().map(|slot| slot * self.width..(slot + 1) * self.width) {
            // SAFETY: the parts are no longer written.
            let (part, winners) = unsafe {
                (self.part_values.shared(range.clone()), self.part_winners.map(|it| it.shared(range)))
            };
            match self.is_extreme() {
                true => challenge(&mut values, &mut at, part, T::Sum::ONE, |k| winners.map_or(0, |it| it[k])),
                false => sums.iter_mut().zip(part).for_each(|(sum, term)| *sum += term.to_f64()),
            }
        }
        if !self.is_extreme() {
            values = sums.into_iter().map(T::Sum::from_f64).collect();
        }
        // SAFETY: one thread merges a row.
        unsafe { self.finish(split.whole(), 0, &mut values, &at) };
    }
}
