//! Tables with a row for each of some locations, in which values may be missing.

use std::path::Path;

use super::{
    MatrixFile, Reader,
    failure::{Failure, Outcome, quoted, refuse},
    labels::{BY_POSITION, Labels},
    matching::{have_some_in_common, places_of},
    reader::Purpose,
};
use crate::{Result, names::counted};

impl Reader {
    /// Reads a row for each of these locations. Cells that are empty, or say that a value is missing, become NaNs.
    ///
    /// An empty row is skipped, unless the locations need it as a gap. If both tables have a column of labels by one name, the rows are matched by those.
    pub fn values_at(&self, path: impl AsRef<Path>, locations: &MatrixFile) -> Result<MatrixFile> {
        let (path, sites) = (path.as_ref(), locations.shape().0);
        let mut file = self.read(path, Purpose::Values { keeps_empty_rows: false })?;
        let rows = file.shape().0;
        if rows != sites && file.shape() != (1, sites) {
            let with_gaps = self.read(path, Purpose::Values { keeps_empty_rows: true }).ok();
            file = with_gaps.filter(|file| file.shape().0 == sites).ok_or_else(|| {
                let hint = if rows < sites { "; write NA for a value that is missing" } else { "" };
                Failure::new(format!(
                    "there are {}, but {}{hint}",
                    counted(sites, "location"),
                    counted(rows, "row")
                ))
                .in_file(path)
            })?;
        }
        let order = order_of_labels(&file.contents.labels, &locations.contents.labels)
            .map_err(|failure| failure.in_file(path))?;
        file.reorder(order, "the rows are matched to the locations by their labels")
            .map_err(|failure| failure.in_file(path))?;
        Ok(file)
    }
}

/// The row for each location, if a column that both tables have gives another order than the rows'.
fn order_of_labels(labels: &[Labels], of_locations: &[Labels]) -> Outcome<Option<Vec<usize>>> {
    for Labels { column, cells } in labels {
        let Some(theirs) = of_locations.iter().find(|it| it.column.name.eq_ignore_ascii_case(&column.name))
        else {
            continue;
        };
        match places_of(&theirs.cells, cells) {
            Ok(order) if !order.is_sorted() => return Ok(Some(order)),
            Err(label) if column.role.may_be_label() && have_some_in_common(&theirs.cells, cells) => {
                refuse!("{column} must have the location {} exactly once; {BY_POSITION}", quoted(label))
            }
            _ => {}
        }
    }
    Ok(None)
}

impl MatrixFile {
    /// Every entry of a single row or column. If a header or a column of labels has some of these names, it must have all, and gives the order.
    pub fn into_entries_named(self, names: &[String]) -> Result<Vec<f64>> {
        let labels = self.contents.labels.iter().map(|labels| &labels.cells[..]);
        let own = labels.chain([self.names()]).find(|own| have_some_in_common(names, own));
        let order = own.map(|own| places_of(names, own)).transpose().map_err(|name| {
            Failure::new(format!("the name {name:?} must be there exactly once; {BY_POSITION}"))
                .in_file(&self.path)
        })?;
        let entries = self.into_vector::<f64>()?.into_vec()?;
        Ok(order.map_or(entries.clone(), |order| order.into_iter().map(|k| entries[k]).collect()))
    }
}
