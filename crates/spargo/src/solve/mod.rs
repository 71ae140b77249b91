//! Solving a system without choosing a method.

mod options;

use std::fmt;

pub use self::options::{Method, Options};
use crate::{
    Bsr, Error, MAX_BLOCK_SIZE, Pattern, Result, Scalar, Vector,
    error::require,
    ilu,
    krylov::{self, Preconditioner, Stop},
};

/// Solves `A x = b` on the device of both, with the default [`Options`]. Failing to converge is an error.
///
/// ```
/// let a = spargo::gallery::matrix::<f64>("plane-20")?;
/// let b = a.apply(&vec![1.0; 400].into())?;
/// let x = spargo::solve(&a, &b)?;
/// assert!(x.as_slice()?.iter().all(|x| (x - 1.0).abs() < 1e-6));
/// # Ok::<(), spargo::Error>(())
/// ```
pub fn solve<T: Scalar>(a: &Bsr<T>, b: &Vector<T>) -> Result<Vector<'static, T>> {
    let mut x = Vector::zeros(b.len(), a.device())?;
    let mut solver = Solver::new(a.pattern(), &Options::default())?;
    solver.factor(a)?;
    solver.solve_into(a, b, &mut x)?.check().map(|()| x)
}

/// The steps of [`solve`], to set its options, to reuse its work, or to see its report.
///
/// A complex system is solved as the real one of twice the size and twice the block size, in which
/// `a + ib` is `[a −b; b a]`. So its block size is at most 4.
pub struct Solver<T: Scalar> {
    options: Options,
    pattern: Pattern,
    /// The real form of a complex matrix.
    real_form: Option<Bsr<'static, T::Real>>,
    analysis: Option<ilu::Analysis>,
    factor: Option<ilu::Factor<T::Real>>,
    /// The methods to try in turn. Empty until a matrix has been factored.
    methods: Vec<krylov::Method>,
    krylov: krylov::Solver<T::Real>,
}

/// How a [`Solver`]'s solve went.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "the solve may not have converged"]
pub struct Report {
    attempts: Vec<krylov::Report>,
}

impl Report {
    /// Whether the true residual met the tolerance.
    pub fn converged(&self) -> bool {
        self.attempts.last().is_some_and(krylov::Report::converged)
    }

    /// Returns [`Error::NotConverged`] unless the solve converged.
    pub fn check(&self) -> Result<()> {
        if self.converged() {
            return Ok(());
        }
        let reason = self.attempts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; then ");
        Err(Error::NotConverged { reason, relative_residual: self.relative_residual() })
    }

    /// `‖b − Ax‖₂ / ‖b‖₂`, computed from the `x` that was returned. It is 0 if `b` is.
    pub fn relative_residual(&self) -> f64 {
        self.attempts.last().map_or(0.0, |last| last.relative_residual)
    }

    /// The iterations of all attempts together.
    pub fn iterations(&self) -> f64 {
        self.attempts.iter().map(|attempt| attempt.iterations).sum()
    }

    /// The report of each Krylov method that ran, in order.
    pub fn attempts(&self) -> &[krylov::Report] {
        &self.attempts
    }
}

