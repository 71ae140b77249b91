//! What a cell holds: a number, a gap or a word.

use crate::io::number::Decimals;

pub(super) fn is_number(cell: &str) -> bool {
    Decimals::default().parse(cell.as_bytes(), 0).is_some()
}

/// A count or an id in bare digits. spargo writes `1.0` or `+1` where that could pass for a header or an index.
pub(super) fn digits(cell: &str) -> Option<usize> {
    cell.parse().ok().filter(|_| !cell.starts_with('+'))
}

/// Whether a cell is empty or marks a missing value. A spreadsheet's errors, such as `#NV`, are all capitals.
pub(super) fn is_gap(cell: &str) -> bool {
    let is_opening = |first: char| first.is_uppercase() || "#¡¿".contains(first);
    let is_error = cell.len() > 2 && cell.strip_prefix('#').is_some_and(|code| code.starts_with(is_opening));
    let marks = ["", "na", "n/a", "#n/a", "null", "none", "?"];
    (is_error && !cell.contains(|symbol: char| symbol.is_lowercase() || symbol == ' '))
        || marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

pub(super) fn is_word(cell: &str) -> bool {
    !is_number(cell) && !is_gap(cell)
}

/// Whether a cell opens with a letter, after any signs.
pub(super) fn is_name(cell: &str) -> bool {
    cell.chars().find(|symbol| symbol.is_alphanumeric()).is_some_and(char::is_alphabetic) && is_word(cell)
}

/// Whether a cell is a name, or a date such as `2020-01-31` or `31.1.2020`. `5%` and `TRUE` are neither.
pub(super) fn is_label(cell: &str) -> bool {
    let is_dotted = cell.split('.').count() == 3 && cell.split('.').all(|group| group.len() != 3);
    let is_date = cell.starts_with(char::is_numeric) && (is_dotted || cell.contains(['-', '/', ':']));
    let is_truth = cell.to_lowercase().parse::<bool>().is_ok();
    is_word(cell) && !is_truth && (is_date || cell.starts_with(char::is_alphabetic))
}
