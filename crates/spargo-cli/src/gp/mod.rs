//! `spargo gp`.

pub mod arguments;
mod fit;
mod predict;

use std::path::Path;

use spargo::{
    Dense, Error, Result,
    gp::Sites,
    io::{MatrixFile, Reader},
};

use self::arguments::{Command, Covariates};
use crate::{console::Console, files::Inputs, report::Report};

pub fn run(command: &Command, report: &mut Report, console: &Console) -> Result<()> {
    match command {
        Command::Fit(arguments) => fit::run(arguments, report, console),
        Command::Predict(arguments) => predict::run(arguments, report, console),
    }
}

/// A file of locations, and the reading of others that have a row for each.
struct Locations<'a> {
    path: &'a Path,
    file: MatrixFile,
    inputs: &'a Inputs,
}

impl<'a> Locations<'a> {
    fn read(path: &'a Path, sphere: bool, inputs: &'a Inputs, report: &mut Report) -> Result<Self> {
        let file = inputs.read(path, |reader, path| reader.locations(path, sphere))?;
        report.notes_on(path, &file.notes);
        Ok(Self { path, file, inputs })
    }

    /// Reads these columns of a table, or else all. `flag` is the option that lists them.
    fn read_beside(
        &self,
        path: &Path,
        columns: &[String],
        flag: &str,
        report: &mut Report,
    ) -> Result<MatrixFile> {
        let read = |reader: &Reader, path: &Path| match columns {
            [] => reader.values_at(path, &self.file),
            _ => reader.clone().columns(columns).values_at(path, &self.file),
        };
        if path != self.path {
            return self.inputs.read(path, read).inspect(|file| report.notes_on(path, &file.notes));
        }
        let file = (!columns.is_empty()).then(|| self.inputs.read(path, read)).transpose()?;
        file.filter(|file| !file.shares_a_column(&self.file)).ok_or_else(|| {
            Error::Invalid(format!(
                "{} has the locations too; list the coordinates alone with --columns, and the rest with {flag}",
                path.display()
            ))
        })
    }

    /// The sites, and their coordinates.
    fn into_sites(
        self,
        covariates: &Covariates,
        report: &mut Report,
    ) -> Result<(Sites, Dense<'static, f64>)> {
        let Covariates { covariates: path, covariate_columns: columns } = covariates;
        let path = path.as_deref().or((!columns.is_empty()).then_some(self.path));
        let covariates =
            path.map(|path| self.read_beside(path, columns, "--covariate-columns", report)).transpose()?;
        let names = [Some(&self.file), covariates.as_ref()]
            .map(|file| file.map_or(Vec::new(), |it| it.names().to_vec()));
        let coordinates = self.file.into_dense()?;
        let mut sites = Sites::new(&coordinates)?;
        if let Some(covariates) = covariates {
            sites = sites.with_covariates(&covariates.into_dense::<f64>()?)?;
        }
        Ok((sites.with_names(&names[0], &names[1])?, coordinates))
    }
}
