//! Bounding the memory of a front with very many children.
//!
//! A child's update has the square of its rows, and all of them wait for the parent. So the children are cut into batches. The last
//! child of a batch gets all the parent's rows, and *accumulates* the updates of the others and of the batch before.

use super::supernodes::Supernodes;
use crate::{Result, device::host};

/// An accumulator copies the parent's front, so its batch should be several times that size.
const FRONTS_PER_BATCH: usize = 4;

/// A batch may also take one part in so many of the memory that the panels below the parent take anyway.
const PANEL_PARTS: usize = 16;

/// No batch need have fewer entries.
const LEAST_BATCH: usize = 1 << 16;

/// A new tree, in the same postorder.
pub(super) struct Accumulators {
    /// In ascending order.
    pub listed: Vec<u32>,
    pub parents: Vec<u32>,
}

/// The accumulators that some supernodes need, if any does.
pub(super) fn choose(supernodes: &Supernodes) -> Result<Option<Accumulators>> {
    let update_len = |s: usize| supernodes.rows(s).len().pow(2);
    let mut waiting = host::zeros::<usize>(supernodes.len())?;
    for (s, &parent) in supernodes.parents.iter().enumerate() {
        if let Some(sum) = waiting.get_mut(parent as usize) {
            *sum = sum.saturating_add(update_len(s));
        }
    }

    let mut found = None;
    for parent in (0..supernodes.len()).filter(|&s| waiting[s] > 2 * LEAST_BATCH) {
        let panels = supernodes.panel(parent).end - supernodes.panel(supernodes.subtree(parent).start).start;
        let fronts = supernodes.height(parent).pow(2).saturating_mul(FRONTS_PER_BATCH);
        let batch_len = fronts.max(panels / PANEL_PARTS).max(LEAST_BATCH);
        if waiting[parent] / 2 <= batch_len {
            continue;
        }
        let Accumulators { listed, parents } = match &mut found {
            Some(found) => found,
            none => none.insert(Accumulators {
                listed: Vec::new(),
                parents: host::tabulate(supernodes.len(), |s| supernodes.parents[s])?,
            }),
        };
        // From the last child to the first, so the parent itself takes the last batch.
        let (mut taker, mut taken) = (parent as u32, 0);
        for child in supernodes.children(parent) {
            parents[child] = taker;
            taken += update_len(child);
            if taken > batch_len {
                (taker, taken) = (child as u32, 0);
                listed.push(taker);
            }
        }
    }
    found.iter_mut().for_each(|found| found.listed.sort_unstable());
    Ok(found)
}
