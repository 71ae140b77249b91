//! Choosing the number of neighbours and λ by cross-validation.
//!
//! The likelihood is a sum over the columns, so a few hundred of them rank the candidates nearly as all would.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Analysis, Options,
    fitting::fit_gaps,
    folds::{FOLDS, Folds},
    gaps::Records,
    options::Ridge,
    samples::{Anomalies, Samples},
    search::Search,
};
use crate::{
    Result,
    error::require,
    matrix::{Rows, indices::indices_where},
    random::uniform,
};

/// With a ridge of a share ρ, no column of `T` is longer than `1 / √ρ` in the sites' own units. Scaled to a unit diagonal, `T Tᵀ`
/// then has no eigenvalue below about `ρ / n`. The least share keeps that at so many ε, so that it can be factored.
const LEAST_ROUNDINGS: f64 = 1000.0;

/// Copies are sought among so many neighbours, unless the pattern is given.
const COPY_NEIGHBORS: usize = 31;

/// Gaps are imputed for the search by a model with at most so many neighbours, and with this share as its ridge.
const PILOT_NEIGHBORS: usize = 15;
const PILOT_SHARE: f64 = 1e-4;

/// That model sees all folds. What it overfits is in its draws, and the search would take it for real.
const PILOT_VALUES_PER_NEIGHBOR: usize = 10;

/// The columns that are scored: as many as this many flops allow for a fit, within these limits.
const FLOPS: usize = 1 << 28;
const FEWEST_COLUMNS: usize = 128;
const MOST_COLUMNS: usize = 1024;

/// What cross-validation chose.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The most neighbours that a site has.
    pub neighbors: usize,
    /// What is added to the diagonal of each block. If that is relative, this is its mean over the sites that vary.
    pub lambda: f64,
    /// The share of its own sum of squares that is added to each site, unless λ was given.
    pub relative_lambda: Option<f64>,
    /// The options with both fixed.
    pub options: Options,
    /// The candidates that were tried, by ascending neighbours and λ.
    pub trials: Vec<Trial>,
}

impl Choice {
    pub(super) fn ridge(&self) -> Ridge {
        self.relative_lambda.map_or(Ridge::Absolute(self.lambda), Ridge::Relative)
    }
}

/// A candidate of cross-validation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The most neighbours that a site has.
    pub neighbors: usize,
    /// As in [`Choice::lambda`].
    pub lambda: f64,
    /// That of the held-out samples, for each sample and site that was scored.
    pub mean_negative_log_likelihood: f64,
}

/// Where a site's neighbours come from: a pattern, or locations.
pub(super) trait Neighborhoods {
    /// The numbers of neighbours to choose among, in ascending order.
    fn candidates(&self, options: &Options) -> Result<Vec<usize>>;

    /// The pattern, with at most so many neighbours if that is a choice.
    fn analyze(&self, neighbors: usize) -> Result<Analysis>;

    /// The columns of some sites, for one of the candidates.
    fn columns_of(&self, sites: &[u32], neighbors: usize) -> Result<Rows>;

    /// Whether an earlier site is at the same place.
    fn repeats_a_place(&self, site: u32) -> bool;
}

/// What a ridge that is chosen is measured in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Units {
    /// Each site's own sum of squares.
    Own,
    /// The mean of those.
    Common,
}

/// The mean of the sums of squares that are not 0, or else 0.
pub(super) fn mean_of_varying(squares: &[f64]) -> f64 {
    /// The pieces are fixed, so that the sum has the same bits on any number of threads.
    const PIECE: usize = 1 << 14;
    let weight =
        1.0 / squares.par_iter().with_min_len(PIECE).filter(|&&square| square > 0.0).count().max(1) as f64;
    let of_piece = |piece: &[f64]| piece.iter().map(|square| weight * square).sum();
    squares.par_chunks(PIECE).map(of_piece).collect::<Vec<f64>>().iter().sum()
}

