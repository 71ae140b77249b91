//! Telling a domain that floats from a region behind a barrier.
//!
//! Either gives a matrix an eigenvalue within rounding of zero. The level of a floating domain is free, so any may be returned.
//! The level behind a barrier is fixed by the little that flows through, and any other is wrong. The same goes for the position of
//! an elastic body on a very soft bed.
//!
//! If the diagonal is [`dominant`], the entries alone show the difference. In any other matrix, a barrier is found as the edge of an
//! [`island`](islands) in a vector that seems to be null.

mod dominant;
mod islands;
mod parts;

use self::dominant::Components;
use super::{
    complete::Complete,
    conditioning::{has_constant_null_vector, lifted_directions, one_column_each},
    rule::Rule,
};
use crate::{Bsr, Device, Matrix, Result, Scalar, Vector, matrix::Residuals};

/// An eigenvalue that is lost in rounding, but is not zero.
#[derive(Clone, Copy)]
pub(super) struct Barrier {
    /// About the least that it can be, relative to the largest.
    pub least_eigenvalue: f64,
}

/// Whether the entries allow `v` to be a null vector, given that `A v` is within rounding of zero.
pub(super) fn allow_null_vector<T: Scalar>(a: &Bsr<T>, v: &Vector<T>) -> Result<bool> {
    match Components::of(a)? {
        Some(components) => Ok(components.allow(&v.to_vec()?)),
        None => Ok(islands::find(a, v)?.is_none()),
    }
}

/// What the factor of a single matrix has mistaken for a null space when it lifted pivots, if anything.
pub(super) fn behind_lifted_pivots<T: Scalar>(
    a: &Matrix<T>,
    factor: &mut Complete<T>,
    rule: Rule,
) -> Result<Option<Barrier>> {
    // The usual floating domain needs no search of its graph.
    let lifted = factor.perturbed_pivots();
    if lifted == 0 || (lifted == 1 && has_constant_null_vector(a, rule)?) {
        return Ok(None);
    }
    let rows = match a {
        Matrix::Sparse(a) => a.on_host()?,
        dense => dense.to_sparse(None)?,
    };
    if let Some(components) = Components::of(&rows)? {
        return Ok(components.barrier(lifted));
    }
    // Nor does a Markov chain, whose columns add up to zero. Its null vector may well lie on an island.
    if lifted == 1 && factor.lu().is_some() && has_constant_null_vector(&a.adjoint()?, rule)? {
        return Ok(None);
    }
    islands::find(&rows, &lifted_on_host(a, factor)?)
}

/// For each matrix of a batch, whether its factor has mistaken a barrier for a null space.
pub(super) fn in_batch<T: Scalar>(a: &Matrix<T>, factor: &mut Complete<T>) -> Result<Vec<bool>> {
    let (Matrix::Batch(batch), 1..) = (a, factor.perturbed_pivots()) else {
        return Ok(vec![false; a.count()]);
    };
    let (batch, directions, n) = (batch.to(&Device::cpu())?, lifted_on_host(a, factor)?, a.shape().0);
    let has_barrier = |k: usize| {
        Ok(factor.avoided_error(k, a.count()).is_some()
            && !allow_null_vector(
                &batch.matrix(k)?.to_csr()?.into(),
                &directions.slice(k * n..(k + 1) * n)?,
            )?)
    };
    (0..a.count()).map(has_barrier).collect()
}

fn lifted_on_host<T: Scalar>(a: &Matrix<T>, factor: &mut Complete<T>) -> Result<Vector<'static, T>> {
    let mut residuals = Residuals::new(one_column_each(a), a.device())?;
    lifted_directions(a, factor, 0, &mut residuals)?.to(&Device::cpu())
}
