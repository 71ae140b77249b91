//! What a solve says of itself.

use std::ffi::{c_char, c_int};

use spargo::{Device, Report, Result, Setup, amg::Summary};

use crate::{
    arguments::{fixed_text, give, size},
    context::Context,
    handle,
    solver::spargo_solver,
    status::{guard, invalid, require, spargo_status},
};

/// How a solve went. Of several right-hand sides, each residual and error is the largest, and the rest is that of the
/// hardest one. A figure that does not apply is -1, and a text that does not fit is cut short.
#[repr(C)]
pub struct spargo_report {
    /// 1 if every answer may be used: it met the tolerance, or it has an error estimate.
    pub converged: c_int,
    /// 1 if the residual met the tolerance, both as it is and with the rows scaled.
    pub met_tolerance: c_int,
    /// Those of all methods together. BiCGSTAB counts in halves, and a solve with a complete factor is one.
    pub iterations: f64,
    /// The 2-norm of b - A x over that of b.
    pub relative_residual: f64,
    /// The same with each equation divided by its largest coefficient.
    pub scaled_residual: f64,
    /// The largest |b - A x| / (|A| |x| + |b|) of any row.
    pub backward_error: f64,
    /// An estimate of the relative error of an answer that is returned though it misses the tolerance.
    pub error_estimate: f64,
    /// The pivots of the complete factor that were lifted, because the matrix is singular.
    pub perturbed_pivots: i64,
    /// The positive, the negative and the zero eigenvalues, if an LDL factor has counted them.
    pub inertia: [i64; 3],
    /// The levels of the hierarchy, if multigrid or CPR ran last.
    pub levels: i64,
    /// The entries of all those levels over the entries of the finest.
    pub operator_complexity: f64,
    /// The unknown of each block that CPR took for the pressure, counting from 0.
    pub pressure_index: i64,
    /// The number of residuals that spargo_solver_history has.
    pub history_length: i64,
    /// The time that the last setup or refactorization spent on the pattern.
    pub analyze_seconds: f64,
    /// The time that it spent on the values.
    pub factor_seconds: f64,
    /// Where the work ran: "cpu" or "cuda:N".
    pub device: [c_char; 16],
    /// "cholesky", "ldl", "lu", or the Krylov method that ran last.
    pub method: [c_char; 16],
    /// The preconditioner that ran last, or "" for a direct solve.
    pub preconditioner: [c_char; 64],
    /// Why the solve ended, such as "converged".
    pub stop: [c_char; 32],
    /// Why this method ran.
    pub reason: [c_char; 512],
    /// What failed on the way and was got round, and why a GPU was not used, a line for each.
    pub notes: [c_char; 1024],
}

pub(crate) struct LastSolve {
    pub report: Report,
    pub device: Device,
    pub setup: Setup,
}

impl LastSolve {
    fn history(&self) -> impl Iterator<Item = f64> {
        self.report.attempts.iter().flat_map(|attempt| &attempt.history).map(|step| step.residual)
    }

    fn for_c(&self) -> spargo_report {
        let Self { report, device, setup } = self;
        let count = |count: Option<usize>| count.map_or(-1, |count| count as i64);
        spargo_report {
            converged: report.converged().into(),
            met_tolerance: report.met_tolerance.into(),
            iterations: report.iterations,
            relative_residual: report.relative_residual,
            scaled_residual: report.scaled_residual,
            backward_error: report.backward_error,
            error_estimate: report.error_estimate.unwrap_or(-1.0),
            perturbed_pivots: report.perturbed_pivots as i64,
            inertia: report
                .inertia
                .map_or([-1; 3], |it| [it.positive, it.negative, it.zero].map(|n| n as i64)),
            levels: count(report.hierarchy.as_ref().map(Summary::levels)),
            operator_complexity: report.hierarchy.as_ref().map_or(-1.0, Summary::operator_complexity),
            pressure_index: count(report.pressure_index),
            history_length: self.history().count() as i64,
            analyze_seconds: setup.analyze.as_secs_f64(),
            factor_seconds: setup.factor.as_secs_f64(),
            device: fixed_text(&device.to_string()),
            method: fixed_text(&report.method.to_string()),
            preconditioner: fixed_text(report.preconditioner.as_deref().unwrap_or_default()),
            stop: fixed_text(&report.stop.to_string()),
            reason: fixed_text(&report.reason),
            notes: fixed_text(&report.notes.join("\n")),
        }
    }
}

fn with_last_solve(
    solver: *const spargo_solver,
    work: impl FnOnce(&LastSolve) -> Result<()>,
) -> spargo_status {
    let none =
        || invalid!("there is no report, since the last solve did not run to its end, or there was none");
    guard(|| handle::with(solver, "solver", |solver| work(solver.last_solve.as_ref().ok_or_else(none)?)))
}

/// The report of the last solve, if that returned SPARGO_OK or SPARGO_NOT_CONVERGED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_solver_report(
    solver: *const spargo_solver,
    report: *mut spargo_report,
) -> spargo_status {
    with_last_solve(solver, |last| give(report, "report", last.for_c()))
}

/// The 2-norm of the residual at each step of the last solve. `residuals` has room for `capacity` of them, which must
/// be at least the report's history_length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_solver_history(
    solver: *const spargo_solver,
    capacity: i64,
    residuals: *mut f64,
) -> spargo_status {
    with_last_solve(solver, |last| {
        let history = Vec::from_iter(last.history());
        let len = history.len();
        require!(
            len <= size(capacity, "capacity")?,
            "there are {len} residuals, but room for only {capacity}"
        );
        Context::new(Device::cpu(), 0)
            .run(|arrays| arrays.output(residuals.cast(), len, "residuals")?.set(&history.into()))
    })
}
