//! The pool of threads that work on the CPU goes to.

use std::{
    cell::RefCell,
    mem, process,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use spargo::{Error, Result, distributed::Ranks};

use crate::errors::{Outcome, require};

const MAX_THREADS: isize = 1024;

pub type Pool = Arc<ThreadPool>;

/// Rayon's global pool serves until a count is set or the process forks, which leaves a pool without its threads.
struct Shared {
    process: Option<u32>,
    pool: Option<Pool>,
}

/// It is locked only under the GIL, and so never during a fork.
static SHARED: Mutex<Shared> = Mutex::new(Shared { process: None, pool: None });

fn shared(_: Python) -> MutexGuard<'static, Shared> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// The pool of the innermost [`with_threads`].
    static OWN: RefCell<Option<Pool>> = const { RefCell::new(None) };
}

/// With a count of 0, one for each core.
fn start(count: usize) -> Result<Pool> {
    let pool = ThreadPoolBuilder::new().num_threads(count).build();
    pool.map(Arc::new).map_err(|error| Error::DeviceFault(format!("cannot start threads: {error}")))
}

fn start_exactly(count: isize) -> Result<Pool> {
    require!(
        (1..=MAX_THREADS).contains(&count),
        "the thread count must be from 1 to {MAX_THREADS}, not {count}"
    );
    start(count as usize)
}

/// `None` stands for the global one.
pub fn pool(py: Python) -> Result<Option<Pool>> {
    let (mut shared, process) = (shared(py), process::id());
    if shared.process.is_some_and(|earlier| earlier != process) {
        let count = shared.pool.as_ref().map_or(0, |pool| pool.current_num_threads());
        mem::forget(shared.pool.replace(start(count)?));
    } else if shared.process.is_none() && spargo::internal::share_heap_if_limited() {
        // The threads may not fit, and the global pool would then panic.
        shared.pool = Some(start(0)?);
    }
    shared.process = Some(process);
    Ok(OWN.with_borrow(Clone::clone).or_else(|| shared.pool.clone()))
}

/// The pool for a distributed solver: that of the count that was set, and otherwise one with the rank's share of the cores.
pub fn pool_of_rank(py: Python, ranks: &Ranks) -> Result<Pool> {
    pool(py)?.map_or_else(|| start(ranks.threads()), Ok)
}

/// A new pool of the usual size.
pub fn spare_pool(py: Python) -> Outcome<Pool> {
    Ok(start(get_num_threads(py)?)?)
}

/// Sets the threads that work on the CPU is shared among. No result depends on their number.
#[pyfunction]
pub fn set_num_threads(py: Python, count: isize) -> Outcome<()> {
    // That disposes of a pool from before a fork.
    pool(py)?;
    shared(py).pool = Some(start_exactly(count)?);
    Ok(())
}

/// The threads that work on the CPU is shared among.
#[pyfunction]
pub fn get_num_threads(py: Python) -> Outcome<usize> {
    Ok(pool(py)?.map_or_else(rayon::current_num_threads, |pool| pool.current_num_threads()))
}

/// Calls `work` with a pool of its own.
#[pyfunction]
pub fn with_threads<'py>(count: isize, work: Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
    let usual = OWN.replace(Some(start_exactly(count)?));
    let result = work.call0();
    OWN.set(usual);
    Ok(result?)
}
