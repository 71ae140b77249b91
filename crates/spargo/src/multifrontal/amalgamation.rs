//! Which vertices of the elimination tree share a supernode, and their order within it.

use super::{
    SLAB,
    tree::{Tree, in_dependent_order},
};
use crate::{
    Result,
    device::{host, threads::SharedSlice},
    matrix::indices::{indices_where, places_in},
    ordering::graph::GRAIN,
};

/// Starting a front costs about as much as working on this many zeros.
const FREE_ZEROS: u64 = 64;

/// Beyond that, one entry of a panel in this many may be a zero.
const ENTRIES_PER_ZERO: u64 = 16;

/// Siblings are merged up to this many columns, which is enough to share the cost of their update.
const SIBLING_COLUMNS: u32 = 16;

/// What is done for a vertex whose columns would be in two slabs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slabs {
    Ignored,
    /// Where possible, other vertices [make room](align).
    Aligned,
    /// It starts another supernode, so that the order of the pivots stays exactly as good as it was.
    Exact,
}

/// Returns the supernode of each vertex, and the last vertex of each supernode.
///
/// From the leaves up, a group of columns joins its parent's if that stores no zeros or, when relaxed, few (Ashcraft and Grimes, 1989).
/// Each of its columns then gains the parent's front, less the rows it had. Failing that, it may join a sibling that has the same rows,
/// as all the unknowns have that are coupled only to some dense rows. The vertices of a border join each other, and no other joins them.
pub(super) fn amalgamate(tree: &Tree, relax: bool, slabs: Slabs) -> Result<(Vec<u32>, Vec<u32>)> {
    let n = tree.order.len();
    // The last vertex of a supernode joins no other, which `joined[j] == j` marks.
    let alone = |j: usize| Group { zeros: 0, width: tree.weights[j], inner_offsets: 0 };
    let (mut groups, mut joined) = (host::tabulate(n, alone)?, host::tabulate(n, |j| j as u32)?);
    let (shared_groups, shared_joined) = (SharedSlice::new(&mut groups), SharedSlice::new(&mut joined));
    let join = |(): &mut (), j: usize| {
        let parent = tree.parents[j] as usize;
        if parent >= n {
            return;
        }
        // SAFETY: only `j`, its parent and its next sibling are touched. Any other vertex that touches them is done, or waits for `j`.
        // A sibling at `j + 1` is a leaf, so it has no child that could.
        unsafe {
            if tree.is_in_border(j) {
                return shared_joined.write(j, parent as u32);
            }
            // A child's rows are among those of its parent's column, so two children that have them all have the same.
            let has_all_rows = |child| tree.below(child) == tree.weights[parent] + tree.below(parent);
            let own = shared_groups.read(j);
            let sibling = Some(j + 1).filter(|&next| {
                let is_narrow = || own.width + shared_groups.read(next).width <= SIBLING_COLUMNS;
                tree.parents[next] == tree.parents[j] && has_all_rows(j) && has_all_rows(next) && is_narrow()
            });
            for target in [Some(parent), sibling].into_iter().flatten().filter(|&it| !tree.is_in_border(it)) {
                if let Some(both) = merged(tree, [j, target], [own, shared_groups.read(target)], relax, slabs)
                {
                    shared_groups.write(target, both);
                    return shared_joined.write(j, target as u32);
                }
            }
        }
    };
    // A vertex waits for its earlier siblings too, since they change the same parent.
    let earliest = |j: usize| *tree.subtree_starts.get(tree.parents[j] as usize).unwrap_or(&(j as u32));
    in_dependent_order(n, GRAIN, earliest, join);
    drop(groups);

    let tops = indices_where(n, |j| joined[j] == j as u32)?;
    let mut owners = places_in(&tops, n)?;
    (0..n).rev().for_each(|j| owners[j] = owners[joined[j] as usize]);
    Ok((owners, tops))
}

/// A vertex, together with those that have joined it.
#[derive(Clone, Copy)]
struct Group {
    /// The zeros that its panel stores.
    zeros: u64,
    /// Its columns.
    width: u32,
    /// For the vertices that have joined, a bit for each offset in a slab that is within one of them. Only [`Slabs::Exact`] needs it.
    inner_offsets: u32,
}

/// The group of `target` once that of `j` has joined it, if it may.
#[inline]
fn merged(
    tree: &Tree,
    [j, target]: [usize; 2],
    [own, other]: [Group; 2],
    relax: bool,
    slabs: Slabs,
) -> Option<Group> {
    let (width, below) = (u64::from(own.width + other.width), u64::from(tree.below(target)));
    let gained_rows = other.width + tree.below(target) - tree.below(j);
    let added = u64::from(own.width) * u64::from(gained_rows);
    let zeros = own.zeros + other.zeros + added;
    let panel = width * (width + 1) / 2 + width * below;
    if added > 0 && !(relax && zeros <= FREE_ZEROS + panel / ENTRIES_PER_ZERO) {
        return None;
    }
    let mut both = Group { zeros, width: width as u32, inner_offsets: 0 };
    if slabs == Slabs::Exact {
        let with_last = |group: Group, vertex: usize| {
            let weight = tree.weights[vertex];
            let within = u32::MAX >> (SLAB as u32).saturating_sub(weight) & !1;
            group.inner_offsets | within.rotate_left(group.width - weight)
        };
        // The group goes between those that have joined already and the target's own columns.
        let offset = other.width - tree.weights[target];
        both.inner_offsets = other.inner_offsets | with_last(own, j).rotate_left(offset);
        if with_last(both, target) & 1 == 1 {
            return None;
        }
    }
    Some(both)
}

/// Reorders a supernode's vertices so that, where possible, none has columns in two slabs.
///
/// Room is made by putting some vertices off to the next slab. None is brought forward, since its pivot may depend on those before it.
pub(super) fn align(vertices: &mut [u32], weight: impl Fn(u32) -> usize, slab: usize) {
    // The vertices from `first` to `next` fill so many columns of the current slab.
    let (mut first, mut next, mut filled) = (0, 0, 0);
    while next < vertices.len() {
        filled += weight(vertices[next]);
        next += 1;
        let mut end = next;
        for k in (first..next - 1).rev() {
            if filled <= slab {
                break;
            } else if filled - weight(vertices[k]) >= slab {
                filled -= weight(vertices[k]);
                vertices[k..end].rotate_left(1);
                end -= 1;
            }
        }
        if filled >= slab {
            (first, next, filled) = (end, end, filled % slab);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::align;

    #[test]
    fn pairs_stay_within_a_slab() {
        let weights = [1, 2, 2, 2, 1, 2, 1, 2];
        let mut vertices = Vec::from_iter(0..8);
        align(&mut vertices, |v| weights[v as usize], 4);
        assert_eq!(vertices, [1, 2, 0, 3, 4, 5, 7, 6]);
    }
}
