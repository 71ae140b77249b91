//! Text files, by the line or in batches of whole lines.

use std::{
    io::{Read, Write},
    mem,
    ops::Range,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;

use super::{
    failure::{Outcome, refuse},
    stream::{Meter, Stream},
};
use crate::{Progress, device::host};

const BATCH_BYTES: usize = 8 << 20;

pub(super) const MAX_LINE_BYTES: usize = 1 << 30;

/// A text file in UTF-8.
pub(super) struct Lines<'a> {
    decoded: Box<dyn Read + 'a>,
    pub meter: Meter,
    /// Whole lines, of which those from `position` are still to come.
    batch: Vec<u8>,
    position: usize,
    /// The number of the last line that was given out.
    line: usize,
    /// The start of a line that the last batch cut off.
    rest: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(stream: Stream<'a>) -> Outcome<Self> {
        let meter = stream.meter.clone();
        let decoded =
            Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(stream));
        let mut lines = Self { decoded, meter, batch: Vec::new(), position: 0, line: 0, rest: Vec::new() };
        lines.refill().map(|()| lines)
    }

    /// The next lines, as far as they have been fetched.
    pub fn ahead(&self) -> &[u8] {
        &self.batch[self.position..]
    }

    /// The next line's number, and its text with its end.
    pub fn next(&mut self) -> Outcome<Option<(usize, &[u8])>> {
        if self.ahead().is_empty() {
            self.refill()?;
        }
        let line = split_line(&self.batch[self.position..]).0;
        (self.position, self.line) = (self.position + line.len(), self.line + 1);
        Ok((!line.is_empty()).then_some((self.line, line)))
    }

    /// Whether the line that was given out last has no end.
    pub fn is_last_unended(&self) -> bool {
        self.batch[..self.position].last().is_some_and(|last| !b"\r\n".contains(last))
    }

    fn refill(&mut self) -> Outcome<()> {
        let mut batch = mem::take(&mut self.batch);
        self.next_batch(&mut batch)?;
        (self.batch, self.position) = (batch, 0);
        Ok(())
    }

    /// Takes the lines that are [`ahead`](Self::ahead). The others then come by [`next_batch`](Self::next_batch).
    pub fn take_ahead(&mut self) -> Vec<u8> {
        self.batch.drain(..mem::take(&mut self.position));
        mem::take(&mut self.batch)
    }

    /// Replaces `batch` by the next lines. It is empty at the end.
    pub fn next_batch(&mut self, batch: &mut Vec<u8>) -> Outcome<()> {
        batch.clear();
        batch.append(&mut self.rest);
        loop {
            self.meter.report()?;
            let searched = batch.len().saturating_sub(1);
            host::reserve(batch, BATCH_BYTES)?;
            if self.decoded.by_ref().take(BATCH_BYTES as u64).read_to_end(batch)? < BATCH_BYTES {
                return Ok(());
            } else if let Some(last_end) = (searched..batch.len() - 1).rfind(|&at| ends_line(batch, at)) {
                self.rest = batch.split_off(last_end + 1);
                return Ok(());
            } else if batch.len() > MAX_LINE_BYTES {
                refuse!("a line is longer than the limit of {MAX_LINE_BYTES} bytes");
            } else if batch[searched..].contains(&0) {
                refuse!("this is neither text nor a binary format that spargo knows");
            }
        }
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
    /// The longest item is a complex entry with its row and column, and a vector may have twice the room it needs.
    const ITEM_BYTES: usize = 2 * 72;
    let mut pieces = vec![Vec::new(); 64];
    host::expect_to_need(ITEM_BYTES * count.min(PIECE * pieces.len()))?;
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
