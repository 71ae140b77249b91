//! BiCGSTAB (van der Vorst, 1992), preconditioned from the right.

use super::{
    cycle::{Cycle, Iterate},
    monitor::End,
    space::Owned,
};
use crate::{Real, Result, Vector};

pub(super) const VECTORS: usize = 5;

/// After a breakdown, the shadow residual is noise: the usual choice, `r`, would often break down again.
pub(super) fn run<T: Real>(
    cycle: &mut Cycle<T>,
    mut it: Iterate<T>,
    [shadow, p, v, t, y]: &mut [Owned<T>; VECTORS],
    breakdowns: usize,
) -> Result<End> {
    match breakdowns {
        0 => cycle.space.combine(shadow, 1.0, it.r, 0.0)?,
        seed => *shadow = Vector::noise(shadow.len(), seed as u64, shadow.device())?,
    }
    cycle.space.combine(p, 1.0, it.r, 0.0)?;
    let mut rho = cycle.space.dots(it.r, &[shadow])?;
    loop {
        // The step of BiCG: v = AM⁻¹p and α = ρ / σ.
        cycle.precondition(p, y)?;
        cycle.multiply(y, v)?;
        let sigma = cycle.space.dots(v, &[shadow])?;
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

        // p = r + β (p − ωv), where β = ρ / (σω) with the new ρ = (r, shadow).
        rho = it.squared.plus(1);
        cycle.space.redirect(p, it.r, rho.over(sigma), Some((tt.over(tr), v)))?;
    }
}
