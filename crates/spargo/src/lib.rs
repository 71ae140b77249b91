//! Fast, reproducible sparse linear algebra on NVIDIA GPUs and on CPUs.
//!
//! ```
//! use spargo::{Device, Vector, gallery};
//!
//! let device = Device::best(); // or Device::cpu(), Device::cuda(0)?
//! let a = gallery::matrix::<f64>("reservoir-3-10x10x10")?.to(&device)?; // or io::read_sparse
//! let b = Vector::from(vec![1.0; 3000]).to(&device)?;
//! let x = spargo::solve(&a, &b)?.to_vec()?;
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! [`solve`] does everything at once, and a [`Solver`] does the same in steps. A [`System`] also takes dense matrices,
//! and chooses the device. Below them, [`ilu`], [`amg`], [`cpr`] and
//! [`krylov`] give full control, [`cholesky`] and [`dense`] factor definite matrices, [`ldl`] indefinite ones
//! and [`lu`] any other, [`schur`] eliminates some of the unknowns, [`lstsq`] solves rectangular systems, [`graph`] passes messages along the edges of a graph,
//! [`gp`] fits Gaussian processes, and [`vecchia`] learns a sparse precision matrix from
//! samples. A sparse solve has three steps:
//!
//! 1. **Analyze** a [`Pattern`] once.
//! 2. **Factor** a matrix's values, and refactor in place when they change.
//! 3. **Solve** or **apply** many times.
//!
//! Work runs where its operands are, and data moves only through an explicit `to`. The same input on the
//! same device gives the same bits, whatever the number of threads.

pub mod amg;
pub mod cholesky;
pub mod cpr;
pub mod dense;
mod device;
pub mod distributed;
mod error;
pub mod gallery;
pub mod gp;
pub mod graph;
pub mod ilu;
#[doc(hidden)]
pub mod internal;
pub mod io;
pub mod krylov;
pub mod ldl;
pub mod lstsq;
pub mod lu;
mod matrix;
mod multifrontal;
mod names;
mod ordering;
mod progress;
mod random;
mod ranks;
mod scalar;
pub mod schur;
mod simd;
mod solve;
mod spatial;
pub mod vecchia;

pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};

pub use self::{
    device::{Device, GpuProperties, MemoryUsage, Placement, ThreadPool, Vector, Work, with_threads},
    error::{Error, Result},
    matrix::{
        Assembly, Batch, Bsr, Coo, Csr, Dense, Format, Layout, MAX_BLOCK_SIZE, MAX_DIMENSION, MAX_ENTRIES,
        Matrix, Mirror, Pattern, Product, Tensor, supported_block_size,
    },
    progress::{Progress, Update},
    scalar::{Element, Feature, Index, Real, Scalar},
    solve::{Method, Options, Report, Setting, SettingKind, Setup, Solution, Solver, System, solve},
};

/// The manual's examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/solving.md")]
#[doc = include_str!("../../../docs/iterative.md")]
#[doc = include_str!("../../../docs/multigrid.md")]
#[doc = include_str!("../../../docs/dense.md")]
#[doc = include_str!("../../../docs/sparse-cholesky.md")]
#[doc = include_str!("../../../docs/ldl.md")]
#[doc = include_str!("../../../docs/lu.md")]
#[doc = include_str!("../../../docs/least-squares.md")]
#[doc = include_str!("../../../docs/graphs.md")]
#[doc = include_str!("../../../docs/vecchia.md")]
#[doc = include_str!("../../../docs/gaussian-processes.md")]
struct Manual;
