//! The factor of the normal equations' matrix, `A diag(d) Aᴴ + σ I`.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use super::{Analysis, Factor, Options};
use crate::{Batch, Bsr, Device, Layout, Pattern, Product, Result, Scalar, Vector, matrix::Columns};

/// The two triangles of a product are rounded apart. They are mirror images by construction, so the test need not be a real one.
const SYMMETRY_TOLERANCE: f64 = 0.5;

/// The Cholesky factor of `A diag(d) Aᴴ + σ I` for a rectangular `A`, as an interior-point method needs. It dereferences to a [`Factor`].
///
/// The product's pattern comes from that of `A`, so no entry is lost by cancelling, and it serves for all weights `d`.
/// Each product is formed on the factor's device.
///
/// ```
/// use spargo::{Csr, Device, Vector, cholesky::{NormalFactor, Options}};
///
/// let a = Csr::from_arrays((2, 2), &[0, 2, 4], &[0, 1, 0, 1], &[1.0, 1.0, 1.0, -1.0])?;
/// let mut factor = NormalFactor::allocate(&a, &Options::default(), &Device::cpu())?;
/// factor.refactor(None, None, None)?; // A Aᵀ is diagonal
/// factor.refactor(None, Some(&Vector::from(vec![1.0, 2.0])), None)?; // and this is not
/// assert!((factor.log_determinant()? - 8f64.ln()).abs() < 1e-14);
/// # Ok::<(), spargo::Error>(())
/// ```
pub struct NormalFactor<T> {
    /// `A` in scalar entries, and `Aᴴ`.
    a: Bsr<'static, T>,
    adjoint: Bsr<'static, T>,
    weights: Vector<'static, T>,
    product: Pattern,
    factor: Factor<T>,
}

impl<T: Scalar> NormalFactor<T> {
    /// Copies `A` to a device, analyzes the product, and takes the memory for its factor.
    /// That has no values until a [`refactor`](Self::refactor). The weights start as ones, and the shift as zero.
    pub fn allocate(a: &Bsr<T>, options: &Options, device: &Device) -> Result<Self> {
        a.check_finite()?;
        let a = a.in_blocks(1)?.to(device)?;
        let adjoint = a.adjoint()?;
        let product = Product::new(a.pattern(), adjoint.pattern())?.pattern().clone();
        let options = options.clone().layout(Layout::RowMajor).symmetry_tolerance(SYMMETRY_TOLERANCE);
        let factor = Factor::allocate(&Analysis::new(&product, &options)?, device)?;
        Ok(Self { weights: Vector::ones(a.shape().1, device)?, a, adjoint, product, factor })
    }

    /// Factors with a new `A`, new weights or a new shift, and keeps the last of each that is not given. They may be on any device.
    ///
    /// `A` has the entries of the first, or fewer. Earlier updates of the factor are dropped.
    /// After a failure, the solves fail too until a refactor succeeds.
    pub fn refactor(
        &mut self,
        a: Option<&Bsr<T>>,
        weights: Option<&Vector<f64>>,
        shift: Option<f64>,
    ) -> Result<()> {
        self.factor.forget();
        if let Some(a) = a {
            self.take_matrix(a)?;
        }
        if let Some(weights) = weights {
            self.take_weights(weights)?;
        }
        let mut weighted = self.a.to(self.a.device())?;
        weighted.scale(None, Some(&self.weights))?;
        let product = weighted.multiply_onto(&self.adjoint, &self.product)?;
        let shift = shift.unwrap_or(self.factor.shift);
        self.factor
            .refactor_shifted(&product, shift)
            .map_err(|error| error.of_operand("the product A diag(d) Aᴴ"))
    }

    fn take_matrix(&mut self, a: &Bsr<T>) -> Result<()> {
        a.check_finite()?;
        let (scalars, pattern) = (a.in_blocks(1)?, self.a.pattern().clone());
        let conformed = if *scalars.pattern() == pattern { scalars } else { scalars.on_pattern(&pattern)? };
        self.a.values_mut().copy_from(conformed.values())?;
        self.adjoint = self.a.adjoint()?;
        Ok(())
    }

    fn take_weights(&mut self, weights: &Vector<f64>) -> Result<()> {
        let (len, device) = (self.a.shape().1, self.a.device());
        weights.expect(len, weights.device(), "the vector of weights")?;
        Batch::from(weights.view()).check_finite("the vector of weights")?;
        let mut converted = Vector::ones(len, device)?;
        Columns::single(len).scale(&mut converted, &weights.view().moved_to(device)?, None)?;
        self.weights = converted;
        Ok(())
    }
}

impl<T> Deref for NormalFactor<T> {
    type Target = Factor<T>;

    fn deref(&self) -> &Factor<T> {
        &self.factor
    }
}

impl<T> DerefMut for NormalFactor<T> {
    fn deref_mut(&mut self) -> &mut Factor<T> {
        &mut self.factor
    }
}

impl<T: Scalar> fmt::Debug for NormalFactor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NormalFactor({:?} of {:?})", self.factor, self.a.pattern())
    }
}
