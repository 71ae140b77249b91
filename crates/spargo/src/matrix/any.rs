use super::{Batch, Bsr, Csr, Dense, Pattern};
use crate::{
    Device, Result, Scalar,
    ranks::{ALONE, Ranks},
};

/// A matrix of any kind, which owns or borrows its values.
#[derive(Debug)]
pub enum Matrix<'a, T> {
    /// In compressed rows, of scalars or of blocks.
    Sparse(Bsr<'a, T>),
    /// With every entry stored.
    Dense(Dense<'a, T>),
    /// Several dense matrices, each with a system of its own.
    Batch(Batch<'a, T>),
}

/// How a matrix is stored, where one dense matrix counts as a batch of one.
pub(crate) enum Storage<'a, T> {
    Sparse(&'a Bsr<'a, T>),
    Dense(Batch<'a, T>),
}

impl<T: Scalar> Matrix<'_, T> {
    /// The rows and columns of the matrix, or of each in a batch.
    pub fn shape(&self) -> (usize, usize) {
        match self.storage() {
            Storage::Sparse(a) => a.shape(),
            Storage::Dense(a) => a.shape(),
        }
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        if let Self::Batch(batch) = self { batch.count() } else { 1 }
    }

    /// The number of scalars that a matrix stores.
    pub fn nnz(&self) -> usize {
        if let Self::Sparse(a) = self { a.nnz() } else { self.shape().0 * self.shape().1 }
    }

    /// Where the matrix is.
    pub fn device(&self) -> &Device {
        match self {
            Self::Sparse(a) => a.device(),
            Self::Dense(a) => a.device(),
            Self::Batch(a) => a.device(),
        }
    }

    /// The same matrix, borrowed.
    pub fn view(&self) -> Matrix<'_, T> {
        match self {
            Self::Sparse(a) => Matrix::Sparse(a.view()),
            Self::Dense(a) => Matrix::Dense(a.view()),
            Self::Batch(a) => Matrix::Batch(a.view()),
        }
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Matrix<'static, T>> {
        match self {
            Self::Sparse(a) => a.to(device).map(Matrix::Sparse),
            Self::Dense(a) => a.to(device).map(Matrix::Dense),
            Self::Batch(a) => a.to(device).map(Matrix::Batch),
        }
    }

    /// The matrix, or the first of a batch, in compressed rows on the host. A dense one keeps only its nonzero entries.
    pub(crate) fn to_sparse(&self, block_size: Option<usize>) -> Result<Bsr<'static, T>> {
        match self.storage() {
            Storage::Sparse(a) => a.regrouped(block_size.unwrap_or(a.block_size())),
            Storage::Dense(a) => {
                let on_host = a.device().gpu().map(|_| a.to(&Device::cpu())).transpose()?;
                let scalars = on_host.as_ref().unwrap_or(&a).matrix(0)?.to_csr()?;
                match block_size {
                    None | Some(1) => Ok(scalars.into()),
                    Some(size) => scalars.to_bsr(size),
                }
            }
        }
    }

    /// `Aᴴ`, on the same device.
    pub(crate) fn adjoint(&self) -> Result<Matrix<'static, T>> {
        Ok(match self {
            Self::Sparse(a) => a.adjoint()?.into(),
            Self::Dense(a) => Batch::from(a.view()).transposed().conjugated()?.into_single().into(),
            Self::Batch(a) => a.view().transposed().conjugated()?.into(),
        })
    }

    /// Returns [`Error::NotFinite`](crate::Error::NotFinite) for the first NaN or infinity.
    pub(crate) fn check_finite(&self) -> Result<()> {
        match self.storage() {
            Storage::Sparse(a) => a.check_finite(),
            Storage::Dense(a) => a.check_finite("the matrix"),
        }
    }

    /// The pattern, if these are one rank's rows of a distributed matrix.
    pub(crate) fn distributed_pattern(&self) -> Option<&Pattern> {
        match self {
            Self::Sparse(a) => a.pattern().halo().map(|_| a.pattern()),
            Self::Dense(_) | Self::Batch(_) => None,
        }
    }

    /// The processes that share the matrix.
    pub(crate) fn ranks(&self) -> &Ranks {
        self.distributed_pattern().map_or(&ALONE, Pattern::ranks)
    }

    /// The shape, with the rows of all ranks.
    pub(crate) fn global_shape(&self) -> (usize, usize) {
        self.distributed_pattern().map_or(self.shape(), Pattern::global_shape)
    }

    pub(crate) fn storage(&self) -> Storage<'_, T> {
        match self {
            Self::Sparse(a) => Storage::Sparse(a),
            Self::Dense(a) => Storage::Dense(a.view().into()),
            Self::Batch(a) => Storage::Dense(a.view()),
        }
    }
}

impl<'a, T: Scalar> From<Bsr<'a, T>> for Matrix<'a, T> {
    fn from(a: Bsr<'a, T>) -> Self {
        Self::Sparse(a)
    }
}

impl<'a, T: Scalar> From<Csr<'a, T>> for Matrix<'a, T> {
    fn from(a: Csr<'a, T>) -> Self {
        Self::Sparse(a.into())
    }
}

impl<'a, T: Scalar> From<Dense<'a, T>> for Matrix<'a, T> {
    fn from(a: Dense<'a, T>) -> Self {
        Self::Dense(a)
    }
}

impl<'a, T: Scalar> From<Batch<'a, T>> for Matrix<'a, T> {
    fn from(a: Batch<'a, T>) -> Self {
        Self::Batch(a)
    }
}
