//! Undirected graphs with weighted vertices.

use std::ops::Range;

use crate::{
    Result,
    device::{host, parallel, threads::SharedSlice},
    matrix::{
        Rows,
        indices::{NONE, places_in},
    },
};

/// The vertices that a thread takes at a time.
pub(crate) const GRAIN: usize = 1 << 12;

/// How many vertices ahead a scattered walk asks for their edges.
pub(super) const AHEAD: usize = 12;

/// From the middle of a plane mesh with diagonal edges, a level has on average this many times the root of its vertices.
const FLAT_WIDTH: f64 = 2.0;

/// Each edge is listed at both of its ends, and no vertex is its own neighbour.
///
/// A subgraph may keep the edges that leave it. They all end at the weightless vertex [`outside`](Self::outside),
/// which comes after the last. So it is cut from its parent by a plain gather, with no test for each edge.
pub(crate) struct Graph {
    pub offsets: Vec<u32>,
    pub ends: Vec<u32>,
    /// The rows of the matrix that each vertex stands for.
    pub weights: Vec<u32>,
}

impl Graph {
    /// A graph whose edges are still to be written.
    pub fn with_degrees(
        len: usize,
        weight: impl Fn(usize) -> u32 + Sync,
        degree: impl Fn(usize) -> usize + Sync,
    ) -> Result<Self> {
        let Rows { offsets, columns: ends, .. } = Rows::with_lengths(len, len, degree)?;
        let weights = host::tabulate(len + 1, |v| if v < len { weight(v) } else { 0 })?;
        Ok(Self { offsets, ends, weights })
    }

    pub fn from_neighbours<Neighbours: Iterator<Item = u32>>(
        len: usize,
        weight: impl Fn(usize) -> u32 + Sync,
        neighbours: impl Fn(usize) -> Neighbours + Sync,
    ) -> Result<Self> {
        let mut graph = Self::with_degrees(len, weight, |v| neighbours(v).count())?;
        graph.fill(|grain, ends| grain.flat_map(&neighbours).enumerate().for_each(|(e, u)| ends[e] = u));
        Ok(graph)
    }

    /// Calls `fill` in parallel for each [`grain`](Self::grain) of vertices, with the ends of all their edges.
    pub fn fill(&mut self, fill: impl Fn(Range<usize>, &mut [u32]) + Sync) {
        let (len, grain) = (self.len(), self.grain());
        let (offsets, ends) = (&self.offsets, SharedSlice::new(&mut self.ends));
        parallel::for_each_piece(len, grain, &|grain| {
            let edges = offsets[grain.start] as usize..offsets[grain.end] as usize;
            // SAFETY: the grains' edges are disjoint.
            fill(grain, unsafe { ends.part(edges) });
        });
    }

