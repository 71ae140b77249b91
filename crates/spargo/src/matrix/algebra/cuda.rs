//! Transposes, sums, groupings and scalings on a GPU. The callers have checked the operands' shapes and devices.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use crate::{
    Bsr, Pattern, Result, Scalar, Vector,
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
    },
    matrix::GpuPattern,
};

/// The GPU's side of [`RowsArgument`].
pub(crate) const ROWS_HEADER: &str = include_str!("rows.cuh");

static PROGRAM: Program = Program { name: "algebra", files: &[ROWS_HEADER, include_str!("algebra.cu")] };

const THREADS: usize = 256;

/// A row gets a lane for about so many of the entries that rows have on average.
const ENTRIES_PER_LANE: usize = 4;

/// The lanes that should share each of so many rows, which have so many entries in all.
pub(crate) fn lanes_per_row(entries: usize, rows: usize) -> usize {
    (entries / rows.max(1) / ENTRIES_PER_LANE).next_power_of_two().min(WARP)
}

/// `Rows` in rows.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RowsArgument {
    offsets: Address,
    columns: Address,
    len: u32,
    lanes: u32,
}

const _: () = assert!(size_of::<RowsArgument>() == 24);

impl RowsArgument {
    /// For a pattern on a GPU.
    pub fn of(pattern: &Pattern) -> Self {
        Self::new(pattern.on_gpu().expect("the caller has found the pattern on a GPU"))
    }

    pub fn new(rows: &GpuPattern) -> Self {
        let (offsets, columns) = (Address::of(&rows.offsets), Address::of(&rows.columns));
        let lanes = lanes_per_row(rows.columns.len(), rows.rows()) as u32;
        Self { offsets, columns, len: rows.rows() as u32, lanes }
    }

    #[must_use]
    pub fn with_lanes(self, lanes: usize) -> Self {
        Self { lanes: lanes as u32, ..self }
    }

    /// A launch with `repeats` groups of lanes for each row.
    pub fn grid(self, repeats: usize, threads: usize) -> Grid {
        Grid::one_each(self.len as usize * self.lanes as usize * repeats, threads)
    }
}

fn defines<T: Scalar>(block_size: usize) -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Int("B", block_size), Define::Int("THREADS", THREADS)]
}

fn kernel<T: Scalar>(gpu: &'static Gpu, a: &Bsr<T>, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines::<T>(a.block_size()), name)
}

/// A matrix whose pattern is finished, since another thread may use that on another stream.
fn finished<T: Scalar>(
    rows: GpuPattern,
    width: usize,
    b: usize,
    values: Vector<'static, T>,
) -> Result<Bsr<'static, T>> {
    rows.gpu.synchronize()?;
    Bsr::new(Pattern::from_gpu(rows, width, b), values)
}

/// `rows` are those of `a`.
pub(super) fn transpose<T: Scalar>(
    rows: &GpuPattern,
    a: &Bsr<T>,
    conjugate: bool,
) -> Result<Bsr<'static, T>> {
    let (gpu, device, width) = (rows.gpu, a.device(), a.pattern.block_columns());
    let mut sorted = rows.columns.to(device)?;
    let positions = gpu.sort(&mut sorted, None, width)?;
    let lengths = Indices::for_overwrite(width + 1, device)?;
    // SAFETY: the kernel searches the sorted columns, and writes a length for each column.
    unsafe {
        kernel(gpu, a, c"count_columns")?.launch(
            Grid::one_each(width, THREADS),
            [&sorted, &(sorted.len() as u32), &(width as u32), &lengths],
        )
    }?;
    drop(sorted);

    let (mirrored, values) =
        (GpuPattern::with_lengths(gpu, lengths)?, Vector::for_overwrite(a.nnz(), device)?);
    // SAFETY: the positions are a permutation of the blocks.
    unsafe {
        kernel(gpu, a, c"mirror")?.launch(
            Grid::one_each(a.nnz(), THREADS),
            [
                &RowsArgument::new(rows),
                &a.values,
                &positions,
                &a.nnz(),
                &u32::from(conjugate),
                &mirrored.columns,
                &values,
            ],
        )
    }?;
    finished(mirrored, rows.rows(), a.block_size(), values)
}

pub(super) fn add_scaled<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    beta: T,
    b: &Bsr<T>,
) -> Result<Bsr<'static, T>> {
    let (left, right) = (RowsArgument::of(&a.pattern), RowsArgument::of(&b.pattern));
    let (len, area) = (a.pattern.block_rows(), a.block_size().pow(2));
    let lengths = Indices::for_overwrite(len + 1, a.device())?;
    // SAFETY: both patterns have at least `len` rows.
    unsafe {
        kernel(gpu, a, c"count_union")?.launch(Grid::one_each(len, THREADS), [&left, &right, &lengths])
    }?;
    let rows = GpuPattern::with_lengths(gpu, lengths)?;
    let sums = Vector::for_overwrite(rows.columns.len() * area, a.device())?;
    // SAFETY: the rows are merged as they were counted.
    unsafe {
        kernel(gpu, a, c"add_scaled")?.launch(
            Grid::one_each(len * area, THREADS),
            [&left, &a.values, &beta, &right, &b.values, &rows.offsets, &rows.columns, &sums],
        )
    }?;
    finished(rows, a.pattern.block_columns(), a.block_size(), sums)
}

/// A matrix of scalars in blocks of a size that divides its shape.
pub(in crate::matrix) fn group<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    block_size: usize,
) -> Result<Bsr<'static, T>> {
    let (scalars, (len, width)) =
        (RowsArgument::of(&a.pattern), (a.shape().0 / block_size, a.shape().1 / block_size));
    let kernel = |name| gpu.kernel(&PROGRAM, &defines::<T>(block_size), name);
    let (lengths, by_row) = (Indices::for_overwrite(len + 1, a.device())?, Grid::one_each(len, THREADS));
    // SAFETY: the rows are written as they were counted, so each scalar finds its block.
    unsafe {
        kernel(c"group_columns")?.launch(by_row, [&scalars, &lengths, &Address::NULL])?;
        let rows = GpuPattern::with_lengths(gpu, lengths)?;
        let values = Vector::zeros(rows.columns.len() * block_size.pow(2), a.device())?;
        kernel(c"group_columns")?.launch(by_row, [&scalars, &rows.offsets, &rows.columns])?;
        kernel(c"group_values")?
            .launch(scalars.grid(1, THREADS), [&scalars, &a.values, &RowsArgument::new(&rows), &values])?;
        finished(rows, width, block_size, values)
    }
}

pub(super) fn scale<T: Scalar>(
    gpu: &'static Gpu,
    a: &mut Bsr<T>,
    of_rows: Option<&Vector<T>>,
    of_columns: Option<&Vector<T>>,
) -> Result<()> {
    a.values.as_mut_ptr()?;
    let rows = RowsArgument::of(&a.pattern).with_lanes(lanes_per_row(a.nnz(), a.pattern.block_rows()));
    // SAFETY: there is a factor for each row and each column, or none at all.
    unsafe {
        kernel(gpu, a, c"scale")?.launch(
            rows.grid(1, THREADS),
            [&rows, &a.values, &Address::or_null(of_rows), &Address::or_null(of_columns)],
        )
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let variants = [each_type!(defines(1)), each_type!(defines(3))].concat();
    compile_for_every_chip(
        &PROGRAM,
        &variants,
        &["count_columns", "mirror", "count_union", "add_scaled", "scale"],
    );
}
