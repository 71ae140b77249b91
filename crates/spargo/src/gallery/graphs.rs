//! Random graphs with about the sizes and the degrees of well-known ones.

use rayon::prelude::*;

use crate::{
    Error, MAX_DIMENSION, MAX_ENTRIES, Result, Vector,
    device::host,
    error::require,
    graph::Graph,
    random::{bits, uniform},
};

/// Ends are drawn in proportion to `(rank + shift)^−exponent`.
#[derive(Clone, Copy)]
struct Family {
    nodes: usize,
    edges: usize,
    exponent: f64,
    shift: f64,
    /// If the sources are instead uniform within this distance of the destination.
    reach: Option<usize>,
}

const PRODUCTS: Family =
    Family { nodes: 2_449_029, edges: 123_700_000, exponent: 0.5, shift: 5.0, reach: None };

const FAMILIES: [(&str, Family); 4] = [
    ("arxiv-like", Family { nodes: 169_343, edges: 2_300_000, exponent: 0.75, shift: 3.0, reach: None }),
    ("reddit-like", Family { nodes: 232_965, edges: 114_600_000, exponent: 0.5, shift: 30.0, reach: None }),
    ("products-like", PRODUCTS),
    ("products-local", Family { reach: Some(512), ..PRODUCTS }),
];

fn parse(name: &str) -> Option<Family> {
    FAMILIES.into_iter().find_map(|(prefix, family)| match name.strip_prefix(prefix)? {
        "" => Some(family),
        size => {
            let nodes = size.strip_prefix('-')?.parse().ok()?;
            Some(Family { nodes, edges: family.edges.saturating_mul(nodes) / family.nodes, ..family })
        }
    })
}

/// Whether [`graph`] knows this name.
pub fn is_graph(name: &str) -> bool {
    parse(name).is_some()
}

/// Generates the graph with this name, on the host. Its edge ids ascend by destination, and then by source.
///
/// | name | nodes | edges | sources |
/// |---|--:|--:|---|
/// | `arxiv-like` | 169,343 | 2.3 million | anywhere |
/// | `reddit-like` | 232,965 | 114.6 million | anywhere |
/// | `products-like` | 2,449,029 | 123.7 million | anywhere |
/// | `products-local` | the same | the same | within 512 of the destination |
///
/// The degrees follow a power law. `NAME-N` has N nodes, and the same mean degree.
pub fn graph(name: &str) -> Result<Graph> {
    let Family { nodes, edges, exponent, shift, reach } = parse(name).ok_or_else(|| {
        let names = FAMILIES.map(|family| family.0).join(", ");
        Error::Invalid(format!(
            "the gallery has no graph {name:?}; use one of {names}, or NAME-N for N nodes"
        ))
    })?;
    require!(
        nodes <= MAX_DIMENSION && edges <= MAX_ENTRIES,
        "{name} is past the limit of {MAX_ENTRIES} edges"
    );
    let mut labels = host::tabulate(nodes, |node| node as u32)?;
    (1..nodes).for_each(|k| labels.swap(k, bits(0, k as u64) as usize % (k + 1)));

    // A rank takes the law's integral over the unit around it.
    let [low, high] = [0, nodes].map(|rank| (rank as f64 + shift - 0.5).powf(1.0 - exponent));
    let draw = |u: f64| {
        let rank = (low + u * (high - low)).powf(1.0 / (1.0 - exponent)) - shift + 0.5;
        labels[(rank as usize).min(nodes - 1)] as usize
    };
    let mut pairs = host::tabulate(edges, |e| {
        let (destination, u) = (draw(uniform(1, e as u64)), uniform(2, e as u64));
        let near = |reach: usize| {
            (destination + reach * (nodes - 1) + (u * (2 * reach + 1) as f64) as usize) % nodes
        };
        (destination as u64) << 32 | reach.map_or_else(|| draw(u), near) as u64
    })?;
    pairs.par_sort_unstable();
    let end = |shift: u32| host::tabulate(edges, |e| (pairs[e] >> shift) as u32).map(Vector::from);
    Graph::from_coo(nodes, nodes, &end(0)?, &end(32)?)
}
