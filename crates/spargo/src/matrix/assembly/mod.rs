//! Matrices from the arrays of another program, whose values change while their places stay.

mod mirror;
mod sources;

use std::{fmt, sync::Arc};

pub use self::mirror::Mirror;
pub(crate) use self::sources::Sources;
use super::{
    Bsr, GpuPattern, Layout, Pattern, Rows, in_blocks,
    indices::group_by_key,
    pattern::{checked_indices_from, checked_lines},
};
use crate::{Device, Error, Index, Result, Scalar, Vector, error::require};

/// How a program writes its indices and its blocks. The default is scalars that are counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The side of a block.
    pub block_size: usize,
    /// The order of the values within a block.
    pub block_layout: Layout,
    /// The number of the first row, column and entry: 0, or 1 as in Fortran. Messages about the indices count from it too.
    pub index_base: usize,
}

impl Default for Format {
    fn default() -> Self {
        Self::blocks(1)
    }
}

impl Format {
    /// Blocks that are stored by rows, and counted from 0.
    pub fn blocks(block_size: usize) -> Self {
        Self { block_size, block_layout: Layout::RowMajor, index_base: 0 }
    }

    /// A shape of scalars in blocks, or an error if the format does not suit it.
    pub(crate) fn in_blocks(self, shape: (usize, usize)) -> Result<(usize, usize)> {
        require!(self.index_base <= 1, "the index base must be 0 or 1, not {}", self.index_base);
        in_blocks(shape, self.block_size)
    }

    fn transposes_blocks(self) -> bool {
        self.block_size > 1 && self.block_layout == Layout::ColumnMajor
    }
}

/// A list of blocks in any order, sorted once. It turns each new array of their values into a matrix of one [`Pattern`].
///
/// Repeated blocks add up, in the order in which they come. The indices may be on any device. Those on the assembly's GPU stay there if they are
/// compressed rows of ascending columns, and any others are sorted on the host. Values that are on that GPU never leave it. Clones share everything.
///
/// ```
/// use spargo::{Assembly, Device, Format, Vector};
///
/// let (rows, columns) = (Vector::from(vec![2, 1, 2]), Vector::from(vec![2, 1, 2]));
/// let as_in_fortran = Format { index_base: 1, ..Format::default() };
/// let assembly = Assembly::from_triplets((2, 2), as_in_fortran, &rows, &columns, &Device::cpu())?;
/// let a = assembly.matrix(&vec![3.0, 2.0, 1.0].into())?;
/// assert_eq!(a.values().as_slice()?, [2.0, 4.0]);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Clone)]
pub struct Assembly {
    pattern: Pattern,
    format: Format,
    given_blocks: usize,
    sources: Arc<Sources>,
}

impl Assembly {
    /// For a matrix of `shape` scalars on `device`, in which row `i` of blocks has the block columns from position `offsets[i]` up to `offsets[i + 1]`.
    pub fn from_rows<I: Index>(
        shape: (usize, usize),
        format: Format,
        offsets: &Vector<I>,
        columns: &Vector<I>,
        device: &Device,
    ) -> Result<Self> {
        let Format { block_size, index_base, .. } = format;
        let (shape, blocks) = (format.in_blocks(shape)?, columns.len());
        if let Some(gpu) = device.gpu().filter(|_| offsets.device() == device && columns.device() == device)
            && let Some(rows) = GpuPattern::checked(gpu, shape, index_base, offsets, columns)?
        {
            let pattern = Pattern::from_gpu(rows, shape.1, block_size);
            pattern.cut_tiles()?;
            return Ok(Self::new(pattern, format, blocks, Sources::in_order(blocks)));
        }

        let given = lines_on_host(shape, index_base, offsets, columns, ["row", "column"])?;
        let (rows, sources) = if given.first_unsorted().is_none() {
            (given, Sources::in_order(blocks))
        } else {
            Sources::new(shape, device, |i| given.range(i).map(|k| (given.columns[k], k as u32)))?
        };
        Ok(Self::new(Pattern::on_host(rows, block_size).to(device)?, format, blocks, sources))
    }

