//! The likelihood of what was observed.
//!
//! With its gaps `m` at their conditional means, a sample has `p(x) = p(x_observed) p(x_m | x_observed)`. The last factor is
//! the peak of a Gaussian with the precision `T_m T_mᵀ`, which is its determinant's root over `(2π)^(|m| / 2)`.

use std::f64::consts::TAU;

use super::{
    Model,
    engine::{Numbers, engine},
    filling,
    samples::{Anomalies, Samples},
};
use crate::{Dense, Error, Layout, Progress, Real, Result, Vector, device::host, error::require};

/// How likely some samples are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Score {
    /// The log-density of what was observed of each sample.
    pub log_likelihoods: Vec<f64>,
    /// The number of values that count: all but the gaps, and those of sites that are left out.
    pub observed: usize,
}

impl Score {
    /// The negative log-density for each value that counts, with the constant ½ ln 2π.
    pub fn mean_negative_log_likelihood(&self) -> Result<f64> {
        require!(self.observed > 0, "the samples have no value at any of the model's sites");
        Ok(self.log_likelihoods.iter().map(|density| -density / self.observed as f64).sum())
    }
}

/// Any `white` gets `(X − μ) T` in columns.
pub(super) fn score<T: Real>(
    model: &Model,
    samples: &Dense<T>,
    mut white: Option<&mut Numbers>,
    progress: &Progress,
) -> Result<Score> {
    let (count, sites) = samples.shape();
    if model.unobserved().is_empty() {
        match losses(model, samples, &model.means, white.as_deref_mut()) {
            Err(Error::NotFinite { .. }) => {}
            losses => {
                let log_likelihoods =
                    losses?.iter().map(|loss| -loss - sites as f64 * TAU.ln() / 2.0).collect();
                return Ok(Score { log_likelihoods, observed: count * sites });
            }
        }
    }

    // The gaps are filled in f64, since a stiff column would magnify their rounding.
    let (rows, means) = (model.rows_on_host(samples)?, model.means.to_vec()?);
    let given = rows.values().as_slice()?;
    let counts = |sample: usize, site: usize| !given[sample * sites + site].is_nan() && !means[site].is_nan();
    let mut values = host::tabulate(given.len(), |k| given[k].to_f64())?;
    let log_determinants =
        filling::complete(model, &means, || model.weights.to_vec(), &mut values, None, progress)?;
    let anomaly = |k: usize| if means[k % sites].is_nan() { 0.0 } else { values[k] - means[k % sites] };
    let anomalies = Vector::from(host::tabulate(values.len(), anomaly)?).moved_to(model.device())?;
    let anomalies = Dense::new((count, sites), Layout::RowMajor, anomalies)?;
    let losses = losses(model, &anomalies, &Vector::zeros(sites, model.device())?, white.as_deref_mut())?;

    if let Some(white) = white {
        let z = white.to_vec()?;
        let observed = |k: usize| if counts(k % count, k / count) { z[k] } else { f64::NAN };
        white.copy_from(&host::tabulate(z.len(), observed)?.into())?;
    }
    let observed = host::tabulate(count, |sample| (0..sites).filter(|&site| counts(sample, site)).count())?;
    let log_likelihood = |k: usize| -losses[k] - (log_determinants[k] + observed[k] as f64 * TAU.ln()) / 2.0;
    Ok(Score { log_likelihoods: (0..count).map(log_likelihood).collect(), observed: observed.iter().sum() })
}

/// `Σ z²/2 − ln d` for each of some complete samples.
fn losses<T: Real>(
    model: &Model,
    samples: &Dense<T>,
    means: &Numbers,
    white: Option<&mut Numbers>,
) -> Result<Vec<f64>> {
    let samples = Samples::new(samples, model.analysis.num_sites(), model.device())?;
    let x = Anomalies { samples: &samples, means: means.view(), center: true, held_out: 0..samples.count };
    let losses = engine(model.device()).whiten(&x, &model.analysis.columns, &model.weights, white)?;
    if losses.iter().all(|loss| loss.is_finite()) { Ok(losses) } else { Err(samples.blame()) }
}
