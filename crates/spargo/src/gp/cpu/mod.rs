//! Gaussian processes on the CPU.

mod batch;
mod variances;

use std::array;

use rayon::prelude::*;

use self::batch::{Batch, ZERO};
use super::engine::{Blocks, Correlation, Engine, Lists, Sums, Triangle};
use crate::{
    Progress, Result, Vector,
    dense::lanes::{LANES, Lanes},
    device::{host, threads::SharedSlice},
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
    let noise = blocks.noise.as_ref().map(Vector::as_slice).transpose()?;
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
                || batch.regress(lists, points, noise),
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
                let row = list[list.len() - 1] as usize - values.len();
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
        variances::variances(triangle, entries.as_slice()?, members, ancestors)
    }
}
