//! The part of a residual that no solution of a singular system can remove.
//!
//! The rounding errors in a right-hand side have a component along each null vector. A factor with lifted pivots leaves all of that in
//! the rows of those pivots, where it is up to `√n` roundings. With the component taken from the residual, each row keeps about one.

use super::engine::{Engine, Scaled};
use crate::{
    Complex64, Result, Scalar, Vector,
    multifrontal::Substitutions,
    scalar::{modulus, scaled},
};

/// Conjugate gradients are exact for so many null vectors, and gain on more.
const MAX_STEPS: usize = 8;

/// They stop once the square of what is left in the lifted rows has fallen by this factor.
const REDUCTION: f64 = 1e-6;

/// The null vectors `N` of the scaled matrix, each with a 1 in the row of its lifted pivot.
pub(super) struct NullSpace<'a, 'e, T> {
    pub engine: &'e mut dyn Engine<T>,
    pub scaled: Scaled<'a>,
    /// The matrix's rows whose pivots were lifted.
    pub lifted: &'a [u32],
}

impl<T: Scalar> NullSpace<'_, '_, T> {
    /// Takes from a residual its orthogonal projection `z` on the null space. That solves `N Nᴴ z = N Nᴴ r`, by conjugate gradients.
    pub fn remove_from(&mut self, residual: &mut Vector<T>) -> Result<()> {
        let scales = self.scaled.scales.to_vec()?;
        let mut rest =
            Vec::from_iter(residual.to_vec()?.into_iter().zip(&scales).map(|(r, &s)| scaled(r, s)));
        let (mut direction, mut last_square, mut first_energy) = (vec![T::default(); rest.len()], 1.0, None);
        for _ in 0..MAX_STEPS.min(self.lifted.len()) {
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

    /// `N Nᴴ v`. The forward solve leaves `Nᴴ v` in the lifted rows, and the backward one spreads it.
    ///
    /// The null vectors on the left of a complex symmetric matrix are the conjugates of those on its right.
    fn product(&mut self, v: &[T], scales: &[f64]) -> Result<Vec<T>> {
        let symmetry = self.scaled.symmetry;
        let turned = |entry: T| symmetry.mirror(entry).conj();
        let unscaled = v.iter().zip(scales).map(|(&entry, &scale)| scaled(entry, scale.recip()));
        let solved =
            self.engine.half_solve(unscaled.collect(), self.scaled, Substitutions::Forward)?.into_vec()?;
        let mut kept = vec![T::default(); v.len()];
        self.lifted.iter().for_each(|&row| kept[row as usize] = turned(solved[row as usize]));
        let spread = self.engine.half_solve(kept, self.scaled, Substitutions::Backward)?.into_vec()?;
        Ok(spread
            .into_iter()
            .zip(scales)
            .map(|(entry, &scale)| scaled(turned(entry), scale.recip()))
            .collect())
    }
}

/// The real part of `xᴴ y`.
fn dot<T: Scalar>(x: &[T], y: &[T]) -> f64 {
    x.iter().zip(y).map(|(&x, &y)| x.widen().conj() * y.widen()).sum::<Complex64>().re
}
