//! The held-out likelihood of a candidate, at some of the sites.

use std::{collections::BTreeMap, f64::consts::TAU};

use super::{
    Options,
    columns::Columns,
    engine::{Numbers, engine},
    options::{Bounds, Ridge},
    regression::{Regression, Rule},
    samples::{self, Anomalies, Samples},
    validation::Neighborhoods,
};
use crate::{Progress, Result, matrix::Rows};

/// Each fold is a run of consecutive samples, so that samples which follow each other in time flatter no model.
pub(super) const FOLDS: usize = 5;

/// With this granule, all candidates together need four kernels.
const GRANULE: usize = 16;

/// A site is nearly constant if, without one of the folds, it keeps less than this share of its variance.
const LEAST_VARIANCE_KEPT: f64 = 0.05;

pub(super) struct Folds<'a> {
    source: &'a dyn Neighborhoods,
    folds: Vec<Anomalies<'a>>,
    squares: &'a Numbers<'a>,
    bounds: Bounds,
    sites: Vec<u32>,
    /// By the number of neighbours.
    patterns: BTreeMap<usize, Columns>,
}

impl<'a> Folds<'a> {
    pub fn new(
        source: &'a dyn Neighborhoods,
        samples: &'a Samples,
        squares: &'a Numbers,
        options: &Options,
    ) -> Result<Self> {
        let (count, center) = (FOLDS.min(samples.count), options.center);
        let fold = |k: usize| {
            let held_out = k * samples.count / count..(k + 1) * samples.count / count;
            Ok(Anomalies {
                samples,
                means: samples::means(samples, held_out.clone(), center)?,
                center,
                held_out,
            })
        };
        let (folds, bounds) =
            ((0..count).map(fold).collect::<Result<_>>()?, options.bounds(samples.sites, samples.device())?);
        Ok(Self { source, folds, squares, bounds, sites: Vec::new(), patterns: BTreeMap::new() })
    }

    /// Takes these sites, but not those whose likelihood would outvote all others'.
    ///
    /// That of a site which repeats the place or the samples of one of so many neighbours grows without bound as λ falls.
    /// That of a nearly constant one, such as a dry gauge, falls without bound. `x` has all samples, with these `squares`.
    pub fn score_at(
        &mut self,
        sites: Vec<u32>,
        neighbors: usize,
        x: &Anomalies,
        squares: &[f64],
    ) -> Result<()> {
        self.sites = sites;
        let unbounded = Options::default().bounds(squares.len(), self.squares.device())?;
        let rule = Rule::new(Ridge::Relative(LEAST_VARIANCE_KEPT / 100.0), self.squares, &unbounded);
        let regress = |x, columns| Regression::new(x, columns, &rule, &Progress::default());
        let near = self.planned(self.source.columns_of(&self.sites, neighbors)?)?;
        let mut is_unfit = regress(x, &near)?.copies()?;

        // With no neighbours, a column's one weight is the reciprocal of its site's standard deviation.
        let sites = &self.sites;
        let alone =
            self.planned(Rows::build(sites.len(), squares.len(), |_| 1, |k, row| row[0] = sites[k])?)?;
        let regressions = self.folds.iter().map(|fold| regress(fold, &alone)).collect::<Result<Vec<_>>>()?;
        for regression in regressions {
            for (k, weight) in regression.weights.into_vec()?.into_iter().enumerate() {
                let variance = squares[self.sites[k] as usize] / x.samples.count as f64;
                is_unfit[k] |= weight.powi(-2) < LEAST_VARIANCE_KEPT * variance;
            }
        }

        let fit = self
            .sites
            .iter()
            .zip(is_unfit)
            .filter(|&(&site, is_unfit)| !is_unfit && !self.source.repeats_a_place(site));
        let fit = Vec::from_iter(fit.map(|(&site, _)| site));
        // The first site alone says nothing about neighbours.
        if fit.len() > 1 {
            self.sites = fit;
        }
        Ok(())
    }

    fn planned(&self, rows: Rows) -> Result<Columns> {
        let sites = &self.sites;
        Columns::new(rows, |k| sites[k] as usize, GRANULE)?.to(self.squares.device())
    }

    /// The mean negative log-likelihood of the observed values, each given a fit to the other folds.
    pub fn loss(&mut self, neighbors: usize, ridge: Ridge) -> Result<f64> {
        if !self.patterns.contains_key(&neighbors) {
            self.patterns.insert(neighbors, self.planned(self.source.columns_of(&self.sites, neighbors)?)?);
        }
        let (samples, columns) = (self.folds[0].samples, &self.patterns[&neighbors]);
        let (rule, mut total) = (Rule::new(ridge, self.squares, &self.bounds), 0.0);
        for fold in &self.folds {
            let weights = Regression::new(fold, columns, &rule, &Progress::default())?.weights;
            total += engine(samples.device()).whiten(fold, columns, &weights, None)?.iter().sum::<f64>();
        }
        let length = |&site: &u32| {
            samples.gaps.as_ref().map_or(samples.count, |gaps| gaps.records.length(site as usize))
        };
        let loss = total / self.sites.iter().map(length).sum::<usize>() as f64 + TAU.ln() / 2.0;
        Ok(if loss.is_finite() { loss } else { f64::MAX })
    }
}
