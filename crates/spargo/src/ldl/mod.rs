//! Sparse factorization of a symmetric or Hermitian indefinite matrix, `A[p][:, p] = L D Lᴴ`, with 1 × 1 and 2 × 2 pivots.
//!
//! A [`Factor`] has the [`Inertia`], the determinant, and solves that are refined to a backward error of a few ε.
//!
//! ```
//! use spargo::{Coo, ldl};
//!
//! let mut a = Coo::new((3, 3))?; // one triangle of [2 0 1; 0 2 1; 1 1 0]
//! [(0, 0, 2.0), (1, 1, 2.0), (2, 0, 1.0), (2, 1, 1.0)].into_iter().try_for_each(|(i, j, value)| a.push(i, j, value))?;
//! let mut factor = ldl::Factor::new(&a.into_csr()?.into(), &ldl::Options::default())?;
//! assert_eq!(factor.inertia()?, ldl::Inertia { positive: 2, negative: 1, zero: 0 });
//! let x: Vec<f64> = factor.solve(&vec![3.0, 3.0, 2.0].into())?.to_vec()?;
//! assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-15));
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! The work follows a static *plan*, and the pivots are tested afterwards (Duff, Hogg and Lopez, 2020):
//!
//! 1. The matrix is scaled. Where its diagonal is weak, a weighted matching pairs the unknowns, and each pair is ordered as one.
//! 2. A front's pivots are chosen freely within each slab of 32 columns. One *fails* if it makes an entry below the slab too large.
//! 3. Each unknown that failed is *delayed* to the row of such an entry, which makes a new plan. That is kept for the next matrix.
//! 4. If a few such plans do not settle, threshold pivoting on the host finds one that does.

mod analysis;
mod cpu;
mod cuda;
mod decomposition;
mod dependents;
mod engine;
mod export;
mod factor;
mod null_space;
mod options;
mod pairs;
mod plan;
mod scaling;
mod slab;
mod summary;
mod threshold;
mod whole;
mod zeros;

pub use self::{
    analysis::Analysis,
    export::Parts,
    factor::Factor,
    options::Options,
    summary::{Inertia, Summary},
};
pub(crate) use self::{decomposition::Decomposition, plan::Planner};
pub use crate::{cholesky::Selected, matrix::symmetry::Symmetry, ordering::Ordering};
