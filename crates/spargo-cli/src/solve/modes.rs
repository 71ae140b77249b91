//! The near-null space of a solve, from its file.

use std::path::Path;

use spargo::{Error, Result, amg::NearNullSpace, gallery, io::MatrixFile};

use crate::{arguments::Solve, files::Inputs, input::in_gallery, report::Report};

/// The file that `--coordinates` or `--null-space` names. Multigrid represents the constants unless it is given other vectors.
pub fn file(arguments: &Solve) -> Option<&Path> {
    let vectors =
        arguments.null_space.as_deref().filter(|path| !path.as_os_str().eq_ignore_ascii_case("constant"));
    arguments.coordinates.as_deref().or(vectors)
}

pub fn read(arguments: &Solve, inputs: &Inputs, report: &mut Report) -> Result<Option<NearNullSpace>> {
    let Some(path) = file(arguments) else { return Ok(None) };
    let are_coordinates = arguments.coordinates.is_some();
    if let Some(name) = in_gallery(path).filter(|_| are_coordinates) {
        return NearNullSpace::rigid_body_modes(&gallery::coordinates(name)?).map(Some);
    }
    let file: MatrixFile = inputs.read(path, |reader, path| {
        if are_coordinates { reader.locations(path, false) } else { reader.vectors(path) }
    })?;
    report.notes_on(path, &file.notes);
    let (base, table) = (file.index_base, file.into_dense()?);
    let space = if are_coordinates {
        NearNullSpace::rigid_body_modes(&table)
    } else {
        NearNullSpace::vectors(&table)
    };
    space
        .map(Some)
        .map_err(|error| Error::Invalid(format!("{}: {}", path.display(), error.counting_from(base))))
}
