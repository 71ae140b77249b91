//! Gaussian processes on a GPU.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::{
    MAX_COORDINATES,
    engine::{Blocks, Correlation, Engine, FAR, GROUP, Lists, Sums, Triangle},
    space::Axes,
};
use crate::{
    Progress, Result, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
};

const BLOCK: &str = include_str!("block.cuh");
static LIKELIHOOD: Program =
    Program { name: "gp-likelihood", files: &[BLOCK, include_str!("likelihood.cu")] };
static PREDICTION: Program =
    Program { name: "gp-prediction", files: &[BLOCK, include_str!("prediction.cu")] };
static ADD_ROWS: Program = Program { name: "gp-add-rows", files: &[include_str!("add_rows.cu")] };
static VARIANCES: Program = Program { name: "gp-variances", files: &[include_str!("variances.cu")] };

/// The shared memory that a thread block may have on any GPU, in doubles.
const MOST_SHARED: usize = (48 << 10) / 8;

/// A launch has at most this many warps, and this many doubles of workspace in global memory.
/// Neither depends on the GPU, so nor does the order of a sum.
const MOST_WARPS: usize = 1 << 14;
const MOST_SCRATCH: usize = 1 << 27;

pub(super) struct Cuda(pub &'static Gpu);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CorrelationArgument {
    rates: [f64; MAX_COORDINATES],
    nugget_ratio: f64,
    smoothness: u64,
}
const _: () = assert!(size_of::<CorrelationArgument>() == 8 * MAX_COORDINATES + 16);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BlocksArgument {
    offsets: Address,
    sites: Address,
    points: Address,
    noise: Address,
    data: Address,
    len: u32,
    columns: u32,
}
const _: () = assert!(size_of::<BlocksArgument>() == 48);

fn arguments(blocks: &Blocks, correlation: &Correlation) -> (BlocksArgument, CorrelationArgument) {
    let Correlation { smoothness, ref rates, nugget_ratio, .. } = *correlation;
    (
        BlocksArgument {
            offsets: Address::of(&blocks.lists.offsets),
            sites: Address::of(&blocks.lists.sites),
            points: Address::of(&blocks.points),
            noise: Address::or_null(blocks.noise.as_ref()),
            data: Address::of(&blocks.data),
            len: blocks.lists.len() as u32,
            columns: blocks.columns as u32,
        },
        CorrelationArgument {
            rates: std::array::from_fn(|axis| rates.get(axis).copied().unwrap_or(0.0)),
            nugget_ratio,
            smoothness: smoothness as u64,
        },
    )
}

fn defines(axes: Axes, slots: usize, in_shared: bool) -> Vec<Define> {
    vec![
        Define::Int("AXES", axes.count),
        Define::Int("SHARING", axes.sharing),
        Define::Int("SLOTS", slots),
        Define::Int("IN_SHARED", in_shared.into()),
        Define::Int("MAX_COORDINATES", MAX_COORDINATES),
        Define::Int("FAR", FAR),
    ]
}

/// A kernel in which each warp takes blocks, with the warps' workspaces.
struct Launch {
    kernel: Kernel,
    grid: Grid,
    scratch: Vector<'static, f64>,
    scratch_len: u64,
}

impl Cuda {
    /// For `count` of the blocks. A workspace has a block, a vector, the whitened data and the sums.
    fn plan(
        &self,
        (program, name): (&Program, &CStr),
        blocks: &Blocks,
        axes: Axes,
        sums: Sums,
        count: usize,
    ) -> Result<Launch> {
        let slots = blocks.lists.longest.next_power_of_two().max(WARP);
        let len =
            slots * (slots + 1 + axes.count) + slots + (1 + sums.parameters) * sums.columns + sums.len();
        let in_shared = len <= MOST_SHARED;
        let (shared_len, scratch_len) = if in_shared { (len, 0) } else { (0, len) };
        let warps = count.min(MOST_WARPS).min(MOST_SCRATCH / (scratch_len + sums.len()));
        let kernel = self.0.kernel(program, &defines(axes, slots, in_shared), name)?;
        Ok(Launch {
            kernel: kernel.with_few_shared_bytes(shared_len * size_of::<f64>()),
            grid: Grid { blocks: warps, threads: WARP },
            scratch: Vector::for_overwrite(warps * scratch_len, blocks.points.device())?,
            scratch_len: scratch_len as u64,
        })
    }
}

