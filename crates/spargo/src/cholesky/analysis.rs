//! The work on a pattern, and what it tells of the factor.

use std::{fmt, sync::Arc};

use super::{Factor, Options, Ordering, cpu, cuda, entries::Reading, supernodes::Supernodes, tree::Tree};
use crate::{
    Bsr, Device, Pattern, Result, Scalar,
    device::host,
    error::require,
    matrix::indices::{NONE, checked_inverse},
    ordering::{self, Nodes, graph::Graph},
};

/// AMD orders a graph with this many ends of edges in some milliseconds.
const SMALL: usize = 200_000;

/// On a graph with hubs, AMD takes some nanoseconds for each entry of the factor. So this many take a second or two.
const MODEST_FILL: u64 = 500_000_000;

/// About what the orderings take for each stored block and each row.
const ORDERING_BYTES: usize = 48;

/// Dissection gives the bushier tree, so AMD must leave less than this share of its flops.
const AMD_MARGIN: f64 = 0.9;

/// The work on a pattern. It does not depend on the values, their type, the device or the number of threads.
///
/// Clones share it, also among threads.
#[derive(Clone)]
pub struct Analysis(Arc<Plan>);

struct Plan {
    pattern: Pattern,
    reading: Reading,
    /// With the ordering that was used.
    options: Options,
    /// The permutation, if the caller fixed it. The supernodes' order then differs, but has the same tree and so the same factor.
    fixed: Option<Vec<u32>>,
    supernodes: Supernodes,
    entries: u64,
    flops: f64,
}

impl Analysis {
    /// Analyzes a square pattern: the lower triangle, the upper or both. The diagonal counts as present.
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        let (n, columns) = pattern.shape();
        require!(n == columns, "a Cholesky factorization needs a square matrix, not {n} × {columns}");
        options.check()?;
        host::expect_to_need(ORDERING_BYTES * (pattern.columns().len() + n))?;
        let (nodes, tree, ordering, fixed) = match &options.ordering {
            Ordering::Given(permutation) => {
                let places = checked_inverse(permutation, n, 0, 0)?;
                let nodes = Nodes::new(&*pattern.scalar_rows()?, 1, |i| places[i] == places[i - 1] + 1)?;
                let order: Vec<_> = permutation
                    .iter()
                    .filter_map(|row| nodes.starts.binary_search(row).ok())
                    .map(|v| v as u32)
                    .collect();
                let tree = Tree::new(&nodes.graph, &order)?;
                (nodes, tree, options.ordering.clone(), Some(permutation.clone()))
            }
            _ => {
                let nodes = Nodes::new(pattern.rows(), pattern.block_size(), |_| true)?;
                let (tree, ordering) = order(&nodes.graph, options)?;
                let fixed =
                    (ordering == Ordering::Natural).then(|| host::tabulate(n, |i| i as u32)).transpose()?;
                (nodes, tree, ordering, fixed)
            }
        };
        let supernodes = Supernodes::new(&tree, &nodes.starts, options.relax)?;
        Ok(Self(Arc::new(Plan {
            pattern: pattern.clone(),
            reading: Reading::of(pattern, options.layout),
            options: options.clone().ordering(ordering),
            fixed,
            supernodes,
            entries: tree.entries,
            flops: tree.flops,
        })))
    }

    /// Factors a matrix of the analyzed pattern, on its device.
    pub fn factor<T: Scalar>(&self, a: &Bsr<T>) -> Result<Factor<T>> {
        let mut factor = Factor::allocate(self, a.device())?;
        factor.refactor(a).map(|()| factor)
    }

    /// The analyzed pattern.
    pub fn pattern(&self) -> &Pattern {
        &self.0.pattern
    }

    /// The ordering that was used, which is never [`Ordering::Auto`].
    pub fn ordering(&self) -> &Ordering {
        &self.0.options.ordering
    }

    /// The permutation `p`: row `k` of the factor belongs to row `p[k]` of the matrix. A natural or a given one is kept exactly.
    pub fn permutation(&self) -> &[u32] {
        self.0.fixed.as_deref().unwrap_or(&self.0.supernodes.order)
    }

    /// The entries of `L`, with the diagonal and without the zeros that supernodes store.
    pub fn factor_nnz(&self) -> u64 {
        self.0.entries
    }

    /// The sum of the squares of the entries in each column of `L`, which is about the real flops of a factorization.
    pub fn factor_flops(&self) -> f64 {
        self.0.flops
    }

    /// About the bytes that a [`Factor`] takes on a device, beside the matrix: the panels, the updates that wait, and the indices.
    pub fn memory<T: Scalar>(&self, device: &Device) -> Result<usize> {
        if device.gpu().is_some() { cuda::memory::<T>(self) } else { cpu::memory::<T>(self) }
    }

    /// The supernodes, each right after its descendants.
    pub fn supernodes(&self) -> impl ExactSizeIterator<Item = Supernode<'_>> {
        (0..self.0.supernodes.len()).map(|index| Supernode { all: &self.0.supernodes, index })
    }

    pub(super) fn fronts(&self) -> &Supernodes {
        &self.0.supernodes
    }

    pub(crate) fn reading(&self) -> Reading {
        self.0.reading
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }
}

