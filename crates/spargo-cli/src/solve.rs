//! `spargo solve`.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use spargo::{
    Bsr, Complex64, Device, Error, MAX_BLOCK_SIZE, Options, Result, Scalar, Solver, Vector, ilu, io, krylov,
};

use crate::{
    arguments::{Precision, Solve},
    console::Console,
    devices,
    input::{self, Input},
    plot,
    report::{Report, count},
};

/// The files of a solve, as they were read.
struct Files {
    matrix: Input,
    rhs: Option<io::MatrixFile>,
    guess: Option<io::MatrixFile>,
    started: Instant,
}

struct System<T> {
    a: Bsr<'static, T>,
    b: Vector<'static, T>,
    guess: Vector<'static, T>,
}

pub fn run(arguments: &Solve, report: &mut Report, console: &Console) -> Result<()> {
    // Whatever can be refused without the matrix is refused before it is read.
    let options = options(arguments, console)?;
    arguments.output.iter().try_for_each(io::check_output)?;
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    let device = (arguments.device != "auto").then(|| arguments.device.parse()).transpose()?;

    let started = Instant::now();
    let matrix = Input::open(&arguments.matrix, report, console)?;
    let mut read = |path: Option<&Path>| path.map(|path| input::read(path, report, console)).transpose();
    let files = Files {
        matrix,
        rhs: read(arguments.rhs.as_deref())?,
        guess: read(arguments.guess.as_deref())?,
        started,
    };
    match files.matrix.is_complex()
        || [&files.rhs, &files.guess].into_iter().flatten().any(io::MatrixFile::is_complex)
    {
        true => solve::<Complex64>(files, arguments, &options, device, report),
        false => solve::<f64>(files, arguments, &options, device, report),
    }
}

fn options(arguments: &Solve, console: &Console) -> Result<Options> {
    let krylov = krylov::Options::default()
        .rtol(arguments.rtol)
        .max_iterations(arguments.max_iterations)
        .restart(arguments.restart)
        .progress(console.progress.clone());
    krylov::Solver::<f64>::new(krylov::Method::Gmres, &krylov)?;
    let precision = if arguments.factor_precision == Precision::F32 {
        ilu::Precision::Single
    } else {
        ilu::Precision::Full
    };
    let preconditioner =
        arguments.preconditioner.kind().map(|kind| ilu::Options::default().kind(kind).precision(precision));
    Ok(Options::default().method(arguments.method).preconditioner(preconditioner).krylov(krylov))
}

impl<T: Scalar> System<T> {
    fn new(Files { matrix, rhs, guess, .. }: Files, arguments: &Solve, report: &mut Report) -> Result<Self> {
        let ((n, columns), base) = (matrix.shape(), matrix.index_base());
        if n != columns {
            return Err(Error::Invalid(format!(
                "{} is {n} × {columns}, but a solve needs a square matrix",
                arguments.matrix.display()
            )));
        }
        let block_size = arguments.block_size.unwrap_or_else(|| default_block_size::<T>(&matrix, report));
        let a = matrix.into_bsr::<T>(block_size)?;
        a.check_finite().map_err(|error| error.counting_from(base))?;
        let vector = |file: io::MatrixFile, operand| {
            let (base, vector) = (file.index_base(), file.into_vector::<T>()?);
            if vector.len() != n {
                return Err(Error::Invalid(format!(
                    "{operand} has {} entries, but the matrix has {n} rows",
                    vector.len()
                )));
            }
            vector.check_finite(operand).map(|()| vector).map_err(|error| error.counting_from(base))
        };
        let b = match rhs {
            Some(file) => vector(file, "the right-hand side")?,
            None => {
                report.note("no right-hand side was given, so b is A times a vector of ones");
                a.apply(&vec![T::ONE; n].into())?
            }
        };
        let guess = guess
            .map_or_else(|| Vector::zeros(n, &Device::cpu()), |file| vector(file, "the starting guess"))?;
        Ok(Self { a, b, guess })
    }

    fn to(self, device: &Device) -> Result<Self> {
        if device == self.a.device() {
            return Ok(self);
        }
        Ok(Self { a: self.a.to(device)?, b: self.b.to(device)?, guess: self.guess.to(device)? })
    }
}

/// The matrix's own block size, or its largest divisor that is supported.
fn default_block_size<T: Scalar>(matrix: &Input, report: &mut Report) -> usize {
    let (declared, most) =
        (matrix.block_size().unwrap_or(1), if T::IS_COMPLEX { MAX_BLOCK_SIZE / 2 } else { MAX_BLOCK_SIZE });
    let block_size = (1..=most.min(declared)).rfind(|&size| declared.is_multiple_of(size)).unwrap_or(1);
    if block_size != declared {
        report.note(format!(
            "the matrix's own block size, {declared}, is not from 1 to {most}, so {block_size} is used"
        ));
    }
    block_size
}

