//! A method with its options, and its memory from one solve to the next.

use std::fmt;

use super::{
    InnerProduct, Method, Operator, Options, Preconditioner, Report,
    workspace::{Task, Workspace},
};
use crate::{Result, Scalar, Vector, ranks::ALONE};

/// A Krylov method with its work vectors, which later solves of the same size use again.
pub struct Solver<T: Scalar> {
    method: Method,
    options: Options,
    inner_product: Option<Box<dyn InnerProduct>>,
    workspace: Option<Workspace<T>>,
}

impl<T: Scalar> Solver<T> {
    /// Checks the options. Nothing is allocated before the first solve.
    pub fn new(method: Method, options: &Options) -> Result<Self> {
        options.check()?;
        Ok(Self { method, options: options.clone(), inner_product: None, workspace: None })
    }

    /// Makes the solver work on this process's part of distributed vectors.
    #[must_use]
    pub fn inner_product(self, inner_product: impl InnerProduct + 'static) -> Self {
        Self { inner_product: Some(Box::new(inner_product)), ..self }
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
        let task = Task {
            method: self.method,
            rtol: self.options.relative_tolerance::<T>(),
            atol: self.options.atol,
            max_iterations: self.options.max_iterations,
            weights: None,
            rounding: None,
            ranks: &ALONE,
        };
        self.run(&task, a, m, b, x)
    }

    /// The same, with the method and the goal of a task in place of the solver's own.
    pub(crate) fn run(
        &mut self,
        task: &Task<T>,
        a: &dyn Operator<T>,
        m: Option<&mut dyn Preconditioner<T>>,
        b: &Vector<T>,
        x: &mut Vector<T>,
    ) -> Result<Report> {
        x.expect(b.len(), b.device(), "the solution")?;
        x.as_mut_ptr()?;
        let fitting = self.workspace.take().filter(|work| work.fits(task.method, b));
        let mut work = fitting.map_or_else(|| Workspace::new(task.method, self.options.restart, b), Ok)?;
        work.space.weights = task.weights.map(|weights| weights.to(b.device())).transpose()?;
        work.space.ranks = task.ranks.clone();
        work.space.inner_product = self.inner_product.take();
        let report = work.solve(task, &self.options.progress, a, m, b, x);
        self.inner_product = work.space.inner_product.take();
        // Ranks must keep bases of one length, and after a failure they may not have.
        self.workspace = report.is_ok().then_some(work);
        report
    }
}

impl<T: Scalar> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Solver")
            .field("method", &self.method)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
