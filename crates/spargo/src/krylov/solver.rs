//! The cycles of a solve, and the true residuals between them.

use std::fmt;

use super::{
    InnerProduct, Method, Operator, Options, Preconditioner, Report, Stop, bicgstab, cg,
    cycle::{Cycle, Inverse, Iterate},
    gmres,
    monitor::{End, MAX_AHEAD, Monitor},
    space::{Owned, Space},
};
use crate::{Real, Result, Vector, error::require, scalar::reciprocal_power_of_two};

/// A cycle has made progress if it leaves at most this share of the true residual.
const PROGRESS: f64 = 1.0 - 1e-6;

/// The cycles in a row without progress after which BiCGSTAB gives up. Each has a new shadow residual.
const BICGSTAB_TRIES: usize = 3;

/// A Krylov method with its work vectors, which later solves of the same size use again.
pub struct Solver<T> {
    method: Method,
    options: Options,
    /// The iterations of the limit that earlier methods have used up.
    spent: usize,
    inner_product: Option<Box<dyn InnerProduct>>,
    workspace: Option<Workspace<T>>,
}

struct Workspace<T> {
    space: Space<T>,
    d: Owned<T>,
    r: Owned<T>,
    /// The method's own.
    vectors: Vec<Owned<T>>,
}

impl<T: Real> Solver<T> {
    /// Checks the options. Nothing is allocated before the first solve.
    pub fn new(method: Method, options: &Options) -> Result<Self> {
        options.check()?;
        Ok(Self { method, options: options.clone(), spent: 0, inner_product: None, workspace: None })
    }

    /// Makes the solver work on this process's part of distributed vectors.
    #[must_use]
    pub fn inner_product(self, inner_product: impl InnerProduct + 'static) -> Self {
        Self { inner_product: Some(Box::new(inner_product)), ..self }
    }

    /// Sets the method, and the iterations that others have already spent on the system.
    pub(crate) fn continue_with(&mut self, method: Method, spent: f64) {
        if method != self.method {
            (self.method, self.workspace) = (method, None);
        }
        self.spent = spent.ceil() as usize;
    }

    /// Solves `A x = b` on the device of `b`, starting from the guess in `x`, and waits for the result.
    ///
    /// A solve that does not converge is no error here: see [`Report::check`]. It leaves in `x` the last
    /// iterate if the iterations ran out, and otherwise the best one whose true residual was computed.
    pub fn solve_into(
        &mut self,
        a: &dyn Operator<T>,
        m: Option<&mut dyn Preconditioner<T>>,
        b: &Vector<T>,
        x: &mut Vector<T>,
    ) -> Result<Report> {
        x.expect(b.len(), b.device(), "the solution")?;
        x.as_mut_ptr()?;
        let fitting = self
            .workspace
            .take()
            .filter(|work| work.space.len == b.len() && work.space.device == *b.device());
        let mut work = fitting.map_or_else(|| Workspace::new(self.method, &self.options, b), Ok)?;
        work.space.inner_product = self.inner_product.take();
        let options =
            self.options.clone().max_iterations(self.options.max_iterations.saturating_sub(self.spent));
        let report = work.solve(self.method, &options, a, m, b, x);
        self.inner_product = work.space.inner_product.take();
        self.workspace = Some(work);
        report
    }
}

impl<T: Real> Workspace<T> {
    fn new(method: Method, options: &Options, b: &Vector<T>) -> Result<Self> {
        let (vectors, slots_per_step) = match method {
            Method::Cg => (cg::VECTORS, 4),
            Method::BiCgStab => (bicgstab::VECTORS, 4),
            Method::Gmres => (1, 2 * options.restart + 1),
        };
        let vector = || Vector::for_overwrite(b.len(), b.device());
        Ok(Self {
            space: Space::new(b.len(), b.device(), 2 * (MAX_AHEAD + 2) * slots_per_step)?,
            d: vector()?,
            r: vector()?,
            vectors: (0..vectors).map(|_| vector()).collect::<Result<_>>()?,
        })
    }

