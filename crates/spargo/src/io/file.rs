use std::{
    mem,
    path::{Path, PathBuf},
};

use super::{
    Reader, SampleFile,
    failure::{Failure, Outcome, quoted, refuse},
    labels::{BY_POSITION, Labels},
    matching::{order_by_id, order_by_name},
    output::{self, Source},
    reader::{Opened, Purpose},
    symmetry::mirror,
};
use crate::{
    Batch, Bsr, Complex32, Complex64, Coo, Csr, Dense, Layout, Progress, Result, Scalar, Vector,
    device::host, matrix, names::counted,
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
    /// The number that the file's users give its first row: 1 for text, and 0 for NumPy's and PETSc's formats.
    pub index_base: usize,
    /// What a user should know about how the file was understood, such as a header that was skipped.
    pub notes: Vec<String>,
    pub(super) path: PathBuf,
    pub(super) contents: Contents,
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
    pub index_base: usize,
    /// If the entries may be half of a symmetric matrix, the size of its diagonal blocks, which are whole.
    pub may_be_half: Option<u32>,
    /// Of a table: the names of its columns of data, if it has any, and its columns of labels.
    pub names: Vec<String>,
    /// Which of a table's columns the values are.
    pub columns: Vec<usize>,
    pub labels: Vec<Labels>,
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
            index_base: 1,
            may_be_half: None,
            names: Vec::new(),
            columns: Vec::new(),
            labels: Vec::new(),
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

impl Contents {
    pub fn shape(&self) -> (usize, usize) {
        either!(&self.values, stored => stored.shape())
    }

    /// With the other triangle too, if the user says that the matrix is `symmetric`.
    fn completed(self, symmetric: Option<bool>) -> Outcome<Self> {
        let size = self.may_be_half.unwrap_or(1);
        let values = match (symmetric, self.values) {
            (None, _) if self.may_be_half.is_some() => refuse!(
                "the entries fill one triangle, and the matrix may be symmetric (--symmetric) or triangular (--symmetric=no)"
            ),
            (None | Some(false), values) => values,
            _ if self.batch.is_some() => refuse!("--symmetric is for one matrix, but this is a batch"),
            (_, Values::Real(half)) => Values::Real(Stored::Sparse(mirror(half.into_coo()?, size)?)),
            (_, Values::Complex(half)) => Values::Complex(Stored::Sparse(mirror(half.into_coo()?, size)?)),
        };
        Ok(Self { values, ..self })
    }
}

impl Reader {
    /// Reads a matrix, a vector or a batch.
    pub fn matrix(&self, path: impl AsRef<Path>) -> Result<MatrixFile> {
        self.read(path.as_ref(), Purpose::Matrix)
    }

    /// Reads a matrix that should be square. So many rows of (row, column, value) are a list of its entries.
    pub fn square_matrix(&self, path: impl AsRef<Path>) -> Result<MatrixFile> {
        self.read(path.as_ref(), Purpose::Square)
    }

    /// Reads a vector, or one in each column. From a system that PETSc has saved, it is the right-hand side.
    pub fn vectors(&self, path: impl AsRef<Path>) -> Result<MatrixFile> {
        self.read(path.as_ref(), Purpose::Vectors)
    }

    /// Reads a row of coordinates for each site. On a `sphere` they are the longitude, and then the latitude.
    pub fn locations(&self, path: impl AsRef<Path>, sphere: bool) -> Result<MatrixFile> {
        self.read(path.as_ref(), Purpose::Locations { sphere })
    }

    pub(super) fn read(&self, path: &Path, purpose: Purpose) -> Result<MatrixFile> {
        let file = self.open(path, purpose).and_then(|opened| MatrixFile::new(opened, path, purpose, self));
        file.map_err(|failure| failure.in_file(path))
    }
}

impl MatrixFile {
    /// Reads a whole file, as [`Reader::matrix`] does.
    pub fn read(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        Reader::default().progress(progress.clone()).matrix(path)
    }

    /// Reads sites' coordinates, as [`Reader::locations`] does.
    pub fn read_locations(path: impl AsRef<Path>, sphere: bool, progress: &Progress) -> Result<Self> {
        Reader::default().progress(progress.clone()).locations(path, sphere)
    }

    pub(super) fn new(opened: Opened, path: &Path, purpose: Purpose, reader: &Reader) -> Outcome<Self> {
        let mut contents = opened.into_matrix()?;
        if matches!(purpose, Purpose::Matrix | Purpose::Square | Purpose::Edges) {
            contents = contents.completed(reader.symmetric)?;
        }
        let (index_base, notes) = (contents.index_base, mem::take(&mut contents.notes));
        let mut file = Self { index_base, notes, path: path.into(), contents };
        if !matches!(purpose, Purpose::Samples { .. } | Purpose::Locations { .. } | Purpose::Values { .. }) {
            let order = order_by_id(&file.contents.labels, purpose == Purpose::Features)?;
            file.reorder(order, "the rows are put in the order of their ids")?;
        }
        Ok(file)
    }

    /// Gives locations the order of the samples' columns, if both have names. A name that has no location is an error.
    pub fn match_sites(&mut self, samples: &SampleFile) -> Result<()> {
        let order = match order_by_name(&self.contents.labels, &samples.names) {
            Ok(None) => order_by_id(&self.contents.labels, false),
            Ok(order) => Ok(order),
            Err(site) => Err(Failure::new(format!(
                "the samples' column {} is not the name of exactly one location; {BY_POSITION}",
                quoted(site)
            ))),
        };
        let reordered = order.and_then(|order| {
            self.reorder(order, "the locations are matched to the samples' columns by name")
        });
        reordered.map_err(|failure| failure.in_file(&self.path))
    }

    /// Keeps the rows of a table that `order` lists.
    pub(super) fn reorder(&mut self, order: Option<Vec<usize>>, note: &str) -> Outcome<()> {
        let Some(order) = order else { return Ok(()) };
        either!(&mut self.contents.values, stored => if let Stored::Dense(table) = stored {
            let (width, values) = (table.shape().1, table.values().as_slice()?);
            let rows = host::tabulate(order.len() * width, |k| values[order[k / width] * width + k % width])?;
            *table = Dense::new((order.len(), width), Layout::RowMajor, rows)?;
        });
        self.contents.labels.clear();
        self.notes.push(note.into());
        Ok(())
    }

    /// The rows and columns, of each matrix if there are several. A vector is one column.
    pub fn shape(&self) -> (usize, usize) {
        let (rows, columns) = self.contents.shape();
        (self.contents.batch.map_or(rows, |batch| batch.1), columns)
    }

    /// Those of the columns, if the file is a table whose header names them all.
    pub fn names(&self) -> &[String] {
        if self.contents.names.len() == self.shape().1 { &self.contents.names } else { &[] }
    }

    /// Of two readings of one table, whether they have a column in common.
    pub fn shares_a_column(&self, other: &Self) -> bool {
        self.contents.columns.iter().any(|column| other.contents.columns.contains(column))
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

    /// The same in the blocks that the file declares, if spargo has that size and it divides the matrix's.
    pub fn into_blocks<T: Scalar>(self) -> Result<Bsr<'static, T>> {
        let size =
            self.block_size().filter(|&size| size > 1 && matrix::in_blocks(self.shape(), size).is_ok());
        let a = self.into_sparse::<T>()?;
        if let Some(size) = size { a.to_bsr(size) } else { Ok(a.into()) }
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
