//! Dense Cholesky, of one matrix or a batch.

use pyo3::prelude::*;
use spargo::{
    Batch, Device, Layout, Result, Scalar,
    dense::{BatchFactor, Options, Triangle},
};

use crate::{
    array::{Array, Place},
    call::{self, Erased, Exclusive, Interrupt},
    dtype::{DType, Typed, typed_as},
    errors::{Outcome, require},
};

/// Which of the two triangular solves to run.
#[pyclass(frozen, eq, from_py_object, module = "spargo._native")]
#[derive(Clone, Copy, PartialEq)]
pub enum Halves {
    Both,
    Forward,
    Backward,
}

/// Solves in a copy of `b` on `device`.
pub fn checked_solve<T: Scalar + Typed>(
    b: &Array,
    leading: &[usize],
    device: &Device,
    check_finite: bool,
    solve: impl FnOnce(&mut Batch<T>) -> Result<()>,
) -> Result<Array> {
    let given = b.batch::<T>(leading, "the right-hand side")?;
    let mut x = given.to(device)?;
    solve(&mut x)?;
    if check_finite {
        x.check_finite("the solution")
            .or_else(|error| given.check_finite("the right-hand side").and(Err(error)))?;
    }
    b.like(x.into_values())
}

#[pyclass(frozen, module = "spargo._native")]
pub struct DenseFactor {
    /// With whether they are those of the last matrix.
    factors: Exclusive<(Erased, bool)>,
    shape: Vec<usize>,
    dtype: DType,
    device: Device,
    /// Without one, both must agree, and the lower is factored.
    triangle: Option<Triangle>,
    interrupt: Interrupt,
}

#[pymethods]
impl DenseFactor {
    #[new]
    fn new(py: Python, a: &Array, is_lower: Option<bool>, regularize: bool, device: &str) -> Outcome<Self> {
        require!(
            a.shape.len() >= 2,
            "a matrix must have two axes, and a batch more, but this has {}",
            a.shape.len()
        );
        let triangle = is_lower.map(|is_lower| if is_lower { Triangle::Lower } else { Triangle::Upper });
        let (device, leading) = (call::open(py, device)?, &a.shape[..a.shape.len() - 2]);
        let interrupt = Interrupt::default();
        let options = Options::default().regularize(regularize).progress(interrupt.progress());
        let factors = interrupt.run_if_on_cpu(py, &device, &[&a.place], || {
            typed_as!(a.dtype, T: Scalar => {
                let storage = a.batch::<T>(leading, "the matrix")?.to(&device)?;
                triangle.map_or_else(|| storage.check_hermitian(), |_| Ok(()))?;
                let factors = BatchFactor::with_options(storage, triangle.unwrap_or(Triangle::Lower), &options)?;
                factors.check().map(|()| Erased::new(factors))
            })
        })?;
        Ok(Self {
            factors: (factors, true).into(),
            shape: a.shape.clone(),
            dtype: a.dtype,
            device,
            triangle,
            interrupt,
        })
    }

    fn refactor(&self, py: Python, a: &Array) -> Outcome<()> {
        let (factors, are_current) = &mut *self.factors.lock(py)?;
        *are_current = false;
        require!(
            a.shape == self.shape,
            "the matrix has the shape {:?}, but the factor {:?}",
            a.shape,
            self.shape
        );
        self.interrupt.run_if_on_cpu(py, &self.device, &[&a.place], || {
            typed_as!(self.dtype, T: Scalar => {
                let given = a.batch::<T>(self.leading(), "the matrix")?;
                let a = if *given.device() == self.device { given } else { given.to(&self.device)? };
                self.triangle.map_or_else(|| a.check_hermitian(), |_| Ok(()))?;
                let factors = factors.get::<BatchFactor<T>>();
                factors.refactor(&a).and_then(|()| factors.check()).map(|()| *are_current = true)
            })
        })
    }

    fn solve(&self, py: Python, b: &Array, halves: Halves, check_finite: bool) -> Outcome<Array> {
        self.with_factors(py, &b.place, |factors| {
            typed_as!(self.dtype, T: Scalar => checked_solve::<T>(b, self.leading(), &self.device, check_finite, |x| {
                let factors = factors.get::<BatchFactor<T>>();
                match halves {
                    Halves::Both => factors.solve_in_place(x),
                    Halves::Forward => factors.solve_forward_in_place(x),
                    Halves::Backward => factors.solve_backward_in_place(x),
                }
            }))
        })
    }

    fn logdet(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.with_factors(py, place, |factors| {
            let logarithms =
                typed_as!(self.dtype, T: Scalar => factors.get::<BatchFactor<T>>().log_determinants())?;
            Array::of(logarithms.into(), self.leading(), Layout::RowMajor, place)
        })
    }

    fn perturbed_pivots(&self, py: Python) -> Outcome<usize> {
        let (factors, _) = &mut *self.factors.lock(py)?;
        Ok(typed_as!(self.dtype, T: Scalar => Ok(factors.get::<BatchFactor<T>>().perturbed_pivots()))?)
    }

    fn lower(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.with_factors(
            py,
            place,
            |factors| typed_as!(self.dtype, T: Scalar => self.result(factors.get::<BatchFactor<T>>().lower()?, place)),
        )
    }

    fn permutation(&self, py: Python, place: &Place) -> Outcome<Array> {
        let identity = Vec::from_iter(0..self.shape[self.shape.len() - 1] as i64);
        call::brief(py, &place.device, &[place], || Array::of_vector(identity, place))
    }

    fn inverse(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.with_factors(
            py,
            place,
            |factors| typed_as!(self.dtype, T: Scalar => self.result(factors.get::<BatchFactor<T>>().inverse()?, place)),
        )
    }
}

impl DenseFactor {
    fn leading(&self) -> &[usize] {
        &self.shape[..self.shape.len() - 2]
    }

    fn result<T: Scalar + Typed>(&self, matrices: Batch<'static, T>, place: &Place) -> Result<Array> {
        let layout = matrices.layout();
        Array::of(matrices.into_values(), &self.shape, layout, place)
    }

    fn with_factors<R: Send>(
        &self,
        py: Python,
        place: &Place,
        work: impl FnOnce(&mut Erased) -> Result<R> + Send,
    ) -> Outcome<R> {
        let (factors, are_current) = &mut *self.factors.lock(py)?;
        require!(*are_current, "the factor has no values until a refactor succeeds");
        call::brief(py, &self.device, &[place], || work(factors))
    }
}
