//! Sparse Cholesky factorization, `A[p][:, p] = L Lᴴ`, by the multifrontal method (Duff and Reid, 1983).
//!
//! An [`Analysis`] finds a permutation `p` that keeps `L` sparse, and where the entries of `L` are. Columns with nearly the same rows form a
//! [`Supernode`]. A [`Factor`] has the values. Beside solves it gives a selected inverse, and it can be updated. A [`NormalFactor`] is that of `A D Aᴴ`.
//!
//! ```
//! use spargo::{Device, Vector, cholesky, gallery};
//!
//! let device = Device::best();
//! let a = gallery::matrix::<f64>("cube-12")?.to(&device)?;
//! let analysis = cholesky::Analysis::new(a.pattern(), &cholesky::Options::default())?;
//! let mut factor = analysis.factor(&a)?;
//! let x = factor.solve(&Vector::from(vec![0.01; 1728]).to(&device)?)?;
//! assert!(x.to_vec()?.iter().all(|x| (x - 1.0).abs() < 1e-10));
//! # Ok::<(), spargo::Error>(())
//! ```

mod analysis;
mod cpu;
mod cuda;
mod engine;
mod export;
mod factor;
mod inverse;
mod normal;
mod options;
mod refinement;
mod update;

pub use self::{
    analysis::Analysis, factor::Factor, inverse::Selected, normal::NormalFactor, options::Options,
};
pub use crate::{multifrontal::Supernode, ordering::Ordering};
