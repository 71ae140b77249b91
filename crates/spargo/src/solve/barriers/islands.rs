//! Finding a barrier in any matrix, from a vector `v` whose product with it is within rounding of zero.
//!
//! Give the entry `a[i,j]` the *weight* `|v[i]| |a[i,j]| |v[j]|`, its term in `|v|ᵀ |A| |v|`. An *island* is a part of the unknowns that has
//! entries to others, whose weight is lost in rounding beside that of the entries within it. Those entries hold it in place, but no product shows that.
//! An entry that leaves a part weighs at least `|a[i,j]| |v[i]|²`, since it holds the part even where `v` is zero outside.
//!
//! The candidates come from single-linkage clustering: unknowns are joined by their largest entries first. So a part that moves about a
//! hinge is no island, since the hinge's entries are as large as its own. Nor does a stray rounding error within a part count.

use super::{Barrier, parts::Parts};
use crate::{
    Bsr, Result, Scalar, Vector, dense::pivots::SINGULAR_ROUNDINGS, device::host, ranks::Ranks,
    scalar::modulus,
};

/// Each pass joins unknowns by the entries that are within this factor of the largest that is left.
const SPAN: f64 = 32.0;

/// The entries that leave an island weigh at most so many ε of those within. A barrier of 16 layers then leaves it an eigenvalue that seems zero.
const ISLAND_ROUNDINGS: f64 = 16.0 * SINGULAR_ROUNDINGS;

/// The entries in the rows of one part.
#[derive(Clone, Copy, Default)]
struct Weights {
    within: f64,
    leaving: f64,
    /// The number of those that leave it from an unknown that `v` moves. With none, the part is not what moves.
    links: f64,
}

impl Weights {
    /// It is infinite if the part is on its own, or if it weighs less than `least`.
    fn fraction_leaving(self, least: f64) -> f64 {
        if self.links > 0.0 && self.within > least { self.leaving / self.within } else { f64::INFINITY }
    }
}

/// Collective. The barrier around an island of `v`, which is on the matrix's device.
pub(super) fn find<T: Scalar>(a: &Bsr<T>, v: &Vector<T>) -> Result<Option<Barrier>> {
    let (v, a) = (a.pattern().extended(v)?.into_vec()?, a.on_host()?);
    let (pattern, ranks) = (a.pattern(), a.pattern().ranks());

    // Sizes are relative to the largest entry, so no sum overflows.
    let unit = largest(ranks, a.entries()?.map(|(_, _, value)| modulus(value)))?;
    let entries = || {
        let sizes = a.entries()?.map(move |(i, j, value)| (i, j, modulus(value) / unit));
        Result::<_>::Ok(sizes.filter(|&(_, _, size)| size > 0.0))
    };
    // Where v is no more than its own rounding errors, weights say nothing.
    let least_weight =
        T::EPSILON.sqrt() * largest(ranks, entries()?.map(|(i, _, size)| size * modulus(v[i]).powi(2)))?;
    let least_motion = T::EPSILON.sqrt() * largest(ranks, v.iter().map(|&entry| modulus(entry)))?;

    let (mut parts, mut threshold) = (Parts::new(v.len())?, f64::INFINITY);
    let mut largest_left = largest(ranks, entries()?.filter(|&(i, j, _)| i != j).map(|(_, _, size)| size))?;
    // A bed that softens gradually has islands within islands. The most weakly held one sets the eigenvalue.
    let mut fraction = f64::INFINITY;
    while largest_left > 0.0 {
        threshold = threshold.min(largest_left / SPAN);
        entries()?.filter(|&(_, _, size)| size >= threshold).for_each(|(i, j, _)| parts.join(i, j));
        let (labels, firsts) = (parts.labels(pattern)?, parts.firsts());

        // Weigh this rank's rows of each part.
        let mut weights = host::tabulate(v.len(), |_| Weights::default())?;
        largest_left = 0.0;
        for (i, j, size) in entries()? {
            let (part, own, other) = (&mut weights[firsts[i] as usize], modulus(v[i]), modulus(v[j]));
            if labels[i] == labels[j] {
                part.within += own * size * other;
            } else {
                part.leaving += own * size * own.max(other);
                part.links += f64::from(own > least_motion);
                largest_left = largest_left.max(if size < threshold { size } else { 0.0 });
            }
        }
        largest_left = largest(ranks, [largest_left])?;
        fraction = fraction.min(least_fraction_leaving(ranks, &labels, &weights, least_weight)?);
    }
    // The diagonal has lost these entries in rounding, so they act only there and back, and thus by their square.
    let least_eigenvalue = fraction * fraction / pattern.global_shape().0 as f64;
    Ok((fraction <= ISLAND_ROUNDINGS * T::EPSILON).then_some(Barrier { least_eigenvalue }))
}

/// Each rank names the part that seems most like an island in its own rows. All ranks then add up their weights for those.
fn least_fraction_leaving(
    ranks: &Ranks,
    labels: &[u64],
    weights: &[Weights],
    least_weight: f64,
) -> Result<f64> {
    let fraction = |i: usize| weights[i].fraction_leaving(least_weight);
    let named = (0..labels.len()).min_by(|&i, &j| fraction(i).total_cmp(&fraction(j))).map(|i| labels[i]);
    let mut candidates = ranks.gather(named.as_slice())?;
    candidates.sort_unstable();

    let mut sums = vec![[0.0; 3]; candidates.len()];
    for (label, &Weights { within, leaving, links }) in labels.iter().zip(weights) {
        if let Ok(k) = candidates.binary_search(label) {
            sums[k] = [sums[k][0] + within, sums[k][1] + leaving, sums[k][2] + links];
        }
    }
    ranks.sum(sums.as_flattened_mut())?;
    let totals = sums.into_iter().map(|[within, leaving, links]| Weights { within, leaving, links });
    Ok(totals.map(|total| total.fraction_leaving(least_weight)).fold(f64::INFINITY, f64::min))
}

/// Collective. The largest of all ranks' numbers, or 0.
fn largest(ranks: &Ranks, own: impl IntoIterator<Item = f64>) -> Result<f64> {
    Ok(ranks.gather(&[own.into_iter().fold(0.0, f64::max)])?.into_iter().fold(0.0, f64::max))
}
