//! `spargo factor --method ldl`, and what a solve's report shares with it.

use std::{cell::RefCell, time::Instant};

use serde_json::json;
use spargo::{
    Bsr, Device, Error, Result, Work, io,
    ldl::{self, Inertia, Options, Ordering, Summary},
};

use crate::{
    arguments::Factor,
    console::Console,
    devices,
    files::Written,
    input::Input,
    inverse,
    number::Number,
    report::{Report, count, count_of},
    sparse,
    timing::{self, Times, timed},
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
    if input.batch_count().is_some() {
        return Err(Error::Invalid("a batch is factored only by Cholesky".into()));
    }
    let (base, block_size) = (input.index_base(), input.gallery_block_size());
    let in_file = |error: Error| error.counting_from(base);
    let a: Bsr<T> = if input.is_sparse() {
        input.into_bsr(block_size)?
    } else {
        input.into_dense()?.to_full_csr()?.into()
    };
    report.time("read", started.elapsed());
    sparse::describe_size::<T>(a.shape().0, a.nnz(), report);
    for path in [&arguments.output, &arguments.diagonal].into_iter().flatten() {
        io::check_output(path, io::Output::Sparse(a.shape()))?;
    }
    let mut options = Options::default()
        .ordering(ordering.clone())
        .seed(arguments.ordering.seed)
        .progress(console.progress.clone());
    if let Some(symmetry) = arguments.symmetry {
        options = options.symmetry(symmetry);
    }

    let (mut factor, preparing) =
        timed(&Device::cpu(), || ldl::Factor::for_pattern(a.pattern(), &options, &Device::cpu()))?;
    let ((entries, flops), planning) = timed(&Device::cpu(), || factor.plan(&a)).map_err(in_file)?;
    report.time("analyze", preparing + planning);
    if arguments.dry_run {
        sparse::describe_prediction(entries, flops, report);
        return Ok(());
    }

    let factor = RefCell::new(factor);
    devices::work_on(device, Work::factorization(flops), report, |device, report| {
        let (factor, mut times) = (&mut *factor.borrow_mut(), Times::default());
        factor.move_to(device)?;
        let uploaded =
            timing::upload(device, report, || device.cuda_ordinal().map(|_| a.to(device)).transpose())?;
        while times.len() <= arguments.computing.repeat {
            times.run(device, || factor.refactor(uploaded.as_ref().unwrap_or(&a))).map_err(in_file)?;
        }
        report.time("factor", times.typical());
        Ok(())
    })?;
    let (mut factor, mut written) = (factor.into_inner(), Written::default());
    describe(factor.summary()?, report);
    describe_determinant(factor.log_determinant()?, report);
    let device = factor.device().clone();
    let half_of = (arguments.wants_inverse() && a.is_triangular()?).then(|| factor.symmetry()).transpose()?;
    inverse::write(
        arguments,
        &device,
        || factor.selected_inverse().map_err(in_file),
        half_of,
        &mut written,
        report,
    )?;
    devices::report_memory(&device, report)?;

    if [&arguments.output, &arguments.diagonal, &arguments.permutation].iter().any(|path| path.is_some()) {
        let parts = factor.parts()?;
        written.add(arguments.output.as_deref(), |path| io::write_sparse(path, &parts.lower))?;
        written.add(arguments.diagonal.as_deref(), |path| io::write_sparse(path, &parts.diagonal))?;
        written
            .add(arguments.permutation.as_deref(), |path| io::write_permutation(path, &parts.permutation))?;
    }
    written.commit(report)
}

pub fn describe(summary: &Summary, report: &mut Report) {
    let Summary { ordering, supernodes, plans, perturbed_pivots, .. } = summary;
    report.fields(json!({
        "ordering": ordering.to_string(),
        "supernodes": supernodes,
        "plans": plans,
        "perturbed_pivots": perturbed_pivots,
        "nearly_singular_row": summary.perturbed_row,
    }));
    report.line("ordering", format_args!("{ordering}; supernodes: {}; plans: {plans}", count(*supernodes)));
    sparse::describe_factor(summary.factor_nnz, summary.factor_flops, report);
    if let Some(Inertia { positive, negative, zero }) = summary.inertia {
        report.field("inertia", json!({ "positive": positive, "negative": negative, "zero": zero }));
        report.line(
            "inertia",
            format_args!("{} positive, {} negative, {} zero", count(positive), count(negative), count(zero)),
        );
    }
    if *perturbed_pivots > 0 {
        report.line("perturbed", count_of(*perturbed_pivots, "pivot"));
    }
}

/// JSON has no −∞, so the logarithm of a singular matrix is null there. A complex sign is a pair.
pub fn describe_determinant<T: Number>((sign, logarithm): (T, f64), report: &mut Report) {
    let phase = sign.to_complex();
    let as_json = if T::IS_COMPLEX { json!([phase.re, phase.im]) } else { json!(phase.re as i8) };
    report.fields(json!({ "log_determinant": logarithm, "determinant_sign": as_json }));
    report.line("ln |det|", format_args!("{logarithm}, with the sign {sign}"));
}
