//! The factorization of a matrix that the caller keeps, with its plan and its scaling.

mod attempts;
mod border;
mod inverse;

use std::time::{Duration, Instant};

use super::{
    Inertia, Parts, Summary, Symmetry, dependents,
    engine::{Engine, Scaled, below_slab},
    export,
    null_space::NullSpace,
    plan::{Plan, Planner},
    scaling::{equilibrate, plain_scales},
};
use crate::{
    Bsr, Complex64, Dense, Error, Matrix, Result, Scalar, Vector,
    dense::View,
    matrix::indices::mask,
    multifrontal::{Substitutions, sum_of_logarithms},
    scalar::modulus,
};

pub(crate) struct Decomposition<T> {
    planner: Planner,
    plan: Plan,
    plans: usize,
    /// Whether the plan was made for the matrix that comes next.
    is_fresh: bool,
    /// The scaling of the matrix that the plan was made for, from which each later one's starts.
    planned_scales: Vector<'static, f64>,
    scales: Vector<'static, f64>,
    symmetry: Symmetry,
    /// It is made for each plan, on the matrix's device.
    engine: Option<Box<dyn Engine<T>>>,
    /// The columns of the pivots that are zero to working precision.
    lost: Vec<usize>,
    /// The rows that were left out of the last matrix. Their pivots are among the lost ones.
    dependents: Vec<u32>,
    summary: Option<Summary>,
    /// The largest `|c|²` below the slabs.
    growth: f64,
    /// The time that has gone into plans since this was last taken.
    pub planning: Duration,
}

impl<T: Scalar> Decomposition<T> {
    /// Plans for a finite matrix with both triangles. Nothing is factored, and the device is not yet settled.
    pub fn plan(a: &Bsr<T>, mut planner: Planner) -> Result<Self> {
        let start = Instant::now();
        let (plan, planned_scales) = planner.plan(a)?;
        let unfactored = Self::unfactored(planner, plan, planned_scales);
        Ok(Self { planning: start.elapsed(), ..unfactored })
    }

    fn unfactored(planner: Planner, plan: Plan, planned_scales: Vector<'static, f64>) -> Self {
        Self {
            planner,
            plan,
            plans: 1,
            is_fresh: true,
            planned_scales,
            scales: Vec::new().into(),
            symmetry: Symmetry::Hermitian,
            engine: None,
            lost: Vec::new(),
            dependents: Vec::new(),
            summary: None,
            growth: 0.0,
            planning: Duration::ZERO,
        }
    }

    /// The entries of the factor by the current plan, and its flops.
    pub fn cost(&self) -> (u64, f64) {
        (self.plan.symbolic.entries, self.plan.symbolic.flops)
    }

    /// Frees the factor. The plan stays, and the next matrix may be on any device.
    pub fn release(&mut self) {
        (self.engine, self.summary) = (None, None);
    }

    /// Factors a finite matrix of the planned pattern, whose triangles have this symmetry.
    pub fn factor(&mut self, a: &Bsr<T>, symmetry: Symmetry) -> Result<()> {
        (self.summary, self.symmetry) = (None, if T::IS_COMPLEX { symmetry } else { Symmetry::Hermitian });
        self.scales = self.planned_scales.to(a.device())?;
        if !self.is_fresh {
            equilibrate(a, &mut self.scales)?;
        }

        let findings = self.factor_until_settled(a)?;
        self.is_fresh = false;
        if findings.least_pivot.is_nan() {
            let pivots = self.engine()?.pivots().values.to_vec()?;
            let column = pivots.iter().position(|pivot| !pivot.is_finite()).unwrap_or_default();
            return Err(Error::FactorOverflow { row: self.row_of(column), precision: T::NAME });
        }

        let (symbolic, negative, zero) = (&self.plan.symbolic, findings.negative, self.lost.len());
        let inertia = Inertia { positive: a.shape().0 - negative - zero, negative, zero };
        self.summary = Some(Summary {
            inertia: (self.symmetry == Symmetry::Hermitian).then_some(inertia),
            perturbed_pivots: zero,
            perturbed_row: self.lost.first().map(|&column| self.row_of(column)),
            ordering: symbolic.ordering.clone(),
            factor_nnz: symbolic.entries,
            factor_flops: symbolic.flops,
            supernodes: symbolic.supernodes.len(),
            plans: self.plans,
        });
        Ok(())
    }

    /// Replaces each lost pivot by 1, which holds its unknown nearly still, and returns how many of them were negative.
    /// The rest of its column is rounding errors, and is cleared. A dependent's pivot becomes infinite, since its unknown must be zero.
    fn lift_lost_pivots(&mut self) -> Result<usize> {
        let (supernodes, engine) =
            (&self.plan.symbolic.supernodes, self.engine.as_mut().ok_or_else(Error::no_values)?);
        let (pivots, owners) = (engine.pivots().values.to_vec()?, supernodes.owners()?);
        let is_dependent = mask(&self.dependents, pivots.len())?;
        let (mut panels, mut signs) = engine.parts_mut()?;
        let (mut lifted, mut negative) = (signs.to_vec()?, 0);
        for &column in &self.lost {
            negative += usize::from(lifted[column] < 0.0);
            lifted[column] =
                if is_dependent[supernodes.order[column] as usize] { 0.0 } else { modulus(pivots[column]) };
            panels.slice_mut(below_slab(supernodes, owners[column] as usize, column))?.fill_bytes(0)?;
        }
        signs.copy_from(&lifted.into()).map(|()| negative)
    }

