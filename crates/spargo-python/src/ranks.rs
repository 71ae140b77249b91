//! Distributed solves. The Python half does the calls to mpi4py.

use pyo3::{ffi, prelude::*, types::PyDict};
use spargo::{
    Complex32, Complex64, Device, Error, Options, Result, Scalar,
    distributed::{self, Matrix, Solver},
};

use crate::{
    array::Array,
    call::{Erased, Exclusive, Interrupt},
    dtype::{DType, Typed, typed_as},
    errors::{Outcome, Raised},
    options,
    solver::{fields, shaped_like},
    threads,
};

/// An object of the class `Communicator` in `_ranks.py`.
struct Communicator {
    object: Py<PyAny>,
    rank: usize,
    size: usize,
}

/// Some memory as a `memoryview`.
///
/// # Safety
/// Python drops the view, or never uses it again, before the memory's borrow ends.
unsafe fn view<'py, E>(
    py: Python<'py>,
    memory: *const [E],
    access: std::ffi::c_int,
) -> PyResult<Bound<'py, PyAny>> {
    let bytes = (memory.len() * size_of::<E>()) as ffi::Py_ssize_t;
    // SAFETY: the memory is valid for these bytes, and the call returns a new reference or sets an exception.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyMemoryView_FromMemory(memory.cast_mut().cast(), bytes, access),
        )
    }
}

impl Communicator {
    fn call<R>(
        &self,
        work: impl for<'py> FnOnce(Python<'py>, &Bound<'py, PyAny>) -> PyResult<R>,
    ) -> Result<R> {
        Python::attach(|py| work(py, self.object.bind(py)))
            .map_err(|error| Error::DeviceFault(format!("MPI has failed: {error}")))
    }
}

