//! The factorization and the solves on the CPU.

mod front;
mod kernels;
mod narrow;
mod schedule;
mod sweep;
mod wide;

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use faer::traits::ComplexField;
use rayon::prelude::*;

use self::schedule::{Place, Places, Schedule};
use super::{
    Analysis,
    engine::{Engine, Halves, Outcome, sum_of_logarithms},
    entries::Lines,
};
use crate::{
    Complex32, Complex64, Result, Scalar, Vector,
    dense::View,
    device::{
        host,
        threads::{SharedSlice, run_tasks},
    },
    matrix::{indices::invert_permutation, symmetry::first_asymmetry},
    scalar::table_of,
};

/// The right-hand sides that share one pass over the factor.
const WIDTH: usize = 32;

/// Fewer are solved sooner one by one.
const LEAST_WIDTH: usize = 4;

trait Number: Scalar + ComplexField {}

impl<T: Scalar + ComplexField> Number for T {}

type New<T> = fn(&Analysis) -> Result<Box<dyn Engine<T>>>;

static F32: New<f32> = Fronts::boxed;
static F64: New<f64> = Fronts::boxed;
static C32: New<Complex32> = Fronts::boxed;
static C64: New<Complex64> = Fronts::boxed;

pub(super) fn engine<T: Scalar>(analysis: &Analysis) -> Result<Box<dyn Engine<T>>> {
    table_of::<New<T>>(&[&F32, &F64, &C32, &C64])(analysis)
}

/// About the bytes of an engine, and of the analysis's indices, which it reads.
pub(super) fn memory<T: Scalar>(analysis: &Analysis) -> Result<usize> {
    let (supernodes, pattern) = (analysis.fronts(), analysis.pattern());
    let entries = pattern.nnz() / if analysis.reading().is_whole() { 2 } else { 1 };
    let tables = 72 * supernodes.len() + 8 * (supernodes.all_rows().len() + pattern.shape().0 + entries);
    Ok(Plan::new(analysis)?.scalars_len().saturating_mul(size_of::<T>()).saturating_add(tables))
}

struct Plan {
    analysis: Analysis,
    schedule: Schedule,
    /// Of the updates, and of what a solve hands up for each right-hand side.
    updates: Places,
    sums: Places,
    /// The threads that take forests.
    workers: usize,
}

/// The memory in which supernodes leave things for their parents, as one thread sees it.
#[derive(Clone, Copy)]
struct Workspace<'a, T> {
    memory: SharedSlice<'a, T>,
    places: &'a Places,
    /// The scalars in a unit of the places, and the first unit of this thread's stack.
    width: usize,
    stack: usize,
}

impl<'a, T: Scalar> Workspace<'a, T> {
    fn range(self, s: usize, len: usize) -> Range<usize> {
        let start = match self.places.of[s] {
            Place::Stack(offset) => self.stack + offset,
            Place::Shared(offset) => offset,
        };
        start * self.width..(start + len) * self.width
    }

    /// # Safety
    /// Supernode `s` is at work, and has `len` units.
    unsafe fn of(self, s: usize, len: usize) -> &'a mut [T] {
        // SAFETY: by the contract, since the places of all that live at once are disjoint.
        unsafe { self.memory.part(self.range(s, len)) }
    }

    /// # Safety
    /// The parent of `child` is at work, and the child has `len` units.
    unsafe fn read(self, child: usize, len: usize) -> &'a [T] {
        // SAFETY: as above.
        unsafe { self.memory.shared(self.range(child, len)) }
    }
}

impl Plan {
    fn new(analysis: &Analysis) -> Result<Self> {
        let (supernodes, schedule) = (analysis.fronts(), Schedule::new(analysis.fronts())?);
        let (updates, sums) = rayon::join(
            || schedule.places(supernodes, |s| front::update_len(supernodes.rows(s).len())),
            || schedule.places(supernodes, |s| sweep::padded_height(supernodes, s)),
        );
        let workers = rayon::current_num_threads().min(schedule.forests.len());
        Ok(Self { analysis: analysis.clone(), schedule, updates: updates?, sums: sums?, workers })
    }

    /// What a solve needs for each right-hand side: the unknowns, and the sums.
    fn solve_len(&self) -> usize {
        self.analysis.permutation().len() + self.sums.len(self.workers)
    }

    /// With the zeros that a solve reads past the last panel.
    fn panels_len(&self) -> usize {
        self.analysis.fronts().panels_len().saturating_add(narrow::LANES)
    }

