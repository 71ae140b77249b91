//! Making a [`Plan`] on the GPU. The host sees only the counts that it needs to allocate.

use std::{ffi::CStr, mem};

use bytemuck::{Pod, Zeroable};

use super::plan::{Layout, Plan, depth};
use crate::{
    Pattern, Result, Vector,
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
    },
    ilu::{Kind, SEARCHED},
    matrix::check_entry_count,
};

static PROGRAM: Program = Program {
    name: "ilu-analysis",
    files: &[
        include_str!("../../device/cuda/waiting.cuh"),
        include_str!("plan.cuh"),
        include_str!("analysis.cu"),
    ],
};

const THREADS: usize = 256;

/// The slots that one warp cuts into slices. No slice crosses into the next stretch.
const STRETCH: usize = 1024;

/// At most one of this many blocks in a slice is padding.
const PADDING_SHARE: usize = 8;

/// The blocks on a multiprocessor that find each triangle's levels. More would only wait.
const LEVEL_BLOCKS: usize = 2;

const DEFINES: [Define; 5] = [
    Define::Int("LEVEL_BLOCKS", LEVEL_BLOCKS),
    Define::Int("THREADS", THREADS),
    Define::Int("STRETCH", STRETCH),
    Define::Int("PADDING_SHARE", PADDING_SHARE),
    Define::Int("SEARCHED", SEARCHED),
];

// These four are as in `analysis.cu`.

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rows {
    offsets: Address,
    columns: Address,
    splits: Address,
    len: u32,
    has_triangles: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Survey {
    tickets: [u32; 2],
    levels: [u32; 2],
    longest: [u32; 2],
    has_coupled_rows: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slots {
    rows: Address,
    levels: Address,
    classes: Address,
    len: u32,
    groups: u32,
    depth: u32,
    is_upper: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    slices: u64,
    tasks: u64,
    blocks: u64,
}

/// A pattern with its coupled rows and its levels.
struct Surveyed<'a> {
    gpu: &'static Gpu,
    pattern: &'a Pattern,
    rows: Rows,
    splits: Indices,
    /// The highest bit for each coupled row.
    marks: Indices,
    /// Each row's level in `L`, and then in `U`.
    levels: Indices,
    survey: Survey,
}

/// A triangle's rows by level, and within a level by rank.
struct Order {
    is_upper: bool,
    rows: Indices,
    /// The level of each.
    levels: Indices,
}

impl Plan {
    pub(in crate::ilu) fn new(pattern: &Pattern, kind: Kind, gpu: &'static Gpu) -> Result<Self> {
        let surveyed = Surveyed::new(pattern, kind, gpu)?;
        let (lower, lower_slots) = surveyed.layout(surveyed.order(false)?)?;
        let upper_order = surveyed.order(true)?;
        let links = gpu.gather(&lower_slots, &upper_order.rows)?;
        let (upper, _) = surveyed.layout(upper_order)?;
        // Another thread may use the plan on another stream.
        gpu.synchronize()?;
        let (splits, has_coupled_rows) = (surveyed.splits, surveyed.survey.has_coupled_rows != 0);
        let levels = surveyed.survey.levels.iter().map(|&count| count as usize).sum();
        Ok(Self {
            gpu,
            pattern: pattern.clone(),
            kind,
            lower,
            upper,
            links,
            splits,
            has_coupled_rows,
            levels,
        })
    }
}

fn kernel(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &DEFINES, name)
}

impl<'a> Surveyed<'a> {
    fn new(pattern: &'a Pattern, kind: Kind, gpu: &'static Gpu) -> Result<Self> {
        let (n, device) = (pattern.block_rows(), pattern.device());
        let (splits, marks) = (Indices::for_overwrite(n, device)?, Indices::zeros(n, device)?);
        let (mut levels, survey) =
            (Indices::for_overwrite(2 * n, device)?, Indices::zeros(size_of::<Survey>() / 4, device)?);
        levels.fill_bytes(u8::MAX)?;
        let [offsets, columns] = pattern.arrays().each_ref().map(Address::of);
        let has_triangles = (kind != Kind::Jacobi).into();
        let rows = Rows { offsets, columns, splits: Address::of(&splits), len: n as u32, has_triangles };
        let by_ticket = Grid {
            blocks: 2 * n.div_ceil(THREADS).min(LEVEL_BLOCKS * gpu.multiprocessors),
            threads: THREADS,
        };
        // SAFETY: the pattern is square and valid, and each array has an element for each row, or two.
        unsafe {
            kernel(gpu, c"split_rows")?.launch(Grid::one_each(n, THREADS), [&rows])?;
            if kind == Kind::Ilu0 {
                let (changed, by_entry) =
                    (Indices::zeros(n, device)?, Grid::one_each(pattern.blocks(), THREADS));
                kernel(gpu, c"mark_changed")?.launch(by_entry, [&rows, &changed])?;
                kernel(gpu, c"mark_coupled")?.launch(by_entry, [&rows, &changed, &marks, &survey])?;
            }
            kernel(gpu, c"find_levels")?.launch(by_ticket, [&rows, &levels, &survey, &gpu.stall_flag()])?;
        }
        let survey = *bytemuck::from_bytes(bytemuck::cast_slice(&survey.into_vec()?));
        Ok(Self { gpu, pattern, rows, splits, marks, levels, survey })
    }

