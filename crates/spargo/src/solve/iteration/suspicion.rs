//! Whether an answer may be wrong although it has met the tolerance.
//!
//! A residual does not see an error along an eigenvalue that is far below the others, such as the level of a good conductor inside a
//! poor one. A factorization would have got that right, so an iteration that `auto` ran in its place looks for such an error.
//!
//! 1. `M⁻¹ r` is about the error, as far as the preconditioner resembles the matrix. Multigrid that converges quickly does so throughout.
//! 2. Any other preconditioner of a Hermitian matrix has a *trial*, once for each matrix: a solve whose answer is known. Its error
//!    over its residual is the *growth*, by which every later residual is multiplied.

use super::{Goal, Iteration, Route, Rung, balanced, ratio};
use crate::{Result, Scalar, Vector, krylov::Method, matrix::Residuals};

/// The relative error may seem to be this many times the tolerance.
const ERROR_SLACK: f64 = 1e3;

/// Multigrid is quick if its average iteration leaves at most this fraction of the residual, and so gains 8 digits in about 50.
const QUICK_RATE: f64 = 0.7;

impl<T: Scalar> Iteration<'_, '_, T> {
    /// For an `x` that has just been measured.
    pub(super) fn is_suspect(&mut self, route: Route, x: &Vector<T>) -> Result<bool> {
        let (columns, measures) = (self.block.columns, self.outcome.measures);
        let allowed = ERROR_SLACK * ratio(self.rule.tolerances(&measures).plain, measures.rhs.plain);
        let Some(m) = self.tools.ladder.get(route.rung) else { return Ok(false) };
        let mut correction = Vector::for_overwrite(x.len(), x.device())?;
        m.apply_into(&self.residuals.values, &mut correction)?;
        if columns.norms(&correction)?[0] > allowed * columns.norms(x)?[0] {
            return Ok(true);
        }

        let is_quick = matches!(route.rung, Rung::Multilevel(_))
            && self.outcome.attempts.first().is_some_and(|attempt| {
                attempt.relative_residual * attempt.rhs_norm
                    < QUICK_RATE.powf(attempt.iterations) * attempt.history[0].residual
            });
        let backward_error = ratio(measures.residual.scaled, measures.magnitude.scaled);
        if is_quick || route.method != Method::Cg || backward_error == 0.0 {
            return Ok(false);
        }
        let growth = match self.tools.ladder.growth {
            Some((rung, growth)) if rung == route.rung => growth,
            _ => self.trial(route)?,
        };
        self.tools.ladder.growth = Some((route.rung, growth));
        Ok(growth * backward_error > allowed)
    }

    /// `|A||e| / |A e|` for the error `e` of a solve with a random solution. It is infinite if the solve fails.
    fn trial(&mut self, route: Route) -> Result<f64> {
        let (a, columns, device) = (self.block.a, self.block.columns, self.block.b.device());
        let (mut error, mut residuals) =
            (Vector::noise(columns.rows, 0, device)?, Residuals::new(columns, device)?);
        let magnitude = residuals.compute(a, &error, None)?[0].magnitude;
        let weights = balanced(&residuals.weights, magnitude)?;
        let (rtol, max_iterations) = (self.rule.epsilon.sqrt(), self.tools.max_iterations);
        let goal = Goal { weights: Some(&weights), rtol, atol: 0.0, max_iterations };
        let mut d = Vector::zeros(columns.rows, device)?;
        if !self.tools.run(route, goal, &residuals.values, &mut d)?.converged() {
            return Ok(f64::INFINITY);
        }
        columns.add(&mut error, &d, &[true])?;
        let measures = residuals.compute(a, &error, None)?[0];
        Ok(ratio(measures.magnitude.scaled, measures.residual.scaled))
    }
}
