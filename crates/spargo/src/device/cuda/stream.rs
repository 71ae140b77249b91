//! The order of work on a GPU: the current stream, and events.

use std::{cell::Cell, ptr, time::Duration};

use super::sys::{self, CUevent_flags, CUstream};

use super::{Context, Gpu, Handle, driver, lock};
use crate::{Error, Result};

thread_local! {
    /// The GPU and the stream of the innermost [`Gpu::on_stream`].
    static CALLERS_STREAM: Cell<Option<(usize, CUstream)>> = const { Cell::new(None) };
}

/// A point in a stream's work.
pub(super) struct Event {
    context: Context,
    raw: Handle<sys::CUevent>,
}

impl Event {
    /// Blocks the host until the work before this point is done.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { driver!(self.context, cuEventSynchronize(self.raw.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver keeps it until it has been reached.
        self.context.enter(|| unsafe { sys::cuEventDestroy_v2(self.raw.0) });
    }
}

impl Gpu {
    /// The stream that this thread's work goes on.
    pub(in crate::device) fn stream(&self) -> CUstream {
        match CALLERS_STREAM.get() {
            Some((ordinal, stream)) if ordinal == self.ordinal => stream,
            _ => self.own_stream.0,
        }
    }

    /// The end of the work that is queued so far.
    pub(super) fn mark(&self) -> Result<Event> {
        let event = self.event(CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        self.record(&event).map(|()| event)
    }

    fn event(&self, flags: CUevent_flags) -> Result<Event> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { driver!(self.context, cuEventCreate(&mut raw, flags as u32)) }?;
        Ok(Event { context: self.context, raw: Handle(raw) })
    }

    fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { driver!(self.context, cuEventRecord(event.raw.0, self.stream())) }
    }

    /// Changes this thread's stream, so that work on the new one follows what is on the old one.
    fn switch_to(&self, next: Option<(usize, CUstream)>) -> Result<()> {
        let old = self.stream();
        CALLERS_STREAM.set(next);
        let mut kept = lock(&self.handover)?;
        let event = match &mut *kept {
            Some(event) => event,
            none => none.insert(self.event(CUevent_flags::CU_EVENT_DISABLE_TIMING)?),
        };
        // SAFETY: the event and the stream are alive.
        unsafe { driver!(self.context, cuEventRecord(event.raw.0, old)) }?;
        self.follow(event)
    }

    /// Makes later work wait for an event.
    fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { driver!(self.context, cuStreamWaitEvent(self.stream(), event.raw.0, 0)) }
    }

    /// Queues two pieces of work to run side by side, after all earlier work and before all later work.
    pub fn side_by_side(
        &self,
        urgent: impl FnOnce() -> Result<()>,
        other: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let usual = CALLERS_STREAM.get();
        let queued = self.switch_to(Some((self.ordinal, self.urgent_stream.0))).and_then(|()| urgent());
        let done = self.mark();
        CALLERS_STREAM.set(usual);
        let queued = queued.and_then(|()| other());
        self.follow(&done?).and(queued)
    }

    /// # Safety
    /// As for [`Device::on_stream`](crate::Device::on_stream).
    pub(in crate::device) unsafe fn on_stream<R>(
        &self,
        stream: CUstream,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        struct Restore<'a>(&'a Gpu, Option<(usize, CUstream)>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                // A failure here is the context's, and the next call reports it too.
                self.0.switch_to(self.1).ok();
            }
        }
        let _restore = Restore(self, CALLERS_STREAM.get());
        self.switch_to(Some((self.ordinal, stream)))?;
        work()
    }

    pub(in crate::device) fn time<E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<(), E>,
    ) -> Result<Duration, E> {
        let (start, end) =
            (self.event(CUevent_flags::CU_EVENT_DEFAULT)?, self.event(CUevent_flags::CU_EVENT_DEFAULT)?);
        self.record(&start)?;
        work()?;
        self.record(&end)?;
        self.synchronize()?;

        let mut milliseconds = 0.0;
        // SAFETY: both events have been reached.
        unsafe { driver!(self.context, cuEventElapsedTime(&mut milliseconds, start.raw.0, end.raw.0)) }?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}
