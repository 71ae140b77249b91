use std::fmt;

use super::Method;
use crate::{Error, Result};

/// Why a solve stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The true residual met the tolerance.
    Converged,
    /// The iterations ran out.
    MaxIterations,
    /// The recurrence divided by zero or diverged, and restarting did not help.
    Breakdown,
    /// A whole cycle left the true residual as it was. Often the tolerance is below what rounding allows.
    Stagnation,
    /// Conjugate gradients found `(r, M⁻¹r)` with both signs.
    IndefinitePreconditioner,
    /// The matrix is singular, and the system seems to have no solution. Only a [`crate::Solver`] finds that out.
    Singular,
}

/// `converged`, `max_iterations`, `breakdown`, `stagnation`, `indefinite_preconditioner` or `singular`.
impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Converged => "converged",
            Self::MaxIterations => "max_iterations",
            Self::Breakdown => "breakdown",
            Self::Stagnation => "stagnation",
            Self::IndefinitePreconditioner => "indefinite_preconditioner",
            Self::Singular => "singular",
        })
    }
}

/// A point of a solve's history.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The iterations so far, which BiCGSTAB counts in halves.
    pub iteration: f64,
    /// `‖b − Ax‖₂`, as the recurrence has it.
    pub residual: f64,
}

/// How a solve went.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "the solve may not have converged"]
pub struct Report {
    /// The method that ran.
    pub method: Method,
    /// Why it stopped.
    pub stop: Stop,
    /// The iterations, which BiCGSTAB counts in halves.
    pub iterations: f64,
    /// How often the method started again from the true residual.
    pub restarts: usize,
    /// How often the recurrence broke down.
    pub breakdowns: usize,
    /// `‖b‖₂`.
    pub rhs_norm: f64,
    /// The residual at or below which the solve counts as converged.
    pub tolerance: f64,
    /// `‖b − Ax‖₂ / ‖b‖₂`, computed from the `x` that was returned. It is 0 if `b` is.
    pub relative_residual: f64,
    /// The residual of the starting guess, and after each step.
    pub history: Vec<Step>,
}

impl Report {
    /// Whether the true residual met the tolerance.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }

    /// Multiplies each norm in it by `unit`.
    pub(crate) fn rescale(&mut self, unit: f64) {
        self.rhs_norm *= unit;
        self.tolerance *= unit;
        self.history.iter_mut().for_each(|step| step.residual *= unit);
    }

    /// Returns [`Error::NotConverged`] unless the solve converged.
    pub fn check(&self) -> Result<()> {
        match self.converged() {
            true => Ok(()),
            false => Err(Error::NotConverged {
                row: None,
                reason: self.to_string(),
                relative_residual: self.relative_residual,
                is_singular: false,
            }),
        }
    }
}

/// A sentence, such as `bicgstab converged in 27.5 iterations`.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outcome = match self.stop {
            Stop::Converged => "converged in",
            Stop::MaxIterations => "reached the limit of",
            Stop::Breakdown if self.restarts > 0 => "broke down, also when restarted, after",
            Stop::Breakdown => "broke down after",
            Stop::Stagnation | Stop::Singular => "stagnated after",
            Stop::IndefinitePreconditioner => "found its preconditioner indefinite after",
        };
        write!(
            f,
            "{} {outcome} {} iteration{}",
            self.method,
            self.iterations,
            if self.iterations == 1.0 { "" } else { "s" }
        )
    }
}
