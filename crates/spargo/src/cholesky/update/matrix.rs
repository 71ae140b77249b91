//! The matrix that an updated factor stands for: the one that was last given, and the columns that were added or taken away since.
//!
//! They are kept apart, so that taking away a column that was added leaves no rounding error, however large it was.

use std::collections::{BTreeMap, HashMap};

use super::{Change, Column};
use crate::{
    Bsr, Coo, Pattern, Result, Scalar, Vector,
    dense::pivots::suspect_ratio,
    device::host,
    matrix::{check_entry_count, selection::add_at, symmetry},
    multifrontal::{entries::StoredTriangle, pivoting::square},
    scalar::scaled,
};

/// So many entries are looked up one by one in less time than a sum of two large matrices takes.
const FEW_ENTRIES: usize = 1 << 14;

pub(in crate::cholesky) struct KeptMatrix<T> {
    /// On the analyzed pattern, and on the factor's device.
    given: Bsr<'static, T>,
    shift: f64,
    /// Each column by its rows and the bytes of its values, with how often it was added, less how often it was taken away.
    counts: BTreeMap<(Vec<u32>, Vec<u8>), i64>,
    /// What the columns added to each diagonal entry at the last factorization.
    added: HashMap<u32, f64>,
    /// For the rows that have changed since then.
    drift: HashMap<u32, Drift>,
}

/// `count × c cᴴ`.
pub(super) struct Term<T> {
    pub column: Column<T>,
    pub count: f64,
}

/// A row's diagonal entry, and all that downdates have taken from it. The factor's errors in that row are in proportion to their sum.
#[derive(Clone, Copy)]
struct Drift {
    diagonal: f64,
    removed: f64,
}

/// Whether a number is so far below another that their sum has lost a quarter of its digits.
fn is_swamped<T: Scalar>(number: f64, by: f64) -> bool {
    number < T::EPSILON.powf(0.25) * by
}

fn fits<T: Scalar>(number: f64) -> bool {
    T::narrow(number.into()).is_finite()
}

impl<T: Scalar> KeptMatrix<T> {
    /// Starts anew from these values, in the memory of the last matrix if there is one.
    pub fn restart(last: Option<Self>, pattern: &Pattern, values: &Vector<T>, shift: f64) -> Result<Self> {
        let given = match last {
            Some(Self { mut given, .. }) => given.values_mut().copy_from(values).map(|()| given)?,
            None => Bsr::new(pattern.clone(), values.to(pattern.device())?)?,
        };
        Ok(Self { given, shift, counts: BTreeMap::new(), added: HashMap::new(), drift: HashMap::new() })
    }

    pub(super) fn record(&mut self, columns: &[Column<T>], change: Change) {
        for column in columns {
            let (rows, values): (Vec<u32>, Vec<T>) = column.iter().copied().unzip();
            let key = (rows, bytemuck::cast_slice(&values).to_vec());
            match self.counts.remove(&key).unwrap_or(0) + change.sign() {
                0 => {}
                count => _ = self.counts.insert(key, count),
            }
        }
    }

    pub(super) fn terms(&self) -> Vec<Term<T>> {
        let terms = self.counts.iter().map(|((rows, bytes), &count)| {
            let values = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
            Term { column: rows.iter().copied().zip(values).collect(), count: count as f64 }
        });
        terms.collect()
    }

    /// After all the terms have been factored anew.
    pub(super) fn clear_drift(&mut self) {
        self.drift.clear();
        self.added.clear();
        for Term { column, count } in self.terms() {
            column
                .into_iter()
                .for_each(|(row, value)| *self.added.entry(row).or_default() += count * square(value));
        }
    }

    /// Moves the given matrix to a larger pattern on its device.
    pub(super) fn spread_over(&mut self, pattern: &Pattern) -> Result<()> {
        self.given =
            Bsr::new(pattern.clone(), self.given.on_pattern(pattern)?.values().to(pattern.device())?)?;
        Ok(())
    }

    /// The function from a row to the diagonal entry of the given matrix, which is on the host.
    fn given_diagonal(&self) -> Result<impl Fn(u32) -> f64> {
        let (pattern, values) = (self.given.pattern(), self.given.values().as_slice()?);
        Ok(move |row: u32| {
            symmetry::entry(pattern, values, row as usize, row as usize).widen().re + self.shift
        })
    }

