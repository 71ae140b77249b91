//! The choice between a direct and an iterative solve.

use spargo::{
    Complex32, Complex64, Dense, Device, Error, Layout, Method, Options, Result, Solver, System, Vector,
    gallery,
};

use crate::{cholesky, hermitian::Number, reference, support::*};

crate::tests! {
    EachDevice: the_preconditioner_can_be_applied, each_matrix_gets_its_method, hermitian_systems_are_solved_directly, an_old_factor_preconditions,
        a_demanded_cholesky_has_no_fallback, dense_rows_count_in_the_residual;
}

fn each_matrix_gets_its_method(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("plane-12")?, Random(1).vector(144));
    let skewed = |by: f64| changed(&a, |i, j, value| if i < j { value * (1.0 + by) } else { value });
    let indefinite = changed(&a, |i, j, value| if i == j { 0.9 * value } else { value });
    let mut solver = Solver::new(a.to(device)?.pattern(), &Options::default())?;
    for (a, method, is_tried_in_vain) in [
        (skewed(0.0), Method::Cholesky, false),
        (indefinite, Method::Ldl, true),
        (skewed(0.0), Method::Ldl, false),
        (skewed(1e-15), Method::Cholesky, false),
        (skewed(-0.1), Method::Lu, false),
        (changed(&a, |_, _, value| -value), Method::Ldl, false),
    ] {
        let (on_device, mut x) = (a.to(device)?, Vector::zeros(144, device)?);
        solver.refactor(&on_device)?;
        let report = solver.solve_into(&on_device, &upload(&b, device), &mut x)?;
        assert_eq!((report.method, solver.cholesky().is_some()), (method, method == Method::Cholesky));
        assert!(report.iterations <= 2.0);
        assert_eq!(
            matches!(solver.cholesky_failure(), Some(Error::NotPositiveDefinite { .. })),
            is_tried_in_vain
        );
        assert!(reference::residual(&a, &b, &x.into_vec()?) < 1e-13);
    }
    Ok(())
}

fn hermitian_systems_are_solved_directly(device: &Device) -> Result<()> {
    let (one, i, zero) = (Complex64::ONE, Complex64::I, Complex64::ZERO);
    let a = sparse(&[[one * 4.0, i, zero], [-i, one * 4.0, one + i], [zero, one - i, one * 4.0]]);
    let expected = [one, i, one - i];
    let (report, x) = solve_with(&a, &reference::product(&a, &expected), &Options::default(), device)?;
    assert!(report.converged() && report.iterations == 1.0);
    assert!(x.iter().zip(expected).all(|(x, expected)| (x - expected).norm() < 1e-14));
    Ok(())
}

fn an_old_factor_preconditions(device: &Device) -> Result<()> {
    let (old, b) = (gallery::matrix::<f64>("plane-12")?, Random(2).vector(144));
    let new = changed(&old, |i, j, value| if i == j && i % 50 == 0 { 2.0 * value } else { value });
    let (old, mut x) = (old.to(device)?, Vector::zeros(144, device)?);
    let mut solver = Solver::new(old.pattern(), &Options::default())?;
    solver.refactor(&old)?;
    // The change has rank 3.
    assert_eq!(solver.solve_into(&new.to(device)?, &upload(&b, device), &mut x)?.iterations, 4.0);
    assert!(reference::residual(&new, &b, &x.into_vec()?) < 1e-8);
    Ok(())
}

fn a_demanded_cholesky_has_no_fallback(device: &Device) -> Result<()> {
    let options = Options::default().method(Method::Cholesky);
    for (rows, words) in [
        ([[1.0, 2.0], [2.0, 1.0]], "not positive definite"),
        ([[4.0, 2.0], [1.0, 4.0]], "symmetric"),
        ([[2.0, -1.0], [5.0, 1e20]], "symmetric"),
        ([[4.0, 0.0], [1.0, 4.0]], "needs the whole matrix"),
    ] {
        assert_fails(solve_with(&sparse(&rows), &[1.0; 2], &options, device), words);
    }
    Ok(())
}

fn the_preconditioner_can_be_applied(device: &Device) -> Result<()> {
    let (a, r) = (sparse(&[[2.0, 1.0], [0.0, 4.0]]).to(device)?, upload(&[4.0, 8.0], device));
    let (options, mut z) = (Options::default(), Vector::zeros(2, device)?);
    for (options, expected) in [(options.clone(), [1.0, 2.0]), (options.preconditioner(None), [4.0, 8.0])] {
        let mut solver = Solver::new(a.pattern(), &options)?;
        assert_fails(solver.precondition_into(&r, &mut z), "no values");
        solver.refactor(&a)?;
        solver.precondition_into(&r, &mut z)?;
        assert_eq!(z.to_vec()?, expected);
    }
    Ok(())
}

/// A GPU gives such rows to a kernel of their own. A loose solve leaves residuals that are far above rounding.
fn dense_rows_count_in_the_residual(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let (n, hubs) = (2600, [0, 1, 1024, 2599]);
        let edges = Vec::from_iter((1..n).flat_map(|i| hubs.into_iter().chain([i - 1]).map(move |j| (i, j))));
        let scalars = cholesky::matrix::<T>(n, &edges, &mut Random(3))?;
        let options = "method=cg preconditioner=jacobi rtol=1e-2".parse()?;
        for (block_size, width) in [(1, 1), (2, 5)] {
            let (a, b) = (scalars.to_bsr(block_size)?, cholesky::noise::<T>(n * width, 4));
            let sides = Dense::new((n, width), Layout::ColumnMajor, upload(&b, device))?;
            let solution = System::new(a.to(device)?, &options)?.solve_many(&sides.into(), None)?;
            let x = solution.x.values().to_vec()?;
            let relative_residual = |(b, x): (&[T], &[T])| {
                let rest = reference::product(&a, x)
                    .into_iter()
                    .zip(b)
                    .map(|(ax, b)| (ax.wide() - b.wide()).norm_sqr());
                (rest.sum::<f64>() / b.iter().map(|b| b.wide().norm_sqr()).sum::<f64>()).sqrt()
            };
            let expected = b.chunks(n).zip(x.chunks(n)).map(relative_residual).fold(0.0, f64::max);
            let found = solution.report.relative_residual;
            assert!(expected <= 1e-2 && (found / expected - 1.0).abs() < 1e-2, "{found:e} for {expected:e}");
        }
        Ok(())
    }
    cholesky::for_each_type!(run, device)
}
