//! Launching `tiled.cu`.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::{Kernels, Status, xv};
use crate::{
    Result, Scalar, Vector,
    dense::view::View,
    device::cuda::{Address, Define, Grid, Kernel, Program},
    error::require,
};

pub(super) static PROGRAM: Program = Program {
    name: "tiled",
    files: &[
        include_str!("../../device/cuda/waiting.cuh"),
        include_str!("view.cuh"),
        include_str!("tile.cuh"),
        include_str!("tiled.cu"),
    ],
};

/// Whether a chip's tensor cores multiply in f64. That is as fast as its f32 arithmetic, so both types use it.
pub(super) fn has_tensor_cores(chip: u32) -> bool {
    matches!(chip, 80 | 90 | 100)
}

/// The side of a tile: the most whose sums fit the registers of a block.
fn side<T: Scalar>(chip: u32) -> usize {
    if has_tensor_cores(chip) && !T::IS_COMPLEX { 64 } else { 32 }
}

/// The name and the size of the type that the arithmetic is in.
fn wide<T: Scalar>(chip: u32) -> (&'static str, usize) {
    match (has_tensor_cores(chip), T::IS_COMPLEX) {
        (true, false) => ("double", 8),
        (true, true) => ("Complex<double>", 16),
        (false, _) => (T::CUDA, size_of::<T>()),
    }
}

/// At least the size of `Shared` in tile.cuh.
fn shared_bytes<T: Scalar>(chip: u32) -> usize {
    (side::<T>(chip) + 4) * (side::<T>(chip) + 66) * wide::<T>(chip).1
}

pub(super) fn defines<T: Scalar>(chip: u32) -> [Define; 9] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Wide", wide::<T>(chip).0),
        Define::Int("TILE", side::<T>(chip)),
        Define::Int("CHIP", chip as usize),
        Define::Int("TENSOR_CORES", has_tensor_cores(chip).into()),
        Define::Int("SHARED_BYTES", shared_bytes::<T>(chip)),
        Define::Int("RESIDENT_BLOCKS", xv("XRES", 3)),
        Define::Int("XA", xv("XA", 0)),
        Define::Int("XB", xv("XB", 0)),
    ]
}

/// `Board` in tiled.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Board {
    counters: Address,
    stalled: Address,
}

impl<T: Scalar> Kernels<T> {
    fn tiles_in(&self, length: usize) -> usize {
        length.div_ceil(side::<T>(self.gpu.acts_as_chip))
    }

    /// A kernel, a grid that fills the GPU `depth` blocks deep, and the tickets.
    fn over_tiles(&self, name: &CStr, tiles: usize, depth: usize) -> Result<(Kernel, Grid, u32)> {
        require!(
            tiles <= i32::MAX as usize,
            "these matrices have {tiles} tiles, and the limit is {}",
            i32::MAX
        );
        let chip = self.gpu.acts_as_chip;
        let kernel = self
            .gpu
            .kernel(&PROGRAM, &defines::<T>(chip), name)?
            .with_shared_bytes(shared_bytes::<T>(chip))?;
        Ok((
            kernel,
            Grid { blocks: tiles.min(depth * self.gpu.multiprocessors), threads: 2 * side::<T>(chip) },
            tiles as u32,
        ))
    }

    fn board(&self, counters: Address) -> Board {
        Board { counters, stalled: self.gpu.stall_flag() }
    }

    /// The zeros that [`factor_tiled`](Self::factor_tiled) needs.
    pub(super) fn counters_for(&self, a: View<T>, pivots: usize) -> usize {
        1 + a.count() * (self.tiles_in(pivots) + self.tiles_in(a.rows() - pivots))
    }

    /// `a` is square, or else has only its `pivots` columns.
    pub(super) unsafe fn factor_tiled(
        &self,
        a: View<T>,
        pivots: usize,
        counters: Address,
        status: Status,
    ) -> Result<()> {
        let [rows, columns] =
            [a.rows(), a.columns()].map(|length| self.tiles_in(pivots) + self.tiles_in(length - pivots));
        let tiles = a.count() * (rows + 1 - columns..=rows).sum::<usize>();
        let depth = if a.count() > 1 {
            3
        } else if a.rows() == a.columns() {
            xv("XDEPTH", if rows <= 80 { 1 } else { 2 })
        } else {
            xv("XPANEL", 2)
        };
        let (factor, grid, tickets) = self.over_tiles(c"factor", tiles, depth)?;
        // SAFETY: by the engine's contract, and there is a counter for each row of tiles.
        unsafe { factor.launch(grid, [&a.raw, &(pivots as u32), &tickets, &self.board(counters), &status]) }
    }

    /// `L X = B` is `Xᵀ conj(L)ᴴ = Bᵀ`, which is what a factorization solves below the diagonal.
    pub(super) unsafe fn solve_tiled(&self, b: View<T>, l: View<T>) -> Result<()> {
        let (rows, columns) = (b.count() * self.tiles_in(b.columns()), self.tiles_in(b.rows()));
        let ((solve, grid, tickets), counters) =
            (self.over_tiles(c"solve", rows * columns, 3)?, Vector::<u32>::zeros(1 + rows, &self.device)?);
        // SAFETY: by the engine's contract, and there is a counter for each row of tiles.
        unsafe {
            solve.launch(
                grid,
                [&l.conjugated().raw, &b.transposed().raw, &tickets, &self.board(Address::of(&counters))],
            )
        }
    }
}
