//! Conversions between the kinds of matrix, on the host.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::{Bsr, Coo, Csr, Dense, Layout, Pattern, Rows, pattern};
use crate::{
    Error, Result, Scalar, Vector,
    dense::{Region, View},
    device::{
        host, parallel,
        threads::{SharedSlice, map_ranges},
    },
    error::show,
    scalar::{is_single, modulus},
};

/// Builds rows of the given lengths in parallel. `fill` gets a row's number, its columns and its zeroed values.
pub(crate) fn build<T: Scalar>(
    (len, width): (usize, usize),
    block_size: usize,
    length: impl Fn(usize) -> usize + Sync,
    fill: impl Fn(usize, &mut [u32], &mut [T]) + Sync,
) -> Result<Bsr<'static, T>> {
    let (mut rows, area) = (Rows::with_lengths(len, width, length)?, block_size * block_size);
    let mut values = host::zeros(rows.columns.len() * area)?;
    let (all_columns, all_values) = (SharedSlice::new(&mut rows.columns), SharedSlice::new(&mut values));
    parallel::for_each(len, 1, |row| {
        let (start, end) = (rows.offsets[row] as usize, rows.offsets[row + 1] as usize);
        // SAFETY: the rows' ranges are disjoint.
        unsafe { fill(row, all_columns.part(start..end), all_values.part(start * area..end * area)) };
    });
    Bsr::new(Pattern::on_host(rows, block_size), values)
}

/// Builds rows whose lengths are not known beforehand, in parallel, unless they have more than `most_entries` entries.
///
/// `append` gets its thread's workspace and a row's number. It appends the row's ascending columns, and any values.
pub(crate) fn collect_rows<W, V: Copy + Send + Sync + Zeroable>(
    (len, width): (usize, usize),
    most_entries: usize,
    workspace: impl Fn() -> Result<W> + Sync,
    append: impl Fn(&mut W, usize, &mut Vec<u32>, &mut Vec<V>) -> Result<()> + Sync,
) -> Result<Option<(Rows, Vec<V>)>> {
    let (mut offsets, entries) = (host::zeros::<u32>(len + 1)?, AtomicUsize::new(0));
    let (lengths, limit) = (SharedSlice::new(&mut offsets[1..]), most_entries.min(pattern::MAX_ENTRIES));
    let pieces = map_ranges(len, workspace, |workspace, range| {
        let (mut columns, mut values, earlier) = (Vec::new(), Vec::new(), entries.load(Relaxed));
        for row in range {
            let before = columns.len();
            if earlier + before > limit {
                break;
            }
            append(workspace, row, &mut columns, &mut values)?;
            // SAFETY: the ranges of rows are disjoint.
            unsafe { lengths.write(row, (columns.len() - before) as u32) };
        }
        entries.fetch_add(columns.len(), Relaxed);
        Ok((columns, values))
    })?;
    let entries = entries.into_inner();
    if entries > most_entries {
        return Ok(None);
    }
    pattern::check_entry_count(entries)?;
    (0..len).for_each(|row| offsets[row + 1] += offsets[row]);
    let (columns, values): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
    Ok(Some((Rows { width, offsets, columns: concatenate(columns)? }, concatenate(values)?)))
}

/// The same, with no limit but that of every matrix.
pub(crate) fn collect_all_rows<W, V: Copy + Send + Sync + Zeroable>(
    shape: (usize, usize),
    workspace: impl Fn() -> Result<W> + Sync,
    append: impl Fn(&mut W, usize, &mut Vec<u32>, &mut Vec<V>) -> Result<()> + Sync,
) -> Result<(Rows, Vec<V>)> {
    Ok(collect_rows(shape, usize::MAX, workspace, append)?.expect("no count exceeds the largest number"))
}

fn concatenate<V: Copy + Send + Sync + Zeroable>(pieces: Vec<Vec<V>>) -> Result<Vec<V>> {
    let mut whole = host::zeros(pieces.iter().map(Vec::len).sum())?;
    let mut rest = &mut whole[..];
    let parts = Vec::from_iter(pieces.iter().filter_map(|piece| rest.split_off_mut(..piece.len())));
    parts.into_par_iter().zip(pieces).for_each(|(part, piece)| part.copy_from_slice(&piece));
    Ok(whole)
}

