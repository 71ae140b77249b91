//! Which pivots are lost in rounding, and so stand for eigenvalues that are zero.
//!
//! Pivot `j` equals `vᴴ A v` for `v = L⁻ᴴ eⱼ`, so changing each entry of `A` by ε can change it by `ε |v|ᵀ |A| |v|`. It is *lost* if a few
//! times that reaches it, or if the rounding errors of the factorization have. Neither test depends on how the matrix is scaled.

use super::engine::{Engine, Findings, Scaled};
use crate::{
    Bsr, Matrix, Result, Scalar,
    dense::pivots::{SINGULAR_ROUNDINGS, suspect_ratio},
    device::host,
    matrix::{Columns, Residuals},
    multifrontal::Substitutions,
    random,
    scalar::{modulus, scaled},
};

/// The random vectors that estimate each `‖v‖`.
const PROBES: usize = 2;

/// The estimate of `‖v‖²` is hardly ever too small by this factor.
const MARGIN: f64 = 1e3;

/// The suspects are dealt out among so many vectors. Those that share one hardly disturb each other's test.
const TESTS: usize = 4;

/// The factor of a matrix, whose rows are eliminated in this order.
pub(super) struct Examination<'a, 'e, T> {
    pub a: &'a Bsr<'a, T>,
    pub order: &'a [u32],
    pub engine: &'e mut dyn Engine<T>,
    pub scaled: Scaled<'a>,
}

impl<T: Scalar> Examination<'_, '_, T> {
    /// The columns of the lost pivots, in ascending order. A pivot that was raised to the floor is among them.
    pub fn lost_pivots(&mut self, findings: Findings) -> Result<Vec<usize>> {
        let rounding = T::EPSILON * findings.growth.max(1.0);
        if findings.least_pivot >= suspect_ratio::<T>().max(MARGIN * rounding) {
            return Ok(Vec::new());
        }
        let steps = self.engine.pivots().steps()?;
        let mut lost = Vec::from_iter((0..steps.len()).filter(|&j| steps[j].is_raised()));
        let mut suspects = self.suspects(rounding)?;
        suspects.retain(|&j| !steps[j].is_raised());
        if !suspects.is_empty() {
            lost.extend(self.confirmed(&suspects)?);
            lost.sort_unstable();
        }
        Ok(lost)
    }

    /// The pivots that may be within so much rounding of `‖v‖²`. For a random `g`, entry `j` of `C⁻¹ g` has the variance `‖v‖² / |pivot|`.
    fn suspects(&mut self, rounding: f64) -> Result<Vec<usize>> {
        let n = self.order.len();
        let (scales, pivots) = (self.scaled.scales.to_vec()?, self.engine.pivots().values.to_vec()?);
        // Its entries have the variance 1, once the solve has scaled them.
        let noise =
            |k: usize| scaled(T::ONE, (random::uniform(0, k as u64) - 0.5) * 12f64.sqrt() / scales[k % n]);
        let solved = self
            .engine
            .half_solve(host::tabulate(PROBES * n, noise)?, self.scaled, Substitutions::Forward)?
            .into_vec()?;
        let variance = |j: usize| {
            let entries = solved[self.order[j] as usize..].iter().step_by(n);
            entries.map(|&entry| modulus(entry).powi(2)).sum::<f64>() / PROBES as f64
        };
        // ‖v‖ is at least 1. A variance that has overflowed is a suspect too.
        let is_clear = |j: usize| MARGIN * rounding * (variance(j) + modulus(pivots[j]).recip()) < 1.0;
        Ok((0..n).filter(|&j| !is_clear(j)).collect())
    }

    /// For `g` with ±1 at the suspects and `v = C⁻ᴴ S g`, an exact factor gives `C⁻¹ A v = g`. Each entry's error is that of its pivot.
    fn confirmed(&mut self, suspects: &[usize]) -> Result<Vec<usize>> {
        let (n, width) = (self.order.len(), TESTS.min(suspects.len()));
        let positions =
            Vec::from_iter(suspects.iter().enumerate().map(|(k, &j)| k % width * n + self.order[j] as usize));
        let sign = |position: usize| if random::bits(1, position as u64) & 1 == 0 { T::ONE } else { -T::ONE };
        let mut g = host::zeros(width * n)?;
        positions.iter().for_each(|&position| g[position] = sign(position));
        let v = self.engine.half_solve(g, self.scaled, Substitutions::Backward)?;

        // −A v in twice the precision, and the change of A v that moves vᴴ A v the most.
        let mut residuals = Residuals::new(Columns { matrices: 1, width, rows: n }, v.device())?;
        residuals.compute(&Matrix::Sparse(self.a.view()), &v, None)?;
        let worst_change = |(v, magnitude): (T, f64)| {
            let phase = self.scaled.symmetry.mirror(v).conj();
            if v == T::default() {
                v
            } else {
                scaled(phase, SINGULAR_ROUNDINGS * T::EPSILON * magnitude / modulus(v))
            }
        };
        let mut both = residuals.values.into_vec()?;
        both.extend(v.into_vec()?.into_iter().zip(residuals.magnitudes.into_vec()?).map(worst_change));

        let solved = self.engine.half_solve(both, self.scaled, Substitutions::Forward)?.into_vec()?;
        let (negated, changes) = solved.split_at(width * n);
        let is_sound =
            |position: usize| modulus(negated[position] + sign(position)) + modulus(changes[position]) < 0.5;
        Ok(suspects
            .iter()
            .zip(positions)
            .filter(|&(_, position)| !is_sound(position))
            .map(|(&j, _)| j)
            .collect())
    }
}
