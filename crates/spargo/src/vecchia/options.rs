use std::sync::Arc;

use super::regression::LOST_SHARE;
use crate::{Device, Progress, Result, Vector, error::require, spatial::Ordering};

/// The choices for a fit. The default centres the samples, and finds the neighbours and λ by cross-validation.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) neighbors: Option<usize>,
    pub(super) ridge: Option<Ridge>,
    pub(super) center: bool,
    bounds: [Option<Arc<[f64]>>; 2],
    pub(super) ordering: Ordering,
    pub(super) sphere: bool,
    pub(super) progress: Progress,
}

/// What is added to the diagonal of each block.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ridge {
    Absolute(f64),
    /// This share of each site's sum of squares.
    Relative(f64),
}

impl Ridge {
    /// Whether rounding hides it beside any of these sums of squares.
    pub fn is_lost_in(self, squares: &[f64]) -> bool {
        match self {
            Self::Absolute(lambda) => squares.iter().any(|square| lambda <= LOST_SHARE * square),
            Self::Relative(share) => share <= LOST_SHARE,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            neighbors: None,
            ridge: None,
            center: true,
            bounds: [None, None],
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
        Self { ridge: Some(Ridge::Absolute(lambda)), ..self }
    }

    /// In place of λ, fixes the share of each site's own sum of squares that is added to it. By default this is what is chosen.
    #[must_use]
    pub fn relative_lambda(self, share: f64) -> Self {
        Self { ridge: Some(Ridge::Relative(share)), ..self }
    }

    /// Sets whether each site's mean is taken from its samples and kept in the model. Otherwise the mean is 0.
    #[must_use]
    pub fn center(self, center: bool) -> Self {
        Self { center, ..self }
    }

    /// Bounds `T`'s diagonal from below, with one number for all sites or one for each.
    ///
    /// By default a fit has no bounds, and a [`Problem`](super::Problem) has 10⁻¹⁰ and 10¹⁰.
    #[must_use]
    pub fn min_diagonal(mut self, bounds: &[f64]) -> Self {
        self.bounds[0] = Some(bounds.into());
        self
    }

    /// Bounds it from above, likewise. A site that its neighbours determine gets this bound.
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
        let lambda = self.ridge.map_or(0.0, |(Ridge::Absolute(it) | Ridge::Relative(it))| it);
        require!(
            (0.0..f64::INFINITY).contains(&lambda),
            "lambda must be finite and not negative, not {lambda}"
        );
        Ok(())
    }

    pub(super) fn bounds(&self, sites: usize, device: &Device) -> Result<Bounds> {
        self.bounds_or([0.0, f64::INFINITY], sites, device)
    }

    pub(super) fn bounds_or(&self, defaults: [f64; 2], sites: usize, device: &Device) -> Result<Bounds> {
        let defaults = defaults.map(|bound| [bound]);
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
                (0.0..f64::INFINITY).contains(&low)
                    && low <= high
                    && 0.0 < high
                    && (high.is_finite() || self.bounds[1].is_none()),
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
