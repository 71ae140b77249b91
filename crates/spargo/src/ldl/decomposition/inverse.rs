//! The selected inverse of an indefinite matrix.
//!
//! A factor tolerates a growth of its entries, because its solves are refined. An inversion is not, and can lose the square
//! of that growth, so its error is estimated.

use rayon::prelude::*;

use super::Decomposition;
use crate::{
    Batch, Bsr, Complex64, Error, Result, Scalar, Vector,
    device::host,
    error::require,
    ldl::{
        Symmetry, cuda,
        engine::Scaled,
        scaling::{are_alike, plain_scales},
    },
    multifrontal::Inverted,
    solve::rule::MOST_ERROR,
};

/// Up to this growth under the plain scaling, an inversion is about as accurate as one of a definite matrix.
const HARMLESS_GROWTH: f64 = 16.0;

/// A multiple of the inverse is rounded quite differently, since this has no short binary form.
const MULTIPLE: f64 = 0.7;

impl<T: Scalar> Decomposition<T> {
    /// `A⁻¹` on the diagonal and on the pattern of `a`, which is the last matrix.
    ///
    /// If that has lost over a third of its digits, it comes from another factorization on the host, in double precision and with about
    /// the least possible growth. One that still has no two correct digits is refused.
    pub fn selected_inverse(&mut self, a: &Bsr<T>) -> Result<Inverted<T>> {
        self.summary()?;
        self.avoided_error().map_or(Ok(()), Err::<(), Error>)?;
        let (plain, _) = plain_scales(a)?;
        let (mut inverse, mut error) = self.own_inverse(a, &plain)?;
        if error > T::EPSILON.powf(2.0 / 3.0) {
            let other = match T::IS_COMPLEX {
                true => self.stable_inverse::<Complex64>(a, &plain)?,
                false => self.stable_inverse::<f64>(a, &plain)?,
            };
            if let Some(better) = other.filter(|other| other.1 < error) {
                (inverse, error) = better;
            }
        }
        Batch::from(inverse.diagonal.view()).check_finite("the inverse")?;
        Bsr::new(a.pattern().clone(), inverse.entries.view())?
            .check_finite()
            .map_err(|error| error.of_operand("the inverse"))?;
        require!(
            error <= MOST_ERROR,
            "the matrix is too ill-conditioned for a selected inverse, whose relative error would be about {error:.0e}"
        );
        Ok(inverse)
    }

    /// The inverse and its error from the most stable factor in the type `Wide`, unless the matrix looks singular under its plain scaling.
    fn stable_inverse<Wide: Scalar>(
        &self,
        a: &Bsr<T>,
        plain: &Vector<f64>,
    ) -> Result<Option<(Inverted<T>, f64)>> {
        let wide = a.on_host()?.cast::<Wide>()?;
        let mut stable = self.most_stable(&wide, plain.to(wide.device())?)?;
        if !stable.lost.is_empty() {
            return Ok(None);
        }
        let (Inverted { diagonal, entries }, error) = stable.own_inverse(&wide, plain)?;
        let narrowed = |values: Vector<Wide>| {
            let values = values.as_slice()?;
            Vector::from(host::tabulate(values.len(), |k| T::narrow(values[k].widen()))?).moved_to(a.device())
        };
        Ok(Some((Inverted { diagonal: narrowed(diagonal)?, entries: narrowed(entries)? }, error)))
    }

    /// With an estimate of its relative error.
    fn own_inverse(&mut self, a: &Bsr<T>, plain: &Vector<f64>) -> Result<(Inverted<T>, f64)> {
        let scaled = Scaled { scales: &self.scales, symmetry: self.symmetry };
        let engine = self.engine.as_mut().ok_or_else(Error::no_values)?;
        let signs = engine.pivots().signs.to(a.device())?;
        let inverse = engine.invert(scaled, &signs, Some(a.pattern()))?;
        let error = diagonal_error(a, &inverse.entries, self.symmetry)?;
        if self.growth <= HARMLESS_GROWTH && are_alike(plain, &self.scales)? {
            return Ok((inverse, error));
        }

        // The diagonal of Z loses the most, and where that of A is small, A Z hardly shows it. A second rounding of it does.
        let multiples =
            Vector::from(Vec::from_iter(signs.into_vec()?.into_iter().map(|sign| MULTIPLE * sign)));
        let second = engine.invert(scaled, &multiples.moved_to(a.device())?, None)?.diagonal.into_vec()?;
        let pairs = inverse.diagonal.to_vec()?.into_iter().zip(second).zip(plain.to_vec()?);
        // The scaled inverse has a norm of at least about 1, so a smaller entry need not be more accurate than one of that size.
        let differences = pairs.map(|((first, second), scale)| {
            (first.widen() - second.widen() / MULTIPLE).l1_norm() / first.widen().l1_norm().max(scale * scale)
        });
        Ok((inverse, differences.fold(error, f64::max)))
    }
}

/// The diagonal of `A Z = I` needs `Z` only on the pattern of `A`. This is the largest error there, relative to the same entry of `|A| |Z|`.
fn diagonal_error<T: Scalar>(a: &Bsr<T>, inverse: &Vector<T>, symmetry: Symmetry) -> Result<f64> {
    if let Some(gpu) = a.device().gpu() {
        return cuda::diagonal_error(gpu, a, inverse, symmetry);
    }
    let (rows, values, inverse) = (a.pattern().rows(), a.values().as_slice()?, inverse.as_slice()?);
    let of_row = |i: usize| {
        let terms = rows.range(i).map(|k| values[k].widen() * symmetry.mirror(inverse[k]).widen());
        let (rest, size) =
            terms.fold((Complex64::ONE, 1.0), |(rest, size), term| (rest - term, size + term.l1_norm()));
        // A NaN counts as infinite.
        (rest.l1_norm() / size).min(f64::INFINITY)
    };
    Ok((0..rows.len()).into_par_iter().with_min_len(1 << 12).map(of_row).reduce(|| 0.0, f64::max))
}
