//! Where the pivots that have failed should go.
//!
//! A factorization goes on as if a failed unknown were absent. So if those go to the very end, all other pivots stay as they were found,
//! and the next factorization is nearly sure to pass. But each is then a row of every front above it, and they must find their pivots
//! among themselves. So that is for a few. Many go instead to the rows in which they failed, which can take more rounds.

use super::{SLAB, Symbolic};
use crate::{
    Result,
    device::host,
    matrix::{
        Rows,
        indices::{gather, group_by_key, indices_where, invert_permutation},
    },
};

/// The factorizations of one matrix after which delays are given up for threshold pivoting.
pub(crate) const MAX_ATTEMPTS: usize = 5;

/// They are given up too once they have multiplied the flops by this.
pub(crate) const RUNAWAY_COST: f64 = 16.0;

/// If more than one pivot in so many fails under the plan of an earlier matrix, that is given up.
pub(crate) const STALE_PARTS: usize = 200;

/// An order that is known already is kept unless pivoting makes it this many times as costly.
pub(crate) const TOLERATED_COST: f64 = 2.0;

/// Going to the end may add one entry for so many of the factor.
const ENTRIES_PER_ADDED: u64 = 4;

/// A column of the factor that is to be eliminated later.
#[derive(Clone, Copy)]
pub(crate) struct Delay {
    pub column: usize,
    /// The later column that it is to join. Without one, it goes to the very end.
    pub row: Option<usize>,
}

/// The delays that a factorization's [`failures`](super::pivoting) ask for, in ascending order. `is_tiny` tests a column's pivot.
pub(crate) fn choose(
    symbolic: &Symbolic,
    failures: &[u64],
    is_tiny: impl Fn(usize) -> bool,
) -> Result<Vec<Delay>> {
    let supernodes = &symbolic.supernodes;
    let owners = supernodes.owners()?;
    let failed = Vec::from_iter((0..failures.len()).filter(|&column| failures[column] != 0));
    let to_its_row = |column: usize| {
        let row = supernodes.row_at(owners[column] as usize, failures[column] as u32 as usize);
        Delay { column, row: Some(row) }
    };

    // The columns of each supernode and of its ancestors, which would all gain a row.
    let mut paths = host::zeros::<u64>(supernodes.len())?;
    for s in (0..supernodes.len()).rev() {
        paths[s] =
            supernodes.columns(s).len() as u64 + paths.get(supernodes.parents[s] as usize).unwrap_or(&0);
    }
    let added: u64 = failed.iter().map(|&column| paths[owners[column] as usize]).sum();
    let is_cheap = failed.len() <= SLAB && added * ENTRIES_PER_ADDED <= symbolic.entries;
    if !is_cheap {
        return Ok(failed.into_iter().map(to_its_row).collect());
    }

    // A tiny pivot may have passed only because the row of a failed unknown was absent, so it goes along if there is room.
    let with_tiny =
        Vec::from_iter((0..failures.len()).filter(|&column| failures[column] != 0 || is_tiny(column)));
    let moved = if with_tiny.len() <= SLAB { with_tiny } else { failed };
    Ok(moved.into_iter().map(|column| Delay { column, row: None }).collect())
}

/// The groups of unknowns, in their new order, once those of the `delays` have moved; and for each unknown a label that only its group has.
///
/// The delays ascend, and count columns in the `order` of elimination. With no `labels` to start from, each unknown is a group.
pub(crate) fn regroup(order: &[u32], labels: &[u32], delays: &[Delay]) -> Result<(Rows, Vec<u32>)> {
    // Each column gets the last column of its group as a key. The later delays go first, since an earlier one may follow them.
    let label = |column: usize| labels.get(order[column] as usize).unwrap_or(&order[column]);
    let mut keys = host::tabulate(order.len(), |column| column as u32)?;
    for column in (1..order.len()).rev() {
        if label(column - 1) == label(column) {
            keys[column - 1] = keys[column];
        }
    }
    let mut is_delayed = host::zeros::<bool>(order.len())?;
    for &Delay { column, row } in delays.iter().rev() {
        keys[column] = row.map_or(order.len() as u32, |row| keys[row]);
        is_delayed[column] = true;
    }

    // Within a group, the newcomers are last.
    let mut columns = indices_where(order.len(), |column| !is_delayed[column])?;
    columns.extend(delays.iter().map(|delay| delay.column as u32));
    let mut groups = groups(&gather(&keys, &columns)?)?;
    groups.columns = gather(order, &gather(&columns, &groups.columns)?)?;
    Ok((groups, gather(&keys, &invert_permutation(order)?)?))
}

/// The items that have each key, for the keys that any has.
pub(crate) fn groups(keys: &[u32]) -> Result<Rows> {
    let all = group_by_key(keys)?;
    let starts = indices_where(all.len() + 1, |key| key == all.len() || !all.range(key).is_empty())?;
    Ok(Rows { offsets: gather(&all.offsets, &starts)?, ..all })
}
