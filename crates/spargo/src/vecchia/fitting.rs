//! From samples and a choice of the ridge to a model.

use super::{
    Analysis, Choice, Model, Options,
    gaps::{
        Gaps,
        imputation::{Imputed, impute},
    },
    model::Summary,
    options::Ridge,
    regression::{Regression, Rule, Verdict},
    samples::{Anomalies, Samples},
};
use crate::{Error, Result, Vector, device::host, names::counted};

pub(super) fn fit(analysis: &Analysis, samples: &Samples, choice: &Choice) -> Result<Model> {
    let (options, ridge) = (&choice.options, choice.ridge());
    let summary = |verdict, unobserved| Summary {
        samples: samples.count,
        lambda: choice.lambda,
        relative_lambda: choice.relative_lambda,
        verdict,
        unobserved,
    };
    let Some(gaps) = &samples.gaps else {
        check_samples_suffice(analysis, samples, ridge, options.center)?;
        let bounds = options.bounds(samples.sites, samples.device())?;
        let [means, squares] = match ridge {
            Ridge::Absolute(_) if !options.center => {
                [Vector::zeros(samples.sites, samples.device())?, Vector::zeros(0, samples.device())?]
            }
            _ => samples.moments(options.center)?,
        };
        let (x, rule) =
            (Anomalies::of_all(samples, &means, options.center), Rule::new(ridge, &squares, &bounds));
        let regression = Regression::new(&x, &analysis.columns, &rule, &options.progress)?;
        let verdict = regression.verdict()?.ok_or_else(|| samples.blame())?;
        return Ok(Model::new(analysis.clone(), regression.weights, means, summary(verdict, Vec::new())));
    };

    let analysis = analysis.thinned(&gaps.records, analysis.neighbors())?;
    check_samples_suffice(&analysis, samples, ridge, options.center)?;
    let Imputed { weights, mut verdict, intercepts, .. } = fit_gaps(&analysis, samples, ridge, options)?;
    let mut weights = weights.into_vec()?;
    let means = means_of(&analysis, &weights, gaps, intercepts.into_vec()?)?;
    leave_out(&gaps.unobserved, &analysis, samples.count, &mut weights, &mut verdict);
    let (weights, means) =
        (Vector::from(weights).moved_to(samples.device())?, means.moved_to(samples.device())?);
    Ok(Model::new(analysis, weights, means, summary(verdict, gaps.unobserved.clone())))
}

/// Runs EM on a survey's samples.
pub(super) fn fit_gaps(
    analysis: &Analysis,
    samples: &Samples,
    ridge: Ridge,
    options: &Options,
) -> Result<Imputed> {
    let ([means, squares], bounds) =
        (samples.moments(options.center)?, options.bounds(samples.sites, samples.device())?);
    let (x, rule) = (Anomalies::of_all(samples, &means, options.center), Rule::new(ridge, &squares, &bounds));
    impute(&x, &analysis.columns, &rule, &options.progress)
}

/// Refuses a column with more entries than its samples have dimensions, unless the ridge makes up for that.
fn check_samples_suffice(analysis: &Analysis, samples: &Samples, ridge: Ridge, center: bool) -> Result<()> {
    let needed = |neighbors: usize| neighbors + 1 + usize::from(center);
    let shortfall = match &samples.gaps {
        None => {
            (samples.count < needed(analysis.neighbors())).then_some((analysis.neighbors(), samples.count))
        }
        Some(gaps) => (0..samples.sites)
            .map(|site| (analysis.columns.rows().range(site).len() - 1, gaps.records.length(site)))
            .find(|&(neighbors, length)| (1..needed(neighbors)).contains(&length)),
    };
    match shortfall {
        Some((neighbors, length)) if ridge.is_lost_in(&samples.squares(center)?) => {
            Err(Error::Invalid(format!(
                "a site has {} for {}, but with so small a lambda it needs {}; take fewer neighbours or a larger lambda, or leave lambda on auto",
                counted(length, "sample"),
                counted(neighbors, "neighbour"),
                needed(neighbors)
            )))
        }
        _ => Ok(()),
    }
}

/// `μ = μ₀ + T⁻ᵀ c`, for the observed means `μ₀` and the columns' intercepts `c`. It is NaN at a site that is left out.
fn means_of(
    analysis: &Analysis,
    weights: &[f64],
    gaps: &Gaps,
    mut shifts: Vec<f64>,
) -> Result<Vector<'static, f64>> {
    let columns = analysis.columns.rows();
    for site in analysis.permutation().iter().map(|&site| site as usize) {
        let (mut rest, mut diagonal) = (shifts[site], 1.0);
        for (&other, &weight) in columns.row(site).iter().zip(&weights[columns.range(site)]) {
            match other as usize {
                other if other == site => diagonal = weight,
                other => rest -= weight * shifts[other],
            }
        }
        shifts[site] = rest / diagonal;
    }
    let observed = gaps.moments[0].to_vec()?;
    let mut means = host::tabulate(shifts.len(), |site| observed[site] + shifts[site])?;
    if !means.iter().all(|mean| mean.is_finite()) {
        return Err(super::sampling::unstable("means"));
    }
    gaps.unobserved.iter().for_each(|&site| means[site as usize] = f64::NAN);
    Ok(means.into())
}

/// Gives these sites the columns of the identity, and takes them out of the verdict. They were fitted as constants.
fn leave_out(
    unobserved: &[u32],
    analysis: &Analysis,
    samples: usize,
    weights: &mut [f64],
    verdict: &mut Verdict,
) {
    for &site in unobserved {
        // Its column has no other entry, since it has no record.
        let diagonal = &mut weights[analysis.columns.rows().range(site as usize).start];
        verdict.objective += samples as f64 * diagonal.ln();
        *diagonal = 1.0;
    }
    for listed in [&mut verdict.singular, &mut verdict.clamped] {
        listed.retain(|site| unobserved.binary_search(site).is_err());
    }
}
