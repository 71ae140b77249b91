//! Dense and sparse matrices, their patterns, and conversions between them.
//!
//! [`Coo`] takes entries in any order, and an [`Assembly`] sorts such a list once for many arrays of values. [`Bsr`] is what the solvers work on, and
//! [`Csr`] is its case of 1 × 1 blocks. Conversions run on the host, and need their input there.

mod algebra;
mod any;
mod assembly;
mod batch;
mod bsr;
mod columns;
mod convert;
mod coo;
pub(crate) mod cpu;
mod csr;
pub(crate) mod cuda;
mod dense;
mod gpu_pattern;
pub(crate) mod halo;
pub(crate) mod indices;
mod pattern;
mod rearrange;
pub(crate) mod selection;
mod survey;
pub(crate) mod symmetry;
mod tensor;

pub use self::{
    algebra::Product,
    any::Matrix,
    assembly::{Assembly, Format, Mirror},
    batch::Batch,
    bsr::Bsr,
    coo::Coo,
    csr::Csr,
    dense::{Dense, Layout},
    pattern::{MAX_BLOCK_SIZE, MAX_DIMENSION, MAX_ENTRIES, Pattern},
    rearrange::supported_block_size,
    tensor::Tensor,
};
pub(crate) use self::{
    algebra::{ROWS_HEADER, RowsArgument, lanes_per_row},
    any::Storage,
    assembly::Sources,
    columns::{Columns, Measures, Norms, Residuals},
    convert::{build, cast, collect_all_rows, collect_rows},
    gpu_pattern::GpuPattern,
    pattern::{
        Rows, check_dimensions, check_entry_count, checked_indices, checked_lines, checked_offsets, find,
        in_blocks, numbered_from,
    },
    survey::{Survey, is_expander},
    tensor::{Shape, volume},
};

/// `[f::<.., 1>, f::<.., 2>, ...]` up to [`MAX_BLOCK_SIZE`]: where a block size becomes a constant.
macro_rules! for_each_block_size {
    ($f:ident::<$($T:ty),+>) => {
        [$f::<$($T),+, 1>, $f::<$($T),+, 2>, $f::<$($T),+, 3>, $f::<$($T),+, 4>,
         $f::<$($T),+, 5>, $f::<$($T),+, 6>, $f::<$($T),+, 7>, $f::<$($T),+, 8>]
    };
}
pub(crate) use for_each_block_size;
