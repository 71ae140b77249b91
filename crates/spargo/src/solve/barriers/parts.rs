//! The connected parts of a graph on a matrix's unknowns, as its edges are added one by one.

use crate::{MAX_BLOCK_SIZE, Pattern, Result, device::host};

/// A union-find forest over a rank's own unknowns and its ghosts, in which no unknown has a later one as its parent.
pub(super) struct Parts {
    parents: Vec<u32>,
}

impl Parts {
    /// With each unknown on its own.
    pub fn new(unknowns: usize) -> Result<Self> {
        Ok(Self { parents: host::tabulate(unknowns, |i| i as u32)? })
    }

    pub fn join(&mut self, i: usize, j: usize) {
        let parents = &mut self.parents;
        let [of_i, of_j] = [i, j].map(|mut unknown| {
            while parents[unknown] as usize != unknown {
                parents[unknown] = parents[parents[unknown] as usize];
                unknown = parents[unknown] as usize;
            }
            unknown
        });
        parents[of_i.max(of_j)] = of_i.min(of_j) as u32;
    }

    /// For each unknown, the first one of its part on this rank.
    pub fn firsts(&mut self) -> &[u32] {
        for i in 0..self.parents.len() {
            // The parent comes earlier, so its own entry is final by now.
            self.parents[i] = self.parents[self.parents[i] as usize];
        }
        &self.parents
    }

    /// Collective. For each unknown, a label that its part has on all ranks: the least global index in it.
    pub fn labels(&mut self, pattern: &Pattern) -> Result<Vec<u64>> {
        let (firsts, b) = (self.firsts(), pattern.block_size());
        let mut least = host::tabulate(firsts.len(), |i| pattern.global_index(i) as u64)?;

        // Each round takes a label across one more boundary between ranks.
        while let Some(halo) = pattern.halo() {
            let of_block = |block: usize| -> [u64; MAX_BLOCK_SIZE] {
                std::array::from_fn(|k| least[firsts[block * b + k.min(b - 1)] as usize])
            };
            let (of_ghosts, mut has_changed) = (halo.fetch(of_block)?, false);
            let ghost_firsts = &firsts[pattern.shape().0..];
            for (&first, &label) in ghost_firsts.iter().zip(of_ghosts.iter().flat_map(|block| &block[..b])) {
                has_changed |= label < least[first as usize];
                least[first as usize] = label.min(least[first as usize]);
            }
            if !halo.ranks().any(has_changed)? {
                break;
            }
        }
        host::tabulate(firsts.len(), |i| least[firsts[i] as usize])
    }
}
