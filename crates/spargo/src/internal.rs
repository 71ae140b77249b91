//! What the command line and the Python package share with the library. It is no part of the API, and may change in any release.

pub use crate::{
    device::placement::{dense_matrices_gain, flops_gain, on_best_device},
    io::{
        coordinates::coordinate_columns,
        draft::{abandon_writes, list_writes, write_bytes},
    },
    names::counted,
};

/// The default of every `symmetry_tolerance`.
pub fn symmetry_tolerance<T: crate::Scalar>() -> f64 {
    crate::matrix::symmetry::rounding::<T>()
}
