//! Training samples with gaps.
//!
//! A [`survey`] finds what each site has on record. [`imputation`] then fits by stochastic EM.

pub(super) mod imputation;
mod survey;

use bytemuck::{Pod, Zeroable};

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
    pub records: Records,
    /// The sites with too few values for a variance.
    pub unobserved: Vec<u32>,
}

/// How many values each site has. One that does not vary counts as having none.
#[derive(Clone, PartialEq)]
pub(super) struct Records {
    lengths: Vec<u32>,
    longest: usize,
    median: usize,
}

/// A regression on a short record is sound with so many values for each neighbour.
pub(super) const VALUES_PER_NEIGHBOR: usize = 4;

impl Records {
    /// `None` if every site varies, and has all samples.
    pub fn of(samples: &Samples, center: bool) -> Result<Option<Self>> {
        if let Some(gaps) = &samples.gaps {
            return Ok(Some(gaps.records.clone()));
        }
        let squares = samples.squares(center)?;
        let length = |&square: &f64| if square > 0.0 { samples.count as u32 } else { 0 };
        Ok(squares.contains(&0.0).then(|| Self::new(squares.iter().map(length).collect())))
    }

    fn new(lengths: Vec<u32>) -> Self {
        let mut sorted = Vec::from_iter(lengths.iter().copied().filter(|&length| length > 0));
        sorted.sort_unstable();
        let at = |place: usize| sorted.get(place).map_or(0, |&length| length as usize);
        Self { longest: at(sorted.len().saturating_sub(1)), median: at(sorted.len() / 2), lengths }
    }

    pub fn length(&self, site: usize) -> usize {
        self.lengths[site] as usize
    }

    /// Whether a site has under half as many values as is usual, so that others should not lean on it.
    pub fn is_short(&self, site: usize) -> bool {
        2 * self.length(site) < self.median
    }

    /// How many of the `wanted` neighbours a site gets. A record that is short for so many gets them in proportion to its length.
    pub fn neighbors(&self, site: usize, wanted: usize) -> usize {
        let in_proportion = wanted * self.length(site) / self.longest.max(1);
        in_proportion.max(wanted.min(self.length(site) / VALUES_PER_NEIGHBOR))
    }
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
