//! `spargo factor`.

use std::time::Instant;

use spargo::{Complex32, Complex64, Device, Result, io};

use crate::{
    analysis, arguments::Factor, cholesky::Matrices, console::Console, devices, hermitian::Number,
    input::Input, plot, report::Report,
};

pub fn run(arguments: &Factor, report: &mut Report, console: &Console) -> Result<()> {
    arguments.output.iter().try_for_each(io::check_output)?;
    arguments.permutation.iter().try_for_each(io::check_permutation_output)?;
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    let (device, started) = (arguments.computing.device()?, Instant::now());
    let input = Input::open(&arguments.matrix, report, console)?;
    input.require_square(&arguments.matrix, "a factorization")?;
    let factor = match (input.is_complex(), input.is_single_precision()) {
        (false, true) => factor::<f32>,
        (false, false) => factor::<f64>,
        (true, true) => factor::<Complex32>,
        (true, false) => factor::<Complex64>,
    };
    if arguments.dry_run && arguments.output.is_some() {
        report.note("a dry run writes no factor");
    }
    factor(input, arguments, device, started, report, console)
}

fn factor<T: Number>(
    input: Input,
    arguments: &Factor,
    device: Option<Device>,
    started: Instant,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    if arguments.dry_run && (input.is_sparse() || arguments.is_about_sparsity()) {
        return analysis::run::<T>(input, arguments, started, report, console);
    }
    let mut a = Matrices::<T>::new(input, report)?;
    report.time("read", started.elapsed());
    a.describe(report);
    let (count, n) = (a.values.count() as u64, a.values.shape().0 as u64);
    let write_identity = || {
        arguments
            .permutation
            .iter()
            .try_for_each(|path| io::write_permutation(path, &Vec::from_iter(0..n as u32)))
    };
    if arguments.dry_run {
        devices::announce(&Device::cpu(), report);
        let entries = count * n * (n + 1) / 2;
        let flops = entries as f64 * (2 * n + 1) as f64 / 3.0;
        analysis::describe_cost(entries, flops, count * n * n * size_of::<T>() as u64, report);
        return a.check(report).and_then(|()| write_identity());
    }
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
    write_identity()?;
    a.conclude(&factored.flaws, report)
}
