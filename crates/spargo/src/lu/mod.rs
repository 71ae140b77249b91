//! Factorization of any regular square matrix, `A[p][:, q] = L U`, sparse or dense.
//!
//! A [`Factor`] solves with `A`, `Aᵀ` and `Aᴴ`, and refines each solve to a backward error of a few ε.
//!
//! ```
//! use spargo::{Coo, lu};
//!
//! let mut a = Coo::new((3, 3))?; // [0 2 1; 1 0 3; 4 1 0]
//! for (i, j, value) in [(0, 1, 2.0), (0, 2, 1.0), (1, 0, 1.0), (1, 2, 3.0), (2, 0, 4.0), (2, 1, 1.0)] {
//!     a.push(i, j, value)?;
//! }
//! let mut factor = lu::Factor::new(a.into_csr()?, &lu::Options::default())?;
//! let x: Vec<f64> = factor.solve(&vec![3.0, 4.0, 5.0].into())?.to_vec()?;
//! assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-15));
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! 1. *Singletons*, the rows and columns that have just one nonzero entry, are peeled off. What remains is the *core*.
//! 2. The core is scaled. If its diagonal is weak, a weighted matching gives each column a row with a large entry.
//! 3. Each column and its row are ordered as one, by the pattern of the matched matrix and its transpose. That is the *plan*.
//! 4. Pivots are chosen within slabs and tested afterwards, as in [LDLᵀ](crate::ldl). Those that fail are delayed, which makes a new plan.
//! 5. If a few such plans do not settle, threshold pivoting on the host finds one that does.

mod condition;
mod cpu;
mod cuda;
mod decomposition;
mod dense;
mod engine;
mod export;
mod factor;
mod frontal;
mod plan;
mod scaling;
mod singletons;
mod slab;
mod threshold;

pub(crate) use self::decomposition::{Decomposition, has_definite_core};
pub use self::{
    decomposition::Summary,
    export::Parts,
    factor::{Factor, Operator, Options},
};
pub use crate::ordering::Ordering;
