//! A model's field, given observations `y = H x + noise` whose noise has the diagonal covariance `R`.
//!
//! The anomalies `x − μ` have the density `exp(−½ ‖Aᵀ(x − μ) − b‖²)`, with `Aᵀ = [Tᵀ; R^(−½) H]` and `b = [0; R^(−½) (y − Hμ)]`. Its peak is the mean.
//! With white noise added to `b`, its peak is a draw.

use std::fmt;

use super::{
    Model, Observed,
    conditional::{Conditional, FIELDS_AT_ONCE, Terms, of_rows, rows_of, softened},
    evidence::Evidence,
    kalman::{self, Kalman},
};
use crate::{
    Bsr, Csr, Dense, Device, Layout, Progress, Result, Vector, device::host, matrix::indices::indices_where,
    random,
};

/// The distribution of a field given one or more sets of values, which differ in their means alone. Results are on the host.
///
/// At a site that the model [leaves out](Model::unobserved), they are NaN.
pub struct Posterior {
    prior_means: Vec<f64>,
    means: Vec<f64>,
    evidence: Evidence,
    terms: Terms,
    conditional: Conditional,
    kalman: Option<Kalman>,
    progress: Progress,
}

impl Posterior {
    pub(super) fn new(
        model: &Model,
        observed: Observed,
        values: &Dense<f64>,
        noise_variances: &[f64],
        progress: &Progress,
    ) -> Result<Self> {
        let (prior_means, sites) = (model.means.to_vec()?, model.analysis.num_sites());
        let columns = Csr::new(model.analysis.transposed_pattern().to(&Device::cpu())?, softened(model)?)?;
        let mut precisions = host::zeros::<f64>(sites)?;
        for (&site, weight) in columns.pattern().columns().iter().zip(columns.values().as_slice()?) {
            precisions[site as usize] += weight * weight;
        }
        let evidence = Evidence::new(observed, values, noise_variances, &prior_means, &precisions)?;
        let Evidence { h, noise_variances, exact, sparse, dense, .. } = &evidence;
        let rows_of_h = |listed: &[usize]| {
            of_rows((listed.len(), sites), {
                let row = rows_of(h)?;
                move |k| row(listed[k])
            })
        };

        progress.report("factoring", 0.0, format_args!("the posterior's precision"))?;
        let mut whitened = Bsr::from(rows_of_h(sparse)?);
        let scales = host::tabulate(sparse.len(), |k| noise_variances[sparse[k]].sqrt().recip())?;
        whitened.scale(Some(&scales.into()), None)?;
        let (of_prior, of_observation) = (rows_of(&columns)?, rows_of(&whitened)?);
        let term = |k: usize| if k < sites { of_prior(k) } else { of_observation(k - sites) };
        let terms = Terms::new(&of_rows((sites + sparse.len(), sites), term)?, model.device())?;
        let mut is_free = host::tabulate(sites, |site| !prior_means[site].is_nan())?;
        exact.iter().for_each(|&(_, site, _)| is_free[site] = false);
        let mut conditional = Conditional::new(&terms, indices_where(sites, |site| is_free[site])?)?;

        let update = || {
            let variances = Vec::from_iter(dense.iter().map(|&k| noise_variances[k]));
            Kalman::new(rows_of_h(dense)?, &variances, &mut conditional)
                .map_err(|error| kalman::blame(error, dense))
        };
        let kalman = (!dense.is_empty()).then(update).transpose()?;
        let mut posterior = Self {
            prior_means,
            means: Vec::new(),
            evidence,
            terms,
            conditional,
            kalman,
            progress: progress.clone(),
        };
        posterior.means = posterior.peaks(values.shape().0, "updating", |_, _| 0.0)?;
        Ok(posterior)
    }

    /// The mean for each set of values, in a row.
    pub fn mean(&self) -> Dense<'_, f64> {
        let shape = (self.evidence.innovations.len(), self.prior_means.len());
        Dense::new(shape, Layout::RowMajor, Vector::from(&self.means[..])).expect("each set has a mean")
    }

    /// The exact standard deviation of each site, from a selected inverse.
    pub fn deviations(&mut self) -> Result<Vec<f64>> {
        let mut variances = self.conditional.variances()?;
        self.kalman.iter().for_each(|kalman| kalman.reduce(&mut variances));
        let means = &self.prior_means;
        let mut deviations =
            host::tabulate(means.len(), |site| if means[site].is_nan() { f64::NAN } else { 0.0 })?;
        for (&site, variance) in self.conditional.free.iter().zip(variances) {
            deviations[site as usize] = variance.sqrt();
        }
        Ok(deviations)
    }

    /// So many independent draws for each set. Row `draw × sets + set` has one. A seed gives the same first rows whatever the count, up to rounding.
    pub fn sample(&mut self, count: usize, seed: u64) -> Result<Dense<'static, f64>> {
        let (rows, stream) = (
            count.saturating_mul(self.evidence.innovations.len()),
            self.terms.len() + self.evidence.dense.len(),
        );
        let draws = self.peaks(rows, "sampling", |row, k| random::normal(seed, (row * stream + k) as u64))?;
        Dense::new((rows, self.prior_means.len()), Layout::RowMajor, draws)
    }

    /// So many fields, which take the sets in turn. `noise(field, k)` is added to entry `k` of `b`, which goes on with the Kalman update's.
    fn peaks(
        &mut self,
        count: usize,
        task: &str,
        noise: impl Fn(usize, usize) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        let (Evidence { innovations, noise_variances, exact, sparse, dense, .. }, sites) =
            (&self.evidence, self.prior_means.len());
        let (innovation, terms) =
            (|field: usize, k: usize| innovations[field % innovations.len()][k], self.terms.len());
        let mut peaks = host::room(count.saturating_mul(sites))?;
        for first in (0..count).step_by(FIELDS_AT_ONCE) {
            self.progress.report(task, first as f64 / count as f64, format_args!("{first} fields"))?;
            let (mut fields, mut targets) = (Vec::new(), Vec::new());
            for field in first..count.min(first + FIELDS_AT_ONCE) {
                let mut anomalies = host::zeros(sites)?;
                exact.iter().for_each(|&(k, site, h)| anomalies[site] = innovation(field, k) / h);
                fields.push(anomalies);
                let whitened = |k: usize| innovation(field, k) / noise_variances[k].sqrt();
                let b = |term: usize| term.checked_sub(sites).map_or(0.0, |k| whitened(sparse[k]));
                targets.push(host::tabulate(terms, |term| b(term) + noise(field, term))?);
            }
            self.conditional.minimize(&self.terms, &mut fields, &targets)?;
            for (field, mut anomalies) in (first..).zip(fields) {
                if let Some(kalman) = &self.kalman {
                    let y = |(k, term): (&usize, usize)| {
                        innovation(field, *k) + noise_variances[*k].sqrt() * noise(field, term)
                    };
                    kalman.update(
                        &self.conditional.free,
                        &mut anomalies,
                        &Vec::from_iter(dense.iter().zip(terms..).map(y)),
                    )?;
                }
                Vector::from(&anomalies[..]).check_finite("the posterior")?;
                peaks.extend(anomalies.iter().zip(&self.prior_means).map(|(anomaly, mean)| mean + anomaly));
            }
        }
        Ok(peaks)
    }
}

impl fmt::Debug for Posterior {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sets, sites) = self.mean().shape();
        write!(f, "Posterior({sites} sites, {sets} sets, on {})", self.conditional.factor.device())
    }
}
