//! `spargo solve` by Cholesky factorization.

use faer::{Accum, ColRef, Mat, Par, linalg::matmul::matmul, traits::ComplexField};
use rayon::prelude::*;
use serde_json::json;
use spargo::{Batch, Bsr, Dense, Device, Layout, Result, cholesky, io};

use crate::{
    arguments::Solve,
    dense::Matrices,
    devices,
    hermitian::{Flaw, Number, as_faer},
    input, plot,
    report::Report,
    sides::Sides,
    sparse,
    timing::Times,
};

/// The types that a solve computes in.
pub trait Double: Number + ComplexField<Real = f64> {}

impl<T: Number + ComplexField<Real = f64>> Double for T {}

pub fn solve_dense<T: Double>(
    a: &mut Matrices<T>,
    b: &Sides<T>,
    arguments: &Solve,
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    a.describe(report);
    report.fields(json!({ "method": "cholesky", "converged": false }));
    arguments.output.iter().filter(|_| a.is_batch && !b.are_vectors).try_for_each(io::check_batch_output)?;
    let factored = a.factor(device, arguments.computing.repeat, report)?;
    let (factors, mut flaws) = (factored.factors, factored.flaws);
    let mut x = substitute(b, factors.device(), arguments, report, |x| factors.solve_in_place(x))?;

    let (factoring_failures, area, mut worst) = (flaws.len(), x.shape().0 * x.shape().1, None::<f64>);
    for (matrix, residual) in dense_residuals(&a.values, &b.values, &x)?.into_iter().enumerate() {
        if is_useful(residual, arguments) {
            worst = Some(residual.max(worst.unwrap_or(0.0)));
        } else if flaws[..factoring_failures].binary_search_by_key(&matrix, |flaw| flaw.0).is_err() {
            flaws.push((matrix, Flaw::Unsolved { residual }));
            x.values_mut().as_mut_slice()?[matrix * area..][..area].fill(T::NAN);
        }
    }
    flaws.sort_by_key(|flaw| flaw.0);
    report.fields(json!({ "converged": flaws.is_empty(), "iterations": 0, "relative_residual": worst }));
    let outcome = a.conclude(&flaws, report);
    if outcome.is_err() && !a.is_batch {
        return outcome;
    }
    deliver(&Sides { values: x, ..*b }, a.is_batch, worst, arguments, report).and(outcome)
}

pub fn solve_sparse<T: Double>(
    a: &sparse::Matrix<T>,
    b: &Sides<T>,
    arguments: &Solve,
    options: &cholesky::Options,
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    report.fields(json!({ "method": "cholesky", "converged": false }));
    let mut factor = a.factor(options, device, arguments.computing.repeat, report)?;
    let x = substitute(b, &factor.device().clone(), arguments, report, |x| {
        factor.solve_in_place(&mut Dense::new(x.shape(), x.layout(), x.values_mut())?)
    })?;
    let residual = sparse_residual(&a.values, &b.values, &x)?;
    let converged = is_useful(residual, arguments);
    report.fields(json!({ "converged": converged, "iterations": 0, "relative_residual": residual }));
    if !converged {
        return Err(report.mathematical_failure(Flaw::Unsolved { residual }.message(None, a.base)));
    }
    deliver(&Sides { values: x, ..*b }, false, Some(residual), arguments, report)
}

/// Solves `1 + repeat` times, and returns the solutions on the host.
fn substitute<T: Double>(
    b: &Sides<T>,
    device: &Device,
    arguments: &Solve,
    report: &mut Report,
    mut solve_in_place: impl FnMut(&mut Batch<T>) -> Result<()>,
) -> Result<Batch<'static, T>> {
    let (mut x, mut times) = (b.values.to(device)?, Times::default());
    loop {
        times.run(device, || solve_in_place(&mut x))?;
        if times.len() > arguments.computing.repeat {
            break;
        }
        x.values_mut().copy_from(b.values.values())?;
    }
    report.time("solve", times.typical());
    devices::report_memory(device, report)?;
    devices::download(x)
}

fn is_useful(residual: f64, arguments: &Solve) -> bool {
    residual <= spargo::Report::USELESS_RESIDUAL.max(arguments.rtol)
}

/// `‖r‖₂ / ‖b‖₂`, with infinity for a NaN.
fn share<T: Double>(r: ColRef<T>, b: ColRef<T>) -> f64 {
    (r.norm_l2() / b.norm_l2().max(f64::MIN_POSITIVE)).min(f64::INFINITY)
}

/// The relative residual of the worst right-hand side of each matrix.
fn dense_residuals<T: Double>(a: &Batch<T>, b: &Batch<T>, x: &Batch<T>) -> Result<Vec<f64>> {
    let (count, threads) = (a.count(), if a.count() == 1 { Par::rayon(0) } else { Par::Seq });
    let (a, b, x) = (as_faer(a)?, as_faer(b)?, as_faer(x)?);
    let of_matrix = |matrix| {
        let mut r: Mat<T> = b(matrix).cloned();
        matmul(&mut r, Accum::Add, a(matrix), x(matrix), -T::ONE, threads);
        r.col_iter().zip(b(matrix).col_iter()).map(|(r, b)| share(r, b)).fold(0.0, f64::max)
    };
    Ok((0..count).into_par_iter().map(of_matrix).collect())
}

fn sparse_residual<T: Double>(a: &Bsr<T>, b: &Batch<T>, x: &Batch<T>) -> Result<f64> {
    let (b, x) = (as_faer(b)?(0), as_faer(x)?(0));
    b.col_iter().zip(x.col_iter()).try_fold(0.0, |worst, (b, x)| {
        let product = a.apply(&Vec::from_iter(x.iter().copied()).into())?;
        Ok(share((b - ColRef::from_slice(product.as_slice()?)).as_ref(), b).max(worst))
    })
}

/// Reports the worst residual of those that were solved, and writes the files.
fn deliver<T: Double>(
    solutions: &Sides<T>,
    is_batch: bool,
    worst: Option<f64>,
    arguments: &Solve,
    report: &mut Report,
) -> Result<()> {
    if let Some(residual) = worst {
        report.line("result", "solved by Cholesky factorization");
        report.line("residual", format_args!("‖b − Ax‖ / ‖b‖ = {residual:.2e}"));
        if residual > arguments.rtol {
            report.note(format!(
                "rounding leaves the residual above {:e}; the matrix may be badly conditioned",
                arguments.rtol
            ));
        }
    }
    let unused = arguments.iterative_options().join(", ");
    if !unused.is_empty() {
        report.note(format!("a direct solve has no use for {unused}; --method iterative has"));
    }
    if let Some(path) = &arguments.plot {
        plot::direct(path, &input::title(&arguments.matrix), worst.unwrap_or(1.0), arguments.rtol)?;
    }
    let (x, Some(path)) = (&solutions.values, &arguments.output) else { return Ok(()) };
    match (is_batch, solutions.are_vectors) {
        (false, true) => io::write_vector(path, x.values()),
        (false, false) => io::write_dense(path, &x.matrix(0)?),
        (true, true) => {
            io::write_dense(path, &Dense::new((x.count(), x.shape().0), Layout::RowMajor, x.values().view())?)
        }
        (true, false) => io::write_batch(path, x),
    }?;
    report.line("solution", path.display());
    Ok(())
}
