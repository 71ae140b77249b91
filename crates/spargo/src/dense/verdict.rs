//! An elimination, followed by the test for singularity where a pivot calls for it.

use super::{Cause, Failure, engine::Eliminated, pivots::are_singular, view::View};
use crate::{Batch, Layout, Progress, Result, Scalar, Vector, matrix::Columns};

impl<T: Scalar> View<'_, T> {
    /// [`eliminate`](Self::eliminate), where a singular matrix fails too. The lower triangle of each that fails gets NaN.
    ///
    /// # Safety
    /// This view is writable, and nothing else uses its lower triangles.
    pub unsafe fn factor(
        self,
        pivots: usize,
        threshold: Option<f64>,
        progress: &Progress,
    ) -> Result<Eliminated> {
        // SAFETY: the caller has given us the lower triangles, and only those are written.
        let mut found = unsafe { self.eliminate(pivots, threshold, progress) }?;
        if found.is_suspect && pivots > 0 && found.failures.len() < self.count() {
            found.failures.extend(self.part(0..pivots, 0..pivots).singular_matrices(&found.failures)?);
            found.failures.sort_by_key(|failure| failure.matrix);
        }
        // SAFETY: this too writes only the lower triangles.
        unsafe { self.spoil(&found.failures) }.map(|()| found)
    }

    /// Those of these factors that belong to a singular matrix, except the `known` failures.
    fn singular_matrices(self, known: &[Failure]) -> Result<Vec<Failure>> {
        let (count, n, roots) = (self.count(), self.rows(), self.row_norms()?);
        let solve = |v: &mut Vector<T>| {
            let mut v = Batch::new(count, (n, 1), Layout::ColumnMajor, v.view_mut())?;
            let v = View::of_mut(&mut v)?;
            // SAFETY: `v` is borrowed mutably.
            unsafe { v.solve_forward(self).and_then(|()| v.solve_backward(self)) }
        };
        let mut verdicts = are_singular(Columns { matrices: count, width: 1, rows: n }, &roots, solve)?;
        known.iter().for_each(|failure| verdicts[failure.matrix] = false);
        if !verdicts.contains(&true) {
            return Ok(Vec::new());
        }

        // Each is blamed on its pivot with the least ratio.
        let (diagonals, roots) = (self.diagonals()?, roots.into_vec()?);
        let failure = |matrix: usize| {
            let ratio = |row: usize| diagonals[matrix * n + row] / roots[matrix * n + row];
            let row = (0..n).min_by(|&i, &j| ratio(i).total_cmp(&ratio(j))).unwrap_or_default();
            Failure { matrix, row, cause: Cause::Singular }
        };
        Ok((0..count).filter(|&matrix| verdicts[matrix]).map(failure).collect())
    }
}
