//! `spargo factor`.

use std::time::Instant;

use spargo::{
    Batch, Complex32, Complex64, Device, Error, Result,
    cholesky::{Analysis, Options, Ordering},
    io,
};

use crate::{
    arguments::{Factor, Factorization},
    console::Console,
    dense, devices,
    files::{Inputs, Written},
    indefinite,
    input::{self, Input},
    inverse, lu,
    number::Number,
    plot,
    report::Report,
    sparse,
};

/// Refuses the flags that do not go with the method.
fn check(arguments: &Factor) -> Result<()> {
    use Factorization::{Cholesky, Ldl, Lu};
    let Factor { method, output, diagonal, upper, permutation, column_permutation, symmetry, plot, .. } =
        arguments;
    let refusal = match method {
        Cholesky | Lu if diagonal.is_some() || symmetry.is_some() => {
            "--diagonal and --symmetry need --method ldl"
        }
        Cholesky | Ldl if upper.is_some() || column_permutation.is_some() => {
            "--upper and --column-permutation need --method lu"
        }
        Ldl | Lu if plot.is_some() => "--plot draws a Cholesky factor's fill; leave out --method",
        Ldl if output.is_some() && (diagonal.is_none() || permutation.is_none()) => {
            "L is of no use without its pivots and the order of its rows; write them with --diagonal FILE and --permutation FILE"
        }
        Lu if arguments.wants_inverse() => {
            "--inverse-diagonal and --selected-inverse need --method cholesky or ldl"
        }
        Lu if arguments.regularize => {
            "--regularize needs --method cholesky; `spargo solve` answers a singular system that has a solution"
        }
        Lu if output.is_some()
            && [upper, permutation, column_permutation].iter().any(|path| path.is_none()) =>
        {
            "L is of no use without U and the order of its rows and columns; write them with --upper FILE, --permutation FILE and --column-permutation FILE"
        }
        _ => return Ok(()),
    };
    Err(Error::Invalid(refusal.into()))
}

pub fn run(arguments: &Factor, report: &mut Report, console: &Console) -> Result<()> {
    check(arguments)?;
    let Factor { output, diagonal, upper, inverse_diagonal, selected_inverse, .. } = arguments;
    for path in [output, diagonal, upper, inverse_diagonal, selected_inverse].into_iter().flatten() {
        io::check_output(path, io::Output::Dense)?;
    }
    for path in [&arguments.permutation, &arguments.column_permutation].into_iter().flatten() {
        io::check_output(path, io::Output::Permutation)?;
    }
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    let outputs = [
        ("the factor", arguments.output.as_deref()),
        ("the pivots", arguments.diagonal.as_deref()),
        ("the upper factor", arguments.upper.as_deref()),
        ("the permutation of the columns", arguments.column_permutation.as_deref()),
        ("the permutation", arguments.permutation.as_deref()),
        ("the diagonal of the inverse", inverse_diagonal.as_deref()),
        ("the selected inverse", selected_inverse.as_deref()),
        ("the plot", arguments.plot.as_deref()),
    ];
    let inputs = [Some(&*arguments.matrix), arguments.ordering.ordering_file.as_deref()];
    // A triangle is read as it stands, since Cholesky and LDLᵀ always take it for the whole.
    let is_symmetric =
        arguments.triangle.symmetric.or((arguments.method != Factorization::Lu).then_some(false));
    let inputs = Inputs::new(&inputs, &outputs, &arguments.tables, console)?
        .symmetric(&arguments.matrix, is_symmetric)?;
    let (device, started) = (arguments.computing.device()?, Instant::now());
    let ordering = arguments.ordering.read(&inputs)?;
    let options = arguments.ordering.options(ordering.clone(), console).regularize(arguments.regularize);
    let input = Input::open(&arguments.matrix, &inputs, report)?;
    input.require_square(&arguments.matrix, "a factorization", input::USE_LSTSQ)?;
    let factor = match (input.is_complex(), input.is_single_precision()) {
        (false, true) => factor::<f32>,
        (false, false) => factor::<f64>,
        (true, true) => factor::<Complex32>,
        (true, false) => factor::<Complex64>,
    };
    if arguments.dry_run && output.is_some() {
        report.note("a dry run writes no factor");
    }
    if arguments.dry_run && arguments.wants_inverse() {
        report.note("a dry run writes no inverse");
    }
    if arguments.wants_inverse() && input.batch_count().is_some() {
        return Err(Error::Invalid(
            "--inverse-diagonal and --selected-inverse are for one matrix, not a batch".into(),
        ));
    }
    selected_inverse.iter().try_for_each(|path| io::check_output(path, io::Output::Sparse(input.shape())))?;
    factor(input, arguments, (&options, &ordering), device, started, report, console)
}

