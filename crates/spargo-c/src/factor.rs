//! The three sparse factorizations.

use std::ffi::{c_char, c_int, c_void};

use spargo::{
    Batch, Bsr, Dense, Device, Placement, Result, Scalar, Solution,
    cholesky::{self, Selected},
    ldl::{self, Inertia},
    lu::{self, Operator},
};

use crate::{
    arguments::{offer, size},
    context::Arrays,
    derived::{Derived, Object},
    handle::{self, Handle},
    matrix::{Recipe, spargo_matrix},
    options::Pairs,
    status::{guard, invalid, spargo_status},
    types::with_type,
};

/// A sparse Cholesky, LDL or LU factor.
pub struct spargo_factor(Derived);

impl Handle for spargo_factor {
    const NAME: &'static str = "spargo_factor";
}

struct Factor<T: Scalar> {
    method: Method<T>,
    /// That of the first matrix.
    recipe: Recipe,
}

enum Method<T: Scalar> {
    Cholesky(Box<cholesky::Factor<T>>),
    Ldl(Box<ldl::Factor<T>>),
    Lu(Box<lu::Factor<T>>),
}

#[derive(Clone, Copy)]
enum Kind {
    Cholesky,
    Ldl,
    Lu,
}

impl Kind {
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Cholesky => &["device", "ordering", "seed", "refine", "regularize"],
            Self::Ldl => &["device", "ordering", "seed", "symmetry"],
            Self::Lu => &["device", "ordering", "seed"],
        }
    }
}

impl<T: Scalar> Factor<T> {
    fn new(kind: Kind, matrix: &spargo_matrix, pairs: &Pairs, device: &Device) -> Result<Self> {
        let ((a, recipe), progress) = (matrix.whole()?, matrix.context.progress());
        let ordering = pairs.get("ordering")?.unwrap_or_else(|| matrix.hints.ordering());
        let (seed, base) = (pairs.get("seed")?.unwrap_or_default(), matrix.context.index_base);
        let method = match kind {
            Kind::Cholesky => {
                let options = cholesky::Options::default().ordering(ordering).seed(seed).progress(progress);
                let options = pairs.apply("refine", options, cholesky::Options::refine)?;
                let options = pairs.apply("regularize", options, cholesky::Options::regularize)?;
                let mut factor =
                    cholesky::Factor::allocate(&cholesky::Analysis::new(a.pattern(), &options)?, device)?;
                factor.refactor(&a)?;
                Method::Cholesky(factor.into())
            }
            Kind::Ldl => {
                let options = ldl::Options::default().ordering(ordering).seed(seed).progress(progress);
                let options = pairs.apply("symmetry", options.counting_from(base), ldl::Options::symmetry)?;
                let mut factor = ldl::Factor::for_pattern(a.pattern(), &options, device)?;
                factor.refactor(&a)?;
                Method::Ldl(factor.into())
            }
            Kind::Lu => {
                let options = lu::Options::default()
                    .counting_from(base)
                    .ordering(ordering)
                    .seed(seed)
                    .progress(progress);
                Method::Lu(lu::Factor::new(a, &options.device(Placement::On(device.clone())))?.into())
            }
        };
        Ok(Self { method, recipe: recipe.clone() })
    }

    fn refactor(&mut self, a: Bsr<T>) -> Result<()> {
        match &mut self.method {
            Method::Cholesky(factor) => factor.refactor(&a),
            Method::Ldl(factor) => factor.refactor(&a),
            Method::Lu(factor) => factor.refactor(a),
        }
    }

