//! Ending with an error when memory runs out, where Rust would abort or the kernel kill.
//!
//! The library's large allocations return errors. This catches all others, such as those of its dependencies.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::{Cell, UnsafeCell},
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, Thread},
    time::Duration,
};

use spargo::{
    Error,
    internal::{allocation_may_fail, headroom, is_in_cgroup, share_heap_if_limited, shortage},
};

/// Threads that may hold a lock get small allocations from the first half of this, and the watcher has all of it.
const RESERVE_BYTES: usize = 2 << 20;
const SMALL_BYTES: usize = 1 << 12;

/// No process touches more new memory in a second.
const BYTES_PER_SECOND: f64 = 50e9;

/// Within a cgroup, the command ends when less than this is left.
const LEAST_BYTES: usize = 4 << 20;

/// Memory for the time between a failure and the end. It is handed out once, and so is all zeros.
struct Reserve(UnsafeCell<[u8; RESERVE_BYTES]>);

// SAFETY: each byte goes to one allocation, by the atomic `RESERVE_USED`.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve(UnsafeCell::new([0; RESERVE_BYTES]));
static RESERVE_USED: AtomicUsize = AtomicUsize::new(0);

/// The size of the first allocation that failed, and the thread that reports it.
static NEEDED: AtomicUsize = AtomicUsize::new(0);
static WATCHER: OnceLock<Thread> = OnceLock::new();

thread_local! {
    static IS_WATCHER: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator. While a command runs, an allocation that must not fail and does ends it with an error.
pub struct Allocator;

fn is_reserved(start: *mut u8) -> bool {
    start.addr().wrapping_sub(RESERVE.0.get().addr()) < RESERVE_BYTES
}

/// What to return in place of a null pointer. It may never return.
#[cold]
fn rescue(layout: Layout) -> *mut u8 {
    let Some(watcher) = WATCHER.get().filter(|_| !allocation_may_fail()) else { return ptr::null_mut() };
    _ = NEEDED.compare_exchange(0, layout.size(), Relaxed, Relaxed);
    watcher.unpark();
    let bytes = layout.size() + layout.align();
    let end =
        if IS_WATCHER.get() { RESERVE_BYTES } else { usize::from(bytes <= SMALL_BYTES) * RESERVE_BYTES / 2 };
    let Ok(offset) =
        RESERVE_USED.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&used| used <= end))
    else {
        loop {
            thread::sleep(Duration::MAX);
        }
    };
    let start = RESERVE.0.get().cast::<u8>().wrapping_add(offset);
    start.wrapping_add(start.align_offset(layout.align()))
}

// SAFETY: a block comes from the system's allocator and goes back to it, or is a part of the reserve that no other has.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contracts are the same.
        let start = unsafe { System.alloc(layout) };
        if start.is_null() { rescue(layout) } else { start }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contracts are the same.
        let start = unsafe { System.alloc_zeroed(layout) };
        if start.is_null() { rescue(layout) } else { start }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        if !is_reserved(start) {
            // SAFETY: the block is the system's.
            unsafe { System.dealloc(start, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the system gets only its own blocks. The caller vouches for the new layout, and both blocks hold the bytes copied.
        unsafe {
            let mut new = if is_reserved(old) { ptr::null_mut() } else { System.realloc(old, layout, size) };
            if new.is_null() {
                new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !new.is_null() {
                    new.copy_from_nonoverlapping(old, size.min(layout.size()));
                    self.dealloc(old, layout);
                }
            }
            new
        }
    }
}

/// Starts the thread that calls `end` when memory has run out.
pub fn watch(end: impl FnOnce(Error) + Send + 'static) -> std::io::Result<()> {
    share_heap_if_limited();
    let wait = move || {
        IS_WATCHER.set(true);
        while NEEDED.load(Relaxed) == 0 {
            // A cgroup refuses no allocation, so it is looked at before what is left can be used up.
            match is_in_cgroup().then(|| headroom().0) {
                Some(..LEAST_BYTES) => NEEDED.store(LEAST_BYTES, Relaxed),
                Some(left) => thread::park_timeout(Duration::from_secs_f64(left as f64 / BYTES_PER_SECOND)),
                None => thread::park(),
            }
        }
        end(shortage(NEEDED.load(Relaxed)));
    };
    let watcher = thread::Builder::new().stack_size(1 << 18).spawn(wait)?;
    Ok(_ = WATCHER.set(watcher.thread().clone()))
}
