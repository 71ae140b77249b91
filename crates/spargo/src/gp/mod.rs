//! Gaussian processes: from one value at each of `n` sites, a covariance function, and predictions at other sites.
//!
//! A value is a [`Trend`], plus a field with the covariance `variance × Matérn(distance / range)`, plus noise whose variance is the *nugget*.
//! The likelihood is Vecchia's (1988): in the maximin order, each site is conditioned only on its nearest earlier ones. A site and those
//! *neighbours* make a *block*. Each block's covariance matrix is built, factored and forgotten, so time and memory are linear in `n`.
//!
//! A [`Field`] has the observations in that order. It gives their [`Likelihood`], and maximises it for a [`Model`], which makes a [`Prediction`].
//!
//! ```
//! use spargo::{Dense, Device, Layout, gp};
//!
//! let points = Vec::from_iter((0..900).flat_map(|site| [site % 30, site / 30].map(f64::from)));
//! let values = Vec::from_iter(points.chunks(2).map(|point| (point[0] / 4.0).sin() * (point[1] / 5.0).cos()));
//! let sites = gp::Sites::new(&Dense::new((900, 2), Layout::RowMajor, points)?)?;
//! let model = gp::Field::new(&sites, &values, &gp::Options::default(), &Device::best())?.fit()?;
//!
//! let between = gp::Sites::new(&Dense::new((1, 2), Layout::RowMajor, vec![6.5, 10.5])?)?;
//! let prediction = model.predict(&between)?;
//! let error = prediction.mean()[0] - (6.5f64 / 4.0).sin() * (10.5f64 / 5.0).cos();
//! assert!(error.abs() < 3.0 * prediction.deviations()?[0]);
//! # Ok::<(), spargo::Error>(())
//! ```

mod ancestors;
mod covariance;
mod cpu;
mod cuda;
mod curvature;
mod engine;
mod field;
mod file;
mod fitting;
mod likelihood;
mod model;
mod neighborhoods;
mod observations;
mod options;
mod prediction;
mod scoring;
mod sites;
mod small;
mod space;
mod start;
mod trend;

pub use self::{
    covariance::{LEAST_NUGGET, Parameters, Smoothness},
    field::Field,
    likelihood::{Derivatives, Likelihood},
    model::{Model, Summary},
    options::Options,
    prediction::Prediction,
    sites::Sites,
    trend::Trend,
};
pub use crate::spatial::{MAX_NEIGHBORS, Ordering};

/// The most coordinates that a site can have. A place on the sphere counts as three.
pub const MAX_COORDINATES: usize = 64;

/// The most coefficients that the trend can have.
pub const MAX_COEFFICIENTS: usize = 128;
