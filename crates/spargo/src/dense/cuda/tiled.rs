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
    (side::<T>(chip) + 4) * (side::<T>(chip) + 65) * wide::<T>(chip).1
}

pub(super) fn defines<T: Scalar>(chip: u32) -> [Define; 7] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Wide", wide::<T>(chip).0),
        Define::Int("TILE", side::<T>(chip)),
        Define::Int("CHIP", chip as usize),
        Define::Int("TENSOR_CORES", has_tensor_cores(chip).into()),
        Define::Int("SHARED_BYTES", shared_bytes::<T>(chip)),
        Define::Int("RESIDENT_BLOCKS", xv("XRES", 3)),
    ]
}

/// `Board` in tiled.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Board {
    counters: Address,
    stalled: Address,
}

/// A launch over the tiles of some matrices.
struct Launch {
    kernel: Kernel,
    grid: Grid,
    tickets: u32,
    board: Board,
    _counters: Vector<'static, u32>,
}

impl<T: Scalar> Kernels<T> {
    fn tiles_in(&self, length: usize) -> usize {
        length.div_ceil(side::<T>(self.gpu.acts_as_chip))
    }

    fn launch(&self, name: &CStr, count: usize, tile_rows: usize, tiles: usize) -> Result<Launch> {
        let (chip, tickets) = (self.gpu.acts_as_chip, count * tiles);
        require!(
            tickets <= i32::MAX as usize,
            "these matrices have {tickets} tiles, and the limit is {}",
            i32::MAX
        );
        let kernel = self
            .gpu
            .kernel(&PROGRAM, &defines::<T>(chip), name)?
            .with_shared_bytes(shared_bytes::<T>(chip))?;
        let (threads, counters) = (2 * side::<T>(chip), Vector::zeros(1 + count * tile_rows, &self.device)?);
        Ok(Launch {
            grid: Grid {
                blocks: kernel.resident_blocks(threads)?.min(tickets).min(xv("XGRID", 9999)),
                threads,
            },
            tickets: tickets as u32,
            board: Board { counters: Address::of(&counters), stalled: self.gpu.stall_flag() },
            _counters: counters,
            kernel,
        })
    }

    /// `a` is square, or else has only its `pivots` columns.
    pub(super) unsafe fn factor_tiled(
        &self,
        a: View<T>,
        pivots: usize,
        most_blocks: usize,
        status: Status,
    ) -> Result<()> {
        let [rows, columns] =
            [a.rows(), a.columns()].map(|length| self.tiles_in(pivots) + self.tiles_in(length - pivots));
        let Launch { kernel, grid, tickets, board, _counters } =
            self.launch(c"factor", a.count(), rows, (rows + 1 - columns..=rows).sum())?;
        let grid = Grid { blocks: grid.blocks.min(most_blocks), ..grid };
        // SAFETY: by the engine's contract, and the board has a counter for each row of tiles.
        unsafe { kernel.launch(grid, [&a.raw, &(pivots as u32), &tickets, &board, &status]) }
    }

    /// `L X = B` is `Xᵀ conj(L)ᴴ = Bᵀ`, which is what a factorization solves below the diagonal.
    pub(super) unsafe fn solve_tiled(&self, b: View<T>, l: View<T>) -> Result<()> {
        let [rows, columns] = [b.columns(), b.rows()].map(|length| self.tiles_in(length));
        let Launch { kernel, grid, tickets, board, _counters } =
            self.launch(c"solve", b.count(), rows, rows * columns)?;
        // SAFETY: by the engine's contract, and the board has a counter for each row of tiles.
        unsafe { kernel.launch(grid, [&l.conjugated().raw, &b.transposed().raw, &tickets, &board]) }
    }
}
