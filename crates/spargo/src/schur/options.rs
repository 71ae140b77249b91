use crate::{Method, Placement, Progress, Result, error::require, multifrontal, ordering::Ordering};

/// The choices for a [`Complement`](super::Complement).
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) method: Method,
    pub(super) device: Placement,
    pub(super) symbolic: multifrontal::Options,
}

impl Options {
    /// Sets the factorization of the block that is eliminated: `Cholesky`, `Ldl` or `Lu`. For the first two, one triangle may stand for the whole.
    ///
    /// By default it is the first of those that suits the matrix as it is stored.
    #[must_use]
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets where the work runs. By default that is where the first matrix is.
    #[must_use]
    pub fn device(self, device: Placement) -> Self {
        Self { device, ..self }
    }

    /// Sets the ordering of the unknowns that are eliminated. It cannot be a given one.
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

    /// Sets the callback that follows the dissection and a factorization on the CPU, and can cancel them. Any thread may call it.
    #[must_use]
    pub fn progress(mut self, progress: Progress) -> Self {
        self.symbolic.progress = progress;
        self
    }

    pub(super) fn chooses_method(&self) -> bool {
        matches!(self.method, Method::Auto | Method::Direct)
    }

    pub(super) fn check(&self) -> Result<()> {
        require!(
            !matches!(self.method, Method::Iterative | Method::Krylov(_)),
            "a Schur complement needs a factorization, not the method {}; use auto, cholesky, ldl or lu",
            self.method
        );
        require!(
            !matches!(self.symbolic.ordering, Ordering::Given(_)),
            "a Schur complement takes no permutation; permute the matrix, and use the natural ordering"
        );
        Ok(())
    }
}
