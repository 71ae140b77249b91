//! `spargo._native`. The package's Python half converts types and layouts; this half checks them, and works without the GIL.

// The arguments are Python's keywords.
#![allow(clippy::too_many_arguments)]

mod array;
mod call;
mod dense;
mod dlpack;
mod dtype;
mod errors;
mod files;
mod gp;
mod graph;
mod ldl;
mod lu;
mod matrix;
mod options;
mod posterior;
mod problem;
mod ranks;
mod schur;
mod solver;
mod sparse;
mod threads;
mod vecchia;

/// For the command. Outside it, this is the system's allocator.
#[global_allocator]
static ALLOCATOR: spargo_cli::Allocator = spargo_cli::Allocator;

#[pyo3::pymodule]
mod _native {
    use std::{ffi::OsString, path::PathBuf};

    use pyo3::prelude::*;
    use spargo::{Device, Error, GpuProperties};

    #[pymodule_export]
    use crate::{
        array::{Array, Place},
        dense::{DenseFactor, Halves},
        files::{read, write_dense, write_sparse},
        gp::{Field, Process, Sites},
        graph::Graph,
        ldl::{LdlAnalysis, LdlFactor},
        lu::{LuFactor, lstsq},
        matrix::Matrix,
        options::settings,
        posterior::Posterior,
        problem::Problem,
        ranks::{DistributedSolver, Ranks},
        schur::Schur,
        solver::Solver,
        sparse::SparseFactor,
        threads::{get_num_threads, set_num_threads, with_threads},
        vecchia::{Analysis, Model, Settings},
    };
    use crate::{call, errors::Outcome};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn supported_block_size(declared: usize) -> usize {
        spargo::supported_block_size(declared)
    }

    #[pyfunction]
    fn run_command(py: Python, line: Vec<OsString>) -> u8 {
        py.detach(|| spargo_cli::run(&line))
    }

    #[pyfunction]
    fn coordinate_columns(columns: Vec<(String, bool)>, sphere: bool) -> Option<Vec<usize>> {
        spargo::io::coordinates_of_frame(columns, sphere)
    }

    #[pyfunction]
    fn location_rows(
        labels: Vec<(String, Vec<String>)>,
        sites: Vec<String>,
    ) -> crate::errors::Outcome<Option<Vec<usize>>> {
        Ok(spargo::io::rows_of_frame(labels, &sites)?)
    }

    #[pyfunction]
    fn add_library_folder(folder: PathBuf) {
        Device::add_library_folder(folder);
    }

    #[pyfunction]
    fn peak_memory(py: Python, device: &str, reset: bool) -> Outcome<usize> {
        let device = call::open(py, device)?;
        let usage =
            device.memory()?.ok_or_else(|| Error::Invalid("memory is counted only on a GPU".into()))?;
        if reset {
            device.reset_peak_memory();
        }
        Ok(usage.peak)
    }

    /// For each GPU that the driver sees, why it cannot be used, or nothing if it can. None is opened.
    #[pyfunction]
    fn gpu_faults(py: Python) -> Vec<Option<String>> {
        let fault = |ordinal| GpuProperties::of(ordinal).err().map(|error| error.to_string());
        py.detach(|| (0..Device::cuda_count().unwrap_or(0)).map(fault).collect())
    }

    /// The name of the GPU of this number if it can be opened, and otherwise the CPU's.
    #[pyfunction]
    fn gpu_or_cpu(py: Python, ordinal: usize) -> String {
        py.detach(|| Device::cuda(ordinal).unwrap_or(Device::cpu()).to_string())
    }
}
