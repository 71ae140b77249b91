//! Follows a solve's residuals from the host, and decides when to look at them.

use super::{
    Method, Options, Step,
    space::{Band, Slot, Space},
};
use crate::{Progress, Real, Result};

/// The most steps that are queued on a GPU between two looks. A look idles it for some ten microseconds.
pub(super) const MAX_AHEAD: usize = 16;

/// How a cycle ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// The recurrence's residual is small enough.
    Converged,
    Breakdown,
    /// The solve's last step was taken.
    Limit,
    /// GMRES has filled its basis.
    Restart,
}

pub(super) struct Monitor {
    method: Method,
    progress: Progress,
    max_steps: usize,
    runs_ahead: bool,
    rhs_norm: f64,
    tolerance: f64,
    pub history: Vec<Step>,
    /// What this cycle's residuals were multiplied by.
    scale: f64,
    pub band: Band,
    /// The squared residuals of steps that were queued since the last look.
    unread: Vec<Slot>,
}

impl Monitor {
    pub fn new(
        method: Method,
        options: &Options,
        runs_ahead: bool,
        [rhs_norm, tolerance, residual]: [f64; 3],
    ) -> Self {
        Self {
            method,
            progress: options.progress.clone(),
            max_steps: options.max_iterations.saturating_mul(method.steps_per_iteration()),
            runs_ahead,
            rhs_norm,
            tolerance,
            history: vec![Step { iteration: 0.0, residual }],
            scale: 1.0,
            band: Band { floor: 0.0, ceiling: 0.0 },
            unread: Vec::new(),
        }
    }

    /// Starts a cycle that works on `scale` times the residual, and aims for the unscaled `target`.
    pub fn begin_cycle<T: Real>(&mut self, scale: f64, target: f64) {
        // Once the residual has grown by 1/ε, no digit of the correction is left.
        self.band = Band { floor: (scale * target).powi(2), ceiling: T::EPSILON.powi(-2) };
        self.scale = scale;
        self.unread.clear();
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

    /// Notes a queued step's squared residual, and looks if it is time to.
    pub fn after_step<T: Real>(&mut self, space: &mut Space<T>, squared: Slot) -> Result<Option<End>> {
        self.unread.push(squared);
        if !self.is_due(self.unread.len()) {
            return Ok(None);
        }
        let tape = space.read()?;
        for k in 0..self.unread.len() {
            if let Some(end) = self.observe(tape[self.unread[k].index()])? {
                return Ok(Some(end));
            }
        }
        self.unread.clear();
        Ok(None)
    }

    /// Records a step's squared residual, which is NaN if the step was not taken.
    pub fn observe(&mut self, squared: f64) -> Result<Option<End>> {
        if !squared.is_finite() {
            return Ok(Some(End::Breakdown));
        }
        let iteration = self.history.len() as f64 / self.method.steps_per_iteration() as f64;
        let (first, residual) = (self.history[0].residual, squared.sqrt() / self.scale);
        self.history.push(Step { iteration, residual });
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
