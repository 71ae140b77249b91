//! The lines of entries.

use super::header::{Header, is_separator, words};
use crate::{
    Complex64, Scalar,
    io::{
        failure::quoted,
        number::{parse_real, parse_whole},
        symmetry::Symmetry,
        text::split_line,
    },
};

/// The entries of some lines. An array's have no rows or columns.
#[derive(Default)]
pub(super) struct Piece<T> {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
    pub lines: usize,
    /// What is wrong with the last of the lines.
    pub flaw: Option<String>,
}

/// A row and a column, counted from 1, and a real and an imaginary part.
type Entry = ([usize; 2], [f64; 2]);

/// The entry of a line that lists nothing.
const IMPLIED: Entry = ([1, 1], [1.0, 0.0]);

impl Header {
    fn indices(&self) -> usize {
        usize::from(self.banner.coordinate) * if self.banner.vector { 1 } else { 2 }
    }
}

impl<T: Scalar> Piece<T> {
    /// Replaces the entries by those of `text`, up to the first bad line or the entry that makes `most`.
    pub fn parse(&mut self, mut text: &[u8], header: &Header, most: usize) {
        self.rows.clear();
        self.columns.clear();
        self.values.clear();
        (self.lines, self.flaw) = (0, None);
        while !text.is_empty() && self.flaw.is_none() && self.values.len() < most {
            self.lines += 1;
            let outcome = match plain_line(text, header) {
                Some((entry, rest)) => {
                    text = rest;
                    self.push(entry, header)
                }
                None => {
                    let line;
                    (line, text) = split_line(text);
                    any_line(line, header)
                        .and_then(|entry| entry.map_or(Ok(()), |entry| self.push(entry, header)))
                }
            };
            self.flaw = outcome.err();
        }
    }

    #[inline]
    fn push(&mut self, ([row, column], [re, im]): Entry, header: &Header) -> Result<(), String> {
        let (rows, columns) = header.shape;
        if header.banner.coordinate {
            if row.wrapping_sub(1) >= rows || column.wrapping_sub(1) >= columns {
                return Err(format!(
                    "the entry ({row}, {column}) is outside {rows} × {columns}, counted from 1"
                ));
            }
            if header.banner.symmetry == Symmetry::Skew && row == column && [re, im] != [0.0; 2] {
                return Err(format!(
                    "a skew-symmetric matrix has only zeros on its diagonal, but not in row {row}"
                ));
            }
            self.rows.push(row as u32 - 1);
            self.columns.push(column as u32 - 1);
        }
        self.values.push(T::narrow(Complex64::new(re, im)));
        Ok(())
    }
}

#[inline(always)]
fn skip_separators(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_separator(byte)).count()..]
}

/// The fast path, for a line as programs write it. Returns its entry and the text after it.
#[inline(always)]
fn plain_line<'a>(mut text: &'a [u8], header: &Header) -> Option<(Entry, &'a [u8])> {
    let (mut place, mut value) = IMPLIED;
    let at_end_of_word = |rest: &[u8]| rest.first().is_some_and(|&byte| byte <= b' ');
    for index in &mut place[..header.indices()] {
        text = skip_separators(text);
        let mut digits = 0;
        *index = 0;
        while let Some(digit @ 0..=9) = text.get(digits).map(|byte| byte.wrapping_sub(b'0')) {
            (*index, digits) = (index.wrapping_mul(10).wrapping_add(digit.into()), digits + 1);
        }
        text = Some(&text[digits..]).filter(|rest| (1..19).contains(&digits) && at_end_of_word(rest))?;
    }
    for part in &mut value[..header.banner.parts] {
        text = skip_separators(text);
        let used;
        (*part, used) = fast_float2::parse_partial(text).ok()?;
        text = Some(&text[used..]).filter(|rest| at_end_of_word(rest))?;
    }
    match skip_separators(text) {
        [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => Some(((place, value), rest)),
        _ => None,
    }
}

/// Any other line: an entry, a comment, a blank, or a mistake.
#[cold]
fn any_line(line: &[u8], header: &Header) -> Result<Option<Entry>, String> {
    let (mut fields, indices, parts) =
        (words(line).collect::<Vec<_>>(), header.indices(), header.banner.parts);
    // DUNE writes a complex number as `(re,im)`.
    if let (2, [.., re, im]) = (parts, &mut fields[..])
        && let Some(bare) = re.strip_prefix(b"(").zip(im.strip_suffix(b")"))
    {
        (*re, *im) = bare;
    }
    if fields.is_empty() {
        return Ok(None);
    }
    if fields.len() != indices + parts {
        let expected =
            [&["row", "column"][..indices], [&[][..], &["value"], &["real", "imaginary"]][parts]].concat();
        let hint = if line.contains(&b',') { "; a decimal comma must be a point" } else { "" };
        return Err(format!(
            "expected \"{}\", but found {}{hint}",
            expected.join(" "),
            quoted(line.trim_ascii())
        ));
    }
    let (mut place, mut value) = IMPLIED;
    for (index, field) in place.iter_mut().zip(&fields[..indices]) {
        *index = parse_whole(field).ok_or_else(|| format!("{} is not an index", quoted(field)))?;
    }
    for (part, field) in value.iter_mut().zip(&fields[indices..]) {
        *part = parse_real(field).ok_or_else(|| format!("{} is not a number", quoted(field)))?;
    }
    Ok(Some((place, value)))
}
