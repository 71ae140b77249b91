//! Fronts by their depth in the tree. Those of one level are independent, and their updates live for just one more.

use super::supernodes::Supernodes;
use crate::{
    Result,
    device::host,
    matrix::{
        Rows,
        indices::{NONE, gather, group_by_key},
    },
};

pub(super) struct Levels(Rows);

impl Levels {
    /// Of the supernodes that are `listed` in ascending order, with all their ancestors. The deepest level is the first.
    pub fn new(supernodes: &Supernodes, listed: &[u32]) -> Result<Self> {
        let depths = supernodes.depths()?;
        let mut keys = gather(&depths, listed)?;
        let deepest = keys.iter().copied().max().unwrap_or(NONE);
        keys.iter_mut().for_each(|key| *key = deepest - *key);
        let mut rows = group_by_key(&keys)?;
        rows.columns = gather(listed, &rows.columns)?;
        Ok(Self(rows))
    }

    /// The supernodes, level after level.
    pub fn all(&self) -> &[u32] {
        &self.0.columns
    }

    pub fn level(&self, level: usize) -> &[u32] {
        self.0.row(level)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u32]> + ExactSizeIterator {
        (0..self.0.len()).map(|level| self.level(level))
    }

    /// Lays out what each supernode hands to its parent, in an array whose two ends the levels use in turn.
    /// Returns each one's offset, which ascend within a level, and the array's length.
    pub fn lay_out(&self, supernodes: usize, size: impl Fn(usize) -> usize) -> Result<(Vec<usize>, usize)> {
        let total = |level: &[u32]| level.iter().map(|&s| size(s as usize)).sum::<usize>();
        let totals: Vec<_> = [0].into_iter().chain(self.iter().map(total)).collect();
        let len = totals.windows(2).map(|pair| pair[0] + pair[1]).max().unwrap_or(0);
        let mut offsets = host::zeros(supernodes)?;
        for (k, level) in self.iter().enumerate() {
            let mut next = if k % 2 == 0 { 0 } else { len - totals[k + 1] };
            for &s in level {
                offsets[s as usize] = next;
                next += size(s as usize);
            }
        }
        Ok((offsets, len))
    }
}
