//! The right-hand sides of a solve.

use std::path::Path;

use spargo::{Batch, Dense, Error, Layout, Matrix, Result, internal::counted, io};

use crate::{number::Number, report::Report};

/// One matrix of right-hand sides for each matrix.
pub struct RightHandSides<T> {
    pub values: Batch<'static, T>,
    /// Whether each was given as a vector, as the solutions then are.
    pub are_vectors: bool,
}

impl<T: Number> RightHandSides<T> {
    /// For one `matrix` of `n` rows, or for a batch of them. A guess has the same shapes.
    pub fn read(
        file: io::MatrixFile,
        operand: &'static str,
        (matrix, n): (&str, usize),
        batch_count: Option<usize>,
    ) -> Result<Self> {
        let ((rows, columns), given, base) = (file.shape(), file.batch_count(), file.index_base);
        let are_vectors = match (batch_count, given) {
            (None, None) if rows == n => file.is_vector() || (file.is_sparse() && columns == 1),
            (None, None) if (rows, columns) == (1, n) => true,
            (Some(count), None) if (rows, columns) == (count, n) => true,
            (Some(count), Some(given)) if (given, rows) == (count, n) => false,
            (None, None) if rows.min(columns) == 1 => {
                let (entries, n) = (counted(rows * columns, "entry"), counted(n, "row"));
                return Err(Error::Invalid(format!("{operand} has {entries}, but {matrix} has {n}")));
            }
            _ => {
                let found = given.map_or(String::new(), |given| format!("{given} × "))
                    + &format!("{rows} × {columns}");
                let needed = batch_count
                    .map_or(format!("{n} × any"), |count| format!("{count} × {n}, or {count} × {n} × any"));
                return Err(Error::Invalid(format!("{operand} is {found}, but must be {needed}")));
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
        values.check_finite(operand).map_err(|error| error.counting_from(base))?;
        Ok(Self { values, are_vectors })
    }

    /// The one for which the solution is a vector of ones.
    pub fn for_ones(a: &Matrix<T>, transpose: bool, report: &mut Report) -> Result<Self> {
        let (n, count) = (a.shape().0, a.count());
        let mut sums = vec![T::default(); count * n];
        match a {
            Matrix::Sparse(a) => {
                a.check_finite()?;
                match transpose {
                    true => a.entries()?.for_each(|(_, j, value)| sums[j] += value),
                    false => sums = a.apply(&vec![T::ONE; n].into())?.into_vec()?,
                }
            }
            Matrix::Dense(a) => {
                Batch::from(a.view()).check_finite("the matrix")?;
                add_up_rows(a, transpose, &mut sums)?;
            }
            Matrix::Batch(a) => {
                for (matrix, sums) in sums.chunks_mut(n.max(1)).enumerate() {
                    add_up_rows(&a.matrix(matrix)?, transpose, sums)?;
                    // A matrix that is not finite fails alone, and for its own sake.
                    if !sums.iter().all(|sum| sum.is_finite())
                        && Batch::from(a.matrix(matrix)?).check_finite("").is_err()
                    {
                        sums.fill(T::ONE);
                    }
                }
            }
        }
        report.note("no right-hand side was given, so b is A times a vector of ones");
        if !sums.is_empty() && sums.iter().all(|&sum| sum == T::default()) {
            report.note("each row sums to 0, so the matrix is singular, and b and x are 0");
        }
        let values = Batch::new(count, (n, 1), Layout::RowMajor, sums)?;
        values.check_finite("A times a vector of ones")?;
        Ok(Self { values, are_vectors: true })
    }

    /// Writes solutions in the shape of their right-hand sides.
    pub fn write(&self, is_batch: bool, path: &Path) -> Result<()> {
        let x = &self.values;
        match (is_batch, self.are_vectors) {
            (false, true) => io::write_vector(path, x.values()),
            (false, false) => io::write_dense(path, &x.matrix(0)?),
            (true, true) => io::write_dense(
                path,
                &Dense::new((x.count(), x.shape().0), Layout::RowMajor, x.values().view())?,
            ),
            (true, false) => io::write_batch(path, x),
        }
    }
}

/// Adds each row of a matrix on the host to its sum, or with `transpose` each column.
fn add_up_rows<T: Number>(a: &Dense<T>, transpose: bool, sums: &mut [T]) -> Result<()> {
    let lines_are_summed = (a.layout() == Layout::RowMajor) != transpose;
    let lines = a.values().as_slice()?.chunks(a.stride().max(1)).take(sums.len());
    for (line, values) in lines.enumerate() {
        for (within, &value) in values.iter().enumerate().take(sums.len()) {
            sums[if lines_are_summed { line } else { within }] += value;
        }
    }
    Ok(())
}
