use super::Ordering;
use crate::{Layout, Progress, Result, Scalar, error::require, matrix::symmetry, multifrontal};

/// Refinement that has not converged by then never will.
const MAX_REFINEMENT_STEPS: usize = 100;

/// The choices for an [`Analysis`](super::Analysis) and its factors.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) symbolic: multifrontal::Options,
    pub(crate) last: Vec<u32>,
    pub(crate) layout: Layout,
    pub(crate) refinement: usize,
    pub(crate) regularize: bool,
    pub(crate) symmetry_tolerance: Option<f64>,
    pub(crate) is_updatable: bool,
    /// For LU, which has these options too.
    pub(crate) peels_singletons: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            symbolic: multifrontal::Options::default(),
            last: Vec::new(),
            layout: Layout::RowMajor,
            refinement: 0,
            regularize: false,
            symmetry_tolerance: None,
            is_updatable: false,
            peels_singletons: true,
        }
    }
}

impl Options {
    /// Sets the ordering.
    #[must_use]
    pub fn ordering(mut self, ordering: Ordering) -> Self {
        self.symbolic.ordering = ordering;
        self
    }

    /// Has these unknowns eliminated last, in this order. The factor then ends with that of their Schur complement.
    #[must_use]
    pub fn last(self, last: Vec<u32>) -> Self {
        Self { last, ..self }
    }

    /// Sets the seed of the dissection, which is 0 by default. Another gives another permutation, about as good.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.symbolic.seed = seed;
        self
    }

    /// Sets whether supernodes may store a few zeros, so that there are fewer and larger ones. By default they may.
    #[must_use]
    pub fn relax(mut self, relax: bool) -> Self {
        self.symbolic.relax = relax;
        self
    }

    /// Sets whether the pattern's rows are the matrix's rows, as by default, or its columns. That matters only for complex values.
    #[must_use]
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets the steps of iterative refinement in each whole solve, from 0, the default, to 100. With any, a factor keeps a copy of its matrix.
    #[must_use]
    pub fn refine(self, steps: usize) -> Self {
        Self { refinement: steps, ..self }
    }

    /// Sets whether a matrix that is singular to working precision gets a factor all the same, with its lost pivots lifted.
    #[must_use]
    pub fn regularize(self, regularize: bool) -> Self {
        Self { regularize, ..self }
    }

    /// Sets whether a factor keeps a copy of its matrix's values, which [`update`](super::Factor::update) and `downdate` need.
    #[must_use]
    pub fn updatable(self, is_updatable: bool) -> Self {
        Self { is_updatable, ..self }
    }

    /// Sets how far mirrored entries may differ, as a fraction of the smaller of their diagonal entries. It is √ε by default.
    #[must_use]
    pub fn symmetry_tolerance(self, tolerance: f64) -> Self {
        Self { symmetry_tolerance: Some(tolerance), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (tolerance, steps) = (self.tolerance::<f64>(), self.refinement);
        require!(
            (0.0..1.0).contains(&tolerance),
            "the symmetry tolerance must be from 0 to under 1, not {tolerance}"
        );
        require!(
            steps <= MAX_REFINEMENT_STEPS,
            "{steps} steps of refinement are past the limit of {MAX_REFINEMENT_STEPS}"
        );
        Ok(())
    }

    pub(crate) fn tolerance<T: Scalar>(&self) -> f64 {
        self.symmetry_tolerance.unwrap_or_else(symmetry::rounding::<T>)
    }

    /// Sets the callback that follows the dissection and a factorization on the CPU, and can cancel them. Any thread may call it.
    #[must_use]
    pub fn progress(mut self, progress: Progress) -> Self {
        self.symbolic.progress = progress;
        self
    }
}
