//! Least squares for a rectangular matrix of full rank, refined to the accuracy that its data allow.
//!
//! [`solve`] minimises `‖A x − b‖² + damp² ‖x‖²`. If many `x` do, as for a wide matrix, it gives the shortest.
//!
//! ```
//! use spargo::{Dense, Layout, Vector, lstsq};
//!
//! let a = Dense::new((3, 2), Layout::RowMajor, vec![1.0, 0.0, 1.0, 1.0, 1.0, 2.0])?; // a line through three points
//! let b = Vector::from(vec![0.0, 3.0, 3.0]).into();
//! let x: Vec<f64> = lstsq::solve(a, &b, &lstsq::Options::default())?.x.values().to_vec()?;
//! assert!((x[0] - 0.5).abs() < 1e-15 && (x[1] - 1.5).abs() < 1e-15);
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! Both problems are the *augmented system* of a tall matrix `B`, which is `A` or `Aᴴ` with the damping as further rows:
//!
//! ```text
//! [ I   B ] [ r ]   [ b ]                   [ I   B ] [ x ]   [ 0 ]
//! [ Bᴴ  0 ] [ x ] = [ 0 ]  if A is tall,    [ Bᴴ  0 ] [ y ] = [ b ]  if it is wide.
//! ```
//!
//! Its solution is refined with residuals in twice the working precision (Björck, 1967), and that alone decides the accuracy.

mod augmented;
mod normal;

use self::{augmented::Augmented, normal::Solver};
use crate::{
    Dense, Device, Layout, Matrix, Placement, Progress, Result, Scalar, device::host, error::require, ldl,
    matrix::Batch, names::counted,
};

/// The choices for a least-squares problem.
#[derive(Clone, Debug, Default)]
pub struct Options {
    damp: f64,
    device: Placement,
    factor: ldl::Options,
    progress: Progress,
}

impl Options {
    /// Sets the weight of `‖x‖`, which is 0 by default. With one of at least `√ε ‖A‖`, the matrix may have any rank.
    #[must_use]
    pub fn damp(self, damp: f64) -> Self {
        Self { damp, ..self }
    }

    /// Sets where the work runs. By default that is where the matrix is.
    #[must_use]
    pub fn device(self, device: Placement) -> Self {
        Self { device, ..self }
    }

    /// Sets the callback that follows the work, and can cancel it. Any thread may call it.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { factor: self.factor.progress(progress.clone()), progress, ..self }
    }
}

/// What [`solve`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// A solution for each right-hand side, by columns and on the device of those.
    pub x: Dense<'static, T>,
    /// `‖b − A x‖₂` for each.
    pub residual_norms: Vec<f64>,
    /// The largest estimate of a solution's relative error. It is at most 0.01, and usually a few ε.
    pub error_estimate: f64,
    /// The solves with the factor, for all right-hand sides and for the test of the rank.
    pub iterations: usize,
    /// The entries of the augmented system's factor.
    pub factor_nnz: u64,
    /// Where the work ran.
    pub device: Device,
    /// Why [`Placement::Auto`] has not taken a GPU that it might have.
    pub note: Option<String>,
}

/// Solves the least-squares problem for each column of `b`, which may be on any device. The matrix is sparse or dense.
///
/// One that is not of full rank to working precision is refused with [`Error::RankDeficient`](crate::Error::RankDeficient).
pub fn solve<'a, T: Scalar>(
    a: impl Into<Matrix<'a, T>>,
    b: &Dense<T>,
    options: &Options,
) -> Result<Solution<T>> {
    let (a, damp) = (a.into(), options.damp);
    let ((m, n), (rows, width)) = (a.shape(), b.shape());
    require!(!matches!(a, Matrix::Batch(_)), "least squares takes one matrix, not a batch");
    require!(damp.is_finite() && damp >= 0.0, "damp must be a number from 0 up, not {damp}");
    require!(rows == m, "the right-hand side has {}, but needs {m}", counted(rows, "row"));
    a.check_finite()?;
    Batch::from(b.view()).check_finite("the right-hand side")?;

    let (on_host, sides) = (a.to_sparse(Some(1))?, b.to(&Device::cpu())?.to_layout(Layout::ColumnMajor)?);
    let augmented = Augmented::new(&on_host, damp)?;
    let placement = match &options.device {
        Placement::On(_) => options.device.clone(),
        auto if auto.candidate().is_some() && a.device().gpu().is_none() => auto.clone(),
        _ => Placement::On(a.device().clone()),
    };
    let (mut solver, note) = Solver::new(&augmented, &placement, options)?;
    solver.check_rank()?;

    let (mut x, mut residual_norms, mut error_estimate) = (host::room(n * width)?, Vec::new(), 0.0_f64);
    for column in 0..width {
        let b = &sides.values().as_slice()?[column * m..][..m];
        let (solution, error) = solver.solve(b)?;
        let mut residual = on_host.apply(&solution[..].into())?.into_vec()?;
        residual.iter_mut().zip(b).for_each(|(r, &b)| *r -= b);
        residual_norms.push(normal::norm(&residual)?);
        error_estimate = error_estimate.max(error);
        x.extend(solution);
    }
    Ok(Solution {
        x: Dense::new((n, width), Layout::ColumnMajor, x)?.to(b.device())?,
        residual_norms,
        error_estimate,
        iterations: solver.iterations,
        factor_nnz: solver.factor.summary()?.factor_nnz,
        device: solver.factor.device().clone(),
        note,
    })
}