    fn engine(&self) -> Result<&dyn Engine<T>> {
        self.engine.as_deref().ok_or_else(Error::no_values)
    }

    fn row_of(&self, column: usize) -> usize {
        self.plan.symbolic.supernodes.order[column] as usize
    }

    /// That of the last matrix, if its factorization succeeded.
    pub fn summary(&self) -> Result<&Summary> {
        self.summary.as_ref().ok_or_else(Error::no_values)
    }

    /// The factors that bring the last matrix's rows and columns to about 1.
    pub fn scales(&self) -> &Vector<'static, f64> {
        &self.scales
    }

    pub fn symmetry(&self) -> Symmetry {
        self.symmetry
    }

    /// If pivots were perturbed, the error that this avoided.
    pub fn avoided_error(&self) -> Option<Error> {
        Some(Error::Singular { row: self.summary.as_ref()?.perturbed_row? })
    }

    /// One solve with the factor as it is, for each column.
    pub fn solve_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        self.summary()?;
        b.device().expect(self.scales.device(), "the right-hand side")?;
        assert_eq!(b.shape().0, self.scales.len());
        let (mut b, scaled) = (b.view_mut().into(), Scaled { scales: &self.scales, symmetry: self.symmetry });
        match (View::of_mut(&mut b)?, &mut self.engine) {
            // SAFETY: `b` has been checked, and is borrowed mutably.
            (b, Some(engine)) if !b.is_empty() => unsafe { engine.solve(b, scaled, Substitutions::Both) },
            _ => Ok(()),
        }
    }

    fn lost_rows(&self) -> Vec<u32> {
        self.lost.iter().map(|&column| self.row_of(column) as u32).collect()
    }

    /// Here and below, `a` is the last matrix.
    fn null_space<'a>(&'a mut self, a: &'a Matrix<T>) -> Result<NullSpace<'a, 'a, T>> {
        let (mut lifted, is_dependent) = (self.lost_rows(), mask(&self.dependents, a.shape().0)?);
        lifted.retain(|&row| !is_dependent[row as usize]);
        let scaled = Scaled { scales: &self.scales, symmetry: self.symmetry };
        let engine = self.engine.as_deref_mut().ok_or_else(Error::no_values)?;
        Ok(NullSpace { a, engine, scaled, lifted, dependents: &self.dependents })
    }

    /// Takes from a residual, which is on the factor's device, the part that no solution can remove.
    pub fn remove_null_part(&mut self, a: &Matrix<T>, residual: &mut Vector<T>) -> Result<()> {
        self.null_space(a)?.remove_from(residual)
    }

    /// The determinant's sign or phase, and the logarithm of its modulus. The congruences within the slabs do not change it.
    pub fn log_determinant(&self) -> Result<(T, f64)> {
        self.summary()?;
        if !self.lost.is_empty() {
            return Ok((T::default(), f64::NEG_INFINITY));
        }
        let (pivots, scales) = (self.engine()?.pivots().values.to_vec()?, self.scales.to_vec()?);
        let phase: Complex64 = pivots.iter().map(|&pivot| pivot.widen() / modulus(pivot)).product();
        let logarithm =
            sum_of_logarithms(pivots.into_iter().map(modulus)) - 2.0 * sum_of_logarithms(scales.into_iter());
        Ok((T::narrow(phase / phase.norm()), logarithm))
    }

    /// A matching's scaling can hide a growth that is large in the matrix's own units. Solves are refined, but the parts are not.
    /// So where their product has lost over a third of the digits of `a`, they come from another factorization, under the plain scaling.
    pub fn parts(&self, a: &Bsr<T>) -> Result<Parts<T>> {
        self.summary()?;
        let a = a.on_host()?;
        let (parts, (plain, _)) = (self.own_parts(&a)?, plain_scales(&a)?);
        if parts.error(&a, Scaled { scales: &plain, symmetry: self.symmetry })? <= T::EPSILON.powf(2.0 / 3.0)
        {
            return Ok(parts);
        }
        drop(parts);
        self.most_stable(&a, plain)?.own_parts(&a)
    }

    /// The matrix is on the host.
    fn own_parts(&self, a: &Bsr<T>) -> Result<Parts<T>> {
        let scaled = Scaled { scales: &self.scales, symmetry: self.symmetry };
        let parts = export::parts(&self.plan.symbolic.supernodes, self.engine()?, scaled, &self.lost)?;
        if self.dependents.is_empty() {
            return Ok(parts);
        }
        dependents::completed(parts, a, self.symmetry, &self.dependents, &self.lost_rows())
    }
}
