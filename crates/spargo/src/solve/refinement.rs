//! Iterative refinement with residuals in twice the working precision (Demmel et al., 2006).
//!
//! Each step solves `A d = b − A x` and adds `d` to `x`. If the matrix is merely ill-conditioned the corrections shrink, and
//! their size estimates the error. If it is singular they do not.

use super::{
    block::Block,
    rule::{Rule, STABLE_ROUNDINGS, Verdict, ratio},
};
use crate::{
    Result, Scalar, Vector,
    matrix::{Measures, Residuals},
};

/// Corrections that halve at each step have gained nine digits by then.
const MAX_STEPS: usize = 30;

/// A correction within so many ε of `x` is no more than the rounding of `x`.
const NOISE_ROUNDINGS: f64 = 4.0;

/// Where one column stands.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub measures: Measures,
    /// Of `‖x − x_true‖ / ‖x‖`, once the corrections give one.
    pub error_estimate: Option<f64>,
    /// Whether the matrix is so ill-conditioned that even an answer that meets the tolerance needs an estimate.
    is_in_doubt: bool,
    is_active: bool,
    /// Whether it is finished once it meets the tolerance, with each row's residual down to rounding.
    ends_when_stable: bool,
    /// `‖d‖` of the last step, as it is and relative to `‖x‖`.
    correction: f64,
    relative_correction: f64,
}

impl Column {
    pub fn new(measures: Measures, needs_refinement: bool, is_in_doubt: bool) -> Self {
        let unknown = f64::INFINITY;
        Self {
            measures,
            error_estimate: None,
            is_in_doubt,
            is_active: needs_refinement,
            ends_when_stable: false,
            correction: unknown,
            relative_correction: unknown,
        }
    }

    /// A column that is refined only until it is what a stable solve would have given, unless it is in doubt.
    pub fn until_stable(rule: Rule, measures: Measures, is_in_doubt: bool) -> Self {
        let column = Self { ends_when_stable: !is_in_doubt, ..Self::new(measures, true, is_in_doubt) };
        Self { is_active: !column.is_finished(rule), ..column }
    }

    /// The verdict on this column, if it may be returned.
    pub fn verdict(&self, rule: Rule) -> Option<Verdict> {
        rule.accept(&self.measures, self.error_estimate, self.is_in_doubt)
    }

    /// Takes in the next correction, and says whether it should be added.
    fn offer(&mut self, rule: Rule, [correction, size]: [f64; 2], unseen_error: Option<f64>) -> bool {
        let relative = ratio(correction, size);
        let shrinks = correction.is_finite() && correction <= self.correction / 2.0;
        let converges =
            relative <= NOISE_ROUNDINGS * rule.epsilon || (shrinks && self.correction.is_finite());
        // Corrections that go on halving add up to twice the first.
        let estimate = 2.0 * relative + rule.epsilon + unseen_error.unwrap_or(0.0);
        self.error_estimate = (converges || unseen_error.is_some()).then_some(estimate);
        (self.correction, self.relative_correction, self.is_active) = (correction, relative, shrinks);
        shrinks
    }

    /// Where the residual cannot meet the tolerance or says too little, the correction is held to it. Any other column goes on to full accuracy.
    fn is_finished(&self, rule: Rule) -> bool {
        let is_small =
            self.error_estimate.is_some() && self.relative_correction <= rule.rtol.min(rule.epsilon.sqrt());
        let is_stuck =
            !rule.is_met(&self.measures) && rule.is_limited_by_rounding(&self.measures, STABLE_ROUNDINGS);
        let is_stable = self.measures.backward_error <= STABLE_ROUNDINGS * rule.epsilon;
        self.relative_correction <= NOISE_ROUNDINGS * rule.epsilon
            || (self.ends_when_stable && is_stable && rule.is_met(&self.measures))
            || (is_small && (is_stuck || self.is_in_doubt))
    }
}

/// Refines the columns that need it, given the `residuals` of `x`, and returns the number of steps.
///
/// `correct` replaces residuals by corrections. If it solves only to a tolerance, it returns a bound on the relative error that
/// this can hide. Its correction is then trusted, whether it shrinks or not.
pub(super) fn refine<T: Scalar>(
    block @ Block { a, columns: shape, b }: &Block<T>,
    x: &mut Vector<T>,
    residuals: &mut Residuals<T>,
    columns: &mut [Column],
    rule: Rule,
    mut correct: impl FnMut(&mut Vector<T>) -> Result<Option<f64>>,
) -> Result<usize> {
    let mut steps = 0;
    while steps < MAX_STEPS && columns.iter().any(|column| column.is_active) {
        steps += 1;
        let unseen_error = correct(&mut residuals.values)?;
        let norms = block.norms(&residuals.values)?.into_iter().zip(block.norms(x)?);
        let offer = |(column, (correction, size)): (&mut Column, _)| {
            column.is_active && column.offer(rule, [correction, size], unseen_error)
        };
        let chosen = Vec::from_iter(columns.iter_mut().zip(norms).map(offer));
        shape.add(x, &residuals.values, &chosen)?;

        for (column, measures) in columns.iter_mut().zip(residuals.compute(a, x, Some(b))?) {
            column.measures = measures;
            column.is_active &= !column.is_finished(rule);
        }
    }
    Ok(steps)
}
