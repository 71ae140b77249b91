//! Blocks that come in any order, and where each goes in a pattern. Nothing here is collective.

use std::sync::{Mutex, PoisonError};

use super::kernels;
use crate::{
    Device, Result, Scalar, Vector,
    device::{Indices, host},
    matrix::{Rows, collect_all_rows, find, indices::NONE},
};

/// How the values of a pattern follow from the blocks that were given.
pub(crate) struct Assembly {
    /// For each stored block, the first given one that goes there. It is [`NONE`] for a block of zeros.
    sources: Indices,
    /// Each further one, after the position that it is added to, in ascending order.
    repeats: Vec<(usize, u32)>,
}

impl Assembly {
    /// Also returns the pattern. `blocks` lists the column and the source of each block that was given for a row. The values will come on `device`.
    pub fn new<Blocks: Iterator<Item = (u32, u32)>>(
        shape: (usize, usize),
        device: &Device,
        blocks: impl Fn(usize) -> Blocks + Sync,
    ) -> Result<(Rows, Self)> {
        let repeats = Mutex::new(Vec::new());
        let append =
            |listed: &mut Vec<(u32, u32)>, row: usize, columns: &mut Vec<u32>, sources: &mut Vec<u32>| {
                listed.clear();
                listed.extend(blocks(row));
                if !listed.is_sorted_by(|a, b| a.0 < b.0) {
                    listed.sort_unstable();
                    let mut repeats = repeats.lock().unwrap_or_else(PoisonError::into_inner);
                    for pair in listed.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[1].1 != NONE) {
                        host::push(&mut repeats, (row, pair[1]))?;
                    }
                    listed.dedup_by_key(|&mut (column, _)| column);
                }
                host::reserve(columns, listed.len()).and(host::reserve(sources, listed.len()))?;
                columns.extend(listed.iter().map(|&(column, _)| column));
                sources.extend(listed.iter().map(|&(_, source)| source));
                Ok(())
            };
        let (rows, sources) = collect_all_rows(shape, || Ok(Vec::new()), append)?;

        let listed = repeats.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut repeats = host::tabulate(listed.len(), |k| {
            let (row, (column, source)) = listed[k];
            (
                rows.range(row).start + find(rows.row(row), column).expect("a repeat's column is stored"),
                source,
            )
        })?;
        repeats.sort_unstable();
        Ok((rows, Self { sources: Vector::from(sources).moved_to(device)?, repeats }))
    }

    /// The stored values, where the `given` blocks of `area` values are. Repeats are added on the host, in the order in which they came.
    pub fn values<T: Scalar>(&self, given: &Vector<T>, area: usize) -> Result<Vector<'static, T>> {
        let mut stored = Vector::for_overwrite(self.sources.len() * area, given.device())?;
        kernels::gather(given, &self.sources.view().moved_to(given.device())?, area, &mut stored)?;
        if self.repeats.is_empty() {
            return Ok(stored);
        }
        let (mut sums, terms) = (stored.into_vec()?, given.view().moved_to(&Device::cpu())?);
        for &(position, source) in &self.repeats {
            let block = &terms.as_slice()?[source as usize * area..][..area];
            sums[position * area..].iter_mut().zip(block).for_each(|(sum, &term)| *sum += term);
        }
        Vector::from(sums).moved_to(given.device())
    }
}
