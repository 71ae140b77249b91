//! The library's errors as Python's exceptions.

use pyo3::{
    exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError},
    prelude::*,
};
use spargo::Error;

/// Either kind of error, so that `?` takes both.
pub struct Raised(PyErr);

pub type Outcome<T> = Result<T, Raised>;

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        raised.0
    }
}

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let cause = if let Error::OnRank { cause, .. } = error { *cause } else { error };
        Self(match cause {
            Error::NotPositiveDefinite { row, matrix, is_singular, .. } => own(
                if is_singular { "LostPivotError" } else { "NotPositiveDefiniteError" },
                (message, row, matrix),
            ),
            Error::NotConverged { is_singular, row, .. } => own(
                if is_singular { "NoSolutionError" } else { "NotConvergedError" },
                (message, None::<()>, None::<()>, row),
            ),
            Error::FitNotConverged { .. } => own("NotConvergedError", (message, None::<()>, None::<()>)),
            Error::SingularPivot { row, .. }
            | Error::Singular { row, .. }
            | Error::SingularInterior { row, .. }
            | Error::StructurallySingular { row, .. }
            | Error::RankDeficient { index: row, .. }
            | Error::Undetermined { site: row, .. } => own("SingularMatrixError", (message, row)),
            Error::FactorOverflow { row, .. } => own("FactorizationError", (message, row)),
            Error::UnsuitedToMultigrid { row, .. } => own("FactorizationError", (message, row)),
            Error::DeviceUnavailable(_) | Error::DeviceFault(_) => own("DeviceError", (message,)),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Io { cause, .. } => match cause.raw_os_error() {
                Some(code) => PyOSError::new_err((code, message)),
                None => std::io::Error::new(cause.kind(), message).into(),
            },
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            _ => PyValueError::new_err(message),
        })
    }
}

/// An exception of a class in `spargo._errors`.
fn own(class: &str, arguments: impl for<'py> pyo3::call::PyCallArgs<'py>) -> PyErr {
    Python::attach(|py| {
        let exception = py.import("spargo._errors").and_then(|module| module.call_method1(class, arguments));
        exception.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// Returns [`Error::Invalid`], which is a `ValueError`, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            Err(spargo::Error::Invalid(format!($($message)+)))?;
        }
    };
}
pub(crate) use require;
