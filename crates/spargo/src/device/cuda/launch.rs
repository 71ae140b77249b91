//! Loading kernels and launching them.

use std::{
    collections::HashMap,
    ffi::{CStr, c_void},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ptr,
};

use super::sys;
use bytemuck::{Pod, Zeroable};

use super::{Define, Gpu, Handle, Program, driver, lock};
use crate::{Element, Result, Vector};

/// A GPU's modules, by the hash of a program's name and defines.
pub(super) type Loaded = HashMap<u64, Handle<sys::CUmodule>>;

/// A pointer as a kernel takes it, alone or inside a struct.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Address(u64);

impl Address {
    pub const NULL: Self = Self(0);

    pub fn from_ptr<T>(pointer: *const T) -> Self {
        Self(pointer as u64)
    }

    /// The address of the element `count` further on.
    pub fn add<T>(self, count: usize) -> Self {
        Self(self.0 + (count * size_of::<T>()) as u64)
    }

    pub fn of<T: Element>(vector: &Vector<T>) -> Self {
        Self::from_ptr(vector.as_ptr())
    }

    pub fn or_null<T: Element>(vector: Option<&Vector<T>>) -> Self {
        vector.map_or(Self::NULL, Self::of)
    }
}

/// What a kernel can be given: plain data by value, or a vector as a pointer.
pub(crate) trait Argument {
    fn location(&self) -> *const c_void;
}

impl<T: Pod> Argument for T {
    fn location(&self) -> *const c_void {
        ptr::from_ref(self).cast()
    }
}

impl<T: Element> Argument for Vector<'_, T> {
    fn location(&self) -> *const c_void {
        self.address_of_start().cast()
    }
}

/// The shape of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub blocks: usize,
    pub threads: usize,
}

impl Grid {
    /// A thread for each of `len` elements.
    pub fn one_each(len: usize, threads: usize) -> Self {
        Self { blocks: len.div_ceil(threads), threads }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    gpu: &'static Gpu,
    function: Handle<sys::CUfunction>,
    shared_bytes: u32,
}

impl Gpu {
    /// A kernel of a program, which is compiled and loaded on first use.
    pub fn kernel(&'static self, program: &Program, defines: &[Define], name: &CStr) -> Result<Kernel> {
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((program.name, defines));
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        let loaded = lock(&self.kernels)?.get(&key).copied();
        let module = match loaded {
            Some(module) => module,
            None => {
                // The lock is not held meanwhile, so other threads go on launching and compiling.
                let code = program.code(defines, self.target)?;
                // SAFETY: the image is NVRTC's output, whole.
                unsafe { driver!(self.context, cuModuleLoadData(&mut module, code.as_ptr().cast())) }?;
                *lock(&self.kernels)?.entry(key).or_insert(Handle(module))
            }
        };
        // SAFETY: modules are never unloaded.
        unsafe { driver!(self.context, cuModuleGetFunction(&mut function, module.0, name.as_ptr())) }?;
        Ok(Kernel { gpu: self, function: Handle(function), shared_bytes: 0 })
    }
}

impl Kernel {
    /// Gives each block this much `extern __shared__` memory.
    pub fn with_shared_bytes(self, bytes: usize) -> Result<Self> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is loaded.
        unsafe { driver!(self.gpu.context, cuFuncSetAttribute(self.function.0, limit, bytes as i32)) }?;
        Ok(Self { shared_bytes: bytes as u32, ..self })
    }

    /// The same for the 48 KiB that every kernel may have, static memory included. Launches can then differ in the amount.
    pub fn with_few_shared_bytes(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes as u32, ..self }
    }

    /// How many blocks of this size the GPU can run at once.
    pub fn resident_blocks(&self, threads: usize) -> Result<usize> {
        let (Self { gpu, function, shared_bytes }, mut blocks) = (self, 0);
        // SAFETY: the function is loaded, and the pointer is to a local.
        unsafe {
            driver!(
                gpu.context,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    function.0,
                    threads as i32,
                    *shared_bytes as usize
                )
            )
        }?;
        Ok(blocks as usize * gpu.multiprocessors)
    }

    /// Queues the kernel. An empty grid does nothing.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, and it stays within the arrays that they point to.
    pub unsafe fn launch<const N: usize>(&self, grid: Grid, arguments: [&dyn Argument; N]) -> Result<()> {
        let (Self { gpu, function, shared_bytes }, blocks, threads) =
            (self, grid.blocks as u32, grid.threads as u32);
        let mut arguments = arguments.map(|argument| argument.location().cast_mut());
        let (arguments, none) = (arguments.as_mut_ptr(), ptr::null_mut());
        if blocks == 0 {
            return Ok(());
        }
        // SAFETY: by the contract.
        unsafe {
            driver!(
                gpu.context,
                cuLaunchKernel(
                    function.0,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    *shared_bytes,
                    gpu.stream(),
                    arguments,
                    none
                )
            )
        }
    }

    /// Queues the kernel so that all its blocks run at once, and so may wait for each other.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_together<const N: usize>(
        &self,
        grid: Grid,
        arguments: [&dyn Argument; N],
    ) -> Result<()> {
        if grid.blocks <= 1 {
            // SAFETY: by the contract.
            return unsafe { self.launch(grid, arguments) };
        }
        let (Self { gpu, function, shared_bytes }, blocks, threads) =
            (self, grid.blocks as u32, grid.threads as u32);
        let mut arguments = arguments.map(|argument| argument.location().cast_mut());
        let (arguments, stream) = (arguments.as_mut_ptr(), gpu.stream());
        // SAFETY: by the contract.
        unsafe {
            driver!(
                gpu.context,
                cuLaunchCooperativeKernel(
                    function.0,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    *shared_bytes,
                    stream,
                    arguments
                )
            )
        }
    }
}
