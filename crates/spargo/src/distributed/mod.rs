//! Iterative solves with the rows of the matrix spread over several processes, each on its CPU cores or on a GPU.
//!
//! Each *rank* has consecutive rows, with global column numbers. The library links no MPI: it works through a [`Communicator`], which the crate
//! `spargo-mpi` implements. The solves have the driver, the [options](crate::Options) and the rule for success of [`System`](crate::System).
//!
//! ```
//! use spargo::{Options, Vector, distributed::{Matrix, Ranks, Solver}};
//!
//! let ranks = Ranks::default(); // this process alone; with MPI, Ranks::new(communicator)?
//! let (offsets, columns) = ([0i64, 2, 4], [0i64, 1, 0, 1]);
//! let a = Matrix::new(&ranks, 1, &offsets, &columns, &vec![2.0, -1.0, -1.0, 2.0].into())?;
//! let mut solver = Solver::new(&a, &Options::default())?;
//! let x = solver.solve(&Vector::from(vec![1.0, 1.0]))?; // this rank's entries
//! solver.refactor(&a.with_values(&vec![3.0, -1.0, -1.0, 3.0].into())?)?;
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! Every call that can fail is collective, and returns the same [error](crate::Error::OnRank) on all ranks.
//! The same rows on the same ranks give the same bits on every run.

mod matrix;
mod partitioned;
mod solver;

pub use self::{matrix::Matrix, partitioned::Partitioned, solver::Solver};
pub use crate::ranks::{Communicator, Ranks};
