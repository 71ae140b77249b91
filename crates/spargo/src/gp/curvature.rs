//! The Hessian of a fit's quadratic model.
//!
//! The Fisher information is the Hessian only for a field that follows the model. Alone, it would converge slowly on any other.
//! So it gets a BFGS update from the last step, and a search that still goes on keeps all its updates.

use super::small::{Square, dot};

/// Of each cycle of so many steps, the first so many start from the information.
const CYCLE: usize = 50;
const SCORING_STEPS: usize = 12;

/// One update lowers the curvature along its step to no less than this fraction, which keeps the Hessian definite (Powell's damping).
const LEAST_CURVATURE: f64 = 0.2;

/// What the diagonal gets, both as it is and as a fraction of each entry.
const RIDGE: f64 = 1e-11;

#[derive(Default)]
pub(super) struct Curvature {
    steps: usize,
    /// The last Hessian, its step `s`, and the gradient's change `y` along that.
    last: Option<(Square, Vec<f64>, Vec<f64>)>,
}

impl Curvature {
    pub fn learn(&mut self, hessian: Square, s: Vec<f64>, y: Vec<f64>) {
        self.steps += 1;
        self.last = dot(&y, &y).is_finite().then_some((hessian, s, y));
    }

    pub fn hessian(&self, mut information: Square, gradient: &[f64]) -> Square {
        // Where the likelihood levels off, the logarithm gives it a curvature of about its slope, which the information lacks.
        for i in 1..information.n {
            if gradient[i].abs() > information[(i, i)] {
                information[(i, i)] += gradient[i].abs() / 2.0;
            }
        }
        let mut hessian = match &self.last {
            Some((hessian, s, y)) if self.steps % CYCLE > SCORING_STEPS => bfgs(hessian, s, y),
            Some((_, s, y)) => bfgs(&information, s, y),
            None => information,
        };
        // A range too short to matter has no curvature, and would leave the matrix singular and the other unknowns without a step.
        for i in 0..hessian.n {
            hessian[(i, i)] += RIDGE * (1.0 + hessian[(i, i)].abs());
        }
        hessian
    }
}

fn bfgs(hessian: &Square, s: &[f64], y: &[f64]) -> Square {
    let product = hessian.apply(s);
    let (expected, observed) = (dot(s, &product), dot(s, y));
    if !expected.is_normal() || expected < 0.0 {
        return hessian.clone();
    }
    let weight = match observed < LEAST_CURVATURE * expected {
        true => (1.0 - LEAST_CURVATURE) * expected / (expected - observed),
        false => 1.0,
    };
    let damped =
        Vec::from_iter(y.iter().zip(&product).map(|(y, product)| weight * y + (1.0 - weight) * product));
    let curvature = dot(s, &damped);
    Square::new(hessian.n, |i, j| {
        hessian[(i, j)] - product[i] * product[j] / expected + damped[i] * damped[j] / curvature
    })
}
