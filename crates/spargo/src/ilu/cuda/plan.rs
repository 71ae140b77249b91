//! The analysis, as it lies on a GPU.
//!
//! A triangle's rows are sorted by level into slots. A level is cut into slices, each the work of one warp, which has a
//! group of `B` lanes for each block that it handles at once. A slice's rows are padded to one length and
//! interleaved: entry `e` of its row `m` is block `first + e * rows + m`. So a warp reads consecutive blocks.

use bytemuck::{Pod, Zeroable};

use crate::{
    Pattern,
    device::{
        Indices,
        cuda::{Address, Gpu},
    },
    ilu::Kind,
};

/// The blocks that a group of lanes holds in registers at once.
pub(super) fn depth(block_size: usize) -> usize {
    if block_size <= 4 { 4 } else { 3 }
}

pub(in crate::ilu) struct Plan {
    pub(super) gpu: &'static Gpu,
    pub(super) pattern: Pattern,
    pub(super) kind: Kind,
    pub(super) lower: Layout,
    pub(super) upper: Layout,
    /// For each slot of `U`, the same row's slot in `L`.
    pub(super) links: Indices,
    /// For each row, the position of its first entry on or past the diagonal.
    pub(super) splits: Indices,
    pub(super) has_coupled_rows: bool,
    /// The number of levels in `L` plus that in `U`.
    pub(in crate::ilu) levels: usize,
}

pub(super) struct Layout {
    /// Each slice's first slot and first block, and then the end.
    pub starts: Indices,
    /// The row in each slot, with the highest bit set if it is coupled.
    pub rows: Indices,
    /// For each block, the slot of the row that it multiplies, or `NONE`.
    pub sources: Indices,
    /// For each block `(i, k)` of `L`, the position of `(k, i)` in the matrix, or `NONE`. Empty for `U`.
    pub mirrors: Indices,
    /// The elimination's work for one warp: a slice of `L`, and `NONE` or the one coupled row of it to take. Empty for `U`.
    pub tasks: Indices,
    /// The slices that can run at once.
    pub breadth: usize,
    /// The tasks that can.
    pub task_breadth: usize,
}

/// `Triangle` in `slices.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TriangleArgument {
    starts: Address,
    rows: Address,
    sources: Address,
    values: Address,
    plane: u64,
    slices: u64,
}

impl Layout {
    pub fn slices(&self) -> usize {
        self.starts.len() / 2 - 1
    }

    pub fn blocks(&self) -> usize {
        self.sources.len()
    }

    pub fn with_values(&self, values: Address, block_size: usize) -> TriangleArgument {
        let [starts, rows, sources] = [&self.starts, &self.rows, &self.sources].map(Address::of);
        TriangleArgument {
            starts,
            rows,
            sources,
            values,
            plane: (self.blocks() * block_size) as u64,
            slices: self.slices() as u64,
        }
    }
}
