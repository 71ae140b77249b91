//! The host's memory and processor.

use std::{
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytemuck::Zeroable;
use sysinfo::{CpuRefreshKind, System};

use super::{headroom, parallel};
use crate::Result;

/// The size of a cache line.
pub(crate) const LINE_BYTES: usize = 64;

/// Smaller allocations are not worth the system calls that find out how much memory is free: at large, in a cgroup, and
/// under `ulimit`. There the check leaves room for the small allocations that cannot return an error.
const CHECKED_BYTES: usize = 1 << 30;
const CHECKED_BYTES_IN_CGROUP: usize = 16 << 20;
const CHECKED_BYTES_UNDER_ULIMIT: usize = 256 << 10;

thread_local! {
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
    /// What this thread has asked for since it last found room under `ulimit`.
    static UNCHECKED_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// Whether this thread is making an allocation whose failure becomes an error. An allocator may ask.
pub fn allocation_may_fail() -> bool {
    MAY_FAIL.get()
}

/// Zeros, or an error where the system would otherwise end the process on first touching them.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    allocate(len, || bytemuck::try_zeroed_vec(len).ok())
}

/// [`zeros`], written by all threads. The allocator clears reused memory on one thread, which can take longer than filling it does.
pub(crate) fn zeros_in_parallel<T: Zeroable + Send>(len: usize) -> Result<Vec<T>> {
    const GRAIN: usize = 1 << 16;
    Ok(parallel::filled(room(len)?, len, GRAIN, |_| T::zeroed()))
}

/// An empty vector with this capacity.
pub(crate) fn room<T>(capacity: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    allocate(capacity, || room.try_reserve_exact(capacity).ok().map(|()| room))
}

/// Makes room for `more` elements. The capacity grows by half at least, so that many calls take linear time.
#[inline]
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    if vector.capacity() - vector.len() >= more {
        return Ok(());
    }
    let more = more.max(vector.len() / 2 + 4);
    attempt(more.saturating_mul(size_of::<T>()), || vector.try_reserve_exact(more).ok()).map(drop)
}

#[inline]
pub(crate) fn push<T>(vector: &mut Vec<T>, element: T) -> Result<()> {
    reserve(vector, 1).map(|()| vector.push(element))
}

/// Refuses work whose many small allocations, which cannot return an error, would take more than `ulimit` leaves.
pub(crate) fn expect_to_need(bytes: usize) -> Result<()> {
    match headroom::under_ulimit() {
        Some((available, _)) if available < bytes => Err(headroom::shortage(bytes)),
        _ => Ok(()),
    }
}

/// Likewise before dense products of so many flops. In each thread's first, faer takes twice the last cache's size for good.
pub(crate) fn expect_products(flops: f64) -> Result<()> {
    /// Less work is done without such a product, and less than its square on one thread.
    const FEW_FLOPS: f64 = 1e3;
    static THREADS_WITH_ROOM: AtomicUsize = AtomicUsize::new(0);
    let threads = if flops > FEW_FLOPS * FEW_FLOPS {
        rayon::current_num_threads()
    } else {
        usize::from(flops > FEW_FLOPS)
    };
    if let lacking @ 1.. = threads.saturating_sub(THREADS_WITH_ROOM.load(Relaxed)) {
        expect_to_need(lacking * 2 * last_cache_bytes())?;
        THREADS_WITH_ROOM.fetch_max(threads, Relaxed);
    }
    Ok(())
}

fn last_cache_bytes() -> usize {
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").unwrap_or_default();
    size.trim().trim_end_matches('K').parse::<usize>().unwrap_or(0) << 10
}

/// Allocates `needed` bytes if they are there. It also says whether they are much of what is left.
fn attempt<R>(needed: usize, allocate: impl FnOnce() -> Option<R>) -> Result<(R, bool)> {
    let is_checked =
        needed >= CHECKED_BYTES || (needed >= CHECKED_BYTES_IN_CGROUP && headroom::is_in_cgroup());
    let available = if is_checked { headroom::headroom().0 } else { usize::MAX };
    // Small arrays count together, or many of them would use up that room. An MPI rank without it cannot tell the others of its error.
    UNCHECKED_BYTES.set(UNCHECKED_BYTES.get().saturating_add(needed));
    if UNCHECKED_BYTES.get() >= CHECKED_BYTES_UNDER_ULIMIT {
        expect_to_need(needed)?;
        UNCHECKED_BYTES.set(0);
    }
    MAY_FAIL.set(true);
    let allocated = (needed <= available).then(allocate).flatten();
    MAY_FAIL.set(false);
    Ok((allocated.ok_or_else(|| headroom::shortage(needed))?, needed > available / 4))
}

fn allocate<T>(len: usize, allocate: impl FnOnce() -> Option<Vec<T>>) -> Result<Vec<T>> {
    let needed = len.saturating_mul(size_of::<T>());
    let (vector, _is_tight) = attempt(needed, allocate)?;
    #[cfg(target_os = "linux")]
    {
        // Large arrays are first touched several times faster, and gathered from faster, in 2 MiB pages.
        advise(vector.as_ptr().cast(), needed, libc::MADV_HUGEPAGE);
        // A cgroup counts only the pages that have been touched, and the next check must see these.
        if _is_tight && headroom::is_in_cgroup() {
            advise(vector.as_ptr().cast(), needed, libc::MADV_POPULATE_WRITE);
        }
    }
    Ok(vector)
}

/// `[element(0), element(1), ...]`, computed in parallel.
pub(crate) fn tabulate<T: Send>(len: usize, element: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    const GRAIN: usize = 1 << 12;
    Ok(parallel::filled(room(len)?, len, GRAIN, element))
}

/// Gives the kernel advice on the huge pages that lie within an allocation.
#[cfg(target_os = "linux")]
fn advise(start: *const u8, bytes: usize, advice: libc::c_int) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let bytes = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies within an allocation, and the advice changes no contents.
        unsafe { libc::madvise(start.byte_add(skipped).cast_mut().cast(), bytes, advice) };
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

pub(super) fn processor_name() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim()).into()
}
