//! Whether a matrix is Hermitian, exactly or to rounding.

use rayon::prelude::*;

use super::{Bsr, Pattern, cuda};
use crate::{Result, Scalar, Vector, device::cuda::Address};

/// The GPU's side of [`is_mirrored`].
pub(crate) const HEADER: &str = include_str!("symmetry.cuh");

/// The values that a thread takes at a time.
const GRAIN: usize = 4096;

/// What a matrix needs to be positive definite, and can be seen without factoring it.
pub(super) struct Symmetry {
    pub hermitian: bool,
    pub positive_diagonal: bool,
}

/// `Matrix` in symmetry.cuh.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Matrix {
    offsets: Address,
    columns: Address,
    values: Address,
    block_rows: u32,
    block_size: u32,
}

impl Matrix {
    pub fn new<T: Scalar>(pattern: &Pattern, values: &Vector<T>) -> Self {
        let [offsets, columns] = pattern.arrays().map(|array| Address::of(&array));
        let (block_rows, block_size) = (pattern.block_rows() as u32, pattern.block_size() as u32);
        Self { offsets, columns, values: Address::of(values), block_rows, block_size }
    }
}

/// Mirrored entries may differ by about √ε, which a computed inverse often needs.
pub(crate) fn rounding<T: Scalar>() -> f64 {
    T::EPSILON.sqrt()
}

impl<T: Scalar> Bsr<'_, T> {
    /// Whether the matrix equals its conjugate transpose exactly; for a real one, whether it is symmetric.
    pub fn is_hermitian(&self) -> Result<bool> {
        Ok(self.symmetry(0.0)?.hermitian)
    }

    /// Whether the matrix is Hermitian to rounding and has a positive diagonal, so that a Cholesky factorization is worth a try.
    pub fn looks_definite(&self) -> Result<bool> {
        self.looks_definite_to(rounding::<T>())
    }

    pub(crate) fn looks_definite_to(&self, tolerance: f64) -> Result<bool> {
        self.symmetry(tolerance).map(|it| it.hermitian && it.positive_diagonal)
    }

    fn symmetry(&self, tolerance: f64) -> Result<Symmetry> {
        let (n, columns) = self.shape();
        if n != columns {
            return Ok(Symmetry { hermitian: false, positive_diagonal: false });
        }
        if let Some(on_gpu) = cuda::Matrix::of(self) {
            return on_gpu.symmetry(Matrix::new(self.pattern(), self.values()), tolerance);
        }
        let (pattern, values) = (self.pattern(), self.values().as_slice()?);
        let hermitian = first_asymmetry(pattern, values, tolerance).is_none();
        let is_positive = |i| entry(pattern, values, i, i).widen().re > 0.0;
        Ok(Symmetry { hermitian, positive_diagonal: hermitian && (0..n).into_par_iter().all(is_positive) })
    }
}

pub(crate) fn entry<T: Scalar>(pattern: &Pattern, values: &[T], i: usize, j: usize) -> T {
    let b = pattern.block_size();
    pattern.rows().find(i / b, j / b).map_or(T::default(), |block| values[(block * b + i % b) * b + j % b])
}

/// Whether the `value` at `(i, j)` agrees with its mirror image.
///
/// A difference counts against the smaller of `|A[i,i]|` and `|A[j,j]|`, so that it is slight in both rows.
/// Against their mean, a penalty of 1e20 on one diagonal would excuse any difference in the other row.
#[inline]
pub(crate) fn is_mirrored<T: Scalar>(
    entry: impl Fn(usize, usize) -> T,
    (i, j): (usize, usize),
    value: T,
    tolerance: f64,
) -> bool {
    let size = |value: T| value.widen().re.abs() / 2.0 + value.widen().im.abs() / 2.0;
    let (mirror, scale) = (entry(j, i).conj(), || size(entry(i, i)).min(size(entry(j, j))));
    value == mirror || size(value - mirror) < tolerance * scale().max(size(value))
}

/// The first position of a value that differs from its mirror image.
pub(crate) fn first_asymmetry<T: Scalar>(pattern: &Pattern, values: &[T], tolerance: f64) -> Option<usize> {
    let agrees = |place, value| is_mirrored(|i, j| entry(pattern, values, i, j), place, value, tolerance);
    values.par_chunks(GRAIN).enumerate().find_map_first(|(piece, values)| {
        let first = piece * GRAIN;
        let places = pattern.places(first..first + values.len());
        Some(first + places.zip(values).position(|(place, &value)| !agrees(place, value))?)
    })
}
