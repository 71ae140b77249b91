//! The nearest earlier sites. Each node knows its earliest site, so a search skips the nodes that have only later ones.

use rayon::prelude::*;

use super::tree::{ROOT, Tree, in_its_dimensions};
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

pub(super) struct Finder {
    /// Within a leaf, its places are in the sites' order.
    tree: Tree,
    /// The rank in the order at each place, and the least in each node.
    ranks: Vec<u32>,
    earliest: Vec<u32>,
    /// The place of each site.
    places: Vec<u32>,
}

/// A squared distance, whose bits ascend with it, then a rank, and then a place.
type Candidate = u128;

#[inline(always)]
fn candidate(distance: f64, rank: u32, place: usize) -> Candidate {
    u128::from(distance.to_bits()) << 64 | u128::from(rank) << 32 | place as u128
}

impl Finder {
    pub fn new(mut tree: Tree, ranks_of_sites: &[u32]) -> Result<Self> {
        let (ranks, dimensions) = (gather(ranks_of_sites, &tree.sites)?, tree.dimensions);
        let mut moves = host::tabulate(ranks.len(), |place| place as u32)?;
        let mut earliest = host::zeros(2 * tree.leaves)?;
        for leaf in tree.leaves..2 * tree.leaves {
            moves[tree.places(leaf)].sort_unstable_by_key(|&place| ranks[place as usize]);
            earliest[leaf] = ranks[moves[tree.places(leaf).start] as usize];
        }
        (ROOT..tree.leaves)
            .rev()
            .for_each(|node| earliest[node] = earliest[2 * node].min(earliest[2 * node + 1]));
        tree.sites = gather(&tree.sites, &moves)?;
        tree.points = host::tabulate(tree.points.len(), |k| {
            tree.point::<0>(moves[k / dimensions] as usize)[k % dimensions]
        })?;
        Ok(Self { places: invert_permutation(&tree.sites)?, ranks: gather(&ranks, &moves)?, earliest, tree })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn point(&self, site: u32) -> &[f64] {
        self.tree.point::<0>(self.places[site as usize] as usize)
    }

    /// At most so many earlier sites, from the nearest on.
    pub fn nearest(&self, site: u32, count: usize) -> Vec<u32> {
        let place = self.places[site as usize] as usize;
        let mut found = vec![Candidate::MAX; self.size(place, count) - 1];
        if !found.is_empty() {
            in_its_dimensions!(self.tree, Self::search(self, ROOT, place, &mut found));
        }
        found.iter().map(|&candidate| self.tree.sites[candidate as u32 as usize]).collect()
    }

    /// A row for each of these sites, which lists it and at most `limit(site)` neighbours.
    pub fn columns_of(&self, sites: &[u32], limit: impl Fn(usize) -> usize + Sync) -> Result<Rows> {
        let place = |k: usize| self.places[sites[k] as usize] as usize;
        let size = |k| self.size(place(k), limit(sites[k] as usize));
        Rows::build(sites.len(), self.places.len(), size, |k, row| self.list(place(k), row, &mut Vec::new()))
    }

    /// The same for all sites. They are taken by their places, so that consecutive searches meet the same nodes.
    pub fn all_columns(&self, limit: impl Fn(usize) -> usize + Sync, progress: &Progress) -> Result<Rows> {
        let len = self.places.len();
        let mut rows =
            Rows::with_lengths(len, len, |site| self.size(self.places[site] as usize, limit(site)))?;
        let (offsets, columns) = (&rows.offsets, SharedSlice::new(&mut rows.columns));
        let tally = progress.tally("searching", len);
        self.tree.sites.par_chunks(PIECE).enumerate().try_for_each(|(piece, sites)| {
            let mut found = Vec::new();
            for (place, site) in (piece * PIECE..).zip(sites.iter().map(|&site| site as usize)) {
                // SAFETY: each site has one place, and the rows' ranges are disjoint.
                self.list(
                    place,
                    unsafe { columns.part(offsets[site] as usize..offsets[site + 1] as usize) },
                    &mut found,
                );
            }
            tally.add(sites.len())
        })?;
        Ok(rows)
    }

    fn size(&self, place: usize, neighbors: usize) -> usize {
        neighbors.min(self.ranks[place] as usize) + 1
    }

    /// Fills a row with the site at a place and its nearest earlier ones, in ascending order.
    fn list(&self, place: usize, row: &mut [u32], found: &mut Vec<Candidate>) {
        found.clear();
        found.resize(row.len() - 1, Candidate::MAX);
        if !found.is_empty() {
            in_its_dimensions!(self.tree, Self::search(self, ROOT, place, found));
        }
        let places = found.iter().map(|&candidate| candidate as u32 as usize).chain([place]);
        row.iter_mut().zip(places).for_each(|(slot, place)| *slot = self.tree.sites[place]);
        row.sort_unstable();
    }

    /// Merges a node's sites into the ascending candidates.
    fn search<const D: usize>(&self, node: usize, own: usize, found: &mut [Candidate]) {
        let (tree, rank, last) = (&self.tree, self.ranks[own], found.len() - 1);
        let point = tree.point::<D>(own);
        if node >= tree.leaves {
            for place in tree.places(node).take_while(|&place| self.ranks[place] < rank) {
                let (new, mut slot) =
                    (candidate(tree.distance::<D>(place, point), self.ranks[place], place), last);
                if new < found[last] {
                    while slot > 0 && new < found[slot - 1] {
                        (found[slot], slot) = (found[slot - 1], slot - 1);
                    }
                    found[slot] = new;
                }
            }
            return;
        }
        let best_case = |child: usize| match self.earliest[child] {
            earliest if earliest < rank => candidate(tree.gap::<D>(child, point), earliest, child),
            _ => Candidate::MAX,
        };
        let (left, right) = (best_case(2 * node), best_case(2 * node + 1));
        for best_case in [left.min(right), left.max(right)] {
            if best_case < found[last] {
                self.search::<D>(best_case as u32 as usize, own, found);
            }
        }
    }
}
