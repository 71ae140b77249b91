//! Nested dissection (George, 1973): order a separator last, and the two parts that it leaves in the same way before it.
//!
//! Each piece of work has a seed that follows from its place in the recursion, so the threads' timing changes nothing.

mod band;
mod coarsen;
mod cut;
mod domain;
mod hierarchy;
mod landmarks;
mod leaf;
mod numbering;
pub(super) mod partition;
mod refine;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use self::{
    cut::{Side, members},
    domain::Domain,
};
use super::graph::{GRAIN, Graph, Search};
use crate::{
    Progress, Result,
    matrix::indices::{NONE, gather, indices_where},
    random,
};

/// The vertices in their order of elimination.
pub(super) fn order(graph: &Graph, seed: u64, progress: &Progress) -> Result<Vec<u32>> {
    // A dense row would be in every separator, so it goes last at once.
    let [mut order, mut dense] = sparse_and_dense(graph)?;
    dense.sort_by_key(|&v| graph.degree(v));
    let sparse =
        (!dense.is_empty()).then(|| graph.induced(&order, |k| graph.weight(order[k]))).transpose()?;

    let dissection = Dissection { whole: graph, progress, placed: AtomicUsize::new(0) };
    dissection.report()?;
    dissection.split_components(sparse.as_ref().unwrap_or(graph), &mut order, seed)?;
    order.extend(dense);
    Ok(order)
}

/// The vertices that a separator can cut off, and those with too many neighbours for that.
pub(super) fn sparse_and_dense(graph: &Graph) -> Result<[Vec<u32>; 2]> {
    let crowded = (2 * graph.len().isqrt()).max(graph.hub_degree());
    let is_dense = |v: usize| graph.degree(v as u32) > crowded;
    Ok([indices_where(graph.len(), |v| !is_dense(v))?, indices_where(graph.len(), is_dense)?])
}

/// Its methods take the `names` that a subgraph's vertices have in the whole graph, and sort them for elimination.
struct Dissection<'a> {
    whole: &'a Graph,
    progress: &'a Progress,
    /// The vertices in the leaves that are done.
    placed: AtomicUsize,
}

impl Dissection<'_> {
    /// Each component is renumbered breadth first, which brings neighbours close in memory.
    fn split_components(&self, graph: &Graph, mut names: &mut [u32], seed: u64) -> Result<()> {
        let (mut search, mut ends) = (Search::new(graph)?, vec![0]);
        for root in 0..graph.outside() {
            if search.distances[root as usize] == NONE {
                search.visit(root);
                // Small components share a leaf.
                if ends.len() > 1 && search.order().len() - ends[ends.len() - 2] <= leaf::MAX_SIZE {
                    ends.pop();
                }
                ends.push(search.order().len());
            }
        }
        let (reached, places) = (search.order(), graph.places(search.order())?);
        names.copy_from_slice(&gather(names, reached)?);
        let piece = |ends: &[usize]| Some((ends[0], names.split_off_mut(..ends[1] - ends[0])?));
        let pieces: Vec<_> = ends.windows(2).filter_map(piece).collect();
        pieces.into_par_iter().try_for_each(|(first, names)| {
            if names.len() <= leaf::MAX_SIZE {
                return self.order_leaf(names);
            }
            let place = |u: u32| (places[u as usize] - first as u32).min(names.len() as u32);
            let component = graph.select(&reached[first..][..names.len()], |v| graph.weight(v), place)?;
            self.dissect(Domain::new(component, self.whole.len(), random::bits(seed, first as u64))?, names)
        })
    }

    fn dissect(&self, mut domain: Domain, names: &mut [u32]) -> Result<()> {
        if names.len() >= GRAIN {
            self.report()?;
        }
        let cut = domain.separate()?;
        let [left, right] = [members(&cut.sides, Side::Left)?, members(&cut.sides, Side::Right)?];
        names.copy_from_slice(&gather(names, &[&left[..], &right, &cut.separator].concat())?);
        let (left_names, rest) = names.split_at_mut(left.len());
        let right_names = &mut rest[..right.len()];

        let part = |side, listed: Vec<u32>| {
            (listed.len() > leaf::MAX_SIZE).then(|| domain.part(side, &listed)).transpose()
        };
        let (left, right) = rayon::join(|| part(Side::Left, left), || part(Side::Right, right));
        drop((domain, cut));
        let order = |part: Option<Domain>, names: &mut [u32]| match part {
            // Without its separator, a network falls into many pieces.
            Some(part) if part.has_hubs => self.split_components(&part.graph, names, part.seed),
            Some(part) => self.dissect(part, names),
            None => self.order_leaf(names),
        };
        let (left, right) = rayon::join(|| order(left?, left_names), || order(right?, right_names));
        left.and(right)
    }

    fn order_leaf(&self, names: &mut [u32]) -> Result<()> {
        leaf::order(self.whole, names);
        self.placed.fetch_add(names.len(), Relaxed);
        Ok(())
    }

    fn report(&self) -> Result<()> {
        let (placed, all) = (self.placed.load(Relaxed), self.whole.len());
        self.progress.report("ordering", placed as f64 / all as f64, format_args!("{placed} of {all} nodes"))
    }
}
