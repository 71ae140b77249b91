//! A matrix from a file or from the gallery.

use std::path::Path;

use spargo::{
    Batch, Bsr, Complex64, Csr, Dense, Error, Result, Scalar, gallery,
    io::{MatrixFile, Reader},
};

use crate::{files::Inputs, report::Report};

/// The end of the message for a system whose matrix is not square.
pub const USE_LSTSQ: &str = "; for least squares, use `spargo lstsq`";

pub enum Input {
    File(Box<MatrixFile>),
    Gallery(Bsr<'static, f64>),
    ComplexGallery(Bsr<'static, Complex64>),
}

impl Input {
    /// A matrix that should be square.
    pub fn open(name: &Path, inputs: &Inputs, report: &mut Report) -> Result<Self> {
        Self::open_with(name, |reader, path| reader.square_matrix(path), inputs, report)
    }

    pub fn open_with(
        name: &Path,
        read: fn(&Reader, &Path) -> Result<MatrixFile>,
        inputs: &Inputs,
        report: &mut Report,
    ) -> Result<Self> {
        match in_gallery(name) {
            Some(name) if gallery::is_complex(name) => gallery::matrix(name).map(Self::ComplexGallery),
            Some(name) => gallery::matrix(name).map(Self::Gallery),
            None => inputs
                .read(name, read)
                .inspect(|file| report.notes_on(name, &file.notes))
                .map(|file| Self::File(file.into())),
        }
    }

    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::File(file) => file.shape(),
            Self::Gallery(matrix) => matrix.shape(),
            Self::ComplexGallery(matrix) => matrix.shape(),
        }
    }

    pub fn is_complex(&self) -> bool {
        matches!(self, Self::ComplexGallery(_)) || matches!(self, Self::File(file) if file.is_complex())
    }

    pub fn is_single_precision(&self) -> bool {
        matches!(self, Self::File(file) if file.is_single_precision())
    }

    pub fn is_sparse(&self) -> bool {
        !matches!(self, Self::File(file) if !file.is_sparse())
    }

    pub fn batch_count(&self) -> Option<usize> {
        match self {
            Self::File(file) => file.batch_count(),
            Self::Gallery(_) | Self::ComplexGallery(_) => None,
        }
    }

    pub fn require_square(&self, name: &Path, purpose: &str, advice: &str) -> Result<()> {
        let may_be_list =
            !self.is_sparse() && matches!(self.shape().1, 3 | 4) && spargo::io::is_named_as_table(name);
        let hint =
            if may_be_list { "; if it lists entries, give it the header `row column value`" } else { "" };
        match self.shape() {
            (rows, columns) if rows == columns => Ok(()),
            (rows, columns) => Err(Error::Invalid(format!(
                "{} is {rows} × {columns}, but {purpose} needs a square matrix{hint}{advice}",
                name.display()
            ))),
        }
    }

    /// The block size that comes with the matrix.
    pub fn block_size(&self) -> Option<usize> {
        match self {
            Self::File(file) => file.block_size(),
            Self::Gallery(matrix) => Some(matrix.block_size()),
            Self::ComplexGallery(matrix) => Some(matrix.block_size()),
        }
    }

    /// The block size at which the matrix keeps just its own entries.
    pub fn gallery_block_size(&self) -> usize {
        if let Self::Gallery(matrix) = self { matrix.block_size() } else { 1 }
    }

    /// The number of the first row, in messages.
    pub fn index_base(&self) -> usize {
        match self {
            Self::File(file) => file.index_base,
            Self::Gallery(_) | Self::ComplexGallery(_) => 0,
        }
    }

    pub fn into_csr<T: Scalar>(self) -> Result<Csr<'static, T>> {
        match self {
            Self::File(file) => file.into_sparse(),
            Self::Gallery(matrix) => matrix.cast()?.to_csr(),
            Self::ComplexGallery(matrix) => matrix.cast()?.to_csr(),
        }
    }

    pub fn into_dense<T: Scalar>(self) -> Result<Dense<'static, T>> {
        match self {
            Self::File(file) => file.into_dense(),
            Self::Gallery(matrix) => matrix.cast()?.to_dense(),
            Self::ComplexGallery(matrix) => matrix.cast()?.to_dense(),
        }
    }

    pub fn into_batch<T: Scalar>(self) -> Result<Batch<'static, T>> {
        match self {
            Self::File(file) => file.into_batch(),
            gallery => gallery.into_dense().map(Batch::from),
        }
    }

    /// The matrix as its file stores it. A sparse one is in blocks of this size, or else in those that it was made in.
    pub fn into_matrix<T: Scalar>(self, block_size: Option<usize>) -> Result<spargo::Matrix<'static, T>> {
        if self.batch_count().is_some() {
            self.into_batch().map(Into::into)
        } else if self.is_sparse() {
            let block_size = block_size.unwrap_or(self.gallery_block_size());
            self.into_bsr(block_size).map(Into::into)
        } else {
            self.into_dense().map(Into::into)
        }
    }

    pub fn into_bsr<T: Scalar>(self, block_size: usize) -> Result<Bsr<'static, T>> {
        match self {
            Self::Gallery(matrix) if matrix.block_size() == block_size => matrix.cast(),
            _ if block_size == 1 => self.into_csr().map(Bsr::from),
            _ => self.into_csr()?.to_bsr(block_size),
        }
    }
}

/// NAME, of `gallery:NAME`.
pub fn in_gallery(name: &Path) -> Option<&str> {
    name.to_str()?.strip_prefix("gallery:")
}

/// A name for a plot's title.
pub fn title(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, " ")
}
