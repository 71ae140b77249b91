//! Words in the host's memory that a kernel can set. Reading one takes no copy, which would cost some ten microseconds.

use std::{
    ptr, slice,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use super::sys;

use super::{Address, Context, Gpu, driver, lock};
use crate::Result;

const PAGE_BYTES: usize = 4096;

/// The words that are not in use.
#[derive(Default)]
pub(super) struct Flags(Mutex<Vec<&'static AtomicU32>>);

impl Flags {
    pub fn take(&self, context: Context) -> Result<&'static AtomicU32> {
        let mut spare = lock(&self.0)?;
        loop {
            if let Some(word) = spare.pop() {
                word.store(0, Relaxed);
                return Ok(word);
            }
            let mut page = ptr::null_mut::<std::ffi::c_void>();
            // SAFETY: the driver returns a page that is mapped on both sides, which is zeroed here and never freed.
            unsafe {
                driver!(context, cuMemHostAlloc(&mut page, PAGE_BYTES, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
                page.write_bytes(0, PAGE_BYTES);
                spare.extend(slice::from_raw_parts(page.cast::<AtomicU32>(), PAGE_BYTES / size_of::<u32>()));
            }
        }
    }
}

/// A word that starts as 0.
pub(crate) struct Flag {
    gpu: &'static Gpu,
    word: &'static AtomicU32,
}

impl Gpu {
    pub fn flag(&'static self) -> Result<Flag> {
        Ok(Flag { gpu: self, word: self.flags.take(self.context)? })
    }
}

impl Flag {
    pub fn address(&self) -> Address {
        Address::from_ptr(self.word.as_ptr())
    }

    /// Waits for the queued work. Only then is the word safe to reuse, so one that is dropped instead is lost.
    pub fn was_set(self) -> Result<bool> {
        self.gpu.synchronize()?;
        let was_set = self.word.load(Relaxed) != 0;
        lock(&self.gpu.flags.0)?.push(self.word);
        Ok(was_set)
    }
}
