use std::sync::Arc;

use crate::{Device, Progress, Result, Vector, error::require, names::named};

/// The order in which sites at [`Locations`](super::Locations) come. A site's neighbours are the nearest of those before it.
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

/// The choices for a fit. The default centres the samples, and finds the neighbours and λ by cross-validation.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) neighbors: Option<usize>,
    pub(super) lambda: Option<f64>,
    pub(super) center: bool,
    bounds: [Option<Arc<[f64]>>; 2],
    /// What the default bounds are divided by.
    pub(super) scale: f64,
    pub(super) ordering: Ordering,
    pub(super) sphere: bool,
    pub(super) progress: Progress,
}

const DEFAULT_BOUNDS: [f64; 2] = [1e-10, 1e10];

impl Default for Options {
    fn default() -> Self {
        Self {
            neighbors: None,
            lambda: None,
            center: true,
            bounds: [None, None],
            scale: 1.0,
            ordering: Ordering::default(),
            sphere: false,
            progress: Progress::default(),
        }
    }
}

impl Options {
    /// Fixes how many neighbours each site at [`Locations`](super::Locations) has.
    #[must_use]
    pub fn neighbors(self, neighbors: usize) -> Self {
        Self { neighbors: Some(neighbors), ..self }
    }

    /// Fixes λ, which is added to the diagonal of each block. The blocks are not divided by the number of samples.
    #[must_use]
    pub fn lambda(self, lambda: f64) -> Self {
        Self { lambda: Some(lambda), ..self }
    }

    /// Sets whether each site's mean is taken from its samples and kept in the model. Otherwise the mean is 0.
    #[must_use]
    pub fn center(self, center: bool) -> Self {
        Self { center, ..self }
    }

    /// Bounds `T`'s diagonal from below, with one number for all sites or one for each.
    ///
    /// The default is 10⁻¹⁰. Unless λ is fixed, that is divided by the samples' standard deviation.
    #[must_use]
    pub fn min_diagonal(mut self, bounds: &[f64]) -> Self {
        self.bounds[0] = Some(bounds.into());
        self
    }

    /// Bounds it from above, likewise. The default is 10¹⁰, and a site that its neighbours determine gets this bound.
    #[must_use]
    pub fn max_diagonal(mut self, bounds: &[f64]) -> Self {
        self.bounds[1] = Some(bounds.into());
        self
    }

    /// Sets the order of the sites at [`Locations`](super::Locations).
    #[must_use]
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering, ..self }
    }

    /// Sets whether coordinates are a longitude and a latitude in degrees, with distances along the sphere.
    #[must_use]
    pub fn sphere(self, sphere: bool) -> Self {
        Self { sphere, ..self }
    }

    /// Sets a callback, which can also cancel the work.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    pub(super) fn check_lambda(&self) -> Result<()> {
        let lambda = self.lambda.unwrap_or(0.0);
        require!(
            (0.0..f64::INFINITY).contains(&lambda),
            "lambda must be finite and not negative, not {lambda}"
        );
        Ok(())
    }

    pub(super) fn bounds(&self, sites: usize, device: &Device) -> Result<Bounds> {
        let defaults = DEFAULT_BOUNDS.map(|bound| [bound / self.scale]);
        let [lower, upper] = [0, 1].map(|side| self.bounds[side].as_deref().unwrap_or(&defaults[side]));
        for (side, len) in [("lower", lower.len()), ("upper", upper.len())] {
            require!(
                len == 1 || len == sites,
                "the diagonal has {len} {side} bounds, but needs 1 or {sites}"
            );
        }
        for site in 0..lower.len().max(upper.len()) {
            let [low, high] = [lower, upper].map(|bounds| bound_of(bounds, site));
            require!(
                0.0 <= low && low <= high && 0.0 < high && high < f64::INFINITY,
                "the diagonal's bounds{}, as given or by default, are {low:e} and {high:e}, but need 0 ≤ min ≤ max and a finite, positive max",
                if lower.len().max(upper.len()) > 1 { format!(" at site {site}") } else { String::new() }
            );
        }
        Ok([Vector::from(lower).to(device)?, Vector::from(upper).to(device)?])
    }
}

/// The diagonal's lower and upper bounds: of each, one for all sites or one for each.
pub(super) type Bounds = [Vector<'static, f64>; 2];

pub(super) fn bound_of(bounds: &[f64], site: usize) -> f64 {
    bounds[site.min(bounds.len() - 1)]
}
