//! Stochastic EM (Celeux and Diebolt, 1985): regress on the completed samples, draw the gaps anew from that model, and repeat.
//!
//! As in chained equations (van Buuren, 2007), a site is regressed only on the samples in which it was observed, with an
//! intercept of its own. Its imputed values would merely echo the last model, which slows EM and lets short records drift.
//!
//! The gaps `m` of a sample are drawn by minimising `‖(x − μ) T − z‖` over `x_m`, for white noise `z`. The minimiser has the
//! conditional mean, and the conditional covariance `(T_m T_mᵀ)⁻¹`. Conjugate gradients find it for many samples at once, with
//! the rows of `T` scaled to unit length. So no factor is needed, the work is linear in the sites, and no unit matters.

use std::cell::RefCell;

use super::Gap;
use crate::{
    Element, Pattern, Progress, Result, Vector,
    krylov::{self, Method, Operator},
    matrix::{
        Rows,
        indices::{gather, group_by_key},
    },
    vecchia::{
        columns::Columns,
        engine::{Numbers, engine},
        regression::{Regression, Rule, Verdict},
        samples::{Anomalies, Samples, Values},
    },
};

/// EM ends when a step gains less than this, in nats for each observed value. The noise of a draw is then about as large.
const LEAST_GAIN: f64 = 5e-3;
const MOST_STEPS: usize = 50;

/// A draw ends when its residual is this fraction of a gap's conditional standard deviation, in the root mean square.
const TOLERANCE: f64 = 1e-2;

/// Only the widest modes of a large hole need more. The next step goes on from where they are.
const MOST_ITERATIONS: usize = 200;

/// Samples are drawn in batches of about this many values, but of no fewer samples than fill two cache lines.
const BATCH_VALUES: usize = 1 << 22;
const LEAST_BATCH: usize = 16;

/// Where EM has ended.
pub(in crate::vecchia) struct Imputed {
    pub weights: Numbers<'static>,
    pub verdict: Verdict,
    /// Each column's intercept: the mean of `(x − μ₀) T` where its site was observed, for the observed means `μ₀`.
    pub intercepts: Numbers<'static>,
    pub completed: Samples<'static>,
}

/// Some consecutive samples of each site, from the start of `values`.
pub(in crate::vecchia) struct Strided<'a, T: Element> {
    pub values: Vector<'a, T>,
    pub stride: usize,
}

impl<'a, T: Element> Strided<'a, T> {
    fn from_sample(first: usize, values: &'a Vector<T>, stride: usize) -> Result<Self> {
        Ok(Self { values: values.slice(first..values.len())?, stride })
    }
}

/// `T` with its rows scaled to unit length, by rows and by columns.
pub(in crate::vecchia) struct ScaledFactor {
    pub rows: Pattern,
    /// The position among the weights of each entry of the rows.
    pub positions: Vector<'static, u32>,
    pub by_rows: Numbers<'static>,
    pub by_columns: Numbers<'static>,
    /// What each row was multiplied by.
    pub scales: Numbers<'static>,
}

impl ScaledFactor {
    /// With no values yet.
    fn new(columns: &Columns) -> Result<Self> {
        let (device, sites) = (columns.device(), columns.len());
        let Rows { offsets, columns: positions, .. } = group_by_key(&columns.rows().columns)?;
        let rows = Rows { width: sites, offsets, columns: gather(&columns.rows().owners()?, &positions)? };
        Ok(Self {
            rows: Pattern::on_host(rows, 1).to(device)?,
            by_rows: Vector::for_overwrite(positions.len(), device)?,
            by_columns: Vector::for_overwrite(positions.len(), device)?,
            scales: Vector::for_overwrite(sites, device)?,
            positions: Vector::from(positions).moved_to(device)?,
        })
    }
}

/// `T_m T_mᵀ` for each sample of a batch, with `T` scaled.
struct GapPrecision<'a> {
    columns: &'a Columns,
    factor: &'a ScaledFactor,
    gaps: Strided<'a, Gap>,
    white: RefCell<Numbers<'static>>,
}

impl GapPrecision<'_> {
    /// `out = T w` in the gaps, and 0 elsewhere.
    fn onto_gaps(&self, w: &Strided<f64>, out: &mut Numbers) -> Result<()> {
        engine(out.device()).multiply_rows(&self.factor.rows, &self.factor.by_rows, w, Some(&self.gaps), out)
    }
}

