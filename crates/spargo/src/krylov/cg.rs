//! Preconditioned conjugate gradients (Hestenes and Stiefel, 1952).

use super::{
    cycle::{Cycle, Iterate},
    monitor::End,
    space::Owned,
};
use crate::{Real, Result};

pub(super) const VECTORS: usize = 2;

pub(super) fn run<T: Real>(
    cycle: &mut Cycle<T>,
    mut it: Iterate<T>,
    [p, q]: &mut [Owned<T>; VECTORS],
) -> Result<End> {
    cycle.precondition(it.r, p)?;
    let mut rho = cycle.space.dots(it.r, &[p])?;
    loop {
        // α = (r, M⁻¹r) / (p, Ap)
        cycle.multiply(p, q)?;
        let alpha = rho.over(cycle.space.dots(p, &[q])?);
        if let Some(end) = cycle.advance(&mut it, alpha, [p, q], None)? {
            return Ok(end);
        }

        // p = M⁻¹r + βp
        let z = &mut *q;
        cycle.precondition(it.r, z)?;
        let next_rho = cycle.space.dots(it.r, &[z])?;
        cycle.space.redirect(p, z, next_rho.over(rho), None)?;
        rho = next_rho;
    }
}
