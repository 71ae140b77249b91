//! BiCGSTAB (van der Vorst, 1992), preconditioned from the right.

use super::{
    cycle::{Cycle, Iterate},
    monitor::End,
    space::{Owned, Recurrence},
};
use crate::{Result, Scalar};

pub(super) const VECTORS: usize = 5;

/// After a breakdown, the shadow residual is noise: the usual choice, `r`, would often break down again.
pub(super) fn run<T: Scalar>(
    cycle: &mut Cycle<T>,
    mut it: Iterate<T>,
    [shadow, p, v, t, y]: &mut [Owned<T>; VECTORS],
    breakdowns: usize,
) -> Result<End> {
    match breakdowns {
        0 => cycle.space.axpby(shadow, 1.0, it.r, 0.0)?,
        seed => *shadow = cycle.space.noise(seed as u64)?,
    }
    cycle.space.axpby(p, 1.0, it.r, 0.0)?;
    let mut rho = cycle.space.dots(shadow, &[it.r])?;
    loop {
        // The step of BiCG: v = AM⁻¹p and α = ρ / σ.
        cycle.precondition(p, y)?;
        cycle.multiply(y, v)?;
        let sigma = cycle.space.dots(shadow, &[v])?;
        if let Some(end) = cycle.advance(&mut it, rho.over(sigma), [y, v], None)? {
            return Ok(end);
        }

        // The step of least residual: t = AM⁻¹r and ω = (t, r) / (t, t).
        cycle.precondition(it.r, y)?;
        cycle.multiply(y, t)?;
        let tr = cycle.space.dots(t, &[it.r, t])?;
        let tt = tr.plus(1);
        if let Some(end) = cycle.advance(&mut it, tr.over(tt), [y, t], Some(shadow))? {
            return Ok(end);
        }

        // p = r + β (p − ωv), where β = ρ / (σω) with the new ρ = (shadow, r).
        rho = it.squared.plus(1);
        cycle.space.update_direction(
            p,
            it.r,
            rho.over(sigma),
            Recurrence::BiCgStab { gamma: tt.over(tr), v },
        )?;
    }
}
