//! Reading: batches of lines are parsed in parallel while the next is fetched.

use rayon::prelude::*;

use super::{
    body::Piece,
    header::{Header, Partial, Symmetry},
};
use crate::{
    Coo, Dense, Layout, Scalar,
    device::host,
    io::{
        failure::{Failure, Outcome},
        file::{Contents, Stored, Values},
        text::{Text, split_line},
    },
    matrix::check_entry_count,
    names::counted,
};

/// The text that a thread parses at a time. Its entries stay in the cache until they are appended.
const PIECE_BYTES: usize = 1 << 17;

pub(in crate::io) fn read(mut text: Text) -> Outcome<Contents> {
    let (mut partial, mut batch, mut start) = (Partial::default(), Vec::new(), 0);
    let header = loop {
        if start == batch.len() {
            text.next_batch(&mut batch)?;
            start = 0;
        }
        let line = split_line(&batch[start..]).0;
        start += line.len();
        if line.is_empty() {
            return Err(partial.incomplete());
        } else if let Some(header) = partial.push(line)? {
            break header;
        }
    };
    batch.drain(..start);
    let values = match header.banner.parts {
        2 => Values::Complex(assemble(read_entries(text, batch, &header, partial.lines)?, &header)?),
        _ => Values::Real(assemble(read_entries(text, batch, &header, partial.lines)?, &header)?),
    };
    let one_dimensional = header.banner.vector || header.shape.1 == 1;
    Ok(Contents { block_size: header.block_size, one_dimensional, ..values.into() })
}

fn read_entries<T: Scalar>(
    mut text: Text,
    mut batch: Vec<u8>,
    header: &Header,
    lines: usize,
) -> Outcome<Piece<T>> {
    // The header is not trusted with more memory than the file's size suggests.
    let room = header.entries.min(text.stored_bytes / 4);
    let index_room = if header.banner.coordinate { room } else { 0 };
    let mut all = Piece {
        rows: host::room(index_room)?,
        columns: host::room(index_room)?,
        values: host::room(room)?,
        lines,
        flaw: None,
    };
    let (mut next, mut pieces) = (Vec::new(), Vec::<Piece<T>>::new());
    loop {
        let texts = cut(&batch);
        pieces.resize_with(pieces.len().max(texts.len()), Piece::default);
        let parse = || {
            pieces.par_iter_mut().zip(&texts).for_each(|(piece, text)| piece.parse(text, header, usize::MAX))
        };
        let fetched = rayon::join(|| text.next_batch(&mut next), parse).0;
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
    Piece { mut rows, mut columns, mut values, .. }: Piece<T>,
    header: &Header,
) -> Outcome<Stored<T>> {
    let (shape, symmetry, n) = (header.shape, header.banner.symmetry, header.shape.0);
    let mirrored = |value: T| match symmetry {
        Symmetry::Skew => -value,
        Symmetry::Hermitian => value.conj(),
        Symmetry::General | Symmetry::Symmetric => value,
    };
    if !header.banner.coordinate {
        if symmetry != Symmetry::General {
            let lower =
                (0..n).flat_map(|j| (j + usize::from(symmetry == Symmetry::Skew)..n).map(move |i| (i, j)));
            let listed = std::mem::replace(&mut values, host::zeros(n * n)?);
            lower.zip(listed).for_each(|((i, j), value)| {
                (values[i * n + j], values[j * n + i]) = (mirrored(value), value)
            });
        }
        return Ok(Stored::Dense(Dense::new(shape, Layout::ColumnMajor, values)?));
    }
    if symmetry != Symmetry::General {
        check_one_sided(&rows, &columns)?;
        for k in 0..values.len() {
            if rows[k] != columns[k] {
                rows.push(columns[k]);
                columns.push(rows[k]);
                values.push(mirrored(values[k]));
            }
        }
        check_entry_count(values.len())?;
    }
    Ok(Stored::Sparse(Coo { shape, rows, columns, values }))
}

/// A symmetric file may list either entry of a pair. If it lists both, they may or may not be meant to add up.
fn check_one_sided(rows: &[u32], columns: &[u32]) -> Outcome<()> {
    let places = || rows.iter().zip(columns);
    if places().all(|(i, j)| i >= j) || places().all(|(i, j)| i <= j) {
        return Ok(());
    }
    let mut above: Vec<_> = places().filter(|(i, j)| i < j).collect();
    above.par_sort_unstable();
    places().find(|&(i, j)| above.binary_search(&(j, i)).is_ok()).map_or(Ok(()), |(i, j)| {
        let (i, j, advice) = (i + 1, j + 1, "keep one triangle, or call it general");
        Err(Failure::new(format!(
            "the banner declares a symmetry, but both ({i}, {j}) and ({j}, {i}) are listed; {advice}"
        )))
    })
}
