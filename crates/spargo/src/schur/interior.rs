//! The factor of the block `A₁₁` that is eliminated, of any of the three kinds.

use super::{
    Options,
    split::{Part, Split},
};
use crate::{
    Bsr, Dense, Error, Layout, Matrix, Method, Result, Scalar, Solution, Vector, cholesky, ldl,
    ldl::Symmetry,
    lu,
    matrix::selection::{Selection, take},
};

pub(super) enum Interior<T: Scalar> {
    /// A factor of the whole matrix that stops before the border.
    Cholesky(Box<cholesky::Factor<T>>),
    /// Pivots depend on values, and may take several factorizations to find. So these are factors of `A₁₁` alone.
    Pivoted { factor: Pivoted<T>, selection: Box<Selection>, part: Part },
}

pub(super) enum Pivoted<T: Scalar> {
    Ldl(Box<ldl::Factor<T>>),
    Lu(Box<lu::Factor<T>>),
}

impl<T: Scalar> Interior<T> {
    pub fn by_cholesky(a: &Bsr<T>, analysis: &cholesky::Analysis) -> Result<Self> {
        analysis.factor(a).map(|factor| Self::Cholesky(Box::new(factor)))
    }

    /// By LDLᵀ if the matrix has a symmetry, and otherwise by LU.
    pub fn by_pivoting(
        a: &Bsr<T>,
        split: &Split,
        symmetry: Option<Symmetry>,
        options: &Options,
    ) -> Result<Self> {
        let (selection, part) =
            (Box::new(split.interior_of(a.pattern())?), Part::new(&split.interior, split.len(), a.device())?);
        let (block, symbolic) = (selection.of(a)?, options.symbolic.clone());
        let factor = match symmetry {
            Some(symmetry) => {
                let options = ldl::Options { symbolic, ..ldl::Options::default().symmetry(symmetry) };
                ldl::Factor::new(&block, &options).map(|it| Pivoted::Ldl(Box::new(it)))
            }
            None => {
                lu::Factor::new(block, &lu::Options::in_fronts(symbolic)).map(|it| Pivoted::Lu(Box::new(it)))
            }
        };
        let factor = factor.and_then(|factor| factor.check().map(|()| factor));
        Ok(Self::Pivoted { factor: factor.map_err(|error| in_whole(error, split))?, selection, part })
    }

    pub fn refactor(&mut self, a: &Bsr<T>, split: &Split) -> Result<()> {
        let (factor, block) = match self {
            Self::Cholesky(factor) => return factor.refactor(a),
            Self::Pivoted { factor, selection, .. } => (factor, selection.of(a)?),
        };
        let outcome = match factor {
            Pivoted::Ldl(factor) => factor.refactor(&block),
            Pivoted::Lu(factor) => factor.refactor(block),
        };
        outcome.and_then(|()| factor.check()).map_err(|error| in_whole(error, split))
    }

    pub fn method(&self) -> Method {
        match self {
            Self::Cholesky(_) => Method::Cholesky,
            Self::Pivoted { factor: Pivoted::Ldl(_), .. } => Method::Ldl,
            Self::Pivoted { factor: Pivoted::Lu(_), .. } => Method::Lu,
        }
    }

    /// The Schur complement, from the fronts of a factorization that stops before the border.
    pub fn complement(&mut self, a: &Matrix<T>, split: &Split) -> Result<Dense<'static, T>> {
        match (self, a) {
            (Self::Cholesky(factor), _) => factor.take_complement(),
            (Self::Pivoted { factor: Pivoted::Ldl(factor), .. }, Matrix::Sparse(a)) => {
                factor.decomposition()?.schur_complement(a, split)
            }
            (Self::Pivoted { factor: Pivoted::Lu(factor), .. }, _) => {
                factor.decomposition()?.schur_complement(a, split)
            }
            _ => unreachable!("a Schur complement is of a sparse matrix"),
        }
    }

    /// `[A₁₁⁻¹ b₁; 0]` for each of so many columns, which have a row for each unknown.
    pub fn solve(&mut self, b: &Vector<T>, width: usize, split: &Split) -> Result<Vector<'static, T>> {
        let (factor, part) = match self {
            Self::Cholesky(factor) => {
                let mut x = Dense::new((split.len(), width), Layout::ColumnMajor, b.to(b.device())?)?;
                return factor.solve_in_place(&mut x).map(|()| x.into_values());
            }
            Self::Pivoted { factor, part, .. } => (factor, part),
        };
        let b = Dense::new((split.interior.len(), width), Layout::ColumnMajor, take(b, &part.list, width)?)?;
        let solution = match factor {
            Pivoted::Ldl(factor) => factor.solve_many(&b),
            Pivoted::Lu(factor) => factor.solve_many(&b, lu::Operator::Plain),
        };
        let x = solution.and_then(|Solution { x, report }| report.check().map(|()| x.into_values()));
        take(&x.map_err(|error| in_whole(error, split))?, &part.positions, width)
    }
}

impl<T: Scalar> Pivoted<T> {
    /// LDLᵀ factors a singular matrix too.
    fn check(&self) -> Result<()> {
        match self {
            Self::Ldl(factor) => factor.decomposition()?.avoided_error().map_or(Ok(()), Err),
            Self::Lu(_) => Ok(()),
        }
    }
}

/// An error of `A₁₁`, with its rows in the numbering of the whole matrix.
fn in_whole(error: Error, split: &Split) -> Error {
    match error.renumbered(|row| split.interior[row] as usize) {
        Error::Singular { row } | Error::StructurallySingular { row, .. } => Error::SingularInterior { row },
        other => other,
    }
}
