//! Loops that the compiler turns into vector instructions.

mod exponential;

pub(crate) use self::exponential::{double as exp, exp_in_place};

/// Runs a closure, which must be inlined, with the processor's widest vectors and its fused multiply-add.
///
/// Never give a closure to `dispatch` directly. Without this bound, Rust makes it an `Fn` and calls it through a shim, which is
/// not inlined. The results are then the same, but the closure is compiled only for the oldest processors.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// Evaluates an expression by [`vectorised`].
macro_rules! in_vectors {
    ($work:expr) => {
        $crate::simd::vectorised(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use in_vectors;
