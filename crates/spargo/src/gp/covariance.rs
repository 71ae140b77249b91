//! The Matérn covariance.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// The nugget is at least this fraction of the variance, so that every block can be factored, also with repeated sites.
pub const LEAST_NUGGET: f64 = 1e-10;

/// The Matérn parameter ν. With `t = √(2ν) distance / range`, the correlation is:
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Smoothness {
    /// `exp(−t)`. The field is continuous, but rough.
    Half,
    /// `(1 + t) exp(−t)`. It has one derivative.
    #[default]
    ThreeHalves,
    /// `(1 + t + t²/3) exp(−t)`. It has two.
    FiveHalves,
    /// The limit `exp(−(distance / range)² / 2)`.
    Infinite,
}

impl Smoothness {
    /// ν as a number.
    pub fn value(self) -> f64 {
        [0.5, 1.5, 2.5, f64::INFINITY][self as usize]
    }

    /// The `t` of a distance of one range. For an infinite ν, `t` is taken to be `distance / range`.
    pub(super) fn rate(self) -> f64 {
        if self == Self::Infinite { 1.0 } else { (2.0 * self.value()).sqrt() }
    }
}

impl TryFrom<f64> for Smoothness {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self> {
        let all = [Self::Half, Self::ThreeHalves, Self::FiveHalves, Self::Infinite];
        all.into_iter().find(|it| it.value() == value).ok_or_else(|| unknown(value))
    }
}

impl FromStr for Smoothness {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse::<f64>().map_err(|_| unknown(text))?.try_into()
    }
}

fn unknown(given: impl fmt::Display) -> Error {
    Error::Invalid(format!("the smoothness must be 0.5, 1.5, 2.5 or inf, not {given}"))
}

/// A number for each parameter of the covariance.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// That of the field.
    pub variance: f64,
    /// In the coordinates' units: one, or if the covariance is anisotropic one for each coordinate. The two of the sphere share one, in degrees.
    pub ranges: Vec<f64>,
    /// The variance of the noise.
    pub nugget: f64,
}

impl Parameters {
    /// The variance, the ranges and the nugget.
    pub fn to_vec(&self) -> Vec<f64> {
        [&[self.variance], &self.ranges[..], &[self.nugget]].concat()
    }

    pub(super) fn from_slice(all: &[f64]) -> Self {
        let last = all.len() - 1;
        Self { variance: all[0], ranges: all[1..last].to_vec(), nugget: all[last] }
    }

    /// The nugget in units of the variance.
    pub(super) fn nugget_ratio(&self) -> f64 {
        f64::max(self.nugget / self.variance, LEAST_NUGGET)
    }
}

impl fmt::Display for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ranges = Vec::from_iter(self.ranges.iter().map(|range| format!("{range:.4e}"))).join(" × ");
        write!(f, "variance {:.4e}, range {ranges} and nugget {:.4e}", self.variance, self.nugget)
    }
}
