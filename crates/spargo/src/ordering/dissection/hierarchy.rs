//! Ever coarser versions of a graph.
//!
//! A graph is coarsened once. Each part that a separator leaves then inherits the coarse vertices in which it has
//! a share. Their edges may outnumber the true ones, but none is missing, so a coarse separator is still a separator.

use super::coarsen::{Coarse, coarsen};
use crate::{
    Result,
    device::host,
    matrix::indices::{gather, indices_where},
    ordering::graph::Graph,
};

/// A graph of this many vertices is not coarsened further.
const COARSEST: usize = 100;

/// A level is kept only if its vertices and edges are at most this share of the finer one's, which bounds the total.
const SHRINKAGE: f64 = 0.7;

pub(super) struct Level {
    pub graph: Graph,
    /// The vertex into which each vertex of the next finer graph, and its outside, has gone.
    pub parents: Vec<u32>,
}

/// The graph that is `depth` levels coarser than the finest.
pub(super) fn graph_at<'a>(finest: &'a Graph, levels: &'a [Level], depth: usize) -> &'a Graph {
    levels[..depth].last().map_or(finest, |level| &level.graph)
}

/// The coarse versions of a graph, from fine to coarse.
pub(super) fn build(finest: &Graph) -> Result<Vec<Level>> {
    let size = |graph: &Graph| graph.len() + graph.ends.len();
    let mut levels = Vec::<Level>::new();
    if finest.len() <= COARSEST {
        return Ok(levels);
    }
    let mut coarse = coarsen(finest, |_| 1)?;
    while coarse.graph.len() > COARSEST {
        let Coarse { graph, strengths, parents } = coarse;
        coarse = coarsen(&graph, |edge| strengths[edge])?;
        if size(&graph) as f64 <= SHRINKAGE * size(graph_at(finest, &levels, levels.len())) as f64 {
            levels.push(Level { graph, parents });
        } else {
            coarse.parents = gather(&coarse.parents, &parents)?;
        }
    }
    levels.push(Level { graph: coarse.graph, parents: coarse.parents });
    Ok(levels)
}

/// What is left of a graph and its levels if only the `listed` vertices are kept.
pub(super) fn restrict(finest: &Graph, levels: &[Level], listed: &[u32]) -> Result<(Graph, Vec<Level>)> {
    let (part, levels) =
        rayon::join(|| finest.renumbered(listed), || restrict_levels(levels, listed, &finest.weights));
    let mut levels = levels?;
    levels.reverse();
    Ok((part?, levels))
}

/// What is left of the levels, from coarse to fine, if the next finer graph keeps only these `children`.
fn restrict_levels(levels: &[Level], children: &[u32], child_weights: &[u32]) -> Result<Vec<Level>> {
    let Some((Level { graph, parents }, coarser)) =
        levels.split_first().filter(|_| children.len() > COARSEST)
    else {
        return Ok(Vec::new());
    };
    let mut weights = host::zeros_in_parallel::<u32>(graph.len())?;
    children.iter().for_each(|&v| weights[parents[v as usize] as usize] += child_weights[v as usize]);
    let listed = indices_where(graph.len(), |c| weights[c] > 0)?;

    let this_level = || -> Result<Level> {
        let places = graph.places(&listed)?;
        let parent =
            |k| children.get(k).map_or(listed.len() as u32, |&v| places[parents[v as usize] as usize]);
        Ok(Level {
            parents: host::tabulate(children.len() + 1, parent)?,
            graph: graph.select(&listed, |c| weights[c as usize], |u| places[u as usize])?,
        })
    };
    let (kept, level) = rayon::join(|| restrict_levels(coarser, &listed, &weights), this_level);
    let mut kept = kept?;
    kept.push(level?);
    Ok(kept)
}
