//! The factors on a GPU. The elimination and each solve are one launch, whatever the number of levels.

mod analysis;
mod plan;

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

pub(super) use self::plan::Plan;
use super::{
    Engine, Kind, Precision, SINGULAR_ROUNDINGS, Stage,
    tune::{STAGES, Shapes},
};
use crate::{
    Result, Scalar, Vector,
    device::cuda::{Address, Define, Grid, Kernel, PENDING_BYTE, Program, WARP},
    scalar::sealed::Scalar as _,
};
use plan::{Layout, TriangleArgument};

static PROGRAM: Program = Program {
    name: "ilu",
    files: &[
        include_str!("../../device/cuda/waiting.cuh"),
        include_str!("plan.cuh"),
        include_str!("slices.cuh"),
        include_str!("blocks.cuh"),
        include_str!("eliminate.cu"),
        include_str!("copy.cu"),
        include_str!("sweep.cu"),
    ],
};

/// The threads of a block, in a launch of several blocks.
const BLOCK_THREADS: usize = 128;

/// The most threads in a launch of a single block, which registers and shared memory limit.
const LONE_ELIMINATE_THREADS: usize = 128;
const LONE_SWEEP_THREADS: usize = 512;

/// Warps work this many levels ahead, so that their loads have arrived when their turn comes.
/// Any more would only slow the others down by polling.
const LEVELS_AHEAD: usize = 8;

/// A single block passes its results on sooner, and so wins wherever it holds this many levels.
const LONE_LEVELS_AHEAD: usize = 4;

fn defines<T: Scalar>(block_size: usize, narrow: bool) -> [Define; 9] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Real", T::Real::CUDA),
        Define::Type("Stored", if narrow { T::Narrow::CUDA } else { T::CUDA }),
        Define::Int("B", block_size),
        Define::Int("DEPTH", plan::depth(block_size)),
        Define::Int("SINGULAR_ROUNDINGS", SINGULAR_ROUNDINGS),
        Define::Int("BLOCK_THREADS", BLOCK_THREADS),
        Define::Int("LONE_ELIMINATE_THREADS", LONE_ELIMINATE_THREADS),
        Define::Int("LONE_SWEEP_THREADS", LONE_SWEEP_THREADS),
    ]
}

/// `Matrix` in `slices.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MatrixArgument {
    offsets: Address,
    splits: Address,
    columns: Address,
    values: Address,
    work: Address,
}

/// A stage's kernel, and the limits of its launch.
struct Launcher {
    kernel: Kernel,
    lone_threads: usize,
    /// More threads than this would not be resident, or would have nothing to do.
    most_threads: usize,
}

impl Launcher {
    fn grid(&self, threads: usize) -> Grid {
        match threads.min(self.most_threads) {
            threads if threads <= self.lone_threads => Grid { blocks: threads.min(1), threads },
            threads => Grid { blocks: threads.div_ceil(BLOCK_THREADS), threads: BLOCK_THREADS },
        }
    }
}

