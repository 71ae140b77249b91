//! The `spargo` command: arguments in, reports out.

mod aggregate;
mod arguments;
mod console;
mod convert;
mod dense;
mod devices;
mod direct;
mod edges;
mod factor;
mod hermitian;
mod info;
mod input;
mod iterative;
mod plot;
mod report;
mod sides;
mod solve;
mod sparse;
mod substitution;
mod timing;
mod vecchia;

use std::{env, process::ExitCode};

use arguments::{Arguments, Command};
use clap::Parser;
use console::Console;
use report::Report;
use spargo::Error;

fn main() -> ExitCode {
    let Arguments { command, json, threads } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() && env::args_os().any(|argument| argument == "--json") => {
            let message = error.to_string();
            let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return Report::default().finish(Err(Error::Invalid(cause.into())), true);
        }
        Err(error) => error.exit(),
    };
    let (mut report, console) = (Report::default(), Console::new());
    let run = || match command {
        Command::Solve(arguments) => solve::run(&arguments, &mut report, &console),
        Command::Factor(arguments) => factor::run(&arguments, &mut report, &console),
        Command::Aggregate(arguments) => aggregate::run(&arguments, &mut report, &console),
        Command::Vecchia(command) => vecchia::run(&command, &mut report, &console),
        Command::Info(arguments) => info::run(&arguments, &mut report, &console),
        Command::Convert(arguments) => convert::run(&arguments, &mut report, &console),
        Command::Devices => devices::run(&mut report),
    };
    let outcome = spargo::with_threads(threads.unwrap_or_else(|| spargo::Device::cpu().threads()), run);
    console.clear();
    report.finish(outcome.and_then(|outcome| outcome), json)
}
