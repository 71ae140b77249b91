//! The square matrix of a rank's own unknowns and of those around them, on which a serial method can run.

use super::{
    Halo,
    import::{Import, NewColumns},
    kernels,
};
use crate::{Bsr, Pattern, Result, Scalar};

/// Which unknowns a subdomain has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// The own ones.
    Own,
    /// Also the ghosts. It is then a principal submatrix of the whole.
    Ghosts,
    /// Also the ghosts' neighbours, with empty rows. The ghosts' rows are then complete.
    NeighboursOfGhosts,
}

/// The subdomain of a matrix without a halo is that matrix.
pub(crate) struct Subdomain {
    /// It has no halo, so nothing that works on it is collective.
    pub pattern: Pattern,
    source: Source,
}

/// Where a subdomain's values come from.
enum Source {
    Whole,
    OwnColumns,
    /// The own rows and these others, with the halo of all the columns.
    Imported(Box<Import>, std::sync::Arc<Halo>),
}

impl Subdomain {
    pub fn new(pattern: &Pattern, reach: Reach) -> Result<Self> {
        let Some(halo) = pattern.halo() else {
            return Ok(Self { pattern: pattern.clone(), source: Source::Whole });
        };
        let new_columns = match reach {
            Reach::Own => {
                return Ok(Self { pattern: kernels::without_ghosts(pattern)?, source: Source::OwnColumns });
            }
            Reach::Ghosts => NewColumns::AreDropped,
            Reach::NeighboursOfGhosts => NewColumns::BecomeGhosts,
        };
        let mut columns = halo.columns.clone();
        let (import, mut rows) = Import::of_ghosts(halo, pattern, &mut columns, new_columns)?;
        rows.offsets.resize(columns.ghosts().len() + 1, rows.columns.len() as u32);
        let halo = if reach == Reach::Ghosts { halo.clone() } else { Halo::new(columns) };
        Ok(Self {
            pattern: pattern.stacked(pattern.block_rows(), &rows)?,
            source: Source::Imported(import.into(), halo),
        })
    }

    /// The subdomain of a matrix with the first one's pattern.
    pub fn matrix<'a, T: Scalar>(&self, a: &'a Bsr<T>) -> Result<Bsr<'a, T>> {
        match &self.source {
            Source::Whole => Ok(a.view()),
            Source::OwnColumns => kernels::own_values(a, &self.pattern),
            Source::Imported(import, _) => Bsr::joined(self.pattern.clone(), a.values(), &import.values(a)?),
        }
    }
}

impl<T: Scalar> Bsr<'_, T> {
    /// A [`Subdomain`] that is needed once. One that reaches past the own unknowns keeps the halo of its columns.
    pub(crate) fn subdomain(&self, reach: Reach) -> Result<Bsr<'_, T>> {
        let subdomain = Subdomain::new(self.pattern(), reach)?;
        let halo = if let Source::Imported(_, halo) = &subdomain.source { Some(halo.clone()) } else { None };
        Ok(subdomain.matrix(self)?.with_halo(halo))
    }
}
