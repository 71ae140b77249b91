//! Balancing the work: long rows are cut into parts, whose results are merged in order.

use bytemuck::{Pod, Zeroable};

use super::cuda;
use crate::{Result, Vector, device::host, matrix::indices::NONE, scalar::sealed};

/// A whole row, or a part of one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Piece {
    pub begin: u32,
    pub len: u32,
    pub row: u32,
    /// Where a part leaves its result, or [`NONE`] for a whole row.
    pub slot: u32,
}

/// A row that is cut, with the consecutive slots of its parts.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Split {
    pub begin: u32,
    pub len: u32,
    pub row: u32,
    pub first_slot: u32,
    pub parts: u32,
}

impl sealed::Element for Piece {}
impl sealed::Element for Split {}

impl Piece {
    pub fn positions(self) -> std::ops::Range<usize> {
        self.begin as usize..(self.begin + self.len) as usize
    }
}

impl Split {
    pub fn slots(self) -> std::ops::Range<usize> {
        self.first_slot as usize..(self.first_slot + self.parts) as usize
    }

    pub fn whole(self) -> Piece {
        Piece { begin: self.begin, len: self.len, row: self.row, slot: NONE }
    }
}

pub(super) struct Plan {
    /// On the CPU in the order of the rows, and on a GPU in the order of `cuda/plan.cu`.
    pub pieces: Vector<'static, Piece>,
    pub splits: Vector<'static, Split>,
}

/// The most edges in a piece of an ordinary row.
///
/// A GPU takes some 16,000 pieces at once, so there a small graph needs short ones. But every part stores a row
/// of results, and there are to be no more than twice as many as nodes, or 2¹⁷.
fn piece_limit(rows: usize, edges: usize, is_gpu: bool) -> usize {
    (edges >> 14).clamp(if is_gpu { 32 } else { 256 }, 1024).max(edges.div_ceil(rows.max(1 << 16)))
}

/// The parts of a row. A huge one gets √len, so that neither a part nor their merger is a long chain.
fn parts(len: usize, limit: usize) -> usize {
    len.div_ceil(limit.max(len.isqrt()))
}

impl Plan {
    pub fn new(offsets: &Vector<u32>, edges: usize) -> Result<Self> {
        let (rows, gpu) = (offsets.len() - 1, offsets.device().gpu());
        let limit = piece_limit(rows, edges, gpu.is_some());
        if let Some(gpu) = gpu {
            return cuda::plan(gpu, offsets, edges, limit);
        }
        let (mut pieces, mut splits, mut slots) = (host::room(rows + edges / limit)?, Vec::new(), 0);
        for (ends, row) in offsets.as_slice()?.windows(2).zip(0..) {
            let (begin, len) = (ends[0], ends[1] - ends[0]);
            if len as usize <= limit {
                pieces.push(Piece { begin, len, row, slot: NONE });
                continue;
            }
            let parts = parts(len as usize, limit) as u32;
            let start = |part: u32| begin + (u64::from(len) * u64::from(part) / u64::from(parts)) as u32;
            let piece = |part| Piece {
                begin: start(part),
                len: start(part + 1) - start(part),
                row,
                slot: slots + part,
            };
            pieces.extend((0..parts).map(piece));
            splits.push(Split { begin, len, row, first_slot: slots, parts });
            slots += parts;
        }
        Ok(Self { pieces: pieces.into(), splits: splits.into() })
    }

    /// The number of parts, for a graph with this many rows.
    pub fn slots(&self, rows: usize) -> usize {
        self.pieces.len() + self.splits.len() - rows
    }
}

#[test]
fn pieces_tile_the_edges_and_parts_are_few() {
    for lengths in [vec![0, 5, 33, 0, 32, 4000], vec![1 << 31], vec![40_000; 70_000]] {
        let ends = lengths.iter().scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        let offsets: Vec<u32> = [0].into_iter().chain(ends).collect();
        let (rows, edges) = (lengths.len(), offsets[lengths.len()]);
        let plan = Plan::new(&offsets[..].into(), edges as usize).unwrap();
        let pieces = plan.pieces.as_slice().unwrap();
        let tiled = pieces.iter().try_fold(0, |end, piece| (piece.begin == end).then_some(end + piece.len));
        assert_eq!(tiled, Some(edges));
        let slots = pieces.iter().map(|piece| piece.slot as usize).filter(|&slot| slot != NONE as usize);
        assert!(slots.eq(plan.splits.as_slice().unwrap().iter().flat_map(|split| split.slots())));
        assert!(plan.slots(rows) <= 2 * rows.max(1 << 16));
    }
}
