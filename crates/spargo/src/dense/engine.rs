//! What each device does to views, for this family and those that build on it.

use super::{Failure, cpu, cuda, view::View};
use crate::{Batch, Dense, Layout, Progress, Result, Scalar, Vector, matrix::symmetry::Symmetry};

/// The entries of each matrix that an operation touches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Region {
    All,
    /// The diagonal and what is below it. The imaginary part of the diagonal counts as zero.
    Lower,
}

/// What an elimination found.
#[derive(Default)]
pub(crate) struct Eliminated {
    pub failures: Vec<Failure>,
    /// Whether some pivot's ratio may be below [`suspect_ratio`](super::pivots::suspect_ratio).
    pub is_suspect: bool,
    pub lifted_pivots: usize,
}

/// # Safety
/// For each method: the views are on the engine's device and not empty, their shapes fit the formula, and
/// nothing else reads or writes the entries that are written, which the first view holds.
pub(crate) trait Engine<T> {
    /// Replaces the first `pivots` columns of each lower triangle by those of its Cholesky factor, and the rest by
    /// the Schur complement. With a threshold, lost pivots are [`lifted`](super::pivots::lifted). This waits.
    unsafe fn factor(
        &self,
        a: View<T>,
        pivots: usize,
        threshold: Option<f64>,
        progress: &Progress,
    ) -> Result<Eliminated>;

    /// Fills the lower triangle of each matrix that failed with NaN.
    unsafe fn spoil(&self, a: View<T>, failures: &[Failure]) -> Result<()>;

    /// The 2-norm of each row of each lower triangle, one after another.
    unsafe fn row_norms(&self, l: View<T>, norms: &mut Vector<f64>) -> Result<()>;

    /// `B = L⁻¹ B`, where `b` is not conjugated.
    unsafe fn solve(&self, b: View<T>, l: View<T>) -> Result<()>;

    /// The two may share the entries that are in the same place in both.
    unsafe fn copy(&self, to: View<T>, from: View<T>, region: Region) -> Result<()>;

    /// The least `(matrix × rows + row) × columns + column` of a NaN or an infinity. This waits.
    unsafe fn first_not_finite(&self, a: View<T>, region: Region) -> Result<Option<usize>>;

    /// For each matrix, the least `row × rows + column` in its lower triangle that is not finite or not mirrored, or `u64::MAX`.
    /// If no matrix has one, the list may be empty. This waits.
    unsafe fn asymmetries(&self, a: View<T>, tolerance: f64) -> Result<Vec<u64>>;
}

