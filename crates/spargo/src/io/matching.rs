//! What ids and names say of the order of rows and of sites.

use std::collections::{HashMap, HashSet};

use super::{
    failure::{Outcome, refuse},
    labels::{BY_POSITION, Labels},
    number::parse_whole,
    table::names::{Role, only_count, role_of},
};

/// Whether names are those that pandas or R gives to columns that have none: `0, 1`, `V1, V2` or `X1, X2`.
pub(crate) fn are_placeholders(names: &[String]) -> bool {
    let stem = names.first().map_or("", |name| name.trim_end_matches(char::is_numeric));
    ["", "V", "X"].contains(&stem) && only_count(names)
}

/// A name without its letter case and punctuation. R puts an X before one that is a number, and a point for a space or a sign.
fn loosely(name: &str) -> String {
    match parse_whole(name.strip_prefix('X').unwrap_or(name).as_bytes()) {
        Some(id) => id.to_string(),
        None => name.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "."),
    }
}

pub(crate) fn have_some_in_common(names: &[String], others: &[String]) -> bool {
    let others = HashSet::<_>::from_iter(others.iter().map(|name| loosely(name)));
    names.iter().any(|name| others.contains(&loosely(name)))
}

/// The place of each `wanted` name among those `given`, or the first that is not there exactly once.
pub(crate) fn places_of<'a>(wanted: &'a [String], given: &[String]) -> Result<Vec<usize>, &'a str> {
    if wanted == given {
        return Ok((0..wanted.len()).collect());
    }
    let places_by = |key: fn(&str) -> String| {
        let mut places = HashMap::new();
        for (place, name) in given.iter().enumerate() {
            places.entry(key(name)).and_modify(|found| *found = None).or_insert(Some(place));
        }
        wanted
            .iter()
            .map(|name| places.remove(&key(name)).flatten().ok_or(name.as_str()))
            .collect::<Result<_, _>>()
    };
    places_by(str::to_owned).or_else(|_| places_by(loosely))
}

/// For features with a column of ids, the row of each id. Other rows that are numbered out of order are refused.
pub(super) fn order_by_id(labels: &[Labels], are_features: bool) -> Outcome<Option<Vec<usize>>> {
    // A column of ids outweighs the numbers that pandas or R has given the rows.
    let are_ids = |labels: &Labels| labels.column.role == Role::Id;
    let numbered = labels.iter().filter(|labels| {
        are_ids(labels) || labels.cells.iter().all(|cell| parse_whole(cell.as_bytes()).is_some())
    });
    let Some(Labels { column, cells }) = numbered.min_by_key(|labels| !are_ids(labels)) else {
        return Ok(None);
    };
    let ids = Vec::from_iter(cells.iter().map(|cell| parse_whole(cell.as_bytes())));
    let mut order = Vec::from_iter(0..ids.len());
    order.sort_by_key(|&row| ids[row]);
    let counts_from = |first| order.iter().zip(first..).all(|(&row, id)| ids[row] == Some(id));
    match are_features && column.role == Role::Id {
        true if counts_from(0) => Ok(Some(order)),
        true => refuse!("{column} must hold each id from 0 to {} once; {BY_POSITION}", ids.len() - 1),
        false if order.is_sorted() || !(counts_from(0) || counts_from(1)) => Ok(None),
        false => refuse!("{column} numbers the rows in another order; sort them, or {BY_POSITION}"),
    }
}

/// For each named site, its row among locations with these labels; or the site that has none.
///
/// The result is `None` if no column names the sites, or either side has only placeholders that do not match.
pub(super) fn order_by_name<'a>(
    labels: &[Labels],
    sites: &'a [String],
) -> Result<Option<Vec<usize>>, &'a str> {
    let mut stranger = None;
    for Labels { column, cells } in labels.iter().filter(|_| !sites.is_empty()) {
        let names_sites = || {
            (column.index == 0 && column.role != Role::Unknown)
                || role_of(&column.name) == Role::Id
                || have_some_in_common(sites, cells)
        };
        match places_of(sites, cells) {
            Ok(order) if order.len() == cells.len() || !are_placeholders(sites) => return Ok(Some(order)),
            Err(site) if !are_placeholders(sites) && !are_placeholders(cells) && names_sites() => {
                stranger = Some(site)
            }
            _ => {}
        }
    }
    stranger.map_or(Ok(None), Err)
}
