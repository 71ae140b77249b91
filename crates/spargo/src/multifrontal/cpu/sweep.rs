//! The triangular solves, front by front. The unknowns are stored by rows, `width` right-hand sides to each.

use std::ops::Range;

use super::{Number, Workspace, block::Block, narrow, wide};
use crate::{device::threads::SharedSlice, multifrontal::Supernodes};

/// The rows of a front's own copy of the unknowns, which [`narrow`] takes in whole vectors.
pub(super) fn padded_height(supernodes: &Supernodes, s: usize) -> usize {
    supernodes.height(s).next_multiple_of(narrow::LANES)
}

pub(super) struct Sweep<'a, T> {
    pub supernodes: &'a Supernodes,
    /// With zeros above each diagonal, and for a vector's length after the last.
    pub panels: &'a [T],
    pub x: SharedSlice<'a, T>,
    pub width: usize,
    /// Whether each slab has the inverse of its square on the diagonal.
    pub is_inverted: bool,
}

impl<T: Number> Sweep<'_, T> {
    /// The panel, its pivots' unknowns, and the front's own copy.
    ///
    /// # Safety
    /// No other thread works on this supernode.
    #[inline(always)]
    unsafe fn open<'a>(
        &'a self,
        s: usize,
        workspace: Workspace<'a, T>,
    ) -> (Block<'a, T>, &'a mut [T], &'a mut [T]) {
        let Self { supernodes, panels, x, width, .. } = *self;
        let columns = supernodes.columns(s);
        let l = Block::new(&panels[supernodes.panel(s).start..], supernodes.height(s), columns.len());
        // SAFETY: the unknowns of its columns and its part of the workspace belong to this supernode alone.
        unsafe {
            (
                l,
                x.part(columns.start * width..columns.end * width),
                workspace.of(s, padded_height(supernodes, s)),
            )
        }
    }

    /// Each front takes its children's sums, solves for its pivots, and leaves its own sums for the rows below.
    ///
    /// # Safety
    /// The fronts' other descendants are done, and no other thread works on them.
    pub unsafe fn forward(&self, fronts: Range<usize>, workspace: Workspace<T>) {
        let Self { supernodes, width: w, is_inverted, .. } = *self;
        for s in fronts {
            // SAFETY: the front is ours, and its children are done.
            unsafe {
                let (l, x, front) = self.open(s, workspace);
                front[..x.len()].copy_from_slice(x);
                front[x.len()..].fill(T::default());
                for child in supernodes.children(s) {
                    let sums = &workspace.read(child, supernodes.height(child))
                        [supernodes.columns(child).len() * w..];
                    let positions = supernodes.relative(child).iter().map(|&position| position as usize);
                    match w {
                        1 => positions.zip(sums).for_each(|(i, &sum)| front[i] += sum),
                        _ => positions.zip(sums.chunks_exact(w)).for_each(|(i, sums)| {
                            front[i * w..].iter_mut().zip(sums).for_each(|(to, &sum)| *to += sum)
                        }),
                    }
                }
                if w == 1 {
                    narrow::forward(l, is_inverted, x, front)
                } else {
                    wide::forward(l, is_inverted, x, front, w)
                }
            }
        }
    }

    /// # Safety
    /// The fronts' other ancestors are done, and no other thread works on them.
    pub unsafe fn backward(&self, fronts: Range<usize>, workspace: Workspace<T>) {
        let Self { width: w, is_inverted, .. } = *self;
        for s in fronts.rev() {
            // SAFETY: the front is ours, and its ancestors have found the unknowns of its rows.
            unsafe {
                let (l, x, front) = self.open(s, workspace);
                let rows = self.supernodes.rows(s).iter().map(|&row| row as usize);
                if w == 1 {
                    front.fill(T::default());
                    front[x.len()..].iter_mut().zip(rows).for_each(|(to, row)| *to = self.x.read(row));
                    narrow::backward(l, is_inverted, x, front);
                } else {
                    for (to, row) in front[x.len()..].chunks_exact_mut(w).zip(rows) {
                        to.copy_from_slice(self.x.shared(row * w..(row + 1) * w));
                    }
                    wide::backward(l, is_inverted, x, front, w);
                }
            }
        }
    }
}
