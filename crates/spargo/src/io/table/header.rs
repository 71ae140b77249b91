//! Where a table's data begin, and which line names its columns.

use super::{Purpose, Role, Row, Rows, digits, is_name, is_number, is_word, lies_apart, only_count, role_of};
use crate::io::failure::{Outcome, refuse};

/// Station numbers are told from a first sample if each is this many times as large as all values below it.
const FAR: f64 = 100.0;

/// The names, which are none without a header, and the index of the first row of data.
type Found<'a> = Outcome<(Vec<&'a str>, usize)>;

pub(super) fn find<'a>(rows: &'a [Row], file: &'a Rows, purpose: Purpose, header: Option<bool>) -> Found<'a> {
    // The last row with a number shows how wide the data are, and where they have words.
    let Some(model) = rows.iter().rfind(|row| row.has_number()) else {
        let last = rows.iter().rposition(|row| row.cells.iter().any(is_word));
        return Ok(last.map_or((Vec::new(), 0), |last| (rows[last].texts(), last + 1)));
    };
    let (start, first) = find_data(rows, model);
    let below = Vec::from_iter(rows[first + 1..].iter().filter(|row| row.has_number()));
    let is_index = below.len() > 1 && only_count(&Vec::from_iter(below.iter().map(|row| row.cell(0))));

    // Of the lines above, the header is the one that fits, and has the most known names. Another may give units.
    let known = |names: &[&str]| names.iter().filter(|name| role_of(name) != Role::Unknown).count();
    let fits = |names: &[&str]| (model.filled..=model.cells.len()).contains(&names.len());
    let lines = rows[..start].iter().filter(|row| row.filled > 0 && !row.has_number()).map(Row::texts);
    // A comment may be prose, so it must fit, and have a known name unless it names sites.
    let comments = file.last_comments(rows[first].line).filter(|names| header.is_none() && fits(names));
    let are_samples = matches!(purpose, Purpose::Samples { .. });
    let comments = comments.filter(|names| known(names) > 0 || are_samples);
    let names = comments.chain(lines).max_by_key(|names| (fits(names), known(names))).unwrap_or_default();
    // R puts no name above the names of the rows.
    let is_short = names.len() + 1 == model.filled;
    let may_be_from_r = is_short && names.len() > 1 && digits(model.cell(0)) == Some(below.len() + 1);
    let is_from_r = model.has_quoted_name || only_count(&names) || (may_be_from_r && header.is_some());
    match header {
        _ if names.is_empty() => {}
        Some(false) => return Ok((Vec::new(), start)),
        _ if fits(&names) => return Ok((names, start)),
        _ if is_short && is_from_r => return Ok(([vec![""], names].concat(), start)),
        None if may_be_from_r => refuse!("column 1 may name the rows (--header yes) or not (--header no)"),
        None if known(&names) >= 2.max(names.len() / 2) => {
            refuse!(line model.line, "the names do not fit this row; if they are a title, say --header no")
        }
        _ => {}
    }

    // No line above names the columns, but the first with numbers may, as `,0,1` and `date,40012,61230` do.
    let (cells, is_like_pandas) = (rows[first].texts(), file.separator != ' ' && file.comments.is_empty());
    let has_labels =
        is_index || is_word(model.cell(0)) || cells.get(1) == Some(&"0") && only_count(&cells[1..]);
    let names_labels =
        matches!(role_of(cells[0]), Role::Id | Role::Time) && !cells[0].contains(char::is_numeric);
    let is_corner = cells[0].is_empty() && has_labels && below.iter().all(|row| !row.cell(0).is_empty());
    let may_be_names = !words_fit(&rows[first], model) || (are_samples && lies_apart(&cells, &below));
    let judged = match is_corner || (names_labels && !model.cell(0).contains(['.', ','])) {
        true => Some(true),
        false => is_header(&cells, &below, purpose, is_like_pandas).filter(|&is_one| is_one || !may_be_names),
    };
    match header.or(judged) {
        Some(true) => Ok((cells, first + 1)),
        Some(false) => Ok((Vec::new(), if is_corner { first + 1 } else { start })),
        None => refuse!(line rows[first].line, "this row may be names (--header yes) or data (--header no)"),
    }
}

