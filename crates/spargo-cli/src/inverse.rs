//! The parts of the inverse that `spargo factor` writes.

use spargo::{Device, Result, Scalar, cholesky::Selected, io, ldl::Symmetry};

use crate::{arguments::Factor, files::Written, report::Report, timing::Times};

impl Factor {
    pub fn wants_inverse(&self) -> bool {
        self.inverse_diagonal.is_some() || self.selected_inverse.is_some()
    }
}

/// Runs a factor's selected inversion on its device, if any of that was asked for.
/// The file gets both triangles, also if the factor's matrix is one half of a whole with some symmetry.
pub fn write<T: Scalar>(
    arguments: &Factor,
    device: &Device,
    mut invert: impl FnMut() -> Result<Selected<T>>,
    half_of: Option<Symmetry>,
    written: &mut Written,
    report: &mut Report,
) -> Result<()> {
    if !arguments.wants_inverse() {
        return Ok(());
    }
    let mut times = Times::default();
    let Selected { entries, diagonal, .. } = loop {
        let selected = times.run(device, &mut invert)?;
        if times.len() > arguments.computing.repeat {
            break selected;
        }
    };
    report.time("invert", times.typical());
    let host = &Device::cpu();
    written.add(arguments.inverse_diagonal.as_deref(), |path| io::write_vector(path, &diagonal.to(host)?))?;
    written.add(arguments.selected_inverse.as_deref(), |path| match half_of {
        Some(symmetry) => io::write_sparse(path, &entries.mirrored_as(symmetry)?),
        None => io::write_sparse(path, &entries.to(host)?),
    })
}
