//! Where data lives and work runs.

pub(crate) mod cuda;
pub(crate) mod headroom;
pub(crate) mod host;
pub(crate) mod parallel;
pub(crate) mod placement;
pub(crate) mod threads;
mod vector;

use std::{
    ffi::c_void,
    fmt,
    path::PathBuf,
    str::FromStr,
    time::{Duration, Instant},
};

pub(crate) use self::vector::Indices;
pub use self::{
    cuda::GpuProperties,
    placement::{Placement, Work},
    threads::{ThreadPool, with_threads},
    vector::Vector,
};
use crate::{Error, Result};
use cuda::Gpu;

/// The CPU, or one NVIDIA GPU.
///
/// Work on a GPU is queued in order on one stream, and many calls return before it is done.
/// A fault in such work is returned by the next call that waits.
#[derive(Clone)]
pub struct Device(Option<&'static Gpu>);

/// How much of a GPU's memory is taken, in bytes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The size of the memory.
    pub total: usize,
    /// What no program has claimed.
    pub free: usize,
    /// What spargo's arrays hold now.
    pub held: usize,
    /// The most that they have held at once since [`Device::reset_peak_memory`].
    pub peak: usize,
}

impl Device {
    /// The CPU. It works on the current rayon thread pool; see [`with_threads`].
    pub fn cpu() -> Self {
        Self(None)
    }

    /// The GPU with this number, or an error that says what is missing and how to install it.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Gpu::open(ordinal).map(|gpu| Self(Some(gpu)))
    }

    /// The device whose memory has this address. Managed memory counts as a GPU's, and pinned memory as the CPU's.
    /// A process that has not started CUDA does not start it for this.
    pub fn of_address(address: *const c_void) -> Result<Self> {
        cuda::ordinal_of(address).map_or(Ok(Self::cpu()), Self::cuda)
    }

    /// The number of GPUs that the driver sees.
    pub fn cuda_count() -> Result<usize> {
        cuda::count()
    }

    /// Adds a folder in which to look for NVRTC and cuBLAS, before the system's. Each is looked for once, on first need.
    pub fn add_library_folder(folder: impl Into<PathBuf>) {
        cuda::libraries::add_folder(folder.into());
    }

    /// The first GPU if it is usable, and otherwise the CPU.
    pub fn best() -> Self {
        Self::cuda(0).unwrap_or(Self::cpu())
    }

    /// The GPU's number, or `None` for the CPU.
    pub fn cuda_ordinal(&self) -> Option<usize> {
        self.0.map(|gpu| gpu.ordinal)
    }

    /// The hardware's name, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> String {
        self.0.map_or_else(host::processor_name, |gpu| gpu.name.clone())
    }

    /// The number of threads that work on the host is shared among.
    pub fn threads(&self) -> usize {
        rayon::current_num_threads()
    }

    /// The state of the GPU's memory, or `None` for the CPU.
    pub fn memory(&self) -> Result<Option<MemoryUsage>> {
        self.0.map(Gpu::memory_usage).transpose()
    }

    /// Starts [`MemoryUsage::peak`] again from what is held now.
    pub fn reset_peak_memory(&self) {
        self.0.inspect(|gpu| gpu.reset_peak());
    }

    /// Waits for the queued work, and returns any fault in it.
    pub fn synchronize(&self) -> Result<()> {
        self.0.map_or(Ok(()), Gpu::synchronize)
    }

    /// Runs `work`, waits for it, and returns how long it took on this device's clock.
    pub fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        match self.0 {
            Some(gpu) => gpu.time(work),
            None => {
                let start = Instant::now();
                work().map(|()| start.elapsed())
            }
        }
    }

    /// The `CUstream` on which this thread's work is queued, for your own kernels; `None` for the CPU.
    /// It belongs to the GPU's primary context.
    pub fn raw_stream(&self) -> Option<*mut c_void> {
        self.0.map(|gpu| gpu.stream().cast())
    }

    /// Runs `work` with this thread's GPU work queued on the caller's `CUstream`.
    ///
    /// That work follows everything that spargo queued before, and precedes everything that it queues
    /// afterwards. The host waits for neither. On the CPU, this just runs `work`.
    ///
    /// # Safety
    /// `stream` is a stream of this GPU's primary context, or one of CUDA's default streams. Objects that
    /// `work` uses are handed to no other thread before this call returns.
    pub unsafe fn on_stream<R>(&self, stream: *mut c_void, work: impl FnOnce() -> Result<R>) -> Result<R> {
        match self.0 {
            // SAFETY: the caller vouches for the stream.
            Some(gpu) => unsafe { gpu.on_stream(stream.cast(), work) },
            None => work(),
        }
    }

    pub(crate) fn gpu(&self) -> Option<&'static Gpu> {
        self.0
    }

    /// Checks that an operand, which is on `self`, is where the operation runs.
    pub(crate) fn expect(&self, expected: &Device, operand: &'static str) -> Result<()> {
        if self == expected {
            return Ok(());
        }
        Err(Error::DeviceMismatch { operand, found: self.to_string(), expected: expected.to_string() })
    }
}

impl From<&'static Gpu> for Device {
    fn from(gpu: &'static Gpu) -> Self {
        Self(Some(gpu))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.cuda_ordinal() == other.cuda_ordinal()
    }
}

impl Eq for Device {}

/// `cpu` or `cuda:N`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.cuda_ordinal().map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}")))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Opens `cpu`, `cuda` or `cuda:N`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("cpu", _) => Ok(Self::cpu()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => Err(Error::Invalid(format!("unknown device {name:?}; use cpu, cuda or cuda:N"))),
        }
    }
}
