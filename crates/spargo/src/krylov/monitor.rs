//! Follows a solve's residuals from the host, and decides when to look at them.

use super::{
    Method, Step,
    space::{Band, Ratio, Slot, Space},
};
use crate::{Progress, Result, Scalar, scalar::sealed::Scalar as _};

/// The most steps that are queued on a GPU between two looks. A look idles it for some ten microseconds.
pub(super) const MAX_AHEAD: usize = 16;

/// The first step of a cycle at which a stall is looked into. Each later checkpoint is a quarter further on, so all cost little.
const FIRST_CHECKPOINT: usize = 32;

/// A residual that has grown by this factor has left its minimum for good, or is on its way to a null vector.
const STEEP_RISE: f64 = 1e3;

/// On a plateau, the residual keeps coming back to within this factor of the least one.
const PLATEAU_HEIGHT: f64 = 100.0;

/// How a cycle ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// The recurrence's residual is small enough.
    Converged,
    Breakdown,
    /// The preconditioner of conjugate gradients is not definite.
    Indefinite,
    /// The residual has passed its minimum, and is not expected back.
    Diverged,
    /// The solve's last step was taken.
    Limit,
    /// GMRES has filled its basis.
    Restart,
}

/// A step, counted from the start of its cycle, with the norm of its residual.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub step: usize,
    pub residual: f64,
}

/// A step that has been queued, but not yet looked at.
struct Queued {
    squared: Slot,
    /// A coefficient of its direction that must be positive.
    positive: Option<Ratio>,
}

pub(super) struct Monitor {
    method: Method,
    progress: Progress,
    max_steps: usize,
    /// The steps without a new minimum after which a cycle ends, unless that minimum took more.
    pub patience: usize,
    runs_ahead: bool,
    rhs_norm: f64,
    tolerance: f64,
    pub history: Vec<Step>,

    // The rest is of the current cycle.
    /// What its residuals were multiplied by.
    scale: f64,
    /// The residual that it started from.
    start: f64,
    pub band: Band,
    steps: usize,
    checkpoint: usize,
    /// The least residual so far.
    pub least: Point,
    /// The least of those that a steep rise has followed.
    pub trough: Option<Point>,
    unread: Vec<Queued>,
    positive: Option<Ratio>,
}

impl Monitor {
    pub fn new(
        method: Method,
        max_iterations: usize,
        progress: &Progress,
        runs_ahead: bool,
        [rhs_norm, tolerance, residual]: [f64; 3],
    ) -> Self {
        Self {
            method,
            progress: progress.clone(),
            max_steps: max_iterations.saturating_mul(method.steps_per_iteration()),
            patience: usize::MAX,
            runs_ahead,
            rhs_norm,
            tolerance,
            history: vec![Step { iteration: 0.0, residual }],
            scale: 1.0,
            start: residual,
            band: Band { floor: 0.0, ceiling: 0.0 },
            steps: 0,
            checkpoint: FIRST_CHECKPOINT,
            least: Point { step: 0, residual },
            trough: None,
            unread: Vec::new(),
            positive: None,
        }
    }

    /// A monitor for running the current cycle again, up to one of its steps.
    pub fn up_to(&self, step: usize) -> Self {
        let norms = [self.rhs_norm, self.tolerance, self.history[0].residual];
        Self { max_steps: step, ..Self::new(self.method, 0, &self.progress, self.runs_ahead, norms) }
    }

    /// Starts a cycle that works on `scale` times a residual of this norm, and aims for the unscaled `target`.
    pub fn begin_cycle<T: Scalar>(&mut self, residual: f64, scale: f64, target: f64) {
        // Once the residual has grown by 1/ε, no digit of the correction is left.
        self.band = Band { floor: (scale * target).powi(2), ceiling: T::EPSILON.powi(-2) };
        self.scale = scale;
        self.start = residual;
        self.steps = 0;
        self.checkpoint = FIRST_CHECKPOINT;
        self.least = Point { step: 0, residual };
        self.trough = None;
        self.unread.clear();
        self.positive = None;
    }

    pub fn steps_left(&self) -> usize {
        self.max_steps - (self.history.len() - 1)
    }

