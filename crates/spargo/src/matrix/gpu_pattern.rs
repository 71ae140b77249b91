//! A pattern's arrays on a GPU, where they are also checked and compared.

use std::ffi::CStr;

use once_cell::sync::OnceCell;

use super::{
    Rows, check_entry_count,
    cuda::{TILE_ROWS, TILE_VALUES},
};
use crate::{
    Index, Result, Vector,
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, Program},
    },
};

static PROGRAM: Program = Program { name: "pattern", files: &[include_str!("pattern.cu")] };

const THREADS: usize = 256;

/// About so many tiles are cut in one stretch of rows. The last of each is partly empty.
const TILES_PER_STRETCH: usize = 32;

fn defines(index: &'static str) -> [Define; 3] {
    [Define::Type("Index", index), Define::Int("THREADS", THREADS), Define::Int("TILE_ROWS", TILE_ROWS)]
}

fn kernel<I: Index>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines(I::CUDA), name)
}

/// Compressed rows of strictly ascending columns, like [`Rows`].
pub(crate) struct GpuPattern {
    pub gpu: &'static Gpu,
    pub offsets: Indices,
    pub columns: Indices,
    /// In blocks.
    pub longest_row: usize,
    tiles: OnceCell<Indices>,
}

impl GpuPattern {
    /// No row has more than `longest_row` blocks.
    pub fn new(gpu: &'static Gpu, offsets: Indices, columns: Indices, longest_row: usize) -> Self {
        Self { gpu, offsets, columns, longest_row, tiles: OnceCell::new() }
    }

    pub fn upload(rows: &Rows, gpu: &'static Gpu) -> Result<Self> {
        let upload = |array: &[u32]| Vector::from(array).to(&gpu.into());
        Ok(Self::new(gpu, upload(&rows.offsets)?, upload(&rows.columns)?, rows.longest()))
    }

    /// Rows whose lengths are all but the last of `lengths`. The caller writes their columns.
    pub fn with_lengths(gpu: &'static Gpu, lengths: Indices) -> Result<Self> {
        Ok(Self::within(gpu, lengths, usize::MAX)?.expect("no count exceeds the largest number"))
    }

    /// The same, unless they have more than `most_blocks` blocks.
    pub fn within(gpu: &'static Gpu, mut lengths: Indices, most_blocks: usize) -> Result<Option<Self>> {
        let totals = gpu.prefix_sum(&mut lengths)?;
        if totals.sum > most_blocks {
            return Ok(None);
        }
        check_entry_count(totals.sum)?;
        let columns = Indices::for_overwrite(totals.sum, &gpu.into())?;
        Ok(Some(Self::new(gpu, lengths, columns, totals.largest)))
    }

    /// A copy of a caller's arrays, which count from `base`, unless they have a flaw or a row whose columns do not ascend.
    pub fn checked<I: Index>(
        gpu: &'static Gpu,
        (rows, width): (usize, usize),
        base: usize,
        given_offsets: &Vector<I>,
        given_columns: &Vector<I>,
    ) -> Result<Option<Self>> {
        let (device, blocks) = (gpu.into(), given_columns.len());
        check_entry_count(blocks)?;
        if given_offsets.len() != rows + 1 {
            return Ok(None);
        }
        let (offsets, columns) =
            (Indices::for_overwrite(rows + 1, &device)?, Indices::for_overwrite(blocks, &device)?);
        let findings = Indices::zeros(4, &device)?;
        let striding = Grid { blocks: 8 * gpu.multiprocessors, threads: THREADS };
        // SAFETY: each copy is as long as its original, and an offset is used only once it is known to be in range.
        unsafe {
            kernel::<I>(gpu, c"take_offsets")?.launch(
                Grid::one_each(rows + 1, THREADS),
                [given_offsets, given_columns, &base, &rows, &blocks, &offsets, &findings],
            )?;
            kernel::<I>(gpu, c"take_columns")?
                .launch(striding, [given_columns, &base, &blocks, &width, &columns, &findings])?;
        }
        let [is_flawed, longest_row, descents, descents_between_rows] = findings.to_vec()?[..] else {
            unreachable!("there are four findings")
        };
        let pattern = Self::new(gpu, offsets, columns, longest_row as usize);
        Ok((is_flawed == 0 && descents == descents_between_rows).then_some(pattern))
    }

    /// A copy that can serve another block size.
    pub fn without_tiles(&self) -> Result<Self> {
        let (offsets, columns) = (self.offsets.to(&self.gpu.into())?, self.columns.to(&self.gpu.into())?);
        Ok(Self { offsets, columns, tiles: OnceCell::new(), ..*self })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether it has these arrays, which are on its GPU and as long as its own.
    pub fn equals<I: Index>(&self, offsets: &Vector<I>, columns: &Vector<I>) -> Result<bool> {
        let (differs, compare) = (self.gpu.flag()?, kernel::<I>(self.gpu, c"compare")?);
        for (own, others) in [(&self.offsets, offsets), (&self.columns, columns)] {
            let grid = Grid::one_each(own.len(), THREADS);
            // SAFETY: the two arrays are equally long.
            unsafe { compare.launch(grid, [own, others, &own.len(), &differs.address()]) }?;
        }
        Ok(!differs.was_set()?)
    }

    /// Whether a square pattern has a block at `(j, i)` for each one at `(i, j)`.
    pub fn is_symmetric(&self) -> Result<bool> {
        let (is_found, grid) = (self.gpu.flag()?, Grid::one_each(self.columns.len(), THREADS));
        // SAFETY: each column is also a row.
        unsafe {
            kernel::<u32>(self.gpu, c"find_unmirrored")?
                .launch(grid, [&self.offsets, &self.columns, &(self.rows() as u32), &is_found.address()])
        }?;
        Ok(!is_found.was_set()?)
    }

    /// The first row and the first block of each tile of a product with a vector, and then the end. The first call waits.
    pub fn tiles(&self, block_size: usize) -> Result<&Indices> {
        self.tiles.get_or_try_init(|| {
            let (device, rows, capacity) = (self.gpu.into(), self.rows(), TILE_VALUES / block_size.pow(2));
            let rows_per_tile = (capacity * rows / self.columns.len().max(1)).clamp(1, TILE_ROWS);
            let stretch = TILES_PER_STRETCH * rows_per_tile;
            let stretches = rows.div_ceil(stretch);
            let [rows, stretch, capacity] = [rows, stretch, capacity].map(|count| count as u32);
            // SAFETY: there is a count for each stretch, and the tiles are cut as they were counted.
            let cut = |firsts: &Indices, tiles: Address| unsafe {
                kernel::<u32>(self.gpu, c"cut_tiles")?.launch(
                    Grid::one_each(stretches, THREADS),
                    [&self.offsets, &rows, &stretch, &capacity, firsts, &tiles],
                )
            };
            let mut firsts = Indices::for_overwrite(stretches + 1, &device)?;
            cut(&firsts, Address::NULL)?;
            let tiles = Indices::for_overwrite(2 * (self.gpu.prefix_sum(&mut firsts)?.sum + 1), &device)?;
            cut(&firsts, Address::of(&tiles))?;
            // Another thread may use the tiles on another stream.
            self.gpu.synchronize().map(|()| tiles)
        })
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    let variants = ["int", "u32", "long long", "u64"].map(|index| defines(index).to_vec());
    let kernels = ["take_offsets", "take_columns", "compare", "find_unmirrored", "cut_tiles"];
    crate::device::cuda::compile_for_every_chip(&PROGRAM, &variants, &kernels);
}
