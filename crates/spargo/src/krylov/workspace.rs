//! The cycles of a solve, and the true residuals between them.

use super::{
    Method, Operator, Preconditioner, Report, Stop, bicgstab, cg,
    criterion::Criterion,
    cycle::{Cycle, Inverse, Iterate, Rounding},
    gmres,
    monitor::{End, MAX_AHEAD, Monitor},
    space::{Owned, Space},
};
use crate::{
    Progress, Result, Scalar, Vector, error::require, ranks::Ranks, scalar::reciprocal_power_of_two,
};

/// A guarded BiCGSTAB waits at least this many half steps for a new least residual.
const LEAST_PATIENCE: usize = 1000;

/// What one solve is to do.
pub(crate) struct Task<'a, T> {
    pub method: Method,
    pub rtol: f64,
    pub atol: f64,
    pub max_iterations: usize,
    /// With these, each residual is measured as `‖w ∘ r‖₂`. That is the method on the system whose rows are so scaled.
    pub weights: Option<&'a Vector<'a, f64>>,
    /// With this the solve is *guarded*: it ends when it diverges, and always leaves its best iterate.
    pub rounding: Option<&'a Rounding<'a, T>>,
    /// The processes that share the vectors.
    pub ranks: &'a Ranks,
}

pub(super) struct Workspace<T: Scalar> {
    method: Method,
    restart: usize,
    pub space: Space<T>,
    d: Owned<T>,
    r: Owned<T>,
    /// The method's own.
    vectors: Vec<Owned<T>>,
    /// FGMRES's preconditioned basis.
    directions: Vec<Owned<T>>,
}

/// What stays the same through the cycles of a solve.
struct Problem<'a, 'm, T> {
    a: &'a dyn Operator<T>,
    m: Option<&'a mut (dyn Preconditioner<T> + 'm)>,
    /// The multiple of the identity that stands in for an absent `m`, once it is known.
    multiple: Option<f64>,
    b: &'a Vector<'a, T>,
    rounding: Option<&'a Rounding<'a, T>>,
}

impl<T: Scalar> Workspace<T> {
    pub fn new(method: Method, restart: usize, b: &Vector<T>) -> Result<Self> {
        let (vectors, slots_per_step) = match method {
            Method::Cg => (cg::VECTORS, 4),
            Method::BiCgStab => (bicgstab::VECTORS, 4),
            Method::Gmres | Method::Fgmres => (1, 2 * restart + 1),
        };
        let vector = || Vector::for_overwrite(b.len(), b.device());
        Ok(Self {
            method,
            restart,
            space: Space::new(b.len(), b.device(), 2 * (MAX_AHEAD + 2) * slots_per_step)?,
            d: vector()?,
            r: vector()?,
            vectors: (0..vectors).map(|_| vector()).collect::<Result<_>>()?,
            directions: Vec::new(),
        })
    }

    pub fn fits(&self, method: Method, b: &Vector<T>) -> bool {
        self.method == method && self.space.len == b.len() && self.space.device == *b.device()
    }

    pub fn solve(
        &mut self,
        task: &Task<T>,
        progress: &Progress,
        a: &dyn Operator<T>,
        m: Option<&mut dyn Preconditioner<T>>,
        b: &Vector<T>,
        x: &mut Vector<T>,
    ) -> Result<Report> {
        let (rhs_norm, mut residual) = self.start(a, b, x)?;
        let tolerance = (task.rtol * rhs_norm).max(task.atol);
        // Ranks bring each inner product to the host, so none is left to look at later.
        let (is_guarded, runs_ahead) =
            (task.rounding.is_some(), b.device().gpu().is_some() && task.ranks.is_alone());
        let mut monitor = Monitor::new(
            self.method,
            task.max_iterations,
            &progress.deferred(task.ranks),
            runs_ahead,
            [rhs_norm, tolerance, residual],
        );
        if is_guarded && self.method == Method::BiCgStab {
            // It takes about √n steps to cross a plane mesh.
            monitor.patience = LEAST_PATIENCE.max(4 * task.ranks.total(b.len())?.isqrt());
        }
        let mut criterion = Criterion::new(self.method, tolerance);
        let problem = &mut Problem { a, m, multiple: None, b, rounding: task.rounding };

        let stop = loop {
            if residual <= tolerance {
                break Stop::Converged;
            } else if monitor.steps_left() == 0 {
                break Stop::MaxIterations;
            }

            // Run a cycle, which leaves a candidate for x in d.
            let steps_before = monitor.steps_left();
            let (mut end, mut reached) = self.cycle(problem, x, residual, &mut monitor, &criterion)?;

            // If it passed a better iterate, run it again up to that one. The bits repeat, so no step has to keep a copy.
            let better = match end {
                _ if !is_guarded || reached <= tolerance => None,
                End::Converged => monitor.trough.filter(|trough| trough.residual <= 4.0 * reached),
                _ => Some(monitor.least).filter(|least| reached.is_nan() || least.residual < reached / 2.0),
            };
            if let Some(better) = better.filter(|better| better.step > 0) {
                end = if end == End::Converged { End::Diverged } else { end };
                self.true_residual(a, b, x)?;
                reached = self.cycle(problem, x, residual, &mut monitor.up_to(better.step), &criterion)?.1;
            }

            // Take the candidate, or stay at x.
            let cycles_left = monitor.steps_left() as f64 / (steps_before - monitor.steps_left()) as f64;
            let verdict = criterion.after_cycle(end, [residual, reached], cycles_left.max(1.0));
            if reached < residual || (end == End::Limit && !is_guarded && reached.is_finite()) {
                self.space.axpby(x, 1.0, &self.d, 0.0)?;
                residual = reached;
            } else {
                self.true_residual(a, b, x)?;
            }
            if let Some(stop) = verdict {
                break stop;
            }
        };
        b.device().synchronize()?;
        Ok(Report {
            method: self.method,
            stop,
            iterations: monitor.history.last().map_or(0.0, |step| step.iteration),
            restarts: criterion.cycles.saturating_sub(1),
            breakdowns: criterion.breakdowns,
            rhs_norm,
            tolerance,
            relative_residual: if rhs_norm == 0.0 { 0.0 } else { residual / rhs_norm },
            history: monitor.history,
        })
    }