fn solve<T: Scalar>(
    files: Files,
    arguments: &Solve,
    options: &Options,
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    let (base, started, kind) = (files.matrix.index_base(), files.started, arguments.preconditioner.kind());
    let system = System::<T>::new(files, arguments, report)?;
    report.time("read", started.elapsed());
    let (n, nnz, block_size) = (system.b.len(), system.a.nnz(), system.a.block_size());
    let preconditioner = kind.map_or("none".into(), |kind| kind.to_string());
    report.fields(json!({ "n": n, "nnz": nnz, "block_size": block_size, "preconditioner": preconditioner }));
    let blocks =
        if block_size > 1 { format!(" in {block_size} × {block_size} blocks") } else { String::new() };
    report.line(
        "matrix",
        format_args!(
            "{} unknowns, {} {}entries{blocks}",
            count(n),
            count(nnz),
            if T::IS_COMPLEX { "complex " } else { "" }
        ),
    );

    let has_sweeps = kind.is_some_and(|kind| kind != ilu::Kind::Jacobi);
    let device = device.map_or_else(|| devices::choose(system.a.pattern(), has_sweeps, report), Ok)?;
    report.fields(
        json!({ "device": device.to_string(), "device_name": device.name(), "threads": device.threads() }),
    );
    report.line("device", format_args!("{device} ({})", devices::describe(&device)));
    let (system, upload) = timed(&device, || system.to(&device))?;
    if device != Device::cpu() {
        report.time("upload", upload);
    }

    let (x, outcome) =
        compute(&system, arguments, options, report).map_err(|error| error.counting_from(base))?;
    describe(&outcome, &preconditioner, report);
    if let Some(memory) = device.memory()? {
        report.fields(json!({ "peak_device_bytes": memory.peak }));
    }
    if let Some(path) = &arguments.plot {
        plot::convergence(
            path,
            &format!("{}, preconditioner {preconditioner}", input::title(&arguments.matrix)),
            outcome.attempts(),
        )?;
    }
    outcome.check()?;
    if let Some(path) = &arguments.output {
        io::write_vector(path, &x.to(&Device::cpu())?)?;
        report.line("solution", path.display());
    }
    Ok(())
}

/// The timed phases.
fn compute<T: Scalar>(
    system: &System<T>,
    arguments: &Solve,
    options: &Options,
    report: &mut Report,
) -> Result<(Vector<'static, T>, spargo::Report)> {
    let (System { a, b, guess }, device) = (system, system.a.device());
    let (mut solver, analyze) = timed(device, || Solver::new(a.pattern(), options))?;
    report.time("analyze", analyze);
    let (mut x, mut times) = (guess.to(device)?, [Vec::new(), Vec::new()]);
    let outcome = loop {
        times[0].push(timed(device, || solver.factor(a))?.1);
        if arguments.autotune && times[1].is_empty() {
            let (tuned, time) = timed(device, || solver.autotune(a))?;
            report.time("autotune", time);
            report.fields(json!({ "tuned_threads": Value::from_iter(tuned.iter().map(|it| (it.stage.to_string(), it.threads))) }));
        }
        let (outcome, time) = timed(device, || solver.solve_into(a, b, &mut x))?;
        times[1].push(time);
        if times[1].len() > arguments.repeat {
            break outcome;
        }
        x.copy_from(guess)?;
    };
    for (phase, mut times) in ["factor", "solve"].into_iter().zip(times) {
        let counted = &mut times[arguments.repeat.min(1)..];
        counted.sort();
        report.time(phase, counted[counted.len() / 2]);
    }
    Ok((x, outcome))
}

fn timed<R>(device: &Device, work: impl FnOnce() -> Result<R>) -> Result<(R, Duration)> {
    let start = Instant::now();
    let result = work()?;
    device.synchronize().map(|()| (result, start.elapsed()))
}

fn describe(outcome: &spargo::Report, preconditioner: &str, report: &mut Report) {
    // Whole counts are JSON integers; only BiCGSTAB can end on a half.
    let number = |iterations: f64| {
        if iterations.fract() == 0.0 { json!(iterations as u64) } else { json!(iterations) }
    };
    let Some((last, earlier)) = outcome.attempts().split_last() else { return };
    earlier.iter().for_each(|attempt| report.note(format!("{attempt}, so the next method took over")));
    if last.breakdowns > 0 && last.converged() {
        report.note(format!("{} was restarted after breaking down {} time(s)", last.method, last.breakdowns));
    }
    let attempts = outcome.attempts().iter().map(|attempt| {
        let history = Value::from_iter(attempt.history.iter().map(|step| json!([number(step.iteration), step.residual])));
        json!({ "method": attempt.method.to_string(), "stop": attempt.stop.to_string(), "restarts": attempt.restarts, "breakdowns": attempt.breakdowns, "history": history })
    });
    report.fields(json!({
        "method": last.method.to_string(),
        "converged": outcome.converged(),
        "stop": last.stop.to_string(),
        "iterations": number(outcome.iterations()),
        "relative_residual": outcome.relative_residual(),
        "attempts": Value::from_iter(attempts),
    }));
    report.line("result", format_args!("{last}, with preconditioner {preconditioner}"));
    report.line("residual", format_args!("‖b − Ax‖ / ‖b‖ = {:.2e}", outcome.relative_residual()));
}
