//! A model as an `.npz`: the arrays of a SciPy matrix in compressed columns, and the rest beside them. docs/formats.md lists them.

use std::{fs::File, io::BufReader, path::Path, sync::Arc};

use rayon::prelude::*;

use super::{
    Analysis, Axis, Model,
    model::{Summary, check_diagonal},
    regression::Verdict,
};
use crate::{
    Device, Result, Vector,
    error::require,
    io::{
        self,
        archive::{Archive, ArchiveWriter},
        failure::{Failure, Outcome},
    },
    matrix::{
        self,
        indices::{checked_inverse, indices_where},
    },
};

/// Version 1 has no names, no relative λ, and no site that is left out.
const VERSION: i64 = 2;
const VERSION_KEY: &str = "format_version";

pub(super) fn write(path: &Path, model: &Model) -> Result<()> {
    let (columns, sites) = (model.analysis.columns.rows(), model.analysis.num_sites());
    io::check_output(path, io::Output::Model)?;
    io::replace(path, |file| {
        let mut archive = ArchiveWriter::new(file, false);
        archive.array(VERSION_KEY, 'i', &[], &[VERSION])?;
        archive.sparse(
            b"csc",
            (sites, sites),
            columns,
            &[columns.columns.len()],
            &model.weights.to_vec()?,
        )?;
        archive.array("mean", 'f', &[sites], &model.means.to_vec()?)?;
        archive.array("samples", 'i', &[], &[model.num_samples() as i64])?;
        archive.array("lambda", 'f', &[], &[model.lambda()])?;
        let share = model.relative_lambda();
        archive.array("relative_lambda", 'f', &[share.iter().len()], share.as_slice())?;
        archive.array("objective", 'f', &[], &[model.objective()])?;
        for (name, sites) in [
            ("permutation", model.analysis.permutation()),
            ("singular", model.singular()),
            ("clamped", model.clamped()),
        ] {
            archive.array(name, 'i', &[sites.len()], sites)?;
        }
        let axes = model.axes();
        let lengths = Vec::from_iter(axes.iter().map(|axis| axis.labels.len() as i64));
        archive.array("axis_lengths", 'i', &[axes.len()], &lengths)?;
        archive.words("axis_names", &Vec::from_iter(axes.iter().map(|axis| &*axis.name)))?;
        archive.words(
            "labels",
            &Vec::from_iter(axes.iter().flat_map(|axis| &axis.labels).map(String::as_str)),
        )?;
        archive.finish()
    })
}

pub(super) fn read(path: &Path) -> Result<Model> {
    let read = || -> Outcome<_> {
        let mut archive = Archive::open(
            Box::new(BufReader::new(File::open(path)?)),
            "a Vecchia model, as `spargo vecchia fit -o` writes it",
        )?;
        let version = archive.integer(VERSION_KEY)?;
        if !(1..=VERSION).contains(&version) {
            return Err(Failure::new(format!(
                "the model has the format version {version}, but this spargo reads only 1 to {VERSION}"
            )));
        }
        if archive.array("format")?.word()? != "csc" {
            return Err(Failure::new("the factor must be in compressed columns"));
        }
        let weights = archive.reals("data", f64::is_finite)?;
        let means = archive.reals("mean", |mean| mean.is_finite() || (mean.is_nan() && version > 1))?;
        let sites = archive.integers("shape")?.first().map_or(0, |&rows| rows as usize);
        Vector::from(&means[..]).expect(sites, &Device::cpu(), "\"mean\"")?;
        let (offsets, rows) = (archive.integers("indptr")?, archive.integers("indices")?);
        let analysis = analysis(sites, &offsets, &rows, &archive.integers("permutation")?)?;
        Vector::from(&weights[..]).expect(rows.len(), analysis.device(), "\"data\"")?;
        check_diagonal(&analysis, &weights)?;

        let mut listed = |name| -> Outcome<_> {
            let mut listed = matrix::checked_indices(&archive.integers(name)?, sites, "site")?;
            listed.sort_unstable();
            Ok(listed)
        };
        let (singular, clamped) = (listed("singular")?, listed("clamped")?);
        let verdict = Verdict { objective: archive.real("objective", f64::is_finite)?, singular, clamped };
        let samples = archive.integer("samples")?.max(0) as usize;
        let (lambda, unobserved) =
            (archive.real("lambda", f64::is_finite)?, indices_where(sites, |site| means[site].is_nan())?);
        check_left_out(&analysis, &weights, &means)?;
        let (relative_lambda, axes) = match version {
            1 => (None, Vec::new()),
            _ => (archive.reals("relative_lambda", f64::is_finite)?.first().copied(), axes(&mut archive)?),
        };
        let summary = Summary { samples, lambda, relative_lambda, verdict, unobserved };
        Ok(Model::new(analysis, weights.into(), means.into(), summary).with_axes(axes)?)
    };
    read().map_err(|failure| failure.in_file(path))
}

fn axes(archive: &mut Archive) -> Outcome<Vec<Axis>> {
    let lengths = archive.integers("axis_lengths")?;
    let names = archive.array("axis_names")?.words()?;
    let mut labels = archive.array("labels")?.words()?.into_iter();
    let axis = |(name, &length): (String, &i64)| Axis {
        name,
        labels: labels.by_ref().take(length as usize).collect(),
    };
    let axes = Vec::from_iter(names.into_iter().zip(&lengths).map(axis));
    if !axes.iter().map(|axis| axis.labels.len() as i64).eq(lengths) || labels.next().is_some() {
        return Err(Failure::new("\"axis_lengths\" does not fit \"axis_names\" and \"labels\""));
    }
    Ok(axes)
}

/// A site with no mean must have the row and the column of the identity.
fn check_left_out(analysis: &Analysis, weights: &[f64], means: &[f64]) -> Result<()> {
    let columns = analysis.columns.rows();
    let is_sound = |j: usize| {
        let mut entries = columns.row(j).iter().map(|&i| i as usize).zip(&weights[columns.range(j)]);
        entries.all(|(i, &weight)| !(means[i] + means[j]).is_nan() || weight == f64::from(i == j))
    };
    let unsound = (0..means.len()).into_par_iter().find_first(|&j| !is_sound(j));
    require!(unsound.is_none(), "column {} depends on a site whose mean is NaN", unsound.unwrap_or_default());
    Ok(())
}

fn analysis(sites: usize, offsets: &[i64], rows: &[i64], order: &[i64]) -> Result<Analysis> {
    matrix::check_dimensions(sites, sites)?;
    let columns = matrix::checked_lines((sites, sites), 0, offsets, rows, ["column", "row"])?;
    let order = matrix::checked_indices(order, sites, "site")?;
    let ranks = checked_inverse(&order, sites, 0, 0)?;
    let is_sound = |j: usize| {
        columns.row(j).is_sorted_by(|a, b| a < b)
            && columns.row(j).iter().all(|&i| ranks[i as usize] <= ranks[j])
    };
    let unsound = (0..sites).into_par_iter().find_first(|&j| !is_sound(j));
    require!(
        unsound.is_none(),
        "the rows of column {} must ascend, and not come after it in the order",
        unsound.unwrap_or_default()
    );
    Analysis::in_order(columns, Arc::new(order))
}
