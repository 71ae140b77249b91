use std::{fmt, str::FromStr};

use crate::{Error, Result, cholesky, ilu, krylov};

/// How a [`Solver`](super::Solver) solves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Cholesky if the matrix [looks definite](crate::Bsr::looks_definite). If not, if it proves indefinite, or if the factor
    /// does not fit in memory, as [`Iterative`](Self::Iterative).
    #[default]
    Auto,
    /// A sparse Cholesky factorization.
    Cholesky,
    /// Conjugate gradients if the matrix looks definite, and otherwise BiCGSTAB.
    /// If one breaks down or stagnates, the next takes over from there, and GMRES comes last.
    Iterative,
    /// This method and no other.
    Krylov(krylov::Method),
}

impl From<krylov::Method> for Method {
    fn from(method: krylov::Method) -> Self {
        Self::Krylov(method)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Cholesky => f.pad("cholesky"),
            Self::Iterative => f.pad("iterative"),
            Self::Krylov(method) => method.fmt(f),
        }
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "cholesky" => Ok(Self::Cholesky),
            "iterative" => Ok(Self::Iterative),
            _ => name
                .parse()
                .map(Self::Krylov)
                .map_err(|error| Error::Invalid(format!("{error}, iterative, cholesky, auto"))),
        }
    }
}

/// The choices for a [`Solver`](super::Solver). The default is [`Method::Auto`] with ILU(0).
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) method: Method,
    pub(super) preconditioner: Option<ilu::Options>,
    pub(super) cholesky: cholesky::Options,
    pub(super) krylov: krylov::Options,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            preconditioner: Some(ilu::Options::default()),
            cholesky: cholesky::Options::default(),
            krylov: krylov::Options::default(),
        }
    }
}

impl Options {
    /// Sets the method.
    #[must_use]
    pub fn method(self, method: impl Into<Method>) -> Self {
        Self { method: method.into(), ..self }
    }

    /// Sets the ordering and the other choices of a Cholesky factorization.
    #[must_use]
    pub fn cholesky(self, cholesky: cholesky::Options) -> Self {
        Self { cholesky, ..self }
    }

    /// Sets the preconditioner of an iterative solve, or none.
    #[must_use]
    pub fn preconditioner(self, preconditioner: Option<ilu::Options>) -> Self {
        Self { preconditioner, ..self }
    }

    /// Sets the tolerances, and the limit on the iterations of all methods together.
    #[must_use]
    pub fn krylov(self, krylov: krylov::Options) -> Self {
        Self { krylov, ..self }
    }
}
