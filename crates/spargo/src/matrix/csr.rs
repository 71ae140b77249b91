use std::ops::Deref;

use super::{Bsr, Pattern, Rows};
use crate::{Device, Index, Result, Scalar, Vector, error::require};

/// A sparse matrix in compressed rows: a [`Bsr`] with 1 × 1 blocks, to which it dereferences.
///
/// ```
/// use spargo::{Csr, Vector};
///
/// // [2 0]
/// // [1 3]
/// let a = Csr::from_arrays((2, 2), &[0, 1, 3], &[0, 0, 1], &[2.0, 1.0, 3.0])?;
/// assert_eq!(a.apply(&Vector::from(vec![1.0, 1.0]))?.as_slice()?, [2.0, 4.0]);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Debug)]
pub struct Csr<'a, T>(pub(super) Bsr<'a, T>);

impl<T: Scalar> Csr<'static, T> {
    /// Copies a matrix from compressed rows. A row's entries may come in any order, and repeated ones add up.
    pub fn from_arrays<I: Index>(
        shape: (usize, usize),
        offsets: &[I],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        Bsr::from_arrays(shape, 1, offsets, columns, values).map(Self)
    }
}

impl<'a, T: Scalar> Csr<'a, T> {
    /// Joins a pattern with its values, owned or borrowed, on the same device. Nothing is copied.
    pub fn new(pattern: Pattern, values: impl Into<Vector<'a, T>>) -> Result<Self> {
        require!(
            pattern.block_size() == 1,
            "a CSR matrix has a block size of 1, not {}",
            pattern.block_size()
        );
        Bsr::new(pattern, values).map(Self)
    }

    pub(crate) fn from_scalar_blocks(matrix: Bsr<'a, T>) -> Self {
        assert_eq!(matrix.block_size(), 1);
        Self(matrix)
    }

    pub(crate) fn into_rows(self) -> Rows {
        self.0.pattern.into_rows()
    }

    /// The stored values, to change them in place.
    pub fn values_mut(&mut self) -> Vector<'_, T> {
        self.0.values_mut()
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Csr<'static, T>> {
        self.0.to(device).map(Csr)
    }
}

impl<'a, T> Deref for Csr<'a, T> {
    type Target = Bsr<'a, T>;

    fn deref(&self) -> &Bsr<'a, T> {
        &self.0
    }
}

impl<'a, T> From<Csr<'a, T>> for Bsr<'a, T> {
    fn from(matrix: Csr<'a, T>) -> Self {
        matrix.0
    }
}
