//! The driver's functions, called through the library that [`libraries`] has found. The types are cudarc's.
//!
//! cudarc's own loader tries `libcuda.so` first, which in a toolkit is a stub that can only fail.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::{
    ffi::{c_char, c_void},
    sync::OnceLock,
};

pub(super) use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUevent_flags,
    CUfunction, CUfunction_attribute, CUmemAllocationType, CUmemLocationType, CUmemPool_attribute,
    CUmemPoolProps, CUmemoryPool, CUmemorytype, CUmodule, CUpointer_attribute, CUresult, CUstream,
    CUstream_flags,
};

use super::libraries;

/// Declares functions of the driver. Each is looked up on its first call, and fails if the driver lacks it.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $Type:ty),*);)+) => {$(
        pub(super) unsafe fn $name($($parameter: $Type),*) -> CUresult {
            type Function = unsafe extern "C" fn($($Type),*) -> CUresult;
            static FUNCTION: OnceLock<Option<Function>> = OnceLock::new();
            // SAFETY: the type is the documented one, and the library is never unloaded.
            let find = || Some(*unsafe { libraries::driver_file()?.get::<Function>(stringify!($name)) }.ok()?);
            match FUNCTION.get() {
                // SAFETY: the caller's arguments are as the driver's manual asks.
                Some(Some(function)) => unsafe { function($($parameter),*) },
                Some(None) => CUresult::CUDA_ERROR_NOT_FOUND,
                None if libraries::was_forked() => CUresult::CUDA_ERROR_NOT_INITIALIZED,
                None => {
                    FUNCTION.get_or_init(find);
                    // SAFETY: the arguments are the caller's.
                    unsafe { $name($($parameter),*) }
                }
            }
        }
    )+};
}

functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);

    cuDeviceGetCount(count: *mut i32);
    cuDeviceGet(device: *mut CUdevice, ordinal: i32);
    cuDeviceGetName(name: *mut c_char, len: i32, device: CUdevice);
    cuDeviceGetAttribute(value: *mut i32, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);

    cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    cuEventCreate(event: *mut CUevent, flags: u32);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuEventDestroy_v2(event: CUevent);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const CUmemPoolProps);
    cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: CUmemPool_attribute, value: *mut c_void);
    cuMemAllocFromPoolAsync(address: *mut CUdeviceptr, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: u32);
    cuPointerGetAttributes(count: u32, attributes: *mut CUpointer_attribute, answers: *mut *mut c_void, address: CUdeviceptr);
    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemsetD8Async(to: CUdeviceptr, byte: u8, bytes: usize, stream: CUstream);

    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut i32, function: CUfunction, threads: i32, shared_bytes: usize);
    cuLaunchKernel(
        function: CUfunction, blocks_x: u32, blocks_y: u32, blocks_z: u32, threads_x: u32, threads_y: u32, threads_z: u32,
        shared_bytes: u32, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuLaunchCooperativeKernel(
        function: CUfunction, blocks_x: u32, blocks_y: u32, blocks_z: u32, threads_x: u32, threads_y: u32, threads_z: u32,
        shared_bytes: u32, stream: CUstream, arguments: *mut *mut c_void
    );
}
