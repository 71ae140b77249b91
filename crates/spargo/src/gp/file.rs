//! A model as an `.npz`. docs/formats.md lists its arrays.

use std::{fs::File, io::BufReader, path::Path};

use super::{
    Parameters, Summary,
    model::{Fitted, Form},
    options::check_parameters,
    sites::Table,
    space::{self, Axes},
    trend::Mean,
};
use crate::{
    Result,
    io::{
        self,
        archive::{Archive, ArchiveWriter},
        failure::{Outcome, refuse},
    },
    matrix,
};

const VERSION: i64 = 1;

/// It is not that of a Vecchia model, so neither is taken for the other.
const VERSION_KEY: &str = "gp_format_version";

pub(super) fn write(path: &Path, fitted: &Fitted) -> Result<()> {
    let Fitted { form, parameters, mean, summary, coordinates, residuals, permutation } = fitted;
    io::check_output(path, io::Output::Model)?;
    io::replace(path, |file| {
        let mut archive = ArchiveWriter::new(file, false);
        for (name, count) in [
            (VERSION_KEY, VERSION as usize),
            ("neighbors", form.neighbors.min(i64::MAX as usize)),
            ("anisotropic", form.anisotropic.into()),
            ("sphere", form.sphere.into()),
            ("covariates", form.covariates),
            ("iterations", summary.iterations),
            ("missing", summary.missing),
            ("copies", summary.copies),
        ] {
            archive.array(name, 'i', &[], &[count as i64])?;
        }
        for (name, number) in [
            ("smoothness", form.smoothness.value()),
            ("variance", parameters.variance),
            ("nugget", parameters.nugget),
            ("negative_log_likelihood", summary.negative_log_likelihood),
        ] {
            archive.array(name, 'f', &[], &[number])?;
        }
        for (name, numbers) in [
            ("range", &parameters.ranges),
            ("trend_centers", &mean.centers),
            ("trend_slopes", &mean.slopes),
            ("standard_errors", &summary.standard_errors.to_vec()),
            ("coefficient_standard_errors", &summary.coefficient_standard_errors),
            ("residuals", residuals),
        ] {
            archive.array(name, 'f', &[numbers.len()], numbers)?;
        }
        archive.array("locations", 'f', &[coordinates.rows, coordinates.width], &coordinates.entries)?;
        archive.array("permutation", 'i', &[permutation.len()], permutation)?;
        for (name, words) in [
            ("trend", &vec![form.trend.to_string()]),
            ("coordinate_names", &coordinates.names),
            ("covariate_names", &form.covariate_names),
        ] {
            archive.words(name, &Vec::from_iter(words.iter().map(String::as_str)))?;
        }
        archive.finish()
    })
}

pub(super) fn read(path: &Path) -> Result<Fitted> {
    let open = || {
        let file = Box::new(BufReader::new(File::open(path)?));
        read_archive(&mut Archive::open(file, "a Gaussian process, as `spargo gp fit -o` writes it")?)
    };
    open().map_err(|failure| failure.in_file(path))
}

fn read_archive(archive: &mut Archive) -> Outcome<Fitted> {
    let version = archive.integer(VERSION_KEY)?;
    if version != VERSION {
        refuse!("the model has the format version {version}, but this spargo reads only {VERSION}");
    }
    let covariates = count(archive, "covariates")?;
    let trend = archive.array("trend")?.words()?.concat().parse()?;
    let form = Form {
        smoothness: archive.real("smoothness", |_| true)?.try_into()?,
        neighbors: count(archive, "neighbors")?.max(1),
        trend,
        anisotropic: count(archive, "anisotropic")? > 0,
        sphere: count(archive, "sphere")? > 0,
        covariate_names: names(archive, "covariate_names", covariates)?,
        covariates,
    };

    let [rows @ (1..), width @ (1..)] = archive.array("locations")?.shape[..] else {
        refuse!("\"locations\" must have a row of coordinates for each site")
    };
    let entries = archive.reals("locations", f64::is_finite)?;
    let coordinates = Table { rows, width, entries, names: names(archive, "coordinate_names", width)? };
    if form.sphere {
        space::check_sphere(&coordinates, |_| true)?;
    }
    let axes = Axes::new(width + usize::from(form.sphere), form.sphere, form.anisotropic);
    let terms = form.trend.terms(axes.count).saturating_add(covariates);

    let parameters = Parameters {
        variance: archive.real("variance", f64::is_finite)?,
        ranges: archive.reals("range", f64::is_finite)?,
        nugget: archive.real("nugget", f64::is_finite)?,
    };
    check_parameters(
        Some(parameters.variance),
        Some(&parameters.ranges),
        Some(parameters.nugget),
        axes.ranges(),
    )?;
    let is_error = |error: f64| error >= 0.0;
    let summary = Summary {
        negative_log_likelihood: archive.real("negative_log_likelihood", f64::is_finite)?,
        iterations: count(archive, "iterations")?,
        missing: count(archive, "missing")?,
        copies: count(archive, "copies")?,
        standard_errors: Parameters::from_slice(&reals(
            archive,
            "standard_errors",
            axes.ranges() + 2,
            is_error,
        )?),
        coefficient_standard_errors: reals(archive, "coefficient_standard_errors", terms, is_error)?,
    };
    let mean = Mean {
        centers: reals(archive, "trend_centers", terms, f64::is_finite)?,
        slopes: reals(archive, "trend_slopes", terms, f64::is_finite)?,
    };
    let given_rows = rows.saturating_add(summary.missing).saturating_add(summary.copies);
    let permutation = matrix::checked_indices(&archive.integers("permutation")?, given_rows, "row")?;
    check_len("permutation", permutation.len(), rows)?;
    let residuals = reals(archive, "residuals", rows, f64::is_finite)?;
    Ok(Fitted { form, parameters, mean, summary, coordinates, residuals, permutation })
}

fn count(archive: &mut Archive, name: &str) -> Outcome<usize> {
    let Ok(count) = usize::try_from(archive.integer(name)?) else { refuse!("{name:?} must not be negative") };
    Ok(count)
}

fn reals(archive: &mut Archive, name: &str, len: usize, is_valid: fn(f64) -> bool) -> Outcome<Vec<f64>> {
    let numbers = archive.reals(name, is_valid)?;
    check_len(name, numbers.len(), len).map(|()| numbers)
}

/// One for each of so many columns, or none.
fn names(archive: &mut Archive, name: &str, columns: usize) -> Outcome<Vec<String>> {
    let names = archive.array(name)?.words()?;
    check_len(name, names.len(), if names.is_empty() { 0 } else { columns }).map(|()| names)
}

fn check_len(name: &str, found: usize, needed: usize) -> Outcome<()> {
    if found != needed {
        refuse!("{name:?} has {found} entries, but needs {needed}");
    }
    Ok(())
}
