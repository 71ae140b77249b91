//! The field at new sites.
//!
//! They continue the maximin order after the observed sites. Each is conditioned on some observations, and on the field at the nearest
//! earlier new sites (Katzfuss, Guinness, Gong and Zilber, 2020). So the first ones deep in a gap see all its edge, and pass that on.

use std::fmt;

use super::{
    LEAST_NUGGET, Model, Sites, ancestors,
    engine::{Blocks, Correlation, Lists, Triangle, engine},
    model::Fitted,
    neighborhoods::Observed,
    sites::Table,
    space,
    trend::Regressors,
};
use crate::{
    Csr, Dense, Layout, Pattern, Progress, Result, Vector,
    device::host,
    error::require,
    ilu,
    matrix::{self, Rows, indices::invert_permutation},
    random,
};

/// The field has no noise, but the blocks need some on their diagonal. New sites get at most this fraction of the variance.
const JITTER: f64 = 1e-8;

/// The pattern of `U`: the new sites of each block, by their ranks.
fn triangle_pattern(blocks: &Rows, ranks: &[u32], first_new: u32) -> Result<Rows> {
    let positions = invert_permutation(ranks)?;
    let new_sites = |rank: usize| {
        let block = blocks.row(positions[rank] as usize);
        &block[block.partition_point(|&site| site < first_new)..]
    };
    let fill = |rank: usize, row: &mut [u32]| {
        row.iter_mut().zip(new_sites(rank)).for_each(|(column, site)| *column = site - first_new);
    };
    Rows::build(ranks.len(), ranks.len(), |rank| new_sites(rank).len(), fill)
}

/// The joint distribution of new observations at some sites, given the estimates. Results are on the host, in the order of the sites as given.
pub struct Prediction {
    means: Vec<f64>,
    /// `U` at a variance of 1. It is lower triangular, so its ILU(0) is exact, and solves with it on either device.
    triangle: Csr<'static, f64>,
    solver: ilu::Factor<f64>,
    /// The rank of each site, and those at the tree's positions.
    ranks: Vec<u32>,
    ranks_by_position: Vec<u32>,
    variance: f64,
    /// In units of the variance: the noise that the triangle includes, and the noise that a result should have.
    jitter: f64,
    nugget_ratio: f64,
    progress: Progress,
}

impl Prediction {
    pub(super) fn new(model: &Model, sites: &Sites, progress: &Progress) -> Result<Self> {
        let (Fitted { form, parameters, mean, coordinates: known, .. }, device) =
            (&*model.fitted, model.device());
        sites.check_finite(|_| true)?;
        let coordinates = sites.coordinates.matched(&known.names, known.width, "coordinate")?;
        let covariates = sites.covariates.matched(&form.covariate_names, form.covariates, "covariate")?;
        if form.sphere {
            space::check_sphere(&coordinates, |_| true)?;
        }
        // It is made outside the cell's lock, since a thread that waits for that work may take another prediction meanwhile.
        let observed = match model.observed.get() {
            Some(observed) => observed,
            None => Observed::new(&model.fitted).map(|new| model.observed.get_or_init(|| new))?,
        };
        let (len, first_new) = (sites.len(), observed.points.rows);
        matrix::check_dimensions(first_new + len, len)?;

        // On the host: the order and the neighbours.
        let points = space::points(&coordinates, form.sphere)?;
        let (order, finder) = observed.continue_order(&points, progress)?;
        let lists = observed.blocks(&finder, form.neighbors, progress)?;
        let pattern =
            Pattern::on_host(triangle_pattern(&lists, finder.ranks(), first_new as u32)?, 1).to(device)?;

        // On the device: the regressions, and the solve for the means.
        let all_points =
            Table::new(first_new + len, points.width, |site, axis| match site.checked_sub(first_new) {
                Some(rank) => points.row(order[rank] as usize)[axis],
                None => observed.points.row(site)[axis],
            })?;
        let (nugget_ratio, jitter) = (parameters.nugget_ratio(), parameters.nugget_ratio().min(JITTER));
        let noise = |site: usize| {
            observed.replicates.get(site).map_or(jitter, |count| LEAST_NUGGET.max(nugget_ratio / count))
        };
        let blocks = Blocks {
            lists: Lists::new(lists, device)?,
            points: Vector::from(all_points.entries).moved_to(device)?,
            noise: Some(Vector::from(host::tabulate(first_new + len, noise)?).moved_to(device)?),
            data: Vector::from(&observed.residuals[..]).to(device)?,
            columns: 1,
        };
        let correlation = Correlation::new(form.smoothness, observed.axes, &parameters.ranges, nugget_ratio);
        let [offsets, columns] = pattern.arrays();
        let [entries, shifts] =
            engine(device).regress(&blocks, &correlation, &Triangle { offsets, columns }, progress)?;
        let triangle = Csr::new(pattern, entries)?;
        let mut solver =
            ilu::Analysis::new(triangle.pattern(), &ilu::Options::default())?.factor(&triangle)?;
        let (anomalies, ranks) = (solver.apply(&shifts)?.into_vec()?, invert_permutation(&order)?);

        let regressors = Regressors { trend: form.trend, points: &points, covariates: &covariates };
        let means = host::tabulate(len, |site| mean.at(regressors, site) + anomalies[ranks[site] as usize])?;
        Ok(Self {
            means: finite(means)?,
            triangle,
            solver,
            ranks,
            ranks_by_position: finder.ranks().to_vec(),
            variance: parameters.variance,
            jitter,
            nugget_ratio,
            progress: progress.clone(),
        })
    }

