//! Vecchia estimation.

use std::path::PathBuf;

use pyo3::prelude::*;
use spargo::{
    Device, Result,
    vecchia::{self, Axis, Locations, Options, Ordering},
};

use crate::{
    array::{Array, Place},
    call::{self, Interrupt},
    dtype::typed_as,
    errors::Outcome,
    matrix::{self, Compressed, Matrix},
};

pub const SAMPLES: &str = "the array of samples";

/// Each axis's name and labels.
type Axes = Vec<(String, Vec<String>)>;

fn to_axes(axes: Axes) -> Vec<Axis> {
    axes.into_iter().map(|(name, labels)| Axis { name, labels }).collect()
}

/// The options of one fit.
#[pyclass(frozen, module = "spargo._native")]
pub struct Settings {
    pub options: Options,
    pub interrupt: Interrupt,
    pub device: Device,
}

#[pymethods]
impl Settings {
    #[new]
    fn new(
        py: Python,
        neighbors: Option<usize>,
        lam: Option<f64>,
        relative_lam: Option<f64>,
        center: bool,
        min_diagonal: Option<&Array>,
        max_diagonal: Option<&Array>,
        ordering: &Bound<PyAny>,
        sphere: bool,
        device: &str,
    ) -> Outcome<Self> {
        let interrupt = Interrupt::default();
        let mut options = Options::default()
            .center(center)
            .ordering(matrix::ordering(ordering, Ordering::Given)?)
            .sphere(sphere)
            .progress(interrupt.progress());
        options = neighbors.into_iter().fold(options, Options::neighbors);
        options = lam.into_iter().fold(options, Options::lambda);
        options = relative_lam.into_iter().fold(options, Options::relative_lambda);
        if let Some(bounds) = min_diagonal {
            options = options.min_diagonal(bounds.values()?.as_slice()?);
        }
        if let Some(bounds) = max_diagonal {
            options = options.max_diagonal(bounds.values()?.as_slice()?);
        }
        Ok(Self { options, interrupt, device: call::open(py, device)? })
    }

    fn fit(&self, py: Python, samples: &Array, axes: Axes, analysis: &Analysis) -> Outcome<Model> {
        let Self { options, interrupt, device } = self;
        interrupt.run(py, &[&samples.place], || {
            typed_as!(samples.dtype, T: Real => analysis.0.to(device)?.fit::<T>(&samples.dense_on(device, SAMPLES)?, options)?.with_axes(to_axes(axes)).map(Model))
        })
    }

    fn fit_at(&self, py: Python, samples: &Array, axes: Axes, coordinates: &Array) -> Outcome<Model> {
        let Self { options, interrupt, device } = self;
        interrupt.run(py, &[&samples.place, &coordinates.place], || {
            let locations = Locations::new(&coordinates.batch::<f64>(&[], "the array of locations")?.matrix(0)?, options)?;
            typed_as!(samples.dtype, T: Real => locations.fit::<T>(&samples.dense_on(device, SAMPLES)?, options)?.with_axes(to_axes(axes)).map(Model))
        })
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Analysis(pub vecchia::Analysis);

#[pymethods]
impl Analysis {
    #[new]
    fn new(py: Python, pattern: &Matrix) -> Outcome<Self> {
        call::brief(py, &Device::cpu(), &[], || vecchia::Analysis::new(&pattern.pattern).map(Self))
    }

    #[staticmethod]
    fn banded(py: Python, sites: usize, bandwidth: usize) -> Outcome<Self> {
        call::brief(py, &Device::cpu(), &[], || vecchia::Analysis::banded(sites, bandwidth).map(Self))
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Model(pub vecchia::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, path: PathBuf, device: &str) -> Outcome<Self> {
        let device = call::open(py, device)?;
        call::brief(py, &device, &[], || vecchia::Model::load(path)?.to(&device).map(Self))
    }

    fn save(&self, py: Python, path: PathBuf) -> Outcome<()> {
        call::brief(py, self.0.device(), &[], || self.0.save(path))
    }

    #[getter]
    fn analysis(&self) -> Analysis {
        Analysis(self.0.analysis().clone())
    }

    /// The sites, the most neighbours, λ, the relative λ and the objective.
    #[getter]
    fn figures(&self) -> (usize, usize, f64, Option<f64>, f64) {
        let (model, analysis) = (&self.0, self.0.analysis());
        (
            analysis.num_sites(),
            analysis.neighbors(),
            model.lambda(),
            model.relative_lambda(),
            model.objective(),
        )
    }

    #[getter]
    fn axes(&self) -> Axes {
        self.0.axes().iter().map(|axis| (axis.name.clone(), axis.labels.clone())).collect()
    }

    /// The column of each site among samples with these axes, unless that is its own number.
    fn match_sites(&self, py: Python, axes: Axes) -> Outcome<Option<Vec<usize>>> {
        call::brief(py, &Device::cpu(), &[], || {
            Ok(self.0.match_sites(&to_axes(axes))?.map(|matching| matching.columns().to_vec()))
        })
    }

    fn sites_named(&self, names: Vec<String>) -> Outcome<Vec<u32>> {
        Ok(self.0.sites_named(&names)?)
    }

    fn permutation(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |model| matrix::indices(model.analysis().permutation(), place))
    }

    fn singular(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |model| matrix::indices(model.singular(), place))
    }

    fn clamped(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |model| matrix::indices(model.clamped(), place))
    }