// Each view is sound because `_ranks.py` keeps none once its messages are complete, which they are before the method here returns.
impl distributed::Communicator for Communicator {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&self, own: &[u8], lengths: &[usize], all: &mut [u8]) -> Result<()> {
        self.call(|py, object| {
            // SAFETY: see above.
            let (own, all) = unsafe { (view(py, own, ffi::PyBUF_READ)?, view(py, all, ffi::PyBUF_WRITE)?) };
            object.call_method1("all_gather", (own, lengths, all)).map(drop)
        })
    }

    fn all_to_all(&self, sent: &[u64], received: &mut [u64]) -> Result<()> {
        self.call(|py, object| {
            // SAFETY: see above.
            let views = unsafe { (view(py, sent, ffi::PyBUF_READ)?, view(py, received, ffi::PyBUF_WRITE)?) };
            object.call_method1("all_to_all", views).map(drop)
        })
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let requests = self.call(|py, object| {
            // SAFETY: see above.
            let sends =
                sends.iter().map(|&(rank, bytes)| Ok((rank, unsafe { view(py, bytes, ffi::PyBUF_READ) }?)));
            // SAFETY: see above.
            let receives = receives
                .iter_mut()
                .map(|(rank, bytes)| Ok((*rank, unsafe { view(py, &raw mut **bytes, ffi::PyBUF_WRITE) }?)));
            let messages = (sends.collect::<PyResult<Vec<_>>>()?, receives.collect::<PyResult<Vec<_>>>()?);
            object.call_method1("start", messages).map(Bound::unbind)
        })?;
        meanwhile();
        self.call(|_, object| object.call_method1("wait", (requests,)).map(drop))
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Ranks(distributed::Ranks);

#[pymethods]
impl Ranks {
    #[new]
    fn new(communicator: &Bound<PyAny>, rank: usize, size: usize) -> Outcome<Self> {
        Ok(Self(distributed::Ranks::new(Communicator { object: communicator.clone().unbind(), rank, size })?))
    }

    fn device_name(&self, name: &str) -> String {
        self.0.device_name(name)
    }
}

/// The last matrix that was assembled, and the solver, once there are such.
struct State<T: Scalar> {
    matrix: Option<Matrix<T>>,
    solver: Option<Solver<T>>,
}

#[pyclass(frozen, module = "spargo._native")]
pub struct DistributedSolver {
    ranks: distributed::Ranks,
    options: Options,
    dtype: DType,
    state: Exclusive<Erased>,
    interrupt: Interrupt,
}

#[pymethods]
impl DistributedSolver {
    /// Takes the options, for a matrix of the type with this name. It is not collective.
    #[new]
    fn new(
        py: Python,
        ranks: &Ranks,
        dtype: &str,
        keywords: &Bound<PyDict>,
        was_single: bool,
    ) -> Outcome<Self> {
        let scalars = [f32::DTYPE, f64::DTYPE, Complex32::DTYPE, Complex64::DTYPE];
        let unknown = || Error::Invalid(format!("a solver cannot compute in {dtype}"));
        let dtype = scalars.into_iter().find(|scalar| scalar.name() == dtype).ok_or_else(unknown)?;
        let interrupt = Interrupt::on_pool(threads::pool_of_rank(py, &ranks.0)?);
        let options = options::from_keywords(keywords)?.progress(interrupt.progress());
        let options = if was_single { options.rounded_to_single() } else { options };
        let state =
            typed_as!(dtype, T: Scalar => Ok(Erased::new(State::<T> { matrix: None, solver: None })))?;
        Ok(Self { ranks: ranks.0.clone(), options, dtype, state: state.into(), interrupt })
    }

    /// Takes the first matrix or a later one.
    fn factor(
        &self,
        py: Python,
        values: &Array,
        columns: &Array,
        offsets: &Array,
        block_size: usize,
    ) -> Outcome<()> {
        let (state, cpu) = (&mut *self.state.lock(py)?, &Device::cpu());
        self.run(py, &[values, columns, offsets], || typed_as!(self.dtype, T: Scalar => {
            let state = state.get::<State<T>>();
            state.matrix = None;
            let matrix = typed_as!(columns.dtype, I: Index => {
                let (offsets, columns) = (offsets.vector_on::<I>(cpu, "indptr")?, columns.vector_on::<I>(cpu, "indices")?);
                Matrix::new(&self.ranks, block_size, offsets.as_slice()?, columns.as_slice()?, &values.values::<T>()?)
            });
            state.take(matrix, &self.options)
        }))
    }

    /// Takes other values for the last matrix.
    fn refactor(&self, py: Python, values: &Array) -> Outcome<()> {
        let state = &mut *self.state.lock(py)?;
        self.run(py, &[values], || typed_as!(self.dtype, T: Scalar => {
            let state = state.get::<State<T>>();
            let matrix = state.matrix.as_ref().expect("the Python half gives the indices after a failure").with_values(&values.values()?);
            state.take(matrix, &self.options)
        }))
    }

    /// As that of [`crate::solver::Solver`].
    fn solve<'py>(
        &self,
        py: Python<'py>,
        b: &Array,
        guess: Option<&Array>,
    ) -> Outcome<(Array, Bound<'py, PyDict>, Option<PyErr>)> {
        let state = &mut *self.state.lock(py)?;
        let (x, report) = self.run(py, &[b, guess.unwrap_or(b)], || typed_as!(self.dtype, T: Scalar => {
            let guess = guess.map(|guess| guess.batch(&[], "the guess")).transpose()?;
            let solution = state.get::<State<T>>().solver()?.solve_many(&b.batch(&[], "the right-hand side")?, guess.as_ref())?;
            Ok((shaped_like(b, solution.x)?, solution.report))
        }))?;
        Ok((x, fields(py, &report)?, report.check().err().map(|error| Raised::from(error).into())))
    }

    #[getter]
    fn device(&self, py: Python) -> Outcome<String> {
        let state = &mut *self.state.lock(py)?;
        Ok(
            typed_as!(self.dtype, T: Scalar => state.get::<State<T>>().solver().map(|solver| solver.device().to_string()))?,
        )
    }
}

impl DistributedSolver {
    fn run<R: Send>(
        &self,
        py: Python,
        arrays: &[&Array],
        work: impl FnOnce() -> Result<R> + Send,
    ) -> Outcome<R> {
        let places = Vec::from_iter(arrays.iter().map(|array| &array.place));
        self.interrupt.run(py, &places, || self.ranks.together(work))
    }
}

impl<T: Scalar> State<T> {
    /// Factors a matrix. If there is none, or that fails, so do the solves from then on.
    fn take(&mut self, matrix: Result<Matrix<T>>, options: &Options) -> Result<()> {
        let Ok(matrix) = matrix else {
            self.solver.iter_mut().for_each(Solver::forget_values);
            return matrix.map(drop);
        };
        let matrix = self.matrix.insert(matrix);
        match &mut self.solver {
            Some(solver) => solver.refactor(matrix),
            none => Solver::new(matrix, options).map(|solver| *none = Some(solver)),
        }
    }

    fn solver(&mut self) -> Result<&mut Solver<T>> {
        self.solver.as_mut().ok_or_else(|| Error::Invalid("the solver has no matrix".into()))
    }
}
