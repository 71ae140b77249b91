//! What each device does for a factorization.
//!
//! The scaled matrix is factored as `C S Cᴴ`, which is [`Form::Signed`](crate::multifrontal::Form). It is `L D Lᴴ` with each 2 × 2 pivot
//! made diagonal, and the roots of the pivots taken into `C`. So an update is Cholesky's but for the signs in `S`, which a complex symmetric
//! matrix does not even need, and no row of a front is ever moved.

use std::{ops::Range, sync::Arc};

use bytemuck::{Pod, Zeroable};

use super::{Symmetry, cpu, cuda, slab::Step};
use crate::{
    Bsr, Device, Pattern, Progress, Result, Scalar, Vector,
    dense::View,
    multifrontal::{Form, Inverted, SLAB, Substitutions, Supernodes, Symbolic, entries::Entry},
};

/// The tests of the pivots, in terms of the scaled matrix; `Limits` in slab.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Limits {
    /// A pivot that is smaller is raised to this, and nothing more is eliminated with it in its slab.
    pub floor: f64,
    /// A pivot fails if an entry of `L` below its slab is larger than this, or adds more to a diagonal entry.
    pub growth: f64,
}

impl Limits {
    /// The largest `|c|²` in the column of `C` that has a pivot of this modulus.
    pub fn bound(self, pivot: f64) -> f64 {
        self.growth * (self.growth * pivot).min(1.0)
    }
}

/// What a factorization shows as a whole.
#[derive(Clone, Copy)]
pub(super) struct Findings {
    pub failures: usize,
    /// The pivots with a negative sign in `S`.
    pub negative: usize,
    /// The least modulus of a pivot. It is NaN if one is not finite.
    pub least_pivot: f64,
    /// The largest `|c|²` below the slabs.
    pub growth: f64,
}

/// What a factorization leaves for each column, in the order of elimination.
pub(super) struct Pivots<T> {
    pub values: Vector<'static, T>,
    /// Each is a [`Step`].
    pub steps: Vector<'static, u32>,
    /// `S⁻¹`.
    pub signs: Vector<'static, f64>,
    /// Zero, or the greatest of the column's [failures](crate::multifrontal::pivoting).
    pub failures: Vector<'static, u64>,
}

impl<T: Scalar> Pivots<T> {
    pub fn new(n: usize, device: &Device) -> Result<Self> {
        Ok(Self {
            values: Vector::for_overwrite(n, device)?,
            steps: Vector::for_overwrite(n, device)?,
            signs: Vector::for_overwrite(n, device)?,
            failures: Vector::for_overwrite(n, device)?,
        })
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        Ok(self.steps.to_vec()?.into_iter().map(Step).collect())
    }
}

/// All that a factorization and its solves read, beside the matrix.
#[derive(Clone, Copy)]
pub(super) struct Scaled<'a> {
    /// By the matrix's rows, on the engine's device.
    pub scales: &'a Vector<'a, f64>,
    pub symmetry: Symmetry,
}

impl<'a> Scaled<'a> {
    pub fn form(self, signs: &'a Vector<f64>) -> Form<'a> {
        Form::Signed { scales: self.scales, signs, is_hermitian: self.symmetry == Symmetry::Hermitian }
    }
}

impl Symmetry {
    /// What an entry of a line stands for. One that mirrors a stored value is its conjugate only in a Hermitian matrix.
    #[inline(always)]
    pub(super) fn value_of<T: Scalar>(self, entry: Entry, values: &[T]) -> T {
        if self == Self::Hermitian { entry.value(values) } else { values[entry.position()] }
    }
}

/// Where a column of the factor is among the panels, from below its slab on.
pub(super) fn below_slab(supernodes: &Supernodes, s: usize, column: usize) -> Range<usize> {
    let (j, height) = (column - supernodes.columns(s).start, supernodes.height(s));
    let start = supernodes.panel(s).start + j * height;
    start + (j + 1).next_multiple_of(SLAB).min(supernodes.columns(s).len())..start + height
}

pub(super) trait Engine<T: Scalar>: Send + Sync {
    /// Factors a matrix of the planned pattern, which is on the engine's device. This waits.
    fn factor(&mut self, a: &Bsr<T>, scaled: Scaled, limits: Limits) -> Result<Findings>;

    /// # Safety
    /// `b` is on the engine's device, has the factor's rows, and may be written.
    unsafe fn solve(&mut self, b: View<T>, scaled: Scaled, substitutions: Substitutions) -> Result<()>;

    /// `Σ C⁻ᴴ S⁻¹ C⁻¹ Σ` for these `signs`, on the diagonal and perhaps on the matrix's pattern.
    fn invert(
        &mut self,
        scaled: Scaled,
        signs: &Vector<f64>,
        pattern: Option<&Pattern>,
    ) -> Result<Inverted<T>>;

    fn pivots(&self) -> &Pivots<T>;

    /// Each supernode's front in its own columns, by columns, one after the other.
    fn panels(&self) -> Result<Vector<'_, T>>;

    /// The panels and `S⁻¹`, to change them.
    fn parts_mut(&mut self) -> Result<(Vector<'_, T>, Vector<'_, f64>)>;

    /// A solve, or one half of it, for some columns. The result stays on the engine's device.
    fn solved(
        &mut self,
        columns: Vec<T>,
        scaled: Scaled,
        substitutions: Substitutions,
    ) -> Result<Vector<'static, T>> {
        let (n, x) = (scaled.scales.len(), Vector::from(columns).moved_to(scaled.scales.device())?);
        // SAFETY: `x` is ours, on the engine's device, and has whole columns.
        unsafe { self.solve(View::by_columns(&x, n, x.len() / n), scaled, substitutions) }?;
        Ok(x)
    }
}

/// The engine for a matrix's device. A factor that does not fit is refused here.
pub(super) fn new<T: Scalar>(
    symbolic: &Arc<Symbolic>,
    a: &Bsr<T>,
    progress: &Progress,
) -> Result<Box<dyn Engine<T>>> {
    match a.device().gpu() {
        Some(gpu) => cuda::engine(symbolic, a.pattern(), gpu),
        None => cpu::engine(symbolic, a.pattern(), progress),
    }
}
