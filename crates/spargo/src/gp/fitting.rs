//! From a field to a model.

use super::{
    Field, LEAST_NUGGET, Model, Summary,
    model::{Fitted, Form},
    scoring::{Iterate, Scoring},
    small::Square,
    start::start,
};
use crate::{Error, Result, device::host, error::require};

/// A fit ends when a step promises less log-likelihood than this. The parameters are then within about a thousandth of a standard error.
const TOLERANCE: f64 = 1e-6;

/// This is enough to tell whether the order suits the ranges.
const ROUGH_TOLERANCE: f64 = 0.1;

/// The sites are ordered anew while some range is off its assumed proportion to another by this factor, but only so many times.
const MOST_DISTORTION: f64 = 1.5;
const MOST_REORDERINGS: usize = 4;

/// A nugget that is held at its least must stay below this fraction of the values' variance, or it is no longer the one that was fixed.
const MOST_HIDDEN_NOISE: f64 = 1e-3;

pub(super) fn fit(first: &Field) -> Result<Model> {
    let (options, mut iterations) = (&first.data.options, 0);
    let mut minimize = |field: &Field, x: Vec<f64>, tolerance: f64| {
        let scoring = Scoring::new(field, 1);
        let ending = scoring.minimize(x, tolerance, options.max_iterations - iterations)?;
        iterations += ending.iterations;
        let parameters = scoring.parameters(&ending.best.x);
        match ending.failure {
            Some(cause) => Err(Error::FitNotConverged {
                reason: format!("{cause}; the last estimates are {parameters}"),
            }),
            None => Ok((ending.best, parameters)),
        }
    };
    // The nearest neighbours tell most if each coordinate is measured in its range (Katzfuss, Guinness and Lawrence, 2022).
    let (mut x, mut reordered) = (start(first)?, None);
    for _ in (0..MOST_REORDERINGS).filter(|_| first.metric.len() > 1 && options.ranges.is_none()) {
        let field = reordered.as_ref().unwrap_or(first);
        let (rough, parameters) = minimize(field, x, ROUGH_TOLERANCE)?;
        x = rough.x;
        if distortion(field, &parameters.ranges) < MOST_DISTORTION {
            break;
        }
        reordered = Some(Field::in_metric(first.data.clone(), parameters.ranges, first.device())?);
    }
    let field = reordered.as_ref().unwrap_or(first);
    let (best, parameters) = minimize(field, x, TOLERANCE)?;

    let hidden_noise = LEAST_NUGGET * parameters.variance - parameters.nugget;
    require!(
        options.variance.is_some() || hidden_noise < MOST_HIDDEN_NOISE * first.data.basis.unit().powi(2),
        "the values are too rough for this smoothness with a nugget of {:e}; leave the nugget to be estimated",
        parameters.nugget
    );
    model(field, &best, iterations)
}

/// The greatest factor by which two ranges are off the proportion that a field's order has assumed.
fn distortion(field: &Field, ranges: &[f64]) -> f64 {
    /// Beyond this many times the shortest range, each in its own radius, a coordinate no longer decides who is a neighbour.
    const IRRELEVANT: f64 = 1e3;
    let proportions = |ranges: &[f64]| {
        let in_radii =
            Vec::from_iter(ranges.iter().zip(&field.data.radii).map(|(range, radius)| range / radius));
        let shortest = in_radii.iter().copied().fold(f64::INFINITY, f64::min);
        in_radii.into_iter().map(move |range| IRRELEVANT.min(range / shortest))
    };
    let ratios =
        || proportions(ranges).zip(proportions(&field.metric)).map(|(found, assumed)| found / assumed);
    ratios().fold(0.0, f64::max) / ratios().fold(f64::INFINITY, f64::min)
}

fn model(field: &Field, best: &Iterate, iterations: usize) -> Result<Model> {
    let (data, scoring, Iterate { x, pass, .. }) = (&*field.data, Scoring::new(field, 1), best);
    let (parameters, mean) = (scoring.parameters(x), data.basis.mean(&pass.coefficients));
    let covariance = Square::new(pass.covariance.n, |i, j| x[0].exp() * pass.covariance[(i, j)]);
    let summary = Summary {
        negative_log_likelihood: pass.likelihood(&parameters, &data.basis)?.negative_log_likelihood,
        iterations,
        missing: data.observations.missing,
        copies: data.observations.copies,
        standard_errors: scoring.standard_errors(best),
        coefficient_standard_errors: data.basis.standard_errors(&covariance),
    };
    let residual = |site: usize| data.values[site] - mean.at(data.regressors(), site);
    let options = &data.options;
    let fitted = Fitted {
        form: Form {
            smoothness: options.smoothness,
            neighbors: options.neighbors,
            trend: options.trend,
            anisotropic: options.anisotropic,
            sphere: options.sphere,
            covariates: data.sites.covariates.width,
            covariate_names: data.sites.covariates.names.clone(),
        },
        coordinates: data.sites.coordinates.select(&field.order)?,
        residuals: host::tabulate(field.order.len(), |rank| residual(field.order[rank] as usize))?,
        permutation: field.permutation()?,
        parameters,
        mean,
        summary,
    };
    Ok(Model::new(fitted, field.device()))
}
