//! spargo's C interface. It converts arguments and results, and holds no numerics.
//!
//! The comments on the public items become `include/spargo.h`, which opens with the rules in `cbindgen.toml`. Those rules for pointers are the
//! contract of every `unsafe fn` here: a pointer is null, or it points to as many elements as the function's comment says, for the whole call.
//!
//! A function has two layers. [`status::guard`] turns errors and panics into a code, and within it the handles are locked.
//! [`context::Context::run`] then does the work, on the right threads and on the caller's stream.
#![allow(non_camel_case_types, clippy::too_many_arguments)]
// Nearly every line passes on the caller's pointers under that one contract.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

// The header has the modules in this order, which the empty lines keep.
mod status;

mod types;

mod stream;
mod threads;

mod progress;

mod matrix;

mod hints;

mod solver;

mod report;

mod preconditioner;

mod factor;

mod dense;
mod graph;
mod vecchia;

mod ranks;

mod arguments;
mod context;
mod derived;
/// cbindgen:ignore
mod floating_point;
mod handle;
mod options;
