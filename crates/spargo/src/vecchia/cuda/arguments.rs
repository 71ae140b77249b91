//! The structs of `arrays.cuh`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::{
    Real,
    device::cuda::{Address, Define},
    vecchia::{
        columns::Columns,
        samples::{Anomalies, Samples, Values, either},
    },
};

pub(super) fn types<T: Real>() -> [Define; 2] {
    [Define::Type("T", T::CUDA), Define::Type("Pair", if size_of::<T>() == 4 { "float2" } else { "double2" })]
}

pub(super) fn sample_types(samples: &Samples) -> [Define; 2] {
    if let Values::Single(_) = samples.values { types::<f32>() } else { types::<f64>() }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SampleArrays {
    values: Address,
    means: Address,
    gaps: Address,
    stride: u64,
    centers: u64,
    count: u32,
    sites: u32,
    held_out: [u32; 2],
}

impl SampleArrays {
    /// With no arrays.
    pub fn shaped(count: usize, sites: usize, stride: usize) -> Self {
        Self { stride: stride as u64, count: count as u32, sites: sites as u32, ..Self::zeroed() }
    }

    pub fn new(samples: &Samples, means: Address, center: bool, held_out: &Range<usize>) -> Self {
        Self {
            values: either!(&samples.values, values => Address::of(values)),
            means,
            gaps: samples.mask().map_or(Address::NULL, Address::of),
            centers: center.into(),
            held_out: [held_out.start as u32, held_out.end as u32],
            ..Self::shaped(samples.count, samples.sites, samples.stride)
        }
    }

    pub fn of(x: &Anomalies) -> Self {
        Self::new(x.samples, Address::of(&x.means), x.center, &x.held_out)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ColumnArrays {
    pub offsets: Address,
    sites: Address,
    diagonals: Address,
}

impl ColumnArrays {
    pub fn of(columns: &Columns) -> Self {
        let [offsets, sites] = columns.pattern.arrays().map(|array| Address::of(&array));
        Self { offsets, sites, diagonals: Address::of(&columns.diagonals) }
    }
}
