//! An allocator that counts, and can refuse.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ptr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

static HELD: AtomicUsize = AtomicUsize::new(0);
static CAP: AtomicUsize = AtomicUsize::new(usize::MAX);

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

pub fn held() -> usize {
    HELD.load(Relaxed)
}

/// Past the cap, an allocation that cannot return an error ends the process.
pub fn capped<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    CAP.store(held() + bytes, Relaxed);
    let result = work();
    CAP.store(usize::MAX, Relaxed);
    result
}

/// Lets a panic's report have the memory it needs.
pub fn lift_cap_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        CAP.store(usize::MAX, Relaxed);
        report(panic);
    }));
}

fn admit(layout: Layout, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let start = if held() + layout.size() <= CAP.load(Relaxed) { allocate() } else { ptr::null_mut() };
    HELD.fetch_add(if start.is_null() { 0 } else { layout.size() }, Relaxed);
    start
}

// SAFETY: each call is passed on to the system's allocator, or fails.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contracts are the same.
        admit(layout, || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contracts are the same.
        admit(layout, || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the contracts are the same.
        unsafe { System.dealloc(start, layout) }
    }
}
