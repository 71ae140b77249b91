//! Launching `operator.cu`. Every vector has as many elements as its matrix has rows, or columns, and is on this GPU.

use std::ffi::CStr;

use super::{Operator, Step};
use crate::{
    Bsr, Result, Scalar, Vector,
    amg::launch,
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, Program},
    },
    matrix::{
        self, ROWS_HEADER, RowsArgument,
        cuda::{PRODUCT_HEADER, THREADS, Tiled},
        indices::NONE,
        lanes_per_row,
    },
    scalar::sealed::Scalar as _,
};

static PROGRAM: Program = Program {
    name: "amg-operator",
    files: &[PRODUCT_HEADER, ROWS_HEADER, launch::HEADER, include_str!("operator.cu")],
};

fn defines<T: Scalar>(block_size: usize) -> Vec<Define> {
    let precisions = [Define::Type("Wide", T::Wide::CUDA), Define::Type("Narrow", T::Narrow::CUDA)];
    [&matrix::cuda::defines::<T>(block_size)[..], &precisions].concat()
}

fn kernel<T: Scalar>(gpu: &'static Gpu, block_size: usize, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines::<T>(block_size), name)
}

/// If it `checks`, returns the first flawed row or [`NONE`].
pub(super) fn weigh<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    operator: &mut Operator<T>,
    checks: bool,
) -> Result<u32> {
    let rows = RowsArgument::of(a.pattern()).with_lanes(lanes_per_row(a.nnz(), a.shape().0));
    let mut first_flaw = checks.then(|| Indices::for_overwrite(1, a.device())).transpose()?;
    first_flaw.iter_mut().try_for_each(|flaw| flaw.fill_bytes(u8::MAX))?;
    // SAFETY: the operator has the pattern of `a`.
    unsafe {
        kernel::<T>(gpu, a.block_size(), c"weigh")?.launch(
            rows.grid(a.block_size(), THREADS),
            [
                &rows,
                a.values(),
                operator.in_units.values(),
                &operator.weights,
                &Address::or_null(first_flaw.as_ref()),
            ],
        )
    }?;
    first_flaw.map_or(Ok(NONE), |flaw| Ok(flaw.to_vec()?[0]))
}

pub(super) fn residual<T: Scalar>(
    gpu: &'static Gpu,
    a: &Operator<T>,
    b: &Vector<T>,
    x: &Vector<T>,
    r: &mut Vector<T>,
) -> Result<()> {
    let ((pattern, grid), size) = (Tiled::of(a.in_units.pattern())?, a.in_units.block_size());
    // SAFETY: see the head of this file.
    unsafe {
        kernel::<T>(gpu, size, c"residual")?
            .launch(grid, [&pattern, a.in_units.values(), &a.weights, b, x, r])
    }
}

pub(super) fn step<T: Scalar>(
    gpu: &'static Gpu,
    a: &Operator<T>,
    Step { start, length, b, x }: Step<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    let ((pattern, grid), [start, b]) = (Tiled::of(a.in_units.pattern())?, [start, b].map(Address::or_null));
    // SAFETY: see the head of this file.
    unsafe {
        kernel::<T>(gpu, a.in_units.block_size(), c"step")?
            .launch(grid, [&pattern, a.in_units.values(), &a.weights, &start, &length, &b, x, y])
    }
}

pub(super) fn add_product<T: Scalar>(
    gpu: &'static Gpu,
    start: &Vector<T>,
    p: &Bsr<T>,
    x: &Vector<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    let (pattern, grid) = Tiled::of(p.pattern())?;
    // SAFETY: see the head of this file.
    unsafe {
        kernel::<T>(gpu, p.block_size(), c"add_product")?.launch(grid, [&pattern, p.values(), start, x, y])
    }
}

pub(super) fn weighted<T: Scalar>(
    gpu: &'static Gpu,
    a: &Operator<T>,
    length: f64,
    b: &Vector<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    let (kernel, len) = (kernel::<T>(gpu, a.in_units.block_size(), c"weighted")?, y.len());
    // SAFETY: see the head of this file.
    unsafe { kernel.launch(Grid::one_each(len, THREADS), [&len, &a.weights, &length, b, y]) }
}

pub(super) fn add<T: Scalar>(
    gpu: &'static Gpu,
    x: &Vector<T>,
    d: &Vector<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    // SAFETY: see the head of this file.
    unsafe { kernel::<T>(gpu, 1, c"add")?.launch(Grid::one_each(y.len(), THREADS), [&y.len(), x, d, y]) }
}

pub(super) fn noise<T: Scalar>(gpu: &'static Gpu, a: &Operator<T>) -> Result<Vector<'static, T>> {
    let (kernel, x) = (
        kernel::<T>(gpu, a.in_units.block_size(), c"noise")?,
        Vector::for_overwrite(a.in_units.shape().1, &gpu.into())?,
    );
    // SAFETY: the kernel writes each element.
    unsafe { kernel.launch(Grid::one_each(x.len(), THREADS), [&x.len(), &x]) }.map(|()| x)
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let variants = [each_type!(defines(1)), each_type!(defines(3))].concat();
    compile_for_every_chip(
        &PROGRAM,
        &variants,
        &["weigh", "residual", "step", "add_product", "weighted", "add", "noise"],
    );
}
