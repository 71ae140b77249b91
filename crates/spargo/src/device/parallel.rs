//! Parallel loops over indices.
//!
//! Each use of a rayon iterator compiles some 7 kB of scheduling code, again for each scalar type. These loops share one copy of it, and pay
//! with an indirect call for each piece. So generic code uses them.

use std::{mem::MaybeUninit, ops::Range};

use rayon::prelude::*;

use super::threads::SharedSlice;

/// A loop is cut into about so many pieces for each thread, so that all end together.
const PIECES_PER_THREAD: usize = 64;

/// Calls `work` for the consecutive ranges of `size` indices that cover `0..len`. The last may be shorter.
#[inline(never)]
pub(crate) fn for_each_piece(len: usize, size: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    match len.div_ceil(size) {
        0 => {}
        1 => work(0..len),
        pieces => (0..pieces).into_par_iter().for_each(|k| work(k * size..len.min((k + 1) * size))),
    }
}

/// The size of a piece, which is at least `grain`.
#[inline(never)]
fn piece_size(len: usize, grain: usize) -> usize {
    if len <= grain {
        return grain.max(1);
    }
    len.div_ceil(PIECES_PER_THREAD * rayon::current_num_threads()).max(grain)
}

/// Calls `work` for each index below `len`. A thread takes at least `grain` of them at a time.
pub(crate) fn for_each(len: usize, grain: usize, work: impl Fn(usize) + Sync) {
    for_each_piece(len, piece_size(len, grain), &|piece| piece.for_each(&work));
}

/// Calls `work` for each chunk of `size` elements, with its number. A thread takes at least `grain` chunks at a time.
pub(crate) fn for_each_chunk<T: Send>(
    elements: &mut [T],
    size: usize,
    grain: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let (len, elements) = (elements.len(), SharedSlice::new(elements));
    for_each(len.div_ceil(size), grain, |k| {
        // SAFETY: the chunks are disjoint.
        work(k, unsafe { elements.part(k * size..len.min((k + 1) * size)) })
    });
}

/// `[element(0), element(1), ...]`, for a short list. A long one needs [`tabulate`](super::host::tabulate), which checks for memory.
pub(crate) fn map<T: Send>(len: usize, grain: usize, element: impl Fn(usize) -> T + Sync) -> Vec<T> {
    filled(Vec::with_capacity(len), len, grain, element)
}

/// The results of `work` for the consecutive ranges of `size` indices that cover `0..len`.
pub(crate) fn map_pieces<T: Send>(
    len: usize,
    size: usize,
    work: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    map(len.div_ceil(size), 1, |k| work(k * size..len.min((k + 1) * size)))
}

/// [`map`] in an empty `list` that has the room.
pub(super) fn filled<T: Send>(
    mut list: Vec<T>,
    len: usize,
    grain: usize,
    element: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    assert!(list.is_empty());
    let slots: SharedSlice<MaybeUninit<T>> = SharedSlice::new(&mut list.spare_capacity_mut()[..len]);
    for_each_piece(len, piece_size(len, grain), &|piece| {
        // SAFETY: the pieces are disjoint.
        let slots = unsafe { slots.part(piece.clone()) };
        slots.iter_mut().zip(piece).for_each(|(slot, i)| _ = slot.write(element(i)));
    });
    // SAFETY: every slot has been written.
    unsafe { list.set_len(len) };
    list
}

/// The first index below `len` that passes a test. A thread tests at least `grain` of them at a time.
pub(crate) fn find_first(len: usize, grain: usize, test: impl Fn(usize) -> bool + Sync) -> Option<usize> {
    find_in_pieces(len, piece_size(len, grain), &|mut piece| piece.find(|&i| test(i)))
}

/// Whether every index below `len` passes a test.
pub(crate) fn all(len: usize, grain: usize, test: impl Fn(usize) -> bool + Sync) -> bool {
    find_first(len, grain, |i| !test(i)).is_none()
}

/// The first index that `find` gives for a range of `size` indices.
#[inline(never)]
pub(crate) fn find_in_pieces(
    len: usize,
    size: usize,
    find: &(dyn Fn(Range<usize>) -> Option<usize> + Sync),
) -> Option<usize> {
    if len <= size {
        return find(0..len);
    }
    (0..len.div_ceil(size)).into_par_iter().find_map_first(|k| find(k * size..len.min((k + 1) * size)))
}
