//! Whether matrices are what a factorization takes them for.

use super::{batch::require_square, engine::Region, view::View};
use crate::{Batch, Error, Result, Scalar, error::require, matrix::symmetry};

/// An entry on or below the diagonal that is not finite, or differs from the conjugate of its mirror image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Asymmetry {
    /// The matrix's place in its batch.
    pub matrix: usize,
    /// The entry's row.
    pub row: usize,
    /// Its column.
    pub column: usize,
}

impl<T: Scalar> Batch<'_, T> {
    /// Returns an error with the place of the first NaN or infinity, and calls the batch `operand` in it.
    pub fn check_finite(&self, operand: &'static str) -> Result<()> {
        let Some([matrix, row, column]) = View::of(self)?.first_not_finite(Region::All)? else {
            return Ok(());
        };
        let error = Error::NotFinite { operand, row, column: (self.shape().1 > 1).then_some(column) };
        require!(self.count() == 1, "{error} of matrix {matrix}");
        Err(error)
    }

    /// The first asymmetry of each matrix that has one. This waits.
    ///
    /// Mirrored entries may differ by `tolerance` times the smaller of their diagonal entries.
    pub fn asymmetries(&self, tolerance: f64) -> Result<Vec<Asymmetry>> {
        require_square(self.shape())?;
        let (n, firsts) = (self.shape().0, View::of(self)?.asymmetries(tolerance)?);
        let found = firsts.into_iter().enumerate().filter(|&(_, first)| first != u64::MAX);
        Ok(found
            .map(|(matrix, first)| Asymmetry { matrix, row: first as usize / n, column: first as usize % n })
            .collect())
    }

    /// Returns an error with the place unless each matrix is finite, and Hermitian with a tolerance of √ε.
    pub fn check_hermitian(&self) -> Result<()> {
        let Some(&Asymmetry { matrix, row, column }) = self.asymmetries(symmetry::rounding::<T>())?.first()
        else {
            return Ok(());
        };
        self.check_finite("the matrix")?;
        let entry = |place| {
            let (line, within) = self.layout().major_first(place);
            let at = matrix * self.spacing() + line * self.stride() + within;
            self.values().slice(at..at + 1)?.to_vec().map(|value| value[0].widen())
        };
        let error =
            Error::NotHermitian { row, column, value: entry((row, column))?, mirror: entry((column, row))? };
        require!(self.count() == 1, "{error}, in matrix {matrix} of the batch");
        Err(error)
    }
}
