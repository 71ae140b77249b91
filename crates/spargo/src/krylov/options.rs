use crate::{Progress, Result, Scalar, error::require, names::named, scalar::is_single};

/// A Krylov method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Conjugate gradients, for a Hermitian positive definite matrix.
    Cg,
    /// BiCGSTAB, for any matrix. An iteration has two half steps, each with a product and a preconditioning.
    BiCgStab,
    /// Restarted GMRES, for any matrix. Its residual never grows, but it keeps a vector for each iteration.
    Gmres,
    /// Flexible GMRES, whose preconditioner may change from one iteration to the next. It keeps two vectors for each.
    Fgmres,
}
named!(Method, "method", Cg = "cg", BiCgStab = "bicgstab", Gmres = "gmres", Fgmres = "fgmres");

impl Method {
    pub(super) fn steps_per_iteration(self) -> usize {
        if self == Self::BiCgStab { 2 } else { 1 }
    }
}

/// The longest cycle of GMRES. Its cost grows with the square of the length.
const MAX_RESTART: usize = 10_000;

/// When a solve stops. It has converged once `‖b − Ax‖₂ ≤ max(rtol ‖b‖₂, atol)`.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) rtol: Option<f64>,
    pub(crate) atol: f64,
    pub(crate) max_iterations: usize,
    pub(crate) restart: usize,
    pub(crate) progress: Progress,
}

impl Default for Options {
    fn default() -> Self {
        Self { rtol: None, atol: 0.0, max_iterations: 10_000, restart: 30, progress: Progress::default() }
    }
}

impl Options {
    /// Sets the tolerance relative to `‖b‖₂`. The default is 1e-8 in double precision, and 1e-4 in single.
    #[must_use]
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol: Some(rtol), ..self }
    }

    /// Sets the absolute tolerance. The default is 0.
    #[must_use]
    pub fn atol(self, atol: f64) -> Self {
        Self { atol, ..self }
    }

    /// Sets the most iterations, over all restarts. The default is 10,000.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Sets the iterations after which GMRES restarts, up to 10,000. The default is 30.
    #[must_use]
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// Sets the callback that follows the iteration, and can cancel it.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    pub(crate) fn relative_tolerance<T: Scalar>(&self) -> f64 {
        self.rtol.unwrap_or(if is_single::<T>() { 1e-4 } else { 1e-8 })
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, tolerance) in [("rtol", self.rtol.unwrap_or_default()), ("atol", self.atol)] {
            require!(
                tolerance.is_finite() && tolerance >= 0.0,
                "{name} must be finite and not negative, not {tolerance:?}"
            );
        }
        require!(
            (1..=MAX_RESTART).contains(&self.restart),
            "restart must be from 1 to {MAX_RESTART}, not {}",
            self.restart
        );
        Ok(())
    }
}
