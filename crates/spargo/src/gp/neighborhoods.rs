//! Which sites a new one is conditioned on.

use super::{
    MAX_NEIGHBORS,
    model::Fitted,
    sites::Table,
    space::{self, Axes, Metric},
};
use crate::{
    Progress, Result,
    device::host,
    matrix::{
        Rows,
        indices::{gather, indices_where, invert_permutation},
    },
    spatial::{Candidate, Finder, maximin},
};

/// The nearest neighbours alone may all be in one cluster, or on one side of a gap. So a third of a block is the nearest among ever
/// fewer of the first observed sites, which in the maximin order are ever coarser designs. There are so many levels, and the last has so many sites.
const LEVELS: usize = 4;
const COARSEST: usize = 16;

/// The distinct observed sites in their order, ready for searches. The mean of a site's replicates tells all that they do.
pub(super) struct Observed {
    pub points: Table,
    pub residuals: Vec<f64>,
    pub replicates: Vec<f64>,
    pub axes: Axes,
    metric: Metric,
    finder: Finder,
}

impl Observed {
    pub fn new(Fitted { form, coordinates, residuals, parameters, .. }: &Fitted) -> Result<Self> {
        let points = space::points(coordinates, form.sphere)?;
        let firsts = points.first_equal_rows()?;
        let (mut sums, mut counts) = (host::zeros::<f64>(firsts.len())?, host::zeros::<f64>(firsts.len())?);
        for (&first, residual) in firsts.iter().zip(residuals) {
            sums[first as usize] += residual;
            counts[first as usize] += 1.0;
        }
        let distinct = indices_where(firsts.len(), |row| counts[row] > 0.0)?;
        let (sums, replicates) = (gather(&sums, &distinct)?, gather(&counts, &distinct)?);
        let residuals = host::tabulate(distinct.len(), |site| sums[site] / replicates[site])?;

        let points = points.select(&distinct)?;
        let axes = Axes::new(points.width, form.sphere, form.anisotropic);
        let metric = Metric::new(&points, axes, &parameters.ranges);
        let finder = Finder::new(metric.tree(&points)?, &host::tabulate(points.rows, |rank| rank as u32)?)?;
        Ok(Self { points, residuals, replicates, axes, metric, finder })
    }

    /// The order of new points, and their finder.
    pub fn continue_order(&self, points: &Table, progress: &Progress) -> Result<(Vec<u32>, Finder)> {
        let tree = self.metric.tree(points)?;
        let distance = |position: usize| {
            let mut nearest = [Candidate::NONE];
            self.finder.merge(tree.point::<0>(position), u32::MAX, &mut nearest);
            nearest[0].distance()
        };
        let order = maximin::order_after(&tree, distance, progress)?;
        let finder = Finder::new(tree, &invert_permutation(&order)?)?;
        Ok((order, finder))
    }

    /// A block for each position of the new sites, which are numbered after the observed ones.
    ///
    /// It has `2 × wanted + 1` earlier sites, of which at most `wanted` are new. More would multiply the ancestors.
    pub fn blocks(&self, new: &Finder, wanted: usize, progress: &Progress) -> Result<Rows> {
        let (observed, ranks) = (self.points.rows, new.ranks());
        let most = wanted.saturating_mul(2).saturating_add(1).min(MAX_NEIGHBORS);
        let most_new = wanted.min(MAX_NEIGHBORS - observed.min(MAX_NEIGHBORS / 2));
        let earlier_new = |position: usize| most_new.min(ranks[position] as usize);
        let list = |position: usize, found: &mut [Candidate], block: &mut [u32]| {
            let point = new.tree().point::<0>(position);
            found.fill(Candidate::NONE);
            let among_new = &mut found[..earlier_new(position)];
            new.earlier(position, among_new);
            among_new
                .iter_mut()
                .for_each(|it| *it = Candidate::new(it.distance(), observed as u32 + it.rank()));
            self.finder.merge(point, u32::MAX, found);
            block.iter_mut().zip(&*found).for_each(|(site, candidate)| *site = candidate.rank());
            if found.len() < observed + earlier_new(position) {
                self.add_coarse(point, found, &mut block[..found.len()]);
            }
            block[found.len()] = observed as u32 + ranks[position];
        };
        let size = |position: usize| 1 + most.min(observed + earlier_new(position));
        new.rows(observed + ranks.len(), |position| position, size, list, progress)
    }

    /// Replaces the furthest of a point's `neighbors`, which come from the nearest on, by coarser ones that it does not have yet.
    fn add_coarse(&self, point: &[f64], workspace: &mut [Candidate], neighbors: &mut [u32]) {
        let (observed, per_level, mut kept) =
            (self.points.rows as f64, neighbors.len() / (3 * LEVELS), neighbors.len());
        for level in 1..=LEVELS {
            let sites = observed * (COARSEST as f64 / observed).min(1.0).powf(level as f64 / LEVELS as f64);
            let found = &mut workspace[..2 * per_level];
            found.fill(Candidate::NONE);
            self.finder.merge(point, sites.round() as u32, found);
            let last = kept - per_level;
            for site in found.iter().filter(|&&it| it != Candidate::NONE).map(|it| it.rank()) {
                if kept > last && !neighbors.contains(&site) {
                    kept -= 1;
                    neighbors[kept] = site;
                }
            }
        }
    }
}
