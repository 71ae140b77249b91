//! Small tools for arrays of indices.

use std::{
    ops::Range,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use bytemuck::Pod;

use super::Rows;
use crate::{
    Result,
    device::{host, parallel, threads::SharedSlice},
    error::require,
};

/// Marks an index that is absent.
pub(crate) const NONE: u32 = u32::MAX;

/// The items that a thread takes at a time.
const PIECE: usize = 1 << 14;

/// Sorts `0..keys.len()` by key, stably. Returns where each key's items start, with the end, and the items.
pub(crate) fn group_by_key(keys: &[u32]) -> Result<Rows> {
    let groups = keys.iter().max().map_or(0, |&last| last as usize + 1);
    let mut offsets = host::zeros::<u32>(groups + 2)?;
    keys.iter().for_each(|&key| offsets[key as usize + 2] += 1);
    (1..=groups).for_each(|group| offsets[group + 1] += offsets[group]);
    let mut items = host::zeros_in_parallel(keys.len())?;
    for (item, &key) in keys.iter().enumerate() {
        let next = &mut offsets[key as usize + 1];
        items[*next as usize] = item as u32;
        *next += 1;
    }
    offsets.pop();
    Ok(Rows { width: keys.len(), offsets, columns: items })
}

/// The inverse of a permutation.
pub(crate) fn invert_permutation(order: &[u32]) -> Result<Vec<u32>> {
    places_in(order, order.len())
}

/// Whether a permutation is an odd number of exchanges.
pub(crate) fn is_odd(permutation: &[u32]) -> Result<bool> {
    let (mut sorted, mut is_odd) = (host::tabulate(permutation.len(), |k| permutation[k] as usize)?, false);
    for k in 0..sorted.len() {
        while sorted[k] != k {
            let home = sorted[k];
            sorted.swap(k, home);
            is_odd = !is_odd;
        }
    }
    Ok(is_odd)
}

/// The inverse of a caller's permutation of `n` rows. Messages count its entries and the rows from these numbers.
pub(crate) fn checked_inverse(
    order: &[u32],
    n: usize,
    first_entry: usize,
    first_row: usize,
) -> Result<Vec<u32>> {
    require!(order.len() == n, "the permutation has {} entries, but the matrix has {n} rows", order.len());
    checked_positions(order, n, "the permutation", first_entry, first_row)
}

/// For each of `n` rows, its position in a caller's list of distinct ones, or [`NONE`]. Messages call the list by its `name`.
pub(crate) fn checked_positions(
    list: &[u32],
    n: usize,
    name: &str,
    first_entry: usize,
    first_row: usize,
) -> Result<Vec<u32>> {
    let mut positions = host::tabulate(n, |_| NONE)?;
    for (position, &item) in list.iter().enumerate() {
        let (entry, row) = (position + first_entry, item as usize + first_row);
        require!(n > 0, "entry {entry} of {name} is {row}, but the matrix has no rows");
        let last = n - 1 + first_row;
        require!(
            row <= last,
            "entry {entry} of {name} is {row}, but the rows run from {first_row} to {last}"
        );
        let earlier = std::mem::replace(&mut positions[item as usize], position as u32);
        require!(
            earlier == NONE,
            "entries {} and {entry} of {name} are both {row}",
            earlier as usize + first_entry
        );
    }
    Ok(positions)
}

/// The indices below `len` that are kept, in ascending order.
pub(crate) fn indices_where(len: usize, keep: impl Fn(usize) -> bool + Sync) -> Result<Vec<u32>> {
    let sift = |piece: Range<usize>| {
        let (mut kept, mut count) = (vec![0; piece.len()], 0);
        for i in piece {
            kept[count] = i as u32;
            count += usize::from(keep(i));
        }
        kept.truncate(count);
        kept
    };
    if len <= PIECE {
        return Ok(sift(0..len));
    }
    concatenate(&parallel::map_pieces(len, PIECE, sift))
}

/// The lists one after the other, copied in parallel.
pub(crate) fn concatenate<T: Pod + Send + Sync>(lists: &[impl AsRef<[T]> + Sync]) -> Result<Vec<T>> {
    let mut starts = vec![0];
    lists.iter().for_each(|list| starts.push(starts[starts.len() - 1] + list.as_ref().len()));
    let total = starts[lists.len()];
    let mut all = host::zeros_in_parallel(total)?;
    let shared = SharedSlice::new(&mut all);
    parallel::for_each(lists.len(), lists.len() * PIECE / (total + 1), |k| {
        // SAFETY: the lists' ranges are disjoint.
        unsafe { shared.part(starts[k]..starts[k + 1]) }.copy_from_slice(lists[k].as_ref())
    });
    Ok(all)
}

/// The sums of the first 0, 1, ..., `len` terms, modulo 2³², and the exact sum of all.
pub(crate) fn prefix_sums(len: usize, term: impl Fn(usize) -> u32 + Sync) -> Result<(Vec<u32>, u64)> {
    let mut sums = host::zeros_in_parallel::<u32>(len + 1)?;
    let shared = SharedSlice::new(&mut sums[1..]);

    // Each piece adds up its own terms, and then adds the total of the pieces before it.
    let mut totals = parallel::map_pieces(len, PIECE, |piece| {
        let mut total = 0;
        // SAFETY: the pieces are disjoint.
        for (sum, i) in unsafe { shared.part(piece.clone()) }.iter_mut().zip(piece) {
            total += u64::from(term(i));
            *sum = total as u32;
        }
        total
    });
    (1..totals.len()).for_each(|k| totals[k] += totals[k - 1]);
    parallel::for_each_chunk(&mut sums[1 + PIECE.min(len)..], PIECE, 4, |k, sums| {
        sums.iter_mut().for_each(|sum| *sum = sum.wrapping_add(totals[k] as u32))
    });
    Ok((sums, totals.pop().unwrap_or(0)))
}

/// Whether each of `len` items is among the `listed` ones.
pub(crate) fn mask(listed: &[u32], len: usize) -> Result<Vec<bool>> {
    let mut is_listed = host::zeros(len)?;
    listed.iter().for_each(|&item| is_listed[item as usize] = true);
    Ok(is_listed)
}

/// For each of `len` items, its place in a list of distinct ones, or else the list's length.
pub(crate) fn places_in(listed: &[u32], len: usize) -> Result<Vec<u32>> {
    let places = host::tabulate(len, |_| AtomicU32::new(listed.len() as u32))?;
    parallel::for_each(listed.len(), PIECE, |k| places[listed[k] as usize].store(k as u32, Relaxed));
    Ok(places.into_iter().map(AtomicU32::into_inner).collect())
}

/// `values[indices[0]], values[indices[1]], ...`
pub(crate) fn gather<T: Copy + Send + Sync>(values: &[T], indices: &[u32]) -> Result<Vec<T>> {
    host::tabulate(indices.len(), |k| values[indices[k] as usize])
}