/// Makes a matrix of rows whose columns may be unsorted or repeated.
pub(super) fn sort_and_sum<T: Scalar>(
    rows: Rows,
    block_size: usize,
    values: Vec<T>,
) -> Result<Bsr<'static, T>> {
    if rows.first_unsorted().is_none() {
        return Bsr::new(Pattern::on_host(rows, block_size), values);
    }
    // With its position below the column, a key sorts repeats in the order in which they came.
    let mut keys = host::tabulate(rows.columns.len(), |k| u64::from(rows.columns[k]) << 32 | k as u64)?;
    let shared = SharedSlice::new(&mut keys);
    // SAFETY: the rows' ranges are disjoint.
    parallel::for_each(rows.len(), 1, |i| unsafe { shared.part(rows.range(i)) }.sort_unstable());

    let area = block_size * block_size;
    let distinct = |i| keys[rows.range(i)].chunk_by(|a, b| a >> 32 == b >> 32);
    let block = |key: u64| &values[key as u32 as usize * area..][..area];
    build(
        (rows.len(), rows.width),
        block_size,
        |i| distinct(i).count(),
        |i, columns, sums| {
            for ((repeats, column), sum) in distinct(i).zip(columns).zip(sums.chunks_exact_mut(area)) {
                *column = (repeats[0] >> 32) as u32;
                sum.copy_from_slice(block(repeats[0]));
                for &repeat in &repeats[1..] {
                    sum.iter_mut().zip(block(repeat)).for_each(|(sum, &value)| *sum += value);
                }
            }
        },
    )
}

/// The distinct block columns of the `b` scalar rows from `b * block_row`, in ascending order.
fn merged_columns(rows: &Rows, b: usize, block_row: usize) -> impl Iterator<Item = u32> {
    let mut rest = [&[][..]; pattern::MAX_BLOCK_SIZE];
    (0..b).for_each(|r| rest[r] = rows.row(block_row * b + r));
    std::iter::from_fn(move || {
        let column = rest[..b].iter().filter_map(|row| row.first()).min()? / b as u32;
        for row in &mut rest[..b] {
            *row = &row[row.iter().take_while(|&&j| j < (column + 1) * b as u32).count()..];
        }
        Some(column)
    })
}

impl<T: Scalar> Csr<'_, T> {
    /// Groups the entries into square blocks, and fills each block up with zeros.
    pub fn to_bsr(&self, block_size: usize) -> Result<Bsr<'static, T>> {
        let (shape, b) = (pattern::in_blocks(self.shape(), block_size)?, block_size);
        let (rows, values) = (self.pattern.rows(), self.values.as_slice()?);
        build(
            shape,
            b,
            |i| merged_columns(rows, b, i).count(),
            |i, columns, blocks| {
                columns.iter_mut().zip(merged_columns(rows, b, i)).for_each(|(slot, column)| *slot = column);
                for r in 0..b {
                    let mut block = 0;
                    for k in rows.range(i * b + r) {
                        let j = rows.columns[k] as usize;
                        block += columns[block..]
                            .iter()
                            .take_while(|&&column| (column as usize + 1) * b <= j)
                            .count();
                        blocks[(block * b + r) * b + j - columns[block] as usize * b] = values[k];
                    }
                }
            },
        )
    }

    /// The number of scalars that [`to_bsr`](Self::to_bsr) would store.
    pub fn nnz_in_blocks(&self, block_size: usize) -> Result<usize> {
        let (block_rows, rows) = (pattern::in_blocks(self.shape(), block_size)?.0, self.pattern.rows());
        let blocks: usize =
            (0..block_rows).into_par_iter().map(|i| merged_columns(rows, block_size, i).count()).sum();
        Ok(blocks * block_size * block_size)
    }
}

impl<T: Scalar> Bsr<'_, T> {
    /// Each stored scalar's row, column and value, block after block, for a matrix on the host.
    pub fn entries(&self) -> Result<impl Iterator<Item = (usize, usize, T)>> {
        let (places, values) = (self.pattern.places(0..self.nnz()), self.values.as_slice()?);
        Ok(places.zip(values).map(|((row, column), &value)| (row, column, value)))
    }

    /// The matrix itself, if its blocks are 1 × 1.
    pub(crate) fn as_csr(&self) -> Option<Csr<'_, T>> {
        Csr::new(self.pattern.clone(), self.values.view()).ok()
    }

    /// The same entries, the zeros within blocks included.
    pub fn to_csr(&self) -> Result<Csr<'static, T>> {
        let (rows, blocks, b) = (self.pattern.rows(), self.values.as_slice()?, self.block_size());
        let csr = build(
            self.shape(),
            1,
            |i| rows.range(i / b).len() * b,
            |i, columns, values| {
                let strips = columns.chunks_exact_mut(b).zip(values.chunks_exact_mut(b));
                for (k, (columns, values)) in rows.range(i / b).zip(strips) {
                    columns
                        .iter_mut()
                        .zip(rows.columns[k] * b as u32..)
                        .for_each(|(slot, column)| *slot = column);
                    values.copy_from_slice(&blocks[(k * b + i % b) * b..][..b]);
                }
            },
        );
        csr.map(Csr)
    }

    /// The same entries, the zeros within blocks included.
    pub fn to_coo(&self) -> Result<Coo<T>> {
        let mut coo = Coo::new(self.shape())?;
        self.entries()?.try_for_each(|(row, column, value)| coo.push(row, column, value)).map(|()| coo)
    }

    /// The same matrix with every entry stored.
    pub fn to_dense(&self) -> Result<Dense<'static, T>> {
        let (rows, columns) = self.shape();
        let mut values = host::zeros(rows.saturating_mul(columns))?;
        self.entries()?.for_each(|(i, j, value)| values[i * columns + j] = value);
        Dense::new(self.shape(), Layout::RowMajor, values)
    }

    /// The same matrix in another scalar type, or an error if an entry overflows or loses an imaginary part, or a whole column underflows.
    pub fn cast<U: Scalar>(&self) -> Result<Bsr<'static, U>> {
        Bsr::new(self.pattern.clone(), cast(self.values.as_slice()?, |k| self.pattern.place(k), 0)?)
    }
}

