//! Reading and writing files.

use std::path::PathBuf;

use pyo3::{IntoPyObjectExt, prelude::*};
use spargo::{
    Bsr, Complex32, Complex64, Device, Error, Result, Scalar,
    io::{self, MatrixFile, Reader},
};

use crate::{
    array::{Array, Place},
    call::{self, Interrupt},
    dtype::{Typed, typed_as},
    errors::{Outcome, require},
    matrix::{Compressed, Matrix, compressed},
};

enum Read {
    Dense(Array),
    /// With the shape and the block size.
    Sparse(Compressed, (usize, usize), usize),
}

/// An array, or a tuple for a sparse matrix; and the reader's notes.
#[pyfunction]
pub fn read(
    py: Python,
    path: PathBuf,
    header: Option<bool>,
    columns: Vec<String>,
    symmetric: Option<bool>,
) -> Outcome<(Py<PyAny>, Vec<String>)> {
    let interrupt = Interrupt::default();
    let reader = Reader::default().columns(columns).progress(interrupt.progress());
    let reader = header.into_iter().fold(reader, Reader::header);
    let reader = symmetric.into_iter().fold(reader, Reader::symmetric);
    let (read, notes) = interrupt.run(py, &[], || {
        let mut file = reader.matrix(path).map_err(with_keywords)?;
        let notes = std::mem::take(&mut file.notes);
        let convert = match (file.is_complex(), file.is_single_precision()) {
            (false, true) => convert::<f32>,
            (false, false) => convert::<f64>,
            (true, true) => convert::<Complex32>,
            (true, false) => convert::<Complex64>,
        };
        Ok((convert(file)?, notes))
    })?;
    let read = match read {
        Read::Dense(array) => array.into_py_any(py),
        Read::Sparse(arrays, shape, block_size) => (arrays, shape, block_size).into_py_any(py),
    };
    Ok((read?, notes))
}

fn convert<T: Scalar + Typed>(file: MatrixFile) -> Result<Read> {
    let (host, (rows, columns)) = (&Place::on_own_stream(&Device::cpu()), file.shape());
    if file.is_sparse() {
        let a: Bsr<T> = file.into_blocks()?;
        return Ok(Read::Sparse(compressed(&a, host)?, a.shape(), a.block_size()));
    }
    let shape = match file.batch_count() {
        Some(count) => vec![count, rows, columns],
        None if file.is_vector() => vec![rows],
        None => return Array::of_dense(file.into_dense::<T>()?, host).map(Read::Dense),
    };
    Array::of(file.into_batch::<T>()?.into_values(), &shape, spargo::Layout::RowMajor, host).map(Read::Dense)
}

/// Spells the command's flags in a message as Python's keywords.
fn with_keywords(mut error: Error) -> Error {
    if let Error::Format { message, .. } = &mut error {
        *message = message
            .replace("no --columns", "no, --columns")
            .replace("--header yes", "header=True")
            .replace("--header no", "header=False")
            .replace("--symmetric=no", "symmetric=False")
            .replace("--symmetric", "symmetric=True");
        while let Some((before, after)) = message.split_once("--columns ") {
            let (list, rest) = after.split_at(after.find([')', ' ']).unwrap_or(after.len()));
            *message = format!("{before}columns={list:?}{rest}");
        }
    }
    error
}

#[pyfunction]
pub fn write_sparse(py: Python, path: PathBuf, matrix: &Matrix) -> Outcome<()> {
    call::brief(
        py,
        &Device::cpu(),
        &[&matrix.values.place],
        || typed_as!(matrix.values.dtype, T: Scalar => io::write_sparse(path, &matrix.view::<T>()?)),
    )
}

/// Writes an array that is on the host.
#[pyfunction]
pub fn write_dense(py: Python, path: PathBuf, array: &Array) -> Outcome<()> {
    let (cpu, shape) = (Device::cpu(), &array.shape[..]);
    require!(
        (1..=3).contains(&shape.len()),
        "expected a vector, a matrix or a batch, but the shape is {shape:?}"
    );
    call::brief(py, &cpu, &[], || {
        typed_as!(array.dtype, T: Scalar => match shape.len() {
            1 => io::write_vector(path, &array.values::<T>()?),
            2 => io::write_dense(path, &array.dense_on::<T>(&cpu, "the array")?),
            _ => io::write_batch(path, &array.batch::<T>(&shape[..1], "the array")?),
        })
    })
}
