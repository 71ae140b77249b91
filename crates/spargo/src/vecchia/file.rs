//! A model as an `.npz`: the arrays of a SciPy matrix in compressed columns, and the rest beside them. docs/formats.md lists them.

use std::{fs::File, io::BufReader, path::Path, sync::Arc};

use rayon::prelude::*;

use super::{
    Analysis, Model,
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
    matrix::{self, indices::checked_inverse},
};

const VERSION: i64 = 1;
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
        archive.array("objective", 'f', &[], &[model.objective()])?;
        for (name, sites) in [
            ("permutation", model.analysis.permutation()),
            ("singular", model.singular()),
            ("clamped", model.clamped()),
        ] {
            archive.array(name, 'i', &[sites.len()], sites)?;
        }
        archive.finish()
    })
}

pub(super) fn read(path: &Path) -> Result<Model> {
    let read = || -> Outcome<_> {
        let mut archive = Archive::open(
            Box::new(BufReader::new(File::open(path)?)),
            "a Vecchia model, as `spargo vecchia fit -o` writes it",
        )?;
        let version = only(archive.integers(VERSION_KEY)?, VERSION_KEY)?;
        if version != VERSION {
            return Err(Failure::new(format!(
                "the model has the format version {version}, but this spargo reads only {VERSION}"
            )));
        }
        if archive.array("format")?.word()? != "csc" {
            return Err(Failure::new("the factor must be in compressed columns"));
        }
        let (weights, means) = (numbers(&mut archive, "data")?, numbers(&mut archive, "mean")?);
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
        let verdict =
            Verdict { objective: only(numbers(&mut archive, "objective")?, "objective")?, singular, clamped };
        let samples = only(archive.integers("samples")?, "samples")?.max(0) as usize;
        let summary = Summary { samples, lambda: only(numbers(&mut archive, "lambda")?, "lambda")?, verdict };
        Ok(Model { analysis, weights: weights.into(), means: means.into(), summary })
    };
    read().map_err(|failure| failure.in_file(path))
}

fn only<T: Copy>(values: Vec<T>, name: &str) -> Outcome<T> {
    let [value] = values[..] else {
        return Err(Failure::new(format!("{name:?} must be one number, not {}", values.len())));
    };
    Ok(value)
}

fn numbers(archive: &mut Archive, name: &str) -> Outcome<Vec<f64>> {
    let array = archive.array(name)?;
    let (is_complex, numbers) = (array.is_complex(), array.numbers::<f64>()?);
    if is_complex || !numbers.iter().all(|x| x.is_finite()) {
        return Err(Failure::new(format!("{name:?} must hold finite real numbers")));
    }
    Ok(numbers)
}

fn analysis(sites: usize, offsets: &[i64], rows: &[i64], order: &[i64]) -> Result<Analysis> {
    matrix::check_dimensions(sites, sites)?;
    let columns = matrix::checked_lines((sites, sites), offsets, rows, ["column", "row"])?;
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
