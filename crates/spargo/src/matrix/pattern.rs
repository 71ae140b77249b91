use std::{fmt, ops::Range, sync::Arc};

use once_cell::sync::OnceCell;

use super::{
    GpuPattern,
    halo::{Halo, Reach, Subdomain},
    indices::{gather, group_by_key, prefix_sums},
};
use crate::{
    Device, Index, Result, Vector,
    device::{host, parallel, threads::SharedSlice},
    error::require,
};

/// The most rows or columns that a sparse matrix can have.
pub const MAX_DIMENSION: usize = i32::MAX as usize;

/// The most entries that a sparse matrix can have, counting a block as one.
pub const MAX_ENTRIES: usize = u32::MAX as usize - (1 << 16);

/// The largest side of a block.
pub const MAX_BLOCK_SIZE: usize = 8;

/// Where a sparse matrix's square blocks are: for each row of blocks, its columns in ascending order.
///
/// Clones share their arrays. A pattern that was made on a GPU comes to the host only when work there needs it.
#[derive(Clone)]
pub struct Pattern {
    /// The rows and the columns of blocks, and the blocks that are stored.
    counts: [usize; 3],
    block_size: usize,
    device: Device,
    host: Arc<OnceCell<Arc<Rows>>>,
    gpu: Option<Arc<GpuPattern>>,
    /// One rank's rows of a distributed matrix have one. No pattern that a caller gets does.
    halo: Option<Arc<Halo>>,
}

/// Compressed rows of columns below `width`. In a [`Pattern`] each row's columns strictly ascend, and kernels rely on that for safety.
#[derive(Clone, PartialEq)]
pub(crate) struct Rows {
    pub width: usize,
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
}

impl Rows {
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[u32] {
        &self.columns[self.range(row)]
    }

    /// A row for each of these columns.
    pub fn singles(columns: Vec<u32>) -> Result<Self> {
        let width = columns.iter().max().map_or(0, |&last| last as usize + 1);
        Ok(Self { width, offsets: host::tabulate(columns.len() + 1, |k| k as u32)?, columns })
    }

    /// The length of the longest row.
    pub fn longest(&self) -> usize {
        self.offsets.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0) as usize
    }

    /// The first row whose columns do not strictly ascend, for rows that are still being made.
    pub fn first_unsorted(&self) -> Option<usize> {
        parallel::find_first(self.len(), 1, |i| !self.row(i).is_sorted_by(|a, b| a < b))
    }

    /// The position of an entry.
    #[inline]
    pub fn find(&self, row: usize, column: usize) -> Option<usize> {
        let is_full = self.range(row).len() == self.width && column < self.width;
        let within = if is_full { column } else { find(self.row(row), column as u32)? };
        Some(self.offsets[row] as usize + within)
    }

    /// The row of the entry at a position.
    pub fn row_of(&self, position: usize) -> usize {
        self.offsets.partition_point(|&offset| offset as usize <= position) - 1
    }

    /// The row of each entry.
    pub fn owners(&self) -> Result<Vec<u32>> {
        Ok(Self::build(
            self.len(),
            self.len(),
            |row| self.range(row).len(),
            |row, owners| owners.fill(row as u32),
        )?
        .columns)
    }

    /// The rows of the transpose, and for each of its entries the position that it has here.
    pub fn transposed(&self) -> Result<(Self, Vec<u32>)> {
        let Self { mut offsets, columns: positions, .. } = group_by_key(&self.columns)?;
        offsets.resize(self.width + 1, positions.len() as u32);
        Ok((Self { width: self.len(), offsets, columns: gather(&self.owners()?, &positions)? }, positions))
    }

    /// Builds rows of the given lengths in parallel.
    pub fn build(
        len: usize,
        width: usize,
        length: impl Fn(usize) -> usize + Sync,
        fill: impl Fn(usize, &mut [u32]) + Sync,
    ) -> Result<Self> {
        let mut rows = Self::with_lengths(len, width, length)?;
        let columns = SharedSlice::new(&mut rows.columns);
        parallel::for_each(len, 1, |row| {
            // SAFETY: the rows' ranges are disjoint.
            fill(row, unsafe { columns.part(rows.offsets[row] as usize..rows.offsets[row + 1] as usize) });
        });
        Ok(rows)
    }

    /// Rows of the given lengths, with their columns still to be written.
    pub fn with_lengths(len: usize, width: usize, length: impl Fn(usize) -> usize + Sync) -> Result<Self> {
        let offsets = Self::offsets(len, length)?;
        Ok(Self { width, columns: host::zeros_in_parallel(offsets[len] as usize)?, offsets })
    }

    /// Where rows of the given lengths start, and where the last one ends.
    pub fn offsets(len: usize, length: impl Fn(usize) -> usize + Sync) -> Result<Vec<u32>> {
        let (offsets, total) = prefix_sums(len, |i| length(i) as u32)?;
        check_entry_count(total as usize).map(|()| offsets)
    }
}

