//! `spargo factor --dry-run`: what a factorization would cost.

use std::time::Instant;

use indicatif::{HumanBytes, HumanCount};
use serde_json::json;
use spargo::{
    Bsr, Device, Error, Result,
    cholesky::{Analysis, Options, Ordering},
    io,
};

use crate::{
    arguments::Factor,
    console::Console,
    devices,
    hermitian::Number,
    input::{self, Input},
    plot,
    report::{Report, count},
    timing::Times,
};

pub fn run<T: Number>(
    input: Input,
    arguments: &Factor,
    started: Instant,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    let (n, base, block_size) = (input.shape().0, input.index_base(), input.gallery_block_size());
    let a = input.into_bsr::<T>(block_size)?;
    let ordering = match &arguments.ordering_file {
        Some(path) => Ordering::Given(io::read_permutation(path)?),
        None => arguments.ordering.clone().unwrap_or_default(),
    };
    report.time("read", started.elapsed());
    report.fields(json!({ "n": n, "nnz": a.nnz(), "type": T::DTYPE }));
    report.line("matrix", format_args!("{} unknowns, {} entries, {}", count(n), count(a.nnz()), T::DTYPE));
    a.check_finite().map_err(|error| error.counting_from(base))?;
    note_asymmetry(&a, report)?;
    devices::announce(&Device::cpu(), report);

    let options =
        Options::default().ordering(ordering).seed(arguments.seed).progress(console.progress.clone());
    let mut times = Times::default();
    let analysis = loop {
        let analysis = times.run(&Device::cpu(), || Analysis::new(a.pattern(), &options))?;
        if times.len() > arguments.computing.repeat {
            break analysis;
        }
    };
    report.time("analyze", times.typical());
    let (ordering, supernodes) = (analysis.ordering(), analysis.supernodes().len());
    report.fields(json!({ "ordering": ordering.to_string(), "supernodes": supernodes }));
    report.line("ordering", format_args!("{ordering}, {} supernodes", count(supernodes)));
    describe_cost(
        analysis.factor_nnz(),
        analysis.factor_flops(),
        analysis.memory::<T>(&Device::cpu())? as u64,
        report,
    );

    arguments
        .plot
        .iter()
        .try_for_each(|path| plot::factor(path, &input::title(&arguments.matrix), &analysis, base))?;
    arguments.permutation.iter().try_for_each(|path| io::write_permutation(path, analysis.permutation()))
}

pub fn describe_cost(entries: u64, flops: f64, bytes: u64, report: &mut Report) {
    // Scripts get a whole number wherever one can hold it.
    let whole_flops = if flops < u64::MAX as f64 { json!(flops as u64) } else { json!(flops) };
    report
        .fields(json!({ "factor_nnz": entries, "factor_flops": whole_flops, "factor_memory_bytes": bytes }));
    report.line("factor", format_args!("{} entries, {flops:.2e} flops", HumanCount(entries)));
    report.line("memory", HumanBytes(bytes));
}

/// One triangle stands for a symmetric matrix. Two that differ may be a mistake.
fn note_asymmetry<T: Number>(a: &Bsr<T>, report: &mut Report) -> Result<()> {
    let has = |side: fn(&usize, &usize) -> bool| Ok::<_, Error>(a.entries()?.any(|(i, j, _)| side(&i, &j)));
    if has(usize::lt)? && has(usize::gt)? && !a.is_hermitian()? {
        report.note("the matrix is not exactly symmetric; the figures are for the pattern of A + Aᵀ");
    }
    Ok(())
}
