//! Arrays of features and of ids. Only `.npy` can hold more than two axes.

use std::{io::Read, path::Path};

use super::{
    MatrixFile, Output, Reader, check_output,
    entries::could_be_entries,
    failure::{Failure, Outcome},
    format::{Format, Kind},
    labels::number_rows,
    npy,
    number::write_whole,
    output::{self, Source, compressed},
    reader::{Opened, Purpose},
    replace,
    table::HEAD_ROWS,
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

impl Reader {
    /// Reads a row of features for each node or edge. Those of a table with a column of ids come in the order of the ids.
    pub fn features(&self, path: impl AsRef<Path>) -> Result<TensorFile> {
        let path = path.as_ref();
        let read = |opened| match opened {
            Opened::Array(array) => TensorFile::of_array(array),
            other => Ok(TensorFile::of_matrix(MatrixFile::new(other, path, Purpose::Features, self)?)?),
        };
        self.open(path, Purpose::Features).and_then(read).map_err(|failure| failure.in_file(path))
    }
}

impl TensorFile {
    /// Reads a whole file, as [`Reader::features`] does.
    pub fn read(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        Reader::default().progress(progress.clone()).features(path)
    }

    fn of_matrix(file: MatrixFile) -> Result<Self> {
        let ((rows, columns), notes) = (file.shape(), file.notes.clone());
        let shape = if file.is_vector() { &[rows][..] } else { &[rows, columns] };
        let bits = if file.is_single_precision() { 32 } else { 64 };
        let values = file.into_dense()?.to_layout(Layout::RowMajor)?.into_values();
        Ok(Self { tensor: Tensor::new(shape, values)?, bits, notes })
    }

    fn of_array(array: npy::Array<impl Read>) -> Outcome<Self> {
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
    match Format::is_npy(path) {
        true if T::NAME == "bf16" => write_tensor(path, &tensor.cast::<f32>()?),
        true => replace(path, |file| npy::write_array(file, 'f', shape, tensor.values().as_slice()?)),
        false => {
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
        let Format { kind, compression } = Format::of(path)?;
        let separator = match kind {
            Kind::MatrixMarket => None,
            Kind::Table { separator } => output::check_table((rows, columns)).map(|()| Some(separator))?,
            _ => return npy::write_array(file, 'i', tensor.shape(), values),
        };
        compressed(file, compression, |out| {
            if separator.is_none() {
                writeln!(out, "%%MatrixMarket matrix array integer general\n{rows} {columns}")?;
            } else if has_second_reading(values, columns) {
                out.write_all(b"+")?;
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

/// Whether a table of integers could pass for one with a header, with an index, or for a list of entries. A sign settles it.
fn has_second_reading(values: &[i64], columns: usize) -> bool {
    let column = |k: usize| {
        Option::<Vec<usize>>::from_iter(
            values.chunks(columns).take(HEAD_ROWS).map(|row| row[k].try_into().ok()),
        )
    };
    let is_list =
        |(rows, columns): (Vec<_>, Vec<_>)| could_be_entries(&Vec::from_iter(rows.into_iter().zip(columns)));
    let first = || values.iter().copied().take(columns);
    let has_header = first().eq(0..columns as i64) || first().all(|year| (1800..2200).contains(&year));
    let may_list = matches!(columns, 3 | 4) && column(0).zip(column(1)).is_some_and(is_list);
    columns > 1 && (has_header || may_list || column(0).is_some_and(number_rows))
}
