//! `spargo factor`.

use std::time::Instant;

use spargo::{
    Batch, Complex32, Complex64, Device, Result,
    cholesky::{Analysis, Options},
    io,
};

use crate::{
    arguments::Factor,
    console::Console,
    dense, devices,
    input::{self, Input},
    number::Number,
    plot,
    report::Report,
    sparse,
};

pub fn run(arguments: &Factor, report: &mut Report, console: &Console) -> Result<()> {
    arguments.output.iter().try_for_each(|path| io::check_output(path, io::Output::Dense))?;
    arguments.permutation.iter().try_for_each(|path| io::check_output(path, io::Output::Permutation))?;
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    input::check_distinct(&[
        ("the factor", arguments.output.as_deref()),
        ("the permutation", arguments.permutation.as_deref()),
    ])?;
    let (device, started) = (arguments.computing.device()?, Instant::now());
    let options = arguments.ordering.options(console)?.regularize(arguments.regularize);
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
    factor(input, arguments, &options, device, started, report, console)
}

fn factor<T: Number>(
    input: Input,
    arguments: &Factor,
    options: &Options,
    device: Option<Device>,
    started: Instant,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    if input.is_sparse() || arguments.ordering.is_given() || arguments.plot.is_some() {
        let (base, block_size, was_sparse) =
            (input.index_base(), input.gallery_block_size(), input.is_sparse());
        let a = sparse::Matrix::new(input.into_bsr::<T>(block_size)?, base)?.completed(was_sparse, report)?;
        report.time("read", started.elapsed());
        factor_sparse(&a, arguments, options, device, report)
    } else {
        let (batch_count, base) = (input.batch_count(), input.index_base());
        let a = input.into_batch::<T>()?;
        report.time("read", started.elapsed());
        dense::describe::<T>(a.shape().0, batch_count, report);
        factor_dense(&a, batch_count.is_some(), arguments, device, report, console)
            .map_err(|error| error.counting_from(base))
    }
}

fn factor_sparse<T: Number>(
    a: &sparse::Matrix<T>,
    arguments: &Factor,
    options: &Options,
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    let write_analysis = |analysis: &Analysis, report: &mut Report| {
        if let Some(path) = &arguments.plot {
            plot::factor(path, &input::title(&arguments.matrix), analysis, a.base)?;
            report.line("written", path.display());
        }
        write_permutation(analysis.permutation(), arguments, report)
    };
    if arguments.dry_run {
        if !a.values.is_hermitian()? {
            report.note("the matrix is not exactly symmetric; the figures are for the pattern of A + Aᵀ");
        }
        let (analysis, time) = a.analyze(options, arguments.computing.repeat, report)?;
        report.time("analyze", time);
        sparse::describe_memory(analysis.memory::<T>(&device.unwrap_or_else(Device::cpu))? as u64, report);
        devices::announce(&Device::cpu(), report);
        return write_analysis(&analysis, report);
    }
    arguments
        .output
        .iter()
        .try_for_each(|path| io::check_output(path, io::Output::Sparse(a.values.shape())))?;
    let factor = a.factor(options, device, arguments.computing.repeat, report)?;
    devices::report_memory(factor.device(), report)?;
    describe_determinant(factor.log_determinant()?, report);
    if let Some(path) = &arguments.output {
        io::write_sparse(path, &factor.lower()?.into())?;
        report.line("written", path.display());
        let is_permuted = factor.analysis().permutation().iter().zip(0..).any(|(&row, place)| row != place);
        if is_permuted && arguments.permutation.is_none() {
            report.note("L is the factor of the permuted matrix; --permutation writes the order");
        }
    }
    write_analysis(factor.analysis(), report)
}

fn write_permutation(permutation: &[u32], arguments: &Factor, report: &mut Report) -> Result<()> {
    let Some(path) = &arguments.permutation else { return Ok(()) };
    io::write_permutation(path, permutation).map(|()| report.line("written", path.display()))
}

fn describe_determinant(logarithm: f64, report: &mut Report) {
    report.field("log_determinant", logarithm);
    report.line("ln det", logarithm);
}

fn factor_dense<T: Number>(
    a: &Batch<T>,
    is_batch: bool,
    arguments: &Factor,
    device: Option<Device>,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    let (count, n) = (a.count() as u64, a.shape().0 as u64);
    let identity = Vec::from_iter(0..n as u32);
    if arguments.dry_run {
        devices::announce(&Device::cpu(), report);
        let entries = count * n * (n + 1) / 2;
        let flops = entries as f64 * (2 * n + 1) as f64 / 3.0;
        sparse::describe_factor(entries, flops, report);
        sparse::describe_memory(count * n * n * size_of::<T>() as u64, report);
        return a.check_hermitian().and_then(|()| write_permutation(&identity, arguments, report));
    }
    arguments
        .output
        .iter()
        .filter(|_| is_batch)
        .try_for_each(|path| io::check_output(path, io::Output::Batch))?;
    let options =
        spargo::dense::Options::default().regularize(arguments.regularize).progress(console.progress.clone());
    let factors = dense::factor(a, options, device, arguments.computing.repeat, report)?;
    if is_batch {
        let failures =
            Vec::from_iter(factors.failures().iter().map(|&failure| (failure.matrix, Some(failure))));
        dense::describe_failures(&failures, a.count(), report);
    } else {
        factors.check()?;
    }
    sparse::describe_lifting(factors.perturbed_pivots(), report);
    devices::report_memory(factors.device(), report)?;

    let logarithms = factors.log_determinants()?;
    if is_batch {
        let (least, most) =
            (logarithms.iter().copied().reduce(f64::min), logarithms.iter().copied().reduce(f64::max));
        least
            .zip(most)
            .inspect(|(least, most)| report.line("ln det", format_args!("from {least} to {most}")));
        report.field("log_determinant", logarithms);
    } else {
        describe_determinant(logarithms[0], report);
    }
    if let Some(path) = &arguments.output {
        let lower = devices::download(factors.lower()?)?;
        if is_batch { io::write_batch(path, &lower) } else { io::write_dense(path, &lower.matrix(0)?) }?;
        report.line("written", path.display());
    }
    write_permutation(&identity, arguments, report)?;
    factors.check()
}
