//! The factorization of a core or of a dense matrix, with its plan and its scaling.

mod attempts;
mod border;
mod rank;

use super::{
    engine::{Engine, Limits},
    export::{self, Parts},
    plan::Plan,
    scaling::{Scales, equilibrate, equilibrate_from},
};
use crate::{
    Device, Error, Matrix, Result, Scalar, Vector,
    dense::pivots::suspect_ratio,
    matrix::{
        Columns,
        indices::{gather, invert_permutation},
        selection::{positions_in, take},
    },
    multifrontal::{Options, Symbolic},
    scalar::modulus,
};

pub(super) struct Frontal<T> {
    options: Options,
    /// The plan as the ordering gave it, and the one that pivoting has made of that.
    ordered: Plan,
    plan: Plan,
    pub plans: usize,
    /// Whether the plan was made for the matrix that comes next, and whether by threshold pivoting.
    is_fresh: bool,
    is_by_threshold: bool,
    /// The columns' factors for the matrix that the plan was made for, from which each later one's scaling starts.
    planned_scales: Vector<'static, f64>,
    scales: Scales,
    /// It is made for each plan, on the matrix's device.
    ready: Option<Ready<T>>,
    least_pivot: f64,
    /// Once the rank has been examined: whether what is left out stands for a null space.
    has_null_space: Option<bool>,
}

