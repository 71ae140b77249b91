use super::Ordering;

/// How many eigenvalues of a real symmetric or Hermitian matrix have each sign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inertia {
    /// Those above zero.
    pub positive: usize,
    /// Those below.
    pub negative: usize,
    /// Those that are zero to working precision.
    pub zero: usize,
}

/// What is known of an LDLᵀ factor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// That of the matrix. A complex symmetric one has none.
    pub inertia: Option<Inertia>,
    /// The pivots that were replaced, since they stand for zero eigenvalues.
    pub perturbed_pivots: usize,
    /// The row of the first such pivot.
    pub perturbed_row: Option<usize>,
    /// The ordering that the plan comes from, which is never [`Ordering::Auto`].
    pub ordering: Ordering,
    /// The entries of `L`, with the diagonal and without the zeros that supernodes store.
    pub factor_nnz: u64,
    /// The sum of the squares of the entries in each column of `L`, which is about the real flops of a factorization.
    pub factor_flops: f64,
    /// The supernodes.
    pub supernodes: usize,
    /// The plans that have been made since the first matrix. It stays as it is while `refactor` keeps one.
    pub plans: usize,
}
