//! Large matrices, a panel of columns at a time. Each panel is one launch over its tiles, and cuBLAS updates the rest.

use super::{Kernels, Status, xv};
use crate::{
    Result, Scalar,
    dense::view::View,
    device::cuda::{Address, Operand, Update},
};

impl<T: Scalar> Kernels<T> {
    pub(super) unsafe fn factor_in_panels(&self, a: View<T>, pivots: usize, status: Status) -> Result<()> {
        let (n, direct, width) = (a.rows(), xv("XDIRECT", 4096), xv("XNB", 1024));
        let is_large = |done: usize| n - done > direct && done < pivots;
        // SAFETY: by the engine's contract. Work that runs side by side writes different columns, and reads only finished ones.
        unsafe {
            if !is_large(0) {
                return self.factor_tiled(a, pivots, usize::MAX, status);
            }
            for matrix in 0..a.count() {
                let a = a.matrices(matrix..matrix + 1);
                let factor_panel = |first: usize, most_blocks| {
                    let end = pivots.min(first + width);
                    self.factor_tiled(
                        a.part(first..n, first..end),
                        end - first,
                        most_blocks,
                        status.starting_at(matrix, first),
                    )
                };
                factor_panel(0, usize::MAX)?;
                let mut done = 0;
                while is_large(done) {
                    let (first, next) = (done, pivots.min(done + width));
                    let (rest, panel) = (a.trailing(next), a.part(next..n, first..next));
                    done = next;
                    let ahead = xv("XAHEAD", 0);
                    if is_large(done) && ahead > 0 {
                        let (m, w) = (n - next, width.min(pivots - next));
                        let (top, below) =
                            (panel.part(0..w, 0..panel.columns()), panel.part(w..m, 0..panel.columns()));
                        self.gpu.side_by_side(
                            || {
                                self.update(rest.part(0..w, 0..w), top, None)?;
                                self.update(rest.part(w..m, 0..w), below, Some(top))?;
                                factor_panel(next, ahead)
                            },
                            || self.update_triangle(rest.trailing(w), below),
                        )?;
                    } else {
                        self.update_triangle(rest, panel)?;
                        if is_large(done) {
                            factor_panel(next, usize::MAX)?;
                        }
                    }
                }
                if done < pivots {
                    self.factor_tiled(
                        a.trailing(done),
                        pivots - done,
                        usize::MAX,
                        status.starting_at(matrix, done),
                    )?;
                }
            }
        }
        Ok(())
    }

    unsafe fn update_triangle(&self, c: View<T>, a: View<T>) -> Result<()> {
        let (n, k) = (c.rows(), a.columns());
        // SAFETY: x
        unsafe {
            if n <= xv("XSYRK", usize::MAX) {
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
