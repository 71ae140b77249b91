//! From a field to a model.

use super::{
    Field, Model, Summary,
    model::{Fitted, Form},
    scoring::{Iterate, Scoring},
    small::Square,
};
use crate::{Result, device::host};

/// The sites are ordered anew while some range is off its assumed proportion to another by this factor, but only so many times.
const MOST_DISTORTION: f64 = 1.5;
const MOST_REORDERINGS: usize = 4;

pub(super) fn fit(first: &Field) -> Result<Model> {
    let (mut reordered, mut iterations) = (None, 0);
    let scoring = Scoring::new(first);
    let mut best = scoring.minimize(scoring.start()?, &mut iterations)?;
    // The nearest neighbours tell most if each coordinate is measured in its range (Katzfuss, Guinness and Lawrence, 2022).
    for _ in 0..MOST_REORDERINGS {
        let (ranges, metric) =
            (scoring.parameters(&best.x).ranges, &reordered.as_ref().unwrap_or(first).metric);
        let ratios = || ranges.iter().zip(metric).map(|(range, assumed)| range / assumed);
        if ratios().fold(0.0, f64::max) < MOST_DISTORTION * ratios().fold(f64::INFINITY, f64::min) {
            break;
        }
        let field = reordered.insert(Field::in_metric(first.data.clone(), ranges, first.device())?);
        best = Scoring::new(field).minimize(best.x, &mut iterations)?;
    }
    model(reordered.as_ref().unwrap_or(first), &best, iterations)
}

fn model(field: &Field, best: &Iterate, iterations: usize) -> Result<Model> {
    let (data, scoring, Iterate { x, pass, .. }) = (&*field.data, Scoring::new(field), best);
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
