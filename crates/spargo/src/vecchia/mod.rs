//! Vecchia estimation: from `M` samples of a field at `n` sites, a sparse `T` whose `T Tᵀ` is its precision matrix.
//!
//! Column `j` of `T` has entries in the rows `S_j`: site `j` and its *neighbours* `N`, which come before it in some order.
//! With the samples as the rows of `X`, the column's *block* is `B = X[:, S_j]ᵀ X[:, S_j] + λI`. Its *weights* `w`, of which `d`
//! is the one on the diagonal, minimise
//!
//! ```text
//! −M ln d + ½ wᵀ B w    subject to    lo_j ≤ d ≤ hi_j.
//! ```
//!
//! That is a regression of the site on its neighbours (Vecchia, 1988). With `b = B_NN⁻¹ B_Nj` and `s = B_jj − B_jN b`, the optimum
//! is `d = clamp(√(M/s), lo_j, hi_j)` and `w_N = −d b`.
//!
//! By default `λI` gives way to a diagonal matrix, with a share of each site's own sum of squares. So no site's unit matters.
//! A NaN among the samples is a gap.
//!
//! An [`Analysis`] is a pattern: yours, a band, or the nearest neighbours among some [`Locations`]. Fitting it gives a [`Model`].
//! Observations turn that into a [`Posterior`]. A [`Problem`] is the same minimisation for your own optimiser.
//!
//! ```
//! use spargo::{Dense, Device, Layout, vecchia};
//!
//! // 50 random walks of 200 steps, each sampled at the places 0 to 199.
//! let step = |k: usize| (k as f64 * k as f64).sin();
//! let walks = Vec::from_iter((0..50 * 200).map(|k| (k / 200 * 200..=k).map(step).sum::<f64>()));
//! let samples = Dense::new((50, 200), Layout::RowMajor, walks)?.to(&Device::best())?;
//! let places = Dense::new((200, 1), Layout::RowMajor, Vec::from_iter((0..200).map(f64::from)))?;
//!
//! let options = vecchia::Options::default(); // chooses the neighbours and λ by cross-validation
//! let model = vecchia::Locations::new(&places, &options)?.fit(&samples, &options)?;
//! assert!(model.mean_negative_log_likelihood(&samples)? < 1.2);
//! let draws = model.sample(5, 0)?;
//! # Ok::<(), spargo::Error>(())
//! ```

mod analysis;
mod blocks;
mod columns;
mod conditional;
mod cpu;
mod cuda;
mod engine;
mod evidence;
mod file;
mod filling;
mod fitting;
mod folds;
mod gaps;
mod kalman;
mod labels;
mod locations;
mod model;
mod options;
mod posterior;
mod problem;
mod regression;
mod samples;
mod sampling;
mod scoring;
mod search;
mod validation;

pub use self::{
    analysis::Analysis,
    evidence::Observed,
    labels::{Axis, Matching},
    locations::Locations,
    model::Model,
    options::Options,
    posterior::Posterior,
    problem::Problem,
    scoring::Score,
    validation::{Choice, Trial},
};
pub use crate::spatial::{MAX_NEIGHBORS, Ordering};
