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

use arguments::{Arguments, ArgumentsOnRanks, Command, CommandOnRanks};
use clap::Parser;
use console::Console;
pub use memory::Allocator;
use report::Report;
use spargo::{Error, Result, ThreadPool, distributed::Ranks};

/// Runs a command line, which starts with the program's name, and returns its exit status. It is for one call in a process, which Ctrl-C then ends.
pub fn run(line: &[OsString]) -> u8 {
    let Arguments { command, json, threads } = match Arguments::try_parse_from(line) {
        Ok(arguments) => arguments,
        Err(error) => return refuse(&error, line),
    };
    let (mut report, console) = (Report::default(), start_reporting(json));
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
    let outcome = threads.map_or_else(ThreadPool::for_all_cores, ThreadPool::new).map(|pool| pool.run(run));
    console.clear();
    report.finish(outcome.and_then(|outcome| outcome), json)
}

/// Runs a command line of `spargo-mpi` on one of its ranks, and returns the exit status, which is the same on all. Only rank 0 prints.
pub fn run_on_ranks(line: &[OsString], ranks: Result<Ranks>) -> u8 {
    let is_first = !ranks.as_ref().is_ok_and(|ranks| ranks.rank() > 0);
    let ArgumentsOnRanks { command: CommandOnRanks::Solve(arguments), json, threads } =
        match ArgumentsOnRanks::try_parse_from(line) {
            Ok(arguments) => arguments,
            Err(error) if is_first => return refuse(&error, line),
            Err(error) => return error.exit_code() as u8,
        };
    let (mut report, console) =
        (Report::default(), if is_first { start_reporting(json) } else { Console::new() });
    let outcome = ranks.and_then(|ranks| {
        let run = || solve::ranks::run(&arguments, &ranks, &mut report, &console);
        // A rank whose threads do not start tells the others in their first collective call.
        spargo::with_threads(threads.unwrap_or_else(|| ranks.threads()), run)
            .unwrap_or_else(|error| ranks.together(|| Err(error)))
    });
    console.clear();
    if is_first {
        report.finish(outcome, json)
    } else {
        outcome.err().as_ref().map_or(0, report::exit_status)
    }
}

/// Prints the help, the version, or what is wrong with a command line, and returns the exit status.
fn refuse(error: &clap::Error, line: &[OsString]) -> u8 {
    if error.use_stderr() && line.iter().any(|argument| argument == "--json") {
        let message = error.to_string();
        let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        return Report::default().finish(Err(Error::Invalid(cause.into())), true);
    }
    error.print().ok();
    error.exit_code() as u8
}

/// Makes the console, and sees to a report also if a signal ends the command.
fn start_reporting(json: bool) -> Console {
    let console = Console::new();
    spargo::internal::list_writes();
    // Without this, a signal still ends the command and leaves earlier files whole.
    #[cfg(unix)]
    interruption::watch(console.clone(), json).ok();
    console
}