    /// The same for compressed columns, in which column `j` of blocks has the block rows from position `offsets[j]` up to `offsets[j + 1]`.
    pub fn from_columns<I: Index>(
        shape: (usize, usize),
        format: Format,
        offsets: &Vector<I>,
        rows: &Vector<I>,
        device: &Device,
    ) -> Result<Self> {
        let (height, width) = format.in_blocks(shape)?;
        let given = lines_on_host((width, height), format.index_base, offsets, rows, ["column", "row"])?;
        Self::from_places((height, width), format, &given.columns, &given.owners()?, device)
    }

    /// The same for a list in which block `k` is in the block row `rows[k]` and the block column `columns[k]`.
    pub fn from_triplets<I: Index>(
        shape: (usize, usize),
        format: Format,
        rows: &Vector<I>,
        columns: &Vector<I>,
        device: &Device,
    ) -> Result<Self> {
        let shape = format.in_blocks(shape)?;
        require!(rows.len() == columns.len(), "there are {} rows for {} columns", rows.len(), columns.len());
        let checked = |indices: &Vector<I>, bound: usize, axis: &str| {
            let indices = indices.view().moved_to(&Device::cpu())?;
            checked_indices_from(format.index_base, indices.as_slice()?, bound, axis)
        };
        let (rows, columns) = (checked(rows, shape.0, "row")?, checked(columns, shape.1, "column")?);
        Self::from_places(shape, format, &rows, &columns, device)
    }

    /// The shape and the places count blocks, from 0.
    fn from_places(
        shape: (usize, usize),
        format: Format,
        rows: &[u32],
        columns: &[u32],
        device: &Device,
    ) -> Result<Self> {
        let by_row = group_by_key(rows)?;
        let (stored, sources) = Sources::new(shape, device, |i| {
            let positions = if i < by_row.len() { by_row.row(i) } else { &[] };
            positions.iter().map(|&k| (columns[k as usize], k))
        })?;
        Ok(Self::new(Pattern::on_host(stored, format.block_size).to(device)?, format, rows.len(), sources))
    }

    pub(crate) fn new(pattern: Pattern, format: Format, given_blocks: usize, sources: Sources) -> Self {
        Self { pattern, format, given_blocks, sources: sources.into() }
    }

    /// That of its matrices.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The number of values that a matrix is given as.
    pub fn given_len(&self) -> usize {
        self.given_blocks * self.format.block_size.pow(2)
    }

    /// The matrix with these values, which may be on any device. It does not wait for a GPU that has them.
    pub fn matrix<T: Scalar>(&self, values: &Vector<T>) -> Result<Bsr<'static, T>> {
        let (needed, device) = (self.given_len(), self.pattern.device());
        require!(values.len() == needed, "the pattern needs {needed} values, not {}", values.len());
        let stored = if self.sources.are_as_stored(self.format) {
            values.to(device)?
        } else {
            self.sources.values(&values.view().moved_to(device)?, self.format)?
        };
        Bsr::new(self.pattern.clone(), stored)
    }

    /// The entries of a matrix of this pattern, in the order of the given values and on the assembly's device. Each repeat of a block gets the whole of it.
    pub fn in_given_order<T: Scalar>(&self, a: &Bsr<T>) -> Result<Vector<'static, T>> {
        if *a.pattern() != self.pattern {
            return Err(Error::PatternChanged { entry: None });
        }
        let stored = a.values().view().moved_to(self.pattern.device())?;
        self.sources.reversed(self.given_blocks)?.values(&stored, self.format)
    }
}

/// A caller's compressed lines, checked and counted from 0.
fn lines_on_host<I: Index>(
    shape: (usize, usize),
    index_base: usize,
    offsets: &Vector<I>,
    indices: &Vector<I>,
    names: [&str; 2],
) -> Result<Rows> {
    let (offsets, indices) =
        (offsets.view().moved_to(&Device::cpu())?, indices.view().moved_to(&Device::cpu())?);
    checked_lines(shape, index_base, offsets.as_slice()?, indices.as_slice()?, names)
}

impl fmt::Debug for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Assembly({} given blocks, {:?})", self.given_blocks, self.pattern)
    }
}
