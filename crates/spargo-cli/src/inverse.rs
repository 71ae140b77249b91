//! The parts of the inverse that `spargo factor` writes.

use spargo::{Device, Result, Scalar, cholesky::Selected, io};

use crate::{arguments::Factor, files::Written, report::Report, timing::Times};

impl Factor {
    pub fn wants_inverse(&self) -> bool {
        self.inverse_diagonal.is_some() || self.selected_inverse.is_some()
    }
}

/// Runs a factor's selected inversion on its device, if any of that was asked for.
pub fn write<T: Scalar>(
    arguments: &Factor,
    device: &Device,
    mut invert: impl FnMut() -> Result<Selected<T>>,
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
    written.add(arguments.selected_inverse.as_deref(), |path| io::write_sparse(path, &entries.to(host)?))
}
