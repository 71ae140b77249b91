//! Factor by the plan, and plan again until the pivots pass.

use std::{mem, time::Instant};

use super::{Decomposition, no_values};
use crate::{
    Bsr, Error, Result, Scalar,
    ldl::{
        cpu, cuda, delays,
        engine::{Findings, Limits, Scaled, allowed_growth},
        plan::Plan,
        scaling::{are_alike, plain_scales},
        zeros::Examination,
    },
};

/// The factorizations of one matrix after which delays are given up for threshold pivoting.
const MAX_ATTEMPTS: usize = 5;

/// If more than one pivot in so many fails under the plan of an earlier matrix, that is given up.
const STALE_PARTS: usize = 200;

/// The growth that is allowed once pivots are lost, since their errors must then be told from a small eigenvalue.
const STRICT_GROWTH: f64 = 256.0;

impl<T: Scalar> Decomposition<T> {
    /// Leaves a factor whose pivots have passed, and the list of those that are lost.
    ///
    /// A matching's scaling can push a small eigenvalue down into rounding. So pivots count as lost only if a plain scaling loses as many.
    pub(super) fn factor_until_settled(&mut self, a: &Bsr<T>) -> Result<Findings> {
        let findings = self.find_pivots(a)?;
        if self.lost.is_empty() {
            return Ok(findings);
        }
        let (plain, _) = plain_scales(a)?;
        if are_alike(&plain, &self.scales)? {
            return Ok(findings);
        }

        let (lost, plan, scales) =
            (self.lost.len(), self.plan.clone(), mem::replace(&mut self.scales, plain));
        self.is_fresh = true;
        let findings = self.find_pivots(a)?;
        if self.lost.len() <= lost {
            self.planned_scales = self.scales.to(a.device())?;
            return Ok(findings);
        }
        (self.plan, self.scales, self.engine) = (plan, scales, None);
        self.find_pivots(a)
    }

    /// Factors until no pivot fails, and finds those that are lost.
    fn find_pivots(&mut self, a: &Bsr<T>) -> Result<Findings> {
        let mut limits = Limits { floor: T::EPSILON, growth: allowed_growth::<T>() };
        for attempt in 1..=MAX_ATTEMPTS {
            let findings = self.eliminate(a, limits)?;
            if findings.failures == 0 {
                self.lost = self.lost_pivots(a, findings)?;
                if self.lost.len() == findings.raised || findings.growth <= limits.growth.min(STRICT_GROWTH) {
                    return Ok(findings);
                }
                limits.growth = STRICT_GROWTH;
            } else if attempt < MAX_ATTEMPTS {
                self.replan(|this| this.plan_with_delays(a, findings.failures, limits))?;
            }
        }

        // The growth under this plan is about the least that the matrix allows, so it fails only where no digit would be left.
        self.replan(|this| {
            this.engine = None;
            this.planner.by_threshold_pivoting(a, Scaled { scales: &this.scales, symmetry: this.symmetry })
        })?;
        let findings = self.eliminate(a, Limits { growth: allowed_growth::<T>().powi(2), ..limits })?;
        if let Some(column) = self.engine()?.pivots().failures.to_vec()?.iter().position(|&it| it != 0) {
            return Err(Error::Singular { row: self.row_of(column) });
        }
        self.lost = self.lost_pivots(a, findings)?;
        Ok(findings)
    }

    fn eliminate(&mut self, a: &Bsr<T>, limits: Limits) -> Result<Findings> {
        let (start, symbolic) = (Instant::now(), &self.plan.symbolic);
        let engine = match (&mut self.engine, a.device().gpu()) {
            (Some(engine), _) => engine,
            (none, Some(gpu)) => none.insert(cuda::engine(symbolic, a.pattern(), gpu)?),
            (none, None) => none.insert(cpu::engine(symbolic, a.pattern(), &self.planner.options.progress)?),
        };
        self.planning += start.elapsed();
        engine.factor(a, Scaled { scales: &self.scales, symmetry: self.symmetry }, limits)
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
        let delays = delays::choose(&self.plan.symbolic, self.engine()?.pivots(), limits)?;
        self.engine = None;
        if self.is_fresh || !is_stale {
            return self.planner.delayed(a, &self.plan, &delays);
        }
        let (plan, scales) = self.planner.plan(a)?;
        (self.scales, self.planned_scales, self.is_fresh) = (scales.to(a.device())?, scales, true);
        Ok(plan)
    }

    fn lost_pivots(&mut self, a: &Bsr<T>, findings: Findings) -> Result<Vec<usize>> {
        let scaled = Scaled { scales: &self.scales, symmetry: self.symmetry };
        let engine = self.engine.as_deref_mut().ok_or_else(no_values)?;
        Examination { a, order: &self.plan.symbolic.supernodes.order, engine, scaled }.lost_pivots(findings)
    }
}
