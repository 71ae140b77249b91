//! Approximate minimum degree (Amestoy, Davis and Duff, 1996), from faer.

use faer::{
    dyn_stack::MemStack,
    sparse::{SymbolicSparseColMatRef, linalg::amd},
};

use super::graph::Graph;
use crate::{Error, Result, device::host, error::require};

/// The workspace has 1.2 entries for each edge's end and one for each vertex, and is indexed in 31 bits.
pub(crate) const MAX_SIZE: usize = 1_500_000_000;

/// The work on hubs may be this many steps for each end of an edge, and [`LEAST_HUB_WORK`] in any case.
const HUB_WORK_PER_END: usize = 64;
const LEAST_HUB_WORK: usize = 1 << 22;

/// The degree above which a vertex counts as dense, and is ordered last at once.
///
/// AMD scans a vertex's list each time that a neighbour is eliminated, so a hub costs up to the square of its degree.
fn dense_degree(graph: &Graph) -> usize {
    let degrees = (0..graph.outside()).map(|v| graph.degree(v));
    let least = graph.hub_degree();
    let mut hubs = Vec::from_iter(degrees.filter(|&degree| degree > least));
    hubs.sort_unstable();
    let (allowed, mut work) = (LEAST_HUB_WORK.max(HUB_WORK_PER_END * graph.ends.len()), 0);
    let too_costly = hubs.iter().position(|degree| {
        work += degree * degree;
        work > allowed
    });
    // Hubs of about the same degree belong together, so the limit leaves a margin.
    too_costly.map_or(usize::MAX, |k| least.max(hubs[k] * 3 / 4))
}

pub(super) fn order(graph: &Graph) -> Result<Vec<u32>> {
    let (n, ends) = (graph.len(), graph.ends.len());
    require!(n + ends <= MAX_SIZE, "{} entries are past AMD's limit of {MAX_SIZE}; use dissection", n + ends);
    let pattern = SymbolicSparseColMatRef::new_checked(n, n, &graph.offsets, None, &graph.ends);
    let mut scratch =
        host::room::<u8>(amd::order_scratch::<u32>(n, ends.div_ceil(2)).unaligned_bytes_required())?;
    let (mut order, mut inverse) = (host::zeros(n)?, host::zeros(n)?);
    let usual = amd::Control::default();
    let dense = usual.dense.min(dense_degree(graph) as f64 / (n as f64).sqrt());
    amd::order(
        &mut order,
        &mut inverse,
        pattern,
        amd::Control { dense, ..usual },
        MemStack::new(scratch.spare_capacity_mut()),
    )
    .map_err(|error| Error::Invalid(format!("AMD failed: {error}")))?;
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of `n` vertices is tied to one of so many hubs.
    fn stars(n: u32, hubs: u32) -> Graph {
        let neighbours =
            |v: u32| if v < n { n + v % hubs..n + v % hubs + 1 } else { v - n..n }.step_by(hubs as usize);
        Graph::from_neighbours((n + hubs) as usize, |_| 1, |v| neighbours(v as u32)).unwrap()
    }

    #[test]
    fn only_costly_hubs_are_dense() {
        assert!(dense_degree(&stars(100_000, 200)) < 500);
        assert_eq!(dense_degree(&stars(100_000, 2000)), usize::MAX);
    }
}
