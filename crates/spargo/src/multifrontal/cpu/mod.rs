//! The walks over the fronts on the CPU: the factorization, the solves and the selected inversion.

mod block;
mod front;
mod inverse;
mod narrow;
mod schedule;
mod sweep;
mod wide;
mod workspace;

use std::{
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use faer::traits::ComplexField;
use rayon::prelude::*;

pub(crate) use self::{
    block::{Block, Target, with_scratch},
    front::{Kernel, Panels, TILE_ROWS, for_each_piece},
};
use self::{
    schedule::{Schedule, Stage},
    workspace::{Layout, Workspace},
};
use super::{Form, Inversion, Inverted, Shape, Substitutions, Supernodes, Symbolic, entries::Lines};
use crate::{
    Error, Progress, Result, Scalar,
    dense::View,
    device::{
        host, parallel,
        threads::{SharedSlice, run_tasks},
    },
    matrix::{indices::invert_permutation, symmetry::Symmetry},
    scalar::scaled,
};

/// The right-hand sides that share one pass over the factor.
const WIDTH: usize = 32;

/// Fewer are solved sooner one by one.
const LEAST_WIDTH: usize = 4;

pub(crate) trait Number: Scalar + ComplexField {}

impl<T: Scalar + ComplexField> Number for T {}

/// About the bytes of triangular [`Fronts`] for a matrix with so many entries in one triangle, and of the analysis's indices, which it reads.
pub(crate) fn memory<T: Scalar>(symbolic: &Arc<Symbolic>, entries: usize) -> Result<usize> {
    let supernodes = &symbolic.supernodes;
    let tables = 72 * supernodes.len() + 8 * (supernodes.all_rows().len() + supernodes.order.len() + entries);
    Ok(Plan::new(symbolic, Shape::Triangle)?
        .scalars_len()
        .saturating_mul(size_of::<T>())
        .saturating_add(tables))
}

/// What is to be done with a run of fronts, and the workspace for it.
type Work<'a, T> = &'a (dyn Fn(Range<usize>, Workspace<T>) + Sync);

struct Plan {
    symbolic: Arc<Symbolic>,
    shape: Shape,
    schedule: Schedule,
    /// Of the updates, and of what a solve hands up for each right-hand side.
    updates: Layout,
    sums: Layout,
    /// The threads that take subtrees.
    workers: usize,
}

impl Plan {
    fn new(symbolic: &Arc<Symbolic>, shape: Shape) -> Result<Self> {
        let supernodes = &symbolic.supernodes;
        let update_len = |s| shape.triangles() * front::update_len(supernodes.rows(s).len());
        let schedule = Schedule::new(supernodes)?;
        let (updates, sums) = rayon::join(
            || Layout::new(supernodes, &schedule, update_len),
            || Layout::new(supernodes, &schedule, |s| sweep::padded_height(supernodes, s)),
        );
        let most_runs = schedule.stages.iter().map(|stage| stage.subtrees.len()).max().unwrap_or(0);
        let workers = rayon::current_num_threads().min(most_runs);
        Ok(Self { symbolic: symbolic.clone(), shape, schedule, updates: updates?, sums: sums?, workers })
    }

    /// What a solve needs for each right-hand side: the unknowns, and the sums.
    fn solve_len(&self) -> usize {
        self.symbolic.supernodes.order.len() + self.sums.len(self.workers)
    }

    /// One triangle's panels, with the zeros that a solve reads past the last.
    fn triangle_len(&self) -> usize {
        self.symbolic.supernodes.panels_len().saturating_add(narrow::LANES)
    }

    fn panels_len(&self) -> usize {
        self.triangle_len().saturating_mul(self.shape.triangles())
    }

    fn scalars_len(&self) -> usize {
        self.panels_len().saturating_add(self.updates.len(self.workers).max(self.solve_len()))
    }

    /// Calls `work` for all fronts, each after its children.
    fn upward<T: Scalar>(&self, workspace: Workspace<T>, work: Work<T>) {
        for stage in &self.schedule.stages {
            self.for_each_subtree(stage, workspace, work);
            stage.levels.clone().for_each(|level| self.for_each_in_level(level, workspace, work));
        }
    }

    /// Calls `work` for all fronts, each after its parent.
    fn downward<T: Scalar>(&self, workspace: Workspace<T>, work: Work<T>) {
        for stage in self.schedule.stages.iter().rev() {
            stage.levels.clone().rev().for_each(|level| self.for_each_in_level(level, workspace, work));
            self.for_each_subtree(stage, workspace, work);
        }
    }

    /// Each call gets a stack that no other has meanwhile.
    fn for_each_subtree<T: Scalar>(&self, stage: &Stage, all: Workspace<T>, work: Work<T>) {
        let next = AtomicUsize::new(0);
        run_tasks(self.workers, self.workers, &|worker| {
            std::iter::from_fn(|| stage.subtrees.get(next.fetch_add(1, Relaxed)))
                .for_each(|run| work(run.clone(), all.of_worker(worker)));
        });
    }

    fn for_each_in_level<T: Scalar>(&self, level: usize, workspace: Workspace<T>, work: Work<T>) {
        let fronts = self.schedule.top.level(level).par_iter().with_max_len(1);
        fronts.for_each(|&s| work(s as usize..s as usize + 1, workspace));
    }
}

/// Lines that are columns of the factor, with each entry's index changed from a row's number to its position in the front.
fn in_fronts(supernodes: &Supernodes, of_numbers: impl FnOnce(&[u32]) -> Result<Lines>) -> Result<Lines> {
    let (mut columns, owners) = (of_numbers(&invert_permutation(&supernodes.order)?)?, supernodes.owners()?);
    columns.change(|line, entries| {
        let s = owners[line % owners.len()] as usize;
        for entry in entries {
            *entry = entry.with_index(supernodes.position_of(s, entry.index()));
        }
    });
    Ok(columns)
}

/// Reports the progress of a walk over the fronts, and keeps the error that ends it.
struct Watch<'a> {
    schedule: &'a Schedule,
    progress: &'a Progress,
    task: &'static str,
    flops: f64,
    /// The fraction of the work, times 10¹⁵.
    done: AtomicU64,
    error: OnceLock<Error>,
}

