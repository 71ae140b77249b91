//! Updates and downdates, from the factor of `A` to that of `A ± C Cᴴ`.
//!
//! A column of `C` changes only the columns of `L` on one [path](path) of the tree. Where that is not enough, or not accurate, the
//! [kept matrix](matrix) is factored again.

mod matrix;
mod path;

pub(super) use self::matrix::KeptMatrix;
use self::{
    matrix::Term,
    path::{Path, Solved},
};
use super::{Analysis, Factor};
use crate::{
    Coo, Dense, Error, Layout, Result, Scalar, dense,
    dense::{Triangle, pivots::suspect_ratio},
    error::require,
    matrix::indices::invert_permutation,
    names::counted,
    scalar::scaled,
};

/// More columns than this are never taken along their paths.
const MOST_COLUMNS: usize = 64;

/// A factorization takes about as long as rotating each entry of the panels so many times, and one more entry for so many of its flops.
const PASSES_PER_FACTORIZATION: f64 = 4.0;
const FLOPS_PER_ENTRY: f64 = 100.0;

/// A downdate that leaves less than this fraction of the matrix, in some direction, may leave it singular.
const LEAST_REMAINDER: f64 = 1e-3;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Update,
    Downdate,
}

impl Change {
    fn sign(self) -> i64 {
        if self == Self::Update { 1 } else { -1 }
    }

    fn reversed(self) -> Self {
        if self == Self::Update { Self::Downdate } else { Self::Update }
    }
}

/// The nonzero entries of a column of `C`, with their rows in ascending order.
type Column<T> = Vec<(u32, T)>;

impl<T: Scalar> Factor<T> {
    /// Makes this the factor of `A + C Cᴴ`, for a `C` of a few columns. It needs [`Options::updatable`](super::Options::updatable).
    ///
    /// On the CPU it changes only the columns of `L` that depend on `C`. On a GPU it factors the sum. If `C Cᴴ` has entries that `L`
    /// lacks, it analyzes the sum anew, which changes the [`analysis`](Self::analysis). After any error, the factor is as it was.
    pub fn update(&mut self, c: &Coo<T>) -> Result<()> {
        self.modify(c, Change::Update)
    }

    /// The same for `A − C Cᴴ`. If that is not positive definite, this is [`Error::NotPositiveDefinite`].
    pub fn downdate(&mut self, c: &Coo<T>) -> Result<()> {
        self.modify(c, Change::Downdate)
    }

    fn modify(&mut self, c: &Coo<T>, change: Change) -> Result<()> {
        self.check()?;
        let columns = columns_of(c, self.analysis.permutation().len())?;
        let no_matrix = || Error::Invalid("an update needs a factor with the option `updatable`".into());
        let mut kept = self.kept.take().ok_or_else(no_matrix)?;
        kept.record(&columns, change);
        let outcome = match self.rotate_if_sound(&mut kept, &columns, change) {
            Ok(false) => self.factor_again(&mut kept),
            rotated => rotated.map(drop),
        };
        if outcome.is_err() {
            kept.record(&columns, change.reversed());
        }
        self.kept = Some(kept);
        outcome
    }

    /// Whether columns can be rotated into the factor at all. A refined solve needs their sum with the matrix.
    fn can_rotate(&self) -> bool {
        self.device.gpu().is_none() && self.refinement.is_none()
    }

    /// Changes the factor along the columns' paths, and says whether it could. If not, nothing has changed.
    fn rotate_if_sound(
        &mut self,
        kept: &mut KeptMatrix<T>,
        columns: &[Column<T>],
        change: Change,
    ) -> Result<bool> {
        // Lifted pivots are not those of the matrix.
        if !self.can_rotate() || self.perturbed_pivots() > 0 || columns.len() > MOST_COLUMNS {
            return Ok(columns.is_empty());
        }
        let symbolic = self.analysis.symbolic().clone();
        self.rotate(columns, change, |paths, panels| {
            let entries: usize = paths.iter().map(Path::entries).sum();
            if entries as f64
                > PASSES_PER_FACTORIZATION * panels.len() as f64 + symbolic.flops / FLOPS_PER_ENTRY
            {
                return Ok(false);
            } else if change == Change::Update {
                return kept.admit(columns, change, &[]);
            }
            let solved = Vec::from_iter(paths.iter().map(|path| path.solve(panels)));
            let pivots =
                solved.iter().flatten().map(|it| (symbolic.supernodes.order[it.column], it.downdated_pivot));
            Ok(stays_definite(&solved)? && kept.admit(columns, change, &Vec::from_iter(pivots))?)
        })
    }

    /// Rotates the columns into the factor, if each has a path and `is_wanted` agrees, which gets those and the panels.
    fn rotate(
        &mut self,
        columns: &[Column<T>],
        change: Change,
        is_wanted: impl FnOnce(&[Path<T>], &[T]) -> Result<bool>,
    ) -> Result<bool> {
        let (supernodes, pattern) = (&self.analysis.symbolic().supernodes, self.analysis.pattern());
        let numbers = match &mut self.numbers {
            Some(numbers) => numbers,
            none => none.insert(invert_permutation(&supernodes.order)?),
        };
        let mut panels = self.engine.panels_mut()?;
        let panels = panels.as_mut_slice()?;
        let paths = columns.iter().map(|column| Path::of(column, numbers, supernodes, pattern, panels));
        let Some(paths) = paths.collect::<Option<Vec<_>>>() else { return Ok(false) };
        let is_wanted = is_wanted(&paths, panels)?;
        if is_wanted {
            paths.iter().for_each(|path| path.rotate(panels, change));
        }
        Ok(is_wanted)
    }

