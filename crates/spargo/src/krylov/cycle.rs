//! What a method works with during one cycle.

use super::{
    Operator, Preconditioner,
    monitor::{End, Monitor},
    space::{Advance, Owned, Ratio, Slot, Space},
};
use crate::{Result, Scalar, Vector};

/// The task `A d = r`, from `d = 0` and with `‖r‖₂` near 1.
pub(super) struct Cycle<'a, 'm, T: Scalar> {
    pub a: &'a dyn Operator<T>,
    pub m: Inverse<'a, 'm, T>,
    pub space: &'a mut Space<T>,
    pub monitor: &'a mut Monitor,
    pub rounding: Option<&'a Rounding<'a, T>>,
}

/// For a correction `d`, the norm of `ε |A| |d|`: the rounding errors in its residual.
pub(super) type Rounding<'a, T> = dyn Fn(&Vector<T>) -> Result<f64> + 'a;

/// `M⁻¹`.
pub(super) enum Inverse<'a, 'm, T> {
    Given(&'a mut (dyn Preconditioner<T> + 'm)),
    /// With no preconditioner, a power of two keeps `A M⁻¹` near unit size, and so its squares in range.
    Multiple(f64),
}

/// The correction, and its residual with the slot of the squared norm.
pub(super) struct Iterate<'a, T> {
    pub d: &'a mut Owned<T>,
    pub r: &'a mut Owned<T>,
    pub squared: Slot,
}

impl<T: Scalar> Cycle<'_, '_, T> {
    // A caller's code gets views, so that it cannot replace one of our vectors by one of another length.

    pub fn multiply(&self, x: &Vector<T>, y: &mut Owned<T>) -> Result<()> {
        self.a.apply_into(x, &mut y.view_mut())
    }

    pub fn precondition(&mut self, r: &Vector<T>, z: &mut Owned<T>) -> Result<()> {
        match &mut self.m {
            Inverse::Given(m) => self.space.ranks.defer(m.apply_into(r, &mut z.view_mut())),
            Inverse::Multiple(multiple) => self.space.axpby(z, *multiple, r, 0.0),
        }
    }

    /// Takes the step `d += α p`, `r −= α q`, and says if the cycle is known to have ended.
    /// The slot after `iterate.squared` then holds `(shadow, r)`.
    pub fn advance(
        &mut self,
        iterate: &mut Iterate<T>,
        alpha: Ratio,
        [p, q]: [&Vector<T>; 2],
        shadow: Option<&Vector<T>>,
    ) -> Result<Option<End>> {
        let step = Advance { alpha, p, q, shadow, previous: iterate.squared, band: self.monitor.band };
        iterate.squared = self.space.advance(iterate.d, iterate.r, step)?;
        let end = self.monitor.after_step(self.space, iterate.squared)?;

        // On a system with no solution, `d` grows until no later iterate can be better than an earlier one.
        if end.is_none()
            && let Some(least) = self.monitor.stalled_at_checkpoint()
            && let Some(rounding) = self.rounding
            && rounding(iterate.d)? >= least
        {
            return Ok(Some(End::Diverged));
        }
        Ok(end)
    }
}