struct Ready<T> {
    engine: Box<dyn Engine<T>>,
    /// The plan's rows and its columns, and the pair of each row and of each column.
    lists: [Vector<'static, u32>; 2],
    positions: [Vector<'static, u32>; 2],
}

/// The row, the column and the value of each pivot of the scaled matrix, by their turns.
pub(super) struct PivotList<T> {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Scalar> Frontal<T> {
    /// Plans for a finite matrix, which is on the host if it is sparse. Nothing is factored, and the device is not yet settled.
    pub fn plan(a: &Matrix<T>, options: Options) -> Result<Self> {
        let (plan, scales) = Plan::new(a, &options)?;
        Ok(Self::unfactored(options, plan, scales))
    }

    fn unfactored(options: Options, plan: Plan, planned_scales: Vec<f64>) -> Self {
        Self {
            options,
            ordered: plan.clone(),
            plan,
            plans: 1,
            is_fresh: true,
            is_by_threshold: false,
            planned_scales: planned_scales.into(),
            scales: [(); 2].map(|()| Vec::new().into()),
            ready: None,
            least_pivot: 0.0,
            has_null_space: None,
        }
    }

    pub fn symbolic(&self) -> &Symbolic {
        &self.plan.symbolic
    }

    /// Frees the factor. The plan stays, and the next matrix may be on any device.
    pub fn release(&mut self) {
        self.ready = None;
    }

    /// Factors a finite matrix of the planned pattern.
    pub fn factor(&mut self, a: &Matrix<T>) -> Result<()> {
        // What one matrix could do without, the next may need.
        if !self.is_fresh && !self.plan.is_complete() {
            self.plan_anew(a)?;
        }
        self.has_null_space = None;
        self.scale(a)?;
        let found = self.find_pivots(a);
        self.is_fresh = false;
        found?;
        if self.least_pivot < suspect_ratio::<T>() || !self.plan.is_complete() {
            self.reveal_rank(a)?;
        }
        Ok(())
    }

    fn scale(&mut self, a: &Matrix<T>) -> Result<()> {
        if self.planned_scales.device() != a.device() {
            self.planned_scales = self.planned_scales.to(a.device())?;
        }
        equilibrate_from(a, &self.planned_scales).map(|scales| self.scales = scales)
    }

    fn engine(&self) -> Result<&dyn Engine<T>> {
        Ok(&*self.ready.as_ref().ok_or_else(Error::no_values)?.engine)
    }

    fn prepare(&self, engine: Box<dyn Engine<T>>, n: usize, device: &Device) -> Result<Ready<T>> {
        let list = |axis: usize| Vector::from(&self.plan.pairs[axis][..]).to(device);
        let positions = |axis: usize| Vector::from(positions_in(&self.plan.pairs[axis], n)?).moved_to(device);
        Ok(Ready { engine, lists: [list(0)?, list(1)?], positions: [positions(0)?, positions(1)?] })
    }

    /// One solve for each column of `x`, with the matrix or its adjoint. Equations that are left out are ignored, and such unknowns are zero.
    pub fn solve(&mut self, x: &mut Vector<T>, is_adjoint: bool) -> Result<()> {
        let (rows, given) = (self.scales[0].len(), usize::from(is_adjoint));
        let columns = Columns { matrices: 1, width: x.len() / rows, rows };
        columns.scale(x, &self.scales[given], None)?;
        let solved = self.solved_scaled(x, is_adjoint)?;
        x.copy_from(&solved)?;
        columns.scale(x, &self.scales[1 - given], None)
    }

    /// The same with the scaled matrix.
    fn solved_scaled(&mut self, b: &Vector<T>, is_adjoint: bool) -> Result<Vector<'static, T>> {
        let Ready { engine, lists, positions } = self.ready.as_mut().ok_or_else(Error::no_values)?;
        let (width, given) = (b.len() / positions[0].len(), usize::from(is_adjoint));
        let mut of_pairs = take(b, &lists[given], width)?;
        if !of_pairs.is_empty() {
            engine.solve(&mut of_pairs, is_adjoint)?;
        }
        take(&of_pairs, &positions[1 - given], width)
    }

    pub fn pivots(&self) -> Result<PivotList<T>> {
        let (pivots, [rows, columns]) = (self.engine()?.pivots(), self.plan.order()?);
        let by_turns = invert_permutation(&pivots.turns.to_vec()?)?;
        Ok(PivotList {
            rows: gather(&rows, &gather(&pivots.rows.to_vec()?, &by_turns)?)?,
            columns: gather(&columns, &by_turns)?,
            values: gather(&pivots.values.to_vec()?, &by_turns)?,
        })
    }

    pub fn scales(&self) -> Result<[Vec<f64>; 2]> {
        Ok([self.scales[0].to_vec()?, self.scales[1].to_vec()?])
    }

    /// The rows that are left out, and then those whose pivots were raised to the floor.
    pub fn perturbed_rows(&self) -> Result<Vec<u32>> {
        let ([mut perturbed, _], floor) = (self.plan.left_out()?, Limits::floor::<T>());
        if self.least_pivot <= floor {
            let PivotList { rows, values, .. } = self.pivots()?;
            perturbed.extend((0..rows.len()).filter(|&k| modulus(values[k]) <= floor).map(|k| rows[k]));
        }
        Ok(perturbed)
    }

    /// A row and a column that no matching can pair, if there are any.
    pub fn unmatched(&self) -> Result<Option<[u32; 2]>> {
        let [rows, columns] = self.ordered.left_out()?;
        Ok(rows.first().zip(columns.first()).map(|(&row, &column)| [row, column]))
    }

    pub fn has_null_space(&self) -> bool {
        self.has_null_space == Some(true)
    }

    /// The factors of `a`, which is the last matrix, on the host, and regular.
    ///
    /// A matching's scaling can hide a growth that is large in the matrix's own units. Solves are refined, but the parts are not.
    /// So where their product has lost over a third of the digits of `a`, threshold pivoting under the plain scaling gets a try.
    pub fn parts(&self, a: &Matrix<T>) -> Result<Parts<T>> {
        let ones = vec![1.0; a.shape().0];
        let (parts, plain) = (self.own_parts()?, equilibrate(a, &ones)?);
        let error = parts.error(a, &plain)?;
        if error <= T::EPSILON.powf(2.0 / 3.0) {
            return Ok(parts);
        }
        let mut stable =
            Self { scales: plain, ..Self::unfactored(self.options.clone(), self.ordered.clone(), ones) };
        stable.find_pivots_by_threshold(a)?;
        // Under the plain scaling, a regular matrix can look singular.
        if !stable.perturbed_rows()?.is_empty() {
            return Ok(parts);
        }
        let others = stable.own_parts()?;
        Ok(if error < others.error(a, &stable.scales)? { parts } else { others })
    }

    fn own_parts(&self) -> Result<Parts<T>> {
        export::unscaled(self.engine()?, self.pivots()?, self.scales()?)
    }
}
