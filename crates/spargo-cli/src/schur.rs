//! `spargo schur`.

use std::{path::Path, time::Instant};

use serde_json::json;
use spargo::{Complex32, Complex64, Dense, Device, Error, Method, Placement, Result, io, schur};

use crate::{
    arguments::{Precision, Schur},
    console::Console,
    devices,
    files::{Inputs, Written},
    input::Input,
    number::Number,
    report::{Report, count_of},
    solve::rhs::RightHandSides,
    sparse,
    timing::{Times, timed},
};

/// The matrix, the unknowns to keep, and perhaps the right-hand sides and the kept part of their solutions.
struct Problem {
    a: Input,
    keep: Vec<u32>,
    b: Option<io::MatrixFile>,
    kept: Option<io::MatrixFile>,
}

pub fn run(arguments: &Schur, report: &mut Report, console: &Console) -> Result<()> {
    let Schur { matrix, keep, output, rhs, condensed, kept_solution, expanded, method, .. } = arguments;
    if rhs.is_some() && condensed.is_none() && expanded.is_none() {
        return Err(Error::Invalid("--rhs is for --condensed FILE or --expanded FILE; give one".into()));
    }
    let outputs = [
        ("the Schur complement", output.as_deref()),
        ("the condensed right-hand side", condensed.as_deref()),
        ("the solution", expanded.as_deref()),
    ];
    outputs
        .iter()
        .filter_map(|output| output.1)
        .try_for_each(|path| io::check_output(path, io::Output::Dense))?;
    // A triangle is read as it stands for Cholesky and LDLᵀ, which always take it for the whole.
    let is_symmetric =
        arguments.triangle.symmetric.or(matches!(method, Method::Cholesky | Method::Ldl).then_some(false));
    let paths = [Some(&**matrix), Some(keep), rhs.as_deref(), kept_solution.as_deref()];
    let inputs =
        Inputs::new(&paths, &outputs, &arguments.tables, console)?.symmetric(matrix, is_symmetric)?;
    let options = schur::Options::default()
        .method(*method)
        .ordering(arguments.ordering.clone())
        .seed(arguments.seed)
        .device(arguments.computing.device()?.map_or(Placement::Auto, Placement::On))
        .progress(console.progress.clone());

    let (started, a) = (Instant::now(), Input::open(matrix, &inputs, report)?);
    a.require_square(matrix, "a Schur complement", "")?;
    let (keep, first) = inputs.read(keep, |reader, path| reader.unknowns(path, a.shape().0))?;
    report.fields(json!({ "kept": keep.len(), "keep_counts_from": first }));
    let form = first.map_or("marked by a mask".into(), |first| format!("counted from {first}"));
    report.line("keep", format_args!("{}, {form}", count_of(keep.len(), "unknown")));
    let mut vectors = |path: &Path| {
        inputs
            .read(path, |reader, path| reader.vectors(path))
            .inspect(|file| report.notes_on(path, &file.notes))
    };
    let (b, kept) = (
        rhs.as_deref().map(&mut vectors).transpose()?,
        kept_solution.as_deref().map(&mut vectors).transpose()?,
    );
    let is_complex = a.is_complex() || b.iter().chain(&kept).any(io::MatrixFile::is_complex);
    let eliminate = match (is_complex, arguments.precision) {
        (false, Precision::F64) => eliminate::<f64>,
        (false, Precision::F32) => eliminate::<f32>,
        (true, Precision::F64) => eliminate::<Complex64>,
        (true, Precision::F32) => eliminate::<Complex32>,
    };
    eliminate(Problem { a, keep, b, kept }, arguments, &options, started, report)
}

fn eliminate<T: Number>(
    Problem { a, keep, b, kept }: Problem,
    arguments: &Schur,
    options: &schur::Options,
    started: Instant,
    report: &mut Report,
) -> Result<()> {
    let (n, base, block_size) = (a.shape().0, a.index_base(), a.gallery_block_size());
    let in_file = |error: Error| error.counting_from(base);
    let b = b
        .map(|b| RightHandSides::<T>::read(b, "the right-hand side", ("the matrix", n), None))
        .transpose()?;
    let kept = kept
        .map(|x| RightHandSides::<T>::read(x, "the kept solution", ("S", keep.len()), None))
        .transpose()?;
    let a = a.into_bsr::<T>(block_size)?;
    report.time("read", started.elapsed());
    sparse::describe_size::<T>(n, a.nnz(), report);

    let (mut complement, time) =
        timed(&Device::cpu(), || schur::Complement::new(&a, &keep, options)).map_err(in_file)?;
    let (device, mut times) = (complement.device().clone(), Times::default());
    report.time("eliminate", time);
    for _ in 0..arguments.computing.repeat {
        times.run(&device, || complement.refactor(&a)).map_err(in_file)?;
    }
    if arguments.computing.repeat > 0 {
        report.time("refactor", times.typical());
    }
    devices::announce(&device, report);
    complement.note().into_iter().for_each(|note| report.note(note));
    report.field("method", complement.method()?.to_string());
    report.line("method", complement.method()?);

    let mut written = Written::default();
    written.add(arguments.output.as_deref(), |path| {
        io::write_dense(path, &complement.matrix()?.to(&Device::cpu())?)
    })?;
    let write = |columns: Dense<'static, T>, like: &RightHandSides<T>, path: &Path| {
        RightHandSides { values: columns.into(), are_vectors: like.are_vectors }.write(false, path)
    };
    let sides = b.as_ref().map(|b| b.values.matrix(0)).transpose()?;
    if let Some((b, sides)) = b.as_ref().zip(sides.as_ref()) {
        written.add(arguments.condensed.as_deref(), |path| {
            write(complement.condense(sides).map_err(in_file)?, b, path)
        })?;
    }
    if let Some(kept) = &kept {
        let x = complement.expand(&kept.values.matrix(0)?, sides.as_ref()).map_err(in_file)?;
        written.add(arguments.expanded.as_deref(), |path| write(x, kept, path))?;
    }
    devices::report_memory(&device, report)?;
    written.commit(report)
}
