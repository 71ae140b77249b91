//! The dense steps within a front, on one thread.

use std::{marker::PhantomData, ops::Range};

use faer::{
    Accum, MatMut, Par,
    linalg::matmul::{
        matmul,
        triangular::{self, BlockStructure::*},
    },
    prelude::Reborrow,
};

use super::Number;
use crate::Scalar;

/// A matrix by columns. Blocks may alias, so whoever uses one is unsafe.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T> {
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

/// Factors a small square in place, or returns the first column that has no sound pivot.
/// `accept` gets each column with its pivot, and returns the pivot to use.
///
/// # Safety
/// Here and below, no other thread uses the first block or writes the others.
pub(super) unsafe fn factor_leaf<T: Number>(
    a: Block<T>,
    accept: impl Fn(usize, f64) -> f64,
) -> Result<(), usize> {
    // SAFETY: by the contract.
    unsafe {
        for j in 0..a.columns {
            let pivot = accept(j, (*a.at(j, j)).widen().re);
            if !(pivot > 0.0 && pivot.is_finite()) {
                return Err(j);
            }
            let reciprocal = T::narrow(pivot.sqrt().recip().into());
            *a.at(j, j) = T::narrow(pivot.sqrt().into());
            (j + 1..a.rows).for_each(|i| *a.at(i, j) = *a.at(i, j) * reciprocal);
            for c in j + 1..a.columns {
                let factor = Scalar::conj(*a.at(c, j));
                (c..a.rows).for_each(|i| *a.at(i, c) -= *a.at(i, j) * factor);
            }
        }
    }
    Ok(())
}

/// `B = B L⁻ᴴ`.
pub(super) unsafe fn solve_leaf<T: Number>(b: Block<T>, l: Block<T>) {
    // SAFETY: by the contract.
    unsafe {
        faer::linalg::triangular_solve::solve_lower_triangular_in_place(
            l.as_faer().rb().conjugate(),
            b.as_faer().transpose_mut(),
            Par::Seq,
        )
    }
}

/// `C −= A Bᴴ`. If `C` `is_top`, what is above its diagonal does not matter. If it `is_new`, it counts as zero.
pub(super) unsafe fn subtract_product<T: Number>(
    c: Block<T>,
    a: Block<T>,
    b: Block<T>,
    is_top: bool,
    is_new: bool,
) {
    let (top, start) = (if is_top { c.columns } else { 0 }, if is_new { Accum::Replace } else { Accum::Add });
    // SAFETY: by the contract.
    let ((c_top, c), a, b) = unsafe { (c.as_faer().split_at_row_mut(top), a.as_faer(), b.as_faer()) };
    let ((a_top, a), b) = (a.rb().split_at_row(top), b.rb().adjoint());
    if is_top {
        triangular::matmul(
            c_top,
            TriangularLower,
            start,
            a_top,
            Rectangular,
            b,
            Rectangular,
            -T::ONE,
            Par::Seq,
        );
    }
    matmul(c, start, a, b, -T::ONE, Par::Seq);
}
