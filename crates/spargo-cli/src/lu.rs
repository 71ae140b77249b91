//! `spargo factor --method lu`, and what a solve's report shares with it.

use std::time::Instant;

use serde_json::json;
use spargo::{
    Device, Error, Matrix, Placement, Result, io,
    lu::{self, Options, Ordering, Summary},
};

use crate::{
    arguments::Factor,
    console::Console,
    devices,
    files::Written,
    indefinite::describe_determinant,
    input::Input,
    number::Number,
    report::{Report, count, count_of},
    sparse,
    timing::{Times, timed},
};

pub fn factor<T: Number>(
    input: Input,
    arguments: &Factor,
    ordering: &Ordering,
    device: Option<Device>,
    started: Instant,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    let base = input.index_base();
    let in_file = |error: Error| error.counting_from(base);
    let a: Matrix<T> = input.into_matrix(None)?;
    report.time("read", started.elapsed());
    sparse::describe_size::<T>(a.shape().0, a.nnz(), report);
    for path in [&arguments.output, &arguments.upper].into_iter().flatten() {
        io::check_output(path, io::Output::Sparse(a.shape()))?;
    }
    let options = Options::default()
        .ordering(ordering.clone())
        .seed(arguments.ordering.seed)
        .device(device.map_or(Placement::Auto, Placement::On))
        .progress(console.progress.clone());
    if arguments.dry_run {
        let ((entries, flops), planning) =
            timed(&Device::cpu(), || lu::Factor::predict(a.view(), &options)).map_err(in_file)?;
        report.time("analyze", planning);
        sparse::describe_prediction(entries, flops, report);
        return Ok(());
    }

    let (mut factor, mut times) = (lu::Factor::new(a.view(), &options).map_err(in_file)?, Times::default());
    devices::announce(factor.device(), report);
    factor.setup().upload.inspect(|&time| report.time("upload", time));
    report.time("analyze", factor.setup().analyze);
    times.push(factor.setup().factor);
    while times.len() <= arguments.computing.repeat {
        factor.refactor(a.view()).map_err(in_file)?;
        times.push(factor.setup().factor);
    }
    report.time("factor", times.typical());
    describe(factor.summary()?, report);
    describe_determinant(factor.log_determinant()?, report);
    let condition = factor.condition_estimate()?;
    report.field("condition_estimate", condition);
    report.line("condition", format_args!("about {condition:.1e}, in the 1-norm"));
    devices::report_memory(factor.device(), report)?;

    let (mut written, Factor { output, upper, permutation, column_permutation, .. }) =
        (Written::default(), arguments);
    if [output, upper, permutation, column_permutation].iter().any(|path| path.is_some()) {
        let parts = factor.parts().map_err(in_file)?;
        written.add(output.as_deref(), |path| io::write_sparse(path, &parts.lower))?;
        written.add(upper.as_deref(), |path| io::write_sparse(path, &parts.upper))?;
        written.add(permutation.as_deref(), |path| io::write_permutation(path, &parts.rows))?;
        written.add(column_permutation.as_deref(), |path| io::write_permutation(path, &parts.columns))?;
    }
    written.commit(report)
}

pub fn describe(summary: &Summary, report: &mut Report) {
    let Summary { ordering, supernodes, singletons, plans, perturbed_pivots, .. } = summary;
    report.fields(json!({
        "ordering": ordering.to_string(),
        "supernodes": supernodes,
        "singletons": singletons,
        "plans": plans,
        "perturbed_pivots": perturbed_pivots,
        "nearly_singular_row": summary.perturbed_row,
    }));
    let (supernodes, singletons) = (count(*supernodes), count(*singletons));
    report.line(
        "ordering",
        format_args!("{ordering}; supernodes: {supernodes}; singletons: {singletons}; plans: {plans}"),
    );
    sparse::describe_factor(summary.factor_nnz, summary.factor_flops, report);
    if *perturbed_pivots > 0 {
        report.line("perturbed", count_of(*perturbed_pivots, "pivot"));
    }
}
