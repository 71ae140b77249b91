//! The symbolic analysis: from a pattern to an order of elimination and its supernodes.

use super::{Slabs, supernodes::Supernodes, tree::Tree};
use crate::{
    Pattern, Progress, Result,
    device::host,
    error::require,
    matrix::{Rows, indices::checked_inverse},
    ordering::{self, Nodes, Ordering, graph::Graph},
};

/// AMD orders a graph with this many ends of edges in some milliseconds.
const SMALL: usize = 200_000;

/// It orders one with this many in about a millisecond.
const TINY: usize = 32_000;

/// A mesh has a higher mean degree than this. Even a honeycomb has 3.
const NETWORK_DEGREE: f64 = 2.8;

/// On a graph with hubs, AMD takes some nanoseconds for each entry of the factor. So this many take a second or two.
const MODEST_FILL: u64 = 500_000_000;

/// A factor with fewer than this many times the matrix's entries leaves AMD nothing to gain.
const LEAST_FILL: f64 = 1.05;

/// About what the orderings take for each stored block and each row.
const ORDERING_BYTES: usize = 48;

/// Dissection gives the bushier tree, so AMD must leave less than this fraction of its flops.
const AMD_MARGIN: f64 = 0.9;

/// Dissection takes about as long as this many flops of a factorization, for each vertex and each end of an edge.
const DISSECTION_FLOPS: f64 = 4000.0;

/// What [`Ordering::Auto`] is after in a small graph.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aim {
    /// The cheaper factorization, so both orderings are tried.
    LeastFlops,
    /// The least time on the CPU. If AMD's factorization is sooner done than a dissection, none is tried.
    FirstSolution,
    /// The least time on a GPU, which is that for the tree's levels. AMD can leave a chain of thousands, so it is not tried.
    ShallowTree,
}

/// The choices that every factorization has.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub ordering: Ordering,
    pub aim: Aim,
    pub seed: u64,
    /// Whether supernodes may store explicit zeros.
    pub relax: bool,
    pub progress: Progress,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ordering: Ordering::Auto,
            aim: Aim::LeastFlops,
            seed: 0,
            relax: true,
            progress: Progress::default(),
        }
    }
}

/// It does not depend on the values, their type, the device or the number of threads.
pub(crate) struct Symbolic {
    /// The one that was used, which is never [`Ordering::Auto`].
    pub ordering: Ordering,
    /// The permutation, if the caller fixed all or part of it. The supernodes' order then differs, but has the same tree and so the same factor.
    fixed: Option<Vec<u32>>,
    pub supernodes: Supernodes,
    /// The entries of a triangular factor, with the diagonal and without the supernodes' explicit zeros.
    pub entries: u64,
    /// The sum of the squares of the entries in each of its columns.
    pub flops: f64,
}

impl Symbolic {
    /// Analyzes the pattern of `A + Aᵀ` for a square `A`, with the unknowns in `last` at the end and in that order.
    pub fn new(pattern: &Pattern, options: &Options, last: &[u32]) -> Result<Self> {
        let n = pattern.shape().0;
        host::expect_to_need(ORDERING_BYTES * (pattern.fetched()?.blocks() + n))?;
        let is_last = marked(last, n)?;
        let ending_with_last = |order: &[u32]| {
            Vec::from_iter(order.iter().filter(|&&row| !is_last[row as usize]).chain(last).copied())
        };
        let nodes = match &options.ordering {
            Ordering::Given(permutation) => {
                checked_inverse(permutation, n, 0, 0)?;
                return Self::in_order(pattern, ending_with_last(permutation), options);
            }
            Ordering::Natural => {
                return Self::in_order(pattern, ending_with_last(&host::tabulate(n, |i| i as u32)?), options);
            }
            _ if last.is_empty() => Nodes::new(pattern.rows(), pattern.block_size(), |_| true)?,
            _ => nodes_apart_from(pattern, &is_last)?,
        };
        let (tree, ordering) = order(&nodes.graph, &nodes.starting_at(last), 0, options)?;
        let mut symbolic = Self::of_tree(&tree, &nodes, ordering, options.relax, Slabs::Ignored)?;
        symbolic.fixed = (!last.is_empty()).then(|| ending_with_last(&symbolic.supernodes.order));
        Ok(symbolic)
    }

