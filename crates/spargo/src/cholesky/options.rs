use crate::{Layout, Progress, Result, Scalar, error::require, matrix::symmetry, names::named};

/// Refinement that has not converged by then never will.
const MAX_REFINEMENT_STEPS: usize = 100;

/// How the rows and columns are permuted before the factorization.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// Dissection, unless AMD is quick to try and saves a tenth of the flops.
    #[default]
    Auto,
    /// Nested dissection, on all threads. It is the best for meshes.
    Dissection,
    /// Approximate minimum degree, on one thread. It can be better for small problems and for networks.
    Amd,
    /// The matrix's own order.
    Natural,
    /// Row `p[k]` of the matrix is eliminated as the `k`-th.
    Given(Vec<u32>),
}
named!(Ordering, "ordering", Auto = "auto", Dissection = "dissection", Amd = "amd", Natural = "natural"; Given = "given");

/// The choices for an [`Analysis`](super::Analysis) and its factors.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) ordering: Ordering,
    pub(crate) seed: u64,
    pub(crate) relax: bool,
    pub(crate) layout: Layout,
    pub(crate) refinement: usize,
    pub(crate) regularize: bool,
    pub(crate) symmetry_tolerance: Option<f64>,
    pub(crate) progress: Progress,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ordering: Ordering::Auto,
            seed: 0,
            relax: true,
            layout: Layout::RowMajor,
            refinement: 0,
            regularize: false,
            symmetry_tolerance: None,
            progress: Progress::default(),
        }
    }
}

impl Options {
    /// Sets the ordering.
    #[must_use]
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering, ..self }
    }

    /// Sets the seed of the dissection, which is 0 by default. Another gives another permutation, about as good.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets whether supernodes may store a few zeros, so that there are fewer and larger ones. By default they may.
    #[must_use]
    pub fn relax(self, relax: bool) -> Self {
        Self { relax, ..self }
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

    /// Sets how far mirrored entries may differ, as a share of the smaller of their diagonal entries. It is √ε by default.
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
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }
}
