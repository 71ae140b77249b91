use super::{Csr, Rows, convert, pattern};
use crate::{Index, Result, Scalar, Vector, device::host, error::require};

/// A list of entries on the host, in any order. Repeated ones add up.
///
/// ```
/// let mut entries = spargo::Coo::new((2, 2))?;
/// entries.push(1, 1, 3.0)?;
/// entries.push(0, 0, 2.0)?;
/// entries.push(1, 1, 1.0)?;
/// assert_eq!(entries.into_csr()?.values().as_slice()?, [2.0, 4.0]);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Coo<T> {
    pub(crate) shape: (usize, usize),
    pub(crate) rows: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    pub(crate) values: Vec<T>,
}

impl<T: Scalar> Coo<T> {
    /// A matrix with no entries yet.
    pub fn new(shape: (usize, usize)) -> Result<Self> {
        Self::from_arrays::<u32>(shape, &[], &[], &[])
    }

    /// Copies the entries `(rows[k], columns[k], values[k])`.
    pub fn from_arrays<I: Index>(
        shape: (usize, usize),
        rows: &[I],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        pattern::check_dimensions(shape.0, shape.1)?;
        let (i, j, v) = (rows.len(), columns.len(), values.len());
        require!(i == v && j == v, "there are {i} row indices, {j} column indices and {v} values");
        Ok(Self {
            shape,
            rows: pattern::checked_indices(rows, shape.0, "row")?,
            columns: pattern::checked_indices(columns, shape.1, "column")?,
            values: Vector::from(values).to_vec()?,
        })
    }

    /// Adds an entry.
    pub fn push(&mut self, row: usize, column: usize, value: T) -> Result<()> {
        let (rows, columns) = self.shape;
        require!(row < rows && column < columns, "the entry ({row}, {column}) is outside {rows} × {columns}");
        pattern::check_entry_count(self.nnz() + 1)?;
        host::reserve(&mut self.rows, 1)?;
        host::reserve(&mut self.columns, 1)?;
        host::push(&mut self.values, value)?;
        self.rows.push(row as u32);
        self.columns.push(column as u32);
        Ok(())
    }

    /// The rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The number of entries, counting each repeat.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Each entry's row, column and value.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (usize, usize, T)> {
        let places = self.rows.iter().zip(&self.columns);
        places.zip(&self.values).map(|((&row, &column), &value)| (row as usize, column as usize, value))
    }

    /// Sorts the entries, and adds up repeated ones in the order in which they came. Zeros are kept.
    pub fn into_csr(self) -> Result<Csr<'static, T>> {
        let Self { shape: (len, width), rows, mut columns, mut values } = self;
        let mut offsets = host::zeros::<u32>(len + 1)?;
        rows.iter().for_each(|&row| offsets[row as usize + 1] += 1);
        (0..len).for_each(|row| offsets[row + 1] += offsets[row]);

        if !rows.is_sorted() {
            let mut next = Vector::from(&offsets[..]).to_vec()?;
            let mut by_rows = (host::zeros(rows.len())?, host::zeros(rows.len())?);
            for ((&row, &column), &value) in rows.iter().zip(&columns).zip(&values) {
                let position = &mut next[row as usize];
                (by_rows.0[*position as usize], by_rows.1[*position as usize]) = (column, value);
                *position += 1;
            }
            (columns, values) = by_rows;
        }
        convert::sort_and_sum(Rows { width, offsets, columns }, 1, values).map(Csr)
    }
}