    /// Keeps a valid permutation exactly.
    fn in_order(pattern: &Pattern, permutation: Vec<u32>, options: &Options) -> Result<Self> {
        let positions = checked_inverse(&permutation, permutation.len(), 0, 0)?;
        let nodes = match permutation.is_sorted() {
            true => Nodes::new(pattern.rows(), pattern.block_size(), |_| true)?,
            false => Nodes::new(&*pattern.scalar_rows()?, 1, |i| positions[i] == positions[i - 1] + 1)?,
        };
        let tree = Tree::new(&nodes.graph, &nodes.starting_at(&permutation), 0)?;
        let symbolic = Self::of_tree(&tree, &nodes, options.ordering.clone(), options.relax, Slabs::Ignored)?;
        Ok(Self { fixed: Some(permutation), ..symbolic })
    }

    /// Orders groups of unknowns. Those of a group are consecutive in one supernode, and where possible in one slab.
    pub fn of_groups(pattern: &Pattern, groups: Rows, options: &Options) -> Result<Self> {
        let nodes = Self::contract(pattern, groups)?;
        let (tree, ordering) = order(&nodes.graph, &[], 0, options)?;
        Self::of_tree(&tree, &nodes, ordering, options.relax, Slabs::Aligned)
    }

    /// The same for groups that are in their order of elimination already, which `ordering` has led to.
    pub fn of_ordered_groups(
        pattern: &Pattern,
        groups: Rows,
        ordering: Ordering,
        relax: bool,
        slabs: Slabs,
    ) -> Result<Self> {
        let nodes = Self::contract(pattern, groups)?;
        Self::of_tree(&in_own_order(&nodes.graph, 0)?, &nodes, ordering, relax, slabs)
    }

    /// Orders the `interior` unknowns for a factorization that stops before the others, which are its [border](super::border) in this order.
    pub fn bordered(pattern: &Pattern, interior: &[u32], border: &[u32], options: &Options) -> Result<Self> {
        if options.ordering == Ordering::Natural {
            return Self::bordered_in_order(
                pattern,
                Rows::singles(interior.to_vec())?,
                border,
                Slabs::Ignored,
            );
        }
        let n = pattern.shape().0;
        host::expect_to_need(ORDERING_BYTES * (pattern.nnz() + n))?;
        let nodes = nodes_apart_from(pattern, &marked(border, n)?)?;
        let (tree, ordering) = order(&nodes.graph, &nodes.starting_at(border), border.len(), options)?;
        Self::of_tree(&tree, &nodes, ordering, options.relax, Slabs::Ignored)
    }

    /// The same for groups of the interior that are in their order of elimination already.
    pub fn bordered_in_order(
        pattern: &Pattern,
        mut groups: Rows,
        border: &[u32],
        slabs: Slabs,
    ) -> Result<Self> {
        for &row in border {
            groups.columns.push(row);
            groups.offsets.push(groups.columns.len() as u32);
        }
        let nodes = Self::contract(pattern, Rows { width: groups.columns.len(), ..groups })?;
        Self::of_tree(&in_own_order(&nodes.graph, border.len())?, &nodes, Ordering::Natural, true, slabs)
    }

    /// A dense matrix of `n` rows, which is one supernode.
    pub fn of_dense(n: usize) -> Result<Self> {
        let offsets = if n == 0 { vec![0] } else { vec![0, n as u32] };
        let (all, no_entries) = (
            Rows { width: n, offsets, columns: host::tabulate(n, |i| i as u32)? },
            Rows::with_lengths(n, n, |_| 0)?,
        );
        Self::of_ordered_groups(
            &Pattern::on_host(no_entries, 1),
            all,
            Ordering::Natural,
            false,
            Slabs::Ignored,
        )
    }

    fn contract(pattern: &Pattern, groups: Rows) -> Result<Nodes> {
        host::expect_to_need(ORDERING_BYTES * (pattern.nnz() + pattern.shape().0))?;
        Nodes::of_groups(&*pattern.scalar_rows()?, groups)
    }

