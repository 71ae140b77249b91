//! The large matrix products, through cuBLAS, which is loaded on first need.

use std::{env, ffi::c_void, ptr};

use super::sys::{CUresult, CUstream};

use super::{Address, Gpu, Handle, check, libraries, lock, out_of_own_memory};
use crate::{Error, Result, Scalar, scalar::is_single};

/// What NVIDIA advises for Hopper. The size is fixed, since it decides which kernels run, and so the bits.
const WORKSPACE_BYTES: usize = 32 << 20;

/// A status of cuBLAS.
const ALLOCATION_FAILED: i32 = 3;

/// The math mode in which no environment variable, such as `NVIDIA_TF32_OVERRIDE`, lowers the precision of `T`.
///
/// The pedantic mode costs single precision nothing, but a large factor in double a sixth of its speed. That gets it only where it is needed.
fn math_mode<T: Scalar>() -> i32 {
    const DEFAULT: i32 = 0;
    const PEDANTIC: i32 = 2;
    if is_single::<T>() || env::var_os("CUBLAS_EMULATE_DOUBLE_PRECISION").is_some() {
        PEDANTIC
    } else {
        DEFAULT
    }
}

type Raw = *mut c_void;
pub(super) type Session = Handle<Raw>;

/// A matrix by columns, which start `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub start: Address,
    pub stride: i64,
}

/// `C −= A Bᴴ`, or `C −= Aᴴ B` if `adjoint_first`. `C` is `rows` × `columns`, and each sum has `depth` terms.
pub(crate) struct Update {
    pub c: Operand,
    pub a: Operand,
    /// `None` stands for `A`. Then only a triangle of `C` is touched: the lower, or the upper if `adjoint_first`.
    pub b: Option<Operand>,
    pub adjoint_first: bool,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

/// Calls a cuBLAS function, whose parameters have the types of the arguments, in a GPU's context.
macro_rules! cublas {
    ($gpu:expr, $name:expr, $($argument:expr => $Type:ty),+) => {{
        let (name, mut status): (&str, i32) = ($name, 0);
        let function = libraries::load_cublas()?.get::<unsafe extern "C" fn($($Type),+) -> i32>(name);
        let function = function.map_err(|_| Error::DeviceUnavailable(format!("cuBLAS lacks {name}; update it")))?;
        let call = || {
            status = function($($argument),+);
            CUresult::CUDA_SUCCESS
        };
        check($gpu.context.enter(call), name)?;
        match status {
            0 => {}
            ALLOCATION_FAILED => return Err(out_of_own_memory()),
            _ => return Err(Error::DeviceFault(format!("{name} failed with status {status}"))),
        }
    }};
}

impl Gpu {
    /// Queues an update, in the full precision of `T`.
    ///
    /// # Safety
    /// The operands are on this GPU with the sizes given, and `C` overlaps no other.
    pub unsafe fn subtract_product<T: Scalar>(&'static self, update: Update) -> Result<()> {
        let Update { c, a, b, adjoint_first, rows, columns, depth } = update;
        let letter =
            [["S", "D"], ["C", "Z"]][usize::from(T::IS_COMPLEX)][usize::from(size_of::<T::Real>() == 8)];
        let (plain, adjoint) = (0, if T::IS_COMPLEX { 2 } else { 1 });
        let (first, second) = if adjoint_first { (adjoint, plain) } else { (plain, adjoint) };
        // A complex number starts with its real part, so these also serve where a real one is asked for.
        #[repr(align(16))]
        struct Aligned<T>(T);
        let (minus_one, one) = (Aligned(-T::ONE), Aligned(T::ONE));
        let [m, n, k] = [rows, columns, depth].map(|size| size as i64);

        // Work on different streams may overlap, so each call has a workspace of its own.
        let (workspace, mut session) = (self.allocate(WORKSPACE_BYTES)?, lock(&self.blas)?);
        // SAFETY: the types are the documented ones, the lock keeps the handle to this thread, and the rest is the contract.
        unsafe {
            let mut handle = session.map_or(ptr::null_mut(), |session| session.0);
            if session.is_none() {
                cublas!(self, "cublasCreate_v2", &raw mut handle => *mut Raw);
                *session = Some(Handle(handle));
            }
            cublas!(self, "cublasSetMathMode", handle => Raw, math_mode::<T>() => i32);
            cublas!(self, "cublasSetStream_v2", handle => Raw, self.stream() => CUstream);
            cublas!(self, "cublasSetWorkspace_v2", handle => Raw, workspace.start() => *mut u8, WORKSPACE_BYTES => usize);
            match b {
                Some(b) => cublas!(
                    self, &format!("cublas{letter}gemm_v2_64"), handle => Raw, first => i32, second => i32,
                    m => i64, n => i64, k => i64, &minus_one.0 => &T, a.start => Address, a.stride => i64,
                    b.start => Address, b.stride => i64, &one.0 => &T, c.start => Address, c.stride => i64
                ),
                None => cublas!(
                    self, &format!("cublas{letter}{}_v2_64", if T::IS_COMPLEX { "herk" } else { "syrk" }), handle => Raw,
                    adjoint_first.into() => i32, first => i32, n => i64, k => i64, &minus_one.0 => &T,
                    a.start => Address, a.stride => i64, &one.0 => &T, c.start => Address, c.stride => i64
                ),
            }
        }
        Ok(())
    }
}
