//! Allocation on a GPU, and copies to and from it.

use std::{
    mem, ptr, slice,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::sys::{self, CUdeviceptr, CUresult};
use rayon::prelude::*;

use super::{Context, Gpu, Handle, check, driver, stream::Event};
use crate::{Error, MemoryUsage, Result};

/// Freed memory is kept for reuse while the pool is within this share of the GPU's.
const KEPT_SHARE: usize = 8;

/// Large transfers go through two pinned buffers of this size, which the GPU reaches several times
/// faster than pageable memory. The host copies one while the other is under way.
const STAGE_BYTES: usize = 8 << 20;

/// A smaller transfer is done before the other threads would wake to help.
const LEAST_STAGED_BYTES: usize = 2 << 20;

type Stages = Vec<&'static mut [u8]>;

pub(super) struct Pool {
    /// `None` on a GPU that cannot allocate in stream order.
    raw: Option<Handle<sys::CUmemoryPool>>,
    held: AtomicUsize,
    peak: AtomicUsize,
    stages: Mutex<Stages>,
}

impl Pool {
    pub fn new(context: Context, ordinal: usize, stream_ordered: bool) -> Result<Self> {
        // SAFETY: zero is a valid value of each property, and the pointers are to locals.
        let create = || unsafe {
            let mut properties: sys::CUmemPoolProps = mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = ordinal as i32;
            let (mut pool, mut total) = (ptr::null_mut(), 0);
            driver!(context, cuMemPoolCreate(&mut pool, &properties))?;
            driver!(context, cuMemGetInfo_v2(&mut 0, &mut total))?;
            let (threshold, mut kept) =
                (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, total / KEPT_SHARE);
            driver!(context, cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))
                .map(|()| Handle(pool))
        };
        let raw = stream_ordered.then(create).transpose()?;
        Ok(Self { raw, held: 0.into(), peak: 0.into(), stages: Mutex::default() })
    }
}

/// Bytes on a GPU. Dropping them frees them once the work queued so far is done.
pub(crate) struct Allocation {
    gpu: &'static Gpu,
    address: CUdeviceptr,
    bytes: usize,
}

impl Allocation {
    pub fn start(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Self { gpu, address, bytes } = *self;
        gpu.memory.held.fetch_sub(bytes, Relaxed);
        // SAFETY: the address came from the matching allocator, and is freed once.
        gpu.context.enter(|| unsafe {
            match gpu.memory.raw {
                Some(_) => sys::cuMemFreeAsync(address, gpu.stream()),
                None => sys::cuMemFree_v2(address),
            }
        });
    }
}

impl Gpu {
    pub(in crate::device) fn allocate(&'static self, bytes: usize) -> Result<Allocation> {
        let (mut address, bytes) = (0, bytes.max(1));
        // SAFETY: the pool and the stream are alive, and the pointer is to a local.
        let status = self.context.enter(|| unsafe {
            match self.memory.raw {
                _ if bytes > 1 << 46 => CUresult::CUDA_ERROR_OUT_OF_MEMORY,
                Some(pool) => sys::cuMemAllocFromPoolAsync(&mut address, bytes, pool.0, self.stream()),
                None => sys::cuMemAlloc_v2(&mut address, bytes),
            }
        });
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let (device, available) = (format!("cuda:{}", self.ordinal), self.memory_usage()?.free);
            return Err(Error::OutOfMemory { device, needed: bytes, available, limit: None });
        }
        check(status, "cuMemAlloc")?;
        self.memory.peak.fetch_max(self.memory.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Ok(Allocation { gpu: self, address, bytes })
    }

    pub fn memory_usage(&self) -> Result<MemoryUsage> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { driver!(self.context, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(MemoryUsage {
            total,
            free,
            held: self.memory.held.load(Relaxed),
            peak: self.memory.peak.load(Relaxed),
        })
    }

    pub(in crate::device) fn reset_peak(&self) {
        self.memory.peak.store(self.memory.held.load(Relaxed), Relaxed);
    }

    /// # Safety
    /// `to` points to `bytes` writable bytes on this GPU.
    pub(in crate::device) unsafe fn fill(&self, to: *mut u8, byte: u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: by the contract.
        unsafe { driver!(self.context, cuMemsetD8Async(to as CUdeviceptr, byte, bytes, self.stream())) }
    }

    /// Queues a copy. With unified addresses, the driver knows which side each pointer is on.
    ///
    /// # Safety
    /// Both point to `bytes` bytes, here or on the host, which stay until the copy is done.
    pub(in crate::device) unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: by the contract.
        unsafe {
            driver!(self.context, cuMemcpyAsync(to as CUdeviceptr, from as CUdeviceptr, bytes, self.stream()))
        }
    }

