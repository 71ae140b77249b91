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
    /// A cell and its neighbours, in ascending order.
    pub fn neighbours(&self, cell: usize) -> impl Iterator<Item = usize> {
        let [nx, ny, nz] = self.sides;
        let (x, y, z) = (cell % nx, cell / nx % ny, cell / (nx * ny));
        let around =
            |at: usize, side: usize, reach: usize| at.saturating_sub(reach)..side.min(at + reach + 1);
        let reach = move |centred: bool| usize::from(centred || self.stencil == Stencil::Box);
        around(z, nz, 1).flat_map(move |k| {
            around(y, ny, reach(k == z))
                .flat_map(move |j| around(x, nx, reach(k == z && j == y)).map(move |i| i + nx * (j + ny * k)))
        })
    }

    /// The total length of all cells' [`neighbours`](Self::neighbours).
    pub fn couplings(&self) -> usize {
        let cells: usize = self.sides.iter().product();
        match self.stencil {
            Stencil::Star => cells + self.sides.iter().map(|side| 2 * (cells - cells / side)).sum::<usize>(),
            Stencil::Box => self.sides.iter().map(|side| 3 * side - 2).product(),
        }
    }
}
