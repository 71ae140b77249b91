//! Sparse Cholesky.

use pyo3::prelude::*;
use spargo::{
    Dense, Device, Layout, Result,
    cholesky::{Analysis, Factor, Options, Ordering},
};

use crate::{
    array::{Array, Place},
    call::{self, Erased, Exclusive, Interrupt},
    dense::{Halves, checked_solve},
    dtype::{DType, typed_as},
    errors::Outcome,
    matrix::{self, Compressed, Matrix},
};

#[pyclass(frozen, module = "spargo._native")]
pub struct SparseFactor {
    analysis: Analysis,
    factor: Exclusive<Erased>,
    dtype: DType,
    device: Device,
    interrupt: Interrupt,
}

#[pymethods]
impl SparseFactor {
    /// Analyzes and allocates.
    #[new]
    fn new(
        py: Python,
        a: &Matrix,
        by_columns: bool,
        ordering: &Bound<PyAny>,
        seed: u64,
        refine: usize,
        regularize: bool,
        device: &str,
    ) -> Outcome<Self> {
        let (device, dtype, interrupt) = (call::open(py, device)?, a.values.dtype, Interrupt::default());
        let options = Options::default()
            .ordering(matrix::ordering(ordering, Ordering::Given)?)
            .layout(if by_columns { Layout::ColumnMajor } else { Layout::RowMajor })
            .seed(seed)
            .refine(refine)
            .regularize(regularize)
            .progress(interrupt.progress());
        let (analysis, factor) = interrupt.run(py, &[], || {
            let analysis = Analysis::new(&a.pattern, &options)?;
            let factor =
                typed_as!(dtype, T: Scalar => Factor::<T>::allocate(&analysis, &device).map(Erased::new))?;
            Ok((analysis, factor))
        })?;
        Ok(Self { analysis, factor: factor.into(), dtype, device, interrupt })
    }

    /// Without a shift, the last one is kept.
    fn refactor(&self, py: Python, a: &Matrix, shift: Option<f64>) -> Outcome<()> {
        let factor = &mut *self.factor.lock(py)?;
        self.interrupt.run_if_on_cpu(py, &self.device, &[&a.values.place], || {
            typed_as!(self.dtype, T: Scalar => {
                let (factor, a) = (factor.get::<Factor<T>>(), a.view()?);
                match shift {
                    Some(shift) => factor.refactor_shifted(&a, shift),
                    None => factor.refactor(&a),
                }
            })
        })
    }

    fn solve(&self, py: Python, b: &Array, halves: Halves, check_finite: bool) -> Outcome<Array> {
        self.with_factor(py, &[&b.place], |factor| {
            typed_as!(self.dtype, T: Scalar => checked_solve::<T>(b, &[], &self.device, check_finite, |x| {
                let (factor, x) = (factor.get::<Factor<T>>(), &mut Dense::new(x.shape(), x.layout(), x.values_mut())?);
                match halves {
                    Halves::Both => factor.solve_in_place(x),
                    Halves::Forward => factor.solve_forward_in_place(x),
                    Halves::Backward => factor.solve_backward_in_place(x),
                }
            }))
        })
    }

    fn logdet(&self, py: Python) -> Outcome<f64> {
        self.with_factor(
            py,
            &[],
            |factor| typed_as!(self.dtype, T: Scalar => factor.get::<Factor<T>>().log_determinant()),
        )
    }

    fn perturbed_pivots(&self, py: Python) -> Outcome<usize> {
        let factor = &mut *self.factor.lock(py)?;
        Ok(typed_as!(self.dtype, T: Scalar => Ok(factor.get::<Factor<T>>().perturbed_pivots()))?)
    }

    fn lower(&self, py: Python, place: &Place) -> Outcome<Compressed> {
        self.with_factor(py, &[place], |factor| {
            typed_as!(self.dtype, T: Scalar => matrix::compressed(&factor.get::<Factor<T>>().lower()?.into(), place))
        })
    }

    fn permutation(&self, py: Python, place: &Place) -> Outcome<Array> {
        call::brief(py, &place.device, &[place], || matrix::indices(self.analysis.permutation(), place))
    }

    #[getter]
    fn nnz(&self) -> u64 {
        self.analysis.factor_nnz()
    }
}

impl SparseFactor {
    fn with_factor<R: Send>(
        &self,
        py: Python,
        places: &[&Place],
        work: impl FnOnce(&mut Erased) -> Result<R> + Send,
    ) -> Outcome<R> {
        let factor = &mut *self.factor.lock(py)?;
        call::brief(py, &self.device, places, || work(factor))
    }
}
