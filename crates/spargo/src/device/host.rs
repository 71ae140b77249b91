//! The host's memory and processor.

use std::mem::MaybeUninit;

use bytemuck::Zeroable;
use rayon::prelude::*;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, System};

use crate::{Error, Result};

/// The size of a cache line.
pub(crate) const LINE_BYTES: usize = 64;

/// Smaller allocations are not worth the system calls that find out how much memory is free.
const CHECKED_BYTES: usize = 1 << 30;

/// Zeros, or an error where the system would otherwise end the process on first touching them.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    allocate(len, || bytemuck::try_zeroed_vec(len).ok())
}

/// An empty vector with this capacity.
pub(crate) fn room<T>(capacity: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    allocate(capacity, || room.try_reserve_exact(capacity).ok().map(|()| room))
}

fn allocate<T>(len: usize, attempt: impl FnOnce() -> Option<Vec<T>>) -> Result<Vec<T>> {
    let needed = len.saturating_mul(size_of::<T>());
    let fits = needed < CHECKED_BYTES || needed <= available_memory();
    let refusal = || Error::OutOfMemory { device: "cpu".into(), needed, available: available_memory() };
    let vector = fits.then(attempt).flatten().ok_or_else(refusal)?;
    #[cfg(target_os = "linux")]
    prefer_huge_pages(vector.as_ptr().cast(), needed);
    Ok(vector)
}

/// `[element(0), element(1), ...]`, computed in parallel.
pub(crate) fn tabulate<T: Send>(len: usize, element: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    const PIECE: usize = 1 << 12;
    let mut table = room(len)?;
    let fill = |(piece, slots): (usize, &mut [MaybeUninit<T>])| {
        slots.iter_mut().enumerate().for_each(|(i, slot)| _ = slot.write(element(piece * PIECE + i)));
    };
    let slots = &mut table.spare_capacity_mut()[..len];
    if len <= PIECE {
        fill((0, slots))
    } else {
        slots.par_chunks_mut(PIECE).enumerate().for_each(fill)
    }
    // SAFETY: every slot has been written.
    unsafe { table.set_len(len) };
    Ok(table)
}

/// Large arrays are first touched several times faster, and gathered from faster, in 2 MiB pages.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(start: *const u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let bytes = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies within an allocation, and the advice changes no contents.
        unsafe { libc::madvise(start.byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}

/// Asks for `len` elements to be brought into the cache. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(start: *const T, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..len * size_of::<T>()).step_by(LINE_BYTES) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is a hint, and faults at no address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_byte_add(offset).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, len);
}

/// [`prefetch`] for elements that may start within a line, and so reach into one more.
#[inline(always)]
pub(crate) fn prefetch_whole<T>(start: *const T, len: usize) {
    prefetch(start, len);
    prefetch(start.wrapping_add(len).wrapping_sub(1), 1);
}

/// Asks for the memory some way past `current`, in an array that is read from start to end.
///
/// One core's own prefetcher stops at each page, and keeps too few lines in flight to reach its bandwidth.
#[inline(always)]
pub(crate) fn prefetch_past<T>(current: *const T) {
    prefetch(current.wrapping_byte_add(1024), 1);
}

/// Copies whole cache lines past the caches, which saves reading them first.
///
/// # Safety
/// `to` is as long as `from`, and starts and ends on a line. This thread calls [`end_streaming`] before anything
/// else uses it.
#[inline(always)]
pub(crate) unsafe fn stream<T: Copy>(from: &[T], to: &mut [T]) {
    #[cfg(target_arch = "x86_64")]
    for word in 0..size_of_val(from) / 16 {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        let (from, to) = (from.as_ptr().cast::<__m128i>(), to.as_mut_ptr().cast::<__m128i>());
        // SAFETY: by the contract.
        unsafe { _mm_stream_si128(to.add(word), from.add(word).read_unaligned()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

/// Puts this thread's [`stream`]s before its later accesses.
pub(crate) fn end_streaming() {
    // SAFETY: every x86-64 has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

fn available_memory() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    let in_container =
        system.cgroup_limits().map_or(u64::MAX, |limit| limit.total_memory.saturating_sub(limit.rss));
    (system.available_memory() + system.free_swap()).min(in_container).try_into().unwrap_or(usize::MAX)
}

pub(super) fn processor_name() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim()).into()
}
