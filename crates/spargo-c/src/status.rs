//! Errors on their way out: a code, and a message for the calling thread.

use std::{
    any::Any,
    cell::Cell,
    ffi::c_char,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use spargo::{Error, Result};

use crate::{arguments::fixed_text, floating_point::DefaultEnvironment, progress};

/// What a function returns.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum spargo_status {
    /// Success.
    SPARGO_OK = 0,
    /// A NULL, a wrong handle, an index out of range, an unknown option, or a size past a limit.
    SPARGO_INVALID_ARGUMENT = 1,
    /// An array holds a NaN or an infinity.
    SPARGO_NOT_FINITE = 2,
    /// A refactorization got a matrix with an entry outside the first one's pattern.
    SPARGO_PATTERN_CHANGED = 3,
    /// The method needs a symmetric or Hermitian matrix.
    SPARGO_NOT_SYMMETRIC = 4,
    /// A Cholesky factorization has failed.
    SPARGO_NOT_POSITIVE_DEFINITE = 5,
    /// The matrix, or a pivot of an incomplete factor, is singular to working precision.
    SPARGO_SINGULAR = 6,
    /// A factor overflows, or multigrid does not suit the matrix.
    SPARGO_FACTORIZATION_FAILED = 7,
    /// A solve has found no answer that it can vouch for.
    SPARGO_NOT_CONVERGED = 8,
    /// The work does not fit in the memory of the host or of the GPU.
    SPARGO_OUT_OF_MEMORY = 9,
    /// The GPU, its driver or NVRTC is missing.
    SPARGO_DEVICE_UNAVAILABLE = 10,
    /// The driver or a kernel has reported a fault.
    SPARGO_DEVICE_FAULT = 11,
    /// A file cannot be read or written, or is not of the right format.
    SPARGO_FILE_ERROR = 12,
    /// The progress callback has asked to stop.
    SPARGO_CANCELLED = 13,
    /// A bug in spargo. The handle is of no further use. Other MPI ranks do not learn of this error, so abort their
    /// job.
    SPARGO_INTERNAL_ERROR = 14,
}

use spargo_status::*;

const MESSAGE_BYTES: usize = 2048;

// Neither has a destructor, so both still exist when a program calls spargo while it exits.
thread_local! {
    static MESSAGE: Cell<[c_char; MESSAGE_BYTES]> = const { Cell::new([0; MESSAGE_BYTES]) };
    static ROW: Cell<i64> = const { Cell::new(-1) };
}

/// The message of this thread's last error, in UTF-8, or "" if it has had none. The string is spargo's, and lasts
/// until the thread's next error.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_last_error() -> *const c_char {
    MESSAGE.with(|message| message.as_ptr().cast())
}

/// The row that this thread's last error blames, such as that of a failed pivot, or -1 if it blames none.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_last_error_row() -> i64 {
    ROW.get()
}

/// The library's version, such as "0.2.0". The string is spargo's, and never changes.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs the body of a C function, and lets neither an error nor a panic out of it.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> spargo_status {
    // Rust's own hook would print a panic.
    static SILENCED: Once = Once::new();
    SILENCED.call_once(|| panic::set_hook(Box::new(|_| {})));

    let _environment = DefaultEnvironment::enter();
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| progress::refuse_nested_call().and_then(|()| body())));
    let (status, message, row) = match outcome {
        Ok(Ok(())) => return SPARGO_OK,
        Ok(Err(error)) => (kind_of(&error), error.to_string(), error.row()),
        Err(panic) => (SPARGO_INTERNAL_ERROR, format!("internal error: {}", words_of(&*panic)), None),
    };
    MESSAGE.set(fixed_text(&message));
    ROW.set(row.map_or(-1, |row| row as i64));
    status
}

fn words_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref().copied()).unwrap_or("its cause is not known")
}

fn kind_of(error: &Error) -> spargo_status {
    match error.without_rank() {
        Error::NotFinite { .. } => SPARGO_NOT_FINITE,
        Error::PatternChanged { .. } => SPARGO_PATTERN_CHANGED,
        Error::NotHermitian { .. } => SPARGO_NOT_SYMMETRIC,
        Error::NotPositiveDefinite { .. } => SPARGO_NOT_POSITIVE_DEFINITE,
        Error::SingularPivot { .. }
        | Error::Singular { .. }
        | Error::StructurallySingular { .. }
        | Error::Undetermined { .. } => SPARGO_SINGULAR,
        Error::FactorOverflow { .. } | Error::UnsuitedToMultigrid { .. } => SPARGO_FACTORIZATION_FAILED,
        Error::NotConverged { .. } => SPARGO_NOT_CONVERGED,
        Error::OutOfMemory { .. } => SPARGO_OUT_OF_MEMORY,
        Error::DeviceUnavailable(_) => SPARGO_DEVICE_UNAVAILABLE,
        Error::DeviceFault(_) => SPARGO_DEVICE_FAULT,
        Error::Format { .. } | Error::Io { .. } => SPARGO_FILE_ERROR,
        Error::Cancelled => SPARGO_CANCELLED,
        _ => SPARGO_INVALID_ARGUMENT,
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => { spargo::Error::Invalid(format!($($message)+)) };
}

/// Returns such an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::status::invalid!($($message)+));
        }
    };
}
pub(crate) use {invalid, require};
