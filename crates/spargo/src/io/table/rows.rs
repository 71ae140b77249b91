//! Text as rows of cells.

use csv::StringRecord;
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::{HEAD_ROWS, is_gap, is_number, is_word};
use crate::io::{
    failure::{Outcome, refuse},
    text::Lines,
};

#[derive(Clone, Default)]
pub(in crate::io) struct Row {
    pub line: usize,
    pub cells: StringRecord,
    /// The number of cells up to the last that is not empty.
    pub filled: usize,
    /// Whether it opens with a quote but does not end with one, as R's rows with their names do.
    pub has_quoted_name: bool,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn texts(&self) -> Vec<&str> {
        (0..self.filled).map(|column| self.cell(column)).collect()
    }

    pub fn has_number(&self) -> bool {
        self.cells.iter().any(is_number)
    }
}

pub(in crate::io) struct Rows<'a> {
    lines: Lines<'a>,
    /// For quoted cells, with room for one.
    parser: (Reader, Vec<u8>),
    pub separator: char,
    /// Whether a blank line is a row whose one cell is empty.
    pub keeps_blank_lines: bool,
    /// Those so far, each with its line and without its mark.
    pub comments: Vec<(usize, String)>,
}

impl<'a> Rows<'a> {
    /// `header` settles whether one name above lines like `1,5` heads a single column.
    pub fn new(lines: Lines<'a>, header: Option<bool>) -> Outcome<Self> {
        let separator = find_separator(&String::from_utf8_lossy(lines.ahead()), header)?;
        let parser = (ReaderBuilder::new().delimiter(separator as u8).build(), Vec::new());
        Ok(Self { lines, parser, separator, keeps_blank_lines: false, comments: Vec::new() })
    }

    /// The cells of the last two comments above a line, if they could be names. NumPy's may have spaces between them.
    pub fn last_comments(&self, line: usize) -> impl Iterator<Item = Vec<&str>> {
        let texts = self.comments.iter().rev().filter(move |it| it.0 < line).take(2).map(|it| it.1.trim());
        let split = texts.map(|text| match text.contains(self.separator) && self.separator != ' ' {
            true => Vec::from_iter(text.split(self.separator).map(str::trim)),
            false => text.split_whitespace().collect(),
        });
        split.filter(|names| names.iter().all(|name| !is_number(name) && !name.ends_with(':')))
    }

    /// Replaces `row` by the next one, or returns false at the end.
    pub fn next(&mut self, row: &mut Row) -> Outcome<bool> {
        while let Some((line, bytes)) = self.lines.next()? {
            let whole = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
            let whole =
                if self.keeps_blank_lines && whole.trim_ascii().is_empty() { "\"\"".into() } else { whole };
            let text = whole.trim_ascii();
            if text.trim_start_matches('"').starts_with(['#', '%']) && !is_row(text, self.separator) {
                self.comments.push((line, text.trim_start_matches(['#', '%', '"', ' ']).into()));
            } else if !text.is_empty() || (self.separator == '\t' && whole.contains('\t')) {
                (row.line, row.has_quoted_name) = (line, text.starts_with('"') && !text.ends_with('"'));
                return split(&whole, self.separator, &mut self.parser, row).map(|()| true);
            }
        }
        Ok(false)
    }
}

fn split(line: &str, separator: char, parser: &mut (Reader, Vec<u8>), row: &mut Row) -> Outcome<()> {
    let (mut rest, (parser, field)) = (Some(line), parser);
    row.cells.clear();
    // pandas writes the gap in a single column as a pair of quotes.
    row.filled = usize::from(line.trim_ascii() == "\"\"");
    while let Some(line) = rest {
        let end = line.bytes().position(|byte| byte == separator as u8);
        let (is_quoted, follows_edge) = (line.starts_with('"'), row.cells.len() >= 2);
        let mut cell = line[..end.unwrap_or(line.len())].trim_ascii();
        rest = end.map(|end| &line[end + 1..]);
        if is_quoted {
            field.resize(field.len().max(line.len() + 1), 0);
            parser.reset();
            let (state, read, written) = parser.read_field(line.as_bytes(), field);
            if matches!(field[..written], [.., b'\r' | b'\n']) {
                refuse!(line row.line, "a quote opens here, and is not closed on this line");
            }
            cell = str::from_utf8(field[..written].trim_ascii()).unwrap_or_default();
            rest = (state == ReadFieldResult::Field { record_end: false }).then(|| &line[read..]);
        } else if follows_edge && cell.starts_with('{') {
            (cell, rest) = (weight_among(line.trim_ascii()), None);
        } else if follows_edge && separator == ' ' && cell.starts_with('#') && !is_gap(cell) {
            break;
        }
        if separator != ' ' || is_quoted || !cell.is_empty() {
            row.cells.push_field(cell);
            row.filled = if cell.is_empty() { row.filled } else { row.cells.len() };
        }
    }
    Ok(())
}

/// The number in networkx's `{'weight': 2.5}` or `{'weight': np.float64(2.5)}`. Other attributes stay as text.
fn weight_among(attributes: &str) -> &str {
    let value = attributes.split_once("'weight':").and_then(|it| it.1.split([',', '}', ')']).next());
    let number = value.and_then(|it| it.rsplit([' ', '(']).next());
    if attributes.starts_with("{}") { "" } else { number.unwrap_or(attributes) }
}

/// Judges by the last line with a digit, since the first ones may be prose.
fn find_separator(text: &str, header: Option<bool>) -> Outcome<char> {
    let is_comment = |line: &str| line.starts_with(['#', '%']) && !";\t|,".chars().any(|it| is_row(line, it));
    let is_used = |line: &&str| !line.is_empty() && !is_comment(line);
    let lines = text.split(['\r', '\n']).map(str::trim).filter(is_used).take(HEAD_ROWS);
    let last = lines.clone().max_by_key(|line| line.contains(char::is_numeric)).unwrap_or_default();
    let unbracketed = String::from_iter(last.split(['"', '(', ')', '{', '}']).step_by(2));
    let separator = ";\t|,".chars().find(|&it| unbracketed.contains(it)).unwrap_or(' ');

    let name = lines.clone().take_while(|line| !is_number(line)).last().filter(|name| !name.contains(','));
    let mut values = lines.skip_while(|line| !is_number(line));
    let is_one_column = separator == ',' && is_number(last) && values.clone().all(is_number);
    // No number in a second column would be written like the 05 of `0,05`.
    let has_leading_zero = |line: &str| line.contains(",0") && !line.ends_with(",0");
    match (name.filter(|_| is_one_column), header) {
        (Some(_), None) => {
            refuse!("one name may head one column with decimal commas (--header yes), or two (--header no)")
        }
        (Some(_), Some(true)) => Ok(';'),
        (_, None) if is_one_column && values.any(has_leading_zero) => Ok(';'),
        _ => Ok(separator),
    }
}

/// Whether a line that opens as a comment does is a row whose first value is missing, as after `#NV`.
fn is_row(line: &str, separator: char) -> bool {
    let cells = || line.split(separator).map(|cell| cell.trim().trim_matches('"'));
    cells().take(1).all(is_gap) && (!cells().any(is_word) || (separator != ' ' && cells().any(is_number)))
}
