//! `spargo solve` by dense Cholesky factorization.

use faer::{Accum, Mat, Par, linalg::matmul::matmul, traits::ComplexField};
use rayon::prelude::*;
use serde_json::json;
use spargo::{Batch, Dense, Device, Error, Layout, Result, io};

use crate::{
    arguments::Solve,
    cholesky::Matrices,
    devices,
    hermitian::{Flaw, Number, as_faer},
    input, plot,
    report::Report,
    timing::Times,
};

/// A stable solve leaves a relative residual of up to ε times the condition number. Past this, that is nearly 1 / ε.
const USELESS_RESIDUAL: f64 = 1e-2;

/// The types that a solve computes in.
pub trait Double: Number + ComplexField<Real = f64> {}

impl<T: Number + ComplexField<Real = f64>> Double for T {}

/// One matrix of right-hand sides for each matrix.
pub struct Sides<T> {
    pub values: Batch<'static, T>,
    /// Whether each was given as a vector, as the solutions then are.
    are_vectors: bool,
}

impl<T: Double> Sides<T> {
    pub fn new(file: Option<io::MatrixFile>, a: &Matrices<T>, report: &mut Report) -> Result<Self> {
        let (count, n) = (a.values.count(), a.values.shape().0);
        let Some(file) = file else {
            report.note(input::NO_RIGHT_HAND_SIDE);
            // A matrix that is not finite is refused for itself, by every method.
            let matrix = as_faer(&a.values)?;
            let sum =
                |k: usize| matrix(k / n).row(k % n).iter().fold(T::default(), |sum, &entry| sum + entry);
            let sums: Vec<_> = (0..count * n)
                .into_par_iter()
                .map(|k| if a.is_finite(k / n) { sum(k) } else { T::ONE })
                .collect();
            let values = Batch::new(count, (n, 1), Layout::RowMajor, sums)?;
            values.check_finite("A times a vector of ones").map_err(|error| error.counting_from(a.base))?;
            return Ok(Self { values, are_vectors: true });
        };
        let ((rows, columns), given, base) = (file.shape(), file.batch_size(), file.index_base());
        let are_vectors = match (a.is_batch, given) {
            (false, None) if [(n, 1), (1, n)].contains(&(rows, columns)) => true,
            (false, None) if rows == n => false,
            (true, None) if (rows, columns) == (count, n) => true,
            (true, Some(given)) if (given, rows) == (count, n) => false,
            _ => {
                let found = given.map_or(String::new(), |given| format!("{given} × "))
                    + &format!("{rows} × {columns}");
                let needed = if a.is_batch {
                    format!("{count} × {n}, or {count} × {n} × any")
                } else {
                    format!("{n} × any")
                };
                return Err(Error::Invalid(format!("the right-hand side is {found}, but must be {needed}")));
            }
        };
        let values = match are_vectors {
            true => Batch::new(
                count,
                (n, 1),
                Layout::RowMajor,
                file.into_dense()?.to_layout(Layout::RowMajor)?.into_values(),
            )?,
            false => file.into_batch()?,
        };
        values.check_finite("the right-hand side").map_err(|error| error.counting_from(base))?;
        Ok(Self { values, are_vectors })
    }
}

/// `‖b − Ax‖₂ / ‖b‖₂` for the worst right-hand side of each matrix.
fn residuals<T: Double>(a: &Batch<T>, b: &Batch<T>, x: &Batch<T>) -> Result<Vec<f64>> {
    let (count, threads) = (a.count(), if a.count() == 1 { Par::rayon(0) } else { Par::Seq });
    let (a, b, x) = (as_faer(a)?, as_faer(b)?, as_faer(x)?);
    let of_matrix = |matrix| {
        let mut r: Mat<T> = b(matrix).cloned();
        matmul(&mut r, Accum::Add, a(matrix), x(matrix), -T::ONE, threads);
        let shares = r
            .col_iter()
            .zip(b(matrix).col_iter())
            .map(|(r, b)| r.norm_l2() / b.norm_l2().max(f64::MIN_POSITIVE));
        shares.map(|share| share.min(f64::INFINITY)).fold(0.0, f64::max)
    };
    Ok((0..count).into_par_iter().map(of_matrix).collect())
}

pub fn solve<T: Double>(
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
    let device = factored.factors.device();
    let (mut x, mut times) = (b.values.to(device)?, Times::default());
    loop {
        times.run(device, || factored.factors.solve_in_place(&mut x))?;
        if times.len() > arguments.computing.repeat {
            break;
        }
        x.values_mut().copy_from(b.values.values())?;
    }
    report.time("solve", times.typical());
    devices::report_memory(device, report)?;

    let (mut x, mut flaws, mut worst) = (devices::download(x)?, factored.flaws, None::<f64>);
    let (factoring_failures, area) = (flaws.len(), x.shape().0 * x.shape().1);
    for (matrix, residual) in residuals(&a.values, &b.values, &x)?.into_iter().enumerate() {
        if residual <= USELESS_RESIDUAL.max(arguments.rtol) {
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
    if arguments.guess.is_some() {
        report.note("a direct solve has no use for --guess");
    }
    if let Some(path) = &arguments.plot {
        plot::direct(path, &input::title(&arguments.matrix), worst.unwrap_or(1.0), arguments.rtol)?;
    }
    if let Some(path) = &arguments.output {
        match (a.is_batch, b.are_vectors) {
            (false, true) => io::write_vector(path, x.values()),
            (false, false) => io::write_dense(path, &x.matrix(0)?),
            (true, true) => io::write_dense(
                path,
                &Dense::new((x.count(), x.shape().0), Layout::RowMajor, x.values().view())?,
            ),
            (true, false) => io::write_batch(path, &x),
        }?;
        report.line("solution", path.display());
    }
    outcome
}
