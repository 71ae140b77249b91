//! Selected inversion (Takahashi, Fagan and Chin, 1973): the entries of `Z = A⁻¹` within the fronts, from the root down.
//!
//! With `A = C S Cᴴ`, the product `Z C = C⁻ᴴ S⁻¹` is zero below its diagonal blocks. So for a block `j` of columns, and `i ≥ j`,
//!
//! ```text
//! Z(i,j) = (B(i,j) − Σ Z(i,k) C(k,j)) C(j,j)⁻¹,   summed over k > j
//! ```
//!
//! where `B(j,j) = C(j,j)⁻ᴴ S⁻¹`, and `B` is zero elsewhere. The sum needs only the rows of the front. Their part of `Z` is in the
//! parent's front, and is handed down in the memory that brought the update up. That is twice the flops of a factorization.
//!
//! The same sweep differentiates `A = L Lᴴ` in reverse mode (Smith, 1995). If `2 B` is a function's gradient in `L`, its gradient `Z` in
//! `A` has `Z L = B` on and below the diagonal. The rest of a diagonal block then follows, since `Lᴴ Z L` is Hermitian.

use super::Form;
use crate::{Pattern, Vector, dense::View};

/// What a sweep from the root down is to find.
#[derive(Clone, Copy)]
pub(crate) struct Inversion<'a, T> {
    /// It is not [`Form::Paired`].
    pub form: Form<'a>,
    /// For a gradient, `U` and `V` with `2 B = U Vᴴ`. They are on the factor's device, and have the matrix's rows and one width.
    pub seed: Option<[View<'a, T>; 2]>,
    /// The entries that are wanted beside the diagonal. It is the factored matrix's own pattern, on the factor's device.
    pub pattern: Option<&'a Pattern>,
    /// Whether the pattern's rows are the matrix's columns.
    pub is_transposed: bool,
}

/// What it has found, in the matrix's own numbering.
pub(crate) struct Inverted<T> {
    pub diagonal: Vector<'static, T>,
    /// There are none without a pattern.
    pub entries: Vector<'static, T>,
}
