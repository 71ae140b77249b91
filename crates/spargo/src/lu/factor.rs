//! The public factor, which keeps its matrix so that it can refine its solves.

use std::fmt;

use super::{Decomposition, Ordering, Parts, Summary, condition};
use crate::{
    Batch, Dense, Device, Matrix, Method, Placement, Progress, Result, Scalar, Solution, System, Vector,
    error::require, krylov, multifrontal,
};

/// The choices for a [`Factor`].
#[derive(Clone, Debug)]
pub struct Options(crate::Options);

impl Default for Options {
    fn default() -> Self {
        Self(crate::Options::default().method(Method::Lu))
    }
}

impl Options {
    /// For a factor all of whose pivots are in fronts, since no singletons are peeled off.
    pub(crate) fn in_fronts(symbolic: multifrontal::Options) -> Self {
        let Self(mut options) = Self::default();
        (options.cholesky.symbolic, options.cholesky.peels_singletons) = (symbolic, false);
        Self(options)
    }

    /// Sets the ordering of the columns. Singletons come first whatever it is, and pivoting changes even a natural or a given one.
    #[must_use]
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self(self.0.ordering(ordering))
    }

    /// Sets the seed of the dissection, which is 0 by default.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.cholesky.symbolic.seed = seed;
        self
    }

    /// Sets where the factor is. By default that is where the first matrix is.
    #[must_use]
    pub fn device(self, device: Placement) -> Self {
        Self(self.0.device(device))
    }

    /// Sets the number that a report's sentences give the first row. For an error's own fields, see [`Error::counting_from`](crate::Error::counting_from).
    #[must_use]
    pub fn counting_from(self, index_base: usize) -> Self {
        Self(self.0.counting_from(index_base))
    }

    /// Sets the callback that follows the planning and a factorization on the CPU, and can cancel them. Any thread may call it.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self(self.0.progress(progress))
    }
}

/// Which matrix to solve with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operator {
    /// `A`.
    #[default]
    Plain,
    /// `Aᵀ`.
    Transpose,
    /// `Aᴴ`.
    Adjoint,
}

