//! A fitted Gaussian field.

use std::{fmt, path::Path, sync::Arc};

use super::{
    Analysis, Axis, Observed, Posterior, Score, file, filling, regression::Verdict, sampling, scoring,
};
use crate::{Csr, Dense, Device, Layout, Progress, Real, Result, Vector, device::host, error::require};

/// A Gaussian field with the mean `μ` and the precision matrix `T Tᵀ`, on one device.
///
/// Its methods take and return samples in the rows of a matrix on that device, with the sites in the caller's order. They wait for a GPU.
pub struct Model {
    pub(super) analysis: Analysis,
    pub(super) weights: Vector<'static, f64>,
    pub(super) means: Vector<'static, f64>,
    pub(super) summary: Summary,
    pub(super) axes: Arc<[Axis]>,
}

#[derive(Clone, Default)]
pub(super) struct Summary {
    pub samples: usize,
    pub lambda: f64,
    pub relative_lambda: Option<f64>,
    pub verdict: Verdict,
    pub unobserved: Vec<u32>,
}

impl Model {
    pub(super) fn new(
        analysis: Analysis,
        weights: Vector<'static, f64>,
        means: Vector<'static, f64>,
        summary: Summary,
    ) -> Self {
        Self { analysis, weights, means, summary, axes: Arc::default() }
    }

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
        Ok(Self {
            analysis: self.analysis.to(device)?,
            weights,
            means,
            summary: self.summary.clone(),
            axes: self.axes.clone(),
        })
    }

    /// The log-density of what was observed of each sample. A NaN is a gap, and a site that is [left out](Self::unobserved) does not count.
    ///
    /// Gaps take a sparse Cholesky factorization for each distinct set of them.
    pub fn log_likelihoods<T: Real>(&self, samples: &Dense<T>) -> Result<Vec<f64>> {
        Ok(self.score(samples, &Progress::default())?.log_likelihoods)
    }

    /// The negative log-density for each value that counts, with the constant ½ ln 2π.
    pub fn mean_negative_log_likelihood<T: Real>(&self, samples: &Dense<T>) -> Result<f64> {
        self.score(samples, &Progress::default())?.mean_negative_log_likelihood()
    }

    /// Both of those, with a callback that can cancel the work on gaps.
    pub fn score<T: Real>(&self, samples: &Dense<T>, progress: &Progress) -> Result<Score> {
        scoring::score(self, samples, None, progress)
    }

    /// `(X − μ) T`, which is white noise if the samples follow the model. The result is column-major.
    ///
    /// Gaps are [filled](Self::fill) for it, and are NaN again in the result, as are the sites that are left out.
    pub fn whiten<T: Real>(&self, samples: &Dense<T>) -> Result<Dense<'static, f64>> {
        self.whiten_with_progress(samples, &Progress::default())
    }

    /// The same, with a callback that can cancel the work on gaps.
    pub fn whiten_with_progress<T: Real>(
        &self,
        samples: &Dense<T>,
        progress: &Progress,
    ) -> Result<Dense<'static, f64>> {
        let mut white = Vector::for_overwrite(samples.shape().0 * samples.shape().1, self.device())?;
        scoring::score(self, samples, Some(&mut white), progress)?;
        Dense::new(samples.shape(), Layout::ColumnMajor, white)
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
    /// That takes a sparse Cholesky factorization for each distinct set of missing sites. One that is [left out](Self::unobserved) stays as it is.
    pub fn fill<T: Real>(&self, samples: &Dense<T>) -> Result<Dense<'static, T>> {
        self.fill_with_progress(samples, &Progress::default())
    }

    /// The same, with a callback that can cancel it.
    pub fn fill_with_progress<T: Real>(
        &self,
        samples: &Dense<T>,
        progress: &Progress,
    ) -> Result<Dense<'static, T>> {
        let filled = filling::fill(self, self.rows_on_host(samples)?, None, progress)?;
        if self.device().gpu().is_some() { filled.to(self.device()) } else { Ok(filled) }
    }

    /// The filled samples, and the standard deviation of each value: 0 where it was given, and NaN at a site that is left out.
    pub fn fill_with_deviations<T: Real>(
        &self,
        samples: &Dense<T>,
        progress: &Progress,
    ) -> Result<[Dense<'static, T>; 2]> {
        let (rows, means) = (self.rows_on_host(samples)?, self.means.to_vec()?);
        let of_given = |k: usize| T::from_f64(if means[k % means.len()].is_nan() { f64::NAN } else { 0.0 });
        let mut deviations = host::tabulate(rows.values().len(), of_given)?;
        let filled = filling::fill(self, rows, Some(&mut deviations), progress)?;
        let deviations = Dense::new(filled.shape(), Layout::RowMajor, deviations)?;
        Ok([filled.to(self.device())?, deviations.to(self.device())?])
    }

    /// The field's distribution given observations `y = H x + noise`. That takes one sparse Cholesky factorization.
    ///
    /// `values` has a row for each set of values `y`, on any device. The noise is independent, with one variance for all observations or one
    /// for each, which may be 0. An observation that is NaN in every set is left out.
    pub fn condition(
        &self,
        observed: Observed,
        values: &Dense<f64>,
        noise_variances: &[f64],
        progress: &Progress,
    ) -> Result<Posterior> {
        Posterior::new(self, observed, values, noise_variances, progress)
    }

    /// A row-major copy of samples on the model's device.
    pub(super) fn rows_on_host<T: Real>(&self, samples: &Dense<T>) -> Result<Dense<'static, T>> {
        samples.device().expect(self.device(), "the array of samples")?;
        super::samples::check_shape(samples.shape(), self.analysis.num_sites())?;
        match self.device().gpu() {
            Some(_) => samples.to(&Device::cpu())?.to_layout(Layout::RowMajor),
            None => samples.to_layout(Layout::RowMajor),
        }
    }

    /// `T`, on the host.
    pub fn factor(&self) -> Result<Csr<'static, f64>> {
        self.transposed_factor().on_host()?.transpose().map(Csr::from_scalar_blocks)
    }

    /// `Tᵀ`, on the model's device and without a copy. Its arrays are those of `T` in compressed columns.
    pub fn transposed_factor(&self) -> Csr<'_, f64> {
        Csr::new(self.analysis.transposed_pattern().clone(), self.weights.view())
            .expect("the weights fill the pattern")
    }

    /// `T Tᵀ`, on the host.
    pub fn precision(&self) -> Result<Csr<'static, f64>> {
        gram_matrix(&self.factor()?)
    }

    /// `μ`: the training samples' mean, or zeros if they were not centred. It is NaN at a site that is left out.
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

    /// What was added to the diagonal of each block. If that was relative, this is its mean over the sites that vary.
    pub fn lambda(&self) -> f64 {
        self.summary.lambda
    }

    /// The share of its own sum of squares that was added to each site, unless λ was given.
    pub fn relative_lambda(&self) -> Option<f64> {
        self.summary.relative_lambda
    }

    /// `Σ −M ln d + ½ wᵀ B w` over the columns.
    pub fn objective(&self) -> f64 {
        self.summary.verdict.objective
    }

    /// The sites whose block was found singular: a pivot was lost, so that a neighbour has the weight 0 or the diagonal its upper bound.
    ///
    /// Even where λ makes up for it, this lists a site that is constant, has a neighbour's samples in any unit, or has too many neighbours for the samples.
    pub fn singular(&self) -> &[u32] {
        &self.summary.verdict.singular
    }

    /// The sites whose diagonal was held to a bound.
    pub fn clamped(&self) -> &[u32] {
        &self.summary.verdict.clamped
    }

    /// The sites that are left out, since the training samples had too few values there for a variance.
    ///
    /// Their columns of `T` are those of the identity, and their means and draws are NaN.
    pub fn unobserved(&self) -> &[u32] {
        &self.summary.unobserved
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

/// `T Tᵀ` for any rows of `T`. An entry and its mirror image add the same terms in the same order, and so are equal.
pub(super) fn gram_matrix(rows: &Csr<f64>) -> Result<Csr<'static, f64>> {
    let product = rows.multiply(&rows.transpose()?)?;
    product.check_finite().map(|()| Csr::from_scalar_blocks(product))
}
