//! Reading and writing matrices, vectors, edge lists, features and samples.
//!
//! A file's extension gives its format: Matrix Market (`.mtx`), NumPy's `.npy`, SciPy's sparse `.npz`, or a
//! table of numbers (`.csv`, `.tsv`, `.txt`). The text formats may end in `.gz` too. What is written reads back
//! bit for bit, and a file is written whole or not at all.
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
mod cells;
pub(crate) mod coordinates;
mod destination;
pub(crate) mod draft;
mod edge_table;
mod edges;
pub(crate) mod failure;
mod file;
mod format;
mod matrix_market;
mod npy;
mod npz;
mod number;
mod output;
mod permutation;
mod samples;
mod table;
mod tensor;
mod text;

use std::path::Path;

pub(crate) use self::draft::replace;
pub use self::{
    destination::{Output, check_output},
    edges::EdgeList,
    file::MatrixFile,
    output::{write_batch, write_dense, write_sparse, write_vector},
    permutation::{read_permutation, write_permutation},
    samples::{SampleFile, Samples},
    tensor::{TensorFile, write_indices, write_tensor},
};
use crate::{Batch, Csr, Dense, Progress, Result, Scalar, Vector};

/// Reads a matrix, and keeps the entries that the file stores; from a dense file, those that are not zero.
pub fn read_sparse<T: Scalar>(path: impl AsRef<Path>) -> Result<Csr<'static, T>> {
    MatrixFile::read(path, &Progress::default())?.into_sparse()
}

/// Reads a matrix, with every entry.
pub fn read_dense<T: Scalar>(path: impl AsRef<Path>) -> Result<Dense<'static, T>> {
    MatrixFile::read(path, &Progress::default())?.into_dense()
}

/// Reads an `.npy` of three dimensions, whose first counts the matrices. Any other matrix is a batch of one.
pub fn read_batch<T: Scalar>(path: impl AsRef<Path>) -> Result<Batch<'static, T>> {
    MatrixFile::read(path, &Progress::default())?.into_batch()
}

/// Reads a single row or column.
pub fn read_vector<T: Scalar>(path: impl AsRef<Path>) -> Result<Vector<'static, T>> {
    MatrixFile::read(path, &Progress::default())?.into_vector()
}