    fn solve(
        &mut self,
        method: Method,
        options: &Options,
        a: &dyn Operator<T>,
        mut m: Option<&mut dyn Preconditioner<T>>,
        b: &Vector<T>,
        x: &mut Vector<T>,
    ) -> Result<Report> {
        let (rhs_norm, mut residual) = self.start(a, b, x)?;
        let rtol = options.rtol.unwrap_or(if T::EPSILON > f64::EPSILON { 1e-4 } else { 1e-8 });
        let tolerance = (rtol * rhs_norm).max(options.atol);
        let mut monitor =
            Monitor::new(method, options, b.device().gpu().is_some(), [rhs_norm, tolerance, residual]);
        let (mut target, mut cycles, mut breakdowns, mut failures) = (tolerance, 0, 0, 0);
        let mut multiple = None;

        let stop = loop {
            if residual <= tolerance {
                break Stop::Converged;
            } else if monitor.steps_left() == 0 {
                break Stop::MaxIterations;
            }
            let scale = reciprocal_power_of_two(residual);
            self.space.scale(&mut self.r, scale)?;
            monitor.begin_cycle::<T>(scale, target);
            let m = match &mut m {
                Some(m) => Inverse::Given(&mut **m),
                None => {
                    Inverse::Multiple(*multiple.insert(multiple.map_or_else(|| self.inverse_gain(a), Ok)?))
                }
            };
            let Self { space, d, r, vectors } = self;
            d.fill_bytes(0)?;
            let it = Iterate { squared: space.dots(r, &[r])?, d, r };
            let cycle = &mut Cycle { a, m, space, monitor: &mut monitor };
            let end = match method {
                Method::Cg => cg::run(cycle, it, exactly(vectors))?,
                Method::BiCgStab => bicgstab::run(cycle, it, exactly(vectors), breakdowns + failures)?,
                Method::Gmres => gmres::run(cycle, it, vectors, scale * residual, options.restart)?,
            };
            cycles += 1;
            breakdowns += usize::from(end == End::Breakdown);
            if end == End::Converged {
                // If the true residual disagrees, the next cycle must not stop just short again.
                target /= 2.0;
            }

            space.combine(d, 1.0, x, 1.0 / scale)?;
            let reached = true_residual(space, a, b, d, r, &mut vectors[0])?;
            failures = if reached <= tolerance.max(PROGRESS * residual) { 0 } else { failures + 1 };
            if reached < residual || (end == End::Limit && reached.is_finite()) {
                space.combine(x, 1.0, d, 0.0)?;
                residual = reached;
            } else {
                true_residual(space, a, b, x, r, d)?;
            }
            if end != End::Limit && failures >= if method == Method::BiCgStab { BICGSTAB_TRIES } else { 1 } {
                break if end == End::Breakdown { Stop::Breakdown } else { Stop::Stagnation };
            }
        };
        b.device().synchronize()?;
        Ok(Report {
            method,
            stop,
            iterations: monitor.history.last().map_or(0.0, |step| step.iteration),
            restarts: usize::saturating_sub(cycles, 1),
            breakdowns,
            rhs_norm,
            tolerance,
            relative_residual: if rhs_norm == 0.0 { 0.0 } else { residual / rhs_norm },
            history: monitor.history,
        })
    }

    /// Checks the input, and returns the norms of `b` and of the first residual, which it leaves in `r`.
    fn start(&mut self, a: &dyn Operator<T>, b: &Vector<T>, x: &mut Vector<T>) -> Result<(f64, f64)> {
        let rhs_norm = self.space.norm(b, &mut self.d)?;
        if rhs_norm == 0.0 {
            x.fill_bytes(0)?;
        }
        let residual = true_residual(&mut self.space, a, b, x, &mut self.r, &mut self.d)?;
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

    /// A power of two near `1 / ‖A r‖`.
    fn inverse_gain(&mut self, a: &dyn Operator<T>) -> Result<f64> {
        a.apply_into(&self.r, &mut self.d.view_mut())?;
        let gain = self.space.norm(&self.d, &mut self.vectors[0])?;
        Ok(if gain.is_normal() { reciprocal_power_of_two(gain) } else { 1.0 })
    }
}

/// `r = b − A x`, and its norm.
fn true_residual<T: Real>(
    space: &mut Space<T>,
    a: &dyn Operator<T>,
    b: &Vector<T>,
    x: &Vector<T>,
    r: &mut Owned<T>,
    scratch: &mut Owned<T>,
) -> Result<f64> {
    a.apply_into(x, &mut r.view_mut())?;
    space.combine(r, 1.0, b, -1.0)?;
    space.norm(r, scratch)
}

fn exactly<V, const N: usize>(vectors: &mut [V]) -> &mut [V; N] {
    vectors.try_into().expect("a workspace has its method's number of vectors")
}

impl<T> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Solver")
            .field("method", &self.method)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
