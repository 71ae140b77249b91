//! Text files, in batches of whole lines.

use std::{
    fs::File,
    io::{BufReader, Read, Seek, Write},
    ops::Range,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;

use super::failure::{Failure, Outcome};
use crate::Progress;

/// The size of a batch, and so the limit on a line's length.
const BATCH_BYTES: usize = 8 << 20;

/// A text file, decompressed and in UTF-8.
pub(super) struct Text<'a> {
    file: &'a File,
    decoded: Box<dyn Read + Send + 'a>,
    /// The file's size on the disk.
    pub stored_bytes: usize,
    /// The start of a line that the last batch cut off.
    rest: Vec<u8>,
    progress: &'a Progress,
}

impl<'a> Text<'a> {
    pub fn new(file: &'a File, gzip: bool, progress: &'a Progress) -> Outcome<Self> {
        let bytes: Box<dyn Read + Send> = match gzip {
            true => Box::new(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, file))),
            false => Box::new(file),
        };
        let decoded =
            Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes));
        Ok(Self { file, decoded, stored_bytes: file.metadata()?.len() as usize, rest: Vec::new(), progress })
    }

    /// Replaces `batch` by the next lines. It is empty at the end.
    pub fn next_batch(&mut self, batch: &mut Vec<u8>) -> Outcome<()> {
        batch.clear();
        batch.append(&mut self.rest);
        if self.decoded.by_ref().take(BATCH_BYTES as u64).read_to_end(batch)? == BATCH_BYTES {
            let last_end = (0..batch.len() - 1).rev().find(|&at| ends_line(batch, at));
            let last_end =
                last_end.ok_or_else(|| Failure::new(format!("a line is longer than {BATCH_BYTES} bytes")))?;
            self.rest = batch.split_off(last_end + 1);
        }
        let position = self.file.stream_position().unwrap_or_default();
        Ok(self.progress.report(
            "read",
            position as f64 / self.stored_bytes as f64,
            format_args!("{} MB", position / 1_000_000),
        )?)
    }
}

/// Whether the byte at `at` is the last of a line end: LF, CRLF or CR.
#[inline]
pub(super) fn ends_line(text: &[u8], at: usize) -> bool {
    text[at] == b'\n' || (text[at] == b'\r' && text.get(at + 1) != Some(&b'\n'))
}

/// The first line with its end, and what follows.
pub(super) fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at((0..text.len()).find(|&at| ends_line(text, at)).map_or(text.len(), |at| at + 1))
}

pub(super) fn count_lines(text: &[u8]) -> usize {
    (0..text.len()).filter(|&at| ends_line(text, at)).count()
}

/// Writes the text of `count` items, which `format` produces in parallel for ranges of them.
pub(super) fn write_items(
    out: &mut dyn Write,
    count: usize,
    progress: &Progress,
    format: &(dyn Fn(Range<usize>, &mut Vec<u8>) + Sync),
) -> Outcome<()> {
    const PIECE: usize = 1 << 13;
    let mut pieces = vec![Vec::new(); 64];
    for first in (0..count).step_by(PIECE * pieces.len()) {
        progress.report("write", first as f64 / count as f64, format_args!("{first} entries"))?;
        pieces.par_iter_mut().enumerate().for_each(|(k, piece)| {
            piece.clear();
            format(count.min(first + k * PIECE)..count.min(first + (k + 1) * PIECE), piece);
        });
        pieces.iter().try_for_each(|piece| out.write_all(piece))?;
    }
    Ok(())
}
