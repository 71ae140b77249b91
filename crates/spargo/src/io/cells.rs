//! Lines of cells, as programs and spreadsheets save them.

use super::{
    failure::{Failure, Outcome, quoted},
    number::{parse_complex, parse_real},
    text::{Text, count_lines},
};

/// How many lines of titles and headers may stand above the numbers.
pub(super) const HEADER_LINES: usize = 100;

/// A line's cells that are not empty, each with its column.
pub(super) type Cells<'a> = [(usize, &'a [u8])];

/// It would pass for a comment, and the size line after it for data.
const BANNER: &[u8] = b"%%MatrixMarket";

/// Calls `visit` with the cells of each line that has any, its number, and its width with the empty cells.
pub(super) fn for_each_line(
    mut text: Text,
    mut visit: impl FnMut(&Cells, usize, usize) -> Outcome<()>,
) -> Outcome<()> {
    let (mut batch, mut lines, mut separator) = (Vec::new(), 0, None);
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
            let Some((_, first)) = cells.first() else { continue };
            if first.get(..BANNER.len()).is_some_and(|start| start.eq_ignore_ascii_case(BANNER)) {
                return Err(Failure::on_line(lines + 1, "this is Matrix Market; name the file .mtx"));
            }
            visit(&cells, lines + 1, if separator == b' ' { cells.len() } else { record.len() })?;
        }
        lines += count_lines(&batch[counted..]);
    }
    Ok(())
}

/// Judges by the last line with a digit, if any has one, since the first ones may be prose.
fn find_separator(text: &[u8]) -> u8 {
    let lines = text.rsplit(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let mut lines = lines.filter(|line| !line.is_empty() && !is_comment(line));
    let line =
        lines.clone().find(|line| line.iter().any(u8::is_ascii_digit)).or(lines.next()).unwrap_or_default();
    b";\t|,".iter().copied().find(|separator| line.contains(separator)).unwrap_or(b' ')
}

/// What stands for a missing value, such as `n/a` or a spreadsheet's `#DIV/0!`.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    let is_error_code = matches!(cell, [b'#', b'A'..=b'Z', .., b'!' | b'?']) && !cell.contains(&b' ');
    is_error_code
        || ["na", "n/a", "#n/a", "null", "none", "?"]
            .iter()
            .any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes()))
}

pub(super) fn is_comment(start: &[u8]) -> bool {
    matches!(start, [b'#' | b'%', ..]) && !is_missing(start)
}

/// Whether a cell is words, and not a number that is misspelled or missing.
pub(super) fn is_label(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let opens_with_letter =
        text.chars().find(|symbol| symbol.is_alphanumeric()).is_some_and(char::is_alphabetic);
    opens_with_letter && !is_missing(cell) && parse_real(cell).is_none() && parse_complex(cell).is_none()
}

/// Whether a line numbers the columns from 0 after an empty corner, as pandas does.
pub(super) fn is_numbered(cells: &Cells) -> bool {
    cells.iter().enumerate().all(|(k, cell)| *cell == (k + 1, k.to_string().as_bytes()))
}

/// The lines of words above the numbers, each with its count of cells if one of them is a number.
#[derive(Default)]
pub(super) struct Headers(Vec<(usize, Option<usize>)>);

impl Headers {
    pub fn first_line(&self) -> Option<usize> {
        self.0.first().map(|header| header.0)
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == HEADER_LINES
    }

    /// As a record, the line would have `count` cells.
    pub fn push(&mut self, cells: &Cells, count: usize, line: usize) {
        let has_numbers = !is_numbered(cells) && cells.iter().any(|cell| parse_real(cell.1).is_some());
        self.0.push((line, has_numbers.then_some(count)));
    }

    /// Refuses one that could be a `record` of so many cells, with a slip in it.
    pub fn check(&self, cells: usize, record: &str) -> Outcome<()> {
        let Some(&(line, _)) = self.0.iter().find(|header| header.1 == Some(cells)) else { return Ok(()) };
        Err(Failure::on_line(
            line,
            format!("this {record} mixes words and numbers, so it may be a header or a mistake"),
        ))
    }

    pub fn note(&self) -> Option<String> {
        self.0.last().map(|(line, _)| format!("skipped the text up to line {line} as a header"))
    }
}

/// The evidence on what a comma within a number means.
#[derive(Default)]
pub(super) struct Decimals {
    point: bool,
    /// The first number with a comma, and its line.
    comma: Option<(usize, String)>,
    /// Whether some comma cannot be grouping thousands.
    certain: bool,
}

impl Decimals {
    pub fn parse(&mut self, cell: &[u8], line: usize) -> Option<f64> {
        self.point |= cell.contains(&b'.');
        parse_real(cell).or_else(|| self.parse_with_comma(cell, line))
    }

    /// Refuses commas that may have meant something else.
    pub fn check(self) -> Outcome<()> {
        if let Some((line, number)) = self.comma.filter(|_| self.point || !self.certain) {
            return Err(Failure::on_line(
                line,
                format!("the comma in {number} may group thousands or mark decimals; use a point"),
            ));
        }
        Ok(())
    }

    fn parse_with_comma(&mut self, cell: &[u8], line: usize) -> Option<f64> {
        let comma = cell.iter().position(|&byte| byte == b',')?;
        let value = parse_real(&[&cell[..comma], b".", &cell[comma + 1..]].concat())?;
        self.certain |= cell.len() != comma + 4 || !(1.0..1000.0).contains(&value.abs());
        self.comma.get_or_insert_with(|| (line, quoted(cell)));
        Some(value)
    }
}
