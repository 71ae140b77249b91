//! The null space that a factor's lifted pivots and its [dependents](super::dependents) stand for.

use super::engine::{Engine, Scaled};
use crate::{
    Complex64, Matrix, Result, Scalar, Vector,
    dense::pivots::SINGULAR_ROUNDINGS,
    matrix::{Columns, Residuals},
    multifrontal::Substitutions,
    random,
    scalar::{modulus, scaled},
};

/// The steps in which a null vector may shed the errors of the factorization.
const REFINEMENTS: usize = 2;

/// Conjugate gradients are exact for so many null vectors, and gain on more.
const MAX_STEPS: usize = 8;

/// They stop once the square of what is left in the lifted rows has fallen by this factor.
const REDUCTION: f64 = 1e-6;

/// The null vectors `N` of the scaled matrix, each with a 1 in the row of its lifted pivot or its dependent.
pub(super) struct NullSpace<'a, 'e, T> {
    pub a: &'a Matrix<'a, T>,
    pub engine: &'e mut dyn Engine<T>,
    pub scaled: Scaled<'a>,
    /// The matrix's rows whose pivots were lifted.
    pub lifted: Vec<u32>,
    pub dependents: &'a [u32],
}

impl<T: Scalar> NullSpace<'_, '_, T> {
    /// Whether a random one of these vectors is null to working precision, for the matrix under the `plain` scaling.
    pub fn is_genuine(&mut self, plain: &[f64]) -> Result<bool> {
        let (a, n, scales) = (self.a, plain.len(), self.scaled.scales.to_vec()?);
        let mut start = vec![T::default(); n];
        for &row in self.lifted.iter().chain(self.dependents) {
            start[row as usize] = scaled(T::ONE, 1.0 + random::uniform(2, row.into()));
        }
        let unscaled = self.product(&start, &scales)?.into_iter().zip(&scales);
        let mut v = Vec::from_iter(unscaled.map(|(entry, &scale)| scaled(self.turned(entry), scale)));

        let mut residuals = Residuals::new(Columns::single(n), a.device())?;
        for step in 0..=REFINEMENTS {
            if step > 0 {
                let correction =
                    self.engine.solved(residuals.values.to_vec()?, self.scaled, Substitutions::Both)?;
                v.iter_mut().zip(correction.into_vec()?).for_each(|(entry, change)| *entry += change);
            }
            residuals.compute(a, &Vector::from(&v[..]).to(a.device())?, None)?;
            let product =
                residuals.values.to_vec()?.into_iter().zip(plain).map(|(r, scale)| modulus(r) * scale);
            let vector = v.iter().zip(plain).map(|(&v, scale)| modulus(v) / scale);
            let add_square = |sum: f64, entry: f64| sum + entry * entry;
            let quotient = (product.fold(0.0, add_square) / vector.fold(0.0, add_square)).sqrt();
            if quotient <= SINGULAR_ROUNDINGS * T::EPSILON * (n as f64).sqrt() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes from a residual its orthogonal projection `z` on the null space. That solves `N Nᴴ z = N Nᴴ r`, by conjugate gradients.
    ///
    /// The rounding errors in a right-hand side have a component along each null vector. The factor leaves all of that in the lifted rows,
    /// where it is up to `√n` roundings. With the component taken from the residual, each row keeps about one.
    pub fn remove_from(&mut self, residual: &mut Vector<T>) -> Result<()> {
        let scales = self.scaled.scales.to_vec()?;
        let mut rest =
            Vec::from_iter(residual.to_vec()?.into_iter().zip(&scales).map(|(r, &s)| scaled(r, s)));
        let (mut direction, mut last_square, mut first_energy) = (vec![T::default(); rest.len()], 1.0, None);
        for _ in 0..MAX_STEPS.min(self.lifted.len() + self.dependents.len()) {
            let gradient = self.product(&rest, &scales)?;
            let (square, energy) = (dot(&gradient, &gradient), dot(&rest, &gradient));
            if !energy.is_normal() || energy <= REDUCTION * *first_energy.get_or_insert(energy) {
                break;
            }
            for (entry, &steepest) in direction.iter_mut().zip(&gradient) {
                *entry = steepest + scaled(*entry, square / last_square);
            }
            let step = square / dot(&direction, &self.product(&direction, &scales)?);
            rest.iter_mut().zip(&direction).for_each(|(entry, &along)| *entry -= scaled(along, step));
            last_square = square;
        }
        let unscaled = Vec::from_iter(rest.into_iter().zip(&scales).map(|(r, &s)| scaled(r, s.recip())));
        if unscaled.iter().all(|&r| modulus(r).is_finite()) {
            residual.copy_from(&unscaled.into())
        } else {
            Ok(())
        }
    }

    /// `N` has the null vectors on the left. Those on the right of a complex symmetric matrix are their conjugates.
    fn turned(&self, entry: T) -> T {
        self.scaled.symmetry.mirror(entry).conj()
    }

    /// `N Nᴴ v`, which is the sum over the two kinds of null vectors.
    fn product(&mut self, v: &[T], scales: &[f64]) -> Result<Vec<T>> {
        let unscaled =
            Vec::from_iter(v.iter().zip(scales).map(|(&entry, &scale)| scaled(entry, scale.recip())));
        let mut sum = self.through_lifted(&unscaled)?;
        if !self.dependents.is_empty() {
            let others = self.through_dependents(&unscaled, scales)?;
            sum.iter_mut().zip(others).for_each(|(sum, other)| *sum += other);
        }
        Ok(sum
            .into_iter()
            .zip(scales)
            .map(|(entry, &scale)| scaled(self.turned(entry), scale.recip()))
            .collect())
    }

    /// The forward solve leaves `Nᴴ v` in the lifted rows, and the backward one spreads it.
    fn through_lifted(&mut self, v: &[T]) -> Result<Vec<T>> {
        let solved = self.engine.solved(v.to_vec(), self.scaled, Substitutions::Forward)?.into_vec()?;
        let mut kept = vec![T::default(); v.len()];
        self.lifted.iter().for_each(|&row| kept[row as usize] = self.turned(solved[row as usize]));
        self.engine.solved(kept, self.scaled, Substitutions::Backward)?.into_vec()
    }

    /// The factor `M` has no rows for the dependents. But `v − A M⁻¹ v` has `Nᴴ v` there, and `w − M⁻¹ A w` spreads a `w` from there.
    fn through_dependents(&mut self, v: &[T], scales: &[f64]) -> Result<Vec<T>> {
        let (a, mut w) = (self.a, vec![T::default(); v.len()]);
        let mut residuals = Residuals::new(Columns::single(v.len()), a.device())?;
        residuals.compute(a, &self.engine.solved(v.to_vec(), self.scaled, Substitutions::Both)?, None)?;
        let negated = residuals.values.to_vec()?;
        for row in self.dependents.iter().map(|&row| row as usize) {
            w[row] = scaled(self.turned(scaled(v[row] + negated[row], scales[row])), scales[row]);
        }
        residuals.compute(a, &Vector::from(&w[..]).to(a.device())?, None)?;
        let spread = self.engine.solved(residuals.values.into_vec()?, self.scaled, Substitutions::Both)?;
        Ok(w.into_iter().zip(spread.into_vec()?).map(|(own, other)| own + other).collect())
    }
}

/// The real part of `xᴴ y`.
fn dot<T: Scalar>(x: &[T], y: &[T]) -> f64 {
    x.iter().zip(y).map(|(&x, &y)| x.widen().conj() * y.widen()).sum::<Complex64>().re
}
