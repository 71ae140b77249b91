//! Launching `chain.cu`.

use super::Kernels;
use crate::{
    Result, Scalar, Vector,
    dense::view::View,
    device::cuda::{Address, Define, Grid, PENDING_BYTE, Program, WARP},
    scalar::sealed::Scalar as _,
};

pub(super) static PROGRAM: Program = Program {
    name: "chain",
    files: &[
        include_str!("../../device/cuda/waiting.cuh"),
        include_str!("view.cuh"),
        include_str!("chain.cu"),
    ],
};

/// Each right-hand side reads `L` anew, so more than these are solved sooner as a tile.
pub(super) const MAX_COLUMNS: usize = 3;

pub(super) fn defines<T: Scalar>() -> [Define; 2] {
    [Define::Type("T", T::CUDA), Define::Type("Real", T::Real::CUDA)]
}

impl<T: Scalar> Kernels<T> {
    pub(super) unsafe fn solve_chains(&self, b: View<T>, l: View<T>) -> Result<()> {
        let (chains, solve) =
            (b.count() * b.columns(), self.gpu.kernel(&PROGRAM, &defines::<T>(), c"solve")?);
        let mut solved = Vector::<T>::for_overwrite(chains * b.rows() + 1, &self.device)?;
        solved.fill_bytes(PENDING_BYTE)?;
        let (grid, tickets) = (
            Grid { blocks: chains * b.rows().div_ceil(WARP), threads: WARP },
            Address::of(&solved).add::<T>(chains * b.rows()),
        );
        // SAFETY: by the engine's contract, and `solved` has an element for each of `b` and one for the tickets.
        unsafe { solve.launch(grid, [&l.raw, &b.raw, &solved, &tickets, &self.gpu.stall_flag()]) }
    }
}