fn factor<T: Number>(
    input: Input,
    arguments: &Factor,
    options: (&Options, &Ordering),
    device: Option<Device>,
    started: Instant,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    if arguments.method == Factorization::Ldl {
        return indefinite::factor::<T>(input, arguments, options.1, device, started, report, console);
    } else if arguments.method == Factorization::Lu {
        return lu::factor::<T>(input, arguments, options.1, device, started, report, console);
    }
    if input.is_sparse()
        || arguments.ordering.is_given()
        || arguments.plot.is_some()
        || arguments.wants_inverse()
    {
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
    (options, ordering): (&Options, &Ordering),
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    let (mut written, title) = (Written::default(), input::title(&arguments.matrix));
    let write_analysis = |analysis: &Analysis, mut written: Written, report: &mut Report| {
        written.add(arguments.plot.as_deref(), |path| plot::factor(path, &title, analysis, a.base))?;
        write_permutation(analysis.permutation(), arguments, written, report)
    };
    if arguments.dry_run {
        if !a.values.is_hermitian()? {
            report.note("the matrix is not exactly symmetric; the figures are for the pattern of A + Aᵀ");
        }
        let (analysis, time) = a.analyze(options, arguments.computing.repeat, report)?;
        report.time("analyze", time);
        sparse::describe_memory(analysis.memory::<T>(&device.unwrap_or_else(Device::cpu))? as u64, report);
        devices::announce(&Device::cpu(), report);
        return write_analysis(&analysis, written, report);
    }
    arguments
        .output
        .iter()
        .try_for_each(|path| io::check_output(path, io::Output::Sparse(a.values.shape())))?;
    let (analysis, analyzing) = a.analyze(options, 0, report)?;
    let order = analysis.permutation();
    let is_known = order.is_sorted() || matches!(ordering, Ordering::Given(given) if given[..] == *order);
    if arguments.output.is_some() && arguments.permutation.is_none() && !is_known {
        let remedy = "write it with --permutation FILE, or keep the rows in place with --ordering natural";
        return Err(Error::Invalid(format!("L is of no use without the order of its rows; {remedy}")));
    }
    let mut factor = a.factor(&analysis, analyzing, device, arguments.computing.repeat, report)?;
    let device = factor.device().clone();
    let invert = || factor.selected_inverse().map_err(|error| error.counting_from(a.base));
    inverse::write(arguments, &device, invert, None, &mut written, report)?;
    devices::report_memory(&device, report)?;
    describe_determinant(factor.log_determinant()?, report);
    written.add(arguments.output.as_deref(), |path| io::write_sparse(path, &factor.lower()?.into()))?;
    write_analysis(&analysis, written, report)
}

/// It is the last output, so all then take their places.
fn write_permutation(
    order: &[u32],
    arguments: &Factor,
    mut written: Written,
    report: &mut Report,
) -> Result<()> {
    written.add(arguments.permutation.as_deref(), |path| io::write_permutation(path, order))?;
    written.commit(report)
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
    let (identity, mut written) = (Vec::from_iter(0..n as u32), Written::default());
    if arguments.dry_run {
        devices::announce(&Device::cpu(), report);
        let entries = count * n * (n + 1) / 2;
        let flops = entries as f64 * (2 * n + 1) as f64 / 3.0;
        sparse::describe_factor(entries, flops, report);
        sparse::describe_memory(count * n * n * size_of::<T>() as u64, report);
        return a.check_hermitian().and_then(|()| write_permutation(&identity, arguments, written, report));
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
    written.add(arguments.output.as_deref(), |path| {
        let lower = devices::download(factors.lower()?)?;
        if is_batch { io::write_batch(path, &lower) } else { io::write_dense(path, &lower.matrix(0)?) }
    })?;
    write_permutation(&identity, arguments, written, report)?;
    factors.check()
}
