//! Which samples each site has, and so which sites can be its neighbours.

use std::sync::Arc;

use rayon::prelude::*;

use super::Gap;
use crate::{Result, device::host, vecchia::samples::Samples};

/// A regression is sound with so many values for each neighbour.
const VALUES_PER_NEIGHBOR: usize = 4;

/// A site that does not vary counts as having no sample.
#[derive(PartialEq)]
pub(in crate::vecchia) struct Records {
    samples: usize,
    lengths: Vec<u32>,
    median: usize,
    /// For each site, a bit for each sample that it has. It is empty if there are no gaps.
    observed: Vec<u64>,
}

impl Records {
    /// `None` if every site varies, and has all samples.
    pub fn of(samples: &Samples, center: bool) -> Result<Option<Arc<Self>>> {
        if let Some(gaps) = &samples.gaps {
            return Ok(Some(gaps.records.clone()));
        }
        let squares = samples.squares(center)?;
        let length = |&square: &f64| if square > 0.0 { samples.count as u32 } else { 0 };
        let records = || Self::new(samples.count, squares.iter().map(length).collect(), None).map(Arc::new);
        squares.contains(&0.0).then(records).transpose()
    }

    /// Any `mask` has a run of equal length for each site.
    pub(super) fn new(samples: usize, lengths: Vec<u32>, mask: Option<&[Gap]>) -> Result<Self> {
        let mut sorted = Vec::from_iter(lengths.iter().copied().filter(|&length| length > 0));
        sorted.par_sort_unstable();
        let median = sorted.get(sorted.len() / 2).map_or(0, |&length| length as usize);

        let (mask, words) = (mask.unwrap_or_default(), samples.div_ceil(64));
        let word = |k: usize| {
            let gaps = &mask[k / words * (mask.len() / lengths.len())..][..samples];
            let bits = gaps.iter().skip(k % words * 64).take(64).enumerate();
            bits.map(|(bit, gap)| u64::from(!gap.is_missing()) << bit).sum()
        };
        let observed = host::tabulate(if mask.is_empty() { 0 } else { lengths.len() * words }, word)?;
        Ok(Self { samples, lengths, median, observed })
    }

    pub fn has_gaps(&self) -> bool {
        !self.observed.is_empty()
    }

    pub fn length(&self, site: usize) -> usize {
        self.lengths[site] as usize
    }

    /// Whether a site has under half as many values as is usual, so that others should not lean on it.
    pub fn is_short(&self, site: usize) -> bool {
        2 * self.length(site) < self.median
    }

    /// About how many samples two sites have in common, if their gaps are unrelated.
    pub fn usual_overlap(&self) -> usize {
        self.median * self.median / self.samples
    }

    /// The number of samples that two sites both have.
    fn overlap(&self, a: usize, b: usize) -> usize {
        let (shorter, words) = (self.length(a).min(self.length(b)), self.samples.div_ceil(64));
        if shorter == 0 || !self.has_gaps() {
            return shorter;
        }
        let bits = |site: usize| &self.observed[site * words..][..words];
        bits(a).iter().zip(bits(b)).map(|(a, b)| (a & b).count_ones() as usize).sum()
    }

    /// How many of the `wanted` neighbours so many values bear. All samples bear all that are wanted.
    fn borne_by(&self, values: usize, wanted: usize) -> usize {
        (wanted * values / self.samples).max(values / VALUES_PER_NEIGHBOR).min(wanted)
    }

    /// The most of the `wanted` neighbours that a site can get.
    pub fn most_neighbors(&self, site: usize, wanted: usize) -> usize {
        self.borne_by(self.length(site), wanted)
    }

    /// A site's column, ascending. It takes each candidate in turn, if the samples that the two share bear one neighbour more.
    ///
    /// Only those samples determine a weight. In the others the neighbour is a guess, which was drawn to fit the site.
    pub fn column(&self, site: u32, candidates: &[u32], wanted: usize) -> Vec<u32> {
        let mut column = vec![site];
        for &candidate in candidates {
            if column.len() <= self.borne_by(self.overlap(site as usize, candidate as usize), wanted) {
                column.push(candidate);
            }
        }
        column.sort_unstable();
        column
    }
}
