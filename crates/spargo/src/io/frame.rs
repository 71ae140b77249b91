//! A data frame's columns, by the rules for a table in a file.

use super::table::{
    Column, matrix,
    names::{Role, role_of},
};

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
