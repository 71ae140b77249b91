//! The mean of a sample's missing sites `m`, given the others.
//!
//! It minimises `‖Tᵀ (x − μ)‖`, so a step of `−(T_m T_mᵀ)⁻¹ T_m Tᵀ (x − μ)` in `x_m` reaches it from anywhere.

use std::collections::BTreeMap;

use super::{Model, gaps::infinite, model::gram_matrix};
use crate::{
    Csr, Dense, Device, Error, Progress, Real, Result, Vector, cholesky,
    matrix::{
        self,
        indices::{gather, indices_where},
    },
};

/// The second step mends what forming `T_m T_mᵀ` lost to rounding.
const STEPS: usize = 2;

/// A site that its neighbours determine has a huge column, beside which a factorization would lose the others. Scaled down to
/// this many times theirs, it still holds to about 10⁻⁸.
const STIFFEST: f64 = 1e4;

/// Fills a row-major matrix on the host.
pub(super) fn fill<T: Real>(
    model: &Model,
    mut samples: Dense<'static, T>,
    progress: &Progress,
) -> Result<Dense<'static, T>> {
    let weights = || softened(model);
    complete(model, &model.means.to_vec()?, weights, samples.values_mut().as_mut_slice()?, progress)?;
    Ok(samples)
}

/// Fills the gaps of samples that have these means, with these weights for `T`. A site whose mean is NaN is left out.
///
/// Returns `ln det T_m T_mᵀ` for each sample.
pub(super) fn complete<T: Real>(
    model: &Model,
    means: &[f64],
    weights: impl FnOnce() -> Result<Vec<f64>>,
    samples: &mut [T],
    progress: &Progress,
) -> Result<Vec<f64>> {
    let (mut by_gaps, mut log_determinants) =
        (BTreeMap::<_, Vec<_>>::new(), vec![0.0; samples.len() / means.len()]);
    for (row, sample) in samples.chunks_exact_mut(means.len()).enumerate() {
        if let Some(site) = sample.iter().position(|x| x.to_f64().is_infinite()) {
            return Err(infinite(row, site));
        }
        let missing = indices_where(means.len(), |site| sample[site].is_nan() && !means[site].is_nan())?;
        if !missing.is_empty() {
            by_gaps.entry(missing).or_default().push((row, sample));
        }
    }
    if by_gaps.is_empty() {
        return Ok(log_determinants);
    }
    let filler = Filler::new(model, means, weights()?)?;
    let tally = progress.tally("filling", by_gaps.values().map(Vec::len).sum());
    for (missing, group) in by_gaps {
        let (rows, samples): (Vec<_>, _) = group.into_iter().unzip();
        let log_determinant = filler.fill(&missing, samples, || tally.add(1))?;
        rows.into_iter().for_each(|row| log_determinants[row] = log_determinant);
    }
    Ok(log_determinants)
}

struct Filler<'a> {
    means: &'a [f64],
    /// `T` on the host, and `Tᵀ` on the device.
    factor: Csr<'static, f64>,
    transposed: Csr<'static, f64>,
}

impl<'a> Filler<'a> {
    fn new(model: &Model, means: &'a [f64], weights: Vec<f64>) -> Result<Self> {
        let pattern = model.analysis.transposed_pattern();
        Ok(Self {
            means,
            factor: Csr::from_scalar_blocks(
                Csr::new(pattern.to(&Device::cpu())?, &weights[..])?.transpose()?,
            ),
            transposed: Csr::new(pattern.clone(), Vector::from(&weights[..]).to(model.device())?)?,
        })
    }

    /// Fills samples that lack the same sites, and returns `ln det T_m T_mᵀ`.
    fn fill<T: Real>(
        &self,
        missing: &[u32],
        samples: Vec<&mut [T]>,
        mut after_each: impl FnMut() -> Result<()>,
    ) -> Result<f64> {
        let (device, rows, values) =
            (self.transposed.device(), self.factor.pattern().rows(), self.factor.values().as_slice()?);
        let positions = |k: usize| rows.range(missing[k] as usize);
        let own_rows = Csr::from_scalar_blocks(matrix::build(
            (missing.len(), rows.width),
            1,
            |k| positions(k).len(),
            |k, columns, weights| {
                columns.copy_from_slice(&rows.columns[positions(k)]);
                weights.copy_from_slice(&values[positions(k)]);
            },
        )?);
        let precision = gram_matrix(&own_rows)?;

        let undetermined = |row: usize| Error::Undetermined { site: missing[row] as usize };
        let analysis = cholesky::Analysis::new(precision.pattern(), &cholesky::Options::default())?;
        let mut factor = cholesky::Factor::allocate(&analysis, device)?;
        factor.refactor(&precision).map_err(|error| match error {
            Error::NotPositiveDefinite { row, .. } => undetermined(row),
            other => other,
        })?;

        let (own_rows, mut step) = (own_rows.to(device)?, Vector::for_overwrite(missing.len(), device)?);
        for sample in samples {
            let anomaly =
                |(x, mean): (&T, &f64)| if x.is_nan() || mean.is_nan() { 0.0 } else { x.to_f64() - mean };
            let mut anomalies = Vec::from_iter(sample.iter().zip(self.means).map(anomaly));
            for _ in 0..STEPS {
                let white = self.transposed.apply(&Vector::from(&anomalies[..]).to(device)?)?;
                factor.solve_into(&own_rows.apply(&white)?, &mut step)?;
                missing.iter().zip(step.to_vec()?).for_each(|(&site, step)| anomalies[site as usize] -= step);
            }
            for (row, site) in missing.iter().map(|&site| site as usize).enumerate() {
                sample[site] = T::from_f64(self.means[site] + anomalies[site]);
                sample[site].is_finite().then_some(()).ok_or_else(|| undetermined(row))?;
            }
            after_each()?;
        }
        factor.log_determinant()
    }
}

/// The weights, with no singular site's column more than [`STIFFEST`] times the diagonal of a neighbour that it leans on.
fn softened(model: &Model) -> Result<Vec<f64>> {
    let (columns, mut weights) = (model.analysis.columns.rows(), model.weights.to_vec()?);
    let mut diagonals = gather(&weights, &model.analysis.columns.diagonals.to_vec()?)?;
    for &site in
        model.analysis.permutation().iter().filter(|site| model.singular().binary_search(site).is_ok())
    {
        let (site, entries) = (site as usize, columns.range(site as usize));
        let ratio = |k: usize| weights[k].abs() / diagonals[columns.columns[k] as usize];
        let stiffness = entries.clone().map(ratio).fold(1.0, f64::max);
        weights[entries].iter_mut().for_each(|weight| *weight /= f64::max(1.0, stiffness / STIFFEST));
        // A copy of a copy is measured against the original.
        diagonals[site] /= stiffness;
    }
    Ok(weights)
}
