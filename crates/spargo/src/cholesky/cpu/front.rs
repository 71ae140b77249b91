//! Assembling and eliminating one front.
//!
//! Large ones are cut into tiles for the threads. The cuts depend on the front's size alone, and so do the bits.

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use rayon::prelude::*;

use super::{
    Number, Workspace,
    kernels::{Block, factor_leaf, solve_leaf, subtract_product},
};
use crate::{
    cholesky::{engine::ratio_and_column, entries::Lines, supernodes::Supernodes},
    dense::pivots::lifted,
    device::threads::SharedSlice,
};

/// An update is stored in strips of this many columns, each from its diagonal down.
const STRIP: usize = 256;

/// The rows of a tile.
const TILE_ROWS: usize = 768;

/// Panels are halved down to this many columns.
const LEAF: usize = 32;

/// The columns that a thread assembles at a time.
const GRAIN: usize = 64;

/// The scalars before the strip that starts at column `first`, in an update of so many rows.
fn strip_offset(rows: usize, first: usize) -> usize {
    first * (2 * rows + STRIP - first) / 2
}

pub(super) fn update_len(rows: usize) -> usize {
    strip_offset(rows, rows - rows % STRIP) + (rows % STRIP).pow(2)
}

/// Where column `j` of an update is, from its diagonal down.
fn update_column(rows: usize, j: usize) -> Range<usize> {
    let first = j - j % STRIP;
    let start = strip_offset(rows, first) + (j - first) * (rows - first + 1);
    start..start + rows - j
}

/// Calls `work` for each piece of a range, on several threads if there are several.
pub(super) fn for_each_piece(range: Range<usize>, size: usize, work: impl Fn(Range<usize>) + Sync) {
    if range.len() <= size {
        return work(range);
    }
    let end = range.end;
    range.into_par_iter().step_by(size).with_max_len(1).for_each(|start| work(start..end.min(start + size)));
}

pub(super) struct Elimination<'a, T> {
    pub supernodes: &'a Supernodes,
    pub columns: &'a Lines,
    pub values: &'a [T],
    pub shift: f64,
    pub threshold: Option<f64>,
    pub lifted_pivots: AtomicUsize,
    pub panels: SharedSlice<'a, T>,
}