    /// Factors the kept matrix. A few [ties](KeptMatrix::is_tie) are rotated in afterwards, unless the rest is not definite without them.
    fn factor_again(&mut self, kept: &mut KeptMatrix<T>) -> Result<()> {
        if self.can_rotate() && !self.analysis.options().regularize {
            let (ties, others): (Vec<_>, Vec<_>) = kept.terms().into_iter().partition(kept.is_tie()?);
            if (1..=MOST_COLUMNS).contains(&ties.len()) {
                match self.factor_sum(kept, &others, &ties) {
                    Err(Error::NotPositiveDefinite { .. }) => {}
                    outcome => return outcome,
                }
            }
        }
        self.factor_sum(kept, &kept.terms(), &[])
    }

    /// Factors the given matrix plus some `terms` and then rotates in the `ties`, or else leaves the old factor.
    fn factor_sum(&mut self, kept: &mut KeptMatrix<T>, terms: &[Term<T>], ties: &[Term<T>]) -> Result<()> {
        let a = kept.sum(terms, ties, self.analysis.stored_triangle())?;
        let as_column = |Term { column, count }: &Term<T>| {
            Column::from_iter(column.iter().map(|&(row, value)| (row, scaled(value, count.sqrt()))))
        };
        let factor = |factor: &mut Self| {
            factor.factor_as_stored(&a)?;
            let ties = Vec::from_iter(ties.iter().map(as_column));
            let are_in = ties.is_empty() || factor.rotate(&ties, Change::Update, |_, _| Ok(true))?;
            assert!(are_in, "the pattern has room for the ties");
            Ok(())
        };
        if a.nnz() > self.analysis.pattern().nnz() {
            let mut grown =
                Self::allocate(&Analysis::new(a.pattern(), self.analysis.options())?, &self.device)?;
            (grown.shift, grown.triangle) = (self.shift, self.triangle);
            factor(&mut grown)?;
            kept.spread_over(grown.engine.pattern())?;
            *self = grown;
        } else {
            let (state, panels) = (self.state, self.engine.panels()?.to(&self.device)?);
            let refined = self.refinement.as_ref().map(|it| it.values.to(&self.device)).transpose()?;
            if let Err(error) = factor(self) {
                self.engine.panels_mut()?.copy_from(&panels)?;
                self.refinement
                    .iter_mut()
                    .zip(refined)
                    .for_each(|(refinement, values)| refinement.values = values);
                self.state = state;
                return Err(error);
            }
        }
        kept.clear_drift();
        Ok(())
    }
}

/// Those columns of `C` that are not zero.
fn columns_of<T: Scalar>(c: &Coo<T>, n: usize) -> Result<Vec<Column<T>>> {
    require!(c.shape().0 == n, "C has {}, but needs {n}", counted(c.shape().0, "row"));
    let mut entries = Vec::from_iter(c.entries());
    entries.sort_by_key(|&(row, column, _)| (column, row));
    let mut columns = Vec::new();
    for listed in entries.chunk_by(|a, b| a.1 == b.1) {
        let sum =
            |repeats: &[(usize, usize, T)]| repeats.iter().fold(T::default(), |sum, entry| sum + entry.2);
        let sums = listed.chunk_by(|a, b| a.0 == b.0).map(|repeats| (repeats[0].0 as u32, sum(repeats)));
        let column = Column::from_iter(sums.filter(|entry| entry.1 != T::default()));
        if let Some(&(row, _)) = column.iter().find(|entry| !entry.1.is_finite()) {
            return Err(Error::not_finite("C", row as usize, listed[0].1));
        }
        columns.extend((!column.is_empty()).then_some(column));
    }
    Ok(columns)
}

/// Whether `A − C Cᴴ` is safely positive definite. Relative to `A`, its least eigenvalue is that of `I − Yᴴ Y`, where `Y = L⁻¹ C`.
fn stays_definite<T: Scalar>(solved: &[Vec<Solved<T>>]) -> Result<bool> {
    let (k, margin) = (solved.len(), LEAST_REMAINDER.max(suspect_ratio::<T>()));
    let mut rest = vec![T::default(); k * k];
    for (i, j) in (0..k).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let terms = solved[i].iter().filter_map(|left| {
            let found = solved[j].binary_search_by_key(&left.column, |right| right.column).ok()?;
            Some(left.y.conj() * solved[j][found].y)
        });
        let identity = if i == j { scaled(T::ONE, 1.0 - margin) } else { T::default() };
        rest[i * k + j] = terms.fold(identity, |rest, term| rest - term);
    }
    Ok(dense::Factor::new(Dense::new((k, k), Layout::RowMajor, rest)?, Triangle::Lower).is_ok())
}