impl<T: Scalar> Dense<'_, T> {
    /// The entries that are not zero.
    pub fn to_csr(&self) -> Result<Csr<'static, T>> {
        let (entry, (rows, columns)) = (&self.entries()?, self.shape());
        pattern::check_dimensions(rows, columns)?;
        let stored = |i| (0..columns).filter(move |&j| entry(i, j) != T::default());
        let csr = build(
            self.shape(),
            1,
            |i| stored(i).count(),
            |i, columns, values| {
                stored(i).enumerate().for_each(|(k, j)| (columns[k], values[k]) = (j as u32, entry(i, j)));
            },
        );
        csr.map(Csr)
    }

    /// All entries, the zeros too, on the same device. Any matrix of this shape then has the same pattern.
    pub fn to_full_csr(&self) -> Result<Csr<'static, T>> {
        let (rows, columns) = self.shape();
        pattern::check_dimensions(rows, columns)?;
        pattern::check_entry_count(rows * columns)?;
        let all = Rows::build(
            rows,
            columns,
            |_| columns,
            |_, row| row.iter_mut().zip(0..).for_each(|(j, next)| *j = next),
        )?;
        let values = Vector::for_overwrite(rows * columns, self.device())?;
        let (given, mut by_rows) =
            (self.view().into(), Dense::new(self.shape(), Layout::RowMajor, values)?.into());
        // SAFETY: `by_rows` is ours.
        unsafe { View::of_mut(&mut by_rows)?.copy_from(View::of(&given)?, Region::All) }?;
        Csr::new(Pattern::on_host(all, 1).to(self.device())?, by_rows.into_values())
    }
}

/// The first nonzero value whose whole column is below the range of `f32`. A single row counts as one column.
fn first_in_lost_column<T: Scalar>(values: &[T], place: impl Fn(usize) -> (usize, usize)) -> Option<usize> {
    let is_lost = |value: T| value != T::default() && modulus(value) < f32::MIN_POSITIVE.into();
    let first = parallel::find_first(values.len(), 1 << 16, |k| is_lost(values[k]))?;
    let is_one_row = (0..values.len()).all(|k| place(k).0 == 0);
    let column = |k: usize| if is_one_row { 0 } else { place(k).1 };
    let is_kept = |k: &usize| values[*k] != T::default() && !is_lost(values[*k]);
    let kept_columns = HashSet::<usize>::from_iter((0..values.len()).filter(is_kept).map(column));
    (first..values.len()).find(|&k| is_lost(values[k]) && !kept_columns.contains(&column(k)))
}

/// Rounds values to another type. `place` gives a value's row and column, which an error counts from `base`.
pub(crate) fn cast<T: Scalar, U: Scalar>(
    values: &[T],
    place: impl Fn(usize) -> (usize, usize),
    base: usize,
) -> Result<Vec<U>> {
    let fits = |value: T| {
        let overflows = value.is_finite() && !U::narrow(value.widen()).is_finite();
        !overflows && (U::IS_COMPLEX || value.widen().im == 0.0)
    };
    let misfit = parallel::find_first(values.len(), 1 << 16, |k| !fits(values[k]));
    let narrows = is_single::<U>() && !is_single::<T>();
    if let Some(k) = misfit.or_else(|| narrows.then(|| first_in_lost_column(values, &place))?) {
        let (row, column) = (place(k).0 + base, place(k).1 + base);
        return Err(Error::Invalid(format!(
            "{} in row {row}, column {column} does not fit {}",
            show(values[k].widen()),
            U::NAME
        )));
    }
    host::tabulate(values.len(), |k| U::narrow(values[k].widen()))
}
