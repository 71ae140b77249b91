//! Preconditioned conjugate gradients (Hestenes and Stiefel, 1952).

use super::{
    cycle::{Cycle, Iterate},
    monitor::End,
    space::{Owned, Recurrence},
};
use crate::{Result, Scalar};

pub(super) const VECTORS: usize = 2;

pub(super) fn run<T: Scalar>(
    cycle: &mut Cycle<T>,
    mut it: Iterate<T>,
    [p, q]: &mut [Owned<T>; VECTORS],
) -> Result<End> {
    cycle.precondition(it.r, p)?;
    let mut rho = cycle.space.unweighted_dot(it.r, p)?;
    loop {
        // α = (r, M⁻¹r) / (p, Ap)
        cycle.multiply(p, q)?;
        let alpha = rho.over(cycle.space.unweighted_dot(p, q)?);
        if let Some(end) = cycle.advance(&mut it, alpha, [p, q], None)? {
            return Ok(end);
        }

        // p = M⁻¹r + βp, where a definite M makes β positive.
        let z = &mut *q;
        cycle.precondition(it.r, z)?;
        let next_rho = cycle.space.unweighted_dot(it.r, z)?;
        let beta = next_rho.over(rho);
        cycle.space.update_direction(p, z, beta, Recurrence::Cg)?;
        cycle.monitor.expect_positive(beta);
        rho = next_rho;
    }
}
