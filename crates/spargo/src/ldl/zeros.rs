//! Which pivots are lost in rounding, and so stand for eigenvalues that are zero.
//!
//! Pivot `j` equals `vᴴ A v` for `v = L⁻ᴴ eⱼ`, so changing each entry of `A` by ε can change it by `ε |v|ᵀ |A| |v|`. It is *lost* if a few
//! times that reaches it, or if the rounding errors of the factorization have. Neither test depends on how the matrix is scaled.
//!
//! But `v` is a null vector only if the pivot's whole column is negligible. A lost pivot with a large one just shows a poor order.

use super::engine::{Engine, Findings, Scaled, below_slab};
use crate::{
    Bsr, Matrix, Result, Scalar,
    dense::pivots::{SINGULAR_ROUNDINGS, suspect_ratio},
    device::host,
    matrix::{Columns, Residuals},
    multifrontal::{Substitutions, Supernodes},
    random,
    scalar::{modulus, scaled},
};

/// The random vectors that estimate each `‖v‖`.
const PROBES: usize = 2;

/// The estimate of `‖v‖²` is hardly ever too small by this factor.
const MARGIN: f64 = 1e3;

/// The suspects are dealt out among so many vectors. Those that share one hardly disturb each other's test.
const TESTS: usize = 4;

/// The columns of the lost pivots, in ascending order.
#[derive(Default)]
pub(super) struct Lost {
    /// Those that add next to nothing to `C S Cᴴ`.
    pub negligible: Vec<usize>,
    pub others: Vec<usize>,
}

/// A matrix and its factor.
pub(super) struct Examination<'a, 'e, T> {
    pub a: &'a Bsr<'a, T>,
    pub supernodes: &'a Supernodes,
    pub engine: &'e mut dyn Engine<T>,
    pub scaled: Scaled<'a>,
}

impl<T: Scalar> Examination<'_, '_, T> {
    /// A pivot that was raised to the floor is among them.
    pub fn lost_pivots(&mut self, findings: Findings) -> Result<Lost> {
        let rounding = T::EPSILON * findings.growth.max(1.0);
        if findings.least_pivot >= suspect_ratio::<T>().max(MARGIN * rounding) {
            return Ok(Lost::default());
        }
        let steps = self.engine.pivots().steps()?;
        let mut columns = self.suspects(rounding)?;
        columns.retain(|&j| !steps[j].is_raised());
        columns = self.confirmed(&columns)?;
        columns.extend((0..steps.len()).filter(|&j| steps[j].is_raised()));
        columns.sort_unstable();

        // The errors of the null vectors can drown the test of a sound pivot, so the others get one more without those.
        let mut lost = self.weighed(columns)?;
        if !lost.negligible.is_empty() {
            lost.others = self.confirmed(&lost.others)?;
        }
        Ok(lost)
    }

    /// Sorts pivots by the largest `|c|²` in their columns. Within a slab none is much above the pivot itself.
    fn weighed(&self, columns: Vec<usize>) -> Result<Lost> {
        let mut lost = Lost::default();
        if columns.is_empty() {
            return Ok(lost);
        }
        let (pivots, panels) = (self.engine.pivots().values.to_vec()?, self.engine.panels()?);
        let owners = self.supernodes.owners()?;
        for j in columns {
            let below = panels.slice(below_slab(self.supernodes, owners[j] as usize, j))?.to_vec()?;
            let weight = below.into_iter().map(|c| modulus(c).powi(2)).fold(modulus(pivots[j]), f64::max);
            if weight <= T::EPSILON.powf(0.25) { &mut lost.negligible } else { &mut lost.others }.push(j);
        }
        Ok(lost)
    }

    /// The pivots that may be within so much rounding of `‖v‖²`. For a random `g`, entry `j` of `C⁻¹ g` has the variance `‖v‖² / |pivot|`.
    fn suspects(&mut self, rounding: f64) -> Result<Vec<usize>> {
        let n = self.supernodes.order.len();
        let (scales, pivots) = (self.scaled.scales.to_vec()?, self.engine.pivots().values.to_vec()?);
        // Its entries have the variance 1, once the solve has scaled them.
        let noise = |k: usize| scaled(T::ONE, random::standardized(0, k as u64) / scales[k % n]);
        let solved = self
            .engine
            .solved(host::tabulate(PROBES * n, noise)?, self.scaled, Substitutions::Forward)?
            .into_vec()?;
        let variance = |j: usize| {
            let entries = solved[self.supernodes.order[j] as usize..].iter().step_by(n);
            entries.map(|&entry| modulus(entry).powi(2)).sum::<f64>() / PROBES as f64
        };
        // ‖v‖ is at least 1. A variance that has overflowed is a suspect too.
        let is_clear = |j: usize| MARGIN * rounding * (variance(j) + modulus(pivots[j]).recip()) < 1.0;
        Ok((0..n).filter(|&j| !is_clear(j)).collect())
    }

    /// For `g` with ±1 at the suspects and `v = C⁻ᴴ S g`, an exact factor gives `C⁻¹ A v = g`. Each entry's error is that of its pivot.
    fn confirmed(&mut self, suspects: &[usize]) -> Result<Vec<usize>> {
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let (n, width) = (self.supernodes.order.len(), TESTS.min(suspects.len()));
        let positions = Vec::from_iter(
            suspects.iter().enumerate().map(|(k, &j)| k % width * n + self.supernodes.order[j] as usize),
        );
        let sign = |position: usize| if random::bits(1, position as u64) & 1 == 0 { T::ONE } else { -T::ONE };
        let mut g = host::zeros(width * n)?;
        positions.iter().for_each(|&position| g[position] = sign(position));
        let v = self.engine.solved(g, self.scaled, Substitutions::Backward)?;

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

        let solved = self.engine.solved(both, self.scaled, Substitutions::Forward)?.into_vec()?;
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
