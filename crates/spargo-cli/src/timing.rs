//! Timing the phases of a command.

use std::time::{Duration, Instant};

use spargo::{Device, Result};

use crate::report::Report;

/// The times of a phase that may be repeated.
#[derive(Default)]
pub struct Times(Vec<Duration>);

impl Times {
    pub fn run<R>(&mut self, device: &Device, work: impl FnOnce() -> Result<R>) -> Result<R> {
        timed(device, work).map(|(result, time)| {
            self.0.push(time);
            result
        })
    }

    /// Runs `work` once and `repeats` more times, and returns the last result. Each is dropped before the next is made.
    pub fn repeat<R>(&mut self, device: &Device, repeats: usize, work: impl Fn() -> Result<R>) -> Result<R> {
        (0..repeats).try_for_each(|_| self.run(device, &work).map(drop))?;
        self.run(device, work)
    }

    pub fn push(&mut self, time: Duration) {
        self.0.push(time);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The median of the repeats, or the only time.
    pub fn typical(mut self) -> Duration {
        let warm_ups = usize::from(self.len() > 1);
        let counted = &mut self.0[warm_ups..];
        counted.sort();
        counted[counted.len() / 2]
    }
}

/// The host's time for `work` and all that it queues.
pub fn timed<R>(device: &Device, work: impl FnOnce() -> Result<R>) -> Result<(R, Duration)> {
    let start = Instant::now();
    let result = work()?;
    device.synchronize().map(|()| (result, start.elapsed()))
}

/// Runs the move to a device, which is a phase only for a GPU.
pub fn upload<R>(device: &Device, report: &mut Report, work: impl FnOnce() -> Result<R>) -> Result<R> {
    let (result, time) = timed(device, work)?;
    if device.cuda_ordinal().is_some() {
        report.time("upload", time);
    }
    Ok(result)
}
