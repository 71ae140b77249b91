//! Ending on Ctrl-C, or on another request to end, with a report and with no unfinished file.

use std::{ffi::c_int, io, mem, ptr, thread, time::Duration};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};
use spargo::Error;

use crate::{console::Console, report::Report};

/// How long the report may take, since nobody may be reading it.
const PATIENCE: Duration = Duration::from_millis(500);

/// As under `nohup`, or in the background of a script.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid action, and the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The work is not awaited, since a GPU's or a library's may take long to end.
pub fn watch(console: Console, json: bool) -> io::Result<()> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)))?;
    let end = move || {
        let Some(signal) = signals.forever().next() else { return };
        // A shell ends its own loop only if the signal has killed the command.
        let die = move || _ = emulate_default_handler(signal);
        _ = thread::Builder::new().spawn(move || {
            thread::sleep(PATIENCE);
            spargo::internal::abandon_writes();
            die();
        });
        // The command must not report a write that this makes fail.
        let _output = io::stdout().lock();
        spargo::internal::abandon_writes();
        console.clear();
        let cause = "interrupted; each output file is either whole or as it was";
        Report::default().finish(Err(Error::Invalid(cause.into())), json);
        die();
    };
    thread::Builder::new().spawn(end).map(drop)
}