    fn of_tree(tree: &Tree, nodes: &Nodes, ordering: Ordering, relax: bool, slabs: Slabs) -> Result<Self> {
        let supernodes = Supernodes::new(tree, &nodes.rows, relax, slabs)?;
        Ok(Self { ordering, fixed: None, supernodes, entries: tree.entries, flops: tree.flops })
    }

    /// Row `k` of a triangular factor belongs to row `permutation()[k]` of the matrix.
    pub fn permutation(&self) -> &[u32] {
        self.fixed.as_deref().unwrap_or(&self.supernodes.order)
    }
}

fn in_own_order(graph: &Graph, border_len: usize) -> Result<Tree> {
    Tree::new(graph, &host::tabulate(graph.len(), |v| v as u32)?, border_len)
}

/// The nodes of a pattern, of which each unknown that is to be ordered last has its own.
fn nodes_apart_from(pattern: &Pattern, is_last: &[bool]) -> Result<Nodes> {
    Nodes::new(&*pattern.scalar_rows()?, 1, |i| !is_last[i - 1] && !is_last[i])
}

/// Whether each of `n` unknowns is in a caller's list of those to order last.
fn marked(last: &[u32], n: usize) -> Result<Vec<bool>> {
    let mut is_last = host::zeros::<bool>(n)?;
    for &row in last {
        require!((row as usize) < n, "unknown {row} is to be ordered last, but the matrix has {n} rows");
        require!(!is_last[row as usize], "unknown {row} is listed twice among those to order last");
        is_last[row as usize] = true;
    }
    Ok(is_last)
}

/// Whether AMD is quick, and may well make a dissection needless. On a solid mesh it takes a third as long as that, and all in vain.
fn amd_is_promising(graph: &Graph) -> Result<bool> {
    let size = graph.len() + graph.ends.len();
    let is_network = || graph.has_hubs() || (graph.ends.len() as f64) < NETWORK_DEGREE * graph.len() as f64;
    Ok(size <= TINY || (size <= 4 * SMALL && (is_network() || graph.is_flat()?)))
}

/// The tree of AMD or of dissection, as the options say or as `Auto` prefers, and which that is.
/// Of the vertices that come `last`, so many are a border.
fn order(graph: &Graph, last: &[u32], border_len: usize, options: &Options) -> Result<(Tree, Ordering)> {
    let by_amd = || Tree::new(graph, &ordering::by_amd(graph, last)?, border_len);
    let by_dissection = || {
        Tree::new(graph, &ordering::by_dissection(graph, last, options.seed, &options.progress)?, border_len)
    };
    let size = graph.len() + graph.ends.len();
    let is_small = size <= SMALL;
    let (dissected, other) = match (&options.ordering, options.aim) {
        (Ordering::Amd, _) => return Ok((by_amd()?, Ordering::Amd)),
        (Ordering::Auto, Aim::FirstSolution) if amd_is_promising(graph)? => {
            let tree = by_amd()?;
            if tree.flops <= DISSECTION_FLOPS * size as f64 {
                return Ok((tree, Ordering::Amd));
            }
            (by_dissection()?, Some(tree))
        }
        (Ordering::Auto, Aim::LeastFlops) if is_small => {
            let (dissected, other) = rayon::join(by_dissection, by_amd);
            (dissected?, Some(other?))
        }
        (ordering, _) => {
            let dissected = by_dissection()?;
            let is_quick = graph.ends.len() <= ordering::MAX_AMD_SIZE / 2 && dissected.entries <= MODEST_FILL;
            let has_fill =
                dissected.entries as f64 > LEAST_FILL * (graph.len() + graph.ends.len() / 2) as f64;
            let tries_amd =
                *ordering == Ordering::Auto && !is_small && is_quick && has_fill && graph.has_hubs();
            (dissected, tries_amd.then(by_amd).transpose()?)
        }
    };
    Ok(match other.filter(|other| other.flops < AMD_MARGIN * dissected.flops) {
        Some(other) => (other, Ordering::Amd),
        None => (dissected, Ordering::Dissection),
    })
}
