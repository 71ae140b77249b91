//! Samples of a field, one to a row.

use std::{fs::File, path::Path};

use super::{
    MatrixFile,
    failure::{Failure, Outcome},
    format::Format,
    npy, table,
};
use crate::{Dense, Layout, Progress, Result, Scalar};

/// Samples in the precision that their file has.
#[derive(Debug)]
pub enum Samples {
    /// Of 32 bits or fewer.
    Single(Dense<'static, f32>),
    /// Of 64 bits, or integers, or text.
    Double(Dense<'static, f64>),
}

impl Samples {
    /// The number of samples, and that of sites.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Single(matrix) => matrix.shape(),
            Self::Double(matrix) => matrix.shape(),
        }
    }
}

/// A matrix with a row for each sample and a column for each site.
#[derive(Debug)]
#[non_exhaustive]
pub struct SampleFile {
    /// The values.
    pub samples: Samples,
    /// The shape in the file. An `.npy` of one axis is one sample, and one of more than two has its sites along all but the first.
    pub shape: Vec<usize>,
    /// The number that the file's users give its first row.
    pub index_base: usize,
    /// What a user should know about how the file was understood.
    pub notes: Vec<String>,
}

impl SampleFile {
    /// Reads a whole file, in the format that its extension names. A table may have a header that numbers the sites.
    pub fn read(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        Self::read_as(path.as_ref(), table::Kind::Samples, progress)
    }

    /// Likewise, for so many sites. A table's cells that are empty, or say that a value is missing, become NaNs.
    pub fn read_with_gaps(path: impl AsRef<Path>, sites: usize, progress: &Progress) -> Result<Self> {
        Self::read_as(path.as_ref(), table::Kind::SamplesWithGaps { sites }, progress)
    }

    fn read_as(path: &Path, kind: table::Kind, progress: &Progress) -> Result<Self> {
        if let Ok(Format::Npy) = Format::of(path) {
            return Self::read_npy(path).map_err(|failure| failure.in_file(path));
        }
        let file = MatrixFile::read_as(path, kind, progress)?;
        let ((rows, columns), index_base, notes) = (file.shape(), file.index_base, file.notes.clone());
        Ok(Self {
            samples: Samples::Double(file.into_dense()?),
            shape: vec![rows, columns],
            index_base,
            notes,
        })
    }

    /// Single precision is read as it is, since samples may take most of the memory.
    fn read_npy(path: &Path) -> Outcome<Self> {
        fn matrix<T: Scalar>(array: npy::Array<File>) -> Outcome<Dense<'static, T>> {
            Ok(match array.shape[..] {
                [] => return Err(Failure::new("expected samples, but found a single number")),
                [sites] => Dense::new((1, sites), Layout::RowMajor, array.numbers()?)?,
                [rows, sites] => Dense::new((rows, sites), array.layout, array.numbers()?)?,
                [rows, ref grid @ ..] => {
                    Dense::new((rows, grid.iter().product()), Layout::RowMajor, array.numbers_in_c_order()?)?
                }
            })
        }
        let array = npy::Array::open(File::open(path)?)?;
        if array.is_complex() {
            return Err(Failure::new("samples must be real, but these are complex"));
        }
        array.check_extent()?;
        let shape = array.shape.clone();
        let notes =
            Vec::from_iter((shape.len() > 2).then(|| {
                "the first axis counts the samples, and the sites are the others in C order".into()
            }));
        let samples = if array.is_single_precision() {
            Samples::Single(matrix(array)?)
        } else {
            Samples::Double(matrix(array)?)
        };
        Ok(Self { samples, shape, index_base: 0, notes })
    }
}
