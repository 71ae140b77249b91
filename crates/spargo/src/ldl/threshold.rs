//! An order of pivots that is sure to be stable, for a matrix on which delays do not settle.
//!
//! This is threshold pivoting (Duff and Reid, 1983). It eliminates on the host, and keeps nothing but the order. A front takes each
//! 1 × 1 or 2 × 2 pivot that keeps the entries of `L` small, and hands the unknowns that have none to its parent. A root always has one.
//!
//! Small entries are not enough: along a chain they multiply, until `L⁻¹` is huge and a leading block nearly singular. The devices pivot
//! in their own order within a slab, and would then fail. So the rows of `L⁻¹` are kept small too (Bollhöfer and Saad, 2006), as solves
//! with random vectors estimate them.

use std::array::from_fn;

use faer::{Accum, MatMut, MatRef, Par, linalg::matmul::matmul};
use rayon::prelude::*;

use super::{Symmetry, engine::Scaled};
use crate::{
    Bsr, Complex32, Complex64, Progress, Result, Scalar,
    device::host,
    matrix::{
        Rows,
        indices::{gather, invert_permutation},
    },
    multifrontal::{Supernodes, cpu::Number, entries::Lines},
    random,
    scalar::{modulus, quotient, scaled, table_of},
};

/// No entry of `L` is larger than this.
const LARGEST_MULTIPLE: f64 = 10.0;

/// An entry that is larger than 1 may add at most this much to the norm of a row of `L⁻¹`.
const LARGEST_INVERSE: f64 = 30.0;

/// A root always has a pivot whose entries of `L` are at most 2.
const ALWAYS_POSSIBLE: f64 = 2.001;

/// The random vectors.
const PROBES: usize = 4;

/// The pivots whose updates are applied to a front together.
const BLOCK: usize = 64;

/// The columns that a thread updates at a time.
const GRAIN: usize = 256;

type Find<T> = fn(&Bsr<T>, Scaled, &Supernodes, &Progress) -> Result<Rows>;

static F32: Find<f32> = find;
static F64: Find<f64> = find;
static C32: Find<Complex32> = find;
static C64: Find<Complex64> = find;

/// The one or two unknowns of each pivot, in their order. The matrix and its scales are on the host.
pub(super) fn pivots<T: Scalar>(
    a: &Bsr<T>,
    scaled: Scaled,
    supernodes: &Supernodes,
    progress: &Progress,
) -> Result<Rows> {
    table_of::<Find<T>>(&[&F32, &F64, &C32, &C64])(a, scaled, supernodes, progress)
}

fn find<T: Number>(
    a: &Bsr<T>,
    Scaled { scales, symmetry }: Scaled,
    supernodes: &Supernodes,
    progress: &Progress,
) -> Result<Rows> {
    // Unknowns go by their columns in the supernodes.
    let (order, n, values) = (&supernodes.order, a.shape().0, a.values().as_slice()?);
    let (numbers, scales) = (invert_permutation(order)?, gather(scales.as_slice()?, order)?);
    let lower = Lines::from_rows(a.pattern(), order, &numbers)?;

    let mut pivots = Rows { width: n, offsets: vec![0], columns: host::room(n)? };
    let (mut stack, mut positions) = (Vec::<Front<T>>::new(), host::zeros::<usize>(n)?);
    for s in 0..supernodes.len() {
        // 1. The front has the children's delayed unknowns, its own, and its rows.
        let children = stack.split_off(stack.len() - supernodes.children(s).count());
        let delayed = children.iter().flat_map(|child| &child.unknowns[..child.candidates]);
        let mut unknowns = Vec::from_iter(delayed.copied().chain(supernodes.columns(s)));
        let candidates = unknowns.len();
        unknowns.extend(supernodes.rows(s).iter().map(|&row| row as usize));
        unknowns.iter().enumerate().for_each(|(position, &unknown)| positions[unknown] = position);
        let mut front = Front::new(unknowns, candidates, symmetry)?;

        // 2. Assemble it.
        for j in supernodes.columns(s) {
            let noise = |k: usize| (random::uniform(k as u64, j as u64) - 0.5) * 12f64.sqrt();
            front.probes[positions[j]] = from_fn(|k| scaled(T::ONE, noise(k)));
            for entry in lower.line(j) {
                let i = entry.index();
                let value = scaled(symmetry.value_of(*entry, values), scales[i] * scales[j]);
                *front.at(positions[j], positions[i]) = symmetry.mirror(value);
                *front.at(positions[i], positions[j]) = value;
            }
        }
        for child in children {
            for (probes, &i) in child.probes.iter().zip(&child.unknowns) {
                (0..PROBES).for_each(|k| front.probes[positions[i]][k] += probes[k]);
            }
            for (column, &j) in child.entries.chunks(child.unknowns.len().max(1)).zip(&child.unknowns) {
                for (&value, &i) in column.iter().zip(&child.unknowns) {
                    *front.at(positions[i], positions[j]) += value;
                }
            }
        }

        // 3. Eliminate what can be.
        let mut record = |unknowns: &[usize]| {
            pivots.columns.extend(unknowns.iter().map(|&unknown| order[unknown]));
            pivots.offsets.push(pivots.columns.len() as u32);
            let done = pivots.columns.len();
            progress.report("pivoting", done as f64 / n as f64, format_args!("{done} of {n} unknowns"))
        };
        let is_root = supernodes.rows(s).is_empty();
        while front.eliminate_some(1.0, &mut record)?
            || (is_root && front.eliminate_some(ALWAYS_POSSIBLE, &mut record)?)
        {}
        if is_root {
            // Only an overflow leaves a root without pivots, which the factorization will report.
            front.unknowns.chunks(1).try_for_each(record)?;
        } else {
            stack.push(front);
        }
    }
    Ok(pivots)
}

