//! A sparse matrix's product and checks on a GPU.

use std::ffi::CStr;

use super::{
    Bsr, Rows,
    symmetry::{self, Inspection, Symmetry},
};
use crate::{
    Device, Result, Scalar, Vector,
    device::cuda::{Define, Gpu, Grid, Kernel, Program},
    scalar::sealed::{Real as _, Scalar as _},
};

static PROGRAM: Program = Program {
    name: "matrix",
    files: &[symmetry::HEADER, include_str!("product.cu"), include_str!("inspect.cu")],
};

const THREADS: usize = 256;

/// The values that a thread of the product loads at once: as many as leave registers for six blocks on
/// a multiprocessor, so that some always load while others add.
const ITEMS: usize = 6;

/// The most rows of blocks in a tile, which bounds the shared memory for their offsets.
const TILE_ROWS: usize = 2 * THREADS;

pub(super) struct GpuPattern {
    pub offsets: Vector<'static, u32>,
    pub columns: Vector<'static, u32>,
    tiles: Vector<'static, u32>,
    /// In blocks.
    pub longest_row: usize,
}

impl GpuPattern {
    pub fn new(rows: &Rows, block_size: usize, device: &Device) -> Result<Self> {
        let upload = |array: &[u32]| Vector::from(array).to(device);
        let tiles = tiles(rows, THREADS * ITEMS / block_size.pow(2));
        Ok(Self {
            offsets: upload(&rows.offsets)?,
            columns: upload(&rows.columns)?,
            tiles: upload(tiles.as_flattened())?,
            longest_row: (0..rows.len()).map(|row| rows.range(row).len()).max().unwrap_or(0),
        })
    }
}

/// Cuts the rows into tiles of at most `capacity` blocks, or of one longer row.
/// Returns each tile's first row and first block, and then the end.
fn tiles(rows: &Rows, capacity: usize) -> Vec<[u32; 2]> {
    let (mut tiles, mut row) = (vec![[0, 0]], 0);
    while row < rows.len() {
        let ends = &rows.offsets[row + 1..=rows.len().min(row + TILE_ROWS)];
        row += ends.partition_point(|&end| (end - rows.offsets[row]) as usize <= capacity).max(1);
        tiles.push([row as u32, rows.offsets[row]]);
    }
    tiles
}

fn defines<T: Scalar>(block_size: usize) -> [Define; 6] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Real", T::Real::CUDA),
        Define::Int("B", block_size),
        Define::Int("THREADS", THREADS),
        Define::Int("ITEMS", ITEMS),
        Define::Int("TILE_ROWS", TILE_ROWS),
    ]
}

/// A matrix that is on a GPU.
pub(super) struct Matrix<'a, T> {
    gpu: &'static Gpu,
    pattern: &'a GpuPattern,
    values: &'a Vector<'a, T>,
    block_size: usize,
}

impl<'a, T: Scalar> Matrix<'a, T> {
    pub fn of(a: &'a Bsr<T>) -> Option<Self> {
        Some(Self {
            gpu: a.device().gpu()?,
            pattern: a.pattern.gpu.as_deref()?,
            values: &a.values,
            block_size: a.block_size(),
        })
    }

    fn kernel(&self, name: &CStr) -> Result<Kernel> {
        self.gpu.kernel(&PROGRAM, &defines::<T>(self.block_size), name)
    }

    /// A grid for kernels that stride over their work.
    fn whole_gpu(&self) -> Grid {
        Grid { blocks: 8 * self.gpu.multiprocessors, threads: THREADS }
    }

    /// The caller has checked the vectors' lengths and devices.
    pub fn product(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let GpuPattern { offsets, columns, tiles, .. } = self.pattern;
        let grid = Grid { blocks: tiles.len() / 2 - 1, threads: THREADS };
        y.as_mut_ptr()?;
        // SAFETY: the pattern is valid for the values and both vectors.
        unsafe { self.kernel(c"product")?.launch(grid, [tiles, offsets, columns, self.values, x, y]) }
    }

    pub fn first_not_finite(&self) -> Result<Option<usize>> {
        let (first, len) = (Vector::from(vec![u64::MAX]).to(self.values.device())?, self.values.len() as u64);
        // SAFETY: the kernel reads `len` values and writes one number.
        unsafe { self.kernel(c"first_not_finite")?.launch(self.whole_gpu(), [self.values, &len, &first]) }?;
        Ok(first.to_vec()?.pop().filter(|&first| first < len).map(|first| first as usize))
    }

    /// `a` is this matrix, which is square.
    pub fn inspect(&self, a: symmetry::Matrix, symmetry: Symmetry, tolerance: f64) -> Result<Inspection> {
        let conjugates = u32::from(symmetry == Symmetry::Hermitian);
        let (flaws, tolerance) =
            (Vector::<u32>::zeros(2, self.values.device())?, T::Real::from_f64(tolerance));
        // SAFETY: the pattern is valid for the values, and each column is also a row.
        unsafe { self.kernel(c"symmetry")?.launch(self.whole_gpu(), [&a, &conjugates, &tolerance, &flaws]) }?;
        let flaws = flaws.to_vec()?;
        Ok(Inspection { is_mirrored: flaws[0] == 0, has_positive_diagonal: flaws[1] == 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Complex32, Complex64, MAX_BLOCK_SIZE, device::cuda::compile_for_every_chip};

    #[test]
    fn tiles_hold_whole_rows_within_their_limits() {
        let rows = Rows::with_lengths(3000, 99, |i| [0, 0, 3, 99, 7][i % 5] * usize::from(i > 1200)).unwrap();
        let tiles = tiles(&rows, 32);
        assert_eq!(tiles.last(), Some(&[3000, rows.columns.len() as u32]));
        for pair in tiles.windows(2) {
            let (len, blocks) = (pair[1][0] - pair[0][0], pair[1][1] - pair[0][1]);
            assert!((1..=TILE_ROWS as u32).contains(&len) && (blocks <= 32 || len == 1));
            assert_eq!(pair[0][1], rows.offsets[pair[0][0] as usize]);
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let types = [defines::<f32>, defines::<f64>, defines::<Complex32>, defines::<Complex64>];
        let variants: Vec<_> =
            types.iter().flat_map(|of| (1..=MAX_BLOCK_SIZE).map(|b| of(b).to_vec())).collect();
        compile_for_every_chip(&PROGRAM, &variants, &["product", "first_not_finite", "symmetry"]);
    }
}