    /// # Safety
    /// `from` points to `to.len()` bytes on this GPU.
    pub(in crate::device) unsafe fn download(&self, to: &mut [u8], from: *const u8) -> Result<()> {
        let Some(mut stages) = self.stages(to.len()) else {
            // SAFETY: by the contract, and `to` is borrowed until the copy is done.
            return unsafe { self.copy(to.as_mut_ptr(), from, to.len()) }.and(self.synchronize());
        };
        let bytes = to.len();
        let fetch = |stage: &mut [u8], k: usize| {
            let len = bytes.saturating_sub(k * STAGE_BYTES).min(STAGE_BYTES);
            // SAFETY: the piece lies within `from`, and the stage is not read before the mark is reached.
            unsafe { self.copy(stage.as_mut_ptr(), from.wrapping_add(k * STAGE_BYTES), len) }?;
            self.mark()
        };
        let done = fetch(stages[0], 0).and_then(|mut fetched| {
            to.chunks_mut(STAGE_BYTES).enumerate().try_for_each(|(k, piece)| {
                let next = fetch(stages[(k + 1) % 2], k + 1)?;
                mem::replace(&mut fetched, next).wait()?;
                copy_in_parallel(piece, &stages[k % 2][..piece.len()]);
                Ok(())
            })
        });
        done.and(self.synchronize())
    }

    /// # Safety
    /// `to` points to `from.len()` writable bytes on this GPU.
    pub(in crate::device) unsafe fn upload(&self, to: *mut u8, from: &[u8]) -> Result<()> {
        let Some(mut stages) = self.stages(from.len()) else {
            // SAFETY: by the contract, and `from` is borrowed until the copy is done.
            return unsafe { self.copy(to, from.as_ptr(), from.len()) }.and(self.synchronize());
        };
        let mut sent: [Option<Event>; 2] = [None, None];
        let queued = from.chunks(STAGE_BYTES).enumerate().try_for_each(|(k, piece)| {
            let (stage, sent) = (&mut stages[k % 2][..piece.len()], &mut sent[k % 2]);
            sent.as_ref().map_or(Ok(()), Event::wait)?;
            copy_in_parallel(stage, piece);
            // SAFETY: the piece lies within `to`, and the stage is not written again before `sent`.
            unsafe { self.copy(to.wrapping_add(k * STAGE_BYTES), stage.as_ptr(), piece.len()) }?;
            self.mark().map(|event| *sent = Some(event))
        });
        queued.and(self.synchronize())
    }

    /// The two pinned buffers, if so many bytes are worth it, they can be had, and no other transfer holds them.
    /// One may do so even on this thread, since rayon steals work while it waits.
    fn stages(&self, bytes: usize) -> Option<MutexGuard<'_, Stages>> {
        let mut stages = (bytes >= LEAST_STAGED_BYTES).then(|| self.memory.stages.try_lock().ok())??;
        while stages.len() < 2 {
            stages.push(self.pinned(STAGE_BYTES).ok()?);
        }
        Some(stages)
    }

    fn pinned(&self, bytes: usize) -> Result<&'static mut [u8]> {
        let mut start = ptr::null_mut();
        // SAFETY: the driver returns `bytes` bytes, which are zeroed here and never freed.
        unsafe {
            driver!(self.context, cuMemHostAlloc(&mut start, bytes, 0))?;
            start.cast::<u8>().write_bytes(0, bytes);
            Ok(slice::from_raw_parts_mut(start.cast(), bytes))
        }
    }
}

fn copy_in_parallel(to: &mut [u8], from: &[u8]) {
    const PIECE: usize = 1 << 18;
    to.par_chunks_mut(PIECE).zip(from.par_chunks(PIECE)).for_each(|(to, from)| to.copy_from_slice(from));
}
