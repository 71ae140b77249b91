//! Factor by the plan, and plan again until the pivots pass.

use super::Frontal;
use crate::{
    Error, Matrix, Result, Scalar, Vector,
    lu::{
        engine::{self, Limits},
        plan::Plan,
        threshold,
    },
    matrix::{Columns, Measures, Residuals},
    multifrontal::{
        delays::{self, MAX_ATTEMPTS, RUNAWAY_COST, STALE_PARTS, TOLERATED_COST},
        pivoting::allowed_growth,
    },
    scalar::modulus,
};

impl<T: Scalar> Frontal<T> {
    /// Leaves a factor whose pivots have passed, and whose solves are stable enough for refinement.
    pub(super) fn find_pivots(&mut self, a: &Matrix<T>) -> Result<()> {
        let (mut limits, mut strict) = (Limits::lenient::<T>(), Some(Limits::strict::<T>()));
        for attempt in 1..=MAX_ATTEMPTS {
            let growth = self.eliminate(a, limits)?;
            if growth.is_finite() && self.is_stable(a, growth)? {
                return Ok(());
            }
            let failures = self.engine()?.pivots().failures.to_vec()?;
            let failed = failures.iter().filter(|&&failure| failure != 0).count();
            if let Some(strict) = strict.take_if(|_| failed == 0) {
                limits = strict;
                continue;
            }
            let is_stale = failed == 0
                || failed > 1 + failures.len() / STALE_PARTS
                || self.added_cost() > TOLERATED_COST;
            if is_stale && !self.is_fresh {
                self.plan_anew(a)?;
                self.scale(a)?;
                continue;
            }
            if failed == 0 || attempt == MAX_ATTEMPTS {
                break;
            }

            let pivots = self.engine()?.pivots();
            let (values, pivot_rows) = (pivots.values.to_vec()?, pivots.rows.to_vec()?);
            let is_tiny = |column: usize| modulus(values[column]) * allowed_growth::<T>() < 1.0;
            let delays = delays::choose(&self.plan.symbolic, &failures, is_tiny)?;
            self.adopt(self.plan.delayed(a, &delays, &pivot_rows)?);
            if self.added_cost() > RUNAWAY_COST {
                break;
            }
        }
        self.find_pivots_by_threshold(a)
    }

    /// The growth under this plan is about the least that the matrix allows. It decides anew which rows and columns to leave out.
    pub(super) fn find_pivots_by_threshold(&mut self, a: &Matrix<T>) -> Result<()> {
        self.ready = None;
        let mut start = self.ordered.clone();
        if !start.is_complete() {
            // The unmatched rows and columns take part too, paired as they come.
            let (mut pairs, left_out) = (start.pairs.clone(), start.left_out()?);
            pairs.iter_mut().zip(left_out).for_each(|(list, more)| list.extend(more));
            start = Plan::ordered(a, pairs, &self.options)?;
        }
        let (on_host, scales) = (a.to_sparse(Some(1))?, self.scales()?);
        let pairs =
            threshold::order(&on_host, scales.each_ref().map(Vec::as_slice), &start, &self.options.progress)?;
        self.adopt(self.plan.in_order(a, pairs, None)?);
        self.is_by_threshold = true;

        if self.eliminate(a, Limits::unchecked::<T>())?.is_finite() {
            return Ok(());
        }
        let pivots = self.pivots()?;
        let overflow = pivots.values.iter().position(|pivot| !pivot.is_finite());
        let failure = self.engine()?.pivots().failures.to_vec()?.iter().position(|&failure| failure != 0);
        Err(match failure {
            Some(column) => Error::Singular { row: self.plan.order()?[0][column] as usize },
            None => {
                Error::FactorOverflow { row: pivots.rows[overflow.unwrap_or(0)] as usize, precision: T::NAME }
            }
        })
    }

    /// Factors by the current plan, and returns the growth.
    pub(super) fn eliminate(&mut self, a: &Matrix<T>, limits: Limits) -> Result<f64> {
        let mut ready = match self.ready.take() {
            Some(ready) => ready,
            None => {
                self.prepare(engine::new(a, &self.plan, &self.options.progress)?, a.shape().0, a.device())?
            }
        };
        let findings = ready.engine.factor(a, &self.scales, limits)?;
        (self.ready, self.least_pivot) = (Some(ready), findings.least_pivot);
        Ok(findings.growth)
    }

    /// Whether a solve loses no more digits than the growth that is allowed. Large entries of `L` and `U` need not meet, so one is tried.
    fn is_stable(&mut self, a: &Matrix<T>, growth: f64) -> Result<bool> {
        if growth <= allowed_growth::<T>().sqrt() {
            return Ok(true);
        }
        let columns = Columns::single(a.shape().0);
        let (mut x, mut residuals) =
            (Vector::noise(columns.rows, 0, a.device())?, Residuals::new(columns, a.device())?);
        columns.scale(&mut x, &self.scales[1], None)?;
        residuals.compute(a, &x, None)?;
        let b = residuals.values.to(a.device())?;
        x.copy_from(&b)?;
        self.solve(&mut x, false)?;
        residuals.compute(a, &x, Some(&b))?;

        // What remains in the rows that are left out is no fault of the factor.
        let ([left_out, _], mut weights) = (self.plan.left_out()?, self.scales[0].to_vec()?);
        left_out.iter().for_each(|&row| weights[row as usize] = 0.0);
        let Measures { residual, magnitude, .. } =
            residuals.measure(Some(&b), &Vector::from(weights).moved_to(a.device())?)?[0];
        Ok(residual.scaled <= allowed_growth::<T>() * T::EPSILON * magnitude.scaled)
    }

    /// Frees the old factor, so that it is never in memory together with the new one.
    pub(super) fn adopt(&mut self, plan: Plan) {
        (self.plan, self.ready) = (plan, None);
        self.plans += 1;
    }

    /// Matches and orders this matrix as if it were the first.
    pub(super) fn plan_anew(&mut self, a: &Matrix<T>) -> Result<()> {
        self.ready = None;
        let (plan, scales) = match a {
            Matrix::Sparse(a) => Plan::new(&a.on_host()?.into(), &self.options),
            dense => Plan::new(dense, &self.options),
        }?;
        *self = Self { plans: self.plans + 1, ..Self::unfactored(self.options.clone(), plan, scales) };
        Ok(())
    }

    /// The factor by which pivoting has multiplied the flops.
    fn added_cost(&self) -> f64 {
        self.plan.symbolic.flops / self.ordered.symbolic.flops
    }
}
