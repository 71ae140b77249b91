//! Launching `tiled.cu`.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::{Kernels, Status};
use crate::{
    Result, Scalar, Vector,
    dense::view::View,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program},
    error::require,
};

/// What a kernel over tiles needs, after waiting.cuh and view.cuh.
pub const HEADERS: &str = concat!(
    include_str!("../../device/cuda/mma.cuh"),
    include_str!("pieces.cuh"),
    include_str!("fragment.cuh"),
    include_str!("tile.cuh"),
    include_str!("board.cuh")
);

pub(super) static PROGRAM: Program = Program {
    name: "tiled",
    files: &[
        include_str!("../../device/cuda/waiting.cuh"),
        include_str!("view.cuh"),
        HEADERS,
        include_str!("tiled.cu"),
    ],
};

/// Whether a chip's tensor cores multiply in f64. That is as fast as its f32 arithmetic, so both types use it.
pub fn has_tensor_cores(chip: u32) -> bool {
    matches!(chip, 80 | 90 | 100)
}

/// The side of a tile: the most whose sums fit the registers of a block.
pub fn side<T: Scalar>(chip: u32) -> usize {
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
pub fn shared_bytes<T: Scalar>(chip: u32) -> usize {
    (side::<T>(chip) + 4) * (side::<T>(chip) + 65) * wide::<T>(chip).1
}

/// The blocks on a multiprocessor. A batch needs all that fit, to hide its latencies; one matrix runs faster on more registers.
fn resident_blocks(is_batch: bool) -> usize {
    if is_batch { 3 } else { 2 }
}

/// With so few tiles to a multiprocessor, a second block there only slows the chain from one diagonal tile to the next.
const LONE_TILES: usize = 12;

pub fn defines<T: Scalar>(chip: u32, is_batch: bool, lifts: bool) -> [Define; 8] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Wide", wide::<T>(chip).0),
        Define::Int("TILE", side::<T>(chip)),
        Define::Int("CHIP", chip as usize),
        Define::Int("TENSOR_CORES", has_tensor_cores(chip).into()),
        Define::Int("SHARED_BYTES", shared_bytes::<T>(chip)),
        Define::Int("RESIDENT_BLOCKS", resident_blocks(is_batch)),
        Define::Int("LIFTS", lifts.into()),
    ]
}

/// `Board` in board.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Board {
    counters: Address,
    stalled: Address,
}

impl Board {
    pub fn new(gpu: &Gpu, counters: Address) -> Self {
        Self { counters, stalled: gpu.stall_flag() }
    }
}

/// A kernel of a program that has the [`HEADERS`].
pub fn kernel<T: Scalar>(
    gpu: &'static Gpu,
    program: &Program,
    name: &CStr,
    is_batch: bool,
    lifts: bool,
) -> Result<Kernel> {
    let chip = gpu.acts_as_chip;
    gpu.kernel(program, &defines::<T>(chip, is_batch, lifts), name)?
        .with_shared_bytes(shared_bytes::<T>(chip))
}

/// The thread blocks for so many tiles.
pub fn grid<T: Scalar>(gpu: &Gpu, is_batch: bool, tiles: usize) -> Grid {
    let Gpu { acts_as_chip: chip, multiprocessors, .. } = *gpu;
    let depth = match has_tensor_cores(chip) {
        true if !is_batch && tiles <= LONE_TILES * multiprocessors => 1,
        true if !T::IS_COMPLEX => resident_blocks(is_batch),
        // Small tiles have blocks of half the size.
        _ => 2 * resident_blocks(is_batch),
    };
    Grid { blocks: tiles.min(depth * multiprocessors), threads: 2 * side::<T>(chip) }
}

impl<T: Scalar> Kernels<T> {
    fn tiles_in(&self, length: usize) -> usize {
        length.div_ceil(side::<T>(self.gpu.acts_as_chip))
    }

    /// A kernel, its grid and its tickets, for `count` matrices of so many tiles each.
    fn over_tiles(&self, name: &CStr, count: usize, each: usize, lifts: bool) -> Result<(Kernel, Grid, u32)> {
        let (gpu, tiles) = (self.gpu, count * each);
        require!(
            tiles <= i32::MAX as usize,
            "these matrices have {tiles} tiles, and the limit is {}",
            i32::MAX
        );
        Ok((
            kernel::<T>(gpu, &PROGRAM, name, count > 1, lifts)?,
            grid::<T>(gpu, count > 1, tiles),
            tiles as u32,
        ))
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
        lifts: bool,
    ) -> Result<()> {
        let [rows, columns] =
            [a.rows(), a.columns()].map(|length| self.tiles_in(pivots) + self.tiles_in(length - pivots));
        let (factor, grid, tickets) =
            self.over_tiles(c"factor", a.count(), (rows + 1 - columns..=rows).sum(), lifts)?;
        // SAFETY: by the engine's contract, and there is a counter for each row of tiles.
        unsafe {
            factor
                .launch(grid, [&a.raw, &(pivots as u32), &tickets, &Board::new(self.gpu, counters), &status])
        }
    }

    /// `L X = B` is `Xᵀ conj(L)ᴴ = Bᵀ`, which is what a factorization solves below the diagonal.
    pub(super) unsafe fn solve_tiled(&self, b: View<T>, l: View<T>) -> Result<()> {
        let (rows, columns) = (self.tiles_in(b.columns()), self.tiles_in(b.rows()));
        let ((solve, grid, tickets), counters) = (
            self.over_tiles(c"solve", b.count(), rows * columns, false)?,
            Vector::<u32>::zeros(1 + b.count() * rows, &self.device)?,
        );
        // SAFETY: by the engine's contract, and there is a counter for each row of tiles.
        unsafe {
            solve.launch(
                grid,
                [
                    &l.conjugated().raw,
                    &b.transposed().raw,
                    &tickets,
                    &Board::new(self.gpu, Address::of(&counters)),
                ],
            )
        }
    }
}
