//! Choosing how many threads each stage gets, by timing them.

use std::{
    ops::{Index, IndexMut},
    time::Duration,
};

use super::Factor;
use crate::{Bsr, Result, Scalar, Vector, names::named};

/// A part of the work that has a launch shape of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The elimination, which ends in `D⁻¹`.
    Eliminate,
    /// The copy of the scaled values into the layout of `L` and `U`. The CPU does it while it eliminates.
    Copy,
    /// The solve with `L`.
    Forward,
    /// The solve with `U`.
    Backward,
}
named!(Stage, "stage", Eliminate = "eliminate", Copy = "copy", Forward = "forward", Backward = "backward");

/// What [`Factor::autotune`] found for one stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The stage.
    pub stage: Stage,
    /// The thread count that it now has.
    pub threads: usize,
    /// Each thread count tried, the earlier one first, with the time of a whole refactor or application.
    pub trials: Vec<(usize, Duration)>,
}

/// The thread count of each [`Stage`].
#[derive(Clone, Copy)]
pub(super) struct Shapes(pub [usize; 4]);

pub(super) const STAGES: [Stage; 4] = [Stage::Eliminate, Stage::Copy, Stage::Forward, Stage::Backward];

/// The least of this many runs counts as a candidate's time.
const RUNS: usize = 4;

impl Index<Stage> for Shapes {
    type Output = usize;

    fn index(&self, stage: Stage) -> &usize {
        &self.0[stage as usize]
    }
}

impl IndexMut<Stage> for Shapes {
    fn index_mut(&mut self, stage: Stage) -> &mut usize {
        &mut self.0[stage as usize]
    }
}

impl<T: Scalar> Factor<T> {
    /// Refactors `a`, which is on the factor's device, times each stage in several launch shapes, and
    /// keeps the fastest. It costs about as much as 100 refactors and 100 applications.
    ///
    /// A shape decides which thread takes a row and never the order of a sum, so no bit of any result changes.
    pub fn autotune(&mut self, a: &Bsr<T>) -> Result<Vec<Tuned>> {
        let device = self.device().clone();
        a.device().expect(&device, "the matrix")?;
        self.refactor(a)?;
        let a = self.analysis.subdomain.matrix(a)?;
        let (r, mut z) = (Vector::noise(a.shape().0, 0, &device)?, Vector::zeros(a.shape().0, &device)?);
        let mut tuned = Vec::new();
        for stage in STAGES {
            let (mut shapes, candidates) = (self.shapes, self.engine.candidates(stage));
            if candidates.is_empty() {
                continue;
            }
            let mut trials = Vec::new();
            let others = candidates.into_iter().filter(|&threads| threads != self.shapes[stage]);
            for threads in [self.shapes[stage]].into_iter().chain(others) {
                shapes[stage] = threads;
                let mut run = || match stage {
                    Stage::Eliminate | Stage::Copy => self.engine.factor(a.values(), shapes).map(drop),
                    Stage::Forward | Stage::Backward => self.engine.apply(&r, &mut z, shapes),
                };
                let least = (0..RUNS)
                    .try_fold(Duration::MAX, |least, _| device.time(&mut run).map(|time| time.min(least)));
                trials.push((threads, least?));
            }
            self.shapes[stage] =
                trials.iter().min_by_key(|trial| trial.1).map_or(self.shapes[stage], |best| best.0);
            tuned.push(Tuned { stage, threads: self.shapes[stage], trials });
        }
        Ok(tuned)
    }
}
