//! A table as a matrix: which columns are data, and their numbers.

use super::{Column, Purpose, Role, Table, digits, is_whole, only_count, role_of, unclear};
use crate::io::{
    failure::{Outcome, refuse},
    file::Contents,
    labels::{self, Labels},
    numbers::Numbers,
};

pub(in crate::io) fn read(table: &mut Table) -> Outcome<Contents> {
    let data = match (table.chosen.clone(), table.purpose) {
        (Some(chosen), _) => chosen,
        (None, Purpose::Locations { sphere }) => coordinates(&table.columns, sphere)?,
        (None, purpose) => without_labels(&table.columns, matches!(purpose, Purpose::Samples { .. }))?,
    };
    let (mut numbers, mut labels) = (Numbers::default(), Vec::new());
    let unused = table.columns.iter().filter(|column| data.iter().all(|it| it.index != column.index));
    if table.chosen.is_none() {
        check_first_column(table, &data)?;
    }
    if table.chosen.is_none() || table.columns.iter().any(|column| !column.name.is_empty()) {
        for column in
            unused.filter(|it| matches!(it.role, Role::Label | Role::Id | Role::Tag | Role::Time)).take(8)
        {
            table.notes.push(format!("{column} is taken as labels"));
            labels.push(Labels::new(column.clone(), column.role == Role::Id));
        }
    }
    table.for_each(&data, |row, values| {
        labels.iter_mut().for_each(|labels| labels.cells.push(row.cell(labels.column.index).into()));
        numbers.extend(values)
    })?;
    labels::check_rows(&labels, table)?;
    let (one_dimensional, values) = (data.len() == 1, numbers.into_dense(data.len())?);
    let names = data.into_iter().map(|column| column.name).filter(|name| !name.is_empty()).collect();
    Ok(Contents { one_dimensional, labels, names, notes: table.notes.clone(), ..values.into() })
}

/// All but the labels. Times in numbers are labels only before samples, and a site may be called anything.
fn without_labels(columns: &[Column], are_samples: bool) -> Outcome<Vec<Column>> {
    let may_be_label = |column: &&Column| matches!(column.role, Role::Id | Role::Tag | Role::Time);
    let numbers = columns.iter().filter(|it| it.role != Role::Label && (are_samples || it.role != Role::Id));
    let data = Vec::from_iter(numbers.skip_while(|it| are_samples && it.role == Role::Time).cloned());
    let are_edges = [Role::Source, Role::Target].iter().all(|&role| data.iter().any(|it| it.role == role));
    let in_doubt = data.iter().find(|it| may_be_label(it) || (are_edges && it.role == Role::Source));
    in_doubt.map_or_else(|| Ok(data.clone()), |column| Err(unclear(column, "labels or data")))
}

/// Refuses a first column that may number the rows, or follows times as whole numbers do, unless the shape needs it.
fn check_first_column(Table { head, columns, purpose, .. }: &Table, data: &[Column]) -> Outcome<()> {
    let [first, _, ..] = data else { return Ok(()) };
    let are_whole = |column: &Column| head.iter().all(|row| is_whole(row.cell(column.index)));
    let numbers = Option::<Vec<_>>::from_iter(head.iter().map(|row| digits(row.cell(first.index))));
    let (numbers, has_fractions) = (numbers.unwrap_or_default(), !data.iter().all(are_whole));
    let rises = numbers.len() > 2 && numbers.is_sorted_by(|a, b| a < b) && has_fractions;
    let is_suspect = match first.index == columns[0].index {
        true => rises || labels::number_rows(numbers),
        false => columns[0].role == Role::Time && are_whole(first) && has_fractions,
    };
    let is_needed = first.role == Role::Axis || purpose.needs(head.len(), data.len());
    if is_suspect && !is_needed { Err(unclear(first, "the rows' numbers or data")) } else { Ok(()) }
}

/// On a sphere the longitude and then the latitude, and otherwise all but the labels.
fn coordinates(columns: &[Column], sphere: bool) -> Outcome<Vec<Column>> {
    let with =
        |is_wanted: fn(Role) -> bool| Vec::from_iter(columns.iter().filter(|it| is_wanted(it.role)).cloned());
    let (longitudes, latitudes) = (with(|role| role == Role::Longitude), with(|role| role == Role::Latitude));
    let (all, axes) =
        (with(|role| !matches!(role, Role::Label | Role::Id | Role::Tag)), with(|role| role == Role::Axis));
    let names = Vec::from_iter(all.iter().map(|column| column.name.to_lowercase()));
    let known = if axes.is_empty() { longitudes.len() + latitudes.len() } else { axes.len() };
    match (longitudes.len(), latitudes.len()) {
        (1, 1) if sphere => Ok([longitudes, latitudes].concat()),
        _ if only_count(&names) || names.concat().is_empty() || names == ["x", "y"] => Ok(all),
        _ if !sphere && (known == all.len() || (known == 0 && all.len() <= 2)) => Ok(all),
        _ if sphere => {
            refuse!("the longitude and the latitude are not clear; list them with --columns LON,LAT")
        }
        _ => Err(unclear(
            all.iter().rfind(|it| it.role != Role::Axis).unwrap_or(&all[0]),
            "a coordinate or not",
        )),
    }
}

/// Likewise for a data frame, from each column's name and whether it holds text. `None` if the names do not tell.
pub fn coordinates_of_frame(columns: Vec<(String, bool)>, sphere: bool) -> Option<Vec<usize>> {
    let role = |name: &str, is_text| if is_text { Role::Label } else { role_of(name) };
    let columns =
        (0..).zip(columns).map(|(index, (name, is_text))| Column { role: role(&name, is_text), index, name });
    Some(coordinates(&Vec::from_iter(columns), sphere).ok()?.iter().map(|column| column.index).collect())
}
