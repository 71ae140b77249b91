//! Passes over the samples, other than the fit.

use std::ops::Range;

use rayon::prelude::*;

use super::vectorised;
use crate::{
    Real, Result, Vector,
    dense::lanes::LANES,
    device::{host, threads::SharedSlice},
    vecchia::{
        columns::Columns,
        engine::Numbers,
        samples::{Anomalies, Samples},
    },
};

/// The sites or the columns that a thread takes at a time.
const RUN: usize = 64;

/// They are measured from a site's first sample, so a constant site has exactly its mean.
pub(super) fn moments<T: Real>(
    samples: &Samples,
    values: &[T],
    held_out: Range<usize>,
    center: bool,
) -> Result<[Numbers<'static>; 2]> {
    let (mut means, mut squares) = (host::zeros(samples.sites)?, host::zeros(samples.sites)?);
    let count = (samples.count - held_out.len()) as f64;
    means.par_iter_mut().zip(&mut squares).enumerate().with_min_len(RUN).for_each(
        |(site, (mean, square))| {
            let own = &values[site * samples.stride..][..samples.count];
            let origin =
                if center { own[if held_out.start > 0 { 0 } else { held_out.end }].to_f64() } else { 0.0 };
            let [sum, sum_of_squares] = vectorised(
                #[inline(always)]
                || power_sums([&own[..held_out.start], &own[held_out.end..]], origin),
            );
            let sum = if center { sum } else { 0.0 };
            (*mean, *square) = (origin + sum / count, sum_of_squares - sum / count * sum);
        },
    );
    Ok([means.into(), squares.into()])
}

/// `Σ (x − origin)` and `Σ (x − origin)²`.
#[inline(always)]
pub(super) fn power_sums<T: Real>(parts: [&[T]; 2], origin: f64) -> [f64; 2] {
    let (mut in_lanes, mut sums) = ([[0.0; LANES]; 2], [0.0; 2]);
    for part in parts {
        let (whole, rest) = part.as_chunks::<LANES>();
        for chunk in whole {
            host::prefetch_past(chunk);
            for lane in 0..LANES {
                let x = chunk[lane].to_f64() - origin;
                in_lanes[0][lane] += x;
                in_lanes[1][lane] += x * x;
            }
        }
        rest.iter().map(|x| x.to_f64() - origin).for_each(|x| sums = [sums[0] + x, sums[1] + x * x]);
    }
    [sums[0] + in_lanes[0].iter().sum::<f64>(), sums[1] + in_lanes[1].iter().sum::<f64>()]
}

/// Returns a row of losses for each run of columns.
pub(super) fn whiten<T: Real>(
    x: &Anomalies,
    values: &[T],
    columns: &Columns,
    weights: &[f64],
    white: Option<&mut [f64]>,
) -> Result<Vec<f64>> {
    let (rows, diagonals, means, count) =
        (columns.rows(), columns.diagonals.as_slice()?, x.means.as_slice()?, x.held_out.len());
    let mask = x.samples.mask().map(Vector::as_slice).transpose()?;
    let (mut losses, white) = (host::zeros(rows.len().div_ceil(RUN) * count)?, white.map(SharedSlice::new));
    losses.par_chunks_exact_mut(count).enumerate().for_each(|(run, losses)| {
        let mut z = vec![0.0; count];
        vectorised(
            #[inline(always)]
            || {
                for j in run * RUN..rows.len().min((run + 1) * RUN) {
                    z.fill(0.0);
                    for (&site, weight) in rows.row(j).iter().zip(&weights[rows.range(j)]) {
                        let (own, mean) = (
                            &values[site as usize * x.samples.stride + x.held_out.start..][..count],
                            means[site as usize],
                        );
                        add_multiple(&mut z, *weight, own, mean);
                    }
                    let logarithm = weights[diagonals[j] as usize].ln();
                    let terms = losses.iter_mut().zip(z.iter().map(|z| z * z / 2.0 - logarithm));
                    match mask {
                        None => terms.for_each(|(loss, term)| *loss += term),
                        Some(mask) => {
                            let site = rows.columns[diagonals[j] as usize] as usize;
                            let gaps = &mask[site * x.samples.stride + x.held_out.start..];
                            terms
                                .zip(gaps)
                                .filter(|it| !it.1.is_missing())
                                .for_each(|((loss, term), _)| *loss += term)
                        }
                    }
                    if let Some(white) = white {
                        // SAFETY: the column is this run's.
                        unsafe { white.part(j * count..(j + 1) * count) }.copy_from_slice(&z);
                    }
                }
            },
        )
    });
    Ok(losses)
}

/// `z += weight (x − mean)`.
#[inline(always)]
fn add_multiple<T: Real>(z: &mut [f64], weight: f64, x: &[T], mean: f64) {
    for (z, x) in z.iter_mut().zip(x) {
        *z += weight * (x.to_f64() - mean);
    }
}
