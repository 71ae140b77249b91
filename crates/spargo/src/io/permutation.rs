//! Permutations and other lists of rows, which count from 0 in `.npy` and from 1 in text.

use std::path::Path;

use super::{Output, Reader, check_output, failure::Failure, format::Format, write_indices};
use crate::{
    Result, Tensor,
    matrix::indices::{checked_inverse, checked_positions, indices_where},
};

/// Reads a row or a column that holds a permutation, counted from 0 or from 1. The result counts from 0.
pub fn read_permutation(path: impl AsRef<Path>) -> Result<Vec<u32>> {
    Reader::default().permutation(path)
}

impl Reader {
    /// Reads a permutation, as [`read_permutation`] does.
    pub fn permutation(&self, path: impl AsRef<Path>) -> Result<Vec<u32>> {
        let (entries, first_entry) = self.row_numbers(path.as_ref())?;
        let base = u32::from(!entries.contains(&0));
        let permutation = Vec::from_iter(entries.iter().map(|entry| entry - base));
        match checked_inverse(&permutation, permutation.len(), first_entry, base as usize) {
            Ok(_) => Ok(permutation),
            Err(error) => Err(Failure::new(error.to_string()).in_file(path.as_ref())),
        }
    }

    /// Reads a row or a column that lists some of `n` unknowns, each once. Returns them counted from 0, and what a list counts from.
    ///
    /// That is 0 in an `.npy`. In text it is 1, unless the list has a 0. If `n` is over 2, the file may also be a mask of `n` zeros and ones.
    pub fn unknowns(&self, path: impl AsRef<Path>, n: usize) -> Result<(Vec<u32>, Option<u32>)> {
        let (entries, first_entry) = self.row_numbers(path.as_ref())?;
        if n > 2 && entries.len() == n && entries.iter().all(|&entry| entry <= 1) {
            return Ok((indices_where(n, |row| entries[row] == 1)?, None));
        }
        let base = u32::from(!Format::is_npy(path.as_ref()) && !entries.contains(&0));
        let unknowns = Vec::from_iter(entries.iter().map(|entry| entry - base));
        match checked_positions(&unknowns, n, "the list", first_entry, base as usize) {
            Ok(_) => Ok((unknowns, Some(base))),
            Err(error) => Err(Failure::new(error.to_string()).in_file(path.as_ref())),
        }
    }

    /// The whole numbers in a row or a column, and the number that messages give the first of them.
    fn row_numbers(&self, path: &Path) -> Result<(Vec<u32>, usize)> {
        let file = self.vectors(path)?;
        let first_entry = file.index_base;
        let entries = file.into_vector::<f64>()?.into_vec()?;
        if let Some(k) = entries.iter().position(|&entry| f64::from(entry as u32) != entry) {
            let message = format!("entry {} is {}, which is not a row's number", k + first_entry, entries[k]);
            return Err(Failure::new(message).in_file(path));
        }
        Ok((entries.iter().map(|&entry| entry as u32).collect(), first_entry))
    }
}

/// Writes a permutation as a column of integers: from 0 in an `.npy`, and from 1 in text.
pub fn write_permutation(path: impl AsRef<Path>, permutation: &[u32]) -> Result<()> {
    check_output(&path, Output::Permutation)?;
    let base = i64::from(!Format::is_npy(path.as_ref()));
    let rows = Vec::from_iter(permutation.iter().map(|&row| i64::from(row) + base));
    write_indices(path, &Tensor::new(&[rows.len()], rows)?)
}
