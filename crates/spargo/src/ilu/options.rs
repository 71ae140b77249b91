use crate::{Scalar, names::named, scalar::is_single};

/// Which preconditioner to build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Incomplete LU with no fill beyond the pattern.
    #[default]
    Ilu0,
    /// Incomplete LU that updates only the diagonal blocks.
    Dilu,
    /// The inverse of each diagonal block.
    Jacobi,
}
named!(Kind, "preconditioner", Ilu0 = "ilu0", Dilu = "dilu", Jacobi = "jacobi");

/// How `L` and `U` are stored. They are always computed and applied in the matrix's own precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// In the matrix's type.
    #[default]
    Full,
    /// In single precision, which about halves the memory that an application reads.
    ///
    /// `D⁻¹` keeps the matrix's type, and carries the scale of each equation. An entry of `L` or `U`
    /// that overflows all the same is refused with [`Error::FactorOverflow`](crate::Error::FactorOverflow).
    Single,
}

impl Precision {
    pub(super) fn narrows<T: Scalar>(self) -> bool {
        self == Self::Single && !is_single::<T>()
    }
}

/// The choices for an [`Analysis`](super::Analysis). The default is ILU(0) in full precision.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) kind: Kind,
    pub(crate) precision: Precision,
    /// For a distributed matrix, whether each rank factors its ghosts too.
    pub(crate) overlaps: bool,
    /// Whether an overlap must keep the preconditioner of a Hermitian matrix Hermitian.
    pub(crate) keeps_symmetry: bool,
}

impl Options {
    /// Sets which preconditioner is built.
    #[must_use]
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Sets how the factors are stored.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }
}