impl<T: Number> Elimination<'_, T> {
    /// Returns the [`ratio_and_column`] of the weakest pivot, or the first column that has no sound one.
    ///
    /// # Safety
    /// The children are done, and no other thread works on this front.
    pub unsafe fn run(&self, s: usize, workspace: Workspace<T>) -> Result<u64, usize> {
        let Self { supernodes, panels, .. } = *self;
        let (columns, m, start) = (supernodes.columns(s), supernodes.height(s), supernodes.panel(s).start);
        let (k, r) = (columns.len(), m - columns.len());
        let diagonal = |j: usize| self.columns.on_diagonal(columns.start + j, j, self.values) + self.shift;
        let accept = |j: usize, pivot: f64| {
            let lifted = self.threshold.and_then(|threshold| lifted(pivot, diagonal(j), threshold));
            lifted.inspect(|_| _ = self.lifted_pivots.fetch_add(1, Relaxed)).unwrap_or(pivot)
        };
        // SAFETY: by the contract, and the threads take disjoint columns or tiles.
        unsafe {
            for_each_piece(0..k, GRAIN, |piece| {
                let part = panels.part(start + piece.start * m..start + piece.end * m);
                part.fill(T::default());
                for (j, column) in piece.clone().zip(part.chunks_exact_mut(m)) {
                    self.columns
                        .line(columns.start + j)
                        .iter()
                        .for_each(|entry| column[entry.index()] = entry.value(self.values));
                    column[j] = T::narrow(diagonal(j).into());
                }
                self.add_children(s, workspace, piece.clone(), part, |j| (j - piece.start) * m + j);
            });
            let panel = Block::new(panels.part(supernodes.panel(s)), m, k);
            factor_panel(panel, 0, &accept).map_err(|j| columns.start + j)?;

            let update = SharedSlice::new(workspace.of(s, update_len(r)));
            for_each_piece(0..r, STRIP, |strip| {
                let (first, offset) = (strip.start, strip_offset(r, strip.start));
                let part = update.part(offset..offset + (r - first) * strip.len());
                subtract_square(
                    Block::new(part, r - first, strip.len()),
                    panel.part(k + first..m, 0..k),
                    true,
                );
                self.add_children(s, workspace, k + first..k + strip.end, part, |j| {
                    (j - k - first) * (r - first + 1)
                });
            });
            let ratio = |j: usize| (*panel.at(j, j)).widen().re.powi(2) / diagonal(j);
            Ok((0..k).map(|j| ratio_and_column(ratio(j), columns.start + j)).min().unwrap_or(u64::MAX))
        }
    }

    /// Adds what the children bring to some columns of the front. Column `j` has its diagonal entry at `part[diagonal(j)]`.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn add_children(
        &self,
        s: usize,
        workspace: Workspace<T>,
        columns: Range<usize>,
        part: &mut [T],
        diagonal: impl Fn(usize) -> usize,
    ) {
        for child in self.supernodes.children(s) {
            let places = self.supernodes.relative(child);
            // SAFETY: the child is done, so its update is only read.
            let update = unsafe { workspace.read(child, update_len(places.len())) };
            let first = places.partition_point(|&j| (j as usize) < columns.start);
            for (c, &j) in
                places.iter().enumerate().skip(first).take_while(|(_, j)| (**j as usize) < columns.end)
            {
                let column = &mut part[diagonal(j as usize)..][..=(places[places.len() - 1] - j) as usize];
                for (&i, &term) in places[c..].iter().zip(&update[update_column(places.len(), c)]) {
                    // SAFETY: the places ascend.
                    *unsafe { column.get_unchecked_mut((i - j) as usize) } += term;
                }
            }
        }
    }
}

/// Replaces a front's first columns by those of its factor, or returns the first that has no sound pivot.
/// The block starts in column `first` of the front. For `accept`, see [`factor_leaf`].
///
/// # Safety
/// No other thread uses the block.
unsafe fn factor_panel<T: Number>(
    a: Block<T>,
    first: usize,
    accept: &impl Fn(usize, f64) -> f64,
) -> Result<(), usize> {
    let (m, k) = (a.rows, a.columns);
    // SAFETY: by the contract, and the threads take disjoint rows.
    unsafe {
        if k <= LEAF {
            factor_leaf(a.part(0..k, 0..k), |j, pivot| accept(first + j, pivot)).map_err(|j| first + j)?;
            for_each_piece(k..m, TILE_ROWS, |rows| solve_leaf(a.part(rows, 0..k), a.part(0..k, 0..k)));
            return Ok(());
        }
        let half = (k / 2).next_multiple_of(LEAF / 2);
        factor_panel(a.part(0..m, 0..half), first, accept)?;
        for_each_piece(half..k, STRIP, |strip| {
            subtract_square(a.part(strip.start..m, strip.clone()), a.part(strip.start..m, 0..half), false);
        });
        factor_panel(a.part(half..m, half..k), first + half, accept)
    }
}

/// `C −= A Aᴴ` from the diagonal down, in as many columns as `c` has. If it `is_new`, `C` counts as zero.
///
/// # Safety
/// No other thread uses `c`, or writes `a`.
unsafe fn subtract_square<T: Number>(c: Block<T>, a: Block<T>, is_new: bool) {
    let (width, depth) = (c.columns, a.columns);
    for_each_piece(0..c.rows, TILE_ROWS, |rows| {
        let (is_top, top) = (rows.start == 0, a.part(0..width, 0..depth));
        // SAFETY: by the contract, and the threads take disjoint rows.
        unsafe {
            subtract_product(c.part(rows.clone(), 0..width), a.part(rows, 0..depth), top, is_top, is_new)
        };
    });
}
