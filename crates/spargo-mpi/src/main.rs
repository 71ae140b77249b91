//! The `spargo-mpi` command.

use std::{panic, process};

use mpi::Threading;

#[global_allocator]
static ALLOCATOR: spargo_cli::Allocator = spargo_cli::Allocator;

fn main() -> process::ExitCode {
    // Unwinding would finalize MPI, which waits for the other ranks. An abort has the launcher end them.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    let (universe, _) =
        mpi::initialize_with_threading(Threading::Serialized).expect("MPI is initialized only here");
    spargo_cli::run_on_ranks(&Vec::from_iter(std::env::args_os()), spargo_mpi::ranks(&universe.world()))
        .into()
}
