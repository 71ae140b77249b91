//! `spargo-mpi solve`: rank 0 reads, reports and writes, and the library's [`Partitioned`] does the rest.

use serde_json::json;
use spargo::{
    Bsr, Complex32, Complex64, Device, Error, Matrix, Options, Result,
    distributed::{Partitioned, Ranks},
};

use super::{Files, Problem, outcome};
use crate::{
    arguments::{Precision, Solve},
    console::Console,
    devices,
    number::Number,
    report::Report,
    timing::Times,
};

pub fn run(arguments: &Solve, ranks: &Ranks, report: &mut Report, console: &Console) -> Result<()> {
    report.field("ranks", ranks.size());
    if ranks.size() == 1 {
        return super::run(arguments, report, console);
    }
    report.line("ranks", ranks.size());
    let options = ranks.together(|| arguments.settings.options(ranks))?;
    let files = on_first_rank(ranks, || Files::read(arguments, options.clone(), report, console))?;
    let solve = match (ranks.any(files.as_ref().is_some_and(Files::is_complex))?, arguments.precision) {
        (false, Precision::F64) => solve::<f64>,
        (false, Precision::F32) => solve::<f32>,
        (true, Precision::F64) => solve::<Complex64>,
        (true, Precision::F32) => solve::<Complex32>,
    };
    solve(files, arguments, options, ranks, report)
}

/// Work on files. Its error ends all ranks, and needs no rank in its message.
fn on_first_rank<R>(ranks: &Ranks, work: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
    let outcome = ranks.together(|| (ranks.rank() == 0).then(work).transpose());
    outcome.map_err(|error| match error {
        Error::OnRank { cause, .. } => *cause,
        other => other,
    })
}

/// The `options` are the flags' alone, which is all that the other ranks know.
fn solve<T: Number>(
    files: Option<Files>,
    arguments: &Solve,
    options: Options,
    ranks: &Ranks,
    report: &mut Report,
) -> Result<()> {
    let problem = on_first_rank(ranks, || {
        in_compressed_rows(files.expect("rank 0 has read them").into_problem::<T>(arguments, report)?)
    })?;
    let base = problem.as_ref().map_or(0, |problem| problem.base);
    let in_file = |error: Error| error.counting_from(base);
    let a: Option<&Bsr<T>> =
        problem.as_ref().and_then(|problem| if let Matrix::Sparse(a) = &problem.a { Some(a) } else { None });
    let (b, guess) =
        (problem.as_ref().map(|it| &it.b.values), problem.as_ref().and_then(|it| it.guess.as_ref()));

    let mut system =
        Partitioned::new(ranks, a, problem.as_ref().map_or(&options, |it| &it.options)).map_err(in_file)?;
    report.time("partition", system.partition_time());
    super::report_analysis(system.solver().setup(), report);
    let (mut factoring, mut solving) = (Times::default(), Times::default());
    let solution = loop {
        factoring.push(system.solver().setup().factor);
        let solution = solving.run(&Device::cpu(), || system.solve_many(b, guess)).map_err(in_file)?;
        if solving.len() > arguments.repeat {
            break solution;
        }
        system.refactor(a).map_err(in_file)?;
    };
    report.time("factor", factoring.typical());
    report.time("solve", solving.typical());

    // The solve's own failure keeps its kind, and so its exit status.
    let verdict = solution.report.check().map_err(in_file);
    on_first_rank(ranks, || {
        let (problem, solver) = (problem.expect("rank 0 has it"), system.solver());
        outcome::describe_matrix(&problem.a, report);
        report.fields(json!({ "block_size": solver.block_size() }));
        devices::announce(solver.device(), report);
        devices::report_memory(solver.device(), report)?;
        outcome::describe_solve(&solution.report, arguments, report);
        problem.write(solution, arguments, report)
    })?;
    verdict
}

fn in_compressed_rows<T: Number>(problem: Problem<T>) -> Result<Problem<T>> {
    match &problem.a {
        Matrix::Sparse(_) => Ok(problem),
        Matrix::Dense(a) => Ok(Problem { a: a.to_csr()?.into(), ..problem }),
        Matrix::Batch(_) => {
            Err(Error::Invalid("a batch of matrices is not spread over ranks; use one rank".into()))
        }
    }
}
