//! Making a separator lighter, by moves in the manner of Fiduccia and Mattheyses (Ashcraft and Liu, 1994).
//!
//! A move takes a vertex from the separator to one part, and pulls its neighbours from the other part into the
//! separator. Its gain is the weight that the separator loses. A pass makes the best move again and again, all to the
//! same part, and also when it loses. Then it takes back those after the best cut that it saw.

use super::cut::{Cut, Side};
use crate::{Result, device::host, matrix::indices::NONE, ordering::graph::Graph};

/// Passes beyond these gain next to nothing.
const MAX_PASSES: usize = 20;

/// A pass gives up after about as many fruitless moves as shift the whole separator by a layer, within these bounds.
const PATIENCE: std::ops::Range<usize> = 10..1000;

pub(super) struct Refiner<'a> {
    graph: &'a Graph,
    /// Of the vertices in the separator.
    gains: Vec<i32>,
    queue: Queue,
    /// Each change of side in this pass, with the side that the vertex left.
    log: Vec<(u32, Side)>,
    sifted: [Vec<u32>; 2],
}

impl<'a> Refiner<'a> {
    pub fn new(graph: &'a Graph) -> Result<Self> {
        Ok(Self {
            graph,
            gains: host::zeros_in_parallel(graph.len() + 1)?,
            queue: Queue::new(),
            log: Vec::with_capacity(256),
            sifted: [vec![0; 64], vec![0; 64]],
        })
    }

    /// Runs passes, to each part in turn, until both have had one and the last has gained nothing.
    pub fn refine(&mut self, cut: &mut Cut) {
        let [left, right, _] = cut.weights.0;
        let mut to = if left <= right { Side::Left } else { Side::Right };
        for pass in 0..MAX_PASSES {
            let before = cut.cost();
            let patience = cut.separator.len().clamp(PATIENCE.start, PATIENCE.end);
            self.pass(cut, to, patience);
            if pass > 0 && cut.cost() >= 0.999 * before {
                break;
            }
            to = to.opposite();
        }
    }

    /// Stops after `patience` moves that lead to no better cut.
    pub fn pass(&mut self, cut: &mut Cut, to: Side, patience: usize) {
        let Self { graph, gains, queue, log, sifted: [pulls, relieved] } = self;
        let (sides, weights, from) = (&mut cut.sides[..], &graph.weights[..], to.opposite());
        queue.reset(cut.weights.total() as f32 / graph.len() as f32);
        for &v in &cut.separator {
            let pulled = graph
                .neighbours(v)
                .iter()
                .map(|&u| weights[u as usize] * u32::from(sides[u as usize] == from));
            gains[v as usize] = weights[v as usize] as i32 - pulled.sum::<u32>() as i32;
            queue.push(v, gains[v as usize]);
        }

        let (mut now, mut least, mut kept, mut fruitless, mut unseen) =
            (cut.weights, cut.weights.cost(), 0, 0, 0..graph.outside());
        while fruitless < patience || !cut.weights.is_balanced() {
            if now.0[to as usize] > now.0[from as usize] && !now.is_balanced() {
                break;
            }
            // A separator that runs out has swept a whole component, and goes on in another.
            let Some(v) = queue.pop().or_else(|| {
                (!cut.weights.is_balanced()).then(|| unseen.find(|&v| sides[v as usize] == from)).flatten()
            }) else {
                break;
            };
            let side = std::mem::replace(&mut sides[v as usize], to);
            if side == to {
                continue;
            }
            now.shift(weights[v as usize], side, to);
            log.push((v, side));
            for &u in sift(graph.neighbours(v), pulls, |u| sides[u as usize] == from) {
                let (weight, mut pulled) = (weights[u as usize], 0);
                sides[u as usize] = Side::Separator;
                now.shift(weight, from, Side::Separator);
                log.push((u, from));
                let is_relieved = |x: u32| {
                    pulled += weights[x as usize] * u32::from(sides[x as usize] == from);
                    sides[x as usize] == Side::Separator
                };
                for &x in sift(graph.neighbours(u), relieved, is_relieved) {
                    gains[x as usize] += weight as i32;
                    queue.push(x, gains[x as usize]);
                }
                gains[u as usize] = weight as i32 - pulled as i32;
                queue.push(u, gains[u as usize]);
            }
            fruitless += 1;
            if now.cost() < least {
                (cut.weights, least, kept, fruitless) = (now, now.cost(), log.len(), 0);
            }
        }

        log.drain(kept..).rev().for_each(|(v, side)| sides[v as usize] = side);
        cut.separator.extend(log.drain(..).filter(|change| change.1 == from).map(|change| change.0));
        cut.separator.retain(|&v| sides[v as usize] == Side::Separator);
    }
}

/// The vertices that are kept, found without a branch that the processor would mispredict.
#[inline]
fn sift<'a>(vertices: &[u32], kept: &'a mut Vec<u32>, mut keep: impl FnMut(u32) -> bool) -> &'a [u32] {
    if kept.len() < vertices.len() {
        kept.resize(vertices.len(), 0);
    }
    let (kept, mut count) = (&mut kept[..], 0);
    for &v in vertices {
        kept[count] = v;
        count += usize::from(keep(v));
    }
    &kept[..count]
}

/// Vertices by gain, in 64 stacks. The last in is the first out, so that moves follow each other along a surface.
///
/// Gains only rise in a pass. So a vertex is pushed again when its gain changes, and its older entries come out too late to count.
struct Queue {
    tops: [u32; 64],
    occupied: u64,
    /// A vertex, and the entry below it.
    entries: Vec<(u32, u32)>,
    stacks_per_gain: f32,
}

impl Queue {
    fn new() -> Self {
        Self { tops: [NONE; 64], occupied: 0, entries: Vec::with_capacity(512), stacks_per_gain: 1.0 }
    }

    fn reset(&mut self, mean_weight: f32) {
        self.entries.clear();
        (self.tops, self.occupied, self.stacks_per_gain) = ([NONE; 64], 0, 2.0 / mean_weight);
    }

    /// Most gains are negative, so a gain of 0 is on stack 48.
    #[inline]
    fn push(&mut self, v: u32, gain: i32) {
        let stack = ((gain as f32 * self.stacks_per_gain + 48.5) as i32).clamp(0, 63) as usize;
        self.entries.push((v, self.tops[stack]));
        self.tops[stack] = self.entries.len() as u32 - 1;
        self.occupied |= 1 << stack;
    }

    #[inline]
    fn pop(&mut self) -> Option<u32> {
        let stack = self.occupied.checked_ilog2()? as usize;
        let (v, below) = self.entries[self.tops[stack] as usize];
        self.tops[stack] = below;
        self.occupied ^= u64::from(below == NONE) << stack;
        Some(v)
    }
}
