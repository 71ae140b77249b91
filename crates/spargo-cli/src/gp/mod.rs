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
    /// The names of its other columns that are read.
    also_read: Vec<String>,
}

impl<'a> Locations<'a> {
    /// If the columns are in doubt, or are not as many as a model's `names`, a table that has those names goes by them.
    fn read(path: &'a Path, sphere: bool, names: &[String], inputs: &'a Inputs) -> Result<Self> {
        let mut file = inputs.read(path, |reader, path| reader.locations(path, sphere));
        if !names.is_empty() && !file.as_ref().is_ok_and(|file| file.shape().1 == names.len()) {
            file = inputs
                .read(path, |reader, path| reader.clone().columns(names).locations(path, sphere))
                .or(file);
        }
        Ok(Self { path, file: file?, inputs, also_read: Vec::new() })
    }

    /// Reads these columns of a table, or else all. `flag` is the option that lists them.
    fn read_beside(
        &mut self,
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
        self.also_read.extend(file.iter().flat_map(|file| file.names().to_vec()));
        file.filter(|file| !file.shares_a_column(&self.file)).ok_or_else(|| {
            Error::Invalid(format!(
                "{} has the locations too; list the coordinates alone with --columns, and the rest with {flag}",
                path.display()
            ))
        })
    }

    /// The sites, and their coordinates.
    fn into_sites(
        mut self,
        covariates: &Covariates,
        report: &mut Report,
    ) -> Result<(Sites, Dense<'static, f64>)> {
        let Covariates { covariates: path, covariate_columns: columns } = covariates;
        let path = path.as_deref().or((!columns.is_empty()).then_some(self.path));
        let covariates =
            path.map(|path| self.read_beside(path, columns, "--covariate-columns", report)).transpose()?;
        let names = [Some(&self.file), covariates.as_ref()]
            .map(|file| file.map_or(Vec::new(), |it| it.names().to_vec()));
        self.file.notes.retain(|note| !self.also_read.iter().any(|name| note.contains(&format!("{name:?}"))));
        report.notes_on(self.path, &self.file.notes);
        let coordinates = self.file.into_dense()?;
        let mut sites = Sites::new(&coordinates)?;
        if let Some(covariates) = covariates {
            sites = sites.with_covariates(&covariates.into_dense::<f64>()?)?;
        }
        Ok((sites.with_names(&names[0], &names[1])?, coordinates))
    }
}
