//! `spargo factor`.

use std::time::Instant;

use spargo::{Complex32, Complex64, Device, Result, io};

use crate::{
    arguments::Factor, cholesky::Matrices, console::Console, devices, hermitian::Number, input::Input,
    report::Report,
};

pub fn run(arguments: &Factor, report: &mut Report, console: &Console) -> Result<()> {
    arguments.output.iter().try_for_each(io::check_output)?;
    let (device, started) = (arguments.computing.device()?, Instant::now());
    let input = Input::open(&arguments.matrix, report, console)?;
    input.require_square(&arguments.matrix, "a factorization")?;
    let factor = match (input.is_complex(), input.is_single_precision()) {
        (false, true) => factor::<f32>,
        (false, false) => factor::<f64>,
        (true, true) => factor::<Complex32>,
        (true, false) => factor::<Complex64>,
    };
    factor(input, arguments, device, started, report)
}

fn factor<T: Number>(
    input: Input,
    arguments: &Factor,
    device: Option<Device>,
    started: Instant,
    report: &mut Report,
) -> Result<()> {
    let mut a = Matrices::<T>::new(input, report)?;
    report.time("read", started.elapsed());
    a.describe(report);
    arguments.output.iter().filter(|_| a.is_batch).try_for_each(io::check_batch_output)?;
    let factored = a.factor(device, arguments.computing.repeat, report)?;
    devices::report_memory(factored.factors.device(), report)?;

    let logarithms = factored.factors.log_determinants()?;
    if a.is_batch {
        let (least, most) =
            (logarithms.iter().copied().reduce(f64::min), logarithms.iter().copied().reduce(f64::max));
        least
            .zip(most)
            .inspect(|(least, most)| report.line("ln det", format_args!("from {least} to {most}")));
        report.field("log_determinant", logarithms);
    } else {
        report.field("log_determinant", logarithms[0]);
        report.line("ln det", logarithms[0]);
    }
    if let Some(path) = &arguments.output {
        let lower = devices::download(factored.factors.lower()?)?;
        if a.is_batch { io::write_batch(path, &lower) } else { io::write_dense(path, &lower.matrix(0)?) }?;
        report.line("factor", path.display());
    }
    a.conclude(&factored.flaws, report)
}
