//! The steps of stochastic EM, on a GPU.

use super::{Cuda, THREADS};
use crate::{
    Pattern, Result,
    device::cuda::{Address, Grid, WARP},
    vecchia::{
        engine::{Imputer, Numbers},
        gaps::{
            Gap,
            imputation::{ScaledFactor, Strided},
        },
    },
};

impl Imputer for Cuda {
    fn scale_rows(&self, weights: &Numbers, factor: &mut ScaledFactor) -> Result<()> {
        let ScaledFactor { rows, positions, by_rows, by_columns, scales } = &*factor;
        let ([offsets, _], sites) = (rows.arrays(), scales.len());
        // SAFETY: the positions are a permutation of the weights', and each row has a scale.
        unsafe {
            self.on_vectors(c"scale_rows")?.launch(
                Grid::one_each(sites * WARP, THREADS),
                [&offsets, positions, weights, &(sites as u64), by_rows, by_columns, scales],
            )
        }
    }

    fn draw_misfits(
        &self,
        gaps: &Strided<Gap>,
        center: bool,
        seed: u64,
        white: &mut Numbers,
        intercepts: &mut Numbers,
    ) -> Result<()> {
        let grid = Grid::one_each(intercepts.len() * WARP, THREADS);
        let [stride, sites, count] =
            [gaps.stride, intercepts.len(), white.len() / intercepts.len()].map(|n| n as u64);
        // SAFETY: each site has an intercept, and `count` entries of the mask and of `white`.
        unsafe {
            self.on_vectors(c"draw_misfits")?.launch(
                grid,
                [&gaps.values, &stride, &u32::from(center), &seed, &sites, &count, white, intercepts],
            )
        }
    }

    fn multiply_rows(
        &self,
        pattern: &Pattern,
        values: &Numbers,
        v: &Strided<f64>,
        only: Option<&Strided<Gap>>,
        out: &mut Numbers,
    ) -> Result<()> {
        let ([offsets, others], rows) = (pattern.arrays(), pattern.block_rows());
        let (mask, mask_stride) =
            only.map_or((Address::NULL, 0), |gaps| (Address::of(&gaps.values), gaps.stride));
        let [stride, mask_stride, rows, batch] =
            [v.stride, mask_stride, rows, out.len() / rows].map(|n| n as u64);
        // SAFETY: the pattern is square, and each of its rows has `batch` entries of `v`, of the mask and of `out`.
        unsafe {
            self.on_vectors(c"multiply_rows")?.launch(
                Grid::one_each(out.len(), THREADS),
                [&offsets, &others, values, &v.values, &stride, &mask, &mask_stride, &rows, &batch, out],
            )
        }
    }

    fn add_steps(
        &self,
        steps: &Numbers,
        scales: &Numbers,
        values: &mut Numbers,
        stride: usize,
    ) -> Result<()> {
        let [sites, batch, stride] = [scales.len(), steps.len() / scales.len(), stride].map(|n| n as u64);
        // SAFETY: each site has a scale, and `batch` steps and values.
        unsafe {
            self.on_vectors(c"add_steps")?.launch(
                Grid::one_each(steps.len(), THREADS),
                [steps, scales, &sites, &batch, values, &stride],
            )
        }
    }
}
