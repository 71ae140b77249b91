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
        check_one_sided(&stored.rows, &stored.columns)?;
        self.with_images(stored, 1)
    }

    /// Adds the mirror image of each entry that lies outside the diagonal blocks of this size.
    fn with_images<T: Scalar>(self, stored: Coo<T>, size: u32) -> Outcome<Coo<T>> {
        let Coo { shape, mut rows, mut columns, mut values } = stored;
        let has_image = |i: u32, j: u32| i / size != j / size;
        let images = rows.iter().zip(&columns).filter(|&(&i, &j)| has_image(i, j)).count();
        check_entry_count(values.len() + images)?;
        host::reserve(&mut rows, images)?;
        host::reserve(&mut columns, images)?;
        host::reserve(&mut values, images)?;
        for k in 0..values.len() {
            if has_image(rows[k], columns[k]) {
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

/// If a square matrix has entries on just one side of its diagonal blocks, their size.
///
/// R saves a symmetric matrix so, with blocks of 1, and PETSc with any. Neither says that it has done so.
pub(super) fn blocks_beside_triangle(n: usize, rows: &[u32], columns: &[u32]) -> Option<u32> {
    let reach = |from: &[u32], to: &[u32]| from.iter().zip(to).map(|(i, j)| i.saturating_sub(*j)).max();
    let (below, above) = (reach(rows, columns)?, reach(columns, rows)?);
    let size = if above == 0 { 1 } else { below + 1 };
    let has =
        |side: fn(&u32, &u32) -> bool| rows.iter().zip(columns).any(|(i, j)| side(&(i / size), &(j / size)));
    (n.is_multiple_of(size as usize) && has(u32::lt) != has(u32::gt)).then_some(size)
}

/// The whole of which `half` has one triangle and the diagonal blocks of this size.
///
/// It is Hermitian, unless a diagonal that is not real shows it to be complex symmetric.
pub(super) fn mirror<T: Scalar>(half: Coo<T>, size: u32) -> Outcome<Coo<T>> {
    let (rows, columns) = half.shape();
    let block = |index: usize| index / size as usize;
    let has = |side: fn(&usize, &usize) -> bool| {
        half.entries().any(|(i, j, value)| side(&block(i), &block(j)) && value != T::default())
    };
    if rows != columns {
        refuse!("--symmetric is for a square matrix, but this is {rows} × {columns}");
    } else if has(usize::lt) && has(usize::gt) {
        refuse!("--symmetric is for one triangle, but the matrix has entries in both");
    }
    let is_hermitian = half.entries().all(|(i, j, value)| i != j || value == value.conj());
    let symmetry = if is_hermitian { Symmetry::Hermitian } else { Symmetry::Symmetric };
    symmetry.with_images(half, size)
}
