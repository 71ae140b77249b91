//! Halving a graph, by matching its vertices in pairs and merging each pair.

use super::numbering::Numbering;
use crate::{
    Result,
    device::{host, parallel},
    matrix::{
        Rows,
        indices::{NONE, concatenate, indices_where},
    },
    ordering::graph::Graph,
};

/// The consecutive vertices that one thread matches among themselves.
const BLOCK: usize = 1 << 15;

pub(super) struct Coarse {
    pub graph: Graph,
    /// The number of the finest graph's edges that each edge stands for.
    pub strengths: Vec<u32>,
    /// The vertex into which each vertex of the finer graph, and its outside, has gone.
    pub parents: Vec<u32>,
}

pub(super) fn coarsen(graph: &Graph, strength: impl Fn(usize) -> u32 + Sync) -> Result<Coarse> {
    contract(graph, &strength, &matching(graph, &strength)?)
}

/// Each vertex's mate, which may be itself. A vertex takes the free neighbour that is tied to it most strongly for its weight.
fn matching(graph: &Graph, strength: &(impl Fn(usize) -> u32 + Sync)) -> Result<Vec<u32>> {
    // `vacancy` is 0 for a vertex that is taken.
    let favourite = |v: u32, vacancy: &dyn Fn(u32) -> f32| {
        let rated = graph.edges(v).map(|e| {
            let u = graph.ends[e];
            (vacancy(u) * strength(e) as f32 / graph.weight(u).max(1) as f32, u)
        });
        rated.fold((0.0, v), |best, next| if next.0 > best.0 { next } else { best }).1
    };
    let n = graph.len();
    let mut mates = host::tabulate(n + 1, |v| if v < n { NONE } else { n as u32 })?;
    parallel::for_each_chunk(&mut mates[..n], BLOCK, 1, |block, mates| {
        let first = (block * BLOCK) as u32;
        for v in first..first + mates.len() as u32 {
            if mates[(v - first) as usize] == NONE {
                let mate = favourite(v, &|u| match mates.get(u.wrapping_sub(first) as usize) {
                    Some(&mate) => f32::from(mate == NONE),
                    None => 0.99 * f32::from(u != graph.outside()),
                });
                // A vertex whose favourite is in another block waits.
                if let Some(slot) = mates.get_mut(mate.wrapping_sub(first) as usize) {
                    *slot = v;
                    mates[(v - first) as usize] = mate;
                }
            }
        }
    });
    for v in indices_where(n, |v| mates[v] == NONE)? {
        if mates[v as usize] == NONE {
            let mate = favourite(v, &|u| f32::from(mates[u as usize] == NONE));
            (mates[v as usize], mates[mate as usize]) = (mate, v);
        }
    }
    let singles = indices_where(n, |v| mates[v] == v as u32)?;
    // The leaves around a hub cannot be matched along edges, so they are paired with each other.
    if singles.len() > n / 4 {
        let mut waiting = host::tabulate(n + 1, |_| NONE)?;
        for v in singles {
            let hub = favourite(v, &|u| f32::from(u != graph.outside()));
            let slot = &mut waiting[if hub == v { n } else { hub as usize }];
            match std::mem::replace(slot, NONE) {
                NONE => *slot = v,
                mate => (mates[v as usize], mates[mate as usize]) = (mate, v),
            }
        }
    }
    Ok(mates)
}

fn contract(graph: &Graph, strength: &(impl Fn(usize) -> u32 + Sync), mates: &[u32]) -> Result<Coarse> {
    let elders = indices_where(graph.len(), |v| mates[v] >= v as u32)?;
    let places = graph.places(&elders)?;
    let parents = host::tabulate(graph.len() + 1, |v| places[v.min(mates[v] as usize)])?;
    let pair = |c: usize| {
        let (elder, mate) = (elders[c], mates[elders[c] as usize]);
        [elder, mate].into_iter().take(1 + usize::from(mate != elder))
    };

    struct Piece {
        degrees: Vec<u32>,
        ends: Vec<u32>,
        strengths: Vec<u32>,
    }
    let size = graph.grain().div_ceil(2);
    let pieces = parallel::map_pieces(elders.len(), size, |grain| {
        let bounds = grain.clone().map(|c| pair(c).map(|v| graph.degree(v)).sum::<usize>());
        let (most, all) = bounds.fold((0, 0), |(most, all), bound| (bound.max(most), all + bound));
        let (mut seen, mut strengths, mut degrees) =
            (Numbering::new(most.max(512)), vec![0; all], Vec::new());
        seen.vertices.reserve(all);
        for c in grain {
            let before = seen.vertices.len();
            for v in pair(c) {
                for e in graph.edges(v) {
                    let end = parents[graph.ends[e] as usize];
                    if end != c as u32 && end != elders.len() as u32 {
                        strengths[seen.number(end)] += strength(e);
                    }
                }
            }
            degrees.push((seen.vertices.len() - before) as u32);
            seen.forget();
        }
        strengths.truncate(seen.vertices.len());
        Piece { degrees, ends: seen.vertices, strengths }
    });

    let len = elders.len();
    let joined = |part: fn(&Piece) -> &[u32]| concatenate(&Vec::from_iter(pieces.iter().map(part)));
    let coarse = Graph {
        offsets: Rows::offsets(len, |c| pieces[c / size].degrees[c % size] as usize)?,
        ends: joined(|piece| &piece.ends)?,
        weights: host::tabulate(
            len + 1,
            |c| if c < len { pair(c).map(|v| graph.weight(v)).sum() } else { 0 },
        )?,
    };
    Ok(Coarse { graph: coarse, strengths: joined(|piece| &piece.strengths)?, parents })
}
