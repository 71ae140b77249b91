//! The floating-point environment within a call.
//!
//! Simulators are often built to trap on invalid operations, or to flush small numbers to zero. The library computes with NaNs and infinities on
//! purpose, and its bits must not depend on its caller. Threads that start within a call inherit the default environment too.

use std::{ffi::c_int, ptr};

/// Room for a `fenv_t`, which has 32 bytes on x86-64 and fewer on other processors.
#[repr(C)]
struct Environment([u64; 8]);

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// Keeps the caller's environment, with its flags, and puts it back when dropped.
pub(crate) struct DefaultEnvironment(Environment);

impl DefaultEnvironment {
    pub fn enter() -> Self {
        /// As glibc and musl define it.
        const FE_DFL_ENV: *const Environment = ptr::without_provenance(usize::MAX);
        let mut callers = Environment([0; 8]);
        if cfg!(target_os = "linux") {
            // SAFETY: there is room for the environment, and the C library takes that address for its default one.
            unsafe {
                fegetenv(&mut callers);
                fesetenv(FE_DFL_ENV);
            }
        }
        Self(callers)
    }
}

impl Drop for DefaultEnvironment {
    fn drop(&mut self) {
        if cfg!(target_os = "linux") {
            // SAFETY: `fegetenv` has written this environment.
            unsafe { fesetenv(&self.0) };
        }
    }
}
