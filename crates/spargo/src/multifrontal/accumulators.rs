//! Bounding the memory and the time of a front with very many children.
//!
//! An *accumulator* is a child that gets all the parent's rows, and takes the updates of some earlier siblings in the parent's place.
//!
//! - A child's update has the square of its rows, and all of them wait for the parent. So the children are cut into *batches*. The last child
//!   of a batch accumulates the updates of the others and of the batch before, so only one batch's are in memory at a time.
//! - A front takes its children's updates one after the other. So a batch is cut into *groups*, whose accumulators form a tree.

use super::supernodes::Supernodes;
use crate::{Result, device::host};

/// An accumulator copies the parent's front, so its batch or its group should be several times that size.
const FRONTS_PER_ACCUMULATOR: usize = 4;

/// A batch may also take one part in so many of the memory that the panels below the parent take anyway.
const PANEL_PARTS: usize = 16;

/// No batch need have fewer entries.
const LEAST_BATCH: usize = 1 << 16;

/// The least number of children in a group, and the branching of the groups' tree.
const FAN_IN: usize = 16;

/// Up to this many children get no groups, since one more level in the tree would cost more than it saves.
const FEW_CHILDREN: usize = 4 * FAN_IN;

/// Finding a child's update takes about as long as adding so many entries.
const ENTRIES_PER_CHILD: usize = 256;

/// A new tree, in the same postorder.
pub(super) struct Accumulators {
    /// Those of the batches and those of the groups, each in ascending order.
    pub of_batches: Vec<u32>,
    pub of_groups: Vec<u32>,
    pub parents: Vec<u32>,
}

/// The accumulators that some supernodes need, if any does.
pub(super) fn choose(supernodes: &Supernodes) -> Result<Option<Accumulators>> {
    // Each one's children, and the entries of their updates.
    let mut waiting = host::zeros::<(usize, usize)>(supernodes.len())?;
    for (s, &parent) in supernodes.parents.iter().enumerate() {
        if let Some((children, entries)) = waiting.get_mut(parent as usize) {
            (*children, *entries) = (*children + 1, entries.saturating_add(update_len(supernodes, s)));
        }
    }

    let mut found = None;
    for (parent, &(children, entries)) in waiting.iter().enumerate() {
        if children <= FEW_CHILDREN && entries <= 2 * LEAST_BATCH {
            continue;
        }
        let panels = supernodes.panel(parent).end - supernodes.panel(supernodes.subtree(parent).start).start;
        let fronts = supernodes.height(parent).pow(2).saturating_mul(FRONTS_PER_ACCUMULATOR);
        let batch_len =
            Some(fronts.max(panels / PANEL_PARTS).max(LEAST_BATCH)).filter(|&len| entries / 2 > len);
        let group_len = (children > FEW_CHILDREN).then_some(fronts);
        if batch_len.is_none() && group_len.is_none() {
            continue;
        }
        let found = match &mut found {
            Some(found) => found,
            none => none.insert(Accumulators {
                of_batches: Vec::new(),
                of_groups: Vec::new(),
                parents: host::tabulate(supernodes.len(), |s| supernodes.parents[s])?,
            }),
        };
        found.share_out(supernodes, parent, batch_len, group_len);
    }
    if let Some(Accumulators { of_batches, of_groups, .. }) = &mut found {
        of_batches.sort_unstable();
        of_groups.sort_unstable();
    }
    Ok(found.filter(|it| !it.of_batches.is_empty() || !it.of_groups.is_empty()))
}

fn update_len(supernodes: &Supernodes, s: usize) -> usize {
    supernodes.rows(s).len().pow(2)
}

impl Accumulators {
    /// Cuts a parent's children into batches and groups of about the given numbers of entries. `None` means no such cuts.
    fn share_out(
        &mut self,
        supernodes: &Supernodes,
        parent: usize,
        batch_len: Option<usize>,
        group_len: Option<usize>,
    ) {
        // The accumulator of each group in the current batch. The children go from the last to the first, so the parent takes the last group.
        let mut takers = vec![parent as u32];
        let (mut in_batch, mut in_group, mut members) = (0, 0, 0);
        for child in supernodes.children(parent) {
            let len = update_len(supernodes, child);
            (in_batch, in_group, members) = (in_batch + len, in_group + len + ENTRIES_PER_CHILD, members + 1);
            if batch_len.is_some_and(|most| in_batch > most) {
                self.parents[child] = takers[0];
                self.of_batches.push(child as u32);
                (takers, in_batch, in_group, members) = (vec![child as u32], 0, 0, 0);
            } else if members >= FAN_IN && group_len.is_some_and(|most| in_group > most) {
                self.parents[child] = takers[group_above(takers.len())];
                self.of_groups.push(child as u32);
                takers.push(child as u32);
                (in_group, members) = (0, 0);
            } else {
                self.parents[child] = takers[takers.len() - 1];
            }
        }
    }

    pub fn contains(&self, s: usize) -> bool {
        [&self.of_batches, &self.of_groups].iter().any(|listed| listed.binary_search(&(s as u32)).is_ok())
    }
}

/// The group that takes another's sum. Its number is that one's with the last nonzero digit cleared, in base [`FAN_IN`].
/// So the groups below any one have consecutive numbers, as a postorder needs.
fn group_above(group: usize) -> usize {
    let mut unit = FAN_IN;
    while group.is_multiple_of(unit) {
        unit *= FAN_IN;
    }
    group / unit * unit
}
