//! Supernodes: groups of the factor's columns that are stored and eliminated as one dense panel.

use std::ops::Range;

use rayon::prelude::*;

use super::tree::{Tree, in_dependent_order};
use crate::{
    Result,
    device::{host, threads::SharedSlice},
    matrix::{
        Rows,
        indices::{NONE, gather, group_by_key},
    },
};

/// Starting a front costs about as much as working on this many zeros.
const FREE_ZEROS: u64 = 64;

/// Beyond that, one entry of a panel in this many may be a zero.
const ENTRIES_PER_ZERO: u64 = 16;

/// The supernodes that a thread takes at a time.
const GRAIN: usize = 256;

/// Supernodes in postorder. Rows and columns are numbered so that each supernode's columns are consecutive.
///
/// A supernode's front has its columns, and then its rows: those below, in which any of the columns has an entry.
pub(super) struct Supernodes {
    /// The matrix's row that has each number.
    pub order: Vec<u32>,
    /// Where each supernode's columns start, and where the last one's end.
    column_starts: Vec<u32>,
    /// The supernode that has the first row among its columns, or [`NONE`].
    pub parents: Vec<u32>,
    /// The first supernode of each one's subtree.
    subtree_starts: Vec<u32>,
    panel_starts: Vec<usize>,
    row_starts: Vec<usize>,
    /// They ascend within a supernode.
    rows: Vec<u32>,
    /// For each of those rows, its place in the parent's front.
    relative: Vec<u32>,
}

