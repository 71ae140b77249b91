//! Solves that choose LU by themselves: when they do, and what becomes of singular and ill-conditioned systems.

use spargo::{Bsr, Coo, Device, Error, Method, Report, Result, System, gallery, krylov};

use crate::{
    hermitian::tabulate,
    indefinite::compressed,
    ldl::noise,
    reference,
    support::*,
    unsymmetric::{Kind, convection, generator, matrix},
};

crate::tests! {
    EachDevice: lu_goes_first_only_where_it_is_cheap, lu_takes_over_from_a_stalled_iteration, identity_rows_keep_cholesky,
        the_adjoint_uses_the_same_factor, singular_chains_are_solved_or_refused, dependent_rows_and_columns_are_left_out,
        a_tiny_singular_value_is_not_a_null_space, queues_are_solved_or_refused;
}

fn solve(a: &Bsr<f64>, b: &[f64], options: &str, device: &Device) -> Result<(Report, Vec<f64>)> {
    solve_with(a, b, &options.parse()?, device)
}

/// The report and the error, for a right-hand side that is made from a known solution.
fn solve_known(a: &Bsr<f64>, options: &str, device: &Device) -> Result<(Report, f64)> {
    let x = noise(a.shape().0, 1);
    let (report, found) = solve(a, &reference::product(a, &x), options, device)?;
    report.check().map(|()| (report, distance(&found, &x)))
}

fn lu_goes_first_only_where_it_is_cheap(device: &Device) -> Result<()> {
    let bicgstab = Method::Krylov(krylov::Method::BiCgStab);
    for (name, options, method) in [
        ("plane-90", "", Method::Lu),
        ("cube-12", "", Method::Lu),
        ("cube-45", "", bicgstab),
        ("cube-12", "preconditioner=ilu0", bicgstab),
        ("cube-12", "max_iterations=500", bicgstab),
        ("cube-12", "method=direct max_iterations=500", Method::Lu),
    ] {
        let (report, error) = solve_known(&convection(name)?, options, device)?;
        assert!(report.method == method && error < 1e-6, "{name} {options}: {}", report.reason);
    }
    Ok(())
}

fn lu_takes_over_from_a_stalled_iteration(device: &Device) -> Result<()> {
    // The shift leaves eigenvalues on both sides of zero, where ILU(0) is of no use.
    let a = changed(&gallery::matrix("cube-40")?, |i, j, value| {
        if i == j { 3.1 } else { value * if j > i { 0.98 } else { 1.0 } }
    });
    let mut system = System::new(a.to(device)?, &Default::default())?;
    assert!(system.lu().is_none());
    let x = noise::<f64>(a.shape().0, 2);
    let b = upload(&reference::product(&a, &x), device).into();
    for is_first in [true, false] {
        let solution = system.solve_many(&b, None)?;
        let Report { method, iterations, reason, attempts, .. } = &solution.report;
        assert!(*method == Method::Lu && *iterations < 1000.0 && reason.contains("LU took over"), "{reason}");
        assert!(attempts.is_empty() != is_first && distance(&solution.x.values().to_vec()?, &x) < 1e-9);
        system.refactor(a.to(device)?)?;
    }
    Ok(())
}

fn identity_rows_keep_cholesky(device: &Device) -> Result<()> {
    for (name, diagonal, options, method) in [
        ("plane-20", 6.0, "", Method::Cholesky),
        ("cube-45", 6.0, "method=direct", Method::Cholesky),
        ("plane-20", 2.5, "", Method::Lu),
    ] {
        let entry = |i: usize, j: usize, value| {
            if i.is_multiple_of(17) {
                f64::from(i == j)
            } else if i == j {
                diagonal
            } else {
                value
            }
        };
        let (report, error) = solve_known(&changed(&gallery::matrix(name)?, entry), options, device)?;
        assert!(report.method == method && error < 1e-10, "{name}: {error:e}, {}", report.reason);
    }
    Ok(())
}

fn the_adjoint_uses_the_same_factor(device: &Device) -> Result<()> {
    let rows = matrix::<f64>(Kind::Bordered, 120, &mut Random(3));
    let (a, transposed) = (compressed(&rows)?, compressed(&tabulate(120, 120, |i, j| rows[j][i]))?);
    let (mut system, x) = (System::new(a.to(device)?, &Default::default())?, noise::<f64>(120, 4));
    let solution = system.solve_adjoint(&upload(&reference::product(&transposed, &x), device).into())?;
    assert!(distance(&solution.x.values().to_vec()?, &x) < 1e-11 && solution.report.method == Method::Lu);
    assert!(distance(&system.solve(&upload(&reference::product(&a, &x), device))?.to_vec()?, &x) < 1e-11);
    Ok(())
}

