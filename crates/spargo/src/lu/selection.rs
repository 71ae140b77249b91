//! Picking and rearranging a matrix's entries, so that new values can follow on either device.

use super::cuda;
use crate::{
    Bsr, Device, Pattern, Result, Scalar, Vector,
    device::host,
    matrix::{Rows, check_entry_count, indices::NONE},
};

/// A pattern, and for each of its entries the position of the value in another matrix.
pub(super) struct Selection {
    pub pattern: Pattern,
    sources: Vector<'static, u32>,
}

impl Selection {
    /// Row `k` comes from row `rows[k]` of `from`. Its entry in column `j` moves to column `column(k, j)`, unless that is [`NONE`].
    pub fn new(
        from: &Pattern,
        rows: &[u32],
        width: usize,
        column: impl Fn(usize, usize) -> u32 + Sync,
    ) -> Result<Self> {
        check_entry_count(from.nnz())?;
        let for_each_kept = |k: usize, visit: &mut dyn FnMut(u32, usize)| {
            from.for_each_in_row(rows[k] as usize, |j, position| match column(k, j) {
                NONE => {}
                kept => visit(kept, position),
            })
        };
        let length = |k: usize| {
            let mut count = 0;
            for_each_kept(k, &mut |_, _| count += 1);
            count
        };
        // Each entry first holds the position of its value, and is sorted by the column that goes with that.
        let new_column = |k: usize, position: u32| column(k, from.column_at(position as usize));
        let sources = Rows::build(rows.len(), from.nnz(), length, |k, positions| {
            let mut filled = 0;
            for_each_kept(k, &mut |_, position| {
                positions[filled] = position as u32;
                filled += 1;
            });
            positions.sort_unstable_by_key(|&position| new_column(k, position));
        })?;
        let selected = Rows::build(
            rows.len(),
            width,
            |k| sources.range(k).len(),
            |k, columns| columns.iter_mut().zip(sources.row(k)).for_each(|(j, &at)| *j = new_column(k, at)),
        )?;
        Ok(Self { pattern: Pattern::on_host(selected, 1), sources: sources.columns.into() })
    }

    /// The position of each entry in the other matrix. It must be on the host.
    pub fn sources(&self) -> Result<&[u32]> {
        self.sources.as_slice()
    }

    /// The same entries, mirrored in the diagonal. It must be on the host.
    pub fn transposed(&self) -> Result<Self> {
        let (rows, sources) = (self.pattern.rows(), self.sources.as_slice()?);
        let (mirrored, positions) = rows.transposed()?;
        let sources = host::tabulate(positions.len(), |k| sources[positions[k] as usize])?;
        Ok(Self { pattern: Pattern::on_host(mirrored, 1), sources: sources.into() })
    }

    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        if self.pattern.device() != device {
            (self.pattern, self.sources) = (self.pattern.to(device)?, self.sources.to(device)?);
        }
        Ok(())
    }

    /// The selected entries of a matrix on the same device.
    pub fn of<T: Scalar>(&self, a: &Bsr<T>) -> Result<Bsr<'static, T>> {
        Bsr::new(self.pattern.clone(), take(a.values(), &self.sources, 1)?)
    }
}

/// The listed rows of a block of `width` columns, on the device of both. [`NONE`] gives a row of zeros, and the others are in range.
pub(super) fn take<T: Scalar>(
    from: &Vector<T>,
    rows: &Vector<u32>,
    width: usize,
) -> Result<Vector<'static, T>> {
    rows.device().expect(from.device(), "the list of rows")?;
    if let Some(gpu) = from.device().gpu() {
        return cuda::take(gpu, from, rows, width);
    }
    let (height, from, rows) = (from.len() / width, from.as_slice()?, rows.as_slice()?);
    let entry = |row: u32, column: usize| {
        if row == NONE { T::default() } else { from[column * height + row as usize] }
    };
    let taken = match width {
        1 => host::tabulate(rows.len(), |k| entry(rows[k], 0)),
        _ => host::tabulate(width * rows.len(), |k| entry(rows[k % rows.len()], k / rows.len())),
    };
    taken.map(Vector::from)
}

/// For each of `len` items, its position in a list of distinct ones, or [`NONE`].
pub(super) fn positions_in(listed: &[u32], len: usize) -> Result<Vec<u32>> {
    let mut positions = host::tabulate(len, |_| NONE)?;
    listed.iter().zip(0..).for_each(|(&item, position)| positions[item as usize] = position);
    Ok(positions)
}
