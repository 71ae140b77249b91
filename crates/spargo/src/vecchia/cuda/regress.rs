//! The kernels that sum blocks: one launch for each class of columns.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::{
    ARRAYS,
    arguments::{ColumnArrays, SampleArrays, sample_types},
};
use crate::{
    Result, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
    vecchia::{
        blocks::Blocks,
        columns::{Columns, SHORT, TINY},
        engine::Numbers,
        regression::{
            CLAMPED, CONSTANT_SPREAD, COPY, COPY_SHARE, DETERMINED_SPREAD, LEAST_PIVOT, LOST_SHARE,
            NOT_FINITE, Rule, SINGULAR, ZERO_SPREAD,
        },
        samples::Anomalies,
    },
};

const HEADERS: &str = concat!(
    include_str!("../../device/cuda/mma.cuh"),
    include_str!("products.cuh"),
    include_str!("regression.cuh")
);
const KERNELS: &str = include_str!("regress.cu");

static BY_ROWS: Program =
    Program { name: "vecchia-rows", files: &[ARRAYS, HEADERS, include_str!("rows.cuh"), KERNELS] };
static BY_PANELS: Program =
    Program { name: "vecchia-panels", files: &[ARRAYS, HEADERS, include_str!("panels.cuh"), KERNELS] };

/// The most scratch memory for long columns, unless each multiprocessor's one block needs more.
const SCRATCH_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ClassArrays {
    members: Address,
    scratch: Address,
    count: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RuleArrays {
    lambda: f64,
    lost_share: f64,
    least_pivot: f64,
    copy_share: f64,
    samples: f64,
    root_of_samples: f64,
    spreads: [f64; 3],
    squares: Address,
    bounds: [Address; 2],
    steps: [u32; 2],
}

/// How the kernels are built for a class.
struct Shape {
    slots: usize,
    threads: usize,
    /// The thread blocks on a multiprocessor: as many as leave a warp registers for its sums.
    resident: usize,
    steps_ahead: usize,
}

impl Shape {
    fn new(slots: usize) -> Self {
        let (threads, resident, steps_ahead) = match slots {
            ..=16 => (128, 8, 2),
            17..=24 => (128, 5, 2),
            25..=32 => (128, 4, 2),
            33..=48 => (64, 6, 1),
            49..=64 => (64, 4, 1),
            65..=128 => (64, 6, 1),
            _ => (128, 3, 1),
        };
        Self { slots, threads, resident, steps_ahead }
    }

    fn program(&self) -> &'static Program {
        if self.slots <= TINY { &BY_ROWS } else { &BY_PANELS }
    }

    fn defines(&self, types: [Define; 2], has_gaps: bool, chip: u32) -> Vec<Define> {
        let numbers = [
            ("CHIP", chip as usize),
            ("SLOTS", self.slots),
            ("SHORT", SHORT),
            ("THREADS", self.threads),
            ("RESIDENT", self.resident),
            ("STEPS_AHEAD", self.steps_ahead),
            ("SINGULAR", SINGULAR),
            ("CLAMPED", CLAMPED),
            ("NOT_FINITE", NOT_FINITE),
            ("COPY", COPY),
            ("GAPS", has_gaps.into()),
        ];
        types.into_iter().chain(numbers.map(|(name, value)| Define::Int(name, value))).collect()
    }

    /// A block's triangle of tiles.
    fn entries(&self) -> usize {
        let tiles = self.slots.div_ceil(8);
        32 * tiles * (tiles + 1)
    }
}

fn for_each_class(
    gpu: &'static Gpu,
    x: &Anomalies,
    columns: &Columns,
    name: &CStr,
    launch: impl Fn(Kernel, Grid, ClassArrays) -> Result<()>,
) -> Result<()> {
    columns.classes.iter().try_for_each(|class| {
        let (shape, count) = (Shape::new(class.slots), class.members.len());
        let kernel = gpu.kernel(
            shape.program(),
            &shape.defines(sample_types(x.samples), x.samples.mask().is_some(), gpu.acts_as_chip),
            name,
        )?;
        let (bytes, warps) = (shape.entries() * size_of::<f64>(), shape.threads / WARP);
        let (kernel, blocks, scratch) = match class.slots {
            ..=SHORT => (kernel.with_shared_bytes(warps * bytes)?, count.div_ceil(warps), 0),
            _ => {
                let each = (SCRATCH_BYTES / bytes / gpu.multiprocessors).clamp(1, shape.resident);
                let blocks = count.min(each * gpu.multiprocessors);
                (kernel, blocks, blocks * shape.entries())
            }
        };
        let scratch = Vector::<f64>::for_overwrite(scratch, columns.device())?;
        let arrays = ClassArrays {
            members: Address::of(&class.members),
            scratch: Address::of(&scratch),
            count: count as u64,
        };
        launch(kernel, Grid { blocks, threads: shape.threads }, arrays)
    })
}

pub(super) fn regress(
    gpu: &'static Gpu,
    x: &Anomalies,
    columns: &Columns,
    rule: &Rule,
    [weights, outcomes]: [&mut Numbers; 2],
) -> Result<()> {
    let rule = RuleArrays {
        lambda: rule.lambda,
        lost_share: LOST_SHARE,
        least_pivot: LEAST_PIVOT,
        copy_share: COPY_SHARE,
        samples: x.training() as f64,
        root_of_samples: (x.training() as f64).sqrt(),
        spreads: [DETERMINED_SPREAD, CONSTANT_SPREAD, ZERO_SPREAD],
        squares: rule.squares.map_or(Address::NULL, Address::of),
        bounds: rule.bounds.each_ref().map(Address::of),
        steps: rule.bounds.each_ref().map(|bounds| u32::from(bounds.len() > 1)),
    };
    let (samples, arrays) = (SampleArrays::of(x), ColumnArrays::of(columns));
    for_each_class(gpu, x, columns, c"regress", |kernel, grid, class| {
        // SAFETY: the columns' sites have samples and bounds, none is longer than its class, and the results fit them.
        unsafe { kernel.launch(grid, [&samples, &arrays, &class, &rule, &*weights, &*outcomes]) }
    })
}

pub(super) fn store_blocks(gpu: &'static Gpu, x: &Anomalies, lambda: f64, blocks: &mut Blocks) -> Result<()> {
    let (samples, arrays) = (SampleArrays::of(x), ColumnArrays::of(&blocks.columns));
    for_each_class(gpu, x, &blocks.columns, c"store_blocks", |kernel, grid, class| {
        // SAFETY: as above, and each block has room from its start.
        unsafe { kernel.launch(grid, [&samples, &arrays, &class, &lambda, &blocks.starts, &blocks.values]) }
    })
}

#[test]
#[ignore = "needs NVRTC"]
fn every_class_compiles() {
    use super::arguments::types;
    use crate::device::cuda::{CHIPS, compile_for};
    let classes = (4..=TINY).step_by(4).chain([40, 48, 56, 64, 128, 1024]).map(Shape::new);
    let variants = [(types::<f32>(), false), (types::<f64>(), false), (types::<f64>(), true)];
    for (shape, (types, has_gaps)) in classes.zip(variants.into_iter().cycle()) {
        for chip in CHIPS {
            compile_for(
                chip,
                shape.program(),
                &[shape.defines(types, has_gaps, chip)],
                &["regress", "store_blocks"],
            );
        }
    }
}
