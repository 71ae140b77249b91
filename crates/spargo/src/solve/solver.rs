use std::fmt;

use super::{
    Options, Report, Solution,
    block::Block,
    complete::Complete,
    driver::{Driver, check_square},
};
use crate::{
    Bsr, Dense, Error, Matrix, Pattern, Placement, Result, Scalar, Vector, cholesky, error::require, ilu,
    matrix::Columns,
};

/// The steps of [`solve`](super::solve), to set its options, to reuse its work, or to see its report.
///
/// It borrows a sparse matrix for each call, and works on it where and as it is. A [`System`](super::System) keeps its matrix instead.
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
    pattern: Pattern,
    driver: Driver<T>,
}

impl<T: Scalar> Solver<T> {
    /// Analyzes a square pattern, on its device. [`Method::Auto`](super::Method::Auto) depends on the values, so it analyzes in the
    /// first [`refactor`](Self::refactor).
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        let Options { device, block_size, transpose, .. } = options;
        require!(
            *device == Placement::WithMatrix && block_size.is_none() && !transpose,
            "a Solver takes its matrix as it is; for the options device, block_size and transpose, use a System"
        );
        check_square(pattern.shape())?;
        let mut driver = Driver::new(options)?;
        driver.analyze(pattern)?;
        Ok(Self { pattern: pattern.clone(), driver })
    }

    /// The matrix on the analyzed pattern.
    fn conformed<'a>(&self, a: &'a Bsr<T>) -> Result<Bsr<'a, T>> {
        a.device().expect(self.pattern.device(), "the matrix")?;
        a.conformed_to(&self.pattern)
    }

    /// Prepares for solves with a matrix of the analyzed pattern, in which absent entries count as zeros.
    /// The solver has no values until the first call.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        let a = self.conformed(a)?.into();
        let choice = self.driver.choose(&a)?;
        self.driver.factor(&a, choice, false)
    }

    /// The Cholesky factor of the last matrix, if the solves use one.
    pub fn cholesky(&self) -> Option<&cholesky::Factor<T>> {
        match &self.driver.complete {
            Some(Complete::Sparse(factor)) if self.driver.choice.is_some() => Some(factor),
            _ => None,
        }
    }

    /// Why the last matrix has no Cholesky factor of its own, if one was tried: it is indefinite or singular, or the factor does not fit.
    pub fn cholesky_failure(&self) -> Option<&Error> {
        self.driver.cholesky_failure.as_ref()
    }

    /// Tunes the incomplete factor's launch shapes on `a`, after [`refactor`](Self::refactor).
    /// See [`ilu::Factor::autotune`].
    pub fn autotune(&mut self, a: &Bsr<T>) -> Result<Vec<ilu::Tuned>> {
        self.driver.ladder.autotune(&self.conformed(a)?)
    }

    /// `A⁻¹ b`. The answer is right, or else an error.
    pub fn solve(&mut self, a: &Bsr<T>, b: &Vector<T>) -> Result<Vector<'static, T>> {
        let mut x = Vector::zeros(b.len(), a.device())?;
        self.solve_into(a, b, &mut x)?.check().map(|()| x)
    }

    /// Solves `A x = b`, starting from the guess in `x`. A failure is no error here, and leaves the best iterate: see [`Report::check`].
    ///
    /// `a` may have other values than the matrix that was factored, which then serves as a preconditioner.
    pub fn solve_into(&mut self, a: &Bsr<T>, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        let (n, a) = (self.pattern.shape().0, &Matrix::Sparse(self.conformed(a)?));
        b.expect(n, a.device(), "the right-hand side")?;
        x.expect(n, a.device(), "the solution")?;
        self.driver.solve(&Block { a, columns: Columns::single(n), b }, x)
    }

    /// The same from zero, with a right-hand side in each column. With a complete factor they share its passes.
    pub fn solve_many(&mut self, a: &Bsr<T>, b: &Dense<T>) -> Result<Solution<T>> {
        b.device().expect(a.device(), "the right-hand side")?;
        self.driver.solve_batch(&self.conformed(a)?.into(), &b.view().into(), None)
    }

    /// `z = M⁻¹ r` with the factor that the solves use, for an iteration of your own. This does not wait for a GPU.
    pub fn precondition_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        r.expect(self.pattern.shape().0, self.pattern.device(), "the right-hand side")?;
        z.expect(r.len(), r.device(), "the solution")?;
        self.driver.precondition_into(r, z)
    }
}

impl<T: Scalar> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Solver")
            .field("pattern", &self.pattern)
            .field("options", &self.driver.options)
            .finish_non_exhaustive()
    }
}
