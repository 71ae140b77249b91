//! One matrix at a time, through faer.

use faer::{
    Accum, Auto, Conj, MatMut, MatRef, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt::factor::{LltError, LltParams, cholesky_in_place, cholesky_in_place_scratch},
        matmul::triangular::{BlockStructure::*, matmul},
        triangular_solve::solve_lower_triangular_in_place_with_conj as solve_lower,
    },
    prelude::{Reborrow, ReborrowMut},
    traits::ComplexField,
};

use crate::{Progress, Result, Scalar, dense::view::View};

/// Within a leaf, faer subtracts term after term from the pivot. With its usual 64, the error nears four times LAPACK's.
const LEAF_COLUMNS: usize = 16;

/// The trailing matrix is read and written once for this many columns.
const PANEL_COLUMNS: usize = 256;

/// # Safety
/// Nothing else uses the entries that are written through the result, or writes those that are read.
unsafe fn as_faer<T: Scalar>(view: View<'_, T>, matrix: usize) -> MatMut<'_, T> {
    let (down, across) = (view.raw.row_step as isize, view.raw.column_step as isize);
    // SAFETY: by the contract, and the view's entries are in bounds and distinct.
    unsafe { MatMut::from_raw_parts_mut(view.at(matrix, 0, 0), view.rows(), view.columns(), down, across) }
}

/// Returns the first row that has no sound pivot.
///
/// # Safety
/// As for the engine, and no other thread works on this matrix.
pub(super) unsafe fn factor<T: Scalar + ComplexField>(
    a: View<T>,
    matrix: usize,
    pivots: usize,
    threads: Par,
    progress: &Progress,
) -> Result<Option<usize>> {
    for first in (0..pivots.max(1)).step_by(PANEL_COLUMNS) {
        if first > 0 {
            let left = (1.0 - first as f64 / a.rows() as f64).powi(3);
            let fraction = (matrix as f64 + 1.0 - left) / a.count() as f64;
            progress.report("factor", fraction, format_args!("column {first} of {pivots}"))?;
        }
        let (rest, width) = (a.trailing(first), PANEL_COLUMNS.min(pivots - first));
        // SAFETY: by the contract.
        if let Err(row) = unsafe { eliminate(rest, matrix, width, threads) } {
            return Ok(Some(first + row));
        }
    }
    Ok(None)
}

/// One panel of [`factor`].
unsafe fn eliminate<T: Scalar + ComplexField>(
    a: View<T>,
    matrix: usize,
    pivots: usize,
    threads: Par,
) -> Result<(), usize> {
    // faer would pass an imaginary part of the diagonal on, and leaves rounding errors there.
    let make_diagonal_real = || {
        for at in (0..if T::IS_COMPLEX { a.rows() } else { 0 }).map(|i| a.at(matrix, i, i)) {
            // SAFETY: by the contract.
            unsafe { *at = T::narrow((*at).widen().re.into()) };
        }
    };
    make_diagonal_real();
    // SAFETY: by the contract.
    let (mut top, _, mut below, rest) = unsafe { as_faer(a, matrix) }.split_at_mut(pivots, pivots);
    let params =
        LltParams { recursion_threshold: LEAF_COLUMNS, block_size: PANEL_COLUMNS, ..Auto::<T>::auto() }
            .into();
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(pivots, threads, params));
    cholesky_in_place(top.rb_mut(), Default::default(), threads, MemStack::new(&mut scratch), params)
        .map_err(|LltError::NonPositivePivot { index }| index)?;
    solve_lower(top.rb(), Conj::Yes, below.rb_mut().transpose_mut(), threads);
    matmul(
        rest,
        TriangularLower,
        Accum::Add,
        below.rb(),
        Rectangular,
        below.rb().adjoint(),
        Rectangular,
        -T::ONE,
        threads,
    );
    make_diagonal_real();
    Ok(())
}

/// # Safety
/// As for [`factor`].
pub(super) unsafe fn solve<T: Scalar + ComplexField>(b: View<T>, l: View<T>, matrix: usize, threads: Par) {
    let conjugate = if l.raw.conjugate == 0 { Conj::No } else { Conj::Yes };
    // SAFETY: by the contract.
    let (l, b): (MatRef<T>, _) =
        unsafe { (faer::prelude::IntoConst::into_const(as_faer(l, matrix)), as_faer(b, matrix)) };
    solve_lower(l, conjugate, b, threads);
}
