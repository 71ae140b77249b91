//! A thin layer over the CUDA driver: every call into it is made in this folder.

mod blas;
mod compile;
mod flag;
mod launch;
pub(super) mod libraries;
mod memory;
mod moves;
mod nvrtc;
mod sort;
mod stream;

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

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};

pub(crate) use self::{
    blas::{Operand, Update},
    compile::{Define, Program},
    launch::{Address, Grid, Kernel},
    memory::Allocation,
    moves::item_of_size,
};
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

/// The oldest compute capability that the kernels are compiled for, as in `sm_75`.
const OLDEST_CHIP: u32 = 75;

/// An open GPU. There is one for each ordinal, and it stays open until the process ends.
pub(crate) struct Gpu {
    pub ordinal: usize,
    pub name: String,
    pub multiprocessors: usize,
    chip: u32,
    /// The chip whose instructions and tile sizes the kernels use: this one, or an older one in `SPARGO_AS_CHIP`.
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
    status.result().map_err(|error| {
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return out_of_own_memory();
        }
        let words = error.error_string().map_or("unknown error".into(), CStr::to_string_lossy);
        Error::DeviceFault(format!("CUDA's {function} failed: {words} ({status:?})"))
    })
}

/// For what the driver or a library allocates itself, such as a context or a kernel's code. Neither says how much.
fn out_of_own_memory() -> Error {
    Error::OutOfMemory { device: "cuda".into(), needed: 0, available: 0 }
}

/// No lock in this folder guards state that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn count() -> Result<usize> {
    libraries::load_driver()?;
    let mut count = 0;
    // SAFETY: the driver is loaded, and the pointer is to a local.
    unsafe { driver!(cuDeviceGetCount(&mut count)) }?;
    Ok(count as usize)
}

impl Gpu {
    pub(super) fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<BTreeMap<usize, &Gpu>> = Mutex::new(BTreeMap::new());
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.get(&ordinal) {
            return Ok(gpu);
        }
        let count = count()?;
        if ordinal >= count {
            let message = format!("there is no GPU cuda:{ordinal}; the driver sees {count}, numbered from 0");
            return Err(Error::DeviceUnavailable(message));
        }
        libraries::load_nvrtc()?;
        let gpu = Box::leak(Box::new(Self::new(ordinal)?));
        Ok(open.entry(ordinal).or_insert(gpu))
    }

    fn new(ordinal: usize) -> Result<Self> {
        // SAFETY: the driver is loaded, the ordinal is in range, and each pointer is to a local of the
        // size that the call fills.
        unsafe {
            let (mut device, mut name) = (0, [0; 256]);
            driver!(cuDeviceGet(&mut device, ordinal as i32))?;
            driver!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            let name = CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned();
            let attribute = |which| {
                let mut value = 0;
                driver!(cuDeviceGetAttribute(&mut value, which, device)).map(|()| value as u32)
            };
            let chip = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            if chip < OLDEST_CHIP {
                let message =
                    format!("{name} is an sm_{chip} chip, and spargo needs sm_{OLDEST_CHIP} or later");
                return Err(Error::DeviceUnavailable(message));
            }

            let (mut context, flags) = (ptr::null_mut(), flag::Flags::default());
            driver!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            let context = Context(Handle(context));
            let stream = |priority| {
                let (mut stream, flags) =
                    (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
                driver!(context, cuStreamCreateWithPriority(&mut stream, flags, priority))
                    .map(|()| Handle(stream))
            };
            let older_chip = env::var("SPARGO_AS_CHIP").ok().and_then(|chip| chip.parse().ok());

            let has_pools = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
            Ok(Self {
                ordinal,
                name,
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
                chip,
                context,
                acts_as_chip: chip.min(older_chip.unwrap_or(chip)),
                own_stream: stream(0)?,
                urgent_stream: stream(-1)?,
                handover: Mutex::default(),
                blas: Mutex::default(),
                memory: memory::Pool::new(context, ordinal, has_pools)?,
                kernels: Mutex::default(),
                stalled: flags.take(context)?,
                flags,
            })
        }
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
