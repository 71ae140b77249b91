//! Ending on Ctrl-C, or on a request to terminate, with a report and with no unfinished file.

use std::{io, thread};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};
use spargo::Error;

use crate::{console::Console, report::Report};

/// The work is not awaited, since a GPU's or a library's may take long to end.
pub fn watch(console: Console, json: bool) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let end = move || {
        let Some(signal) = signals.forever().next() else { return };
        // The command's own report must not follow this one.
        let _output = io::stdout().lock();
        console.clear();
        let _errors = io::stderr().lock();
        spargo::io::abandon_writes();
        Report::default().finish(
            Err(Error::Invalid("interrupted; each output file is either whole or as it was".into())),
            json,
        );
        // A shell ends its own loop only if the signal has killed the command.
        _ = emulate_default_handler(signal);
    };
    thread::Builder::new().spawn(end).map(drop)
}
