//! LU, and least squares, of a sparse or a dense matrix.

use pyo3::{prelude::*, types::PyDict};
use spargo::{
    Batch, Device, Error, Placement,
    lu::{Factor, Operator, Options, Ordering},
};

use crate::{
    array::{Array, Place},
    call::{Erased, Exclusive, Interrupt},
    dtype::{DType, typed_as},
    errors::{Outcome, Raised},
    matrix::{self, Compressed},
    solver::{Borrowed, Operand, by_columns, fields, shaped_like},
};

/// Opening a device may take a while.
fn placement(py: Python, device: Option<&str>) -> spargo::Result<Placement> {
    py.detach(|| device.map_or(Ok(Placement::WithMatrix), str::parse))
}

#[pyclass(frozen, module = "spargo._native")]
pub struct LuFactor {
    factor: Exclusive<Erased>,
    dtype: DType,
    interrupt: Interrupt,
}

/// Runs `$work` with the factor as `$factor`, in its own type `T`.
macro_rules! with_factor {
    ($this:ident, $py:ident, $places:expr, |$factor:ident| $work:expr) => {{
        let erased = &mut *$this.factor.lock($py)?;
        $this.interrupt.run($py, $places, || {
            typed_as!($this.dtype, T: Scalar => {
                let $factor = erased.get::<Factor<T>>();
                $work
            })
        })
    }};
}

#[pymethods]
impl LuFactor {
    #[new]
    fn new(
        py: Python,
        a: Operand,
        ordering: &Bound<PyAny>,
        seed: u64,
        device: Option<&str>,
    ) -> Outcome<Self> {
        let (a, interrupt) = (Borrowed::from(a), Interrupt::default());
        let options = Options::default()
            .ordering(matrix::ordering(ordering, Ordering::Given)?)
            .seed(seed)
            .device(placement(py, device)?)
            .progress(interrupt.progress());
        let factor = interrupt.run(
            py,
            &[&a.values.place],
            || typed_as!(a.values.dtype, T: Scalar => Factor::new(a.view::<T>()?, &options).map(Erased::new)),
        )?;
        Ok(Self { factor: factor.into(), dtype: a.values.dtype, interrupt })
    }

    fn refactor(&self, py: Python, a: Operand) -> Outcome<()> {
        let a = Borrowed::from(a);
        with_factor!(self, py, &[&a.values.place], |factor| factor.refactor(a.view::<T>()?))
    }

    /// Returns the solutions, the fields of `spargo.Report`, and the exception to raise if the solve failed.
    fn solve<'py>(
        &self,
        py: Python<'py>,
        b: &Array,
        trans: &str,
    ) -> Outcome<(Array, Bound<'py, PyDict>, Option<PyErr>)> {
        let operator = match trans {
            "N" => Operator::Plain,
            "T" => Operator::Transpose,
            "H" => Operator::Adjoint,
            _ => Err(Error::Invalid(format!("trans must be \"N\", \"T\" or \"H\", not {trans:?}")))?,
        };
        let (x, report) = with_factor!(self, py, &[&b.place], |factor| {
            let solution = factor.solve_many(&b.batch(&[], "the right-hand side")?.matrix(0)?, operator)?;
            Ok((shaped_like(b, solution.x)?, solution.report))
        })?;
        Ok((x, fields(py, &report)?, report.check().err().map(|error| Raised::from(error).into())))
    }

    fn precondition(&self, py: Python, r: &Array, adjoint: bool) -> Outcome<Array> {
        with_factor!(self, py, &[&r.place], |factor| {
            let z = factor.precondition(&r.batch(&[], "the right-hand side")?.matrix(0)?, adjoint)?;
            shaped_like(r, z.into())
        })
    }

    fn device(&self, py: Python) -> Outcome<String> {
        with_factor!(self, py, &[], |factor| Ok(Device::to_string(factor.device())))
    }

    /// The perturbed pivots, the entries of L and U, and the plans.
    fn counts(&self, py: Python) -> Outcome<(usize, u64, usize)> {
        with_factor!(self, py, &[], |factor| factor.summary().map(|it| (
            it.perturbed_pivots,
            it.factor_nnz,
            it.plans
        )))
    }

    /// The sign as an array of one element, and the logarithm.
    fn slogdet(&self, py: Python, host: &Place) -> Outcome<(Array, f64)> {
        with_factor!(self, py, &[], |factor| {
            let (sign, logarithm) = factor.log_determinant()?;
            Ok((Array::of_vector(vec![sign], host)?, logarithm))
        })
    }

    fn condition_estimate(&self, py: Python) -> Outcome<f64> {
        with_factor!(self, py, &[], |factor| factor.condition_estimate())
    }

    /// L and U at the first place. At the second, the position of each row and of each column in those, and then their scales.
    fn parts(&self, py: Python, sparse: &Place, dense: &Place) -> Outcome<([Compressed; 2], [Array; 4])> {
        with_factor!(self, py, &[sparse, dense], |factor| {
            let parts = factor.parts()?;
            let [lower, upper] = [&parts.lower, &parts.upper].map(|part| matrix::compressed(part, sparse));
            let [rows, columns] = parts.positions()?.map(|positions| matrix::indices(&positions, dense));
            let [of_rows, of_columns] =
                [parts.row_scales, parts.column_scales].map(|it| Array::of_vector(it, dense));
            Ok(([lower?, upper?], [rows?, columns?, of_rows?, of_columns?]))
        })
    }
}

#[pyfunction]
pub fn lstsq(py: Python, a: Operand, b: &Array, damp: f64, device: Option<&str>) -> Outcome<Array> {
    let (a, interrupt) = (Borrowed::from(a), Interrupt::default());
    let options = spargo::lstsq::Options::default()
        .damp(damp)
        .device(placement(py, device)?)
        .progress(interrupt.progress());
    interrupt.run(py, &[&a.values.place, &b.place], || {
        typed_as!(a.values.dtype, T: Scalar => {
            let solution = spargo::lstsq::solve(a.view::<T>()?, &b.batch(&[], "the right-hand side")?.matrix(0)?, &options)?;
            let shape = [&[solution.x.shape().0], &b.shape[1..]].concat();
            by_columns(Batch::from(solution.x), &shape, &b.place)
        })
    })
}
