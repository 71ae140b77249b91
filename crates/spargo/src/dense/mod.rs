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
mod single;
mod view;

pub use self::{
    batch::BatchFactor,
    single::{Factor, factor_partly},
};
pub(crate) use self::{cpu::lanes, cuda::tiled, engine::Region, view::View};
use crate::names::named;

/// The half of a Hermitian matrix that is stored, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The entries with `row ≥ column`. The factorization leaves `L` there.
    Lower,
    /// The entries with `row ≤ column`. The factorization leaves `Lᴴ` there.
    Upper,
}
named!(Triangle, "triangle", Lower = "lower", Upper = "upper");

/// A matrix of a batch that is not positive definite, or holds a NaN or an infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Its place in the batch.
    pub matrix: usize,
    /// The first row whose pivot is not a positive number.
    pub row: usize,
}
