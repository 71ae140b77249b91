//! The factorization on a GPU, in two launches for each level of the tree, and each triangular solve in one.

mod plan;

use std::{ffi::CStr, ops::Range};

use bytemuck::{Pod, Zeroable};

use self::plan::{Layout, Plan, Task};
use super::{
    Analysis,
    engine::{Engine, Halves, Outcome, sum_of_logarithms},
    refinement::Refinement,
};
use crate::{
    Device, Pattern, Result, Scalar, Vector,
    dense::{View, pivots::Lifting, tiled},
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, PENDING_BYTE, Program, WARP},
    },
    matrix::{indices::invert_permutation, symmetry},
    scalar::sealed::{Real as _, Scalar as _},
};

const WAITING: &str = include_str!("../../device/cuda/waiting.cuh");
const VIEW: &str = include_str!("../../dense/cuda/view.cuh");
const FRONTS: &str = include_str!("fronts.cuh");

static VALUES: Program =
    Program { name: "values", files: &[VIEW, symmetry::HEADER, FRONTS, include_str!("values.cu")] };
static THIN: Program = Program { name: "thin", files: &[VIEW, FRONTS, include_str!("thin.cu")] };
static THICK: Program =
    Program { name: "thick", files: &[WAITING, VIEW, tiled::HEADERS, FRONTS, include_str!("thick.cu")] };
static SOLVE: Program =
    Program { name: "supernodal", files: &[WAITING, VIEW, FRONTS, include_str!("solve.cu")] };

const THREADS: usize = 128;

/// The real right-hand sides that share one pass over the factor.
const WIDTH: usize = 8;

fn defines<T: Scalar>(width: usize) -> [Define; 4] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Real", T::Real::CUDA),
        Define::Int("THREADS", THREADS),
        Define::Int("WIDTH", width),
    ]
}

fn thin_defines<T: Scalar>(lifts: bool) -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Int("THREADS", THREADS), Define::Int("LIFTS", lifts.into())]
}

fn width<T: Scalar>() -> usize {
    WIDTH / (1 + usize::from(T::IS_COMPLEX))
}

fn threads(count: usize) -> Grid {
    Grid { blocks: count.div_ceil(THREADS), threads: THREADS }
}

/// `Tree` in fronts.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tree {
    fronts: Address,
    slabs: Address,
    links: Address,
    rows: Address,
    order: Address,
    panels: Address,
    updates: Address,
}

/// `Exchange` in solve.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Exchange {
    start: Address,
    len: u64,
}

struct Fronts<T: Scalar> {
    gpu: &'static Gpu,
    analysis: Analysis,
    pattern: Pattern,
    tree: Tree,
    /// What the tree points to.
    _tables: [Indices; 5],
    numbers: Indices,
    owners: Indices,
    pivot_slabs: Indices,
    thin: Indices,
    tasks: Indices,
    launches: Vec<[Range<usize>; 2]>,
    slabs: usize,
    /// The panels, and then the updates, whose place the solves use too.
    scalars: Vector<'static, T>,
    /// For a solve that needs more than that.
    wide_exchange: Option<Vector<'static, T>>,
    /// A count for each slab, then one of the lifted pivots, and then a ticket for each level.
    counters: Indices,
    /// Those of the matrix and of the factor.
    diagonal: Vector<'static, T::Real>,
    roots: Vector<'static, T::Real>,
    findings: Vector<'static, u64>,
}

/// The scalars that a solve exchanges for each right-hand side: the unknowns twice, and the fronts' rows.
fn exchange_len(analysis: &Analysis) -> usize {
    2 * analysis.permutation().len() + analysis.fronts().all_rows().len()
}

fn scalars_len(analysis: &Analysis, layout: &Layout) -> usize {
    analysis.fronts().panels_len().saturating_add(layout.len.max(exchange_len(analysis)))
}

/// About the bytes of an engine. A front has some 160 of tables.
pub(super) fn memory<T: Scalar>(analysis: &Analysis) -> Result<usize> {
    let (supernodes, n) = (analysis.fronts(), analysis.permutation().len());
    let tables =
        160 * supernodes.len() + 4 * supernodes.all_rows().len() + (12 + 2 * size_of::<T::Real>()) * n;
    Ok(scalars_len(analysis, &Layout::new(supernodes)?).saturating_mul(size_of::<T>()).saturating_add(tables))
}

