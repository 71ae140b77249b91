//! The factors on the CPU.

mod block;
mod eliminate;
mod schedule;
mod structure;
mod sweep;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32},
};

use rayon::prelude::*;

use super::{Engine, Kind, Precision, Stage, tune::Shapes};
use crate::{
    Pattern, Result, Scalar, Vector,
    device::{host, threads::SharedSlice},
    matrix::find,
    matrix::indices::NONE,
};
use schedule::Schedule;
use structure::{Structure, Triangle};

pub(super) struct Plan {
    structure: Structure,
    lower: Schedule,
    upper: Schedule,
    /// For each stored block `(i, k)` of `L`, where `(k, i)` is stored in `U`, or [`NONE`].
    mirrors: Vec<u32>,
}

impl Plan {
    pub fn new(pattern: &Pattern, kind: Kind) -> Result<Self> {
        let structure = Structure::new(pattern, kind)?;
        let schedule = |triangle| Schedule::new(&structure, triangle);
        let (lower, upper) = rayon::join(|| schedule(Triangle::Lower), || schedule(Triangle::Upper));
        let (lower, upper) = (lower?, upper?);
        let mut mirrors = host::zeros(lower.blocks.columns.len())?;
        let shared = SharedSlice::new(&mut mirrors);
        lower.rows.par_iter().enumerate().for_each(|(slot, &i)| {
            // SAFETY: the slots' ranges are disjoint.
            let mirrors = unsafe { shared.part(lower.blocks.range(slot)) };
            for (mirror, &k) in mirrors.iter_mut().zip(lower.blocks.row(slot)) {
                let stored = upper.stored(k as usize);
                *mirror = find(&upper.blocks.columns[stored.clone()], i)
                    .map_or(NONE, |e| (stored.start + e) as u32);
            }
        });
        Ok(Self { structure, lower, upper, mirrors })
    }
}

pub(super) fn levels(pattern: &Pattern) -> Result<(usize, usize)> {
    let structure = Structure::new(pattern, Kind::Dilu)?;
    let (lower, upper) =
        rayon::join(|| structure.levels(Triangle::Lower), || structure.levels(Triangle::Upper));
    Ok((lower?, upper?))
}

/// The values of `L` and `U` in their schedules' order, each block by columns.
struct Triangles<S> {
    lower: Vec<S>,
    upper: Vec<S>,
}

impl<S: Scalar> Triangles<S> {
    fn zeros(plan: &Plan, area: usize) -> Result<Self> {
        let zeros = |schedule: &Schedule| host::zeros(schedule.blocks.columns.len() * area);
        Ok(Self { lower: zeros(&plan.lower)?, upper: zeros(&plan.upper)? })
    }

    fn share(&mut self) -> [SharedSlice<'_, S>; 2] {
        [SharedSlice::new(&mut self.lower), SharedSlice::new(&mut self.upper)]
    }
}

pub(super) struct Factors<T: Scalar> {
    plan: Arc<Plan>,
    /// `D⁻¹`, in the order of `L`.
    pivots: Vec<T>,
    full: Triangles<T>,
    /// The copy that is applied, in mixed precision.
    narrow: Option<Triangles<T::Narrow>>,
    /// A flag for each task of a schedule.
    done: Vec<AtomicBool>,
}

impl<T: Scalar> Factors<T> {
    pub fn new(plan: Arc<Plan>, precision: Precision) -> Result<Self> {
        let area = plan.structure.pattern.block_size().pow(2);
        Ok(Self {
            pivots: host::zeros(plan.structure.rows().len() * area)?,
            full: Triangles::zeros(&plan, area)?,
            narrow: precision.narrows::<T>().then(|| Triangles::zeros(&plan, area)).transpose()?,
            done: (0..plan.lower.tasks().max(plan.upper.tasks())).map(|_| AtomicBool::new(false)).collect(),
            plan,
        })
    }
}

impl<T: Scalar> Engine<T> for Factors<T> {
    fn factor(&mut self, values: &Vector<T>, shapes: Shapes) -> Result<u32> {
        let job = eliminate::Job {
            plan: &self.plan,
            matrix: values.as_slice()?,
            pivots: SharedSlice::new(&mut self.pivots),
            full: self.full.share(),
            narrow: self.narrow.as_mut().map(Triangles::share),
            fault: AtomicU32::new(u32::MAX),
        };
        // SAFETY: the schedule runs each slot once, after those that it needs.
        self.plan.lower.run(shapes[Stage::Eliminate], &mut self.done, &|slots| unsafe { job.run(slots) });
        Ok(job.fault.into_inner())
    }

    fn apply(&mut self, r: &Vector<T>, z: &mut Vector<T>, shapes: Shapes) -> Result<()> {
        let (r, z, block_size) = (r.as_slice()?, z.as_mut_slice()?, self.plan.structure.pattern.block_size());
        let solve = sweep::Solve { plan: &self.plan, block_size, pivots: &self.pivots, shapes };
        match &self.narrow {
            Some(narrow) => solve.run(narrow, r, z, &mut self.done),
            None => solve.run(&self.full, r, z, &mut self.done),
        }
        Ok(())
    }

    fn default_shapes(&self) -> Shapes {
        let [lower, upper] = [&self.plan.lower, &self.plan.upper].map(|schedule| schedule.useful_threads);
        Shapes([lower, 1, lower, upper])
    }

    fn candidates(&self, stage: Stage) -> Vec<usize> {
        let most = if stage == Stage::Copy { 0 } else { rayon::current_num_threads() };
        (1..=most).filter(|&threads| threads.is_power_of_two() || threads == most).collect()
    }
}
