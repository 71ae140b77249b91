//! How lanes share the pieces and the features; see `groups.cuh`.

use bytemuck::{Pod, Zeroable};

use super::THREADS;
use crate::{
    Element, Feature, Result, Vector,
    device::cuda::{Address, Define, Grid, WARP},
    error::require,
    graph::adjacency::Adjacency,
    scalar::sealed::Scalar as _,
};

pub const HEADER: &str = include_str!("groups.cuh");

/// The widest load.
const PACK_BYTES: usize = 16;

/// Two lines of L2. Narrower tiles read the indices too often, and wider ones outgrow the cache.
const TILE_BYTES: usize = 256;

/// Memory is written in sectors of this size, and filling part of one means reading it first.
const SECTOR_BYTES: usize = 32;

/// An adjacency as the kernels take it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Arrays {
    neighbours: Address,
    ids: Address,
    pieces: Address,
    splits: Address,
    counts: [u32; 2],
}

impl Arrays {
    pub fn of(adjacency: &Adjacency) -> Self {
        let Adjacency { neighbours, ids, plan, .. } = adjacency;
        Self {
            neighbours: Address::of(neighbours),
            ids: ids.as_ref().map_or(Address::NULL, Address::of),
            pieces: Address::of(&plan.pieces),
            splits: Address::of(&plan.splits),
            counts: [plan.pieces.len() as u32, plan.splits.len() as u32],
        }
    }
}

/// The most elements of an array, up to 16 bytes, that its address lets a lane move at once.
pub fn aligned_elements<T: Element>(array: &Vector<T>) -> usize {
    (1 << (array.as_ptr().addr() | PACK_BYTES).trailing_zeros()) / size_of::<T>()
}

#[derive(Clone, Copy)]
pub struct Lanes {
    /// The consecutive terms of a lane.
    pub pack: usize,
    pub edge: usize,
    pub kept: usize,
    pub sum: usize,
}

impl Lanes {
    /// For an output of `kept` packs, each the sum of `summed` others. A lane stores `stored` elements at a time.
    pub fn new<T>(adjacency: &Adjacency, pack: usize, [kept, summed]: [usize; 2], stored: usize) -> Self {
        let [kept, summed] = [kept, summed].map(usize::next_power_of_two);
        let whole_sector = kept.min(SECTOR_BYTES / (stored * size_of::<T>()));
        let sum = summed.min(WARP / whole_sector);
        let tile = (TILE_BYTES / (pack * size_of::<T>())).min(WARP);
        let kept = kept.min(tile / sum).max(whole_sector);
        // With few features, further lanes share the edges, as far as a typical row keeps them busy.
        let degree = adjacency.edges() / adjacency.rows().max(1);
        let least_group = 1 << degree.clamp(4, 16).ilog2();
        Self { pack, edge: (least_group / (kept * sum)).max(1), kept, sum }
    }

    pub fn group(self) -> usize {
        self.edge * self.kept * self.sum
    }

    pub fn defines<T: Feature>(self, has_ids: bool) -> Vec<Define> {
        vec![
            Define::Type("T", T::CUDA),
            Define::Type("Sum", T::Sum::CUDA),
            Define::Int("THREADS", THREADS),
            Define::Int("PACK", self.pack),
            Define::Int("EDGE_LANES", self.edge),
            Define::Int("KEPT_LANES", self.kept),
            Define::Int("SUM_LANES", self.sum),
            Define::Int("HAS_IDS", has_ids.into()),
        ]
    }

    /// A group for each piece and each tile of `kept` packs.
    pub fn grid(self, adjacency: &Adjacency, kept: usize) -> Result<Grid> {
        let blocks = adjacency.plan.pieces.len().div_ceil(THREADS / self.group()) * kept.div_ceil(self.kept);
        require!(blocks <= i32::MAX as usize, "{} nodes are too many for so many features", adjacency.rows());
        Ok(Grid { blocks, threads: THREADS })
    }
}
