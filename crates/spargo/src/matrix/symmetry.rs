//! Whether a matrix is Hermitian or symmetric, exactly or to rounding.

use super::{Bsr, Pattern, cuda, halo::Reach};
use crate::{
    Error, Result, Scalar, Vector,
    device::{cuda::Address, parallel},
    error::show,
    names::named,
};

/// The GPU's side of [`is_mirrored`].
pub(crate) const HEADER: &str = include_str!("symmetry.cuh");

/// The values that a thread takes at a time.
const GRAIN: usize = 4096;

/// How the two triangles of a matrix are related. For a real matrix, the two are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    /// `A = Aᴴ`.
    Hermitian,
    /// `A = Aᵀ`, as in damped waves and electrical networks.
    Symmetric,
}

named!(Symmetry, "symmetry", Hermitian = "hermitian", Symmetric = "symmetric");

impl Symmetry {
    /// The entry that mirrors this one.
    #[inline(always)]
    pub(crate) fn mirror<T: Scalar>(self, value: T) -> T {
        if self == Self::Hermitian { value.conj() } else { value }
    }
}

/// What can be seen of a matrix without factoring it.
#[derive(Default)]
pub(crate) struct Inspection {
    /// Whether it has the symmetry that was asked about.
    pub is_mirrored: bool,
    pub has_positive_diagonal: bool,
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
        Ok(self.inspect(Symmetry::Hermitian, 0.0)?.is_mirrored)
    }

    /// Whether the matrix is Hermitian to rounding and has a positive diagonal, so that a Cholesky factorization is worth a try.
    pub fn looks_definite(&self) -> Result<bool> {
        let found = self.inspect(Symmetry::Hermitian, rounding::<T>())?;
        Ok(found.is_mirrored && found.has_positive_diagonal)
    }

    /// The symmetry that the matrix has to a tolerance, if any, and whether its diagonal is positive.
    pub(crate) fn symmetry(&self, tolerance: f64) -> Result<Option<(Symmetry, bool)>> {
        for &symmetry in &[Symmetry::Hermitian, Symmetry::Symmetric][..1 + usize::from(T::IS_COMPLEX)] {
            let found = self.inspect(symmetry, tolerance)?;
            if found.is_mirrored {
                return Ok(Some((symmetry, found.has_positive_diagonal)));
            }
        }
        Ok(None)
    }

    /// With a halo, it is collective. Each entry and its mirror image are then both in the subdomain of the entry's rank.
    pub(crate) fn inspect(&self, symmetry: Symmetry, tolerance: f64) -> Result<Inspection> {
        let (found, ranks) =
            (self.subdomain(Reach::Ghosts)?.inspect_locally(symmetry, tolerance)?, self.pattern().ranks());
        Ok(Inspection {
            is_mirrored: ranks.all(found.is_mirrored)?,
            has_positive_diagonal: ranks.all(found.has_positive_diagonal)?,
        })
    }

    fn inspect_locally(&self, symmetry: Symmetry, tolerance: f64) -> Result<Inspection> {
        let (n, columns) = self.shape();
        if n != columns {
            return Ok(Inspection::default());
        }
        if let Some(on_gpu) = cuda::Matrix::of(self) {
            return on_gpu.inspect(Matrix::new(self.pattern(), self.values()), symmetry, tolerance);
        }
        let (pattern, values) = (self.pattern(), self.values().as_slice()?);
        let is_mirrored = first_asymmetry(pattern, values, symmetry, tolerance).is_none();
        let is_positive = |i| entry(pattern, values, i, i).widen().re > 0.0;
        Ok(Inspection { is_mirrored, has_positive_diagonal: is_mirrored && parallel::all(n, 1, is_positive) })
    }
}

/// The error for the value at a position that its mirror image does not match.
pub(crate) fn asymmetry<T: Scalar>(pattern: &Pattern, values: &[T], position: usize) -> Error {
    let (row, column) = pattern.place(position);
    let [value, mirror] = [values[position], entry(pattern, values, column, row)].map(T::widen);
    Error::NotHermitian { row, column, value, mirror, matrix: None }
}

/// The error for a matrix that lacks a symmetry.
pub(crate) fn asymmetry_of<T: Scalar>(a: &Bsr<T>, symmetry: Symmetry, tolerance: f64) -> Result<Error> {
    let values = a.values().to_vec()?;
    let position = first_asymmetry(a.pattern(), &values, symmetry, tolerance).unwrap_or_default();
    Ok(match asymmetry(a.pattern(), &values, position) {
        Error::NotHermitian { row, column, value, mirror, .. }
            if T::IS_COMPLEX && symmetry == Symmetry::Symmetric =>
        {
            let [value, mirror] = [value, mirror].map(show);
            Error::Invalid(format!(
                "the matrix is not symmetric: its entry ({row}, {column}) is {value}, but ({column}, {row}) is {mirror}"
            ))
        }
        error => error,
    })
}

pub(crate) fn entry<T: Scalar>(pattern: &Pattern, values: &[T], i: usize, j: usize) -> T {
    pattern.position_of(i, j).map_or(T::default(), |position| values[position])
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
    symmetry: Symmetry,
    tolerance: f64,
) -> bool {
    let size = |value: T| value.widen().re.abs() / 2.0 + value.widen().im.abs() / 2.0;
    let (mirror, scale) = (symmetry.mirror(entry(j, i)), || size(entry(i, i)).min(size(entry(j, j))));
    value == mirror || size(value - mirror) < tolerance * scale().max(size(value))
}

/// The first position of a value that differs from its mirror image.
pub(crate) fn first_asymmetry<T: Scalar>(
    pattern: &Pattern,
    values: &[T],
    symmetry: Symmetry,
    tolerance: f64,
) -> Option<usize> {
    let agrees =
        |place, value| is_mirrored(|i, j| entry(pattern, values, i, j), place, value, symmetry, tolerance);
    parallel::find_in_pieces(values.len(), GRAIN, &|piece| {
        let mut entries = pattern.places(piece.clone()).zip(&values[piece.clone()]);
        Some(piece.start + entries.position(|(place, &value)| !agrees(place, value))?)
    })
}
