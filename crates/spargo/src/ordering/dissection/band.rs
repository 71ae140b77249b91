//! The smallest separator in a band around a given one. It straightens bends that are too wide for local moves.
//!
//! By Menger's theorem it has one vertex on each of the most disjoint paths that cross the band. Those paths are a
//! matching: give each vertex a left half and a right half, and match each left half with the right half of the next
//! vertex on its path, or else with its own. A vertex on the band's left rim has only a left half, and likewise on the right.
//! The matching grows by pushing and relabelling (Goldberg and Kennedy, 1995). It counts vertices, not their weights.

use std::{collections::VecDeque, ops::Range};

use super::cut::{Cut, Side};
use crate::{
    Result,
    device::host,
    matrix::indices::{NONE, indices_where},
    ordering::graph::Graph,
};

/// On each side, the band has at most this many times the separator's vertices, and this share of the part's.
/// A wider one costs a tenth more time for a twentieth fewer flops.
const DEPTH: f32 = 40.0;
const SHARE: f32 = 0.3;

/// Meshes need under ten rounds. A matching that is cut short still gives a separator.
const MAX_ROUNDS: usize = 40;

/// The cheaper of the given cut and those of the band.
pub(super) fn straightened(graph: &Graph, cut: Cut) -> Result<Cut> {
    let mut band = Band::around(graph, &cut)?;
    band.match_halves()?;
    let (left, right) = rayon::join(|| band.cut(&cut, Side::Left), || band.cut(&cut, Side::Right));
    Ok(cut.or_cheaper(left?).or_cheaper(right?))
}

struct Band {
    graph: Graph,
    /// Its vertices' names in the domain.
    listed: Vec<u32>,
    /// For each left half and each right half: the vertex of its mate, the outside if it is absent, or else `free`.
    mates: [Vec<u32>; 2],
    free: u32,
}

impl Band {
    fn around(graph: &Graph, cut: &Cut) -> Result<Self> {
        let (mut listed, mut unseen) = (cut.separator.clone(), cut.sides.clone());
        // A rim is what a breadth-first search has reached and not yet left.
        let [left_rim, right_rim] = [Side::Left, Side::Right].map(|side| {
            let part = graph.len() as f32 * cut.weights.0[side as usize] as f32 / cut.weights.total() as f32;
            let (start, width) =
                (listed.len(), (DEPTH * cut.separator.len() as f32).min(SHARE * part) as usize);
            let mut expand = |listed: &mut Vec<u32>, k: usize| {
                for &u in graph.neighbours(listed[k]) {
                    if unseen[u as usize] == side {
                        unseen[u as usize] = Side::Outside;
                        listed.push(u);
                    }
                }
            };
            (0..cut.separator.len()).for_each(|k| expand(&mut listed, k));
            let mut rim = start;
            while rim < listed.len() && listed.len() < start + width {
                expand(&mut listed, rim);
                rim += 1;
            }
            rim..listed.len()
        });
        let (absent, free) = (listed.len() as u32, listed.len() as u32 + 1);
        let halves = |own: &Range<usize>, other: &Range<usize>| {
            host::tabulate(listed.len() + 1, |v| {
                if own.contains(&v) {
                    free
                } else if other.contains(&v) {
                    absent
                } else {
                    v as u32
                }
            })
        };
        let mates = [halves(&left_rim, &right_rim)?, halves(&right_rim, &left_rim)?];
        Ok(Self { graph: graph.renumbered(&listed)?, listed, mates, free })
    }

    /// A free left half takes the right half that seems nearest to a free one, and so frees that half's mate.
    fn match_halves(&mut self) -> Result<()> {
        let mut waiting = VecDeque::from(indices_where(self.graph.len(), |v| self.mates[0][v] == self.free)?);
        for _ in 0..MAX_ROUNDS {
            let mut distances = self.distances(Side::Right)?;
            for _ in 0..=self.graph.len() {
                let Some(v) = waiting.pop_front() else { return Ok(()) };
                // The distance is in the high digits, so that the two least are found without a branch.
                let rated = |&u: &u32| u64::from(distances[u as usize]) << 32 | u64::from(u);
                let two_least =
                    |(least, next): (u64, u64), new: u64| (least.min(new), next.min(least.max(new)));
                let (nearest, next) =
                    self.graph.neighbours(v).iter().map(rated).fold((rated(&v), u64::MAX), two_least);
                let u = nearest as u32;
                if distances[u as usize] == NONE {
                    continue;
                }
                distances[u as usize] = ((next >> 32) as u32).saturating_add(1);
                self.mates[0][v as usize] = u;
                let freed = std::mem::replace(&mut self.mates[1][u as usize], v);
                if freed != self.free {
                    self.mates[0][freed as usize] = self.free;
                    waiting.push_back(freed);
                }
            }
        }
        Ok(())
    }

    /// How many changes of mate it takes to free each half on this side, or [`NONE`].
    fn distances(&self, side: Side) -> Result<Vec<u32>> {
        let (n, own, other) =
            (self.graph.len(), &self.mates[side as usize], &self.mates[side.opposite() as usize]);
        let mut distances = host::tabulate(n + 2, |v| if v < n && own[v] != self.free { NONE } else { 0 })?;
        let mut level = indices_where(n, |v| distances[v] == 0)?;
        // The halves of the other side that have been reached, and those that the current level reaches first.
        let (mut is_reached, mut reached) = (host::zeros::<bool>(n + 1)?, host::zeros::<u32>(n + 2)?);
        let mut distance = 0;
        while !level.is_empty() {
            let mut count = 0;
            let mut reach = |u: u32| {
                reached[count] = u;
                count += usize::from(!std::mem::replace(&mut is_reached[u as usize], true));
            };
            for &v in &level {
                reach(v);
                self.graph.neighbours(v).iter().for_each(|&u| reach(u));
            }
            distance += 1;
            level.clear();
            for mate in reached[..count].iter().map(|&u| other[u as usize]) {
                if distances[mate as usize] == NONE {
                    distances[mate as usize] = distance;
                    level.push(mate);
                }
            }
        }
        distances[n] = NONE;
        Ok(distances)
    }

    /// The smallest separator that is nearest to this side. That part has the halves which can be freed (Kőnig, 1931).
    fn cut(&self, old: &Cut, side: Side) -> Result<Cut> {
        let (distances, mut sides, mut weights) = (self.distances(side)?, old.sides.clone(), old.weights);
        let mut separator = Vec::new();
        for (&name, v) in self.listed.iter().zip(0..) {
            let is_near = |&u: &u32| distances[u as usize] != NONE;
            let is_on_rim = self.mates[side.opposite() as usize][v as usize] == self.graph.outside();
            let new = if is_near(&v) {
                side
            } else if is_on_rim || self.graph.neighbours(v).iter().any(is_near) {
                separator.push(name);
                Side::Separator
            } else {
                side.opposite()
            };
            weights.shift(self.graph.weight(v), std::mem::replace(&mut sides[name as usize], new), new);
        }
        Ok(Cut { sides, separator, weights })
    }
}
