//! The CUDA stream of the calling thread.

use std::{
    cell::Cell,
    ffi::{c_char, c_void},
    ptr,
};

use spargo::{Device, Result};

use crate::{
    arguments::text,
    status::{guard, require, spargo_status},
};

/// A thread's stream on one GPU. On any other it has CUDA's legacy default stream, which is the null pointer.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    ordinal: Option<usize>,
    raw: *mut c_void,
}

thread_local! {
    static STREAM: Cell<Stream> = const { Cell::new(Stream { ordinal: None, raw: ptr::null_mut() }) };
}

impl Stream {
    pub fn of_caller() -> Self {
        STREAM.get()
    }

    /// Runs `work` with what it queues for `device` on this stream.
    pub fn enter<R>(self, device: &Device, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let raw = if self.ordinal == device.cuda_ordinal() { self.raw } else { ptr::null_mut() };
        // SAFETY: the caller of `spargo_set_stream` vouches for the stream, and a handle stays locked until its work returns.
        unsafe { device.on_stream(raw, work) }
    }
}

/// Has this thread's later calls queue their work for the GPU `device`, which is "cuda" or "cuda:N", on `stream`. That
/// is a cudaStream_t or a CUstream of the GPU's primary context, or NULL for the legacy default stream.
/// A thread has one such stream. Set another, or NULL, before you destroy it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_set_stream(device: *const c_char, stream: *mut c_void) -> spargo_status {
    guard(|| {
        let ordinal = text(device, "device")?.parse::<Device>()?.cuda_ordinal();
        require!(ordinal.is_some(), "only a GPU has streams, so the device must be cuda or cuda:N");
        STREAM.set(Stream { ordinal, raw: stream });
        Ok(())
    })
}