/// Where `key` is in a strictly ascending slice.
#[inline]
pub(crate) fn find(sorted: &[u32], key: u32) -> Option<usize> {
    /// Up to about this length, a scan beats a binary search.
    const SHORT: usize = 16;
    if sorted.len() <= SHORT {
        sorted.iter().position(|&k| k == key)
    } else {
        sorted.binary_search(&key).ok()
    }
}

pub(crate) fn check_dimensions(rows: usize, columns: usize) -> Result<()> {
    require!(
        rows.max(columns) <= MAX_DIMENSION,
        "{rows} × {columns} is past the limit of {MAX_DIMENSION} rows or columns"
    );
    Ok(())
}

pub(crate) fn check_entry_count(entries: usize) -> Result<()> {
    require!(entries <= MAX_ENTRIES, "{entries} entries are past the limit of {MAX_ENTRIES}");
    Ok(())
}

/// The shape in blocks.
pub(crate) fn in_blocks((rows, columns): (usize, usize), block_size: usize) -> Result<(usize, usize)> {
    check_dimensions(rows, columns)?;
    let supported = (1..=MAX_BLOCK_SIZE).contains(&block_size);
    require!(supported, "the block size must be from 1 to {MAX_BLOCK_SIZE}, not {block_size}");
    let divides = rows % block_size == 0 && columns % block_size == 0;
    require!(divides, "the block size {block_size} does not divide the matrix's size, {rows} × {columns}");
    Ok((rows / block_size, columns / block_size))
}

/// A caller's indices, checked to be below `bound`.
pub(crate) fn checked_indices<I: Index>(indices: &[I], bound: usize, axis: &str) -> Result<Vec<u32>> {
    checked_indices_from(0, indices, bound, axis)
}

/// The same for a caller who counts from `base`. The result counts from 0.
pub(super) fn checked_indices_from<I: Index>(
    base: usize,
    indices: &[I],
    bound: usize,
    axis: &str,
) -> Result<Vec<u32>> {
    check_entry_count(indices.len())?;
    let from_zero = |index: &I| index.to_usize().wrapping_sub(base);
    let outside = parallel::find_first(indices.len(), 1 << 16, |k| from_zero(&indices[k]) >= bound);
    let k = outside.unwrap_or_default();
    require!(
        outside.is_none(),
        "entry {} has the {axis} index {}, but there are {bound} {axis}s{}",
        k + base,
        indices[k],
        numbered_from(base)
    );
    host::tabulate(indices.len(), |k| from_zero(&indices[k]) as u32)
}

/// The end of a message about an index, which names a base other than the usual one.
pub(crate) fn numbered_from(base: usize) -> String {
    if base == 0 { String::new() } else { format!(", numbered from {base}") }
}

/// A caller's compressed rows, checked in all but the order of their columns.
pub(super) fn checked_rows<I: Index>(shape: (usize, usize), offsets: &[I], columns: &[I]) -> Result<Rows> {
    checked_lines(shape, 0, offsets, columns, ["row", "column"])
}

/// The same for a caller who counts from `base`, and with other words for the two axes.
pub(crate) fn checked_lines<I: Index>(
    (len, width): (usize, usize),
    base: usize,
    offsets: &[I],
    columns: &[I],
    [line, across]: [&str; 2],
) -> Result<Rows> {
    let offsets = checked_offsets(len, base, offsets, columns.len(), (line, base))?;
    Ok(Rows { width, columns: checked_indices_from(base, columns, width, across)?, offsets })
}

