//! A graph's connected components, each listed so that neighbours are close in memory.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{
    Result,
    device::{host, parallel},
    matrix::{
        Rows,
        indices::{NONE, group_by_key},
    },
    ordering::graph::{Graph, Search},
};

/// A smaller graph is searched within a millisecond, which leads to slightly better separators.
const LARGE: usize = 1 << 15;

/// About so many vertices show whether a numbering is local.
const SAMPLE: usize = 1000;

/// A row for each component, in the order of their first vertices.
///
/// A large graph keeps its numbering if that is local already. Any other gives way to a breadth-first search, which only one thread can do.
pub(super) fn components(graph: &Graph) -> Result<Rows> {
    if graph.len() >= LARGE && is_local(graph) { in_own_order(graph) } else { breadth_first(graph) }
}

/// Whether the mean edge spans at most `n^(2/3)` numbers, as in a cube that is numbered layer by layer.
fn is_local(graph: &Graph) -> bool {
    let (mut edges, mut spans) = (0, 0);
    for v in (0..graph.outside()).step_by(graph.len() / SAMPLE + 1) {
        for &u in graph.neighbours(v).iter().filter(|&&u| u != graph.outside()) {
            (edges, spans) = (edges + 1, spans + u128::from(u.abs_diff(v)));
        }
    }
    (spans / edges.max(1)).pow(3) <= (graph.len() as u128).pow(2)
}

/// A row for each component, in the order in which a search from its first vertex reaches the others.
pub(super) fn breadth_first(graph: &Graph) -> Result<Rows> {
    let (mut search, mut offsets) = (Search::new(graph)?, vec![0]);
    for root in 0..graph.outside() {
        if search.distances[root as usize] == NONE {
            search.visit(root);
            host::push(&mut offsets, search.order().len() as u32)?;
        }
    }
    Ok(Rows { width: graph.len(), offsets, columns: search.into_order() })
}

/// By union-find on all threads. A parent is always an earlier vertex, so each root is its component's first, whatever their timing.
fn in_own_order(graph: &Graph) -> Result<Rows> {
    let n = graph.len();
    let parents = host::tabulate(n, |v| AtomicU32::new(v as u32))?;
    let parent = |v: u32| parents[v as usize].load(Relaxed);
    // Each step also shortens the path. Other threads do that too, so only a value that has been checked is returned.
    let root_of = |mut v: u32| loop {
        let above = parent(v);
        let next = parent(above);
        if next == above {
            return above;
        }
        parents[v as usize].store(next, Relaxed);
        v = next;
    };
    parallel::for_each(n, graph.grain(), |v| {
        let mut own = v as u32;
        for &u in graph.neighbours(v as u32).iter().filter(|&&u| u < v as u32) {
            let mut other = root_of(u);
            while other != own {
                // This fails if the later one is no longer a root.
                let (earlier, later) = (own.min(other), own.max(other));
                _ = parents[later as usize].compare_exchange(later, earlier, Relaxed, Relaxed);
                (own, other) = (root_of(own), root_of(other));
            }
        }
    });
    if parallel::all(n, graph.grain(), |v| v == 0 || parent(v as u32) != v as u32) {
        return Ok(Rows { width: n, offsets: vec![0, n as u32], columns: host::tabulate(n, |v| v as u32)? });
    }
    let mut listed = group_by_key(&host::tabulate(n, |v| root_of(v as u32))?)?;
    listed.offsets.dedup();
    Ok(listed)
}

#[cfg(test)]
mod tests {
    use super::{Graph, breadth_first, in_own_order};
    use crate::{Result, random::bits, with_threads};

    /// A square mesh keeps each edge by chance. At one half, its components have all sizes, and wind through every thread's share.
    #[test]
    fn union_find_agrees_with_a_search() -> Result<()> {
        const SIDE: usize = 200;
        for percent in [0, 30, 50, 70, 100] {
            let neighbours = |v: usize| {
                let beside = [v.wrapping_sub(SIDE), v.wrapping_sub(1), v + 1, v + SIDE].into_iter();
                let is_kept = move |u: usize| bits(u.min(v) as u64, u.max(v) as u64) % 100 < percent;
                beside.filter(move |&u| u < SIDE * SIDE && is_kept(u)).map(|u| u as u32)
            };
            let graph = Graph::from_neighbours(SIDE * SIDE, |_| 1, neighbours)?;
            let (found, mut expected) = (with_threads(7, || in_own_order(&graph))??, breadth_first(&graph)?);
            for component in 0..expected.len() {
                let range = expected.range(component);
                expected.columns[range].sort_unstable();
            }
            assert!(found.offsets == expected.offsets && found.columns == expected.columns, "{percent}%");
        }
        Ok(())
    }
}
