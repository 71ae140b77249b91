//! SciPy's sparse `.npz`: a zip of `.npy` arrays, in the layout that its `format` array names.

use std::fs::File;

use super::{
    archive::{Archive, ArchiveWriter},
    failure::{Failure, Outcome, refuse},
    file::{Contents, Stored, Values},
    npy,
    stream::Seekable,
};
use crate::{Bsr, Coo, Layout, Scalar, device::host, matrix::check_dimensions};

pub(super) fn open(bytes: Box<dyn Seekable>) -> Outcome<Archive> {
    let archive = Archive::open(bytes, "a SciPy sparse matrix or a single array")?;
    if archive.has("xl/workbook.xml") || archive.has("content.xml") {
        refuse!("this is a spreadsheet; save it as .csv");
    }
    Ok(archive)
}

pub(super) fn read(mut archive: Archive) -> Outcome<Contents> {
    if archive.len() == 1 {
        return npy::read(archive.member(0)?);
    }
    let format = archive.array("format")?.word()?;
    let (shape, one_dimensional) = match archive.integers("shape")?[..] {
        [rows @ (0..), columns @ (0..)] => ((rows as usize, columns as usize), false),
        [len @ (0..)] => ((1, len as usize), true),
        ref shape => {
            return Err(Failure::new(format!("expected a vector or a matrix, but the shape is {shape:?}")));
        }
    };
    check_dimensions(shape.0, shape.1)?;
    let data = archive.array("data")?;
    let (sides, layout, complex, single_precision) =
        (data.shape.clone(), data.layout, data.is_complex(), data.is_single_precision());
    drop(data);
    let places = places(&mut archive, &format, shape, &sides)?;
    let values = match complex {
        true => Values::Complex(gather(shape, places, archive.array("data")?.numbers()?, &sides, layout)?),
        false => Values::Real(gather(shape, places, archive.array("data")?.numbers()?, &sides, layout)?),
    };
    let block_size =
        if let [_, rows, columns] = sides[..] { (rows == columns).then_some(rows) } else { None };
    Ok(Contents { block_size, single_precision, one_dimensional, index_base: 0, ..values.into() })
}

/// Where the elements of `data` belong.
enum Places {
    /// The row and the column of each element.
    Listed(Vec<i64>, Vec<i64>),
    /// Those of the first elements, or of the first blocks of them.
    Compressed(Vec<i64>, Vec<i64>),
    /// The offset of each diagonal, a row of `data` that is indexed by column.
    Diagonals(Vec<i64>),
}

fn places(
    archive: &mut Archive,
    format: &str,
    (rows, columns): (usize, usize),
    sides: &[usize],
) -> Outcome<Places> {
    let mut compressed = |lines: usize| -> Outcome<_> {
        let (offsets, mut indices) = (archive.integers("indptr")?, archive.integers("indices")?);
        let count = indices.len();
        if offsets.len() != lines + 1
            || offsets[0] != 0
            || !offsets.is_sorted()
            || offsets[lines] > count as i64
        {
            refuse!("indptr must rise from 0 to at most the {count} indices in {lines} steps");
        } else if sides[0] != count {
            refuse!("the data, of shape {sides:?}, does not match its {count} indices");
        }
        // SciPy ignores what lies past the last offset.
        indices.truncate(offsets[lines] as usize);
        let mut line_of = host::room(indices.len())?;
        (0..lines).for_each(|line| line_of.resize(offsets[line + 1] as usize, line as i64));
        Ok((line_of, indices))
    };
    match (format, sides) {
        ("csr", [_]) => compressed(rows).map(|(rows, columns)| Places::Compressed(rows, columns)),
        ("csc", [_]) => compressed(columns).map(|(columns, rows)| Places::Compressed(rows, columns)),
        ("bsr", &[_, height @ (1..), (1..)]) => {
            compressed(rows / height).map(|(rows, columns)| Places::Compressed(rows, columns))
        }
        ("dia", [_, _]) => archive.integers("offsets").map(Places::Diagonals),
        ("coo", &[_]) if !archive.has("coords") => {
            Ok(Places::Listed(archive.integers("row")?, archive.integers("col")?))
        }
        ("coo", &[entries]) => {
            let mut rows = archive.integers("coords")?;
            let columns = rows.split_off(rows.len().saturating_sub(entries));
            rows.resize(rows.len().max(columns.len()), 0);
            Ok(Places::Listed(rows, columns))
        }
        _ => Err(Failure::new(format!(
            "the sparse format {format:?} with data of shape {sides:?} is not known"
        ))),
    }
}

fn gather<T: Scalar>(
    shape: (usize, usize),
    places: Places,
    data: Vec<T>,
    sides: &[usize],
    layout: Layout,
) -> Outcome<Stored<T>> {
    let [count, height, width] = std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1));
    let element = |k: usize, r: usize, c: usize| match layout {
        Layout::RowMajor => data[(k * height + r) * width + c],
        Layout::ColumnMajor => data[(c * height + r) * count + k],
    };
    let mut coo = Coo::new(shape)?;
    match places {
        Places::Listed(rows, columns) => coo = Coo::from_arrays(shape, &rows, &columns, &data)?,
        Places::Compressed(rows, columns) if sides.len() == 1 => {
            coo = Coo::from_arrays(shape, &rows, &columns, &data[..rows.len()])?
        }
        Places::Compressed(rows, columns) => {
            for (k, r, c) in (0..rows.len() * height * width)
                .map(|v| (v / (height * width), v / width % height, v % width))
            {
                let scalar = |block: i64, side: usize, within: usize| {
                    (block as usize).saturating_mul(side).saturating_add(within)
                };
                coo.push(scalar(rows[k], height, r), scalar(columns[k], width, c), element(k, r, c))?;
            }
        }
        Places::Diagonals(offsets) if offsets.len() == count => {
            for (k, column) in (0..data.len()).map(|v| (v / height, v % height)) {
                let row = (column as i64).saturating_sub(offsets[k]) as usize;
                if row < shape.0 && column < shape.1 && element(k, column, 0) != T::default() {
                    coo.push(row, column, element(k, column, 0))?;
                }
            }
        }
        _ => return Err(Failure::new(format!("the data, of shape {sides:?}, does not match its indices"))),
    }
    Ok(Stored::Sparse(coo))
}

/// Writes BSR if the matrix has blocks or `block_size` gives it some, and otherwise CSR.
pub(super) fn write<T: Scalar>(file: &mut File, matrix: &Bsr<T>, block_size: usize) -> Outcome<()> {
    if let Some(csr) = matrix.as_csr().filter(|csr| block_size > 1 && csr.nnz_in_blocks(block_size).is_ok()) {
        return write(file, &csr.to_bsr(block_size)?, block_size);
    }
    let (rows, b) = (matrix.pattern().rows(), matrix.block_size());
    let (format, sides) =
        if b == 1 { (b"csr", vec![rows.columns.len()]) } else { (b"bsr", vec![rows.columns.len(), b, b]) };
    let mut archive = ArchiveWriter::new(file, true);
    archive.sparse(format, matrix.shape(), rows, &sides, matrix.values().as_slice()?)?;
    archive.finish()
}
