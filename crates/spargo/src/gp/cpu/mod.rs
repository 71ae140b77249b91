//! Gaussian processes on the CPU.

mod batch;

use std::array;

use rayon::prelude::*;

use self::batch::{Batch, ZERO};
use super::engine::{Blocks, Correlation, Engine, GROUP, Lists, Sums, Triangle};
use crate::{
    Progress, Result, Vector,
    dense::lanes::{LANES, Lanes},
    device::{
        host,
        threads::{SharedSlice, map_ranges},
    },
    simd::vectorised,
};

/// A pass has at most this many tasks, each with sums of its own. So the order of its additions does not depend on the threads.
const MOST_TASKS: usize = 512;

/// A task has at least this many entries in its blocks.
const LEAST_ENTRIES: usize = 1 << 17;

pub(super) struct Cpu;

fn reader(lists: &Lists) -> Result<impl Fn(usize) -> std::ops::Range<usize> + Sync> {
    let offsets = lists.offsets.as_slice()?;
    Ok(move |k: usize| offsets[k] as usize..offsets[k + 1] as usize)
}

/// Regresses every `stride`-th block, and calls `finish` with each batch, its blocks, and what its task has from `start`. Returns those of all tasks.
fn for_each_batch<R: Send>(
    (blocks, correlation): (&Blocks, &Correlation),
    sums: Sums,
    stride: usize,
    progress: &Progress,
    start: impl Fn() -> R + Sync,
    finish: impl Fn(&mut Batch, &[&[u32]], &mut R) + Sync,
) -> Result<Vec<R>> {
    let (range, sites, points) =
        (reader(&blocks.lists)?, blocks.lists.sites.as_slice()?, blocks.points.as_slice()?);
    let (len, slots) = (blocks.lists.len().div_ceil(stride), blocks.lists.longest);
    let per_task =
        len.div_ceil(MOST_TASKS).max(LEAST_ENTRIES.div_ceil(slots * slots)).next_multiple_of(LANES);
    let tally = progress.tally("regressing", len);
    let task = |first: usize| {
        let (mut batch, mut result) = (Batch::new(correlation, slots, sums)?, start());
        let end = len.min(first + per_task);
        for first in (first..end).step_by(LANES) {
            // Idle lanes repeat the last block.
            let lists: [_; LANES] =
                array::from_fn(|lane| &sites[range((first + lane).min(end - 1) * stride)]);
            vectorised(
                #[inline(always)]
                || batch.regress(lists, points),
            );
            finish(&mut batch, &lists[..LANES.min(end - first)], &mut result);
        }
        tally.add(end - first).map(|()| result)
    };
    (0..len).into_par_iter().step_by(per_task).map(task).collect()
}

impl Engine for Cpu {
    fn sums(
        &self,
        blocks: &Blocks,
        correlation: &Correlation,
        sums: Sums,
        stride: usize,
        progress: &Progress,
    ) -> Result<Vec<f64>> {
        host::expect_to_need(MOST_TASKS.min(blocks.lists.len()) * sums.len() * size_of_val(&ZERO))?;
        let data = blocks.data.as_slice()?;
        let add_terms = |batch: &mut Batch, lists: &[&[u32]], totals: &mut Vec<_>| {
            let counts = Lanes(array::from_fn(|lane| f64::from(lane < lists.len())));
            vectorised(
                #[inline(always)]
                || batch.add_terms(data, sums, counts, totals),
            );
        };
        let of_tasks = for_each_batch(
            (blocks, correlation),
            sums,
            stride,
            progress,
            || vec![ZERO; sums.len()],
            add_terms,
        )?;
        Ok((0..sums.len())
            .map(|k| of_tasks.iter().map(|totals| totals[k].0.iter().sum::<f64>()).sum())
            .collect())
    }

