//! The steps of stochastic EM, on the CPU.

use rayon::prelude::*;

use super::{Cpu, vectorised};
use crate::{
    Pattern, Result,
    device::threads::SharedSlice,
    random,
    vecchia::{
        engine::{Imputer, Numbers},
        gaps::{
            Gap,
            imputation::{ScaledFactor, Strided},
        },
    },
};

/// The sites that a thread takes at a time.
const RUN: usize = 256;

impl Imputer for Cpu {
    fn scale_rows(&self, weights: &Numbers, factor: &mut ScaledFactor) -> Result<()> {
        let (rows, positions, weights) =
            (factor.rows.rows(), factor.positions.as_slice()?, weights.as_slice()?);
        let by_rows = SharedSlice::new(factor.by_rows.as_mut_slice()?);
        let by_columns = SharedSlice::new(factor.by_columns.as_mut_slice()?);
        let weight = |k: usize| weights[positions[k] as usize];
        factor.scales.as_mut_slice()?.par_iter_mut().enumerate().with_min_len(RUN).for_each(
            |(site, scale)| {
                *scale = rows.range(site).map(|k| weight(k).powi(2)).sum::<f64>().sqrt().recip();
                for k in rows.range(site) {
                    // SAFETY: each entry is in one row, and has a position of its own.
                    unsafe {
                        by_rows.write(k, *scale * weight(k));
                        by_columns.write(positions[k] as usize, *scale * weight(k));
                    }
                }
            },
        );
        Ok(())
    }

    fn draw_misfits(
        &self,
        gaps: &Strided<Gap>,
        center: bool,
        seed: u64,
        white: &mut Numbers,
        intercepts: &mut Numbers,
    ) -> Result<()> {
        let (count, mask) = (white.len() / intercepts.len(), gaps.values.as_slice()?);
        let columns = white.as_mut_slice()?.par_chunks_exact_mut(count).zip(intercepts.as_mut_slice()?);
        columns.enumerate().with_min_len(RUN).for_each(|(site, (white, intercept))| {
            let observed = || white.iter().zip(&mask[site * gaps.stride..]).filter(|it| !it.1.is_missing());
            if center {
                *intercept = observed().map(|it| it.0).sum::<f64>() / observed().count() as f64;
            }
            for (index, z) in (site * count..).zip(white) {
                let noise = if random::uniform(seed, index as u64) < 0.5 { -1.0 } else { 1.0 };
                *z = noise - (*z - *intercept);
            }
        });
        Ok(())
    }

    fn multiply_rows(
        &self,
        pattern: &Pattern,
        values: &Numbers,
        v: &Strided<f64>,
        only: Option<&Strided<Gap>>,
        out: &mut Numbers,
    ) -> Result<()> {
        let (rows, values, v, stride) = (pattern.rows(), values.as_slice()?, v.values.as_slice()?, v.stride);
        let only = only.map(|gaps| gaps.values.as_slice().map(|mask| (mask, gaps.stride))).transpose()?;
        let batch = out.len() / rows.len();
        out.as_mut_slice()?.par_chunks_mut(RUN * batch).enumerate().for_each(|(run, out)| {
            vectorised(
                #[inline(always)]
                || {
                    for (row, sums) in (run * RUN..).zip(out.chunks_exact_mut(batch)) {
                        sums.fill(0.0);
                        let gaps = only.map(|(mask, stride)| &mask[row * stride..][..batch]);
                        if gaps.is_some_and(|gaps| !gaps.iter().any(|gap| gap.is_missing())) {
                            continue;
                        }
                        for (&other, value) in rows.row(row).iter().zip(&values[rows.range(row)]) {
                            for (sum, x) in sums.iter_mut().zip(&v[other as usize * stride..][..batch]) {
                                *sum += value * x;
                            }
                        }
                        for (sum, gap) in sums.iter_mut().zip(gaps.unwrap_or_default()) {
                            *sum = if gap.is_missing() { *sum } else { 0.0 };
                        }
                    }
                },
            )
        });
        Ok(())
    }

    fn add_steps(
        &self,
        steps: &Numbers,
        scales: &Numbers,
        values: &mut Numbers,
        stride: usize,
    ) -> Result<()> {
        let by_sites = steps.as_slice()?.par_chunks_exact(steps.len() / scales.len()).zip(scales.as_slice()?);
        values.as_mut_slice()?.par_chunks_mut(stride).zip(by_sites).with_min_len(RUN).for_each(
            |(values, (steps, scale))| values.iter_mut().zip(steps).for_each(|(x, step)| *x += scale * step),
        );
        Ok(())
    }
}
