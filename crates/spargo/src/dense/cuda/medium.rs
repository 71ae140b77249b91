//! Launching `medium.cu`.

use super::{Kernels, Status, small, tiled::has_tensor_cores};
use crate::{
    Result, Scalar,
    dense::view::View,
    device::cuda::{Define, Grid, Program, WARP},
};

pub(super) static PROGRAM: Program = Program {
    name: "medium",
    files: &[include_str!("../../device/cuda/mma.cuh"), include_str!("view.cuh"), include_str!("medium.cu")],
};

/// So many already spill a little from a warp's registers, but still beat a thread block's tiles.
const MAX_ROWS: usize = 96;

const THREADS: usize = 2 * WARP;

/// As many blocks to a multiprocessor as leave the tiles their registers.
fn resident_blocks(rows: usize) -> usize {
    match rows {
        ..=48 => 8,
        49..=64 => 6,
        _ => 4,
    }
}

pub(super) fn defines<T: Scalar>(chip: u32, rows: usize) -> [Define; 5] {
    [
        Define::Type("T", T::CUDA),
        Define::Int("CHIP", chip as usize),
        Define::Int("TILES", rows.div_ceil(8)),
        Define::Int("THREADS", THREADS),
        Define::Int("RESIDENT", resident_blocks(rows)),
    ]
}

impl<T: Scalar> Kernels<T> {
    pub(super) fn is_medium(&self, rows: usize) -> bool {
        (small::MAX_ROWS + 1..=MAX_ROWS).contains(&rows)
            && !T::IS_COMPLEX
            && has_tensor_cores(self.gpu.acts_as_chip)
    }

    pub(super) unsafe fn factor_medium(&self, a: View<T>, status: Status) -> Result<()> {
        let factor = self.gpu.kernel(&PROGRAM, &defines::<T>(self.gpu.acts_as_chip, a.rows()), c"factor")?;
        // SAFETY: by the engine's contract.
        unsafe { factor.launch(Grid::one_each(a.count() * WARP, THREADS), [&a.raw, &status]) }
    }
}
