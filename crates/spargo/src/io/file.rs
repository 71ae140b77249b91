use std::{
    fs::File,
    mem,
    path::{Path, PathBuf},
};

use super::{
    failure::{Failure, Outcome},
    format::Format,
    matrix_market, npy, npz,
    output::{self, Source},
    table,
    text::Text,
};
use crate::{
    Batch, Complex32, Complex64, Coo, Csr, Dense, Layout, Progress, Result, Scalar, Vector, matrix,
    names::counted,
};

/// A size line may claim this many rows for free, and [`ROWS_PER_ENTRY`] more for each entry.
/// Beyond that it is taken for a mistake, before gigabytes go to empty rows.
const FREE_ROWS: usize = 1 << 25;
const ROWS_PER_ENTRY: usize = 64;

pub(super) fn is_plausible(rows: usize, entries: usize) -> bool {
    rows <= FREE_ROWS + ROWS_PER_ENTRY * entries
}

/// A matrix as a file holds it, for callers who choose the type after seeing it.
///
/// ```no_run
/// let file = spargo::io::MatrixFile::read("jacobian.mtx.gz", &Default::default())?;
/// let block_size = file.block_size().unwrap_or(1);
/// let a = file.into_sparse::<f64>()?.to_bsr(block_size)?;
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Debug)]
pub struct MatrixFile {
    /// The number that the file's users give its first row: 1 for text, and 0 for NumPy's formats.
    pub index_base: usize,
    /// What a user should know about how the file was understood, such as a header that was skipped.
    pub notes: Vec<String>,
    path: PathBuf,
    contents: Contents,
}

/// What a reader found. Values are held in double precision, which loses nothing of any that is stored.
#[derive(Debug)]
pub(super) struct Contents {
    pub values: Values,
    pub block_size: Option<usize>,
    pub single_precision: bool,
    pub one_dimensional: bool,
    /// The matrices of a batch, and the rows of each. They are stacked in one, which is dense and row-major.
    pub batch: Option<(usize, usize)>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Values {
    Real(Stored<f64>),
    Complex(Stored<Complex64>),
}

#[derive(Debug)]
pub(super) enum Stored<T> {
    Sparse(Coo<T>),
    Dense(Dense<'static, T>),
}

impl From<Values> for Contents {
    fn from(values: Values) -> Self {
        Self {
            values,
            block_size: None,
            single_precision: false,
            one_dimensional: false,
            batch: None,
            notes: Vec::new(),
        }
    }
}

/// Evaluates an expression for the real or the complex values.
macro_rules! either {
    ($values:expr, $stored:ident => $expression:expr) => {
        match $values {
            Values::Real($stored) => $expression,
            Values::Complex($stored) => $expression,
        }
    };
}

impl MatrixFile {
    /// Reads a whole file, in the format that its extension names.
    pub fn read(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        Self::read_as(path.as_ref(), table::Kind::Matrix, progress)
    }

    /// Likewise, for sites' coordinates. If a table's header names the columns, labels such as `id` or `station` are left out.
    /// On a `sphere`, those named like `lon` and `lat` are taken, in that order.
    pub fn read_locations(path: impl AsRef<Path>, sphere: bool, progress: &Progress) -> Result<Self> {
        Self::read_as(path.as_ref(), table::Kind::Locations { sphere }, progress)
    }

    pub(super) fn read_as(path: &Path, kind: table::Kind, progress: &Progress) -> Result<Self> {
        let read = || -> Outcome<_> {
            let file = File::open(path)?;
            Ok(match Format::of(path)? {
                Format::MatrixMarket { gzip } => (1, matrix_market::read(Text::new(&file, gzip, progress)?)?),
                Format::Table { gzip, .. } => (1, table::read(Text::new(&file, gzip, progress)?, kind)?),
                Format::Npy => (0, npy::read(npy::Array::open(file)?)?),
                Format::Npz => (0, npz::read(file)?),
            })
        };
        let (index_base, mut contents) = read().map_err(|failure| failure.in_file(path))?;
        Ok(Self { index_base, notes: mem::take(&mut contents.notes), path: path.into(), contents })
    }

    /// The rows and columns, of each matrix if there are several. A vector is one column.
    pub fn shape(&self) -> (usize, usize) {
        let (rows, columns) = either!(&self.contents.values, stored => stored.shape());
        (self.contents.batch.map_or(rows, |batch| batch.1), columns)
    }

    /// The number of matrices, if the file is an array of three dimensions.
    pub fn batch_count(&self) -> Option<usize> {
        self.contents.batch.map(|batch| batch.0)
    }

    /// Whether the file has one axis: as an array does, or as text of one column.
    pub fn is_vector(&self) -> bool {
        self.contents.one_dimensional
    }

    /// Whether the values are stored in 32 bits or fewer.
    pub fn is_single_precision(&self) -> bool {
        self.contents.single_precision
    }

    fn require_one(&self) -> Result<()> {
        let message = |count| format!("expected one matrix or vector, but found a batch of {count}");
        self.batch_count().map_or(Ok(()), |count| Err(Failure::new(message(count)).in_file(&self.path)))
    }

    /// Whether the values are complex.
    pub fn is_complex(&self) -> bool {
        matches!(self.contents.values, Values::Complex(_))
    }

    /// Whether the file lists entries with their places, and not every entry in order.
    pub fn is_sparse(&self) -> bool {
        either!(&self.contents.values, stored => matches!(stored, Stored::Sparse(_)))
    }

