//! The Schur complement, of a sparse or a dense matrix.

use pyo3::prelude::*;
use spargo::{
    Dense, Placement, Result, Scalar,
    schur::{Complement, Options},
};

use crate::{
    array::{Array, Place},
    call::{self, Erased, Exclusive, Interrupt},
    dtype::{DType, Typed, typed_as},
    errors::Outcome,
    matrix,
    solver::{Borrowed, Operand},
};

#[pyclass(frozen, module = "spargo._native")]
pub struct Schur {
    complement: Exclusive<Erased>,
    dtype: DType,
    interrupt: Interrupt,
}

/// Runs `$work` with the complement as `$complement`, in its own type `T`.
macro_rules! with_complement {
    ($this:ident, $py:ident, $places:expr, |$complement:ident| $work:expr) => {{
        let erased = &mut *$this.complement.lock($py)?;
        $this.interrupt.run($py, $places, || {
            typed_as!($this.dtype, T: Scalar => {
                let $complement = erased.get::<Complement<T>>();
                $work
            })
        })
    }};
}

#[pymethods]
impl Schur {
    #[new]
    fn new(
        py: Python,
        a: Operand,
        keep: &Array,
        method: &str,
        ordering: &str,
        seed: u64,
        device: &str,
    ) -> Outcome<Self> {
        let (a, device, interrupt) = (Borrowed::from(a), call::open(py, device)?, Interrupt::default());
        let (keep, dtype) = (matrix::rows_listed(keep, "keep")?, a.values.dtype);
        let options = Options::default()
            .method(method.parse()?)
            .ordering(ordering.parse()?)
            .seed(seed)
            .device(Placement::On(device))
            .progress(interrupt.progress());
        let complement = interrupt.run(py, &[&a.values.place], || {
            typed_as!(dtype, T: Scalar => Complement::<T>::new(&a.rows()?, &keep, &options).map(Erased::new))
        })?;
        Ok(Self { complement: complement.into(), dtype, interrupt })
    }

    fn refactor(&self, py: Python, a: Operand) -> Outcome<()> {
        let a = Borrowed::from(a);
        with_complement!(self, py, &[&a.values.place], |complement| complement.refactor(&a.rows()?))
    }

    fn matrix(&self, py: Python, place: &Place) -> Outcome<Array> {
        with_complement!(self, py, &[place], |complement| Array::of_dense(
            complement.matrix()?.to(&place.device)?,
            place
        ))
    }

    fn method(&self, py: Python) -> Outcome<String> {
        with_complement!(self, py, &[], |complement| Ok(complement.method()?.to_string()))
    }

    fn condense(&self, py: Python, b: &Array) -> Outcome<Array> {
        with_complement!(self, py, &[&b.place], |complement| {
            with_axes_of(b, complement.condense(&b.batch(&[], "the right-hand side")?.matrix(0)?)?)
        })
    }

    fn expand(&self, py: Python, kept: &Array, b: Option<&Array>) -> Outcome<Array> {
        with_complement!(self, py, &[&kept.place, &b.unwrap_or(kept).place], |complement| {
            let b = b.map(|b| b.batch(&[], "the right-hand side")).transpose()?;
            let b = b.as_ref().map(|b| b.matrix(0)).transpose()?;
            with_axes_of(
                kept,
                complement.expand(&kept.batch(&[], "the kept solution")?.matrix(0)?, b.as_ref())?,
            )
        })
    }
}

/// Columns at the place of a `given` array, and as a vector if that is one.
fn with_axes_of<T: Scalar + Typed>(given: &Array, columns: Dense<'static, T>) -> Result<Array> {
    match given.shape.len() {
        1 => Array::of_vector(columns.into_values(), &given.place),
        _ => Array::of_dense(columns, &given.place),
    }
}
