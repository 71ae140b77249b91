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
use rayon::prelude::*;

use crate::{
    Progress, Result, Scalar,
    dense::{
        Failure,
        engine::Eliminated,
        pivots::{lifted, suspect_ratio},
        view::View,
    },
    device::host,
    scalar::scaled,
};

/// Within a leaf, faer subtracts term after term from the pivot. With its usual 64, the error nears four times LAPACK's.
const LEAF_COLUMNS: usize = 16;

/// The trailing matrix is read and written once for this many columns.
const PANEL_COLUMNS: usize = 256;

/// faer's update is up to a quarter faster from a panel that is stored by rows. From this many rows, that repays a copy.
const COPIED_ROWS: usize = 512;

/// # Safety
/// Nothing else uses the entries that are written through the result, or writes those that are read.
unsafe fn as_faer<T: Scalar>(view: View<'_, T>, matrix: usize) -> MatMut<'_, T> {
    let (down, across) = (view.raw.row_step as isize, view.raw.column_step as isize);
    // SAFETY: by the contract, and the view's entries are in bounds and distinct.
    unsafe { MatMut::from_raw_parts_mut(view.at(matrix, 0, 0), view.rows(), view.columns(), down, across) }
}

/// # Safety
/// As for the engine, and no other thread works on this matrix.
pub(super) unsafe fn factor<T: Scalar + ComplexField>(
    a: View<T>,
    matrix: usize,
    pivots: usize,
    threshold: Option<f64>,
    threads: Par,
    progress: &Progress,
) -> Result<Eliminated> {
    // SAFETY: the entry is in the view, and no other thread writes it.
    let on_diagonal = |j: usize| unsafe { a.at(matrix, j, j).read() }.widen().re;
    let (diagonal, mut found) = (Vec::from_iter((0..pivots).map(on_diagonal)), Eliminated::default());
    let copies = !a.by_rows() && a.rows() >= COPIED_ROWS + PANEL_COLUMNS;
    let mut spare = host::zeros(if copies { a.rows() * PANEL_COLUMNS.min(pivots) } else { 0 })?;
    for first in (0..pivots.max(1)).step_by(PANEL_COLUMNS) {
        if first > 0 {
            let left = (1.0 - first as f64 / a.rows() as f64).powi(3);
            let fraction = (matrix as f64 + 1.0 - left) / a.count() as f64;
            progress.report("factor", fraction, format_args!("column {first} of {pivots}"))?;
        }
        let (rest, width) = (a.trailing(first), PANEL_COLUMNS.min(pivots - first));
        let lifting = threshold.map(|threshold| (threshold, &diagonal[first..]));
        // SAFETY: by the contract.
        match unsafe { eliminate(rest, matrix, width, lifting, &mut spare, threads) } {
            Ok(lifted_pivots) => found.lifted_pivots += lifted_pivots,
            Err(row) => {
                found.failures.push(Failure::of_pivot(matrix, first + row));
                return Ok(found);
            }
        }
    }
    found.is_suspect = (0..pivots).any(|j| on_diagonal(j).powi(2) < suspect_ratio::<T>() * diagonal[j]);
    Ok(found)
}

/// One panel of [`factor`]. Returns the number of lifted pivots, or the first row that has no sound one.
///
/// `lifting` has a threshold and the matrix's own diagonal. `spare` is empty, or has room for the panel.
unsafe fn eliminate<T: Scalar + ComplexField>(
    a: View<T>,
    matrix: usize,
    pivots: usize,
    lifting: Option<(f64, &[f64])>,
    spare: &mut [T],
    threads: Par,
) -> Result<usize, usize> {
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
    let lifted_pivots = match lifting {
        Some((threshold, diagonal)) => factor_square_lifting(top.rb_mut(), threshold, diagonal)?,
        None => factor_square(top.rb_mut(), threads).map(|()| 0)?,
    };
    solve_lower(top.rb(), Conj::Yes, below.rb_mut().transpose_mut(), threads);
    let below =
        if spare.is_empty() || below.nrows() < COPIED_ROWS { below.rb() } else { by_rows(below.rb(), spare) };
    matmul(
        rest,
        TriangularLower,
        Accum::Add,
        below,
        Rectangular,
        below.adjoint(),
        Rectangular,
        -T::ONE,
        threads,
    );
    make_diagonal_real();
    Ok(lifted_pivots)
}

fn factor_square<T: Scalar + ComplexField>(a: MatMut<T>, threads: Par) -> Result<(), usize> {
    let params =
        LltParams { recursion_threshold: LEAF_COLUMNS, block_size: PANEL_COLUMNS, ..Auto::<T>::auto() }
            .into();
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(a.nrows(), threads, params));
    let factored = cholesky_in_place(a, Default::default(), threads, MemStack::new(&mut scratch), params);
    factored.map(drop).map_err(|LltError::NonPositivePivot { index }| index)
}

/// The same, a column at a time, since faer's threshold cannot differ from row to row. Returns the number of lifted pivots.
fn factor_square_lifting<T: Scalar + ComplexField>(
    mut a: MatMut<T>,
    threshold: f64,
    diagonal: &[f64],
) -> Result<usize, usize> {
    let mut lifted_pivots = 0;
    for j in 0..a.nrows() {
        let remainder = |a: &MatMut<T>, i: usize| {
            a[(i, j)] - (0..j).fold(T::default(), |sum, k| sum + a[(i, k)] * Scalar::conj(a[(j, k)]))
        };
        let pivot = remainder(&a, j).widen().re;
        let pivot = lifted(pivot, diagonal[j], threshold).inspect(|_| lifted_pivots += 1).unwrap_or(pivot);
        if !(pivot > 0.0 && pivot.is_finite()) {
            return Err(j);
        }
        a[(j, j)] = T::narrow(pivot.sqrt().into());
        for i in j + 1..a.nrows() {
            a[(i, j)] = scaled(remainder(&a, i), pivot.sqrt().recip());
        }
    }
    Ok(lifted_pivots)
}

/// A copy of a panel, made in patches that stay in the cache whatever its stride.
fn by_rows<'a, T: Scalar + ComplexField>(panel: MatRef<T>, spare: &'a mut [T]) -> MatRef<'a, T> {
    const PATCH: (usize, usize) = (32, 8);
    let (rows, columns) = panel.shape();
    let mut copy = MatMut::from_row_major_slice_mut(&mut spare[..rows * columns], rows, columns);
    copy.rb_mut().par_row_chunks_mut(PATCH.0).zip(panel.par_row_chunks(PATCH.0)).for_each(
        |(mut to, from)| {
            for first in (0..columns).step_by(PATCH.1) {
                let width = PATCH.1.min(columns - first);
                to.rb_mut().subcols_mut(first, width).copy_from(from.subcols(first, width));
            }
        },
    );
    faer::prelude::IntoConst::into_const(copy)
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
