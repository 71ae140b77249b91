//! Training samples with gaps.
//!
//! A [`survey`] finds what each site has on record. [`imputation`] then fits by stochastic EM.

pub(super) mod imputation;
mod records;
mod survey;

use bytemuck::{Pod, Zeroable};

use std::sync::Arc;

pub(super) use self::records::Records;
use super::{engine::Numbers, samples::Samples};
use crate::{Error, Result, Vector, scalar::sealed};

/// Whether a value was missing. It is `bool` in a kernel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Gap(u8);

impl sealed::Element for Gap {}

impl Gap {
    #[inline(always)]
    pub fn is_missing(self) -> bool {
        self.0 != 0
    }
}

/// What was missing from some samples, in which each gap now holds a guess.
pub(super) struct Gaps {
    /// In the layout of the samples. It leaves out the sites that do not vary, and is `None` if no other has a gap.
    pub mask: Option<Vector<'static, Gap>>,
    /// Of what was observed: each site's mean or 0, and its sum of squares about that, scaled up to a full record.
    pub moments: [Numbers<'static>; 2],
    pub records: Arc<Records>,
    /// The sites with too few values for a variance.
    pub unobserved: Vec<u32>,
}

/// Runs `work` on the samples. If that meets a NaN, it runs again on their survey, so complete samples pay nothing.
pub(super) fn allowing_gaps<R>(
    samples: &Samples,
    center: bool,
    work: impl Fn(&Samples) -> Result<R>,
) -> Result<R> {
    match work(samples) {
        Err(Error::NotFinite { .. }) => work(&survey::survey(samples, center)?),
        outcome => outcome,
    }
}

/// The error for an infinity among samples that may have gaps.
pub(super) fn infinite(sample: usize, site: usize) -> Error {
    Error::not_finite("the array of samples, in which only a NaN is a gap,", sample, site)
}
