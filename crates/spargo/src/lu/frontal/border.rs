//! A Schur complement, from the pivots that its interior's factorization has found.

use super::{Frontal, PivotList};
use crate::{
    Dense, Matrix, Result, Scalar,
    lu::{
        engine::{self, Limits},
        plan::Plan,
    },
    matrix::indices::gather,
    schur::Split,
};

impl<T: Scalar> Frontal<T> {
    /// Eliminates the interior of a sparse `a` with the same pivots as in this factor of it, and returns what that leaves of the border.
    ///
    /// The pivots have passed already. No entry in the border's rows or columns can fail them, since those have no other pivots to wait for.
    pub fn schur_complement(&self, a: &Matrix<T>, split: &Split) -> Result<Dense<'static, T>> {
        let PivotList { rows, columns, .. } = self.pivots()?;
        let Matrix::Sparse(sparse) = a else { unreachable!("a Schur complement is of a sparse matrix") };
        let in_whole = |of_interior: &[u32]| gather(&split.interior, of_interior);
        let plan = Plan::bordered(sparse.pattern(), [in_whole(&rows)?, in_whole(&columns)?], &split.border)?;
        let scales = [split.scales_of_whole(&self.scales[0])?, split.scales_of_whole(&self.scales[1])?];
        let mut engine = engine::new(a, &plan, &self.options.progress)?;
        engine.factor(a, &scales, Limits::unlimited::<T>())?;
        let [lower, upper] = engine.panels()?;
        plan.symbolic.supernodes.schur_complement([&lower, &upper], None)
    }
}