impl<T: Scalar> View<'_, T> {
    /// Runs `work` on this view's device, unless there is nothing in it.
    fn on_engine<R: Default>(self, work: impl FnOnce(&dyn Engine<T>) -> Result<R>) -> Result<R> {
        match self.gpu {
            _ if self.is_empty() => Ok(R::default()),
            Some(gpu) => work(&cuda::Kernels::of(gpu)),
            None => work(cpu::engine()),
        }
    }

    fn assert_matches(self, other: View<T>, shape: (usize, usize)) {
        let place = |view: View<T>| (view.count(), view.gpu.map(|gpu| gpu.ordinal));
        assert!(place(self) == place(other) && (other.rows(), other.columns()) == shape);
    }

    /// See [`Engine::factor`].
    ///
    /// # Safety
    /// Here and below, this view is writable, and nothing else uses the entries that are written.
    pub unsafe fn eliminate(
        self,
        pivots: usize,
        threshold: Option<f64>,
        progress: &Progress,
    ) -> Result<Eliminated> {
        assert!(self.rows() == self.columns() && pivots <= self.rows());
        // The conjugate's factor is the factor's conjugate.
        // SAFETY: by the contract and the assertion.
        self.on_engine(|engine| unsafe { engine.factor(self.as_stored(), pivots, threshold, progress) })
    }

    pub unsafe fn spoil(self, failures: &[Failure]) -> Result<()> {
        assert!(failures.iter().all(|failure| failure.matrix < self.count()));
        if failures.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller has given us the lower triangles, and each failure is of one of these matrices.
        self.on_engine(|engine| unsafe { engine.spoil(self, failures) })
    }

    /// Of a Cholesky factor, these are the square roots of the matrix's diagonal.
    pub fn row_norms(self) -> Result<Vector<'static, f64>> {
        let mut norms = Vector::for_overwrite(self.count() * self.rows(), &self.device())?;
        // SAFETY: only `norms` is written, which has an element for each row.
        self.on_engine(|engine| unsafe { engine.row_norms(self, &mut norms) })?;
        Ok(norms)
    }

    /// The real parts of the diagonals, one after another, on the host.
    pub fn diagonals(self) -> Result<Vec<f64>> {
        let (count, n) = (self.count(), self.rows());
        let mut diagonals = Batch::zeros(count, (n, 1), Layout::ColumnMajor, &self.device())?;
        // SAFETY: `diagonals` is ours.
        unsafe { View::of_mut(&mut diagonals)?.copy_from(self.diagonal(), Region::All) }?;
        Ok(diagonals.into_values().into_vec()?.into_iter().map(|entry: T| entry.widen().re).collect())
    }

    /// `B = L⁻¹ B`.
    pub unsafe fn solve_forward(self, l: View<T>) -> Result<()> {
        self.assert_matches(l, (self.rows(), self.rows()));
        // SAFETY: by the contract and the assertion.
        self.on_engine(|engine| unsafe { engine.solve(self, l) })
    }

    /// `B = L⁻ᴴ B`.
    pub unsafe fn solve_backward(self, l: View<T>) -> Result<()> {
        // SAFETY: by the contract.
        unsafe { self.rows_reversed().solve_forward(l.adjoint().reversed()) }
    }

    pub unsafe fn copy_from(self, from: View<T>, region: Region) -> Result<()> {
        self.assert_matches(from, (self.rows(), self.columns()));
        // SAFETY: by the contract and the assertion.
        self.on_engine(|engine| unsafe { engine.copy(self, from, region) })
    }

    /// See [`Engine::asymmetries`].
    pub fn asymmetries(self, tolerance: f64) -> Result<Vec<u64>> {
        assert!(self.rows() == self.columns());
        // SAFETY: nothing is written.
        self.on_engine(|engine| unsafe { engine.asymmetries(self, tolerance) })
    }

    /// The matrix, the row and the column of the first NaN or infinity, row after row. This waits.
    pub fn first_not_finite(self, region: Region) -> Result<Option<[usize; 3]>> {
        // SAFETY: nothing is written.
        let first = self.on_engine(|engine| unsafe { engine.first_not_finite(self, region) })?;
        Ok(first.map(|k| {
            [k / self.columns() / self.rows(), k / self.columns() % self.rows(), k % self.columns()]
        }))
    }
}

/// A whole matrix by columns, from its own lower triangle and that of its adjoint. With a symmetry, both are its own.
pub(crate) fn of_triangles<T: Scalar>(
    [lower, upper]: [View<T>; 2],
    symmetry: Option<Symmetry>,
) -> Result<Dense<'static, T>> {
    let size = lower.rows();
    let values = Vector::for_overwrite(size * size, &lower.device())?;
    let whole = View::by_columns(&values, size, size);
    let upper = if symmetry == Some(Symmetry::Symmetric) { upper } else { upper.conjugated() };
    // SAFETY: the values are ours.
    unsafe {
        whole.transposed().copy_from(upper, Region::Lower)?;
        whole.copy_from(lower, Region::Lower)?;
        // A copy of a triangle takes its diagonal for real.
        if symmetry != Some(Symmetry::Hermitian) {
            whole.diagonal().copy_from(lower.diagonal(), Region::All)?;
        }
    }
    Dense::new((size, size), Layout::ColumnMajor, values)
}
