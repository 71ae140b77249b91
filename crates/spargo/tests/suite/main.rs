//! The library, tested through its public API.
//!
//! A test that takes a device runs on the CPU and on the GPU. What this machine cannot run, for want of a GPU,
//! of memory or of the folder `SPARGO_DATA`, is listed as ignored.

mod algebra;
mod analysis;
mod assembly;
mod barriers;
mod choice;
mod cholesky;
mod dense;
mod device;
mod distributed;
mod exchange;
mod fields;
mod formats;
mod gp;
mod graph;
mod graph_structure;
mod hermitian;
mod ilu;
mod indefinite;
mod inertia;
mod kriging;
mod krylov;
mod ldl;
mod lstsq;
mod lu;
mod lu_solves;
mod many_rows;
mod matrix;
mod messages;
mod multigrid;
mod posterior;
mod precise;
mod random;
mod range;
mod rank_failures;
mod real_data;
mod reference;
mod schur;
mod selected;
mod solver;
mod spread;
mod success;
mod support;
mod systems;
mod tables;
mod threads;
mod unsymmetric;
mod updates;
mod vecchia;
mod vecchia_model;
mod vecchia_stations;

use std::sync::Mutex;

use libtest_mimic::{Arguments, Trial};
use spargo::{Device, Result};

enum Test {
    Host(fn() -> Result<()>),
    EachDevice(fn(&Device) -> Result<()>),
    Gpu(fn(&Device) -> Result<()>),
    /// Needs [`LARGE_BYTES`] of a GPU's memory, so only one runs at a time.
    LargeGpu(fn(&Device) -> Result<()>),
}

const LARGE_BYTES: usize = 64 << 30;

/// Lists a module's tests, by kind.
#[macro_export]
macro_rules! tests {
    ($($Kind:ident: $($test:ident),+;)+) => {
        pub(crate) const TESTS: &[(&str, $crate::Test)] = &[$($((stringify!($test), $crate::Test::$Kind($test))),+),+];
    };
}

fn main() {
    let (has_gpu, has_data) = (Device::cuda(0).is_ok(), std::env::var_os("SPARGO_DATA").is_some());
    let is_large = Device::cuda(0)
        .and_then(|gpu| gpu.memory())
        .is_ok_and(|memory| memory.is_some_and(|it| it.free > LARGE_BYTES));
    let mut trials = Vec::new();
    for (module, tests, runnable) in [
        ("device", device::TESTS, true),
        ("matrix", matrix::TESTS, true),
        ("assembly", assembly::TESTS, true),
        ("algebra", algebra::TESTS, true),
        ("formats", formats::TESTS, true),
        ("exchange", exchange::TESTS, true),
        ("tables", tables::TESTS, true),
        ("ilu", ilu::TESTS, true),
        ("krylov", krylov::TESTS, true),
        ("multigrid", multigrid::TESTS, true),
        ("dense", dense::TESTS, true),
        ("analysis", analysis::TESTS, true),
        ("cholesky", cholesky::TESTS, true),
        ("ldl", ldl::TESTS, true),
        ("inertia", inertia::TESTS, true),
        ("lu", lu::TESTS, true),
        ("lu_solves", lu_solves::TESTS, true),
        ("lstsq", lstsq::TESTS, true),
        ("selected", selected::TESTS, true),
        ("schur", schur::TESTS, true),
        ("updates", updates::TESTS, true),
        ("graph", graph::TESTS, true),
        ("graph_structure", graph_structure::TESTS, true),
        ("vecchia", vecchia::TESTS, true),
        ("vecchia_model", vecchia_model::TESTS, true),
        ("vecchia_stations", vecchia_stations::TESTS, true),
        ("posterior", posterior::TESTS, true),
        ("gp", gp::TESTS, true),
        ("solver", solver::TESTS, true),
        ("choice", choice::TESTS, true),
        ("systems", systems::TESTS, true),
        ("success", success::TESTS, true),
        ("barriers", barriers::TESTS, true),
        ("range", range::TESTS, true),
        ("distributed", distributed::TESTS, true),
        ("rank_failures", rank_failures::TESTS, true),
        ("many_rows", many_rows::TESTS, spargo::internal::headroom().0 > many_rows::BYTES),
        ("real_data", real_data::TESTS, has_data),
    ] {
        for (name, test) in tests {
            let on = |device: &'static str, test: fn(&Device) -> Result<()>| {
                Trial::test(format!("{module}::{name}::{device}"), move || Ok(test(&device.parse()?)?))
                    .with_ignored_flag(!runnable || (device == "cuda" && !has_gpu))
            };
            match *test {
                Test::Host(test) => trials.push(
                    Trial::test(format!("{module}::{name}"), move || Ok(test()?))
                        .with_ignored_flag(!runnable),
                ),
                Test::EachDevice(test) => trials.extend([on("cpu", test), on("cuda", test)]),
                Test::Gpu(test) => trials.push(on("cuda", test)),
                Test::LargeGpu(test) => {
                    static TURN: Mutex<()> = Mutex::new(());
                    let run = move || {
                        let _turn = TURN.lock();
                        Ok(test(&Device::cuda(0)?)?)
                    };
                    trials.push(
                        Trial::test(format!("{module}::{name}::cuda"), run).with_ignored_flag(!is_large),
                    );
                }
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
