//! Tables, as programs and spreadsheets save them. One with two reasonable readings is refused.
//!
//! The first rows show the header and each column's role. What the table is read for then decides which are data.

mod cell;
pub(super) mod edges;
mod header;
pub(super) mod matrix;
pub(super) mod names;
mod rows;

pub(super) use self::rows::Row;
use self::{
    cell::{digits, is_gap, is_label, is_name, is_number, is_word},
    names::{Role, only_count, role_of},
    rows::Rows,
};
use super::{
    failure::{Failure, Outcome, quoted, refuse},
    labels::lies_apart,
    number::{Decimals, Number, parse_real},
    reader::{Purpose, Reader},
    text::Lines,
};

/// So many rows decide the layout, or fewer if they have so many cells.
pub(super) const HEAD_ROWS: usize = 1000;
const HEAD_CELLS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub index: usize,
    pub name: String,
    pub role: Role,
}

impl std::fmt::Display for Column {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "column {}", self.index + 1)?;
        if self.name.is_empty() { Ok(()) } else { write!(f, " ({})", quoted(&self.name)) }
    }
}

pub(super) struct Table<'a> {
    /// The first rows of data, and the source of the others.
    pub head: Vec<Row>,
    pub rest: Rows<'a>,
    /// All but the margins, and those that the user has chosen.
    pub columns: Vec<Column>,
    pub chosen: Option<Vec<Column>>,
    pub purpose: Purpose,
    pub notes: Vec<String>,
    /// The text above the data of a table without a header.
    title: String,
    width: usize,
}

impl<'a> Table<'a> {
    pub fn open(lines: Lines<'a>, purpose: Purpose, reader: &Reader) -> Outcome<Self> {
        let settled = reader.header.or(reader.header_if_unclear);
        let mut rest = Rows::new(lines, if purpose.may_be_one_column() { settled } else { Some(false) })?;
        rest.keeps_blank_lines = purpose == Purpose::Values { keeps_empty_rows: true };
        let (mut head, mut row) = (Vec::new(), Row::default());
        while head.len() < HEAD_ROWS.min(4 + HEAD_CELLS / (1 + row.cells.len())) && rest.next(&mut row)? {
            head.push(row.clone());
        }
        let find = |header| header::find(&head, &rest, purpose, header);
        let (names, start) =
            find(reader.header).or_else(|doubt| settled.map_or(Err(doubt), |_| find(settled)))?;
        let last = head[..start].iter().rfind(|row| row.filled > 0).map(|row| row.line);
        let note = last.map(|line| format!("skipped the text up to line {line} as a header"));

        let mut data = head[start..].to_vec();
        data.retain(|row| row.filled > 0 || purpose.known_sites().is_some());
        let given = if names.is_empty() { reader.given_names(data.first())? } else { None };
        let names = given.as_ref().unwrap_or(&names);
        let width = names.len().max(data.first().map_or(0, |row| row.cells.len()));
        let columns = columns(names, &data, width, purpose);
        let chosen = if given.is_none() { reader.choose(&columns)? } else { None };
        let above = rest.comments.iter().map(|it| &*it.1).chain(head[..start].iter().flat_map(Row::texts));
        let title = Vec::from_iter(above.filter(|_| names.is_empty())).join(" ");
        Ok(Self { head: data, rest, columns, chosen, purpose, notes: Vec::from_iter(note), title, width })
    }

    /// A column's cells in the first rows.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.head.iter().map(move |row| row.cell(column))
    }

    /// Calls `visit` for every row of data, with the numbers in `columns`.
    pub fn for_each<F>(&mut self, columns: &[Column], mut visit: F) -> Outcome<()>
    where
        F: FnMut(&Row, &[Number]) -> Outcome<()>,
    {
        let (mut head, mut row) = (std::mem::take(&mut self.head).into_iter(), Row::default());
        let (mut decimals, mut numbers) = (Decimals::default(), Vec::new());
        let takes_gaps = matches!(self.purpose, Purpose::Samples { .. } | Purpose::Values { .. });
        while head.next().map(|next| row = next).is_some() || self.rest.next(&mut row)? {
            if row.filled > self.width {
                refuse!(line row.line, "this row has {} cells, but the first has {}", row.filled, self.width);
            } else if row.filled > 0 || self.purpose.known_sites().is_some() {
                numbers.clear();
                for column in columns {
                    let cell = row.cell(column.index);
                    let is_gap = || takes_gaps && is_gap(cell) && column.index < row.cells.len();
                    numbers.push(match decimals.parse(cell.as_bytes(), row.line) {
                        Some(number) => number,
                        None if is_gap() => (f64::NAN, None),
                        None if cell.is_empty() => refuse!(line row.line, "{column} is empty"),
                        None => refuse!(line row.line, "{} in {column} is not a number", quoted(cell)),
                    });
                }
                visit(&row, &numbers)?;
            }
        }
        decimals.check()
    }
}

/// A column with neither a name nor a value is a margin, unless it may hold gaps: within the data, or of a site.
fn columns(names: &[&str], data: &[Row], width: usize, purpose: Purpose) -> Vec<Column> {
    let sites = purpose.known_sites().unwrap_or(0);
    let name = |k| names.get(k).copied().unwrap_or_default();
    let is_used = |&k: &usize| !name(k).is_empty() || data.iter().any(|row| !row.cell(k).is_empty());
    let span = (0..width).find(is_used).unwrap_or(0)..(0..width).rfind(is_used).unwrap_or(0);
    let may_be_gaps = |k| names.is_empty() && (span.contains(&k) || (k < sites && span.len() + 1 < sites));
    let corner = usize::from(names.first() == Some(&""));
    let has_quoted_names =
        names.is_empty() && data.iter().all(|row| row.has_quoted_name && digits(row.cell(0)).is_some());
    let are_unnamed = only_count(&names[corner..]);
    let role = |k| {
        let cells = || data.iter().map(|row| row.cell(k)).filter(|cell| !is_gap(cell));
        let may_be_missing = cells().next().is_none() && !matches!(purpose, Purpose::Locations { .. });
        match if are_unnamed || name(k).is_empty() { Role::Unnamed } else { role_of(name(k)) } {
            _ if k < corner || (k == 0 && has_quoted_names) => Role::Label,
            _ if cells().next().is_some() && cells().all(is_label) => Role::Label,
            Role::Tag | Role::Id | Role::Time if cells().any(is_word) => Role::Label,
            // A site may be called ID, for Idaho.
            Role::Tag | Role::Id if may_be_missing || !cells().all(is_whole) => Role::Unknown,
            Role::Tag | Role::Id if only_count(&Vec::from_iter(cells())) && !purpose.has_ids() => Role::Label,
            role => role,
        }
    };
    let kept = (0..width).filter(|k| is_used(k) || may_be_gaps(*k));
    kept.map(|index| Column { index, name: name(index).into(), role: role(index) }).collect()
}

fn is_whole(cell: &str) -> bool {
    parse_real(cell.as_bytes()).is_some_and(|value| value.fract() == 0.0)
}

fn unclear(column: &Column, readings: &str) -> Failure {
    Failure::new(format!("{column} may be {readings}; list the columns to read with --columns LIST"))
}
