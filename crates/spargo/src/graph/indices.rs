//! The operations on arrays of indices that building a graph needs, on either device.

use super::cuda;
use crate::{
    Index, Result, Vector,
    device::{Indices, host},
    matrix::indices::{self, NONE},
};

/// A caller's indices in 32 bits, and what is to be known about them.
pub(super) struct Inspected {
    pub values: Indices,
    /// The first that is negative, or not below the bound.
    pub outside: Option<usize>,
    /// The first that is less than the one before it.
    pub descent: Option<usize>,
}

pub(super) fn inspect<I: Index>(given: &Vector<I>, bound: usize) -> Result<Inspected> {
    if let Some(gpu) = given.device().gpu() {
        return cuda::inspect(gpu, given, bound);
    }
    let given = given.as_slice()?;
    let values = host::tabulate(given.len(), |k| given[k].to_usize().min(NONE as usize) as u32)?;
    Ok(Inspected::new(values, bound))
}

impl Inspected {
    fn new(values: Vec<u32>, bound: usize) -> Self {
        let (outside, descent) = rayon::join(
            || values.iter().position(|&value| value as usize >= bound),
            || values.windows(2).position(|pair| pair[0] > pair[1]).map(|before| before + 1),
        );
        Self { values: values.into(), outside, descent }
    }
}

/// Sorts `0..keys.len()` by key, stably. Returns where each of the `groups` keys starts, with the end, and
/// the items unless they are in order already.
pub(super) fn group(keys: Indices, groups: usize, is_sorted: bool) -> Result<(Indices, Option<Indices>)> {
    if let Some(gpu) = keys.device().gpu() {
        return cuda::group(gpu, keys, groups, is_sorted);
    }
    let keys = keys.as_slice()?;
    if is_sorted {
        let start = |group| keys.partition_point(|&key| (key as usize) < group) as u32;
        return Ok((host::tabulate(groups + 1, start)?.into(), None));
    }
    let grouped = indices::group_by_key(keys)?;
    let offsets = host::tabulate(groups + 1, |group| grouped.offsets[group.min(grouped.len())])?;
    Ok((offsets.into(), Some(grouped.columns.into())))
}

/// The inverse of [`group`] on sorted keys: the group of each of the `len` items.
pub(super) fn ungroup(offsets: &Vector<u32>, len: usize) -> Result<Indices> {
    if let Some(gpu) = offsets.device().gpu() {
        return cuda::ungroup(gpu, offsets, len);
    }
    let mut keys = host::zeros(len)?;
    for (ends, group) in offsets.as_slice()?.windows(2).zip(0..) {
        keys[ends[0] as usize..ends[1] as usize].fill(group);
    }
    Ok(keys.into())
}

/// `out[k] = values[places[k]]`
pub(super) fn gather(values: &Vector<u32>, places: &Vector<u32>) -> Result<Indices> {
    match values.device().gpu() {
        Some(gpu) => gpu.gather(values, places),
        None => indices::gather(values.as_slice()?, places.as_slice()?).map(Vector::from),
    }
}

/// `out[places[k]] = values[k]`, and [`NONE`] elsewhere. The places are below their number.
pub(super) fn scatter(values: &Vector<u32>, places: &Vector<u32>) -> Result<Indices> {
    let mut out = Vector::for_overwrite(values.len(), values.device())?;
    out.fill_bytes(0xff)?;
    match values.device().gpu() {
        Some(gpu) => gpu.scatter(values, places, &mut out)?,
        None => {
            let (out, pairs) = (out.as_mut_slice()?, places.as_slice()?.iter().zip(values.as_slice()?));
            pairs.for_each(|(&place, &value)| out[place as usize] = value);
        }
    }
    Ok(out)
}