    fn solve(&mut self, b: &Dense<T>, operator: Operator) -> Result<Batch<'static, T>> {
        let checked = |Solution { x, report, .. }| report.check().map(|()| x);
        match (&mut self.method, operator) {
            (Method::Lu(factor), _) => checked(factor.solve_many(b, operator)?),
            (Method::Cholesky(factor), Operator::Plain) => factor.solve_many(b).map(Batch::from),
            (Method::Ldl(factor), Operator::Plain) => checked(factor.solve_many(b)?),
            _ => Err(invalid!(
                "only an LU factor has transposed solves, since the others are of symmetric matrices"
            )),
        }
    }

    fn inertia(&self) -> Result<Inertia> {
        match &self.method {
            Method::Cholesky(factor) => factor.inertia(),
            Method::Ldl(factor) => factor.inertia(),
            Method::Lu(_) => Err(invalid!("an LU factor does not show the inertia; use spargo_ldl")),
        }
    }

    fn log_determinant(&self) -> Result<(T, f64)> {
        match &self.method {
            Method::Cholesky(factor) => Ok((T::ONE, factor.log_determinant()?)),
            Method::Ldl(factor) => factor.log_determinant(),
            Method::Lu(factor) => factor.log_determinant(),
        }
    }

    /// The entries of the factor, and its lifted pivots.
    fn size(&self) -> Result<(u64, usize)> {
        match &self.method {
            Method::Cholesky(factor) => Ok((factor.analysis().factor_nnz(), factor.perturbed_pivots())),
            Method::Ldl(factor) => factor.summary().map(|it| (it.factor_nnz, it.perturbed_pivots)),
            Method::Lu(factor) => factor.summary().map(|it| (it.factor_nnz, it.perturbed_pivots)),
        }
    }

    fn selected_inverse(&mut self) -> Result<Selected<T>> {
        match &mut self.method {
            Method::Cholesky(factor) => factor.selected_inverse(),
            Method::Ldl(factor) => factor.selected_inverse(),
            Method::Lu(_) => Err(invalid!("an LU factor has no selected inverse")),
        }
    }
}

unsafe fn create(
    kind: Kind,
    factor: *mut *mut spargo_factor,
    matrix: *const spargo_matrix,
    options: *const c_char,
) -> spargo_status {
    handle::create(factor, "factor", || {
        let derived = Derived::new(matrix, |a| {
            let pairs = Pairs::read(options)?.among(kind.options())?;
            let device =
                if pairs.device().is_empty() { a.context.device.clone() } else { pairs.device().parse()? };
            let object = with_type!(a.value_type, T: Scalar => Factor::<T>::new(kind, a, &pairs, &device).map(Object::new))?;
            Ok((object, device))
        });
        derived.map(spargo_factor)
    })
}

/// The body of a function on a factor. `$work` has the factor in its own type `T`, its number of rows, and the caller's arrays.
macro_rules! with_factor {
    ($handle:expr, $T:ident, |$factor:ident, $rows:pat_param, $arrays:pat_param| $work:expr) => {
        guard(|| {
            handle::with($handle, "factor", |spargo_factor(derived)| {
                let $rows = derived.rows;
                with_type!(derived.value_type, $T: Scalar => derived.run(|object, $arrays: &Arrays| {
                    let $factor = object.get::<Factor<$T>>();
                    $work
                }))
            })
        })
    };
}

/// Factors a positive definite matrix, which stores its lower triangle, its upper or both. The options are
///   device      cpu, cuda or cuda:N; by default the matrix's
///   ordering    auto, dissection, amd or natural
///   seed        that of the dissection
///   refine      the steps of iterative refinement in each solve; by default 0
///   regularize  true lifts the lost pivots of a singular matrix, as an interior-point method needs
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_cholesky(
    factor: *mut *mut spargo_factor,
    matrix: *const spargo_matrix,
    options: *const c_char,
) -> spargo_status {
    create(Kind::Cholesky, factor, matrix, options)
}

/// Factors any symmetric or Hermitian matrix, singular or not, which stores its lower triangle, its upper or both. The
/// options are device, ordering and seed as for spargo_cholesky, and
///   symmetry    hermitian or symmetric, for one triangle of a complex matrix whose diagonal is real
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_ldl(
    factor: *mut *mut spargo_factor,
    matrix: *const spargo_matrix,
    options: *const c_char,
) -> spargo_status {
    create(Kind::Ldl, factor, matrix, options)
}

/// Factors any nonsingular matrix. The options are device, ordering and seed as for spargo_cholesky.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_lu(
    factor: *mut *mut spargo_factor,
    matrix: *const spargo_matrix,
    options: *const c_char,
) -> spargo_status {
    create(Kind::Lu, factor, matrix, options)
}