    /// Whether the host should look now, with this many steps unread.
    ///
    /// The answer costs only time: steps past the end change nothing. The host queues half of the
    /// steps that the recent rate of convergence says are left, and no more than have been taken.
    pub fn is_due(&self, unread: usize) -> bool {
        let recent = &self.history[self.history.len().saturating_sub(MAX_AHEAD)..];
        let (first, last) = (recent[0].residual, recent[recent.len() - 1].residual);
        let left = (last / self.tolerance).ln() / ((first / last).ln() / recent.len() as f64).max(0.0);
        !self.runs_ahead || unread >= ((left / 2.0) as usize).min(recent.len()).min(self.steps_left())
    }

    /// Notes that the next step is not taken if this coefficient is negative, because the preconditioner is indefinite.
    pub fn expect_positive(&mut self, coefficient: Ratio) {
        self.positive = Some(coefficient);
    }

    /// Notes a queued step's squared residual, and looks if it is time to.
    pub fn after_step<T: Scalar>(&mut self, space: &mut Space<T>, squared: Slot) -> Result<Option<End>> {
        self.unread.push(Queued { squared, positive: self.positive.take() });
        if !self.is_due(self.unread.len()) && self.steps + self.unread.len() < self.checkpoint {
            return Ok(None);
        }
        let tape = space.read()?;
        for k in 0..self.unread.len() {
            let Queued { squared, positive } = self.unread[k];
            if positive.is_some_and(|ratio| ratio.evaluate(tape).widen().re < 0.0) {
                return Ok(Some(End::Indefinite));
            }
            if let Some(end) = self.observe(tape[squared.index()].widen().re)? {
                return Ok(Some(end));
            }
        }
        self.unread.clear();

        Ok((self.steps == self.checkpoint && self.is_hopeless()).then_some(End::Diverged))
    }

    /// Whether the cycle has waited too long for a new least residual.
    ///
    /// A plateau near the first residual is no sign of failure: BiCGSTAB can converge after thousands of steps on one.
    fn is_hopeless(&self) -> bool {
        let cycle = &self.history[self.history.len() - self.steps..];
        let is_near_least = |step: &Step| step.residual < PLATEAU_HEIGHT * self.least.residual;
        let is_on_first_plateau =
            self.least.residual > self.start / 2.0 && cycle[self.steps * 3 / 4..].iter().any(is_near_least);
        self.steps - self.least.step > self.patience.max(self.least.step) && !is_on_first_plateau
    }

    /// At a checkpoint, the least residual in the cycle's scale, unless it is recent. This is asked after each step.
    pub fn stalled_at_checkpoint(&mut self) -> Option<f64> {
        if self.steps < self.checkpoint {
            return None;
        }
        self.checkpoint += self.checkpoint / 4;
        (self.steps - self.least.step >= FIRST_CHECKPOINT / 2).then_some(self.scale * self.least.residual)
    }

    /// Records a step's squared residual, which is NaN if the step was not taken.
    pub fn observe(&mut self, squared: f64) -> Result<Option<End>> {
        if !squared.is_finite() {
            return Ok(Some(End::Breakdown));
        }
        let iteration = self.history.len() as f64 / self.method.steps_per_iteration() as f64;
        let (first, residual) = (self.history[0].residual, squared.sqrt() / self.scale);
        self.history.push(Step { iteration, residual });
        self.steps += 1;
        if residual < self.least.residual {
            self.least = Point { step: self.steps, residual };
        } else if residual > STEEP_RISE * self.least.residual {
            self.trough = Some(self.least);
        }

        let fraction = (first / residual).ln() / (first / self.tolerance).ln();
        let detail = format_args!(
            "{}, iteration {iteration:.0}, residual {:.1e}",
            self.method,
            residual / self.rhs_norm
        );
        self.progress.report("solve", fraction, detail)?;
        Ok(match squared {
            _ if squared <= self.band.floor => Some(End::Converged),
            _ if squared >= self.band.ceiling => Some(End::Breakdown),
            _ => (self.steps_left() == 0).then_some(End::Limit),
        })
    }
}
