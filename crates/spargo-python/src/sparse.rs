//! Sparse Cholesky, of a matrix or of its normal equations.

use pyo3::prelude::*;
use spargo::{
    Coo, Dense, Device, Error, Layout, Scalar,
    cholesky::{Analysis, Factor, NormalFactor, Options, Ordering},
    dense::Triangle,
};

use crate::{
    array::{Array, Place},
    call::{self, Erased, Exclusive, Interrupt},
    dense::{Halves, checked_solve},
    dtype::{DType, typed_as},
    errors::Outcome,
    matrix::{self, Compressed, Matrix},
};

enum Held<T> {
    Plain(Box<Factor<T>>),
    Normal(Box<NormalFactor<T>>),
}

impl<T: Scalar> Held<T> {
    fn factor(&mut self) -> &mut Factor<T> {
        match self {
            Self::Plain(factor) => factor,
            Self::Normal(factor) => factor,
        }
    }
}

#[pyclass(frozen, module = "spargo._native")]
pub struct SparseFactor {
    held: Exclusive<Erased>,
    dtype: DType,
    device: Device,
    interrupt: Interrupt,
}

/// Runs `$work` with the factor as `$factor`, in its own type `T`. With `interruptible`, Ctrl-C can end it on the CPU.
macro_rules! with_factor {
    ($this:ident, $py:ident, $places:expr, |$factor:ident| $work:expr) => {{
        let erased = &mut *$this.held.lock($py)?;
        call::brief($py, &$this.device, $places, with_factor!(@typed $this, erased, $factor, $work))
    }};
    (interruptible $this:ident, $py:ident, $places:expr, |$factor:ident| $work:expr) => {{
        let erased = &mut *$this.held.lock($py)?;
        $this.interrupt.run_if_on_cpu($py, &$this.device, $places, with_factor!(@typed $this, erased, $factor, $work))
    }};
    (@typed $this:ident, $erased:ident, $factor:ident, $work:expr) => {
        || typed_as!($this.dtype, T: Scalar => {
            let $factor = $erased.get::<Held<T>>().factor();
            $work
        })
    };
}

#[pymethods]
impl SparseFactor {
    /// Analyzes and allocates, for `a` itself or, if it `is_normal`, for `A D Aᴴ`.
    #[new]
    fn new(
        py: Python,
        a: &Matrix,
        is_normal: bool,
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
            .updatable(true)
            .progress(interrupt.progress());
        let held = interrupt.run(py, &[&a.values.place], || {
            typed_as!(dtype, T: Scalar => Ok(Erased::new(match is_normal {
                true => Held::Normal(Box::new(NormalFactor::<T>::allocate(&a.view()?, &options, &device)?)),
                false => Held::Plain(Box::new(Factor::allocate(&Analysis::new(&a.pattern, &options)?, &device)?)),
            })))
        })?;
        Ok(Self { held: held.into(), dtype, device, interrupt })
    }

    /// What is not given is kept. Only the normal equations have weights, and can do without a matrix.
    fn refactor(
        &self,
        py: Python,
        a: Option<&Matrix>,
        weights: Option<&Array>,
        shift: Option<f64>,
    ) -> Outcome<()> {
        let erased = &mut *self.held.lock(py)?;
        let places =
            Vec::from_iter(a.map(|a| &a.values).into_iter().chain(weights).map(|array| &array.place));
        self.interrupt.run_if_on_cpu(py, &self.device, &places, || {
            let weights = weights.map(|it| it.vector_on::<f64>(&it.place.device, "weights")).transpose()?;
            typed_as!(self.dtype, T: Scalar => match (erased.get::<Held<T>>(), a.map(Matrix::view).transpose()?, shift) {
                (Held::Normal(factor), a, _) => factor.refactor(a.as_ref(), weights.as_ref(), shift),
                (Held::Plain(factor), Some(a), Some(shift)) => factor.refactor_shifted(&a, shift),
                (Held::Plain(factor), Some(a), None) => factor.refactor(&a),
                (Held::Plain(_), None, _) => Err(Error::Invalid("a refactor needs a matrix".into())),
            })
        })
    }