/// Whether a row has words only where the model has, and names only where that has names.
fn words_fit(row: &Row, model: &Row) -> bool {
    let fits = |word: &str, like: &str| is_word(like) && (is_name(like) || !is_name(word));
    row.cells.iter().enumerate().all(|(k, cell)| !is_word(cell) || fits(cell, model.cell(k)))
}

/// The first row of data, and the first with a number or a spoiled one, such as `1 234,5`. Those between are all gaps.
fn find_data(rows: &[Row], model: &Row) -> (usize, usize) {
    let is_as_wide = |row: &Row| row.cells.len() == model.cells.len();
    let has_digit = |row: &Row| row.cells.as_slice().contains(|it: char| it.is_numeric() || it == '*');
    let is_spoiled = |row: &Row| is_as_wide(row) && has_digit(row) && !row.cells.iter().any(is_name);
    let is_header = |row: &Row| is_as_wide(row) && row.cells.iter().any(is_name) && !row.has_number();
    // Words with a number are a title above a header, or without one if they have another width.
    let is_title = |k: usize| {
        let is_above = rows[k + 1..].iter().find(|row| row.filled > 0).is_some_and(is_header);
        let is_apart = !is_as_wide(&rows[k]) && !rows[..k].last().is_some_and(is_header);
        is_word(rows[k].cell(0)) && !words_fit(&rows[k], model) && (is_above || is_apart)
    };
    let is_first = |&k: &usize| (rows[k].has_number() || is_spoiled(&rows[k])) && !is_title(k);
    let first = (0..rows.len()).find(is_first).unwrap_or(0);
    let gaps = rows[..first].iter().rev().take_while(|row| is_as_wide(row) && words_fit(row, model));
    (first - gaps.count(), first)
}

/// Whether a first row of whole numbers is a header, or `None` if it may be one or not.
fn is_header(cells: &[&str], below: &[&Row], purpose: Purpose, is_like_pandas: bool) -> Option<bool> {
    let corner = usize::from(!is_number(cells[0]));
    let names = &cells[corner..];
    let numbers = Option::<Vec<_>>::from_iter(names.iter().map(|name| digits(name)));
    let Some(numbers) = numbers.filter(|it| !it.is_empty() && !below.is_empty()) else { return Some(false) };

    let has_point = |row: &&Row| row.cells.iter().any(|it| is_number(it) && it.parse::<i64>().is_err());
    let size = |row: &Row, k| row.cell(corner + k).replace(',', ".").parse().map_or(0.0, f64::abs);
    let is_far = |k: usize| below.iter().all(|row| FAR * size(row, k) < numbers[k] as f64);
    let are_years = numbers.iter().all(|it| (1800..2200).contains(it));
    let (stands_out, is_long) = (below.iter().all(has_point), names.len() > 2 && purpose != Purpose::Edges);
    let varies = numbers.len() > 1 && numbers.windows(2).all(|pair| pair[0] != pair[1]);
    let is_in_doubt = match purpose {
        Purpose::Samples { .. } if varies && (0..numbers.len()).all(is_far) => return Some(true),
        Purpose::Samples { .. } if only_count(names) && names.len() > 3 => return stands_out.then_some(true),
        // pandas numbers unnamed columns from 0.
        _ if only_count(names) && numbers[0] == 0 => stands_out || is_long || (is_like_pandas && varies),
        Purpose::Samples { .. } => varies && (stands_out || (is_long && are_years)),
        _ => varies && is_long && (stands_out || are_years) && numbers.is_sorted(),
    };
    (!is_in_doubt).then_some(false)
}
