//! Supernodes: groups of the factor's columns that are stored and eliminated as one dense panel.

use std::{fmt, ops::Range};

use super::{
    SLAB,
    accumulators::{self, Accumulators},
    amalgamation::{Slabs, align, amalgamate},
    tree::{Tree, in_dependent_order},
};
use crate::{
    Result,
    device::{host, parallel, threads::SharedSlice},
    matrix::{
        Rows,
        indices::{NONE, gather, group_by_key, invert_permutation},
    },
};

/// The supernodes that a thread takes at a time.
const GRAIN: usize = 256;

/// Supernodes in postorder. Rows and columns are numbered so that each supernode's columns are consecutive.
///
/// A supernode's front has its columns, and then its rows: those below, in which any of the columns has an entry.
pub(crate) struct Supernodes {
    /// The matrix's row that has each number.
    pub order: Vec<u32>,
    /// Where each supernode's columns start, and where the last one's end.
    column_starts: Vec<u32>,
    /// The supernode that takes each one's update, or [`NONE`]. It has the first row among its columns, or is an accumulator.
    pub parents: Vec<u32>,
    /// Those that gather a batch of their siblings' updates, in ascending order.
    pub batch_accumulators: Vec<u32>,
    /// The root that is not eliminated, if there is a [border](super::border).
    pub border: Option<usize>,
    /// The first supernode of each one's subtree.
    subtree_starts: Vec<u32>,
    panel_starts: Vec<usize>,
    row_starts: Vec<usize>,
    /// They ascend within a supernode.
    rows: Vec<u32>,
    /// For each of those rows, its position in the parent's front.
    relative: Vec<u32>,
}

impl Supernodes {
    /// Vertex `v` of the graph that was ordered stands for the rows `nodes.row(v)`.
    pub(super) fn new(tree: &Tree, nodes: &Rows, relax: bool, slabs: Slabs) -> Result<Self> {
        // 1. The vertices of each supernode.
        let (owners, tops) = amalgamate(tree, relax, slabs)?;
        let mut members = group_by_key(&owners)?;
        if slabs == Slabs::Aligned {
            for s in 0..members.len() {
                let range = members.range(s);
                align(&mut members.columns[range], |j| tree.weights[j as usize] as usize, SLAB);
            }
        }

        // 2. Their columns, which start at `numbers[j]` for vertex `j`.
        let rows_of = |k: usize| nodes.row(tree.order[members.columns[k] as usize] as usize);
        let Rows { offsets, columns: order, .. } = Rows::build(
            tree.order.len(),
            nodes.width,
            |k| tree.weights[members.columns[k] as usize] as usize,
            |k, rows| rows.iter_mut().zip(rows_of(k)).for_each(|(slot, &row)| *slot = row),
        )?;
        let numbers = gather(&offsets, &invert_permutation(&members.columns)?)?;
        let mut column_starts = gather(&offsets, &members.offsets[..tops.len()])?;
        drop(offsets);
        column_starts.push(order.len() as u32);

        // 3. The assembly tree.
        let parents = host::tabulate(tops.len(), |s| {
            owners.get(tree.parents[tops[s] as usize] as usize).map_or(NONE, |&p| p)
        })?;
        let mut supernodes =
            Self::laid_out(order, column_starts, parents, |s| tree.below(tops[s] as usize) as usize)?;

        // 4. The rows, first as vertices and then spelled out.
        let (vertices, lengths) = supernodes.unite(tree, &members, &tops)?;
        supernodes.rows = supernodes.for_each_row(|s, rows| {
            let vertices = &vertices[supernodes.row_starts[s]..][..lengths[s] as usize];
            let spelled_out = vertices
                .iter()
                .flat_map(|&j| numbers[j as usize]..numbers[j as usize] + tree.weights[j as usize]);
            spelled_out.enumerate().for_each(|(k, row)| rows[k] = row);
            if slabs == Slabs::Aligned {
                rows.sort_unstable();
            }
        })?;
        drop(vertices);
        if relax && let Some(accumulators) = accumulators::choose(&supernodes)? {
            supernodes = supernodes.with_accumulators(accumulators)?;
        }

        // 5. Where each row goes in the parent's front.
        supernodes.relative =
            supernodes.for_each_row(|s, positions| supernodes.find_in_parent(s, positions))?;
        supernodes.border = tree.border_root().map(|place| owners[place] as usize);
        Ok(supernodes)
    }

