//! A fitted Gaussian field.

use std::{f64::consts::TAU, fmt, path::Path};

use super::{
    Analysis,
    engine::engine,
    file, filling, precision,
    regression::Verdict,
    samples::{Anomalies, Samples},
    sampling,
};
use crate::{Csr, Dense, Device, Layout, Progress, Real, Result, Vector, error::require};

/// A Gaussian field with the mean `μ` and the precision matrix `T Tᵀ`, on one device.
///
/// Its methods take and return samples in the rows of a matrix on that device, with the sites in the caller's order. They wait for a GPU.
pub struct Model {
    pub(super) analysis: Analysis,
    pub(super) weights: Vector<'static, f64>,
    pub(super) means: Vector<'static, f64>,
    pub(super) summary: Summary,
}

#[derive(Clone)]
pub(super) struct Summary {
    pub samples: usize,
    pub lambda: f64,
    pub verdict: Verdict,
}

impl Model {
    /// Reads a model that [`save`](Self::save) wrote, onto the host.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref())
    }

    /// Writes the model as an `.npz`, whole or not at all. SciPy's `load_npz` opens it as `T`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), self)
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Self> {
        let (weights, means) = (self.weights.to(device)?, self.means.to(device)?);
        Ok(Self { analysis: self.analysis.to(device)?, weights, means, summary: self.summary.clone() })
    }

    /// The log-density of each sample.
    pub fn log_likelihoods<T: Real>(&self, samples: &Dense<T>) -> Result<Vec<f64>> {
        let constant = self.analysis.num_sites() as f64 * TAU.ln() / 2.0;
        Ok(self.losses(samples, None)?.iter().map(|loss| -loss - constant).collect())
    }

    /// The negative log-density for each sample and site, with the constant ½ ln 2π.
    pub fn mean_negative_log_likelihood<T: Real>(&self, samples: &Dense<T>) -> Result<f64> {
        let values = samples.shape().0 as f64 * self.analysis.num_sites() as f64;
        Ok(self.log_likelihoods(samples)?.iter().map(|density| -density / values).sum())
    }

    /// `(X − μ) T`, which is white noise if the samples follow the model. The result is column-major.
    pub fn whiten<T: Real>(&self, samples: &Dense<T>) -> Result<Dense<'static, f64>> {
        let mut white = Vector::for_overwrite(samples.shape().0 * samples.shape().1, self.device())?;
        self.losses(samples, Some(&mut white))?;
        Dense::new(samples.shape(), Layout::ColumnMajor, white)
    }

    fn losses<T: Real>(&self, samples: &Dense<T>, white: Option<&mut Vector<f64>>) -> Result<Vec<f64>> {
        let samples = Samples::new(samples, self.analysis.num_sites(), self.device())?;
        let x = Anomalies { samples: &samples, means: self.means.view(), held_out: 0..samples.count };
        let losses = engine(self.device()).whiten(&x, &self.analysis.columns, &self.weights, white)?;
        if losses.iter().all(|loss| loss.is_finite()) { Ok(losses) } else { Err(samples.blame()) }
    }

    /// Draws `μ + T⁻ᵀ z` for white noise `z`. A seed gives the same first rows whatever the count, and on either device up to rounding.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Dense<'static, f64>> {
        self.sample_with_progress(count, seed, &Progress::default())
    }

    /// The same, with a callback that can cancel it.
    pub fn sample_with_progress(
        &self,
        count: usize,
        seed: u64,
        progress: &Progress,
    ) -> Result<Dense<'static, f64>> {
        sampling::draw(self, count, seed, progress)
    }

    /// A row-major copy of the samples, in which each NaN is replaced by its mean given the rest of its sample.
    ///
    /// That takes a sparse Cholesky factorization for each distinct set of missing sites.
    pub fn fill<T: Real>(&self, samples: &Dense<T>) -> Result<Dense<'static, T>> {
        self.fill_with_progress(samples, &Progress::default())
    }

    /// The same, with a callback that can cancel it.
    pub fn fill_with_progress<T: Real>(
        &self,
        samples: &Dense<T>,
        progress: &Progress,
    ) -> Result<Dense<'static, T>> {
        samples.device().expect(self.device(), "the array of samples")?;
        super::samples::check_shape(samples.shape(), self.analysis.num_sites())?;
        let filled = match self.device().gpu() {
            Some(_) => samples.to(&Device::cpu())?.to_layout(Layout::RowMajor)?,
            None => samples.to_layout(Layout::RowMajor)?,
        };
        let filled = filling::fill(self, filled, progress)?;
        if self.device().gpu().is_some() { filled.to(self.device()) } else { Ok(filled) }
    }

    /// `T`, on the host.
    pub fn factor(&self) -> Result<Csr<'static, f64>> {
        precision::transpose(self.analysis.columns.rows(), self.weights.to_vec()?)
    }

    /// `Tᵀ`, on the model's device and without a copy. Its arrays are those of `T` in compressed columns.
    pub fn transposed_factor(&self) -> Csr<'_, f64> {
        Csr::new(self.analysis.transposed_pattern().clone(), self.weights.view())
            .expect("the weights fill the pattern")
    }

    /// `T Tᵀ`, on the host.
    pub fn precision(&self) -> Result<Csr<'static, f64>> {
        let (columns, weights) = (self.analysis.columns.rows(), self.weights.to_vec()?);
        precision::among(&self.factor()?, columns, &weights, &Vec::from_iter(0..columns.len() as u32))
    }

    /// `μ`: the training samples' mean, or zeros if they were not centred.
    pub fn mean(&self) -> &Vector<'static, f64> {
        &self.means
    }

    /// The pattern, which can fit other samples.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// The number of training samples.
    pub fn num_samples(&self) -> usize {
        self.summary.samples
    }

    /// What was added to the diagonal of each block.
    pub fn lambda(&self) -> f64 {
        self.summary.lambda
    }

    /// `Σ −M ln d + ½ wᵀ B w` over the columns.
    pub fn objective(&self) -> f64 {
        self.summary.verdict.objective
    }

    /// The sites whose block was found singular: a pivot was lost, so that a neighbour has the weight 0 or the diagonal its upper bound.
    ///
    /// Even where λ makes up for it, this lists a site that is constant, has a neighbour's samples, or has too many neighbours for the samples.
    pub fn singular(&self) -> &[u32] {
        &self.summary.verdict.singular
    }

    /// The sites whose diagonal was held to a bound.
    pub fn clamped(&self) -> &[u32] {
        &self.summary.verdict.clamped
    }

    /// Where the model is.
    pub fn device(&self) -> &Device {
        self.analysis.device()
    }
}

pub(super) fn check_diagonal(analysis: &Analysis, weights: &[f64]) -> Result<()> {
    for (site, k) in analysis.columns.diagonals.to_vec()?.into_iter().enumerate() {
        let diagonal = weights[k as usize];
        require!(diagonal > 0.0, "the factor's diagonal must be positive, but is {diagonal} at site {site}");
    }
    Ok(())
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Model({:?}, from {} samples)", self.analysis, self.num_samples())
    }
}
