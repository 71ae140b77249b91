//! A front that takes whichever of its pivots are stable, and keeps the rest for its parent.

use std::array::from_fn;

use faer::{Accum, MatMut, MatRef, Par, linalg::matmul::matmul};

use crate::{
    Result, Scalar,
    device::{host, parallel},
    ldl::Symmetry,
    multifrontal::cpu::Number,
    random,
    scalar::{modulus, quotient, scaled},
};

/// No entry of `L` is larger than this.
const LARGEST_MULTIPLE: f64 = 10.0;

/// An entry that is larger than 1 may add at most this much to the norm of a row of `L⁻¹`.
const LARGEST_INVERSE: f64 = 30.0;

/// The random vectors.
const PROBES: usize = 4;

/// An entry of a front is lost in rounding within so many ε, times the norms of its row and its column of `L⁻¹`.
const NOISE_ROUNDINGS: f64 = 16.0;

/// The pivots whose updates are applied to a front together.
const BLOCK: usize = 64;

/// The columns that a thread updates at a time.
const GRAIN: usize = 256;

/// A whole square, by columns. Its first unknowns are the `candidates` for pivots, whose columns are fully summed.
pub(super) struct Front<T> {
    pub unknowns: Vec<usize>,
    pub candidates: usize,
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
    pub fn new(unknowns: Vec<usize>, candidates: usize, symmetry: Symmetry) -> Result<Self> {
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

    pub fn set_with_mirror(&mut self, i: usize, j: usize, value: T) {
        *self.at(j, i) = self.symmetry.mirror(value);
        *self.at(i, j) = value;
    }

    /// Gives the unknown at `p` its entries of the random vectors, which have mean 0 and variance 1.
    pub fn start_probes(&mut self, p: usize) {
        let noise = |k: usize| random::standardized(k as u64, self.unknowns[p] as u64);
        self.probes[p] = from_fn(|k| scaled(T::ONE, noise(k)));
    }

    /// Adds what a child has left, given the position of each unknown in this front.
    pub fn extend_add(&mut self, child: &Self, positions: &[usize]) {
        for (probes, &i) in child.probes.iter().zip(&child.unknowns) {
            (0..PROBES).for_each(|k| self.probes[positions[i]][k] += probes[k]);
        }
        for (column, &j) in child.entries.chunks(child.unknowns.len().max(1)).zip(&child.unknowns) {
            for (&value, &i) in column.iter().zip(&child.unknowns) {
                *self.at(positions[i], positions[j]) += value;
            }
        }
    }

    /// The unknowns that are no candidates, with their entries in column `j`. No update may be pending.
    pub fn below_candidates(&self, j: usize) -> impl Iterator<Item = (usize, T)> {
        let column = self.entries[j * self.unknowns.len()..].iter().copied();
        self.unknowns.iter().copied().zip(column).skip(self.candidates)
    }

    /// The estimate of the norm of a row of `L⁻¹`.
    fn inverse_norm(&self, p: usize) -> f64 {
        (self.probes[p].iter().map(|&y| modulus(y).powi(2)).sum::<f64>() / PROBES as f64).sqrt()
    }

    /// The candidates that have nothing but rounding errors in the candidates' rows. No update may be pending.
    pub fn uncoupled(&self) -> Vec<usize> {
        let norms = Vec::from_iter((0..self.candidates).map(|p| self.inverse_norm(p).max(1.0)));
        let is_uncoupled = |&j: &usize| {
            let mut entries = self.entries[j * self.unknowns.len()..].iter().zip(&norms);
            entries.all(|(&entry, norm)| modulus(entry) <= NOISE_ROUNDINGS * T::EPSILON * norm * norms[j])
        };
        (0..self.candidates).filter(is_uncoupled).collect()
    }

    /// Tries the candidates in turn, until a block of pivots is found. Returns whether there was any.
    ///
    /// Multiples up to `harmless` pass, whatever they do to `L⁻¹`.
    pub fn eliminate_some(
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

        self.pivot_together([p, q], [&of_p, &of_q], harmless).then_some((p, Some(q)))
    }

    /// Eliminates a 2 × 2 pivot if that is stable. The multiples are its two columns times the inverse of its square.
    ///
    /// The test adds the moduli of each multiple's two terms. Their sum itself can cancel exactly, even if the square is only rounding errors.
    fn pivot_together(&mut self, [p, q]: [usize; 2], [of_p, of_q]: [&[T]; 2], harmless: f64) -> bool {
        let reciprocal = quotient(T::ONE, of_p[p] * of_q[q] - of_p[q] * of_q[p]);
        let inverse =
            [[of_q[q], -of_p[q]], [-of_q[p], of_p[p]]].map(|column| column.map(|it| it * reciprocal));
        let terms = |[for_p, for_q]: [T; 2]| {
            (0..of_p.len()).map(move |i| {
                if i == p || i == q { [T::default(); 2] } else { [of_p[i] * for_p, of_q[i] * for_q] }
            })
        };
        let is_stable = [p, q].into_iter().zip(inverse).all(|(pivot, weights)| {
            let bound = self.largest_multiple(pivot, harmless);
            terms(weights).all(|[x, y]| modulus(x) + modulus(y) <= bound)
        });
        if is_stable {
            self.eliminate(p, of_p, terms(inverse[0]).map(|[x, y]| x + y).collect());
            self.eliminate(q, of_q, terms(inverse[1]).map(|[x, y]| x + y).collect());
        }
        is_stable
    }

    /// Eliminates a 1 × 1 pivot if that is stable. So is a column that has nothing but rounding errors, and it updates nothing.
    fn pivot_alone(&mut self, p: usize, column: &[T], harmless: f64) -> bool {
        let is_null = column.iter().all(|&entry| modulus(entry) <= T::EPSILON);
        let reciprocal = if is_null { T::default() } else { quotient(T::ONE, column[p]) };
        let mut multiples = Vec::from_iter(column.iter().map(|&entry| entry * reciprocal));
        multiples[p] = T::default();
        let bound = self.largest_multiple(p, harmless);
        let is_stable = Scalar::is_finite(reciprocal) && multiples.iter().all(|&it| modulus(it) <= bound);
        is_stable.then(|| self.eliminate(p, column, multiples)).is_some()
    }

    /// How many times row `p` may be taken from another. The NaNs that a zero pivot gives are never within this.
    fn largest_multiple(&self, p: usize, harmless: f64) -> f64 {
        (LARGEST_INVERSE / self.inverse_norm(p)).min(LARGEST_MULTIPLE).max(harmless)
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
    pub fn schur_complement(&self, kept: &[usize]) -> Result<Self> {
        let (len, rank) = (kept.len(), self.multiples.len());
        let unknowns = kept.iter().map(|&i| self.unknowns[i]).collect();
        let candidates = kept.iter().filter(|&&i| i < self.candidates).count();
        let mut rest = Self::new(unknowns, candidates, self.symmetry)?;
        rest.probes = kept.iter().map(|&i| self.probes[i]).collect();
        let [left, right] = [&self.multiples, &self.mirrored_columns]
            .map(|columns| Vec::from_iter(columns.iter().flat_map(|column| kept.iter().map(|&i| column[i]))));
        let [left, right] = [&left, &right].map(|factor| MatRef::from_column_major_slice(factor, len, rank));
        parallel::for_each_chunk(&mut rest.entries, GRAIN * len.max(1), 1, |piece, entries| {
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
