//! PETSc's binary matrices and vectors, as `MatView` and `VecView` write them.
//!
//! All is big-endian. A vector is its class id, its length and its values. A matrix is its class id, its rows, its
//! columns and its count of entries; then each row's length, each entry's column, and the values. A dense one has the
//! count −1, and then only its values, by rows. The file does not say how PETSc was built: the class id shows the size
//! of an integer, and the place where the object ends shows that of a value.

use std::io::{BufWriter, Write};

use super::{
    failure::{Failure, Outcome, refuse},
    file::{Contents, Stored, Values},
    output::Source,
    symmetry::blocks_beside_triangle,
};
use crate::{
    Complex64, Coo, Dense, Layout, Scalar,
    device::host,
    matrix::{check_dimensions, check_entry_count},
};

const VECTOR: i64 = 1_211_214;
const MATRIX: i64 = 1_211_216;
const DENSE: i64 = -1;

/// The ids of all classes that PETSc writes.
const CLASSES: std::ops::Range<i64> = 1_211_211..1_211_230;

/// What is left of a file.
#[derive(Clone, Copy)]
struct Input<'a> {
    bytes: &'a [u8],
    integer_bytes: usize,
}

impl<'a> Input<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, integer_bytes: if bytes.starts_with(&[0; 4]) { 8 } else { 4 } }
    }

    fn take(&mut self, count: usize, size: usize) -> Outcome<&'a [u8]> {
        let taken = self.bytes.split_off(..count.saturating_mul(size));
        taken.ok_or_else(|| Failure::new("the file is truncated"))
    }

    fn integer(&mut self) -> Outcome<i64> {
        let bytes = self.take(1, self.integer_bytes)?;
        Ok(bytes[1..].iter().fold(i64::from(bytes[0] as i8), |value, &byte| value << 8 | i64::from(byte)))
    }

    /// An integer from 0 to `most`.
    fn count(&mut self, what: &str, most: usize) -> Outcome<usize> {
        let value = self.integer()?;
        let count = usize::try_from(value).ok().filter(|&count| count <= most);
        count.ok_or_else(|| Failure::new(format!("{what} is {value}, but must be from 0 to {most}")))
    }

    /// The size of a value for which this many of them end where the file does, or another object starts.
    fn value_bytes(self, count: usize) -> Outcome<usize> {
        let fits = |&size: &usize| {
            let mut rest = self;
            rest.take(count, size).is_ok()
                && (rest.bytes.is_empty() || rest.integer().is_ok_and(|id| CLASSES.contains(&id)))
        };
        let size = [8, 16, 4].into_iter().find(fits);
        size.ok_or_else(|| {
            Failure::new(format!("the file is truncated or damaged: its {count} values do not fill it"))
        })
    }
}

pub(super) fn is_one(start: &[u8]) -> bool {
    matches!(Input::new(start).integer(), Ok(VECTOR | MATRIX))
}

/// The first object. Where vectors are wanted, it is one that follows a matrix, as a system's right-hand side does.
pub(super) fn read(bytes: &[u8], wants_vector: bool) -> Outcome<Contents> {
    let mut input = Input::new(bytes);
    let is_matrix = { input }.integer()? == MATRIX;
    let mut contents = read_object(&mut input)?;
    if wants_vector && is_matrix && { input }.integer().is_ok_and(|class| class == VECTOR) {
        contents = read_object(&mut input)?;
        contents.notes.push("the vector after the matrix is read".into());
    } else if !input.bytes.is_empty() {
        contents.notes.push("only the first of the file's objects is read".into());
    }
    Ok(contents)
}

fn read_object(input: &mut Input) -> Outcome<Contents> {
    let is_vector = input.integer()? == VECTOR;
    let rows = input.count("the number of rows", usize::MAX >> 1)?;
    let shape = (rows, if is_vector { 1 } else { input.count("the number of columns", usize::MAX >> 1)? });
    check_dimensions(shape.0, shape.1)?;
    let entries = if is_vector { DENSE } else { input.integer()? };
    let places = (entries != DENSE).then(|| read_places(input, shape, entries)).transpose()?;
    let count = places.as_ref().map_or(shape.0 * shape.1, |places| places.0.len());

    let may_be_half = places.as_ref().and_then(|(rows, columns)| blocks_of_half(shape, rows, columns));

    let size = input.value_bytes(count)?;
    let bytes = input.take(count, size)?;
    let (singles, doubles) = (bytes.as_chunks().0, bytes.as_chunks().0);
    let double = |k: usize| f64::from_be_bytes(doubles[k]);
    let values = match size {
        4 => Values::Real(stored(
            shape,
            places,
            host::tabulate(count, |k| f32::from_be_bytes(singles[k]).into())?,
        )?),
        8 => Values::Real(stored(shape, places, host::tabulate(count, double)?)?),
        _ => Values::Complex(stored(
            shape,
            places,
            host::tabulate(count, |k| Complex64::new(double(2 * k), double(2 * k + 1)))?,
        )?),
    };
    Ok(Contents {
        one_dimensional: is_vector,
        single_precision: size == 4,
        index_base: 0,
        may_be_half,
        ..values.into()
    })
}

