//! `spargo solve` by Cholesky factorization.

use faer::{Accum, ColRef, Par, linalg::matmul::matmul};
use serde_json::json;
use spargo::{Dense, Device, Result, cholesky, internal::USELESS_RESIDUAL, io};

use crate::{
    arguments::Solve,
    dense::{self, Factored, Flaw, Matrices},
    input,
    number::as_faer,
    plot,
    report::Report,
    sides::Sides,
    sparse,
    substitution::{Double, System},
};

pub fn solve_dense<T: Double>(
    a: &mut Matrices<T>,
    b: &Sides<T>,
    arguments: &Solve,
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    a.describe(report);
    report.fields(json!({ "method": "cholesky", "converged": false }));
    arguments
        .output
        .iter()
        .filter(|_| a.is_batch && !b.are_vectors)
        .try_for_each(|path| io::check_output(path, io::Output::Batch))?;
    let Factored { factors, mut flaws } = a.factor(device, arguments.computing.repeat, report)?;
    let (matrices, threads) =
        (as_faer(&a.values)?, if a.values.count() == 1 { Par::rayon(0) } else { Par::Seq });
    let system = System {
        b: &b.values,
        device: factors.device().clone(),
        subtract_product: &|matrix, x, r| {
            matmul(r, Accum::Add, matrices(matrix), x, -T::ONE, threads);
            Ok(())
        },
        solve_in_place: &mut |x| factors.solve_in_place(x),
    };
    let (mut x, residuals) = system.solve(arguments, report)?;

    let (factoring_failures, area, mut worst) = (flaws.len(), x.shape().0 * x.shape().1, None::<f64>);
    for (matrix, residual) in residuals.into_iter().enumerate() {
        if is_useful(residual, arguments) {
            worst = Some(residual.max(worst.unwrap_or(0.0)));
        } else if flaws[..factoring_failures].binary_search_by_key(&matrix, |flaw| flaw.0).is_err() {
            flaws.push((matrix, Flaw::Unsolved { residual }));
            x.values_mut().as_mut_slice()?[matrix * area..][..area].fill(T::NAN);
        }
    }
    flaws.sort_by_key(|flaw| flaw.0);
    report.fields(json!({ "converged": flaws.is_empty(), "relative_residual": worst }));
    let outcome = a.conclude(&Factored { factors, flaws }, report);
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
    let system = System {
        b: &b.values,
        device: factor.device().clone(),
        subtract_product: &|_, x, r| {
            x.col_iter().zip(r.col_iter_mut()).try_for_each(|(x, mut r)| {
                let product = a.values.apply(&Vec::from_iter(x.iter().copied()).into())?;
                product.as_slice().map(|product| r -= ColRef::from_slice(product))
            })
        },
        solve_in_place: &mut |x| {
            factor.solve_in_place(&mut Dense::new(x.shape(), x.layout(), x.values_mut())?)
        },
    };
    let (x, residual) = system.solve(arguments, report).map(|(x, residuals)| (x, residuals[0]))?;
    let converged = is_useful(residual, arguments);
    report.fields(json!({ "converged": converged, "relative_residual": residual }));
    if !converged {
        return Err(dense::unsolved(None, residual));
    }
    deliver(&Sides { values: x, ..*b }, false, Some(residual), arguments, report)
}

fn is_useful(residual: f64, arguments: &Solve) -> bool {
    residual <= USELESS_RESIDUAL.max(arguments.rtol)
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
        report.line("written", path.display());
    }
    solutions.write(is_batch, arguments, report)
}
