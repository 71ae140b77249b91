//! Any walk, an edge at a time. Each operand is spread out over all the terms, so that every loop is a plain one.

use super::{
    Edges,
    output::{Output, add, challenge},
};
use crate::{
    Feature, Real, Result,
    device::host,
    graph::{
        plan::Piece,
        space::{OPERANDS, Space},
        walk::{Formula, Place, Routing, Walk},
    },
    scalar::widened,
};

/// Where the terms along the fastest axis start, in each operand and in the output.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub from: [usize; OPERANDS],
    pub to: usize,
}

#[derive(Clone, Copy)]
pub enum Routes<'a> {
    Whole,
    Shared(&'a [u32]),
    Won(&'a [u32]),
    WonWide(&'a [u64]),
}

pub struct Terms<'a, T> {
    pub edges: Edges<'a>,
    pub space: &'a Space,
    pub formula: Formula,
    pub operands: Vec<(Place, &'a [T])>,
    pub routes: Routes<'a>,
    pub runs: Vec<Run>,
}

/// The share of each edge into a node, by the offsets of the incoming edges.
#[inline(always)]
pub fn share<S: Real>(offsets: &[u32], node: usize) -> S {
    S::ONE / S::from_f64((offsets[node + 1] - offsets[node]).into())
}

/// The partial sums of a long sum, which fill a vector register.
const LANES: usize = 16;

/// Adds up partial sums, half onto half.
#[inline(always)]
fn across<S: Real>(lanes: [S; LANES]) -> S {
    // Seeing these pairs, the compiler would compute the lanes two at a time.
    let lanes = std::hint::black_box(lanes);
    let eight: [S; 8] = std::array::from_fn(|k| lanes[k] + lanes[k + 8]);
    let four: [S; 4] = std::array::from_fn(|k| eight[k] + eight[k + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

#[inline(always)]
fn total<S: Real>(terms: &[S]) -> S {
    let ((chunks, rest), mut lanes) = (terms.as_chunks::<LANES>(), [S::default(); LANES]);
    chunks.iter().for_each(|chunk| add(&mut lanes, chunk));
    rest.iter().fold(if chunks.is_empty() { S::default() } else { across(lanes) }, |sum, &term| sum + term)
}

impl<'a, T: Feature> Terms<'a, T> {
    pub fn new(walk: &'a Walk<T>, space: &'a Space, edges: Edges<'a>) -> Result<Self> {
        let run = |mut index: usize| {
            let (mut run, mut kept) =
                (Run::default(), if space.axes[0].is_summed { 1 } else { space.axes[0].extent });
            for axis in &space.axes[1..] {
                let along = index % axis.extent;
                (0..OPERANDS).for_each(|k| run.from[k] += along * axis.strides[k]);
                if !axis.is_summed {
                    (run.to, kept) = (run.to + along * kept, kept * axis.extent);
                }
                index /= axis.extent;
            }
            run
        };
        let routes = match walk.routing {
            Routing::Whole => Routes::Whole,
            Routing::Shared(offsets) => Routes::Shared(offsets.as_slice()?),
            Routing::Won(ids) if ids.is_wide => Routes::WonWide(bytemuck::cast_slice(ids.words.as_slice()?)),
            Routing::Won(ids) => Routes::Won(ids.words.as_slice()?),
        };
        let operands = walk.operands.iter().map(|(place, tensor)| Ok((*place, tensor.values().as_slice()?)));
        Ok(Self {
            edges,
            space,
            formula: walk.formula,
            operands: operands.collect::<Result<_>>()?,
            routes,
            runs: host::tabulate(space.terms() / space.axes[0].extent, run)?,
        })
    }

    /// Writes a row of operand `k` once for each term.
    #[inline(always)]
    fn spread(&self, k: usize, index: usize, spread: &mut [T::Sum]) {
        let (width, fastest) = (self.space.widths[k], self.space.axes[0]);
        let row = &self.operands[k].1[index * width..][..width];
        if width == spread.len() {
            return T::widen_all(row, spread);
        }
        for (run, spread) in self.runs.iter().zip(spread.chunks_exact_mut(fastest.extent)) {
            match fastest.strides[k] {
                0 => spread.fill(widened(row[run.from[k]])),
                _ => T::widen_all(&row[run.from[k]..][..fastest.extent], spread),
            }
        }
    }

    /// The terms of the edge at a position, from its spread operands. The first of those is the row `node`.
    #[inline(always)]
    fn evaluate(
        &self,
        position: usize,
        node: usize,
        [a, b, c]: &[Vec<T::Sum>; OPERANDS],
        terms: &mut [T::Sum],
    ) {
        macro_rules! each {
            (|$a:pat_param, $b:pat_param| $term:expr) => {
                terms.iter_mut().zip(a).zip(b).for_each(|((term, &$a), &$b)| *term = $term)
            };
        }
        match self.formula {
            Formula::Copy => terms.copy_from_slice(a),
            Formula::Negate => terms.iter_mut().zip(a).for_each(|(term, &a)| *term = -a),
            Formula::Add => each!(|a, b| a + b),
            Formula::Sub => each!(|a, b| a - b),
            Formula::Mul => each!(|a, b| a * b),
            Formula::Div => each!(|a, b| a / b),
            Formula::DivisorSlope => {
                terms
                    .iter_mut()
                    .zip(a)
                    .zip(b)
                    .zip(c)
                    .for_each(|(((term, &a), &b), &c)| *term = -a * (b / c) / c);
            }
        }
        let (id, first) = (self.edges.id(position), node * terms.len());
        let keep = |term: &mut T::Sum, won: bool| *term = if won { *term } else { T::Sum::default() };
        match self.routes {
            Routes::Whole | Routes::Shared(_) => {}
            Routes::Won(ids) => {
                terms.iter_mut().zip(&ids[first..]).for_each(|(term, &it)| keep(term, it == id as u32))
            }
            Routes::WonWide(ids) => {
                terms.iter_mut().zip(&ids[first..]).for_each(|(term, &it)| keep(term, it == id as u64));
            }
        }
    }

    /// Adds terms to the elements of the output that they belong to.
    #[inline(always)]
    fn fold(&self, terms: &[T::Sum], sums: &mut [T::Sum]) {
        let fastest = self.space.axes[0];
        if terms.len() == sums.len() {
            return add(sums, terms);
        }
        for (run, terms) in self.runs.iter().zip(terms.chunks_exact(fastest.extent)) {
            match fastest.is_summed {
                true => sums[run.to] += total(terms),
                false => add(&mut sums[run.to..], terms),
            }
        }
    }

    #[inline(always)]
    pub fn prefetch_next_row(&self, row: u32) {
        for (&(place, values), width) in self.operands.iter().zip(self.space.widths) {
            if place == Place::Row {
                host::prefetch_whole(values.as_ptr().wrapping_add((row as usize + 1) * width), width);
            }
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u32, position: usize) {
        let ahead = self.edges.ahead(position);
        host::prefetch_past(&self.edges.neighbours[position]);
        for (&(place, values), width) in self.operands.iter().zip(self.space.widths) {
            if self.edges.scatters(place) {
                host::prefetch_whole(
                    values.as_ptr().wrapping_add(self.edges.index(place, row, ahead) * width),
                    width,
                );
            }
        }
        if let (Routes::Won(ids), Place::Neighbour) = (self.routes, self.operands[0].0) {
            let width = self.space.widths[0];
            host::prefetch_whole(
                ids.as_ptr().wrapping_add(self.edges.neighbours[ahead] as usize * width),
                width,
            );
        }
    }
}

#[inline(always)]
pub fn run<T: Feature>(of: &Terms<T>, pieces: &[Piece], output: &Output<T>) {
    let (count, width, zero) = (of.space.terms(), of.space.width, T::Sum::default());
    let mut spread = std::array::from_fn(|k| vec![zero; if k < of.operands.len() { count } else { 0 }]);
    let (mut terms, mut values, mut at) = (vec![zero; count], vec![zero; width], vec![0; width]);
    // The rows that are spread, which an operand at the row keeps for all its edges.
    let mut held = [usize::MAX; OPERANDS];
    for &piece in pieces {
        of.prefetch_next_row(piece.row);
        values.fill(output.start());
        at.fill(piece.begin);
        for position in piece.positions() {
            of.prefetch(piece.row, position);
            for (k, &(place, _)) in of.operands.iter().enumerate() {
                let index = of.edges.index(place, piece.row, position);
                if std::mem::replace(&mut held[k], index) == index {
                    continue;
                }
                of.spread(k, index, &mut spread[k]);
                if let (0, Routes::Shared(offsets)) = (k, of.routes) {
                    let share: T::Sum = share(offsets, index);
                    spread[0].iter_mut().for_each(|gradient| *gradient = *gradient * share);
                }
            }
            of.evaluate(position, held[0], &spread, &mut terms);
            match output.reduce {
                _ if output.is_extreme() => {
                    challenge(&mut values, &mut at, &terms, output.sign, |_| position as u32)
                }
                Some(_) => of.fold(&terms, &mut values),
                // SAFETY: a piece belongs to one task.
                None if count == width => unsafe { output.store_edge(position, 0, &terms) },
                None => {
                    values.fill(zero);
                    of.fold(&terms, &mut values);
                    // SAFETY: as above.
                    unsafe { output.store_edge(position, 0, &values) };
                }
            }
        }
        if output.reduce.is_some() {
            // SAFETY: as above.
            unsafe { output.finish(piece, 0, &mut values, &at) };
        }
    }
}
