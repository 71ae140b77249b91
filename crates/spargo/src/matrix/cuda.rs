//! A sparse matrix's product and checks on a GPU.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::{
    Bsr, Pattern,
    symmetry::{self, Inspection, Symmetry},
};
use crate::{
    Result, Scalar, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program},
    scalar::sealed::{Real as _, Scalar as _},
};

/// The product with a vector, for kernels that go on to use it.
pub(crate) const PRODUCT_HEADER: &str = include_str!("product.cuh");

static PROGRAM: Program =
    Program { name: "matrix", files: &[symmetry::HEADER, PRODUCT_HEADER, include_str!("matrix.cu")] };

pub(crate) const THREADS: usize = 256;

/// The values that a thread of the product loads at once: as many as leave registers for six blocks on
/// a multiprocessor, so that some always load while others add.
const ITEMS: usize = 6;

/// The most rows of blocks in a tile, which bounds the shared memory for their offsets.
pub(super) const TILE_ROWS: usize = 2 * THREADS;

/// The values that a tile holds.
pub(super) const TILE_VALUES: usize = THREADS * ITEMS;

/// `Tiled` in product.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tiled {
    tiles: Address,
    offsets: Address,
    columns: Address,
}

const _: () = assert!(size_of::<Tiled>() == 24);

impl Tiled {
    /// A pattern on a GPU as a product with a vector takes it, and the launch for that.
    pub fn of(pattern: &Pattern) -> Result<(Self, Grid)> {
        let rows = pattern.on_gpu().expect("the caller has found the pattern on a GPU");
        let tiles = rows.tiles(pattern.block_size())?;
        let grid = Grid { blocks: tiles.len() / 2 - 1, threads: THREADS };
        let [tiles, offsets, columns] = [tiles, &rows.offsets, &rows.columns].map(Address::of);
        Ok((Self { tiles, offsets, columns }, grid))
    }
}

/// The names that [`PRODUCT_HEADER`] needs.
pub(crate) fn defines<T: Scalar>(block_size: usize) -> [Define; 6] {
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
    pattern: &'a Pattern,
    values: &'a Vector<'a, T>,
    block_size: usize,
}

impl<'a, T: Scalar> Matrix<'a, T> {
    pub fn of(a: &'a Bsr<T>) -> Option<Self> {
        Some(Self {
            gpu: a.device().gpu()?,
            pattern: &a.pattern,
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
        let (pattern, grid) = Tiled::of(self.pattern)?;
        y.as_mut_ptr()?;
        // SAFETY: the pattern is valid for the values and both vectors.
        unsafe { self.kernel(c"product")?.launch(grid, [&pattern, self.values, x, y]) }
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
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let types = [defines::<f32>, defines::<f64>, defines::<Complex32>, defines::<Complex64>];
        let variants: Vec<_> =
            types.iter().flat_map(|of| (1..=MAX_BLOCK_SIZE).map(|b| of(b).to_vec())).collect();
        compile_for_every_chip(&PROGRAM, &variants, &["product", "first_not_finite", "symmetry"]);
    }
}
