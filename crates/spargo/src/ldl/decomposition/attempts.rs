//! Factor by the plan, and plan again until the pivots pass.

use std::{mem, time::Instant};

use super::Decomposition;
use crate::{
    Bsr, Error, Matrix, Result, Scalar, Vector,
    ldl::{
        dependents,
        engine::{self, Findings, Limits, Scaled},
        plan::Plan,
        scaling::{are_alike, plain_scales},
        zeros::{Examination, Lost},
    },
    multifrontal::{
        delays::{self, MAX_ATTEMPTS, RUNAWAY_COST, STALE_PARTS},
        pivoting::allowed_growth,
    },
    scalar::modulus,
};

/// The growth that is allowed once pivots are lost, since their errors must then be told from a small eigenvalue.
const STRICT_GROWTH: f64 = 256.0;

/// What a factor whose pivots have passed says of its matrix's zero eigenvalues.
#[derive(Clone, Copy, PartialEq)]
enum Zeros {
    /// There are none, or the lifted pivots have shown themselves to be those.
    Proven,
    /// The lifted pivots are lost in this factorization, but perhaps only in this one.
    Unproven,
    /// Some pivots are lost that stand for no null vector, and need another order.
    Hidden,
}

impl<T: Scalar> Decomposition<T> {
    /// Leaves a factor whose pivots have passed, and in which those that are lost are listed and lifted.
    ///
    /// A matching's scaling can push a small eigenvalue down into rounding. So without a proof, the plain scaling must lose as many pivots.
    pub(super) fn factor_until_settled(&mut self, a: &Bsr<T>) -> Result<Findings> {
        let (findings, zeros) = self.find_pivots(a)?;
        if zeros == Zeros::Proven {
            return Ok(findings);
        }
        let (plain, _) = plain_scales(a)?;
        if are_alike(&plain, &self.scales)? {
            return Ok(findings);
        }

        let (lost, plan, scales) =
            (self.lost.len(), self.plan.clone(), mem::replace(&mut self.scales, plain));
        self.is_fresh = true;
        let (findings, _) = self.find_pivots(a)?;
        if self.lost.len() <= lost {
            self.planned_scales = self.scales.to(a.device())?;
            return Ok(findings);
        }
        (self.plan, self.scales, self.engine) = (plan, scales, None);
        Ok(self.find_pivots(a)?.0)
    }

    /// The same under the current scaling.
    fn find_pivots(&mut self, a: &Bsr<T>) -> Result<(Findings, Zeros)> {
        self.dependents.clear();
        let mut limits = Limits { floor: T::EPSILON, growth: allowed_growth::<T>() };
        for attempt in 1..=MAX_ATTEMPTS {
            let mut findings = self.eliminate(a, limits)?;
            if findings.failures > 0 {
                if attempt == MAX_ATTEMPTS {
                    break;
                }
                self.replan(|this| this.plan_with_delays(a, findings.failures, limits))?;
                if self.planner.added_cost(&self.plan) > RUNAWAY_COST {
                    break;
                }
                continue;
            }
            match self.settle_zeros(a, a, &mut findings, false)? {
                Zeros::Hidden => break,
                Zeros::Unproven if findings.growth > limits.growth.min(STRICT_GROWTH) => {
                    limits.growth = STRICT_GROWTH
                }
                zeros => return Ok((findings, zeros)),
            }
        }
        self.find_pivots_by_threshold(a)
    }

    /// A new factor of `a`, which is on the host, with about the least growth that is possible under these `scales`.
    pub(super) fn most_stable<U: Scalar>(
        &self,
        a: &Bsr<U>,
        scales: Vector<'static, f64>,
    ) -> Result<Decomposition<U>> {
        let mut new =
            Decomposition::unfactored(self.planner.clone(), self.plan.clone(), scales.to(a.device())?);
        (new.scales, new.symmetry) = (scales, self.symmetry);
        new.find_pivots_by_threshold(a).map(|_| new)
    }