impl<'a> Watch<'a> {
    fn new(schedule: &'a Schedule, progress: &'a Progress, task: &'static str, flops: f64) -> Result<Self> {
        host::expect_products(flops)?;
        Ok(Self { schedule, progress, task, flops, done: AtomicU64::new(0), error: OnceLock::new() })
    }

    fn goes_on(&self) -> bool {
        self.error.get().is_none()
    }

    fn note(&self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| _ = self.error.set(error));
    }

    fn count(&self, fronts: Range<usize>) {
        let own: f32 = self.schedule.fractions[fronts].iter().sum();
        let fraction = self.done.fetch_add((own * 1e15) as u64, Relaxed) as f64 / 1e15;
        self.note(self.progress.report(self.task, fraction, format_args!("{:.1e} flops", self.flops)));
    }

    fn end(self) -> Result<()> {
        self.error.into_inner().map_or(Ok(()), Err)
    }
}

/// The memory of a factor, and the plan for its work.
pub(crate) struct Fronts<T> {
    plan: Plan,
    /// The matrix's entries in each column of the factor, by their rows in its front.
    columns: Lines,
    /// The same for all that the pattern stores, once an inversion has asked for those.
    stored: Option<Lines>,
    /// The panels, and then the workspace.
    scalars: Vec<T>,
    /// For a solve that needs more than that.
    wide_workspace: Vec<T>,
}

impl<T: Number> Fronts<T> {
    /// A factor that does not fit is refused before any of it is touched.
    ///
    /// `lower` gives the columns of each of the matrix's triangles in the order of elimination, from each row's number in that.
    pub fn new(
        symbolic: &Arc<Symbolic>,
        shape: Shape,
        lower: impl FnOnce(&[u32]) -> Result<Lines>,
    ) -> Result<Self> {
        let (plan, supernodes) = (Plan::new(symbolic, shape)?, &symbolic.supernodes);
        let scalars = host::zeros(plan.scalars_len())?;
        let columns = in_fronts(supernodes, lower)?;
        Ok(Self { plan, columns, stored: None, scalars, wide_workspace: Vec::new() })
    }

    pub fn supernodes(&self) -> &Supernodes {
        &self.plan.symbolic.supernodes
    }

    /// The matrix's entries in each column of the factor, by their rows in its front.
    pub fn columns(&self) -> &Lines {
        &self.columns
    }

