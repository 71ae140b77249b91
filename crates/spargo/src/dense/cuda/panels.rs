//! Large matrices, a panel of columns at a time. Each panel is one launch over its tiles, and cuBLAS updates the rest.

use super::{Kernels, Status, xv};
use crate::{
    Result, Scalar, Vector,
    dense::view::View,
    device::cuda::{Address, Operand, Update},
};

/// Up to this size, one launch over all tiles is faster.
pub(super) const DIRECT_ROWS: usize = 6144;

/// The columns of a panel: enough terms to a sum for cuBLAS to reach its peak.
const PANEL_COLUMNS: usize = 2048;

/// cuBLAS updates a large triangle far more slowly than a rectangle, so triangles are halved down to this size.
const TRIANGLE_ROWS: usize = 2048;

impl<T: Scalar> Kernels<T> {
    pub(super) unsafe fn factor_in_panels(&self, a: View<T>, pivots: usize, status: Status) -> Result<()> {
        let n = a.rows();
        // The panel that starts at a column. Once the rest is small enough, it is all one.
        let end_of = |first: usize| {
            if n - first <= xv("XDIRECT", DIRECT_ROWS) {
                n
            } else {
                pivots.min(first + xv("XNB", PANEL_COLUMNS))
            }
        };
        // SAFETY: by the engine's contract. Work that runs side by side writes different columns, and reads only finished ones.
        (0..a.count()).try_for_each(|matrix| unsafe {
            let a = a.matrices(matrix..matrix + 1);
            let factor_panel = |first: usize| {
                let (panel, pivots) =
                    (a.part(first..n, first..end_of(first)), pivots.min(end_of(first)) - first);
                self.factor_panel(panel, pivots, status.starting_at(matrix, first))
            };
            factor_panel(0)?;
            let mut first = 0;
            while first < pivots && end_of(first) < n {
                let (next, after) = (end_of(first), end_of(end_of(first)));
                let [top, below] = [next..after, after..n].map(|rows| a.part(rows, first..next));
                let look_ahead = || {
                    self.update_triangle(a.part(next..after, next..after), top)?;
                    self.update(a.part(after..n, next..after), below, Some(top))?;
                    factor_panel(next)
                };
                if xv("XSERIAL", 0) == 1 {
                    look_ahead()?;
                    self.update_triangle(a.trailing(after), below)?;
                    first = next;
                    continue;
                }
                self.gpu.side_by_side(look_ahead, || self.update_triangle(a.trailing(after), below))?;
                first = next;
            }
            Ok(())
        })
    }

    /// `a` is square, or else has only its `pivots` columns.
    unsafe fn factor_panel(&self, a: View<T>, pivots: usize, status: Status) -> Result<()> {
        let (n, half) = (a.rows(), (pivots / 2).next_multiple_of(256));
        // SAFETY: by the engine's contract.
        unsafe {
            if pivots == 0 || xv("XSKIP", 0) & if a.columns() == n { 8 } else { 1 } != 0 {
                return Ok(());
            } else if a.columns() == n || pivots <= xv("XLEAF", 512) {
                let counters = Vector::<u32>::zeros(self.counters_for(a, pivots), &self.device)?;
                return self.factor_tiled(a, pivots, Address::of(&counters), status);
            }
            let [top, below] = [half..pivots, pivots..n].map(|rows| a.part(rows, 0..half));
            self.factor_panel(a.part(0..n, 0..half), half, status)?;
            self.update_triangle(a.part(half..pivots, half..pivots), top)?;
            self.update(a.part(pivots..n, half..pivots), below, Some(top))?;
            self.factor_panel(a.part(half..n, half..pivots), pivots - half, status.starting_at(0, half))
        }
    }

    unsafe fn update_triangle(&self, c: View<T>, a: View<T>) -> Result<()> {
        let (n, k) = (c.rows(), a.columns());
        // SAFETY: x
        unsafe {
            if n <= xv("XSYRK", TRIANGLE_ROWS) {
                return self.update(c, a, None);
            }
            let half = (n / 2).next_multiple_of(256);
            self.update(c.part(half..n, 0..half), a.part(half..n, 0..k), Some(a.part(0..half, 0..k)))?;
            self.update_triangle(c.part(0..half, 0..half), a.part(0..half, 0..k))?;
            self.update_triangle(c.trailing(half), a.part(half..n, 0..k))
        }
    }

    /// `C −= A Bᴴ`, or without `b` the lower triangle of `C −= A Aᴴ`. All are parts of one matrix.
    unsafe fn update(&self, c: View<T>, a: View<T>, b: Option<View<T>>) -> Result<()> {
        if c.is_empty() || xv("XSKIP", 0) & if b.is_some() { 4 } else { 2 } != 0 {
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
