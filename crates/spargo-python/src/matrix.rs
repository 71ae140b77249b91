//! Sparse matrices on their way in and out.

use std::str::FromStr;

use pyo3::prelude::*;
use spargo::{Bsr, Complex64, Device, Error, Layout, Pattern, Result, Scalar, Vector, gallery};

use crate::{
    array::{Array, Place},
    call,
    dtype::{Typed, typed_as},
    errors::{Outcome, require},
};

/// The values, the indices and the offsets of compressed rows, in SciPy's order.
pub type Compressed = (Array, Array, Array);

/// A checked pattern, with values that are the caller's own unless they had to be moved or rearranged.
#[pyclass(frozen, module = "spargo._native")]
#[derive(Clone)]
pub struct Matrix {
    pub pattern: Pattern,
    pub values: Array,
    /// Whether the values are in the caller's order.
    #[pyo3(get)]
    is_as_given: bool,
}

#[pymethods]
impl Matrix {
    /// Takes compressed rows of blocks of `given_size`, and regroups them in blocks of `block_size`.
    /// An equal pattern is shared with the `previous` matrix.
    #[new]
    fn new(
        py: Python,
        shape: (usize, usize),
        values: &Array,
        columns: &Array,
        offsets: &Array,
        given_size: usize,
        block_size: usize,
        device: &str,
        previous: Option<&Self>,
    ) -> Outcome<Self> {
        let (device, cpu) = (call::open(py, device)?, Device::cpu());
        let placed = |pattern: &Pattern| {
            previous.map(|it| &it.pattern).filter(|&it| it == pattern).unwrap_or(pattern).to(&device)
        };
        // Indices that are on the matrix's GPU are checked there.
        let checker = if columns.place.device == device { &device } else { &cpu };
        call::brief(py, &device, &[&values.place, &columns.place, &offsets.place], || {
            typed_as!(columns.dtype, I: Index => {
                let (offsets, columns) = (offsets.vector_on::<I>(checker, "indptr")?, columns.vector_on::<I>(checker, "indices")?);
                if let Some(known) = previous.map(|it| &it.pattern)
                    && (known.shape(), known.block_size(), block_size) == (shape, given_size, given_size)
                    && known.has_arrays(&offsets, &columns)?
                {
                    return Self::as_given(known.clone(), values);
                }
                match Pattern::from_vectors(shape, given_size, &offsets, &columns) {
                    Ok(pattern) if given_size == block_size => Self::as_given(placed(&pattern)?, values),
                    _ => typed_as!(values.dtype, T: Scalar => {
                        let values = values.values_on::<T>(&cpu)?;
                        let a = Bsr::from_arrays(shape, given_size, &offsets.into_vec()?, &columns.into_vec()?, values.as_slice()?)?;
                        let a = if block_size == given_size { a } else { a.with_block_size(block_size)? };
                        Ok(Self { pattern: placed(a.pattern())?, values: own_copy(a.values(), &device)?, is_as_given: false })
                    }),
                }
            })
        })
    }

    /// The gallery's matrix in compressed rows of blocks, with its order and its block size.
    #[staticmethod]
    fn from_gallery(py: Python, name: &str, place: &Place) -> Outcome<(Compressed, usize, usize)> {
        let dtype = if gallery::is_complex(name) { Complex64::DTYPE } else { f64::DTYPE };
        call::brief(py, &Device::cpu(), &[], || {
            typed_as!(dtype, T: Scalar => {
                let a = gallery::matrix::<T>(name)?;
                Ok((compressed(&a, place)?, a.shape().0, a.block_size()))
            })
        })
    }

    /// The coordinates of the nodes of the gallery's matrix.
    #[staticmethod]
    fn gallery_coordinates(py: Python, name: &str, place: &Place) -> Outcome<Array> {
        call::brief(py, &Device::cpu(), &[], || Array::of_dense(gallery::coordinates(name)?, place))
    }
}

impl Matrix {
    fn as_given(pattern: Pattern, given: &Array) -> Result<Self> {
        let values = match pattern.device() {
            device if *device == given.place.device => given.clone(),
            device => typed_as!(given.dtype, T: Scalar => own_copy(&given.values::<T>()?, device))?,
        };
        Ok(Self { pattern, values, is_as_given: true })
    }

    pub fn view<T: Scalar + Typed>(&self) -> Result<Bsr<'_, T>> {
        Bsr::new(self.pattern.clone(), self.values.values()?)
    }
}

fn own_copy<T: Typed>(values: &Vector<T>, device: &Device) -> Result<Array> {
    Array::of_vector(values.to(device)?, &Place::on_own_stream(device))
}

/// A copy for the caller.
pub fn compressed<T: Scalar + Typed>(a: &Bsr<T>, place: &Place) -> Result<Compressed> {
    let (columns, offsets) = index_arrays(a.pattern(), place)?;
    Ok((Array::of_vector(a.values().to(&place.device)?, place)?, columns, offsets))
}

/// The indices and the offsets, of 32 bits if they fit.
pub fn index_arrays(pattern: &Pattern, place: &Place) -> Result<(Array, Array)> {
    let [offsets, columns] = pattern.arrays();
    let are_narrow = i32::try_from(columns.len()).is_ok();
    let copied = |array: Vector<u32>| match are_narrow {
        // SAFETY: the two types have one layout, and the array outlives the copy's reading of it.
        true => Array::of_vector(
            unsafe { Vector::from_raw_parts(array.as_ptr().cast::<i32>(), array.len(), array.device()) }
                .to(&place.device)?,
            place,
        ),
        false => indices(&array.to_vec()?, place),
    };
    Ok((copied(columns)?, copied(offsets)?))
}

/// The values alone, as a vector or as square blocks.
pub fn values<T: Scalar + Typed>(a: Bsr<'static, T>, place: &Place) -> Result<Array> {
    let side = a.block_size();
    let shape = [a.nnz() / side.pow(2), side, side];
    Array::of(a.into_values(), if side == 1 { &shape[..1] } else { &shape }, Layout::RowMajor, place)
}

/// A list of rows or sites.
pub fn indices(list: &[u32], place: &Place) -> Result<Array> {
    Array::of_vector(Vec::from_iter(list.iter().map(|&index| i64::from(index))), place)
}

/// An ordering by its name, or as a permutation, which the library checks.
pub fn ordering<O: FromStr<Err = Error>>(given: &Bound<PyAny>, permuted: fn(Vec<u32>) -> O) -> Outcome<O> {
    let Ok(order) = given.cast::<Array>() else { return Ok(given.extract::<&str>()?.parse()?) };
    Ok(permuted(rows_listed(order.get(), "the ordering")?))
}

/// A caller's list of rows, which the library checks further.
pub fn rows_listed(list: &Array, name: &str) -> Result<Vec<u32>> {
    let list = list.vector_on::<i64>(&Device::cpu(), name)?;
    let misfit = list.as_slice()?.iter().position(|&index| u32::try_from(index).is_err());
    require!(misfit.is_none(), "entry {} of {name} is out of range", misfit.unwrap_or_default());
    Ok(list.as_slice()?.iter().map(|&index| index as u32).collect())
}
