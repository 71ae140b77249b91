//! The exact maximin order, in which each site is the furthest from all before it.
//!
//! Each site has a *key*: its distance ℓ from the chosen sites, and then a label, for ties. The plain method chooses the greatest key,
//! and lowers the others. Keys only fall, so the order is that of the keys which the sites have as they are chosen.
//!
//! A site q *blocks* a site p if it has the greater key, and is nearer to p than ℓ(q). A site that nothing blocks has its final key, and lowers
//! no key that comes before it. So each round chooses many such sites at once, and a sort ends the work. The result is the plain method's.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::tree::{Distance, ROOT, Tree, in_its_dimensions};
use crate::{
    Progress, Result,
    device::{host, threads::SharedSlice},
    random::scramble,
};

/// A node with fewer sites is one thread's work.
const LEAST_SHARED: usize = 1 << 11;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u64);

impl Key {
    /// Below that of any site which is still to be chosen.
    const CHOSEN: Self = Self(0);

    #[inline(always)]
    fn new(distance: Distance, label: u32) -> Self {
        Self(u64::from(distance) << 32 | u64::from(!label))
    }

    #[inline(always)]
    fn distance(self) -> Distance {
        (self.0 >> 32) as Distance
    }

    #[inline(always)]
    fn label(self) -> u32 {
        !(self.0 as u32)
    }
}

/// A site's key, and its position in the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: Key,
    position: u32,
}

/// The order that starts with the site nearest the centroid. Ties go to the lowest number.
pub(crate) fn order(tree: &Tree, progress: &Progress) -> Result<Vec<u32>> {
    let len = tree.sites.len();
    let mean = |axis| (0..len).map(|position| tree.point::<0>(position)[axis]).sum::<f64>() / len as f64;
    let centroid = Vec::from_iter((0..tree.dimensions).map(mean));
    let remoteness = |&position: &usize| (tree.distance::<0>(position, &centroid), tree.sites[position]);
    let first = (0..len).into_par_iter().min_by_key(remoteness).unwrap_or(0);
    let distance = |position| match position == first {
        true => Distance::MAX,
        false => tree.distance::<0>(position, tree.point::<0>(first)),
    };
    let keys = host::tabulate(len, |position| Key::new(distance(position), tree.sites[position]))?;
    in_its_dimensions!(tree, choose_all(tree, keys, progress))
}

/// The order that follows other sites, from which each position of the tree has this distance.
///
/// Ties go by a hash. By their numbers, a grid's sites would come row after row, each leaning on the one before in a long chain.
pub(crate) fn order_after(
    tree: &Tree,
    distance: impl Fn(usize) -> Distance + Sync,
    progress: &Progress,
) -> Result<Vec<u32>> {
    let key = |position| Key::new(distance(position), scramble(tree.sites[position]));
    in_its_dimensions!(tree, choose_all(tree, host::tabulate(tree.sites.len(), key)?, progress))
}

fn choose_all<const D: usize>(tree: &Tree, mut keys: Vec<Key>, progress: &Progress) -> Result<Vec<u32>> {
    let (len, nodes) = (keys.len(), 2 * tree.leaves);
    let mut furthest = host::tabulate(nodes, |_| Entry { key: Key::CHOSEN, position: 0 })?;
    for node in (ROOT..nodes).rev() {
        furthest[node] = match node >= tree.leaves {
            true => furthest_in_leaf(&keys[tree.positions(node)], tree.positions(node).start),
            false => furthest[2 * node].max(furthest[2 * node + 1]),
        };
    }
    let last_blockers = host::tabulate(nodes, |_| AtomicU32::new(0))?;
    let (mut final_keys, tally) = (host::room(len)?, progress.tally("ordering", len));
    while final_keys.len() < len {
        let mut chosen = Vec::new();
        Choosing::<D> { tree, keys: &keys, furthest: &furthest, last_blockers: &last_blockers }
            .collect(ROOT, &mut chosen);
        for &position in &chosen {
            let key = std::mem::replace(&mut keys[position as usize], Key::CHOSEN);
            final_keys.push(Entry { key, position });
        }
        tally.add(chosen.len())?;
        Lowering::<D> { tree, keys: SharedSlice::new(&mut keys), furthest: SharedSlice::new(&mut furthest) }
            .lower(ROOT, &mut chosen, 0);
    }
    final_keys.par_sort_unstable();
    host::tabulate(len, |rank| tree.sites[final_keys[len - 1 - rank].position as usize])
}

#[inline(always)]
fn furthest_in_leaf(keys: &[Key], start: usize) -> Entry {
    let key = keys.iter().copied().fold(Key::CHOSEN, Key::max);
    Entry { key, position: (start + keys.iter().position(|&own| own == key).unwrap_or(0)) as u32 }
}

