//! Fisher scoring, within a trust region.
//!
//! The unknowns are the logarithms of the variance, of the ranges and of the nugget ratio. The variance is in the square of the
//! basis's unit, and each range is in units of its coordinates' radius. So no unit of the user's changes a step.

use super::{
    Field, LEAST_NUGGET, Parameters,
    curvature::Curvature,
    likelihood::Pass,
    small::{Square, dot},
};
use crate::{Progress, Result};

/// If the steps run out, or none gains what it promises because of rounding, a promise below this still counts as success.
const NEGLIGIBLE: f64 = 0.05;

/// The bounds of the trust region's radius.
const LONGEST_STEP: f64 = 3.0;
const SHORTEST_STEP: f64 = 1e-6;

/// Beyond these bounds on a range or on the nugget ratio, the likelihood no longer changes.
const RANGES: [f64; 2] = [1e-14, 1e8];
const MOST_NUGGET: f64 = 1e8;

pub(super) struct Iterate {
    pub x: Vec<f64>,
    pub pass: Pass,
    pub value: f64,
}

/// Where a search has ended.
pub(super) struct Ending {
    pub best: Iterate,
    /// Each is one pass.
    pub iterations: usize,
    /// Why that is no minimum, if it is none.
    pub failure: Option<String>,
}

pub(super) struct Scoring<'a> {
    field: &'a Field,
    /// The likelihood is that of every `stride`-th block.
    stride: usize,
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
    pub fn new(field: &'a Field, stride: usize) -> Self {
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
        Self {
            field,
            stride,
            units,
            bounds,
            nugget,
            is_profiled: options.variance.is_none() && nugget.is_none(),
        }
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

    /// The likelihood at the nearest point within the bounds.
    pub fn evaluate(&self, mut x: Vec<f64>, differentiates: bool, progress: &Progress) -> Result<Iterate> {
        x.iter_mut().zip(&self.bounds).for_each(|(x, &[low, high])| *x = x.clamp(low, high));
        let pass = self.field.pass(
            &self.ranges(&x),
            self.nugget_ratio(&x),
            differentiates,
            self.stride,
            progress,
        )?;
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

    /// Minimises the negative log-likelihood from `x`, until a step promises to lower it by less than `tolerance`.
    pub fn minimize(&self, x: Vec<f64>, tolerance: f64, most_iterations: usize) -> Result<Ending> {
        let progress = &self.field.data.options.progress;
        let mut best = self.evaluate(x, true, &progress.as_stage("fitting", 0.0, "starting".into()))?;
        let (mut iterations, mut radius, mut curvature) = (0, LONGEST_STEP / 2.0, Curvature::default());
        loop {
            let (gradient, information) = self.derivatives(&best);
            let promise = self.promise(&best.x, &gradient, &information);
            let overflows = !(best.value + dot(&gradient, &gradient)).is_finite();
            if overflows || promise < tolerance || radius < SHORTEST_STEP || iterations == most_iterations {
                let failure = if overflows {
                    Some("the likelihood overflows".into())
                } else if promise < tolerance.max(NEGLIGIBLE) {
                    None
                } else if radius < SHORTEST_STEP {
                    Some("rounding hides the likelihood's slope; take a lower smoothness, or fix a larger nugget".into())
                } else {
                    Some(format!(
                        "the log-likelihood can still rise by {promise:.2e} when max_iterations is reached"
                    ))
                };
                return Ok(Ending { best, iterations, failure });
            }
            iterations += 1;
            // The promise falls by a few digits in each step, from about the number of sites.
            let fraction =
                1.0 - (promise / tolerance).ln() / (self.field.order.len() as f64 / tolerance).ln();
            let progress = progress.as_stage("fitting", fraction, format!("{promise:.1e} left to gain"));
            progress.report("fitting", fraction, format_args!(""))?;

            // The step minimises a quadratic model within the trust region.
            let hessian = curvature.hessian(information, &gradient);
            let reach = |i: usize| if i == 0 && self.is_profiled { f64::INFINITY } else { radius };
            let step = hessian.minimize_within(&gradient, &self.room(&best.x, |i| [reach(i); 2]));
            let trial =
                self.evaluate(best.x.iter().zip(&step).map(|(x, step)| x + step).collect(), true, &progress)?;

            let agreement = (best.value - trial.value) / gain(&gradient, &hessian, &step);
            let length = step[usize::from(self.is_profiled)..]
                .iter()
                .fold(0.0, |longest, step| step.abs().max(longest));
            radius = match agreement {
                0.75.. => radius.max(2.0 * length).min(LONGEST_STEP),
                0.1.. => radius,
                _ => length / 4.0,
            };
            // A step that is refused still tells the curvature.
            let change =
                |new: &[f64], old: &[f64]| Vec::from_iter(new.iter().zip(old).map(|(new, old)| new - old));
            curvature.learn(
                hessian,
                change(&trial.x, &best.x),
                change(&self.derivatives(&trial).0, &gradient),
            );
            if trial.value < best.value {
                best = trial;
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
            ..0.0 if i == self.last() => [1.0, (-x[i]).exp()],
            ..0.0 => [1.0; 2],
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
