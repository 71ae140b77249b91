//! Symmetric scaling by powers of two, which rounds nothing, so that each row's largest entry is about 1 (Ruiz, 2001).

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cuda;
use crate::{
    Bsr, Result, Scalar, Vector,
    device::{host, parallel},
    multifrontal::pivoting::allowed_growth,
    scalar::{is_single, modulus},
};

/// Each sweep halves the logarithm of a row's imbalance, so these are enough for any range of numbers.
const MAX_SWEEPS: usize = 16;

/// The rows that a thread takes at a time.
const GRAIN: usize = 2048;

/// What a sweep has found; `Sweep` in values.cu.
#[derive(Clone, Copy, Default)]
pub(super) struct Sweep {
    pub has_changed: bool,
    pub has_weak_diagonal: bool,
}

/// A diagonal entry of the scaled matrix below this is *weak*: two such pivots in a row could use up the growth that is allowed.
pub(super) fn weak_below<T: Scalar>() -> f64 {
    allowed_growth::<T>().sqrt().recip()
}

/// The largest factor, and the reciprocal of the least. It is the square root of the type's range.
pub(super) fn largest_scale<T: Scalar>() -> f64 {
    2f64.powi(if is_single::<T>() { 63 } else { 511 })
}

/// The equilibration of a finite matrix as it was given, on its device, and whether that leaves a weak diagonal entry.
pub(super) fn plain_scales<T: Scalar>(a: &Bsr<T>) -> Result<(Vector<'static, f64>, bool)> {
    let mut scales = Vector::from(host::tabulate(a.shape().0, |_| 1.0)?).moved_to(a.device())?;
    equilibrate(a, &mut scales).map(|has_weak_diagonal| (scales, has_weak_diagonal))
}

/// Whether two scalings are so near that they resolve about the same eigenvalues.
pub(super) fn are_alike(first: &Vector<f64>, second: &Vector<f64>) -> Result<bool> {
    const FACTOR: f64 = 16.0;
    Ok(first.to_vec()?.into_iter().zip(second.to_vec()?).all(|(x, y)| x.max(y) <= FACTOR * x.min(y)))
}

/// Adjusts the `scales`, which are on the finite matrix's device, and says whether the scaled matrix has a weak diagonal entry.
pub(super) fn equilibrate<T: Scalar>(a: &Bsr<T>, scales: &mut Vector<'static, f64>) -> Result<bool> {
    let (mut next, mut sweep) = (Vector::for_overwrite(scales.len(), a.device())?, Sweep::default());
    for _ in 0..MAX_SWEEPS {
        sweep = match a.device().gpu() {
            Some(gpu) => cuda::sweep(gpu, a, scales, &mut next)?,
            None => sweep_on_host(a, scales.as_slice()?, next.as_mut_slice()?)?,
        };
        if !sweep.has_changed {
            break;
        }
        std::mem::swap(scales, &mut next);
    }
    Ok(sweep.has_weak_diagonal)
}

/// Divides each row's factor by about the root of its largest scaled entry, unless that is from ½ to 2.
fn sweep_on_host<T: Scalar>(a: &Bsr<T>, scales: &[f64], next: &mut [f64]) -> Result<Sweep> {
    let (pattern, values) = (a.pattern(), a.values().as_slice()?);
    let (has_changed, has_weak_diagonal) = (AtomicBool::new(false), AtomicBool::new(false));
    let (limit, weak) = (largest_scale::<T>(), weak_below::<T>());
    parallel::for_each_chunk(next, GRAIN, 1, |piece, next| {
        let mut sweep = Sweep::default();
        for (next, i) in next.iter_mut().zip(piece * GRAIN..) {
            let (mut largest, mut diagonal) = (0.0, 0.0);
            pattern.for_each_in_row(i, |j, position| {
                let entry = modulus(values[position]) * scales[j] * scales[i];
                largest = if entry > largest { entry } else { largest };
                diagonal = if j == i { entry } else { diagonal };
            });
            *next = (scales[i] * reciprocal_root(largest)).clamp(limit.recip(), limit);
            sweep.has_changed |= *next != scales[i];
            sweep.has_weak_diagonal |= diagonal < weak && largest > 0.0;
        }
        has_changed.fetch_or(sweep.has_changed, Relaxed);
        has_weak_diagonal.fetch_or(sweep.has_weak_diagonal, Relaxed);
    });
    Ok(Sweep { has_changed: has_changed.into_inner(), has_weak_diagonal: has_weak_diagonal.into_inner() })
}

/// The power of two whose square brings a positive number into `[½, 2)`. For zero it is 1.
#[inline]
fn reciprocal_root(x: f64) -> f64 {
    let exponent = (x.to_bits() >> 52) as i64 - 1023;
    if x > 0.0 { f64::from_bits(((1023 - (exponent + 1).div_euclid(2)) as u64) << 52) } else { 1.0 }
}
