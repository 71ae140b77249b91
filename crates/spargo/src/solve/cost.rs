//! What each way of solving is expected to cost, in seconds of a nominal machine. No clock is read, and the threads do not count.
//!
//! The rates were measured on two CPU cores and on an H100. Only their ratios matter, and only to within a factor of about two.

use super::options::Family;
use crate::{Pattern, Result, device::host, matrix::Rows};

/// A mesh whose widest level has `w` unknowns takes about this many times `w³` flops, in two dimensions and in three.
const FLOPS_PER_CUBE: f64 = 25.0;

/// Where nodes have many neighbours, a level is much wider than a separator, and the guess is up to this many times too high.
const MOST_OVERESTIMATE: f64 = 10.0;

/// In an iteration with ILU(0), the loops and the vectors of a row of blocks cost as much as this many entries.
const ENTRIES_PER_ROW: f64 = 10.0;

/// The levels of both incomplete factors, where they have not been counted: those of a cube with 50 cells to a side.
const USUAL_LEVELS: usize = 300;

/// A time as a fixed part, and a part for each stored entry.
type Rate = (f64, f64);

fn time((fixed, per_entry): Rate, entries: f64) -> f64 {
    fixed + per_entry * entries
}

struct Rates {
    /// An iteration with ILU(0): of BiCGSTAB, or two of conjugate gradients.
    iteration: Rate,
    /// What each level of its triangles adds to that.
    level: f64,
    /// An iteration with a V-cycle in place of ILU(0).
    multigrid_iteration: Rate,
    multigrid_setup: Rate,
    /// The ordering and the analysis, which run on the host, for each pair of coupled nodes.
    analysis: f64,
    flop: f64,
    /// A solve with a complete factor, for each of its entries.
    substitution: f64,
}

const CPU: Rates = Rates {
    iteration: (0.0, 1.5e-9),
    level: 0.0,
    multigrid_iteration: (0.0, 7e-9),
    multigrid_setup: (0.0, 50e-9),
    analysis: 130e-9,
    flop: 1.5e-11,
    substitution: 1e-9,
};

const GPU: Rates = Rates {
    iteration: (1e-4, 3e-11),
    level: 1e-6,
    multigrid_iteration: (5e-4, 1e-10),
    multigrid_setup: (8e-3, 1e-9),
    analysis: 100e-9,
    flop: 1e-13,
    substitution: 1e-11,
};

/// The costs for the matrices of one pattern and one symmetry, on their device.
#[derive(Clone)]
pub(super) struct Costs {
    pattern: Pattern,
    /// Of a distributed matrix, these are the largest on any rank, so that all ranks come to the same costs.
    entries: f64,
    block_rows: f64,
    /// The unknowns of a node, which may be more than those of a block.
    node_size: f64,
    is_symmetric: bool,
    levels: f64,
    rates: &'static Rates,
}

impl Costs {
    pub fn new(
        pattern: &Pattern,
        node_size: usize,
        is_symmetric: bool,
        levels: Option<usize>,
    ) -> Result<Self> {
        let rates = if pattern.device().gpu().is_some() { &GPU } else { &CPU };
        let largest = |count: usize| pattern.ranks().largest(count).map(|count| count as f64);
        Ok(Self {
            pattern: pattern.clone(),
            entries: largest(pattern.nnz())?,
            block_rows: largest(pattern.block_rows())?,
            node_size: node_size as f64,
            is_symmetric,
            levels: largest(levels.unwrap_or(USUAL_LEVELS))?,
            rates,
        })
    }

    /// The pairs of coupled nodes.
    fn couplings(&self) -> f64 {
        self.entries / self.node_size.powi(2)
    }

