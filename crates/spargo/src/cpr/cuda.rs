//! Launching `cpr.cu`. Each launch is sound because every array has an element for each cell, equation or block, as `Coupling` says.

use std::ffi::CStr;

use super::Coupling;
use crate::{
    Bsr, Result, Scalar, Vector,
    device::cuda::{Define, Gpu, Grid, Kernel, Program},
    matrix::{ROWS_HEADER, RowsArgument},
};

static PROGRAM: Program = Program { name: "cpr", files: &[ROWS_HEADER, include_str!("cpr.cu")] };

const THREADS: usize = 256;

fn defines<T: Scalar>(block_size: usize) -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Int("B", block_size), Define::Int("THREADS", THREADS)]
}

fn kernel<T: Scalar>(gpu: &'static Gpu, coupling: &Coupling<T>, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines::<T>(coupling.pattern.block_size()), name)
}

pub(super) fn take_values<T: Scalar>(
    gpu: &'static Gpu,
    coupling: &mut Coupling<T>,
    a: &Bsr<T>,
    keeps_weights: bool,
    combined: &mut Vector<T>,
) -> Result<()> {
    let (rows, index) = (RowsArgument::of(a.pattern()), coupling.pressure_index as u32);
    let Coupling { pattern, weights, columns, .. } = &*coupling;
    // SAFETY: see the head of this file.
    unsafe {
        if !keeps_weights {
            kernel(gpu, coupling, c"quasi_impes")?.launch(
                Grid::one_each(pattern.block_rows(), THREADS),
                [&rows, a.values(), &index, weights],
            )?;
        }
        kernel(gpu, coupling, c"take_columns")?
            .launch(rows.grid(1, THREADS), [&rows, a.values(), &index, weights, columns, combined])
    }
}

pub(super) fn combine<T: Scalar>(
    gpu: &'static Gpu,
    coupling: &Coupling<T>,
    r: &Vector<T>,
    combined: &mut Vector<T>,
) -> Result<()> {
    let cells = combined.len();
    // SAFETY: see the head of this file.
    unsafe {
        kernel(gpu, coupling, c"combine")?
            .launch(Grid::one_each(cells, THREADS), [&cells, &coupling.weights, r, combined])
    }
}

pub(super) fn remainder<T: Scalar>(
    gpu: &'static Gpu,
    coupling: &Coupling<T>,
    r: &Vector<T>,
    p: &Vector<T>,
    remainder: &mut Vector<T>,
) -> Result<()> {
    let (rows, grid) = (RowsArgument::of(&coupling.pattern), Grid::one_each(r.len(), THREADS));
    // SAFETY: see the head of this file.
    unsafe {
        kernel(gpu, coupling, c"subtract_pressure")?.launch(grid, [&rows, &coupling.columns, r, p, remainder])
    }
}

pub(super) fn add_pressure<T: Scalar>(
    gpu: &'static Gpu,
    coupling: &Coupling<T>,
    p: &Vector<T>,
    z: &mut Vector<T>,
) -> Result<()> {
    let (cells, index) = (p.len(), coupling.pressure_index as u32);
    // SAFETY: see the head of this file.
    unsafe {
        kernel(gpu, coupling, c"add_pressure")?.launch(Grid::one_each(cells, THREADS), [&cells, &index, p, z])
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let variants = [each_type!(defines(2)), each_type!(defines(8))].concat();
    compile_for_every_chip(
        &PROGRAM,
        &variants,
        &["quasi_impes", "take_columns", "combine", "subtract_pressure", "add_pressure"],
    );
}
