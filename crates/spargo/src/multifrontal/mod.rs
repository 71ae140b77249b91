//! The multifrontal method (Duff and Reid, 1983), which every sparse factorization shares.
//!
//! The [`Symbolic`] analysis finds an order that keeps the factor sparse, and where its entries are. Column `j` has the entries of the
//! permuted matrix's column, and those of each column whose first entry below the diagonal is in row `j`. Those columns are its
//! children in the elimination tree. Columns with nearly the same rows form a [`Supernode`].
//!
//! From the leaves up, each supernode adds its columns of the matrix and its children's updates into a dense *front*. Eliminating
//! its columns there leaves its *panel* of the factor, and the Schur complement is its own *update*.
//!
//! [`cpu::Fronts`] and [`cuda::Fronts`] plan the memory, walk the tree, assemble the fronts, and solve. A factorization gives them the
//! *kernel* that eliminates within a front, and says by its [`Form`] what that leaves in the panels.

mod accumulators;
mod amalgamation;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod entries;
mod levels;
mod supernodes;
mod symbolic;
mod tree;

pub use self::supernodes::Supernode;
pub(crate) use self::{
    amalgamation::Slabs,
    supernodes::Supernodes,
    symbolic::{Aim, Options, Symbolic},
};
use crate::Vector;

/// A front's pivots are cut into *slabs* of so many. A kernel that pivots does so within a slab.
pub(crate) const SLAB: usize = 32;

/// Which triangular solves to run: with the factor, and then with its adjoint.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Substitutions {
    Forward,
    Backward,
    Both,
}

/// What the panels stand for, with the matrix's rows and columns in the order of elimination.
#[derive(Clone, Copy)]
pub(crate) enum Form<'a> {
    /// `A = L Lᴴ`, where `L` is lower triangular.
    Triangular,
    /// `Σ A Σ = C S Cᴴ`, where `Σ` and `S` are real and diagonal. `C` is lower triangular but for a full square on the diagonal of
    /// each slab, and the panels hold the inverses of those squares.
    ///
    /// The forward solve applies `C⁻¹ Σ`, and the backward one `Σ C⁻ᴴ S⁻¹`.
    Signed {
        /// `Σ`, in the matrix's own numbering.
        scales: &'a Vector<'a, f64>,
        /// `S⁻¹`, in the order of elimination.
        signs: &'a Vector<'a, f64>,
        /// If not, the matrix is complex symmetric, and `Cᵀ` takes the place of `Cᴴ`.
        is_hermitian: bool,
    },
}

/// With the rounding errors carried along (Kahan, 1965), since a million nearly equal terms would all err the same way.
pub(crate) fn sum_of_logarithms(numbers: impl Iterator<Item = f64>) -> f64 {
    let (mut sum, mut lost) = (0.0, 0.0);
    for number in numbers {
        let term = number.ln() + lost;
        let next = sum + term;
        lost = term - (next - sum);
        sum = next;
    }
    sum
}