    fn unobserved(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |model| matrix::indices(model.unobserved(), place))
    }

    fn mean(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |model| Array::of_vector(model.mean().to(&place.device)?, place))
    }

    /// In compressed columns.
    fn factor(&self, py: Python, place: &Place) -> Outcome<Compressed> {
        self.run(py, place, |model| matrix::compressed(&model.transposed_factor().into(), place))
    }

    fn precision(&self, py: Python, place: &Place) -> Outcome<Compressed> {
        self.run(py, place, |model| matrix::compressed(&model.precision()?.into(), place))
    }

    fn sample(&self, py: Python, count: usize, seed: u64, place: &Place) -> Outcome<Array> {
        let interrupt = Interrupt::default();
        interrupt.run(py, &[place], || {
            Array::of_dense(self.0.sample_with_progress(count, seed, &interrupt.progress())?, place)
        })
    }

    fn log_likelihoods(&self, py: Python, x: &Array) -> Outcome<Array> {
        let interrupt = Interrupt::default();
        interrupt.run(py, &[&x.place], || {
            typed_as!(x.dtype, T: Real => {
                let samples = x.dense_on::<T>(self.0.device(), SAMPLES)?;
                Array::of_vector(self.0.score(&samples, &interrupt.progress())?.log_likelihoods, &x.place)
            })
        })
    }

    fn whiten(&self, py: Python, x: &Array) -> Outcome<Array> {
        let interrupt = Interrupt::default();
        interrupt.run(py, &[&x.place], || {
            typed_as!(x.dtype, T: Real => {
                let samples = x.dense_on::<T>(self.0.device(), SAMPLES)?;
                Array::of_dense(self.0.whiten_with_progress(&samples, &interrupt.progress())?, &x.place)
            })
        })
    }

    fn fill(&self, py: Python, x: &Array) -> Outcome<Array> {
        let interrupt = Interrupt::default();
        interrupt.run(py, &[&x.place], || {
            typed_as!(x.dtype, T: Real => {
                let samples = x.dense_on::<T>(self.0.device(), SAMPLES)?;
                Array::of_dense(self.0.fill_with_progress(&samples, &interrupt.progress())?, &x.place)
            })
        })
    }

    fn fill_with_deviations(&self, py: Python, x: &Array) -> Outcome<(Array, Array)> {
        let interrupt = Interrupt::default();
        interrupt.run(py, &[&x.place], || {
            typed_as!(x.dtype, T: Real => {
                let samples = x.dense_on::<T>(self.0.device(), SAMPLES)?;
                let [filled, deviations] = self.0.fill_with_deviations(&samples, &interrupt.progress())?;
                Ok((Array::of_dense(filled, &x.place)?, Array::of_dense(deviations, &x.place)?))
            })
        })
    }
}

impl Model {
    fn run<R: Send>(
        &self,
        py: Python,
        place: &Place,
        work: impl FnOnce(&vecchia::Model) -> Result<R> + Send,
    ) -> Outcome<R> {
        call::brief(py, self.0.device(), &[place], || work(&self.0))
    }
}