    /// Supernodes with room for so many rows each, which are still to be found.
    fn laid_out(
        order: Vec<u32>,
        column_starts: Vec<u32>,
        parents: Vec<u32>,
        row_count: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let len = parents.len();
        let (mut row_starts, mut panel_starts) = (host::zeros(len + 1)?, host::zeros(len + 1)?);
        let mut subtree_starts = host::tabulate(len + 1, |s| s as u32)?;
        for s in 0..len {
            let (rows, columns) = (row_count(s), (column_starts[s + 1] - column_starts[s]) as usize);
            row_starts[s + 1] = row_starts[s] + rows;
            panel_starts[s + 1] = panel_starts[s] + columns * (columns + rows);
            let parent = len.min(parents[s] as usize);
            subtree_starts[parent] = subtree_starts[parent].min(subtree_starts[s]);
        }
        let (rows, relative, batch_accumulators) = Default::default();
        Ok(Self {
            order,
            column_starts,
            parents,
            batch_accumulators,
            border: None,
            subtree_starts,
            panel_starts,
            row_starts,
            rows,
            relative,
        })
    }

    /// An accumulator's rows are the whole front of the parent that it had before.
    fn with_accumulators(&self, mut accumulators: Accumulators) -> Result<Self> {
        let parents = std::mem::take(&mut accumulators.parents);
        let rows_of = |s: usize| {
            let parent = self.parents[s] as usize;
            let (columns, rows) = if accumulators.contains(s) {
                (self.columns(parent), self.rows(parent))
            } else {
                (0..0, self.rows(s))
            };
            columns.map(|column| column as u32).chain(rows.iter().copied())
        };
        let mut padded =
            Self::laid_out(self.order.clone(), self.column_starts.clone(), parents, |s| rows_of(s).count())?;
        padded.rows =
            padded.for_each_row(|s, rows| rows_of(s).enumerate().for_each(|(k, row)| rows[k] = row))?;
        Ok(Self { batch_accumulators: accumulators.of_batches, ..padded })
    }

    /// The supernodes, each right after its descendants.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Supernode<'_>> {
        (0..self.len()).map(|index| Supernode { all: self, index })
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    pub fn columns(&self, s: usize) -> Range<usize> {
        self.column_starts[s] as usize..self.column_starts[s + 1] as usize
    }

    pub fn rows(&self, s: usize) -> &[u32] {
        &self.rows[self.row_range(s)]
    }

    pub fn relative(&self, s: usize) -> &[u32] {
        &self.relative[self.row_range(s)]
    }

    /// The rows of every supernode, one after the other.
    pub fn all_rows(&self) -> &[u32] {
        &self.rows
    }

    /// Their positions in the parents' fronts.
    pub fn all_relative(&self) -> &[u32] {
        &self.relative
    }

    /// The columns that are not eliminated.
    pub fn border_columns(&self) -> Range<usize> {
        self.border.map_or(0..0, |s| self.columns(s))
    }

    /// The rows of the front.
    pub fn height(&self, s: usize) -> usize {
        self.columns(s).len() + self.row_range(s).len()
    }

    /// Where a row is in the front.
    pub fn position_of(&self, s: usize, row: usize) -> usize {
        let columns = self.columns(s);
        let below = || self.rows(s).partition_point(|&other| (other as usize) < row);
        if row < columns.end { row - columns.start } else { columns.len() + below() }
    }

    /// The row at a position in the front.
    #[inline]
    pub fn row_at(&self, s: usize, position: usize) -> usize {
        let columns = self.columns(s);
        position
            .checked_sub(columns.len())
            .map_or(columns.start + position, |below| self.rows(s)[below] as usize)
    }

    /// Where the panel is, among all.
    pub fn panel(&self, s: usize) -> Range<usize> {
        self.panel_starts[s]..self.panel_starts[s + 1]
    }

    pub fn panels_len(&self) -> usize {
        self.panel_starts[self.len()]
    }

