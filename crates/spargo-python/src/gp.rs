//! Gaussian processes. Their inputs are on the host.

use std::path::PathBuf;

use pyo3::{prelude::*, types::PyDict};
use spargo::{
    Device, Result,
    gp::{self, Options, Ordering, Parameters},
};

use crate::{
    array::{Array, Place},
    call::{self, Interrupt},
    errors::Outcome,
    matrix,
};

/// The value, the coefficients, and perhaps the gradient and the Fisher information.
type Likelihood = (f64, Vec<f64>, Option<[Vec<f64>; 2]>);

#[pyclass(frozen, module = "spargo._native")]
pub struct Sites(gp::Sites);

#[pymethods]
impl Sites {
    #[new]
    fn new(py: Python, coordinates: &Array, covariates: &Array, names: [Vec<String>; 2]) -> Outcome<Self> {
        let cpu = Device::cpu();
        call::brief(py, &cpu, &[], || {
            gp::Sites::new(&coordinates.dense_on::<f64>(&cpu, "X")?)?
                .with_covariates(&covariates.dense_on::<f64>(&cpu, "the array of covariates")?)?
                .with_names(&names[0], &names[1])
                .map(Self)
        })
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Field {
    field: gp::Field,
    interrupt: Interrupt,
}

#[pymethods]
impl Field {
    #[new]
    fn new(
        py: Python,
        sites: &Sites,
        values: &Array,
        smoothness: f64,
        neighbors: usize,
        trend: &str,
        anisotropic: bool,
        sphere: bool,
        fixed: (Option<f64>, Option<Vec<f64>>, Option<f64>),
        ordering: &Bound<PyAny>,
        max_iterations: usize,
        device: &str,
    ) -> Outcome<Self> {
        let (interrupt, device) = (Interrupt::default(), call::open(py, device)?);
        let mut options = Options::default()
            .smoothness(smoothness.try_into()?)
            .neighbors(neighbors)
            .trend(trend.parse()?)
            .anisotropic(anisotropic)
            .sphere(sphere)
            .ordering(matrix::ordering(ordering, Ordering::Given)?)
            .max_iterations(max_iterations)
            .progress(interrupt.progress());
        let (variance, ranges, nugget) = fixed;
        options = variance.into_iter().fold(options, Options::variance);
        options = ranges.as_deref().into_iter().fold(options, Options::ranges);
        options = nugget.into_iter().fold(options, Options::nugget);
        let field = interrupt.run(py, &[], || {
            gp::Field::new(&sites.0, values.vector_on(&Device::cpu(), "y")?.as_slice()?, &options, &device)
        })?;
        Ok(Self { field, interrupt })
    }

    fn permutation(&self, place: &Place) -> Outcome<Array> {
        Ok(matrix::indices(&self.field.permutation()?, place)?)
    }

    fn likelihood(
        &self,
        py: Python,
        variance: f64,
        ranges: Vec<f64>,
        nugget: f64,
        derivatives: bool,
    ) -> Outcome<Likelihood> {
        let evaluate =
            if derivatives { gp::Field::likelihood_and_derivatives } else { gp::Field::likelihood };
        let found = self
            .interrupt
            .run(py, &[], || evaluate(&self.field, &Parameters { variance, ranges, nugget }))?;
        let derivatives = found.derivatives.map(|it| [it.gradient, it.fisher_information]);
        Ok((found.negative_log_likelihood, found.coefficients, derivatives))
    }

    fn fit(&self, py: Python) -> Outcome<Process> {
        self.interrupt.run(py, &[], || self.field.fit().map(Process))
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Process(gp::Model);

#[pymethods]
impl Process {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> Outcome<Self> {
        call::brief(py, &Device::cpu(), &[], || gp::Model::load(path).map(Self))
    }

    fn save(&self, py: Python, path: PathBuf) -> Outcome<()> {
        call::brief(py, &Device::cpu(), &[], || self.0.save(path))
    }

    /// All that the model says of itself, by name.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (model, summary, all) = (&self.0, self.0.summary(), PyDict::new(py));
        all.set_item("smoothness", model.smoothness().value())?;
        all.set_item("neighbors", model.neighbors())?;
        all.set_item("trend", model.trend().to_string())?;
        all.set_item("anisotropic", model.is_anisotropic())?;
        all.set_item("sphere", model.is_on_sphere())?;
        all.set_item("widths", [model.coordinates().shape().1, model.num_covariates()])?;
        all.set_item("names", model.names())?;
        all.set_item("parameters", model.parameters().to_vec())?;
        all.set_item("coefficients", model.coefficients())?;
        all.set_item("standard_errors", summary.standard_errors.to_vec())?;
        all.set_item("coefficient_standard_errors", &summary.coefficient_standard_errors)?;
        all.set_item("negative_log_likelihood", summary.negative_log_likelihood)?;
        all.set_item("iterations", summary.iterations)?;
        all.set_item("missing", summary.missing)?;
        all.set_item("copies", summary.copies)?;
        Ok(all)
    }

    fn permutation(&self, place: &Place) -> Outcome<Array> {
        Ok(matrix::indices(self.0.permutation(), place)?)
    }

    /// The means, and perhaps the standard deviations.
    fn predict(
        &self,
        py: Python,
        sites: &Sites,
        nugget: bool,
        device: &str,
        place: &Place,
        with_deviations: bool,
    ) -> Outcome<(Array, Option<Array>)> {
        self.with_prediction(py, sites, nugget, device, place, |prediction| {
            let deviations = with_deviations.then(|| Array::of_vector(prediction.deviations()?, place));
            Ok((Array::of_vector(prediction.mean().to_vec(), place)?, deviations.transpose()?))
        })
    }

    /// A draw in each column.
    fn sample(
        &self,
        py: Python,
        sites: &Sites,
        nugget: bool,
        device: &str,
        place: &Place,
        count: usize,
        seed: u64,
    ) -> Outcome<Array> {
        self.with_prediction(py, sites, nugget, device, place, |mut prediction| {
            let (sites, draws) = (prediction.mean().len(), prediction.sample(count, seed)?);
            Array::of(draws.into_values(), &[sites, count], spargo::Layout::ColumnMajor, place)
        })
    }
}

impl Process {
    fn with_prediction<R: Send>(
        &self,
        py: Python,
        sites: &Sites,
        nugget: bool,
        device: &str,
        place: &Place,
        work: impl FnOnce(gp::Prediction) -> Result<R> + Send,
    ) -> Outcome<R> {
        let (interrupt, model) = (Interrupt::default(), self.0.to(&call::open(py, device)?));
        interrupt.run(py, &[place], || {
            let prediction = model.predict_with_progress(&sites.0, &interrupt.progress())?;
            work(if nugget { prediction } else { prediction.without_nugget() })
        })
    }
}
