//! Orders of elimination that keep a factor sparse, and partitions that cut few edges.

mod amd;
mod dissection;
pub(crate) mod graph;
pub(crate) mod matching;
mod nodes;
mod twins;

use self::graph::Graph;
pub(crate) use self::{amd::MAX_SIZE as MAX_AMD_SIZE, nodes::Nodes};
use crate::{
    Progress, Result,
    device::host,
    matrix::{
        Rows,
        indices::{gather, indices_where},
    },
    names::named,
};

/// How the rows and columns are permuted before the factorization.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// Dissection, unless AMD is quick to try and saves a tenth of the flops.
    #[default]
    Auto,
    /// Nested dissection, on all threads. It is the best for meshes.
    Dissection,
    /// Approximate minimum degree, on one thread. It can be better for small problems and for networks.
    Amd,
    /// The matrix's own order.
    Natural,
    /// Row `p[k]` of the matrix is eliminated as the `k`-th.
    Given(Vec<u32>),
}
named!(Ordering, "ordering", Auto = "auto", Dissection = "dissection", Amd = "amd", Natural = "natural"; Given = "given");

impl Ordering {
    /// [`Given`](Self::Given), for a permutation that is checked now. It counts from 0, but a message about it counts from `index_base`.
    pub fn checked(permutation: Vec<u32>, index_base: usize) -> Result<Self> {
        crate::matrix::indices::checked_inverse(&permutation, permutation.len(), index_base, index_base)?;
        Ok(Self::Given(permutation))
    }
}

/// The vertices in the order of nested dissection, but for those that are to come `last`.
pub(crate) fn by_dissection(graph: &Graph, last: &[u32], seed: u64, progress: &Progress) -> Result<Vec<u32>> {
    ending_with(last, graph, |graph| {
        twins::order_merged(graph, |graph| dissection::order(graph, seed, progress))
    })
}

/// The vertices in the order of approximate minimum degree, but for those that are to come `last`.
pub(crate) fn by_amd(graph: &Graph, last: &[u32]) -> Result<Vec<u32>> {
    ending_with(last, graph, |graph| twins::order_merged(graph, amd::order))
}

/// Shares a square pattern's groups of `group` consecutive rows among so many parts, equally. Each part lists its groups in ascending order.
pub(crate) fn partition(rows: &Rows, group: usize, parts: usize, progress: &Progress) -> Result<Rows> {
    let (n, count) = (rows.len(), rows.len() / group);
    let groups = Rows {
        width: n,
        offsets: Rows::offsets(count, |_| group)?,
        columns: host::tabulate(n, |i| i as u32)?,
    };
    let graph = Nodes::of_groups(rows, groups)?.graph;

    // Dense rows are next to every part, so it does not matter which one has them.
    let [mut order, dense] = dissection::sparse_and_dense(&graph)?;
    let mut sizes = dissection::partition::split(&graph, &mut order, parts, progress)?;
    sizes[parts - 1] += dense.len();
    order.extend(dense);

    let mut listed =
        Rows { width: count, offsets: Rows::offsets(parts, |part| sizes[part])?, columns: order };
    for part in 0..parts {
        let range = listed.range(part);
        listed.columns[range].sort_unstable();
    }
    Ok(listed)
}

/// Has `order` order the graph without the vertices in `last`, and appends those.
fn ending_with(
    last: &[u32],
    graph: &Graph,
    order: impl FnOnce(&Graph) -> Result<Vec<u32>>,
) -> Result<Vec<u32>> {
    if last.is_empty() {
        return order(graph);
    }
    let positions = graph.places(last)?;
    let free = indices_where(graph.len(), |v| positions[v] as usize == last.len())?;
    let subgraph = graph.induced(&free, |k| graph.weight(free[k]))?;
    Ok([&gather(&free, &order(&subgraph)?)?, last].concat())
}
