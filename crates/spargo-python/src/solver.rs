//! Solves with a choice of method, and their preconditioners.

use std::sync::Mutex;

use pyo3::prelude::*;
use spargo::{Dense, Device, Layout, Options, Report, Result, Scalar, Vector, cholesky, ilu, krylov};

use crate::{
    array::Array,
    call::{self, Erased, Interrupt},
    dtype::{Typed, typed_as},
    errors::{Outcome, require},
    matrix::{self, Matrix},
};

/// The fields of `spargo.Report`, with the reason for a failure in the place of `converged`.
type Summary = (String, Option<String>, String, f64, f64, Vec<f64>);

/// The options of one solver, checked as far as they can be without its matrix.
#[pyclass(frozen, module = "spargo._native")]
pub struct SolverOptions {
    options: Options,
    interrupt: Interrupt,
}

#[pymethods]
impl SolverOptions {
    #[new]
    fn new(
        method: &str,
        preconditioner: Option<&str>,
        factor_precision: &str,
        rtol: Option<f64>,
        atol: f64,
        max_iterations: usize,
        restart: usize,
        ordering: &Bound<PyAny>,
        seed: u64,
        refine: usize,
    ) -> Outcome<Self> {
        require!(
            matches!(factor_precision, "f64" | "f32"),
            "unknown factor precision {factor_precision:?}; use f64 or f32"
        );
        let precision = if factor_precision == "f32" { ilu::Precision::Single } else { ilu::Precision::Full };
        let incomplete = |kind| ilu::Options::default().kind(kind).precision(precision);
        let interrupt = Interrupt::default();
        let krylov = krylov::Options::default()
            .atol(atol)
            .max_iterations(max_iterations)
            .restart(restart)
            .progress(interrupt.progress());
        let krylov = rtol.into_iter().fold(krylov, krylov::Options::rtol);
        spargo::internal::check_krylov_options(&krylov)?;
        let options = Options::default()
            .method(method.parse::<spargo::Method>()?)
            .preconditioner(preconditioner.map(str::parse).transpose()?.map(incomplete))
            .cholesky(
                cholesky::Options::default()
                    .ordering(matrix::ordering(ordering, cholesky::Ordering::Given)?)
                    .seed(seed)
                    .refine(refine)
                    .progress(interrupt.progress()),
            )
            .krylov(krylov);
        Ok(Self { options, interrupt })
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Solver {
    state: Mutex<(Erased, Matrix)>,
    device: Device,
    interrupt: Interrupt,
}

#[pymethods]
impl Solver {
    /// Analyzes, on the matrix's device.
    #[new]
    fn new(py: Python, a: &Matrix, options: &SolverOptions) -> Outcome<Self> {
        let (options, interrupt) = (&options.options, options.interrupt.clone());
        let analyze = || typed_as!(a.values.dtype, T: Scalar => spargo::Solver::<T>::new(&a.pattern, options).map(Erased::new));
        let solver = interrupt.run(py, &[], analyze)?;
        Ok(Self { state: (solver, a.clone()).into(), device: a.pattern.device().clone(), interrupt })
    }

    /// Returns the row of a Cholesky pivot that is lost in rounding.
    fn refactor(&self, py: Python, a: &Matrix) -> Outcome<Option<usize>> {
        let (solver, kept) = &mut *call::lock(py, &self.state);
        if a.pattern == kept.pattern {
            *kept = a.clone();
        }
        self.interrupt.run(py, &[&a.values.place], || {
            typed_as!(kept.values.dtype, T: Scalar => {
                let solver = solver.get::<spargo::Solver<T>>();
                solver.refactor(&a.view()?).map(|()| solver.cholesky().and_then(cholesky::Factor::nearly_singular_row))
            })
        })
    }

    /// Tunes on the last matrix.
    fn autotune(&self, py: Python) -> Outcome<()> {
        let (solver, a) = &mut *call::lock(py, &self.state);
        self.interrupt.run(py, &[&a.values.place], || {
            typed_as!(a.values.dtype, T: Scalar => solver.get::<spargo::Solver<T>>().autotune(&a.view()?).map(drop))
        })
    }

    fn solve(&self, py: Python, b: &Array, guess: Option<&Array>) -> Outcome<(Array, Vec<Summary>)> {
        let start = guess.unwrap_or(b);
        require!(
            start.shape == b.shape,
            "the guess has the shape {:?}, but the right-hand side {:?}",
            start.shape,
            b.shape
        );
        let (solver, a) = &mut *call::lock(py, &self.state);
        self.interrupt.run(py, &[&b.place, &start.place], || {
            typed_as!(a.values.dtype, T: Scalar => {
                let (solver, a, mut summaries) = (solver.get::<spargo::Solver<T>>(), a.view()?, Vec::new());
                let x = self.for_each_column(b, guess, |b, x| {
                    let report = solver.solve_into(&a, b, x)?;
                    summaries.push(summary(&report, solver.cholesky().is_some()));
                    Ok(())
                })?;
                Ok((x, summaries))
            })
        })
    }

    fn precondition(&self, py: Python, r: &Array) -> Outcome<Array> {
        let (solver, a) = &mut *call::lock(py, &self.state);
        call::brief(py, &self.device, &[&r.place], || {
            typed_as!(a.values.dtype, T: Scalar => {
                self.for_each_column(r, None, |r, z| solver.get::<spargo::Solver<T>>().precondition_into(r, z))
            })
        })
    }
}

impl Solver {
    /// A vector, or a matrix's columns one after another, on the solver's device.
    fn columns<'a, T: Scalar + Typed>(&self, b: &'a Array) -> Result<Dense<'a, T>> {
        let shape = b.batch::<T>(&[], "the right-hand side")?.shape();
        match b.layout {
            Layout::RowMajor if shape.0.min(shape.1) > 1 => b
                .dense_on(&Device::cpu(), "the right-hand side")?
                .to_layout(Layout::ColumnMajor)?
                .to(&self.device),
            _ => Dense::new(shape, Layout::ColumnMajor, b.values_on(&self.device)?),
        }
    }

    fn for_each_column<T: Scalar + Typed>(
        &self,
        b: &Array,
        guess: Option<&Array>,
        mut work: impl FnMut(&Vector<T>, &mut Vector<T>) -> Result<()>,
    ) -> Result<Array> {
        let given = self.columns::<T>(b)?;
        let ((n, count), given) = (given.shape(), given.values());
        let mut x = match guess {
            Some(guess) => self.columns(guess)?.values().to(&self.device)?,
            None => Vector::zeros(n * count, &self.device)?,
        };
        for column in (0..count).map(|k| k * n..(k + 1) * n) {
            work(&given.slice(column.clone())?, &mut x.slice_mut(column)?)?;
        }
        Array::of(x, &b.shape, if count > 1 { Layout::ColumnMajor } else { Layout::RowMajor }, &b.place)
    }
}

fn summary(report: &Report, is_direct: bool) -> Summary {
    let last = report.attempts.last();
    let method = last.filter(|_| !is_direct).map_or("cholesky".into(), |last| last.method.to_string());
    let stop = last.filter(|_| !report.converged()).map_or(krylov::Stop::Converged, |last| last.stop);
    let history =
        report.attempts.iter().flat_map(|attempt| &attempt.history).map(|step| step.residual).collect();
    (
        method,
        report.check().err().map(|error| error.to_string()),
        stop.to_string(),
        report.iterations,
        report.relative_residual,
        history,
    )
}
