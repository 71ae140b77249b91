//! The calling thread's progress callback.

use std::{
    cell::Cell,
    ffi::{CString, c_char, c_int, c_void},
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use spargo::{Progress, Result, Update};

use crate::status::{guard, require, spargo_status};

/// Hears how long work is going. `task` is a word, `fraction` runs from 0 to 1, and `detail` has a few more words, such
/// as the residual. The strings last until it returns. If it returns anything but 0, the work ends with
/// SPARGO_CANCELLED.
///
/// It may run on one of spargo's threads, but never twice at once for one call. It must not throw or jump out, and
/// any call of spargo within it is refused.
pub type spargo_progress = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        task: *const c_char,
        fraction: f64,
        detail: *const c_char,
    ) -> c_int,
>;

#[derive(Clone, Copy)]
struct Callback {
    function: spargo_progress,
    context: *mut c_void,
    /// Once it has cancelled a call, it hears no more of that.
    has_cancelled: bool,
}

// SAFETY: the header says that another thread may run the callback.
unsafe impl Send for Callback {}

const NO_CALLBACK: Callback =
    Callback { function: None, context: std::ptr::null_mut(), has_cancelled: false };

thread_local! {
    static CALLBACK: Cell<Callback> = const { Cell::new(NO_CALLBACK) };
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Has this thread's later setups, factorizations, solves and fits report to `callback`, or with NULL to none.
/// `context` is passed on to it, and must last for as long as it is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_set_progress(
    callback: spargo_progress,
    context: *mut c_void,
) -> spargo_status {
    guard(|| {
        CALLBACK.set(Callback { function: callback, context, has_cancelled: false });
        Ok(())
    })
}

/// Such a call could wait forever for the handle that the outer call holds.
pub(crate) fn refuse_nested_call() -> Result<()> {
    require!(!IS_IN_CALLBACK.get(), "spargo cannot be called from its own progress callback");
    Ok(())
}

/// The way from the [`Progress`] that an object keeps to the callback of whichever thread is using the object.
#[derive(Clone)]
pub(crate) struct Relay(Arc<Mutex<Callback>>);

impl Relay {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(NO_CALLBACK)))
    }

    fn callback(&self) -> MutexGuard<'_, Callback> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connect_to_caller(&self) {
        *self.callback() = CALLBACK.get();
    }

    pub fn progress(&self) -> Progress {
        let relay = self.clone();
        Progress::new(move |update| relay.report(update))
    }

    fn report(&self, update: &Update) -> ControlFlow<()> {
        // The lock is held throughout, so that the library's threads take turns.
        let mut callback = self.callback();
        if callback.has_cancelled {
            return ControlFlow::Break(());
        }
        let Some(function) = callback.function else { return ControlFlow::Continue(()) };
        let [task, detail] = [update.task.into(), update.detail.to_string()]
            .map(|text| CString::new(text).unwrap_or_default());
        IS_IN_CALLBACK.set(true);
        // SAFETY: the thread that set the callback is still within the call that this work belongs to.
        let answer = unsafe { function(callback.context, task.as_ptr(), update.fraction, detail.as_ptr()) };
        IS_IN_CALLBACK.set(false);
        callback.has_cancelled = answer != 0;
        if answer == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
