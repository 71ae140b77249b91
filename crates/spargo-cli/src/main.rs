//! The `spargo` command.

#[global_allocator]
static ALLOCATOR: spargo_cli::Allocator = spargo_cli::Allocator;

fn main() -> std::process::ExitCode {
    spargo_cli::run(&Vec::from_iter(std::env::args_os())).into()
}
