//! The factors of a batch.

use super::{Cause, Failure, Options, Triangle, engine::Region, pivots::thresholds, view::View};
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
    options: Options,
    failures: Vec<Failure>,
    /// The error of the first matrix that the check for symmetry refused.
    flaw: Option<Error>,
    /// The failures that lifting pivots has got round.
    regularized: Vec<Failure>,
    perturbed_pivots: usize,
}

pub(super) fn require_square((rows, columns): (usize, usize)) -> Result<()> {
    require!(rows == columns, "only a square matrix has a Cholesky factor, not one of {rows} × {columns}");
    Ok(())
}

/// The matrices that the check for symmetry refuses, if the options ask for it, and the error of the first.
fn flaws_of<T: Scalar>(a: &Batch<T>, options: &Options) -> Result<(Vec<Failure>, Option<Error>)> {
    let (mut failures, mut first) = (Vec::new(), None);
    for flaw in
        options.symmetry_tolerance.map(|tolerance| a.flaws(tolerance)).transpose()?.into_iter().flatten()
    {
        let (matrix, error) = flaw?;
        failures.push(match error {
            Error::NotFinite { row, .. } => Failure { matrix, row, cause: Cause::NotFinite },
            Error::NotHermitian { row, .. } => Failure { matrix, row, cause: Cause::NotHermitian },
            other => return Err(other),
        });
        first.get_or_insert(error);
    }
    Ok((failures, first))
}

impl<'a, T: Scalar> BatchFactor<'a, T> {
    /// Factors each matrix in place, on the batch's device. One that fails is no error here: see [`check`](Self::check).
    pub fn new(a: Batch<'a, T>, triangle: Triangle) -> Result<Self> {
        Self::with_progress(a, triangle, Progress::default())
    }

    /// The same, with a callback that follows this and each later factorization of large matrices on the CPU, and can cancel it.
    pub fn with_progress(a: Batch<'a, T>, triangle: Triangle, progress: Progress) -> Result<Self> {
        Self::with_options(a, triangle, &Options::default().progress(progress))
    }

    /// The same, with any options for this and each later factorization.
    pub fn with_options(a: Batch<'a, T>, triangle: Triangle, options: &Options) -> Result<Self> {
        require_square(a.shape())?;
        let flaws = flaws_of(&a, options)?;
        let original = options.regularize.then(|| a.to(a.device())).transpose()?;
        let mut factors = Self::unfactored(a, triangle, options);
        factors.factor(flaws, original.as_ref()).map(|()| factors)
    }

    /// Takes back the factors that [`into_storage`](Self::into_storage) has given, or that another Cholesky factorization has left in this triangle.
    pub fn from_storage(factors: Batch<'a, T>, triangle: Triangle) -> Result<Self> {
        require_square(factors.shape())?;
        Ok(Self::unfactored(factors, triangle, &Options::default()))
    }

    /// Room for factors, of no use until a [`refactor`](Self::refactor).
    pub(crate) fn unfactored(storage: Batch<'a, T>, triangle: Triangle, options: &Options) -> Self {
        let (failures, regularized) = (Vec::new(), Vec::new());
        Self {
            storage,
            triangle,
            options: options.clone(),
            failures,
            flaw: None,
            regularized,
            perturbed_pivots: 0,
        }
    }

    /// Copies the same triangles of other matrices over the factors, and factors those.
    pub fn refactor(&mut self, a: &Batch<T>) -> Result<()> {
        self.expect(a, "the matrix")?;
        require_square(a.shape())?;
        let flaws = flaws_of(a, &self.options)?;
        self.load(a)?;
        self.factor(flaws, self.options.regularize.then_some(a))
    }

    fn load(&mut self, a: &Batch<T>) -> Result<()> {
        let (to, from) = (View::of_mut(&mut self.storage)?, View::of(a)?);
        // SAFETY: the storage is borrowed mutably.
        unsafe { to.lower_of(self.triangle).copy_from(from.lower_of(self.triangle), Region::Lower) }
    }

    /// Factors the storage. Given its `original`, it starts again with lifted pivots while that can help.
    fn factor(
        &mut self,
        (flaws, flaw): (Vec<Failure>, Option<Error>),
        original: Option<&Batch<T>>,
    ) -> Result<()> {
        (self.flaw, self.regularized, self.perturbed_pivots) = (flaw, Vec::new(), 0);
        self.eliminate(&flaws, None)?;
        let Some(original) = original.filter(|_| self.failures.len() > flaws.len()) else { return Ok(()) };

        let mut unlifted = self.failures.clone();
        for threshold in thresholds::<T>(self.rows()) {
            self.load(original)?;
            self.eliminate(&flaws, Some(threshold))?;
            if self.failures.iter().all(|failure| failure.cause != Cause::Singular) {
                break;
            }
        }
        unlifted.retain(|failure| Failure::find(&self.failures, failure.matrix).is_none());
        self.regularized = unlifted;
        Ok(())
    }

    fn eliminate(&mut self, flaws: &[Failure], threshold: Option<f64>) -> Result<()> {
        let a = View::of_mut(&mut self.storage)?.lower_of(self.triangle);
        // SAFETY: the storage is borrowed mutably.
        let factored = unsafe {
            // A flaw may be in the triangle that is not read, so its matrix is made to fail at once.
            a.spoil(flaws).and_then(|()| a.factor(a.rows(), threshold, &self.options.progress))
        };
        // Work that was cut short leaves no factor.
        let all = || (0..a.count()).map(|matrix| Failure::of_pivot(matrix, 0)).collect();
        let mut found = factored.inspect_err(|_| self.failures = all())?;
        found.failures.retain(|failure| Failure::find(flaws, failure.matrix).is_none());
        found.failures.extend(flaws);
        found.failures.sort_by_key(|failure| failure.matrix);
        (self.failures, self.perturbed_pivots) = (found.failures, found.lifted_pivots);
        Ok(())
    }

    /// The matrices that could not be factored, in order.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// Returns the error of the first matrix that the check for symmetry refused, or else [`Error::NotPositiveDefinite`] for the first failure.
    pub fn check(&self) -> Result<()> {
        let of_pivot = || self.failures.first().map(|failure| failure.error(self.storage.count()));
        self.flaw.as_ref().map(Error::duplicate).or_else(of_pivot).map_or(Ok(()), Err)
    }

    /// The pivots that [`Options::regularize`] had lifted in the last factorization, in all matrices.
    pub fn perturbed_pivots(&self) -> usize {
        self.perturbed_pivots
    }

    /// The matrices that have a factor only because pivots were lifted, each with the failure that it would have had.
    pub fn regularized(&self) -> &[Failure] {
        &self.regularized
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
        let (count, n, diagonals) = (self.storage.count(), self.rows(), self.l()?.diagonals()?);
        let of_matrix =
            |matrix: usize| diagonals[matrix * n..][..n].iter().fold(0.0, |sum, l| sum + 2.0 * l.ln());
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
