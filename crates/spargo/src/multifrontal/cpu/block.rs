//! Dense blocks of a front, and their products on one thread.

use std::{cell::RefCell, marker::PhantomData, ops::Range};

use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::matmul::{
        matmul,
        triangular::{self, BlockStructure::*},
    },
    prelude::Reborrow,
    traits::Conjugate,
};

use super::Number;
use crate::{Complex64, Scalar};

/// A matrix by columns. Blocks may alias, so whoever uses one is unsafe.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a, T> {
    start: *mut T,
    pub rows: usize,
    pub columns: usize,
    stride: usize,
    borrow: PhantomData<&'a T>,
}

// SAFETY: every access is unsafe, and its caller rules out races.
unsafe impl<T: Sync> Sync for Block<'_, T> {}

impl<T: Number> Block<'_, T> {
    /// At the start of a slice. It may be written only if the slice was borrowed mutably.
    pub fn new(entries: *const [T], rows: usize, columns: usize) -> Self {
        assert!(entries.len() >= rows * columns);
        Self { start: entries.cast_mut().cast(), rows, columns, stride: rows, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn at(self, i: usize, j: usize) -> *mut T {
        self.start.wrapping_add(j * self.stride + i)
    }

    #[inline(always)]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        Self { start: self.at(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }

    /// # Safety
    /// Nothing else uses the entries that are written through the result, or writes those that are read.
    pub unsafe fn as_faer<'a>(self) -> MatMut<'a, T> {
        // SAFETY: by the contract, and the entries are in bounds and distinct.
        unsafe { MatMut::from_raw_parts_mut(self.start, self.rows, self.columns, 1, self.stride as isize) }
    }
}

/// Part of a front that a product is to be taken from.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a, T> {
    pub block: Block<'a, T>,
    /// Whether it starts on the front's diagonal. What is above that does not matter.
    pub is_on_diagonal: bool,
    /// Whether it has no values yet, and counts as zero.
    pub is_new: bool,
}

impl<T: Number> Target<'_, T> {
    /// `C += alpha A B`.
    ///
    /// # Safety
    /// No other thread uses the target, or writes `a`.
    pub unsafe fn add_product(self, alpha: T, a: Block<T>, b: MatRef<impl Conjugate<Canonical = T>>) {
        let square = if self.is_on_diagonal { self.block.columns } else { 0 };
        let start = if self.is_new { Accum::Replace } else { Accum::Add };
        // SAFETY: the caller has the target to itself, and `a` is only read.
        let (c, a) = unsafe { (self.block.as_faer(), a.as_faer()) };
        let (c_top, c_below) = c.split_at_row_mut(square);
        let (a_top, a_below) = a.rb().split_at_row(square);
        if self.is_on_diagonal {
            triangular::matmul(
                c_top,
                TriangularLower,
                start,
                a_top,
                Rectangular,
                b,
                Rectangular,
                alpha,
                Par::Seq,
            );
        }
        matmul(c_below, start, a_below, b, alpha, Par::Seq);
    }
}

/// Calls `work` with this thread's own room for so many scalars. It must start no parallel work, which could need the same.
#[inline]
pub(crate) fn with_scratch<T: Scalar, R>(len: usize, work: impl FnOnce(&mut [T]) -> R) -> R {
    thread_local! {
        static SCRATCH: RefCell<Vec<Complex64>> = const { RefCell::new(Vec::new()) };
    }
    SCRATCH.with_borrow_mut(|scratch| {
        if scratch.len() < len {
            scratch.resize(len, Complex64::default());
        }
        work(&mut bytemuck::cast_slice_mut(scratch)[..len])
    })
}
