//! A graph's edges, grouped by one of their ends.

use std::sync::OnceLock;

use super::{cuda::Detour, indices, plan::Plan};
use crate::{Device, Result, Vector, device::Indices};

/// Each node at that end has a *row* of consecutive *positions*, in ascending order of edge id. So the first of
/// two equal messages has the lower id, and no result depends on how the graph was given.
pub(super) struct Adjacency {
    pub offsets: Indices,
    /// The other end of the edge at each position.
    pub neighbours: Indices,
    /// The id of the edge at each position, unless that is the position.
    pub ids: Option<Indices>,
    /// The number of nodes at the other end. Kernels rely on every neighbour being below it.
    pub columns: usize,
    pub plan: Plan,
    /// Made when a GPU first needs it, or `None` if it did not fit then.
    pub detour: OnceLock<Option<Detour>>,
}

impl Adjacency {
    pub fn new(offsets: Indices, neighbours: Indices, ids: Option<Indices>, columns: usize) -> Result<Self> {
        Ok(Self {
            plan: Plan::new(&offsets, neighbours.len())?,
            offsets,
            neighbours,
            ids,
            columns,
            detour: OnceLock::new(),
        })
    }

    /// From each edge's row and neighbour, in the order of the ids.
    pub fn from_ends(
        (rows, columns): (usize, usize),
        [row_of, neighbour_of]: [Indices; 2],
        is_sorted: bool,
    ) -> Result<Self> {
        let (offsets, ids) = indices::group(row_of, rows, is_sorted)?;
        let neighbours = match &ids {
            Some(ids) => indices::gather(&neighbour_of, ids)?,
            None => neighbour_of,
        };
        Self::new(offsets, neighbours, ids, columns)
    }

    /// Each edge's row and neighbour, in the order of the ids.
    pub fn ends(&self) -> Result<[Indices; 2]> {
        let rows = indices::ungroup(&self.offsets, self.edges())?;
        Ok(match &self.ids {
            Some(ids) => [indices::scatter(&rows, ids)?, indices::scatter(&self.neighbours, ids)?],
            None => [rows, self.neighbours.to(self.device())?],
        })
    }

    /// The same edges, grouped by their other end.
    pub fn transposed(&self) -> Result<Self> {
        let [rows, neighbours] = self.ends()?;
        Self::from_ends((self.columns, self.rows()), [neighbours, rows], false)
    }

    pub fn to(&self, device: &Device) -> Result<Self> {
        let copy = |array: &Vector<u32>| array.to(device);
        let ids = self.ids.as_ref().map(copy).transpose()?;
        Self::new(copy(&self.offsets)?, copy(&self.neighbours)?, ids, self.columns)
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn edges(&self) -> usize {
        self.neighbours.len()
    }

    /// The number of parts that rows are cut into.
    pub fn slots(&self) -> usize {
        self.plan.slots(self.rows())
    }

    pub fn device(&self) -> &Device {
        self.offsets.device()
    }
}