impl Supernodes {
    /// Vertex `v` of the graph that was ordered stands for the rows from `node_starts[v]`.
    pub fn new(tree: &Tree, node_starts: &[u32], relax: bool) -> Result<Self> {
        let (owners, tops) = amalgamate(tree, relax)?;
        let members = group_by_key(&owners)?;
        let (mut order, mut numbers) =
            (host::room(node_starts[tree.order.len()] as usize)?, host::zeros(tree.order.len())?);
        let firsts = host::tabulate(tree.order.len(), |j| node_starts[tree.order[j] as usize])?;
        for &j in &members.columns {
            numbers[j as usize] = order.len() as u32;
            order.extend(firsts[j as usize]..firsts[j as usize] + tree.graph.weight(j));
        }
        let mut column_starts = gather(&numbers, &gather(&members.columns, &members.offsets[..tops.len()])?)?;
        column_starts.push(order.len() as u32);
        let parents = host::tabulate(tops.len(), |s| {
            owners.get(tree.parents[tops[s] as usize] as usize).map_or(NONE, |&p| p)
        })?;
        let (mut row_starts, mut panel_starts) = (host::zeros(tops.len() + 1)?, host::zeros(tops.len() + 1)?);
        let mut subtree_starts = host::tabulate(tops.len() + 1, |s| s as u32)?;
        for (s, &top) in tops.iter().enumerate() {
            let (rows, columns) =
                (tree.below(top as usize) as usize, (column_starts[s + 1] - column_starts[s]) as usize);
            (row_starts[s + 1], panel_starts[s + 1]) =
                (row_starts[s] + rows, panel_starts[s] + columns * (columns + rows));
            let parent = tops.len().min(parents[s] as usize);
            subtree_starts[parent] = subtree_starts[parent].min(subtree_starts[s]);
        }

        let (rows, relative) = (Vec::new(), Vec::new());
        let mut supernodes =
            Self { order, column_starts, parents, subtree_starts, panel_starts, row_starts, rows, relative };
        let (mut vertices, lengths) = supernodes.unite(tree, &members)?;
        let mut rows = host::zeros(vertices.len())?;
        supernodes.fill(&mut rows, |s, rows| {
            let vertices = &vertices[supernodes.row_starts[s]..][..lengths[s] as usize];
            let spelled_out = vertices
                .iter()
                .flat_map(|&j| numbers[j as usize]..numbers[j as usize] + tree.graph.weight(j));
            spelled_out.enumerate().for_each(|(k, row)| rows[k] = row);
        });
        supernodes.rows = rows;
        supernodes.fill(&mut vertices, |s, places| supernodes.place_in_parent(s, places));
        Ok(Self { relative: vertices, ..supernodes })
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

    /// The rows of the front.
    pub fn height(&self, s: usize) -> usize {
        self.columns(s).len() + self.row_range(s).len()
    }

    /// Where a row is in the front.
    pub fn place_of(&self, s: usize, row: usize) -> usize {
        let columns = self.columns(s);
        let below = || self.rows(s).partition_point(|&other| (other as usize) < row);
        if row < columns.end { row - columns.start } else { columns.len() + below() }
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

    /// Calls `fill` in parallel with each supernode's part of an array that is laid out as the rows are.
    fn fill(&self, array: &mut [u32], fill: impl Fn(usize, &mut [u32]) + Sync) {
        let array = SharedSlice::new(array);
        // SAFETY: the supernodes' ranges are disjoint.
        (0..self.len())
            .into_par_iter()
            .with_min_len(GRAIN)
            .for_each(|s| fill(s, unsafe { array.part(self.row_range(s)) }));
    }

    /// Each supernode's rows, as vertices of the tree at the start of its range, and how many those are.
    ///
    /// They are the union of the children's rows and of the matrix's entries in its columns, less those columns.
    fn unite(&self, tree: &Tree, members: &Rows) -> Result<(Vec<u32>, Vec<u32>)> {
        let len = self.len();
        let (mut vertices, mut lengths) = (host::zeros(self.row_starts[len])?, host::zeros(len)?);
        let (lists, counts) = (SharedSlice::new(&mut vertices), SharedSlice::new(&mut lengths));
        in_dependent_order(
            len,
            GRAIN,
            |s| self.subtree_starts[s],
            |union: &mut Vec<u32>, s| {
                let top = members.row(s)[members.row(s).len() - 1];
                union.clear();
                members
                    .row(s)
                    .iter()
                    .for_each(|&j| union.extend(tree.graph.neighbours(j).iter().filter(|&&i| i > top)));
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

    fn place_in_parent(&self, s: usize, places: &mut [u32]) {
        if self.parents[s] == NONE {
            return;
        }
        let parent = self.parents[s] as usize;
        let (columns, rows, mut at) = (self.columns(parent), self.rows(parent), 0);
        for (place, &row) in places.iter_mut().zip(self.rows(s)) {
            if (row as usize) < columns.end {
                *place = row - columns.start as u32;
            } else {
                // Most rows follow the one before.
                if rows[at] != row {
                    at += rows[at..].partition_point(|&other| other < row);
                }
                (*place, at) = ((columns.len() + at) as u32, at + 1);
            }
        }
    }
}

/// Returns the supernode of each vertex, and the last vertex of each supernode.
///
/// From the leaves up, a group of columns joins its parent's if that stores no zeros or, when relaxed, few
/// (Ashcraft and Grimes, 1989). Each of its columns then gains the parent's front, less the rows it had.
fn amalgamate(tree: &Tree, relax: bool) -> Result<(Vec<u32>, Vec<u32>)> {
    let n = tree.order.len();
    let (mut widths, mut zeros) = (host::tabulate(n, |j| tree.graph.weights[j])?, host::zeros::<u64>(n)?);
    let (mut owners, mut tops) = (host::zeros(n)?, Vec::new());
    for j in 0..n {
        let parent = tree.parents[j] as usize;
        if parent < n {
            let (width, below) = (u64::from(widths[j] + widths[parent]), u64::from(tree.below(parent)));
            let added = u64::from(widths[j]) * u64::from(widths[parent] + tree.below(parent) - tree.below(j));
            let (all, panel) = (zeros[j] + zeros[parent] + added, width * (width + 1) / 2 + width * below);
            if added == 0 || relax && all <= FREE_ZEROS + panel / ENTRIES_PER_ZERO {
                (widths[parent], zeros[parent], owners[j]) = (width as u32, all, NONE);
                continue;
            }
        }
        owners[j] = tops.len() as u32;
        tops.push(j as u32);
    }
    for j in (0..n).rev() {
        if owners[j] == NONE {
            owners[j] = owners[tree.parents[j] as usize];
        }
    }
    Ok((owners, tops))
}
