//! The closed form, for each column.

use super::{
    columns::Columns,
    engine::{Numbers, engine},
    options::{Bounds, Ridge},
    samples::Anomalies,
};
use crate::{Progress, Result, Vector, matrix::indices::indices_where};

/// A pivot that keeps no more than this share of its diagonal entry, 512 ε, is taken for rounding.
pub(super) const LOST_SHARE: f64 = 512.0 * f64::EPSILON;

/// Nor does one count whose reciprocal could overflow.
pub(super) const LEAST_PIVOT: f64 = 1e-300;

/// A site is a copy of another, perhaps in another unit and rounded to f32, if that explains this share of its variance.
pub(super) const COPY_SHARE: f64 = 1.0 - 1e-9;

/// With no upper bound, a site that its neighbours determine keeps this fraction of its standard deviation.
/// Its column is then stiff enough to hold to 10⁻⁸, and leaves half of the digits to the others in `T Tᵀ`.
pub(super) const DETERMINED_SPREAD: f64 = 1e-4;

/// A constant site gets this fraction of its value as its standard deviation, which covers its rounding to f32.
pub(super) const CONSTANT_SPREAD: f64 = 1e-6;

/// A site of zeros has no unit, and gets this standard deviation.
pub(super) const ZERO_SPREAD: f64 = 1e-10;

/// The standard deviation of a site with no residual, from its variance and its mean.
pub(super) fn least_spread(variance: f64, mean: f64) -> f64 {
    match (variance > 0.0, mean != 0.0) {
        (true, _) => DETERMINED_SPREAD * variance.sqrt(),
        (false, true) => CONSTANT_SPREAD * mean.abs(),
        (false, false) => ZERO_SPREAD,
    }
}

/// What takes the place of `M` in a column of `size` entries whose site was `observed` in only some of the `samples`.
///
/// A regression on a short record fits it far better than it predicts. For new data, the best variance is about the residual
/// over `observed − 2 size − 1`. That charge applies in the share of the gaps, so that a full record keeps the closed form.
pub(super) fn effective_samples(observed: f64, samples: f64, size: usize) -> f64 {
    (observed - (2 * size + 1) as f64 * (1.0 - observed / samples)).max(observed / 8.0)
}

// The marks of a column.
pub(super) const SINGULAR: usize = 1;
pub(super) const CLAMPED: usize = 2;
pub(super) const NOT_FINITE: usize = 4;
pub(super) const COPY: usize = 8;

/// A neighbour whose pivot is lost gets the weight 0. If the site's own is lost, its residual `s` is 0.
pub(super) struct Rule<'a> {
    /// A site's ridge is `lambda`, times its entry of any `squares`.
    pub lambda: f64,
    pub squares: Option<&'a Numbers<'a>>,
    pub bounds: &'a Bounds,
}

impl<'a> Rule<'a> {
    pub fn new(ridge: Ridge, squares: &'a Numbers, bounds: &'a Bounds) -> Self {
        match ridge {
            Ridge::Absolute(lambda) => Self { lambda, squares: None, bounds },
            Ridge::Relative(share) => Self { lambda: share, squares: Some(squares), bounds },
        }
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

    /// Whether each column's site is a copy of a neighbour.
    pub fn copies(&self) -> Result<Vec<bool>> {
        Ok(self.outcomes.to_vec()?.chunks(2).map(|outcome| outcome[1] as usize & COPY != 0).collect())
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
