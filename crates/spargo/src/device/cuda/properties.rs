//! What the driver tells of a GPU without a context, which would take time and some hundreds of megabytes on it.

use std::ffi::CStr;

use super::{
    compile::Target,
    driver, libraries, nvrtc,
    sys::{self, CUdevice_attribute::*},
};
use crate::{Error, Result};

/// The oldest compute capability that the kernels are compiled for, as in `sm_75`.
pub(super) const OLDEST_CHIP: u32 = 75;

/// The compute mode in which no process may open a context.
const PROHIBITED: u32 = 2;

/// A GPU that can be used.
#[derive(Clone, Debug)]
pub struct GpuProperties {
    /// Its number, as in `cuda:N`.
    pub ordinal: usize,
    /// The hardware's name, such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The size of its memory, in bytes.
    pub memory: usize,
    pub(super) handle: sys::CUdevice,
    pub(super) target: Target,
    pub(super) multiprocessors: usize,
    pub(super) has_memory_pools: bool,
}

pub(in crate::device) fn count() -> Result<usize> {
    libraries::load_driver()?;
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    unsafe { driver!(cuDeviceGetCount(&mut count)) }?;
    Ok(count as usize)
}

impl GpuProperties {
    /// Those of the GPU with this number, or an error that says why it cannot be used. This does not open it.
    pub fn of(ordinal: usize) -> Result<Self> {
        let (count, unavailable) = (count()?, |why: String| Err(Error::DeviceUnavailable(why)));
        if ordinal >= count {
            return unavailable(format!(
                "there is no GPU cuda:{ordinal}; the driver sees {count}, numbered from 0"
            ));
        }
        let (mut handle, mut name, mut memory) = (0, [0; 256], 0);
        // SAFETY: the ordinal is in range, each pointer is to a local of the size that the call fills, and the name's last byte stays 0.
        let name = unsafe {
            driver!(cuDeviceGet(&mut handle, ordinal as i32))?;
            driver!(cuDeviceTotalMem_v2(&mut memory, handle))?;
            driver!(cuDeviceGetName(name.as_mut_ptr(), 255, handle))?;
            CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned()
        };
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            unsafe { driver!(cuDeviceGetAttribute(&mut value, which, handle)) }.map(|()| value as u32)
        };

        let chip = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let gpu = format!("cuda:{ordinal} ({name})");
        if chip < OLDEST_CHIP {
            return unavailable(format!(
                "{gpu} is an sm_{chip} chip, and spargo needs sm_{OLDEST_CHIP} or later"
            ));
        }
        if attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? == PROHIBITED {
            return unavailable(format!("{gpu} is in the compute mode \"prohibited\"; see nvidia-smi"));
        }
        let known = nvrtc::known_chips()?;
        let Some(newest) = known.into_iter().filter(|known| (OLDEST_CHIP..=chip).contains(known)).max()
        else {
            return unavailable(format!(
                "{gpu} is an sm_{chip} chip, for which this NVRTC cannot compile; install another"
            ));
        };
        Ok(Self {
            ordinal,
            name,
            memory,
            handle,
            target: if newest == chip { Target::MachineCode(chip) } else { Target::Ptx(newest) },
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            has_memory_pools: attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
        })
    }
}
