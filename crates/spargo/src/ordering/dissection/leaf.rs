//! Minimum degree for a small piece of the graph, on rows of bits.
//!
//! The degrees count the piece's neighbours in the separators around it, which are eliminated later.

use super::numbering::Numbering;
use crate::{ordering::graph::Graph, simd::vectorised};

/// Halving or doubling this changes the fill little, and costs time.
pub(super) const MAX_SIZE: usize = 128;

/// Sorts the vertices into their order of elimination.
pub(super) fn order(graph: &Graph, vertices: &mut [u32]) {
    let n = vertices.len();
    if n <= 2 {
        return vertices.sort_by_key(|&v| graph.degree(v));
    }
    vertices.iter().for_each(|&v| graph.prefetch(v));
    let edges: usize = vertices.iter().map(|&v| graph.degree(v)).sum();
    let mut numbering = Numbering::new(n + edges);
    vertices.iter().for_each(|&v| _ = numbering.number(v));
    let mut ends = Vec::with_capacity(edges);
    vertices
        .iter()
        .for_each(|&v| ends.extend(graph.neighbours(v).iter().map(|&u| numbering.number(u) as u32)));

    let (words, mut ends) = (numbering.vertices.len().div_ceil(64).next_multiple_of(2), ends.into_iter());
    let mut rows = vec![0u64; n * words];
    for (i, row) in rows.chunks_exact_mut(words).enumerate() {
        for j in ends.by_ref().take(graph.degree(vertices[i])).chain([i as u32]) {
            row[j as usize / 64] |= 1 << (j % 64);
        }
    }
    let mut scores: Vec<_> = (0..n).map(|i| score(i, graph.degree(vertices[i]) as u32, 0)).collect();
    vectorised(
        #[inline(always)]
        || {
            let mut pivot_row = vec![0; words];
            for slot in vertices.iter_mut() {
                let pivot = (scores.iter().copied().min().unwrap_or_default() % MAX_SIZE as u32) as usize;
                (*slot, scores[pivot]) = (numbering.vertices[pivot], u32::MAX);
                pivot_row.copy_from_slice(&rows[pivot * words..][..words]);
                let bit = 1 << (pivot % 64);
                pivot_row[pivot / 64] ^= bit;
                let clique: u32 = pivot_row.iter().map(|word| word.count_ones()).sum();
                for word in 0..n.div_ceil(64) {
                    let mut bits = pivot_row[word];
                    while bits != 0 {
                        let i = 64 * word + bits.trailing_zeros() as usize;
                        if i >= n {
                            break;
                        }
                        bits &= bits - 1;
                        let (row, mut size) = (&mut rows[i * words..][..words], 0);
                        row[pivot / 64] ^= bit;
                        for (word, added) in row.iter_mut().zip(&pivot_row) {
                            *word |= added;
                            size += word.count_ones();
                        }
                        scores[i] = score(i, size - 1, clique - 1);
                    }
                }
            }
        },
    );
}

/// The fill that eliminating vertex `i` would cause, if only its newest clique were there (Rothberg and Eisenstat, 1998).
///
/// The vertex is in the low digits, so that one minimum finds both.
#[inline(always)]
fn score(i: usize, degree: u32, in_clique: u32) -> u32 {
    let pairs = |k: u32| u64::from(k) * u64::from(k.saturating_sub(1));
    let fill = (pairs(degree) - pairs(in_clique)).min(u64::from(u32::MAX) / MAX_SIZE as u64 - 1);
    (fill as usize * MAX_SIZE + i) as u32
}
