//! Samples of a field, one to a row.

use std::{io::Read, mem, path::Path};

use super::{
    MatrixFile, Reader,
    failure::{Failure, Outcome},
    npy,
    reader::{Opened, Purpose},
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
    /// The sites' names, if the file has a header.
    pub names: Vec<String>,
    /// What a user should know about how the file was understood.
    pub notes: Vec<String>,
}

impl Reader {
    /// Reads a row for each sample. A table may have a header that names or numbers the sites, and dates before them.
    ///
    /// Its cells that are empty, or say that a value is missing, become NaNs.
    pub fn samples(&self, path: impl AsRef<Path>) -> Result<SampleFile> {
        self.read_samples(path.as_ref(), None)
    }

    /// Likewise, for so many sites. A row with nothing but separators is then a sample too.
    pub fn samples_with_gaps(&self, path: impl AsRef<Path>, sites: usize) -> Result<SampleFile> {
        self.read_samples(path.as_ref(), Some(sites))
    }

    fn read_samples(&self, path: &Path, sites: Option<usize>) -> Result<SampleFile> {
        let purpose = Purpose::Samples { sites };
        let read = |opened| {
            let mut file = match opened {
                Opened::Array(array) => return SampleFile::of_array(array),
                other => MatrixFile::new(other, path, purpose, self)?,
            };
            let (names, notes) = (mem::take(&mut file.contents.names), mem::take(&mut file.notes));
            let (shape, index_base) = (<[_; 2]>::from(file.shape()).into(), file.index_base);
            Ok(SampleFile { samples: Samples::Double(file.into_dense()?), shape, index_base, names, notes })
        };
        self.open(path, purpose).and_then(read).map_err(|failure| failure.in_file(path))
    }
}

impl SampleFile {
    /// Reads a whole file, as [`Reader::samples`] does.
    pub fn read(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        Reader::default().progress(progress.clone()).samples(path)
    }

    /// Reads a whole file, as [`Reader::samples_with_gaps`] does.
    pub fn read_with_gaps(path: impl AsRef<Path>, sites: usize, progress: &Progress) -> Result<Self> {
        Reader::default().progress(progress.clone()).samples_with_gaps(path, sites)
    }

    /// Single precision is read as it is, since samples may take most of the memory.
    fn of_array(array: npy::Array<impl Read>) -> Outcome<Self> {
        fn matrix<T: Scalar>(array: npy::Array<impl Read>) -> Outcome<Dense<'static, T>> {
            Ok(match array.shape[..] {
                [] => return Err(Failure::new("expected samples, but found a single number")),
                [sites] => Dense::new((1, sites), Layout::RowMajor, array.numbers()?)?,
                [rows, sites] => Dense::new((rows, sites), array.layout, array.numbers()?)?,
                [rows, ref grid @ ..] => {
                    Dense::new((rows, grid.iter().product()), Layout::RowMajor, array.numbers_in_c_order()?)?
                }
            })
        }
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
        Ok(Self { samples, shape, index_base: 0, names: Vec::new(), notes })
    }
}
