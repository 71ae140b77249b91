//! The one rule for success.
//!
//! `‖b − Ax‖ / ‖b‖` sees only the heaviest rows, so a second test divides each row by its largest entry. An answer that passes both
//! has *met the tolerance*. One that does not is still returned if rounding alone is to blame, and refinement shows two correct digits.
//! If the factorization has cast *doubt* on the matrix, by finding it ill-conditioned, every answer must show those digits.

use crate::{
    Scalar,
    krylov::{self, Stop},
    matrix::{Measures, Norms},
};

/// The scaled residual may be this many times the tolerance. On real Jacobians it stays within that of the plain one, which so decides.
const SCALED_SLACK: f64 = 100.0;

/// A stable method leaves a residual of at most about so many ε of `|A||x| + |b|`.
pub(super) const STABLE_ROUNDINGS: f64 = 8.0;

/// A Krylov method can stall at this many.
pub(super) const KRYLOV_ROUNDINGS: f64 = 1000.0;

/// The largest relative error of an answer that misses the tolerance.
pub(crate) const MOST_ERROR: f64 = 1e-2;

/// What is to be done with an answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Met,
    /// It is returned with this estimate of `‖x − x_true‖ / ‖x‖`.
    Estimated(f64),
    Failed(Stop),
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub rtol: f64,
    atol: f64,
    pub epsilon: f64,
}

impl Rule {
    pub fn new<T: Scalar>(options: &krylov::Options) -> Self {
        Self { rtol: options.relative_tolerance::<T>(), atol: options.atol, epsilon: T::EPSILON }
    }

    pub fn atol(self) -> f64 {
        self.atol
    }

    /// The residuals that were asked for. With the rows scaled, `atol` counts as the same fraction of `b`.
    pub fn tolerances(self, Measures { rhs, .. }: &Measures) -> Norms {
        let relative = self.rtol.max(self.atol / rhs.plain);
        Norms { plain: (self.rtol * rhs.plain).max(self.atol), scaled: (relative * rhs.scaled).max(0.0) }
    }

    /// How many times too large the residual is, in the test that it does worse in. It is NaN if the residual is.
    pub fn excess(self, measures: &Measures) -> f64 {
        let (residual, allowed) = (measures.residual, self.tolerances(measures));
        let (plain, scaled) =
            (ratio(residual.plain, allowed.plain), ratio(residual.scaled, SCALED_SLACK * allowed.scaled));
        if scaled <= plain { plain } else { scaled }
    }

    pub fn is_met(self, measures: &Measures) -> bool {
        self.excess(measures) <= 1.0
    }

    /// Whether the plain and the scaled residual are each within so many roundings of `|A||x| + |b|`.
    pub fn are_rounding(self, Measures { residual, magnitude, .. }: &Measures, roundings: f64) -> [bool; 2] {
        [(residual.plain, magnitude.plain), (residual.scaled, magnitude.scaled)].map(
            |(residual, magnitude)| residual.is_finite() && residual <= roundings * self.epsilon * magnitude,
        )
    }

    /// Whether each test is passed, or missed by no more than so many roundings.
    pub fn is_limited_by_rounding(self, measures: &Measures, roundings: f64) -> bool {
        let (residual, allowed) = (measures.residual, self.tolerances(measures));
        let [plain, scaled] = self.are_rounding(measures, roundings);
        (plain || residual.plain <= allowed.plain)
            && (scaled || residual.scaled <= SCALED_SLACK * allowed.scaled)
    }

    /// The verdict on an answer that may be returned, given what refinement has shown of its error.
    pub fn accept(
        self,
        measures: &Measures,
        error_estimate: Option<f64>,
        is_in_doubt: bool,
    ) -> Option<Verdict> {
        let small_error = error_estimate.filter(|&error| error <= MOST_ERROR);
        if self.is_met(measures) {
            let is_exact = measures.residual.plain == 0.0;
            return (!is_in_doubt || is_exact || small_error.is_some()).then_some(Verdict::Met);
        }
        small_error
            .filter(|_| self.is_limited_by_rounding(measures, STABLE_ROUNDINGS))
            .map(Verdict::Estimated)
    }
}

/// `a / b`, where 0 / 0 is 0.
pub(super) fn ratio(a: f64, b: f64) -> f64 {
    if a == 0.0 { 0.0 } else { a / b }
}
