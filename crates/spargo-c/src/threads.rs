//! The threads that work on the CPU is shared among.

use std::{
    mem, process,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use spargo::{Result, ThreadPool};

use crate::{
    arguments::size,
    status::{guard, spargo_status},
};

/// The library's own threads serve until a count is set, or until the process forks, which leaves them behind.
struct Shared {
    process: Option<u32>,
    pool: Option<Arc<ThreadPool>>,
}

fn shared() -> Result<MutexGuard<'static, Shared>> {
    static SHARED: Mutex<Shared> = Mutex::new(Shared { process: None, pool: None });
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if shared.process.is_some_and(|earlier| earlier != process::id()) {
        let count = shared.pool.as_ref().map(|pool| pool.threads());
        let new = count.map_or_else(ThreadPool::for_all_cores, ThreadPool::new)?;
        // Dropping the parent's pool would wait for threads that this process does not have.
        mem::forget(shared.pool.replace(new.into()));
    }
    shared.process = Some(process::id());
    Ok(shared)
}

/// The pool that replaces the library's own threads, if any does.
pub(crate) fn chosen_pool() -> Result<Option<Arc<ThreadPool>>> {
    Ok(shared()?.pool.clone())
}

/// Sets the number of threads, from 1 to 1,024, for all later work on the CPU in this process. By default there is one
/// for each core, and MPI ranks on the same cores share them out. No result depends on the number.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_set_num_threads(count: i64) -> spargo_status {
    guard(|| {
        let new = ThreadPool::new(size(count, "count")?)?;
        let _old = shared()?.pool.replace(new.into());
        Ok(())
    })
}
