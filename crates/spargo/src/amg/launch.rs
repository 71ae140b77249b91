//! What the kernels of the two coarsenings share.

use bytemuck::{Pod, Zeroable};

use crate::{
    Bsr, Device, Pattern, Result, Scalar, Vector,
    device::{
        Indices,
        cuda::{Address, Define},
    },
    matrix::GpuPattern,
    ranks::Ranks,
    scalar::sealed::Scalar as _,
};

pub(super) const HEADER: &str = include_str!("coarsening.cuh");

pub(super) const THREADS: usize = 256;

/// The rounds of an independent set that are queued before the host looks whether it is complete.
const ROUNDS_PER_LOOK: usize = 3;

pub(super) fn defines<T: Scalar>(block_size: usize) -> [Define; 4] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Wide", T::Wide::CUDA),
        Define::Int("B", block_size),
        Define::Int("THREADS", THREADS),
    ]
}

/// `Output` in coarsening.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Output {
    offsets: Address,
    columns: Address,
    values: Address,
}

const _: () = assert!(size_of::<Output>() == 24);

impl Output {
    /// For a matrix that is still [`unwritten`].
    pub fn of<T: Scalar>(matrix: &Bsr<T>) -> Self {
        let [offsets, columns] = matrix.pattern().arrays().each_ref().map(Address::of);
        Self { offsets, columns, values: Address::of(matrix.values()) }
    }
}

/// A matrix whose rows have been counted into `lengths`, with its columns and values still to be written.
pub(super) fn unwritten<T: Scalar>(
    lengths: Indices,
    width: usize,
    block_size: usize,
) -> Result<Bsr<'static, T>> {
    let gpu = lengths.device().gpu().expect("the lengths were counted on a GPU");
    let pattern = Pattern::from_gpu(GpuPattern::with_lengths(gpu, lengths)?, width, block_size);
    let values = Vector::for_overwrite(pattern.nnz(), &gpu.into())?;
    Bsr::new(pattern, values)
}

/// Repeats a `round` until it leaves the flag that it is given unset, which says that every vertex is decided, on all ranks.
pub(super) fn until_decided(
    device: &Device,
    ranks: &Ranks,
    mut round: impl FnMut(&Vector<u32>) -> Result<()>,
) -> Result<()> {
    loop {
        let flags = Indices::zeros(ROUNDS_PER_LOOK, device)?;
        (0..ROUNDS_PER_LOOK).try_for_each(|k| round(&flags.slice(k..k + 1)?))?;
        if ranks.all(flags.to_vec()?.contains(&0))? {
            return Ok(());
        }
    }
}
