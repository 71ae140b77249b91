//! What a command has to say, for people and for scripts.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use serde_json::{Map, Value, json};
use spargo::{Error, Result, internal::counted};

/// A command fills this in as it goes, so a failure is reported with all that was known before it.
#[derive(Clone, Default)]
pub struct Report {
    fields: Map<String, Value>,
    lines: Vec<String>,
    times: Vec<(&'static str, Duration)>,
    notes: Vec<String>,
}

impl Report {
    /// Adds the keys of an object to the JSON.
    pub fn fields(&mut self, object: Value) {
        if let Value::Object(object) = object {
            self.fields.extend(object);
        }
    }

    pub fn field(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.into(), value.into());
    }

    /// Adds a line to the text.
    pub fn line(&mut self, label: &str, text: impl Display) {
        self.lines.push(format!("{label:<10} {text}"));
    }

    pub fn time(&mut self, phase: &'static str, time: Duration) {
        self.times.push((phase, time));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Passes on a reader's notes.
    pub fn notes_on(&mut self, path: &Path, notes: &[String]) {
        notes.iter().for_each(|note| self.note(format!("{}: {note}", path.display())));
    }

    /// Prints the report, and returns the exit status. A process prints only one, also if a signal then ends it.
    pub fn finish(mut self, outcome: Result<()>, json: bool) -> u8 {
        static IS_PRINTED: AtomicBool = AtomicBool::new(false);
        let mut output = io::stdout().lock();
        if IS_PRINTED.swap(true, Relaxed) {
            return 1;
        }
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1e3;
        if !self.times.is_empty() {
            let times = self.times.iter().map(|&(phase, time)| (phase.into(), milliseconds(time).into()));
            self.fields(json!({ "times_ms": Map::from_iter(times) }));
            let times: Vec<_> =
                self.times.iter().map(|(phase, time)| format!("{phase} {time:.1?}")).collect();
            self.line("time", times.join(", "));
        }
        self.field("notes", self.notes.clone());
        std::mem::take(&mut self.notes).iter().for_each(|note| self.line("note", note));
        if let Err(error) = &outcome {
            self.fields(json!({ "error": error.to_string() }));
        }

        let lines = if json { vec![Value::Object(self.fields).to_string()] } else { self.lines };
        let printed = lines.iter().try_for_each(|line| writeln!(output, "{line}"));
        // A reader that has seen enough, such as `head`, is no failure.
        let printed = printed
            .or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) });
        let Err(error) =
            outcome.and(printed.map_err(|cause| Error::Invalid(format!("cannot print the report: {cause}"))))
        else {
            return 0;
        };
        writeln!(io::stderr(), "error: {error}").ok();
        exit_status(&error)
    }
}

/// 2 for bad arguments or files, and 1 where the mathematics or the device fails.
pub fn exit_status(error: &Error) -> u8 {
    match error.without_rank() {
        Error::Invalid(_)
        | Error::NotFinite { .. }
        | Error::NotHermitian { .. }
        | Error::Format { .. }
        | Error::Io { .. } => 2,
        _ => 1,
    }
}

/// `1,234,567`.
pub fn count(number: usize) -> impl Display {
    indicatif::HumanCount(number as u64)
}

/// `1 entry` or `1,234 entries`.
pub fn count_of(number: usize, noun: &str) -> String {
    counted(number, noun).replacen(&number.to_string(), &count(number).to_string(), 1)
}
