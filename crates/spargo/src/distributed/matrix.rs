use std::{fmt, ops::Range};

use rayon::prelude::*;

use super::Ranks;
use crate::{
    Assembly, Bsr, Device, Format, Index, Pattern, Result, Scalar, Vector,
    error::require,
    matrix::{
        Sources, check_dimensions, checked_offsets,
        halo::{Halo, Numbering, OverlappedProduct},
        indices::NONE,
        numbered_from,
    },
};

/// One rank's consecutive rows of a square sparse matrix, in blocks. Rank 0 has the first rows, and a rank may have none.
///
/// The limits of a [`Bsr`] hold for each rank's rows, and for the columns in which they have entries. The whole matrix has no limit.
pub struct Matrix<T> {
    /// With one rank, this is an ordinary matrix.
    pub(super) rows: Bsr<'static, T>,
    pub(super) ranks: Ranks,
    assembly: Assembly,
}

impl<T: Scalar> Matrix<T> {
    /// Copies this rank's compressed rows of blocks. `offsets` starts at 0, and `columns` count the blocks of the whole matrix.
    /// A row's blocks may come in any order, and repeated ones add up. The matrix is on the device of the values.
    pub fn new<I: Index>(
        ranks: &Ranks,
        block_size: usize,
        offsets: &[I],
        columns: &[I],
        values: &Vector<T>,
    ) -> Result<Self> {
        Self::with_format(ranks, Format::blocks(block_size), offsets, columns, values)
    }

    /// The same for arrays in any format. Each rank's `offsets` start at the base of its indices.
    pub fn with_format<I: Index>(
        ranks: &Ranks,
        format: Format,
        offsets: &[I],
        columns: &[I],
        values: &Vector<T>,
    ) -> Result<Self> {
        let Format { block_size, index_base: base, .. } = format;
        ranks.together(|| {
            ranks.expect_same("the call", "a new matrix")?;
            ranks.expect_same("the type of the values", T::NAME)?;
            ranks.expect_same("the block size", block_size)?;
            require!(!offsets.is_empty(), "there are no offsets; a rank without rows has the one offset 0");
            let len = offsets.len() - 1;
            format.in_blocks((len.saturating_mul(block_size), 0))?;
            let numbering = Numbering::new(ranks, len)?;
            let offsets = checked_offsets(
                len,
                base,
                offsets,
                columns.len(),
                ("row", numbering.first() as usize + base),
            )?;
            let numbering = with_ghosts(numbering, base, &offsets, columns)?;
            check_dimensions(0, numbering.len() * block_size)?;

            // Across ranks, each row stores its diagonal block, so that a shifted factor has the same pattern.
            let blocks = |i: usize| {
                let positions = offsets[i]..offsets[i + 1];
                let local = |k: u32| {
                    numbering
                        .local((columns[k as usize].to_usize() - base) as u64)
                        .expect("each column has a number")
                };
                let lacks_diagonal = !ranks.is_alone() && positions.clone().all(|k| local(k) as usize != i);
                positions.map(move |k| (local(k), k)).chain(lacks_diagonal.then_some((i as u32, NONE)))
            };
            let (rows, sources) = Sources::new((len, numbering.len()), values.device(), blocks)?;
            let halo = (!ranks.is_alone()).then(|| Halo::new(numbering));
            let pattern = Pattern::on_host(rows, block_size).with_halo(halo).to(values.device())?;
            Self::assembled(ranks, Assembly::new(pattern, format, columns.len(), sources), values)
        })
    }

    /// The matrix with other values, which come in the order of the first ones. The two share their pattern and their plan of messages.
    pub fn with_values(&self, values: &Vector<T>) -> Result<Self> {
        self.ranks.together(|| {
            self.ranks.expect_same("the call", "new values for a matrix")?;
            Self::assembled(&self.ranks, self.assembly.clone(), values)
        })
    }

    fn assembled(ranks: &Ranks, assembly: Assembly, values: &Vector<T>) -> Result<Self> {
        let rows = assembly.matrix(values)?;
        rows.check_finite()?;
        Ok(Self { rows, ranks: ranks.clone(), assembly })
    }

    /// The number of rows of scalars in the whole matrix.
    pub fn order(&self) -> usize {
        self.rows.pattern().global_shape().0
    }

    /// Those of them that this rank has.
    pub fn own_rows(&self) -> Range<usize> {
        let first = self
            .rows
            .pattern()
            .halo()
            .map_or(0, |halo| halo.columns.first() as usize * self.rows.block_size());
        first..first + self.rows.shape().0
    }

    /// The number of other ranks' entries of `x` that this one needs for `A x`.
    pub fn ghosts(&self) -> usize {
        self.rows.shape().1 - self.rows.shape().0
    }

    /// Where this rank's rows are.
    pub fn device(&self) -> &Device {
        self.rows.device()
    }

    /// This rank's entries of `A x`, from its entries of `x`. The local work is done while the other ranks' entries travel.
    pub fn apply(&self, x: &Vector<T>) -> Result<Vector<'static, T>> {
        self.ranks.together(|| {
            self.ranks.expect_same("the call", "a product")?;
            x.expect(self.rows.shape().0, self.device(), "the vector to multiply")?;
            let (product, mut y) =
                (OverlappedProduct::new(&self.rows)?, Vector::for_overwrite(x.len(), self.device())?);
            self.ranks.agree()?;
            product.apply_into(x, &mut y).map(|()| y)
        })
    }
}

/// Checks the columns, which count from `base`, and gives a ghost to each that another rank owns, in ascending order.
fn with_ghosts<I: Index>(
    mut numbering: Numbering,
    base: usize,
    offsets: &[u32],
    columns: &[I],
) -> Result<Numbering> {
    let globals =
        || columns.par_iter().with_min_len(1 << 16).map(|column| column.to_usize().wrapping_sub(base) as u64);
    let mut ghosts: Vec<u64> = globals().filter(|&global| !numbering.owns(global)).collect();
    ghosts.par_sort_unstable();
    ghosts.dedup();

    let total = numbering.total();
    if ghosts.last().is_some_and(|&last| last >= total) {
        let position = globals().position_first(|global| global >= total).unwrap_or_default();
        let row = numbering.global(offsets.partition_point(|&offset| offset as usize <= position) - 1);
        return Err(crate::Error::Invalid(format!(
            "row {} has the column index {}, but the ranks have {total} rows in all{}, and the matrix must be square",
            row + base as u64,
            columns[position],
            numbered_from(base)
        )));
    }
    ghosts.into_iter().try_for_each(|global| numbering.local_or_new(global).map(drop))?;
    Ok(numbering)
}

impl<T: Scalar> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Matrix(rows {:?} of {}, on {})", self.own_rows(), self.order(), self.device())
    }
}
