//! Writing matrices and vectors.

use std::{fs::File, io::Write, path::Path};

use flate2::{Compression, write::GzEncoder};

use super::{
    Output, check_output,
    failure::{Failure, Outcome},
    format::Format,
    matrix_market, npy, npz, replace, table,
};
use crate::{Batch, Bsr, Dense, Device, Progress, Result, Scalar, Vector};

/// The most entries that a sparse matrix is silently filled up to: 2 GiB of `f64`.
const MAX_FILLED: usize = 1 << 28;

pub(super) enum Source<'a, T> {
    /// With the block size to declare.
    Sparse(&'a Bsr<'a, T>, usize),
    /// With whether it is a vector.
    Dense(&'a Dense<'a, T>, bool),
}

/// Writes a sparse matrix that is on the host. `.npy` and tables store its zeros too, up to 2²⁸ entries.
pub fn write_sparse<T: Scalar>(path: impl AsRef<Path>, matrix: &Bsr<T>) -> Result<()> {
    matrix.device().expect(&Device::cpu(), "the matrix to write")?;
    write(path.as_ref(), Source::Sparse(matrix, matrix.block_size()), &Progress::default())
}

/// Writes a dense matrix that is on the host. An `.npz` gets it as a SciPy sparse matrix.
pub fn write_dense<T: Scalar>(path: impl AsRef<Path>, matrix: &Dense<T>) -> Result<()> {
    matrix.device().expect(&Device::cpu(), "the matrix to write")?;
    write(path.as_ref(), Source::Dense(matrix, false), &Progress::default())
}

/// Writes a vector that is on the host, as a column.
pub fn write_vector<T: Scalar>(path: impl AsRef<Path>, vector: &Vector<T>) -> Result<()> {
    vector.device().expect(&Device::cpu(), "the vector to write")?;
    write(path.as_ref(), Source::Dense(&vector.view().into(), true), &Progress::default())
}

/// Writes a batch that is on the host, as an `.npy` of three dimensions.
pub fn write_batch<T: Scalar>(path: impl AsRef<Path>, batch: &Batch<T>) -> Result<()> {
    batch.device().expect(&Device::cpu(), "the batch to write")?;
    check_output(&path, Output::Batch)?;
    replace(path.as_ref(), |file| npy::write_batch(file, batch))
}

pub(super) fn write<T: Scalar>(path: &Path, source: Source<T>, progress: &Progress) -> Result<()> {
    let format = Format::of(path).map_err(|failure| failure.in_file(path))?;
    replace(path, |file| {
        let filled;
        let source = match (source, format) {
            (Source::Sparse(matrix, _), Format::Npy | Format::Table { .. }) => {
                filled = densify(matrix)?;
                Source::Dense(&filled, false)
            }
            (source, _) => source,
        };
        match (format, source) {
            (Format::MatrixMarket { gzip }, source) => {
                as_text(file, gzip, |out| matrix_market::write(out, source, progress))
            }
            (Format::Table { gzip, separator }, Source::Dense(matrix, _)) => {
                as_text(file, gzip, |out| table::write(out, matrix, separator, progress))
            }
            (Format::Npy, Source::Dense(matrix, is_vector)) => npy::write(file, matrix, is_vector),
            (_, Source::Dense(matrix, _)) => npz::write(file, &*matrix.to_csr()?, 1),
            (_, Source::Sparse(matrix, block_size)) => npz::write(file, matrix, block_size),
        }
    })
}

pub(super) fn densify<T: Scalar>(matrix: &Bsr<T>) -> Outcome<Dense<'static, T>> {
    check_filled(matrix.shape())?;
    Ok(matrix.to_dense()?)
}

pub(super) fn check_filled((rows, columns): (usize, usize)) -> Outcome<()> {
    if rows.saturating_mul(columns) > MAX_FILLED {
        let limit = format!("the limit is {MAX_FILLED} entries, so keep it in .mtx or .npz");
        return Err(Failure::new(format!(
            "a sparse {rows} × {columns} matrix is too large to make dense; {limit}"
        )));
    }
    Ok(())
}

pub(super) fn as_text(
    file: &mut File,
    gzip: bool,
    write: impl FnOnce(&mut dyn Write) -> Outcome<()>,
) -> Outcome<()> {
    if !gzip {
        return write(file);
    }
    // Digits compress nearly as well at level 3 as at the usual 6, and several times faster.
    let mut encoder = GzEncoder::new(file, Compression::new(3));
    write(&mut encoder)?;
    Ok(encoder.try_finish()?)
}
