//! Launching a [selected inversion](crate::multifrontal::inverse): two kernels for each level of the tree, from the root down.

use std::{ffi::CStr, ops::Range};

use bytemuck::{Pod, Zeroable};

use super::{
    FRONTS, Fronts, THREADS, WAITING,
    plan::{Level, Task, Thick},
    upload,
};
use crate::{
    Device, Result, Scalar, Vector,
    dense::{Raw, tiled},
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Program, WARP},
    },
    matrix::symmetry,
    multifrontal::{Form, Inversion, Inverted, Supernodes},
    scalar::sealed::Scalar as _,
};

const HEADER: &str = include_str!("inverse.cuh");

static THIN: Program = Program {
    name: "inverse-thin",
    files: &[FRONTS, symmetry::HEADER, HEADER, include_str!("inverse_thin.cu")],
};
static THICK: Program = Program {
    name: "inverse-thick",
    files: &[WAITING, FRONTS, tiled::HEADERS, HEADER, include_str!("inverse_thick.cu")],
};

/// A panel's tiles go in bands of so many rows, whose rows of `Z` then stay in the L2 cache.
const BAND: usize = 16;

/// A tile should not start before the one that it waits for is nearly done. So fronts take turns, in groups whose tiles of one turn
/// have sums of about this many terms in all.
const TURN_TERMS: usize = 100_000;

/// `Inversion` in inverse.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    panels: Address,
    relative: Address,
    scales: Address,
    signs: Address,
    seed: [Raw; 2],
}

const _: () = assert!(size_of::<Arguments>() == 128);

fn defines<T: Scalar>(chip: u32, form: Form, is_seeded: bool) -> Vec<Define> {
    let own = [
        Define::Type("Real", T::Real::CUDA),
        Define::Int("SIGNED", form.is_inverted().into()),
        Define::Int("HERMITIAN", form.is_hermitian().into()),
        Define::Int("SEEDED", is_seeded.into()),
    ];
    // As for one dense matrix, fewer blocks on more registers are faster.
    [&tiled::defines::<T>(chip, false, false)[..], &own].concat()
}

fn thin_defines<T: Scalar>(chip: u32, form: Form, is_seeded: bool) -> Vec<Define> {
    [defines::<T>(chip, form, is_seeded), vec![Define::Int("THREADS", THREADS)]].concat()
}

/// What an inversion needs beside the tables of the factorization.
pub(super) struct Tables {
    relative: Indices,
    tasks: Indices,
    /// Each level's part of the tasks.
    launches: Vec<Range<usize>>,
}

impl Tables {
    fn new(supernodes: &Supernodes, levels: &[Level], side: usize, device: &Device) -> Result<Self> {
        let (mut tasks, mut launches) = (Vec::new(), Vec::new());
        for level in levels {
            let start = tasks.len();
            schedule(&level.thick, side, &mut tasks);
            launches.push(start..tasks.len());
        }
        Ok(Self {
            relative: upload(supernodes.all_relative(), device)?,
            tasks: upload(&tasks, device)?,
            launches,
        })
    }
}

/// Appends the tiles of some fronts' panels. Within a band, a turn is an antidiagonal, whose tiles need only those further right or below.
fn schedule(fronts: &[Thick], side: usize, tasks: &mut Vec<Task>) {
    let (mut group, mut terms) = (Vec::new(), 0);
    for (k, &Thick { front, pivots, all }) in fronts.iter().enumerate() {
        for (i, j) in (0..pivots).flat_map(|j| (j..all).map(move |i| (i, j))) {
            let (up, left) = (all - 1 - i, pivots - 1 - j);
            let turn = (up / BAND, up + left);
            group.push((turn, Task { front, i: i as u16, j: j as u16 }));
        }
        terms += pivots.min(BAND) * all * side;
        if terms >= TURN_TERMS || k + 1 == fronts.len() {
            group.sort_by_key(|&(turn, _)| turn);
            tasks.extend(group.drain(..).map(|(_, task)| task));
            terms = 0;
        }
    }
}

