//! From coordinates to an order and a pattern.

mod maximin;
mod nearest;
mod tree;

use std::{fmt, sync::Arc};

use self::{nearest::Finder, tree::Tree};
use super::{
    Analysis, Choice, Model, Options, Ordering, analysis::check_neighbors, samples::Samples, validation,
};
use crate::{
    Dense, Device, Error, Progress, Real, Result,
    device::host,
    error::require,
    matrix::{self, Rows, indices::checked_inverse},
    scalar::reciprocal_power_of_two,
};

/// Sites in an order, each of which can find its nearest earlier ones. This is on the host, whichever device fits.
///
/// In a few dimensions that takes about `n log n` time. From some tens of dimensions on, it nears `n²`.
pub struct Locations {
    finder: Finder,
    order: Arc<Vec<u32>>,
    progress: Progress,
}

impl Locations {
    /// Orders sites, given a row of coordinates for each. They may repeat.
    pub fn new<T: Real>(coordinates: &Dense<T>, options: &Options) -> Result<Self> {
        let (coordinates, (sites, dimensions)) = (coordinates.to(&Device::cpu())?, coordinates.shape());
        require!(sites > 0 && dimensions > 0, "the coordinates are empty: {sites} × {dimensions}");
        let entry = coordinates.entries()?;
        Self::of(
            host::tabulate(sites * dimensions, |k| entry(k / dimensions, k % dimensions).to_f64())?,
            dimensions,
            options,
        )
    }

    fn of(mut points: Vec<f64>, mut dimensions: usize, options: &Options) -> Result<Self> {
        let sites = points.len() / dimensions;
        matrix::check_dimensions(sites, sites)?;
        if let Some(k) = points.iter().position(|x| !x.is_finite()) {
            return Err(Error::not_finite("the array of coordinates", k / dimensions, k % dimensions));
        }
        if options.sphere {
            (points, dimensions) = (on_unit_sphere(&points, dimensions)?, 3);
        }
        // No squared distance then overflows, or vanishes for the choice of a unit.
        let scale = reciprocal_power_of_two(points.iter().fold(0.0, |largest, x| x.abs().max(largest)));
        points.iter_mut().for_each(|x| *x *= scale);

        let tree = Tree::new(&points, dimensions)?;
        let order = match &options.ordering {
            Ordering::Maximin => maximin::order(&tree, &options.progress)?,
            Ordering::Natural => host::tabulate(sites, |site| site as u32)?,
            Ordering::Given(order) => order.clone(),
        };
        let finder = Finder::new(tree, &checked_inverse(&order, sites, 0, 0)?)?;
        Ok(Self { finder, order: Arc::new(order), progress: options.progress.clone() })
    }

    /// The sites, in their order.
    pub fn permutation(&self) -> &[u32] {
        &self.order
    }

    /// The pattern, on the host, in which each site has this many of its nearest earlier ones. Ties go to the earliest.
    pub fn analyze(&self, neighbors: usize) -> Result<Analysis> {
        let columns =
            self.finder.all_columns(check_neighbors(self.order.len(), neighbors)?, &self.progress)?;
        Analysis::in_order(columns, self.order.clone())
    }

    /// Chooses the number of neighbours and λ by cross-validation on the samples' device, unless the options fix them.
    pub fn choose<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Choice> {
        validation::for_locations(self, &Samples::new(samples, self.order.len(), samples.device())?, options)
    }

    /// [Chooses](Self::choose), [analyzes](Self::analyze) and [fits](Analysis::fit), on the samples' device.
    pub fn fit<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Model> {
        let samples = Samples::new(samples, self.order.len(), samples.device())?;
        let choice = validation::for_locations(self, &samples, options)?;
        self.analyze(choice.neighbors)?.to(samples.device())?.fit_arranged(&samples, &choice.options)
    }

    pub(super) fn columns_of(&self, sites: &[u32], neighbors: usize) -> Result<Rows> {
        self.finder.columns_of(sites, neighbors)
    }
}

/// Chords rank pairs of points as arcs do.
fn on_unit_sphere(degrees: &[f64], dimensions: usize) -> Result<Vec<f64>> {
    require!(
        dimensions == 2,
        "a site on the sphere has a longitude and a latitude, not {dimensions} coordinates"
    );
    let (sites, _) = degrees.as_chunks::<2>();
    if let Some(site) = sites.iter().position(|[_, latitude]| latitude.abs() > 90.0) {
        let latitude = sites[site][1];
        return Err(Error::Invalid(format!(
            "site {site}, counted from 0, has the latitude {latitude}; give the longitude first, and both in degrees"
        )));
    }
    let point = |site: usize| {
        let [longitude, latitude] = sites[site];
        let ((y, x), (z, radius)) =
            (longitude.rem_euclid(360.0).to_radians().sin_cos(), latitude.to_radians().sin_cos());
        [radius * x, radius * y, z]
    };
    Ok(host::tabulate(sites.len(), point)?.into_flattened())
}

impl fmt::Debug for Locations {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Locations({} sites)", self.order.len())
    }
}
