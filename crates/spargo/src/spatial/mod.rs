//! Sites in space, on the host: their order, and the nearest earlier ones of each.
//!
//! Distances are compared in single precision. So the ties of a grid stay ties, whatever offset or unit has rounded its coordinates.

pub(crate) mod maximin;
mod nearest;
mod tree;

pub(crate) use self::{
    nearest::{Candidate, Finder},
    tree::Tree,
};
use crate::{Error, Progress, Result, device::host, error::require, names::named};

/// The most neighbours that a site can have.
pub const MAX_NEIGHBORS: usize = 1023;

/// The order in which sites come. A site's neighbours are the nearest of those before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// The site nearest the centroid, and then always the one furthest from all before it. Ties go to the lowest number.
    #[default]
    Maximin,
    /// By their numbers.
    Natural,
    /// As this permutation lists them.
    Given(Vec<u32>),
}
named!(Ordering, "ordering", Maximin = "maximin", Natural = "natural"; Given = "given");

impl Ordering {
    /// The tree's sites in this order. A given one is still to be checked.
    pub(crate) fn of(&self, tree: &Tree, progress: &Progress) -> Result<Vec<u32>> {
        match self {
            Self::Maximin => maximin::order(tree, progress),
            Self::Natural => host::tabulate(tree.sites.len(), |site| site as u32),
            Self::Given(order) => Ok(order.clone()),
        }
    }
}

/// The most neighbours that one of so many sites can have, if each wants this many.
pub(crate) fn check_neighbors(sites: usize, wanted: usize) -> Result<usize> {
    let neighbors = wanted.min(sites.saturating_sub(1));
    require!(
        neighbors <= MAX_NEIGHBORS,
        "a site with {neighbors} neighbours is past the limit of {MAX_NEIGHBORS}"
    );
    Ok(neighbors)
}

/// Checks the latitudes of all sites, in degrees.
pub(crate) fn check_latitudes(latitudes: impl Iterator<Item = f64>) -> Result<()> {
    match latitudes.enumerate().find(|(_, latitude)| latitude.abs() > 90.0) {
        Some((site, latitude)) => Err(Error::Invalid(format!(
            "site {site}, counted from 0, has the latitude {latitude}; give the longitude first, and both in degrees"
        ))),
        None => Ok(()),
    }
}

/// The point at these angles in degrees. Chords rank pairs of points as arcs do.
pub(crate) fn on_unit_sphere(longitude: f64, latitude: f64) -> [f64; 3] {
    let (y, x) = longitude.rem_euclid(360.0).to_radians().sin_cos();
    let (z, radius) = latitude.to_radians().sin_cos();
    // A pole is one point, whatever its longitude.
    let radius = if latitude.abs() == 90.0 { 0.0 } else { radius };
    [radius * x, radius * y, z]
}
