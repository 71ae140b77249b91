//! The two phases of a sparse product on a GPU. The callers have checked the operands' shapes and devices.

use bytemuck::{Pod, Zeroable};

use super::cuda::{ROWS_HEADER, RowsArgument};
use crate::{
    Bsr, Result, Scalar, Vector,
    device::{
        Indices,
        cuda::{Address, Define, Grid, Program, WARP},
    },
    matrix::GpuPattern,
};

static SYMBOLIC: Program =
    Program { name: "product-symbolic", files: &[ROWS_HEADER, include_str!("symbolic.cu")] };

static NUMERIC: Program =
    Program { name: "product-numeric", files: &[ROWS_HEADER, include_str!("numeric.cu")] };

/// The most threads of a block. It has fewer where they need much shared memory.
const THREADS: usize = 256;

/// What a block takes at most.
const SHARED_BYTES: usize = 24 << 10;

/// The columns that the smallest and the largest hash table hold.
const LEAST_CAPACITY: usize = 16;
const MOST_CAPACITY: usize = 1024;

/// A table has a lane for so many of its columns.
const COLUMNS_PER_LANE: usize = 8;

const SYMBOLIC_DEFINES: [Define; 1] = [Define::Int("THREADS", THREADS)];

fn numeric_defines<T: Scalar>(block_size: usize) -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Int("B", block_size), Define::Int("THREADS", THREADS)]
}

/// `Tier` in symbolic.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct TierArgument {
    rows: Address,
    len: u32,
    capacity: u32,
    lanes: u32,
    inner_lanes: u32,
}

const _: () = assert!(size_of::<TierArgument>() == 24);

/// The rows that are tried in tables of one size. Past [`MOST_CAPACITY`], they get bitmaps.
struct Tier {
    /// Absent for all rows.
    rows: Option<Indices>,
    capacity: usize,
}

fn mean_length(rows: &GpuPattern) -> usize {
    rows.columns.len().div_ceil(rows.rows().max(1))
}

/// The threads of a block whose groups of so many lanes need so many bytes each, and the bytes of all.
fn block_shape(lanes: usize, bytes_per_group: usize) -> (usize, usize) {
    let fitting = SHARED_BYTES / bytes_per_group * lanes;
    let threads = (fitting / WARP * WARP).clamp(WARP, THREADS);
    (threads, threads / lanes * bytes_per_group)
}

/// The pattern of `A B`, which has `width` columns, unless it has more than `most_blocks` blocks.
pub(super) fn symbolic(
    a: &GpuPattern,
    b: &GpuPattern,
    width: usize,
    most_blocks: usize,
) -> Result<Option<GpuPattern>> {
    // On a mesh, the rows of B that one row unites overlap so much that the union is a few times as long as its parts.
    let (outer, inner) = (mean_length(a), mean_length(b));
    let likely_length = (2 * (outer + inner)).min(outer * inner).min(width);
    let capacity = likely_length.next_power_of_two().clamp(LEAST_CAPACITY, MOST_CAPACITY);

    // Count each row, in larger and larger tables until it fits.
    let device = a.gpu.into();
    let (lengths, mut tiers) =
        (Indices::for_overwrite(a.rows() + 1, &device)?, vec![Tier { rows: None, capacity }]);
    loop {
        let tier = &tiers[tiers.len() - 1];
        let mut overflowed = Indices::for_overwrite(1 + tier.len(a), &device)?;
        overflowed.slice_mut(0..1)?.fill_bytes(0)?;
        tier.unite([a, b], width, &lengths, [Address::NULL, Address::of(&overflowed)])?;
        match overflowed.slice(0..1)?.to_vec()?[0] as usize {
            0 => break,
            count => tiers.push(Tier {
                rows: Some(overflowed.slice(1..1 + count)?.to(&device)?),
                capacity: 4 * tier.capacity,
            }),
        }
    }

    // Write each row in the tier that counted it.
    let Some(product) = GpuPattern::within(a.gpu, lengths, most_blocks)? else { return Ok(None) };
    for tier in &tiers {
        tier.unite([a, b], width, &product.offsets, [Address::of(&product.columns), Address::NULL])?;
    }
    Ok(Some(product))
}