impl<T: Scalar> Fronts<T> {
    /// Inverts a triangular factor within its fronts. The first call makes tables, which are kept. This does not wait.
    pub fn invert(&mut self, inversion: Inversion<T>) -> Result<Inverted<T>> {
        let Inversion { form, seed, pattern, is_transposed } = inversion;
        let (gpu, chip, device): (&Gpu, _, _) = (self.gpu, self.gpu.acts_as_chip, &Device::from(self.gpu));
        let (supernodes, tree, numbering) = (&self.symbolic.supernodes, &self.tree, &self.numbering);
        let (n, len) = (supernodes.order.len(), pattern.map_or(0, |pattern| pattern.nnz()));
        let panels = Vector::<T>::for_overwrite(supernodes.panels_len(), device)?;
        let (diagonal, entries) = (Vector::for_overwrite(n, device)?, Vector::for_overwrite(len, device)?);
        let tables = match &mut self.inversion {
            Some(tables) => tables,
            none => none.insert(Tables::new(supernodes, &self.levels, tiled::side::<T>(chip), device)?),
        };
        let [scales, signs] =
            form.scales_and_signs().map_or([Address::NULL; 2], |both| both.map(Address::of));
        let arguments = Arguments {
            panels: Address::of(&panels),
            relative: Address::of(&tables.relative),
            scales,
            signs,
            seed: seed.map_or(Zeroable::zeroed(), |seed| seed.map(|view| view.raw)),
        };
        let kernel = |name: &CStr| gpu.kernel(&THIN, &thin_defines::<T>(chip, form, seed.is_some()), name);
        let thick = gpu.kernel(&THICK, &defines::<T>(chip, form, seed.is_some()), c"invert_thick")?;
        let (thin, thick) =
            (kernel(c"invert_thin")?, thick.with_shared_bytes(tiled::shared_bytes::<T>(chip))?);

        // 1. Invert the squares on the diagonal.
        let grid = Grid::one_each(n, THREADS);
        // SAFETY: the two sets of panels have one layout.
        unsafe { kernel(c"invert_squares")?.launch(grid, [tree, numbering, &(n as u32), &arguments]) }?;

        // 2. Go down the tree.
        self.counters.fill_bytes(0)?;
        let finished = Address::of(&self.counters);
        for (level, (Level { thin: fronts, .. }, tasks)) in
            self.levels.iter().zip(&tables.launches).enumerate().rev()
        {
            let listed = Address::of(&tables.tasks).add::<Task>(tasks.start);
            let board = tiled::Board::new(gpu, finished.add::<u32>(self.slabs + level));
            let grid = tiled::grid::<T>(gpu, true, tasks.len());
            // SAFETY: the parents are in earlier launches, and each tile is listed after those that it waits for.
            unsafe {
                thick.launch(grid, [tree, &listed, &(tasks.len() as u32), &board, &finished, &arguments])
            }?;
            let listed = Address::of(&self.thin).add::<u32>(fronts.start);
            let grid = Grid::one_each(WARP * fronts.len(), THREADS);
            // SAFETY: the parents are in earlier launches.
            unsafe { thin.launch(grid, [tree, &listed, &(fronts.len() as u32), &arguments]) }?;
        }

        // 3. Pick the entries.
        let wanted = pattern.map_or(Zeroable::zeroed(), |pattern| symmetry::Matrix::new(pattern, &entries));
        // SAFETY: each entry of the factored pattern has a position in the panels.
        unsafe {
            kernel(c"collect")?.launch(
                Grid::one_each(n.max(len), THREADS),
                [
                    tree,
                    numbering,
                    &(n as u32),
                    &arguments,
                    &wanted,
                    &len,
                    &u32::from(is_transposed),
                    &diagonal,
                    &entries,
                ],
            )
        }?;
        Ok(Inverted { diagonal, entries })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{CHIPS, compile_for, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let none = &Vector::from(Vec::new());
        let signed = |is_hermitian| Form::Signed { scales: none, signs: none, is_hermitian };
        // Each type is compiled in two of the forms.
        let forms = [
            (Form::Triangular, false),
            (Form::Triangular, true),
            (signed(true), false),
            (signed(false), false),
        ];
        for (chip, (k, (form, is_seeded))) in
            CHIPS.into_iter().flat_map(|chip| forms.into_iter().enumerate().map(move |it| (chip, it)))
        {
            let types = |all: [Vec<Define>; 4]| [all[k].clone(), all[3 - k].clone()];
            let kernels = ["invert_squares", "invert_thin", "collect"];
            compile_for(chip, &THIN, &types(each_type!(thin_defines(chip, form, is_seeded))), &kernels);
            compile_for(chip, &THICK, &types(each_type!(defines(chip, form, is_seeded))), &["invert_thick"]);
        }
    }
}
