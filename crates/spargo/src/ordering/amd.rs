//! Approximate minimum degree (Amestoy, Davis and Duff, 1996), from faer.

use faer::{
    dyn_stack::MemStack,
    sparse::{SymbolicSparseColMatRef, linalg::amd},
};

use super::graph::Graph;
use crate::{Error, Result, device::host, error::require};

/// The workspace has 1.2 entries for each edge's end and one for each vertex, and is indexed in 31 bits.
pub(crate) const MAX_SIZE: usize = 1_500_000_000;

pub(super) fn order(graph: &Graph) -> Result<Vec<u32>> {
    let (n, ends) = (graph.len(), graph.ends.len());
    require!(n + ends <= MAX_SIZE, "{} entries are past AMD's limit of {MAX_SIZE}; use dissection", n + ends);
    let pattern = SymbolicSparseColMatRef::new_checked(n, n, &graph.offsets, None, &graph.ends);
    let mut scratch =
        host::room::<u8>(amd::order_scratch::<u32>(n, ends.div_ceil(2)).unaligned_bytes_required())?;
    let (mut order, mut inverse) = (host::zeros(n)?, host::zeros(n)?);
    amd::order(
        &mut order,
        &mut inverse,
        pattern,
        amd::Control::default(),
        MemStack::new(scratch.spare_capacity_mut()),
    )
    .map_err(|error| Error::Invalid(format!("AMD failed: {error}")))?;
    Ok(order)
}
