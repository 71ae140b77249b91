//! Nested dissection (George, 1973): order a separator last, and the two parts that it leaves in the same way before it.
//!
//! Each piece of work has a seed that follows from its place in the recursion, so the threads' timing changes nothing.

mod band;
mod coarsen;
mod components;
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
    components::components,
    cut::{Side, members},
    domain::Domain,
};
use super::graph::{GRAIN, Graph};
use crate::{
    Progress, Result,
    matrix::indices::{concatenate, gather, indices_where},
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
    fn split_components(&self, graph: &Graph, mut names: &mut [u32], seed: u64) -> Result<()> {
        let (components, mut ends) = (components(graph)?, vec![0]);
        for end in components.offsets[1..].iter().map(|&end| end as usize) {
            // Small components share a leaf.
            if ends.len() > 1 && end - ends[ends.len() - 2] <= leaf::MAX_SIZE {
                ends.pop();
            }
            ends.push(end);
        }
        let (listed, places) = (&components.columns, graph.places(&components.columns)?);
        names.copy_from_slice(&gather(names, listed)?);
        let piece = |ends: &[usize]| Some((ends[0], names.split_off_mut(..ends[1] - ends[0])?));
        let pieces: Vec<_> = ends.windows(2).filter_map(piece).collect();
        pieces.into_par_iter().try_for_each(|(first, names)| {
            if names.len() <= leaf::MAX_SIZE {
                return self.order_leaf(names);
            }
            let place = |u: u32| (places[u as usize] - first as u32).min(names.len() as u32);
            let component = graph.select(&listed[first..][..names.len()], |v| graph.weight(v), place)?;
            self.dissect(Domain::new(component, self.whole.len(), random::bits(seed, first as u64))?, names)
        })
    }

    fn dissect(&self, mut domain: Domain, names: &mut [u32]) -> Result<()> {
        if names.len() >= GRAIN {
            self.report()?;
        }
        let cut = domain.separate()?;
        let on_side = |side| members(&cut.sides, side);
        let (left, right) = rayon::join(|| on_side(Side::Left), || on_side(Side::Right));
        let (left, right) = (left?, right?);

        let part = |side, listed: &[u32]| {
            (listed.len() > leaf::MAX_SIZE).then(|| domain.part(side, listed)).transpose()
        };
        let sort_names = || {
            let sorted = gather(names, &concatenate(&[&left, &right, &cut.separator])?);
            sorted.map(|sorted| names.copy_from_slice(&sorted))
        };
        let (parts, sorted) =
            rayon::join(|| rayon::join(|| part(Side::Left, &left), || part(Side::Right, &right)), sort_names);
        sorted?;
        let (left_names, rest) = names.split_at_mut(left.len());
        let right_names = &mut rest[..right.len()];
        drop((domain, cut, left, right));
        let order = |part: Option<Domain>, names: &mut [u32]| match part {
            // Without its separator, a network falls into many pieces.
            Some(part) if part.has_hubs => self.split_components(&part.graph, names, part.seed),
            Some(part) => self.dissect(part, names),
            None => self.order_leaf(names),
        };
        let (left, right) = rayon::join(|| order(parts.0?, left_names), || order(parts.1?, right_names));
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
