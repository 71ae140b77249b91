use super::{Ordering, Smoothness, Trend};
use crate::{Progress, Result, Work, error::require, names::counted};

/// The form of the model, and those of its parameters that are not to be estimated.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) smoothness: Smoothness,
    pub(super) neighbors: usize,
    pub(super) trend: Trend,
    pub(super) anisotropic: bool,
    pub(super) sphere: bool,
    pub(super) ordering: Ordering,
    pub(super) variance: Option<f64>,
    pub(super) ranges: Option<Vec<f64>>,
    pub(super) nugget: Option<f64>,
    pub(super) max_iterations: usize,
    pub(super) progress: Progress,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            smoothness: Smoothness::default(),
            neighbors: 30,
            trend: Trend::default(),
            anisotropic: false,
            sphere: false,
            ordering: Ordering::default(),
            variance: None,
            ranges: None,
            nugget: None,
            max_iterations: 200,
            progress: Progress::default(),
        }
    }
}

impl Options {
    /// The default is 3/2.
    #[must_use]
    pub fn smoothness(self, smoothness: Smoothness) -> Self {
        Self { smoothness, ..self }
    }

    /// The nearest earlier sites that each is conditioned on. The default is 30. A prediction takes twice as many.
    #[must_use]
    pub fn neighbors(self, neighbors: usize) -> Self {
        Self { neighbors, ..self }
    }

    /// The default is a constant. Any covariates of the sites are added to it.
    #[must_use]
    pub fn trend(self, trend: Trend) -> Self {
        Self { trend, ..self }
    }

    /// Whether each coordinate has a range of its own, as space and time need.
    #[must_use]
    pub fn anisotropic(self, anisotropic: bool) -> Self {
        Self { anisotropic, ..self }
    }

    /// Whether the first two coordinates are a longitude and a latitude, in degrees. Their distance is that through the sphere.
    #[must_use]
    pub fn sphere(self, sphere: bool) -> Self {
        Self { sphere, ..self }
    }

    /// The default is the maximin order.
    #[must_use]
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering, ..self }
    }

    /// Fixes the field's variance.
    #[must_use]
    pub fn variance(self, variance: f64) -> Self {
        Self { variance: Some(variance), ..self }
    }

    /// Fixes the range, or that of each coordinate.
    #[must_use]
    pub fn ranges(self, ranges: &[f64]) -> Self {
        Self { ranges: Some(ranges.into()), ..self }
    }

    /// Fixes the variance of the noise.
    #[must_use]
    pub fn nugget(self, nugget: f64) -> Self {
        Self { nugget: Some(nugget), ..self }
    }

    /// A fit that needs more iterations is an error. The default is 200.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// A callback that hears of the work, and can cancel it.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// The size of a fit at so many sites, to choose a device by.
    pub fn work(&self, sites: usize) -> Work {
        /// The CPU takes as long for each entry of a block, in all the passes of a fit, as for this many flops of a factorization.
        const FLOPS_PER_ENTRY: f64 = 500.0;
        Work::factorization(FLOPS_PER_ENTRY * sites as f64 * (self.neighbors.min(sites) as f64).powi(2))
    }
}

/// Checks those parameters that are given, for a covariance with so many ranges.
pub(super) fn check_parameters(
    variance: Option<f64>,
    ranges: Option<&[f64]>,
    nugget: Option<f64>,
    range_count: usize,
) -> Result<()> {
    let given = ranges.map_or(range_count, <[f64]>::len);
    require!(
        given == range_count,
        "the covariance has {}, not {given}; it has one for each coordinate if it is anisotropic, and else one",
        counted(range_count, "range")
    );
    for (name, values) in [("variance", variance.as_slice()), ("range", ranges.unwrap_or_default())] {
        for &value in values {
            require!(value.is_normal() && value > 0.0, "the {name} must be positive and finite, not {value}");
        }
    }
    let nugget = nugget.unwrap_or(0.0);
    require!(
        (0.0..f64::INFINITY).contains(&nugget),
        "the nugget must be finite and not negative, not {nugget}"
    );
    Ok(())
}