/// The size of the blocks, if the entries could be those of the type SBAIJ, which stores the upper half of a symmetric matrix.
fn blocks_of_half(shape: (usize, usize), rows: &[u32], columns: &[u32]) -> Option<u32> {
    let has_upper_entries = shape.0 == shape.1 && rows.iter().zip(columns).any(|(i, j)| i < j);
    has_upper_entries.then(|| blocks_beside_triangle(shape.0, rows, columns)).flatten()
}

/// Each entry's row, and its column.
type Places = (Vec<u32>, Vec<u32>);

fn read_places(input: &mut Input, shape: (usize, usize), entries: i64) -> Outcome<Places> {
    let Ok(entries) = usize::try_from(entries) else { refuse!("the number of entries is {entries}") };
    check_entry_count(entries)?;
    // The counts are not trusted with memory before the file is known to hold that many indices.
    { *input }.take(shape.0 + entries, input.integer_bytes)?;
    let (mut rows, mut columns) = (host::room(entries)?, host::room(entries)?);
    for row in 0..shape.0 {
        rows.resize(rows.len() + input.count("a row's length", entries - rows.len())?, row as u32);
    }
    if rows.len() < entries || (shape.1 == 0 && entries > 0) {
        refuse!("the rows do not have the {entries} entries that the header promises");
    }
    for _ in 0..entries {
        columns.push(input.count("an entry's column", shape.1 - 1)? as u32);
    }
    Ok((rows, columns))
}

fn stored<T: Scalar>(shape: (usize, usize), places: Option<Places>, values: Vec<T>) -> Outcome<Stored<T>> {
    Ok(match places {
        Some((rows, columns)) => Stored::Sparse(Coo { shape, rows, columns, values }),
        None => Stored::Dense(Dense::new(shape, Layout::RowMajor, values)?),
    })
}

/// Writes for PETSc's usual build: integers of 32 bits, and double precision.
pub(super) fn write<T: Scalar>(out: &mut dyn Write, source: Source<T>) -> Outcome<()> {
    let mut out = BufWriter::new(out);
    let mut put = |integer: i64| out.write_all(&(integer as i32).to_be_bytes());
    let values = match source {
        Source::Sparse(matrix, _) => {
            let mut entries = matrix.to_coo()?;
            // A stored zero in the corner tells an upper triangular matrix from half of a symmetric one.
            if blocks_of_half(entries.shape, &entries.rows, &entries.columns).is_some() {
                entries.push(entries.shape.0 - 1, 0, T::default())?;
            }
            let matrix = entries.into_csr()?;
            let ((rows, columns), pattern) = (matrix.shape(), matrix.pattern());
            if i32::try_from(matrix.nnz()).is_err() {
                refuse!("PETSc's format holds at most {} entries", i32::MAX);
            }
            [MATRIX, rows as i64, columns as i64, matrix.nnz() as i64].into_iter().try_for_each(&mut put)?;
            pattern.row_ranges().try_for_each(|row| put(row.len() as i64))?;
            pattern.columns().iter().try_for_each(|&column| put(column.into()))?;
            matrix.values().to_vec()?
        }
        Source::Dense(matrix, is_vector) => {
            let (rows, columns) = (matrix.shape().0 as i64, matrix.shape().1 as i64);
            let header = if is_vector { &[VECTOR, rows][..] } else { &[MATRIX, rows, columns, DENSE] };
            header.iter().copied().try_for_each(put)?;
            matrix.to_layout(Layout::RowMajor)?.into_values().into_vec()?
        }
    };
    for value in values.iter().map(|value| value.widen()) {
        let parts = [value.re, value.im].map(f64::to_be_bytes);
        out.write_all(parts[..1 + usize::from(T::IS_COMPLEX)].as_flattened())?;
    }
    Ok(out.flush()?)
}
