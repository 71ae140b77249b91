//! A triangle's layout on a GPU, as plain data on the host.
//!
//! Rows are sorted by level into slots. A level is cut into slices, each the work of one warp, which has a
//! group of `B` lanes for each block that it handles at once. A slice's rows are padded to one length and
//! interleaved: entry `e` of its row `m` is block `first + e * rows + m`. So a warp reads consecutive blocks.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::{
    Result,
    device::{cuda::WARP, host, threads::SharedSlice},
    ilu::structure::{Structure, Triangle},
    matrix::check_entry_count,
    matrix::indices::{NONE, group_by_key, invert_permutation},
};

/// The blocks that a group of lanes holds in registers at once.
pub(super) fn depth(block_size: usize) -> usize {
    if block_size <= 4 { 4 } else { 3 }
}

/// At most one of this many blocks in a slice is padding.
const PADDING_SHARE: usize = 8;

/// Where a slice starts. It ends where the next one does.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slice {
    pub slot: u32,
    pub block: u32,
}

pub(super) struct Slices<'a> {
    structure: &'a Structure,
    triangle: Triangle,
    /// The row in each slot.
    pub rows: Vec<u32>,
    /// Each row's slot.
    pub slots: Vec<u32>,
    /// Each slice's start, and then the end.
    pub starts: Vec<Slice>,
    /// Where each level's slices start, and then the end.
    pub levels: Vec<u32>,
}

/// What rows must have in common to share a slice well.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Zeroable)]
struct Class {
    coupled: bool,
    length: u32,
}

impl<'a> Slices<'a> {
    pub fn new(structure: &'a Structure, triangle: Triangle) -> Result<Self> {
        let mut by_level = group_by_key(&structure.levels(triangle)?)?;
        let mut classes = host::zeros::<Class>(by_level.columns.len())?;
        let shared = (SharedSlice::new(&mut by_level.columns), SharedSlice::new(&mut classes));
        let class = |row: u32| Class {
            coupled: triangle == Triangle::Lower && structure.coupled[row as usize],
            length: structure.entries(triangle, row as usize).len() as u32,
        };
        let level_ranges = || by_level.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        level_ranges().collect::<Vec<_>>().into_par_iter().for_each(|level| {
            // SAFETY: the levels' ranges are disjoint.
            let (rows, classes) = unsafe { (shared.0.part(level.clone()), shared.1.part(level)) };
            let mut sorted: Vec<_> = rows.iter().map(|&row| (class(row), row)).collect();
            sorted.sort_by_key(|&(class, _)| std::cmp::Reverse(class));
            sorted.into_iter().enumerate().for_each(|(k, entry)| (classes[k], rows[k]) = entry);
        });

        let (mut starts, mut levels, mut blocks) = (Vec::new(), vec![0], 0);
        for Range { start: mut slot, end } in level_ranges() {
            while slot < end {
                starts.push(Slice { slot: slot as u32, block: blocks as u32 });
                let rows = rows_in_slice(&classes[slot..end], structure.pattern.block_size());
                (blocks, slot) = (blocks + rows * classes[slot].length as usize, slot + rows);
            }
            levels.push(starts.len() as u32);
        }
        check_entry_count(blocks)?;
        starts.push(Slice { slot: classes.len() as u32, block: blocks as u32 });
        Ok(Self {
            structure,
            triangle,
            slots: invert_permutation(&by_level.columns)?,
            rows: by_level.columns,
            starts,
            levels,
        })
    }

    pub fn blocks(&self) -> usize {
        self.starts.last().map_or(0, |end| end.block as usize)
    }

    /// `value(row, column)` for each stored block, and [`NONE`] for padding.
    ///
    /// A row's entries run towards the diagonal, since the nearest rows tend to be ready last.
    pub fn for_each_block(&self, value: impl Fn(usize, usize) -> u32 + Sync) -> Result<Vec<u32>> {
        let mut table = host::zeros(self.blocks())?;
        let shared = SharedSlice::new(&mut table);
        self.starts.par_windows(2).for_each(|ends| {
            let rows = &self.rows[ends[0].slot as usize..ends[1].slot as usize];
            // SAFETY: the slices' ranges are disjoint.
            let blocks = unsafe { shared.part(ends[0].block as usize..ends[1].block as usize) };
            blocks.fill(NONE);
            for (member, &row) in rows.iter().enumerate() {
                let columns = self.structure.columns(self.triangle, row as usize);
                for e in 0..columns.len() {
                    let column = columns[self.triangle.row_at(e, columns.len())];
                    blocks[e * rows.len() + member] = value(row as usize, column as usize);
                }
            }
        });
        Ok(table)
    }
}

/// How many of a level's remaining rows, longest first, go into the next slice.
///
/// A long row gets several groups of lanes, up to the whole warp, so that its blocks are loaded at once.
fn rows_in_slice(rest: &[Class], block_size: usize) -> usize {
    let width = rest[0].length as usize;
    let most = WARP / block_size / width.div_ceil(depth(block_size)).max(1);
    let mut padding = 0;
    let fits = |&(k, class): &(usize, &Class)| {
        class.coupled == rest[0].coupled && {
            padding += width - class.length as usize;
            padding * PADDING_SHARE <= (k + 1) * width
        }
    };
    rest.iter().enumerate().take(most).take_while(fits).count().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ilu::structure::awkward_structures;

    #[test]
    fn a_slice_holds_its_rows_and_needs_only_earlier_slices() {
        for structure in awkward_structures() {
            for triangle in [Triangle::Lower, Triangle::Upper] {
                let slices = Slices::new(&structure, triangle).unwrap();
                let columns = slices.for_each_block(|_, column| column as u32).unwrap();
                let padding = columns.iter().filter(|&&column| column == NONE).count();
                assert!(padding * PADDING_SHARE <= columns.len());
                for ends in slices.starts.windows(2) {
                    let rows = &slices.rows[ends[0].slot as usize..ends[1].slot as usize];
                    assert!((1..=WARP / structure.pattern.block_size()).contains(&rows.len()));
                    for (member, &row) in rows.iter().enumerate() {
                        let blocks = columns[ends[0].block as usize..ends[1].block as usize].iter().copied();
                        let mut stored: Vec<_> =
                            blocks.skip(member).step_by(rows.len()).filter(|&k| k != NONE).collect();
                        stored.sort_unstable();
                        assert_eq!(stored, structure.columns(triangle, row as usize));
                        assert!(stored.iter().all(|&k| slices.slots[k as usize] < ends[0].slot));
                    }
                }
            }
        }
    }
}
