//! Coordinates for a graph: each vertex's distances from a few far corners.
//!
//! Along an edge a distance changes by at most one, so the vertices at one distance separate the graph, and any
//! subgraph too. On a grid with a 5- or 7-point stencil these are the diagonals, which are lighter than the cuts along
//! the axes, and which local moves do not find.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::{
    cut::{Cut, Side, Weights},
    hierarchy::{Level, graph_at},
};
use crate::{
    Result,
    device::host,
    ordering::graph::{Graph, Search},
};

/// A box in three dimensions has four diagonals.
const AXES: usize = 4;

/// Corners are sought in a coarse graph of at most this many vertices, from so many probes that lie far apart.
const SKETCH: usize = 4000;
const PROBES: usize = 16;

/// Distances stop growing at the type's end.
pub(super) type Point = [u16; AXES];

pub(super) fn locate(finest: &Graph, levels: &[Level]) -> Result<Vec<Point>> {
    let depth = levels.iter().position(|level| level.graph.len() <= SKETCH).map_or(0, |level| level + 1);
    let distances = corners(graph_at(finest, levels, depth))?.into_par_iter().map(|corner| {
        // A corner of the finer graph has the fewest neighbours.
        let root = (0..depth).rev().fold(corner, |coarse, level| {
            let finer = graph_at(finest, levels, level);
            let parents = &levels[level].parents;
            let children = (0..finer.outside()).filter(|&v| parents[v as usize] == coarse);
            children.min_by_key(|&v| finer.degree(v)).expect("a coarse vertex has a child")
        });
        distances_from(finest, root).map(|found| found.0)
    });
    let distances = distances.collect::<Result<Vec<_>>>()?;
    host::tabulate(finest.len(), |v| {
        std::array::from_fn(|axis| distances[axis][v].min(u16::MAX.into()) as u16)
    })
}

/// With a farthest vertex.
fn distances_from(graph: &Graph, root: u32) -> Result<(Vec<u32>, u32)> {
    let mut search = Search::new(graph)?;
    let farthest = search.visit(root);
    search.distances.pop();
    Ok((search.distances, farthest))
}

/// Far vertices of a connected graph, whose distances are as little alike as can be found.
fn corners(graph: &Graph) -> Result<Vec<u32>> {
    let (mut nearest, mut probe, mut found) = (vec![u32::MAX; graph.len()], 0, Vec::new());
    for _ in 0..PROBES {
        let (distances, corner) = distances_from(graph, probe)?;
        nearest.iter_mut().zip(distances).for_each(|(nearest, distance)| *nearest = distance.min(*nearest));
        probe = (0..graph.outside()).max_by_key(|&v| nearest[v as usize]).unwrap_or_default();
        found.push((corner, standardized(&distances_from(graph, corner)?.0), 0.0f32));
    }
    let mut chosen = Vec::new();
    while chosen.len() < AXES {
        let least_alike =
            (0..found.len()).min_by(|&a, &b| found[a].2.total_cmp(&found[b].2)).unwrap_or_default();
        let (corner, axis, _) = found.swap_remove(least_alike);
        for (_, other, likeness) in &mut found {
            *likeness = likeness.max(axis.iter().zip(other).map(|(a, b)| a * *b).sum::<f32>().abs());
        }
        chosen.push(corner);
    }
    Ok(chosen)
}

/// With mean 0 and norm 1, so that an inner product is a correlation.
fn standardized(distances: &[u32]) -> Vec<f32> {
    let mean = distances.iter().map(|&d| d as f32).sum::<f32>() / distances.len() as f32;
    let norm = distances.iter().map(|&d| (d as f32 - mean).powi(2)).sum::<f32>().sqrt();
    distances.iter().map(|&d| (d as f32 - mean) / norm.max(f32::MIN_POSITIVE)).collect()
}

/// The best cut at one distance from a landmark.
pub(super) fn slice(graph: &Graph, points: &[Point]) -> Result<Cut> {
    let (mut low, mut high) = ([u16::MAX; AXES], [0; AXES]);
    for point in points {
        for axis in 0..AXES {
            (low[axis], high[axis]) = (low[axis].min(point[axis]), high[axis].max(point[axis]));
        }
    }
    let span = (0..AXES).map(|axis| usize::from(high[axis] - low[axis]) + 1).max().unwrap_or_default();
    let mut layers = vec![[0u32; AXES]; span];
    for (point, weight) in points.iter().zip(&graph.weights) {
        (0..AXES).for_each(|axis| layers[usize::from(point[axis] - low[axis])][axis] += weight);
    }
    let total: u32 = layers.iter().map(|layer| layer[0]).sum();
    let (mut least, mut best) = (f32::INFINITY, (0, 0, Weights([0; 3])));
    for axis in 0..AXES {
        let mut left = 0;
        for (layer, distance) in layers.iter().zip(low[axis]..=high[axis]) {
            let weights = Weights([left, total - left - layer[axis], layer[axis]]);
            if weights.cost() < least {
                (least, best) = (weights.cost(), (axis, distance, weights));
            }
            left += layer[axis];
        }
    }
    let (axis, distance, weights) = best;
    Cut::new(graph, weights, |v| match points[v][axis].cmp(&distance) {
        Ordering::Less => Side::Left,
        Ordering::Equal => Side::Separator,
        Ordering::Greater => Side::Right,
    })
}
