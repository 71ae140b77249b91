//! Launching `halo.cu`. Each launch is sound because the callers of kernels.rs give arrays of the right lengths, and indices that are in range.

use std::ffi::CStr;

use crate::{
    Bsr, Pattern, Result, Scalar, Vector,
    device::{
        Indices,
        cuda::{Define, Gpu, Grid, Kernel, Program},
    },
    matrix::{GpuPattern, ROWS_HEADER, RowsArgument},
};

static PROGRAM: Program = Program { name: "halo", files: &[ROWS_HEADER, include_str!("halo.cu")] };

const THREADS: usize = 256;

fn defines<T: Scalar>() -> [Define; 2] {
    [Define::Type("T", T::CUDA), Define::Int("THREADS", THREADS)]
}

fn kernel<T: Scalar>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines::<T>(), name)
}

/// Runs `gather_items` or `add_items`.
pub(super) fn move_items<T: Scalar>(
    gpu: &'static Gpu,
    name: &CStr,
    values: &Vector<T>,
    positions: &Vector<u32>,
    width: usize,
    out: &mut Vector<T>,
) -> Result<()> {
    let len = positions.len() * width;
    // SAFETY: see the head of this file.
    unsafe {
        kernel::<T>(gpu, name)?.launch(Grid::one_each(len, THREADS), [&len, &width, values, positions, out])
    }
}

pub(super) fn without_ghosts(gpu: &'static Gpu, pattern: &Pattern) -> Result<GpuPattern> {
    let (rows, n) = (RowsArgument::of(pattern), pattern.block_rows());
    let lengths = Indices::for_overwrite(n + 1, pattern.device())?;
    // SAFETY: there is a length for each row, and the rows are copied as they were counted.
    unsafe {
        kernel::<f64>(gpu, c"count_own")?.launch(Grid::one_each(n, THREADS), [&rows, &lengths])?;
        let own = GpuPattern::with_lengths(gpu, lengths)?;
        kernel::<f64>(gpu, c"copy_own_columns")?
            .launch(rows.grid(1, THREADS), [&rows, &own.offsets, &own.columns])?;
        Ok(own)
    }
}

pub(super) fn own_values<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    own: &Pattern,
    out: &mut Vector<T>,
) -> Result<()> {
    let (area, [own_offsets, _]) = (a.block_size().pow(2), own.arrays());
    let rows =
        RowsArgument::of(a.pattern()).with_lanes(crate::matrix::lanes_per_row(a.nnz(), own.block_rows()));
    // SAFETY: see the head of this file.
    unsafe {
        kernel::<T>(gpu, c"copy_own_values")?
            .launch(rows.grid(1, THREADS), [&rows, a.values(), &area, &own_offsets, out])
    }
}

pub(super) fn rows_with_ghosts(gpu: &'static Gpu, pattern: &Pattern) -> Result<Indices> {
    let (n, device) = (pattern.block_rows(), pattern.device());
    let (count, listed) = (Indices::zeros(1, device)?, Indices::for_overwrite(n, device)?);
    // SAFETY: each row is listed once at most.
    unsafe {
        kernel::<f64>(gpu, c"list_rows_with_ghosts")?
            .launch(Grid::one_each(n, THREADS), [&RowsArgument::of(pattern), &count, &listed])
    }?;
    listed.slice(0..count.to_vec()?[0] as usize)?.to(device)
}

pub(super) fn add_ghost_terms<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    listed: &Indices,
    ghosts: &Vector<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    let (rows, b) = (RowsArgument::of(a.pattern()), a.block_size());
    let len = listed.len() * b;
    // SAFETY: see the head of this file.
    unsafe {
        kernel::<T>(gpu, c"add_ghost_terms")?
            .launch(Grid::one_each(len, THREADS), [&len, &b, &rows, a.values(), listed, ghosts, y])
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let kernels = [
        "gather_items",
        "add_items",
        "count_own",
        "copy_own_columns",
        "copy_own_values",
        "list_rows_with_ghosts",
        "add_ghost_terms",
    ];
    compile_for_every_chip(&PROGRAM, &each_type!(defines()), &kernels);
}