pub(super) struct Factors<T> {
    plan: Arc<Plan>,
    launchers: Vec<Launcher>,
    /// `D⁻¹`, in the slots of `L`.
    pivots: Vector<'static, T>,
    /// The bits of `L` and `U`, in either precision.
    values: [Vector<'static, u32>; 2],
    /// The coupled rows while they are eliminated, laid out as the matrix. Values from the host land here too.
    work: Option<Vector<'static, T>>,
    /// The results of the two sweeps, each in its own slots. Between applications, the first is pending.
    solved: [Vector<'static, T>; 2],
    fault: Vector<'static, u32>,
}

impl<T: Scalar> Factors<T> {
    pub fn new(plan: Arc<Plan>, precision: Precision) -> Result<Self> {
        let (pattern, narrow) = (&plan.pattern, precision.narrows::<T>());
        let (device, b, n) = (pattern.device(), pattern.block_size(), pattern.shape().0);
        let launcher = |stage| {
            let (name, lone_threads, warps) = match stage {
                Stage::Eliminate => (c"eliminate", LONE_ELIMINATE_THREADS, plan.lower.tasks.len() / 2),
                Stage::Copy => (c"copy_values", 0, plan.lower.slices().max(plan.upper.slices())),
                Stage::Forward => (c"forward", LONE_SWEEP_THREADS, plan.lower.slices()),
                Stage::Backward => (c"backward", LONE_SWEEP_THREADS, plan.upper.slices()),
            };
            let kernel = plan.gpu.kernel(&PROGRAM, &defines::<T>(b, narrow), name)?;
            let resident = if stage == Stage::Copy {
                usize::MAX
            } else {
                kernel.resident_blocks(BLOCK_THREADS)? * BLOCK_THREADS
            };
            Ok(Launcher { kernel, lone_threads, most_threads: resident.min(warps * WARP) })
        };
        let words = if narrow { size_of::<T::Narrow>() } else { size_of::<T>() } / size_of::<u32>();
        let values = |layout: &Layout| Vector::for_overwrite(layout.blocks() * b * b * words, device);
        let mut solved = [Vector::for_overwrite(n, device)?, Vector::for_overwrite(n, device)?];
        solved[0].fill_bytes(PENDING_BYTE)?;
        Ok(Self {
            launchers: STAGES.into_iter().map(launcher).collect::<Result<_>>()?,
            pivots: Vector::for_overwrite(n * b, device)?,
            values: [values(&plan.lower)?, values(&plan.upper)?],
            work: plan.has_coupled_rows.then(|| Vector::for_overwrite(pattern.nnz(), device)).transpose()?,
            fault: Vector::for_overwrite(1, device)?,
            solved,
            plan,
        })
    }

    fn launch_shape(&self, stage: Stage, shapes: Shapes) -> (Kernel, Grid) {
        let launcher = &self.launchers[stage as usize];
        (launcher.kernel, launcher.grid(shapes[stage]))
    }

    fn triangles(&self) -> [TriangleArgument; 2] {
        let b = self.plan.pattern.block_size();
        [
            self.plan.lower.with_values(Address::of(&self.values[0]), b),
            self.plan.upper.with_values(Address::of(&self.values[1]), b),
        ]
    }

    /// The size of one column of all the pivot blocks.
    fn pivot_plane(&self) -> u64 {
        self.plan.pattern.shape().0 as u64
    }

    /// The matrix with these values, which are uploaded if they are on the host.
    fn matrix(&mut self, values: &Vector<T>) -> Result<MatrixArgument> {
        let mut on_gpu = Address::of(values);
        if values.device().gpu().is_none() {
            let work = self
                .work
                .take()
                .map_or_else(|| Vector::for_overwrite(values.len(), self.pivots.device()), Ok)?;
            on_gpu = Address::of(&work);
            self.work.insert(work).copy_from(values)?;
        }
        let [offsets, columns] = self.plan.pattern.arrays().each_ref().map(Address::of);
        let work = self.work.as_ref().map_or(Address::NULL, Address::of);
        Ok(MatrixArgument { offsets, splits: Address::of(&self.plan.splits), columns, values: on_gpu, work })
    }
}

impl<T: Scalar> Engine<T> for Factors<T> {
    fn factor(&mut self, values: &Vector<T>, shapes: Shapes) -> Result<u32> {
        let matrix = self.matrix(values)?;
        self.pivots.fill_bytes(PENDING_BYTE)?;
        self.fault.fill_bytes(u8::MAX)?;
        let Self { plan, pivots, fault, .. } = &*self;
        let ([lower, upper], plane, tasks) =
            (self.triangles(), self.pivot_plane(), plan.lower.tasks.len() as u32 / 2);
        // SAFETY: the plan was made for the matrix's pattern, and every array for the plan.
        unsafe {
            let (kernel, grid) = self.launch_shape(Stage::Eliminate, shapes);
            let stalled = plan.gpu.stall_flag();
            kernel.launch_together(
                grid,
                [
                    &matrix,
                    &lower,
                    &plan.lower.mirrors,
                    &plan.lower.tasks,
                    &tasks,
                    pivots,
                    &plane,
                    fault,
                    &stalled,
                ],
            )?;
            let (kernel, grid) = self.launch_shape(Stage::Copy, shapes);
            if self.plan.kind != Kind::Jacobi {
                kernel.launch(grid, [&matrix, &lower, &Address::NULL, pivots, &plane, fault])?;
                kernel.launch(grid, [&matrix, &upper, &plan.links, pivots, &plane, fault])?;
            }
        }
        let mut code = [0];
        Vector::from(&mut code[..]).copy_from(fault)?;
        Ok(code[0])
    }

    fn apply(&mut self, r: &Vector<T>, z: &mut Vector<T>, shapes: Shapes) -> Result<()> {
        z.as_mut_ptr()?;
        let Self { plan, pivots, solved: [y, w], .. } = &*self;
        let ([lower, upper], plane, stalled) = (self.triangles(), self.pivot_plane(), plan.gpu.stall_flag());
        let (forward, backward) =
            (self.launch_shape(Stage::Forward, shapes), self.launch_shape(Stage::Backward, shapes));
        // SAFETY: every array was made for the plan, and both vectors have the matrix's size.
        unsafe {
            if self.plan.kind == Kind::Jacobi {
                // One level of equal rows keeps its order, so the slots are the rows.
                return forward.0.launch(forward.1, [&lower, pivots, &plane, r, z, &Address::NULL, &stalled]);
            }
            forward.0.launch_together(forward.1, [&lower, pivots, &plane, r, y, w, &stalled])?;
            backward.0.launch_together(backward.1, [&upper, &plan.links, y, w, z, &stalled])
        }
    }

    fn default_shapes(&self) -> Shapes {
        let breadths =
            [self.plan.lower.task_breadth, usize::MAX, self.plan.lower.breadth, self.plan.upper.breadth];
        Shapes(STAGES.map(|stage| {
            let Launcher { lone_threads, most_threads, .. } = self.launchers[stage as usize];
            let threads = |levels: usize| breadths[stage as usize].saturating_mul(levels * WARP);
            let lone = threads(LONE_LEVELS_AHEAD) <= lone_threads;
            most_threads.min(if lone { lone_threads } else { threads(LEVELS_AHEAD) })
        }))
    }

    fn candidates(&self, stage: Stage) -> Vec<usize> {
        let (usual, launcher) = (self.default_shapes()[stage], &self.launchers[stage as usize]);
        let scaled =
            [1, 2, 3, 4, 6, 8, 12, 16, 24, 32].map(|eighths| (usual * eighths / 8).next_multiple_of(WARP));
        let mut candidates: Vec<_> =
            scaled.into_iter().map(|threads| threads.min(launcher.most_threads)).collect();
        if usual <= 16 * launcher.lone_threads {
            candidates.push(launcher.lone_threads);
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Complex32, Complex64, MAX_BLOCK_SIZE, device::cuda::compile_for_every_chip};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let of_size =
            |b| [defines::<f32>(b, false), defines::<f64>(b, false), defines::<f64>(b, true)].map(Vec::from);
        let mut variants: Vec<_> = (1..=MAX_BLOCK_SIZE).flat_map(of_size).collect();
        let complex =
            [defines::<Complex32>(1, false), defines::<Complex64>(3, true), defines::<Complex64>(8, false)];
        variants.extend(complex.map(Vec::from));
        compile_for_every_chip(&PROGRAM, &variants, &["eliminate", "copy_values", "forward", "backward"]);
    }
}
