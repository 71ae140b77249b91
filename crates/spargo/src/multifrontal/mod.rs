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
//!
//! A kernel that pivots does so on a static plan. [`pivoting`] has the test of its pivots, and [`delays`] moves those that fail.
//! [`inverse`] walks the same tree from the root down, and a [`border`] stops the walk up before a Schur complement.

mod accumulators;
mod amalgamation;
mod border;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod delays;
pub(crate) mod entries;
mod inverse;
mod levels;
pub(crate) mod pivoting;
mod supernodes;
mod symbolic;
mod tree;

pub use self::supernodes::Supernode;
pub(crate) use self::{
    amalgamation::Slabs,
    inverse::{Inversion, Inverted},
    supernodes::Supernodes,
    symbolic::{Aim, Options, Symbolic},
};
use crate::Vector;

/// A front's pivots are cut into *slabs* of so many. A kernel that pivots does so within a slab.
pub(crate) const SLAB: usize = 32;

/// What is stored of a front.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// Its lower triangle, which stands for the whole.
    Triangle,
    /// Two lower triangles: number 0 is the front's own, and number 1 that of its adjoint. Each has its own panels and updates.
    Square,
}

impl Shape {
    pub const fn triangles(self) -> usize {
        if matches!(self, Self::Square) { 2 } else { 1 }
    }
}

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
    /// `A = C₀ C₁ᴴ`, where each triangle of the square fronts has its own factor, stored as the `C` above.
    Paired {
        /// Whether to solve with `Aᴴ = C₁ C₀ᴴ`.
        is_adjoint: bool,
    },
}

impl<'a> Form<'a> {
    fn scales_and_signs(self) -> Option<[&'a Vector<'a, f64>; 2]> {
        if let Self::Signed { scales, signs, .. } = self { Some([scales, signs]) } else { None }
    }

    /// Whether the second factor is an adjoint, and not a transpose.
    fn is_hermitian(self) -> bool {
        !matches!(self, Self::Signed { is_hermitian: false, .. })
    }

    /// The triangles whose panels the forward and the backward solve read.
    fn triangles(self) -> [usize; 2] {
        match self {
            Self::Paired { is_adjoint: false } => [0, 1],
            Self::Paired { is_adjoint: true } => [1, 0],
            Self::Triangular | Self::Signed { .. } => [0, 0],
        }
    }

    /// Whether the panels hold the inverse of each slab's square on the diagonal.
    fn is_inverted(self) -> bool {
        !matches!(self, Self::Triangular)
    }
}

pub(crate) fn sum_of_logarithms(numbers: impl Iterator<Item = f64>) -> f64 {
    compensated_sum(numbers.map(f64::ln))
}

/// With the rounding errors carried along (Kahan, 1965), since a million nearly equal terms would all err the same way.
pub(crate) fn compensated_sum(numbers: impl Iterator<Item = f64>) -> f64 {
    let (mut sum, mut lost) = (0.0, 0.0);
    for number in numbers {
        let term = number + lost;
        let next = sum + term;
        lost = term - (next - sum);
        sum = next;
    }
    sum
}
