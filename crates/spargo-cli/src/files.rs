//! The files that a command names: how each input is read, and where the outputs may go.

use std::path::{Path, PathBuf};

use clap::{Args, builder::BoolishValueParser};
use spargo::{
    Error, Progress, Result,
    io::{Outputs, Reader, check_distinct, is_named_as_table},
};

use crate::{console::Console, input::in_gallery, report::Report};

/// What settles a table that has two readings.
#[derive(Args)]
pub struct Tables {
    /// Whether a line names a table's columns. With several tables, it is for those in doubt, or for FILE
    #[arg(long, value_name = "[FILE=]yes|no", display_order = 90)]
    header: Vec<String>,
    /// The columns to read, by name or number, as in x,y or 2-. For a table without a header, their names
    #[arg(long, value_name = "[FILE=]LIST", display_order = 90)]
    columns: Vec<String>,
}

/// What settles a matrix whose entries fill one triangle.
#[derive(Args)]
pub struct Triangle {
    /// Whether the file's one triangle stands for a symmetric or Hermitian whole
    #[arg(long, value_name = "yes|no", display_order = 90)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "yes")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub symmetric: Option<bool>,
}

/// A command's input files, each with its reader.
pub struct Inputs {
    readers: Vec<(PathBuf, Reader)>,
    has_many_tables: bool,
    progress: Progress,
}

impl Inputs {
    /// Checks that no output, which comes with its name in words, would replace an input or another output.
    pub fn new(
        inputs: &[Option<&Path>],
        outputs: &[(&str, Option<&Path>)],
        tables: &Tables,
        console: &Console,
    ) -> Result<Self> {
        let mut paths =
            Vec::from_iter(inputs.iter().flatten().copied().filter(|path| in_gallery(path).is_none()));
        paths.sort();
        paths.dedup();
        check_distinct(
            &paths,
            &Vec::from_iter(outputs.iter().filter_map(|&(what, path)| Some((what, path?)))),
        )?;

        let names = Vec::from_iter(paths.iter().copied().filter(|path| is_named_as_table(path)));
        let has_many_tables = names.len() > 1;
        for (flag, values) in [("--header", &tables.header), ("--columns", &tables.columns)] {
            let is_bare = |value: &&String| paths.iter().all(|path| value_for(path, value).is_none());
            if let Some(value) = values
                .iter()
                .find(is_bare)
                .filter(|value| value.contains('=') || (flag == "--columns" && names.len() != 1))
            {
                let list = value.rsplit('=').next().unwrap_or_default();
                let choices =
                    Vec::from_iter(names.iter().map(|name| format!("{flag} {}={list}", name.display())));
                let remedy = if names.is_empty() {
                    "no input is a table".into()
                } else {
                    format!("say {}", choices.join(" or "))
                };
                return Err(Error::Invalid(format!("{flag} {value} does not name its table; {remedy}")));
            }
        }
        let reader = |path: &Path| {
            let own = |values: &'_ [String]| {
                values.iter().rev().find_map(|value| value_for(path, value)).map(String::from)
            };
            let bare = |values: &[String]| {
                values.iter().rfind(|value| !value.contains('=') && names.contains(&path)).cloned()
            };
            let mut reader = Reader::default().progress(console.progress.clone());
            if let Some(list) = own(&tables.columns).or(bare(&tables.columns)) {
                reader = reader.columns(list.split(','));
            }
            Ok(match (own(&tables.header), bare(&tables.header)) {
                (None, Some(answer)) if has_many_tables => reader.header_if_unclear(is_yes(&answer)?),
                (Some(answer), _) | (None, Some(answer)) => reader.header(is_yes(&answer)?),
                (None, None) => reader,
            })
        };
        let readers = paths.iter().map(|&path| Ok((path.into(), reader(path)?))).collect::<Result<_>>()?;
        Ok(Self { readers, has_many_tables, progress: console.progress.clone() })
    }

    /// Says whether one triangle in this file stands for a symmetric matrix, if that is known.
    pub fn symmetric(mut self, path: &Path, answer: Option<bool>) -> Result<Self> {
        match (self.readers.iter_mut().find(|it| it.0 == path), answer) {
            (Some((_, reader)), Some(answer)) => *reader = reader.clone().symmetric(answer),
            (None, Some(true)) => return Err(Error::Invalid("--symmetric is for a file".into())),
            _ => {}
        }
        Ok(self)
    }

    /// Reads one of the files. Among several tables, the flags that an error asks for come with this one's name.
    pub fn read<R>(&self, path: &Path, read: impl FnOnce(&Reader, &Path) -> Result<R>) -> Result<R> {
        let usual = Reader::default().progress(self.progress.clone());
        let mut outcome = read(self.readers.iter().find(|it| it.0 == path).map_or(&usual, |it| &it.1), path);
        if let (Err(Error::Format { message, .. }), true) = (&mut outcome, self.has_many_tables) {
            for flag in ["--header ", "--columns "] {
                *message = message.replace(flag, &format!("{flag}{}=", path.display()));
            }
        }
        outcome
    }
}

/// VALUE, of `FILE=VALUE` for this file.
fn value_for<'a>(path: &Path, given: &'a str) -> Option<&'a str> {
    given.strip_prefix(&*path.to_string_lossy())?.strip_prefix('=')
}

fn is_yes(answer: &str) -> Result<bool> {
    match &*answer.to_lowercase() {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err(Error::Invalid(format!("--header is yes or no, not {answer:?}"))),
    }
}

/// A command's output files. All are written before any takes its place.
#[derive(Default)]
pub struct Written {
    outputs: Outputs,
    paths: Vec<PathBuf>,
}

impl Written {
    /// Writes one, if it was asked for.
    pub fn add(&mut self, path: Option<&Path>, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.paths.extend(path.map(PathBuf::from));
        path.map_or(Ok(()), |path| self.outputs.write(path, write))
    }

    pub fn commit(self, report: &mut Report) -> Result<()> {
        self.outputs.commit()?;
        self.paths.iter().for_each(|path| report.line("written", path.display()));
        Ok(())
    }
}