pub(super) fn engine<T: Scalar>(analysis: &Analysis, gpu: &'static Gpu) -> Result<Box<dyn Engine<T>>> {
    fn upload<Record: Pod>(table: &[Record], device: &Device) -> Result<Indices> {
        Vector::from(bytemuck::cast_slice(table)).to(device)
    }
    let (supernodes, device) = (analysis.fronts(), &Device::from(gpu));
    let layout = Layout::new(supernodes)?;
    let scalars = Vector::for_overwrite(scalars_len(analysis, &layout), device)?;
    let plan = Plan::new(supernodes, &layout, tiled::side::<T>(gpu.acts_as_chip))?;
    let tables = [
        upload(&plan.fronts, device)?,
        upload(&plan.slabs, device)?,
        upload(&plan.links, device)?,
        upload(supernodes.all_rows(), device)?,
        upload(&supernodes.order, device)?,
    ];
    let ([fronts, slabs, links, rows, order], panels) =
        (tables.each_ref().map(Address::of), Address::of(&scalars));
    Ok(Box::new(Fronts {
        gpu,
        analysis: analysis.clone(),
        pattern: analysis.pattern().to(device)?,
        tree: Tree {
            fronts,
            slabs,
            links,
            rows,
            order,
            panels,
            updates: panels.add::<T>(supernodes.panels_len()),
        },
        _tables: tables,
        numbers: upload(&invert_permutation(&supernodes.order)?, device)?,
        owners: upload(&plan.owners, device)?,
        pivot_slabs: upload(&plan.pivot_slabs, device)?,
        thin: upload(&plan.thin, device)?,
        tasks: upload(&plan.tasks, device)?,
        slabs: plan.slabs.len() - 1,
        counters: Vector::for_overwrite(plan.slabs.len() + plan.launches.len(), device)?,
        launches: plan.launches,
        scalars,
        wide_exchange: None,
        diagonal: Vector::for_overwrite(supernodes.order.len(), device)?,
        roots: Vector::for_overwrite(supernodes.order.len(), device)?,
        findings: Vector::for_overwrite(3, device)?,
    }))
}

impl<T: Scalar> Fronts<T> {
    /// # Safety
    /// The panels hold the matrix, and the counters are zero.
    unsafe fn eliminate(&self, threshold: Option<f64>) -> Result<()> {
        let (gpu, finished) = (self.gpu, Address::of(&self.counters));
        let (lifts, lifting) =
            (threshold.is_some(), Lifting::new(threshold, finished.add::<u32>(self.slabs)));
        let thin = (!self.thin.is_empty())
            .then(|| gpu.kernel(&THIN, &thin_defines::<T>(lifts), c"eliminate"))
            .transpose()?;
        let thick = tiled::kernel::<T>(gpu, &THICK, c"eliminate", true, lifts)?;
        for (level, [fronts, tasks]) in self.launches.iter().enumerate() {
            let (listed, tiles) = (
                Address::of(&self.thin).add::<u32>(fronts.start),
                Address::of(&self.tasks).add::<Task>(tasks.start),
            );
            let (grid, board) = (
                tiled::grid::<T>(gpu, true, tasks.len()),
                tiled::Board::new(gpu, finished.add::<u32>(self.slabs + 1 + level)),
            );
            // SAFETY: by the contract and the plan.
            unsafe {
                thin.iter().try_for_each(|thin| {
                    thin.launch(
                        threads(WARP * fronts.len()),
                        [&self.tree, &listed, &(fronts.len() as u32), &lifting],
                    )
                })?;
                thick
                    .launch(grid, [&self.tree, &tiles, &(tasks.len() as u32), &board, &finished, &lifting])?;
            }
        }
        Ok(())
    }

    /// A kernel of the solves, and as many warps as can run at once.
    fn sweep(&self, name: &CStr, width: usize, tasks: usize) -> Result<(Kernel, Grid)> {
        let kernel = self.gpu.kernel(&SOLVE, &defines::<T>(width), name)?;
        Ok((kernel, Grid { blocks: tasks.min(kernel.resident_blocks(WARP)?), threads: WARP }))
    }

    /// Room for so many scalars, which are all pending.
    fn exchange(&mut self, len: usize) -> Result<Address> {
        let (panels, device) = (self.analysis.fronts().panels_len(), self.gpu.into());
        let mut room = match &mut self.wide_exchange {
            _ if panels + len <= self.scalars.len() => self.scalars.slice_mut(panels..panels + len)?,
            Some(wide) => wide.view_mut(),
            none => none.insert(Vector::for_overwrite(len, &device)?).view_mut(),
        };
        room.fill_bytes(PENDING_BYTE).map(|()| Address::of(&room))
    }
}

