//! The factor of one matrix, which is a batch of one whose failure is an error.

use super::{BatchFactor, Options, Triangle, batch::require_square, engine::Region, view::View};
use crate::{Batch, Dense, Device, Error, Progress, Result, Scalar, Vector, error::require};

/// The Cholesky factor of a matrix, in its place.
///
/// The solves that return no array do not wait for a GPU, and look at no value.
#[derive(Debug)]
pub struct Factor<'a, T>(BatchFactor<'a, T>);

impl<'a, T: Scalar> Factor<'a, T> {
    /// Factors `a` in place, on its device.
    ///
    /// A matrix that is not positive definite, or holds a NaN or an infinity, gives [`Error::NotPositiveDefinite`]
    /// with the first failing row, and is left with NaN in its triangle. So does one that is singular to working precision.
    pub fn new(a: Dense<'a, T>, triangle: Triangle) -> Result<Self> {
        Self::with_progress(a, triangle, Progress::default())
    }

    /// The same, with a callback that follows this and each later factorization on the CPU, and can cancel it.
    pub fn with_progress(a: Dense<'a, T>, triangle: Triangle, progress: Progress) -> Result<Self> {
        Self::with_options(a, triangle, &Options::default().progress(progress))
    }

    /// The same, with any options for this and each later factorization.
    pub fn with_options(a: Dense<'a, T>, triangle: Triangle, options: &Options) -> Result<Self> {
        let factor = BatchFactor::with_options(a.into(), triangle, options)?;
        factor.check().map(|()| Self(factor))
    }

    /// The pivots that [`Options::regularize`] had lifted in the last factorization.
    pub fn perturbed_pivots(&self) -> usize {
        self.0.perturbed_pivots()
    }

    /// Copies the same triangle of another matrix over the factor, and factors that. After a failure,
    /// every other method returns its error until a refactor succeeds.
    pub fn refactor(&mut self, a: &Dense<T>) -> Result<()> {
        self.0.refactor(&a.view().into())?;
        self.0.check()
    }

    fn sound(&self) -> Result<&BatchFactor<'a, T>> {
        self.0.check().map(|()| &self.0)
    }

    /// Where the factor is.
    pub fn device(&self) -> &Device {
        self.0.device()
    }

    /// The matrix that was given, with the factor in its triangle.
    pub fn into_storage(self) -> Dense<'a, T> {
        self.0.into_storage().into_single()
    }

    /// `A⁻¹ b`. This waits, and refuses a NaN or an infinity in `b` or in the result.
    pub fn solve(&self, b: &Vector<T>) -> Result<Vector<'static, T>> {
        b.check_finite("the right-hand side")?;
        let mut x = Vector::for_overwrite(b.len(), self.device())?;
        self.solve_into(b, &mut x)?;
        x.check_finite("the solution").map(|()| x)
    }

    /// `x = A⁻¹ b`.
    pub fn solve_into(&self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let n = self.sound()?.rows();
        b.expect(n, self.device(), "the right-hand side")?;
        x.expect(n, self.device(), "the solution")?;
        x.copy_from(b)?;
        self.solve_in_place(&mut x.view_mut().into())
    }

    /// `B = A⁻¹ B`, with a right-hand side in each column.
    pub fn solve_in_place(&self, b: &mut Dense<T>) -> Result<()> {
        self.sound()?.solve_in_place(&mut b.view_mut().into())
    }

    /// `B = L⁻¹ B`, the first half of a solve. It turns draws from N(0, A) into white noise.
    pub fn solve_forward_in_place(&self, b: &mut Dense<T>) -> Result<()> {
        self.sound()?.solve_forward_in_place(&mut b.view_mut().into())
    }

    /// `B = L⁻ᴴ B`, the second half of a solve. It turns white noise into draws from N(0, A⁻¹).
    pub fn solve_backward_in_place(&self, b: &mut Dense<T>) -> Result<()> {
        self.sound()?.solve_backward_in_place(&mut b.view_mut().into())
    }

    /// `ln det A = 2 Σ ln L[i,i]`.
    pub fn log_determinant(&self) -> Result<f64> {
        Ok(self.sound()?.log_determinants()?[0])
    }

    /// `L`, with zeros above, in new memory.
    pub fn lower(&self) -> Result<Dense<'static, T>> {
        self.sound()?.lower().map(Batch::into_single)
    }

    /// `A⁻¹`, whole and exactly Hermitian, in new memory. A solve is cheaper and more accurate than a product with it.
    pub fn inverse(&self) -> Result<Dense<'static, T>> {
        self.sound()?.inverse().map(Batch::into_single)
    }
}

/// Stops a factorization after `pivots` columns, and leaves the Schur complement in the rest of the triangle:
///
/// ```text
/// A₁₁            L₁₁                             A₁₁ = L₁₁ L₁₁ᴴ
/// A₂₁  A₂₂   →   L₂₁  A₂₂ − L₂₁ L₂₁ᴴ             A₂₁ = L₂₁ L₁₁ᴴ
/// ```
///
/// Only `A₁₁` must be positive definite; see [`Factor::new`]. A Schur complement that is not finite gives [`Error::NotFinite`].
pub fn factor_partly<T: Scalar>(a: &mut Dense<T>, triangle: Triangle, pivots: usize) -> Result<()> {
    require_square(a.shape())?;
    require!(pivots <= a.shape().0, "a matrix of {} rows has no {pivots} pivots", a.shape().0);
    let mut a = a.view_mut().into();
    let a = View::of_mut(&mut a)?.lower_of(triangle);
    // SAFETY: `a` is borrowed mutably.
    if let Some(failure) = unsafe { a.factor(pivots, None, &Progress::default()) }?.failures.first() {
        return Err(failure.error(1));
    }
    let Some([_, i, j]) = a.trailing(pivots).first_not_finite(Region::Lower)? else { return Ok(()) };
    let (row, column) = if triangle == Triangle::Lower { (i, j) } else { (j, i) };
    Err(Error::not_finite("the Schur complement", pivots + row, pivots + column))
}

/// The factor of one matrix preconditions others that are near it.
impl<T: Scalar> crate::krylov::Preconditioner<T> for Factor<'_, T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        self.solve_into(r, z)
    }
}
