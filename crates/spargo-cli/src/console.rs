//! Progress, on standard error.

use std::{
    io::{self, Write},
    ops::ControlFlow,
    sync::Mutex,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use spargo::Progress;

/// Work that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);
const BAR_INTERVAL: Duration = Duration::from_millis(100);
/// A log gets a line this often, in place of a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(3);

const BAR_STEPS: u64 = 1000;

#[derive(Clone)]
pub struct Console {
    bar: ProgressBar,
    pub progress: Progress,
}

impl Console {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix:<10} {bar:24} {elapsed:>4}  {wide_msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style);
        let (first, interval) =
            if bar.is_hidden() { (LOG_INTERVAL, LOG_INTERVAL) } else { (BAR_DELAY, BAR_INTERVAL) };
        let (shown, due) = (bar.clone(), Mutex::new(Instant::now() + first));
        let progress = Progress::new(move |update| {
            if let Some(mut due) = due.lock().ok().filter(|due| **due <= Instant::now()) {
                *due = Instant::now() + interval;
                if shown.is_hidden() {
                    writeln!(
                        io::stderr(),
                        "{}: {:.0}%, {}",
                        update.task,
                        100.0 * update.fraction,
                        update.detail
                    )
                    .ok();
                }
                shown.set_prefix(update.task.to_owned());
                shown.set_message(update.detail.to_string());
                shown.set_position((update.fraction * BAR_STEPS as f64) as u64);
            }
            ControlFlow::Continue(())
        });
        Self { bar, progress }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
