//! The GPU peer of the sparse kernels.

use std::{mem::MaybeUninit, ptr::null_mut, sync::Arc};

use anyhow::{Context, Result, ensure};
use cudarc::{cusparse::sys::*, driver::CudaContext};
use spargo::{Device, Vector};

/// Calls cuSPARSE.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: every descriptor is alive, and every array is on the GPU with the size that its descriptor gives.
        let status = unsafe { $function($($argument),*) };
        ensure!(status == cusparseStatus_t::CUSPARSE_STATUS_SUCCESS, "{} returned {status:?}", stringify!($function));
    }};
}

/// Calls a function that returns an object through its first argument. The process is short, so none is destroyed.
macro_rules! create {
    ($function:ident($($argument:expr),*)) => {{
        let mut object = MaybeUninit::uninit();
        call!($function(object.as_mut_ptr() $(, $argument)*));
        // SAFETY: the call succeeded.
        unsafe { object.assume_init() }
    }};
}

pub mod graph;
pub mod ilu;

fn raw<T: spargo::Element, U>(vector: &Vector<T>) -> *mut U {
    vector.as_ptr().cast_mut().cast()
}

fn scratch(bytes: usize, device: &Device) -> Result<Vector<'static, u64>> {
    Ok(Vector::zeros(bytes / 8 + 1, device)?)
}

/// A handle that works on the device's stream, for as long as the context is kept.
fn open(device: &Device) -> Result<(Arc<CudaContext>, cusparseHandle_t)> {
    // SAFETY: this only loads the library.
    ensure!(unsafe { is_culib_present() }, "cuSPARSE was not found; add its folder to LD_LIBRARY_PATH");
    let context = CudaContext::new(device.cuda_ordinal().context("cuSPARSE needs a GPU")?)?;
    let handle = create!(cusparseCreate());
    call!(cusparseSetStream(handle, device.raw_stream().unwrap_or(null_mut()).cast()));
    Ok((context, handle))
}