/// A whole square, by columns. Its first unknowns are the `candidates` for pivots, whose columns are fully summed.
struct Front<T> {
    unknowns: Vec<usize>,
    candidates: usize,
    entries: Vec<T>,
    /// For each unknown, its entry of `L⁻¹ g` so far, for each random `g`.
    probes: Vec<[T; PROBES]>,
    symmetry: Symmetry,
    /// The positions that have been eliminated. Their update is still to be applied, and is `multiples × mirrored_columnsᵀ`.
    is_eliminated: Vec<bool>,
    multiples: Vec<Vec<T>>,
    mirrored_columns: Vec<Vec<T>>,
}

impl<T: Number> Front<T> {
    fn new(unknowns: Vec<usize>, candidates: usize, symmetry: Symmetry) -> Result<Self> {
        let (entries, is_eliminated) = (host::zeros(unknowns.len().pow(2))?, vec![false; unknowns.len()]);
        let (multiples, mirrored_columns) = Default::default();
        let probes = vec![[T::default(); PROBES]; unknowns.len()];
        Ok(Self {
            unknowns,
            candidates,
            entries,
            probes,
            symmetry,
            is_eliminated,
            multiples,
            mirrored_columns,
        })
    }

    fn at(&mut self, i: usize, j: usize) -> &mut T {
        &mut self.entries[j * self.unknowns.len() + i]
    }

    /// Tries the candidates in turn, until a block of pivots is found. Returns whether there was any.
    ///
    /// Multiples up to `harmless` pass, whatever they do to `L⁻¹`.
    fn eliminate_some(
        &mut self,
        harmless: f64,
        record: &mut impl FnMut(&[usize]) -> Result<()>,
    ) -> Result<bool> {
        let mut tried = 0;
        while tried < self.candidates && self.multiples.len() < BLOCK {
            if !self.is_eliminated[tried] {
                match self.pivot_on(tried, harmless) {
                    Some((p, None)) => record(&[self.unknowns[p]])?,
                    Some((p, Some(q))) => record(&[self.unknowns[p], self.unknowns[q]])?,
                    None => {}
                }
            }
            tried += 1;
        }
        if !self.is_eliminated.contains(&true) {
            return Ok(false);
        }
        // Those that were tried in vain go behind the other candidates.
        let turns = (tried..self.candidates).chain(0..tried).chain(self.candidates..self.unknowns.len());
        *self = self.schur_complement(&Vec::from_iter(turns.filter(|&i| !self.is_eliminated[i])))?;
        Ok(true)
    }

    /// Eliminates candidate `p`, or the one that it is most strongly coupled to, or both. Returns those, unless no way is stable.
    fn pivot_on(&mut self, p: usize, harmless: f64) -> Option<(usize, Option<usize>)> {
        let of_p = self.column(p);
        if self.pivot_alone(p, &of_p, harmless) {
            return Some((p, None));
        }
        let others = (0..self.candidates).filter(|&q| q != p && of_p[q] != T::default());
        let q = others.max_by(|&i, &j| modulus(of_p[i]).total_cmp(&modulus(of_p[j])))?;
        let mut of_q = self.column(q);
        of_q[p] = self.symmetry.mirror(of_p[q]);
        if self.pivot_alone(q, &of_q, harmless) {
            return Some((q, None));
        }

        // The multiples are the two columns times the inverse of their square.
        let reciprocal = quotient(T::ONE, of_p[p] * of_q[q] - of_p[q] * of_q[p]);
        let combined = |for_p: T, for_q: T| {
            Vec::from_iter(of_p.iter().zip(&of_q).map(|(&x, &y)| (x * for_p + y * for_q) * reciprocal))
        };
        let (mut for_p, mut for_q) = (combined(of_q[q], -of_p[q]), combined(-of_q[p], of_p[p]));
        [for_p[p], for_p[q], for_q[p], for_q[q]] = [T::default(); 4];
        (self.are_small(p, &for_p, harmless) && self.are_small(q, &for_q, harmless)).then(|| {
            self.eliminate(p, &of_p, for_p);
            self.eliminate(q, &of_q, for_q);
            (p, Some(q))
        })
    }

