//! Observations in their order, with their blocks on a device.

use std::{fmt, sync::Arc};

use super::{
    Likelihood, Model, Options, Ordering, Parameters, Sites,
    engine::{Blocks, Correlation, Lists, Sums, engine},
    fitting,
    likelihood::Pass,
    observations::Observations,
    options::check_parameters,
    sites::Table,
    space::{self, Axes, Metric},
    trend::{Basis, Regressors},
};
use crate::{
    Device, Error, Progress, Result, Vector,
    error::require,
    matrix::indices::{gather, invert_permutation},
    spatial::{Candidate, Finder, check_neighbors},
};

/// One value at each of some sites, ready for likelihoods on one device. The order and the neighbours are found on the host.
pub struct Field {
    pub(super) data: Arc<Data>,
    /// The ranges in whose proportion distances were measured for the order and the neighbours.
    pub(super) metric: Vec<f64>,
    /// The data's rows, in the sites' order.
    pub(super) order: Vec<u32>,
    blocks: Blocks,
}

/// All that does not depend on the order. The tables have the rows that count.
pub(super) struct Data {
    pub options: Options,
    pub observations: Observations,
    pub sites: Sites,
    pub points: Table,
    pub values: Vec<f64>,
    pub axes: Axes,
    pub basis: Basis,
    /// For each range, half the sites' extent.
    pub radii: Vec<f64>,
    ordering: Ordering,
}

impl Data {
    fn new(given: &Sites, values: &[f64], options: &Options) -> Result<Self> {
        let observations = Observations::new(given, values, options)?;
        let (rows, ordering) = (&observations.rows, observations.restrict(&options.ordering, given.len())?);
        require!(options.neighbors > 0, "a site needs at least one neighbour");
        check_neighbors(rows.len(), options.neighbors)?;
        let sites = Sites {
            coordinates: given.coordinates.select(rows)?,
            covariates: given.covariates.select(rows)?,
        };
        let (points, values) = (space::points(&sites.coordinates, options.sphere)?, gather(values, rows)?);
        let axes = Axes::new(points.width, options.sphere, options.anisotropic);
        require!(
            !(options.sphere && options.anisotropic && axes.ranges() == 1),
            "the longitude and the latitude share a range, so on the sphere an anisotropic covariance needs a third coordinate"
        );
        check_parameters(options.variance, options.ranges.as_deref(), options.nugget, axes.ranges())?;
        let basis = Basis::new(
            Regressors { trend: options.trend, points: &points, covariates: &sites.covariates },
            &values,
        )?;
        let radii = axes.radii(&points);
        if let Some(range) = radii
            .iter()
            .position(|radius| !(1e-290..1e290).contains(radius))
            .filter(|_| options.ranges.is_none())
        {
            let place = match range + usize::from(options.sphere) {
                _ if range == 0 && axes.sharing > 1 => "place".into(),
                column => format!("coordinate {column}, counted from 0"),
            };
            return Err(Error::Invalid(match radii[range] {
                0.0 => format!("all sites have the same {place}, so they tell nothing of the range"),
                radius => format!(
                    "the coordinates vary by {radius:e}, which is too near the limits of double precision; scale them"
                ),
            }));
        }
        Ok(Self {
            options: options.clone(),
            observations,
            sites,
            points,
            values,
            axes,
            basis,
            radii,
            ordering,
        })
    }

    pub fn regressors(&self) -> Regressors<'_> {
        Regressors { trend: self.options.trend, points: &self.points, covariates: &self.sites.covariates }
    }
}

impl Field {
    /// Takes a value for each site. A row whose value is NaN is left out.
    ///
    /// With several ranges that are not fixed, distances are at first in proportion to the extent of each coordinate.
    pub fn new(sites: &Sites, values: &[f64], options: &Options, device: &Device) -> Result<Self> {
        let data = Data::new(sites, values, options)?;
        let metric = options.ranges.clone().unwrap_or_else(|| data.radii.clone());
        Self::in_metric(data.into(), metric, device)
    }

    pub(super) fn in_metric(data: Arc<Data>, metric: Vec<f64>, device: &Device) -> Result<Self> {
        let Options { neighbors, ref progress, .. } = data.options;
        let tree = Metric::new(&data.points, data.axes, &metric).tree(&data.points)?;
        let order = data.ordering.of(&tree, progress)?;
        let finder = Finder::new(tree, &invert_permutation(&order)?)?;

        // The blocks come by their positions in the tree, so that consecutive ones share most of their sites.
        let ranks = finder.ranks();
        let list = |position: usize, found: &mut [Candidate], block: &mut [u32]| {
            finder.earlier(position, found);
            block.iter_mut().zip(&*found).for_each(|(site, candidate)| *site = candidate.rank());
            block[found.len()] = ranks[position];
        };
        let size = |position: usize| 1 + neighbors.min(ranks[position] as usize);
        let in_order = |table: &Table| Vector::from(table.select(&order)?.entries).moved_to(device);
        let blocks = Blocks {
            lists: Lists::new(finder.rows(order.len(), |position| position, size, list, progress)?, device)?,
            points: in_order(&data.points)?,
            noise: None,
            data: in_order(&data.basis.q)?,
            columns: data.basis.q.width,
        };
        Ok(Self { data, metric, order, blocks })
    }

    /// The likelihood at these parameters, and at the trend that is best for them.
    pub fn likelihood(&self, parameters: &Parameters) -> Result<Likelihood> {
        self.evaluate(parameters, false)
    }

    /// The same with its gradient and the Fisher information, from the same one pass.
    pub fn likelihood_and_derivatives(&self, parameters: &Parameters) -> Result<Likelihood> {
        self.evaluate(parameters, true)
    }

    fn evaluate(&self, parameters: &Parameters, differentiates: bool) -> Result<Likelihood> {
        let Parameters { variance, ref ranges, nugget } = *parameters;
        check_parameters(Some(variance), Some(ranges), Some(nugget), self.data.axes.ranges())?;
        let pass =
            self.pass(ranges, parameters.nugget_ratio(), differentiates, 1, &self.data.options.progress)?;
        pass.likelihood(parameters, &self.data.basis)
    }

    /// Goes through every `stride`-th block.
    pub(super) fn pass(
        &self,
        ranges: &[f64],
        nugget_ratio: f64,
        differentiates: bool,
        stride: usize,
        progress: &Progress,
    ) -> Result<Pass> {
        let correlation =
            Correlation::new(self.data.options.smoothness, self.data.axes, ranges, nugget_ratio);
        let layout = Sums {
            parameters: if differentiates { ranges.len() + 1 } else { 0 },
            columns: self.blocks.columns,
        };
        let sums = engine(self.device()).sums(&self.blocks, &correlation, layout, stride, progress)?;
        Ok(Pass::new(self.order.len().div_ceil(stride), layout, sums))
    }

    /// Maximises the likelihood over the parameters that the options do not fix. It needs no starting values.
    ///
    /// If the ranges come out in another proportion than the order has assumed, the sites are ordered anew, and the fit goes on.
    pub fn fit(&self) -> Result<Model> {
        fitting::fit(self)
    }

    /// The user's rows that count, in the sites' order.
    pub fn permutation(&self) -> Result<Vec<u32>> {
        gather(&self.data.observations.rows, &self.order)
    }

    /// Where the blocks are.
    pub fn device(&self) -> &Device {
        self.blocks.points.device()
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Field({} sites, on {})", self.order.len(), self.device())
    }
}
