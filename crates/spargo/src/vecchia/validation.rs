//! Choosing the number of neighbours and λ by cross-validation.
//!
//! The likelihood is a sum over the columns, so a few hundred of them rank the candidates nearly as all would.

use std::{collections::BTreeMap, f64::consts::TAU};

use super::{
    Analysis, Locations, Options,
    columns::Columns,
    engine::engine,
    options::Bounds,
    regression::{Regression, Rule},
    samples::{self, Anomalies, Samples},
};
use crate::{
    Progress, Result,
    error::require,
    matrix::{Rows, indices::indices_where},
    random::uniform,
};

/// Each fold is a run of consecutive samples, so that samples which follow each other in time flatter no model.
const FOLDS: usize = 5;

/// The larger ones fill their kernels' tiles.
const NEIGHBORS: [usize; 16] = [0, 1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 23, 31, 39, 47, 63];

/// After 0, λ rises by factors of √10, from 10⁻¹² of a site's mean sum of squares to all of it.
const LAMBDAS: usize = 26;

/// A smaller gain, in nats for each sample and site, changes no choice. So rounding does not either.
const LEAST_GAIN: f64 = 1e-4;

/// The search for more neighbours ends after this many candidates in a row gain nothing.
const PATIENCE: usize = 3;

/// The columns that are scored: as many as this many flops allow for a fit, within these limits.
const FLOPS: usize = 1 << 28;
const FEWEST_COLUMNS: usize = 128;
const MOST_COLUMNS: usize = 1024;

/// With this granule, all candidates together need four kernels.
const GRANULE: usize = 16;

/// What cross-validation chose.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The most neighbours that a site has.
    pub neighbors: usize,
    /// What is added to the diagonal of each block.
    pub lambda: f64,
    /// The options with both fixed, and with default bounds that follow the samples' scale if λ was chosen.
    pub options: Options,
    /// The candidates that were tried, by ascending neighbours and λ.
    pub trials: Vec<Trial>,
}

/// A candidate of cross-validation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The most neighbours that a site has.
    pub neighbors: usize,
    /// What is added to the diagonal of each block.
    pub lambda: f64,
    /// That of the held-out samples, for each sample and site that was scored.
    pub mean_negative_log_likelihood: f64,
}

pub(super) fn for_pattern(analysis: &Analysis, samples: &Samples, options: &Options) -> Result<Choice> {
    let all = analysis.columns.rows();
    let columns_of = |sites: &[u32], _| {
        let column = |k: usize| all.row(sites[k] as usize);
        Rows::build(sites.len(), all.width, |k| column(k).len(), |k, row| row.copy_from_slice(column(k)))
    };
    choose(samples, options, &[analysis.neighbors()], &columns_of)
}

pub(super) fn for_locations(locations: &Locations, samples: &Samples, options: &Options) -> Result<Choice> {
    let mut candidates = Vec::new();
    for &wanted in options.neighbors.as_ref().map_or(&NEIGHBORS[..], std::slice::from_ref) {
        candidates.push(super::analysis::check_neighbors(samples.sites, wanted)?);
    }
    candidates.dedup();
    choose(samples, options, &candidates, &|sites, neighbors| locations.columns_of(sites, neighbors))
}

/// The columns of some sites, with at most so many neighbours.
type ColumnsOf<'a> = &'a dyn Fn(&[u32], usize) -> Result<Rows>;

fn choose(
    samples: &Samples,
    options: &Options,
    neighbors: &[usize],
    columns_of: ColumnsOf,
) -> Result<Choice> {
    options.check_lambda()?;
    let mut options = options.clone();
    let fix = |options: Options, neighbors, lambda, trials| {
        Ok(Choice { neighbors, lambda, options: options.neighbors(neighbors).lambda(lambda), trials })
    };
    if let (&[neighbors], Some(lambda)) = (neighbors, options.lambda) {
        return fix(options, neighbors, lambda, Vec::new());
    }
    require!(samples.count > 1, "one sample is too few for cross-validation; fix lambda and the neighbours");

    // The likelihood of a constant site grows without bound as λ falls, so it has no vote.
    let squares = samples.squares(options.center)?;
    let varying = indices_where(squares.len(), |site| squares[site] > 0.0)?;
    if varying.is_empty() {
        let lambda = options.lambda.unwrap_or(0.0);
        return fix(options, neighbors[0], lambda, Vec::new());
    }
    let unit: f64 = squares.iter().map(|square| square / varying.len() as f64).sum();
    let lambdas = match options.lambda {
        Some(lambda) => vec![lambda],
        None => {
            options.scale = (unit / samples.count as f64).sqrt();
            let rung = |k: usize| {
                if k == 0 { 0.0 } else { unit * 10f64.powf((k + 1) as f64 / 2.0 - LAMBDAS as f64 / 2.0) }
            };
            (0..LAMBDAS).map(rung).collect()
        }
    };

    let size = neighbors[neighbors.len() * 3 / 4] + 1;
    let affordable = (FLOPS / (size * size * (samples.count + size / 3))).clamp(FEWEST_COLUMNS, MOST_COLUMNS);
    let mut search = Search {
        folds: Folds::new(samples, &options, spread_sample(&varying, affordable), columns_of)?,
        neighbors,
        lambdas: &lambdas,
        losses: BTreeMap::new(),
        best: [0, 0],
        progress: &options.progress,
    };
    search.run()?;
    let trial = |(&[k, l], &loss): (&[usize; 2], &f64)| Trial {
        neighbors: neighbors[k],
        lambda: lambdas[l],
        mean_negative_log_likelihood: loss,
    };
    let ([k, l], trials) = (search.best, search.losses.iter().map(trial).collect());
    fix(options.clone(), neighbors[k], lambdas[l], trials)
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

/// Scores candidates at some of the sites.
struct Folds<'a> {
    folds: Vec<Anomalies<'a>>,
    center: bool,
    bounds: Bounds,
    sites: Vec<u32>,
    columns_of: ColumnsOf<'a>,
    /// By the number of neighbours.
    patterns: BTreeMap<usize, Columns>,
}

