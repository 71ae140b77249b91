//! The product of a distributed matrix with a vector.

use std::cell::RefCell;

use super::{Exchange, kernels};
use crate::{Bsr, Result, Scalar, Vector, device::Indices};

/// `y = A x` in two steps. While the ghosts of `x` travel, all rows are multiplied with zeros in their place. The few rows that have ghosts then get those terms.
pub(crate) struct OverlappedProduct<'a, T> {
    a: &'a Bsr<'a, T>,
    rows_with_ghosts: Indices,
    workspace: RefCell<Workspace<T>>,
}

struct Workspace<T> {
    exchange: Exchange<T>,
    /// `x`, extended by zeros.
    padded: Vector<'static, T>,
    ghosts: Vector<'static, T>,
}

impl<'a, T: Scalar> OverlappedProduct<'a, T> {
    pub fn new(a: &'a Bsr<'a, T>) -> Result<Self> {
        let ((own, extended), device) = (a.shape(), a.device());
        a.pattern().cut_tiles()?;
        let workspace = Workspace {
            exchange: Exchange::new(a.pattern())?,
            padded: Vector::zeros(extended, device)?,
            ghosts: Vector::for_overwrite(extended - own, device)?,
        };
        Ok(Self { a, rows_with_ghosts: kernels::rows_with_ghosts(a.pattern())?, workspace: workspace.into() })
    }

    /// Both vectors have the rank's own entries alone. Errors are [deferred](crate::ranks).
    pub fn apply_into(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let Workspace { exchange, padded, ghosts } = &mut *self.workspace.borrow_mut();
        let mut multiply = || {
            padded.slice_mut(0..x.len())?.copy_from(x)?;
            self.a.apply_into(padded, y)
        };
        let mut outcome = Ok(());
        exchange.fetch_into(x, ghosts, &mut || outcome = multiply())?;
        let outcome =
            outcome.and_then(|()| kernels::add_ghost_terms(self.a, &self.rows_with_ghosts, ghosts, y));
        self.a.pattern().ranks().defer(outcome)
    }
}
