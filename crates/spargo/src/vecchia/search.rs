//! The search for the best number of neighbours and λ.

use std::collections::BTreeMap;

use crate::Result;

/// A smaller gain, in nats for each sample and site, changes no choice. So rounding does not either.
const LEAST_GAIN: f64 = 1e-4;

/// The search for more neighbours ends after this many candidates in a row gain nothing.
const PATIENCE: usize = 3;

/// A walk on the grid of candidates.
pub(super) struct Search<F> {
    /// The numbers of candidates for the neighbours and for λ.
    shape: [usize; 2],
    /// It gets a place on the grid, and the fraction of a usual search that is done.
    loss: F,
    pub losses: BTreeMap<[usize; 2], f64>,
    pub best: [usize; 2],
}

impl<F: FnMut([usize; 2], f64) -> Result<f64>> Search<F> {
    pub fn new(shape: [usize; 2], loss: F) -> Self {
        Self { shape, loss, losses: BTreeMap::new(), best: [0, 0] }
    }

    /// Adds neighbours while that gains, scans the decades of λ, and then descends from the best so far.
    pub fn run(&mut self) -> Result<()> {
        let [counts, ridges] = self.shape;
        for k in 0..counts {
            if k <= self.best[0] + PATIENCE {
                self.visit([k, 0])?;
            }
        }
        // A ridge pays more with more neighbours, so the scan has more.
        let (k, more) = (self.best[0], (self.best[0] + 1).min(counts - 1));
        let plain = self.losses[&[more, 0]];
        let (mut least, mut was_plain) = ((plain, 0), false);
        for l in (1..ridges).rev().step_by(2) {
            let loss = self.visit([more, l])?;
            least = if loss < least.0 - LEAST_GAIN { (loss, l) } else { least };
            // The ridge has stopped mattering. Just once, the loss may only be passing that level on its way down.
            let is_plain = (loss - plain).abs() < LEAST_GAIN;
            if is_plain && was_plain {
                break;
            }
            was_plain = is_plain;
        }
        self.visit([k, least.1])?;
        self.visit([k, least.1.saturating_sub(1)])?;
        loop {
            let centre = self.best;
            let around = |axis: usize, len: usize| centre[axis].saturating_sub(1)..len.min(centre[axis] + 2);
            for k in around(0, counts) {
                around(1, ridges).try_for_each(|l| self.visit([k, l]).map(drop))?;
            }
            if self.best == centre {
                return Ok(());
            }
        }
    }

    fn visit(&mut self, place: [usize; 2]) -> Result<f64> {
        /// About how many candidates a search tries.
        const USUAL: f64 = 40.0;
        if !self.losses.contains_key(&place) {
            let loss = (self.loss)(place, self.losses.len() as f64 / USUAL)?;
            self.losses.insert(place, loss);
        }
        if self.losses[&place] < self.losses[&self.best] - LEAST_GAIN {
            self.best = place;
        }
        Ok(self.losses[&place])
    }
}
