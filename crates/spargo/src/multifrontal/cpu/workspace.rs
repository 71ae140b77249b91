//! The memory plan on the CPU: where each supernode leaves something for its parent.

use std::ops::Range;

use super::schedule::Schedule;
use crate::{
    Result, Scalar,
    device::{host, threads::SharedSlice},
    multifrontal::Supernodes,
};

#[derive(Clone, Copy)]
enum Offset {
    /// Within the stack of the thread that takes the subtree.
    InStack(usize),
    Shared(usize),
}

/// The subtrees' roots come first, and then the levels of the top. With one stage, the threads' stacks use the top's memory before it does.
pub(super) struct Layout {
    offsets: Vec<Offset>,
    /// Where the top's memory ends, and where the stacks start.
    top_end: usize,
    stacks: usize,
    stack_len: usize,
}

impl Layout {
    /// Supernode `s` leaves `size(s)` units, which depends on the shape of its front.
    ///
    /// A stack is used from both ends, by even and odd depths. So a parent never overlaps its children, and nothing is moved.
    pub fn new(
        supernodes: &Supernodes,
        schedule: &Schedule,
        size: impl Fn(usize) -> usize + Sync,
    ) -> Result<Self> {
        let (mut offsets, top_len) = schedule.top.lay_out(supernodes.len(), &size)?;
        let depths = supernodes.depths()?;
        let is_root = |s| schedule.is_subtree_root(supernodes, s);
        let end_of = |s: usize| depths[s] as usize % 2;

        let (mut stack_len, mut roots_len) = (0, 0);
        for stage in &schedule.stages {
            let (mut heights, mut roots) = ([0, 0], 0);
            for s in stage.subtrees.iter().cloned().flatten() {
                let used = if is_root(s) { &mut roots } else { &mut heights[end_of(s)] };
                offsets[s] = *used;
                *used += size(s);
                stack_len = stack_len.max(heights[0] + heights[1]);
                supernodes.children(s).for_each(|child| heights[end_of(child)] -= size(child));
            }
            roots_len = roots_len.max(roots);
        }

        let offset = |s: usize| match offsets[s] {
            offset if schedule.is_in_top[s] => Offset::Shared(roots_len + offset),
            offset if is_root(s) => Offset::Shared(offset),
            offset if end_of(s) == 0 => Offset::InStack(offset),
            offset => Offset::InStack(stack_len - offset - size(s)),
        };
        let top_end = roots_len + top_len;
        let stacks = if schedule.stages.len() == 1 { roots_len } else { top_end };
        Ok(Self { offsets: host::tabulate(offsets.len(), offset)?, top_end, stacks, stack_len })
    }

    fn stack_of(&self, worker: usize) -> usize {
        self.stacks + worker * self.stack_len
    }

    /// The units that so many threads need.
    pub fn len(&self, workers: usize) -> usize {
        self.stack_of(workers).max(self.top_end)
    }
}

/// That memory, as one thread sees it.
#[derive(Clone, Copy)]
pub(super) struct Workspace<'a, T> {
    memory: SharedSlice<'a, T>,
    layout: &'a Layout,
    /// The scalars in a unit of the layout.
    width: usize,
    /// The first unit of this thread's stack.
    stack: usize,
}

impl<'a, T: Scalar> Workspace<'a, T> {
    pub fn new(memory: &'a mut [T], layout: &'a Layout, width: usize) -> Self {
        Self { memory: SharedSlice::new(memory), layout, width, stack: 0 }
    }

    pub fn of_worker(self, worker: usize) -> Self {
        Self { stack: self.layout.stack_of(worker), ..self }
    }

    fn range(self, s: usize, len: usize) -> Range<usize> {
        let start = match self.layout.offsets[s] {
            Offset::InStack(offset) => self.stack + offset,
            Offset::Shared(offset) => offset,
        };
        start * self.width..(start + len) * self.width
    }

    /// # Safety
    /// Supernode `s` is at work, and has `len` units.
    pub unsafe fn of(self, s: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the layout keeps all that lives at once disjoint.
        unsafe { self.memory.part(self.range(s, len)) }
    }

    /// # Safety
    /// The parent of `child` is at work, and the child has `len` units.
    pub unsafe fn read(self, child: usize, len: usize) -> &'a [T] {
        // SAFETY: the layout keeps a child's memory until its parent is done.
        unsafe { self.memory.shared(self.range(child, len)) }
    }
}
