//! The blocks of the constrained form, each stored by *cyclic diagonals*.
//!
//! A block of `s` rows, in the order of its column's entries, has `B[i, (i + δ) mod s]` at the place `δ s + i`, for the first
//! `s (s + 1) / 2` places. That has each entry or its mirror image once. In a product, consecutive rows then read consecutive
//! places, both for the entries ahead of the diagonal and for those behind it.

use std::sync::Arc;

use super::{columns::Columns, engine::engine, samples::Anomalies};
use crate::{Result, Vector, device::host};

pub(super) struct Blocks {
    pub columns: Arc<Columns>,
    /// Where each block starts.
    pub starts: Vector<'static, u64>,
    /// On a GPU, the block of each row.
    pub owners: Vector<'static, u32>,
    pub values: Vector<'static, f64>,
}

pub(super) fn stored_entries(size: usize) -> usize {
    size * (size + 1) / 2
}

impl Blocks {
    pub fn new(columns: Arc<Columns>, x: &Anomalies, lambda: f64) -> Result<Self> {
        let (device, mut starts, mut len) = (columns.device().clone(), host::room(columns.len())?, 0);
        for column in columns.pattern.row_ranges() {
            starts.push(len as u64);
            len += stored_entries(column.len());
        }
        let values = Vector::for_overwrite(len, &device)?;
        let owners = Vector::from(if device.gpu().is_some() { columns.rows().owners()? } else { Vec::new() })
            .to(&device)?;
        let mut blocks = Self { columns, starts: Vector::from(starts).to(&device)?, owners, values };
        engine(&device).store_blocks(x, lambda, &mut blocks).map(|()| blocks)
    }
}
