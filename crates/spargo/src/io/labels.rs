//! A table's labels, and rows that may be labels and not data.

use std::collections::HashSet;

use super::{
    failure::{Outcome, quoted, refuse},
    number::{parse_real, parse_with_comma},
    table::{Column, Row, Table, names::Role},
};

pub(super) const BY_POSITION: &str = "to take the rows as they stand, say --header no --columns NUMBERS";

/// No more columns of labels are kept than these.
const MOST_COLUMNS: usize = 8;

const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// A column that is not data.
#[derive(Debug)]
pub(super) struct Labels {
    pub column: Column,
    pub cells: Vec<String>,
}

impl Labels {
    /// Those beside a table's `data`, with no cells yet. Columns chosen without a header are taken as they stand.
    pub fn beside(data: &[Column], table: &Table) -> Vec<Self> {
        if table.chosen.is_some() && table.columns.iter().all(|column| column.name.is_empty()) {
            return Vec::new();
        }
        let used = HashSet::<_>::from_iter(data.iter().map(|column| column.index));
        // Ids may stand under a name that says nothing, such as `WMO`.
        let may_be_label = |column: &Column| column.role.may_be_label() || column.role == Role::Unknown;
        let mut labels =
            Vec::from_iter(table.columns.iter().filter(|it| may_be_label(it) && !used.contains(&it.index)));
        labels.sort_by_key(|column| column.role == Role::Unknown);
        labels
            .into_iter()
            .take(MOST_COLUMNS)
            .map(|column| Self { column: column.clone(), cells: Vec::new() })
            .collect()
    }
}

/// Whether whole numbers are those of more than three rows, counted from 0 or from 1, in any order.
pub(super) fn number_rows(mut numbers: Vec<usize>) -> bool {
    numbers.sort_unstable();
    numbers.len() > 3 && numbers[0] <= 1 && numbers.windows(2).all(|pair| pair[0] + 1 == pair[1])
}

/// Whether a first row of numbers may name the sites, as depths or wavelengths do: most are far outside the range of their column.
pub(super) fn lies_apart(first: &[&str], below: &[&Row]) -> bool {
    /// With so many below it, a true sample is hardly ever further from their range than that is wide.
    const LEAST_ROWS: usize = 20;
    let number = |cell: &str| real(cell).filter(|value| value.is_finite());
    let Some(names) = Option::<Vec<_>>::from_iter(first.iter().map(|cell| number(cell))) else {
        return false;
    };
    let is_outside = |&k: &usize| {
        let values = || below.iter().filter_map(|row| number(row.cell(k)));
        let (least, most) = (values().fold(f64::INFINITY, f64::min), values().fold(-f64::INFINITY, f64::max));
        values().count() >= LEAST_ROWS / 2 && !(2.0 * least - most..=2.0 * most - least).contains(&names[k])
    };
    let differ = names.len() > 2 && names.windows(2).all(|pair| pair[0] != pair[1]);
    differ && below.len() >= LEAST_ROWS && 2 * (0..names.len()).filter(is_outside).count() > names.len()
}

fn real(cell: &str) -> Option<f64> {
    parse_real(cell.as_bytes()).or_else(|| parse_with_comma(cell.as_bytes()))
}

/// Refuses a comment that may be a row with a label like `#2 well`, and a last row that may sum up the others.
pub(super) fn check_rows(labels: &[Labels], table: &Table) -> Outcome<()> {
    let separator = table.rest.separator;
    let is_row = |text: &str| {
        let values = || text.split(separator).skip(1).map(|cell| real(cell.trim()));
        values().count() + 1 == table.columns.len() && values().any(|value| value.is_some())
    };
    let has_names = labels.first().is_some_and(|it| {
        it.column.index == 0 && it.cells.iter().any(|cell| parse_real(cell.as_bytes()).is_none())
    });
    if let Some(&(line, _)) =
        table.rest.comments.iter().find(|(_, text)| has_names && separator != ' ' && is_row(text))
    {
        refuse!(line line, "this may be a comment, or a row whose label starts as one; delete the line or that sign");
    }
    let is_numeric = |cell: &String| cell.starts_with(char::is_numeric);
    for Labels { cells, .. } in labels.iter().take(1).filter(|it| it.column.role != Role::Unknown) {
        let Some((last, others)) =
            cells.split_last().filter(|(last, others)| !last.is_empty() && !others.is_empty())
        else {
            continue;
        };
        if SUMMARIES.contains(&&*last.to_lowercase()) || (others.iter().all(is_numeric) && !is_numeric(last))
        {
            refuse!("the last row, {}, may sum up the others; delete it, or {BY_POSITION}", quoted(last));
        }
    }
    Ok(())
}