impl<T: Scalar> Solver<T> {
    /// Analyzes a square pattern, on its device.
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        let ((rows, columns), b) = (pattern.shape(), pattern.block_size());
        require!(rows == columns, "only a square system can be solved, not one of {rows} × {columns}");
        let most = MAX_BLOCK_SIZE / 2;
        require!(
            !T::IS_COMPLEX || b <= most,
            "a complex system's block size must be from 1 to {most}, not {b}"
        );
        let krylov = krylov::Solver::new(krylov::Method::BiCgStab, &options.krylov)?;
        let real_form = T::IS_COMPLEX.then(|| {
            Bsr::new(
                pattern.with_block_size(2 * b, pattern.device())?,
                Vector::for_overwrite(4 * pattern.nnz(), pattern.device())?,
            )
        });
        let real_form = real_form.transpose()?;
        let real_pattern = real_form.as_ref().map_or(pattern, Bsr::pattern);
        let analysis = options
            .preconditioner
            .as_ref()
            .map(|options| ilu::Analysis::new(real_pattern, options))
            .transpose()?;
        Ok(Self {
            options: options.clone(),
            pattern: pattern.clone(),
            real_form,
            analysis,
            factor: None,
            methods: Vec::new(),
            krylov,
        })
    }

    /// Prepares for solves with a matrix of the analyzed pattern. Call it again for new values.
    pub fn factor(&mut self, a: &Bsr<T>) -> Result<()> {
        let real = real_form(a, &self.pattern, &mut self.real_form)?;
        self.methods.clear();
        let factored = match (&self.analysis, &mut self.factor) {
            (None, _) => a.check_finite(),
            (_, Some(factor)) => factor.refactor(&real),
            (Some(analysis), none) => analysis.factor(&real).map(|factor| *none = Some(factor)),
        };
        factored.map_err(in_own_numbering::<T>)?;

        use krylov::Method::{BiCgStab, Cg, Gmres};
        self.methods = match self.options.method {
            Method::Krylov(method) => vec![method],
            Method::Auto if a.symmetry().map(|it| it.hermitian && it.positive_diagonal)? => {
                vec![Cg, BiCgStab, Gmres]
            }
            Method::Auto => vec![BiCgStab, Gmres],
        };
        Ok(())
    }

    /// Tunes the preconditioner's launch shapes on `a`, after [`factor`](Self::factor).
    /// See [`ilu::Factor::autotune`].
    pub fn autotune(&mut self, a: &Bsr<T>) -> Result<Vec<ilu::Tuned>> {
        let real = real_form(a, &self.pattern, &mut self.real_form)?;
        self.factor
            .as_mut()
            .map_or(Ok(Vec::new()), |factor| factor.autotune(&real))
            .map_err(in_own_numbering::<T>)
    }

    /// Solves `A x = b`, starting from the guess in `x`. Failing to converge is no error here: see [`Report::check`].
    ///
    /// `a` may have other values than the matrix that was factored, which then serves as a preconditioner.
    pub fn solve_into(&mut self, a: &Bsr<T>, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        require!(!self.methods.is_empty(), "a solve needs a successful `factor` first");
        b.expect(a.shape().0, a.device(), "the right-hand side")?;
        x.expect(a.shape().0, a.device(), "the solution")?;
        let (a, b, x) = (real_form(a, &self.pattern, &mut self.real_form)?, b.parts(), &mut x.view_mut_as());
        let mut attempts: Vec<krylov::Report> = Vec::new();
        for &method in &self.methods {
            self.krylov.continue_with(method, attempts.iter().map(|attempt| attempt.iterations).sum());
            let m = self.factor.as_mut().map(|factor| factor as &mut dyn Preconditioner<T::Real>);
            let report = self.krylov.solve_into(&a, m, &b, x).map_err(in_own_numbering::<T>)?;
            let done = matches!(report.stop, Stop::Converged | Stop::MaxIterations);
            attempts.push(report);
            if done {
                break;
            }
        }
        Ok(Report { attempts })
    }
}

/// The matrix itself if it is real, and otherwise its real form, brought up to date in `storage`.
fn real_form<'a, T: Scalar>(
    a: &'a Bsr<T>,
    pattern: &Pattern,
    storage: &'a mut Option<Bsr<'static, T::Real>>,
) -> Result<Bsr<'a, T::Real>> {
    if a.pattern() != pattern {
        return Err(Error::PatternChanged);
    }
    a.device().expect(pattern.device(), "the matrix")?;
    let Some(real) = storage else { return Bsr::new(pattern.clone(), a.values().parts()) };
    a.write_real_form(real)?;
    Bsr::new(real.pattern().clone(), real.values().view())
}

/// Turns the rows that an error names in a real form back into the complex system's.
fn in_own_numbering<T: Scalar>(error: Error) -> Error {
    match error {
        _ if !T::IS_COMPLEX => error,
        Error::NotFinite { operand, row, column } => {
            Error::NotFinite { operand, row: row / 2, column: column.map(|j| j / 2) }
        }
        Error::SingularPivot { row, block_size } => {
            Error::SingularPivot { row: row / 2, block_size: block_size / 2 }
        }
        Error::FactorOverflow { row, precision } => Error::FactorOverflow { row: row / 2, precision },
        _ => error,
    }
}

impl<T: Scalar> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Solver")
            .field("pattern", &self.pattern)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
