//! A data frame's columns, by the rules for a table in a file.

use super::table::{
    Column, matrix,
    names::{Role, role_of},
};
use super::{labels::Labels, matching::order_by_name};
use crate::{Error, Result};

/// The columns that are coordinates, from each one's name and whether it holds text. `None` if the names do not tell.
pub fn coordinates_of_frame(columns: Vec<(String, bool)>, sphere: bool) -> Option<Vec<usize>> {
    let role = |name: &str, is_text| if is_text { Role::Label } else { role_of(name) };
    let columns =
        (0..).zip(columns).map(|(index, (name, is_text))| Column { role: role(&name, is_text), index, name });
    Some(
        matrix::coordinates(&Vec::from_iter(columns), sphere)
            .ok()?
            .iter()
            .map(|column| column.index)
            .collect(),
    )
}

/// For each named site, its row in a frame of locations. `None` if the rows go by position.
///
/// `labels` are the frame's index, and then its other columns that are no coordinates, each with its name.
pub fn rows_of_frame(labels: Vec<(String, Vec<String>)>, sites: &[String]) -> Result<Option<Vec<usize>>> {
    let labels = (0..).zip(labels).map(|(index, (name, cells))| {
        let role = if index == 0 { Role::Label } else { role_of(&name) };
        Labels { column: Column { index, name, role }, cells }
    });
    order_by_name(&Vec::from_iter(labels), sites).map_err(|site| {
        Error::Invalid(format!(
            "the samples' column {site:?} must name exactly one row of the locations or the bounds; to go by position, pass an array"
        ))
    })
}
