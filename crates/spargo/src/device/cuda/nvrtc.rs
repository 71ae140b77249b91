//! NVRTC, called through the very library that was found. By its bare name, the system would prefer a toolkit's.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    ptr,
    sync::{Mutex, PoisonError},
};

use libloading::Library;

use super::{compile::Target, libraries};
use crate::{Error, Result};

type Raw = *mut c_void;

/// Calls an NVRTC function, whose parameters have the types of the arguments, and gives its status.
macro_rules! nvrtc {
    ($library:expr, $name:expr, $($argument:expr => $Type:ty),+) => {{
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

/// The compute capabilities that NVRTC can compile for, as in `sm_90`.
pub(super) fn known_chips() -> Result<Vec<u32>> {
    let (library, mut count) = (libraries::load_nvrtc()?, 0);
    // SAFETY: the types are the documented ones, and the list has the size that NVRTC gave.
    keeping_locale(|| unsafe {
        nvrtc!(library, "nvrtcGetNumSupportedArchs", &mut count => &mut i32);
        let mut chips = vec![0; count as usize];
        nvrtc!(library, "nvrtcGetSupportedArchs", chips.as_mut_ptr() => *mut u32);
        Ok(chips)
    })
}

/// Runs `work`, and restores the process's locale if that has changed.
///
/// NVRTC before 12.6.2 sets it to "C", after which Python, for one, reads text as ASCII.
pub(super) fn keeping_locale<R>(work: impl FnOnce() -> R) -> R {
    // Otherwise one thread could save the locale that another's NVRTC has just set.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: a null locale only asks, and the answer is copied at once.
    let current = || unsafe {
        libc::setlocale(libc::LC_ALL, ptr::null()).as_ref().map(|name| CStr::from_ptr(name).to_owned())
    };
    let (before, result) = (current(), work());
    if let Some(before) = before.filter(|before| Some(before) != current().as_ref()) {
        // SAFETY: the name is one that `setlocale` gave.
        unsafe { libc::setlocale(libc::LC_ALL, before.as_ptr()) };
    }
    result
}

/// The code of a source, as the driver loads it.
pub(super) fn compile(name: &str, source: &str, target: Target) -> Result<Vec<u8>> {
    let compile = || compile_with(name, source, target);
    if version(libraries::load_nvrtc()?)? <= (12, 6) { keeping_locale(compile) } else { compile() }
}

fn compile_with(name: &str, source: &str, target: Target) -> Result<Vec<u8>> {
    let (get_size, get_code) = match target {
        Target::MachineCode(_) => ("nvrtcGetCUBINSize", "nvrtcGetCUBIN"),
        Target::Ptx(_) => ("nvrtcGetPTXSize", "nvrtcGetPTX"),
    };
    let options = target.options();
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
        nvrtc!(library, get_size, program => Raw, &mut size => &mut usize);
        let mut code = vec![0; size];
        let is_whole = status == 0
            && size > 0
            && nvrtc!(library, get_code, program => Raw, code.as_mut_ptr() => *mut u8) == 0;
        let outcome = if is_whole {
            Ok(code)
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
