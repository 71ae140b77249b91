//! Fisher scoring, within a trust region.
//!
//! The unknowns are the logarithms of the variance, of the ranges and of the nugget ratio. The variance is in the square of the
//! basis's unit, and each range is in units of its coordinates' radius. So no unit of the user's changes a step.

use super::{
    Field, LEAST_NUGGET, Parameters,
    likelihood::Pass,
    small::{Square, dot},
};
use crate::{Error, Progress, Result};

/// The fit ends when a step promises to raise the log-likelihood by less. The parameters are then within about a thousandth of a standard error.
const TOLERANCE: f64 = 1e-6;

/// If no step gains what it promises, rounding has hidden the rest of the way. That is success if the promise was below this.
const ROUNDING_TOLERANCE: f64 = 0.05;

/// The bounds of the trust region's radius.
const LONGEST_STEP: f64 = 3.0;
const SHORTEST_STEP: f64 = 1e-6;

/// Beyond these bounds on a range or on the nugget ratio, the likelihood no longer changes.
const RANGES: [f64; 2] = [1e-14, 1e8];
const MOST_NUGGET: f64 = 1e8;

/// The starting values are chosen on about this many blocks.
const SAMPLED_BLOCKS: usize = 4096;

pub(super) struct Iterate {
    pub x: Vec<f64>,
    pub pass: Pass,
    value: f64,
}

pub(super) struct Scoring<'a> {
    field: &'a Field,
    /// The unit of each range.
    units: &'a [f64],
    /// Those of each unknown. They are equal for one that is not estimated.
    bounds: Vec<[f64; 2]>,
    /// A fixed, positive nugget, which ties the ratio to the variance.
    nugget: Option<f64>,
    /// Whether the variance is set to its best for each correlation, which has a closed form.
    is_profiled: bool,
}

impl<'a> Scoring<'a> {
    pub fn new(field: &'a Field) -> Self {
        let (options, square) = (&field.data.options, field.data.basis.unit().powi(2));
        let nugget = options.nugget.filter(|&nugget| nugget > 0.0).map(|nugget| nugget / square);
        let mut bounds =
            vec![options.variance.map_or([f64::NEG_INFINITY, f64::INFINITY], |it| [(it / square).ln(); 2])];
        let of_range = if options.ranges.is_some() { [0.0; 2] } else { RANGES.map(f64::ln) };
        bounds.extend(vec![of_range; field.metric.len()]);
        bounds.push(
            [LEAST_NUGGET, if options.nugget.is_some() { LEAST_NUGGET } else { MOST_NUGGET }].map(f64::ln),
        );
        let units = options.ranges.as_ref().unwrap_or(&field.data.radii);
        Self { field, units, bounds, nugget, is_profiled: options.variance.is_none() && nugget.is_none() }
    }

    fn last(&self) -> usize {
        self.bounds.len() - 1
    }

    fn ranges(&self, x: &[f64]) -> Vec<f64> {
        self.units.iter().zip(&x[1..]).map(|(unit, x)| unit * x.exp()).collect()
    }

    fn nugget_ratio(&self, x: &[f64]) -> f64 {
        self.nugget.map_or(x[self.last()].exp(), |nugget| nugget / x[0].exp()).max(LEAST_NUGGET)
    }

    /// In the user's units. Those that are fixed are exactly as given.
    pub fn parameters(&self, x: &[f64]) -> Parameters {
        let (options, unit) = (&self.field.data.options, self.field.data.basis.unit());
        let variance = options.variance.unwrap_or(x[0].exp() * unit * unit);
        Parameters {
            variance,
            ranges: self.ranges(x),
            nugget: options.nugget.unwrap_or(variance * self.nugget_ratio(x)),
        }
    }

    fn evaluate(
        &self,
        mut x: Vec<f64>,
        differentiates: bool,
        stride: usize,
        progress: &Progress,
    ) -> Result<Iterate> {
        x.iter_mut().zip(&self.bounds).for_each(|(x, &[low, high])| *x = x.clamp(low, high));
        let pass =
            self.field.pass(&self.ranges(&x), self.nugget_ratio(&x), differentiates, stride, progress)?;
        if self.is_profiled {
            x[0] = pass.best_variance().ln();
        }
        let value = Some(pass.value(x[0].exp())).filter(|value| value.is_finite()).unwrap_or(f64::INFINITY);
        Ok(Iterate { x, pass, value })
    }

