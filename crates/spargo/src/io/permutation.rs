//! Permutations, which count from 0 in `.npy` and from 1 in text.

use std::path::Path;

use super::{
    Output, Reader, check_output,
    failure::{Failure, Outcome},
    format::Format,
    write_indices,
};
use crate::{Result, Tensor, matrix::indices::checked_inverse};

/// Reads a row or a column that holds a permutation, counted from 0 or from 1. The result counts from 0.
pub fn read_permutation(path: impl AsRef<Path>) -> Result<Vec<u32>> {
    Reader::default().permutation(path)
}

impl Reader {
    /// Reads a permutation, as [`read_permutation`] does.
    pub fn permutation(&self, path: impl AsRef<Path>) -> Result<Vec<u32>> {
        let file = self.vectors(&path)?;
        let first_entry = file.index_base;
        let entries = file.into_vector::<f64>()?.into_vec()?;
        let (base, n) = (u32::from(!entries.contains(&0.0)), entries.len());
        let parse = || -> Outcome<_> {
            if let Some(k) = entries.iter().position(|&entry| f64::from(entry as u32) != entry) {
                let message =
                    format!("entry {} is {}, which is not a row's number", k + first_entry, entries[k]);
                return Err(Failure::new(message));
            }
            let permutation: Vec<_> = entries.iter().map(|&entry| entry as u32 - base).collect();
            checked_inverse(&permutation, n, first_entry, base as usize)
                .map_err(|error| Failure::new(error.to_string()))?;
            Ok(permutation)
        };
        parse().map_err(|failure| failure.in_file(path.as_ref()))
    }
}

/// Writes a permutation as a column of integers: from 0 in an `.npy`, and from 1 in text.
pub fn write_permutation(path: impl AsRef<Path>, permutation: &[u32]) -> Result<()> {
    check_output(&path, Output::Permutation)?;
    let base = i64::from(!Format::is_npy(path.as_ref()));
    let rows = Vec::from_iter(permutation.iter().map(|&row| i64::from(row) + base));
    write_indices(path, &Tensor::new(&[rows.len()], rows)?)
}
