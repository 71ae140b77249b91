//! NumPy's `.npz`: a zip of named `.npy` arrays.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    iter,
};

use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError, write::SimpleFileOptions};

use super::{
    failure::{Failure, Outcome},
    npy::{self, Array},
    stream::Seekable,
};
use crate::{Element, Scalar, device::host, matrix::Rows};

impl From<ZipError> for Failure {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            _ => Failure::new(format!("not an .npz archive, or a damaged one: {error}")),
        }
    }
}

pub(crate) struct Archive {
    zip: ZipArchive<Box<dyn Seekable>>,
    /// What it should hold, in words.
    expected: &'static str,
}

impl Archive {
    pub fn open(bytes: Box<dyn Seekable>, expected: &'static str) -> Outcome<Self> {
        Ok(Self { zip: ZipArchive::new(bytes)?, expected })
    }

    pub fn len(&self) -> usize {
        self.zip.len()
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.zip.index_for_name(&format!("{name}.npy")).or_else(|| self.zip.index_for_name(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub fn member(&mut self, index: usize) -> Outcome<Array<impl Read>> {
        let member = self.zip.by_index(index)?;
        let stored_bytes = member.size();
        Array::new(member, stored_bytes)
    }

    pub fn array(&mut self, name: &str) -> Outcome<Array<impl Read>> {
        let missing = || Failure::new(format!("expected {}, but {name:?} is missing", self.expected));
        self.member(self.find(name).ok_or_else(missing)?)
    }

    pub fn integers(&mut self, name: &str) -> Outcome<Vec<i64>> {
        self.array(name)?.integers()
    }

    pub fn integer(&mut self, name: &str) -> Outcome<i64> {
        only(self.integers(name)?, name)
    }

    /// The entries of an array in C order, all of which must pass a test.
    pub fn reals(&mut self, name: &str, is_valid: impl Fn(f64) -> bool) -> Outcome<Vec<f64>> {
        let array = self.array(name)?;
        let (is_complex, numbers) = (array.is_complex(), array.numbers_in_c_order::<f64>()?);
        if is_complex || !numbers.iter().all(|&x| is_valid(x)) {
            return Err(Failure::new(format!("{name:?} must hold finite real numbers")));
        }
        Ok(numbers)
    }

    pub fn real(&mut self, name: &str, is_valid: impl Fn(f64) -> bool) -> Outcome<f64> {
        only(self.reals(name, is_valid)?, name)
    }
}

fn only<T: Copy>(values: Vec<T>, name: &str) -> Outcome<T> {
    let [value] = values[..] else {
        return Err(Failure::new(format!("{name:?} must be one number, not {}", values.len())));
    };
    Ok(value)
}

/// A file that skips all writes after one has failed. A dropped [`ZipWriter`] tries again, and would print that error.
struct FailsOnce<'a> {
    file: &'a mut File,
    has_failed: bool,
}

impl Write for FailsOnce<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self.has_failed {
            true => self.file.seek_relative(bytes.len() as i64),
            false => self.file.write_all(bytes).inspect_err(|_| self.has_failed = true),
        };
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for FailsOnce<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

pub(crate) struct ArchiveWriter<'a> {
    zip: ZipWriter<BufWriter<FailsOnce<'a>>>,
    options: SimpleFileOptions,
}

impl<'a> ArchiveWriter<'a> {
    pub fn new(file: &'a mut File, compresses: bool) -> Self {
        let options = SimpleFileOptions::default().large_file(true);
        let options = if compresses {
            options.compression_level(Some(2))
        } else {
            options.compression_method(CompressionMethod::Stored)
        };
        Self { zip: ZipWriter::new(BufWriter::new(FailsOnce { file, has_failed: false })), options }
    }

    fn start(&mut self, name: &str) -> Outcome<&mut dyn Write> {
        self.zip.start_file(format!("{name}.npy"), self.options)?;
        Ok(&mut self.zip)
    }

    /// `kind` is NumPy's letter for the type.
    pub fn array<T: Element>(
        &mut self,
        name: &str,
        kind: char,
        shape: &[usize],
        values: &[T],
    ) -> Outcome<()> {
        npy::write_array(self.start(name)?, kind, shape, values)
    }

    /// An array of NumPy's strings, which are UTF-32 and padded to one length.
    pub fn words(&mut self, name: &str, words: &[&str]) -> Outcome<()> {
        let width = words.iter().map(|word| word.chars().count()).fold(1, usize::max);
        let mut bytes = host::room(4 * width * words.len())?;
        for word in words {
            bytes.extend(
                word.chars().chain(iter::repeat('\0')).take(width).flat_map(|it| u32::from(it).to_le_bytes()),
            );
        }
        npy::write_bytes(self.start(name)?, &format!("<U{width}"), &[words.len()], &bytes)
    }

    /// The arrays of a SciPy matrix in a compressed format. `sides` is the shape of its values.
    pub fn sparse<T: Scalar>(
        &mut self,
        format: &[u8; 3],
        shape: (usize, usize),
        lines: &Rows,
        sides: &[usize],
        values: &[T],
    ) -> Outcome<()> {
        for (name, indices) in [("indptr", &lines.offsets), ("indices", &lines.columns)] {
            match i32::try_from(lines.columns.len()) {
                Ok(_) => self.array(name, 'i', &[indices.len()], indices)?,
                Err(_) => self.array(
                    name,
                    'i',
                    &[indices.len()],
                    &Vec::from_iter(indices.iter().map(|&k| u64::from(k))),
                )?,
            }
        }
        npy::write_bytes(self.start("format")?, "|S3", &[], format)?;
        self.array("shape", 'i', &[2], &[shape.0 as i64, shape.1 as i64])?;
        npy::write_scalars(self.start("data")?, sides, values)?;
        npy::write_bytes(self.start("_is_array")?, "|b1", &[], &[1])
    }

    pub fn finish(self) -> Outcome<()> {
        Ok(self.zip.finish()?.flush()?)
    }
}