/// The first half of a round, which changes no key.
struct Choosing<'a, const D: usize> {
    tree: &'a Tree,
    /// At each position, and the greatest in each node.
    keys: &'a [Key],
    furthest: &'a [Entry],
    /// The position that last blocked each node's furthest site. It often does so again, which saves a search.
    last_blockers: &'a [AtomicU32],
}

impl<const D: usize> Choosing<'_, D> {
    /// Appends positions under a node that nothing blocks: at most one of each leaf.
    fn collect(&self, node: usize, chosen: &mut Vec<u32>) {
        let (tree, own) = (self.tree, self.furthest[node]);
        if own.key == Key::CHOSEN {
            return;
        }
        // In a node that is narrower than its ℓ, the furthest site blocks all others.
        if node >= tree.leaves || tree.diameter::<D>(node) < own.key.distance() {
            let last = self.last_blockers[node].load(Relaxed);
            if !self.blocks(Entry { key: self.keys[last as usize], position: last }, own) {
                match self.blocker(ROOT, own) {
                    Some(position) => self.last_blockers[node].store(position, Relaxed),
                    None => chosen.push(own.position),
                }
            }
        } else if tree.positions(node).len() < LEAST_SHARED {
            self.collect(2 * node, chosen);
            self.collect(2 * node + 1, chosen);
        } else {
            let mut on_the_right = Vec::new();
            rayon::join(|| self.collect(2 * node, chosen), || self.collect(2 * node + 1, &mut on_the_right));
            chosen.append(&mut on_the_right);
        }
    }

    #[inline(always)]
    fn blocks(&self, q: Entry, p: Entry) -> bool {
        let point = self.tree.point::<D>(p.position as usize);
        q.key > p.key && self.tree.distance::<D>(q.position as usize, point) < q.key.distance()
    }

    /// The position of a site under a node that blocks `p`.
    fn blocker(&self, node: usize, p: Entry) -> Option<u32> {
        let (tree, furthest) = (self.tree, self.furthest[node]);
        let point = tree.point::<D>(p.position as usize);
        if furthest.key <= p.key || tree.gap::<D>(node, point) >= furthest.key.distance() {
            None
        } else if node >= tree.leaves {
            let entry = |position| Entry { key: self.keys[position], position: position as u32 };
            tree.positions(node).map(entry).filter(|&q| self.blocks(q, p)).max().map(|q| q.position)
        } else {
            self.blocker(2 * node, p).or_else(|| self.blocker(2 * node + 1, p))
        }
    }
}

/// The second half, in which the threads take disjoint subtrees.
struct Lowering<'a, const D: usize> {
    tree: &'a Tree,
    keys: SharedSlice<'a, Key>,
    furthest: SharedSlice<'a, Entry>,
}

impl<const D: usize> Lowering<'_, D> {
    /// Tells a node of the chosen positions in `stack[first..]`, and returns its furthest site.
    fn lower(&self, node: usize, stack: &mut Vec<u32>, first: usize) -> Entry {
        // SAFETY: a node and its positions are used only by the one call for that node, and then by the calls below it.
        let (tree, known, end) = (self.tree, unsafe { self.furthest.read(node) }, stack.len());
        // The node passes on those that are in it or near it.
        let positions = tree.positions(node);
        for k in first..end {
            let chosen = stack[k];
            let is_near = || tree.gap::<D>(node, tree.point::<D>(chosen as usize)) < known.key.distance();
            if positions.contains(&(chosen as usize)) || is_near() {
                stack.push(chosen);
            }
        }
        let furthest = if stack.len() == end {
            known
        } else if node >= tree.leaves {
            // SAFETY: as above.
            let keys = unsafe { self.keys.part(positions.clone()) };
            for &chosen in &stack[end..] {
                let point = tree.point::<D>(chosen as usize);
                for (key, position) in keys.iter_mut().zip(positions.clone()) {
                    *key = Key::min(*key, Key::new(tree.distance::<D>(position, point), key.label()));
                }
            }
            furthest_in_leaf(keys, positions.start)
        } else if positions.len() < LEAST_SHARED {
            self.lower(2 * node, stack, end).max(self.lower(2 * node + 1, stack, end))
        } else {
            let mut copy = stack[end..].to_vec();
            let (left, right) =
                rayon::join(|| self.lower(2 * node, stack, end), || self.lower(2 * node + 1, &mut copy, 0));
            left.max(right)
        };
        stack.truncate(end);
        // SAFETY: as above.
        unsafe { self.furthest.write(node, furthest) };
        furthest
    }
}
