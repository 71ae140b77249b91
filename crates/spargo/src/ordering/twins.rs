//! Merging indistinguishable vertices wherever they stand (Ashcraft, 1995), as when unknowns are numbered field by field.

use super::graph::Graph;
use crate::{
    Result,
    device::host,
    matrix::indices::{gather, group_by_key, indices_where},
    random::mix,
};

/// Merging is not worth a copy of the graph unless one vertex in this many goes.
const WORTHWHILE: usize = 32;

/// Has `order` order the graph in which twins are one vertex, and lists twins together. Neighbours must ascend.
pub(super) fn order_merged(
    graph: &Graph,
    order: impl FnOnce(&Graph) -> Result<Vec<u32>>,
) -> Result<Vec<u32>> {
    let n = graph.len();
    let hash =
        |v: u32| graph.neighbours(v).iter().fold(mix(v.into()), |sum, &u| sum.wrapping_add(mix(u.into())));
    let hashes = host::tabulate(n, |v| hash(v as u32))?;
    let others = |v, but| graph.neighbours(v).iter().filter(move |&&u| u != but);
    let eldest = host::tabulate(n, |v| {
        let is_twin = |u: u32| hashes[u as usize] == hashes[v] && others(u, v as u32).eq(others(v as u32, u));
        graph.neighbours(v as u32).iter().copied().find(|&u| is_twin(u)).map_or(v as u32, |u| u.min(v as u32))
    })?;
    let kept = indices_where(n, |v| eldest[v] == v as u32)?;
    if (n - kept.len()) * WORTHWHILE <= n {
        return order(graph);
    }
    let twins = group_by_key(&gather(&graph.places(&kept)?, &eldest)?)?;
    let merged = graph.induced(&kept, |k| twins.row(k).iter().map(|&v| graph.weight(v)).sum())?;
    Ok(order(&merged)?.iter().flat_map(|&k| twins.row(k as usize)).copied().collect())
}
