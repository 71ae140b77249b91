use super::{Ordering, Symmetry};
use crate::{Layout, Pattern, Progress, Result, error::require, multifrontal};

/// The choices for an [`Analysis`](super::Analysis) or a [`Factor`](super::Factor).
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) symbolic: multifrontal::Options,
    pub(crate) layout: Layout,
    pub(crate) symmetry: Option<Symmetry>,
    pub(crate) signs: Option<Vec<i8>>,
    pub(crate) index_base: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            symbolic: multifrontal::Options::default(),
            layout: Layout::RowMajor,
            symmetry: None,
            signs: None,
            index_base: 0,
        }
    }
}

impl Options {
    /// Sets the ordering. Pivoting changes even a natural or a given one.
    #[must_use]
    pub fn ordering(mut self, ordering: Ordering) -> Self {
        self.symbolic.ordering = ordering;
        self
    }

    /// Sets the seed of the dissection, which is 0 by default.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.symbolic.seed = seed;
        self
    }

    /// Sets whether the pattern's rows are the matrix's rows, as by default, or its columns. That matters only for a Hermitian matrix.
    #[must_use]
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Says whether a complex matrix is Hermitian or symmetric. Its values show that, unless it is one triangle with a real diagonal.
    #[must_use]
    pub fn symmetry(self, symmetry: Symmetry) -> Self {
        Self { symmetry: Some(symmetry), ..self }
    }

    /// Says that the matrix is quasi-definite, and gives the sign of each unknown's pivot as 1 or −1. It then needs no matching.
    ///
    /// The signs are not trusted. A matrix whose diagonal does not have them is matched, and pivots are tested as always.
    #[must_use]
    pub fn signs(self, signs: Vec<i8>) -> Self {
        Self { signs: Some(signs), ..self }
    }

    /// Sets the number that a report's sentences give the first row. For an error's own fields, see [`Error::counting_from`](crate::Error::counting_from).
    #[must_use]
    pub fn counting_from(self, index_base: usize) -> Self {
        Self { index_base, ..self }
    }

    /// Sets the callback that follows the planning and a factorization on the CPU, and can cancel them. Any thread may call it.
    #[must_use]
    pub fn progress(mut self, progress: Progress) -> Self {
        self.symbolic.progress = progress;
        self
    }

    pub(super) fn check(&self, pattern: &Pattern) -> Result<()> {
        let (n, columns) = pattern.shape();
        require!(n == columns, "an LDLᵀ factorization needs a square matrix, not {n} × {columns}");
        let Some(signs) = &self.signs else { return Ok(()) };
        require!(signs.len() == n, "there are {} signs, but the matrix has {n} rows", signs.len());
        let other = signs.iter().position(|sign| sign.unsigned_abs() != 1);
        require!(other.is_none(), "sign {} is neither 1 nor −1", other.unwrap_or_default());
        Ok(())
    }
}