    /// Runs the method on the residual of `x`, which is in `r` and has this norm.
    /// It leaves the corrected `x` in `d` and that one's true residual in `r`, whose norm it returns.
    fn cycle(
        &mut self,
        problem: &mut Problem<T>,
        x: &Vector<T>,
        residual: f64,
        monitor: &mut Monitor,
        criterion: &Criterion,
    ) -> Result<(End, f64)> {
        let Problem { a, b, rounding, .. } = *problem;
        let scale = reciprocal_power_of_two(residual);
        self.space.scale(&mut self.r, scale)?;
        monitor.begin_cycle::<T>(residual, scale, criterion.target);
        let m = match (&mut problem.m, problem.multiple) {
            (Some(m), _) => Inverse::Given(&mut **m),
            (None, Some(multiple)) => Inverse::Multiple(multiple),
            (None, None) => Inverse::Multiple(*problem.multiple.insert(self.inverse_gain(a)?)),
        };

        let Self { method, restart, space, d, r, vectors, directions } = self;
        d.fill_bytes(0)?;
        let it = Iterate { squared: space.dots(r, &[r])?, d, r };
        let cycle = &mut Cycle { a, m, space, monitor, rounding };
        let end = match method {
            Method::Cg => cg::run(cycle, it, exactly(vectors))?,
            Method::BiCgStab => bicgstab::run(cycle, it, exactly(vectors), criterion.setbacks())?,
            Method::Gmres => gmres::run(cycle, it, vectors, None, scale * residual, *restart)?,
            Method::Fgmres => gmres::run(cycle, it, vectors, Some(directions), scale * residual, *restart)?,
        };

        space.axpby(d, 1.0, x, 1.0 / scale)?;
        Ok((end, true_residual(space, a, b, d, r, &mut vectors[0])?))
    }

    /// Checks the input, and returns the norms of `b` and of the first residual, which it leaves in `r`.
    fn start(&mut self, a: &dyn Operator<T>, b: &Vector<T>, x: &mut Vector<T>) -> Result<(f64, f64)> {
        let rhs_norm = self.space.norm(b, &mut self.d)?;
        if rhs_norm == 0.0 {
            self.space.ranks.defer(x.fill_bytes(0))?;
        }
        let residual = self.true_residual(a, b, x)?;
        if !(rhs_norm + residual).is_finite() {
            b.check_finite("the right-hand side")?;
            x.check_finite("the starting guess")?;
            a.check_finite()?;
        }
        require!(
            rhs_norm.is_finite() && residual.is_finite(),
            "the first residual, b − Ax, is not finite in {}",
            T::NAME
        );
        Ok((rhs_norm, residual))
    }

    fn true_residual(&mut self, a: &dyn Operator<T>, b: &Vector<T>, x: &Vector<T>) -> Result<f64> {
        true_residual(&mut self.space, a, b, x, &mut self.r, &mut self.d)
    }

    /// A power of two near `1 / ‖A r‖`.
    fn inverse_gain(&mut self, a: &dyn Operator<T>) -> Result<f64> {
        a.apply_into(&self.r, &mut self.d.view_mut())?;
        let gain = self.space.norm(&self.d, &mut self.vectors[0])?;
        Ok(if gain.is_normal() { reciprocal_power_of_two(gain) } else { 1.0 })
    }
}

/// `r = b − A x`, and its norm.
fn true_residual<T: Scalar>(
    space: &mut Space<T>,
    a: &dyn Operator<T>,
    b: &Vector<T>,
    x: &Vector<T>,
    r: &mut Owned<T>,
    scratch: &mut Owned<T>,
) -> Result<f64> {
    a.apply_into(x, &mut r.view_mut())?;
    space.axpby(r, 1.0, b, -1.0)?;
    space.norm(r, scratch)
}

fn exactly<V, const N: usize>(vectors: &mut [V]) -> &mut [V; N] {
    vectors.try_into().expect("a workspace has its method's number of vectors")
}
