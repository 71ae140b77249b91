//! Solving a system without choosing a method.

mod incomplete;
mod options;
mod report;

use std::fmt;

use self::incomplete::Incomplete;
pub use self::{
    options::{Method, Options},
    report::{Report, USELESS_RESIDUAL},
};
use crate::{
    Bsr, Error, Pattern, Result, Scalar, Vector, cholesky,
    error::require,
    ilu,
    krylov::{
        self,
        Method::{BiCgStab, Cg, Gmres},
        Preconditioner, Stop,
    },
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
    let mut solver = Solver::new(a.pattern(), &Options::default())?;
    solver.refactor(a)?;
    solver.solve(a, b)
}

/// The steps of [`solve`], to set its options, to reuse its work, or to see its report.
///
/// A Cholesky factor is used as an exact preconditioner. So the first iteration is a direct solve, whose residual is checked,
/// and any others refine it. With an incomplete factor, a complex system's block size is at most 4.
///
/// ```
/// use spargo::{Method, Options, Solver, Vector, gallery, krylov};
///
/// let (a, b) = (gallery::matrix::<f64>("cube-10")?, Vector::from(vec![1.0; 1000]));
/// let options = Options::default().method(Method::Iterative).krylov(krylov::Options::default().rtol(1e-12));
/// let mut solver = Solver::new(a.pattern(), &options)?;
/// solver.refactor(&a)?; // again for each new set of values
/// let mut x = solver.solve(&a, &b)?;
/// let report = solver.solve_into(&a, &b, &mut x)?; // from the guess in x
/// assert!(report.converged() && report.iterations == 0.0);
/// # Ok::<(), spargo::Error>(())
/// ```
pub struct Solver<T: Scalar> {
    options: Options,
    pattern: Pattern,
    analysis: Option<cholesky::Analysis>,
    /// The factor of the last matrix, if it has one.
    complete: Option<cholesky::Factor<T>>,
    cholesky_failure: Option<Error>,
    incomplete: Option<Incomplete<T>>,
    /// The methods to try in turn. Empty until a matrix has been factored.
    methods: Vec<krylov::Method>,
    krylov: krylov::Solver<T::Real>,
}

