use super::NearNullSpace;
use crate::{Progress, Result, error::require, names::named};

/// The roots of a longer polynomial, taken one by one, would amplify rounding errors.
const MOST_SWEEPS: usize = 8;

/// How the coarse levels are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Coarsening {
    /// Aggregation for a system of equations or with a near-null space, and otherwise classical.
    #[default]
    Auto,
    /// Some unknowns are kept, and the others are interpolated from those at most two strong couplings away. It ignores blocks.
    Classical,
    /// Neighbouring nodes form aggregates, each of which represents the near-null space exactly.
    Aggregation,
}
named!(Coarsening, "coarsening", Auto = "auto", Classical = "classical", Aggregation = "aggregation");

/// What removes the oscillating part of an error on each level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Smoother {
    /// ℓ1-Jacobi under classical coarsening, and Chebyshev under aggregation.
    #[default]
    Auto,
    /// Jacobi's method, with each row's 1-norm in place of its diagonal entry (Baker, Falgout, Kolev and Yang, 2011).
    L1Jacobi,
    /// The same steps, with lengths that make a Chebyshev polynomial (Adams, Brezina, Hu and Tuminaro, 2003). It needs a nearly symmetric matrix.
    Chebyshev,
    /// [DILU](crate::ilu::Kind::Dilu), which is strong where convection dominates.
    Dilu,
}
named!(Smoother, "smoother", Auto = "auto", L1Jacobi = "l1-jacobi", Chebyshev = "chebyshev", Dilu = "dilu");

/// The choices for a [`Hierarchy`](super::Hierarchy). The defaults need no tuning.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) coarsening: Coarsening,
    pub(crate) smoother: Smoother,
    pub(crate) sweeps: Option<usize>,
    pub(crate) strength: Option<f64>,
    pub(crate) near_null_space: Option<NearNullSpace>,
    pub(crate) progress: Progress,
}

impl Options {
    /// Sets how the coarse levels are made.
    #[must_use]
    pub fn coarsening(self, coarsening: Coarsening) -> Self {
        Self { coarsening, ..self }
    }

    /// Sets the smoother.
    #[must_use]
    pub fn smoother(self, smoother: Smoother) -> Self {
        Self { smoother, ..self }
    }

    /// Sets the smoother's steps before and after each coarse correction, from 1 to 8. Chebyshev takes 2 by default, and the others 1.
    #[must_use]
    pub fn sweeps(self, sweeps: usize) -> Self {
        Self { sweeps: Some(sweeps), ..self }
    }

    /// Sets the fraction of a row's strongest coupling from which a coupling counts as strong. The default is 0.12.
    #[must_use]
    pub fn strength(self, strength: f64) -> Self {
        Self { strength: Some(strength), ..self }
    }

    /// Sets the vectors that the matrix maps to nearly zero. By default each unknown of a node has its constant.
    #[must_use]
    pub fn near_null_space(self, near_null_space: NearNullSpace) -> Self {
        Self { near_null_space: Some(near_null_space), ..self }
    }

    /// Sets the callback that follows the setup, and can cancel it.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (sweeps, strength) = (self.sweeps.unwrap_or(1), self.strength.unwrap_or(0.0));
        require!((1..=MOST_SWEEPS).contains(&sweeps), "sweeps must be from 1 to {MOST_SWEEPS}, not {sweeps}");
        require!((0.0..=1.0).contains(&strength), "strength must be from 0 to 1, not {strength}");
        require!(
            self.coarsening != Coarsening::Classical || self.near_null_space.is_none(),
            "classical coarsening takes no near-null space or coordinates; use aggregation"
        );
        Ok(())
    }
}