    /// The growth under this plan is about the least that the matrix allows, so it fails only where no digit would be left.
    fn find_pivots_by_threshold(&mut self, a: &Bsr<T>) -> Result<(Findings, Zeros)> {
        self.replan(|this| {
            this.engine = None;
            let scaled = Scaled { scales: &this.scales, symmetry: this.symmetry };
            let (plan, dependents) = this.planner.by_threshold_pivoting(a, scaled)?;
            this.dependents = dependents;
            Ok(plan)
        })?;
        let factored = dependents::left_out(a, &self.dependents)?;
        let limits = Limits { floor: T::EPSILON, growth: allowed_growth::<T>().powi(2) };
        let mut findings = self.eliminate(&factored, limits)?;
        if let Some(column) = self.engine()?.pivots().failures.to_vec()?.iter().position(|&it| it != 0) {
            return Err(Error::Singular { row: self.row_of(column) });
        }
        let is_stable = findings.growth <= allowed_growth::<T>();
        match self.settle_zeros(a, &factored, &mut findings, is_stable)? {
            Zeros::Hidden => Err(Error::Singular { row: self.row_of(self.lost[0]) }),
            zeros => Ok((findings, zeros)),
        }
    }

    /// Lists and lifts the pivots that stand for zero eigenvalues. If the order is as good as any, the other lost ones keep their signs.
    ///
    /// The matrix that was `factored` is `a` without its dependents.
    fn settle_zeros(
        &mut self,
        a: &Bsr<T>,
        factored: &Bsr<T>,
        findings: &mut Findings,
        is_best_order: bool,
    ) -> Result<Zeros> {
        let scaled = Scaled { scales: &self.scales, symmetry: self.symmetry };
        let (supernodes, engine) =
            (&self.plan.symbolic.supernodes, self.engine.as_deref_mut().ok_or_else(Error::no_values)?);
        let Lost { negligible, others } =
            Examination { a: factored, supernodes, engine, scaled }.lost_pivots(*findings)?;

        let needs_other_order = !others.is_empty() && !is_best_order;
        let count = negligible.len() + others.len();
        self.lost = if needs_other_order { others } else { negligible };
        // The test of a single null vector is a proof by itself. Among several, one can mask another that is none.
        if needs_other_order && count > 1 {
            return Ok(Zeros::Hidden);
        }
        if self.lost.is_empty() {
            return Ok(Zeros::Proven);
        }
        findings.negative -= self.lift_lost_pivots()?;
        let plain = plain_scales(a)?.0.into_vec()?;
        Ok(match self.null_space(&Matrix::Sparse(a.view()))?.is_genuine(&plain)? {
            true => Zeros::Proven,
            false if needs_other_order => Zeros::Hidden,
            false => Zeros::Unproven,
        })
    }

    fn eliminate(&mut self, a: &Bsr<T>, limits: Limits) -> Result<Findings> {
        let (start, symbolic) = (Instant::now(), &self.plan.symbolic);
        let engine = match &mut self.engine {
            Some(engine) => engine,
            none => none.insert(engine::new(symbolic, a, &self.planner.options.progress)?),
        };
        self.planning += start.elapsed();
        let findings = engine.factor(a, Scaled { scales: &self.scales, symmetry: self.symmetry }, limits)?;
        self.growth = findings.growth;
        Ok(findings)
    }

    /// `make` frees the old factor first, so that the two are never in memory together.
    fn replan(&mut self, make: impl FnOnce(&mut Self) -> Result<Plan>) -> Result<()> {
        let start = Instant::now();
        self.plan = make(self)?;
        self.plans += 1;
        self.planning += start.elapsed();
        Ok(())
    }

    /// Delays the pivots that have failed. The plan of an earlier matrix is made anew instead, if it no longer fits at all.
    fn plan_with_delays(&mut self, a: &Bsr<T>, failures: usize, limits: Limits) -> Result<Plan> {
        let is_stale = failures > 1 + a.shape().0 / STALE_PARTS || self.planner.has_outgrown(&self.plan);
        let pivots = self.engine()?.pivots();
        let values = pivots.values.to_vec()?;
        let is_tiny = |column: usize| modulus(values[column]) * limits.growth < 1.0;
        let delays = delays::choose(&self.plan.symbolic, &pivots.failures.to_vec()?, is_tiny)?;
        self.engine = None;
        if self.is_fresh || !is_stale {
            return self.planner.delayed(a, &self.plan, &delays);
        }
        let (plan, scales) = self.planner.plan(a)?;
        (self.scales, self.planned_scales, self.is_fresh) = (scales.to(a.device())?, scales, true);
        Ok(plan)
    }
}
