//! A level's matrix as a cycle uses it, with the weights `W` of ℓ1-Jacobi: `W[i,i] = conj(sign A[i,i]) / Σⱼ |A[i,j]|`.
//!
//! A cycle is bound by memory, so it reads the matrix in single precision. The vectors and the coarse products keep the full one,
//! so this only perturbs each smoother a little. Each row is stored as a multiple of a power of two near its 1-norm, its *unit*.
//! That keeps every entry in range, and a symmetric matrix exactly symmetric.

mod cpu;
mod cuda;

use crate::{
    Bsr, Pattern, Result, Scalar, Vector,
    matrix::{Columns, halo::Exchange, indices::NONE},
};

/// The steps of the power method.
const POWER_STEPS: usize = 8;

/// After them, its estimate is within this factor of the largest eigenvalue.
const POWER_MARGIN: f64 = 1.15;

pub(super) struct Operator<T: Scalar> {
    in_units: Bsr<'static, T::Narrow>,
    /// An empty row has the weight 0.
    weights: Vector<'static, T>,
}

/// `y = start + length W (b − A x)`, where an absent vector is zero.
#[derive(Clone, Copy)]
struct Step<'a, T> {
    start: Option<&'a Vector<'a, T>>,
    length: f64,
    b: Option<&'a Vector<'a, T>>,
    x: &'a Vector<'a, T>,
}

// The callers give vectors of the level's size, on its device. With a halo, each `x` is extended.
impl<T: Scalar> Operator<T> {
    pub fn allocate(pattern: &Pattern) -> Result<Self> {
        pattern.cut_tiles()?;
        Ok(Self {
            in_units: Bsr::new(pattern.clone(), Vector::for_overwrite(pattern.nnz(), pattern.device())?)?,
            weights: Vector::for_overwrite(pattern.shape().0, pattern.device())?,
        })
    }

    /// Takes the values of a matrix with this pattern. If it `checks`, it waits, and returns the first row that has
    /// entries but a zero on the diagonal, or no finite weight.
    pub fn take_values(&mut self, a: &Bsr<T>, checks: bool) -> Result<Option<usize>> {
        let first_flaw = match a.device().gpu() {
            Some(gpu) => cuda::weigh(gpu, a, self, checks)?,
            None => cpu::weigh(a, self)?,
        };
        Ok((checks && first_flaw != NONE).then_some(first_flaw as usize))
    }

    pub fn pattern(&self) -> &Pattern {
        self.in_units.pattern()
    }

    pub fn weights(&self) -> &Vector<'static, T> {
        &self.weights
    }

    /// `r = b − A x`.
    pub fn residual(&self, b: &Vector<T>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        match x.device().gpu() {
            Some(gpu) => cuda::residual(gpu, self, b, x, r),
            None => cpu::residual(self, b.as_slice()?, x.as_slice()?, r.as_mut_slice()?),
        }
    }

    /// `next = x + length W (b − A x)`.
    pub fn step(&self, length: f64, b: &Vector<T>, x: &Vector<T>, next: &mut Vector<T>) -> Result<()> {
        self.take(Step { start: Some(x), length, b: Some(b), x }, next)
    }

    /// The same from `x = 0`.
    pub fn first_step(&self, length: f64, b: &Vector<T>, next: &mut Vector<T>) -> Result<()> {
        match b.device().gpu() {
            Some(gpu) => cuda::weighted(gpu, self, length, b, next),
            None => cpu::weighted(self, length, b.as_slice()?, next.as_mut_slice()?),
        }
    }

    fn take(&self, step: Step<T>, y: &mut Vector<T>) -> Result<()> {
        match y.device().gpu() {
            Some(gpu) => cuda::step(gpu, self, step, y),
            None => cpu::step(self, step, y.as_mut_slice()?),
        }
    }

    /// An upper bound on the eigenvalues of `W A`, by the power method. The weights keep them within 1.
    pub fn spectral_bound(&self) -> Result<f64> {
        let (pattern, device) = (self.pattern(), self.weights.device());
        let ((n, extended), ranks) = (pattern.shape(), pattern.ranks());
        let mut x = match device.gpu() {
            Some(gpu) => cuda::noise(gpu, self)?,
            None => cpu::noise(extended)?.into(),
        };
        let (mut before, mut exchange) = (Vector::for_overwrite(extended, device)?, Exchange::new(pattern)?);
        ranks.agree()?;
        for _ in 0..POWER_STEPS {
            std::mem::swap(&mut x, &mut before);
            exchange.update(&mut before)?;
            ranks.defer(self.take(Step { start: None, length: -1.0, b: None, x: &before }, &mut x))?;
        }
        let norm =
            |v: &Vector<T>| Columns::single(n).norms_across(ranks, &v.slice(0..n)?).map(|norms| norms[0]);
        let bound = POWER_MARGIN * norm(&x)? / norm(&before)?;
        Ok(if bound > 0.0 { bound.min(1.0) } else { 1.0 })
    }
}

/// `y = start + P x`.
pub(super) fn add_product<T: Scalar>(
    start: &Vector<T>,
    p: &Bsr<T>,
    x: &Vector<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    match p.device().gpu() {
        Some(gpu) => cuda::add_product(gpu, start, p, x, y),
        None => cpu::add_product(start.as_slice()?, p, x.as_slice()?, y.as_mut_slice()?),
    }
}

/// `y = x + d`.
pub(super) fn add<T: Scalar>(x: &Vector<T>, d: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
    match x.device().gpu() {
        Some(gpu) => cuda::add(gpu, x, d, y),
        None => {
            cpu::add(x.as_slice()?, d.as_slice()?, y.as_mut_slice()?);
            Ok(())
        }
    }
}
