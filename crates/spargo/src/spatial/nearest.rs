//! The nearest earlier sites. Each node knows its earliest site, so a search skips the nodes that have only later ones.

use rayon::prelude::*;

use super::tree::{Distance, ROOT, Tree, in_its_dimensions};
use crate::{
    Progress, Result,
    device::{host, threads::SharedSlice},
    matrix::{
        Rows,
        indices::{gather, invert_permutation},
    },
};

/// The sites that a thread takes at a time.
const PIECE: usize = 1 << 10;

/// A distance, and then for ties a *rank*, which is a site's number in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate(u64);

impl Candidate {
    /// Further than any site.
    pub const NONE: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn new(distance: Distance, rank: u32) -> Self {
        Self(u64::from(distance) << 32 | u64::from(rank))
    }

    pub fn distance(self) -> Distance {
        (self.0 >> 32) as Distance
    }

    pub fn rank(self) -> u32 {
        self.0 as u32
    }
}

pub(crate) struct Finder {
    /// Within a leaf, its positions are in the sites' order.
    tree: Tree,
    /// The rank at each position, and the least in each node.
    ranks: Vec<u32>,
    earliest: Vec<u32>,
    /// The position of each site.
    positions: Vec<u32>,
}

impl Finder {
    pub fn new(mut tree: Tree, ranks_of_sites: &[u32]) -> Result<Self> {
        let (ranks, dimensions) = (gather(ranks_of_sites, &tree.sites)?, tree.dimensions);
        let mut moves = host::tabulate(ranks.len(), |position| position as u32)?;
        let (mut earliest, shared) = (host::zeros(2 * tree.leaves)?, SharedSlice::new(&mut moves));
        earliest.par_iter_mut().enumerate().skip(tree.leaves).for_each(|(leaf, earliest)| {
            // SAFETY: the leaves have disjoint positions.
            let own = unsafe { shared.part(tree.positions(leaf)) };
            own.sort_unstable_by_key(|&position| ranks[position as usize]);
            *earliest = ranks[own[0] as usize];
        });
        for node in (ROOT..tree.leaves).rev() {
            earliest[node] = u32::min(earliest[2 * node], earliest[2 * node + 1]);
        }
        tree.sites = gather(&tree.sites, &moves)?;
        tree.points = host::tabulate(tree.points.len(), |k| {
            tree.point::<0>(moves[k / dimensions] as usize)[k % dimensions]
        })?;
        Ok(Self {
            positions: invert_permutation(&tree.sites)?,
            ranks: gather(&ranks, &moves)?,
            earliest,
            tree,
        })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The rank at each position of the tree.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    pub fn position(&self, site: u32) -> usize {
        self.positions[site as usize] as usize
    }

    pub fn point(&self, site: u32) -> &[f64] {
        self.tree.point::<0>(self.position(site))
    }

    /// Fills `found` with the nearest sites that come before the one at a position, from the nearest on.
    pub fn earlier(&self, position: usize, found: &mut [Candidate]) {
        found.fill(Candidate::NONE);
        self.merge(self.tree.point::<0>(position), self.ranks[position], found);
    }

    /// Merges the sites of ranks below `before` into the ascending candidates for the nearest to any point.
    pub fn merge(&self, point: &[f64], before: u32, found: &mut [Candidate]) {
        if !found.is_empty() {
            in_its_dimensions!(self.tree, Self::search(self, ROOT, point, before, found));
        }
    }

    /// A row of `length(position)` entries for each position, which `fill` lists. It gets as many candidates, less one, to work with.
    ///
    /// The row's number is `row_of(position)`, which must be a permutation. Consecutive searches meet the same nodes.
    pub fn rows(
        &self,
        width: usize,
        row_of: impl Fn(usize) -> usize + Sync,
        length: impl Fn(usize) -> usize + Sync,
        fill: impl Fn(usize, &mut [Candidate], &mut [u32]) + Sync,
        progress: &Progress,
    ) -> Result<Rows> {
        let len = self.ranks.len();
        let positions = invert_permutation(&host::tabulate(len, |position| row_of(position) as u32)?)?;
        let mut rows = Rows::with_lengths(len, width, |row| length(positions[row] as usize))?;
        let (offsets, columns) = (&rows.offsets, SharedSlice::new(&mut rows.columns));
        let tally = progress.tally("searching", len);
        (0..len.div_ceil(PIECE)).into_par_iter().try_for_each(|piece| {
            let (positions, mut found) = (piece * PIECE..len.min((piece + 1) * PIECE), Vec::new());
            for position in positions.clone() {
                let ends = &offsets[row_of(position)..];
                // SAFETY: each row has one position, and the rows' ranges are disjoint.
                let row = unsafe { columns.part(ends[0] as usize..ends[1] as usize) };
                found.resize(row.len() - 1, Candidate::NONE);
                fill(position, &mut found, row);
                row.sort_unstable();
            }
            tally.add(positions.len())
        })?;
        Ok(rows)
    }

    fn search<const D: usize>(&self, node: usize, point: &[f64], before: u32, found: &mut [Candidate]) {
        let (tree, last) = (&self.tree, found.len() - 1);
        if node >= tree.leaves {
            for position in tree.positions(node).take_while(|&position| self.ranks[position] < before) {
                let new = Candidate::new(tree.distance::<D>(position, point), self.ranks[position]);
                if new < found[last] {
                    let mut slot = last;
                    while slot > 0 && new < found[slot - 1] {
                        found[slot] = found[slot - 1];
                        slot -= 1;
                    }
                    found[slot] = new;
                }
            }
            return;
        }
        let best_case = |child: usize| match self.earliest[child] {
            earliest if earliest < before => (Candidate::new(tree.gap::<D>(child, point), earliest), child),
            _ => (Candidate::NONE, child),
        };
        let (left, right) = (best_case(2 * node), best_case(2 * node + 1));
        for (best_case, child) in if left.0 < right.0 { [left, right] } else { [right, left] } {
            if best_case < found[last] {
                self.search::<D>(child, point, before, found);
            }
        }
    }
}
