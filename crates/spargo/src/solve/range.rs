//! Right-hand sides near the ends of their type's range.
//!
//! A residual is many digits smaller than `b`, and a product in a solve can be many larger. So a tiny or a huge column is multiplied by a
//! power of two `s`, which is exact, and `A y = s b` is solved. Only the last step, `x = y / s`, can then underflow or overflow.

use super::{
    block::Block,
    rule::{MOST_ERROR, Rule, Verdict, ratio},
};
use crate::{
    Result, Scalar, Vector,
    krylov::Stop,
    matrix::{Columns, Measures, Residuals},
    scalar::{is_single, reciprocal_power_of_two},
};

/// The power of two `s` for each column of a block.
pub(super) struct Scaling {
    pub factors: Vec<f64>,
}

impl Scaling {
    /// For columns of these norms, if any leaves too little room at either end of the range. It is scaled no further than
    /// it must be, since its small entries need room too.
    pub fn of<T: Scalar>(norms: &[f64]) -> Option<Self> {
        let largest = 2f64.powi(if is_single::<T>() { 60 } else { 900 });
        let factor = |&norm: &f64| match norm {
            0.0 => 1.0,
            _ => reciprocal_power_of_two(norm.min(f64::MAX) / norm.clamp(largest.recip(), largest)),
        };
        norms
            .iter()
            .any(|norm| factor(norm) != 1.0)
            .then(|| Self { factors: norms.iter().map(factor).collect() })
    }

    /// `v ← s v`.
    pub fn apply<T: Scalar>(&self, columns: Columns, v: &mut Vector<T>) -> Result<()> {
        columns.scale_columns(v, &self.factors)
    }

    /// `v ← v / s`.
    pub fn undo<T: Scalar>(&self, columns: Columns, v: &mut Vector<T>) -> Result<()> {
        columns.scale_columns(v, &Vec::from_iter(self.factors.iter().map(|factor| factor.recip())))
    }

    /// An absolute tolerance for the scaled block, which is no looser for any column than this one was.
    pub fn tolerance(&self, atol: f64) -> f64 {
        (atol * self.factors.iter().copied().fold(f64::INFINITY, f64::min)).min(f64::MAX)
    }

    /// Rounds the scaled solutions `y` as [`undo`](Self::undo) will, and revises the verdicts for what that loses.
    ///
    /// A solution that is out of range is a failure, with two exceptions. One is a residual that itself underflows, as when a field decays to
    /// zero. The other is a derivative, for which zeros and infinities are the usual signs of that.
    pub fn round<T: Scalar>(
        &self,
        block: &Block<T>,
        y: &mut Vector<T>,
        rule: Rule,
        is_derivative: bool,
        verdicts: &mut [(Verdict, Measures)],
    ) -> Result<()> {
        let Block { a, columns, b } = *block;
        let norms = block.norms(y)?;
        self.undo(columns, y)?;
        self.apply(columns, y)?;
        let rounded = Residuals::new(columns, y.device())?.compute(a, y, Some(b))?;

        let least_normal = if is_single::<T>() { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        for (k, (verdict, measures)) in verdicts.iter_mut().enumerate() {
            // The norm of a scaled column whose entries are all at the edge of underflow. Below that edge, numbers are ε times it apart.
            let underflow = least_normal * self.factors[k] * (a.global_shape().0 as f64).sqrt();
            let rounding_error = ratio(T::EPSILON * underflow, norms[k]);
            let residual = rounded[k].residual.plain;
            let error = match *verdict {
                Verdict::Failed(_) => continue,
                _ if is_derivative && !residual.is_finite() => continue,
                Verdict::Met if rule.is_met(&rounded[k]) => None,
                Verdict::Met => Some(rounding_error),
                Verdict::Estimated(error) => Some(error + rounding_error),
            };
            *measures = rounded[k];
            if let Some(error) = error {
                let has_digits = residual.is_finite() && error <= MOST_ERROR;
                *verdict = match has_digits || residual <= underflow || is_derivative {
                    true => Verdict::Estimated(error.min(1.0)),
                    false => Verdict::Failed(Stop::Stagnation),
                };
            }
        }
        Ok(())
    }
}
