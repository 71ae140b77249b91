//! Tables of numbers, a matrix's row to a line, as programs and spreadsheets save them.

use std::io::Write;

use super::{
    failure::{Failure, Outcome, quoted},
    file::{Contents, Stored, Values},
    number::{parse_complex, parse_real, write_real},
    text::{Text, count_lines, write_items},
};
use crate::{Complex64, Dense, Layout, Progress, Scalar};

/// How many lines of titles and headers may stand above the numbers.
const HEADER_LINES: usize = 100;

/// A line's cells that are not empty, each with its column.
type Cells<'a> = [(usize, &'a [u8])];

#[derive(Default)]
pub(super) struct Table {
    real: Vec<f64>,
    /// Empty until a complex number comes.
    imaginary: Vec<f64>,
    /// The columns that the first row of numbers fills.
    columns: Vec<usize>,
    /// The lines above the numbers, each with its cells' count if one of them is a number.
    headers: Vec<(usize, Option<usize>)>,
    /// The cells of the last header, in lower case.
    pub names: Vec<Vec<u8>>,
    /// Whether the last header has an empty corner, as above row labels.
    has_empty_corner: bool,
    has_row_labels: bool,
    decimals: Decimals,
}

/// The evidence on what a comma within a number means.
#[derive(Default)]
struct Decimals {
    point: bool,
    /// The first number with a comma, and its line.
    comma: Option<(usize, String)>,
    /// Whether some comma cannot be grouping thousands.
    certain: bool,
}

pub(super) fn read(text: Text) -> Outcome<Contents> {
    scan(text, |_| Ok(()))?.finish()
}

/// Reads the rows, each of which `check` may refuse with a reason.
pub(super) fn scan(mut text: Text, mut check: impl FnMut(&[f64]) -> Result<(), String>) -> Outcome<Table> {
    let (mut table, mut batch, mut lines, mut separator) = (Table::default(), Vec::new(), 0, None);
    while text.next_batch(&mut batch).map(|()| !batch.is_empty())? {
        let separator = *separator.get_or_insert_with(|| find_separator(&batch));
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(&batch[..]);
        let (mut record, mut counted) = (csv::ByteRecord::new(), 0);
        while reader.read_byte_record(&mut record).map_err(|error| Failure::new(error.to_string()))? {
            let after_previous = record.position().map_or(0, |position| position.byte() as usize);
            let start = after_previous
                + batch[after_previous..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            (lines, counted) = (lines + count_lines(&batch[counted..start]), start);
            let cells =
                record.iter().map(<[u8]>::trim_ascii).filter(|cell| separator != b' ' || !cell.is_empty());
            let cells: Vec<_> = cells.enumerate().filter(|cell| !cell.1.is_empty()).collect();
            let before = table.real.len();
            table.push(&cells, lines + 1)?;
            if before < table.real.len() {
                check(&table.real[before..]).map_err(|reason| Failure::on_line(lines + 1, reason))?;
            }
        }
        lines += count_lines(&batch[counted..]);
    }
    Ok(table)
}

/// Judges by the last line with a digit, since the first ones may be prose.
fn find_separator(text: &[u8]) -> u8 {
    let mut lines = text.rsplit(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let line =
        lines.find(|line| !is_comment(line) && line.iter().any(u8::is_ascii_digit)).unwrap_or_default();
    b";\t|,".iter().copied().find(|separator| line.contains(separator)).unwrap_or(b' ')
}

/// What stands for a missing value, such as `n/a` or a spreadsheet's `#DIV/0!`.
fn is_missing(cell: &[u8]) -> bool {
    let is_error_code = matches!(cell, [b'#', b'A'..=b'Z', .., b'!' | b'?']) && !cell.contains(&b' ');
    is_error_code
        || ["na", "n/a", "#n/a", "null", "none", "?"]
            .iter()
            .any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes()))
}

fn is_comment(start: &[u8]) -> bool {
    matches!(start, [b'#' | b'%', ..]) && !is_missing(start)
}

/// Whether a cell is words, and not a number that is misspelled or missing.
fn is_label(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let opens_with_letter =
        text.chars().find(|symbol| symbol.is_alphanumeric()).is_some_and(char::is_alphabetic);
    opens_with_letter && !is_missing(cell) && parse_real(cell).is_none() && parse_complex(cell).is_none()
}

impl Table {
    fn push(&mut self, mut cells: &Cells, line: usize) -> Outcome<()> {
        if cells.first().is_none_or(|cell| is_comment(cell.1)) {
            return Ok(());
        }
        if self.columns.is_empty() {
            self.has_row_labels = self.has_empty_corner && cells[0].0 == 0 && cells.len() > 1;
            if !self.has_row_labels && self.take_header(cells, line)? {
                return Ok(());
            }
        }
        cells = &cells[usize::from(self.has_row_labels && cells[0].0 == 0)..];
        if self.columns.is_empty() {
            self.columns = cells.iter().map(|cell| cell.0).collect();
        }
        if !cells.iter().map(|cell| &cell.0).eq(&self.columns) {
            let lacking = self.columns.iter().find(|&&column| cells.iter().all(|cell| cell.0 != column));
            let extra = cells.iter().map(|cell| cell.0).find(|column| !self.columns.contains(column));
            let cause = match (lacking, extra) {
                (Some(column), _) => format!("here column {} is empty", column + 1),
                (None, extra) => format!("none in column {}, which is filled here", extra.unwrap_or(0) + 1),
            };
            return Err(Failure::on_line(
                line,
                format!("the first row has {} numbers, but {cause}", self.columns.len()),
            ));
        }
        cells.iter().try_for_each(|&(column, cell)| {
            let not_a_number = || {
                Failure::on_line(line, format!("{} in column {} is not a number", quoted(cell), column + 1))
            };
            self.push_number(cell, line).ok_or_else(not_a_number)
        })
    }

