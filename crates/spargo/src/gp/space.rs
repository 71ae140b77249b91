//! From the user's coordinates to Cartesian *points*, whose axes each have a range.

use super::{
    MAX_COORDINATES,
    sites::{Table, middle_and_radius},
};
use crate::{
    Result,
    error::require,
    spatial::{self, Tree},
};

/// On a sphere of this radius, a short distance is in degrees.
const RADIUS: f64 = 180.0 / std::f64::consts::PI;

/// The Cartesian coordinates. On the sphere, three take the place of the first two.
pub(super) fn points(coordinates: &Table, sphere: bool) -> Result<Table> {
    let axes = coordinates.width + usize::from(sphere);
    require!(axes <= MAX_COORDINATES, "{axes} coordinates are past the limit of {MAX_COORDINATES}");
    if !sphere {
        return Ok(coordinates.clone());
    }
    Table::new(coordinates.rows, axes, |site, axis| match (coordinates.row(site), axis) {
        (row, ..3) => RADIUS * spatial::on_unit_sphere(row[0], row[1])[axis],
        (row, _) => row[axis - 1],
    })
}

/// Checks the rows of coordinates on the sphere that count.
pub(super) fn check_sphere(coordinates: &Table, counts: impl Fn(usize) -> bool) -> Result<()> {
    require!(
        coordinates.width >= 2,
        "a site on the sphere needs a longitude and a latitude, but has one coordinate"
    );
    let latitudes = coordinates.column(1).enumerate();
    spatial::check_latitudes(latitudes.map(|(site, latitude)| if counts(site) { latitude } else { 0.0 }))
}

/// Which range each axis has. The first few share one, and any other has its own.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    pub count: usize,
    pub sharing: usize,
}

impl Axes {
    pub fn new(count: usize, sphere: bool, anisotropic: bool) -> Self {
        let sharing = match (anisotropic, sphere) {
            (false, _) => count,
            (true, true) => 3,
            (true, false) => 1,
        };
        Self { count, sharing }
    }

    pub fn ranges(self) -> usize {
        self.count - self.sharing + 1
    }

    #[inline(always)]
    pub fn range_of(self, axis: usize) -> usize {
        axis.saturating_sub(self.sharing - 1)
    }

    /// For each range, half the points' greatest extent along its axes.
    pub fn radii(self, points: &Table) -> Vec<f64> {
        let mut radii = vec![0.0; self.ranges()];
        for axis in 0..self.count {
            let radius = &mut radii[self.range_of(axis)];
            *radius = middle_and_radius(points.column(axis)).1.max(*radius);
        }
        radii
    }
}

/// The coordinates in which neighbours are nearest: in proportion to some ranges, and at most 1 among the observed sites.
pub(super) struct Metric {
    centers: Vec<f64>,
    units: Vec<f64>,
}

impl Metric {
    pub fn new(observed: &Table, axes: Axes, ranges: &[f64]) -> Self {
        let extents = Vec::from_iter((0..axes.count).map(|axis| middle_and_radius(observed.column(axis))));
        let shortest = ranges.iter().copied().fold(f64::INFINITY, f64::min);
        let proportion = |axis| ranges[axes.range_of(axis)] / shortest;
        let radius =
            (0..axes.count).map(|axis| extents[axis].1 / proportion(axis)).fold(f64::MIN_POSITIVE, f64::max);
        Self {
            centers: extents.iter().map(|extent| extent.0).collect(),
            units: (0..axes.count).map(|axis| radius * proportion(axis)).collect(),
        }
    }

    pub fn tree(&self, points: &Table) -> Result<Tree> {
        /// A new site may be anywhere, but the tree's distances must be finite.
        const FURTHEST: f64 = 1e100;
        let scaled = Table::new(points.rows, points.width, |site, axis| {
            ((points.row(site)[axis] - self.centers[axis]) / self.units[axis]).clamp(-FURTHEST, FURTHEST)
        })?;
        Tree::new(&scaled.entries, points.width)
    }
}
