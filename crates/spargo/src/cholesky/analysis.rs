//! The work on a pattern, and what it tells of the factor.

use std::{fmt, sync::Arc};

use super::{Factor, Options, Ordering, Supernode};
use crate::{
    Bsr, Device, Pattern, Result, Scalar,
    error::require,
    multifrontal::{self, Symbolic, cpu, cuda, entries::StoredTriangle},
    schur::Split,
};

/// The work on a pattern. It does not depend on the values, their type, the device or the number of threads.
///
/// Clones share it, also among threads.
#[derive(Clone)]
pub struct Analysis(Arc<Plan>);

struct Plan {
    pattern: Pattern,
    stored_triangle: StoredTriangle,
    options: Options,
    symbolic: Arc<Symbolic>,
}

impl Analysis {
    /// Analyzes a square pattern: the lower triangle, the upper or both. The diagonal counts as present.
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        let (n, columns) = pattern.shape();
        require!(n == columns, "a Cholesky factorization needs a square matrix, not {n} × {columns}");
        options.check()?;
        Self::of(pattern, options.clone(), Symbolic::new(pattern, &options.symbolic, &options.last)?)
    }

    /// For a factorization that stops before a Schur complement. Its solves are those with the interior, and leave zeros in the border.
    pub(crate) fn bordered(
        pattern: &Pattern,
        split: &Split,
        options: &multifrontal::Options,
    ) -> Result<Self> {
        let symbolic = Symbolic::bordered(pattern, &split.interior, &split.border, options)?;
        Self::of(pattern, Options { symbolic: options.clone(), ..Options::default() }, symbolic)
    }

    fn of(pattern: &Pattern, options: Options, symbolic: Symbolic) -> Result<Self> {
        let stored_triangle = StoredTriangle::of(pattern.fetched()?, options.layout);
        Ok(Self(Arc::new(Plan {
            pattern: pattern.clone(),
            stored_triangle,
            options,
            symbolic: Arc::new(symbolic),
        })))
    }

    /// Factors a matrix of the analyzed pattern, on its device.
    pub fn factor<T: Scalar>(&self, a: &Bsr<T>) -> Result<Factor<T>> {
        let mut factor = Factor::allocate(self, a.device())?;
        factor.refactor(a).map(|()| factor)
    }

    /// The analyzed pattern.
    pub fn pattern(&self) -> &Pattern {
        &self.0.pattern
    }

    /// The ordering that was used, which is never [`Ordering::Auto`].
    pub fn ordering(&self) -> &Ordering {
        &self.0.symbolic.ordering
    }

    /// The permutation `p`: row `k` of the factor belongs to row `p[k]` of the matrix. A natural or a given one is kept exactly.
    pub fn permutation(&self) -> &[u32] {
        self.0.symbolic.permutation()
    }

    /// The entries of `L`, with the diagonal and without the zeros that supernodes store.
    pub fn factor_nnz(&self) -> u64 {
        self.0.symbolic.entries
    }

    /// The sum of the squares of the entries in each column of `L`, which is about the real flops of a factorization.
    pub fn factor_flops(&self) -> f64 {
        self.0.symbolic.flops
    }

    /// About the bytes that a [`Factor`] takes on a device, beside the matrix: the panels, the updates that wait, and the indices.
    pub fn memory<T: Scalar>(&self, device: &Device) -> Result<usize> {
        let Plan { pattern, stored_triangle, options, symbolic } = &*self.0;
        let kept = if options.is_updatable { size_of::<T>() * pattern.nnz() } else { 0 };
        if device.gpu().is_some() {
            let diagonal = size_of::<T::Real>() * pattern.shape().0;
            return Ok(cuda::memory::<T>(symbolic)?.saturating_add(diagonal + kept));
        }
        let in_triangle = pattern.nnz() / if stored_triangle.is_whole() { 2 } else { 1 };
        Ok(cpu::memory::<T>(symbolic, in_triangle)?.saturating_add(kept))
    }

    /// The supernodes, each right after its descendants.
    pub fn supernodes(&self) -> impl ExactSizeIterator<Item = Supernode<'_>> {
        self.0.symbolic.supernodes.iter()
    }

    pub(crate) fn symbolic(&self) -> &Arc<Symbolic> {
        &self.0.symbolic
    }

    pub(crate) fn stored_triangle(&self) -> StoredTriangle {
        self.0.stored_triangle
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Analysis({} entries by {} of {:?})", self.factor_nnz(), self.ordering(), self.pattern())
    }
}
