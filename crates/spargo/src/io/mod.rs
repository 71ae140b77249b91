//! Reading and writing matrices, vectors, edge lists, features and samples.
//!
//! The formats are Matrix Market, Harwell-Boeing and Rutherford-Boeing, PETSc's binary files, NumPy's `.npy`, SciPy's
//! sparse `.npz`, tables of numbers, lists of entries and the SuiteSparse collection's archives. A file is read by its
//! contents, and written by its extension. What is written reads back bit for bit, and a file is written whole or not at all.
//!
//! A table with two reasonable readings is an error, which a [`Reader`] can settle. [`Outputs`] writes several files together.
//!
//! ```
//! use spargo::{gallery, io};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let (a, path) = (gallery::matrix::<f64>("plane-5")?, folder.path().join("a.mtx.gz"));
//! io::write_sparse(&path, &a)?;
//! assert_eq!(io::read_sparse::<f64>(&path)?.values().as_slice()?, a.values().as_slice()?);
//! # Ok::<(), spargo::Error>(())
//! ```

pub(crate) mod archive;
mod destination;
pub(crate) mod draft;
mod edges;
mod entries;
pub(crate) mod failure;
mod file;
pub(crate) mod format;
mod frame;
mod harwell_boeing;
mod labels;
pub(crate) mod matching;
mod matrix_market;
mod npy;
mod npz;
mod number;
mod numbers;
mod output;
mod permutation;
mod petsc;
mod reader;
mod samples;
mod stream;
mod symmetry;
mod table;
mod tarball;
mod tensor;
mod text;
mod values;

use std::path::Path;

pub(crate) use self::draft::replace;
pub use self::{
    destination::{Output, check_distinct, check_output},
    draft::{Outputs, write_bytes},
    edges::EdgeList,
    file::MatrixFile,
    format::is_named_as_table,
    frame::{coordinates_of_frame, rows_of_frame},
    output::{write_batch, write_dense, write_named, write_sparse, write_vector},
    permutation::{read_permutation, write_permutation},
    reader::Reader,
    samples::{SampleFile, Samples},
    tensor::{TensorFile, write_indices, write_tensor},
};
use crate::{Batch, Csr, Dense, Result, Scalar, Vector};

/// Reads a matrix, and keeps the entries that the file stores; from a dense file, those that are not zero.
pub fn read_sparse<T: Scalar>(path: impl AsRef<Path>) -> Result<Csr<'static, T>> {
    Reader::default().square_matrix(path)?.into_sparse()
}

/// Reads a matrix, with every entry.
pub fn read_dense<T: Scalar>(path: impl AsRef<Path>) -> Result<Dense<'static, T>> {
    Reader::default().matrix(path)?.into_dense()
}

/// Reads an `.npy` of three dimensions, whose first counts the matrices. Any other matrix is a batch of one.
pub fn read_batch<T: Scalar>(path: impl AsRef<Path>) -> Result<Batch<'static, T>> {
    Reader::default().matrix(path)?.into_batch()
}

/// Reads a single row or column.
pub fn read_vector<T: Scalar>(path: impl AsRef<Path>) -> Result<Vector<'static, T>> {
    Reader::default().vectors(path)?.into_vector()
}
