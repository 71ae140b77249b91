//! The local work of this module, on either device. An *item* is `width` consecutive values. The callers see to the lengths and the ranges of the indices.

use super::{cpu, cuda};
use crate::{
    Bsr, Pattern, Result, Scalar, Vector,
    device::Indices,
    matrix::{Rows, indices},
};

/// Item `k` of `out` becomes item `positions[k]` of `values`, or zero if that is [`NONE`](indices::NONE).
pub(super) fn gather<T: Scalar>(
    values: &Vector<T>,
    positions: &Vector<u32>,
    width: usize,
    out: &mut Vector<T>,
) -> Result<()> {
    match values.device().gpu() {
        Some(gpu) => cuda::move_items(gpu, c"gather_items", values, positions, width, out),
        None => {
            cpu::gather(values.as_slice()?, positions.as_slice()?, width, out.as_mut_slice()?);
            Ok(())
        }
    }
}

/// Adds item `k` of `values` to item `positions[k]` of `out`. The positions are distinct.
pub(super) fn scatter_add<T: Scalar>(
    values: &Vector<T>,
    positions: &Vector<u32>,
    width: usize,
    out: &mut Vector<T>,
) -> Result<()> {
    match values.device().gpu() {
        Some(gpu) => cuda::move_items(gpu, c"add_items", values, positions, width, out),
        None => {
            cpu::scatter_add(values.as_slice()?, positions.as_slice()?, width, out.as_mut_slice()?);
            Ok(())
        }
    }
}

/// The entries of an array at some positions, on the host.
pub(super) fn picked(array: &Vector<u32>, positions: &[u32]) -> Result<Vec<u32>> {
    match array.device().gpu() {
        Some(gpu) => gpu.gather(array, &Vector::from(positions).to(array.device())?)?.into_vec(),
        None => indices::gather(array.as_slice()?, positions),
    }
}

/// The square pattern that is left without the ghosts' columns.
pub(super) fn without_ghosts(pattern: &Pattern) -> Result<Pattern> {
    let (n, block_size) = (pattern.block_rows(), pattern.block_size());
    if let Some(gpu) = pattern.device().gpu() {
        return Ok(Pattern::from_gpu(cuda::without_ghosts(gpu, pattern)?, n, block_size));
    }
    let rows = pattern.rows();
    let length = |i: usize| rows.row(i).len() - cpu::ghost_blocks(rows, i).len();
    let own = Rows::build(n, n, length, |i, columns| columns.copy_from_slice(&rows.row(i)[..columns.len()]))?;
    Ok(Pattern::on_host(own, block_size))
}

/// The matrix on the pattern `own`, which is that of `a` [without the ghosts](without_ghosts).
pub(super) fn own_values<T: Scalar>(a: &Bsr<T>, own: &Pattern) -> Result<Bsr<'static, T>> {
    let mut values = Vector::for_overwrite(own.nnz(), a.device())?;
    match a.device().gpu() {
        Some(gpu) => cuda::own_values(gpu, a, own, &mut values)?,
        None => cpu::own_values(a, own.rows(), values.as_mut_slice()?)?,
    }
    Bsr::new(own.clone(), values)
}

/// The rows that have a block in a ghost's column, in any order.
pub(super) fn rows_with_ghosts(pattern: &Pattern) -> Result<Indices> {
    match pattern.device().gpu() {
        Some(gpu) => cuda::rows_with_ghosts(gpu, pattern),
        None => {
            let has_ghost = |i: usize| !cpu::ghost_blocks(pattern.rows(), i).is_empty();
            indices::indices_where(pattern.block_rows(), has_ghost).map(Vector::from)
        }
    }
}

/// In the `listed` rows, adds to `y` the terms of `A x` that come from the `ghosts` of `x`.
pub(super) fn add_ghost_terms<T: Scalar>(
    a: &Bsr<T>,
    listed: &Indices,
    ghosts: &Vector<T>,
    y: &mut Vector<T>,
) -> Result<()> {
    match a.device().gpu() {
        Some(gpu) => cuda::add_ghost_terms(gpu, a, listed, ghosts, y),
        None => cpu::add_ghost_terms(a, listed.as_slice()?, ghosts.as_slice()?, y.as_mut_slice()?),
    }
}
