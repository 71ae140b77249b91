//! The matrix that an updated factor stands for: the one that was last given, and the columns that were added or taken away since.
//!
//! They are kept apart, so that taking away a column that was added leaves no rounding error, however large it was.

use std::collections::{BTreeMap, HashMap};

use super::{Change, Column};
use crate::{
    Bsr, Coo, Pattern, Result, Scalar, Vector,
    device::host,
    matrix::{check_entry_count, symmetry},
    multifrontal::{entries::StoredTriangle, pivoting::square},
    scalar::scaled,
};

/// Each column by its rows and the bytes of its values, with how often it was added, less how often it was taken away.
type Terms = BTreeMap<(Vec<u32>, Vec<u8>), i64>;

pub(in crate::cholesky) struct KeptMatrix<T> {
    /// On the analyzed pattern, and on the factor's device.
    given: Bsr<'static, T>,
    terms: Terms,
    /// For the rows that have changed since the last factorization.
    drift: HashMap<u32, Drift>,
    /// What the terms add to the diagonal entry in those rows that any has.
    added: HashMap<u32, f64>,
}

/// A row's diagonal entry, and all that downdates have taken from it. The factor's errors in that row are in proportion to their sum.
#[derive(Clone, Copy)]
struct Drift {
    diagonal: f64,
    removed: f64,
}

impl Change {
    fn sign(self) -> i64 {
        if self == Self::Update { 1 } else { -1 }
    }
}

impl<T: Scalar> KeptMatrix<T> {
    /// Starts anew from these values, in the memory of the last matrix if there is one.
    pub fn restart(last: Option<Self>, pattern: &Pattern, values: &Vector<T>) -> Result<Self> {
        let given = match last {
            Some(Self { mut given, .. }) => given.values_mut().copy_from(values).map(|()| given)?,
            None => Bsr::new(pattern.clone(), values.to(pattern.device())?)?,
        };
        Ok(Self { given, terms: BTreeMap::new(), drift: HashMap::new(), added: HashMap::new() })
    }

    pub(super) fn record(&mut self, columns: &[Column<T>], change: Change) {
        record(&mut self.terms, columns, change);
    }

    /// Moves the given matrix to a larger pattern on its device.
    pub(super) fn spread_over(&mut self, pattern: &Pattern) -> Result<()> {
        self.given =
            Bsr::new(pattern.clone(), self.given.on_pattern(pattern)?.values().to(pattern.device())?)?;
        Ok(())
    }

    /// After the sum has been factored.
    pub(super) fn clear_drift(&mut self) {
        self.drift.clear();
    }

    /// Counts a change that is about to be rotated into the factor, unless that would overflow or have lost a quarter of a row's digits.
    /// The matrix is on the host.
    pub(super) fn admit(&mut self, columns: &[Column<T>], change: Change, shift: f64) -> Result<bool> {
        if self.drift.is_empty() {
            self.added.clear();
            for (column, count) in listed::<T>(&self.terms) {
                column.for_each(|(row, value)| *self.added.entry(row).or_default() += count * square(value));
            }
        }
        let values = self.given.values().as_slice()?;
        let at_factorization = |row: u32| {
            let given = symmetry::entry(self.given.pattern(), values, row as usize, row as usize).widen().re;
            Drift { diagonal: given + shift + self.added.get(&row).unwrap_or(&0.0), removed: 0.0 }
        };
        let mut changed = HashMap::new();
        for &(row, value) in columns.iter().flatten() {
            let before = || self.drift.get(&row).copied().unwrap_or_else(|| at_factorization(row));
            let drift = changed.entry(row).or_insert_with(before);
            drift.diagonal += change.sign() as f64 * square(value);
            drift.removed += if change == Change::Downdate { square(value) } else { 0.0 };
        }
        let is_sound = |drift: &Drift| {
            T::narrow(drift.diagonal.into()).is_finite()
                && drift.removed * T::EPSILON.powf(0.25) <= drift.diagonal
        };
        let is_admitted = changed.values().all(is_sound);
        if is_admitted {
            self.drift.extend(changed);
        }
        Ok(is_admitted)
    }

    /// The matrix after one more change, stored as the given one is. Its pattern is that one's, or larger.
    pub(super) fn sum_with(
        &self,
        columns: &[Column<T>],
        change: Change,
        stored: StoredTriangle,
    ) -> Result<Bsr<'static, T>> {
        let mut terms = self.terms.clone();
        record(&mut terms, columns, change);
        let entries = terms.keys().fold(0, |sum: usize, (rows, _)| sum.saturating_add(rows.len().pow(2)));
        check_entry_count(entries)?;
        host::expect_to_need(entries * 2 * size_of::<(u64, T)>())?;

        let mut changes = Coo::new(self.given.shape())?;
        for (column, count) in listed::<T>(&terms) {
            for (i, left) in column.clone() {
                for (j, right) in column
                    .clone()
                    .filter(|&(j, _)| stored.is_whole() || !stored.mirrors(i as usize, j as usize))
                {
                    let value = scaled(left * right.conj(), count);
                    changes.push(
                        i as usize,
                        j as usize,
                        if stored.is_transposed() { value.conj() } else { value },
                    )?;
                }
            }
        }
        let changes = changes.into_csr()?;
        self.given.add_scaled(T::ONE, &changes.in_blocks(self.given.block_size())?.to(self.given.device())?)
    }
}

fn record<T: Scalar>(terms: &mut Terms, columns: &[Column<T>], change: Change) {
    for column in columns {
        let (rows, values): (Vec<u32>, Vec<T>) = column.iter().copied().unzip();
        let key = (rows, bytemuck::cast_slice(&values).to_vec());
        match terms.remove(&key).unwrap_or(0) + change.sign() {
            0 => {}
            count => _ = terms.insert(key, count),
        }
    }
}

/// The entries of each column, and its count.
fn listed<T: Scalar>(terms: &Terms) -> impl Iterator<Item = (impl Iterator<Item = (u32, T)> + Clone, f64)> {
    terms.iter().map(|((rows, bytes), &count)| {
        let values = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
        (rows.iter().copied().zip(values), count as f64)
    })
}