    /// Eliminates a 1 × 1 pivot if that is stable. So is a column that has nothing but rounding errors, and it updates nothing.
    fn pivot_alone(&mut self, p: usize, column: &[T], harmless: f64) -> bool {
        let is_null = column.iter().all(|&entry| modulus(entry) <= T::EPSILON);
        let reciprocal = if is_null { T::default() } else { quotient(T::ONE, column[p]) };
        let mut multiples = Vec::from_iter(column.iter().map(|&entry| entry * reciprocal));
        multiples[p] = T::default();
        let is_stable = Scalar::is_finite(reciprocal) && self.are_small(p, &multiples, harmless);
        is_stable.then(|| self.eliminate(p, column, multiples)).is_some()
    }

    /// Whether row `p` may be taken so many times from the others. It is false of the NaNs that a zero pivot gives.
    fn are_small(&self, p: usize, multiples: &[T], harmless: f64) -> bool {
        let mean_square = self.probes[p].iter().map(|&y| modulus(y).powi(2)).sum::<f64>() / PROBES as f64;
        let bound = (LARGEST_INVERSE / mean_square.sqrt()).min(LARGEST_MULTIPLE).max(harmless);
        multiples.iter().all(|&multiple| modulus(multiple) <= bound)
    }

    fn eliminate(&mut self, p: usize, column: &[T], multiples: Vec<T>) {
        let of_pivot = self.probes[p];
        for (probes, &multiple) in self.probes.iter_mut().zip(&multiples) {
            (0..PROBES).for_each(|k| probes[k] -= multiple * of_pivot[k]);
        }
        self.is_eliminated[p] = true;
        self.multiples.push(multiples);
        self.mirrored_columns.push(column.iter().map(|&entry| self.symmetry.mirror(entry)).collect());
    }

    /// A column with the pending update applied, and with zeros in the rows that have been eliminated.
    ///
    /// Rounding makes the two triangles differ. A pivot must have the symmetry exactly, or that difference grows exponentially.
    fn column(&self, j: usize) -> Vec<T> {
        let mut column = self.entries[j * self.unknowns.len()..][..self.unknowns.len()].to_vec();
        for (multiples, mirrored) in self.multiples.iter().zip(&self.mirrored_columns) {
            let factor = mirrored[j];
            column.iter_mut().zip(multiples).for_each(|(entry, &multiple)| *entry -= multiple * factor);
        }
        (0..self.candidates).filter(|&i| self.is_eliminated[i]).for_each(|i| column[i] = T::default());
        column[j] = scaled(column[j] + self.symmetry.mirror(column[j]), 0.5);
        column
    }

    /// The front of the positions that are `kept`, with the pending update applied.
    fn schur_complement(&self, kept: &[usize]) -> Result<Self> {
        let (len, rank) = (kept.len(), self.multiples.len());
        let unknowns = kept.iter().map(|&i| self.unknowns[i]).collect();
        let mut rest = Self::new(unknowns, self.candidates - rank, self.symmetry)?;
        rest.probes = kept.iter().map(|&i| self.probes[i]).collect();
        let [left, right] = [&self.multiples, &self.mirrored_columns]
            .map(|columns| Vec::from_iter(columns.iter().flat_map(|column| kept.iter().map(|&i| column[i]))));
        let [left, right] = [&left, &right].map(|factor| MatRef::from_column_major_slice(factor, len, rank));
        rest.entries.par_chunks_mut(GRAIN * len.max(1)).enumerate().for_each(|(piece, entries)| {
            let (first, width) = (piece * GRAIN, entries.len() / len);
            for (to, &j) in entries.chunks_exact_mut(len).zip(&kept[first..]) {
                let from = &self.entries[j * self.unknowns.len()..];
                to.iter_mut().zip(kept).for_each(|(to, &i)| *to = from[i]);
            }
            let target = MatMut::from_column_major_slice_mut(entries, len, width);
            matmul(target, Accum::Add, left, right.subrows(first, width).transpose(), -T::ONE, Par::Seq);
        });
        Ok(rest)
    }
}
