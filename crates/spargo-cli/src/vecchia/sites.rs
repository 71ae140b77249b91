//! What decides the sites' neighbours: a pattern, a bandwidth, or locations.

use std::{path::Path, time::Instant};

use spargo::{
    Complex64, Dense, Error, Pattern, Result,
    io::{MatrixFile, SampleFile},
    vecchia::{Analysis, Locations, Options},
};

use super::{arguments::Fit, check_sites};
use crate::{console::Console, input::Input, report::Report};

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
        let file = MatrixFile::read_locations(path, arguments.sphere, &console.progress)?;
        report.notes_on(path, &file.notes);
        let base = file.index_base;
        Ok(Self::Coordinates(file.into_dense()?, base))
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