/// A caller's offsets of `len` lines, which start at `base` and span so many entries. A message counts the lines from `first_line`.
pub(crate) fn checked_offsets<I: Index>(
    len: usize,
    base: usize,
    offsets: &[I],
    entries: usize,
    (line, first_line): (&str, usize),
) -> Result<Vec<u32>> {
    require!(offsets.len() == len + 1, "{len} {line}s need {} offsets, not {}", len + 1, offsets.len());
    let (first, last) = (offsets[0], offsets[len]);
    let spans = first.to_usize() == base && last.to_usize() == base + entries;
    let beyond = if base == 0 { String::new() } else { format!(" plus {base}") };
    require!(
        spans,
        "the offsets run from {first} to {last}, but must run from {base} to the {entries} entries{beyond}"
    );
    let falling = offsets.windows(2).position(|pair| pair[0].to_usize() > pair[1].to_usize());
    require!(
        falling.is_none(),
        "the offsets fall, or are negative, at {line} {}",
        first_line + falling.unwrap_or_default()
    );
    check_entry_count(entries)?;
    host::tabulate(len + 1, |i| (offsets[i].to_usize() - base) as u32)
}

impl Pattern {
    /// The pattern of a matrix of `shape` scalars, in blocks of `block_size` × `block_size`.
    ///
    /// Row `i` of blocks has the block columns `columns[offsets[i]..offsets[i + 1]]`, which must ascend.
    /// [`Bsr::from_arrays`](super::Bsr::from_arrays) takes them in any order.
    pub fn new<I: Index>(
        shape: (usize, usize),
        block_size: usize,
        offsets: &[I],
        columns: &[I],
    ) -> Result<Self> {
        let rows = checked_rows(in_blocks(shape, block_size)?, offsets, columns)?;
        let unsorted = rows.first_unsorted();
        let row = unsorted.unwrap_or_default();
        require!(
            unsorted.is_none(),
            "the columns of row {row} are unsorted or repeated; `from_arrays` accepts that"
        );
        Ok(Self::on_host(rows, block_size))
    }

    /// The same for arrays on any device. On a GPU they are checked and copied there, and the pattern stays there.
    pub fn from_vectors<I: Index>(
        shape: (usize, usize),
        block_size: usize,
        offsets: &Vector<I>,
        columns: &Vector<I>,
    ) -> Result<Self> {
        columns.device().expect(offsets.device(), "the array of columns")?;
        let Some(gpu) = offsets.device().gpu() else {
            return Self::new(shape, block_size, offsets.as_slice()?, columns.as_slice()?);
        };
        let in_blocks = in_blocks(shape, block_size)?;
        match GpuPattern::checked(gpu, in_blocks, 0, offsets, columns)? {
            Some(rows) => Self::from_gpu(rows, in_blocks.1, block_size).with_tiles(),
            // The host words the error.
            None => Self::new(shape, block_size, &offsets.to_vec()?, &columns.to_vec()?)?.to(&gpu.into()),
        }
    }

    /// Whether these are its offsets and its columns. Comparing them takes less time than making a new pattern of them.
    /// They are on the host, or on the pattern's own GPU.
    pub fn has_arrays<I: Index>(&self, offsets: &Vector<I>, columns: &Vector<I>) -> Result<bool> {
        const GRAIN: usize = 1 << 16;
        columns.device().expect(offsets.device(), "the array of columns")?;
        if [offsets.len(), columns.len()] != [self.block_rows() + 1, self.blocks()] {
            return Ok(false);
        } else if let Some(own) = self.on_gpu().filter(|_| *offsets.device() == self.device) {
            return own.equals(offsets, columns);
        }
        let are_equal = |own: &[u32], given: &[I]| {
            let differs = |piece: Range<usize>| {
                let pairs = own[piece.clone()].iter().zip(&given[piece]);
                // With no early exit, the loop is compiled to vector instructions.
                pairs.fold(false, |differs, (&own, given)| differs | (own as usize != given.to_usize()))
            };
            !parallel::map_pieces(own.len(), GRAIN, differs).contains(&true)
        };
        let own = self.fetched()?.rows();
        Ok(are_equal(&own.offsets, offsets.as_slice()?) && are_equal(&own.columns, columns.as_slice()?))
    }

    pub(crate) fn on_host(rows: Rows, block_size: usize) -> Self {
        let counts = [rows.len(), rows.width, rows.columns.len()];
        let host = Arc::new(OnceCell::with_value(Arc::new(rows)));
        Self { counts, block_size, device: Device::cpu(), host, gpu: None, halo: None }
    }

    /// A pattern of `width` block columns that exists only on a GPU.
    pub(crate) fn from_gpu(rows: GpuPattern, width: usize, block_size: usize) -> Self {
        let (counts, device) = ([rows.rows(), width, rows.columns.len()], rows.gpu.into());
        Self { counts, block_size, device, host: Arc::default(), gpu: Some(Arc::new(rows)), halo: None }
    }

