//! `spargo factor` for a sparse matrix: its analysis, and its factor on a device.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use serde_json::json;
use spargo::{
    Bsr, Device, Result, Work,
    cholesky::{Analysis, Factor, Options},
};

use crate::{
    devices,
    number::Number,
    report::{Report, count, count_of},
    timing::{self, Times, timed},
};

/// A finite square matrix on the host.
pub struct Matrix<T> {
    pub values: Bsr<'static, T>,
    /// The number of the first row, in messages.
    pub base: usize,
}

impl<T: Number> Matrix<T> {
    pub fn new(values: Bsr<'static, T>, base: usize) -> Result<Self> {
        values.check_finite().map_err(|error| error.counting_from(base))?;
        Ok(Self { values, base })
    }

    /// With both triangles stored. In a sparse file one stands for the Hermitian whole, but a dense file means its zeros.
    pub fn completed(self, was_sparse: bool, report: &mut Report) -> Result<Self> {
        if !self.values.is_triangular()? {
            return Ok(self);
        }
        if was_sparse {
            report.note("the matrix has one triangle, which stands for the symmetric whole");
            return Ok(Self { values: self.values.mirrored()?, ..self });
        }
        let mut whole = self.values.to_coo()?;
        self.values.entries()?.try_for_each(|(i, j, _)| whole.push(j, i, T::default()))?;
        Ok(Self { values: whole.into_csr()?.into(), ..self })
    }

    /// Analyzes the pattern `1 + repeat` times.
    pub fn analyze(
        &self,
        options: &Options,
        repeat: usize,
        report: &mut Report,
    ) -> Result<(Analysis, Duration)> {
        describe_size::<T>(self.values.shape().0, self.values.nnz(), report);
        let mut times = Times::default();
        let analysis = loop {
            let analysis = times.run(&Device::cpu(), || Analysis::new(self.values.pattern(), options))?;
            if times.len() > repeat {
                break analysis;
            }
        };
        describe_analysis(&analysis, report);
        Ok((analysis, times.typical()))
    }

    /// Factors the matrix `1 + repeat` times, after an analysis that took `analyzing`.
    pub fn factor(
        &self,
        analysis: &Analysis,
        analyzing: Duration,
        device: Option<Device>,
        repeat: usize,
        report: &mut Report,
    ) -> Result<Factor<T>> {
        devices::work_on(device, Work::factorization(analysis.factor_flops()), report, |device, report| {
            let uploaded = timing::upload(device, report, || {
                device.cuda_ordinal().map(|_| self.values.to(device)).transpose()
            })?;
            let (mut factor, planning) = timed(device, || Factor::allocate(analysis, device))?;
            report.time("analyze", analyzing + planning);
            let mut times = Times::default();
            while times.len() <= repeat {
                let refactor = || factor.refactor(uploaded.as_ref().unwrap_or(&self.values));
                times.run(device, refactor).map_err(|error| error.counting_from(self.base))?;
            }
            report.time("factor", times.typical());
            report.field("nearly_singular_row", factor.nearly_singular_row());
            describe_lifting(factor.perturbed_pivots(), report);
            Ok(factor)
        })
    }
}

pub fn describe_size<T: Number>(n: usize, nnz: usize, report: &mut Report) {
    report.fields(json!({ "n": n, "nnz": nnz, "type": T::DTYPE }));
    report
        .line("matrix", format_args!("{}, {}, {}", count_of(n, "unknown"), count_of(nnz, "entry"), T::DTYPE));
}

pub fn describe_analysis(analysis: &Analysis, report: &mut Report) {
    let (ordering, supernodes) = (analysis.ordering(), analysis.supernodes().len());
    report.fields(json!({ "ordering": ordering.to_string(), "supernodes": supernodes }));
    report.line("ordering", format_args!("{ordering}; supernodes: {}", count(supernodes)));
    describe_factor(analysis.factor_nnz(), analysis.factor_flops(), report);
}

pub fn describe_lifting(perturbed_pivots: usize, report: &mut Report) {
    report.field("perturbed_pivots", perturbed_pivots);
    if perturbed_pivots > 0 {
        report.line("lifted", count_of(perturbed_pivots, "lost pivot"));
    }
}

pub fn describe_factor(entries: u64, flops: f64, report: &mut Report) {
    // Scripts get a whole number wherever one can hold it.
    let whole_flops = if flops < u64::MAX as f64 { json!(flops as u64) } else { json!(flops) };
    report.fields(json!({ "factor_nnz": entries, "factor_flops": whole_flops }));
    report.line("factor", format_args!("{} entries, {flops:.2e} flops", HumanCount(entries)));
}

/// The result of a dry run of LDLᵀ or LU.
pub fn describe_prediction(entries: u64, flops: f64, report: &mut Report) {
    devices::announce(&Device::cpu(), report);
    describe_factor(entries, flops, report);
    report.note("a dry run writes no file, and its figures are those before any pivot is delayed");
}

pub fn describe_memory(bytes: u64, report: &mut Report) {
    report.field("factor_memory_bytes", bytes);
    report.line("memory", HumanBytes(bytes));
}
