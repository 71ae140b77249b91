//! The library's report of a solve, as text and JSON.

use serde_json::{Value, json};
use spargo::{Error, Matrix, Method, System};

use crate::{
    arguments::Solve,
    dense, devices, indefinite, lu,
    number::Number,
    report::{Report, count_of},
    sparse,
};

pub fn describe<T: Number>(
    system: &System<T>,
    outcome: &spargo::Report,
    arguments: &Solve,
    report: &mut Report,
) {
    describe_matrix(system.matrix(), report);
    devices::announce(system.device(), report);
    let is_direct = outcome.preconditioner.is_none();
    if let Some(analysis) = system.analysis() {
        sparse::describe_analysis(analysis, report);
    }
    let lost_row = match system.cholesky_failure() {
        Some(Error::NotPositiveDefinite { row, .. }) => Some(*row),
        _ => None,
    };
    if let Some(summary) = system.ldl() {
        indefinite::describe(summary, report);
    } else if let Some(summary) = system.lu() {
        lu::describe(summary, report);
    } else if is_direct {
        report
            .fields(json!({ "nearly_singular_row": lost_row, "perturbed_pivots": outcome.perturbed_pivots }));
    }
    if let Matrix::Batch(batch) = system.matrix() {
        dense::describe_failures(&outcome.failures, batch.count(), report);
    }
    if system.cholesky_failure().is_some() {
        report.note(&outcome.reason);
    }
    describe_solve(outcome, arguments, report);
}

/// What does not depend on a factor.
pub fn describe_solve(outcome: &spargo::Report, arguments: &Solve, report: &mut Report) {
    let attempts = outcome.attempts.iter().map(|attempt| {
        let history = Value::from_iter(attempt.history.iter().map(|step| json!([number(step.iteration), step.residual])));
        json!({ "method": attempt.method.to_string(), "stop": attempt.stop.to_string(), "restarts": attempt.restarts, "breakdowns": attempt.breakdowns, "history": history })
    });
    report.fields(json!({
        "method": outcome.method.to_string(),
        "reason": outcome.reason,
        "converged": outcome.converged(),
        "met_tolerance": outcome.met_tolerance,
        "stop": outcome.stop.to_string(),
        "iterations": number(outcome.iterations),
        "relative_residual": outcome.relative_residual,
        "scaled_residual": outcome.scaled_residual,
        "backward_error": outcome.backward_error,
        "attempts": Value::from_iter(attempts),
    }));
    outcome.preconditioner.iter().for_each(|name| report.field("preconditioner", name.as_str()));

    let how = match &outcome.preconditioner {
        None if outcome.method == Method::Ldl => "by LDLᵀ factorization".into(),
        None if outcome.method == Method::Lu => "by LU factorization".into(),
        None => "by Cholesky factorization".into(),
        Some(name) => {
            let noun = if outcome.iterations == 1.0 { "iteration" } else { "iterations" };
            format!("by {} in {} {noun}, with preconditioner {name}", outcome.method, outcome.iterations)
        }
    };
    report
        .line("result", format_args!("{} {how}", if outcome.converged() { "solved" } else { "not solved" }));
    if let Some(hierarchy) = &outcome.hierarchy {
        let (levels, complexity) = (hierarchy.levels(), hierarchy.operator_complexity());
        report.fields(json!({ "levels": levels, "operator_complexity": complexity, "coarsening": hierarchy.coarsening.to_string() }));
        report.line(
            "hierarchy",
            format_args!(
                "{}, {}, operator complexity {complexity:.2}",
                count_of(levels, "level"),
                hierarchy.coarsening
            ),
        );
    }
    if let Some(index) = outcome.pressure_index {
        report.field("pressure_index", index);
        report.line("pressure", format_args!("unknown {index} of each block, counting from 0"));
    }
    report.line("reason", &outcome.reason);
    report.line(
        "residual",
        format_args!(
            "‖b − Ax‖ / ‖b‖ = {:.2e}; {:.2e} with the rows scaled; backward error {:.2e}",
            outcome.relative_residual, outcome.scaled_residual, outcome.backward_error
        ),
    );
    if let Some(error) = outcome.error_estimate {
        report.field("error_estimate", error);
        report.line("accuracy", format_args!("rounding keeps the residual above the tolerance; the relative error is about {error:.0e} at most"));
    }

    outcome.notes.iter().for_each(|note| report.note(note));
    let (kind, other) = if outcome.preconditioner.is_none() {
        ("a direct", Method::Iterative)
    } else {
        ("an iterative", Method::Direct)
    };
    let unused = arguments.settings.only_for(other).join(", ");
    if !unused.is_empty() {
        report.note(format!("{kind} solve has no use for {unused}; --method {other} has"));
    }
}

/// Whole counts are JSON integers; only BiCGSTAB can end on a half.
fn number(iterations: f64) -> Value {
    if iterations.fract() == 0.0 { json!(iterations as u64) } else { json!(iterations) }
}

pub fn describe_matrix<T: Number>(a: &Matrix<T>, report: &mut Report) {
    let Matrix::Sparse(a) = a else {
        report.field("block_size", 1);
        return dense::describe::<T>(a.shape().0, matches!(a, Matrix::Batch(_)).then(|| a.count()), report);
    };
    let (n, nnz, block_size) = (a.shape().0, a.nnz(), a.block_size());
    report.fields(json!({ "nnz": nnz, "block_size": block_size }));
    let blocks =
        if block_size > 1 { format!(" in {block_size} × {block_size} blocks") } else { String::new() };
    report.line(
        "matrix",
        format_args!("{}, {}{blocks}, {}", count_of(n, "unknown"), count_of(nnz, "entry"), T::DTYPE),
    );
}