    fn scalars_len(&self) -> usize {
        self.panels_len().saturating_add(self.updates.len(self.workers).max(self.solve_len()))
    }

    /// Calls `work` for each forest, with a stack that no other call has meanwhile.
    fn for_each_forest<T: Scalar>(
        &self,
        all: Workspace<T>,
        work: &(dyn Fn(Range<usize>, Workspace<T>) + Sync),
    ) {
        let next = AtomicUsize::new(0);
        run_tasks(self.workers, self.workers, &|worker| {
            let own = Workspace { stack: all.places.stack_of(worker), ..all };
            std::iter::from_fn(|| self.schedule.forests.get(next.fetch_add(1, Relaxed)))
                .for_each(|forest| work(forest.clone(), own));
        });
    }
}

struct Fronts<T> {
    plan: Plan,
    /// The matrix's entries in each column of the factor, by their places in its front.
    columns: Lines,
    /// The panels, and then the workspace.
    scalars: Vec<T>,
    /// For a solve that needs more than that.
    wide_workspace: Vec<T>,
}

impl<T: Number> Fronts<T> {
    fn boxed(analysis: &Analysis) -> Result<Box<dyn Engine<T>>> {
        let (plan, supernodes) = (Plan::new(analysis)?, analysis.fronts());
        let (scalars, numbers) = (host::zeros(plan.scalars_len())?, invert_permutation(&supernodes.order)?);
        let in_lower = |i: usize, j: usize| (numbers[i] >= numbers[j]).then_some((numbers[j], numbers[i]));
        let (mut columns, owners) =
            (Lines::new(analysis.pattern(), analysis.reading(), in_lower)?, supernodes.owners()?);
        columns.change(|j, entries| {
            entries.iter_mut().for_each(|entry| {
                *entry = entry.with_index(supernodes.place_of(owners[j] as usize, entry.index()))
            });
        });
        Ok(Box::new(Self { plan, columns, scalars, wide_workspace: Vec::new() }))
    }
}

impl<T: Number> Engine<T> for Fronts<T> {
    fn factor(&mut self, values: &Vector<T>, shift: f64, threshold: Option<f64>) -> Result<Outcome> {
        let (plan @ Plan { analysis, schedule, .. }, values) = (&self.plan, values.as_slice()?);
        if analysis.reading().is_whole()
            && let Some(position) =
                first_asymmetry(analysis.pattern(), values, analysis.options().tolerance::<T>())
        {
            return Ok(Outcome::Asymmetric(position));
        }
        host::expect_products(analysis.factor_flops())?;
        let (supernodes, progress) = (analysis.fronts(), &analysis.options().progress);
        let (panels, workspace) = self.scalars.split_at_mut(plan.panels_len());
        let workspace =
            Workspace { memory: SharedSlice::new(workspace), places: &plan.updates, width: 1, stack: 0 };
        let elimination = front::Elimination {
            supernodes,
            columns: &self.columns,
            values,
            shift,
            threshold,
            lifted_pivots: AtomicUsize::new(0),
            panels: SharedSlice::new(panels),
        };

        // The fronts after one that fails are skipped. Those before it still run, so that the first failure is always found.
        let (failure, weakest, done) =
            (AtomicUsize::new(usize::MAX), AtomicU64::new(u64::MAX), AtomicU64::new(0));
        let cancellation = std::sync::OnceLock::new();
        let eliminate = |fronts: Range<usize>, workspace: Workspace<T>| {
            let share: f32 = schedule.shares[fronts.clone()].iter().sum();
            let is_wanted = |&s: &usize| {
                supernodes.columns(s).start < failure.load(Relaxed) && cancellation.get().is_none()
            };
            // SAFETY: the schedule runs each front once, after its children.
            let least = fronts.take_while(is_wanted).map(|s| unsafe { elimination.run(s, workspace) });
            let least = least.filter_map(|outcome| {
                outcome.inspect_err(|&column| _ = failure.fetch_min(column, Relaxed)).ok()
            });
            weakest.fetch_min(least.min().unwrap_or(u64::MAX), Relaxed);
            let fraction = done.fetch_add((share * 1e15) as u64, Relaxed) as f64 / 1e15;
            if let Err(error) =
                progress.report("factor", fraction, format_args!("{:.1e} flops", analysis.factor_flops()))
            {
                cancellation.get_or_init(|| error);
            }
        };
        plan.for_each_forest(workspace, &eliminate);
        for level in schedule.crown.iter() {
            level.par_iter().with_max_len(1).for_each(|&s| eliminate(s as usize..s as usize + 1, workspace));
        }
        cancellation.into_inner().map_or(Ok(()), Err)?;
        Ok(match failure.into_inner() {
            usize::MAX => Outcome::factored(weakest.into_inner(), elimination.lifted_pivots.into_inner()),
            column => Outcome::Indefinite(column),
        })
    }

