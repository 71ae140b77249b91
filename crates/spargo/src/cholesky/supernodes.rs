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
        let mut row_starts = host::zeros(tops.len() + 1)?;
        tops.iter()
            .enumerate()
            .for_each(|(s, &top)| row_starts[s + 1] = row_starts[s] + tree.below(top as usize) as usize);

        let mut supernodes =
            Self { order, column_starts, parents, row_starts, rows: Vec::new(), relative: Vec::new() };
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

    /// The scalars in all panels, and the most that the updates hold at once while they wait for their parents.
    pub fn storage(&self) -> (u64, u64) {
        let (mut panels, mut held, mut peak, mut waiting) = (0, 0u64, 0, Vec::new());
        for s in 0..self.len() {
            let (columns, rows) = (self.columns(s).len() as u64, self.rows(s).len() as u64);
            panels += columns * (columns + rows);
            held = held.saturating_add(rows * rows);
            peak = peak.max(held);
            while let Some((_, update)) = waiting.pop_if(|(parent, _)| *parent == s as u32) {
                held = held.saturating_sub(update);
            }
            waiting.extend((rows > 0).then_some((self.parents[s], rows * rows)));
        }
        (panels, peak)
    }

    pub fn index_bytes(&self) -> usize {
        let narrow = [&self.order, &self.column_starts, &self.parents, &self.rows, &self.relative];
        narrow.iter().map(|array| size_of_val(&array[..])).sum::<usize>() + size_of_val(&self.row_starts[..])
    }

    fn row_range(&self, s: usize) -> Range<usize> {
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
        let mut sizes = host::tabulate(len + 1, |_| 1u32)?;
        (0..len).for_each(|s| sizes[len.min(self.parents[s] as usize)] += sizes[s]);
        let first_descendant = |s: usize| s + 1 - sizes[s] as usize;

        let (mut vertices, mut lengths) = (host::zeros(self.row_starts[len])?, host::zeros(len)?);
        let (lists, counts) = (SharedSlice::new(&mut vertices), SharedSlice::new(&mut lengths));
        in_dependent_order(
            len,
            GRAIN,
            |s| first_descendant(s) as u32,
            |union: &mut Vec<u32>, s| {
                let top = members.row(s)[members.row(s).len() - 1];
                union.clear();
                members
                    .row(s)
                    .iter()
                    .for_each(|&j| union.extend(tree.graph.neighbours(j).iter().filter(|&&i| i > top)));
                let mut end = s;
                while end > first_descendant(s) {
                    // SAFETY: a child is done, and only its parent reads it.
                    let rows =
                        unsafe { &lists.part(self.row_range(end - 1))[..counts.read(end - 1) as usize] };
                    union.extend_from_slice(&rows[rows.partition_point(|&i| i <= top)..]);
                    end = first_descendant(end - 1);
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
