//! NVRTC, called through the very library that was found. By its bare name, the system would prefer a toolkit's.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    ptr,
};

use libloading::Library;

use super::libraries;
use crate::{Error, Result};

type Raw = *mut c_void;

/// Calls an NVRTC function, whose parameters have the types of the arguments, and gives its status.
macro_rules! nvrtc {
    ($library:expr, $name:literal, $($argument:expr => $Type:ty),+) => {{
        let function = $library.get::<unsafe extern "C" fn($($Type),+) -> i32>($name);
        function.map_err(|_| Error::DeviceUnavailable(format!("NVRTC lacks {}; update it", $name)))?($($argument),+)
    }};
}

/// The major and the minor version.
pub(super) fn version(library: &Library) -> Result<(i32, i32)> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the types are the documented ones.
    unsafe { nvrtc!(library, "nvrtcVersion", &mut major => &mut i32, &mut minor => &mut i32) };
    Ok((major, minor))
}

/// The machine code of a source.
pub(super) fn compile(name: &str, source: &str, options: &[CString]) -> Result<Vec<u8>> {
    let [name, source] = [name, source].map(|text| CString::new(text).expect("sources hold no NUL"));
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (library, mut program, mut size) = (libraries::load_nvrtc()?, ptr::null_mut(), 0);
    // SAFETY: the types are the documented ones, the strings outlive the program, and each buffer has the size that NVRTC gave.
    unsafe {
        nvrtc!(
            library, "nvrtcCreateProgram", &mut program => &mut Raw, source.as_ptr() => *const c_char,
            name.as_ptr() => *const c_char, 0 => i32, ptr::null_mut() => Raw, ptr::null_mut() => Raw
        );
        let status = nvrtc!(
            library, "nvrtcCompileProgram", program => Raw, options.len() as i32 => i32, options.as_ptr() => *const *const c_char
        );
        nvrtc!(library, "nvrtcGetCUBINSize", program => Raw, &mut size => &mut usize);
        let mut cubin = vec![0; size];
        let is_whole = status == 0
            && size > 0
            && nvrtc!(library, "nvrtcGetCUBIN", program => Raw, cubin.as_mut_ptr() => *mut u8) == 0;
        let outcome = if is_whole {
            Ok(cubin)
        } else {
            nvrtc!(library, "nvrtcGetProgramLogSize", program => Raw, &mut size => &mut usize);
            let mut log = vec![0; size + 1];
            nvrtc!(library, "nvrtcGetProgramLog", program => Raw, log.as_mut_ptr() => *mut c_char);
            let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
            Err(Error::DeviceFault(format!("NVRTC could not compile {name:?} (status {status}): {log}")))
        };
        nvrtc!(library, "nvrtcDestroyProgram", &mut program => &mut Raw);
        outcome
    }
}
