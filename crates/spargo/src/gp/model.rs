//! A fitted Gaussian process.

use std::{fmt, path::Path, sync::Arc};

use once_cell::sync::OnceCell;

use super::{
    Options, Parameters, Prediction, Sites, Smoothness, Trend, file, neighborhoods::Observed, sites::Table,
    trend::Mean,
};
use crate::{Dense, Device, Layout, Progress, Result, Work};

/// A covariance and a trend, with the observations that predictions are conditioned on. Clones share them.
#[derive(Clone)]
pub struct Model {
    pub(super) fitted: Arc<Fitted>,
    /// Made by the first prediction.
    pub(super) observed: Arc<OnceCell<Observed>>,
    device: Device,
}

/// How a fit went.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The total at the estimates.
    pub negative_log_likelihood: f64,
    /// The steps of Fisher scoring from the starting values, each of which is one pass over the sites.
    pub iterations: usize,
    /// The rows that were left out, since they have no value.
    pub missing: usize,
    /// Those that were left out as copies. That happens only if no two rows at one site differ, and the nugget is not fixed above 0.
    pub copies: usize,
    /// From the Fisher information. They are 0 for a fixed parameter, and infinite if the data do not determine the parameters.
    pub standard_errors: Parameters,
    /// Those of the trend's coefficients.
    pub coefficient_standard_errors: Vec<f64>,
}

/// What a file has of a model.
pub(super) struct Fitted {
    pub form: Form,
    pub parameters: Parameters,
    pub mean: Mean,
    pub summary: Summary,
    /// Of each site in the order: its coordinates, its value less the trend, and the user's row.
    pub coordinates: Table,
    pub residuals: Vec<f64>,
    pub permutation: Vec<u32>,
}

pub(super) struct Form {
    pub smoothness: Smoothness,
    pub neighbors: usize,
    pub trend: Trend,
    pub anisotropic: bool,
    pub sphere: bool,
    pub covariates: usize,
    pub covariate_names: Vec<String>,
}

impl Model {
    pub(super) fn new(fitted: Fitted, device: &Device) -> Self {
        Self { fitted: fitted.into(), observed: Arc::default(), device: device.clone() }
    }

    /// Reads a model that [`save`](Self::save) wrote. It predicts on the CPU.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(file::read(path.as_ref())?, &Device::cpu()))
    }

    /// Writes the model as an `.npz`, whole or not at all. It holds the observations.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), &self.fitted)
    }

    /// The same model, to predict on `device`.
    pub fn to(&self, device: &Device) -> Self {
        Self { device: device.clone(), ..self.clone() }
    }

    /// The joint distribution at new sites, given the observations. They need covariates if the model has any.
    pub fn predict(&self, sites: &Sites) -> Result<Prediction> {
        self.predict_with_progress(sites, &Progress::default())
    }

    /// The same, with a callback that can cancel it, and the work of the result's methods too.
    pub fn predict_with_progress(&self, sites: &Sites, progress: &Progress) -> Result<Prediction> {
        Prediction::new(self, sites, progress)
    }

    /// The size of a prediction at so many sites, to choose a device by.
    pub fn work(&self, sites: usize) -> Work {
        Options::default().neighbors(self.neighbors()).work(sites)
    }

    /// The estimates, and those that were fixed.
    pub fn parameters(&self) -> &Parameters {
        &self.fitted.parameters
    }

    /// Those of the trend: the constant, the coordinates and the covariates.
    pub fn coefficients(&self) -> Vec<f64> {
        self.fitted.mean.coefficients()
    }

    /// The likelihood, the standard errors, and the rows that were left out.
    pub fn summary(&self) -> &Summary {
        &self.fitted.summary
    }

    /// The user's rows that count, in the sites' order.
    pub fn permutation(&self) -> &[u32] {
        &self.fitted.permutation
    }

    /// A row of coordinates for each site, in that order.
    pub fn coordinates(&self) -> Dense<'_, f64> {
        let Table { rows, width, ref entries, .. } = self.fitted.coordinates;
        Dense::new((rows, width), Layout::RowMajor, &entries[..]).expect("the entries fill the table")
    }

    /// The names of the coordinates and of the covariates, if they had any.
    pub fn names(&self) -> [&[String]; 2] {
        [&self.fitted.coordinates.names, &self.fitted.form.covariate_names]
    }

    /// The number of covariates.
    pub fn num_covariates(&self) -> usize {
        self.fitted.form.covariates
    }

    /// As the options had it.
    pub fn smoothness(&self) -> Smoothness {
        self.fitted.form.smoothness
    }

    /// As the options had it.
    pub fn neighbors(&self) -> usize {
        self.fitted.form.neighbors
    }

    /// As the options had it.
    pub fn trend(&self) -> Trend {
        self.fitted.form.trend
    }

    /// Whether each coordinate has a range of its own.
    pub fn is_anisotropic(&self) -> bool {
        self.fitted.form.anisotropic
    }

    /// Whether the first two coordinates are a longitude and a latitude.
    pub fn is_on_sphere(&self) -> bool {
        self.fitted.form.sphere
    }

    /// Where predictions run.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Model({} sites, {}, on {})", self.permutation().len(), self.parameters(), self.device)
    }
}