    fn indices(&self, len: usize) -> Result<Indices> {
        Indices::for_overwrite(len, self.pattern.device())
    }

    fn by_row(&self) -> Grid {
        Grid::one_each(self.pattern.block_rows(), THREADS)
    }

    fn order(&self, is_upper: bool) -> Result<Order> {
        let (Self { gpu, rows, marks, survey, .. }, side, n) =
            (self, usize::from(is_upper), self.marks.len());
        let (mut ranks, longest) = (self.indices(n)?, survey.longest[side]);
        // SAFETY: each array has an element for each row.
        unsafe {
            kernel(gpu, c"rank_rows")?
                .launch(self.by_row(), [rows, &u32::from(is_upper), marks, &longest, &ranks])
        }?;
        let ranked = gpu.sort(&mut ranks, None, 2 * (longest as usize + 1))?;
        let mut levels = gpu.gather(&self.levels.slice(side * n..(side + 1) * n)?, &ranked)?;
        let rows = gpu.sort(&mut levels, Some(ranked), survey.levels[side] as usize)?;
        Ok(Order { is_upper, rows, levels })
    }

    /// A triangle's layout, and each row's slot in it.
    fn layout(&self, Order { is_upper, rows, levels }: Order) -> Result<(Layout, Indices)> {
        let (gpu, device, n, b) =
            (self.gpu, self.pattern.device(), self.marks.len(), self.pattern.block_size());
        let (classes, slot_of_row) = (self.indices(n)?, self.indices(n)?);
        let slots = Slots {
            rows: Address::of(&rows),
            levels: Address::of(&levels),
            classes: Address::of(&classes),
            len: n as u32,
            groups: (WARP / b) as u32,
            depth: depth(b) as u32,
            is_upper: is_upper.into(),
        };
        let by_stretch = Grid { blocks: n / STRETCH + 1, threads: WARP };
        let mut of_stretch =
            Vector::<u64>::for_overwrite(by_stretch.blocks * size_of::<Counts>() / 8, device)?;
        let of_level = Indices::zeros(2 * self.survey.levels[usize::from(is_upper)] as usize, device)?;
        // SAFETY: the rows are a permutation, and there are counts for each stretch and each level.
        unsafe {
            kernel(gpu, c"place_rows")?
                .launch(self.by_row(), [&self.rows, &slots, &self.marks, &slot_of_row])?;
            kernel(gpu, c"count_slices")?.launch(by_stretch, [&slots, &of_stretch, &of_level])?;
        }
        let (mut counts, of_level) = (of_stretch.to_vec()?, of_level.into_vec()?);
        let all = accumulate(bytemuck::cast_slice_mut(&mut counts));
        check_entry_count(all.blocks as usize)?;
        of_stretch.copy_from(&counts.into())?;

        let if_lower = |len: u64| self.indices(if is_upper { 0 } else { len as usize });
        let (starts, tasks) = (self.indices(2 * (all.slices as usize + 1))?, if_lower(2 * all.tasks)?);
        let (sources, mirrors) = (self.indices(all.blocks as usize)?, if_lower(all.blocks)?);
        let (by_block, slices) = (Grid::one_each(sources.len(), THREADS), all.slices as u32);
        // SAFETY: the slices are cut as they were counted.
        unsafe {
            kernel(gpu, c"write_slices")?.launch(by_stretch, [&slots, &of_stretch, &starts, &tasks])?;
            kernel(gpu, c"link_blocks")?
                .launch(by_block, [&self.rows, &slots, &starts, &slices, &slot_of_row, &sources, &mirrors])?;
        }
        let [breadth, task_breadth] = [0, 1].map(|which| breadth(of_level.iter().skip(which).step_by(2)));
        Ok((Layout { starts, rows, sources, mirrors, tasks, breadth, task_breadth }, slot_of_row))
    }
}

/// Replaces each stretch's counts by those before it, and returns those of all.
fn accumulate(stretches: &mut [Counts]) -> Counts {
    stretches.iter_mut().fold(Counts::zeroed(), |before, counts| {
        let Counts { slices, tasks, blocks } = mem::replace(counts, before);
        Counts { slices: before.slices + slices, tasks: before.tasks + tasks, blocks: before.blocks + blocks }
    })
}

/// The size of the level that a typical item is in.
fn breadth<'a>(sizes: impl Iterator<Item = &'a u32> + Clone) -> usize {
    let sum_of_powers = |power| sizes.clone().map(|&size| (size as usize).pow(power)).sum::<usize>();
    sum_of_powers(2).div_ceil(sum_of_powers(1).max(1))
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    let kernels = ["mark_coupled", "find_levels", "count_slices", "write_slices", "link_blocks"];
    crate::device::cuda::compile_for_every_chip(&PROGRAM, &[DEFINES.to_vec()], &kernels);
}