    fn matrix_diagonal(&self, values: &Vector<T>, shift: f64) -> Result<Vec<f64>> {
        let (supernodes, values) = (self.plan.analysis.fronts(), values.as_slice()?);
        let columns = (0..supernodes.len()).flat_map(|s| supernodes.columns(s).enumerate());
        Ok(columns.map(|(index, column)| self.columns.on_diagonal(column, index, values) + shift).collect())
    }

    unsafe fn solve(&mut self, b: View<T>, halves: Halves) -> Result<()> {
        let (plan @ Plan { analysis, schedule, .. }, n) = (&self.plan, b.rows());
        let most = if b.columns() < LEAST_WIDTH { 1 } else { WIDTH.min(b.columns()) };
        let (supernodes, len) = (analysis.fronts(), plan.solve_len() * most);
        let (panels, mut memory) = self.scalars.split_at_mut(plan.panels_len());
        if memory.len() < len {
            if self.wide_workspace.len() < len {
                self.wide_workspace = host::zeros(len)?;
            }
            memory = &mut self.wide_workspace;
        }
        for first in (0..b.columns()).step_by(most) {
            let width = most.min(b.columns() - first);
            let (x, sums) = memory.split_at_mut(n * width);
            let b = b.part(0..n, first..first + width);
            // SAFETY: by the contract.
            unsafe { for_each_unknown(x, b, &supernodes.order, |x, b| *x = *b) };
            let workspace = Workspace { memory: SharedSlice::new(sums), places: &plan.sums, width, stack: 0 };
            let sweep = sweep::Sweep { supernodes, panels, x: SharedSlice::new(x), width };
            // SAFETY: a front goes forward after its children, and backward after its ancestors.
            unsafe {
                if halves != Halves::Backward {
                    plan.for_each_forest(workspace, &|forest, workspace| sweep.forward(forest, workspace));
                    for level in schedule.crown.iter() {
                        level.par_iter().for_each(|&s| sweep.forward(s as usize..s as usize + 1, workspace));
                    }
                }
                if halves != Halves::Forward {
                    for level in schedule.crown.iter().rev() {
                        level.par_iter().for_each(|&s| sweep.backward(s as usize..s as usize + 1, workspace));
                    }
                    plan.for_each_forest(workspace, &|forest, workspace| sweep.backward(forest, workspace));
                }
                for_each_unknown(x, b, &supernodes.order, |x, b| *b = *x);
            }
        }
        Ok(())
    }

    fn panels(&self) -> Result<Vector<'_, T>> {
        Ok(self.scalars[..self.plan.analysis.fronts().panels_len()].into())
    }

    fn log_diagonal(&self) -> Result<f64> {
        let supernodes = self.plan.analysis.fronts();
        let diagonal = |s| self.scalars[supernodes.panel(s)].iter().step_by(supernodes.height(s) + 1);
        Ok(sum_of_logarithms((0..supernodes.len()).flat_map(diagonal).map(|entry| entry.widen().re)))
    }
}

/// Pairs `x`, which is stored by rows in the order of elimination, with the caller's `b`.
///
/// # Safety
/// `b` is on the host, and may be written.
unsafe fn for_each_unknown<T: Scalar>(
    x: &mut [T],
    b: View<T>,
    order: &[u32],
    visit: impl Fn(&mut T, &mut T) + Sync,
) {
    // Within a few rows, the columns go one by one: rows that are eliminated together often share a cache line of `b`.
    const ROWS: usize = 128;
    let width = b.columns();
    x.par_chunks_mut(ROWS * width).zip(order.par_chunks(ROWS)).with_min_len(32).for_each(|(x, rows)| {
        for c in 0..width {
            for (x, &row) in x.chunks_exact_mut(width).zip(rows) {
                // SAFETY: by the contract, and each row comes once.
                visit(&mut x[c], unsafe { &mut *b.at(0, row as usize, c) });
            }
        }
    });
}
