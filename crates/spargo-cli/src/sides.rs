//! The right-hand sides of a solve.

use rayon::prelude::*;
use spargo::{Batch, Dense, Error, Layout, Result, Vector, internal::counted, io};

use crate::{
    arguments::Solve,
    dense::Matrices,
    number::{Number, as_faer},
    report::Report,
    sparse,
};

/// One matrix of right-hand sides for each matrix.
pub struct Sides<T> {
    pub values: Batch<'static, T>,
    /// Whether each was given as a vector, as the solutions then are.
    pub are_vectors: bool,
}

impl<T: Number> Sides<T> {
    /// For one matrix of `n` rows, or for a batch of them.
    pub fn read(file: io::MatrixFile, n: usize, batch_count: Option<usize>) -> Result<Self> {
        let ((rows, columns), given, base) = (file.shape(), file.batch_count(), file.index_base);
        let are_vectors = match (batch_count, given) {
            (None, None) if rows == n => file.is_vector() || (file.is_sparse() && columns == 1),
            (None, None) if (rows, columns) == (1, n) => true,
            (Some(count), None) if (rows, columns) == (count, n) => true,
            (Some(count), Some(given)) if (given, rows) == (count, n) => false,
            (None, None) if rows.min(columns) == 1 => {
                return Err(wrong_length("the right-hand side", rows * columns, n));
            }
            _ => {
                let found = given.map_or(String::new(), |given| format!("{given} × "))
                    + &format!("{rows} × {columns}");
                let needed = batch_count
                    .map_or(format!("{n} × any"), |count| format!("{count} × {n}, or {count} × {n} × any"));
                return Err(Error::Invalid(format!("the right-hand side is {found}, but must be {needed}")));
            }
        };
        let values = match are_vectors {
            true => Batch::new(
                batch_count.unwrap_or(1),
                (n, 1),
                Layout::RowMajor,
                file.into_dense()?.to_layout(Layout::RowMajor)?.into_values(),
            )?,
            false => file.into_batch()?,
        };
        values.check_finite("the right-hand side").map_err(|error| error.counting_from(base))?;
        Ok(Self { values, are_vectors })
    }

    pub fn of_dense(a: &Matrices<T>, report: &mut Report) -> Result<Self> {
        let (count, n, matrix) = (a.values.count(), a.values.shape().0, as_faer(&a.values)?);
        let sum = |k: usize| matrix(k / n).row(k % n).iter().fold(T::default(), |sum, &entry| sum + entry);
        // A matrix that is not finite is refused for itself, by every method.
        let sums: Vec<_> = (0..count * n)
            .into_par_iter()
            .map(|k| if a.is_finite(k / n) { sum(k) } else { T::ONE })
            .collect();
        Self::of_row_sums(Batch::new(count, (n, 1), Layout::RowMajor, sums)?, a.base, report)
    }

    pub fn of_sparse(a: &sparse::Matrix<T>, report: &mut Report) -> Result<Self> {
        let sums = a.values.apply(&vec![T::ONE; a.values.shape().0].into())?;
        Self::of_row_sums(Dense::from(sums).into(), a.base, report)
    }

    fn of_row_sums(values: Batch<'static, T>, base: usize, report: &mut Report) -> Result<Self> {
        report.note("no right-hand side was given, so b is A times a vector of ones");
        values.check_finite("A times a vector of ones").map_err(|error| error.counting_from(base))?;
        let sums = values.values().as_slice()?;
        if !sums.is_empty() && sums.iter().all(|&sum| sum == T::default()) {
            report.note("each row sums to 0, so the matrix is singular, and b and x are 0");
        }
        Ok(Self { values, are_vectors: true })
    }

    /// Writes solutions in the shape of their right-hand sides, if that was asked for.
    pub fn write(&self, is_batch: bool, arguments: &Solve, report: &mut Report) -> Result<()> {
        let (x, Some(path)) = (&self.values, &arguments.output) else { return Ok(()) };
        match (is_batch, self.are_vectors) {
            (false, true) => io::write_vector(path, x.values()),
            (false, false) => io::write_dense(path, &x.matrix(0)?),
            (true, true) => io::write_dense(
                path,
                &Dense::new((x.count(), x.shape().0), Layout::RowMajor, x.values().view())?,
            ),
            (true, false) => io::write_batch(path, x),
        }?;
        report.line("solution", path.display());
        Ok(())
    }

    /// Only a direct solve takes several.
    pub fn is_single(&self) -> bool {
        self.values.shape().1 == 1
    }
}

pub fn guess<T: Number>(file: Option<io::MatrixFile>, n: usize) -> Result<Vector<'static, T>> {
    let Some(file) = file else { return Vector::zeros(n, &spargo::Device::cpu()) };
    let (base, vector, operand) = (file.index_base, file.into_vector::<T>()?, "the starting guess");
    if vector.len() != n {
        return Err(wrong_length(operand, vector.len(), n));
    }
    vector.check_finite(operand).map(|()| vector).map_err(|error| error.counting_from(base))
}

fn wrong_length(operand: &str, len: usize, n: usize) -> Error {
    Error::Invalid(format!(
        "{operand} has {}, but the matrix has {}",
        counted(len, "entry"),
        counted(n, "row")
    ))
}
