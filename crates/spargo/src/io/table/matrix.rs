//! A table as a matrix: which columns are data, and their numbers.

use super::{Column, Purpose, Role, Table, digits, is_whole, only_count, role_of, unclear};
use crate::io::{
    failure::{Outcome, refuse},
    file::Contents,
    labels::{self, Labels},
    numbers::Numbers,
};

pub(in crate::io) fn read(table: &mut Table) -> Outcome<Contents> {
    let data = table.chosen.clone().map_or_else(|| data_columns(table), Ok)?;
    let (mut numbers, mut labels) = (Numbers::default(), Labels::beside(&data, table));
    table.notes.extend(labels.iter().map(|labels| format!("{} is taken as labels", labels.column)));
    table.for_each(&data, |row, values| {
        labels.iter_mut().for_each(|labels| labels.cells.push(row.cell(labels.column.index).into()));
        numbers.extend(values)
    })?;
    labels::check_rows(&labels, table)?;
    let (one_dimensional, values) = (data.len() == 1, numbers.into_dense(data.len())?);
    let columns = data.iter().map(|column| column.index).collect();
    let names = data.into_iter().map(|column| column.name).filter(|name| !name.is_empty()).collect();
    Ok(Contents { one_dimensional, labels, names, columns, notes: table.notes.clone(), ..values.into() })
}

/// Refuses a first column that may number the rows, or follows times as whole numbers do, unless the shape needs it.
fn data_columns(table: &Table) -> Outcome<Vec<Column>> {
    let Table { head, columns, purpose, title, .. } = table;
    let is_angle = |role: &Role| matches!(role, Role::Latitude | Role::Longitude);
    let first_angle = || title.split([' ', ',', '\t']).map(role_of).find(is_angle);
    let data = match *purpose {
        Purpose::Locations { sphere: true } if first_angle() == Some(Role::Latitude) => {
            refuse!("the title puts the latitude first; name the columns, as with --columns lat,lon")
        }
        Purpose::Locations { sphere } => coordinates(columns, sphere)?,
        _ => without_labels(columns, matches!(purpose, Purpose::Samples { .. }))?,
    };
    let [first, _, ..] = &data[..] else { return Ok(data) };
    let are_whole = |column: &Column| table.cells(column.index).all(is_whole);
    let has_fractions = !data.iter().all(are_whole);
    let numbers = Option::<Vec<_>>::from_iter(table.cells(first.index).map(digits)).unwrap_or_default();
    let rises = numbers.len() > 2 && numbers.is_sorted_by(|a, b| a < b) && has_fractions;
    let is_suspect = match first.index == columns[0].index {
        true => rises || labels::number_rows(numbers),
        false => columns[0].role == Role::Time && are_whole(first) && has_fractions,
    };
    let is_needed = first.role == Role::Axis || purpose.needs(head.len(), data.len());
    if is_suspect && !is_needed { Err(unclear(first, "the rows' numbers or data")) } else { Ok(data) }
}

/// All but the labels. Times in numbers are labels only before samples, and a site may be called anything.
fn without_labels(columns: &[Column], are_samples: bool) -> Outcome<Vec<Column>> {
    // A column that is alone has nothing to label.
    if let [only @ Column { role: Role::Id | Role::Tag, .. }] = columns {
        return Ok(vec![only.clone()]);
    }
    let numbers = columns.iter().filter(|it| it.role != Role::Label && (are_samples || it.role != Role::Id));
    let data = Vec::from_iter(numbers.skip_while(|it| are_samples && it.role == Role::Time).cloned());
    let are_edges = [Role::Source, Role::Target].iter().all(|&role| data.iter().any(|it| it.role == role));
    let in_doubt = data.iter().find(|it| it.role.may_be_label() || (are_edges && it.role == Role::Source));
    in_doubt.map_or_else(|| Ok(data.clone()), |column| Err(unclear(column, "labels or data")))
}

/// On a sphere the longitude and then the latitude, and otherwise all but the labels.
pub(in crate::io) fn coordinates(columns: &[Column], sphere: bool) -> Outcome<Vec<Column>> {
    let with = |role| Vec::from_iter(columns.iter().filter(|it| it.role == role).cloned());
    let [longitudes, latitudes, axes] = [Role::Longitude, Role::Latitude, Role::Axis].map(with);
    let mut all = columns.to_vec();
    all.retain(|column| column.role == Role::Time || !column.role.may_be_label());
    let names = Vec::from_iter(all.iter().map(|column| column.name.to_lowercase()));
    let known = if axes.is_empty() { longitudes.len() + latitudes.len() } else { axes.len() };
    match all.iter().rfind(|column| column.role != Role::Axis) {
        _ if sphere && longitudes.len() == 1 && latitudes.len() == 1 => Ok([longitudes, latitudes].concat()),
        _ if only_count(&names) || names.concat().is_empty() || names == ["x", "y"] => Ok(all),
        _ if sphere => refuse!("the longitude and latitude are not clear; list them with --columns LON,LAT"),
        Some(other) if known < all.len() && (known > 0 || all.len() > 2) => {
            Err(unclear(other, "a coordinate or not"))
        }
        _ => Ok(all),
    }
}
