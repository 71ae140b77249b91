//! The same entries in other positions. Unless a function says otherwise, the work is on the host, and so is the result.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Bsr, MAX_BLOCK_SIZE, Pattern, build, symmetry::Symmetry};
use crate::{Device, Error, Result, Scalar, Vector};

/// The block size at which to solve with a matrix that comes in blocks of `declared`: that, or its largest supported divisor.
pub fn supported_block_size(declared: usize) -> usize {
    (1..=MAX_BLOCK_SIZE.min(declared)).rfind(|&size| declared.is_multiple_of(size)).unwrap_or(1)
}

impl<T: Scalar> Bsr<'_, T> {
    /// The matrix itself if it is on the host, and otherwise a copy there.
    pub(crate) fn on_host(&self) -> Result<Bsr<'_, T>> {
        if self.device().gpu().is_some() { self.to(&Device::cpu()) } else { Ok(self.view()) }
    }

    /// The same matrix in blocks of another size.
    pub(crate) fn regrouped(&self, block_size: usize) -> Result<Bsr<'static, T>> {
        let a = self.on_host()?;
        a.as_csr().map_or_else(|| a.to_csr(), Ok)?.to_bsr(block_size)
    }

    /// The same matrix in blocks of this size, on its own device. Scalars that are on a GPU are grouped there.
    pub(crate) fn in_blocks(&self, block_size: usize) -> Result<Bsr<'_, T>> {
        if block_size == self.block_size() { Ok(self.view()) } else { self.with_block_size(block_size) }
    }

    /// A copy in blocks of another size, on the same device. Blocks are filled up with zeros.
    pub fn with_block_size(&self, block_size: usize) -> Result<Bsr<'static, T>> {
        if let Some(halo) = self.pattern.halo() {
            return self.regrouped_with_halo(halo, block_size);
        }
        super::in_blocks(self.shape(), block_size)?;
        match self.device().gpu() {
            Some(gpu) if self.block_size() == 1 => super::algebra::group_on_gpu(gpu, self, block_size),
            Some(_) => self.regrouped(block_size)?.to(self.device()),
            None => self.regrouped(block_size),
        }
    }

    /// The same matrix with this very pattern, on the pattern's device. It is there already or on the host.
    pub(crate) fn conformed_to(&self, pattern: &Pattern) -> Result<Bsr<'_, T>> {
        if self.device().gpu().is_some() {
            self.device().expect(pattern.device(), "the matrix")?;
        }
        let values =
            if self.pattern == *pattern { self.values.view() } else { self.on_pattern(pattern)?.values };
        Bsr::new(pattern.clone(), values.moved_to(pattern.device())?)
    }

    /// The same matrix on another pattern, with zeros for the entries that it lacks.
    /// [`Error::PatternChanged`] means that the shapes differ, or that a nonzero entry has no position there.
    pub(crate) fn on_pattern(&self, pattern: &Pattern) -> Result<Bsr<'static, T>> {
        if let Some(halo) = pattern.halo() {
            return self.on_pattern_with_halo(pattern, halo);
        } else if self.shape() != pattern.shape() {
            return Err(Error::PatternChanged { entry: None });
        }
        let a = self.regrouped(pattern.block_size())?;
        let (given, values, wanted) = (a.pattern.rows(), a.values.as_slice()?, pattern.fetched()?.rows());
        let (area, first_misfit) = (pattern.block_size().pow(2), AtomicUsize::new(usize::MAX));
        let spread = build(
            (wanted.len(), wanted.width),
            pattern.block_size(),
            |i| wanted.range(i).len(),
            |i, columns, blocks| {
                columns.copy_from_slice(wanted.row(i));
                for k in given.range(i) {
                    let block = &values[k * area..][..area];
                    match super::find(columns, given.columns[k]) {
                        Some(position) => blocks[position * area..][..area].copy_from_slice(block),
                        None => {
                            if let Some(within) = block.iter().position(|&value| value != T::default()) {
                                first_misfit.fetch_min(k * area + within, Relaxed);
                            }
                        }
                    }
                }
            },
        )?;
        match first_misfit.into_inner() {
            usize::MAX => Bsr::new(pattern.to(&Device::cpu())?, spread.values),
            position => Err(Error::PatternChanged { entry: Some(a.pattern.place(position)) }),
        }
    }

    /// Whether one side of the diagonal has nothing but zeros, and the other has more.
    pub fn is_triangular(&self) -> Result<bool> {
        let a = self.on_host()?;
        let has = |side: fn(&usize, &usize) -> bool| {
            a.entries().map(|mut entries| entries.any(|(i, j, value)| side(&i, &j) && value != T::default()))
        };
        Ok(has(usize::lt)? != has(usize::gt)?)
    }

    /// `A + Aᴴ` with the diagonal of `A`, on the host: the Hermitian matrix of which a triangular `A` is one half.
    pub fn mirrored(&self) -> Result<Bsr<'static, T>> {
        self.mirrored_as(Symmetry::Hermitian)
    }

    /// The same for either symmetry.
    pub fn mirrored_as(&self, symmetry: Symmetry) -> Result<Bsr<'static, T>> {
        let a = self.on_host()?;
        let mut whole = a.to_coo()?;
        for (i, j, value) in a.entries()?.filter(|(i, j, _)| i != j) {
            whole.push(j, i, symmetry.mirror(value))?;
        }
        whole.into_csr()?.to_bsr(self.block_size())
    }

    /// The same matrix, with a zero block wherever its diagonal has none.
    pub(crate) fn with_diagonal(&self) -> Result<Bsr<'_, T>> {
        let (a, rows) = (self.on_host()?, self.pattern.rows());
        if (0..rows.len()).all(|i| super::find(rows.row(i), i as u32).is_some()) {
            return Ok(a);
        }
        let mut entries = a.to_coo()?;
        (0..a.shape().0).try_for_each(|i| entries.push(i, i, T::default()))?;
        entries.into_csr()?.to_bsr(a.block_size())
    }

    /// The same pattern with `change(row, column, value)` for each value.
    pub(crate) fn mapped(&self, change: impl Fn(usize, usize, T) -> T) -> Result<Bsr<'static, T>> {
        let a = self.on_host()?;
        let mut values = crate::device::host::room(a.nnz())?;
        values.extend(a.entries()?.map(|(i, j, value)| change(i, j, value)));
        Bsr::new(a.pattern.clone(), Vector::from(values))
    }
}
