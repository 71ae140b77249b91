//! Whether an answer may be wrong although it has met the tolerance.
//!
//! A residual does not see an error along an eigenvalue that is far below the others, such as the level of a good conductor inside a
//! poor one. A factorization would have got that right, so an iteration that `auto` ran in its place estimates its error in two ways.
//!
//! 1. `M⁻¹ r` is about the error, as far as the preconditioner resembles the matrix. A hierarchy does so throughout if it was built
//!    for this very matrix, has gained many digits quickly, and has lost no pivot on its coarsest level but those of a null space.
//! 2. Any other preconditioner is tried on a [probe](super::singular), once for each matrix. That is a solve with a known answer. Its
//!    largest ratio of error to residual is the *growth*, by which every later residual is multiplied.

use super::{Finding, Goal, Iteration, Route, Rung, balanced, ratio};
use crate::{
    Complex64, Result, Scalar, Vector,
    krylov::Method,
    ranks::Ranks,
    solve::{
        conditioning::has_constant_null_vector,
        rule::{MOST_ERROR, STABLE_ROUNDINGS},
    },
};

/// The relative error may seem to be this many times the tolerance, if that leaves three digits.
const ERROR_SLACK: f64 = 1e3;

/// A watched method that has converged may take this many times as long to show that its answer is right.
const PROOF_SOLVES: usize = 4;

/// A correction aims this many times lower than the estimate requires.
const MARGIN: f64 = 10.0;

/// A quick hierarchy has reduced the residual to this fraction, and by at least the second factor in the average iteration.
const QUICK_REDUCTION: f64 = 1e-6;
const QUICK_RATE: f64 = 0.7;

/// The same for an iteration of BiCGSTAB, which has two cycles. The coarse levels of an unsymmetric matrix can miss a mode, which costs only a few iterations more.
const QUICK_RATE_UNSYMMETRIC: f64 = 0.3;

/// A larger growth may come from a few small eigenvalues, along which a solution can lie much more than a random vector does.
const HARMLESS_GROWTH: f64 = 100.0;

impl<T: Scalar> Iteration<'_, '_, T> {
    /// Whether the error of `x`, which has just been measured, seems small. If not, one correction may make it so.
    pub(super) fn secure(&mut self, route: Route, x: &mut Vector<T>) -> Result<bool> {
        let measures = self.outcome.measures;
        if measures.residual.plain == 0.0 {
            return Ok(true);
        }
        let limit = self.tools.options.krylov.max_iterations;
        self.tools.max_iterations = limit.min(PROOF_SOLVES.saturating_mul(self.tools.max_iterations));
        let growth = if self.is_faithful(route)? { 0.0 } else { self.growth(route)? };
        let excess = self.error_excess(route, x, growth)?;
        if excess <= 1.0 {
            return Ok(true);
        }
        let rtol = 1.0 / (MARGIN * excess);
        if rtol * measures.residual.scaled > STABLE_ROUNDINGS * self.rule.epsilon * measures.magnitude.scaled
        {
            let weights = balanced(&self.residuals.weights, measures.magnitude)?;
            let goal =
                Goal { weights: Some(&weights), rtol, atol: 0.0, max_iterations: self.iterations_left() };
            let (d, _) = self.correction(route, goal)?;
            let measures = self.add(x, &d)?;
            return Ok(self.rule.is_met(&measures) && self.error_excess(route, x, growth)? <= 1.0);
        }
        Ok(false)
    }

    /// Whether the route has a hierarchy that resembles the matrix throughout.
    fn is_faithful(&self, route: Route) -> Result<bool> {
        let multilevel = &self.tools.ladder.multilevel;
        let is_fresh = matches!(route.rung, Rung::Multilevel(_)) && !multilevel.is_reused();
        let is_quick = self.outcome.attempts.first().is_some_and(|attempt| {
            let reduction = attempt.relative_residual * attempt.rhs_norm / attempt.history[0].residual;
            let rate = if attempt.method == Method::Cg { QUICK_RATE } else { QUICK_RATE_UNSYMMETRIC };
            reduction <= QUICK_REDUCTION.min(rate.powf(attempt.iterations))
        });
        match multilevel.summary().filter(|_| is_fresh && is_quick) {
            None => Ok(false),
            Some((summary, _)) if summary.dropped_pivots == 0 => Ok(true),
            // A domain that floats loses a pivot for each mode. Any other may belong to a region behind a barrier, whose level is not free.
            Some((summary, _)) => {
                Ok(summary.dropped_pivots <= summary.modes
                    && has_constant_null_vector(self.block.a, self.rule)?)
            }
        }
    }

    /// It is infinite if the probe leaves the matrix in doubt. A constant null vector does not, since it is no accident of rounding.
    fn growth(&mut self, route: Route) -> Result<f64> {
        if let Some((_, growth)) = self.tools.ladder.growth.filter(|&(rung, _)| rung == route.rung) {
            return Ok(growth);
        }
        let growth = match self.probe(route)? {
            Finding::Regular { growth } => growth,
            Finding::Singular { null, growth } if is_constant(&null.to_vec()?, self.block.a.ranks())? => {
                growth
            }
            _ => f64::INFINITY,
        };
        self.tools.ladder.growth = Some((route.rung, growth));
        Ok(growth)
    }

    /// How many times too large the error seems.
    fn error_excess(&mut self, route: Route, x: &Vector<T>, growth: f64) -> Result<f64> {
        let (block, measures) = (&self.block, self.outcome.measures);
        let tolerance = ratio(self.rule.tolerances(&measures).plain, measures.rhs.plain);
        let allowed = (ERROR_SLACK * tolerance).min(MOST_ERROR / MARGIN).max(MARGIN * tolerance);

        let mut correction = Vector::zeros(x.len(), x.device())?;
        if let Some(m) = self.tools.ladder.get(route.rung) {
            block.a.ranks().agree()?;
            m.apply_into(&self.residuals.values, &mut correction)?;
        }
        let backward_error = ratio(measures.residual.scaled, measures.magnitude.scaled);
        let likely = ratio(block.norms(&correction)?[0], block.norms(x)?[0]).max(growth * backward_error);
        let worst = if growth > HARMLESS_GROWTH { self.condition(growth) * backward_error } else { 0.0 };
        Ok((likely / allowed).max(worst / MOST_ERROR.max(allowed)))
    }
}

/// To two digits.
fn is_constant<T: Scalar>(v: &[T], ranks: &Ranks) -> Result<bool> {
    let own_sum: Complex64 = v.iter().map(|value| value.widen()).sum();
    let mean = ranks.gather(&[own_sum])?.into_iter().sum::<Complex64>() / ranks.total(v.len())? as f64;
    ranks.all(v.iter().all(|value| (value.widen() - mean).norm() <= MOST_ERROR * mean.norm()))
}
