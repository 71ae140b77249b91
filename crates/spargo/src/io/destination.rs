//! Whether a file can take an output, which is worth knowing before the work that makes it.

use std::path::Path;

use super::{
    draft::Draft,
    failure::{Failure, Outcome},
    format::Format,
    output::check_filled,
};
use crate::{Result, matrix::Shape};

/// What is to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<'a> {
    /// A vector or a dense matrix.
    Dense,
    /// A sparse matrix of this shape.
    Sparse((usize, usize)),
    /// A batch of matrices.
    Batch,
    /// Features or indices of this shape.
    Tensor(&'a [usize]),
    /// A permutation.
    Permutation,
    /// A Vecchia model.
    Model,
    /// Bytes of your own, under any name.
    Bytes,
}

/// Checks that the format of a path's extension can hold an output, and that the file can be created.
///
/// ```
/// use spargo::io::{Output, check_output};
///
/// assert!(check_output("factors.csv", Output::Batch).is_err());
/// ```
pub fn check_output(path: impl AsRef<Path>, output: Output) -> Result<()> {
    let path = path.as_ref();
    let check = || -> Outcome<_> {
        check_format(path, output)?;
        Ok(Draft::new(path).map(drop)?)
    };
    check().map_err(|failure| failure.in_file(path))
}

fn check_format(path: &Path, output: Output) -> Outcome<()> {
    let refusal = match (output, Format::of(path)) {
        (Output::Bytes, _) | (Output::Model, Ok(Format::Npz)) => return Ok(()),
        (Output::Sparse(shape), Ok(Format::Npy | Format::Table { .. })) => return check_filled(shape),
        (Output::Model, _) => "a model's name must end in .npz".into(),
        (_, Ok(Format::Npy)) => return Ok(()),
        (Output::Batch, _) => "only .npy can hold a batch of matrices".into(),
        (Output::Tensor(_), Ok(Format::Npz)) => "an .npz holds a sparse matrix; use .npy for an array".into(),
        (Output::Permutation, Ok(Format::Npz)) => {
            "an .npz holds a sparse matrix; use .npy for a permutation".into()
        }
        (Output::Tensor(shape), Ok(_)) if shape.len() > 2 => {
            format!("only .npy can hold an array of the shape {}", Shape(shape))
        }
        (_, format) => return format.map(drop),
    };
    Err(Failure::new(refusal))
}
