//! The same distributed matrix in another form: with more rows, transposed, in other blocks, on another pattern, or whole on every rank.

use super::{
    Halo, Numbering, Overhang,
    import::{Import, NewColumns},
    kernels,
};
use crate::{
    Bsr, Error, Pattern, Result, Scalar, Vector,
    device::{Indices, host},
    error::require,
    matrix::{GpuPattern, Rows, build, check_entry_count},
};

impl Pattern {
    /// The first `kept` rows, and then those `below`, whose width the result has. It has no halo, and this is not collective.
    pub(super) fn stacked(&self, kept: usize, below: &Rows) -> Result<Self> {
        let (device, [offsets, columns]) = (self.device(), self.arrays());
        let blocks = kernels::picked(&offsets, &[kept as u32])?[0];
        check_entry_count(blocks as usize + below.columns.len())?;
        let later_offsets = host::tabulate(below.offsets.len(), |i| blocks + below.offsets[i])?;
        let offsets: Indices = concatenated(&offsets.slice(0..kept)?, &later_offsets.into())?;
        let columns = concatenated(&columns.slice(0..blocks as usize)?, &below.columns[..].into())?;
        Ok(match device.gpu() {
            Some(gpu) => {
                let longest_row = self.longest_row().max(below.longest());
                Self::from_gpu(
                    GpuPattern::new(gpu, offsets, columns, longest_row),
                    below.width,
                    self.block_size(),
                )
            }
            None => {
                let rows =
                    Rows { width: below.width, offsets: offsets.into_vec()?, columns: columns.into_vec()? };
                Self::on_host(rows, self.block_size())
            }
        })
    }
}

/// On the device of the first.
fn concatenated<E: crate::Element>(first: &Vector<E>, second: &Vector<E>) -> Result<Vector<'static, E>> {
    let (middle, end) = (first.len(), first.len() + second.len());
    let mut both = Vector::for_overwrite(end, first.device())?;
    both.slice_mut(0..middle)?.copy_from(first)?;
    both.slice_mut(middle..end)?.copy_from(second)?;
    Ok(both)
}

impl<T: Scalar> Bsr<'static, T> {
    /// The matrix on a [stacked](Pattern::stacked) pattern, with the values `below` after the first ones of `above`.
    pub(super) fn joined(pattern: Pattern, above: &Vector<T>, below: &Vector<T>) -> Result<Self> {
        let values = concatenated(&above.slice(0..pattern.nnz() - below.len())?, below)?;
        Bsr::new(pattern, values)
    }
}

