//! Making a plan from a matrix's values, and changing it when pivots have failed.

use std::sync::Arc;

use super::{Ordering, engine::Scaled, pairs, scaling::plain_scales, threshold};
use crate::{
    Bsr, Device, Result, Scalar, Vector,
    device::host,
    matrix::{
        Rows,
        indices::{NONE, gather, invert_permutation},
        symmetry,
    },
    multifrontal::{
        self, Aim, Slabs, Symbolic,
        delays::{Delay, TOLERATED_COST, groups, regroup},
    },
};

/// An order of elimination, in which some unknowns are grouped so that they can be pivots together.
#[derive(Clone)]
pub(crate) struct Plan {
    pub symbolic: Arc<Symbolic>,
    /// For each unknown, a number that only its group has. It is empty if all are alone.
    labels: Vec<u32>,
}

/// What plans are made from, beside the matrix.
#[derive(Clone)]
pub(crate) struct Planner {
    pub options: multifrontal::Options,
    /// The signs that the caller expects of the pivots.
    pub signs: Option<Vec<i8>>,
    /// The last order that the ordering gave, for this or for another factorization.
    pub known: Option<Arc<Symbolic>>,
}

impl Planner {
    /// A plan for a finite matrix with both triangles, and the scaling for it on the matrix's device.
    pub fn plan<T: Scalar>(&mut self, a: &Bsr<T>) -> Result<(Plan, Vector<'static, f64>)> {
        a.pattern().fetched()?;
        self.options.aim = if a.device().gpu().is_some() { Aim::ShallowTree } else { Aim::FirstSolution };
        let (mut scales, has_weak_diagonal) = plain_scales(a)?;
        let mut partners = Vec::new();
        if has_weak_diagonal {
            let on_host = if a.block_size() == 1 { a.on_host()? } else { a.regrouped(1)? };
            if !self.has_expected_signs(&on_host)? {
                scales = scales.moved_to(&Device::cpu())?;
                partners = pairs::find(&on_host, &mut scales, &self.options.progress)?;
                scales = scales.moved_to(a.device())?;
            }
        }
        let has_pairs = partners.iter().any(|&partner| partner != NONE);
        let plan = if has_pairs { self.with_pairs(a, &partners)? } else { self.without_pairs(a)? };
        Ok((plan, scales))
    }

    /// Whether the diagonal is that of the quasi-definite matrix that was announced. Any order suits such a matrix (Vanderbei, 1995).
    fn has_expected_signs<T: Scalar>(&self, a: &Bsr<T>) -> Result<bool> {
        let values = a.values().as_slice()?;
        let agrees =
            |(i, &sign)| symmetry::entry(a.pattern(), values, i, i).widen().re * f64::from(sign) > 0.0;
        Ok(self.signs.as_ref().is_some_and(|signs| signs.iter().enumerate().all(agrees)))
    }

    fn without_pairs<T: Scalar>(&mut self, a: &Bsr<T>) -> Result<Plan> {
        let symbolic = match &self.known {
            Some(known) => known,
            None => self.known.insert(Arc::new(Symbolic::new(a.pattern(), &self.options, &[])?)),
        };
        Ok(Plan { symbolic: symbolic.clone(), labels: Vec::new() })
    }

    fn with_pairs<T: Scalar>(&mut self, a: &Bsr<T>, partners: &[u32]) -> Result<Plan> {
        // In an order that is fixed or known, the earlier unknown of each pair is delayed to the later.
        let is_fixed = matches!(self.options.ordering, Ordering::Natural | Ordering::Given(_));
        if is_fixed || self.known.is_some() {
            let plain = self.without_pairs(a)?;
            let order = &plain.symbolic.supernodes.order;
            let numbers = invert_permutation(order)?;
            let delays = order.iter().enumerate().filter_map(|(column, &unknown)| {
                let row = *numbers.get(partners[unknown as usize] as usize)? as usize;
                (column < row).then_some(Delay { column, row: Some(row) })
            });
            let plan = self.delayed(a, &plain, &Vec::from_iter(delays))?;
            if is_fixed || plan.symbolic.flops <= TOLERATED_COST * plain.symbolic.flops {
                return Ok(plan);
            }
        }

        // Otherwise each pair is one vertex of the graph that is ordered.
        let labels = host::tabulate(partners.len(), |i| partners[i].min(i as u32))?;
        let symbolic = Arc::new(Symbolic::of_groups(a.pattern(), groups(&labels)?, &self.options)?);
        self.known = Some(symbolic.clone());
        Ok(Plan { symbolic, labels })
    }

    /// The plan in which each unknown of the `delays`, which ascend, has moved.
    pub(super) fn delayed<T: Scalar>(&self, a: &Bsr<T>, plan: &Plan, delays: &[Delay]) -> Result<Plan> {
        let (groups, labels) = regroup(&plan.symbolic.supernodes.order, &plan.labels, delays)?;
        self.in_order(a, groups, labels, Slabs::Aligned)
    }

    /// The plan that threshold pivoting leads to, from the last order that the ordering gave, and the dependents that it leaves out.
    pub(super) fn by_threshold_pivoting<T: Scalar>(
        &self,
        a: &Bsr<T>,
        scaled: Scaled,
    ) -> Result<(Plan, Vec<u32>)> {
        let (start, scales) = (&self.ordered().supernodes, &scaled.scales.to(&Device::cpu())?);
        let threshold::Order { pivots, dependents } =
            threshold::order(&a.on_host()?, Scaled { scales, ..scaled }, start, &self.options.progress)?;
        let labels = gather(&pivots.owners()?, &invert_permutation(&pivots.columns)?)?;
        Ok((self.in_order(a, pivots, labels, Slabs::Exact)?, dependents))
    }

    fn in_order<T: Scalar>(&self, a: &Bsr<T>, groups: Rows, labels: Vec<u32>, slabs: Slabs) -> Result<Plan> {
        let ordering = self.ordered().ordering.clone();
        let symbolic = Symbolic::of_ordered_groups(a.pattern(), groups, ordering, self.options.relax, slabs)?;
        Ok(Plan { symbolic: Arc::new(symbolic), labels })
    }

    fn ordered(&self) -> &Symbolic {
        self.known.as_ref().expect("every plan starts from an ordering")
    }

    /// Whether delays have made a plan so costly that a new one is worth making.
    pub(super) fn has_outgrown(&self, plan: &Plan) -> bool {
        self.added_cost(plan) > TOLERATED_COST
    }

    /// The factor by which delays have multiplied a plan's flops.
    pub(super) fn added_cost(&self, plan: &Plan) -> f64 {
        plan.symbolic.flops / self.ordered().flops
    }
}
