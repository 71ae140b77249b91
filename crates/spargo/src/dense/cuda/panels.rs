//! Large matrices, a panel of columns at a time. cuBLAS updates the rest, while the next panel is factored beside it.
//!
//! Each function here has the engine's contract.

use super::{Kernels, Status, tiled::has_tensor_cores};
use crate::{
    Result, Scalar, Vector,
    dense::view::View,
    device::cuda::{Address, Operand, Update},
};

/// The columns of a panel: enough terms to a sum for cuBLAS to reach its peak.
const PANEL_COLUMNS: usize = 2048;

/// Panels are halved down to this width, so that cuBLAS does most of their work too.
const STRIP_COLUMNS: usize = 512;

/// cuBLAS updates a large triangle far more slowly than a rectangle, so triangles are halved down to this size.
const TRIANGLE_ROWS: usize = 4096;

/// About half, in whole tiles of cuBLAS.
fn half_of(length: usize) -> usize {
    (length / 2).next_multiple_of(256)
}

impl<T: Scalar> Kernels<T> {
    /// Up to this size, one launch over all tiles is faster than panels.
    pub(super) fn direct_rows(&self) -> usize {
        if has_tensor_cores(self.gpu.acts_as_chip) { 6144 } else { PANEL_COLUMNS }
    }

    /// `a` is one matrix.
    pub(super) unsafe fn factor_in_panels(&self, a: View<T>, pivots: usize, status: Status) -> Result<()> {
        let n = a.rows();
        // Where the panel that starts at a column ends. Once the rest is small enough, it is all one.
        let end_of = |first: usize| {
            if n - first <= self.direct_rows() { n } else { pivots.min(first + PANEL_COLUMNS) }
        };
        // SAFETY: by the contract. Work that runs side by side writes different columns, and reads only finished ones.
        unsafe {
            let factor_panel = |first: usize| {
                let end = end_of(first);
                self.factor_panel(
                    a.part(first..n, first..end),
                    pivots.min(end) - first,
                    status.starting_at(0, first),
                )
            };
            factor_panel(0)?;
            let mut first = 0;
            while first < pivots && end_of(first) < n {
                let (next, after) = (end_of(first), end_of(end_of(first)));
                self.gpu.side_by_side(
                    || {
                        self.update_panel(a.part(next..n, next..after), a.part(next..n, first..next))
                            .and_then(|()| factor_panel(next))
                    },
                    || self.update_panel(a.trailing(after), a.part(after..n, first..next)),
                )?;
                first = next;
            }
        }
        Ok(())
    }

    /// `a` is square, or else has only its `pivots` columns.
    unsafe fn factor_panel(&self, a: View<T>, pivots: usize, status: Status) -> Result<()> {
        let (n, half) = (a.rows(), half_of(pivots));
        // SAFETY: by the contract.
        unsafe {
            if pivots == 0 {
                Ok(())
            } else if a.columns() == n || pivots <= STRIP_COLUMNS {
                let counters = Vector::<u32>::zeros(self.counters_for(a, pivots), &self.device)?;
                self.factor_tiled(a, pivots, Address::of(&counters), status, false)
            } else {
                self.factor_panel(a.part(0..n, 0..half), half, status)?;
                self.update_panel(a.part(half..n, half..pivots), a.part(half..n, 0..half))?;
                self.factor_panel(a.part(half..n, half..pivots), pivots - half, status.starting_at(0, half))
            }
        }
    }

    /// `C −= A Aᴴ`, on and below the diagonal, in as many columns as `c` has.
    unsafe fn update_panel(&self, c: View<T>, a: View<T>) -> Result<()> {
        let (n, width, rows_of_a) = (c.rows(), c.columns(), |rows| a.part(rows, 0..a.columns()));
        // SAFETY: by the contract.
        unsafe {
            if width > TRIANGLE_ROWS {
                let half = half_of(width);
                self.update(c.part(half..n, 0..half), rows_of_a(half..n), Some(rows_of_a(0..half)))?;
                self.update_panel(c.part(0..half, 0..half), rows_of_a(0..half))?;
                return self.update_panel(c.part(half..n, half..width), rows_of_a(half..n));
            }
            self.update(c.part(0..width, 0..width), rows_of_a(0..width), None)?;
            self.update(c.part(width..n, 0..width), rows_of_a(width..n), Some(rows_of_a(0..width)))
        }
    }

    /// `C −= A Bᴴ`, or without `b` the lower triangle of `C −= A Aᴴ`. All are parts of one matrix.
    unsafe fn update(&self, c: View<T>, a: View<T>, b: Option<View<T>>) -> Result<()> {
        if c.is_empty() {
            return Ok(());
        }
        let stride = c.raw.row_step.max(c.raw.column_step);
        let operand = |view: View<T>| Operand { start: Address::from_ptr(view.at(0, 0, 0)), stride };
        // To cuBLAS, a matrix that is stored by rows is its transpose, and Cᵀ −= (Bᵀ)ᴴ Aᵀ.
        let (adjoint_first, depth) = (c.by_rows(), a.columns());
        let (c, a, b) =
            if adjoint_first { (c.transposed(), b.unwrap_or(a), b.and(Some(a))) } else { (c, a, b) };
        let (rows, columns) = (c.rows(), c.columns());
        // SAFETY: by the engine's contract.
        unsafe {
            self.gpu.subtract_product::<T>(Update {
                c: operand(c),
                a: operand(a),
                b: b.map(operand),
                adjoint_first,
                rows,
                columns,
                depth,
            })
        }
    }
}
