//! Ending early, on a signal or when memory runs out, with a report and with no unfinished file.

use std::{ffi::c_int, io, mem, ptr, thread, time::Duration};

use libc::{
    SIG_DFL, SIG_IGN, SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
    SIGVTALRM, SIGXCPU, SIGXFSZ,
};
use signal_hook::iterator::Signals;
use spargo::Error;

use crate::{console::Console, memory, report::Report};

/// How long the report may take, since nobody may be reading it.
const PATIENCE: Duration = Duration::from_millis(500);

/// The signals that end a process by default, and that another process or a limit sends.
fn ending_signals() -> Vec<c_int> {
    let mut signals = vec![
        SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU,
    ];
    #[cfg(target_os = "linux")]
    signals.extend([libc::SIGIO, libc::SIGPWR].into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()));
    // One may be ignored, as under `nohup`, or have a profiler's handler. Python's own for Ctrl-C would come too late.
    signals.retain(|&signal| handler(signal) == SIG_DFL || (signal == SIGINT && handler(signal) != SIG_IGN));
    signals
}

fn handler(signal: c_int) -> libc::sighandler_t {
    // SAFETY: zeros are a valid action, and the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

pub fn watch(console: Console, json: bool) -> io::Result<()> {
    // A write past `ulimit -f` then fails, as on a full disk.
    // SAFETY: no handler is installed.
    unsafe { libc::signal(SIGXFSZ, SIG_IGN) };
    let (mut signals, shared) = (Signals::new(ending_signals())?, console.clone());
    // SAFETY: other threads are still at work, so no destructor may run.
    memory::watch(move |error| end(error, &shared, json, || unsafe { libc::_exit(1) }))?;
    let wait = move || {
        let Some(signal) = signals.forever().next() else { return };
        let cause = "interrupted; each output file is either whole or as it was";
        // A shell ends its own loop only if the signal has killed the command.
        // SAFETY: the calls only restore the default action, and take it.
        end(Error::Invalid(cause.into()), &console, json, move || unsafe {
            libc::signal(signal, SIG_DFL);
            libc::raise(signal);
        });
    };
    thread::Builder::new().stack_size(1 << 18).spawn(wait).map(drop)
}

/// The work is not awaited, since a GPU's or a library's may take long to end.
fn end(error: Error, console: &Console, json: bool, die: impl Fn() + Copy + Send + 'static) {
    // Where memory has run out, no thread could start.
    if !matches!(error, Error::OutOfMemory { .. }) {
        _ = thread::Builder::new().spawn(move || {
            thread::sleep(PATIENCE);
            spargo::internal::abandon_writes();
            die();
        });
    }
    // The command must not report a write that this makes fail.
    let _output = io::stdout().lock();
    spargo::internal::abandon_writes();
    console.clear();
    Report::default().finish(Err(error), json);
    die();
}
