//! A stand-in for the driver and for NVRTC, which `python/tests/test_cuda.py` builds. Its memory is the host's, and no kernel runs.
//!
//! | variable | is |
//! |---|---|
//! | `MOCK_CHIPS` | each GPU's compute capability, as in `90,75` |
//! | `MOCK_BUSY` | the GPUs on which no context can be opened |
//! | `MOCK_NVRTC_CHIPS` | those that NVRTC knows |
//! | `MOCK_LOG` | the file that gets a line for each context, compilation and loaded module |

#![allow(non_snake_case, missing_docs, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

use std::{
    env,
    ffi::{CStr, CString, c_char},
    fs::OpenOptions,
    io::Write,
};

const MEMORY: usize = 16 << 30;

// From the headers of CUDA and of glibc.
const DEVICE_UNAVAILABLE: i32 = 46;
const MULTIPROCESSOR_COUNT: i32 = 16;
const CAPABILITY_MAJOR: i32 = 75;
const CAPABILITY_MINOR: i32 = 76;
const LC_ALL: i32 = 6;

unsafe extern "C" {
    fn calloc(count: usize, size: usize) -> *mut u8;
    fn setlocale(category: i32, locale: *const c_char) -> *const c_char;
}

fn listed(variable: &str) -> Vec<i32> {
    env::var(variable).unwrap_or_default().split(',').filter_map(|number| number.parse().ok()).collect()
}

fn log(line: &str) {
    let mut file = OpenOptions::new().append(true).create(true).open(env::var("MOCK_LOG").unwrap()).unwrap();
    // In one write, so that the lines of several processes do not mix.
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Defines functions that succeed after their statements.
macro_rules! succeeding {
    ($($name:ident($($parameter:ident: $Type:ty),*) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($parameter: $Type),*) -> i32 {
            unsafe { $body };
            0
        }
    )+};
}

succeeding! {
    cuInit() {}
    cuDriverGetVersion(version: *mut i32) { *version = 13_000 }
    cuGetErrorString(_error: i32, text: *mut *const c_char) { *text = c"the device is busy".as_ptr() }
    cuDeviceGetCount(count: *mut i32) { *count = listed("MOCK_CHIPS").len() as i32 }
    cuDeviceGet(device: *mut i32, ordinal: i32) { *device = ordinal }
    cuDeviceGetName(name: *mut c_char) { name.copy_from(c"Mock".as_ptr(), 5) }
    cuDeviceTotalMem_v2(bytes: *mut usize) { *bytes = MEMORY }
    cuDeviceGetAttribute(value: *mut i32, attribute: i32, device: i32) {
        *value = match attribute {
            MULTIPROCESSOR_COUNT => 132,
            CAPABILITY_MAJOR => listed("MOCK_CHIPS")[device as usize] / 10,
            CAPABILITY_MINOR => listed("MOCK_CHIPS")[device as usize] % 10,
            _ => 0,
        }
    }
    cuCtxPushCurrent_v2() {}
    cuCtxPopCurrent_v2() {}
    cuStreamCreateWithPriority() {}
    cuStreamSynchronize() {}
    cuStreamWaitEvent() {}
    cuEventCreate() {}
    cuEventRecord() {}
    cuEventDestroy_v2() {}

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize) { (*free, *total) = (MEMORY, MEMORY) }
    cuMemAlloc_v2(start: *mut *mut u8, bytes: usize) { *start = calloc(bytes, 1) }
    cuMemHostAlloc(start: *mut *mut u8, bytes: usize) { *start = calloc(bytes, 1) }
    cuMemFree_v2() {}
    cuMemcpyAsync(to: *mut u8, from: *const u8, bytes: usize) { to.copy_from(from, bytes) }
    cuMemsetD8Async(to: *mut u8, byte: u8, bytes: usize) { to.write_bytes(byte, bytes) }

    cuModuleLoadData(_module: usize, image: *const c_char) { log(&format!("load {}", CStr::from_ptr(image).to_string_lossy())) }
    cuModuleGetFunction() {}
    cuFuncSetAttribute() {}
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut i32) { *blocks = 1 }
    cuLaunchKernel() {}
    cuLaunchCooperativeKernel() {}

    nvrtcVersion(major: *mut i32, minor: *mut i32) { (*major, *minor) = (12, 4) }
    nvrtcGetNumSupportedArchs(count: *mut i32) { *count = listed("MOCK_NVRTC_CHIPS").len() as i32 }
    nvrtcGetSupportedArchs(chips: *mut i32) {
        listed("MOCK_NVRTC_CHIPS").into_iter().enumerate().for_each(|(k, chip)| *chips.add(k) = chip)
    }
    nvrtcCreateProgram(program: *mut *mut String) { *program = Box::into_raw(Box::default()) }
    nvrtcDestroyProgram(program: *mut *mut String) { drop(Box::from_raw(*program)) }
    // The program keeps its architecture. As NVRTC 12.4 does, this resets the locale.
    nvrtcCompileProgram(program: *mut String, _count: i32, options: *const *const c_char) {
        *program = CStr::from_ptr(*options).to_string_lossy().replace("--gpu-architecture=", "");
        setlocale(LC_ALL, c"C".as_ptr());
        log("compile")
    }
    nvrtcGetCUBINSize(program: &String, size: *mut usize) { *size = code("cubin", program).len() }
    nvrtcGetPTXSize(program: &String, size: *mut usize) { *size = code("ptx", program).len() }
    nvrtcGetCUBIN(program: &String, to: *mut u8) { to.copy_from(code("cubin", program).as_ptr(), code("cubin", program).len()) }
    nvrtcGetPTX(program: &String, to: *mut u8) { to.copy_from(code("ptx", program).as_ptr(), code("ptx", program).len()) }
}

fn code(kind: &str, architecture: &str) -> Vec<u8> {
    CString::new(format!("{kind} {architecture}")).unwrap().into_bytes_with_nul()
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(_context: usize, device: i32) -> i32 {
    log(&format!("context {device}"));
    if listed("MOCK_BUSY").contains(&device) { DEVICE_UNAVAILABLE } else { 0 }
}
