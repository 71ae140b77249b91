//! Whether a method has stalled because the matrix is singular.
//!
//! The probe solves `A v = 0` from a random `v`. That system has a solution whatever the matrix, so a sound method converges on it.
//! If the matrix is regular, `v` then vanishes. If it is singular, a null vector remains.

use super::{Goal, Iteration, Route, balanced};
use crate::{
    Result, Scalar, Vector,
    dense::pivots::{LEAST_COMPONENT, SINGULAR_ROUNDINGS},
    matrix::Residuals,
};

/// Each round gains half of the digits.
const ROUNDS: usize = 6;

/// A probe may take this many iterations, or four times those of the attempt that stalled.
const LEAST_BUDGET: usize = 1000;

/// A round that does not converge has still helped if it leaves at most this fraction of its residual.
const USEFUL_FRACTION: f64 = 0.01;

pub(super) enum Finding {
    Singular,
    Regular,
    /// The method does not solve this system either.
    Unknown,
}

impl<T: Scalar> Iteration<'_, '_, T> {
    pub(super) fn probe(&mut self, route: Route) -> Result<Finding> {
        let (columns, device, epsilon) = (self.block.columns, self.block.b.device(), self.rule.epsilon);
        let budget = LEAST_BUDGET.max(4 * self.outcome.iterations() as usize);
        let end = self.tools.options.krylov.max_iterations.min(self.probing + budget);
        let (mut v, mut residuals) =
            (Vector::noise(columns.rows, 0, device)?, Residuals::new(columns, device)?);
        let mut has_converged = true;
        for _ in 0..ROUNDS {
            if columns.norms(&v)?[0] <= LEAST_COMPONENT {
                return Ok(Finding::Regular);
            }
            let measures = residuals.compute(self.block.a, &v, None)?[0];
            if self.rule.are_rounding(&measures, SINGULAR_ROUNDINGS)[1] {
                return Ok(Finding::Singular);
            }

            let weights = balanced(&residuals.weights, measures.magnitude)?;
            let (rtol, atol) = (epsilon.sqrt(), epsilon * measures.magnitude.scaled);
            let goal = Goal {
                weights: Some(&weights),
                rtol,
                atol,
                max_iterations: end.saturating_sub(self.probing),
            };
            let mut d = Vector::zeros(columns.rows, device)?;
            let round = self.tools.run(route, goal, &residuals.values, &mut d)?;
            self.probing += round.iterations.ceil() as usize;
            has_converged &= round.converged();
            if !round.converged() && round.relative_residual > USEFUL_FRACTION {
                return Ok(Finding::Unknown);
            }
            columns.add(&mut v, &d, &[true])?;
        }
        // Along an empty column, |A||v| vanishes together with A v.
        Ok(if has_converged && columns.norms(&v)?[0] > LEAST_COMPONENT {
            Finding::Singular
        } else {
            Finding::Unknown
        })
    }
}
