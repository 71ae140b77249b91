//! A file's bytes, decompressed, and what their start says of the format.

use std::{
    fs::File,
    io::{self, BufReader, Cursor, Read, Seek},
    path::Path,
    sync::Arc,
};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;

use super::failure::{Outcome, refuse};
use crate::{Progress, device::host};

/// Enough for every magic number. That of a tar archive comes last.
const START_BYTES: u64 = 512;

/// The magic numbers of formats that spargo does not read, and what to say.
const FOREIGN: [(&[u8], &str); 7] = [
    (b"\x89HDF", "this is HDF5; save the array as .npy, or the matrix as .npz or .mtx"),
    (b"CDF\x01", "this is NetCDF; save the array as .npy"),
    (b"MATLAB ", "this is a MATLAB workspace; save the matrix as text, or with SciPy as .npz"),
    (b"PAR1", "this is Parquet; save the table as .csv"),
    (b"\xd0\xcf\x11\xe0", "this is a spreadsheet; save it as .csv"),
    (b"\xfd7zXZ\0", "this is compressed with xz; unpack it, or use gzip or bzip2"),
    (b"\x28\xb5\x2f\xfd", "this is compressed with Zstandard; unpack it, or use gzip or bzip2"),
];

pub(super) struct Stream<'a> {
    bytes: Box<dyn Read + 'a>,
    /// The first bytes, which are still to be read.
    pub start: Vec<u8>,
    /// The number of bytes, unless they are compressed or come from a pipe.
    pub len: Option<u64>,
    pub meter: Meter,
}

/// Reports how much of a file has been read.
#[derive(Clone)]
pub(super) struct Meter {
    file: Arc<File>,
    /// The file's size on the disk.
    pub stored_bytes: u64,
    progress: Progress,
}

impl Meter {
    pub fn report(&self) -> Outcome<()> {
        let position = (&*self.file).stream_position().unwrap_or_default();
        let fraction = position as f64 / self.stored_bytes as f64;
        Ok(self.progress.report("read", fraction, format_args!("{} MB", position / 1_000_000))?)
    }
}

pub(crate) trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

impl<'a> Stream<'a> {
    pub fn open(path: &Path, progress: &Progress) -> Outcome<Self> {
        let file = Arc::new(File::open(path)?);
        let metadata = file.metadata()?;
        let meter = Meter { file: file.clone(), stored_bytes: metadata.len(), progress: progress.clone() };
        let stored = Self::new(file, metadata.is_file().then_some(metadata.len()), meter.clone())?;
        let buffered = |stream| BufReader::with_capacity(1 << 16, stream);
        match stored.start[..] {
            [0x1f, 0x8b, ..] => Self::new(MultiGzDecoder::new(buffered(stored)), None, meter),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
                Self::new(MultiBzDecoder::new(buffered(stored)), None, meter)
            }
            _ => Ok(stored),
        }
    }

    pub fn new(mut bytes: impl Read + 'a, len: Option<u64>, meter: Meter) -> Outcome<Self> {
        let mut start = Vec::new();
        bytes.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        if let Some((_, refusal)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
            refuse!("{refusal}");
        }
        Ok(Self { bytes: Box::new(Cursor::new(start.clone()).chain(bytes)), start, len, meter })
    }

    /// All the bytes, in memory.
    pub fn into_bytes(mut self) -> Outcome<Vec<u8>> {
        const PIECE: usize = 1 << 20;
        let mut bytes = Vec::new();
        loop {
            self.meter.report()?;
            host::reserve(&mut bytes, PIECE)?;
            if self.by_ref().take(PIECE as u64).read_to_end(&mut bytes)? < PIECE {
                return Ok(bytes);
            }
        }
    }

    /// The file itself if it holds just these bytes, and otherwise a copy in memory.
    pub fn into_seekable(self) -> Outcome<Box<dyn Seekable>> {
        Ok(match self.len == Some(self.meter.stored_bytes) {
            true => Box::new(BufReader::new(self.meter.file)),
            false => Box::new(Cursor::new(self.into_bytes()?)),
        })
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}
