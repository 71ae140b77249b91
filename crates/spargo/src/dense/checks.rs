//! Whether matrices are what a factorization takes them for.

use rayon::prelude::*;

use super::{batch::require_square, engine::Region, view::View};
use crate::{
    Batch, Dense, Device, Error, Result, Scalar,
    matrix::symmetry::{self, Symmetry},
};

impl<T: Scalar> Batch<'_, T> {
    /// Returns an error with the place of the first NaN or infinity, and calls the batch `operand` in it.
    pub fn check_finite(&self, operand: &'static str) -> Result<()> {
        let Some([matrix, row, column]) = View::of(self)?.first_not_finite(Region::All)? else {
            return Ok(());
        };
        let column = (self.shape().1 > 1).then_some(column);
        Err(Error::NotFinite { operand, row, column, matrix: (self.count() > 1).then_some(matrix) })
    }

    /// Returns the first of the [`flaws`](Self::flaws), with a tolerance of √ε.
    pub fn check_hermitian(&self) -> Result<()> {
        self.flaws(symmetry::rounding::<T>())?.next().map_or(Ok(()), |flaw| Err(flaw?.1))
    }

    /// The matrices that are not finite or not Hermitian, each by its place and with its error. This waits, and so may each step.
    ///
    /// Mirrored entries may differ by `tolerance` times the smaller of their diagonal entries.
    pub fn flaws(&self, tolerance: f64) -> Result<impl Iterator<Item = Result<(usize, Error)>>> {
        require_square(self.shape())?;
        let firsts = View::of(self)?.asymmetries(tolerance)?;
        let flawed = firsts.into_iter().enumerate().filter(|&(_, first)| first != u64::MAX);
        Ok(flawed.map(|(matrix, _)| Ok((matrix, self.flaw(matrix)?))))
    }

    /// The symmetry that the first and only matrix has to a tolerance, if any, and whether its diagonal is positive.
    pub(crate) fn symmetry(&self, tolerance: f64) -> Result<Option<(Symmetry, bool)>> {
        let a = View::of(self)?;
        if a.asymmetries(tolerance)?.iter().all(|&first| first == u64::MAX) {
            return Ok(Some((Symmetry::Hermitian, a.diagonals()?.iter().all(|&entry| entry > 0.0))));
        } else if !T::IS_COMPLEX {
            return Ok(None);
        }
        let found = self.matrix(0)?.to_full_csr()?.inspect(Symmetry::Symmetric, tolerance)?;
        Ok(found.is_mirrored.then_some((Symmetry::Symmetric, false)))
    }

    /// The worst that can be said of one matrix.
    fn flaw(&self, index: usize) -> Result<Error> {
        let (n, matrix) = (self.shape().0, (self.count() > 1).then_some(index));
        let values = self
            .values()
            .slice(index * self.spacing()..index * self.spacing() + (n - 1) * self.stride() + n)?;
        let values = if self.device().gpu().is_some() { values.to(&Device::cpu())? } else { values };
        let on_host = Dense::with_stride(self.shape(), self.layout(), self.stride(), values)?;
        let entry = on_host.entries()?;
        let entry = |i, j| entry(i, j).widen();

        if let Some(k) = (0..n * n).find(|k| !entry(k / n, k % n).is_finite()) {
            let operand = if matrix.is_some() { "the batch" } else { "the matrix" };
            return Ok(Error::NotFinite { operand, row: k / n, column: Some(k % n), matrix });
        }
        let share = |(i, j)| {
            let scale = entry(i, i).norm().min(entry(j, j).norm()).max(entry(i, j).norm());
            (((entry(i, j) - entry(j, i).conj()).norm() / scale).max(0.0), (i, j))
        };
        let pairs = (0..n).into_par_iter().flat_map_iter(|i| (0..=i).map(move |j| (i, j)));
        let (_, (row, column)) = pairs.map(share).min_by(|a, b| b.0.total_cmp(&a.0)).unwrap_or_default();
        Ok(Error::NotHermitian { row, column, value: entry(row, column), mirror: entry(column, row), matrix })
    }
}
