//! Whether another cycle is worth running, given how the earlier ones ended.

use super::{Method, Stop, monitor::End};

/// A cycle has made progress if it takes at least this fraction off the true residual.
const LEAST_GAIN: f64 = 1e-6;

/// A gain below this counts only if the cycles that are left could halve the residual at that rate.
const SMALL_GAIN: f64 = 1e-3;

/// The cycles in a row without progress after which BiCGSTAB gives up. Each has a new shadow residual.
const BICGSTAB_TRIES: usize = 3;

pub(super) struct Criterion {
    tolerance: f64,
    tries: usize,
    /// What the next cycle's recurrence aims for.
    pub target: f64,
    pub cycles: usize,
    pub breakdowns: usize,
    /// The latest cycles that made no progress.
    fruitless: usize,
}

impl Criterion {
    pub fn new(method: Method, tolerance: f64) -> Self {
        let tries = if method == Method::BiCgStab { BICGSTAB_TRIES } else { 1 };
        Self { tolerance, tries, target: tolerance, cycles: 0, breakdowns: 0, fruitless: 0 }
    }

    /// The cycles that should not be repeated as they were.
    pub fn setbacks(&self) -> usize {
        self.breakdowns + self.fruitless
    }

    /// Takes in a cycle that brought the true residual from `before` to `after`, and says why to stop, if there is a reason.
    /// The limit on the iterations leaves room for `cycles_left` more of its length.
    pub fn after_cycle(&mut self, end: End, [before, after]: [f64; 2], cycles_left: f64) -> Option<Stop> {
        self.cycles += 1;
        self.breakdowns += usize::from(end == End::Breakdown);
        if end == End::Converged {
            // If the true residual disagrees, the next cycle must not stop just short again.
            self.target /= 2.0;
        }
        let needed_gain = (0.5 / cycles_left).clamp(LEAST_GAIN, SMALL_GAIN);
        self.fruitless = if after <= (1.0 - needed_gain) * before { 0 } else { self.fruitless + 1 };
        match end {
            _ if after <= self.tolerance => Some(Stop::Converged),
            End::Limit => Some(Stop::MaxIterations),
            End::Indefinite => Some(Stop::IndefinitePreconditioner),
            End::Diverged => Some(Stop::Stagnation),
            _ if self.fruitless < self.tries => None,
            End::Breakdown => Some(Stop::Breakdown),
            _ => Some(Stop::Stagnation),
        }
    }
}
