//! Where the pivots that have failed should go.
//!
//! A factorization goes on as if a failed unknown were absent. So if those go to the very end, all other pivots stay as they were found,
//! and the next factorization is nearly sure to pass. But each is then a row of every front above it, and they must find their pivots
//! among themselves. So that is for a few. Many go instead to the rows in which they failed, which can take more rounds.

use super::{
    engine::{Limits, Pivots},
    plan::Delay,
};
use crate::{
    Result, Scalar,
    device::host,
    multifrontal::{SLAB, Symbolic},
    scalar::modulus,
};

/// Going to the end may add one entry for so many of the factor.
const ENTRIES_PER_ADDED: u64 = 4;

/// The delays that a factorization asks for, in ascending order.
pub(super) fn choose<T: Scalar>(
    symbolic: &Symbolic,
    pivots: &Pivots<T>,
    limits: Limits,
) -> Result<Vec<Delay>> {
    let (supernodes, failures) = (&symbolic.supernodes, pivots.failures.to_vec()?);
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
    let values = pivots.values.to_vec()?;
    let is_tiny = |column: usize| modulus(values[column]) * limits.growth < 1.0;
    let with_tiny =
        Vec::from_iter((0..failures.len()).filter(|&column| failures[column] != 0 || is_tiny(column)));
    let moved = if with_tiny.len() <= SLAB { with_tiny } else { failed };
    Ok(moved.into_iter().map(|column| Delay { column, row: None }).collect())
}
