//! Writing matrices and vectors.

use std::{fs::File, io::Write, path::Path};

use bzip2::write::BzEncoder;
use csv::{QuoteStyle, WriterBuilder};
use flate2::write::GzEncoder;

use super::{
    Output, check_output, entries,
    failure::{Failure, Outcome, refuse},
    format::{Compression, Format, Kind},
    harwell_boeing, matrix_market, npy, npz,
    number::write_real,
    petsc, replace, tarball,
    text::{MAX_LINE_BYTES, write_items},
};
use crate::{Batch, Bsr, Dense, Device, Progress, Result, Scalar, Vector, error::require};

/// The most entries that a sparse matrix is silently filled up to: 2 GiB of `f64`.
const MAX_FILLED: usize = 1 << 28;

/// A complex number and its separator take at most 51 bytes, so a table's rows stay within the limit on a line.
const MAX_COLUMNS: usize = MAX_LINE_BYTES / 64;

#[derive(Clone, Copy)]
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

/// Writes a dense matrix that is on the host. A table gets a header of these names for its columns, and any other format none.
pub fn write_named<T: Scalar>(path: impl AsRef<Path>, matrix: &Dense<T>, names: &[String]) -> Result<()> {
    let Ok(Format { kind: Kind::Table { separator }, compression }) = Format::of(path.as_ref()) else {
        return write_dense(path, matrix);
    };
    require!(
        names.len() == matrix.shape().1,
        "there are {} names for {} columns",
        names.len(),
        matrix.shape().1
    );
    // A spreadsheet would take such a name for a formula, unless a space comes first. A reader trims that.
    let as_text =
        |name: &String| format!("{}{name}", if name.starts_with(['=', '+', '-', '@']) { " " } else { "" });
    replace(path.as_ref(), |file| {
        compressed(file, compression, |out| {
            let mut header = WriterBuilder::new()
                .delimiter(separator)
                .quote_style(QuoteStyle::Always)
                .from_writer(&mut *out);
            header.write_record(names.iter().map(as_text)).map_err(std::io::Error::from)?;
            header.flush()?;
            drop(header);
            write_table(out, matrix, separator, &Progress::default())
        })
    })
}

pub(super) fn write<T: Scalar>(path: &Path, source: Source<T>, progress: &Progress) -> Result<()> {
    let Format { kind, compression } = Format::of(path).map_err(|failure| failure.in_file(path))?;
    replace(path, |file| {
        let (filled, listed);
        let source = match (source, kind) {
            (Source::Sparse(matrix, _), Kind::Npy | Kind::Table { .. }) => {
                filled = densify(matrix)?;
                Source::Dense(&filled, false)
            }
            (Source::Dense(matrix, _), Kind::Npz | Kind::HarwellBoeing | Kind::Entries) => {
                listed = matrix.to_csr()?;
                Source::Sparse(&listed, 1)
            }
            (source, _) => source,
        };
        if let (Kind::Npz, Source::Sparse(matrix, block_size)) = (kind, &source) {
            return npz::write(file, matrix, *block_size);
        }
        compressed(file, compression, |out| match (kind, source) {
            (Kind::Npy, Source::Dense(matrix, is_vector)) => npy::write(out, matrix, is_vector),
            (Kind::Table { separator }, Source::Dense(matrix, _)) => {
                write_table(out, matrix, separator, progress)
            }
            (Kind::HarwellBoeing, Source::Sparse(matrix, _)) => harwell_boeing::write(out, matrix, progress),
            (Kind::Entries, Source::Sparse(matrix, _)) => entries::write(out, matrix, progress),
            (Kind::Petsc, source) => petsc::write(out, source),
            (Kind::Tar, source) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let stem = name.split('.').find(|stem| !stem.is_empty()).unwrap_or_default();
                tarball::write(out, stem, &|member| matrix_market::write(member, source, progress))
            }
            (_, source) => matrix_market::write(out, source, progress),
        })
    })
}

fn write_table<T: Scalar>(
    out: &mut dyn Write,
    matrix: &Dense<T>,
    separator: u8,
    progress: &Progress,
) -> Outcome<()> {
    let ((rows, columns), entry) = (matrix.shape(), matrix.entries()?);
    check_table((rows, columns))?;
    write_items(out, rows * columns, progress, &|positions, text| {
        for k in positions {
            let value = entry(k / columns, k % columns).widen();
            write_real(text, value.re);
            if T::IS_COMPLEX {
                text.push(if value.im.is_sign_negative() { b'-' } else { b'+' });
                write_real(text, value.im.abs());
                text.push(b'j');
            }
            text.push(if (k + 1) % columns == 0 { b'\n' } else { separator });
        }
    })
}

/// Refuses a table that would not read back.
pub(super) fn check_table((rows, columns): (usize, usize)) -> Outcome<()> {
    if rows == 0 || !(1..=MAX_COLUMNS).contains(&columns) {
        refuse!(
            "a table needs a row, and from 1 to {MAX_COLUMNS} columns, but this is {rows} × {columns}; use .npy"
        );
    }
    Ok(())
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

pub(super) fn compressed(
    file: &mut File,
    compression: Option<Compression>,
    write: impl FnOnce(&mut dyn Write) -> Outcome<()>,
) -> Outcome<()> {
    match compression {
        None => write(file),
        Some(Compression::Gzip) => {
            // Digits compress nearly as well at level 3 as at the usual 6, and several times faster.
            let mut encoder = GzEncoder::new(file, flate2::Compression::new(3));
            write(&mut encoder)?;
            Ok(encoder.try_finish()?)
        }
        Some(Compression::Bzip2) => {
            let mut encoder = BzEncoder::new(file, bzip2::Compression::default());
            write(&mut encoder)?;
            Ok(encoder.try_finish()?)
        }
    }
}
