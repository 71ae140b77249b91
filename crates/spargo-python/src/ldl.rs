//! LDLᵀ, of a sparse or a dense matrix.

use pyo3::{prelude::*, types::PyDict};
use spargo::{
    Device, Layout,
    ldl::{Analysis, Factor, Options, Ordering, Symmetry},
};

use crate::{
    array::{Array, Place},
    call::{self, Erased, Exclusive, Interrupt},
    dense::checked_solve,
    dtype::{DType, typed_as},
    errors::{Outcome, Raised},
    matrix::{self, Compressed},
    solver::{Borrowed, Operand, fields, shaped_like},
};

/// The options for a pattern, and its analysis if that was asked for.
#[pyclass(frozen, module = "spargo._native")]
pub struct LdlAnalysis {
    options: Options,
    analysis: Option<Analysis>,
}

#[pymethods]
impl LdlAnalysis {
    /// Without a matrix, the ordering is left to the factor.
    #[new]
    fn new(
        py: Python,
        a: Option<Operand>,
        by_columns: bool,
        ordering: &Bound<PyAny>,
        seed: u64,
        signs: Option<&Array>,
        symmetry: Option<&str>,
    ) -> Outcome<Self> {
        let mut options = Options::default()
            .ordering(matrix::ordering(ordering, Ordering::Given)?)
            .layout(if by_columns { Layout::ColumnMajor } else { Layout::RowMajor })
            .seed(seed);
        if let Some(signs) = signs {
            let signs = signs.vector_on::<f64>(&Device::cpu(), "signs")?;
            // Any other number becomes 0, which the library refuses.
            options = options.signs(
                signs
                    .as_slice()?
                    .iter()
                    .map(|&sign| i8::from(sign == 1.0) - i8::from(sign == -1.0))
                    .collect(),
            );
        }
        if let Some(symmetry) = symmetry {
            options = options.symmetry(symmetry.parse()?);
        }
        let Some(a) = a.map(Borrowed::from) else { return Ok(Self { options, analysis: None }) };
        let interrupt = Interrupt::default();
        let analysis = interrupt.run(py, &[&a.values.place], || {
            let followed = options.clone().progress(interrupt.progress());
            typed_as!(a.values.dtype, T: Scalar => Analysis::new(a.rows::<T>()?.pattern(), &followed))
        })?;
        Ok(Self { options, analysis: Some(analysis) })
    }

    /// The entries of L and the flops.
    fn size(&self) -> Option<(u64, f64)> {
        self.analysis.as_ref().map(|analysis| (analysis.factor_nnz(), analysis.factor_flops()))
    }

