//! Starting values, from a sample of the blocks.
//!
//! The likelihood can have several maxima. Above all, a covariance whose range is far too long takes the field for noise, and stays there.

use super::{
    Field,
    scoring::{Iterate, Scoring},
};
use crate::Result;

/// The sample has about so many entries in its blocks, and at least so many blocks.
const SAMPLED_ENTRIES: usize = 1 << 22;
const LEAST_BLOCKS: usize = 256;

/// The grid of ranges falls by this factor, from as many radii to the spacing that the sites would have along a line.
const RANGE_FACTOR: f64 = 3.0;
const NUGGET_RATIOS: [f64; 3] = [1.0, 0.03, 1e-4];

/// Each start is improved until a step promises less than this, or for so many steps.
const TOLERANCE: f64 = 0.1;
const MOST_ITERATIONS: usize = 15;

/// The best of a few rough searches, each from the best point on a line of the grid.
pub(super) fn start(field: &Field) -> Result<Vec<f64>> {
    let (options, sites, ranges) = (&field.data.options, field.order.len(), field.metric.len());
    let sampled =
        (SAMPLED_ENTRIES / options.neighbors.min(sites).pow(2)).clamp(LEAST_BLOCKS, 16 * LEAST_BLOCKS);
    // An odd stride meets all slots of the tree's leaves, which hold their sites by rank.
    let scoring = Scoring::new(field, (sites / sampled) | 1);
    let progress = options.progress.as_stage("fitting", 0.0, "starting".into());
    let steps = if options.ranges.is_some() { 1 } else { 2 + (sites as f64).log(RANGE_FACTOR) as usize };

    // The unknowns at which the range `only`, or else every range, is so many steps down the grid.
    let at = |ratio: f64, only: Option<usize>, step: usize| {
        let range =
            |j| RANGE_FACTOR.ln() * if only.is_none_or(|only| only == j) { 1.0 - step as f64 } else { 1.0 };
        Vec::from_iter([-ratio.ln_1p()].into_iter().chain((0..ranges).map(range)).chain([ratio.ln()]))
    };
    let mut lines = Vec::from_iter(
        NUGGET_RATIOS.map(|ratio| Vec::from_iter((0..steps).map(|step| at(ratio, None, step)))),
    );
    // A field with two scales has a maximum for each. The grid's best points may all lie near the lower one, so every range gets a search.
    lines.extend((0..steps).map(|step| NUGGET_RATIOS.map(|ratio| at(ratio, None, step)).into()));
    if ranges > 1 && steps > 1 {
        // The field may vary quickly along one coordinate alone.
        lines.push(
            (0..ranges)
                .flat_map(|j| (1..steps).map(move |step| at(NUGGET_RATIOS[1], Some(j), step)))
                .collect(),
        );
    }
    let search = |line: Vec<Vec<f64>>| {
        let on_line = best_of(line.into_iter().map(|x| scoring.evaluate(x, false, &progress)))?;
        Ok(scoring.minimize(on_line, TOLERANCE, MOST_ITERATIONS)?.best)
    };
    best_of(lines.into_iter().map(search))
}

/// The unknowns of the first of the best.
fn best_of(trials: impl Iterator<Item = Result<Iterate>>) -> Result<Vec<f64>> {
    let trials = trials.map(|trial| trial.map(|it| (it.value, it.x))).collect::<Result<Vec<_>>>()?;
    Ok(trials.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("no line is empty").1)
}
