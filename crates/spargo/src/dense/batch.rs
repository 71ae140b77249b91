//! The factors of a batch.

use super::{Failure, Triangle, engine::Region, view::View};
use crate::{
    Batch, Device, Error, Layout, Progress, Result, Scalar, Vector, device::host, error::require,
    names::counted,
};

/// The inverse is found in this many strips of columns. Each leaves out the rows above it, which saves most of two thirds of the work.
const INVERSE_STRIPS: usize = 8;

/// A narrower strip would not keep a device busy.
const LEAST_STRIP: usize = 256;

/// The Cholesky factors of a batch of matrices, in their place.
///
/// A matrix that cannot be factored does not disturb the others. It is listed in [`failures`](Self::failures),
/// and its factor is NaN, as is all that is computed from that.
///
/// ```
/// use spargo::{Batch, Layout, dense::{BatchFactor, Triangle}};
///
/// let a = Batch::new(3, (1, 1), Layout::RowMajor, vec![4.0, -1.0, 16.0])?;
/// let factors = BatchFactor::new(a, Triangle::Lower)?;
/// assert_eq!(factors.failures()[0].matrix, 1);
/// let mut b = Batch::new(3, (1, 1), Layout::RowMajor, vec![8.0; 3])?;
/// factors.solve_in_place(&mut b)?;
/// assert_eq!(b.matrix(2)?.get(0, 0)?, 0.5);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "some matrices may have failed"]
pub struct BatchFactor<'a, T> {
    storage: Batch<'a, T>,
    triangle: Triangle,
    failures: Vec<Failure>,
    progress: Progress,
}

pub(super) fn require_square((rows, columns): (usize, usize)) -> Result<()> {
    require!(rows == columns, "only a square matrix has a Cholesky factor, not one of {rows} × {columns}");
    Ok(())
}

/// The error for the first failure among `count` matrices.
pub(super) fn check(failures: &[Failure], count: usize) -> Result<()> {
    let error =
        |&Failure { matrix, row }| Error::NotPositiveDefinite { row, matrix: (count > 1).then_some(matrix) };
    failures.first().map(error).map_or(Ok(()), Err)
}

impl<'a, T: Scalar> BatchFactor<'a, T> {
    /// Factors each matrix in place, on the batch's device. One that fails is no error here: see [`check`](Self::check).
    pub fn new(a: Batch<'a, T>, triangle: Triangle) -> Result<Self> {
        Self::with_progress(a, triangle, Progress::default())
    }

    /// The same, with a callback that follows this and each later factorization of large matrices on the CPU, and can cancel it.
    pub fn with_progress(a: Batch<'a, T>, triangle: Triangle, progress: Progress) -> Result<Self> {
        require_square(a.shape())?;
        let mut factors = Self { storage: a, triangle, failures: Vec::new(), progress };
        factors.factor().map(|()| factors)
    }

    /// Copies the same triangles of other matrices over the factors, and factors those.
    pub fn refactor(&mut self, a: &Batch<T>) -> Result<()> {
        self.expect(a, "the matrix")?;
        require_square(a.shape())?;
        let (to, from) = (View::of_mut(&mut self.storage)?, View::of(a)?);
        // SAFETY: the storage is borrowed mutably.
        unsafe { to.lower_of(self.triangle).copy_from(from.lower_of(self.triangle), Region::Lower) }?;
        self.factor()
    }

    fn factor(&mut self) -> Result<()> {
        let a = View::of_mut(&mut self.storage)?.lower_of(self.triangle);
        // SAFETY: the storage is borrowed mutably.
        let factored = unsafe { a.factor(a.rows(), &self.progress) };
        // Work that was cut short leaves no factor.
        let all = || (0..a.count()).map(|matrix| Failure { matrix, row: 0 }).collect();
        self.failures = factored.inspect_err(|_| self.failures = all())?;
        Ok(())
    }

    /// The matrices that could not be factored, in order.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// Returns [`Error::NotPositiveDefinite`] for the first failure, if there is one.
    pub fn check(&self) -> Result<()> {
        check(&self.failures, self.storage.count())
    }

    /// Where the factors are.
    pub fn device(&self) -> &Device {
        self.storage.device()
    }