/// Columns of the factor that are stored as one dense panel. Its front has those columns, and then the rows below them.
///
/// Rows and columns are in the matrix's own numbering, and are listed in an order of elimination.
#[derive(Clone, Copy)]
pub struct Supernode<'a> {
    all: &'a Supernodes,
    index: usize,
}

impl<'a> Supernode<'a> {
    /// The columns that it eliminates.
    pub fn columns(self) -> impl ExactSizeIterator<Item = u32> + 'a {
        self.all.order[self.all.columns(self.index)].iter().copied()
    }

    /// The other rows in which any of those columns has an entry.
    pub fn rows(self) -> impl ExactSizeIterator<Item = u32> + 'a {
        self.all.rows(self.index).iter().map(|&row| self.all.order[row as usize])
    }

    /// The supernode whose front takes this one's update, unless it has no rows.
    pub fn parent(self) -> Option<usize> {
        Some(self.all.parents[self.index]).filter(|&parent| parent != NONE).map(|parent| parent as usize)
    }

    /// The place of each row in the parent's front. They ascend.
    pub fn places_in_parent(self) -> impl ExactSizeIterator<Item = u32> + 'a {
        self.all.relative(self.index).iter().copied()
    }
}

/// The tree of the ordering that the options name or that `Auto` prefers, and which that is.
fn order(graph: &Graph, options: &Options) -> Result<(Tree, Ordering)> {
    let by_amd = || Ok((Tree::new(graph, &ordering::by_amd(graph)?)?, Ordering::Amd));
    match options.ordering {
        Ordering::Amd => return by_amd(),
        Ordering::Natural => {
            return Ok((Tree::new(graph, &host::tabulate(graph.len(), |v| v as u32)?)?, Ordering::Natural));
        }
        _ => {}
    }
    let order = ordering::by_dissection(graph, options.seed, &options.progress)?;
    let dissected = Tree::new(graph, &order)?;
    let ends = graph.ends.len();
    let is_network =
        || ends <= ordering::MAX_AMD_SIZE / 2 && dissected.entries <= MODEST_FILL && graph.has_hubs();
    if options.ordering == Ordering::Auto && (graph.len() + ends <= SMALL || is_network()) {
        let other = by_amd()?;
        if other.0.flops < AMD_MARGIN * dissected.flops {
            return Ok(other);
        }
    }
    Ok((dissected, Ordering::Dissection))
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Analysis({} entries by {} of {:?})", self.factor_nnz(), self.ordering(), self.pattern())
    }
}

impl fmt::Debug for Supernode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Supernode({} columns, {} rows)", self.columns().len(), self.rows().len())
    }
}
