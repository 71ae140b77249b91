//! What the command line and the Python package share with the library. It is no part of the API, and may change in any release.

pub use crate::{
    io::{
        coordinates::coordinate_columns,
        draft::{abandon_writes, write_bytes},
    },
    names::counted,
    solve::USELESS_RESIDUAL,
};