    /// The distribution of the field itself, without the noise of an observation. It has the same means.
    #[must_use]
    pub fn without_nugget(self) -> Self {
        Self { nugget_ratio: 0.0, ..self }
    }

    /// The mean at each site.
    pub fn mean(&self) -> &[f64] {
        &self.means
    }

    /// The standard deviation at each site. It is that of the [draws](Self::sample), with no sampling error.
    pub fn deviations(&self) -> Result<Vec<f64>> {
        let variances =
            finite(ancestors::variances(&self.triangle, &self.ranks_by_position, &self.progress)?)?;
        let positions = invert_permutation(&self.ranks_by_position)?;
        host::tabulate(self.ranks.len(), |site| {
            let of_field = variances[positions[self.ranks[site] as usize] as usize] - self.jitter;
            self.variance.sqrt() * (of_field.max(0.0) + self.nugget_ratio).sqrt()
        })
    }

    /// Joint draws, one in each row. A seed gives the same first rows whatever the count, and on either device up to rounding.
    pub fn sample(&mut self, count: usize, seed: u64) -> Result<Dense<'static, f64>> {
        let (len, noise) = (self.ranks.len(), (self.nugget_ratio - self.jitter).max(0.0).sqrt());
        let (mut draws, deviation) = (host::room(count.saturating_mul(len))?, self.variance.sqrt());
        for draw in 0..count {
            self.progress.report("sampling", draw as f64 / count as f64, format_args!("{draw} samples"))?;
            // A draw takes one run of the stream for the field, and the next for the noise.
            let normal = |run: usize, k: usize| random::normal(seed, ((2 * draw + run) * len + k) as u64);
            let white = Vector::from(host::tabulate(len, |rank| normal(0, rank))?)
                .moved_to(self.triangle.device())?;
            let (anomalies, means, ranks) =
                (self.solver.apply(&white)?.into_vec()?, &self.means, &self.ranks);
            let value = |site: usize| {
                means[site] + deviation * (anomalies[ranks[site] as usize] + noise * normal(1, site))
            };
            draws.extend(finite(host::tabulate(len, value)?)?);
        }
        Dense::new((count, len), Layout::RowMajor, draws)
    }
}

fn finite(results: Vec<f64>) -> Result<Vec<f64>> {
    require!(
        results.iter().all(|it| it.is_finite()),
        "the prediction overflows; some new site's coordinates or covariates are far beyond the model's"
    );
    Ok(results)
}

impl fmt::Debug for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Prediction({} sites, on {})", self.ranks.len(), self.triangle.device())
    }
}
