//! Solving a system without choosing a method.
//!
//! One [`driver`] chooses what to run, and holds every answer to one [`rule`]. A [`Solver`] lends it a sparse matrix for each
//! call. A [`System`] keeps a matrix of any kind for it, and also chooses the device.

mod barriers;
mod block;
mod choice;
mod complete;
mod conditioning;
mod cost;
mod course;
mod driver;
mod factoring;
mod iteration;
mod ladder;
mod multilevel;
mod options;
mod range;
mod refinement;
mod refiner;
mod report;
pub(crate) mod rule;
mod settings;
mod solver;
mod suggestion;
mod system;
mod verdicts;

pub(crate) use self::refiner::Refiner;
pub use self::{
    block::Solution,
    driver::Setup,
    options::{Method, Options},
    report::Report,
    settings::{Setting, SettingKind},
    solver::Solver,
    system::System,
};
use crate::{Bsr, Result, Scalar, Vector};

/// Solves `A x = b` on the device of both, with the default [`Options`]. The answer is right, or else an error.
///
/// ```
/// let a = spargo::gallery::matrix::<f64>("plane-20")?;
/// let b = a.apply(&vec![1.0; 400].into())?;
/// let x = spargo::solve(&a, &b)?;
/// assert!(x.as_slice()?.iter().all(|x| (x - 1.0).abs() < 1e-6));
/// # Ok::<(), spargo::Error>(())
/// ```
pub fn solve<T: Scalar>(a: &Bsr<T>, b: &Vector<T>) -> Result<Vector<'static, T>> {
    let mut solver = Solver::new(a.pattern(), &Options::default())?;
    solver.refactor(a)?;
    solver.solve(a, b)
}
