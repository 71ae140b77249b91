use std::{io, path::Path};

use crate::Error;

/// An error from code that does not know which file it works on.
#[derive(Debug)]
pub(crate) enum Failure {
    Contents { line: Option<usize>, message: String },
    Io(io::Error),
    Other(Error),
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::Contents { line: None, message: message.into() }
    }

    pub fn on_line(line: usize, message: impl Into<String>) -> Self {
        Self::Contents { line: Some(line), message: message.into() }
    }

    /// The same, about a member of an archive.
    pub fn within(self, member: &str) -> Self {
        match self {
            Self::Contents { line: Some(line), message } => {
                Self::new(format!("{member}, line {line}: {message}"))
            }
            Self::Contents { message, .. } => Self::new(format!("{member}: {message}")),
            other => other,
        }
    }

    pub fn in_file(self, path: &Path) -> Error {
        let path = path.to_owned();
        match self {
            Self::Contents { line, message } => Error::Format { path, line, message },
            Self::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Error::Format { path, line: None, message: "the file is truncated".into() }
            }
            Self::Io(cause) => Error::Io { path, cause },
            Self::Other(Error::Invalid(message)) => Error::Format { path, line: None, message },
            Self::Other(error) => error,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Returns a failure with this message, which may be about a `line`.
macro_rules! refuse {
    (line $line:expr, $($message:tt)+) => {
        return Err($crate::io::failure::Failure::on_line($line, format!($($message)+)))
    };
    ($($message:tt)+) => {
        return Err($crate::io::failure::Failure::new(format!($($message)+)))
    };
}
pub(crate) use refuse;

/// A piece of a file for a message: in quotes, escaped, and short.
pub(super) fn quoted(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 40;
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    format!("{shown:?}{}", if text.len() > SHOWN { "..." } else { "" })
}
