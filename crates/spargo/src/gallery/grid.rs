use crate::{Bsr, Result, Scalar, matrix};

/// Which cells are a cell's neighbours.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stencil {
    /// Those that share a face.
    Star,
    /// Those that share a corner.
    Box,
}

/// Cells in a box, numbered with the first axis fastest.
pub(super) struct Grid {
    pub sides: [usize; 3],
    pub stencil: Stencil,
}

impl Grid {
    /// The number of cells, or an error if a matrix with blocks of this size would be too large.
    pub fn checked_cells(&self, block_size: usize) -> Result<usize> {
        let cells = self.sides.iter().fold(1usize, |cells, &side| cells.saturating_mul(side));
        let n = cells.saturating_mul(block_size);
        matrix::in_blocks((n, n), block_size)?;
        matrix::check_entry_count(self.couplings()).map(|()| cells)
    }

    /// The matrix with a block for each cell and each of its neighbours. `fill` gets a cell, and its row's blocks in that order.
    pub fn matrix<T: Scalar>(
        &self,
        block_size: usize,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Bsr<'static, T>> {
        let cells = self.checked_cells(block_size)?;
        matrix::build(
            (cells, cells),
            block_size,
            |cell| self.neighbours(cell).count(),
            |cell, columns, blocks| {
                columns
                    .iter_mut()
                    .zip(self.neighbours(cell))
                    .for_each(|(column, neighbour)| *column = neighbour as u32);
                fill(cell, blocks);
            },
        )
    }

    /// A cell's index along each axis.
    pub fn point(&self, cell: usize) -> [usize; 3] {
        let [nx, ny, _] = self.sides;
        [cell % nx, cell / nx % ny, cell / (nx * ny)]
    }

    /// A cell and its neighbours, in ascending order.
    pub fn neighbours(&self, cell: usize) -> impl Iterator<Item = usize> {
        let [nx, ny, nz] = self.sides;
        let [x, y, z] = self.point(cell);
        let around =
            |at: usize, side: usize, reach: usize| at.saturating_sub(reach)..side.min(at + reach + 1);
        let reach = move |centred: bool| usize::from(centred || self.stencil == Stencil::Box);
        around(z, nz, 1).flat_map(move |k| {
            around(y, ny, reach(k == z))
                .flat_map(move |j| around(x, nx, reach(k == z && j == y)).map(move |i| i + nx * (j + ny * k)))
        })
    }

    /// The total length of all cells' [`neighbours`](Self::neighbours).
    fn couplings(&self) -> usize {
        let cells: usize = self.sides.iter().product();
        match self.stencil {
            Stencil::Star => cells + self.sides.iter().map(|side| 2 * (cells - cells / side)).sum::<usize>(),
            Stencil::Box => self.sides.iter().map(|side| 3 * side - 2).product(),
        }
    }
}