    fn regress(
        &self,
        blocks: &Blocks,
        correlation: &Correlation,
        triangle: &Triangle,
        progress: &Progress,
    ) -> Result<[Vector<'static, f64>; 2]> {
        let (offsets, values) = (triangle.offsets.as_slice()?, blocks.data.as_slice()?);
        let (mut entries, mut shifts) =
            (host::zeros(triangle.columns.len())?, host::zeros(blocks.lists.len())?);
        let (all_entries, all_shifts) = (SharedSlice::new(&mut entries), SharedSlice::new(&mut shifts));
        let store = |batch: &mut Batch, lists: &[&[u32]], _: &mut ()| {
            for (lane, list) in lists.iter().enumerate() {
                let row = (list[list.len() - 1] - correlation.first_new) as usize;
                // SAFETY: each row has one block, and the rows' ranges are disjoint.
                let own = unsafe { all_entries.part(offsets[row] as usize..offsets[row + 1] as usize) };
                let weights = &batch.vectors[batch.size - list.len()..batch.size];
                let (of_observed, of_new) = weights.split_at(list.len() - own.len());
                own.iter_mut().zip(of_new).for_each(|(entry, weight)| *entry = weight.0[lane]);
                let terms = of_observed
                    .iter()
                    .zip(*list)
                    .map(|(weight, &site)| weight.0[lane] * values[site as usize]);
                // SAFETY: as above.
                unsafe { all_shifts.write(row, -terms.sum::<f64>()) };
            }
        };
        for_each_batch((blocks, correlation), Sums { parameters: 0, columns: 0 }, 1, progress, || (), store)?;
        Ok([entries.into(), shifts.into()])
    }

    fn variances(
        &self,
        triangle: &Triangle,
        entries: &Vector<f64>,
        members: &[u32],
        ancestors: &Lists,
    ) -> Result<Vec<f64>> {
        /// So many members are solved for at a time, so that their unknowns stay in the core's cache.
        const WIDTH: usize = GROUP / 2;
        let (offsets, columns, entries) =
            (triangle.offsets.as_slice()?, triangle.columns.as_slice()?, entries.as_slice()?);
        let (range, sites) = (reader(ancestors)?, ancestors.sites.as_slice()?);
        let workspace =
            || Ok((host::zeros::<u32>(offsets.len())?, host::zeros::<[f64; WIDTH]>(ancestors.longest)?));
        let solve = |(slots, unknowns): &mut (Vec<u32>, Vec<[f64; WIDTH]>), first: usize| {
            let (rows, mut squares) = (&sites[range(first / GROUP)], [0.0; WIDTH]);
            rows.iter().zip(0..).for_each(|(&row, slot)| slots[row as usize] = slot);
            for (k, &member) in members[first..].iter().take(WIDTH).enumerate() {
                unknowns[slots[member as usize] as usize][k] = 1.0;
            }
            // Back substitution with Uᵀ, which leaves the workspace zero.
            vectorised(
                #[inline(always)]
                || {
                    for (slot, &row) in rows.iter().enumerate().rev() {
                        let mut solved = std::mem::replace(&mut unknowns[slot], [0.0; WIDTH]);
                        if solved == [0.0; WIDTH] {
                            continue;
                        }
                        let diagonal = offsets[row as usize + 1] as usize - 1;
                        for k in 0..WIDTH {
                            solved[k] /= entries[diagonal];
                            squares[k] += solved[k] * solved[k];
                        }
                        for position in offsets[row as usize] as usize..diagonal {
                            let (entry, rest) = (
                                entries[position],
                                &mut unknowns[slots[columns[position] as usize] as usize],
                            );
                            for k in 0..WIDTH {
                                rest[k] -= entry * solved[k];
                            }
                        }
                    }
                },
            );
            squares
        };
        // Each range takes the runs of members that start in it.
        let of_ranges = map_ranges(members.len(), workspace, |workspace, range| {
            let firsts = (range.start.next_multiple_of(WIDTH)..range.end).step_by(WIDTH);
            Ok(Vec::from_iter(firsts.flat_map(|first| solve(workspace, first))))
        })?;
        Ok(of_ranges.into_iter().flatten().take(members.len()).collect())
    }
}
