//! The order in which the CPU's threads take a triangle's rows.
//!
//! Level sets of single rows would scatter every access to the vectors. So consecutive rows first form
//! runs, which one thread takes in order, and the runs get the levels. On a grid, a run is a strip of a plane.

use std::{
    hint,
    ops::Range,
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Release},
    },
    thread,
};

use rayon::prelude::*;

use crate::{
    Result,
    device::{
        host,
        threads::{SharedSlice, run_tasks},
    },
    ilu::cpu::structure::{Structure, Triangle},
    matrix::Rows,
    matrix::indices::{group_by_key, invert_permutation},
};

/// The values in a task: about ten microseconds of work, against a fraction of one to hand it over.
const TASK_VALUES: usize = 8192;

/// The cost of handing a task over, in values.
const HANDOVER_VALUES: usize = 512;

/// A triangle of fewer values is swept before a second thread would be awake.
const THREADED_VALUES: usize = 100_000;

pub(super) struct Schedule {
    /// The row in each slot. The factor is stored, and swept, slot after slot.
    pub rows: Vec<u32>,
    /// Each row's slot.
    slots: Vec<u32>,
    /// For each slot, the rows that it needs, in ascending order.
    pub blocks: Rows,
    /// Where each task's slots start, and then the end.
    bounds: Vec<u32>,
    /// For each task, the earlier ones that it needs.
    needs: Vec<Box<[u32]>>,
    pub useful_threads: usize,
}

/// Consecutive steps of a serial sweep, which need only each other and runs of lower levels.
struct Run {
    steps: Range<usize>,
    level: u32,
    values: usize,
}

/// Cuts the sweep where a row would raise its run's level, where it could start a lower one, and at full tasks.
fn runs(structure: &Structure, triangle: Triangle) -> Result<Vec<Run>> {
    let (n, area) = (structure.rows().len(), structure.pattern.block_size().pow(2));
    let (mut runs, mut level_of) = (Vec::new(), host::zeros::<u32>(n)?);
    let mut run = Run { steps: 0..0, level: 0, values: 0 };
    for step in 0..n {
        let row = triangle.row_at(step, n);
        let columns = structure.columns(triangle, row);
        let (mut level, mut continues) = (0, false);
        for &k in columns {
            match triangle.row_at(k as usize, n) >= run.steps.start {
                true => continues = true,
                false => level = level.max(level_of[k as usize] + 1),
            }
        }
        if level > run.level || (level < run.level && !continues) || run.values >= TASK_VALUES {
            let level = if continues { level.max(run.level + 1) } else { level };
            runs.push(std::mem::replace(&mut run, Run { steps: step..step, level, values: 0 }));
        }
        (level_of[row], run.steps.end) = (run.level, step + 1);
        run.values += (columns.len() + 1) * area;
    }
    runs.push(run);
    Ok(runs)
}

/// Joins each level's runs into tasks. Returns the steps in that order, the tasks' bounds, and the
/// speed-up that unlimited threads would give.
fn tasks(runs: &[Run]) -> Result<(Vec<u32>, Vec<u32>, f64)> {
    let by_level = group_by_key(&runs.iter().map(|run| run.level).collect::<Vec<_>>())?;
    let (mut steps, mut bounds, mut critical) = (Vec::new(), vec![0], 0);
    for level in 0..by_level.len() {
        let (mut open, mut largest) = (0, 0);
        for run in by_level.row(level).iter().map(|&run| &runs[run as usize]) {
            if open > 0 && open + run.values > TASK_VALUES {
                bounds.push(steps.len() as u32);
                open = 0;
            }
            steps.extend(run.steps.start as u32..run.steps.end as u32);
            open += run.values;
            largest = largest.max(open);
        }
        bounds.push(steps.len() as u32);
        critical += largest + HANDOVER_VALUES;
    }
    let total: usize = runs.iter().map(|run| run.values).sum();
    Ok((steps, bounds, if total < THREADED_VALUES { 1.0 } else { total as f64 / critical as f64 }))
}

