use super::{Pattern, convert, cpu, cuda, pattern};
use crate::{Device, Error, Index, Result, Scalar, Vector, error::require};

/// A sparse matrix of small square blocks, in block compressed rows.
///
/// The values follow the [`Pattern`]'s order, and each block is stored by rows, as in SciPy and OPM.
#[derive(Debug)]
pub struct Bsr<'a, T> {
    pub(super) pattern: Pattern,
    pub(super) values: Vector<'a, T>,
}

impl<T: Scalar> Bsr<'static, T> {
    /// Copies a matrix of `shape` scalars from compressed rows of blocks.
    /// A row's blocks may come in any order, and repeated ones add up.
    pub fn from_arrays<I: Index>(
        shape: (usize, usize),
        block_size: usize,
        offsets: &[I],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        let rows = pattern::checked_rows(pattern::in_blocks(shape, block_size)?, offsets, columns)?;
        let needed = columns.len() * block_size * block_size;
        require!(values.len() == needed, "the pattern needs {needed} values, not {}", values.len());
        convert::sort_and_sum(rows, block_size, Vector::from(values).to_vec()?)
    }
}

impl<'a, T: Scalar> Bsr<'a, T> {
    /// Joins a pattern with its values, owned or borrowed, on the same device. Nothing is copied.
    pub fn new(pattern: Pattern, values: impl Into<Vector<'a, T>>) -> Result<Self> {
        let values = values.into();
        values.expect(pattern.nnz(), pattern.device(), "the array of values")?;
        Ok(Self { pattern, values })
    }

    /// Where the blocks are.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The stored values.
    pub fn values(&self) -> &Vector<'a, T> {
        &self.values
    }

    /// The stored values, to change them in place.
    pub fn values_mut(&mut self) -> Vector<'_, T> {
        self.values.view_mut()
    }

    /// The stored values, without the pattern.
    pub fn into_values(self) -> Vector<'a, T> {
        self.values
    }

    /// The rows and columns of scalars.
    pub fn shape(&self) -> (usize, usize) {
        self.pattern.shape()
    }

    /// The side of a block.
    pub fn block_size(&self) -> usize {
        self.pattern.block_size()
    }

    /// The number of stored scalars, the zeros within blocks included.
    pub fn nnz(&self) -> usize {
        self.pattern.nnz()
    }

    /// Where the matrix is.
    pub fn device(&self) -> &Device {
        self.pattern.device()
    }

    /// The same matrix, borrowed.
    pub fn view(&self) -> Bsr<'_, T> {
        Bsr { pattern: self.pattern.clone(), values: self.values.view() }
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Bsr<'static, T>> {
        Ok(Bsr { pattern: self.pattern.to(device)?, values: self.values.to(device)? })
    }

    /// `A x`.
    pub fn apply(&self, x: &Vector<T>) -> Result<Vector<'static, T>> {
        let mut y = Vector::for_overwrite(self.shape().0, self.device())?;
        self.apply_into(x, &mut y).map(|()| y)
    }

    /// `y = A x`, without waiting for a GPU.
    pub fn apply_into(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        x.expect(self.shape().1, self.device(), "the vector to multiply")?;
        y.expect(self.shape().0, self.device(), "the product")?;
        match cuda::Matrix::of(self) {
            Some(on_gpu) => on_gpu.product(x, y),
            None => cpu::product(self, x.as_slice()?, y.as_mut_slice()?, &|_, _| {}),
        }
    }

    /// Returns [`Error::NotFinite`] for the first NaN or infinity.
    pub fn check_finite(&self) -> Result<()> {
        let position = match cuda::Matrix::of(self) {
            Some(on_gpu) => on_gpu.first_not_finite()?,
            None => cpu::first_not_finite(self.values.as_slice()?),
        };
        let Some(position) = position else { return Ok(()) };
        let (row, column) = self.pattern.fetched()?.place(position);
        Err(self.pattern.locate(Error::not_finite("the matrix", row, column)))
    }
}