    /// An iteration of BiCGSTAB, or two of conjugate gradients.
    pub fn iteration(&self, family: Family) -> f64 {
        let (rates, entries) = (self.rates, self.entries);
        let work = entries + ENTRIES_PER_ROW * self.block_rows;
        let incomplete = time(rates.iteration, work) + rates.level * self.levels;
        match family {
            // The levels of a system shrink faster, but its smoother takes more steps.
            Family::Amg => time(rates.multigrid_iteration, entries),
            Family::Cpr => incomplete + time(rates.multigrid_iteration, self.couplings()),
            Family::Incomplete | Family::None => incomplete,
        }
    }

    pub fn setup(&self, family: Family) -> f64 {
        let incomplete = 3.0 * self.iteration(Family::Incomplete);
        match family {
            Family::Amg => time(self.rates.multigrid_setup, self.couplings() * self.node_size),
            Family::Cpr => time(self.rates.multigrid_setup, self.couplings()) + incomplete,
            Family::Incomplete | Family::None => incomplete,
        }
    }

    /// Cholesky's analysis works mostly on the nodes. LU's also scales and matches the single unknowns.
    fn analysis(&self) -> f64 {
        let per_coupling = if self.is_symmetric { self.node_size.sqrt() } else { 1.5 * self.node_size };
        self.rates.analysis * self.couplings() * per_coupling
    }

    /// A factorization whose analysis is paid for, with so many solves.
    pub fn planned_factorization(&self, (entries, flops): (u64, f64), solves: f64) -> f64 {
        self.rates.flop * flops + solves * self.rates.substitution * entries as f64
    }

    /// Whether a factorization may well cost less than `iterating`.
    pub fn factor_may_beat(&self, iterating: f64) -> Result<bool> {
        let is_cheap_to_know = self.analysis() <= iterating / 8.0;
        let bound = if is_cheap_to_know { MOST_OVERESTIMATE * iterating } else { iterating };
        Ok(self.guessed_factorization(bound)? <= bound)
    }

    /// The analysis and the factorization, as breadth-first searches suggest them; or any time above `enough`.
    fn guessed_factorization(&self, enough: f64) -> Result<f64> {
        if self.analysis() > enough {
            return Ok(self.analysis());
        }
        let (rows, triangles) = (self.pattern.fetched()?.rows(), if self.is_symmetric { 0.5 } else { 1.0 });
        let cost = |width: usize| {
            let unknowns = (width * self.pattern.block_size()) as f64;
            self.analysis() + self.rates.flop * triangles * FLOPS_PER_CUBE * unknowns.powi(3)
        };
        let is_enough = |width: usize| cost(width) > enough;
        // From the middle of a mesh the levels are up to twice as wide as from its edge, where the first search ends.
        let (width, last) = widest_level(rows, 0, |width| is_enough(width / 2))?;
        let from_edge = if is_enough(width / 2) { width } else { widest_level(rows, last, is_enough)?.0 };
        Ok(cost(width.min(from_edge)))
    }
}

/// The most vertices in a level of a search that starts at `root`, and then at each one that was not reached; and the last that the root reaches.
fn widest_level(rows: &Rows, root: u32, is_enough: impl Fn(usize) -> bool) -> Result<(usize, u32)> {
    let (mut is_reached, mut widest, mut last) = (host::zeros::<bool>(rows.len())?, 0, root);
    let (mut level, mut next) = (Vec::new(), Vec::new());
    for start in std::iter::once(root).chain(0..rows.len() as u32) {
        if !std::mem::replace(&mut is_reached[start as usize], true) {
            level.push(start);
        }
        while let Some(&vertex) = level.last() {
            (widest, last) = (widest.max(level.len()), if start == root { vertex } else { last });
            if is_enough(widest) {
                return Ok((widest, last));
            }
            let neighbours = level.drain(..).flat_map(|v| rows.row(v as usize));
            next.extend(neighbours.filter(|&&u| !std::mem::replace(&mut is_reached[u as usize], true)));
            std::mem::swap(&mut level, &mut next);
        }
    }
    Ok((widest, last))
}
