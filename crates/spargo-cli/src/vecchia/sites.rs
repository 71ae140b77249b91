//! What decides the sites' neighbours: a pattern, a bandwidth, or locations.

use std::{path::Path, time::Instant};

use spargo::{
    Complex64, Dense, Error, Layout, Pattern, Result,
    io::SampleFile,
    vecchia::{Analysis, Locations, Options},
};

use super::{arguments::Fit, check_sites};
use crate::{
    console::Console,
    input::{self, Input},
    report::Report,
};

/// As the files have it, with the number of their first row.
pub enum Given {
    Pattern(Pattern, usize),
    Bandwidth(usize),
    Coordinates(Dense<'static, f64>, usize),
}

pub enum Sites {
    Pattern(Analysis),
    Locations(Locations),
}

impl Given {
    pub fn read(arguments: &Fit, report: &mut Report, console: &Console) -> Result<Self> {
        if let Some(path) = &arguments.pattern {
            let input = Input::open(path, report, console)?;
            input.require_square(path, "a pattern")?;
            let base = input.index_base();
            let pattern = match input.is_complex() {
                true => input.into_csr::<Complex64>()?.pattern().clone(),
                false => input.into_csr::<f64>()?.pattern().clone(),
            };
            return Ok(Self::Pattern(pattern, base));
        }
        let Some(path) = &arguments.locations else {
            return Ok(Self::Bandwidth(arguments.bandwidth.unwrap_or(0)));
        };
        let file = input::read(path, report, console)?;
        let (base, columns) = (file.index_base, coordinate_columns(file.column_names(), arguments.sphere));
        let Some(columns) = columns else { return Ok(Self::Coordinates(file.into_dense()?, base)) };
        let names =
            Vec::from_iter(columns.iter().map(|&column| format!("{:?}", file.column_names()[column])));
        report.note(format!("{}: the coordinates are {}", path.display(), names.join(", ")));
        let table = file.into_dense()?;
        let (rows, width) = (table.shape().0, columns.len());
        let picked: Vec<f64> =
            (0..rows * width).map(|k| table.get(k / width, columns[k % width])).collect::<Result<_>>()?;
        Ok(Self::Coordinates(Dense::new((rows, width), Layout::RowMajor, picked)?, base))
    }

    /// Returns the time that it took too.
    pub fn analyze(
        self,
        arguments: &Fit,
        samples: &SampleFile,
        options: &Options,
    ) -> Result<(Sites, std::time::Duration)> {
        let (started, file) = (Instant::now(), arguments.pattern.as_ref().or(arguments.locations.as_ref()));
        let name = file.map_or(Path::new(""), |path| path).display();
        let check = |sites| check_sites(samples, &arguments.samples, sites, &name.to_string());
        let blame = |base| {
            let name = &name;
            move |error: Error| match error {
                Error::Cancelled | Error::OutOfMemory { .. } => error,
                _ => Error::Invalid(format!("{name}: {}", error.counting_from(base))),
            }
        };
        let sites = match self {
            Self::Bandwidth(bandwidth) => {
                Sites::Pattern(Analysis::banded(samples.samples.shape().1, bandwidth)?)
            }
            Self::Pattern(pattern, base) => {
                check(pattern.shape().0)?;
                Sites::Pattern(Analysis::new(&pattern).map_err(blame(base))?)
            }
            Self::Coordinates(coordinates, base) => {
                check(coordinates.shape().0)?;
                Sites::Locations(Locations::new(&coordinates, options).map_err(blame(base))?)
            }
        };
        Ok((sites, started.elapsed()))
    }
}

/// The columns that a header shows to be coordinates, unless those are all of them in order.
fn coordinate_columns(names: &[String], sphere: bool) -> Option<Vec<usize>> {
    let is_one_of = |column: usize, known: &[&str]| known.contains(&names[column].to_lowercase().as_str());
    let find = |known: &[&str]| (0..names.len()).find(|&column| is_one_of(column, known));
    let is_label = |column: usize| {
        let name = names[column].to_lowercase();
        is_one_of(column, &["id", "index", "site", "station", "node", "no", "number"])
            || name.ends_with("_id")
            || name.ends_with(" id")
    };
    let columns = match (sphere, find(&["lon", "long", "lng", "longitude"]), find(&["lat", "latitude"])) {
        (true, Some(longitude), Some(latitude)) => vec![longitude, latitude],
        _ => (0..names.len()).filter(|&column| !is_label(column)).collect(),
    };
    (!columns.is_empty() && !columns.iter().copied().eq(0..names.len())).then_some(columns)
}