    pub(crate) fn halo(&self) -> Option<&Arc<Halo>> {
        self.halo.as_ref()
    }

    #[must_use]
    pub(crate) fn with_halo(self, halo: Option<Arc<Halo>>) -> Self {
        Self { halo, ..self }
    }

    /// Cuts the tiles of a product with a vector now, so that no product has to wait.
    pub(crate) fn cut_tiles(&self) -> Result<()> {
        self.on_gpu().map_or(Ok(()), |rows| rows.tiles(self.block_size).map(drop))
    }

    fn with_tiles(self) -> Result<Self> {
        self.cut_tiles().map(|()| self)
    }

    /// The pattern with an entry for each block.
    pub(crate) fn of_blocks(&self) -> Result<Self> {
        let gpu = self.on_gpu().map(|rows| rows.without_tiles().map(Arc::new)).transpose()?;
        Ok(Self { block_size: 1, gpu, ..self.clone() })
    }

    /// The same pattern on `device`.
    pub fn to(&self, device: &Device) -> Result<Self> {
        if *device == self.device {
            return Ok(self.clone());
        }
        let rows = self.fetched()?.rows();
        let gpu = device.gpu().map(|gpu| GpuPattern::upload(rows, gpu).map(Arc::new)).transpose()?;
        Self { device: device.clone(), gpu, ..self.clone() }.with_tiles()
    }

    /// Makes sure that the host has the arrays. Work on the host starts with this, so that a failed copy is an error.
    pub(crate) fn fetched(&self) -> Result<&Self> {
        if self.host.get().is_none() {
            // This is outside the cell's lock, since a thread that waits for a parallel copy may take other work on this pattern.
            let [offsets, columns] = self.arrays().map(Vector::into_vec);
            let rows = Rows { width: self.block_columns(), offsets: offsets?, columns: columns? };
            self.host.get_or_init(|| rows.into());
        }
        Ok(self)
    }

    /// The arrays on a GPU, if the pattern is on one.
    pub(crate) fn on_gpu(&self) -> Option<&GpuPattern> {
        self.gpu.as_deref()
    }

    /// Where the pattern is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The rows and columns of scalars.
    pub fn shape(&self) -> (usize, usize) {
        (self.block_rows() * self.block_size, self.block_columns() * self.block_size)
    }

    /// The side of a block.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The number of rows of blocks.
    pub fn block_rows(&self) -> usize {
        self.counts[0]
    }

    pub(crate) fn block_columns(&self) -> usize {
        self.counts[1]
    }

    /// The number of stored blocks.
    pub(crate) fn blocks(&self) -> usize {
        self.counts[2]
    }

    /// The number of blocks in the longest row.
    pub(crate) fn longest_row(&self) -> usize {
        self.on_gpu().map_or_else(|| self.rows().longest(), |rows| rows.longest_row)
    }

    /// The number of stored scalars, the zeros within blocks included.
    pub fn nnz(&self) -> usize {
        self.blocks() * self.block_size.pow(2)
    }

    /// The block column of each stored block, row after row.
    ///
    /// # Panics
    /// If the pattern was made on a GPU, and its first copy to the host fails. [`to`](Self::to) the CPU returns that as an error.
    /// The same holds for [`row_ranges`](Self::row_ranges) and [`is_symmetric`](Self::is_symmetric).
    pub fn columns(&self) -> &[u32] {
        &self.rows().columns
    }

    /// For each row of blocks, where its blocks are in [`columns`](Self::columns).
    pub fn row_ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + DoubleEndedIterator {
        (0..self.block_rows()).map(|row| self.rows().range(row))
    }

    /// Whether there is a block at `(j, i)` for each one at `(i, j)`.
    pub fn is_symmetric(&self) -> bool {
        let rows = self.rows();
        let mirrored = |i| rows.row(i).iter().all(|&j| rows.find(j as usize, i).is_some());
        rows.len() == rows.width && parallel::all(rows.len(), 1, mirrored)
    }

    /// [`is_symmetric`](Self::is_symmetric) for a square pattern, found on its own device. With a halo, it is collective.
    pub(crate) fn is_symmetric_on_device(&self) -> Result<bool> {
        let square = Subdomain::new(self, Reach::Ghosts)?.pattern;
        self.ranks().all(square.on_gpu().map_or_else(|| Ok(square.is_symmetric()), GpuPattern::is_symmetric)?)
    }

