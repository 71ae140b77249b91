//! Assembling and eliminating one front.
//!
//! Large ones are cut into tiles for the threads. The cuts depend on the front's size alone, and so do the bits.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    Number, Workspace,
    block::{Block, Target},
};
use crate::{
    device::threads::SharedSlice,
    multifrontal::{
        SLAB, Shape, Supernodes,
        entries::{Entry, Lines},
    },
};

/// An update is stored in strips of this many columns, each from its diagonal down.
pub(super) const STRIP: usize = 256;

/// The rows of a tile.
pub(crate) const TILE_ROWS: usize = 768;

/// The columns that a thread assembles at a time.
const GRAIN: usize = 64;

/// The scalars before the strip that starts at column `first`, in an update of so many rows.
pub(super) fn strip_offset(rows: usize, first: usize) -> usize {
    first * (2 * rows + STRIP - first) / 2
}

pub(super) fn update_len(rows: usize) -> usize {
    strip_offset(rows, rows - rows % STRIP) + (rows % STRIP).pow(2)
}

/// Where column `j` of an update is, from its diagonal down.
pub(super) fn update_column(rows: usize, j: usize) -> Range<usize> {
    let first = j - j % STRIP;
    let start = strip_offset(rows, first) + (j - first) * (rows - first + 1);
    start..start + rows - j
}

/// Calls `work` for each piece of a range, on several threads if there are several.
pub(crate) fn for_each_piece(range: Range<usize>, size: usize, work: impl Fn(Range<usize>) + Sync) {
    for_each_piece_as_task(range, size, &work);
}

/// Not generic, so the scheduling is compiled once. Pieces differ much in cost, so any thread may take any.
fn for_each_piece_as_task(range: Range<usize>, size: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    if range.is_empty() {
        return;
    } else if range.len() <= size {
        return work(range);
    }
    let end = range.end;
    range.into_par_iter().step_by(size).with_max_len(1).for_each(|start| work(start..end.min(start + size)));
}

/// Adds each term to the entry of `column` at its position, counted from the first position.
///
/// # Safety
/// The positions ascend strictly, and the column reaches to the last one.
#[inline(always)]
unsafe fn scatter_add<T: Number>(column: &mut [T], positions: &[u32], terms: &[T]) {
    const RUN: usize = 8;
    let first = positions[0];
    let one_by_one = |column: &mut [T], positions: &[u32], terms: &[T]| {
        for (&i, &term) in positions.iter().zip(terms) {
            // SAFETY: the column reaches to the last position.
            *unsafe { column.get_unchecked_mut((i - first) as usize) } += term;
        }
    };
    // Runs are counted from the end, so that all columns of an update have the same ones, and the branch below is predicted.
    let ((odd_positions, positions), (odd_terms, terms)) =
        (positions.as_rchunks::<RUN>(), terms.as_rchunks::<RUN>());
    one_by_one(column, odd_positions, odd_terms);
    for (positions, terms) in positions.iter().zip(terms) {
        // Most positions of a large update are consecutive, and then whole vectors are added.
        if (positions[RUN - 1] - positions[0]) as usize == RUN - 1 {
            let run = &mut column[(positions[0] - first) as usize..][..RUN];
            let sums: [T; RUN] = std::array::from_fn(|k| run[k] + terms[k]);
            run.copy_from_slice(&sums);
        } else {
            one_by_one(column, positions, terms);
        }
    }
}

/// The same part of a front's panel in each of its triangles. A front that has only one is its own mirror, so the two are then the same.
pub(crate) type Panels<'a, T> = [Block<'a, T>; 2];

/// What a factorization does within a front. Columns are numbered as in [`Supernodes`].
pub(crate) trait Kernel<T>: Sync {
    const SHAPE: Shape;

    /// A panel is halved at a multiple of this many columns, until it has at most [`SLAB`].
    const ALIGNMENT: usize;

    /// Puts the matrix's entries into column `j` of a triangle's panel of supernode `s`, which is zero. Their indices are rows of the front.
    fn load(&self, triangle: usize, s: usize, j: usize, entries: &[Entry], column: &mut [T]);

    /// Replaces up to [`SLAB`] columns of a panel by those of the factor, or returns the first one that has no sound pivot.
    /// The blocks start on the diagonal, in column `first` of the panel.
    ///
    /// # Safety
    /// No other thread works on this front.
    unsafe fn factor_columns(&self, s: usize, first: usize, blocks: Panels<T>) -> Result<(), usize>;

    /// Takes from the target what eliminating the factor's columns from `first` on takes: `A Bᴴ`, for Cholesky.
    /// `a` has the target's rows of those columns, and `b` the rows that match the target's columns, from the mirror triangle.
    ///
    /// # Safety
    /// No other thread uses the target, or writes `a` or `b`.
    unsafe fn subtract_product(&self, first: usize, target: Target<T>, a: Block<T>, b: Block<T>);
}

pub(super) struct Elimination<'a, T, K> {
    pub supernodes: &'a Supernodes,
    pub columns: &'a Lines,
    /// Those of each triangle, `panels_len` apart.
    pub panels: SharedSlice<'a, T>,
    pub panels_len: usize,
    pub kernel: &'a K,
}

