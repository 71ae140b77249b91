//! Which vertices of the elimination tree share a supernode, and their order within it.

use super::{SLAB, tree::Tree};
use crate::{Result, device::host, matrix::indices::NONE};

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
    let mut widths = host::tabulate(n, |j| tree.weights[j])?;
    let mut zeros = host::zeros::<u64>(n)?;
    let mut joined = host::tabulate(n, |_| NONE)?;
    // For the vertices that have joined each one, a bit for each offset in a slab that is within one of them.
    let mut inner_offsets = host::zeros::<u32>(if slabs == Slabs::Exact { n } else { 0 })?;
    let with_own = |inner: u32, vertex: usize, width: u32| {
        let weight = tree.weights[vertex];
        inner | (u32::MAX >> (SLAB as u32).saturating_sub(weight) & !1).rotate_left(width - weight)
    };
    for j in 0..n {
        let parent = tree.parents[j] as usize;
        if parent >= n {
            continue;
        } else if tree.is_in_border(j) {
            joined[j] = parent as u32;
            continue;
        }
        // A child's rows are among those of its parent's column, so two children that have them all have the same.
        let has_all_rows = |child| tree.below(child) == tree.weights[parent] + tree.below(parent);
        let sibling = Some(j + 1).filter(|&next| {
            let is_narrow = widths[j] + widths[next] <= SIBLING_COLUMNS;
            tree.parents[next] == tree.parents[j] && has_all_rows(j) && has_all_rows(next) && is_narrow
        });
        for target in [Some(parent), sibling].into_iter().flatten().filter(|&it| !tree.is_in_border(it)) {
            let (width, below) = (u64::from(widths[j] + widths[target]), u64::from(tree.below(target)));
            let gained_rows = widths[target] + tree.below(target) - tree.below(j);
            let added = u64::from(widths[j]) * u64::from(gained_rows);
            let all_zeros = zeros[j] + zeros[target] + added;
            let panel = width * (width + 1) / 2 + width * below;
            if added > 0 && !(relax && all_zeros <= FREE_ZEROS + panel / ENTRIES_PER_ZERO) {
                continue;
            }
            if slabs == Slabs::Exact {
                // The group goes between those that have joined already and the target's own columns.
                let offset = widths[target] - tree.weights[target];
                let inner =
                    inner_offsets[target] | with_own(inner_offsets[j], j, widths[j]).rotate_left(offset);
                if with_own(inner, target, width as u32) & 1 == 1 {
                    continue;
                }
                inner_offsets[target] = inner;
            }
            (widths[target], zeros[target], joined[j]) = (width as u32, all_zeros, target as u32);
            break;
        }
    }

    let tops = Vec::from_iter((0..n as u32).filter(|&j| joined[j as usize] == NONE));
    let (mut owners, mut next) = (joined, tops.len() as u32);
    for j in (0..n).rev() {
        next -= u32::from(owners[j] == NONE);
        owners[j] = if owners[j] == NONE { next } else { owners[owners[j] as usize] };
    }
    Ok((owners, tops))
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