impl<'a> Folds<'a> {
    fn new(
        samples: &'a Samples,
        options: &Options,
        sites: Vec<u32>,
        columns_of: ColumnsOf<'a>,
    ) -> Result<Self> {
        let (count, center) = (FOLDS.min(samples.count), options.center);
        let fold = |k: usize| {
            let held_out = k * samples.count / count..(k + 1) * samples.count / count;
            Ok(Anomalies { samples, means: samples::means(samples, held_out.clone(), center)?, held_out })
        };
        let (folds, bounds) =
            ((0..count).map(fold).collect::<Result<_>>()?, options.bounds(samples.sites, samples.device())?);
        Ok(Self { folds, center, bounds, sites, columns_of, patterns: BTreeMap::new() })
    }

    fn loss(&mut self, neighbors: usize, lambda: f64) -> Result<f64> {
        let samples = self.folds[0].samples;
        if !self.patterns.contains_key(&neighbors) {
            let columns = Columns::new(
                (self.columns_of)(&self.sites, neighbors)?,
                |k| self.sites[k] as usize,
                GRANULE,
            )?;
            self.patterns.insert(neighbors, columns.to(samples.device())?);
        }
        let (columns, mut total) = (&self.patterns[&neighbors], 0.0);
        for fold in &self.folds {
            let rule = Rule::new(fold, self.center, lambda, &self.bounds);
            let weights = Regression::new(fold, columns, &rule, &Progress::default())?.weights;
            total += engine(samples.device()).whiten(fold, columns, &weights, None)?.iter().sum::<f64>();
        }
        let loss = total / (samples.count * columns.len()) as f64 + TAU.ln() / 2.0;
        Ok(if loss.is_finite() { loss } else { f64::MAX })
    }
}

/// A walk on the grid of candidates.
struct Search<'a> {
    folds: Folds<'a>,
    neighbors: &'a [usize],
    lambdas: &'a [f64],
    losses: BTreeMap<[usize; 2], f64>,
    best: [usize; 2],
    progress: &'a Progress,
}

impl Search<'_> {
    /// Adds neighbours while that gains, scans the decades of λ, and then descends from the best so far.
    fn run(&mut self) -> Result<()> {
        for k in 0..self.neighbors.len() {
            if k <= self.best[0] + PATIENCE {
                self.visit([k, 0])?;
            }
        }
        // A ridge pays more with more neighbours, so the scan has more.
        let (k, more) = (self.best[0], (self.best[0] + 1).min(self.neighbors.len() - 1));
        let plain = self.losses[&[more, 0]];
        let mut least = (plain, 0);
        for l in (1..self.lambdas.len()).rev().step_by(2) {
            let loss = self.visit([more, l])?;
            least = if loss < least.0 - LEAST_GAIN { (loss, l) } else { least };
            if (loss - plain).abs() < LEAST_GAIN {
                break;
            }
        }
        self.visit([k, least.1])?;
        loop {
            let centre = self.best;
            let around = |axis: usize, len: usize| centre[axis].saturating_sub(1)..len.min(centre[axis] + 2);
            for k in around(0, self.neighbors.len()) {
                around(1, self.lambdas.len()).try_for_each(|l| self.visit([k, l]).map(drop))?;
            }
            if self.best == centre {
                return Ok(());
            }
        }
    }

    fn visit(&mut self, place @ [k, l]: [usize; 2]) -> Result<f64> {
        /// About how many candidates a search tries.
        const USUAL: f64 = 40.0;
        if !self.losses.contains_key(&place) {
            let (neighbors, lambda) = (self.neighbors[k], self.lambdas[l]);
            let detail = format_args!("{neighbors} neighbours, lambda {lambda:.1e}");
            self.progress.report("validating", self.losses.len() as f64 / USUAL, detail)?;
            self.losses.insert(place, self.folds.loss(neighbors, lambda)?);
        }
        if self.losses[&place] < self.losses[&self.best] - LEAST_GAIN {
            self.best = place;
        }
        Ok(self.losses[&place])
    }
}