    /// The batch that was given, with a factor in each triangle.
    pub fn into_storage(self) -> Batch<'a, T> {
        self.storage
    }

    /// `A⁻¹ B` for each pair of matrices. This waits, and refuses a NaN or an infinity in `b`.
    pub fn solve(&self, b: &Batch<T>) -> Result<Batch<'static, T>> {
        self.expect(b, "the right-hand side")?;
        b.check_finite("the right-hand side")?;
        let mut x = b.to(b.device())?;
        self.solve_in_place(&mut x).map(|()| x)
    }

    /// `B = A⁻¹ B` for each pair of matrices. This does not wait, and looks at no value.
    pub fn solve_in_place(&self, b: &mut Batch<T>) -> Result<()> {
        self.solve_forward_in_place(b)?;
        self.solve_backward_in_place(b)
    }

    /// `B = L⁻¹ B`, the first half of a solve.
    pub fn solve_forward_in_place(&self, b: &mut Batch<T>) -> Result<()> {
        self.expect(b, "the right-hand side")?;
        // SAFETY: `b` is borrowed mutably.
        unsafe { View::of_mut(b)?.solve_forward(self.l()?) }
    }

    /// `B = L⁻ᴴ B`, the second half of a solve.
    pub fn solve_backward_in_place(&self, b: &mut Batch<T>) -> Result<()> {
        self.expect(b, "the right-hand side")?;
        // SAFETY: `b` is borrowed mutably.
        unsafe { View::of_mut(b)?.solve_backward(self.l()?) }
    }

    /// `ln det A = 2 Σ ln L[i,i]` for each matrix, on the host.
    pub fn log_determinants(&self) -> Result<Vec<f64>> {
        let (count, n) = (self.storage.count(), self.rows());
        let mut diagonals = Batch::zeros(count, (n, 1), Layout::ColumnMajor, self.device())?;
        // SAFETY: `diagonals` is ours.
        unsafe { View::of_mut(&mut diagonals)?.copy_from(self.l()?.diagonal(), Region::All) }?;
        let diagonals = diagonals.into_values().into_vec()?;
        let of_matrix = |matrix: usize| {
            diagonals[matrix * n..][..n].iter().fold(0.0, |sum, l| sum + 2.0 * l.widen().re.ln())
        };
        host::tabulate(count, of_matrix)
    }

    /// Each `L`, with zeros above, in new memory.
    pub fn lower(&self) -> Result<Batch<'static, T>> {
        let mut lower = self.zeros()?;
        // SAFETY: `lower` is ours.
        unsafe { View::of_mut(&mut lower)?.copy_from(self.l()?, Region::Lower) }?;
        Ok(lower)
    }

    /// Each `A⁻¹`, whole and exactly Hermitian, in new memory.
    pub fn inverse(&self) -> Result<Batch<'static, T>> {
        let (mut inverse, l) = (self.zeros()?, self.l()?);
        let (x, n, one) =
            (View::of_mut(&mut inverse)?, l.rows(), Vector::from(vec![T::ONE]).to(self.device())?);
        let one = Batch::new(1, (1, 1), Layout::RowMajor, one)?;
        let width = n.div_ceil(INVERSE_STRIPS).next_multiple_of(LEAST_STRIP).max(1);
        // SAFETY: `inverse` is ours. A triangle and its mirror image share only the diagonal.
        unsafe {
            x.diagonal().copy_from(View::of(&one)?.repeated(x.diagonal()), Region::All)?;
            // A trailing part of A⁻¹ is the inverse of the same part of L times its adjoint.
            for first in (0..n).step_by(width) {
                let strip = x.part(first..n, first..n.min(first + width));
                strip.solve_forward(l.trailing(first))?;
                strip.solve_backward(l.trailing(first))?;
            }
            x.adjoint().copy_from(x, Region::Lower)?;
        }
        Ok(inverse)
    }

    pub(super) fn rows(&self) -> usize {
        self.storage.shape().0
    }

    fn l(&self) -> Result<View<'_, T>> {
        Ok(View::of(&self.storage)?.lower_of(self.triangle))
    }

    fn zeros(&self) -> Result<Batch<'static, T>> {
        Batch::zeros(self.storage.count(), self.storage.shape(), self.storage.layout(), self.device())
    }

    /// Checks that an operand has a matrix for each factor, with as many rows, on the same device.
    fn expect(&self, batch: &Batch<T>, operand: &'static str) -> Result<()> {
        let ((count, rows), (factors, n)) =
            ((batch.count(), batch.shape().0), (self.storage.count(), self.rows()));
        require!(count == factors, "{operand} is a batch of {count}, but the factors are one of {factors}");
        require!(rows == n, "{operand} has {}, but needs {n}", counted(rows, "row"));
        batch.device().expect(self.device(), operand)
    }
}