impl<T: Scalar> Solver<T> {
    /// Analyzes a square pattern, on its device. [`Method::Auto`] depends on the values, so it analyzes in the first [`refactor`](Self::refactor).
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        let (rows, columns) = pattern.shape();
        require!(rows == columns, "only a square system can be solved, not one of {rows} × {columns}");
        let mut solver = Self {
            options: options.clone(),
            pattern: pattern.clone(),
            analysis: None,
            complete: None,
            cholesky_failure: None,
            incomplete: None,
            methods: Vec::new(),
            krylov: krylov::Solver::new(BiCgStab, &options.krylov)?,
        };
        match options.method {
            Method::Auto => {}
            Method::Cholesky => require!(
                solver.complete()?.analysis().reading().is_whole(),
                "a solve needs the whole matrix, to check its residual; a Cholesky factor on its own takes one triangle"
            ),
            Method::Iterative | Method::Krylov(_) => _ = solver.incomplete()?,
        }
        Ok(solver)
    }

    fn complete(&mut self) -> Result<&mut cholesky::Factor<T>> {
        let Self { options, pattern, analysis, complete, .. } = self;
        let analysis = get_or_make(analysis, || cholesky::Analysis::new(pattern, &options.cholesky))?;
        get_or_make(complete, || cholesky::Factor::allocate(analysis, pattern.device()))
    }

    fn incomplete(&mut self) -> Result<Option<&mut Incomplete<T>>> {
        let Some(options) = &self.options.preconditioner else { return Ok(None) };
        get_or_make(&mut self.incomplete, || Incomplete::new(&self.pattern, options)).map(Some)
    }

    fn expect(&self, a: &Bsr<T>) -> Result<()> {
        if *a.pattern() != self.pattern {
            return Err(Error::PatternChanged);
        }
        a.device().expect(self.pattern.device(), "the matrix")
    }

    /// Prepares for solves with a matrix of the analyzed pattern. The solver has no values until the first call.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        self.expect(a)?;
        (self.methods, self.cholesky_failure) = (Vec::new(), None);
        let method = self.options.method;
        let methods = match method {
            Method::Krylov(method) => vec![method],
            _ if method == Method::Cholesky || a.looks_definite()? => vec![Cg, BiCgStab, Gmres],
            _ => vec![BiCgStab, Gmres],
        };
        if method == Method::Cholesky || (method == Method::Auto && methods[0] == Cg) {
            match self.complete().and_then(|factor| factor.refactor(a)) {
                Err(error @ (Error::NotPositiveDefinite { .. } | Error::OutOfMemory { .. }))
                    if method == Method::Auto =>
                {
                    self.cholesky_failure = Some(error);
                }
                factored => return factored.map(|()| self.methods = methods),
            }
        }
        self.complete = None;
        self.incomplete()?.map_or_else(|| a.check_finite(), |incomplete| incomplete.refactor(a))?;
        self.methods = methods;
        Ok(())
    }

    /// The Cholesky factor of the last matrix, if the solves use one. It knows whether the matrix is nearly singular.
    pub fn cholesky(&self) -> Option<&cholesky::Factor<T>> {
        self.complete.as_ref().filter(|_| !self.methods.is_empty())
    }

    /// Why [`Method::Auto`] tried a Cholesky factorization of the last matrix in vain: it is indefinite, or the factor does not fit.
    pub fn cholesky_failure(&self) -> Option<&Error> {
        self.cholesky_failure.as_ref()
    }

    /// Tunes the incomplete factor's launch shapes on `a`, after [`refactor`](Self::refactor).
    /// See [`ilu::Factor::autotune`].
    pub fn autotune(&mut self, a: &Bsr<T>) -> Result<Vec<ilu::Tuned>> {
        self.expect(a)?;
        let used = self.incomplete.as_mut().filter(|_| self.complete.is_none());
        used.map_or(Ok(Vec::new()), |incomplete| incomplete.autotune(a))
    }

    /// `A⁻¹ b`. Failing to converge is an error.
    pub fn solve(&mut self, a: &Bsr<T>, b: &Vector<T>) -> Result<Vector<'static, T>> {
        let mut x = Vector::zeros(b.len(), a.device())?;
        self.solve_into(a, b, &mut x)?.check().map(|()| x)
    }

    /// Solves `A x = b`, starting from the guess in `x`. Failing to converge is no error here: see [`Report::check`].
    ///
    /// `a` may have other values than the matrix that was factored, which then serves as a preconditioner.
    pub fn solve_into(&mut self, a: &Bsr<T>, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        require!(!self.methods.is_empty(), "the solver has no values until a factorization succeeds");
        self.expect(a)?;
        b.expect(a.shape().0, a.device(), "the right-hand side")?;
        x.expect(a.shape().0, a.device(), "the solution")?;
        let mut report = Report::new(self.complete.is_some());
        for &method in &self.methods {
            self.krylov.continue_with(method, report.iterations);
            let m = preconditioner(&mut self.complete, &mut self.incomplete);
            let attempt = self.krylov.solve_into(&OnParts(a), m, &b.parts(), &mut x.view_mut_as());
            // An error must name the rows of the entries, and not of their parts.
            let attempt = attempt.or_else(|error| {
                b.check_finite("the right-hand side")?;
                x.check_finite("the starting guess")?;
                Err(error)
            })?;
            let done = matches!(attempt.stop, Stop::Converged | Stop::MaxIterations);
            report.push(attempt);
            if done {
                break;
            }
        }
        Ok(report)
    }

    /// `z = M⁻¹ r` with the factor that the solves use, for an iteration of your own. This does not wait for a GPU.
    pub fn precondition_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        require!(!self.methods.is_empty(), "the preconditioner has no values until a factorization succeeds");
        r.expect(self.pattern.shape().0, self.pattern.device(), "the right-hand side")?;
        z.expect(r.len(), r.device(), "the solution")?;
        match preconditioner(&mut self.complete, &mut self.incomplete) {
            Some(m) => m.apply_into(&r.parts(), &mut z.view_mut_as()),
            None => z.copy_from(r),
        }
    }
}

fn preconditioner<'a, T: Scalar>(
    complete: &'a mut Option<cholesky::Factor<T>>,
    incomplete: &'a mut Option<Incomplete<T>>,
) -> Option<&'a mut dyn Preconditioner<T::Real>> {
    match (complete, incomplete) {
        (Some(factor), _) => Some(factor),
        (_, Some(Incomplete { factor: Some(factor), .. })) => Some(factor),
        _ => None,
    }
}

fn get_or_make<V>(slot: &mut Option<V>, make: impl FnOnce() -> Result<V>) -> Result<&mut V> {
    match slot {
        Some(value) => Ok(value),
        none => Ok(none.insert(make()?)),
    }
}

/// A matrix as a real map, of vectors that have their real and imaginary parts in turn.
struct OnParts<'a, T>(&'a Bsr<'a, T>);

impl<T: Scalar> krylov::Operator<T::Real> for OnParts<'_, T> {
    fn apply_into(&self, x: &Vector<T::Real>, y: &mut Vector<T::Real>) -> Result<()> {
        self.0.apply_into(&x.view_as(), &mut y.view_mut_as())
    }

    fn check_finite(&self) -> Result<()> {
        self.0.check_finite()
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