    pub fn subtree(&self, s: usize) -> Range<usize> {
        self.subtree_starts[s] as usize..s + 1
    }

    /// From the last to the first.
    pub fn children(&self, s: usize) -> impl Iterator<Item = usize> {
        let before = move |end: usize| (end > self.subtree(s).start).then(|| end - 1);
        std::iter::successors(before(s), move |&child| before(self.subtree(child).start))
    }

    /// The supernode of a column.
    pub fn owner(&self, column: usize) -> usize {
        self.column_starts.partition_point(|&start| start as usize <= column) - 1
    }

    /// The supernode of each column.
    pub fn owners(&self) -> Result<Vec<u32>> {
        let mut owners = host::room(self.order.len())?;
        (0..self.len()).for_each(|s| owners.resize(self.columns(s).end, s as u32));
        Ok(owners)
    }

    /// The ancestors of each supernode.
    pub fn depths(&self) -> Result<Vec<u32>> {
        let mut depths = host::zeros::<u32>(self.len())?;
        (0..self.len())
            .rev()
            .for_each(|s| depths[s] = depths.get(self.parents[s] as usize).map_or(0, |depth| depth + 1));
        Ok(depths)
    }

    pub fn row_range(&self, s: usize) -> Range<usize> {
        self.row_starts[s]..self.row_starts[s + 1]
    }

    /// An array that is laid out as the rows are. `fill` is called in parallel with each supernode's part.
    fn for_each_row(&self, fill: impl Fn(usize, &mut [u32]) + Sync) -> Result<Vec<u32>> {
        let mut array = host::zeros_in_parallel(self.row_starts[self.len()])?;
        let shared = SharedSlice::new(&mut array);
        // SAFETY: the supernodes' ranges are disjoint.
        parallel::for_each(self.len(), GRAIN, |s| fill(s, unsafe { shared.part(self.row_range(s)) }));
        Ok(array)
    }

    /// Each supernode's rows, as vertices of the tree at the start of its range, and how many those are.
    ///
    /// They are the union of the children's rows and of the matrix's entries in its columns, less those columns.
    fn unite(&self, tree: &Tree, members: &Rows, tops: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
        let len = self.len();
        let (mut vertices, mut lengths) = (host::zeros_in_parallel(self.row_starts[len])?, host::zeros(len)?);
        let (lists, counts) = (SharedSlice::new(&mut vertices), SharedSlice::new(&mut lengths));
        in_dependent_order(
            len,
            GRAIN,
            |s| self.subtree_starts[s],
            |union: &mut Vec<u32>, s| {
                let top = tops[s];
                union.clear();
                members
                    .row(s)
                    .iter()
                    .for_each(|&j| union.extend(tree.neighbours(j as usize).filter(|&i| i > top)));
                for child in self.children(s) {
                    // SAFETY: a child is done, and only its parent reads it.
                    let rows = unsafe { &lists.part(self.row_range(child))[..counts.read(child) as usize] };
                    union.extend_from_slice(&rows[rows.partition_point(|&i| i <= top)..]);
                }
                union.sort_unstable();
                union.dedup();
                // SAFETY: each supernode writes its own.
                unsafe {
                    lists.part(self.row_range(s))[..union.len()].copy_from_slice(union);
                    counts.write(s, union.len() as u32);
                }
            },
        );
        Ok((vertices, lengths))
    }

    fn find_in_parent(&self, s: usize, positions: &mut [u32]) {
        if self.parents[s] == NONE {
            return;
        }
        let parent = self.parents[s] as usize;
        let (columns, rows, mut at) = (self.columns(parent), self.rows(parent), 0);
        for (position, &row) in positions.iter_mut().zip(self.rows(s)) {
            if (row as usize) < columns.end {
                *position = row - columns.start as u32;
            } else {
                // Most rows follow the one before.
                if rows[at] != row {
                    at += rows[at..].partition_point(|&other| other < row);
                }
                (*position, at) = ((columns.len() + at) as u32, at + 1);
            }
        }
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

    /// The other rows in which any of those columns has an entry. With [`relax`](crate::cholesky::Options::relax), there may be more.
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

impl fmt::Debug for Supernode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Supernode({} columns, {} rows)", self.columns().len(), self.rows().len())
    }
}