impl Operator<f64> for GapPrecision<'_> {
    fn apply_into(&self, v: &Numbers, out: &mut Numbers) -> Result<()> {
        let (mut white, batch) = (self.white.borrow_mut(), v.len() / self.columns.len());
        let v = Strided::from_sample(0, v, batch)?;
        engine(out.device()).multiply_rows(
            &self.columns.pattern,
            &self.factor.by_columns,
            &v,
            None,
            &mut white,
        )?;
        self.onto_gaps(&Strided::from_sample(0, &white, batch)?, out)
    }
}

/// Fits a survey's samples. If they have no gaps to draw, that takes one step.
pub(in crate::vecchia) fn impute(
    start: &Anomalies,
    columns: &Columns,
    rule: &Rule,
    progress: &Progress,
) -> Result<Imputed> {
    let Samples { count, sites, stride, .. } = *start.samples;
    let (device, engine) = (columns.device(), engine(columns.device()));
    let (Values::Double(values), Some(gaps)) = (&start.samples.values, &start.samples.gaps) else {
        unreachable!("a survey is in f64, and has its gaps")
    };
    let observed: usize = (0..sites).map(|site| gaps.records.length(site)).sum();
    let missing: usize = (0..sites)
        .map(|site| gaps.records.length(site))
        .filter(|&length| length > 0)
        .map(|length| count - length)
        .sum();
    let (mut values, mut intercepts) = (values.to(device)?, Vector::zeros(sites, device)?);
    let (mut work, mut step, mut last_objective) = (None, 0, f64::INFINITY);
    loop {
        let progress =
            &progress.as_stage("imputing", step as f64 / (step + 3) as f64, format!("step {}", step + 1));
        let completed = start.samples.with_values(values.view());
        let x = Anomalies::of_all(&completed, &start.means, start.center);
        let regression = Regression::new(&x, columns, rule, progress)?;
        let verdict = regression.verdict()?.ok_or_else(|| completed.blame())?;
        let weights = regression.weights;
        let gain = (last_objective - verdict.objective) / observed as f64;

        if let Some(mask) = &gaps.mask {
            let (factor, misfits) = match &mut work {
                Some(work) => work,
                none => {
                    none.insert((ScaledFactor::new(columns)?, Vector::for_overwrite(sites * count, device)?))
                }
            };
            engine.whiten(&Anomalies { held_out: 0..count, ..x }, columns, &weights, Some(misfits))?;
            let mask_of = |first| Strided::from_sample(first, mask, stride);
            engine.draw_misfits(&mask_of(0)?, start.center, step as u64, misfits, &mut intercepts)?;
            if gain >= LEAST_GAIN && step < MOST_STEPS {
                engine.scale_rows(&weights, factor)?;
                draw_gaps(columns, factor, misfits, (mask, missing), &mut values, progress)?;
                (last_objective, step) = (verdict.objective, step + 1);
                continue;
            }
        }
        return Ok(Imputed { weights, verdict, intercepts, completed: start.samples.with_values(values) });
    }
}

/// Moves the gaps of `values` by the step that best mends the `misfits`, `z − (x − μ) T`. So many values are `missing`.
fn draw_gaps(
    columns: &Columns,
    factor: &ScaledFactor,
    misfits: &Numbers,
    (mask, missing): (&Vector<Gap>, usize),
    values: &mut Numbers,
    progress: &Progress,
) -> Result<()> {
    let (device, sites) = (columns.device(), columns.len());
    let (count, stride) = (misfits.len() / sites, values.len() / sites);
    let batch = count.div_ceil(count.div_ceil((BATCH_VALUES / sites).max(LEAST_BATCH)));
    let options = krylov::Options::default()
        .rtol(0.0)
        .atol(TOLERANCE * (missing as f64 * batch as f64 / count as f64).sqrt())
        .max_iterations(MOST_ITERATIONS)
        .progress(progress.clone());
    let mut solver = krylov::Solver::new(Method::Cg, &options)?;
    for first in (0..count).step_by(batch) {
        let len = sites * batch.min(count - first);
        let white = Vector::for_overwrite(len, device)?.into();
        let precision =
            GapPrecision { columns, factor, gaps: Strided::from_sample(first, mask, stride)?, white };
        let (mut rhs, mut steps) = (Vector::for_overwrite(len, device)?, Vector::zeros(len, device)?);
        precision.onto_gaps(&Strided::from_sample(first, misfits, count)?, &mut rhs)?;
        // Each iteration brings the draw nearer, so the solve need not converge.
        _ = solver.solve_into(&precision, None, &rhs, &mut steps)?;
        let values = &mut values.slice_mut(first..sites * stride)?;
        engine(device).add_steps(&steps, &factor.scales, values, stride)?;
    }
    Ok(())
}
