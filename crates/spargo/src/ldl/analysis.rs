//! The work on a pattern alone.

use std::{fmt, sync::Arc};

use super::{Factor, Options, Ordering, whole::Spreading};
use crate::{Bsr, Pattern, Progress, Result, Scalar, multifrontal::Symbolic};

/// An order of elimination for a pattern, before any values are known. Clones share it, also among threads.
///
/// A [`Factor`] starts its plan from this, and moves the unknowns that need pivoting. Only if that doubles its cost does it order them anew.
#[derive(Clone)]
pub struct Analysis {
    pub(super) options: Options,
    pub(super) spreading: Arc<Spreading>,
    pub(super) symbolic: Arc<Symbolic>,
}

impl Analysis {
    /// Analyzes a square pattern: the lower triangle, the upper or both. The diagonal counts as present.
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        options.check(pattern)?;
        Ok(Self {
            options: options.clone(),
            spreading: Arc::new(Spreading::new(pattern, options.layout)?),
            symbolic: Arc::new(Symbolic::new(pattern, &options.symbolic, &[])?),
        })
    }

    /// Factors a matrix of the analyzed pattern, on its device.
    pub fn factor<T: Scalar>(&self, a: &Bsr<T>) -> Result<Factor<T>> {
        let mut factor = Factor::from_analysis(self, a.device())?;
        factor.refactor(a).map(|()| factor)
    }

    /// The same analysis, whose factors report to another callback.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { options: self.options.progress(progress), ..self }
    }

    /// The analyzed pattern.
    pub fn pattern(&self) -> &Pattern {
        &self.spreading.given
    }

    /// The ordering that was used, which is never [`Ordering::Auto`].
    pub fn ordering(&self) -> &Ordering {
        &self.symbolic.ordering
    }

    /// The order of elimination before any pivoting.
    pub fn permutation(&self) -> &[u32] {
        self.symbolic.permutation()
    }

    /// The entries of `L` before any pivoting, with the diagonal.
    pub fn factor_nnz(&self) -> u64 {
        self.symbolic.entries
    }

    /// The sum of the squares of the entries in each of its columns, which is about the real flops of a factorization.
    pub fn factor_flops(&self) -> f64 {
        self.symbolic.flops
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Analysis({} entries by {} of {:?})", self.factor_nnz(), self.ordering(), self.pattern())
    }
}
