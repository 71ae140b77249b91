//! A thin layer over the CUDA driver: every call into it is made in this folder.

mod address;
mod blas;
mod cache;
mod compile;
mod flag;
mod launch;
pub(super) mod libraries;
mod memory;
mod moves;
mod nvrtc;
mod properties;
mod scan;
mod sort;
mod stream;
mod sys;

use std::{
    collections::BTreeMap,
    env,
    ffi::CStr,
    ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

pub use self::properties::GpuProperties;
pub(super) use self::{address::ordinal_of, properties::count};
pub(crate) use self::{
    blas::{Operand, Update},
    compile::{Define, Program},
    launch::{Address, Argument, Grid, Kernel},
    memory::Allocation,
    moves::item_of_size,
};
use self::{compile::Target, sys::CUresult};
#[cfg(test)]
pub(crate) use self::{
    compile::{CHIPS, compile_for, compile_for_every_chip, each_type},
    moves::ITEMS,
};
use crate::{Error, Result};

/// The threads of a warp.
pub(crate) const WARP: usize = 32;

/// Every byte of a number that is not yet published; see `waiting.cuh`.
pub(crate) const PENDING_BYTE: u8 = 0xff;

/// An open GPU. There is one for each ordinal, and it stays open until the process ends.
pub(crate) struct Gpu {
    pub ordinal: usize,
    pub name: String,
    /// Those that launches are sized for: all, or fewer in `SPARGO_AS_MULTIPROCESSORS`. No result may depend on them.
    pub multiprocessors: usize,
    target: Target,
    /// The chip whose instructions and tile sizes the kernels use: that of the target, or an older one in `SPARGO_AS_CHIP`.
    pub acts_as_chip: u32,
    context: Context,
    own_stream: Handle<sys::CUstream>,
    /// A stream whose thread blocks start before any other's.
    urgent_stream: Handle<sys::CUstream>,
    /// One event serves every change of stream, since a wait takes it as it is then.
    handover: Mutex<Option<stream::Event>>,
    blas: Mutex<Option<blas::Session>>,
    memory: memory::Pool,
    kernels: Mutex<launch::Loaded>,
    flags: flag::Flags,
    /// Set by a kernel that gives up a wait.
    stalled: &'static AtomicU32,
}

/// A driver object.
#[derive(Clone, Copy)]
struct Handle<T>(T);

// SAFETY: the driver's objects may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// A GPU's primary context, which the CUDA runtime, PyTorch and CuPy use too.
#[derive(Clone, Copy)]
struct Context(Handle<sys::CUcontext>);

impl Context {
    /// Makes a driver call in this context, and leaves the thread's own context as it was.
    fn enter(self, call: impl FnOnce() -> CUresult) -> CUresult {
        // SAFETY: the context is never released.
        let pushed = unsafe { sys::cuCtxPushCurrent_v2(self.0.0) };
        if pushed != CUresult::CUDA_SUCCESS {
            return pushed;
        }
        let status = call();
        // SAFETY: this pops what was just pushed.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        status
    }
}

/// Calls a driver function, in a [`Context`] if one is given, and turns its status into a [`Result`].
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::device::cuda::check(sys::$function($($argument),*), stringify!($function))
    };
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::device::cuda::check($context.enter(|| sys::$function($($argument),*)), stringify!($function))
    };
}
use driver;

fn check(status: CUresult, function: &str) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(out_of_own_memory()),
        _ => {
            libraries::refuse_fork()?;
            let mut words = c"unknown error".as_ptr();
            // SAFETY: the driver gives a static string, or null.
            let words = unsafe {
                sys::cuGetErrorString(status, &mut words);
                if words.is_null() { c"unknown error" } else { CStr::from_ptr(words) }
            };
            Err(Error::DeviceFault(format!(
                "CUDA's {function} failed: {} ({status:?})",
                words.to_string_lossy()
            )))
        }
    }
}

/// For what the driver or a library allocates itself, such as a context or a kernel's code. Neither says how much.
fn out_of_own_memory() -> Error {
    Error::OutOfMemory { device: "cuda".into(), needed: 0, available: 0, limit: None }
}

/// A forked child takes no lock, which a thread of its parent may have held. None guards state that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    libraries::refuse_fork()?;
    Ok(mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A positive number of the hardware's, or a smaller one in this environment variable.
fn pretended(variable: &str, actual: usize) -> usize {
    env::var(variable).ok().and_then(|number| number.parse().ok()).unwrap_or(actual).min(actual).max(1)
}

impl Gpu {
    pub(super) fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<BTreeMap<usize, &Gpu>> = Mutex::new(BTreeMap::new());
        libraries::load_driver()?;
        let mut open = lock(&OPEN)?;
        if let Some(gpu) = open.get(&ordinal) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self::new(GpuProperties::of(ordinal)?)?));
        Ok(open.entry(ordinal).or_insert(gpu))
    }

    fn new(properties: GpuProperties) -> Result<Self> {
        let GpuProperties { ordinal, name, handle, target, multiprocessors, has_memory_pools, .. } =
            properties;
        let (mut context, flags) = (ptr::null_mut(), flag::Flags::default());
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuDevicePrimaryCtxRetain(&mut context, handle)) }?;
        let context = Context(Handle(context));
        let stream = |priority| {
            let (mut stream, flags) = (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
            // SAFETY: the pointer is to a local.
            unsafe { driver!(context, cuStreamCreateWithPriority(&mut stream, flags, priority)) }
                .map(|()| Handle(stream))
        };
        Ok(Self {
            ordinal,
            name,
            multiprocessors: pretended("SPARGO_AS_MULTIPROCESSORS", multiprocessors),
            target,
            context,
            acts_as_chip: pretended("SPARGO_AS_CHIP", target.chip() as usize) as u32,
            own_stream: stream(0)?,
            urgent_stream: stream(-1)?,
            handover: Mutex::default(),
            blas: Mutex::default(),
            memory: memory::Pool::new(context, ordinal, has_memory_pools)?,
            kernels: Mutex::default(),
            stalled: flags.take(context)?,
            flags,
        })
    }

    /// Where a kernel reports that it gave up a wait; see `waiting.cuh`.
    pub fn stall_flag(&self) -> Address {
        Address::from_ptr(self.stalled.as_ptr())
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { driver!(self.context, cuStreamSynchronize(self.stream())) }?;
        match self.stalled.swap(0, Relaxed) {
            0 => Ok(()),
            _ => Err(Error::DeviceFault(
                "a kernel gave up waiting for another's result, so its output is invalid".into(),
            )),
        }
    }
}
