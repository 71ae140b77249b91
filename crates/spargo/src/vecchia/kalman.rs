//! The Kalman update by a few observations `y = H x + noise`, of a field with the covariance `C`.
//!
//! With `H C Hᵀ + R = L Lᵀ` and `G = L⁻¹ H C`, the mean moves by `Gᵀ L⁻¹ (y − H x)`, and the covariance falls by `GᵀG`.

use rayon::prelude::*;

use super::conditional::{Conditional, rows_of};
use crate::{Csr, Dense, Error, Layout, Result, Vector, dense, device::host, matrix::indices::places_in};

pub(super) struct Kalman {
    /// On the host.
    h: Csr<'static, f64>,
    /// `G` has a column for each free site, and is on the host, column after column. `L` is on the device.
    gains: Vec<f64>,
    factor: dense::Factor<'static, f64>,
}

impl Kalman {
    /// A row that the earlier ones determine is the error [`Error::NotPositiveDefinite`].
    pub fn new(h: Csr<'static, f64>, noise_variances: &[f64], prior: &mut Conditional) -> Result<Self> {
        let (device, (count, sites), len) = (prior.factor.device().clone(), h.shape(), prior.free.len());
        let (row, numbers) = (rows_of(&h)?, places_in(&prior.free, sites)?);
        let free_entries = |k: usize| {
            let entries = row(k).0.iter().map(|&site| numbers[site as usize] as usize).zip(row(k).1);
            entries.filter(|entry| entry.0 < len)
        };

        // C Hᵀ, row after row.
        let mut transposed = host::zeros(len * count)?;
        (0..count).for_each(|k| free_entries(k).for_each(|(i, &entry)| transposed[i * count + k] = entry));
        let mut covariances = Vector::from(transposed).moved_to(&device)?;
        prior.factor.solve_in_place(&mut Dense::new(
            (len, count),
            Layout::RowMajor,
            covariances.view_mut(),
        )?)?;

        // H C Hᵀ + R, and its factor.
        let (on_host, mut spread) = (covariances.to_vec()?, host::zeros::<f64>(count * count)?);
        spread.par_chunks_mut(count).enumerate().for_each(|(k, sums)| {
            for (i, entry) in free_entries(k) {
                sums.iter_mut()
                    .zip(&on_host[i * count..])
                    .for_each(|(sum, covariance)| *sum += entry * covariance);
            }
            sums[k] += noise_variances[k];
        });
        let factor = dense::Factor::new(
            Dense::new((count, count), Layout::RowMajor, spread)?.to(&device)?,
            dense::Triangle::Lower,
        )?;

        factor.solve_forward_in_place(&mut Dense::new(
            (count, len),
            Layout::ColumnMajor,
            covariances.view_mut(),
        )?)?;
        Ok(Self { gains: covariances.into_vec()?, h, factor })
    }

    /// Moves a field's free sites towards these values of `y`.
    pub fn update(&self, free: &[u32], field: &mut [f64], y: &[f64]) -> Result<()> {
        let expected = self.h.apply(&Vector::from(&*field))?.into_vec()?;
        let innovations = Vec::from_iter(y.iter().zip(expected).map(|(y, expected)| y - expected));
        let mut white = Vector::from(innovations).moved_to(self.factor.device())?;
        self.factor.solve_forward_in_place(&mut white.view_mut().into())?;
        let (white, gains) = (white.into_vec()?, &self.gains);
        let step = |i: usize| gains[i * y.len()..].iter().zip(&white).map(|(gain, z)| gain * z).sum::<f64>();
        free.iter()
            .zip(host::tabulate(free.len(), step)?)
            .for_each(|(&site, step)| field[site as usize] += step);
        Ok(())
    }

    /// Lowers the variances of the free sites.
    pub fn reduce(&self, variances: &mut [f64]) {
        variances.par_iter_mut().zip(self.gains.par_chunks(self.h.shape().0)).for_each(
            |(variance, gains)| {
                *variance = f64::max(0.0, *variance - gains.iter().map(|gain| gain * gain).sum::<f64>());
            },
        );
    }
}

/// The error for a Kalman update whose rows are these observations.
pub(super) fn blame(error: Error, observations: &[usize]) -> Error {
    match error {
        Error::NotPositiveDefinite { row, .. } => Error::Invalid(format!(
            "observation {}, counted from 0, has no noise to speak of, and the others already determine it; remove it, or give it a larger noise variance",
            observations[row]
        )),
        other => other,
    }
}
