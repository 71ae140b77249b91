//! What each device provides. Sizes and devices have been checked.

use std::ops::Range;

use super::{
    blocks::Blocks,
    columns::Columns,
    cpu::Cpu,
    cuda::Cuda,
    gaps::{
        Gap,
        imputation::{ScaledFactor, Strided},
    },
    regression::Rule,
    samples::{Anomalies, Samples},
};
use crate::{Device, Pattern, Progress, Result, Vector};

pub(super) type Numbers<'a> = Vector<'a, f64>;

pub(super) fn engine(device: &Device) -> Box<dyn Engine> {
    device.gpu().map_or(Box::new(Cpu), |gpu| Box::new(Cuda(gpu)))
}

pub(super) trait Engine: Evaluator + Imputer {
    /// Each site's mean, or 0, and its sum of squares about that, without the samples that are held out.
    fn moments(
        &self,
        samples: &Samples,
        held_out: Range<usize>,
        center: bool,
    ) -> Result<[Numbers<'static>; 2]>;

    /// Writes `T`'s values, and for each column its share of the objective and then its marks.
    fn regress(
        &self,
        x: &Anomalies,
        columns: &Columns,
        rule: &Rule,
        out: [&mut Numbers; 2],
        progress: &Progress,
    ) -> Result<()>;

    /// Writes the blocks' values.
    fn store_blocks(&self, x: &Anomalies, lambda: f64, blocks: &mut Blocks) -> Result<()>;

    /// For each sample that is held out, `Σ z²/2 − ln d` over the columns that are no gap, where `z = x T`. `white` gets each column's `z`.
    fn whiten(
        &self,
        x: &Anomalies,
        columns: &Columns,
        weights: &Numbers,
        white: Option<&mut Numbers>,
    ) -> Result<Vec<f64>>;

    /// The sum of each column of a row-major table of this width. It waits for a GPU.
    fn add_up(&self, terms: &Numbers, width: usize) -> Result<Vec<f64>>;

    /// The normal numbers of a stream, from its `first` on.
    fn draw_noise(&self, seed: u64, first: u64, noise: &mut Numbers) -> Result<()>;

    /// `sample[i] = means[i] + anomalies[ranks[i]]`.
    fn place(
        &self,
        anomalies: &Numbers,
        ranks: &Vector<u32>,
        means: &Numbers,
        sample: &mut Numbers,
    ) -> Result<()>;
}

/// The steps of stochastic EM. Each array has a site's samples side by side.
pub(super) trait Imputer {
    /// Writes the values and the scales of `factor`.
    fn scale_rows(&self, weights: &Numbers, factor: &mut ScaledFactor) -> Result<()>;

    /// `white = z − (white − c)`. The noise `z` is ±1, and the intercepts `c` are the means of `white` outside the gaps, or 0.
    fn draw_misfits(
        &self,
        gaps: &Strided<Gap>,
        center: bool,
        seed: u64,
        white: &mut Numbers,
        intercepts: &mut Numbers,
    ) -> Result<()>;

    /// `out = A v` for a square matrix and as many samples as `out` has. If `only` the gaps are wanted, the rest is 0.
    fn multiply_rows(
        &self,
        pattern: &Pattern,
        values: &Numbers,
        v: &Strided<f64>,
        only: Option<&Strided<Gap>>,
        out: &mut Numbers,
    ) -> Result<()>;

    /// Adds each site's steps, times its scale, to the first of its values.
    fn add_steps(&self, steps: &Numbers, scales: &Numbers, values: &mut Numbers, stride: usize)
    -> Result<()>;
}

/// The steps of the constrained form.
pub(super) trait Evaluator {
    /// `out = scale B v` for each block `B`, and if asked times `v` again, entry by entry.
    fn multiply(
        &self,
        blocks: &Blocks,
        scale: f64,
        v: &Numbers,
        times_v: bool,
        out: &mut Numbers,
    ) -> Result<()>;

    /// `out = scale values`.
    fn scale(&self, values: &Numbers, scale: f64, out: &mut Numbers) -> Result<()>;

    /// The row and the column of each of the blocks' values, in the lower triangle.
    fn list_entries(&self, blocks: &Blocks, rows: &mut Vector<i32>, columns: &mut Vector<i32>) -> Result<()>;

    /// Applies a formula at each site.
    fn evaluate(
        &self,
        columns: &Columns,
        formula: Formula,
        operands: Operands,
        out: &mut Numbers,
    ) -> Result<()>;
}

/// What is computed at site `j`, whose variables are `d` and `z`. Without `v`, the last two leave it out.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    /// `out[j] = exp(x[z]) − x[d]`
    Constraints,
    /// `out[2j] = −1`, `out[2j + 1] = exp(x[z])`
    Jacobian,
    /// `out[j] = exp(x[z]) v[z] − v[d]`
    JacobianProduct,
    /// `out[d] = −y[j]`, `out[z] = exp(x[z]) y[j]`
    TransposedProduct,
    /// `out[j] = y[j] exp(x[z]) v[z]`
    Curvature,
    /// `out[j] = −samples v[z]`
    Likelihood,
}

#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub samples: f64,
    pub x: &'a Numbers<'a>,
    pub y: Option<&'a Numbers<'a>>,
    pub v: Option<&'a Numbers<'a>>,
}
