//! Orders of elimination that keep a Cholesky factor sparse.

mod amd;
mod dissection;
pub(crate) mod graph;
mod nodes;
mod twins;

use self::graph::Graph;
pub(crate) use self::{amd::MAX_SIZE as MAX_AMD_SIZE, nodes::Nodes};
use crate::{Progress, Result};

/// The vertices in the order of nested dissection.
pub(crate) fn by_dissection(graph: &Graph, seed: u64, progress: &Progress) -> Result<Vec<u32>> {
    twins::order_merged(graph, |graph| dissection::order(graph, seed, progress))
}

/// The vertices in the order of approximate minimum degree.
pub(crate) fn by_amd(graph: &Graph) -> Result<Vec<u32>> {
    twins::order_merged(graph, amd::order)
}
