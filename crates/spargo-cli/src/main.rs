//! The `spargo` command.

fn main() -> std::process::ExitCode {
    spargo_cli::run(&Vec::from_iter(std::env::args_os())).into()
}
