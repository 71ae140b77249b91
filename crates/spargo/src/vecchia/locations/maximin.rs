//! The exact maximin order. Each node knows which of its points is furthest from the chosen ones, so the root knows the
//! next to choose. A choice can only change nodes that it is nearer to than that.

use super::tree::{ROOT, Tree, in_its_dimensions};
use crate::{Progress, Result, device::host};

/// The distance of a site that has been chosen.
const CHOSEN: f64 = -1.0;

const SITES_PER_REPORT: usize = 1 << 12;

#[derive(Clone, Copy)]
struct Furthest {
    distance: f64,
    site: u32,
    place: u32,
}

impl Furthest {
    const NONE: Self = Self { distance: f64::NEG_INFINITY, site: 0, place: 0 };

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        let is_further =
            other.distance > self.distance || (other.distance == self.distance && other.site < self.site);
        if is_further { other } else { self }
    }
}

struct Selection<'a> {
    tree: &'a Tree,
    /// From each place to the nearest chosen one, squared.
    distances: Vec<f64>,
    furthest: Vec<Furthest>,
}

pub(super) fn order(tree: &Tree, progress: &Progress) -> Result<Vec<u32>> {
    in_its_dimensions!(tree, order_in(tree, progress))
}

fn order_in<const D: usize>(tree: &Tree, progress: &Progress) -> Result<Vec<u32>> {
    let len = tree.sites.len();
    let mean = |axis| (0..len).map(|place| tree.point::<D>(place)[axis]).sum::<f64>() / len as f64;
    let centroid = Vec::from_iter((0..tree.dimensions).map(mean));
    let nearness = |place| Furthest {
        distance: -tree.distance::<D>(place, &centroid),
        site: tree.sites[place],
        place: place as u32,
    };
    let mut next = (0..len).map(nearness).fold(Furthest::NONE, Furthest::or);

    let mut selection = Selection {
        tree,
        distances: host::tabulate(len, |_| f64::INFINITY)?,
        furthest: host::tabulate(2 * tree.leaves, |_| Furthest {
            distance: f64::INFINITY,
            ..Furthest::NONE
        })?,
    };
    let (mut order, tally) = (host::room(len)?, progress.tally("ordering", len));
    for count in 1..=len {
        if count.is_multiple_of(SITES_PER_REPORT) {
            tally.add(SITES_PER_REPORT)?;
        }
        order.push(next.site);
        selection.distances[next.place as usize] = CHOSEN;
        next = selection.update::<D>(ROOT, next.place as usize);
    }
    Ok(order)
}

impl Selection<'_> {
    /// Tells a node of the chosen place.
    fn update<const D: usize>(&mut self, node: usize, chosen: usize) -> Furthest {
        let (tree, mut furthest) = (self.tree, Furthest::NONE);
        let point = tree.point::<D>(chosen);
        if node >= tree.leaves {
            for place in tree.places(node) {
                let (before, to_chosen) = (self.distances[place], tree.distance::<D>(place, point));
                let distance = if to_chosen < before { to_chosen } else { before };
                self.distances[place] = distance;
                furthest = furthest.or(Furthest { distance, site: tree.sites[place], place: place as u32 });
            }
        } else {
            for child in [2 * node, 2 * node + 1] {
                let known = self.furthest[child];
                let changes = known.place as usize == chosen || tree.gap::<D>(child, point) < known.distance;
                furthest = furthest.or(if changes { self.update::<D>(child, chosen) } else { known });
            }
        }
        self.furthest[node] = furthest;
        furthest
    }
}
