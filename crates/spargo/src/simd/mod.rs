//! Loops that the compiler turns into vector instructions.

mod exponential;

pub(crate) use self::exponential::{double as exp, exp_in_place};

/// Runs a closure, which is inlined, with the processor's widest vectors.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