    /// Whether the blocks are larger than 1 × 1, and all on the diagonal.
    pub(crate) fn is_block_diagonal(&self) -> bool {
        self.block_size > 1
            && (0..self.block_rows()).all(|i| self.rows().row(i).iter().all(|&j| j as usize == i))
    }

    /// The arrays on the host. See [`fetched`](Self::fetched).
    #[inline]
    pub(crate) fn rows(&self) -> &Rows {
        self.shared_rows()
    }

    #[inline]
    fn shared_rows(&self) -> &Arc<Rows> {
        self.host
            .get()
            .unwrap_or_else(|| self.fetched().expect("the pattern must come to the host").shared_rows())
    }

    pub(super) fn into_rows(self) -> Rows {
        let rows = self.shared_rows().clone();
        drop(self);
        Arc::unwrap_or_clone(rows)
    }

    /// The places of the scalars.
    pub(crate) fn scalar_rows(&self) -> Result<Arc<Rows>> {
        let (blocks, b, (len, width)) = (self.fetched()?.shared_rows(), self.block_size, self.shape());
        if b == 1 {
            return Ok(blocks.clone());
        }
        let mut rows = Rows::with_lengths(len, width, |i| blocks.range(i / b).len() * b)?;
        let columns =
            (0..len).flat_map(|i| blocks.row(i / b)).flat_map(|&j| j * b as u32..(j + 1) * b as u32);
        columns.enumerate().for_each(|(k, column)| rows.columns[k] = column);
        Ok(Arc::new(rows))
    }

    /// The offsets of the rows of blocks, and the columns, on the pattern's device.
    pub fn arrays(&self) -> [Vector<'_, u32>; 2] {
        match &self.gpu {
            Some(gpu) => [gpu.offsets.view(), gpu.columns.view()],
            None => [self.rows().offsets[..].into(), self.rows().columns[..].into()],
        }
    }

    /// The row and the column of each scalar at these positions in a matrix's values.
    pub(crate) fn places(&self, positions: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let (rows, b) = (self.rows(), self.block_size);
        let mut row = rows.row_of(positions.start / (b * b));
        positions.map(move |position| {
            let (block, within) = (position / (b * b), position % (b * b));
            while rows.offsets[row + 1] as usize <= block {
                row += 1;
            }
            (row * b + within / b, rows.columns[block] as usize * b + within % b)
        })
    }

    /// Calls `visit` with the column and the position of each scalar in a row of scalars, from left to right.
    #[inline(always)]
    pub(crate) fn for_each_in_row(&self, i: usize, mut visit: impl FnMut(usize, usize)) {
        let (rows, b) = (self.rows(), self.block_size);
        if b == 1 {
            return rows
                .row(i)
                .iter()
                .zip(rows.range(i))
                .for_each(|(&j, position)| visit(j as usize, position));
        }
        for block in rows.range(i / b) {
            (0..b).for_each(|c| visit(rows.columns[block] as usize * b + c, (block * b + i % b) * b + c));
        }
    }

    /// Where a scalar is among a matrix's values, if it is stored.
    #[inline]
    pub(crate) fn position_of(&self, i: usize, j: usize) -> Option<usize> {
        let b = self.block_size;
        self.rows().find(i / b, j / b).map(|block| (block * b + i % b) * b + j % b)
    }

    pub(crate) fn place(&self, position: usize) -> (usize, usize) {
        self.places(position..position + 1).next().expect("the range has one position")
    }
}

/// Patterns are equal when they have the same blocks, wherever they are.
impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        let [own_columns, other_columns] =
            [self, other].map(|pattern| pattern.halo().map(|halo| &halo.columns));
        if (self.counts, self.block_size, own_columns) != (other.counts, other.block_size, other_columns) {
            return false;
        }
        // A device that has failed makes them unequal here, and reports its fault in the next call.
        Arc::ptr_eq(&self.host, &other.host)
            || match (self.on_gpu(), other.on_gpu()) {
                (Some(own), Some(others)) if self.device == other.device => {
                    own.equals(&others.offsets, &others.columns).unwrap_or(false)
                }
                _ => self.fetched().and(other.fetched()).is_ok() && self.rows() == other.rows(),
            }
    }
}

impl Eq for Pattern {}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ((rows, columns), b, blocks) = (self.shape(), self.block_size, self.blocks());
        write!(f, "Pattern({rows} × {columns}, {blocks} blocks of {b} × {b}, on {})", self.device)
    }
}