    /// A triangle of each supernode's front in its own columns, by columns, one after the other.
    pub fn panels(&self, triangle: usize) -> &[T] {
        &self.scalars[triangle * self.plan.triangle_len()..][..self.supernodes().panels_len()]
    }

    /// Those of the first triangle.
    pub fn panels_mut(&mut self) -> &mut [T] {
        &mut self.scalars[..self.plan.symbolic.supernodes.panels_len()]
    }

    /// Eliminates every front, or returns the first column for which the kernel finds no sound pivot.
    /// The kernel is made from the [`supernodes`](Self::supernodes) and the [`columns`](Self::columns).
    pub fn factor<'a, K: Kernel<T>>(
        &'a mut self,
        progress: &Progress,
        kernel: impl FnOnce(&'a Supernodes, &'a Lines) -> K,
    ) -> Result<Option<usize>> {
        let plan @ Plan { symbolic, schedule, .. } = &self.plan;
        assert!(plan.shape == K::SHAPE);
        let watch = Watch::new(schedule, progress, "factor", symbolic.flops * K::SHAPE.triangles() as f64)?;
        let supernodes = &symbolic.supernodes;
        let (panels, memory) = self.scalars.split_at_mut(plan.panels_len());
        let (panels, kernel) = (SharedSlice::new(panels), &kernel(supernodes, &self.columns));
        let elimination = front::Elimination {
            supernodes,
            columns: &self.columns,
            panels,
            panels_len: plan.triangle_len(),
            kernel,
        };

        // The fronts after one that fails are skipped. Those before it still run, so that the first failure is always found.
        let failure = AtomicUsize::new(usize::MAX);
        plan.upward(Workspace::new(memory, &plan.updates, 1), &|fronts, workspace| {
            let is_wanted =
                |&s: &usize| supernodes.columns(s).start < failure.load(Relaxed) && watch.goes_on();
            for s in fronts.clone().take_while(is_wanted) {
                // SAFETY: the schedule runs each front once, after its children.
                if let Err(column) = unsafe { elimination.run(s, workspace) } {
                    failure.fetch_min(column, Relaxed);
                }
            }
            watch.count(fronts);
        });
        watch.end()?;
        Ok(Some(failure.into_inner()).filter(|&column| column != usize::MAX))
    }

    /// Inverts a triangular factor within its fronts. The first call with a pattern makes a table, which is kept.
    pub fn invert(&mut self, inversion: Inversion<T>, progress: &Progress) -> Result<Inverted<T>> {
        let Inversion { form, seed, pattern, is_transposed } = inversion;
        let plan @ Plan { symbolic, schedule, .. } = &self.plan;
        let (supernodes, watch) =
            (&symbolic.supernodes, Watch::new(schedule, progress, "invert", 2.0 * symbolic.flops)?);
        if let (Some(pattern), None) = (pattern, &self.stored) {
            self.stored = Some(in_fronts(supernodes, |numbers| Lines::folded(pattern, numbers))?);
        }
        let mut diagonal = host::zeros(supernodes.order.len())?;
        let mut entries = host::zeros(pattern.map_or(0, |pattern| pattern.nnz()))?;
        let (panels, memory) = self.scalars.split_at_mut(plan.panels_len());
        let inverter = inverse::Inverter {
            supernodes,
            panels,
            scales_and_signs: match form.scales_and_signs() {
                Some([scales, signs]) => Some([scales.as_slice()?, signs.as_slice()?]),
                None => None,
            },
            symmetry: if form.is_hermitian() { Symmetry::Hermitian } else { Symmetry::Symmetric },
            seed,
            wanted: pattern.and(self.stored.as_ref()),
            is_transposed,
            diagonal: SharedSlice::new(&mut diagonal),
            entries: SharedSlice::new(&mut entries),
        };

        // This is the factorization's walk backwards, so the updates that are alive at once are the same.
        plan.downward(Workspace::new(memory, &plan.updates, 1), &|fronts, workspace| {
            let mut room = Vec::new();
            for s in fronts.clone().rev().take_while(|_| watch.goes_on()) {
                // SAFETY: the schedule runs each front once, after its parent and before its children.
                watch.note(unsafe { inverter.run(s, workspace, &mut room) });
            }
            watch.count(fronts);
        });
        watch.end().map(|()| Inverted { diagonal: diagonal.into(), entries: entries.into() })
    }

    /// # Safety
    /// `b` is on the host, has the factor's rows, and may be written.
    pub unsafe fn solve(&mut self, b: View<T>, form: Form, substitutions: Substitutions) -> Result<()> {
        let (plan, n) = (&self.plan, b.rows());
        let most = if b.columns() < LEAST_WIDTH { 1 } else { WIDTH.min(b.columns()) };
        let (supernodes, len) = (&plan.symbolic.supernodes, plan.solve_len() * most);
        let (panels, mut memory) = self.scalars.split_at_mut(plan.panels_len());
        if memory.len() < len {
            if self.wide_workspace.len() < len {
                self.wide_workspace = host::zeros(len)?;
            }
            memory = &mut self.wide_workspace;
        }
        let (scales, signs, is_transposed) = match form {
            Form::Triangular | Form::Paired { .. } => (None, None, false),
            Form::Signed { scales, signs, is_hermitian } => {
                (Some(scales.as_slice()?), Some(signs.as_slice()?), !is_hermitian)
            }
        };
        let scale = |value: T, row: usize| scales.map_or(value, |scales| scaled(value, scales[row]));
        // Cᵀ x = y is Cᴴ conj(x) = conj(y), so the backward solve itself need not know of a transpose.
        let turn = |value: T| if is_transposed { Scalar::conj(value) } else { value };
        let (goes_forward, goes_backward) =
            (substitutions != Substitutions::Backward, substitutions != Substitutions::Forward);

        let is_inverted = form.is_inverted();
        let [forward, backward] = form.triangles().map(|triangle| &panels[triangle * plan.triangle_len()..]);

        for first in (0..b.columns()).step_by(most) {
            let width = most.min(b.columns() - first);
            let (x, sums) = memory.split_at_mut(n * width);
            let (b, workspace) =
                (b.part(0..n, first..first + width), Workspace::new(sums, &plan.sums, width));
            // SAFETY: `b` is the caller's to write. A front goes forward after its children, and backward after its ancestors.
            unsafe {
                for_each_unknown(x, b, &supernodes.order, |x, b, row| {
                    *x = if goes_forward { scale(*b, row) } else { *b }
                });
                if goes_forward {
                    let sweep = sweep::Sweep {
                        supernodes,
                        panels: forward,
                        x: SharedSlice::new(x),
                        width,
                        is_inverted,
                    };
                    plan.upward(workspace, &|fronts, workspace| sweep.forward(fronts, workspace));
                }
                if let Some(signs) = signs.filter(|_| goes_backward) {
                    parallel::for_each_chunk(&mut x[..signs.len() * width], width, 1 << 14, |i, row| {
                        row.iter_mut().for_each(|x| *x = turn(scaled(*x, signs[i])))
                    });
                }
                if goes_backward {
                    let sweep = sweep::Sweep {
                        supernodes,
                        panels: backward,
                        x: SharedSlice::new(x),
                        width,
                        is_inverted,
                    };
                    plan.downward(workspace, &|fronts, workspace| sweep.backward(fronts, workspace));
                }
                for_each_unknown(x, b, &supernodes.order, |x, b, row| {
                    *b = if goes_backward { scale(turn(*x), row) } else { *x }
                });
            }
        }
        Ok(())
    }
}

/// Pairs `x`, which is stored by rows in the order of elimination, with the caller's `b`, and gives the row of that.
///
/// # Safety
/// `b` is on the host, and may be written.
unsafe fn for_each_unknown<T: Scalar>(
    x: &mut [T],
    b: View<T>,
    order: &[u32],
    visit: impl Fn(&mut T, &mut T, usize) + Sync,
) {
    // Within a few rows, the columns go one by one: rows that are eliminated together often share a cache line of `b`.
    const ROWS: usize = 128;
    let width = b.columns();
    parallel::for_each_chunk(&mut x[..order.len() * width], ROWS * width, 32, |k, x| {
        let rows = &order[k * ROWS..];
        for c in 0..width {
            for (x, &row) in x.chunks_exact_mut(width).zip(rows) {
                // SAFETY: `b` may be written, and each row comes once.
                visit(&mut x[c], unsafe { &mut *b.at(0, row as usize, c) }, row as usize);
            }
        }
    });
}
