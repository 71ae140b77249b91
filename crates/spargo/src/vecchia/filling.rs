//! The mean of a sample's missing sites, given the others.

use std::collections::BTreeMap;

use super::{
    Model,
    conditional::{Conditional, FIELDS_AT_ONCE, Terms, softened},
    gaps::infinite,
};
use crate::{
    Csr, Dense, Device, Error, Progress, Real, Result, device::host, matrix::indices::indices_where,
};

/// Fills a row-major matrix on the host. Any `deviations`, in the same layout, get those of the filled values.
pub(super) fn fill<T: Real>(
    model: &Model,
    mut samples: Dense<'static, T>,
    deviations: Option<&mut [T]>,
    progress: &Progress,
) -> Result<Dense<'static, T>> {
    let weights = || softened(model);
    complete(
        model,
        &model.means.to_vec()?,
        weights,
        samples.values_mut().as_mut_slice()?,
        deviations,
        progress,
    )?;
    Ok(samples)
}

/// Fills the gaps `m` of samples that have these means, with these weights for `T`. A site whose mean is NaN is left out.
///
/// Returns `ln det T_m T_mᵀ` for each sample.
pub(super) fn complete<T: Real>(
    model: &Model,
    means: &[f64],
    weights: impl FnOnce() -> Result<Vec<f64>>,
    samples: &mut [T],
    mut deviations: Option<&mut [T]>,
    progress: &Progress,
) -> Result<Vec<f64>> {
    let (sites, mut by_gaps) = (means.len(), BTreeMap::<_, Vec<_>>::new());
    for (row, sample) in samples.chunks_exact(sites).enumerate() {
        if let Some(site) = sample.iter().position(|x| x.to_f64().is_infinite()) {
            return Err(infinite(row, site));
        }
        let missing = indices_where(sites, |site| sample[site].is_nan() && !means[site].is_nan())?;
        if !missing.is_empty() {
            by_gaps.entry(missing).or_default().push(row);
        }
    }
    let mut log_determinants = vec![0.0; samples.len() / sites];
    if by_gaps.is_empty() {
        return Ok(log_determinants);
    }
    let pattern = model.analysis.transposed_pattern().to(&Device::cpu())?;
    let terms = Terms::new(&Csr::new(pattern, weights()?)?, model.device())?;
    let tally = progress.tally("filling", by_gaps.values().map(Vec::len).sum());
    for (missing, rows) in by_gaps {
        let mut conditional = Conditional::new(&terms, missing)?;
        for rows in rows.chunks(FIELDS_AT_ONCE) {
            let anomaly = |x: T, mean: f64| if x.is_nan() || mean.is_nan() { 0.0 } else { x.to_f64() - mean };
            let anomalies = |&row: &usize| {
                host::tabulate(sites, |site| anomaly(samples[row * sites + site], means[site]))
            };
            let mut fields = rows.iter().map(anomalies).collect::<Result<Vec<_>>>()?;
            conditional.minimize(&terms, &mut fields, &[])?;
            for (&row, field) in rows.iter().zip(fields) {
                for site in conditional.free.iter().map(|&site| site as usize) {
                    let filled = T::from_f64(means[site] + field[site]);
                    samples[row * sites + site] =
                        filled.is_finite().then_some(filled).ok_or(Error::Undetermined { site })?;
                }
            }
            tally.add(rows.len())?;
        }
        if let Some(deviations) = &mut deviations {
            for (variance, &site) in conditional.variances()?.into_iter().zip(&conditional.free) {
                rows.iter()
                    .for_each(|row| deviations[row * sites + site as usize] = T::from_f64(variance.sqrt()));
            }
        }
        let log_determinant = conditional.factor.log_determinant()?;
        rows.into_iter().for_each(|row| log_determinants[row] = log_determinant);
    }
    Ok(log_determinants)
}
