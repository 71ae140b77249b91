//! Files that store one triangle.

use rayon::prelude::*;

use super::failure::{Outcome, refuse};
use crate::{Coo, Scalar, device::host, matrix::check_entry_count};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    pub fn mirrored<T: Scalar>(self, value: T) -> T {
        match self {
            Self::Skew => -value,
            Self::Hermitian => value.conj(),
            Self::General | Self::Symmetric => value,
        }
    }

    /// The stored entries, and after them their mirror images.
    pub fn completed<T: Scalar>(self, stored: Coo<T>) -> Outcome<Coo<T>> {
        if self == Self::General {
            return Ok(stored);
        }
        let Coo { shape, mut rows, mut columns, mut values } = stored;
        check_one_sided(&rows, &columns)?;
        let images = rows.iter().zip(&columns).filter(|(i, j)| i != j).count();
        check_entry_count(values.len() + images)?;
        host::reserve(&mut rows, images)?;
        host::reserve(&mut columns, images)?;
        host::reserve(&mut values, images)?;
        for k in 0..values.len() {
            if rows[k] != columns[k] {
                rows.push(columns[k]);
                columns.push(rows[k]);
                values.push(self.mirrored(values[k]));
            }
        }
        Ok(Coo { shape, rows, columns, values })
    }
}

/// A symmetric file may list either entry of a pair. If it lists both, they may or may not be meant to add up.
fn check_one_sided(rows: &[u32], columns: &[u32]) -> Outcome<()> {
    let places = || rows.iter().copied().zip(columns.iter().copied());
    if places().all(|(i, j)| i >= j) || places().all(|(i, j)| i <= j) {
        return Ok(());
    }
    let mut above = host::room(rows.len())?;
    above.extend(places().filter(|(i, j)| i < j));
    above.par_sort_unstable();
    let Some((i, j)) = places().find(|&(i, j)| above.binary_search(&(j, i)).is_ok()) else { return Ok(()) };
    let (i, j, advice) = (i + 1, j + 1, "keep one triangle, or call it general");
    refuse!("the file declares a symmetry, but both ({i}, {j}) and ({j}, {i}) are listed; {advice}")
}

/// For a format that cannot declare a symmetry, though R and PETSc save one triangle of a symmetric matrix in it.
pub(super) fn note_on_triangle(rows: &[u32], columns: &[u32]) -> Option<String> {
    let [below, above] = [u32::gt, u32::lt].map(|side| rows.iter().zip(columns).any(|(i, j)| side(i, j)));
    (below != above).then(|| {
        "the entries fill one triangle; if it stands for a symmetric matrix, solve with --symmetric".into()
    })
}
