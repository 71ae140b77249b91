//! Right-hand sides on their way in, and solutions on their way out.

use super::Report;
use crate::{
    Batch, Device, Error, Layout, Matrix, Result, Scalar, Vector,
    dense::{Region, View},
    error::require,
    matrix::Columns,
    names::counted,
};

/// What a solve of any number of right-hand sides gives.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solve may have failed"]
pub struct Solution<T> {
    /// The solutions, in the shape and on the device of the right-hand sides, by columns.
    /// After a failure they are the best iterates, or for a matrix of a batch NaN.
    pub x: Batch<'static, T>,
    /// How it went. [`Report::check`] makes an error of a failure.
    pub report: Report,
}

/// A matrix with its right-hand sides, on one device.
pub(super) struct Block<'a, T> {
    pub a: &'a Matrix<'a, T>,
    pub columns: Columns,
    pub b: &'a Vector<'a, T>,
}

impl Columns {
    /// The shape of right-hand sides that must suit this matrix.
    pub(super) fn of<T: Scalar>(a: &Matrix<T>, b: &Batch<T>) -> Result<Self> {
        let ((rows, width), matrices, n) = (b.shape(), b.count(), a.shape().0);
        let noun = if width == 1 { "entry" } else { "row" };
        require!(rows == n, "the right-hand side has {}, but needs {n}", counted(rows, noun));
        require!(
            matrices == a.count(),
            "the right-hand side is a batch of {matrices}, but the matrix one of {}",
            a.count()
        );
        Ok(Self { matrices, width, rows })
    }

    /// Gives a block its shape.
    pub(super) fn batch<T: Scalar>(self, values: Vector<'_, T>) -> Result<Batch<'_, T>> {
        Batch::new(self.matrices, (self.rows, self.width), Layout::ColumnMajor, values)
    }

    /// A batch of this shape as a block on `device`, which is its own memory if possible.
    pub(crate) fn pack<'a, T: Scalar>(self, given: &'a Batch<T>, device: &Device) -> Result<Vector<'a, T>> {
        let is_by_columns = given.layout() == Layout::ColumnMajor || self.rows.min(self.width) <= 1;
        if is_by_columns && given.values().len() == self.len() {
            return if given.device() == device {
                Ok(given.values().view())
            } else {
                given.values().to(device)
            };
        }
        let moved = (given.device() != device).then(|| given.to(device)).transpose()?;
        let mut packed = self.batch(Vector::for_overwrite(self.len(), device)?)?;
        // SAFETY: `packed` is ours.
        unsafe {
            View::of_mut(&mut packed)?.copy_from(View::of(moved.as_ref().unwrap_or(given))?, Region::All)
        }?;
        Ok(packed.into_values())
    }

    /// Where a solve starts: at a copy of the guess, or at zero.
    pub(super) fn start<T: Scalar>(
        self,
        guess: Option<&Batch<T>>,
        device: &Device,
    ) -> Result<Vector<'static, T>> {
        let Some(guess) = guess else { return Vector::zeros(self.len(), device) };
        let (rows, width) = guess.shape();
        require!(
            (rows, width) == (self.rows, self.width),
            "the guess is {rows} × {width}, but the right-hand side {} × {}",
            self.rows,
            self.width
        );
        require!(
            guess.count() == self.matrices,
            "the guess is a batch of {}, but the matrix one of {}",
            guess.count(),
            self.matrices
        );
        self.pack(guess, device)?.to(device)
    }

    /// A block as a batch on `device`.
    pub(super) fn unpack<T: Scalar>(
        self,
        x: Vector<'static, T>,
        device: &Device,
    ) -> Result<Batch<'static, T>> {
        self.batch(if x.device() == device { x } else { x.to(device)? })
    }
}

impl<T: Scalar> Block<'_, T> {
    /// The norm of each column of a block like `b`, over all ranks.
    pub fn norms(&self, v: &Vector<T>) -> Result<Vec<f64>> {
        self.columns.norms_across(self.a.ranks(), v)
    }

    /// The same, or an error with the position of a NaN or an infinity. The norm of finite entries may still be infinite.
    pub fn checked_norms(&self, v: &Vector<T>, operand: &'static str) -> Result<Vec<f64>> {
        let norms = self.norms(v)?;
        if !norms.iter().all(|norm| norm.is_finite()) {
            let mut checked = self.columns.batch(v.view())?.check_finite(operand);
            if let (Err(Error::NotFinite { row, .. }), Some(pattern)) =
                (&mut checked, self.a.distributed_pattern())
            {
                *row = pattern.global_index(*row);
            }
            self.a.ranks().together(|| checked)?;
        }
        Ok(norms)
    }

    /// Starts from zero in place of guesses that have overflowed.
    pub fn clear_unless_finite(&self, x: &mut Vector<T>) -> Result<()> {
        if self.norms(x)?.iter().all(|norm| norm.is_finite()) { Ok(()) } else { x.fill_bytes(0) }
    }

    /// This rank's part of a random vector.
    pub fn noise(&self, seed: u64) -> Result<Vector<'static, T>> {
        Vector::noise(self.columns.rows, self.a.ranks().own_seed(seed), self.b.device())
    }
}
