//! A piece of the graph, and the search for its separator.
//!
//! Two kinds of cut compete. One is grown on the coarsest graph and refined on each finer one (Hendrickson and Leland,
//! 1995; Karypis and Kumar, 1998). The other is a slice at one distance from a landmark. In a large domain that is no grid,
//! the better one is then straightened.

use super::{
    band,
    cut::{Cut, Side, Weights},
    hierarchy::{self, Level},
    landmarks::{self, Point},
    refine::Refiner,
};
use crate::{
    Result,
    device::parallel,
    matrix::indices::gather,
    ordering::graph::{GRAIN, Graph},
    random,
};

/// Domains with more than this share of the graph have the separators that cost nearly all flops.
const LARGE_SHARE: f64 = 0.02;

/// A domain grows a cut for each such share that it has, up to this many.
const MAX_TRIES: usize = 8;

/// Once slices have won so often in a row, the graph is a grid, and its small domains try nothing else.
const CONVINCING_WINS: u32 = 3;

/// A slice that costs more than this many times the grown cut is not worth refining.
const HOPELESS: f32 = 1.3;

pub(super) struct Domain {
    pub graph: Graph,
    pub seed: u64,
    pub has_hubs: bool,
    levels: Vec<Level>,
    /// They are inherited, or else found while the first cut grows.
    points: Vec<Point>,
    /// The vertices above which a domain is large.
    large: usize,
    /// The slices that have won in a row, in the domains from which this one was cut.
    wins: u32,
}

impl Domain {
    /// For a connected part of a graph of `whole` vertices.
    pub fn new(graph: Graph, whole: usize, seed: u64) -> Result<Self> {
        let levels = hierarchy::build(&graph)?;
        let large = (LARGE_SHARE * whole as f64) as usize;
        Ok(Self { has_hubs: graph.has_hubs(), graph, seed, levels, points: Vec::new(), large, wins: 0 })
    }

    /// The domain of the `listed` vertices, which lie on this side of a cut.
    pub fn part(&self, side: Side, listed: &[u32]) -> Result<Self> {
        let is_in_grid = self.wins >= CONVINCING_WINS && listed.len() <= self.large;
        let levels = if self.has_hubs || is_in_grid { &[][..] } else { &self.levels };
        let (graph, levels) = hierarchy::restrict(&self.graph, levels, listed)?;
        let (points, seed) = (gather(&self.points, listed)?, random::bits(self.seed, side as u64));
        Ok(Self { graph, seed, levels, points, ..*self })
    }

    pub fn separate(&mut self) -> Result<Cut> {
        let (mut points, expects_win) = (std::mem::take(&mut self.points), self.wins > 0);
        let by_slicing = || -> Result<(f32, Cut)> {
            if points.is_empty() {
                points = landmarks::locate(&self.graph, &self.levels)?;
            }
            // A slice that is expected to win is refined at once, while the other cut still grows.
            let slice = landmarks::slice(&self.graph, &points)?;
            Ok((slice.cost(), if expects_win { refined(&self.graph, slice)? } else { slice }))
        };
        let (slice, grown) = rayon::join(by_slicing, || self.grow());
        let ((unrefined_cost, mut slice), grown) = (slice?, grown?);
        self.points = points;

        let to_beat = grown.as_ref().map_or(f32::INFINITY, Cut::cost);
        self.wins = if unrefined_cost <= to_beat { self.wins + 1 } else { 0 };
        if !expects_win && unrefined_cost <= HOPELESS * to_beat {
            slice = refined(&self.graph, slice)?;
        }
        let best = grown.into_iter().fold(slice, |slice, grown| grown.or_cheaper(slice));
        if self.graph.len() <= self.large || self.wins > 0 || self.has_hubs {
            return Ok(best);
        }
        refined(&self.graph, band::straightened(&self.graph, best)?)
    }

    /// Grows cuts from random vertices of the coarsest graph. Fewer of them go on to each finer graph, where work costs more.
    fn grow(&self) -> Result<Option<Cut>> {
        let Some(Level { graph: coarsest, .. }) = self.levels.last() else { return Ok(None) };
        let total: u32 = coarsest.weights.iter().sum();
        let from_root = |k| {
            let root = (random::bits(!self.seed, k) % coarsest.len() as u64) as usize;
            let weights = Weights([0, total - coarsest.weights[root], coarsest.weights[root]]);
            let mut cut =
                Cut::new(coarsest, weights, |v| if v == root { Side::Separator } else { Side::Right })?;
            let mut refiner = Refiner::new(coarsest)?;
            refiner.pass(&mut cut, Side::Left, coarsest.len());
            refiner.refine(&mut cut);
            Ok(cut)
        };
        let tries = (self.graph.len() / (self.large + 1)).clamp(1, MAX_TRIES) as u64;
        let mut cuts = (0..tries).map(from_root).collect::<Result<Vec<_>>>()?;
        for (depth, level) in self.levels.iter().enumerate().rev() {
            let finer = hierarchy::graph_at(&self.graph, &self.levels, depth);
            cuts.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
            // Cuts of the same cost are nearly always one cut, or its mirror image.
            cuts.dedup_by_key(|cut| cut.cost());
            cuts.truncate((self.graph.len() / finer.len()).isqrt());
            let on_finer = |k: usize| refined(finer, cuts[k].project(&level.parents)?);
            cuts = parallel::map(cuts.len(), GRAIN / finer.len() + 1, on_finer)
                .into_iter()
                .collect::<Result<_>>()?;
        }
        Ok(cuts.pop())
    }
}

fn refined(graph: &Graph, mut cut: Cut) -> Result<Cut> {
    Refiner::new(graph)?.refine(&mut cut);
    Ok(cut)
}
