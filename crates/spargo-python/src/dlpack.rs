//! The DLPack protocol: its C structures, and the capsules that carry them.

use std::{
    ffi::{CStr, c_void},
    ptr, slice,
};

use pyo3::{exceptions::PyBufferError, ffi, prelude::*};

use crate::dtype::DType;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED: i32 = 3;
const MANAGED: i32 = 13;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    dtype: DType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut c_void),
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut c_void),
    flags: u64,
    tensor: Tensor,
}

const LEGACY: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";

/// What a capsule says of its array.
pub struct Description {
    pub address: usize,
    pub gpu: Option<usize>,
    pub dtype: DType,
    pub shape: Vec<i64>,
    /// In elements. None stand for C's order.
    pub strides: Vec<i64>,
}

pub fn device(gpu: Option<usize>) -> (i32, i32) {
    gpu.map_or((CPU, 0), |ordinal| (CUDA, ordinal as i32))
}

/// The structure in a capsule of this name, which a consumer has not taken.
unsafe fn contents(capsule: *mut ffi::PyObject, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the caller has a live object, and the first call accepts any.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
    }
}

/// Reads a capsule. It keeps its array alive, and releases it when it is dropped itself.
pub fn describe(capsule: &Bound<PyAny>) -> PyResult<Description> {
    // SAFETY: a capsule with either name holds that structure, whose version comes first in every version.
    unsafe {
        let tensor = match (contents(capsule.as_ptr(), VERSIONED), contents(capsule.as_ptr(), LEGACY)) {
            (Some(managed), _) if *managed.cast::<u32>() == 1 => &(*managed.cast::<Versioned>()).tensor,
            (_, Some(managed)) => &(*managed.cast::<Legacy>()).tensor,
            _ => return Err(PyBufferError::new_err("the array gave no capsule of DLPack 0 or 1")),
        };
        let gpu = match tensor.device {
            [CPU | PINNED, _] => None,
            [CUDA | MANAGED, ordinal] => Some(ordinal as usize),
            _ => return Err(PyBufferError::new_err("the array is neither on the CPU nor on an NVIDIA GPU")),
        };
        let axes = |list: *const i64| {
            if list.is_null() {
                Vec::new()
            } else {
                slice::from_raw_parts(list, tensor.ndim as usize).to_vec()
            }
        };
        let address = if tensor.data.is_null() {
            0
        } else {
            tensor.data.expose_provenance() + tensor.byte_offset as usize
        };
        Ok(Description {
            address,
            gpu,
            dtype: tensor.dtype,
            shape: axes(tensor.shape),
            strides: axes(tensor.strides),
        })
    }
}

/// One allocation for either structure and for all that it points to.
#[repr(C)]
struct Export<Managed> {
    managed: Managed,
    _kept: (Description, Box<dyn Send>),
}

/// A capsule, which drops `owner` once its consumer is done.
pub fn export<'py>(
    py: Python<'py>,
    array: Description,
    owner: Box<dyn Send>,
    is_versioned: bool,
) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C" fn delete<Managed>(export: *mut c_void) {
        // SAFETY: the pointer is that of the box below, and the protocol calls this once.
        drop(unsafe { Box::from_raw(export.cast::<Export<Managed>>()) });
    }
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: a consumer renames the capsule, and then calls the deleter itself.
        unsafe {
            contents(capsule, VERSIONED).inspect(|&export| delete::<Versioned>(export));
            contents(capsule, LEGACY).inspect(|&export| delete::<Legacy>(export));
        }
    }
    let tensor = Tensor {
        data: if array.shape.contains(&0) {
            ptr::null_mut()
        } else {
            ptr::with_exposed_provenance_mut(array.address)
        },
        device: device(array.gpu).into(),
        ndim: array.shape.len() as i32,
        dtype: array.dtype,
        shape: array.shape.as_ptr(),
        strides: array.strides.as_ptr(),
        byte_offset: 0,
    };
    let (_kept, context) = ((array, owner), ptr::null_mut());
    let (export, name) = if is_versioned {
        let managed = Versioned { version: [1, 0], context, deleter: delete::<Versioned>, flags: 0, tensor };
        (Box::into_raw(Box::new(Export { managed, _kept })).cast(), VERSIONED)
    } else {
        let managed = Legacy { tensor, context, deleter: delete::<Legacy> };
        (Box::into_raw(Box::new(Export { managed, _kept })).cast(), LEGACY)
    };
    // SAFETY: the name is static, and the result is a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(export, name.as_ptr(), Some(delete_unless_taken)))
    }
}
