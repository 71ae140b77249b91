//! Reading: batches of lines are parsed in parallel while the next is fetched.

use rayon::prelude::*;

use super::{
    body::Piece,
    header::{Header, Partial},
};
use crate::{
    Coo, Dense, Layout, Scalar,
    device::host,
    io::{
        failure::{Failure, Outcome},
        file::{Contents, Stored, Values},
        symmetry::Symmetry,
        text::{Lines, split_line},
    },
    names::counted,
};

/// The text that a thread parses at a time. Its entries stay in the cache until they are appended.
const PIECE_BYTES: usize = 1 << 17;

pub(in crate::io) fn read(mut text: Lines) -> Outcome<Contents> {
    let mut partial = Partial::default();
    let header = loop {
        let (_, line) = text.next()?.ok_or_else(|| partial.incomplete())?;
        if let Some(header) = partial.push(line)? {
            break header;
        }
    };
    let batch = text.take_ahead();
    let values = match header.banner.parts {
        2 => Values::Complex(assemble(read_entries(text, batch, &header, partial.lines)?, &header)?),
        _ => Values::Real(assemble(read_entries(text, batch, &header, partial.lines)?, &header)?),
    };
    let one_dimensional = header.banner.vector || header.shape.1 == 1;
    Ok(Contents { block_size: header.block_size, one_dimensional, ..values.into() })
}

fn read_entries<T: Scalar>(
    mut text: Lines,
    mut batch: Vec<u8>,
    header: &Header,
    lines: usize,
) -> Outcome<Piece<T>> {
    // The header is not trusted with more memory than the file's size suggests.
    let room = header.entries.min(text.meter.stored_bytes as usize / 4);
    let index_room = if header.banner.coordinate { room } else { 0 };
    let mut all = Piece {
        rows: host::room(index_room)?,
        columns: host::room(index_room)?,
        values: host::room(room)?,
        lines,
        flaw: None,
    };
    // The pieces' entries take up to four times the room of their text.
    host::expect_to_need(4 * batch.len())?;
    let (mut next, mut pieces) = (Vec::new(), Vec::<Piece<T>>::new());
    loop {
        let texts = cut(&batch);
        pieces.resize_with(pieces.len().max(texts.len()), Piece::default);
        let mut parse = || {
            pieces.par_iter_mut().zip(&texts).for_each(|(piece, text)| piece.parse(text, header, usize::MAX))
        };
        let fetched = rayon::in_place_scope(|scope| {
            scope.spawn(|_| parse());
            text.next_batch(&mut next)
        });
        for (piece, text) in pieces.iter_mut().zip(texts) {
            let left = header.entries - all.values.len();
            if piece.values.len() > left {
                piece.parse(text, header, left + 1);
                piece.flaw = Some(format!(
                    "the size line promises {}, but there are more",
                    counted(header.entries, "entry")
                ));
            }
            all.lines += piece.lines;
            if let Some(flaw) = piece.flaw.take() {
                let cut_off = next.is_empty()
                    && all.values.len() + piece.values.len() < header.entries
                    && is_last_unended(text, piece.lines);
                return Err(Failure::on_line(
                    all.lines,
                    if cut_off { format!("the file is truncated: {flaw}") } else { flaw },
                ));
            }
            host::reserve(&mut all.rows, piece.rows.len())?;
            host::reserve(&mut all.columns, piece.columns.len())?;
            host::reserve(&mut all.values, piece.values.len())?;
            all.rows.extend_from_slice(&piece.rows);
            all.columns.extend_from_slice(&piece.columns);
            all.values.extend_from_slice(&piece.values);
        }
        fetched?;
        if next.is_empty() {
            break;
        }
        std::mem::swap(&mut batch, &mut next);
    }
    match (all.values.len(), header.entries) {
        (found, promised) if found == promised => Ok(all),
        (found, promised) => Err(Failure::new(format!(
            "the file is truncated: it has {found} of the {promised} entries that its size line promises"
        ))),
    }
}

/// Whether a line, counted from 1, lacks its end.
fn is_last_unended(text: &[u8], line: usize) -> bool {
    crate::io::text::count_lines(text) < line
}

fn cut(mut batch: &[u8]) -> Vec<&[u8]> {
    let mut texts = Vec::new();
    while !batch.is_empty() {
        let after = split_line(&batch[batch.len().min(PIECE_BYTES)..]).1;
        texts.push(&batch[..batch.len() - after.len()]);
        batch = after;
    }
    texts
}

/// Fills in the triangle that a symmetry leaves out.
fn assemble<T: Scalar>(
    Piece { rows, columns, mut values, .. }: Piece<T>,
    header: &Header,
) -> Outcome<Stored<T>> {
    let (shape, symmetry, n) = (header.shape, header.banner.symmetry, header.shape.0);
    if !header.banner.coordinate {
        if symmetry != Symmetry::General {
            let lower =
                (0..n).flat_map(|j| (j + usize::from(symmetry == Symmetry::Skew)..n).map(move |i| (i, j)));
            let listed = std::mem::replace(&mut values, host::zeros(n * n)?);
            lower.zip(listed).for_each(|((i, j), value)| {
                (values[i * n + j], values[j * n + i]) = (symmetry.mirrored(value), value)
            });
        }
        return Ok(Stored::Dense(Dense::new(shape, Layout::ColumnMajor, values)?));
    }
    symmetry.completed(Coo { shape, rows, columns, values }).map(Stored::Sparse)
}
