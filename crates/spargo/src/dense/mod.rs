//! Dense Cholesky factorization, of one matrix or of a batch.
//!
//! A Hermitian positive definite `A` is `L Lᴴ` for one lower triangular `L` with a positive diagonal. One
//! [`Triangle`] of `A` is read, and is overwritten with `L` or with `Lᴴ`. The other is never read or written.
//!
//! ```
//! use spargo::{Dense, Device, Layout, Vector, dense::{Factor, Triangle}};
//!
//! let device = Device::best();
//! let a = Dense::new((2, 2), Layout::RowMajor, vec![4.0, 2.0, 2.0, 5.0])?.to(&device)?;
//! let b = Vector::from(vec![8.0, 12.0]).to(&device)?;
//! let factor = Factor::new(a, Triangle::Lower)?; // or a.view_mut(), to keep the memory yours
//! assert_eq!(factor.lower()?.values().to_vec()?, [2.0, 0.0, 1.0, 2.0]);
//! assert_eq!(factor.solve(&b)?.to_vec()?, [1.0, 2.0]);
//! # Ok::<(), spargo::Error>(())
//! ```

mod batch;
mod checks;
mod cpu;
mod cuda;
mod engine;
pub(crate) mod pivots;
mod single;
mod verdict;
mod view;

pub use self::{
    batch::BatchFactor,
    single::{Factor, factor_partly},
};
pub(crate) use self::{
    cpu::lanes,
    cuda::tiled,
    engine::{Region, of_triangles},
    view::{Raw, View},
};
use crate::{Progress, Scalar, matrix::symmetry, names::named};

/// The half of a Hermitian matrix that is stored, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The entries with `row ≥ column`. The factorization leaves `L` there.
    Lower,
    /// The entries with `row ≤ column`. The factorization leaves `Lᴴ` there.
    Upper,
}
named!(Triangle, "triangle", Lower = "lower", Upper = "upper");

/// The choices for a factorization, beside its triangle.
#[derive(Clone, Debug, Default)]
pub struct Options {
    regularize: bool,
    symmetry_tolerance: Option<f64>,
    progress: Progress,
}

impl Options {
    /// Sets whether a matrix that is singular to working precision gets a factor all the same, with its lost pivots lifted.
    /// The factorization then takes a copy of the matrix.
    #[must_use]
    pub fn regularize(self, regularize: bool) -> Self {
        Self { regularize, ..self }
    }

    /// Has both triangles read first. They must be finite, and mirrored entries may differ by this fraction of the smaller of their diagonal entries.
    #[must_use]
    pub fn symmetry_tolerance(self, tolerance: f64) -> Self {
        Self { symmetry_tolerance: Some(tolerance), ..self }
    }

    /// The same with the tolerance that a solve has for matrices of the type `T`, which is √ε.
    #[must_use]
    pub fn check_symmetry<T: Scalar>(self) -> Self {
        self.symmetry_tolerance(symmetry::rounding::<T>())
    }

    /// Sets the callback that follows a factorization of large matrices on the CPU, and can cancel it.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }
}

/// A matrix of a batch that has no factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Its place in the batch.
    pub matrix: usize,
    /// The row of the pivot or of the entry to blame.
    pub row: usize,
    /// What is wrong there.
    pub cause: Cause,
}

/// Why a matrix has no factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// A pivot is not a positive number. A NaN or an infinity does that too, unless symmetry is checked.
    NotPositiveDefinite,
    /// Every pivot is positive, but the matrix is singular to working precision.
    Singular,
    /// The check for symmetry found a NaN or an infinity.
    NotFinite,
    /// It found mirrored entries that differ.
    NotHermitian,
}

impl Failure {
    fn of_pivot(matrix: usize, row: usize) -> Self {
        Self { matrix, row, cause: Cause::NotPositiveDefinite }
    }

    /// A matrix's entry in a list that is in order.
    pub(crate) fn find(failures: &[Self], matrix: usize) -> Option<Self> {
        failures.binary_search_by_key(&matrix, |failure| failure.matrix).ok().map(|found| failures[found])
    }

    /// The error for a pivot's failure, among `count` matrices.
    pub(crate) fn error(self, count: usize) -> crate::Error {
        let (is_singular, matrix) = (self.cause == Cause::Singular, (count > 1).then_some(self.matrix));
        crate::Error::NotPositiveDefinite { row: self.row, is_singular, matrix }
    }
}