    /// The vertices that a thread takes at a time, if it visits their edges.
    pub fn grain(&self) -> usize {
        (4 * GRAIN / (self.ends.len() / (self.len() + 1) + 1)).clamp(1, GRAIN)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn outside(&self) -> u32 {
        self.len() as u32
    }

    #[inline]
    pub fn edges(&self, v: u32) -> Range<usize> {
        self.offsets[v as usize] as usize..self.offsets[v as usize + 1] as usize
    }

    #[inline]
    pub fn neighbours(&self, v: u32) -> &[u32] {
        &self.ends[self.edges(v)]
    }

    #[inline]
    pub fn degree(&self, v: u32) -> usize {
        self.edges(v).len()
    }

    #[inline]
    pub fn weight(&self, v: u32) -> u32 {
        self.weights[v as usize]
    }

    #[inline]
    pub fn prefetch(&self, v: u32) {
        let neighbours = self.neighbours(v).as_ptr_range();
        host::prefetch(neighbours.start, 1);
        host::prefetch(neighbours.end, 1);
    }

    /// Whether some vertex has far more neighbours than most, as in a network and unlike in a mesh.
    pub fn has_hubs(&self) -> bool {
        self.offsets
            .windows(2)
            .map(|ends| ends[1] - ends[0])
            .max()
            .is_some_and(|most| most as usize > self.hub_degree())
    }

    /// Whether the levels of a search are about as narrow as in a plane mesh, where they have up to the root of its vertices.
    pub fn is_flat(&self) -> Result<bool> {
        let mut search = Search::new(self)?;
        let hub = (0..self.outside()).max_by_key(|&v| self.degree(v));
        let Some(farthest) = hub.map(|root| search.visit(root)) else { return Ok(true) };
        let (reached, levels) =
            (search.order().len() as f64, f64::from(search.distances[farthest as usize] + 1));
        Ok(reached / levels <= FLAT_WIDTH * reached.sqrt())
    }

    pub fn hub_degree(&self) -> usize {
        10 * self.ends.len().div_ceil(self.len().max(1))
    }

    /// The place of each vertex in a list. Those that are not listed, and the outside, get the list's length.
    pub fn places(&self, listed: &[u32]) -> Result<Vec<u32>> {
        places_in(listed, self.len() + 1)
    }

    /// The subgraph whose vertex `k` is `listed[k]`. `place` gives the new name of an edge's end.
    pub fn select(
        &self,
        listed: &[u32],
        weight: impl Fn(u32) -> u32 + Sync,
        place: impl Fn(u32) -> u32 + Sync,
    ) -> Result<Self> {
        let mut part = Self::with_degrees(listed.len(), |k| weight(listed[k]), |k| self.degree(listed[k]))?;
        part.fill(|grain, mut ends| {
            let mut ahead = listed[grain.clone()].iter().skip(AHEAD);
            for run in listed[grain].chunk_by(|&u, &v| u + 1 == v) {
                ahead.nth(run.len() - 1).inspect(|&&v| self.prefetch(v));
                let old = &self.ends[self.edges(run[0]).start..self.edges(run[run.len() - 1]).end];
                let new = ends.split_off_mut(..old.len()).expect("the degrees add up");
                new.iter_mut().zip(old).for_each(|(new, &old)| *new = place(old));
            }
        });
        Ok(part)
    }

    /// The subgraph whose vertex `k` is `listed[k]`, with the same weights.
    pub fn renumbered(&self, listed: &[u32]) -> Result<Self> {
        let places = self.places(listed)?;
        self.select(listed, |v| self.weight(v), |u| places[u as usize])
    }

    /// The subgraph whose vertex `k` is `listed[k]`, without the edges that leave it.
    pub fn induced(&self, listed: &[u32], weight: impl Fn(usize) -> u32 + Sync) -> Result<Self> {
        let places = self.places(listed)?;
        Self::from_neighbours(listed.len(), weight, |k| {
            let all = self.neighbours(listed[k]).iter().map(|&u| places[u as usize]);
            all.filter(|&u| (u as usize) < listed.len())
        })
    }
}

/// Breadth-first search.
pub(super) struct Search<'a> {
    graph: &'a Graph,
    /// The number of edges from the root that reached each vertex, or [`NONE`].
    pub distances: Vec<u32>,
    queue: Vec<u32>,
    reached: usize,
}

impl<'a> Search<'a> {
    pub fn new(graph: &'a Graph) -> Result<Self> {
        let distances = host::tabulate(graph.len() + 1, |v| if v < graph.len() { NONE } else { 0 })?;
        Ok(Self { graph, distances, queue: host::zeros(graph.len() + 1)?, reached: 0 })
    }

    /// Visits the component of a root that has not been reached, and returns a vertex farthest from it.
    pub fn visit(&mut self, root: u32) -> u32 {
        self.visit_from_all(&[root]);
        self.queue[self.reached - 1]
    }

    /// Visits the components of distinct roots that have not been reached. A vertex's distance is from the nearest root.
    pub fn visit_from_all(&mut self, roots: &[u32]) {
        let (graph, distances, queue) = (self.graph, &mut self.distances[..], &mut self.queue[..]);
        let (mut head, mut tail) = (self.reached, self.reached + roots.len());
        queue[head..tail].copy_from_slice(roots);
        roots.iter().for_each(|&root| distances[root as usize] = 0);
        while head < tail {
            if head + 2 * AHEAD < tail {
                host::prefetch(&graph.offsets[queue[head + 2 * AHEAD] as usize], 1);
                graph.prefetch(queue[head + AHEAD]);
            }
            let (v, next) = (queue[head], distances[queue[head] as usize] + 1);
            for &u in graph.neighbours(v) {
                let known = distances[u as usize];
                (queue[tail], distances[u as usize]) = (u, known.min(next));
                tail += usize::from(known == NONE);
            }
            head += 1;
        }
        self.reached = tail;
    }

    /// The vertices in the order in which they were reached.
    pub fn order(&self) -> &[u32] {
        &self.queue[..self.reached]
    }

    pub fn into_order(mut self) -> Vec<u32> {
        self.queue.truncate(self.reached);
        self.queue
    }
}
