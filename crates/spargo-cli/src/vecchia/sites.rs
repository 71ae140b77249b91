//! What decides the sites' neighbours: a pattern, a bandwidth, or locations.

use std::{path::Path, time::Instant};

use spargo::{
    Complex64, Error, Pattern, Result,
    io::{MatrixFile, SampleFile},
    vecchia::{Analysis, Locations, Options},
};

use super::{arguments::Fit, check_sites};
use crate::{files::Inputs, input::Input, report::Report};

/// As the files have it, with the number of their first row.
pub enum Given {
    Pattern(Pattern, usize),
    Bandwidth(usize),
    Coordinates(Box<MatrixFile>),
}

pub enum Sites {
    Pattern(Analysis),
    Locations(Locations),
}

impl Given {
    pub fn read(arguments: &Fit, inputs: &Inputs, report: &mut Report) -> Result<Self> {
        if let Some(path) = &arguments.pattern {
            let input = Input::open_with(
                path,
                |reader, path| reader.clone().symmetric(false).square_matrix(path),
                inputs,
                report,
            )?;
            input.require_square(path, "a pattern", "")?;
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
        Ok(Self::Coordinates(
            inputs.read(path, |reader, path| reader.locations(path, arguments.sphere))?.into(),
        ))
    }

    /// Returns the time that it took too.
    pub fn analyze(
        self,
        arguments: &Fit,
        samples: &SampleFile,
        options: &Options,
        inputs: &Inputs,
        report: &mut Report,
    ) -> Result<(Sites, std::time::Duration)> {
        let (started, file) = (Instant::now(), arguments.pattern.as_ref().or(arguments.locations.as_ref()));
        let path = file.map_or(Path::new(""), |path| path);
        let name = path.display();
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
            Self::Coordinates(mut file) => {
                inputs.read(path, |_, _| file.match_sites(samples))?;
                report.notes_on(path, &file.notes);
                let (base, coordinates) = (file.index_base, file.into_dense::<f64>()?);
                check(coordinates.shape().0)?;
                Sites::Locations(Locations::new(&coordinates, options).map_err(blame(base))?)
            }
        };
        Ok((sites, started.elapsed()))
    }
}
