//! `spargo solve` by a Krylov method.

use serde_json::{Value, json};
use spargo::{Bsr, Device, Method, Options, Result, Scalar, Solver, Vector, ilu, krylov};

use crate::{
    arguments::{Precision, Solve},
    console::Console,
    devices, input, plot,
    report::{Report, count_of},
    timing::{self, Times, timed},
};

pub struct System<T> {
    pub a: Bsr<'static, T>,
    pub b: Vector<'static, T>,
    pub guess: Vector<'static, T>,
    /// The number of the first row, in messages.
    pub base: usize,
}

impl<T: Scalar> System<T> {
    fn to(&self, device: &Device) -> Result<Self> {
        Ok(Self {
            a: self.a.to(device)?,
            b: self.b.to(device)?,
            guess: self.guess.to(device)?,
            base: self.base,
        })
    }
}

pub fn options(arguments: &Solve, console: &Console) -> Result<Options> {
    let krylov = krylov::Options::default()
        .rtol(arguments.rtol)
        .atol(arguments.atol)
        .max_iterations(arguments.max_iterations)
        .restart(arguments.restart)
        .progress(console.progress.clone());
    spargo::internal::check_krylov_options(&krylov)?;
    let precision = if arguments.factor_precision == Precision::F32 {
        ilu::Precision::Single
    } else {
        ilu::Precision::Full
    };
    let preconditioner =
        arguments.preconditioner.kind().map(|kind| ilu::Options::default().kind(kind).precision(precision));
    Ok(Options::default()
        .method(arguments.method.krylov().map_or(Method::Iterative, Method::from))
        .preconditioner(preconditioner)
        .krylov(krylov))
}

pub fn solve<T: Scalar>(
    system: System<T>,
    arguments: &Solve,
    options: &Options,
    device: Option<Device>,
    report: &mut Report,
) -> Result<Vector<'static, T>> {
    let kind = arguments.preconditioner.kind();
    let (n, nnz, block_size) = (system.b.len(), system.a.nnz(), system.a.block_size());
    let preconditioner = kind.map_or("none".into(), |kind| kind.to_string());
    report.fields(json!({ "n": n, "nnz": nnz, "block_size": block_size, "preconditioner": preconditioner }));
    let blocks =
        if block_size > 1 { format!(" in {block_size} × {block_size} blocks") } else { String::new() };
    let entries = count_of(nnz, if T::IS_COMPLEX { "complex entry" } else { "entry" });
    report.line("matrix", format_args!("{}, {entries}{blocks}", count_of(n, "unknown")));

    let has_sweeps = kind.is_some_and(|kind| kind != ilu::Kind::Jacobi);
    let (x, outcome) =
        devices::iterate_on(device, system.a.pattern(), has_sweeps, report, |device, report| {
            let uploaded = timing::upload(device, report, || {
                device.cuda_ordinal().map(|_| system.to(device)).transpose()
            })?;
            compute(uploaded.as_ref().unwrap_or(&system), arguments, options, report)
                .map_err(|error| error.counting_from(system.base))
        })?;
    describe(&outcome, &preconditioner, report);
    devices::report_memory(x.device(), report)?;
    if let Some(path) = &arguments.plot {
        plot::convergence(
            path,
            &format!("{}, preconditioner {preconditioner}", input::title(&arguments.matrix)),
            &outcome.attempts,
        )?;
        report.line("written", path.display());
    }
    outcome.check().map(|()| x)
}

/// The timed phases.
fn compute<T: Scalar>(
    system: &System<T>,
    arguments: &Solve,
    options: &Options,
    report: &mut Report,
) -> Result<(Vector<'static, T>, spargo::Report)> {
    let (System { a, b, guess, .. }, device) = (system, system.a.device());
    let (mut solver, analyze) = timed(device, || Solver::new(a.pattern(), options))?;
    report.time("analyze", analyze);
    let (mut x, mut factoring, mut solving) = (guess.to(device)?, Times::default(), Times::default());
    let outcome = loop {
        factoring.run(device, || solver.refactor(a))?;
        if arguments.autotune && factoring.len() == 1 {
            let (tuned, time) = timed(device, || solver.autotune(a))?;
            report.time("autotune", time);
            let threads = tuned.iter().map(|it| (it.stage.to_string(), it.threads));
            report.fields(json!({ "tuned_threads": Value::from_iter(threads) }));
        }
        let outcome = solving.run(device, || solver.solve_into(a, b, &mut x))?;
        if solving.len() > arguments.computing.repeat {
            break outcome;
        }
        x.copy_from(guess)?;
    };
    report.time("factor", factoring.typical());
    report.time("solve", solving.typical());
    Ok((x, outcome))
}

fn describe(outcome: &spargo::Report, preconditioner: &str, report: &mut Report) {
    // Whole counts are JSON integers; only BiCGSTAB can end on a half.
    let number = |iterations: f64| {
        if iterations.fract() == 0.0 { json!(iterations as u64) } else { json!(iterations) }
    };
    let Some((last, earlier)) = outcome.attempts.split_last() else { return };
    earlier.iter().for_each(|attempt| report.note(format!("{attempt}, so the next method took over")));
    if last.breakdowns > 0 && last.converged() {
        report.note(format!(
            "{} was restarted after {}",
            last.method,
            count_of(last.breakdowns, "breakdown")
        ));
    }
    let attempts = outcome.attempts.iter().map(|attempt| {
        let history = Value::from_iter(attempt.history.iter().map(|step| json!([number(step.iteration), step.residual])));
        json!({ "method": attempt.method.to_string(), "stop": attempt.stop.to_string(), "restarts": attempt.restarts, "breakdowns": attempt.breakdowns, "history": history })
    });
    report.fields(json!({
        "method": last.method.to_string(),
        "converged": outcome.converged(),
        "stop": last.stop.to_string(),
        "iterations": number(outcome.iterations),
        "relative_residual": outcome.relative_residual,
        "attempts": Value::from_iter(attempts),
    }));
    report.line("result", format_args!("{last}, with preconditioner {preconditioner}"));
    report.line("residual", format_args!("‖b − Ax‖ / ‖b‖ = {:.2e}", outcome.relative_residual));
}
