//! What the command line and the Python package share with the library. It is no part of the API, and may change in any release.

pub use crate::{
    device::{
        headroom::{headroom, is_in_cgroup, share_heap_if_limited, shortage},
        host::allocation_may_fail,
        placement::{dense_matrices_gain, flops_gain, on_best_device},
        threads::default_threads,
    },
    io::{
        destination::check_distinct,
        draft::{abandon_writes, list_writes, write_bytes},
        format::is_named_as_table,
        frame::{coordinates_of_frame, rows_of_frame},
    },
    matrix::indices::invert_permutation,
    names::counted,
};

/// The default of every `symmetry_tolerance`.
pub fn symmetry_tolerance<T: crate::Scalar>() -> f64 {
    crate::matrix::symmetry::rounding::<T>()
}

/// Any scalar as a complex number in double precision.
pub fn widen<T: crate::Scalar>(x: T) -> crate::Complex64 {
    x.widen()
}
