//! Where work should run, if the caller leaves that open.

use std::str::FromStr;

use crate::{Device, Error, Result};

/// A GPU takes about 0.4 s to start. In that time one core solves a system of this many entries, by some 50 to 100 iterations.
const ENTRIES_PER_CORE: f64 = 6e5;

/// Or it does this many flops of a factorization.
const FLOPS_PER_CORE: f64 = 1e10;

/// It takes as long to gather one term of a sparse product as for this many of those flops.
const FLOPS_PER_TERM: f64 = 20.0;

/// On work of that size, 16 cores are as fast as this many times one.
const MOST_GAIN: usize = 6;

/// A smaller dense matrix takes as long to send to a GPU as the CPU takes to factor it.
const LEAST_DENSE_ROWS: usize = 1024;

/// Where a [`System`](crate::System) works.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Where its first matrix is.
    #[default]
    WithMatrix,
    /// On the first GPU if the work repays starting it, and fits; otherwise on the CPU. A matrix that is on a GPU stays there.
    Auto,
    /// The same, with the GPU of this number in place of the first.
    AutoWith(usize),
    /// On this device.
    On(Device),
}

impl Placement {
    /// The GPU that is taken if that gains.
    pub(crate) fn candidate(&self) -> Option<usize> {
        match *self {
            Self::Auto => Some(0),
            Self::AutoWith(ordinal) => Some(ordinal),
            Self::WithMatrix | Self::On(_) => None,
        }
    }
}

/// Reads `auto` or `auto:N`, or opens a device by its name.
impl FromStr for Placement {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("auto:").map(str::parse)) {
            ("auto", _) => Ok(Self::Auto),
            (_, Some(Ok(ordinal))) => Ok(Self::AutoWith(ordinal)),
            _ => name.parse().map(Self::On),
        }
    }
}

fn useful_cores() -> f64 {
    Device::cpu().threads().min(MOST_GAIN) as f64
}

/// The size of some work that you run yourself. It chooses a device as [`Placement::Auto`] does for a [`System`](crate::System).
///
/// ```
/// use spargo::{Work, cholesky, gallery};
///
/// let a = gallery::matrix::<f64>("plane-20")?;
/// let analysis = cholesky::Analysis::new(a.pattern(), &Default::default())?;
/// let work = Work::factorization(analysis.factor_flops());
/// let (factor, _why_no_gpu) = work.run(|device| analysis.factor(&a.to(device)?));
/// assert_eq!(factor?.device().cuda_ordinal(), None);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// The flops of a factorization that would keep the CPU busy for as long. They are 0 if a GPU cannot gain.
    flops: f64,
}

impl Work {
    /// A factorization and its solves, of so many flops.
    pub fn factorization(flops: f64) -> Self {
        Self { flops }
    }

    /// The Cholesky factorizations of `count` dense matrices of `n` rows, with so many solves for each.
    pub fn dense(count: usize, n: usize, solves: usize) -> Self {
        let (rows, solves) = (n as f64, solves as f64);
        let flops = count as f64 * rows * rows * (rows / 3.0 + 2.0 * solves);
        Self { flops: if n >= LEAST_DENSE_ROWS { flops } else { 0.0 } }
    }

    /// The product of a graph or a sparse matrix of so many entries with `width` features or samples.
    pub fn sparse_product(entries: usize, width: usize) -> Self {
        Self { flops: FLOPS_PER_TERM * entries as f64 * width as f64 }
    }

    /// A Vecchia fit, which regresses each site's samples on those of its neighbours.
    pub fn regressions(sites: usize, neighbors: usize, samples: usize) -> Self {
        Self { flops: sites as f64 * (neighbors as f64).powi(2) * samples as f64 }
    }

    /// Whether it repays starting a GPU.
    pub fn gains_from_gpu(self) -> bool {
        self.flops >= FLOPS_PER_CORE * useful_cores()
    }

    /// Calls `work` with the first GPU if that gains, and otherwise with the CPU. If the GPU cannot be opened or runs out of memory,
    /// the CPU takes over, and the reason comes with the result.
    pub fn run<R>(self, work: impl FnMut(&Device) -> Result<R>) -> (Result<R>, Option<String>) {
        on_best_device(self.gains_from_gpu().then_some(0), work)
    }
}

/// Whether iterative solves repay starting a GPU, if their matrices have so many entries in all.
pub(crate) fn iterations_gain(entries: f64) -> bool {
    entries >= ENTRIES_PER_CORE * useful_cores()
}

/// Works on the GPU of this number, or without one on the CPU. If the GPU cannot be opened or runs out of memory,
/// the CPU takes over, and the reason comes with the result.
pub(crate) fn on_best_device<R>(
    gpu: Option<usize>,
    mut work: impl FnMut(&Device) -> Result<R>,
) -> (Result<R>, Option<String>) {
    let mut note = None;
    if let Some(ordinal) = gpu
        && Device::cuda_count().is_ok()
    {
        match Device::cuda(ordinal).map(|gpu| work(&gpu)) {
            Err(error) | Ok(Err(error @ Error::OutOfMemory { .. })) => note = Some(gpu_is_not_used(error)),
            Ok(outcome) => return (outcome, None),
        }
    }
    (work(&Device::cpu()), note)
}

pub(crate) fn gpu_is_not_used(why: impl std::fmt::Display) -> String {
    format!("the GPU is not used: {why}")
}
