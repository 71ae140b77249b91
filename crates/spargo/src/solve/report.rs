use crate::{
    Error, Result,
    krylov::{self, Stop},
};

/// A stable solve leaves a relative residual of up to ε times the condition number. Past this, that is nearly 1 / ε.
pub const USELESS_RESIDUAL: f64 = 1e-2;

/// How a [`Solver`](super::Solver)'s solve went.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "the solve may not have converged"]
pub struct Report {
    /// The iterations of all attempts together. With a Cholesky factor, each is one solve with it.
    pub iterations: f64,
    /// `‖b − Ax‖₂ / ‖b‖₂`, computed from the `x` that was returned. It is 0 if `b` is.
    pub relative_residual: f64,
    /// The report of each Krylov method that ran, in order.
    pub attempts: Vec<krylov::Report>,
    is_direct: bool,
}

impl Report {
    /// Whether the true residual met the tolerance.
    ///
    /// With a Cholesky factor, a residual that rounding keeps from falling further counts too, up to 0.01.
    pub fn converged(&self) -> bool {
        self.attempts.last().is_some_and(|last| match last.stop {
            Stop::Converged => true,
            Stop::MaxIterations => false,
            _ => self.is_direct && last.relative_residual <= USELESS_RESIDUAL,
        })
    }

    /// Returns [`Error::NotConverged`] unless the solve converged.
    pub fn check(&self) -> Result<()> {
        if self.converged() {
            return Ok(());
        }
        let reason = self.attempts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; then ");
        Err(Error::NotConverged { reason, relative_residual: self.relative_residual })
    }

    pub(super) fn new(is_direct: bool) -> Self {
        Self { iterations: 0.0, relative_residual: 0.0, attempts: Vec::new(), is_direct }
    }

    pub(super) fn push(&mut self, attempt: krylov::Report) {
        self.iterations += attempt.iterations;
        self.relative_residual = attempt.relative_residual;
        self.attempts.push(attempt);
    }
}