impl<T: Scalar> Engine<T> for Fronts<T> {
    fn factor(&mut self, values: &Vector<T>, shift: f64, threshold: Option<f64>) -> Result<Outcome> {
        self.scalars.slice_mut(0..self.analysis.fronts().panels_len())?.fill_bytes(0)?;
        self.counters.fill_bytes(0)?;
        self.findings.fill_bytes(0xff)?;
        let Self { tree, pattern, numbers, owners, diagonal, roots, findings, .. } = &*self;
        let (a, n) = (symmetry::Matrix::new(pattern, values), diagonal.len());
        let [shift, tolerance] = [shift, self.analysis.options().tolerance::<T>()].map(T::Real::from_f64);
        let (kernel, reading) =
            (|name| self.gpu.kernel(&VALUES, &defines::<T>(1), name), self.analysis.reading());
        // SAFETY: the arrays have the lengths that the plan and the pattern give them.
        unsafe {
            kernel(c"scatter")?.launch(
                threads(n.max(values.len())),
                [tree, &a, &reading, numbers, owners, &shift, &tolerance, diagonal, findings],
            )?;
            self.eliminate(threshold)?;
            kernel(c"inspect")?.launch(threads(n), [tree, owners, &(n as u32), diagonal, roots, findings])?;
        }
        let mut found = [0; 3];
        Vector::from(&mut found[..]).copy_from(findings)?;
        let count = || self.counters.slice(self.slabs..self.slabs + 1)?.to_vec();
        let lifted_pivots = if threshold.is_some() { count()?[0] as usize } else { 0 };
        Ok(match found {
            [u64::MAX, u64::MAX, least] => Outcome::factored(least, lifted_pivots),
            [u64::MAX, column, _] => Outcome::Indefinite(column as usize),
            [position, ..] => Outcome::Asymmetric(position as usize),
        })
    }

    fn matrix_diagonal(&self, _: &Vector<T>, _: f64) -> Result<Vec<f64>> {
        Ok(self.diagonal.to_vec()?.into_iter().map(T::Real::to_f64).collect())
    }

    unsafe fn solve(&mut self, b: View<T>, halves: Halves) -> Result<()> {
        let (n, len) = (b.rows(), exchange_len(&self.analysis));
        let width = if b.columns() == 1 { 1 } else { width::<T>() };
        let (forward, forward_grid) = self.sweep(c"forward", width, self.slabs)?;
        let (backward, backward_grid) = self.sweep(c"backward", width, self.pivot_slabs.len())?;
        for first in (0..b.columns()).step_by(width) {
            let (b, start) =
                (b.part(0..n, first..b.columns().min(first + width)).raw, self.exchange(width * len)?);
            let exchange = |skipped| Exchange { start: start.add::<T::Real>(skipped), len: len as u64 };
            let (tree, listed, stalled) = (&self.tree, &self.pivot_slabs, self.gpu.stall_flag());
            // SAFETY: by the contract and the plan. The backward solve has the first n numbers of each part of the exchange.
            unsafe {
                if halves != Halves::Backward {
                    forward.launch_together(
                        forward_grid,
                        [tree, &(self.slabs as u32), &b, &exchange(n), &stalled],
                    )?;
                }
                if halves != Halves::Forward {
                    backward.launch_together(
                        backward_grid,
                        [tree, listed, &(listed.len() as u32), &b, &exchange(0), &stalled],
                    )?;
                }
            }
        }
        Ok(())
    }

    fn panels(&self) -> Result<Vector<'_, T>> {
        self.scalars.slice(0..self.analysis.fronts().panels_len())
    }

    fn log_diagonal(&self) -> Result<f64> {
        Ok(sum_of_logarithms(self.roots.to_vec()?.into_iter().map(T::Real::to_f64)))
    }
}

/// One step of refinement, in which `solve` turns the residuals `r` into corrections.
///
/// # Safety
/// The views are equally shaped and on this GPU, and `x` and `r` may be written.
pub(super) unsafe fn refine<T: Scalar>(
    gpu: &'static Gpu,
    a: &Refinement<T>,
    views: [View<T>; 3],
    solve: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (grid, [x, b, r]) = (threads(views[0].rows() * views[0].columns()), views.map(|view| view.raw));
    let (kernel, shift) = (|name| gpu.kernel(&VALUES, &defines::<T>(1), name), T::Real::from_f64(a.shift));
    // SAFETY: by the contract.
    unsafe {
        kernel(c"residual")?.launch(grid, [&a.offsets, &a.entries, &a.values, &shift, &x, &b, &r])?;
        solve()?;
        kernel(c"correct")?.launch(grid, [&x, &r])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{CHIPS, compile_for, compile_for_every_chip, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        fn wide<T: Scalar>() -> [Define; 4] {
            defines::<T>(width::<T>())
        }
        let narrow = each_type!(defines(1));
        compile_for_every_chip(&VALUES, &narrow, &["scatter", "inspect", "residual", "correct"]);
        compile_for_every_chip(&THIN, &each_type!(thin_defines(false)), &["eliminate"]);
        compile_for_every_chip(&THIN, &each_type!(thin_defines(true))[1..3], &["eliminate"]);
        compile_for_every_chip(&SOLVE, [narrow, each_type!(wide())].as_flattened(), &["forward", "backward"]);
        for chip in CHIPS {
            compile_for(chip, &THICK, &each_type!(tiled::defines(chip, true, false)), &["eliminate"]);
            compile_for(chip, &THICK, &each_type!(tiled::defines(chip, true, true))[1..3], &["eliminate"]);
        }
    }
}