impl Tier {
    fn len(&self, a: &GpuPattern) -> usize {
        self.rows.as_ref().map_or(a.rows(), Indices::len)
    }

    /// Counts the tier's rows into `offsets` and lists those that have `overflowed`, or else writes their `columns`.
    fn unite(
        &self,
        [a, b]: [&GpuPattern; 2],
        width: usize,
        offsets: &Indices,
        [columns, overflowed]: [Address; 2],
    ) -> Result<()> {
        let (gpu, len, rows) = (a.gpu, self.len(a), Address::or_null(self.rows.as_ref()));
        let (left, right) = (RowsArgument::new(a), RowsArgument::new(b));
        if self.capacity > MOST_CAPACITY {
            let (grid, words) =
                (Grid { blocks: len.min(2 * gpu.multiprocessors), threads: THREADS }, width.div_ceil(32));
            let bitmaps = Indices::zeros(grid.blocks * words, &gpu.into())?;
            // SAFETY: each block has a bit for every column of B, and the rows are written as they were counted.
            return unsafe {
                gpu.kernel(&SYMBOLIC, &SYMBOLIC_DEFINES, c"unite_in_bitmaps")?.launch(
                    grid,
                    [&left, &right, &rows, &(len as u32), &bitmaps, &(words as u32), offsets, &columns],
                )
            };
        }
        let lanes = (self.capacity / COLUMNS_PER_LANE).min(WARP);
        let inner_lanes = (mean_length(b) / COLUMNS_PER_LANE).next_power_of_two().min(lanes);
        let (threads, bytes) = block_shape(lanes, (3 * self.capacity + 1) * size_of::<u32>());
        let [capacity, inner_lanes] = [self.capacity, inner_lanes].map(|count| count as u32);
        let tier = TierArgument { rows, len: len as u32, capacity, lanes: lanes as u32, inner_lanes };
        // SAFETY: each group has its table, every row could be listed, and the rows are written as they were counted.
        unsafe {
            gpu.kernel(&SYMBOLIC, &SYMBOLIC_DEFINES, c"unite_in_tables")?.with_few_shared_bytes(bytes).launch(
                Grid::one_each(len * lanes, threads),
                [&left, &right, &tier, offsets, &columns, &overflowed],
            )
        }
    }
}

/// The `values` of `A B`, whose pattern is `product`.
pub(super) fn numeric<T: Scalar>(
    a: &Bsr<T>,
    b: &Bsr<T>,
    product: &GpuPattern,
    values: &mut Vector<T>,
) -> Result<()> {
    /// With this much shared memory for each lane, a multiprocessor still holds enough warps to hide their waits.
    const BYTES_PER_LANE: usize = 160;

    let (size, right) = (a.block_size(), b.pattern.on_gpu().expect("the factors are where their product is"));
    let bytes_per_block = size * size * size_of::<T>() + size_of::<u32>();
    let capacity = product.longest_row.min(3 * mean_length(product)).clamp(1, SHARED_BYTES / bytes_per_block);
    let lanes = (mean_length(right) * size)
        .max(capacity * bytes_per_block / BYTES_PER_LANE)
        .next_power_of_two()
        .min(WARP);
    let (threads, bytes) = block_shape(lanes, capacity * bytes_per_block);
    let rows = RowsArgument::new(product).with_lanes(lanes);
    // SAFETY: the product's pattern is that of these factors, so every search finds its column.
    unsafe {
        product
            .gpu
            .kernel(&NUMERIC, &numeric_defines::<T>(size), c"multiply")?
            .with_few_shared_bytes(bytes)
            .launch(
                rows.grid(1, threads),
                [
                    &RowsArgument::of(&a.pattern),
                    &a.values,
                    &RowsArgument::new(right),
                    &b.values,
                    &rows,
                    &(capacity as u32),
                    values,
                ],
            )
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    compile_for_every_chip(&SYMBOLIC, &[SYMBOLIC_DEFINES.to_vec()], &["unite_in_tables", "unite_in_bitmaps"]);
    let variants = [each_type!(numeric_defines(1)), each_type!(numeric_defines(8))].concat();
    compile_for_every_chip(&NUMERIC, &variants, &["multiply"]);
}
