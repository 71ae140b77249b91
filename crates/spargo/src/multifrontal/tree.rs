//! The elimination tree, and the number of entries in each column of the factor.

use std::{
    ops::Range,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use crate::{
    Result,
    device::{host, parallel, threads::SharedSlice},
    matrix::indices::{NONE, gather, invert_permutation, prefix_sums},
    ordering::graph::{GRAIN, Graph},
};

/// A graph's vertices in a postorder of their elimination tree, which leaves the factor's entries as they are.
pub(super) struct Tree {
    /// The vertex in each place.
    pub order: Vec<u32>,
    /// The weight of the vertex in each place.
    pub weights: Vec<u32>,
    /// It keeps the numbers of the order that was given, and not the places. Where there is little fill, a renumbered copy would set the peak of the memory.
    graph: Graph,
    /// The place of each vertex of that graph, and its vertex in each place.
    moves: Vec<u32>,
    origins: Vec<u32>,
    /// The first row below the diagonal in each column of the factor, or [`NONE`].
    pub parents: Vec<u32>,
    /// The first place in each one's subtree.
    pub subtree_starts: Vec<u32>,
    /// The weight of each column of the factor, with its diagonal.
    counts: Vec<u32>,
    /// How many vertices at the end of the given order are a [border](super::border).
    border_len: usize,
    /// The sum of the scalar columns' counts.
    pub entries: u64,
    /// The sum of their squares.
    pub flops: f64,
}

impl Tree {
    /// The last `border_len` vertices become a chain, so that they can be one supernode.
    pub fn new(graph: &Graph, order: &[u32], border_len: usize) -> Result<Self> {
        let graph = graph.renumbered(order)?;
        let mut parents = elimination_tree(&graph)?;
        (order.len() - border_len..order.len()).skip(1).for_each(|j| parents[j - 1] = j as u32);
        let (moves, subtree_starts) = postorder(&parents)?;
        let origins = invert_permutation(&moves)?;
        let subtree_starts = gather(&subtree_starts, &origins)?;
        let parents = host::tabulate(order.len(), |j| {
            moves.get(parents[origins[j] as usize] as usize).map_or(NONE, |&p| p)
        })?;
        let (order, weights) = (gather(order, &origins)?, gather(&graph.weights[..order.len()], &origins)?);
        let tree = Self {
            order,
            weights,
            graph,
            moves,
            origins,
            parents,
            subtree_starts,
            counts: Vec::new(),
            border_len,
            entries: 0,
            flops: 0.0,
        };
        let counts = column_counts(&tree)?;
        let add = |a: (u64, u128), b: (u64, u128)| (a.0 + b.0, a.1 + b.1);
        let of_pieces = parallel::map_pieces(counts.len(), GRAIN, |piece| {
            piece.map(|j| sums(counts[j].into(), tree.weights[j].into())).fold((0, 0), add)
        });
        let (entries, flops) = of_pieces.into_iter().fold((0, 0), add);
        Ok(Self { counts, entries, flops: flops as f64, ..tree })
    }

    /// The places of the neighbours of the vertex in place `j`.
    #[inline]
    pub fn neighbours(&self, j: usize) -> impl Iterator<Item = u32> {
        self.graph.neighbours(self.origins[j]).iter().map(|&u| self.moves[u as usize])
    }

    pub fn is_in_border(&self, j: usize) -> bool {
        self.origins[j] as usize + self.border_len >= self.order.len()
    }

    /// The place of the border's last vertex.
    pub fn border_root(&self) -> Option<usize> {
        self.moves.last().filter(|_| self.border_len > 0).map(|&place| place as usize)
    }

    /// The weight of a column below its own vertex.
    pub fn below(&self, j: usize) -> u32 {
        self.counts[j] - self.weights[j]
    }
}

/// The sum of `count`, `count − 1`, ... over so many columns, and the sum of their squares.
fn sums(count: u64, columns: u64) -> (u64, u128) {
    (count - columns + 1..=count).fold((0, 0), |(sum, squares), k| (sum + k, squares + u128::from(k * k)))
}

/// Row `i` of the factor is the union of the paths to `i` from the entries `j₁ < j₂ < ...` in row `i` of the matrix.
///
/// Put the row's weight on each `jₖ`, take it off at the common ancestor of each `jₖ` and `jₖ₊₁`, and at the parent
/// of `i`. Then a subtree's sum is that weight just if its root is in the union (Gilbert, Ng and Peyton, 1994).
/// The rows are independent, since ancestors are found along heavy paths and not by merging sets.
fn column_counts(tree: &Tree) -> Result<Vec<u32>> {
    let (n, Tree { parents, weights, subtree_starts, .. }) = (tree.order.len(), tree);
    // The largest child comes last, so a heavy path is a run of consecutive places.
    let mut summits = host::zeros_in_parallel::<u32>(n)?;
    (0..n)
        .rev()
        .for_each(|j| summits[j] = if parents[j] == j as u32 + 1 { summits[j + 1] } else { j as u32 });
    let common_ancestor = |mut a: u32, b: u32| {
        while summits[a as usize] < b {
            a = parents[summits[a as usize] as usize];
        }
        a.max(b)
    };

    let changes = host::zeros_in_parallel::<AtomicU32>(n)?;
    let count_row = |row: &mut Vec<u32>, i: usize| {
        row.clear();
        row.extend(tree.neighbours(i).filter(|&j| j < i as u32));
        row.sort_unstable();
        let weight = weights[i];
        changes[row.first().map_or(i, |&j| j as usize)].fetch_add(weight, Relaxed);
        for pair in row.windows(2) {
            let ancestor = common_ancestor(pair[0], pair[1]);
            if ancestor != pair[1] {
                changes[pair[1] as usize].fetch_add(weight, Relaxed);
                changes[ancestor as usize].fetch_sub(weight, Relaxed);
            }
        }
    };
    parallel::for_each_piece(n, GRAIN, &|piece| {
        let mut row = Vec::new();
        piece.for_each(|i| count_row(&mut row, i));
    });

    // A subtree is a range of places, so its sum is a difference of prefix sums. Terms may be negative, and so wrap.
    // Each row's weight comes off at its own place here, and is added back for its own column.
    let (sums, _) = prefix_sums(n, |j| changes[j].load(Relaxed).wrapping_sub(weights[j]))?;
    host::tabulate(n, |j| sums[j + 1].wrapping_sub(sums[subtree_starts[j] as usize]) + weights[j])
}

/// Liu's algorithm (1986): row `i` becomes the parent of the root of each tree that it has an entry in.
fn elimination_tree(graph: &Graph) -> Result<Vec<u32>> {
    let (n, row) = (graph.len(), |i: usize| graph.neighbours(i as u32).iter().copied());
    let (mut parents, mut shortcuts) = (host::tabulate(n, |_| NONE)?, host::tabulate(n, |_| NONE)?);
    let (shared_parents, shortcuts) = (SharedSlice::new(&mut parents), SharedSlice::new(&mut shortcuts));
    in_dependent_order(
        n,
        GRAIN,
        |i| row(i).fold(i as u32, u32::min),
        |(), i| {
            for mut j in row(i) {
                while j < i as u32 {
                    // SAFETY: `j` lies between the row's first entry and the row, where no other thread is at work.
                    unsafe {
                        let next = shortcuts.read(j as usize);
                        shortcuts.write(j as usize, i as u32);
                        if next == NONE {
                            shared_parents.write(j as usize, i as u32);
                        }
                        j = next;
                    }
                }
            }
        },
    );
    Ok(parents)
}

/// Calls `work(scratch, i)` for each item, after all the items from `earliest(i)` to `i − 1`.
///
/// The items are halved until a stretch has at most `grain`, or a quarter of a thread's share if that is more. A stretch puts off the items
/// that need one which it has not done itself. Once both halves of a longer stretch are done, that tries again what they have put off.
/// In a dissection, these are the few separators that reach past a stretch.
pub(super) fn in_dependent_order<Scratch: Default>(
    len: usize,
    grain: usize,
    earliest: impl Fn(usize) -> u32 + Sync,
    work: impl Fn(&mut Scratch, usize) + Sync,
) {
    /// Returns the items that are still put off.
    fn sweep<Scratch: Default>(
        stretch: Range<u32>,
        grain: usize,
        earliest: &(impl Fn(usize) -> u32 + Sync),
        work: &(impl Fn(&mut Scratch, usize) + Sync),
    ) -> Vec<u32> {
        let mut items = if stretch.len() <= grain {
            Vec::from_iter(stretch.clone())
        } else {
            let middle = stretch.start.midpoint(stretch.end);
            let of_half = |half| sweep(half, grain, earliest, work);
            let (first, second) =
                rayon::join(|| of_half(stretch.start..middle), || of_half(middle..stretch.end));
            [first, second].concat()
        };
        let (mut scratch, mut done_from) = (Scratch::default(), stretch.start);
        items.retain(|&i| {
            let is_put_off = earliest(i as usize) < done_from;
            if is_put_off {
                done_from = i + 1;
            } else {
                work(&mut scratch, i as usize);
            }
            is_put_off
        });
        items
    }
    sweep(0..len as u32, grain.max(len / (4 * rayon::current_num_threads())), &earliest, &work);
}

/// The place of each vertex of a forest in a postorder, in which the largest child comes last and the others keep their order.
/// It comes with the first place in each vertex's subtree.
fn postorder(parents: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
    let n = parents.len();
    let above = |j: usize| (parents[j] as usize).min(n);
    let (mut sizes, mut largest) =
        (host::tabulate(n + 1, |_| 1u32)?, host::zeros_in_parallel::<(u32, u32)>(n + 1)?);
    for j in 0..n {
        sizes[above(j)] += sizes[j];
        largest[above(j)] = largest[above(j)].max((sizes[j], j as u32));
    }
    // Once a vertex is placed, its size gives way to the place before which its next smaller child ends.
    let (mut places, mut ends) = (host::zeros_in_parallel(n + 1)?, sizes);
    (places[n], ends[n]) = (n as u32, n as u32 - largest[n].0);
    for j in (0..n).rev() {
        if largest[above(j)].1 == j as u32 {
            places[j] = places[above(j)] - 1;
        } else {
            places[j] = ends[above(j)] - 1;
            ends[above(j)] -= ends[j];
        }
        ends[j] = places[j] - largest[j].0;
    }
    places.pop();
    Ok((places, ends))
}
