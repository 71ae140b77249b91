//! What each site has on record. This is one pass on the host.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Gap, Gaps, Records, infinite};
use crate::{
    Real, Result, Vector,
    device::host,
    error::require,
    matrix::indices::indices_where,
    vecchia::samples::{Samples, Values, either},
};

/// A copy of the samples in f64, with each site's mean in its gaps, and without the samples that are all gaps.
pub(super) fn survey(samples: &Samples, center: bool) -> Result<Samples<'static>> {
    either!(&samples.values, values => match values.device().gpu() {
        Some(_) => survey_values(samples, &values.to_vec()?, center),
        None => survey_values(samples, values.as_slice()?, center),
    })
}

fn survey_values<T: Real>(samples: &Samples, given: &[T], center: bool) -> Result<Samples<'static>> {
    let (sites, device) = (samples.sites, samples.device());
    let of = |site: usize| &given[site * samples.stride..][..samples.count];
    let first_infinite = |site| Some((of(site).iter().position(|x| x.to_f64().is_infinite())?, site));
    if let Some((sample, site)) = (0..sites).into_par_iter().find_map_first(first_infinite) {
        return Err(infinite(sample, site));
    }
    let kept = indices_where(samples.count, |sample| (0..sites).any(|site| !of(site)[sample].is_nan()))?;
    let (count, stride) = (kept.len(), kept.len().next_multiple_of(2));

    let observed = host::tabulate(sites, |site| Observed::new(of(site), center))?;
    // One value gives a mean, but then no variance about it.
    let is_unobserved = |site: usize| observed[site].length < count.min(1 + usize::from(center)).max(1);
    let unobserved = indices_where(sites, is_unobserved)?;
    require!(unobserved.len() < sites, "the samples have so many gaps that no site has two values");
    let varies = |site: usize| observed[site].squares > 0.0;

    let (mut values, mut mask) = (host::zeros::<f64>(sites * stride)?, host::zeros::<Gap>(sites * stride)?);
    let by_sites = values.par_chunks_exact_mut(stride).zip(mask.par_chunks_exact_mut(stride));
    by_sites.enumerate().for_each(|(site, (values, mask))| {
        for (k, x) in kept.iter().map(|&sample| of(site)[sample as usize]).enumerate() {
            values[k] = if x.is_nan() { observed[site].mean } else { x.to_f64() };
            mask[k] = Gap(u8::from(x.is_nan() && varies(site)));
        }
    });

    let means = host::tabulate(sites, |site| observed[site].mean)?;
    let squares = host::tabulate(sites, |site| {
        observed[site].squares * (count as f64 / observed[site].length.max(1) as f64)
    })?;
    if !squares.iter().all(|square| square.is_finite()) {
        return Err(crate::vecchia::samples::too_large());
    }
    let lengths = host::tabulate(sites, |site| if varies(site) { observed[site].length as u32 } else { 0 })?;
    let has_gaps = lengths.iter().any(|&length| length > 0 && (length as usize) < count);
    let records = Records::new(count, lengths, has_gaps.then_some(&mask))?.into();
    let gaps = Gaps {
        mask: has_gaps.then(|| Vector::from(mask).moved_to(device)).transpose()?,
        moments: [Vector::from(means).moved_to(device)?, Vector::from(squares).moved_to(device)?],
        records,
        unobserved,
    };
    let values = Values::Double(Vector::from(values).moved_to(device)?);
    Ok(Samples { values, count, sites, stride, gaps: Some(Arc::new(gaps)) })
}

/// The values that one site has: their number, their mean or 0, and their sum of squares about that.
struct Observed {
    length: usize,
    mean: f64,
    squares: f64,
}

impl Observed {
    fn new<T: Real>(record: &[T], center: bool) -> Self {
        let values = || record.iter().map(|x| x.to_f64()).filter(|x| !x.is_nan());
        let length = values().count();
        // Measured from its first value, a constant site has exactly its mean.
        let mean = match values().next() {
            Some(origin) if center => origin + values().map(|x| x - origin).sum::<f64>() / length as f64,
            _ => 0.0,
        };
        Self { length, mean, squares: values().map(|x| (x - mean).powi(2)).sum() }
    }
}