/// Checks that a singular system is solved if it has a solution, and refused if not.
fn check_singular(a: &Bsr<f64>, nullity: usize, device: &Device) -> Result<()> {
    let n = a.shape().0;
    let b = reference::product(a, &noise(n, 5));
    let (report, x) = solve(a, &b, "", device)?;
    report.check()?;
    assert!(reference::residual(a, &b, &x) < 1e-9 && distance(&x, &noise(n, 5)) < 1e4);
    assert_eq!((report.method, report.perturbed_pivots), (Method::Lu, nullity));
    let refused = solve(a, &noise(n, 6), "", device)?.0.check();
    assert!(
        matches!(refused, Err(Error::NotConverged { is_singular: true, row: Some(_), .. })),
        "{refused:?}"
    );
    let by_factor = spargo::lu::Factor::new(a.to(device)?, &Default::default())
        .and_then(|mut factor| factor.solve(&upload(&noise(n, 6), device)).map(drop));
    assert!(
        matches!(by_factor, Err(Error::Singular { .. } | Error::StructurallySingular { .. })),
        "{by_factor:?}"
    );
    Ok(())
}

/// With a strong drift, the null vector on the left spans many orders of magnitude, and no pivot need be small.
fn singular_chains_are_solved_or_refused(device: &Device) -> Result<()> {
    for (name, copies, drift) in
        [("plane-40", 1, 0.97), ("plane-40", 1, 0.1), ("plane-30", 3, 3.3), ("plane-6", 40, 0.9)]
    {
        check_singular(&generator(name, copies, drift)?, copies, device)?;
    }
    Ok(())
}

/// The generator of an M/M/1 queue. Its stationary distribution is geometric, so most rows are poor ones to leave out.
fn queues_are_solved_or_refused(device: &Device) -> Result<()> {
    for (n, arrival) in [(20, 2.0), (40, 2.0), (100, 2.0), (100, 0.5), (500, 1.125)] {
        let rate = |i: usize, j: usize| f64::from(j == i + 1) * arrival + f64::from(j + 1 == i);
        let entry = |i, j| if i == j { -(0..n).map(|k| rate(i, k)).sum::<f64>() } else { rate(i, j) };
        check_singular(&*compressed(&tabulate(n, n, entry))?, 1, device)?;
        check_singular(&*compressed(&tabulate(n, n, |i, j| entry(j, i)))?, 1, device)?;
    }
    Ok(())
}

fn dependent_rows_and_columns_are_left_out(device: &Device) -> Result<()> {
    for (seed, count) in [(7, 1), (8, 5), (9, 30)] {
        let regular = matrix::<f64>(Kind::Scattered, 240, &mut Random(seed));
        let is_replaced = |k: usize| k % 8 == 3 && k / 8 < count;
        let with_sums = |i: usize, j: usize| {
            if is_replaced(i) { regular[i - 1][j] + regular[i + 2][j] / 2.0 } else { regular[i][j] }
        };
        let with_zeros = |i: usize, j: usize| if is_replaced(i) { 0.0 } else { regular[i][j] };
        for entry in [&with_sums as &dyn Fn(usize, usize) -> f64, &with_zeros] {
            check_singular(&*compressed(&tabulate(240, 240, entry))?, count, device)?;
            check_singular(&*compressed(&tabulate(240, 240, |i, j| entry(j, i)))?, count, device)?;
        }
    }
    let crowded = sparse(&[[1.0, 2.0, 3.0], [0.0, 0.0, 4.0], [0.0, 0.0, 5.0]]);
    assert_fails(solve(&crowded, &[1.0; 3], "", device)?.0.check(), "structurally singular");
    Ok(())
}

/// A fine beam is within rounding of a singular matrix, but has no gap. Its answer is right or refused, and never merely of small residual.
fn a_tiny_singular_value_is_not_a_null_space(device: &Device) -> Result<()> {
    for n in [40, 100, 150, 300, 1000] {
        let mut beam = Coo::<f32>::new((n, n))?;
        let band = |i: usize| {
            [(i.wrapping_sub(1), -1.0), (i, 2.0), (i + 1, -1.0)].into_iter().filter(|&(j, _)| j < n)
        };
        for (i, (k, first)) in (0..n).flat_map(|i| band(i).map(move |entry| (i, entry))) {
            band(k).try_for_each(|(j, second)| beam.push(i, j, first * second * (1 + i % 3) as f32))?;
        }
        let a = beam.into_csr()?;
        let (report, x) =
            solve_with(&a, &reference::product(&a, &vec![1.0; n]), &Default::default(), device)?;
        assert!(report.converged() || n > 40);
        assert!(!report.converged() || x.iter().all(|x| (x - 1.0).abs() < 0.02), "{n}: {report:?}");
    }
    Ok(())
}