impl Engine for Cuda {
    fn sums(
        &self,
        blocks: &Blocks,
        correlation: &Correlation,
        sums: Sums,
        stride: usize,
        _: &Progress,
    ) -> Result<Vec<f64>> {
        let (device, axes) = (blocks.points.device(), correlation.axes);
        let name = if sums.parameters == 0 { c"likelihood" } else { c"likelihood_and_derivatives" };
        let Launch { kernel, grid, scratch, scratch_len } =
            self.plan((&LIKELIHOOD, name), blocks, axes, sums, blocks.lists.len().div_ceil(stride))?;
        let of_warps = Vector::<f64>::for_overwrite(grid.blocks * sums.len(), device)?;
        let totals = Vector::<f64>::for_overwrite(sums.len(), device)?;
        let (blocks, correlation) = arguments(blocks, correlation);
        // SAFETY: the blocks list sites that have points and data, and each warp has a workspace and a row of sums.
        unsafe {
            kernel
                .launch(grid, [&blocks, &correlation, &(stride as u32), &scratch, &scratch_len, &of_warps])?;
            let grid_of_sums = Grid { blocks: sums.len(), threads: WARP };
            self.0
                .kernel(&ADD_ROWS, &[], c"add_rows")?
                .launch(grid_of_sums, [&of_warps, &(grid.blocks as u32), &totals])?;
        }
        totals.into_vec()
    }

    fn regress(
        &self,
        blocks: &Blocks,
        correlation: &Correlation,
        triangle: &Triangle,
        _: &Progress,
    ) -> Result<[Vector<'static, f64>; 2]> {
        let (device, len, no_sums) =
            (blocks.points.device(), blocks.lists.len(), Sums { parameters: 0, columns: 0 });
        let Launch { kernel, grid, scratch, scratch_len } =
            self.plan((&PREDICTION, c"regress"), blocks, correlation.axes, no_sums, len)?;
        let (entries, shifts) =
            (Vector::for_overwrite(triangle.columns.len(), device)?, Vector::for_overwrite(len, device)?);
        let (first_new, (blocks, correlation)) = (blocks.data.len() as u32, arguments(blocks, correlation));
        // SAFETY: each block has a row of the triangle, with an entry for each of its new sites. The observed ones have data.
        unsafe {
            kernel.launch(
                grid,
                [
                    &blocks,
                    &correlation,
                    &scratch,
                    &scratch_len,
                    &first_new,
                    &triangle.offsets,
                    &entries,
                    &shifts,
                ],
            )
        }?;
        Ok([entries, shifts])
    }

    fn variances(
        &self,
        triangle: &Triangle,
        entries: &Vector<f64>,
        members: &[u32],
        ancestors: &Lists,
    ) -> Result<Vec<f64>> {
        let (device, per_group) = (entries.device(), ancestors.longest * GROUP);
        let grid = Grid { blocks: ancestors.len().min(MOST_SCRATCH.div_ceil(per_group)), threads: GROUP };
        let scratch = Vector::<f64>::for_overwrite(grid.blocks * per_group, device)?;
        let squares = Vector::<f64>::for_overwrite(members.len(), device)?;
        let (len, longest, members) =
            (members.len() as u32, ancestors.longest as u32, Vector::from(members).to(device)?);
        let kernel = self.0.kernel(&VARIANCES, &[Define::Int("GROUP", GROUP)], c"variances")?;
        // SAFETY: a group's ancestors include every column of their rows, and each has a slot in the scratch.
        unsafe {
            kernel.launch(
                grid,
                [
                    &triangle.offsets,
                    &triangle.columns,
                    entries,
                    &members,
                    &len,
                    &ancestors.offsets,
                    &ancestors.sites,
                    &scratch,
                    &longest,
                    &squares,
                ],
            )
        }?;
        squares.into_vec()
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::compile_for_every_chip;
    let variants = [
        defines(Axes::new(2, false, false), 32, true),
        defines(Axes::new(4, true, true), 64, true),
        defines(Axes::new(1, false, true), 1024, false),
    ];
    compile_for_every_chip(&LIKELIHOOD, &variants, &["likelihood", "likelihood_and_derivatives"]);
    compile_for_every_chip(&ADD_ROWS, &[Vec::new()], &["add_rows"]);
    compile_for_every_chip(&PREDICTION, &variants, &["regress"]);
    compile_for_every_chip(&VARIANCES, &[vec![Define::Int("GROUP", GROUP)]], &["variances"]);
}
