//! What each device does for a factorization.
//!
//! The scaled matrix is factored as `C₀ C₁ᴴ`, which is [`Form::Paired`](crate::multifrontal::Form). Below the slabs, `C₀` is `L` and `C₁` is `Uᴴ`.

use bytemuck::{Pod, Zeroable};

use super::{cpu, cuda, dense, plan::Plan, scaling::Scales};
use crate::{Coo, Device, Matrix, Progress, Result, Scalar, Vector, scalar::modulus};

/// The tests of the pivots, in terms of the scaled matrix; `Limits` in slab.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Limits {
    /// A pivot that is smaller is raised to this.
    pub floor: f64,
    /// A pivot fails if an entry of `L` below its slab is larger than this,
    multiple: f64,
    /// or if one of `U` is so many times the pivot. Its column is then little more than rounding errors, but its row is not.
    row_ratio: f64,
}

impl Limits {
    pub fn floor<T: Scalar>() -> f64 {
        T::EPSILON
    }

    /// For a first attempt. A few large multiples seldom do harm, and a trial solve shows whether they have.
    pub fn lenient<T: Scalar>() -> Self {
        Self { floor: Self::floor::<T>(), multiple: T::EPSILON.powf(-0.5), row_ratio: T::EPSILON.powf(-0.75) }
    }

    /// For the attempts after they have.
    pub fn strict<T: Scalar>() -> Self {
        Self { multiple: T::EPSILON.powf(-0.25), ..Self::lenient::<T>() }
    }

    /// For a plan that is known to be good. A pivot then fails only where no digit would be left.
    pub fn unchecked<T: Scalar>() -> Self {
        Self { floor: Self::floor::<T>(), multiple: T::EPSILON.recip(), row_ratio: T::EPSILON.powi(-2) }
    }

    /// For pivots that must not fail.
    pub fn unlimited<T: Scalar>() -> Self {
        Self { floor: Self::floor::<T>(), multiple: f64::INFINITY, row_ratio: f64::INFINITY }
    }

    /// The largest `|c|²` in a column of one triangle's factor.
    pub fn bound(self, triangle: usize, pivot: f64) -> f64 {
        (if triangle == 0 { self.multiple } else { self.row_ratio * pivot }).powi(2)
    }
}

/// What a factorization shows as a whole.
#[derive(Clone, Copy)]
pub(super) struct Findings {
    /// The least modulus of a pivot.
    pub least_pivot: f64,
    /// The largest entry of `L` times that of `U`. It is not finite if a pivot has failed, or is not finite itself.
    pub growth: f64,
}

impl Findings {
    /// From the pivots, and the largest `|c|²` of each triangle beside them.
    pub fn new<T: Scalar>(pivots: &[T], [of_lower, of_upper]: [f64; 2]) -> Self {
        let moduli =
            pivots.iter().map(|&pivot| if pivot.is_finite() { modulus(pivot) } else { f64::INFINITY });
        Self {
            least_pivot: moduli.clone().fold(f64::INFINITY, f64::min),
            growth: of_lower.sqrt().max(1.0) * moduli.fold(of_upper.sqrt(), f64::max),
        }
    }
}

/// What a factorization leaves for each column. Rows and columns go by their numbers in the supernodes.
pub(super) struct Pivots<T> {
    pub values: Vector<'static, T>,
    /// The row that the pivot is in.
    pub rows: Vector<'static, u32>,
    /// How many pivots were eliminated before it.
    pub turns: Vector<'static, u32>,
    /// Zero, or the greatest of its [failures](crate::multifrontal::pivoting).
    pub failures: Vector<'static, u64>,
}

impl<T: Scalar> Pivots<T> {
    pub fn new(n: usize, device: &Device) -> Result<Self> {
        Ok(Self {
            values: Vector::for_overwrite(n, device)?,
            rows: Vector::for_overwrite(n, device)?,
            turns: Vector::for_overwrite(n, device)?,
            failures: Vector::zeros(n, device)?,
        })
    }
}

pub(super) trait Engine<T: Scalar>: Send + Sync {
    /// Factors a matrix of the planned pattern, which is on the engine's device. This waits.
    fn factor(&mut self, a: &Matrix<T>, scales: &Scales, limits: Limits) -> Result<Findings>;

    /// Solves with the scaled matrix or its adjoint. Each column of `x` has an entry for each of the plan's pairs, of which there are some.
    fn solve(&mut self, x: &mut Vector<T>, is_adjoint: bool) -> Result<()>;

    fn pivots(&self) -> &Pivots<T>;

    /// Those of the two triangles of a sparse matrix's fronts.
    fn panels(&self) -> Result<[Vector<'_, T>; 2]>;

    /// `L` or `Uᴴ` of the scaled matrix, with each row and column numbered by its pivot's turn.
    fn triangle(&self, triangle: usize) -> Result<Coo<T>>;
}

/// The engine for a matrix's kind and device. A factor that does not fit is refused here.
pub(super) fn new<T: Scalar>(a: &Matrix<T>, plan: &Plan, progress: &Progress) -> Result<Box<dyn Engine<T>>> {
    match (a.device().gpu(), a) {
        (Some(gpu), _) => cuda::engine(plan, gpu),
        (None, Matrix::Sparse(a)) => cpu::engine(plan, a.pattern(), progress),
        (None, _) => dense::engine(plan, progress),
    }
}
