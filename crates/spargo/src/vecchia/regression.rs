//! The closed form, for each column.

use super::{columns::Columns, engine::engine, options::Bounds, samples::Anomalies};
use crate::{Progress, Result, Vector, matrix::indices::indices_where};

/// A pivot that keeps no more than this share of its diagonal entry, 512 ε, is taken for rounding.
pub(super) const LOST_SHARE: f64 = 512.0 * f64::EPSILON;

/// Nor does one count whose reciprocal could overflow.
pub(super) const LEAST_PIVOT: f64 = 1e-300;

// The marks of a column.
pub(super) const SINGULAR: usize = 1;
pub(super) const CLAMPED: usize = 2;
pub(super) const NOT_FINITE: usize = 4;

/// A neighbour whose pivot is lost gets the weight 0. If the site's own is lost, its residual `s` is 0.
pub(super) struct Rule<'a> {
    pub lambda: f64,
    pub bounds: &'a Bounds,
    pub samples: usize,
    /// The most that the rank of a block can be, before λ is added.
    pub rank: usize,
}

impl<'a> Rule<'a> {
    pub fn new(x: &Anomalies, center: bool, lambda: f64, bounds: &'a Bounds) -> Self {
        let samples = x.samples.count - x.held_out.len();
        Self { lambda, bounds, samples, rank: samples - usize::from(center) }
    }

    /// Any further pivot is rounding, however large.
    pub fn most_pivots(&self) -> usize {
        if self.lambda > 0.0 { super::MAX_NEIGHBORS + 1 } else { self.rank }
    }
}

pub(super) struct Regression {
    pub weights: Vector<'static, f64>,
    outcomes: Vector<'static, f64>,
}

/// How a fit went.
#[derive(Clone, Default)]
pub(super) struct Verdict {
    pub objective: f64,
    pub singular: Vec<u32>,
    pub clamped: Vec<u32>,
}

impl Regression {
    /// This does not wait for a GPU.
    pub fn new(x: &Anomalies, columns: &Columns, rule: &Rule, progress: &Progress) -> Result<Self> {
        let device = columns.device();
        let mut weights = Vector::for_overwrite(columns.pattern.nnz(), device)?;
        let mut outcomes = Vector::for_overwrite(2 * columns.len(), device)?;
        engine(device).regress(x, columns, rule, [&mut weights, &mut outcomes], progress)?;
        Ok(Self { weights, outcomes })
    }

    /// `None` if some number is not finite.
    pub fn verdict(&self) -> Result<Option<Verdict>> {
        let totals = engine(self.outcomes.device()).add_up(&self.outcomes, 2)?;
        let outcomes = if totals[1] == 0.0 { Vec::new() } else { self.outcomes.to_vec()? };
        let marked = |mark| indices_where(outcomes.len() / 2, |j| outcomes[2 * j + 1] as usize & mark != 0);
        let verdict =
            Verdict { objective: totals[0], singular: marked(SINGULAR)?, clamped: marked(CLAMPED)? };
        Ok((verdict.objective.is_finite() && marked(NOT_FINITE)?.is_empty()).then_some(verdict))
    }
}
