//! `spargo factor` for dense matrices, and what a solve's report shares with it.

use serde_json::{Value, json};
use spargo::{
    Batch, Device, Result, Work,
    dense::{BatchFactor, Cause, Failure, Options, Triangle},
};

use crate::{
    devices,
    number::Number,
    report::{Report, count},
    timing::{self, Times},
};

pub fn describe<T: Number>(n: usize, batch_count: Option<usize>, report: &mut Report) {
    report.fields(json!({ "n": n, "nnz": n * n, "type": T::DTYPE }));
    let each = format!("{0} × {0}, dense, {1}", count(n), T::DTYPE);
    batch_count.inspect(|&matrices| report.field("batch", matrices));
    report.line(
        "matrix",
        batch_count.map_or(each.clone(), |matrices| format!("{} of {each}", count(matrices))),
    );
}

/// Lists the matrices of a batch that failed. One that is given without a reason has a factor, but no solution.
pub fn describe_failures(failures: &[(usize, Option<Failure>)], batch_count: usize, report: &mut Report) {
    let entry = |&(matrix, failure): &(usize, Option<Failure>)| {
        let cause = match failure.map(|failure| failure.cause) {
            None => "unsolved",
            Some(Cause::NotFinite) => "not_finite",
            Some(Cause::NotHermitian) => "not_symmetric",
            Some(_) => "not_positive_definite",
        };
        json!({ "matrix": matrix, "row": failure.map(|failure| failure.row), "cause": cause })
    };
    report.field("failures", Value::from_iter(failures.iter().map(entry)));
    if !failures.is_empty() {
        report.note(format!(
            "{} of {} matrices failed, and their results are NaN",
            count(failures.len()),
            count(batch_count)
        ));
    }
}

/// Factors the lower triangles `1 + repeat` times, after checking them against the upper ones.
pub fn factor<T: Number>(
    a: &Batch<T>,
    options: Options,
    device: Option<Device>,
    repeat: usize,
    report: &mut Report,
) -> Result<BatchFactor<'static, T>> {
    let options = options.check_symmetry::<T>();
    devices::work_on(device, Work::dense(a.count(), a.shape().0, 0), report, |device, report| {
        let (mut storage, mut times) = (timing::upload(device, report, || a.to(device))?, Times::default());
        loop {
            let factors =
                times.run(device, || BatchFactor::with_options(storage, Triangle::Lower, &options))?;
            if times.len() > repeat {
                report.time("factor", times.typical());
                return Ok(factors);
            }
            storage = factors.into_storage();
            storage.values_mut().copy_from(a.values())?;
        }
    })
}
