//! The constrained form of Vecchia estimation.

use pyo3::prelude::*;
use spargo::{Result, Vector, vecchia};

use crate::{
    array::{Array, Place},
    call,
    dtype::{Typed, typed_as},
    errors::Outcome,
    vecchia::{Analysis, Model, SAMPLES, Settings},
};

#[pyclass(frozen, module = "spargo._native")]
pub struct Problem(vecchia::Problem);

#[pymethods]
impl Problem {
    #[new]
    fn new(py: Python, samples: &Array, analysis: &Analysis, settings: &Settings) -> Outcome<Self> {
        let Settings { options, interrupt, device } = settings;
        interrupt.run(py, &[&samples.place], || {
            typed_as!(samples.dtype, T: Real => {
                vecchia::Problem::new::<T>(&analysis.0.to(device)?, &samples.dense_on(device, SAMPLES)?, options).map(Self)
            })
        })
    }

    /// The variables, the constraints and λ.
    #[getter]
    fn figures(&self) -> (usize, usize, f64) {
        (self.0.num_variables(), self.0.num_constraints(), self.0.lambda())
    }

    fn bounds(&self, py: Python, place: &Place) -> Outcome<(Array, Array)> {
        self.pair(py, place, vecchia::Problem::bounds)
    }

    fn jacobian_structure(&self, py: Python, place: &Place) -> Outcome<(Array, Array)> {
        self.pair(py, place, vecchia::Problem::jacobian_structure)
    }

    fn hessian_structure(&self, py: Python, place: &Place) -> Outcome<(Array, Array)> {
        self.pair(py, place, vecchia::Problem::hessian_structure)
    }

    fn start(&self, py: Python, place: &Place) -> Outcome<Array> {
        call::brief(py, self.0.device(), &[place], || Array::of_vector(self.0.start()?, place))
    }

    fn zero_constraints(&self, py: Python, place: &Place) -> Outcome<Array> {
        let zeros = || Vector::<f64>::zeros(self.0.num_constraints(), &place.device);
        call::brief(py, &place.device, &[place], || Array::of_vector(zeros()?, place))
    }

    fn objective(&self, py: Python, x: &Array) -> Outcome<f64> {
        self.run(py, [x], |[x]| self.0.objective(x))
    }

    fn model(&self, py: Python, x: &Array) -> Outcome<Model> {
        self.run(py, [x], |[x]| self.0.model(x).map(Model))
    }

    fn gradient(&self, py: Python, x: &Array) -> Outcome<Array> {
        self.evaluate(py, self.0.num_variables(), [x], |[x], out| self.0.gradient_into(x, out))
    }

    fn constraints(&self, py: Python, x: &Array) -> Outcome<Array> {
        self.evaluate(py, self.0.num_constraints(), [x], |[x], out| self.0.constraints_into(x, out))
    }

    fn jacobian(&self, py: Python, x: &Array) -> Outcome<Array> {
        self.evaluate(py, self.0.jacobian_nnz(), [x], |[x], out| self.0.jacobian_into(x, out))
    }

    fn jacobian_product(&self, py: Python, x: &Array, v: &Array) -> Outcome<Array> {
        self.evaluate(py, self.0.num_constraints(), [x, v], |[x, v], out| {
            self.0.jacobian_product_into(x, v, out)
        })
    }

    fn jacobian_transpose_product(&self, py: Python, x: &Array, y: &Array) -> Outcome<Array> {
        self.evaluate(py, self.0.num_variables(), [x, y], |[x, y], out| {
            self.0.jacobian_transpose_product_into(x, y, out)
        })
    }

    fn hessian(&self, py: Python, x: &Array, y: &Array, sigma: f64) -> Outcome<Array> {
        self.evaluate(py, self.0.hessian_nnz(), [x, y], |[x, y], out| self.0.hessian_into(x, y, sigma, out))
    }

    fn hessian_product(&self, py: Python, x: &Array, y: &Array, sigma: f64, v: &Array) -> Outcome<Array> {
        self.evaluate(py, self.0.num_variables(), [x, y, v], |[x, y, v], out| {
            self.0.hessian_product_into(x, y, sigma, v, out)
        })
    }
}

type Pair<T> = (Vector<'static, T>, Vector<'static, T>);

impl Problem {
    fn pair<T: Typed>(
        &self,
        py: Python,
        place: &Place,
        make: fn(&vecchia::Problem) -> Result<Pair<T>>,
    ) -> Outcome<(Array, Array)> {
        call::brief(py, self.0.device(), &[place], || {
            let (first, second) = make(&self.0)?;
            Ok((Array::of_vector(first, place)?, Array::of_vector(second, place)?))
        })
    }

    fn run<const N: usize, R: Send>(
        &self,
        py: Python,
        arrays: [&Array; N],
        work: impl FnOnce([&Vector<f64>; N]) -> Result<R> + Send,
    ) -> Outcome<R> {
        call::brief(py, self.0.device(), &arrays.map(|array| &array.place), || {
            let vectors: Vec<_> = arrays
                .iter()
                .map(|array| array.vector_on(self.0.device(), "each argument"))
                .collect::<Result<_>>()?;
            work(std::array::from_fn(|k| &vectors[k]))
        })
    }

    /// A new vector of this length, in the place of the first array.
    fn evaluate<const N: usize>(
        &self,
        py: Python,
        len: usize,
        arrays: [&Array; N],
        work: impl FnOnce([&Vector<f64>; N], &mut Vector<f64>) -> Result<()> + Send,
    ) -> Outcome<Array> {
        self.run(py, arrays, |vectors| {
            let mut out = Vector::zeros(len, self.0.device())?;
            work(vectors, &mut out)?;
            Array::of_vector(out, &arrays[0].place)
        })
    }
}