/// Takes new values, as spargo_solver_refactor does.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_factor_refactor(
    factor: *mut spargo_factor,
    matrix: *const spargo_matrix,
) -> spargo_status {
    guard(|| {
        handle::with(factor, "factor", |spargo_factor(derived)| {
            with_type!(derived.value_type, T: Scalar => {
                derived.refactor(matrix, |object, a| object.get::<Factor<T>>().refactor(a.whole()?.0))
            })
        })
    })
}

unsafe fn solve(
    factor: *mut spargo_factor,
    operator: Operator,
    num_rhs: i64,
    b: *const c_void,
    x: *mut c_void,
) -> spargo_status {
    with_factor!(factor, T, |factor, rows, arrays| {
        let b = arrays.columns(b, (rows, size(num_rhs, "num_rhs")?), "b")?;
        arrays.output(x, b.values().len(), "x")?.set(factor.solve(&b, operator)?.values())
    })
}

/// Solves A x = b for `num_rhs` right-hand sides. LDL and LU refine the answer. `x` may be `b` itself, and after an
/// error it is unchanged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_factor_solve(
    factor: *mut spargo_factor,
    num_rhs: i64,
    b: *const c_void,
    x: *mut c_void,
) -> spargo_status {
    solve(factor, Operator::Plain, num_rhs, b, x)
}

/// The same with the transpose of an LU factor's matrix, or unless `conjugate` is 0 with its conjugate transpose.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_factor_solve_transposed(
    factor: *mut spargo_factor,
    conjugate: c_int,
    num_rhs: i64,
    b: *const c_void,
    x: *mut c_void,
) -> spargo_status {
    solve(factor, if conjugate == 0 { Operator::Transpose } else { Operator::Adjoint }, num_rhs, b, x)
}

/// The number of entries in the factor, and of the pivots that were lifted because the matrix is singular. Either may
/// be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_factor_size(
    factor: *const spargo_factor,
    nnz: *mut i64,
    perturbed_pivots: *mut i64,
) -> spargo_status {
    with_factor!(factor, T, |factor, _, _| {
        let (entries, lifted) = factor.size()?;
        offer(nnz, "nnz", entries as i64)?;
        offer(perturbed_pivots, "perturbed_pivots", lifted as i64)
    })
}

/// How many eigenvalues have each sign, from a Cholesky or an LDL factor. Any of the three may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_factor_inertia(
    factor: *const spargo_factor,
    positive: *mut i64,
    negative: *mut i64,
    zero: *mut i64,
) -> spargo_status {
    with_factor!(factor, T, |factor, _, _| {
        let inertia = factor.inertia()?;
        offer(positive, "positive", inertia.positive as i64)?;
        offer(negative, "negative", inertia.negative as i64)?;
        offer(zero, "zero", inertia.zero as i64)
    })
}

/// ln |det A|, and in `sign` det A / |det A| as one value of the matrix's type. Either may be NULL. A singular matrix
/// has minus infinity and 0 from LDL, but a regularized Cholesky factor gives the determinant with its pivots lifted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_factor_log_determinant(
    factor: *const spargo_factor,
    log_determinant: *mut f64,
    sign: *mut c_void,
) -> spargo_status {
    with_factor!(factor, T, |factor, _, _| {
        let (unit, logarithm) = factor.log_determinant()?;
        offer(log_determinant, "log_determinant", logarithm)?;
        offer(sign.cast::<T>(), "sign", unit)
    })
}

/// Entries of the inverse, from a Cholesky or an LDL factor, for about the cost of two factorizations. `values` gets
/// those at the places of the first matrix's values, as many and in the same order. `diagonal` gets one for each row.
/// Either may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_factor_selected_inverse(
    factor: *mut spargo_factor,
    values: *mut c_void,
    diagonal: *mut c_void,
) -> spargo_status {
    with_factor!(factor, T, |factor, rows, arrays| {
        let values = arrays.optional_output(values, factor.recipe.assembly.given_len(), "values")?;
        let diagonal = arrays.optional_output(diagonal, rows, "diagonal")?;
        let inverse = factor.selected_inverse()?;
        values.map_or(Ok(()), |values| values.set(&factor.recipe.in_given_order(inverse.entries)?))?;
        diagonal.map_or(Ok(()), |diagonal| diagonal.set(&inverse.diagonal))
    })
}

/// Frees a factor.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_factor_destroy(factor: *mut spargo_factor) -> spargo_status {
    handle::destroy(factor, "factor")
}
