//! Whether a file can take an output, which is worth knowing before the work that makes it.

use std::path::Path;

use super::{
    draft::{Draft, resolve},
    failure::{Outcome, refuse},
    format::{Format, Kind},
    output::check_filled,
};
use crate::{Result, error::require, matrix::Shape};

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
    match (output, Format::of(path).map(|format| format.kind)) {
        (Output::Bytes, _) | (Output::Model, Ok(Kind::Npz)) => Ok(()),
        (Output::Sparse(shape), Ok(Kind::Npy | Kind::Table { .. })) => check_filled(shape),
        (Output::Model, _) => refuse!("a model's name must end in .npz"),
        (_, Ok(Kind::Npy)) => Ok(()),
        (Output::Batch, _) => refuse!("only .npy can hold a batch of matrices"),
        (Output::Tensor(shape), Ok(_)) if shape.len() > 2 => {
            refuse!("only .npy can hold an array of the shape {}", Shape(shape))
        }
        (_, Ok(Kind::MatrixMarket | Kind::Table { .. })) => Ok(()),
        (Output::Tensor(_), Ok(_)) => refuse!("this format is for matrices; use .npy for an array"),
        (Output::Permutation, Ok(_)) => refuse!("this format is for matrices; use .npy for a permutation"),
        (_, kind) => kind.map(drop),
    }
}

/// Checks that no output would replace an input, and that no two go to one file. Each output comes with its name in words.
pub fn check_distinct(inputs: &[&Path], outputs: &[(&str, &Path)]) -> Result<()> {
    // A file may have several names, and one that is yet to be written has only its place.
    let is_same = |first: &Path, second: &Path| match (first.is_file(), second.is_file()) {
        (true, true) => same_file::is_same_file(first, second).unwrap_or(false),
        _ => resolve(first).is_ok_and(|place| resolve(second).is_ok_and(|other| place == other)),
    };
    for (k, (what, path)) in outputs.iter().enumerate() {
        let name = path.display();
        let is_input = path.is_file() && inputs.iter().any(|input| is_same(input, path));
        require!(!is_input, "{name} is an input, and {what} would replace it; write to another file");
        let earlier = outputs[..k].iter().find(|earlier| is_same(earlier.1, path));
        require!(earlier.is_none(), "{} and {what} cannot both go to {name}", earlier.map_or("", |it| it.0));
    }
    Ok(())
}
