//! From a pattern to the graph of `A + Aᵀ`, with one vertex for each set of rows that are eliminated together.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::graph::{AHEAD, GRAIN, Graph};
use crate::{
    Result,
    device::{host, parallel, threads::SharedSlice},
    matrix::{
        Rows, find,
        indices::{NONE, gather, indices_where, invert_permutation},
    },
};

/// Sets of rows that are eliminated together.
pub(crate) struct Nodes {
    /// Its lists of neighbours ascend.
    pub graph: Graph,
    /// The matrix's rows in each node.
    pub rows: Rows,
}

impl Nodes {
    /// Runs of consecutive rows that are coupled to each other and to the same others, as the unknowns of a mesh's node are.
    ///
    /// `may_join(i)` says whether the rows of blocks `i − 1` and `i` may share a node.
    pub fn new(rows: &Rows, block_size: usize, may_join: impl Fn(usize) -> bool + Sync) -> Result<Self> {
        let n = rows.len();
        let joins = host::tabulate(n + 1, |i| {
            AtomicBool::new((1..n).contains(&i) && rows_agree(rows, i) && may_join(i))
        })?;
        if joins.iter().any(|joins| joins.load(Relaxed)) {
            parallel::for_each(n, GRAIN, |i| part_columns(rows.row(i), i as u32, &joins));
        }
        let mut starts = indices_where(n + 1, |i| !joins[i].load(Relaxed))?;
        let graph = symmetrize(directed_graph(rows, &starts, block_size as u32)?)?;
        starts.iter_mut().for_each(|start| *start *= block_size as u32);
        let width = n * block_size;
        Ok(Self {
            graph,
            rows: Rows { width, offsets: starts, columns: host::tabulate(width, |i| i as u32)? },
        })
    }

    /// Any partition of the rows. Two groups are neighbours if any of their rows are.
    pub fn of_groups(rows: &Rows, groups: Rows) -> Result<Self> {
        let owners = gather(&groups.owners()?, &invert_permutation(&groups.columns)?)?;
        let members = |v: usize| groups.row(v).iter().map(|&i| rows.row(i as usize));
        // The neighbours in ascending order, but with repeats and with the group itself.
        let listed = Rows::build(
            groups.len(),
            groups.len(),
            |v| members(v).map(<[u32]>::len).sum(),
            |v, listed| {
                members(v).flatten().enumerate().for_each(|(k, &j)| listed[k] = owners[j as usize]);
                listed.sort_unstable();
            },
        )?;
        let directed = Graph::from_neighbours(
            groups.len(),
            |v| groups.range(v).len() as u32,
            |v| listed.row(v).chunk_by(u32::eq).map(|run| run[0]).filter(move |&u| u != v as u32),
        )?;
        Ok(Self { graph: symmetrize(directed)?, rows: groups })
    }

    /// Of runs of consecutive rows, those that start at one of these rows.
    pub fn starting_at(&self, rows: &[u32]) -> Vec<u32> {
        let starts = &self.rows.offsets;
        let node_at = |row| Some(starts.binary_search(row).ok()? as u32);
        parallel::map_pieces(rows.len(), GRAIN, |piece| {
            Vec::from_iter(rows[piece].iter().filter_map(node_at))
        })
        .concat()
    }
}

/// Whether rows `i − 1` and `i` are coupled, and the same outside those two columns.
fn rows_agree(rows: &Rows, i: usize) -> bool {
    let (above, below, i) = (rows.row(i - 1), rows.row(i), i as u32);
    let outside = |row| -> (&[u32], &[u32]) {
        let (before, rest) = <[u32]>::split_at(row, row.partition_point(|&j| j < i - 1));
        (before, &rest[rest.iter().take_while(|&&j| j <= i).count()..])
    };
    let start_alike = above.first().zip(below.first()).is_none_or(|(&a, &b)| a == b || a.min(b) >= i - 1);
    start_alike
        && outside(above) == outside(below)
        && (find(above, i).is_some() || find(below, i - 1).is_some())
}