    fn permutation(&self, py: Python, place: &Place) -> Outcome<Array> {
        let order = self.analysis.as_ref().map_or(&[][..], Analysis::permutation);
        call::brief(py, &place.device, &[place], || matrix::indices(order, place))
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct LdlFactor {
    factor: Exclusive<Erased>,
    dtype: DType,
    device: Device,
    interrupt: Interrupt,
}

/// Runs `$work` with the factor as `$factor`, in its own type `T`.
macro_rules! with_factor {
    ($this:ident, $py:ident, $places:expr, |$factor:ident| $work:expr) => {{
        let erased = &mut *$this.factor.lock($py)?;
        call::brief($py, &$this.device, $places, || {
            typed_as!($this.dtype, T: Scalar => {
                let $factor = erased.get::<Factor<T>>();
                $work
            })
        })
    }};
}

#[pymethods]
impl LdlFactor {
    /// It has no values yet.
    #[new]
    fn new(py: Python, a: Operand, start: &LdlAnalysis, device: &str) -> Outcome<Self> {
        let (a, device, interrupt) = (Borrowed::from(a), call::open(py, device)?, Interrupt::default());
        let dtype = a.values.dtype;
        let factor = interrupt.run(py, &[&a.values.place], || {
            typed_as!(dtype, T: Scalar => match &start.analysis {
                Some(analysis) => Factor::<T>::from_analysis(&analysis.clone().progress(interrupt.progress()), &device),
                None => Factor::for_pattern(a.rows::<T>()?.pattern(), &start.options.clone().progress(interrupt.progress()), &device),
            }.map(Erased::new))
        })?;
        Ok(Self { factor: factor.into(), dtype, device, interrupt })
    }

    /// Without a shift, the last one is kept.
    fn refactor(&self, py: Python, a: Operand, shift: Option<&Array>) -> Outcome<()> {
        let (a, erased) = (Borrowed::from(a), &mut *self.factor.lock(py)?);
        self.interrupt.run(py, &[&a.values.place], || {
            typed_as!(self.dtype, T: Scalar => match shift {
                Some(shift) => erased.get::<Factor<T>>().refactor_shifted(&a.rows()?, shift.vector_on(&Device::cpu(), "the shift")?.as_slice()?),
                None => erased.get::<Factor<T>>().refactor(&a.rows()?),
            })
        })
    }

    /// Returns the solutions, the fields of `spargo.Report`, and the exception to raise if the solve failed.
    fn solve<'py>(&self, py: Python<'py>, b: &Array) -> Outcome<(Array, Bound<'py, PyDict>, Option<PyErr>)> {
        let erased = &mut *self.factor.lock(py)?;
        let (x, report) = self.interrupt.run_if_on_cpu(py, &self.device, &[&b.place], || {
            typed_as!(self.dtype, T: Scalar => {
                let solution = erased.get::<Factor<T>>().solve_many(&b.batch(&[], "the right-hand side")?.matrix(0)?)?;
                Ok((shaped_like(b, solution.x)?, solution.report))
            })
        })?;
        Ok((x, fields(py, &report)?, report.check().err().map(|error| Raised::from(error).into())))
    }

    fn precondition(&self, py: Python, r: &Array) -> Outcome<Array> {
        with_factor!(self, py, &[&r.place], |factor| {
            checked_solve::<T>(r, &[], &self.device, false, |z| {
                factor.precondition_in_place(&mut spargo::Dense::new(z.shape(), z.layout(), z.values_mut())?)
            })
        })
    }

    fn inertia(&self, py: Python) -> Outcome<(usize, usize, usize)> {
        with_factor!(self, py, &[], |factor| factor.inertia().map(|it| (it.positive, it.negative, it.zero)))
    }

    fn is_hermitian(&self, py: Python) -> Outcome<bool> {
        with_factor!(self, py, &[], |factor| Ok(factor.symmetry()? == Symmetry::Hermitian))
    }

    /// The perturbed pivots, the entries of L, and the plans.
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

    /// The diagonal of the inverse, and if they are wanted its entries on the pattern.
    fn selected(&self, py: Python, wants_entries: bool, place: &Place) -> Outcome<(Option<Array>, Array)> {
        let erased = &mut *self.factor.lock(py)?;
        self.interrupt.run(py, &[place], || {
            typed_as!(self.dtype, T: Scalar => match erased.get::<Factor<T>>() {
                factor if wants_entries => {
                    let selected = factor.selected_inverse()?;
                    Ok((Some(matrix::values(selected.entries, place)?), Array::of_vector(selected.diagonal, place)?))
                }
                factor => Ok((None, Array::of_vector(factor.inverse_diagonal()?, place)?)),
            })
        })
    }

    /// The indices and the offsets of the first matrix.
    fn pattern(&self, py: Python, place: &Place) -> Outcome<(Array, Array)> {
        with_factor!(self, py, &[place], |factor| matrix::index_arrays(factor.pattern(), place))
    }

    /// L and D at the first place, and the permutation at the second.
    fn parts(&self, py: Python, sparse: &Place, dense: &Place) -> Outcome<(Compressed, Compressed, Array)> {
        with_factor!(self, py, &[sparse, dense], |factor| {
            let parts = factor.parts()?;
            let [lower, diagonal] =
                [&parts.lower, &parts.diagonal].map(|part| matrix::compressed(part, sparse));
            Ok((lower?, diagonal?, matrix::indices(&parts.permutation, dense)?))
        })
    }
}
