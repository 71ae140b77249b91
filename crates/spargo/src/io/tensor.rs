//! Arrays of features and of ids. Only `.npy` can hold more than two axes.

use std::{fs::File, path::Path};

use super::{
    MatrixFile, Output, check_output,
    failure::{Failure, Outcome},
    format::Format,
    npy,
    number::write_whole,
    output::{self, Source, as_text},
    replace,
    text::write_items,
};
use crate::{Dense, Device, Feature, Layout, Progress, Result, Tensor};

/// Real features as a file holds them, for callers who choose the type after seeing it.
#[derive(Debug)]
#[non_exhaustive]
pub struct TensorFile {
    /// The values, with nothing lost. A table of one column has one axis.
    pub tensor: Tensor<'static, f64>,
    /// The size of the floating-point type that holds them: 16, 32, or for integers and text 64.
    pub bits: usize,
    /// What a user should know about how the file was understood.
    pub notes: Vec<String>,
}

impl TensorFile {
    /// Reads a whole file, in the format that its extension names.
    pub fn read(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        let path = path.as_ref();
        if let Ok(Format::Npy) = Format::of(path) {
            return Self::read_npy(path).map_err(|failure| failure.in_file(path));
        }
        let file = MatrixFile::read(path, progress)?;
        let ((rows, columns), notes) = (file.shape(), file.notes.clone());
        let shape = if file.is_vector() { &[rows][..] } else { &[rows, columns] };
        let bits = if file.is_single_precision() { 32 } else { 64 };
        let values = file.into_dense()?.to_layout(Layout::RowMajor)?.into_values();
        Ok(Self { tensor: Tensor::new(shape, values)?, bits, notes })
    }

    fn read_npy(path: &Path) -> Outcome<Self> {
        let array = npy::Array::open(File::open(path)?)?;
        if array.is_complex() {
            return Err(Failure::new("features must be real, but these are complex"));
        }
        array.check_extent()?;
        let (shape, bits) = (array.shape.clone(), array.float_bits());
        Ok(Self { tensor: Tensor::new(&shape, array.numbers_in_c_order()?)?, bits, notes: Vec::new() })
    }
}

/// The rows and columns of an array of at most two axes.
fn as_table(shape: &[usize]) -> (usize, usize) {
    let extent = |axis| shape.get(axis).copied().unwrap_or(1);
    (extent(0), extent(1))
}

/// Writes features that are on the host. NumPy has no bf16, so that is written as f32.
pub fn write_tensor<T: Feature>(path: impl AsRef<Path>, tensor: &Tensor<T>) -> Result<()> {
    let (path, shape) = (path.as_ref(), tensor.shape());
    tensor.device().expect(&Device::cpu(), "the array to write")?;
    check_output(path, Output::Tensor(shape))?;
    match Format::of(path) {
        Ok(Format::Npy) if T::NAME == "bf16" => write_tensor(path, &tensor.cast::<f32>()?),
        Ok(Format::Npy) => {
            replace(path, |file| npy::write_array(file, 'f', shape, tensor.values().as_slice()?))
        }
        _ => {
            let table = Dense::new(as_table(shape), Layout::RowMajor, tensor.cast::<f64>()?.into_values())?;
            output::write(path, Source::Dense(&table, shape.len() < 2), &Progress::default())
        }
    }
}

/// Writes integers that are on the host, as they are.
pub fn write_indices(path: impl AsRef<Path>, tensor: &Tensor<i64>) -> Result<()> {
    let (path, values, (rows, columns)) =
        (path.as_ref(), tensor.values().as_slice()?, as_table(tensor.shape()));
    check_output(path, Output::Tensor(tensor.shape()))?;
    replace(path, |file| {
        let (gzip, separator) = match Format::of(path)? {
            Format::MatrixMarket { gzip } => (gzip, None),
            Format::Table { gzip, separator } => (gzip, Some(separator)),
            _ => return npy::write_array(file, 'i', tensor.shape(), values),
        };
        as_text(file, gzip, |out| {
            if separator.is_none() {
                writeln!(out, "%%MatrixMarket matrix array integer general\n{rows} {columns}")?;
            }
            write_items(out, values.len(), &Progress::default(), &|places, text| {
                for k in places {
                    // Matrix Market lists one column after another.
                    write_whole(
                        text,
                        values[if separator.is_some() { k } else { k % rows * columns + k / rows }],
                    );
                    text.push(separator.filter(|_| (k + 1) % columns != 0).unwrap_or(b'\n'));
                }
            })
        })
    })
}
