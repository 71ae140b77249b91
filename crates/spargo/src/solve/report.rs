use crate::{
    Error, Result,
    krylov::{self, Stop},
};

/// How a [`Solver`](super::Solver)'s solve went.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "the solve may not have converged"]
pub struct Report {
    pub(super) attempts: Vec<krylov::Report>,
    pub(super) is_direct: bool,
}

impl Report {
    /// A stable solve leaves a relative residual of up to ε times the condition number. Past this, that is nearly 1 / ε.
    pub const USELESS_RESIDUAL: f64 = 1e-2;

    /// Whether the true residual met the tolerance.
    ///
    /// With a Cholesky factor, a residual that rounding keeps from falling further counts too, up to [`Self::USELESS_RESIDUAL`].
    pub fn converged(&self) -> bool {
        self.attempts.last().is_some_and(|last| match last.stop {
            Stop::Converged => true,
            Stop::MaxIterations => false,
            _ => self.is_direct && last.relative_residual <= Self::USELESS_RESIDUAL,
        })
    }

    /// Returns [`Error::NotConverged`] unless the solve converged.
    pub fn check(&self) -> Result<()> {
        if self.converged() {
            return Ok(());
        }
        let reason = self.attempts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; then ");
        Err(Error::NotConverged { reason, relative_residual: self.relative_residual() })
    }

    /// `‖b − Ax‖₂ / ‖b‖₂`, computed from the `x` that was returned. It is 0 if `b` is.
    pub fn relative_residual(&self) -> f64 {
        self.attempts.last().map_or(0.0, |last| last.relative_residual)
    }

    /// The iterations of all attempts together. With a Cholesky factor, each is one solve with it.
    pub fn iterations(&self) -> f64 {
        self.attempts.iter().map(|attempt| attempt.iterations).sum()
    }

    /// The report of each Krylov method that ran, in order.
    pub fn attempts(&self) -> &[krylov::Report] {
        &self.attempts
    }
}
