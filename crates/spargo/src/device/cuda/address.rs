//! Which device an address belongs to.

use std::ffi::c_void;

use super::sys::{self, CUdeviceptr, CUmemorytype, CUpointer_attribute, CUresult};

/// The GPU that has this address in its own or in managed memory. It starts no CUDA: until the process has, every address is the host's.
pub(in crate::device) fn ordinal_of(address: *const c_void) -> Option<usize> {
    let (mut memory_type, mut ordinal) = (0u32, 0i32);
    let mut wanted = [
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    ];
    let mut answers = [(&raw mut memory_type).cast(), (&raw mut ordinal).cast()];
    // SAFETY: each answer is a local of its attribute's type, and the driver does not follow the address.
    let status = unsafe {
        sys::cuPointerGetAttributes(2, wanted.as_mut_ptr(), answers.as_mut_ptr(), address as CUdeviceptr)
    };
    let is_on_gpu =
        status == CUresult::CUDA_SUCCESS && memory_type == CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
    is_on_gpu.then_some(ordinal as usize)
}