/// The LU factor of a regular matrix, on one device.
///
/// It owns its plan, and replaces that when pivots fail. So the same *sequence* of matrices gives the same bits.
pub struct Factor<T: Scalar>(System<'static, T>);

impl<T: Scalar> Factor<T> {
    /// Plans for a sparse or a dense matrix, and factors a copy of it.
    ///
    /// A singular one is refused with [`Error::StructurallySingular`](crate::Error::StructurallySingular) or
    /// [`Error::Singular`](crate::Error::Singular). A [`System`] still solves it where it can verify a solution.
    pub fn new<'a>(a: impl Into<Matrix<'a, T>>, options: &Options) -> Result<Self> {
        let a = a.into();
        check_square(&a)?;
        let factor = Self(System::for_factor(a.to(a.device())?, &options.0)?);
        factor.decomposition()?;
        Ok(factor)
    }

    /// The entries of `L` and `U` and the flops that a first plan predicts. Nothing is factored.
    pub fn predict<'a>(a: impl Into<Matrix<'a, T>>, options: &Options) -> Result<(u64, f64)> {
        let a = a.into();
        check_square(&a)?;
        a.check_finite()?;
        Ok(Decomposition::plan(&a, &options.0.cholesky, false)?.cost())
    }

    /// Factors a matrix of the same pattern. Absent entries count as zeros, and the matrix may be on any device.
    /// After a failure, all else fails too until a refactor succeeds.
    ///
    /// The plan is kept while its pivots pass. A factor that does not fit is refused before it is allocated.
    pub fn refactor<'a>(&mut self, a: impl Into<Matrix<'a, T>>) -> Result<()> {
        let a = a.into();
        self.0.refactor(a.to(a.device())?)?;
        self.decomposition().map(drop)
    }

    /// That of a regular matrix, or else the error.
    pub(crate) fn decomposition(&self) -> Result<&Decomposition<T>> {
        let decomposition = self.0.lu_decomposition()?;
        decomposition.avoided_error().map_or(Ok(decomposition), Err)
    }

    /// Where the factor is.
    pub fn device(&self) -> &Device {
        self.0.device()
    }

    /// The size of the factor, and how it was made.
    pub fn summary(&self) -> Result<&Summary> {
        self.decomposition()?.summary()
    }

    /// What the last factorization took.
    pub fn setup(&self) -> &crate::Setup {
        self.0.setup()
    }

    /// `det A / |det A|` and `ln |det A|`.
    pub fn log_determinant(&self) -> Result<(T, f64)> {
        self.decomposition()?.log_determinant(self.0.matrix())
    }

    /// `L`, `U`, the permutations and the scalings, on the host. If the product would lose over a third of the digits of `A`, this factors again with stricter pivots.
    pub fn parts(&self) -> Result<Parts<T>> {
        self.decomposition()?.parts(self.0.matrix())
    }

    /// An estimate of `‖A‖₁ ‖A⁻¹‖₁`, from a few solves. It is a lower bound, and hardly ever below a third of the truth.
    pub fn condition_estimate(&mut self) -> Result<f64> {
        self.decomposition()?;
        let a = self.0.matrix().to(&Device::cpu())?;
        condition::estimate(&a, |b, is_adjoint| {
            self.0.precondition(&Vector::from(b).into(), is_adjoint)?.into_values().into_vec()
        })
    }

    /// `A⁻¹ b`, refined to a backward error of a few ε.
    pub fn solve(&mut self, b: &Vector<T>) -> Result<Vector<'static, T>> {
        let Solution { x, report } = self.solve_many(&b.view().into(), Operator::Plain)?;
        report.check().map(|()| x.into_values())
    }

    /// The same with `A`, `Aᵀ` or `Aᴴ`, and with a right-hand side in each column, on any device.
    /// A failure is no error here: see [`Report::check`](crate::Report::check). But a matrix that only now proves singular is one.
    pub fn solve_many(&mut self, b: &Dense<T>, operator: Operator) -> Result<Solution<T>> {
        self.decomposition()?;
        let b = Batch::from(b.view());
        let solution = match operator {
            Operator::Plain => self.0.solve_many(&b, None)?,
            Operator::Transpose if T::IS_COMPLEX => {
                // Aᵀ x = b is Aᴴ conj(x) = conj(b).
                let mut solution = self.0.solve_adjoint(&b.conjugated()?)?;
                solution.x = solution.x.conjugated()?;
                solution
            }
            Operator::Transpose | Operator::Adjoint => self.0.solve_adjoint(&b)?,
        };
        // A singular matrix need have no small pivot. A stable answer is then so huge that its residual is large beside b.
        if solution.report.relative_residual > T::EPSILON.sqrt() || !solution.report.converged() {
            self.0.reveal_rank()?;
            self.decomposition()?;
        }
        Ok(solution)
    }

    /// One pass of the factor or of its adjoint over each column, for an iteration of your own. Nothing is refined or judged.
    pub fn precondition(&mut self, r: &Dense<T>, is_adjoint: bool) -> Result<Dense<'static, T>> {
        self.decomposition()?;
        Ok(self.0.precondition(&r.view().into(), is_adjoint)?.into_single())
    }
}

fn check_square<T: Scalar>(a: &Matrix<T>) -> Result<()> {
    let (rows, columns) = a.shape();
    require!(!matches!(a, Matrix::Batch(_)), "a batch is factored only by Cholesky");
    require!(
        rows == columns,
        "an LU factorization needs a square matrix, not {rows} × {columns}; for least squares, use lstsq"
    );
    Ok(())
}

/// The factor of one matrix preconditions others that are near it.
impl<T: Scalar> krylov::Preconditioner<T> for Factor<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        z.copy_from(self.precondition(&r.view().into(), false)?.values())
    }
}

impl<T: Scalar> fmt::Debug for Factor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Factor<{}>({:?} on {})", T::NAME, self.0.matrix().shape(), self.device())
    }
}
