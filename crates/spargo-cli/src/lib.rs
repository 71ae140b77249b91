//! The `spargo` command: arguments in, reports out.

mod aggregate;
mod arguments;
mod console;
mod convert;
mod dense;
mod devices;
mod edges;
mod factor;
mod files;
mod gp;
mod indefinite;
mod info;
mod input;
#[cfg(unix)]
mod interruption;
mod inverse;
mod lstsq;
mod lu;
mod memory;
mod number;
mod plot;
mod report;
mod schur;
mod solve;
mod sparse;
mod timing;
mod vecchia;

use std::ffi::OsString;

use arguments::{Arguments, Command};
use clap::Parser;
use console::Console;
pub use memory::Allocator;
use report::Report;
use spargo::Error;

/// Runs a command line, which starts with the program's name, and returns its exit status. It is for one call in a process, which Ctrl-C then ends.
pub fn run(line: &[OsString]) -> u8 {
    let Arguments { command, json, threads } = match Arguments::try_parse_from(line) {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() && line.iter().any(|argument| argument == "--json") => {
            let message = error.to_string();
            let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return Report::default().finish(Err(Error::Invalid(cause.into())), true);
        }
        Err(error) => error.exit(),
    };
    let (mut report, console) = (Report::default(), Console::new());
    spargo::internal::list_writes();
    // Without this, a signal still ends the command and leaves earlier files whole.
    #[cfg(unix)]
    interruption::watch(console.clone(), json).ok();
    let run = || match command {
        Command::Solve(arguments) => solve::run(&arguments, &mut report, &console),
        Command::Factor(arguments) => factor::run(&arguments, &mut report, &console),
        Command::Schur(arguments) => schur::run(&arguments, &mut report, &console),
        Command::Lstsq(arguments) => lstsq::run(&arguments, &mut report, &console),
        Command::Aggregate(arguments) => aggregate::run(&arguments, &mut report, &console),
        Command::Vecchia(command) => vecchia::run(&command, &mut report, &console),
        Command::Gp(command) => gp::run(&command, &mut report, &console),
        Command::Info(arguments) => info::run(&arguments, &mut report, &console),
        Command::Convert(arguments) => convert::run(&arguments, &mut report, &console),
        Command::Devices => devices::run(&mut report),
    };
    let outcome = spargo::with_threads(threads.unwrap_or_else(spargo::internal::default_threads), run);
    console.clear();
    report.finish(outcome.and_then(|outcome| outcome), json)
}
