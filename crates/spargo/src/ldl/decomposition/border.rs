//! A Schur complement, from the pivots that its interior's factorization has found.

use std::sync::Arc;

use super::Decomposition;
use crate::{
    Bsr, Dense, Result, Scalar,
    device::host,
    ldl::engine::{self, Limits, Scaled},
    matrix::{Rows, indices::indices_where},
    multifrontal::{SLAB, Slabs, Symbolic},
    schur::Split,
};

impl<T: Scalar> Decomposition<T> {
    /// Eliminates the interior of `a` with the same pivots as in this factor of it, and returns what that leaves of the border.
    ///
    /// The pivots have passed already. No entry in the border's rows can fail them, since those rows have no other pivots to wait for.
    pub fn schur_complement(&self, a: &Bsr<T>, split: &Split) -> Result<Dense<'static, T>> {
        let mut pivots = self.pivots_in_order()?;
        pivots.columns.iter_mut().for_each(|row| *row = split.interior[*row as usize]);
        let symbolic =
            Arc::new(Symbolic::bordered_in_order(a.pattern(), pivots, &split.border, Slabs::Exact)?);
        let scales = &split.scales_of_whole(&self.scales)?;
        let mut engine = engine::new(&symbolic, a, &self.planner.options.progress)?;
        let limits = Limits { floor: T::EPSILON, growth: f64::INFINITY };
        engine.factor(a, Scaled { scales, symmetry: self.symmetry }, limits)?;
        symbolic.supernodes.schur_complement([&engine.panels()?; 2], Some(self.symmetry))
    }

    /// The rows of each 1 × 1 and 2 × 2 pivot, in the order in which they were eliminated.
    fn pivots_in_order(&self) -> Result<Rows> {
        let (supernodes, steps) = (&self.plan.symbolic.supernodes, self.engine()?.pivots().steps()?);
        let n = steps.len();
        let (mut rows, mut ends_pair) = (host::zeros(n)?, host::zeros::<bool>(n + 1)?);
        for s in 0..supernodes.len() {
            for (j, column) in supernodes.columns(s).enumerate() {
                let turn = column - j % SLAB + steps[column].rank();
                rows[turn] = supernodes.order[column];
                ends_pair[turn + 1] = steps[column].starts_pair();
            }
        }
        Ok(Rows { width: n, offsets: indices_where(n + 1, |turn| !ends_pair[turn])?, columns: rows })
    }
}