    /// The gradient and the Fisher information by the unknowns.
    fn derivatives(&self, at: &Iterate) -> (Vec<f64>, Square) {
        let (gradient, information) = at.pass.derivatives(at.x[0].exp());
        let is_tied = self.nugget.is_some() && self.nugget_ratio(&at.x) > LEAST_NUGGET;
        let transposed_jacobian = Square::new(gradient.len(), |new, old| {
            f64::from(new == old) - f64::from(is_tied && new == 0 && old == self.last())
        });
        (transposed_jacobian.apply(&gradient), transposed_jacobian.congruence(&information))
    }

    /// The best of a grid of ranges and nuggets. A smooth covariance whose range is far too long would take the field for noise, and stay there.
    pub fn start(&self) -> Result<Vec<f64>> {
        const RANGE_FACTOR: f64 = 3.0;
        const NUGGET_RATIOS: [f64; 3] = [1.0, 0.03, 1e-4];
        let (sites, progress) = (self.field.order.len(), &self.field.data.options.progress);
        // The ranges go down to the spacing of the sites, were they along a line.
        let steps =
            if self.bounds[1] == [0.0; 2] { 1 } else { 2 + (sites as f64).log(RANGE_FACTOR) as usize };
        // An odd stride meets all slots of the tree's leaves, which hold their sites by rank.
        let (stride, progress) =
            ((sites / SAMPLED_BLOCKS) | 1, progress.as_stage("fitting", 0.0, "starting".into()));
        let mut best = (f64::INFINITY, vec![0.0; self.bounds.len()]);
        for step in 0..steps {
            for ratio in NUGGET_RATIOS {
                let mut x = vec![(1.0 - step as f64) * RANGE_FACTOR.ln(); self.bounds.len()];
                (x[0], x[self.last()]) = (-ratio.ln_1p(), ratio.ln());
                let trial = self.evaluate(x, false, stride, &progress)?;
                if trial.value < best.0 {
                    best = (trial.value, trial.x);
                }
            }
        }
        Ok(best.1)
    }

    /// Minimises the negative log-likelihood from `x`, and adds to the count of iterations. Each is one pass.
    pub fn minimize(&self, x: Vec<f64>, iterations: &mut usize) -> Result<Iterate> {
        let options = &self.field.data.options;
        let mut current =
            self.evaluate(x, true, 1, &options.progress.as_stage("fitting", 0.0, "starting".into()))?;
        let (mut radius, mut first_promise, mut secant) =
            (LONGEST_STEP / 2.0, None, None::<(Vec<f64>, Vec<f64>)>);
        loop {
            let (gradient, information) = self.derivatives(&current);
            let fails = |cause: String| Error::FitNotConverged {
                reason: format!("{cause}, at {}", self.parameters(&current.x)),
            };
            if !(current.value + dot(&gradient, &gradient)).is_finite() {
                return Err(fails("the likelihood overflows".into()));
            }
            let promise = self.promise(&current.x, &gradient, &information);
            if promise < TOLERANCE || (radius < SHORTEST_STEP && promise < ROUNDING_TOLERANCE) {
                return Ok(current);
            } else if radius < SHORTEST_STEP {
                return Err(fails(
                    "rounding hides the likelihood's slope; take a lower smoothness, or fix a larger nugget"
                        .into(),
                ));
            } else if *iterations >= options.max_iterations {
                return Err(fails(format!(
                    "the log-likelihood can still rise by {promise:.2e} at iteration {iterations}"
                )));
            }
            *iterations += 1;
            let fraction = (*first_promise.get_or_insert(promise) / promise).ln()
                / (first_promise.unwrap_or(promise) / TOLERANCE).ln();
            let progress = options.progress.as_stage("fitting", fraction, format!("iteration {iterations}"));
            progress.report("fitting", fraction, format_args!(""))?;

            // The step minimises a quadratic model within the trust region.
            let hessian =
                secant.as_ref().map_or(information.clone(), |(s, y)| with_secant(&information, s, y));
            let reach = |i: usize| if i == 0 && self.is_profiled { f64::INFINITY } else { radius };
            let step = hessian.minimize_within(&gradient, &self.room(&current.x, |i| [reach(i); 2]));
            let x = current.x.iter().zip(&step).map(|(x, step)| x + step).collect();
            let trial = self.evaluate(x, true, 1, &progress)?;

            let agreement = (current.value - trial.value) / gain(&gradient, &hessian, &step);
            let length = step[usize::from(self.is_profiled)..]
                .iter()
                .fold(0.0, |longest, step| step.abs().max(longest));
            radius = match agreement {
                0.75.. => radius.max(2.0 * length).min(LONGEST_STEP),
                0.1.. => radius,
                _ => length / 4.0,
            };
            if trial.value < current.value {
                let change = |new: &[f64], old: &[f64]| {
                    Vec::from_iter(new.iter().zip(old).map(|(new, old)| new - old))
                };
                // A long step averages the curvature over too much.
                secant = (length < 0.5)
                    .then(|| (change(&trial.x, &current.x), change(&self.derivatives(&trial).0, &gradient)));
                current = trial;
            } else {
                secant = None;
            }
        }
    }