pub(super) fn choose(
    source: &dyn Neighborhoods,
    samples: &Samples,
    options: &Options,
    units: Units,
) -> Result<Choice> {
    options.check_lambda()?;
    let mut neighbors = source.candidates(options)?;
    let lambda_of = |ridge, unit: f64| match ridge {
        Ridge::Absolute(lambda) => lambda,
        Ridge::Relative(share) => share * unit,
    };
    let fix = |neighbors, ridge, unit, trials| {
        let mut options = options.clone().neighbors(neighbors);
        options.ridge = Some(ridge);
        let relative_lambda = if let Ridge::Relative(share) = ridge { Some(share) } else { None };
        Ok(Choice { neighbors, lambda: lambda_of(ridge, unit), relative_lambda, options, trials })
    };
    if let (&[neighbors], Some(ridge @ Ridge::Absolute(_))) = (&neighbors[..], options.ridge) {
        return fix(neighbors, ridge, 0.0, Vec::new());
    }
    let [means, squares] = samples.moments(options.center)?;
    let on_host = samples.checked(&squares)?;
    let unit = mean_of_varying(&on_host);
    if let (&[neighbors], Some(ridge)) = (&neighbors[..], options.ridge) {
        return fix(neighbors, ridge, unit, Vec::new());
    }
    require!(samples.count > 1, "one sample is too few for cross-validation; fix lambda and the neighbours");

    // The likelihood of a constant site grows without bound as λ falls, and a short record shows too little.
    let is_short = |site| samples.gaps.as_ref().is_some_and(|gaps| gaps.records.is_short(site));
    let eligible = indices_where(samples.sites, |site| on_host[site] > 0.0 && !is_short(site))?;
    let of_share =
        |share| if units == Units::Own { Ridge::Relative(share) } else { Ridge::Absolute(share * unit) };
    if eligible.is_empty() {
        return fix(neighbors[0], options.ridge.unwrap_or(of_share(1.0)), unit, Vec::new());
    }
    let ridges =
        options.ridge.map_or_else(|| shares(eligible.len()).map(of_share).collect(), |ridge| vec![ridge]);
    if ridges[0].is_lost_in(&on_host) {
        let rank = (samples.count - samples.count.div_ceil(FOLDS)).saturating_sub(options.center.into());
        neighbors.truncate(neighbors.partition_point(|&count| count < rank).max(1));
    }

    let most = neighbors[neighbors.len() - 1];
    let completed = samples
        .gaps
        .as_ref()
        .filter(|gaps| gaps.mask.is_some())
        .map(|gaps| complete(source, samples, &gaps.records, options, most))
        .transpose()?;
    let size = neighbors[neighbors.len() * 3 / 4] + 1;
    let affordable = (FLOPS / (size * size * (samples.count + size / 3))).clamp(FEWEST_COLUMNS, MOST_COLUMNS);
    let mut folds = Folds::new(source, completed.as_ref().unwrap_or(samples), &squares, options)?;
    folds.score_at(
        spread_sample(&eligible, affordable),
        most.min(COPY_NEIGHBORS),
        &Anomalies::of_all(samples, &means, options.center),
        &on_host,
    )?;

    let mut search = Search::new([neighbors.len(), ridges.len()], |[k, l], done| {
        let detail = format_args!("{} neighbours, lambda {:.1e}", neighbors[k], lambda_of(ridges[l], unit));
        options.progress.report("validating", done, detail)?;
        folds.loss(neighbors[k], ridges[l])
    });
    search.run()?;
    let trial = |(&[k, l], &loss): (&[usize; 2], &f64)| Trial {
        neighbors: neighbors[k],
        lambda: lambda_of(ridges[l], unit),
        mean_negative_log_likelihood: loss,
    };
    let [k, l] = search.best;
    fix(neighbors[k], ridges[l], unit, search.losses.iter().map(trial).collect())
}

/// The shares that a ridge may have, for so many sites. They rise by factors of √10, up to 1.
fn shares(sites: usize) -> impl Iterator<Item = f64> {
    let least = LEAST_ROUNDINGS * sites as f64 * f64::EPSILON;
    ((2.0 * least.log10()).ceil() as i32..=0).map(|half_decades| 10f64.powf(f64::from(half_decades) / 2.0))
}

/// The samples with their gaps drawn from a modest model. Only the neighbours' gaps matter, since no guess is ever scored.
fn complete(
    source: &dyn Neighborhoods,
    samples: &Samples,
    records: &Arc<Records>,
    options: &Options,
    most: usize,
) -> Result<Samples<'static>> {
    let neighbors =
        most.min(PILOT_NEIGHBORS).min(records.usual_overlap().div_ceil(PILOT_VALUES_PER_NEIGHBOR));
    let pilot = source.analyze(neighbors)?.thinned(records, neighbors)?.to(samples.device())?;
    Ok(fit_gaps(&pilot, samples, Ridge::Relative(PILOT_SHARE), options)?.completed)
}

/// One item from each of at most `count` equal stretches.
fn spread_sample(items: &[u32], count: usize) -> Vec<u32> {
    let count = count.min(items.len());
    let pick = |k: usize| {
        let stretch = &items[k * items.len() / count..(k + 1) * items.len() / count];
        stretch[(uniform(0, k as u64) * stretch.len() as f64) as usize]
    };
    (0..count).map(pick).collect()
}
