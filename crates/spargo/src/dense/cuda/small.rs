//! Launching `small.cu`.

use std::ffi::CStr;

use super::{Kernels, Status};
use crate::{
    Result, Scalar,
    dense::view::View,
    device::cuda::{Define, Grid, Kernel, Program, WARP},
};

pub(super) static PROGRAM: Program =
    Program { name: "small", files: &[include_str!("view.cuh"), include_str!("small.cu")] };

pub(super) const MAX_ROWS: usize = WARP;

/// As many warps as have room in a block's shared memory for their largest complex matrices.
const THREADS: usize = 2 * WARP;

/// The right-hand sides that share one load of a factor.
const SHARE: usize = 16;

fn lanes(rows: usize) -> usize {
    rows.next_power_of_two().max(4)
}

pub(super) fn defines<T: Scalar>(rows: usize) -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Int("N", lanes(rows)), Define::Int("THREADS", THREADS)]
}

impl<T: Scalar> Kernels<T> {
    /// A kernel, and a grid with `groups` groups of lanes for each matrix.
    fn small(&self, name: &CStr, a: View<T>, groups: usize) -> Result<(Kernel, Grid)> {
        let grid =
            Grid { blocks: (a.count() * groups * lanes(a.rows())).div_ceil(THREADS), threads: THREADS };
        Ok((self.gpu.kernel(&PROGRAM, &defines::<T>(a.rows()), name)?, grid))
    }

    pub(super) unsafe fn factor_small(&self, a: View<T>, status: Status) -> Result<()> {
        let (factor, grid) = self.small(c"factor", a, 1)?;
        // SAFETY: by the engine's contract.
        unsafe { factor.launch(grid, [&a.raw, &status]) }
    }

    pub(super) unsafe fn solve_small(&self, b: View<T>, l: View<T>) -> Result<()> {
        let groups = b.columns().div_ceil(SHARE);
        let ((solve, grid), share) = (self.small(c"solve", l, groups)?, b.columns().div_ceil(groups));
        // SAFETY: by the engine's contract.
        unsafe { solve.launch(grid, [&l.raw, &b.raw, &(share as u32), &(groups as u32)]) }
    }
}
