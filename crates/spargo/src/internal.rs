//! What the command line and the Python package share with the library. It is no part of the API, and may change in any release.

use crate::{Error, Result, krylov};
pub use crate::{
    cholesky::refinement::MAX_REFINEMENT_STEPS,
    io::{
        coordinates::coordinate_columns,
        draft::{abandon_writes, write_bytes},
    },
    names::counted,
    solve::USELESS_RESIDUAL,
};

/// Refuses what a solver would, before there is a matrix.
pub fn check_krylov_options(options: &krylov::Options) -> Result<()> {
    options.check()
}

/// The error for a solution that is of no use.
pub fn not_converged(reason: String, relative_residual: f64) -> Error {
    Error::NotConverged { reason, relative_residual }
}
