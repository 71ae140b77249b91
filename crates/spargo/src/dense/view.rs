//! Matrices in memory, seen through steps of either sign.
//!
//! Every operation is written for a lower triangle. An upper one is the lower of the transposed view, and a
//! backward solve is a forward one on the reversed view, so neither needs code of its own.

use std::{marker::PhantomData, ops::Range};

use bytemuck::{Pod, Zeroable};

use super::Triangle;
use crate::{
    Batch, Device, Layout, MAX_DIMENSION, Result, Scalar, Vector, device::cuda::Gpu, error::require,
    matrix::check_dimensions,
};

/// A view as plain data; `View` in `view.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Raw {
    pub start: u64,
    pub row_step: i64,
    pub column_step: i64,
    pub matrix_step: i64,
    pub rows: u32,
    pub columns: u32,
    pub count: u32,
    /// Whether each entry is the conjugate of what is stored.
    pub conjugate: u32,
}

/// Equally shaped matrices. Views may alias, so whoever writes through one is unsafe.
#[derive(Clone, Copy)]
pub(crate) struct View<'a, T> {
    pub raw: Raw,
    pub(super) gpu: Option<&'static Gpu>,
    borrow: PhantomData<&'a T>,
}

impl<'a, T: Scalar> View<'a, T> {
    pub fn of(batch: &'a Batch<T>) -> Result<Self> {
        let ((rows, columns), count, stride) = (batch.shape(), batch.count(), batch.stride() as i64);
        check_dimensions(rows, columns)?;
        require!(count <= MAX_DIMENSION, "a batch may have {MAX_DIMENSION} matrices, but not {count}");
        let (row_step, column_step) =
            if batch.layout() == Layout::RowMajor { (stride, 1) } else { (1, stride) };
        let raw = Raw {
            start: batch.values().as_ptr().expose_provenance() as u64,
            row_step,
            column_step,
            matrix_step: batch.spacing() as i64,
            rows: rows as u32,
            columns: columns as u32,
            count: count as u32,
            conjugate: 0,
        };
        Ok(Self { raw, gpu: batch.device().gpu(), borrow: PhantomData })
    }

    /// A view that may be written through.
    pub fn of_mut(batch: &'a mut Batch<T>) -> Result<Self> {
        batch.values_mut().as_mut_ptr()?;
        Self::of(batch)
    }

    /// One matrix, at the start of a vector.
    pub fn by_columns(values: &'a Vector<T>, rows: usize, columns: usize) -> Self {
        assert!(rows * columns <= values.len());
        let (start, column_step) = (values.as_ptr().expose_provenance() as u64, rows as i64);
        let raw = Raw {
            start,
            row_step: 1,
            column_step,
            rows: rows as u32,
            columns: columns as u32,
            count: 1,
            ..Raw::zeroed()
        };
        Self { raw, gpu: values.device().gpu(), borrow: PhantomData }
    }

    pub fn rows(self) -> usize {
        self.raw.rows as usize
    }

    pub fn columns(self) -> usize {
        self.raw.columns as usize
    }

    pub fn count(self) -> usize {
        self.raw.count as usize
    }

    pub fn device(self) -> Device {
        self.gpu.map_or(Device::cpu(), Device::from)
    }

    pub fn is_empty(self) -> bool {
        self.rows() == 0 || self.columns() == 0 || self.count() == 0
    }

    /// Whether a row, and not a column, is consecutive in memory.
    pub fn by_rows(self) -> bool {
        self.raw.column_step.unsigned_abs() < self.raw.row_step.unsigned_abs()
    }

    /// The value that is stored for an entry, or the entry that a stored value stands for.
    #[inline(always)]
    pub fn meaning(self, value: T) -> T {
        if self.raw.conjugate == 0 { value } else { value.conj() }
    }

    #[inline(always)]
    pub fn at(self, matrix: usize, row: usize, column: usize) -> *mut T {
        let Raw { start, row_step, column_step, matrix_step, .. } = self.raw;
        let offset = |index: usize, step: i64| (index as isize).wrapping_mul(step as isize);
        std::ptr::with_exposed_provenance_mut::<T>(start as usize)
            .wrapping_offset(offset(matrix, matrix_step))
            .wrapping_offset(offset(row, row_step))
            .wrapping_offset(offset(column, column_step))
    }

    fn with(self, raw: Raw) -> Self {
        Self { raw, ..self }
    }

    pub fn matrices(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.count());
        self.with(Raw { start: self.at(range.start, 0, 0) as u64, count: range.len() as u32, ..self.raw })
    }

    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows() && columns.end <= self.columns());
        let start = self.at(0, rows.start, columns.start) as u64;
        self.with(Raw { start, rows: rows.len() as u32, columns: columns.len() as u32, ..self.raw })
    }

    /// The square matrices without their first `skipped` rows and columns.
    pub fn trailing(self, skipped: usize) -> Self {
        self.part(skipped..self.rows(), skipped..self.rows())
    }

    /// The diagonals, each as a column.
    pub fn diagonal(self) -> Self {
        self.with(Raw {
            row_step: self.raw.row_step.wrapping_add(self.raw.column_step),
            columns: 1,
            ..self.raw
        })
    }

    /// The first entry, in every place of `like`.
    pub fn repeated(self, like: View<T>) -> Self {
        assert!(!self.is_empty());
        self.with(Raw { start: self.raw.start, row_step: 0, column_step: 0, matrix_step: 0, ..like.raw })
    }

    pub fn transposed(self) -> Self {
        let Raw { row_step, column_step, rows, columns, .. } = self.raw;
        self.with(Raw {
            row_step: column_step,
            column_step: row_step,
            rows: columns,
            columns: rows,
            ..self.raw
        })
    }

    pub fn conjugated(self) -> Self {
        self.with(Raw { conjugate: self.raw.conjugate ^ 1, ..self.raw })
    }

    /// The values that are in memory, whatever they stand for.
    pub fn as_stored(self) -> Self {
        self.with(Raw { conjugate: 0, ..self.raw })
    }

    pub fn adjoint(self) -> Self {
        self.transposed().conjugated()
    }

    pub fn rows_reversed(self) -> Self {
        let start = self.at(0, self.rows().saturating_sub(1), 0) as u64;
        self.with(Raw { start, row_step: self.raw.row_step.wrapping_neg(), ..self.raw })
    }

    /// Both the rows and the columns from last to first, which makes an upper triangle a lower one.
    pub fn reversed(self) -> Self {
        self.rows_reversed().transposed().rows_reversed().transposed()
    }

    /// The lower triangle of Hermitian matrices that are stored in `triangle`, or of their factors.
    pub fn lower_of(self, triangle: Triangle) -> Self {
        if triangle == Triangle::Lower { self } else { self.adjoint() }
    }
}