impl Schedule {
    pub fn new(structure: &Structure, triangle: Triangle) -> Result<Self> {
        let n = structure.rows().len();
        let (mut rows, mut bounds, speed_up) = tasks(&runs(structure, triangle)?)?;
        if speed_up < 1.25 {
            (rows, bounds) = ((0..n as u32).collect(), vec![0, n as u32]);
        }
        rows.iter_mut().for_each(|step| *step = triangle.row_at(*step as usize, n) as u32);
        let slots = invert_permutation(&rows)?;

        let columns = |slot: usize| structure.columns(triangle, rows[slot] as usize);
        let mut blocks = Rows::with_lengths(n, n, |slot| columns(slot).len())?;
        let shared = SharedSlice::new(&mut blocks.columns);
        blocks.offsets.par_windows(2).enumerate().for_each(|(slot, ends)| {
            // SAFETY: the slots' ranges are disjoint.
            unsafe { shared.part(ends[0] as usize..ends[1] as usize) }.copy_from_slice(columns(slot));
        });
        let needs = bounds.par_windows(2).map(|task| {
            let sources = &blocks.columns
                [blocks.offsets[task[0] as usize] as usize..blocks.offsets[task[1] as usize] as usize];
            tasks_holding(sources.iter().map(|&k| slots[k as usize]).filter(|&slot| slot < task[0]), &bounds)
        });
        Ok(Self {
            needs: needs.collect(),
            useful_threads: speed_up.ceil().max(1.0) as usize,
            rows,
            slots,
            blocks,
            bounds,
        })
    }

    pub fn tasks(&self) -> usize {
        self.needs.len()
    }

    /// Where a row's blocks are stored.
    #[inline]
    pub fn stored(&self, row: usize) -> Range<usize> {
        self.blocks.range(self.slots[row] as usize)
    }

    /// Calls `work` on each task's slots, once it has returned for all the slots that those need.
    pub fn run(&self, threads: usize, done: &mut [AtomicBool], work: &(dyn Fn(Range<usize>) + Sync)) {
        if threads.min(rayon::current_num_threads()) == 1 {
            return work(0..self.rows.len());
        }
        done.iter_mut().for_each(|flag| *flag.get_mut() = false);
        run_tasks(self.tasks(), threads, &|task| {
            self.needs[task].iter().for_each(|&earlier| wait_for(&done[earlier as usize]));
            work(self.bounds[task] as usize..self.bounds[task + 1] as usize);
            done[task].store(true, Release);
        });
    }
}

/// The distinct tasks that hold these slots.
fn tasks_holding(slots: impl Iterator<Item = u32>, bounds: &[u32]) -> Box<[u32]> {
    let (mut tasks, mut latest) = (Vec::new(), 0..0);
    for slot in slots {
        if !latest.contains(&slot) {
            let task = bounds.partition_point(|&bound| bound <= slot) - 1;
            latest = bounds[task]..bounds[task + 1];
            tasks.push(task as u32);
        }
    }
    tasks.sort_unstable();
    tasks.dedup();
    tasks.into()
}

/// Spins for about a task's time, and then lets other threads run, in case the awaited one has no core.
fn wait_for(flag: &AtomicBool) {
    let mut spins = 0..500;
    while !flag.load(Acquire) {
        if spins.next().is_some() { hint::spin_loop() } else { thread::yield_now() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ilu::cpu::structure::awkward_structures;

    #[test]
    fn a_row_follows_or_awaits_each_row_that_it_needs() {
        let mut threaded = 0;
        for structure in awkward_structures() {
            for triangle in [Triangle::Lower, Triangle::Upper] {
                let schedule = Schedule::new(&structure, triangle).unwrap();
                let task_of = |slot: u32| schedule.bounds.partition_point(|&bound| bound <= slot) - 1;
                threaded += usize::from(schedule.tasks() > 1);
                for (row, &slot) in schedule.slots.iter().enumerate() {
                    assert_eq!(schedule.rows[slot as usize] as usize, row);
                    assert_eq!(schedule.blocks.row(slot as usize), structure.columns(triangle, row));
                    for source in structure.columns(triangle, row).iter().map(|&k| schedule.slots[k as usize])
                    {
                        let (task, needed) = (task_of(slot), task_of(source));
                        assert!(
                            source < slot
                                && (needed == task || schedule.needs[task].contains(&(needed as u32)))
                        );
                    }
                }
            }
        }
        assert!(threaded >= 4, "only {threaded} schedules have several tasks");
    }
}