    /// How far each unknown may move from `x`, given how far it may go down and up but for its bounds.
    fn room(&self, x: &[f64], reach: impl Fn(usize) -> [f64; 2]) -> Vec<[f64; 2]> {
        let room = |(i, [low, high]): (usize, &[f64; 2])| {
            [(low - x[i]).max(-reach(i)[0]), (high - x[i]).min(reach(i)[1])]
        };
        self.bounds.iter().enumerate().map(room).collect()
    }

    /// What a step could still gain.
    ///
    /// As a nugget or a range nears 0 or ∞, the likelihood levels off, and one step outwards has nearly all that is left. But the way back is open.
    fn promise(&self, x: &[f64], gradient: &[f64], information: &Square) -> f64 {
        let reach = |i: usize| match x[i] {
            _ if i == 0 && self.is_profiled => [f64::INFINITY; 2],
            ..0.0 => [1.0, 1.0 + (-x[i]).exp_m1().min(if i == self.last() { f64::INFINITY } else { 0.0 })],
            _ => [x[i].exp(), 1.0],
        };
        gain(gradient, information, &information.minimize_within(gradient, &self.room(x, reach)))
    }

    /// From the inverse of the Fisher information. They are 0 for fixed parameters, and infinite for those that the data do not determine.
    pub fn standard_errors(&self, at: &Iterate) -> Parameters {
        let (last, estimates) = (self.last(), self.parameters(&at.x).to_vec());
        let is_estimated = |i: &usize| self.bounds[*i][0] < self.bounds[*i][1];
        let (covariance, dependent) = self.derivatives(at).1.inverse_on((0..=last).filter(is_estimated));
        let error = |i: usize| {
            // ln nugget = ln variance + ln ratio.
            let slopes = Vec::from_iter((0..=last).map(|j| f64::from(j == i || (i == last && j == 0))));
            match is_estimated(&i) {
                true if dependent.is_empty() => {
                    estimates[i] * dot(&slopes, &covariance.apply(&slopes)).max(0.0).sqrt()
                }
                true => f64::INFINITY,
                false => 0.0,
            }
        };
        Parameters::from_slice(&Vec::from_iter((0..=last).map(error)))
    }
}

/// The fall of the quadratic model along a step.
fn gain(gradient: &[f64], hessian: &Square, step: &[f64]) -> f64 {
    -dot(gradient, step) - dot(step, &hessian.apply(step)) / 2.0
}

/// The BFGS update by the last step `s`, along which the gradient has changed by `y`.
///
/// The Fisher information is the Hessian only for a field that follows the model. Alone, it would converge slowly on any other.
fn with_secant(information: &Square, s: &[f64], y: &[f64]) -> Square {
    let product = information.apply(s);
    let (expected, observed) = (dot(s, &product), dot(s, y));
    match expected > 0.0 && observed > 0.01 * expected {
        true => Square::new(information.n, |i, j| {
            information[(i, j)] - product[i] * product[j] / expected + y[i] * y[j] / observed
        }),
        false => information.clone(),
    }
}
