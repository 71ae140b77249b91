//! Coordinates for a graph: each vertex's distances from a few far corners.
//!
//! Along an edge a distance changes by at most one, so the vertices at one distance separate the graph, and any
//! subgraph too. On a grid with a 5- or 7-point stencil these are the diagonals, which are lighter than the cuts along
//! the axes, and which local moves do not find.

use std::cmp::Ordering;

use super::{
    cut::{Cut, Side, Weights},
    hierarchy::{Level, graph_at},
};
use crate::{
    Result,
    device::{host, parallel},
    matrix::indices::indices_where,
    ordering::graph::{Graph, Search},
};

/// A box in three dimensions has four diagonals.
const AXES: usize = 4;

/// Corners are sought in a coarse graph of at most this many vertices, from so many probes that lie far apart.
const SKETCH: usize = 4000;
const PROBES: usize = 16;

/// The points that a thread sorts into layers at a time.
const PIECE: usize = 1 << 16;

/// Distances stop growing at the type's end.
pub(super) type Point = [u16; AXES];

pub(super) fn locate(finest: &Graph, levels: &[Level]) -> Result<Vec<Point>> {
    let depth = levels.iter().position(|level| level.graph.len() <= SKETCH).map_or(0, |level| level + 1);
    let corners = corners(graph_at(finest, levels, depth))?;
    let distances = parallel::map(AXES, 1, |axis| {
        // A corner of the finer graph has the fewest neighbours.
        let root = (0..depth).rev().try_fold(corners[axis], |coarse, level| {
            let finer = graph_at(finest, levels, level);
            let parents = &levels[level].parents;
            let children = indices_where(finer.len(), |v| parents[v] == coarse)?;
            Result::Ok(
                children.into_iter().min_by_key(|&v| finer.degree(v)).expect("a coarse vertex has a child"),
            )
        })?;
        distances_from(finest, root).map(|found| found.0)
    });
    let distances = distances.into_iter().collect::<Result<Vec<_>>>()?;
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
    let (mut nearest, mut probe, mut far) = (vec![u32::MAX; graph.len()], 0, Vec::new());
    for _ in 0..PROBES {
        let (distances, corner) = distances_from(graph, probe)?;
        nearest.iter_mut().zip(distances).for_each(|(nearest, distance)| *nearest = distance.min(*nearest));
        probe = (0..graph.outside()).max_by_key(|&v| nearest[v as usize]).unwrap_or_default();
        far.push(corner);
    }
    let with_axis = |k: usize| Ok((far[k], standardized(&distances_from(graph, far[k])?.0), 0.0f32));
    let mut found = parallel::map(PROBES, 1, with_axis).into_iter().collect::<Result<Vec<_>>>()?;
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

/// The weight at each distance from each landmark.
struct Layers {
    low: Point,
    high: Point,
    /// `weights[k][axis]` is that at the distance `low[axis] + k`.
    weights: Vec<[u32; AXES]>,
}

impl Layers {
    /// With no weight yet, and room for all of these points.
    fn spanning(points: &[Point]) -> Self {
        let (mut low, mut high) = ([u16::MAX; AXES], [0; AXES]);
        for point in points {
            for axis in 0..AXES {
                (low[axis], high[axis]) = (low[axis].min(point[axis]), high[axis].max(point[axis]));
            }
        }
        let span = (0..AXES).map(|axis| usize::from(high[axis] - low[axis]) + 1).max().unwrap_or_default();
        Self { low, high, weights: vec![[0; AXES]; span] }
    }

    #[inline]
    fn add(&mut self, axis: usize, distance: u16, weight: u32) {
        self.weights[usize::from(distance - self.low[axis])][axis] += weight;
    }

    fn of(points: &[Point], weights: &[u32]) -> Self {
        let mut layers = Self::spanning(points);
        for (point, &weight) in points.iter().zip(weights) {
            (0..AXES).for_each(|axis| layers.add(axis, point[axis], weight));
        }
        layers
    }

    fn sum(self, other: Self) -> Self {
        let mut sum = Self::spanning(&[self.low, self.high, other.low, other.high]);
        for Self { low, high, weights } in [self, other] {
            for axis in 0..AXES {
                weights
                    .iter()
                    .zip(low[axis]..=high[axis])
                    .for_each(|(layer, distance)| sum.add(axis, distance, layer[axis]));
            }
        }
        sum
    }
}

/// The best cut at one distance from a landmark.
pub(super) fn slice(graph: &Graph, points: &[Point]) -> Result<Cut> {
    let pieces = parallel::map_pieces(points.len(), PIECE, |piece| {
        Layers::of(&points[piece.clone()], &graph.weights[piece])
    });
    let Layers { low, high, weights: layers } =
        pieces.into_iter().reduce(Layers::sum).expect("a domain has vertices");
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
