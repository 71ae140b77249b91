//! `spargo lstsq`.

use std::time::Instant;

use serde_json::json;
use spargo::{Complex32, Complex64, Device, Error, Placement, Result, io, lstsq};

use crate::{
    arguments::{Lstsq, Precision},
    console::Console,
    devices,
    files::{Inputs, Written},
    input::Input,
    number::Number,
    report::{Report, count, count_of},
    solve::rhs::RightHandSides,
    timing::Times,
};

pub fn run(arguments: &Lstsq, report: &mut Report, console: &Console) -> Result<()> {
    let Lstsq { matrix, rhs, output, .. } = arguments;
    let outputs = [("the solution", output.as_deref())];
    let inputs = Inputs::new(&[Some(matrix), Some(rhs)], &outputs, &arguments.tables, console)?
        .symmetric(matrix, arguments.triangle.symmetric)?;
    output.iter().try_for_each(|path| io::check_output(path, io::Output::Dense))?;
    let options = lstsq::Options::default()
        .damp(arguments.damp)
        .device(arguments.computing.device()?.map_or(Placement::Auto, Placement::On))
        .progress(console.progress.clone());

    let started = Instant::now();
    let (a, b) =
        (Input::open(matrix, &inputs, report)?, inputs.read(rhs, |reader, path| reader.vectors(path))?);
    report.notes_on(rhs, &b.notes);
    let solve = match (a.is_complex() || b.is_complex(), arguments.precision) {
        (false, Precision::F64) => solve::<f64>,
        (false, Precision::F32) => solve::<f32>,
        (true, Precision::F64) => solve::<Complex64>,
        (true, Precision::F32) => solve::<Complex32>,
    };
    solve((a, b), arguments, &options, started, report)
}

fn solve<T: Number>(
    (a, b): (Input, io::MatrixFile),
    arguments: &Lstsq,
    options: &lstsq::Options,
    started: Instant,
    report: &mut Report,
) -> Result<()> {
    let ((m, n), base) = (a.shape(), a.index_base());
    let in_file = |error: Error| error.counting_from(base);
    let (b, a) = (
        RightHandSides::<T>::read(b, "the right-hand side", ("the matrix", m), None)?,
        a.into_matrix(Some(1))?,
    );
    report.time("read", started.elapsed());
    report.fields(json!({ "rows": m, "columns": n, "nnz": a.nnz(), "type": T::DTYPE, "converged": false }));
    report.line(
        "matrix",
        format_args!("{} × {}, {}, {}", count(m), count(n), count_of(a.nnz(), "entry"), T::DTYPE),
    );

    let (mut times, sides) = (Times::default(), b.values.matrix(0)?);
    let solve = || lstsq::solve(a.view(), &sides, options);
    let solution = times.repeat(&Device::cpu(), arguments.computing.repeat, solve).map_err(in_file)?;
    report.time("solve", times.typical());
    devices::announce(&solution.device, report);
    solution.note.iter().for_each(|note| report.note(note));
    let (residual_norm, error) =
        (solution.residual_norms.iter().copied().fold(0.0, f64::max), solution.error_estimate);
    report.fields(json!({
        "converged": true,
        "damp": arguments.damp,
        "residual_norm": residual_norm,
        "error_estimate": error,
        "iterations": solution.iterations,
        "factor_nnz": solution.factor_nnz,
    }));
    report.line(
        "result",
        format_args!("‖b − Ax‖ = {residual_norm:.6e}; the relative error of x is about {error:.0e} at most"),
    );
    devices::report_memory(&solution.device, report)?;

    let (mut written, x) =
        (Written::default(), RightHandSides { values: solution.x.into(), are_vectors: b.are_vectors });
    written.add(arguments.output.as_deref(), |path| x.write(false, path))?;
    written.commit(report)
}
