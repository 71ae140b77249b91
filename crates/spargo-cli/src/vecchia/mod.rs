//! `spargo vecchia`.

pub mod arguments;
mod condition;
mod fit;
mod sites;
mod using;

use std::path::Path;

use spargo::{Dense, Device, Error, Real, Result, internal::counted, io::SampleFile};

use self::arguments::Command;
use crate::{console::Console, files::Inputs, report::Report};

pub fn run(command: &Command, report: &mut Report, console: &Console) -> Result<()> {
    match command {
        Command::Fit(arguments) => fit::run(arguments, report, console),
        Command::Score(arguments) => using::score(arguments, report, console),
        Command::Sample(arguments) => using::sample(arguments, report, console),
        Command::Fill(arguments) => using::fill(arguments, report, console),
        Command::Condition(arguments) => condition::run(arguments, report, console),
    }
}

/// Evaluates an expression for a file's samples of either type. Its errors count rows and sites as the file does.
macro_rules! with_samples {
    ($file:expr, $samples:ident => $expression:expr) => {
        match &$file.samples {
            spargo::io::Samples::Single($samples) => $expression,
            spargo::io::Samples::Double($samples) => $expression,
        }
        .map_err(|error: spargo::Error| error.counting_from($file.index_base))
    };
}
use with_samples;

/// Checks that samples have as many sites as `other`, in words, has.
fn check_sites(file: &SampleFile, path: &Path, sites: usize, other: &str) -> Result<()> {
    let (rows, columns) = file.samples.shape();
    let hint = if rows == sites { "; it needs a row for each sample, so transpose it" } else { "" };
    match columns == sites {
        true => Ok(()),
        false => Err(Error::Invalid(format!(
            "{} has {}, but {other} has {}{hint}",
            path.display(),
            counted(columns, "column"),
            counted(sites, "site")
        ))),
    }
}

/// A matrix on a device, without a copy if it is there.
fn on_device<'a, T: Real>(matrix: &'a Dense<T>, device: &Device) -> Result<Dense<'a, T>> {
    if matrix.device() == device { Ok(matrix.view()) } else { matrix.to(device) }
}

fn number(given: &Path) -> Option<f64> {
    given.to_str()?.parse().ok()
}

/// A number, or the name of a file of them. If that labels them with these `names`, they come in this order.
fn number_or_file(given: &Path, names: &[String], inputs: &Inputs) -> Result<Vec<f64>> {
    match number(given) {
        Some(number) => Ok(vec![number]),
        None => inputs.read(given, |reader, path| reader.vectors(path)?.into_entries_named(names)),
    }
}
