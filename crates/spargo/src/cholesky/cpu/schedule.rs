//! Who eliminates which fronts on the CPU, and where their updates wait.
//!
//! The lower part of the tree is cut into forests, each of which one thread takes in postorder, with a small stack that stays
//! in its cache. The rest, the crown, goes level by level, with the threads shared among the fronts and within them.

use std::{cmp::Reverse, ops::Range};

use crate::{
    Result,
    cholesky::{levels::Levels, supernodes::Supernodes},
    device::host,
    matrix::indices::indices_where,
};

/// No subtree in a forest has more than one part in so many of the work. The crown costs more, and fewer parts balance worse.
const PARTS: f64 = 96.0;

/// The flops that are worth waking a thread for.
const LEAST_WORK: f64 = 1e6;

pub(super) struct Schedule {
    /// Runs of supernodes, the most work first.
    pub forests: Vec<Range<usize>>,
    pub crown: Levels,
    /// Each supernode's share of the work.
    pub shares: Vec<f32>,
    is_in_crown: Vec<bool>,
}

/// Where a supernode leaves something for its parent.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Stack(usize),
    Shared(usize),
}

/// The forests' roots come first. After them, the crown's levels use the same memory as the threads' stacks did.
pub(super) struct Places {
    pub of: Vec<Place>,
    roots: usize,
    crown: usize,
    stack: usize,
}

impl Places {
    pub fn stack_of(&self, worker: usize) -> usize {
        self.roots + worker * self.stack
    }

    pub fn len(&self, workers: usize) -> usize {
        self.stack_of(workers).max(self.roots + self.crown)
    }
}

/// Whether a supernode is below the crown, and has no parent that is.
fn is_forest_root(supernodes: &Supernodes, is_in_crown: &[bool], s: usize) -> bool {
    !is_in_crown[s] && is_in_crown.get(supernodes.parents[s] as usize) != Some(&false)
}

impl Schedule {
    pub fn new(supernodes: &Supernodes) -> Result<Self> {
        let len = supernodes.len();
        // An entry of a front costs about as much to move as fifty flops.
        let work = |s| (supernodes.height(s) as f64).powi(2) * (supernodes.columns(s).len() + 50) as f64;
        let mut below = host::zeros::<f64>(len + 1)?;
        for s in 0..len {
            below[s] += work(s);
            below[len.min(supernodes.parents[s] as usize)] += below[s];
        }
        let most = LEAST_WORK.max(below[len] / PARTS);
        let is_in_crown = host::tabulate(len, |s| below[s] > most)?;

        let mut forests = Vec::<(Range<usize>, f64)>::new();
        for s in (0..len).filter(|&s| is_forest_root(supernodes, &is_in_crown, s)) {
            let subtree = supernodes.subtree(s);
            match forests.last_mut() {
                Some((last, sum)) if last.end == subtree.start && *sum + below[s] <= most => {
                    (last.end, *sum) = (s + 1, *sum + below[s])
                }
                _ => forests.push((subtree, below[s])),
            }
        }
        forests.sort_by_key(|forest| Reverse(forest.1 as u64));
        Ok(Self {
            forests: forests.into_iter().map(|forest| forest.0).collect(),
            crown: Levels::new(supernodes, &indices_where(len, |s| is_in_crown[s])?)?,
            shares: host::tabulate(len, |s| (work(s) / below[len]) as f32)?,
            is_in_crown,
        })
    }

    /// A stack is used from both ends, by even and odd depths. So a parent never overlaps its children, and nothing is moved.
    pub fn places(&self, supernodes: &Supernodes, size: impl Fn(usize) -> usize + Sync) -> Result<Places> {
        let ((mut offsets, crown), depths) =
            (self.crown.lay_out(supernodes.len(), &size)?, supernodes.depths()?);
        let (mut tops, mut stack, mut roots) = ([0, 0], 0, 0);
        let is_root = |s| is_forest_root(supernodes, &self.is_in_crown, s);
        let end_of = |s: usize| depths[s] as usize % 2;
        for s in self.forests.iter().cloned().flatten() {
            let top = if is_root(s) { &mut roots } else { &mut tops[end_of(s)] };
            offsets[s] = *top;
            *top += size(s);
            stack = stack.max(tops[0] + tops[1]);
            supernodes.children(s).for_each(|child| tops[end_of(child)] -= size(child));
        }
        let place = |s: usize| match offsets[s] {
            offset if self.is_in_crown[s] => Place::Shared(roots + offset),
            offset if is_root(s) => Place::Shared(offset),
            offset if end_of(s) == 0 => Place::Stack(offset),
            offset => Place::Stack(stack - offset - size(s)),
        };
        Ok(Places { of: host::tabulate(offsets.len(), place)?, roots, crown, stack })
    }
}