    /// The side of the square blocks that the file declares, by a line `% ISTL_STRUCT blocked B B` or as a BSR `.npz`.
    pub fn block_size(&self) -> Option<usize> {
        self.contents.block_size
    }

    /// The stored entries, with repeated ones added up; from a dense file, those that are not zero.
    pub fn into_sparse<T: Scalar>(self) -> Result<Csr<'static, T>> {
        self.require_one()?;
        let sparse = either!(self.contents.values, stored => stored.cast(self.index_base).and_then(Stored::into_sparse));
        sparse.map_err(|failure| failure.in_file(&self.path))
    }

    /// The stored entries in the file's order; from a dense file, those that are not zero, row after row.
    pub(super) fn into_coo(self) -> Result<Coo<f64>> {
        self.require_one()?;
        let coo =
            either!(self.contents.values, stored => stored.cast(self.index_base).and_then(Stored::into_coo));
        coo.map_err(|failure| failure.in_file(&self.path))
    }

    /// Every entry.
    pub fn into_dense<T: Scalar>(self) -> Result<Dense<'static, T>> {
        self.require_one()?;
        let dense = either!(self.contents.values, stored => stored.cast(self.index_base).and_then(Stored::into_dense));
        dense.map_err(|failure| failure.in_file(&self.path))
    }

    /// Every entry of every matrix. One matrix is a batch of one.
    pub fn into_batch<T: Scalar>(mut self) -> Result<Batch<'static, T>> {
        let (shape, count) = (self.shape(), self.batch_count().unwrap_or(1));
        self.contents.batch = None;
        let stacked = self.into_dense()?;
        Batch::new(count, shape, stacked.layout(), stacked.into_values())
    }

    /// Every entry of a single row or column.
    pub fn into_vector<T: Scalar>(self) -> Result<Vector<'static, T>> {
        match self.shape() {
            (1, _) | (_, 1) => self.into_dense().map(Dense::into_values),
            (rows, columns) => {
                Err(Failure::new(format!("expected one row or one column, but found {rows} × {columns}"))
                    .in_file(&self.path))
            }
        }
    }

    /// Writes the same matrix to another file, with its precision and block size where the format has them.
    pub fn write(self, path: impl AsRef<Path>, progress: &Progress) -> Result<()> {
        match (self.is_complex(), self.contents.single_precision) {
            (false, true) => self.write_as::<f32>(path.as_ref(), progress),
            (false, false) => self.write_as::<f64>(path.as_ref(), progress),
            (true, true) => self.write_as::<Complex32>(path.as_ref(), progress),
            (true, false) => self.write_as::<Complex64>(path.as_ref(), progress),
        }
    }

    fn write_as<T: Scalar>(self, path: &Path, progress: &Progress) -> Result<()> {
        let Contents { block_size, one_dimensional, .. } = self.contents;
        if self.batch_count().is_some() {
            return output::write_batch(path, &self.into_batch::<T>()?);
        }
        if self.is_sparse() {
            return output::write(
                path,
                Source::Sparse(&*self.into_sparse::<T>()?, block_size.unwrap_or(1)),
                progress,
            );
        }
        output::write(path, Source::Dense(&self.into_dense::<T>()?, one_dimensional), progress)
    }
}

impl<T: Scalar> Stored<T> {
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Sparse(coo) => coo.shape(),
            Self::Dense(dense) => dense.shape(),
        }
    }

    fn cast<U: Scalar>(self, base: usize) -> Outcome<Stored<U>> {
        let cast = |values: Vec<T>, place: &dyn Fn(usize) -> (usize, usize)| match T::NAME == U::NAME {
            true => Ok(bytemuck::cast_vec(values)),
            false => matrix::cast(&values, place, base),
        };
        Ok(match self {
            Self::Sparse(Coo { shape, rows, columns, values }) => {
                let values = cast(values, &|k| (rows[k] as usize, columns[k] as usize))?;
                Stored::Sparse(Coo { shape, rows, columns, values })
            }
            Self::Dense(dense) => {
                let (shape, layout, stride) = (dense.shape(), dense.layout(), dense.stride());
                let place = |k| {
                    if layout == Layout::RowMajor {
                        (k / stride, k % stride)
                    } else {
                        (k % stride, k / stride)
                    }
                };
                Stored::Dense(Dense::new(shape, layout, cast(dense.into_values().into_vec()?, &place)?)?)
            }
        })
    }

    fn check_plausible(&self) -> Outcome<()> {
        let (rows, entries) = match self {
            Self::Sparse(coo) => (coo.shape().0, coo.nnz()),
            Self::Dense(dense) => (dense.shape().0, dense.values().len()),
        };
        if !is_plausible(rows, entries) {
            return Err(Failure::new(format!(
                "{rows} rows are implausible for only {}; check the size",
                counted(entries, "entry")
            )));
        }
        Ok(())
    }

    fn into_coo(self) -> Outcome<Coo<T>> {
        self.check_plausible()?;
        Ok(match self {
            Self::Sparse(coo) => coo,
            Self::Dense(dense) => dense.to_csr()?.to_coo()?,
        })
    }

    fn into_sparse(self) -> Outcome<Csr<'static, T>> {
        self.check_plausible()?;
        Ok(match self {
            Self::Sparse(coo) => coo.into_csr()?,
            Self::Dense(dense) => dense.to_csr()?,
        })
    }

    fn into_dense(self) -> Outcome<Dense<'static, T>> {
        match self {
            Self::Dense(dense) => Ok(dense),
            sparse => output::densify(&*sparse.into_sparse()?),
        }
    }
}
