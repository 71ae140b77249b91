//! The library's [`System`]: a matrix with its factor, for solves and as a preconditioner.

use pyo3::{
    prelude::*,
    types::{PyDict, PyTuple},
};
use spargo::{
    Batch, Bsr, Dense, Device, Error, Layout, Report, Result, Scalar, System, Vector, amg::Summary,
};

use crate::{
    array::{Array, Place},
    call::{self, Erased, Exclusive, Interrupt},
    dtype::{DType, Typed, typed_as},
    errors::{Outcome, Raised, require},
    matrix::Matrix,
    options,
};

/// A sparse matrix, a dense one, or a batch.
#[derive(FromPyObject)]
pub enum Operand<'py> {
    Sparse(PyRef<'py, Matrix>),
    Dense(PyRef<'py, Array>),
}

/// The same, for any thread.
#[derive(Clone)]
pub struct Borrowed {
    pub pattern: Option<spargo::Pattern>,
    pub values: Array,
}

impl From<Operand<'_>> for Borrowed {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Sparse(a) => Self { pattern: Some(a.pattern.clone()), values: a.values.clone() },
            Operand::Dense(a) => Self { pattern: None, values: a.clone() },
        }
    }
}

impl Borrowed {
    /// The axes that number the matrices of a batch.
    fn leading(&self) -> &[usize] {
        let shape = &self.values.shape;
        if self.pattern.is_some() { &[] } else { &shape[..shape.len().saturating_sub(2)] }
    }

    /// The matrix, with the caller's own values.
    pub fn view<T: Scalar + Typed>(&self) -> Result<spargo::Matrix<'_, T>> {
        // SAFETY: the result borrows this.
        unsafe { self.matrix(true) }
    }

    /// The same in compressed rows, in which a dense one has all its entries.
    pub fn rows<T: Scalar + Typed>(&self) -> Result<Bsr<'_, T>> {
        match &self.pattern {
            Some(pattern) => Bsr::new(pattern.clone(), self.values.values()?),
            None => Ok(self.values.dense_on(&self.values.place.device, "the matrix")?.to_full_csr()?.into()),
        }
    }

    /// The matrix with a copy of the values, or if it `borrows` with the caller's own.
    ///
    /// # Safety
    /// If it borrows, this or a clone outlives the result.
    unsafe fn matrix<T: Scalar + Typed>(&self, borrows: bool) -> Result<spargo::Matrix<'static, T>> {
        // SAFETY: the caller keeps the array, unless it is copied at once.
        let (given, layout) = (unsafe { self.values.unbound_values() }?, self.values.layout);
        let values = if borrows { given } else { given.to(given.device())? };
        Ok(match (&self.pattern, &self.values.shape[..]) {
            (Some(pattern), _) => Bsr::new(pattern.clone(), values)?.into(),
            (None, &[rows, columns]) => Dense::new((rows, columns), layout, values)?.into(),
            (None, &[.., rows, columns]) => {
                Batch::new(self.leading().iter().product(), (rows, columns), layout, values)?.into()
            }
            (None, shape) => {
                Err(Error::Invalid(format!("the matrix must have two axes, but has the shape {shape:?}")))?
            }
        })
    }
}

/// A Python function from a residual to its correction.
struct Callback {
    function: Py<PyAny>,
    interrupt: Interrupt,
}

impl<T: Scalar + Typed> spargo::krylov::Preconditioner<T> for Callback {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        // The function gets a copy, which it may change or keep.
        let residual = Array::of_vector(r.to(r.device())?, &Place::on_own_stream(r.device()))?;
        let correction = Python::attach(|py| -> PyResult<Array> {
            Ok(self.function.bind(py).call1((residual,))?.cast::<Array>()?.get().clone())
        });
        let correction = correction.map_err(|exception| self.interrupt.cancel_with(exception))?;
        require!(
            correction.shape == [r.len()],
            "the preconditioner must return the shape {:?}, not {:?}",
            [r.len()],
            correction.shape
        );
        correction.place.join()?;
        z.copy_from(&correction.values()?)?;
        correction.place.join()
    }
}

struct State {
    system: Erased,
    /// The matrices that the system borrows, so they are dropped after it: the last that it factored, and any that failed since.
    matrices: Vec<Borrowed>,
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Solver {
    state: Exclusive<State>,
    dtype: DType,
    leading: Vec<usize>,
    borrows: bool,
    interrupt: Interrupt,
}

#[pymethods]
impl Solver {
    /// Analyzes and factors. `was_single` says that the values were converted from single precision.
    #[new]
    fn new(
        py: Python,
        a: Operand,
        keywords: &Bound<PyDict>,
        was_single: bool,
        borrows: bool,
        preconditioner: Option<Py<PyAny>>,
    ) -> Outcome<Self> {
        let interrupt =
            if preconditioner.is_some() { Interrupt::with_callbacks() } else { Interrupt::default() };
        let options = options::from_keywords(keywords)?.progress(interrupt.progress());
        let options = if was_single { options.rounded_to_single() } else { options };
        let a = Borrowed::from(a);
        let callback = preconditioner.map(|function| Callback { function, interrupt: interrupt.clone() });
        let system = interrupt.run(py, &[&a.values.place], || {
            typed_as!(a.values.dtype, T: Scalar => {
                // SAFETY: the state keeps `a` if it is borrowed.
                let matrix = unsafe { a.matrix::<T>(borrows) }?;
                match callback {
                    Some(callback) => System::with_preconditioner(matrix, &options, callback),
                    None => System::new(matrix, &options),
                }
                .map(Erased::new)
            })
        })?;
        let (dtype, leading) = (a.values.dtype, a.leading().into());
        Ok(Self {
            state: State { system, matrices: Vec::from_iter(borrows.then_some(a)) }.into(),
            dtype,
            leading,
            borrows,
            interrupt,
        })
    }

