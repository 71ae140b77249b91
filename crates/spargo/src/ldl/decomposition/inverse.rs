//! The selected inverse of an indefinite matrix.
//!
//! A factor tolerates a growth of its entries, because its solves are refined. An inversion is not, so its result is tested.

use rayon::prelude::*;

use super::Decomposition;
use crate::{
    Batch, Bsr, Complex64, Error, Result, Scalar, Vector,
    ldl::{Symmetry, cuda, engine::Scaled, scaling::plain_scales},
    multifrontal::Inverted,
};

impl<T: Scalar> Decomposition<T> {
    /// `A⁻¹` on the diagonal and on the pattern of `a`, which is the last matrix.
    ///
    /// If that has lost over a third of its digits, it comes from another factorization on the host, with about the least possible growth.
    pub fn selected_inverse(&mut self, a: &Bsr<T>) -> Result<Inverted<T>> {
        self.summary()?;
        self.avoided_error().map_or(Ok(()), Err::<(), Error>)?;
        let (mut inverse, error) = self.own_inverse(a)?;
        if error > T::EPSILON.powf(2.0 / 3.0) {
            let on_host = a.on_host()?;
            let mut stable = self.most_stable(&on_host, plain_scales(&on_host)?.0)?;
            // Under the plain scaling, a regular matrix can look singular.
            let other = stable.lost.is_empty().then(|| stable.own_inverse(&on_host)).transpose()?;
            if let Some((Inverted { diagonal, entries }, _)) = other.filter(|other| other.1 < error) {
                inverse = Inverted {
                    diagonal: diagonal.moved_to(a.device())?,
                    entries: entries.moved_to(a.device())?,
                };
            }
        }
        Batch::from(inverse.diagonal.view()).check_finite("the inverse")?;
        match Bsr::new(a.pattern().clone(), inverse.entries.view())?.check_finite() {
            Err(Error::NotFinite { row, column, .. }) => Err(Error::not_finite("the inverse", row, column)),
            outcome => outcome.map(|()| inverse),
        }
    }

    /// With its [`diagonal_error`].
    fn own_inverse(&mut self, a: &Bsr<T>) -> Result<(Inverted<T>, f64)> {
        let scaled = Scaled { scales: &self.scales, symmetry: self.symmetry };
        let inverse = self.engine.as_mut().ok_or_else(Error::no_values)?.invert(scaled, a.pattern())?;
        let error = diagonal_error(a, &inverse.entries, self.symmetry)?;
        Ok((inverse, error))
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
