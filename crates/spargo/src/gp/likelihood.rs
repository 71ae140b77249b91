//! From the sums of a pass to the likelihood.
//!
//! With `S = Σ z₀ z₀ᵀ`, and `γ` the combination of the data's columns that is the residual, the negative log-likelihood at the variance σ² is
//!
//! ```text
//! (n/2) ln 2πσ² − Σ ln w_own + γᵀSγ / 2σ².
//! ```
//!
//! Generalised least squares gives the best `γ`. At that minimum, a change of `γ` adds nothing to the gradient.

use std::f64::consts::TAU;

use super::{
    Parameters,
    engine::Sums,
    small::{Square, dot},
    trend::Basis,
};
use crate::{Result, error::require};

/// How likely the values are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Likelihood {
    /// The total, with the constant ½ ln 2π of each value.
    pub negative_log_likelihood: f64,
    /// Those of the best trend: the constant, the coordinates and the covariates.
    pub coefficients: Vec<f64>,
    /// If they were asked for.
    pub derivatives: Option<Derivatives>,
}

/// These are by the logarithms of the variance, of each range and of the nugget, in that order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derivatives {
    /// That of the negative log-likelihood.
    pub gradient: Vec<f64>,
    /// The expectation of its Hessian, row after row.
    pub fisher_information: Vec<f64>,
}

/// Its variances are in the square of the basis's unit.
pub(super) struct Pass {
    blocks: f64,
    layout: Sums,
    sums: Vec<f64>,
    /// Those of the last column on the others, and their covariance at a variance of 1.
    pub coefficients: Vec<f64>,
    pub covariance: Square,
}

impl Pass {
    pub fn new(blocks: usize, layout: Sums, sums: Vec<f64>) -> Self {
        let p = layout.columns - 1;
        let product = |i: usize, j: usize| sums[layout.products(0) + i * layout.columns + j];
        // Among some of the blocks, a covariate may be missed. It then gets no coefficient.
        let (covariance, _) = Square::new(p, product).inverse_on(0..p);
        let coefficients = covariance.apply(&Vec::from_iter((0..p).map(|i| product(i, p))));
        Self { blocks: blocks as f64, layout, sums, coefficients, covariance }
    }

    /// `γᵀ (Σ zⱼ z₀ᵀ) γ`.
    fn quadratic_form(&self, j: usize) -> f64 {
        let columns = self.layout.columns;
        let residual = Vec::from_iter(self.coefficients.iter().map(|it| -it).chain([1.0]));
        let products = Square::new(columns, |i, k| self.sums[self.layout.products(j) + i * columns + k]);
        dot(&residual, &products.apply(&residual))
    }

    pub fn best_variance(&self) -> f64 {
        self.quadratic_form(0) / self.blocks
    }

    /// The negative log-likelihood of the basis's last column.
    pub fn value(&self, variance: f64) -> f64 {
        self.blocks / 2.0 * ((TAU * variance).ln() + self.best_variance() / variance)
            - self.sums[Sums::LOG_DIAGONAL]
    }

    /// Its gradient and the Fisher information, by the logarithms of the variance, of the ranges and of the nugget *ratio*.
    pub fn derivatives(&self, variance: f64) -> (Vec<f64>, Square) {
        let (layout, trace) = (self.layout, |j: usize| self.sums[self.layout.trace(j - 1)]);
        let slope = |j: usize| match j {
            0 => self.blocks / 2.0 * (1.0 - self.best_variance() / variance),
            _ => trace(j) + self.quadratic_form(j) / variance,
        };
        let information = Square::new(1 + layout.parameters, |j, k| match (j.max(k), j.min(k)) {
            (0, _) => self.blocks / 2.0,
            (j, 0) => trace(j),
            (j, k) => self.sums[layout.information(j - 1, k - 1)],
        });
        ((0..=layout.parameters).map(slope).collect(), information)
    }

    /// That of the values in their own unit.
    pub fn likelihood(&self, parameters: &Parameters, basis: &Basis) -> Result<Likelihood> {
        let variance = parameters.variance / basis.unit().powi(2);
        let negative_log_likelihood = self.value(variance) + self.blocks * basis.unit().ln();
        require!(negative_log_likelihood.is_finite(), "the likelihood overflows at {parameters:?}");
        let derivatives = (self.layout.parameters > 0).then(|| {
            // ln ratio = ln nugget − ln variance, unless the ratio is held at its least.
            let ((gradient, information), last) = (self.derivatives(variance), self.layout.parameters);
            let follows = f64::from(parameters.nugget / parameters.variance >= super::LEAST_NUGGET);
            let transposed_jacobian = Square::new(last + 1, |new, old| match (new, old == last) {
                (0, true) => -follows,
                (_, true) => follows * f64::from(new == old),
                (_, false) => f64::from(new == old),
            });
            Derivatives {
                gradient: transposed_jacobian.apply(&gradient),
                fisher_information: transposed_jacobian.congruence(&information).entries,
            }
        });
        Ok(Likelihood {
            negative_log_likelihood,
            coefficients: basis.mean(&self.coefficients).coefficients(),
            derivatives,
        })
    }
}