    /// Notes a line above the numbers, or returns false if it is their first.
    fn take_header(&mut self, cells: &Cells, line: usize) -> Outcome<bool> {
        // pandas numbers the columns from 0, after an empty corner.
        let numbered = cells.iter().enumerate().all(|(k, cell)| *cell == (k + 1, k.to_string().as_bytes()))
            && self.headers.is_empty();
        let labels = cells.iter().filter(|cell| is_label(cell.1)).count();
        if !numbered && !is_label(cells[0].1) {
            return Ok(false);
        }
        let names: Vec<_> = cells.iter().map(|cell| cell.1.to_ascii_lowercase()).collect();
        if matches!(&names[..], [row, column, _] if row.starts_with(b"row") && column.starts_with(b"col")) {
            return Err(Failure::on_line(
                line,
                "this lists entries by row and column, but a table must hold the whole matrix; use .mtx",
            ));
        }
        if self.headers.len() == HEADER_LINES {
            return Err(Failure::new(format!(
                "none of the first {HEADER_LINES} rows is all numbers; remove any column of labels"
            )));
        }
        let has_numbers = !numbered && cells.iter().any(|cell| parse_real(cell.1).is_some());
        self.has_empty_corner = cells[0].0 == 1 && (numbered || labels == cells.len());
        self.headers.push((line, has_numbers.then_some(cells.len())));
        self.names = names;
        Ok(true)
    }

    fn push_number(&mut self, cell: &[u8], line: usize) -> Option<()> {
        self.decimals.point |= cell.contains(&b'.');
        if let Some(value) = parse_real(cell).or_else(|| self.decimals.parse_with_comma(cell, line)) {
            self.real.push(value);
            return Some(());
        }
        let value = parse_complex(cell)?;
        self.imaginary.resize(self.real.len(), 0.0);
        self.imaginary.push(value.im);
        self.real.push(value.re);
        Some(())
    }

    /// Whether there is at most a header.
    pub fn is_blank(&self) -> bool {
        self.real.is_empty() && matches!(self.headers[..], [] | [(_, None)])
    }

    pub fn finish(self) -> Outcome<Contents> {
        let Self { real, mut imaginary, columns, headers, decimals, .. } = self;
        if real.is_empty() {
            return Err(Failure::new("the file has no row that is all numbers"));
        }
        if let Some(&(line, _)) = headers.iter().find(|header| header.1 == Some(columns.len())) {
            return Err(Failure::on_line(
                line,
                "this row mixes words and numbers, so it may be a header or a mistake",
            ));
        }
        if let Some((line, number)) = decimals.comma.filter(|_| decimals.point || !decimals.certain) {
            return Err(Failure::on_line(
                line,
                format!("the comma in {number} may group thousands or mark decimals; use a point"),
            ));
        }
        let shape = (real.len() / columns.len(), columns.len());
        let values = if imaginary.is_empty() {
            Values::Real(Stored::Dense(Dense::new(shape, Layout::RowMajor, real)?))
        } else {
            imaginary.resize(real.len(), 0.0);
            let values: Vec<_> =
                real.into_iter().zip(imaginary).map(|(re, im)| Complex64::new(re, im)).collect();
            Values::Complex(Stored::Dense(Dense::new(shape, Layout::RowMajor, values)?))
        };
        let labels = if self.has_row_labels { ", and the first column as labels" } else { "" };
        let header =
            headers.last().map(|(line, _)| format!("skipped the text up to line {line} as a header{labels}"));
        let gap = columns.windows(2).find(|pair| pair[0] + 1 < pair[1]);
        let gap = gap.map(|pair| format!("skipped the columns that are empty, from column {}", pair[0] + 2));
        Ok(Contents {
            one_dimensional: shape.1 == 1,
            notes: header.into_iter().chain(gap).collect(),
            ..values.into()
        })
    }
}

impl Decimals {
    fn parse_with_comma(&mut self, cell: &[u8], line: usize) -> Option<f64> {
        let comma = cell.iter().position(|&byte| byte == b',')?;
        let value = parse_real(&[&cell[..comma], b".", &cell[comma + 1..]].concat())?;
        self.certain |= cell.len() != comma + 4 || !(1.0..1000.0).contains(&value.abs());
        self.comma.get_or_insert_with(|| (line, quoted(cell)));
        Some(value)
    }
}

pub(super) fn write<T: Scalar>(
    out: &mut dyn Write,
    matrix: &Dense<T>,
    separator: u8,
    progress: &Progress,
) -> Outcome<()> {
    let ((rows, columns), entry) = (matrix.shape(), matrix.entries()?);
    write_items(out, rows * columns, progress, &|positions, text| {
        for k in positions {
            let value = entry(k / columns, k % columns).widen();
            write_real(text, value.re);
            if T::IS_COMPLEX {
                text.push(if value.im.is_sign_negative() { b'-' } else { b'+' });
                write_real(text, value.im.abs());
                text.push(b'j');
            }
            text.push(if (k + 1) % columns == 0 { b'\n' } else { separator });
        }
    })
}
