//! Sparse Cholesky factorization, `A[p][:, p] = L Lᴴ`, by the multifrontal method (Duff and Reid, 1983).
//!
//! An [`Analysis`] finds a permutation `p` that keeps `L` sparse, and where the entries of `L` are. Column `j` has the entries of
//! the permuted matrix's column, and those of each column whose first entry below the diagonal is in row `j`.
//! Those columns are its children in the elimination tree. Columns with nearly the same rows form a [`Supernode`].
//!
//! A [`Factor`] has the values. From the leaves up, each supernode adds its columns of `A` and its children's updates into a dense
//! *front*. Eliminating its columns there leaves its *panel* of `L`, and the Schur complement is its own *update*.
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
mod entries;
mod export;
mod factor;
mod levels;
mod options;
mod refinement;
mod supernodes;
mod tree;

pub use self::{
    analysis::{Analysis, Supernode},
    factor::Factor,
    options::{Options, Ordering},
};
