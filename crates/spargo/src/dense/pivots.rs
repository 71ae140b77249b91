//! What a small pivot means, for dense and sparse factors alike.
//!
//! A pivot's *ratio* is its quotient by the matrix's diagonal entry, which no scaling changes. A small ratio is only a suspicion.
//! The matrix is *singular to working precision* if, scaled to a unit diagonal, it has an eigenvalue within a few ε of zero.
//! Inverse iteration with the factor settles that.

use bytemuck::{Pod, Zeroable};

use crate::{Result, Scalar, Vector, device::cuda::Address, matrix::Columns, scalar::is_single};

/// An eigenvalue or a product that is within so many ε of zero could be zero but for rounding.
pub(crate) const SINGULAR_ROUNDINGS: f64 = 4.0;

/// An eigenvalue counts as zero if it is within rounding of that, and this many times smaller than the next one.
pub(crate) const GAP: f64 = 100.0;

/// A singular matrix's eigenvalue stands far apart from the others, so inverse iteration needs few steps.
const STEPS: usize = 3;

/// The part of a random vector along any one direction is hardly ever below this fraction of its usual size.
pub(crate) const LEAST_COMPONENT: f64 = 1e-4;

/// Rounding does not take a pivot's ratio further below zero than this.
const MOST_NEGATIVE: f64 = -0.1;

/// Each factorization that lifts pivots has a threshold this many times the last one's.
const THRESHOLD_GROWTH: f64 = 32.0;

/// The ratio below which a pivot raises suspicion.
///
/// The last pivot of a singular matrix has a ratio of about `ε / v²`, where `v` is its entry in the unit null vector. That can be far above ε.
pub(crate) fn suspect_ratio<T: Scalar>() -> f64 {
    if is_single::<T>() { 0.02 } else { 1e-6 }
}

/// The ratios up to which to lift pivots in a matrix of `n` rows. Each is tried only if the one before leaves the factor singular.
pub(crate) fn thresholds<T: Scalar>(n: usize) -> impl Iterator<Item = f64> {
    let next = |&last: &f64| (last < suspect_ratio::<T>()).then_some(last * THRESHOLD_GROWTH);
    let first = (n as f64).max(THRESHOLD_GROWTH) * T::EPSILON;
    std::iter::successors(Some(first), next).map(|threshold| threshold.min(suspect_ratio::<T>()))
}

/// What replaces a pivot that is lost in rounding: the matrix's diagonal entry, or 1 if that is zero.
///
/// What is left of its column is rounding errors, so its unknown then hardly moves.
#[inline]
pub(crate) fn lifted(pivot: f64, diagonal: f64, threshold: f64) -> Option<f64> {
    let is_lost = MOST_NEGATIVE * diagonal <= pivot && pivot <= threshold * diagonal;
    is_lost.then_some(if diagonal > 0.0 { diagonal } else { 1.0 })
}

/// `Lifting` in view.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Lifting {
    ratios: [f64; 2],
    count: Address,
}

const _: () = assert!(size_of::<Lifting>() == 24);

impl Lifting {
    /// Kernels that were compiled for lifting add the lifted pivots to a `u32` at `count`.
    pub fn new(threshold: Option<f64>, count: Address) -> Self {
        Self { ratios: [MOST_NEGATIVE, threshold.unwrap_or_default()], count }
    }
}

/// Whether each of some matrices is singular to working precision.
///
/// `roots` has the square roots `R` of their diagonals, and `solve` applies their inverses to a block of one column each.
pub(crate) fn are_singular<T: Scalar>(
    columns: Columns,
    roots: &Vector<f64>,
    mut solve: impl FnMut(&mut Vector<T>) -> Result<()>,
) -> Result<Vec<bool>> {
    let limit = 1.0 / (SINGULAR_ROUNDINGS * T::EPSILON);
    let mut v = Vector::noise(columns.len(), 0, roots.device())?;
    let mut growths = columns.norms(&v)?;
    for step in 0..STEPS {
        // v = R A⁻¹ R v / ‖v‖, whose norm is a lower bound on that of the scaled inverse.
        columns.scale(&mut v, roots, Some(&Vec::from_iter(growths.iter().map(|norm| norm.recip()))))?;
        solve(&mut v)?;
        columns.scale(&mut v, roots, None)?;
        growths = columns.norms(&v)?;

        // The first step falls short of that norm by the start's component along the eigenvector, and each later one by its root.
        let shortfall = (LEAST_COMPONENT / (columns.rows as f64).sqrt()).powf(1.0 / (step + 1) as f64);
        if !growths.iter().any(|growth| (shortfall * limit..limit).contains(growth)) {
            break;
        }
    }
    Ok(growths.iter().map(|&growth| growth.is_nan() || growth >= limit).collect())
}
