//! Algebraic multigrid, for diffusion, convection with diffusion, and elasticity.
//!
//! A smoother removes the oscillating part of an error. What is left is smooth, so a coarser level can represent it, through
//! a prolongation `P` that is made from the matrix alone. One V-cycle for `A x = b` is
//!
//! ```text
//! x = 0;   smooth x;   x += P cycle(Pᵀ A P, Pᵀ (b − A x));   smooth x
//! ```
//!
//! and the coarsest level is solved directly. If `A` is symmetric and definite, so is the cycle, and it suits conjugate gradients.
//! `P` comes from [classical coarsening](Coarsening::Classical) or from [smoothed aggregation](Coarsening::Aggregation).
//!
//! ```
//! use spargo::{Device, Vector, amg, gallery, krylov};
//!
//! let a = gallery::matrix::<f64>("poisson-3d-20")?.to(&Device::best())?;
//! let b = Vector::from(vec![1.0; 8000]).to(a.device())?;
//! let mut x = Vector::zeros(8000, a.device())?;
//! let mut m = amg::Hierarchy::new(&a, &amg::Options::default())?;
//!
//! let mut solver = krylov::Solver::new(krylov::Method::Cg, &krylov::Options::default())?;
//! assert!(solver.solve_into(&a, Some(&mut m), &b, &mut x)?.iterations < 20.0);
//! m.refactor(&a)?; // new values, same pattern
//! # Ok::<(), spargo::Error>(())
//! ```

mod aggregation;
mod classical;
mod coarsest;
mod gathered;
mod launch;
mod level;
mod modes;
mod operator;
mod options;
mod setup;
mod smoother;

use std::fmt;

use num_complex::{Complex32, Complex64};

pub use self::{
    modes::NearNullSpace,
    options::{Coarsening, Options, Smoother},
};
use crate::{Bsr, Device, Pattern, Result, Scalar, Vector, error::require, krylov, scalar::table_of};

/// The levels of one matrix, on its device.
pub struct Hierarchy<T> {
    pattern: Pattern,
    levels: Box<dyn Cycle<T>>,
    summary: Summary,
    has_values: bool,
}

/// The size of a hierarchy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// How the levels were made.
    pub coarsening: Coarsening,
    /// The unknowns and the stored entries of each level, from the finest on.
    pub sizes: Vec<(usize, usize)>,
    /// The vectors of the near-null space.
    pub(crate) modes: usize,
    /// The pivots that the first matrix lost on the coarsest level. A cycle is blind along so many directions.
    pub(crate) dropped_pivots: usize,
}

impl Summary {
    /// The number of levels. It is 1 for a small matrix, which is inverted, and for one with no strong couplings, which is smoothed.
    pub fn levels(&self) -> usize {
        self.sizes.len()
    }

    /// The entries of all levels over those of the finest. The time and the memory of a cycle are about proportional to it.
    pub fn operator_complexity(&self) -> f64 {
        let coarse: usize = self.sizes[1..].iter().map(|&(_, entries)| entries).sum();
        1.0 + coarse as f64 / self.sizes[0].1.max(1) as f64
    }
}

/// The levels, behind a pointer so that their code is compiled once. Patterns, lengths and devices have been checked.
trait Cycle<T>: Send + Sync {
    fn refactor(&mut self, a: &Bsr<T>) -> Result<()>;
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()>;
}

type Setup<T> = fn(&Bsr<T>, &Options) -> Result<(Box<dyn Cycle<T>>, Summary)>;

static F32: Setup<f32> = setup::build;
static F64: Setup<f64> = setup::build;
static C32: Setup<Complex32> = setup::build;
static C64: Setup<Complex64> = setup::build;

impl<T: Scalar> Hierarchy<T> {
    /// Builds the levels of a square matrix. [`Error::UnsuitedToMultigrid`](crate::Error::UnsuitedToMultigrid) says why it has none.
    pub fn new(a: &Bsr<T>, options: &Options) -> Result<Self> {
        let (rows, columns) = a.pattern().global_shape();
        require!(rows == columns, "a preconditioner needs a square matrix, not {rows} × {columns}");
        options.check()?;
        let (levels, summary) = table_of::<Setup<T>>(&[&F32, &F64, &C32, &C64])(a, options)?;
        Ok(Self { pattern: a.pattern().clone(), levels, summary, has_values: true })
    }

    /// Takes a matrix with the first one's pattern, in which absent entries count as zeros. It is on the same device or on the host.
    ///
    /// The prolongations stay, and every coarse matrix and smoother is recomputed. That suits a Newton loop. Once the strong
    /// couplings have moved elsewhere, the iterations grow, and a new hierarchy pays.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        let a = a.conformed_to(&self.pattern)?;
        self.has_values = false;
        self.levels.refactor(&a)?;
        self.has_values = true;
        Ok(())
    }

    /// `M⁻¹ r`, which is one V-cycle.
    pub fn apply(&mut self, r: &Vector<T>) -> Result<Vector<'static, T>> {
        let mut z = Vector::for_overwrite(self.pattern.shape().0, self.device())?;
        self.apply_into(r, &mut z).map(|()| z)
    }

    /// `z = M⁻¹ r`, without waiting for a GPU. The hierarchy holds the workspace, hence `&mut self`.
    pub fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        require!(self.has_values, "the last refactor failed, so there is no hierarchy to apply");
        r.expect(self.pattern.shape().0, self.device(), "the vector to precondition")?;
        z.expect(r.len(), self.device(), "the preconditioned vector")?;
        z.as_mut_ptr()?;
        self.levels.apply(r, z)
    }

    /// Its size.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        self.pattern.device()
    }
}

impl<T: Scalar> krylov::Preconditioner<T> for Hierarchy<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        Self::apply_into(self, r, z)
    }
}

impl<T> fmt::Debug for Hierarchy<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Hierarchy({} levels of {:?})", self.summary.levels(), self.pattern)
    }
}
