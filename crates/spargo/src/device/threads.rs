//! Sharing a loop among the CPU's threads.

use std::{
    marker::PhantomData,
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread::JoinHandle,
};

use super::parallel;
use crate::{Error, Result, error::require};

/// Far more than any machine can use, and few enough to start quickly.
const MAX_THREADS: usize = 1024;

/// A thread's stack, and what it allocates as it starts.
const THREAD_BYTES: usize = 9 << 18;

/// The size of rayon's global pool, found without starting it.
pub(crate) fn default_threads() -> usize {
    let chosen = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    chosen.or(std::thread::available_parallelism().ok()).map_or(1, |count| count.get().min(MAX_THREADS))
}

/// Runs `work` with spargo limited to `threads` threads. No result depends on their number.
pub fn with_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> Result<R> {
    Ok(ThreadPool::new(threads)?.run(work))
}

/// Threads that are kept for many pieces of work. Dropping the pool waits for them to end.
#[derive(Debug)]
pub struct ThreadPool {
    /// This is dropped first, which tells the threads to end.
    pool: rayon::ThreadPool,
    _workers: Workers,
}

#[derive(Debug, Default)]
struct Workers(Vec<JoinHandle<()>>);

impl Drop for Workers {
    fn drop(&mut self) {
        // CUDA's libraries clean up as a thread ends, and again as the process does. The two must not overlap.
        self.0.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl ThreadPool {
    /// Starts from 1 to 1,024 threads.
    pub fn new(threads: usize) -> Result<Self> {
        require!(
            (1..=MAX_THREADS).contains(&threads),
            "the thread count must be from 1 to {MAX_THREADS}, not {threads}"
        );
        super::host::expect_to_need(threads * THREAD_BYTES)?;
        let mut workers = Workers::default();
        let spawn = |worker: rayon::ThreadBuilder| {
            std::thread::Builder::new().spawn(|| worker.run()).map(|handle| workers.0.push(handle))
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(spawn).build();
        let pool =
            pool.map_err(|error| Error::DeviceFault(format!("cannot start {threads} threads: {error}")))?;
        Ok(Self { pool, _workers: workers })
    }

    /// Starts a thread for each core that the process may use, or as many as `RAYON_NUM_THREADS` says.
    pub fn for_all_cores() -> Result<Self> {
        Self::new(default_threads())
    }

    /// The number of its threads.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `work` on one of the threads, with spargo limited to this pool, and waits for it.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.pool.install(work)
    }
}

/// Runs `task(0)`, `task(1)`, ... on at most `threads` threads, the caller's among them.
///
/// Tasks start in order. So one may wait for an earlier one, however busy the thread pool is.
pub(crate) fn run_tasks(count: usize, threads: usize, task: &(dyn Fn(usize) + Sync)) {
    let helpers = threads.min(count).min(rayon::current_num_threads()).saturating_sub(1);
    if helpers == 0 {
        return (0..count).for_each(task);
    }
    let next = AtomicUsize::new(0);
    let work =
        || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&t| t < count).for_each(task);
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}

/// The results of `task` on consecutive ranges that cover `0..len`, in order. Each thread makes one `workspace` for all its tasks.
pub(crate) fn map_ranges<W, R: Send>(
    len: usize,
    workspace: impl Fn() -> Result<W> + Sync,
    task: impl Fn(&mut W, Range<usize>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    /// Each thread gets about so many tasks, so that all end together.
    const TASKS_PER_THREAD: usize = 32;
    const LEAST_RANGE: usize = 64;

    let (threads, next) = (rayon::current_num_threads(), AtomicUsize::new(0));
    let step = len.div_ceil(threads * TASKS_PER_THREAD).max(LEAST_RANGE);
    let work = |_| {
        let mut own = workspace()?;
        let starts =
            std::iter::repeat_with(|| next.fetch_add(step, Relaxed)).take_while(|&start| start < len);
        starts.map(|start| Ok((start, task(&mut own, start..len.min(start + step))?))).collect()
    };
    let of_threads: Vec<Vec<_>> =
        parallel::map(threads.min(len.div_ceil(step)), 1, work).into_iter().collect::<Result<_>>()?;
    let mut results = Vec::from_iter(of_threads.into_iter().flatten());
    results.sort_unstable_by_key(|&(start, _)| start);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// A slice that several threads write, each in places of its own.
pub(crate) struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: every access is unsafe, and its caller rules out races.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<T> Clone for SharedSlice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    pub fn as_ptr(self) -> *const T {
        self.start
    }

    /// The same elements, `N` at a time.
    #[inline(always)]
    pub fn chunked<const N: usize>(self) -> SharedSlice<'a, [T; N]> {
        SharedSlice { start: self.start.cast(), len: self.len / N, borrow: PhantomData }
    }

    /// # Safety
    /// `index` is in bounds, and no other thread is writing there.
    #[inline(always)]
    pub unsafe fn read(self, index: usize) -> T
    where
        T: Copy + Sync,
    {
        debug_assert!(index < self.len);
        // SAFETY: by the contract.
        unsafe { self.start.add(index).read() }
    }

    /// # Safety
    /// `index` is in bounds, and no other thread is reading or writing there.
    #[inline(always)]
    pub unsafe fn write(self, index: usize, value: T)
    where
        T: Copy,
    {
        debug_assert!(index < self.len);
        // SAFETY: by the contract.
        unsafe { self.start.add(index).write(value) }
    }

    /// # Safety
    /// Nothing writes in `range` while the result lives.
    #[inline(always)]
    pub unsafe fn shared(self, range: Range<usize>) -> &'a [T]
    where
        T: Sync,
    {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: in bounds by the assertion, and unchanging by the contract.
        unsafe { std::slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }

    /// # Safety
    /// Nothing else reads or writes in `range` while the result lives.
    #[inline(always)]
    pub unsafe fn part(self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: in bounds by the assertion, and exclusive by the contract.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}