impl<T: Number, K: Kernel<T>> Elimination<'_, T, K> {
    /// Eliminates one front, or returns the first column that has no sound pivot.
    ///
    /// # Safety
    /// The children are done, and no other thread works on this front.
    pub unsafe fn run(&self, s: usize, workspace: Workspace<T>) -> Result<(), usize> {
        let Self { supernodes, panels, panels_len, kernel, .. } = *self;
        let (columns, m, triangles) = (supernodes.columns(s), supernodes.height(s), K::SHAPE.triangles());
        let (k, r) = (columns.len(), m - columns.len());
        let start_in = |triangle: usize| triangle * panels_len + supernodes.panel(s).start;

        // 1. Assemble the panel, [F₁₁; F₂₁], from the matrix and the children's updates.
        for triangle in 0..triangles {
            let (start, first_line) = (start_in(triangle), triangle * supernodes.order.len() + columns.start);
            // SAFETY: the front is ours, its children are done, and the threads take disjoint columns.
            for_each_piece(0..k, GRAIN, |piece| unsafe {
                let part = panels.part(start + piece.start * m..start + piece.end * m);
                part.fill(T::default());
                for (j, column) in piece.clone().zip(part.chunks_exact_mut(m)) {
                    kernel.load(triangle, s, j, self.columns.line(first_line + j), column);
                }
                self.extend_add(triangle, s, workspace, piece.clone(), part, |j| (j - piece.start) * m + j);
            });
        }

        if supernodes.border == Some(s) {
            return Ok(());
        }

        // 2. Factor it into [L₁₁; L₂₁].
        // SAFETY: the front is ours.
        let panel_at = |start: usize| Block::new(unsafe { panels.part(start..start + m * k) }, m, k);
        let own = panel_at(start_in(0));
        let panels = [own, if K::SHAPE == Shape::Square { panel_at(start_in(1)) } else { own }];
        // SAFETY: as above.
        unsafe { self.factor_panel(s, 0, panels) }?;

        // 3. Form the update, F₂₂ − L₂₁ L₂₁ᴴ. The product comes first, so that nothing need be cleared.
        // SAFETY: the front is ours.
        let update = SharedSlice::new(unsafe { workspace.of(s, triangles * update_len(r)) });
        for triangle in 0..triangles {
            // SAFETY: the panel and the children's updates are only read, and the threads take disjoint strips.
            for_each_piece(0..r, STRIP, |strip| unsafe {
                let (first, offset) = (strip.start, triangle * update_len(r) + strip_offset(r, strip.start));
                let part = update.part(offset..offset + (r - first) * strip.len());
                let (block, factors) =
                    (Block::new(part, r - first, strip.len()), panels.map(|it| it.part(k + first..m, 0..k)));
                self.update_strip(triangle, columns.start, block, factors, true);
                self.extend_add(triangle, s, workspace, k + first..k + strip.end, part, |j| {
                    (j - k - first) * (r - first + 1)
                });
            });
        }
        Ok(())
    }

    /// Adds the children's updates to some columns of a triangle of the front. Column `j` has its diagonal entry at `part[diagonal(j)]`.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn extend_add(
        &self,
        triangle: usize,
        s: usize,
        workspace: Workspace<T>,
        columns: Range<usize>,
        part: &mut [T],
        diagonal: impl Fn(usize) -> usize,
    ) {
        for child in self.supernodes.children(s) {
            let positions = self.supernodes.relative(child);
            let len = update_len(positions.len());
            // SAFETY: the child is done, so its update is only read.
            let update = &unsafe { workspace.read(child, (triangle + 1) * len) }[triangle * len..];
            let first = positions.partition_point(|&j| (j as usize) < columns.start);
            for (c, &j) in
                positions.iter().enumerate().skip(first).take_while(|(_, j)| (**j as usize) < columns.end)
            {
                let column =
                    &mut part[diagonal(j as usize)..][..=(positions[positions.len() - 1] - j) as usize];
                // SAFETY: the positions ascend from j, and the column reaches to the last one.
                unsafe { scatter_add(column, &positions[c..], &update[update_column(positions.len(), c)]) };
            }
        }
    }

    /// Factors the part of a panel that starts on the diagonal in its column `first`: the left half, and then what remains of the right.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn factor_panel(&self, s: usize, first: usize, a: Panels<T>) -> Result<(), usize> {
        let (m, k, first_column) = (a[0].rows, a[0].columns, self.supernodes.columns(s).start + first);
        // SAFETY: the front is ours, and the threads take disjoint strips of the right half while they read the left.
        unsafe {
            if k <= SLAB {
                return self.kernel.factor_columns(s, first, a);
            }
            let half = (k / 2).next_multiple_of(K::ALIGNMENT);
            self.factor_panel(s, first, a.map(|a| a.part(0..m, 0..half)))?;
            for triangle in 0..K::SHAPE.triangles() {
                for_each_piece(half..k, STRIP, |strip| {
                    let left = a.map(|a| a.part(strip.start..m, 0..half));
                    self.update_strip(
                        triangle,
                        first_column,
                        a[triangle].part(strip.start..m, strip),
                        left,
                        false,
                    );
                });
            }
            self.factor_panel(s, first + half, a.map(|a| a.part(half..m, half..k)))
        }
    }

    /// Updates a triangle's strip that starts on the diagonal, given its rows of the factor's columns from `first` on.
    ///
    /// # Safety
    /// No other thread uses the strip, or writes the `factors`.
    unsafe fn update_strip(
        &self,
        triangle: usize,
        first: usize,
        strip: Block<T>,
        factors: Panels<T>,
        is_new: bool,
    ) {
        let (own, mirror) = (factors[triangle], factors[1 - triangle]);
        let (width, depth) = (strip.columns, own.columns);
        for_each_piece(0..strip.rows, TILE_ROWS, |rows| {
            let target =
                Target { block: strip.part(rows.clone(), 0..width), is_on_diagonal: rows.start == 0, is_new };
            let (a, b) = (own.part(rows, 0..depth), mirror.part(0..width, 0..depth));
            // SAFETY: the threads take disjoint rows of the strip.
            unsafe { self.kernel.subtract_product(first, target, a, b) };
        });
    }
}
