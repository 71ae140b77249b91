//! What each device does with the blocks.
//!
//! A block lists some neighbours, and last its own site. Its matrix `B = L Lᵀ` is their correlation, with the nugget ratio on the diagonal.
//! The *weights* `w = L⁻ᵀ e`, for the last unit vector `e`, turn the block's values into the own site's standardised residual. They are a
//! column of the `T` whose `T Tᵀ` approximates the inverse of the whole correlation matrix.
//!
//! For a parameter θ, let `u` be `L⁻¹ (∂B/∂θ) w` with its last entry halved. Then `∂w/∂θ = −L⁻ᵀ u`, and `∂ ln w_own/∂θ = −u_own`.
//! The block's term of the Fisher information between θ and θ′ is `uᵀu′ + u_own u′_own` (Guinness, 2021).

use super::{Smoothness, cpu::Cpu, cuda::Cuda, space::Axes};
use crate::{Device, Progress, Result, Vector, matrix::Rows};

/// Past this `t²`, every correlation is 0 in double precision. Holding it there keeps infinities out of the blocks.
pub(super) const FAR: usize = 1_000_000;

/// The new sites whose variances are found together, since they have most of their ancestors in common.
pub(super) const GROUP: usize = 64;

pub(super) struct Correlation {
    pub smoothness: Smoothness,
    pub axes: Axes,
    /// The `t` of a unit step along each axis.
    pub rates: Vec<f64>,
    /// What the diagonal has above 1.
    pub nugget_ratio: f64,
}

impl Correlation {
    pub fn new(smoothness: Smoothness, axes: Axes, ranges: &[f64], nugget_ratio: f64) -> Self {
        let rates = (0..axes.count).map(|axis| smoothness.rate() / ranges[axes.range_of(axis)]).collect();
        Self { smoothness, axes, rates, nugget_ratio }
    }
}

/// Compressed rows on a device.
pub(super) struct Lists {
    pub offsets: Vector<'static, u32>,
    pub sites: Vector<'static, u32>,
    pub longest: usize,
}

impl Lists {
    pub fn new(rows: Rows, device: &Device) -> Result<Self> {
        let longest = rows.longest();
        let [offsets, sites] = [rows.offsets, rows.columns].map(|array| Vector::from(array).moved_to(device));
        Ok(Self { offsets: offsets?, sites: sites?, longest })
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }
}

/// The sites are numbered in their order, so each block's ascend.
pub(super) struct Blocks {
    pub lists: Lists,
    /// For each site, a row of Cartesian coordinates; and perhaps a nugget ratio of its own.
    pub points: Vector<'static, f64>,
    pub noise: Option<Vector<'static, f64>>,
    /// A row of `columns` numbers for each observed site. Those come first, and any others are new.
    pub data: Vector<'static, f64>,
    pub columns: usize,
}

/// Where each sum of a pass is in its result. With `Y` the block's rows of the data, `z₀ = Yᵀw`, and `zⱼ` is its derivative by parameter `j`.
///
/// The parameters are the logarithms of the ranges and then of the nugget ratio. A pass without derivatives has none.
#[derive(Clone, Copy)]
pub(super) struct Sums {
    pub parameters: usize,
    pub columns: usize,
}

impl Sums {
    /// `Σ ln w_own`.
    pub const LOG_DIAGONAL: usize = 0;

    /// `Σ u_own`.
    pub fn trace(self, j: usize) -> usize {
        1 + j
    }

    /// For `k ≤ j`.
    pub fn information(self, j: usize, k: usize) -> usize {
        1 + self.parameters * (1 + j) + k
    }

    /// Where `Σ zⱼ z₀ᵀ` starts, row after row. Here the parameters count from 1.
    pub fn products(self, j: usize) -> usize {
        self.information(self.parameters, 0) + j * self.columns * self.columns
    }

    pub fn len(self) -> usize {
        self.products(1 + self.parameters)
    }
}

/// The new sites' regression on each other. Their anomalies `x` solve `U x = shifts + noise`, where `U` is lower triangular.
pub(super) struct Triangle<'a> {
    /// The rows of `U`, each of which ends on the diagonal.
    pub offsets: Vector<'a, u32>,
    pub columns: Vector<'a, u32>,
}

pub(super) trait Engine {
    /// The sums over every `stride`-th block.
    fn sums(
        &self,
        blocks: &Blocks,
        correlation: &Correlation,
        sums: Sums,
        stride: usize,
        progress: &Progress,
    ) -> Result<Vec<f64>>;

    /// For the blocks of new sites, the entries of `U`, which are the new sites' weights; and the shifts `−wᵀy` from the observed ones.
    fn regress(
        &self,
        blocks: &Blocks,
        correlation: &Correlation,
        triangle: &Triangle,
        progress: &Progress,
    ) -> Result<[Vector<'static, f64>; 2]>;

    /// `‖U⁻ᵀ eᵢ‖²` for each of these members `i`. Each [`GROUP`] of them has a list of its ancestors, in ascending order.
    fn variances(
        &self,
        triangle: &Triangle,
        entries: &Vector<f64>,
        members: &[u32],
        ancestors: &Lists,
    ) -> Result<Vec<f64>>;
}

pub(super) fn engine(device: &Device) -> Box<dyn Engine> {
    match device.gpu() {
        Some(gpu) => Box::new(Cuda(gpu)),
        None => Box::new(Cpu),
    }
}
