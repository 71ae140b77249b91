use std::{
    fmt,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{Error, Result, ranks::Ranks};

type Callback = dyn Fn(&Update) -> ControlFlow<()> + Send + Sync;

/// A callback that hears how long work is going, and can cancel it. The default does nothing.
///
/// ```
/// use std::ops::ControlFlow;
///
/// let progress = spargo::Progress::new(|update| {
///     eprintln!("{}: {:.0}%", update.task, 100.0 * update.fraction);
///     ControlFlow::Continue(())
/// });
/// ```
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Callback>>);

/// Where a piece of long work stands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// What is being done, in a word.
    pub task: &'a str,
    /// An estimate of how much of it is done, from 0 to 1.
    pub fraction: f64,
    /// A few words on its state, such as a solver's residual.
    pub detail: fmt::Arguments<'a>,
}

impl Progress {
    /// Returning [`ControlFlow::Break`] ends the work with [`Error::Cancelled`].
    pub fn new(callback: impl Fn(&Update) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    /// For inner work, all of which is reported as one stage of an outer task.
    pub(crate) fn as_stage(&self, task: &'static str, fraction: f64, detail: String) -> Self {
        let Some(callback) = self.0.clone() else { return Self(None) };
        Self::new(move |_| callback(&Update { task, fraction, detail: format_args!("{detail}") }))
    }

    /// For an iteration, in which a cancellation is [deferred](Ranks::defer) until all ranks learn of it.
    pub(crate) fn deferred(&self, ranks: &Ranks) -> Self {
        let (Some(callback), ranks) = (self.0.clone().filter(|_| !ranks.is_alone()), ranks.clone()) else {
            return self.clone();
        };
        Self::new(move |update| {
            if callback(update).is_break() {
                _ = ranks.defer(Err(Error::Cancelled));
            }
            ControlFlow::Continue(())
        })
    }

    pub(crate) fn tally(&self, task: &'static str, total: usize) -> Tally<'_> {
        Tally { progress: self, task, done: AtomicUsize::new(0), total }
    }

    pub(crate) fn report(&self, task: &str, fraction: f64, detail: fmt::Arguments) -> Result<()> {
        let fraction = if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) };
        match &self.0 {
            Some(callback) if callback(&Update { task, fraction, detail }).is_break() => {
                Err(Error::Cancelled)
            }
            _ => Ok(()),
        }
    }
}

/// Counts the sites that several threads have done.
pub(crate) struct Tally<'a> {
    progress: &'a Progress,
    task: &'static str,
    done: AtomicUsize,
    total: usize,
}

impl Tally<'_> {
    pub fn add(&self, count: usize) -> Result<()> {
        let done = self.done.fetch_add(count, Relaxed) + count;
        self.progress.report(self.task, done as f64 / self.total as f64, format_args!("{done} sites"))
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
