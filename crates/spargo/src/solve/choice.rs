//! Which method suits a matrix.

use super::{Method, course::Course, options::Family};
use crate::{
    Error, Matrix, Result, Scalar,
    error::require,
    krylov::{
        self,
        Method::{BiCgStab, Cg, Fgmres, Gmres},
    },
    matrix::{
        Storage,
        symmetry::{Symmetry, asymmetry_of},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Factorization {
    Cholesky,
    Ldl(Symmetry),
    Lu,
}

impl Factorization {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cholesky => "Cholesky",
            Self::Ldl(_) => "LDLᵀ",
            Self::Lu => "LU",
        }
    }
}

/// What to run on one matrix.
#[derive(Clone)]
pub(super) struct Choice {
    /// There is none for an iterative solve.
    pub factorization: Option<Factorization>,
    /// The Krylov methods to try in turn, should it come to that.
    pub methods: Vec<krylov::Method>,
    /// The preconditioner that they start with.
    pub family: Family,
    /// Whether the matrix was found to be Hermitian.
    pub is_hermitian: bool,
    /// The iterations after which the course is reconsidered, as it also is if the first method stalls.
    pub patience: Option<usize>,
    pub reason: String,
}

/// What a choice depends on, beside the matrix.
pub(super) struct Request {
    pub method: Method,
    pub has_preconditioner: bool,
    /// How far mirrored entries may differ.
    pub tolerance: f64,
    /// Whether the matrix before this one had negative eigenvalues. Cholesky is then not tried again.
    pub was_indefinite: bool,
}

pub(super) fn triangular() -> Error {
    Error::Invalid(
        "the matrix is triangular, and so not symmetric: a solve needs the whole matrix, so mirror a triangle that stands for one".into(),
    )
}

impl Choice {
    pub fn direct(factorization: Factorization, reason: &str) -> Self {
        let methods = if factorization == Factorization::Cholesky {
            vec![Cg, BiCgStab, Gmres]
        } else {
            vec![BiCgStab, Gmres]
        };
        Self { factorization: Some(factorization), ..Self::iterative(&methods, reason) }
    }

    fn iterative(methods: &[krylov::Method], reason: &str) -> Self {
        let (methods, reason) = (methods.into(), reason.into());
        Self {
            factorization: None,
            methods,
            family: Family::Incomplete,
            is_hermitian: false,
            patience: None,
            reason,
        }
    }

    /// This choice, which the matrix's symmetry has led to, changed as the course for its pattern says.
    pub fn on_course(mut self, course: &Course) -> Self {
        let (family, patience, why) = match course {
            Course::Factor(why) => (None, None, why),
            Course::Watch(watch) => (Some(watch.family), Some(watch.patience), &watch.why),
            Course::Iterate(family, why) => (Some(*family), None, why),
        };
        if !why.is_empty() {
            self.reason += &format!(", and {why}");
        }
        let Some(family) = family else { return self };
        // CPR is not symmetric. Multigrid is definite if the matrix is, with either sign.
        match (family, &self.methods[..]) {
            (Family::Cpr, [Cg, _, ..]) => self.methods = vec![BiCgStab, Gmres],
            (Family::Amg, [BiCgStab, _]) if self.is_hermitian => self.methods.insert(0, Cg),
            _ => {}
        }
        Self { factorization: None, family, patience, ..self }
    }

    /// For a matrix on any device.
    pub fn new<T: Scalar>(a: &Matrix<T>, request: Request) -> Result<Self> {
        let Request { method, has_preconditioner, tolerance, was_indefinite } = request;
        let (is_batch, asked) = (matches!(a, Matrix::Batch(_)), format!("the method {method} was asked for"));
        match method {
            Method::Cholesky => return Ok(Self::direct(Factorization::Cholesky, &asked)),
            Method::Auto | Method::Direct if is_batch && !has_preconditioner => {
                return Ok(Self::direct(
                    Factorization::Cholesky,
                    "a batch is solved by Cholesky factorization",
                ));
            }
            _ => require!(!is_batch, "a batch is solved only by Cholesky factorization"),
        }
        if let Method::Krylov(method) = method {
            return Ok(Self::iterative(&[method], &asked));
        } else if method == Method::Lu {
            return Ok(Self::direct(Factorization::Lu, &asked));
        } else if has_preconditioner {
            // It may be unsymmetric, which CG does not allow, or itself an iteration, which GMRES does not.
            return Ok(Self::iterative(&[BiCgStab, Fgmres], "a preconditioner was given"));
        }

        let found = match a.storage() {
            Storage::Sparse(a) => a.symmetry(tolerance)?,
            Storage::Dense(a) => a.symmetry(tolerance)?,
        };
        let word = if T::IS_COMPLEX { "Hermitian" } else { "symmetric" };
        let what = match found {
            Some((Symmetry::Symmetric, _)) => "complex symmetric".into(),
            Some((_, true)) => format!("{word} with a positive diagonal"),
            Some((_, false)) => format!("{word}, and its diagonal is not positive"),
            None => format!("not {word}"),
        };
        let reason = if method == Method::Auto {
            format!("the matrix is {what}")
        } else {
            format!("{asked}, and the matrix is {what}")
        };
        let looks_definite = found == Some((Symmetry::Hermitian, true));
        let choice = match (method, found) {
            (Method::Iterative, _) if looks_definite => Self::iterative(&[Cg, BiCgStab, Gmres], &reason),
            (Method::Iterative, _) => Self::iterative(&[BiCgStab, Gmres], &reason),
            (Method::Ldl, None) => return Err(unsymmetric(a, tolerance)?),
            (_, None) => Self::direct(Factorization::Lu, &reason),
            (Method::Ldl, Some((symmetry, _))) => Self::direct(Factorization::Ldl(symmetry), &asked),
            (_, Some((symmetry, _))) if !looks_definite => {
                Self::direct(Factorization::Ldl(symmetry), &reason)
            }
            _ if was_indefinite => Self::direct(
                Factorization::Ldl(Symmetry::Hermitian),
                &format!("{reason}, but the last one was indefinite"),
            ),
            _ => Self::direct(Factorization::Cholesky, &reason),
        };
        Ok(Self { is_hermitian: matches!(found, Some((Symmetry::Hermitian, _))), ..choice })
    }
}

/// Why a matrix that has no symmetry has no LDLᵀ factor.
fn unsymmetric<T: Scalar>(a: &Matrix<T>, tolerance: f64) -> Result<Error> {
    match a.storage() {
        Storage::Sparse(a) if a.check_finite().and_then(|()| a.is_triangular())? => Ok(triangular()),
        Storage::Sparse(a) => asymmetry_of(a, Symmetry::Hermitian, tolerance),
        Storage::Dense(a) => {
            let first = a.flaws(tolerance)?.next().expect("a matrix with no symmetry is not Hermitian");
            first.map(|(_, flaw)| flaw)
        }
    }
}