    /// `A ± C Cᴴ`, given `Cᵀ` on the host. It may need a new analysis on any device.
    fn modify(&self, py: Python, transposed: &Matrix, is_downdate: bool) -> Outcome<()> {
        let erased = &mut *self.held.lock(py)?;
        self.interrupt.run(py, &[], || {
            typed_as!(self.dtype, T: Scalar => {
                let (factor, rows) = (erased.get::<Held<T>>().factor(), transposed.view::<T>()?);
                let mut c = Coo::new((rows.shape().1, rows.shape().0))?;
                rows.entries()?.try_for_each(|(j, i, value)| c.push(i, j, value))?;
                if is_downdate { factor.downdate(&c) } else { factor.update(&c) }
            })
        })
    }

    fn solve(&self, py: Python, b: &Array, halves: Halves, check_finite: bool) -> Outcome<Array> {
        with_factor!(self, py, &[&b.place], |factor| {
            checked_solve::<T>(b, &[], &self.device, check_finite, |x| {
                let x = &mut Dense::new(x.shape(), x.layout(), x.values_mut())?;
                match halves {
                    Halves::Both => factor.solve_in_place(x),
                    Halves::Forward => factor.solve_forward_in_place(x),
                    Halves::Backward => factor.solve_backward_in_place(x),
                }
            })
        })
    }

    fn logdet(&self, py: Python) -> Outcome<f64> {
        with_factor!(self, py, &[], |factor| factor.log_determinant())
    }

    fn inverse_diagonal(&self, py: Python, place: &Place) -> Outcome<Array> {
        with_factor!(interruptible self, py, &[place], |factor| Array::of_vector(factor.inverse_diagonal()?, place))
    }

    /// The entries and the diagonal of the inverse, or with `U` and `V` those of a gradient.
    fn selected(
        &self,
        py: Python,
        seed: Option<(PyRef<Array>, PyRef<Array>)>,
        place: &Place,
    ) -> Outcome<(Array, Array)> {
        let seed = seed.map(|(u, v)| [u.clone(), v.clone()]);
        let places =
            Vec::from_iter([place].into_iter().chain(seed.iter().flatten().map(|array| &array.place)));
        with_factor!(interruptible self, py, &places, |factor| {
            let selected = match &seed {
                Some([u, v]) => factor.gradient(&u.dense_on(&self.device, "U")?, &v.dense_on(&self.device, "V")?),
                None => factor.selected_inverse(),
            }?;
            Ok((matrix::values(selected.entries, place)?, Array::of_vector(selected.diagonal, place)?))
        })
    }

    /// The indices and the offsets of the analyzed pattern.
    fn pattern(&self, py: Python, place: &Place) -> Outcome<(Array, Array)> {
        with_factor!(self, py, &[place], |factor| matrix::index_arrays(factor.analysis().pattern(), place))
    }

    fn has_pattern_of(&self, py: Python, a: &Matrix) -> Outcome<bool> {
        with_factor!(self, py, &[&a.values.place], |factor| Ok(*factor.analysis().pattern() == a.pattern))
    }

    /// Whether the triangle that stood for the whole matrix is the lower, unless both were stored.
    fn is_lower(&self, py: Python) -> Outcome<Option<bool>> {
        with_factor!(self, py, &[], |factor| Ok(factor.stored_triangle().map(|it| it == Triangle::Lower)))
    }

    fn nnz(&self, py: Python) -> Outcome<u64> {
        with_factor!(self, py, &[], |factor| Ok(factor.analysis().factor_nnz()))
    }

    fn perturbed_pivots(&self, py: Python) -> Outcome<usize> {
        with_factor!(self, py, &[], |factor| Ok(factor.perturbed_pivots()))
    }

    fn lower(&self, py: Python, place: &Place) -> Outcome<Compressed> {
        with_factor!(self, py, &[place], |factor| matrix::compressed(&factor.lower()?.into(), place))
    }

    fn permutation(&self, py: Python, place: &Place) -> Outcome<Array> {
        with_factor!(self, py, &[place], |factor| matrix::indices(factor.analysis().permutation(), place))
    }
}
