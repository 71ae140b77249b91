//! Who eliminates which fronts on the CPU.
//!
//! The lower part of the tree is cut into runs of subtrees. One thread takes a run in postorder, with a small stack that stays in its
//! cache. The top of the tree goes level by level, with the threads shared among the fronts and within them.

use std::{cmp::Reverse, ops::Range};

use crate::{
    Result,
    device::host,
    matrix::indices::indices_where,
    multifrontal::{Supernodes, levels::Levels},
};

/// No run of subtrees has more than one part in so many of the work. The top costs more, and fewer parts balance worse.
const PARTS: f64 = 96.0;

/// The flops that are worth waking a thread for.
const LEAST_WORK: f64 = 1e6;

pub(super) struct Schedule {
    /// There is one, and one more for each level that has a batch's accumulator. So a batch of children runs only when its turn has come.
    pub stages: Vec<Stage>,
    pub top: Levels,
    /// Each supernode's fraction of the work.
    pub fractions: Vec<f32>,
    pub is_in_top: Vec<bool>,
}

/// Some levels of the top, and before them the subtrees whose parents are there.
pub(super) struct Stage {
    /// Runs of supernodes, the most work first.
    pub subtrees: Vec<Range<usize>>,
    pub levels: Range<usize>,
}

impl Schedule {
    pub fn new(supernodes: &Supernodes) -> Result<Self> {
        // 1. The top has the supernodes whose subtrees are too much work. An entry of a front costs as much to move as fifty flops.
        let len = supernodes.len();
        let pivots = |s| if supernodes.border == Some(s) { 0 } else { supernodes.columns(s).len() };
        let work = |s| (supernodes.height(s) as f64).powi(2) * (pivots(s) + 50) as f64;
        let mut below = host::zeros::<f64>(len + 1)?;
        for s in 0..len {
            below[s] += work(s);
            below[len.min(supernodes.parents[s] as usize)] += below[s];
        }
        let most = LEAST_WORK.max(below[len] / PARTS);
        let is_in_top = host::tabulate(len, |s| below[s] > most)?;
        let top = Levels::new(supernodes, &indices_where(len, |s| is_in_top[s])?)?;

        // 2. A stage ends with each level that has a batch's accumulator.
        let mut stages = vec![Stage { subtrees: Vec::new(), levels: 0..0 }];
        let mut stage_of = host::zeros::<u32>(len)?;
        for (level, fronts) in top.iter().enumerate() {
            let current = stages.len() - 1;
            stages[current].levels.end = level + 1;
            fronts.iter().for_each(|&s| stage_of[s as usize] = current as u32);
            if fronts.iter().any(|s| supernodes.batch_accumulators.binary_search(s).is_ok()) {
                stages.push(Stage { subtrees: Vec::new(), levels: level + 1..level + 1 });
            }
        }
        let fractions = host::tabulate(len, |s| (work(s) / below[len]) as f32)?;
        let mut schedule = Self { stages, top, fractions, is_in_top };

        // 3. Consecutive subtrees of one stage form a run, while their work allows.
        let mut runs = Vec::<(Range<usize>, f64, u32)>::new();
        for root in (0..len).filter(|&s| schedule.is_subtree_root(supernodes, s)) {
            let subtree = supernodes.subtree(root);
            let stage = stage_of.get(supernodes.parents[root] as usize).copied().unwrap_or(0);
            match runs.last_mut() {
                Some((run, sum, its_stage))
                    if run.end == subtree.start && *its_stage == stage && *sum + below[root] <= most =>
                {
                    run.end = subtree.end;
                    *sum += below[root];
                }
                _ => runs.push((subtree, below[root], stage)),
            }
        }
        runs.sort_by_key(|&(_, sum, _)| Reverse(sum as u64));
        runs.into_iter().for_each(|(run, _, stage)| schedule.stages[stage as usize].subtrees.push(run));
        Ok(schedule)
    }

    /// Whether a supernode is below the top, and has no parent that is.
    pub fn is_subtree_root(&self, supernodes: &Supernodes, s: usize) -> bool {
        !self.is_in_top[s] && self.is_in_top.get(supernodes.parents[s] as usize) != Some(&false)
    }
}
