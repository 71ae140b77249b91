//! Running work without the GIL, in the order of the callers' streams, and open to Ctrl-C.

use std::{
    any::Any,
    mem,
    ops::ControlFlow,
    process,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, TryLockError,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use pyo3::{exceptions::PyRuntimeError, prelude::*, sync::MutexExt};
use rayon::Scope;
use spargo::{Device, Error, Progress, Result};

use crate::{array::Place, errors::Outcome, threads};

/// How often long work is checked for a signal.
const PATIENCE: Duration = Duration::from_millis(50);

/// How long a caller polls for work on a GPU before it sleeps. Waking it takes a tenth of a millisecond.
const SPIN_TIME: Duration = Duration::from_millis(2);

/// Opens a device by its name. That may take a while.
pub fn open(py: Python, device: &str) -> Result<Device> {
    py.detach(|| device.parse())
}

/// Runs work between the earlier and the later work of each stream.
fn between<'a, R>(places: impl Iterator<Item = &'a Place> + Clone, work: impl FnOnce() -> R) -> Result<R> {
    places.clone().try_for_each(Place::join)?;
    let result = work();
    places.into_iter().try_for_each(Place::join).map(|()| result)
}

/// Runs work that is not interrupted. On a GPU it is queued on the stream of the first place there.
pub fn brief<R: Send>(
    py: Python,
    device: &Device,
    places: &[&Place],
    work: impl FnOnce() -> Result<R> + Send,
) -> Outcome<R> {
    let pool = threads::pool(py)?;
    let main = places.iter().find(|place| device.cuda_ordinal().is_some() && place.device == *device);
    let is_other =
        |place: &&Place| main.is_none_or(|main| (&main.device, main.stream) != (&place.device, place.stream));
    let on_stream = || match main {
        Some(main) => main.enter(work),
        None => work(),
    };
    // Work on a GPU needs the pool too, for its tables and its transfers.
    let work = || match pool {
        Some(pool) => pool.install(on_stream),
        None => on_stream(),
    };
    Ok(py.detach(|| between(places.iter().copied().filter(is_other), work))??)
}

/// The link from Python's signals to a [`Progress`] callback, which an object's options keep.
#[derive(Clone, Default)]
pub struct Interrupt {
    is_raised: Arc<AtomicBool>,
    /// For work that calls back into Python, the place for an exception that this raises.
    exception: Option<Arc<Mutex<Option<PyErr>>>>,
    /// The pool that the work runs on, if it has its own.
    pool: Option<threads::Pool>,
}

impl Interrupt {
    /// One for work that calls back into Python.
    pub fn with_callbacks() -> Self {
        Self { exception: Some(Arc::default()), ..Self::default() }
    }

    pub fn on_pool(pool: threads::Pool) -> Self {
        Self { pool: Some(pool), ..Self::default() }
    }

    pub fn progress(&self) -> Progress {
        let is_raised = self.is_raised.clone();
        Progress::new(move |_| {
            if is_raised.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    /// Keeps a callback's exception for [`run`](Self::run) to raise, and returns the error that ends the work.
    pub fn cancel_with(&self, exception: PyErr) -> Error {
        self.replace_exception(Some(exception));
        Error::Cancelled
    }

    fn replace_exception(&self, new: Option<PyErr>) -> Option<PyErr> {
        mem::replace(&mut self.exception.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner), new)
    }

    /// Runs long work on a thread of the pool, since only this one can look for signals.
    pub fn run<R: Send>(
        &self,
        py: Python,
        places: &[&Place],
        work: impl FnOnce() -> Result<R> + Send,
    ) -> Outcome<R> {
        // A callback may wait for a factor whose user waits for the shared pool, so it must not hold a thread of that.
        let pool = match &self.pool {
            Some(own) => Some(own.clone()),
            None if self.exception.is_some() => Some(threads::spare_pool(py)?),
            None => threads::pool(py)?,
        };
        self.is_raised.store(false, Relaxed);
        let is_on_gpu = places.iter().any(|place| place.device.cuda_ordinal().is_some());
        let supervised = || match pool {
            Some(pool) => pool.in_place_scope(|scope| self.supervise(scope, is_on_gpu, work)),
            // This call comes from a callback, whose own caller looks for signals.
            None if rayon::current_thread_index().is_some() => Ok(Some(work())),
            None => rayon::in_place_scope(|scope| self.supervise(scope, is_on_gpu, work)),
        };
        let result = py.detach(|| between(places.iter().copied(), supervised));
        let exception = self.replace_exception(None);
        let result = result??.expect("the scope passes a panic on");
        exception.map_or_else(|| Ok(result?), |exception| Err(exception.into()))
    }

    /// For a factorization or a direct solve. A GPU ends those too soon to need an interruption, and the change of thread would delay it.
    pub fn run_if_on_cpu<R: Send>(
        &self,
        py: Python,
        device: &Device,
        places: &[&Place],
        work: impl FnOnce() -> Result<R> + Send,
    ) -> Outcome<R> {
        if device.cuda_ordinal().is_some() {
            brief(py, device, places, work)
        } else {
            self.run(py, places, work)
        }
    }

    fn supervise<'a, R: Send + 'a>(
        &self,
        scope: &Scope<'a>,
        is_on_gpu: bool,
        work: impl FnOnce() -> R + Send + 'a,
    ) -> PyResult<Option<R>> {
        let (sender, receiver) = mpsc::sync_channel(1);
        scope.spawn(move |_| _ = sender.send(work()));
        let start = Instant::now();
        while is_on_gpu && start.elapsed() < SPIN_TIME {
            match receiver.try_recv() {
                Ok(result) => return Ok(Some(result)),
                Err(_) => thread::yield_now(),
            }
        }
        loop {
            match receiver.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                    .inspect_err(|_| self.is_raised.store(true, Relaxed))?,
                received => return Ok(received.ok()),
            }
        }
    }
}

/// An object at which threads take turns.
pub struct Exclusive<T> {
    mutex: Mutex<T>,
    /// The process of the last thread that had it.
    process: AtomicU32,
}

impl<T> From<T> for Exclusive<T> {
    fn from(object: T) -> Self {
        Self { mutex: object.into(), process: process::id().into() }
    }
}

impl<T> Exclusive<T> {
    /// Waits for the object, unless its user is a thread that a fork has left behind.
    pub fn lock(&self, py: Python) -> Outcome<MutexGuard<'_, T>> {
        let is_after_fork = self.process.load(Relaxed) != process::id();
        if is_after_fork && matches!(self.mutex.try_lock(), Err(TryLockError::WouldBlock)) {
            Err(PyRuntimeError::new_err(
                "another thread was using this object when the process forked, so it may be half changed; make it anew",
            ))?;
        }
        self.process.store(process::id(), Relaxed);
        Ok(self.mutex.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }
}

/// An object of the library, whose scalar type is known only at run time.
pub struct Erased(Box<dyn Any + Send>);

impl Erased {
    pub fn new(object: impl Any + Send) -> Self {
        Self(Box::new(object))
    }

    pub fn get<V: Any>(&mut self) -> &mut V {
        self.0.downcast_mut().expect("its owner keeps the type")
    }
}