impl<T: Scalar> Bsr<'_, T> {
    /// The first rows of blocks, with at least as many columns as now. The result has no halo, and this is not collective.
    pub(crate) fn resized(&self, rows: usize, width: usize) -> Result<Bsr<'static, T>> {
        let pattern = self.pattern.stacked(rows, &Rows { width, offsets: vec![0], columns: Vec::new() })?;
        Bsr::joined(pattern, &self.values, &Vec::new().into())
    }

    /// The right factor of a product with a matrix that has the halo `left`: this matrix's own rows, and then a row for each of those ghosts.
    /// Any other rows that it has are dropped. Its columns have the numbering `columns`, and the result has their halo.
    pub(crate) fn with_rows_of_ghosts(&self, left: &Halo, mut columns: Numbering) -> Result<Bsr<'static, T>> {
        let (import, rows) = Import::of_ghosts(left, &self.pattern, &mut columns, NewColumns::BecomeGhosts)?;
        let pattern = self.pattern.stacked(left.columns.owned(), &rows)?.with_halo(Some(Halo::new(columns)));
        Bsr::joined(pattern, &self.values, &import.values(self)?)
    }

    /// The rank's rows of `Aᵀ`.
    pub(crate) fn transposed_across_ranks(&self) -> Result<Bsr<'static, T>> {
        let of_columns = self.transpose()?;
        match self.pattern.halo() {
            Some(halo) => Overhang::new(halo, of_columns.pattern(), halo.columns.without_ghosts())?
                .add_to_owners(&of_columns),
            None => Ok(of_columns),
        }
    }

    /// [`with_block_size`](Self::with_block_size) for rows with this halo. It is not collective.
    pub(in crate::matrix) fn regrouped_with_halo(&self, halo: &Halo, size: usize) -> Result<Bsr<'static, T>> {
        let cut = self.pattern.first_rank_not_in_groups(size);
        require!(
            cut.is_none(),
            "the block size {size} does not divide the number of rows on rank {}",
            cut.unwrap_or_default()
        );

        // Each column of scalars gets its place in a block of the new numbering.
        let ((own, width), mut columns) = (self.shape(), halo.columns.regrouped(self.block_size(), size));
        let mut places = host::room(width - own)?;
        for global in (own..width).map(|j| self.pattern.global_index(j)) {
            places.push(columns.local_or_new((global / size) as u64)? * size as u32 + (global % size) as u32);
        }

        // The columns move only if a block of ghosts is incomplete or out of order. A product then moves them where the matrix is.
        let (local, new_width) = (self.view().with_halo(None), columns.len() * size);
        let regrouped = if new_width == width && places.iter().copied().eq(own as u32..width as u32) {
            local.with_block_size(size)?
        } else {
            let place = |j: usize, column: &mut [u32], value: &mut [T]| {
                (column[0], value[0]) = (if j < own { j as u32 } else { places[j - own] }, T::ONE);
            };
            let moves = build((width, new_width), 1, |_| 1, place)?.to(self.device())?;
            local.in_blocks(1)?.multiply(&moves)?.with_block_size(size)?
        };
        Ok(regrouped.with_halo(Some(Halo::new(columns))))
    }

    /// [`on_pattern`](Self::on_pattern) where both have a halo. It is not collective.
    pub(in crate::matrix) fn on_pattern_with_halo(
        &self,
        pattern: &Pattern,
        wanted: &Halo,
    ) -> Result<Bsr<'static, T>> {
        let regrouped = self.in_blocks(pattern.block_size())?;
        let a = regrouped.on_host()?;
        let given = a.pattern.halo().filter(|given| given.columns.counts().eq(wanted.columns.counts()));
        let given = &given.ok_or(Error::PatternChanged { entry: None })?.columns;

        // Renumber the columns as the pattern has them. Those that it lacks come after, and must hold zeros.
        let (rows, mut columns) = (a.pattern.rows(), wanted.columns.clone());
        let mut renumbered = host::room(rows.columns.len())?;
        for &j in &rows.columns {
            renumbered.push(columns.local_or_new(given.global(j as usize))?);
        }
        let (b, width) = (pattern.block_size(), columns.len());
        let a =
            Bsr::from_arrays((a.shape().0, width * b), b, &rows.offsets, &renumbered, a.values.as_slice()?)?;
        let on_host = pattern.to(a.device())?;
        let widened = Pattern::on_host(Rows { width, ..on_host.rows().clone() }, b);
        let global = |index: usize| columns.global(index / b) as usize * b + index % b;
        Bsr::new(on_host, a.on_pattern(&widened).map_err(|error| error.renumbered(global))?.values)
    }

    /// The whole matrix, on every rank. It must be small.
    pub(crate) fn gathered(&self) -> Result<Bsr<'static, T>> {
        let (a, ranks) = (self.on_host()?, self.pattern.ranks());
        let (rows, b) = (a.pattern.rows(), a.block_size());
        let lengths = ranks.gather(&host::tabulate(rows.len(), |i| rows.range(i).len())?)?;
        let global = |k: usize| (self.pattern.global_index(rows.columns[k] as usize * b) / b) as u32;
        let columns = ranks.gather(&host::tabulate(rows.columns.len(), global)?)?;
        let values = ranks.gather(a.values.as_slice()?)?;
        let offsets = Rows::offsets(lengths.len(), |i| lengths[i])?;
        Bsr::from_arrays(self.pattern.global_shape(), b, &offsets, &columns, &values)?.to(self.device())
    }
}
