//! Conjugate gradients, BiCGSTAB, and restarted GMRES and FGMRES, in real or complex arithmetic.
//!
//! Each method is written once, against an [`Operator`], a [`Preconditioner`] and an [`InnerProduct`].
//! BiCGSTAB and GMRES are preconditioned from the right, so every method monitors `‖b − Ax‖₂` itself.
//!
//! A solve is a series of cycles. Each starts from the true residual `r = b − Ax`, scaled by a power of two
//! to about unit length, and runs the method on `A d = r` until its recurrence reports convergence, a
//! breakdown or a restart. Only the true residual of `x + d` can end the solve as converged.
//!
//! An operator has no entries, so that one norm is all that is tested here. [`crate::Solver`] also tests each row at its own scale.
//!
//! ```
//! use spargo::{Device, Vector, gallery, ilu, krylov};
//!
//! let a = gallery::matrix::<f64>("cube-10")?.to(&Device::best())?;
//! let b = Vector::from(vec![1.0; 1000]).to(a.device())?;
//! let mut x = Vector::zeros(1000, a.device())?; // the starting guess
//! let mut m = ilu::Analysis::new(a.pattern(), &ilu::Options::default())?.factor(&a)?;
//!
//! let mut solver = krylov::Solver::new(krylov::Method::Cg, &krylov::Options::default().rtol(1e-10))?;
//! let report = solver.solve_into(&a, Some(&mut m), &b, &mut x)?;
//! assert!(report.converged() && report.relative_residual <= 1e-10);
//! # Ok::<(), spargo::Error>(())
//! ```

mod bicgstab;
mod cg;
mod cpu;
mod criterion;
mod cuda;
mod cycle;
mod gmres;
mod monitor;
mod options;
mod report;
mod solver;
mod space;
mod workspace;

pub(crate) use self::workspace::Task;
pub use self::{
    options::{Method, Options},
    report::{Report, Step, Stop},
    solver::Solver,
};
use crate::{Bsr, Csr, Result, Scalar, Vector, matrix::halo::OverlappedProduct};

/// A square linear map `A`.
pub trait Operator<T> {
    /// `y = A x`. Both are on the right-hand side's device, and `y` holds nothing of use.
    ///
    /// Work of your own on a GPU goes on [`Device::raw_stream`](crate::Device::raw_stream), and need not be awaited.
    fn apply_into(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()>;

    /// Called when a residual is not finite, so that the operator can name the entry to blame.
    fn check_finite(&self) -> Result<()> {
        Ok(())
    }
}

/// A map `M⁻¹` that approximates `A⁻¹`. It must be linear and fixed, except in FGMRES, and for conjugate gradients Hermitian and definite.
pub trait Preconditioner<T> {
    /// `z = M⁻¹ r`, on the terms of [`Operator::apply_into`].
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()>;
}

/// Completes the inner products of vectors that are distributed among several processes.
pub trait InnerProduct: Send {
    /// Replaces this process's share of each sum by the total, which must be the same in every process.
    /// The sums are on the right-hand side's device. Complex ones come as their real and imaginary parts in turn.
    fn complete(&mut self, sums: &mut Vector<f64>) -> Result<()>;
}

impl<T: Scalar> Operator<T> for Bsr<'_, T> {
    fn apply_into(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        Bsr::apply_into(self, x, y)
    }

    fn check_finite(&self) -> Result<()> {
        Bsr::check_finite(self)
    }
}

impl<T: Scalar> Operator<T> for Csr<'_, T> {
    fn apply_into(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        Bsr::apply_into(self, x, y)
    }

    fn check_finite(&self) -> Result<()> {
        Bsr::check_finite(self)
    }
}

impl<T: Scalar> Operator<T> for OverlappedProduct<'_, T> {
    fn apply_into(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        OverlappedProduct::apply_into(self, x, y)
    }
}