/// Parts each two consecutive columns of which row `i` has only one, unless `i` is one of them.
fn part_columns(row: &[u32], i: u32, joins: &[AtomicBool]) {
    for run in row.chunk_by(|&a, &b| a + 1 == b) {
        for j in [run[0], run[run.len() - 1] + 1] {
            if j != i && j != i + 1 && joins[j as usize].load(Relaxed) {
                joins[j as usize].store(false, Relaxed);
            }
        }
    }
}

/// An edge for each stored coupling, at one end only. The first row and column of a node speak for all of it.
fn directed_graph(rows: &Rows, starts: &[u32], block_size: u32) -> Result<Graph> {
    let len = starts.len() - 1;
    let weight = |v: usize| (starts[v + 1] - starts[v]) * block_size;
    if len == rows.len() {
        return Graph::from_neighbours(len, weight, |v| {
            rows.row(v).iter().copied().filter(move |&u| u != v as u32)
        });
    }
    let mut node_at = host::tabulate(rows.len(), |_| NONE)?;
    starts[..len].iter().zip(0..).for_each(|(&start, v)| node_at[start as usize] = v);
    Graph::from_neighbours(len, weight, |v| {
        // The processor does not foresee the jumps over each node's other rows.
        let ahead = rows.row(starts[(v + AHEAD).min(len - 1)] as usize);
        host::prefetch_whole(ahead.as_ptr(), ahead.len());
        let nodes = rows.row(starts[v] as usize).iter().map(|&j| node_at[j as usize]);
        nodes.filter(move |&u| u != NONE && u != v as u32)
    })
}

/// Lists each edge at its other end too.
fn symmetrize(directed: Graph) -> Result<Graph> {
    let len = directed.len();
    let missing = host::zeros::<AtomicU32>(len)?;
    for_each_unmirrored(&directed, |_, u| _ = missing[u as usize].fetch_add(1, Relaxed));
    if missing.iter().all(|count| count.load(Relaxed) == 0) {
        return Ok(directed);
    }
    let degree = |v: usize| directed.degree(v as u32) + missing[v].load(Relaxed) as usize;
    let mut graph = Graph::with_degrees(len, |v| directed.weights[v], degree)?;
    let (offsets, ends) = (&graph.offsets, SharedSlice::new(&mut graph.ends));
    for_each_unmirrored(&directed, |v, u| {
        let edge = offsets[u as usize + 1] - missing[u as usize].fetch_sub(1, Relaxed);
        // SAFETY: the counter deals out each of the last places in the range of `u` once.
        unsafe { ends.write(edge as usize, v) };
    });
    parallel::for_each(len, GRAIN, |v| {
        // SAFETY: the vertices' ranges are disjoint.
        let neighbours = unsafe { ends.part(offsets[v] as usize..offsets[v + 1] as usize) };
        neighbours[..directed.degree(v as u32)].copy_from_slice(directed.neighbours(v as u32));
        neighbours.sort_unstable();
    });
    Ok(graph)
}

/// Calls `visit(v, u)` in parallel, for each edge from `v` to `u` that has none back.
fn for_each_unmirrored(graph: &Graph, visit: impl Fn(u32, u32) + Sync) {
    let all = |test: fn(&[u32], u32) -> bool| {
        parallel::all(graph.len(), GRAIN, |v| test(graph.neighbours(v as u32), v as u32))
    };
    let is_triangle = all(|row, v| row.last() < Some(&v)) || all(|row, v| row.first().is_none_or(|&u| u > v));
    parallel::for_each_piece(graph.len(), GRAIN, &|grain| {
        for v in grain.start as u32..grain.end as u32 {
            for edge in graph.edges(v) {
                if let (false, Some(&later)) = (is_triangle, graph.ends.get(edge + 2 * AHEAD)) {
                    host::prefetch(&graph.offsets[later as usize], 1);
                    graph.prefetch(graph.ends[edge + AHEAD]);
                }
                let u = graph.ends[edge];
                let has_all = || graph.degree(u) + 1 == graph.len();
                if is_triangle || (!has_all() && graph.neighbours(u).binary_search(&v).is_err()) {
                    visit(v, u);
                }
            }
        }
    });
}
