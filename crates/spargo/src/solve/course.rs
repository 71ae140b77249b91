//! Whether [`Method::Auto`](super::Method::Auto) starts on an unsymmetric matrix with LU or with an iteration.
//!
//! Costs count in iterations of BiCGSTAB with ILU(0), and come from the pattern alone. An iteration goes first where LU is dear. It gets
//! about as many iterations as LU would cost, so that a wrong guess at most doubles the time.

use crate::{Pattern, Result, device::host, matrix::Rows};

/// An iteration takes about as long as so many flops of a factorization, for each entry of the matrix.
const FLOPS_PER_ENTRY: f64 = 150.0;

/// The ordering and the analysis take about so many iterations.
const ANALYSIS: f64 = 35.0;

/// Few systems converge in fewer iterations, so LU goes first if it costs no more.
const CHEAP: f64 = 150.0;

/// It also goes first with so few flops, which take some hundredths of a second.
const FEW_FLOPS: f64 = 1e9;

/// A matrix with so few entries is ordered in about that time, whatever its pattern suggests. A network's suggests far too much.
const FEW_ENTRIES: usize = 400_000;

/// No iteration gets more before LU takes over.
const MOST_PATIENCE: f64 = 900.0;

/// A mesh whose widest level has `w` unknowns takes about this many times `w³` flops, in two dimensions and in three.
const FLOPS_PER_CUBE: f64 = 25.0;

/// What to do with each unsymmetric matrix of one pattern.
#[derive(Clone)]
pub(super) enum Course {
    /// With the reason.
    Lu(String),
    /// LU takes over if BiCGSTAB stalls, or has not converged after so many iterations.
    Iterate(usize),
    /// LU is out of reach, or not wanted.
    OnlyIterate,
}

/// What an LU factorization of so many flops costs, for a matrix of so many entries.
pub(super) fn cost(flops: f64, entries: usize) -> f64 {
    ANALYSIS + flops / (FLOPS_PER_ENTRY * entries.max(1) as f64)
}

impl Course {
    /// `planned_flops` orders the matrix, and is called only if LU may well be cheap.
    pub fn new(
        pattern: &Pattern,
        solves: usize,
        planned_flops: impl FnOnce() -> Result<f64>,
    ) -> Result<Self> {
        let (entries, solves) = (pattern.nnz(), solves as f64);
        let cheap = CHEAP * solves;
        let mut flops =
            if entries <= FEW_ENTRIES { 0.0 } else { guessed_flops(pattern, cheap.max(MOST_PATIENCE))? };
        if cost(flops, entries) <= cheap {
            flops = planned_flops()?;
            // With the analysis paid for, only the flops remain.
            if flops <= FEW_FLOPS || cost(flops, entries) - ANALYSIS <= cheap {
                return Ok(Self::Lu("its LU factor is cheap".into()));
            }
        }
        Ok(Self::Iterate((cost(flops, entries) / solves).min(MOST_PATIENCE) as usize))
    }
}

/// The flops that breadth-first searches suggest, or any number that costs more than `enough`.
fn guessed_flops(pattern: &Pattern, enough: f64) -> Result<f64> {
    let flops = |width: usize| FLOPS_PER_CUBE * ((width * pattern.block_size()) as f64).powi(3);
    let is_enough = |width: usize| cost(flops(width), pattern.nnz()) > enough;
    // From the middle of a mesh the levels are up to twice as wide as from its edge, where the first search ends.
    let (width, last) = widest_level(pattern.rows(), 0, |width| is_enough(width / 2))?;
    let from_edge =
        if is_enough(width / 2) { width } else { widest_level(pattern.rows(), last, is_enough)?.0 };
    Ok(flops(width.min(from_edge)))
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
