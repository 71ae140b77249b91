//! Entries of the inverse, and gradients with respect to the matrix.

use super::Factor;
use crate::{
    Batch, Bsr, Dense, Error, Result, Scalar, Vector, dense::View, error::require, multifrontal::Inverted,
};

/// Part of a Hermitian matrix, on the factor's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct Selected<T> {
    /// Its entries wherever the analyzed pattern has one.
    pub entries: Bsr<'static, T>,
    /// Its diagonal, which that pattern need not have.
    pub diagonal: Vector<'static, T>,
}

impl<T: Scalar> Factor<T> {
    /// The diagonal of `A⁻¹`. It takes nearly as long as the [`selected_inverse`](Self::selected_inverse).
    pub fn inverse_diagonal(&mut self) -> Result<Vector<'static, T>> {
        Ok(self.invert(None, false)?.diagonal)
    }

    /// `A⁻¹` on the pattern of `A`, which is also the gradient of `ln det A`. It takes twice the flops of a factorization.
    ///
    /// If pivots were lifted, the matrix has no inverse, and this is the error that they avoided.
    pub fn selected_inverse(&mut self) -> Result<Selected<T>> {
        let inverted = self.invert(None, true)?;
        self.selected(inverted)
    }

    /// The Hermitian gradient of `Re tr(Uᴴ G V)` with respect to `A = G Gᴴ`, on the pattern of `A`. It costs about a selected inverse.
    ///
    /// That differentiates the halves of a solve. If `g` is the gradient of `x = G⁻¹ b`, take `U = −G⁻ᴴ g` and `V = x`.
    /// If it is that of `x = G⁻ᴴ b`, take `U = −x` and `V = G⁻¹ g`. This does not wait for a GPU, and lets a NaN through.
    pub fn gradient(&mut self, u: &Dense<T>, v: &Dense<T>) -> Result<Selected<T>> {
        let (n, (rows, width)) = (self.analysis.permutation().len(), u.shape());
        require!(
            rows == n && v.shape() == u.shape(),
            "U and V must both have {n} rows and one width, but are {rows} × {width} and {} × {}",
            v.shape().0,
            v.shape().1
        );
        u.device().expect(&self.device, "U")?;
        v.device().expect(&self.device, "V")?;
        let (u, v) = (Batch::from(u.view()), Batch::from(v.view()));
        let inverted = self.invert(Some([View::of(&u)?, View::of(&v)?]), true)?;
        self.selected(inverted)
    }

    fn invert(&mut self, seed: Option<[View<T>; 2]>, wants_entries: bool) -> Result<Inverted<T>> {
        self.check()?;
        self.avoided_error().map_or(Ok(()), Err::<(), Error>)?;
        let inverted = self.engine.invert(seed, wants_entries)?;
        // No entry of a positive definite matrix is larger than all of its diagonal.
        if seed.is_none() {
            Batch::from(inverted.diagonal.view()).check_finite("the inverse")?;
        }
        Ok(inverted)
    }

    fn selected(&self, Inverted { diagonal, entries }: Inverted<T>) -> Result<Selected<T>> {
        Ok(Selected { entries: Bsr::new(self.engine.pattern().clone(), entries)?, diagonal })
    }
}