    /// The function that tells a *tie*: a term that couples unknowns so strongly that a sum would round away their own entries.
    pub(super) fn is_tie(&self) -> Result<impl Fn(&Term<T>) -> bool> {
        let diagonal = self.given_diagonal()?;
        Ok(move |Term { column, count }: &Term<T>| {
            let mut squares = column.iter().map(|&(row, value)| (row, count * square(value)));
            let is_in_range = squares.clone().all(|(_, square)| fits::<T>(square));
            *count > 0.0
                && column.len() > 1
                && is_in_range
                && squares.any(|(row, square)| is_swamped::<T>(diagonal(row), square))
        })
    }

    /// Counts a change that is about to be rotated into the factor, and says whether it may be. `pivots` are some that it leaves, with their rows.
    ///
    /// It may not if a row would overflow or have lost a quarter of its digits, or if a pivot would raise a factorization's suspicion.
    pub(super) fn admit(
        &mut self,
        columns: &[Column<T>],
        change: Change,
        pivots: &[(u32, f64)],
    ) -> Result<bool> {
        let mut changed = HashMap::new();
        let is_admitted = {
            let given = self.given_diagonal()?;
            let factored = |row: u32| Drift {
                diagonal: given(row) + self.added.get(&row).unwrap_or(&0.0),
                removed: 0.0,
            };
            let before = |row: u32| self.drift.get(&row).copied().unwrap_or_else(|| factored(row));
            for &(row, value) in columns.iter().flatten() {
                let drift = changed.entry(row).or_insert_with(|| before(row));
                drift.diagonal += change.sign() as f64 * square(value);
                drift.removed += if change == Change::Downdate { square(value) } else { 0.0 };
            }
            let after = |row: u32| changed.get(&row).copied().unwrap_or_else(|| before(row));
            changed.values().all(|it| fits::<T>(it.diagonal) && !is_swamped::<T>(it.diagonal, it.removed))
                && pivots.iter().all(|&(row, pivot)| pivot >= suspect_ratio::<T>() * after(row).diagonal)
        };
        if is_admitted {
            self.drift.extend(changed);
        }
        Ok(is_admitted)
    }

    /// The given matrix plus these terms, stored as that is. Its pattern is that one's or larger, and also has room for the `later` terms.
    pub(super) fn sum(
        &self,
        terms: &[Term<T>],
        later: &[Term<T>],
        stored: StoredTriangle,
    ) -> Result<Bsr<'static, T>> {
        let all =
            || terms.iter().map(|it| (&it.column, it.count)).chain(later.iter().map(|it| (&it.column, 0.0)));
        let entries = all().fold(0, |sum: usize, (column, _)| sum.saturating_add(column.len().pow(2)));
        check_entry_count(entries)?;
        host::expect_to_need(entries * 2 * size_of::<(u64, T)>())?;

        let mut changes = Coo::new(self.given.shape())?;
        for (column, count) in all() {
            for (&(i, left), &(j, right)) in
                column.iter().flat_map(|left| column.iter().map(move |right| (left, right)))
            {
                let (i, j, value) = (i as usize, j as usize, scaled(left * right.conj(), count));
                if stored.is_whole() || !stored.mirrors(i, j) {
                    changes.push(i, j, if stored.is_transposed() { value.conj() } else { value })?;
                }
            }
        }
        let sum = match self.plus_within_pattern(&changes)? {
            Some(sum) => sum,
            None => {
                let changes = changes.into_csr()?;
                self.given.add_scaled(
                    T::ONE,
                    &changes.in_blocks(self.given.block_size())?.to(self.given.device())?,
                )?
            }
        };
        sum.check_finite().map_err(|error| error.of_operand("the sum A ± C Cᴴ")).map(|()| sum)
    }

    /// The given matrix plus some entries, if they are few and its pattern has them all. That needs no pass over the pattern.
    fn plus_within_pattern(&self, changes: &Coo<T>) -> Result<Option<Bsr<'static, T>>> {
        if changes.nnz() > FEW_ENTRIES {
            return Ok(None);
        }
        let (pattern, mut terms) = (self.given.pattern().fetched()?, BTreeMap::<usize, T>::new());
        for (i, j, value) in changes.entries() {
            let Some(position) = pattern.position_of(i, j) else { return Ok(None) };
            *terms.entry(position).or_default() += value;
        }
        let mut values = self.given.values().to(self.given.device())?;
        add_at(&mut values, &terms)?;
        Bsr::new(pattern.clone(), values).map(Some)
    }
}
