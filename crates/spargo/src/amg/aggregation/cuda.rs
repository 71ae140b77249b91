//! Aggregation on a GPU, in the steps that mod.rs describes. The host sees only the counts that it needs to allocate.
//!
//! Each launch is sound because every array has an element for each row of blocks or for each block, as its name says, and a
//! matrix's rows are written as they were counted.

use std::{ffi::CStr, mem};

use super::WEAKEST_RECIPROCAL;
use crate::{
    Bsr, Element, Result, Scalar, Vector,
    amg::launch::{self, Output, THREADS, until_decided, unwritten},
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
    },
    matrix::{ROWS_HEADER, RowsArgument},
};

static PROGRAM: Program = Program {
    name: "amg-aggregation",
    files: &[ROWS_HEADER, launch::HEADER, include_str!("aggregation.cu")],
};

fn defines<T: Scalar>(block_size: usize) -> Vec<Define> {
    [&launch::defines::<T>(block_size)[..], &[Define::Int("WEAKEST_RECIPROCAL", WEAKEST_RECIPROCAL)]].concat()
}

/// The kernels for a matrix of `n` rows of blocks.
struct Steps {
    gpu: &'static Gpu,
    defines: Vec<Define>,
    n: usize,
}

/// The modes, cut along the aggregates: `width` columns for each.
pub(super) fn cut_modes<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    strength: f64,
    node_rows: usize,
    modes: Option<&Vector<T>>,
    width: usize,
) -> Result<Bsr<'static, T>> {
    let (n, b) = (a.pattern().block_rows(), a.block_size());
    let steps = Steps { gpu, defines: defines::<T>(b), n };
    let (strong, states) = steps.strong_couplings(a, strength, node_rows as u32)?;
    steps.find_roots(&strong, &states)?;
    let (aggregates, count) = steps.aggregates(&strong, &states)?;

    let (lengths, sizes) = (steps.array()?, [node_rows as u32, width as u32]);
    // SAFETY: see the head of this file. The modes have `width` entries for each unknown.
    unsafe {
        steps
            .kernel(c"count_members")?
            .launch(steps.by_row(), [&n, &aggregates, &sizes[0], &sizes[1], &lengths])?;
        let cut = unwritten(lengths, count * width / b, b)?;
        steps.kernel(c"cut_modes")?.launch(
            Grid::one_each(n * b * width, THREADS),
            [&n, &aggregates, &sizes[0], &sizes[1], &Address::or_null(modes), &Output::of(&cut)],
        )?;
        Ok(cut)
    }
}

impl Steps {
    fn kernel(&self, name: &CStr) -> Result<Kernel> {
        self.gpu.kernel(&PROGRAM, &self.defines, name)
    }

    /// An array with an element for each row, and one more for a prefix sum.
    fn array<E: Element>(&self) -> Result<Vector<'static, E>> {
        Vector::for_overwrite(self.n + 1, &self.gpu.into())
    }

    fn by_row(&self) -> Grid {
        Grid::one_each(self.n, THREADS)
    }

    /// The strong couplings, and each node's first state.
    fn strong_couplings<T: Scalar>(
        &self,
        a: &Bsr<T>,
        strength: f64,
        node_rows: u32,
    ) -> Result<(Bsr<'static, f64>, Indices)> {
        let (scales, lengths, states) = (self.array::<f64>()?, self.array()?, self.array()?);
        let (rows, couplings) =
            (RowsArgument::of(a.pattern()), Vector::<f64>::for_overwrite(a.pattern().blocks(), a.device())?);
        let grid = rows.grid(1, THREADS);
        // SAFETY: see the head of this file.
        unsafe {
            self.kernel(c"find_scales")?.launch(self.by_row(), [&rows, a.values(), &scales])?;
            self.kernel(c"count_strong")?
                .launch(grid, [&rows, a.values(), &scales, &strength, &node_rows, &couplings, &lengths])?;
            let strong = unwritten(lengths, self.n, 1)?;
            self.kernel(c"write_strong")?.launch(grid, [&rows, &couplings, &Output::of(&strong), &states])?;
            Ok((strong, states))
        }
    }

    /// Decides every state.
    fn find_roots(&self, strong: &Bsr<f64>, states: &Indices) -> Result<()> {
        let (rows, near) = (RowsArgument::of(strong.pattern()), self.array::<u32>()?);
        let (look_around, decide, grid) =
            (self.kernel(c"look_around")?, self.kernel(c"decide")?, rows.grid(1, THREADS));
        // SAFETY: see the head of this file.
        until_decided(strong.device(), strong.pattern().ranks(), |has_undecided| unsafe {
            look_around.launch(grid, [&rows, states, &near])?;
            decide.launch(grid, [&rows, &near, states, has_undecided])
        })
    }

    /// Each node's aggregate, and their number.
    fn aggregates(&self, strong: &Bsr<f64>, states: &Indices) -> Result<(Indices, usize)> {
        let (rows, mut aggregates, mut joined) =
            (RowsArgument::of(strong.pattern()), self.array()?, self.array()?);
        // SAFETY: see the head of this file.
        unsafe {
            self.kernel(c"count_roots")?.launch(self.by_row(), [&self.n, states, &aggregates])?;
            let count = self.gpu.prefix_sum(&mut aggregates)?.sum;
            self.kernel(c"start_aggregates")?.launch(self.by_row(), [&self.n, states, &aggregates])?;
            for _ in 0..2 {
                self.kernel(c"join")?
                    .launch(rows.grid(1, THREADS), [&rows, strong.values(), &aggregates, &joined])?;
                mem::swap(&mut aggregates, &mut joined);
            }
            Ok((aggregates, count))
        }
    }
}

/// Modified Gram-Schmidt on each `width` consecutive rows. One that keeps less than `least_fraction` of its norm becomes zero.
pub(super) fn orthonormalize<T: Scalar>(
    gpu: &'static Gpu,
    bases: &mut Bsr<T>,
    width: usize,
    least_fraction: f64,
    coefficients: &mut Vector<T>,
) -> Result<()> {
    let (rows, grid) =
        (RowsArgument::of(bases.pattern()), Grid::one_each(bases.shape().0 / width * WARP, THREADS));
    // SAFETY: the rows of an aggregate are equally long, and it has `width` × `width` coefficients.
    unsafe {
        gpu.kernel(&PROGRAM, &defines::<T>(bases.block_size()), c"orthonormalize")?
            .launch(grid, [&rows, bases.values(), &(width as u32), &least_fraction, coefficients])
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let variants = [each_type!(defines(1)), each_type!(defines(3))].concat();
    let kernels =
        ["count_strong", "write_strong", "look_around", "decide", "join", "cut_modes", "orthonormalize"];
    compile_for_every_chip(&PROGRAM, &variants, &kernels);
}