    fn refactor(&self, py: Python, a: Operand) -> Outcome<()> {
        let (a, State { system, matrices }) = (Borrowed::from(a), &mut *self.state.lock(py)?);
        matrices.extend(self.borrows.then(|| a.clone()));
        self.interrupt.run(py, &[&a.values.place], || {
            // SAFETY: the state keeps `a` if it is borrowed.
            typed_as!(self.dtype, T: Scalar => system.get::<System<T>>().refactor(unsafe { a.matrix::<T>(self.borrows) }?))
        })?;
        *matrices = Vec::from_iter(self.borrows.then_some(a));
        Ok(())
    }

    /// Returns the solutions, the fields of `spargo.Report`, and the exception to raise if the solve failed.
    /// The `kind` is "solution" or "adjoint", or for a derivative "tangent" or "gradient".
    fn solve<'py>(
        &self,
        py: Python<'py>,
        b: &Array,
        guess: Option<&Array>,
        kind: &str,
    ) -> Outcome<(Array, Bound<'py, PyDict>, Option<PyErr>)> {
        let start = guess.unwrap_or(b);
        require!(
            start.shape == b.shape,
            "the guess has the shape {:?}, but the right-hand side {:?}",
            start.shape,
            b.shape
        );
        let system = &mut self.state.lock(py)?.system;
        let (x, report) = self.interrupt.run(py, &[&b.place, &start.place], || {
            typed_as!(self.dtype, T: Scalar => {
                let (system, rhs) = (system.get::<System<T>>(), b.batch(&self.leading, "the right-hand side")?);
                let guess = guess.map(|guess| guess.batch(&self.leading, "the guess")).transpose()?;
                let solution = match kind {
                    "adjoint" => system.solve_adjoint(&rhs),
                    "gradient" => system.solve_gradient(&rhs),
                    "tangent" => system.solve_tangent(&rhs),
                    _ => system.solve_many(&rhs, guess.as_ref()),
                }?;
                Ok((shaped_like(b, solution.x)?, solution.report))
            })
        })?;
        Ok((x, fields(py, &report)?, report.check().err().map(|error| Raised::from(error).into())))
    }

    fn precondition(&self, py: Python, r: &Array, adjoint: bool) -> Outcome<Array> {
        let system = &mut self.state.lock(py)?.system;
        call::brief(py, &self.device_of(system)?, &[&r.place], || {
            typed_as!(self.dtype, T: Scalar => {
                let z = system.get::<System<T>>().precondition(&r.batch(&[], "the right-hand side")?, adjoint)?;
                shaped_like(r, z)
            })
        })
    }

    /// The levels, the operator complexity and any pressure index of a multilevel preconditioner.
    #[getter]
    fn hierarchy(&self, py: Python) -> Outcome<Option<(usize, f64, Option<usize>)>> {
        let system = &mut self.state.lock(py)?.system;
        let figures =
            |(summary, index): (&Summary, _)| (summary.levels(), summary.operator_complexity(), index);
        Ok(
            typed_as!(self.dtype, T: Scalar => Ok::<_, Error>(system.get::<System<T>>().hierarchy().map(figures)))?,
        )
    }

    #[getter]
    fn device(&self, py: Python) -> Outcome<String> {
        Ok(self.device_of(&mut self.state.lock(py)?.system)?.to_string())
    }
}

impl Solver {
    fn device_of(&self, system: &mut Erased) -> Result<Device> {
        typed_as!(self.dtype, T: Scalar => Ok(system.get::<System<T>>().device().clone()))
    }
}

/// Solutions, which come by columns, in the shape and the place of their right-hand sides.
pub fn shaped_like<T: Scalar + Typed>(b: &Array, x: Batch<'static, T>) -> Result<Array> {
    by_columns(x, &b.shape, &b.place)
}

/// Values that come by columns, as an array of this shape.
pub fn by_columns<T: Scalar + Typed>(x: Batch<'static, T>, shape: &[usize], place: &Place) -> Result<Array> {
    let layout = if x.shape().1 > 1 { Layout::ColumnMajor } else { Layout::RowMajor };
    Array::of(x.into_values(), shape, layout, place)
}

pub fn fields<'py>(py: Python<'py>, report: &Report) -> PyResult<Bound<'py, PyDict>> {
    let history = report.attempts.iter().flat_map(|attempt| &attempt.history).map(|step| step.residual);
    let fields = PyDict::new(py);
    fields.set_item("method", report.method.to_string())?;
    fields.set_item("converged", report.converged())?;
    fields.set_item("stop", report.stop.to_string())?;
    fields.set_item("iterations", report.iterations)?;
    fields.set_item("relative_residual", report.relative_residual)?;
    fields.set_item("history", PyTuple::new(py, Vec::from_iter(history))?)?;
    fields.set_item("met_tolerance", report.met_tolerance)?;
    fields.set_item("error_estimate", report.error_estimate)?;
    fields.set_item("scaled_residual", report.scaled_residual)?;
    fields.set_item("backward_error", report.backward_error)?;
    fields.set_item("preconditioner", &report.preconditioner)?;
    fields.set_item("perturbed_pivots", report.perturbed_pivots)?;
    fields.set_item("inertia", report.inertia.map(|it| (it.positive, it.negative, it.zero)))?;
    fields.set_item("levels", report.hierarchy.as_ref().map(Summary::levels))?;
    fields.set_item("operator_complexity", report.hierarchy.as_ref().map(Summary::operator_complexity))?;
    fields.set_item("pressure_index", report.pressure_index)?;
    fields.set_item("reason", &report.reason)?;
    fields.set_item("notes", PyTuple::new(py, &report.notes)?)?;
    Ok(fields)
}
