//! What `auto` runs, how it changes course, and that an iteration in place of a factor leaves no hidden error.

use std::f64::consts::PI;

use spargo::{Bsr, Coo, Device, Method, Options, Report, Result, System, gallery};

use crate::{multigrid::graph_laplacian, reference, support::*};

crate::tests! {
    EachDevice: each_kind_of_matrix_gets_its_method, many_solves_get_a_factor, a_named_method_keeps_ilu, the_limit_holds_for_all_courses_together,
        a_random_graph_gets_ilu, a_long_chain_of_rows_gets_a_factor_on_a_gpu_alone,
        a_slow_iteration_gives_way_to_a_factor, errors_that_the_residual_hides_are_found, a_barrier_hides_no_error, a_stale_hierarchy_is_renewed,
        a_guess_hides_no_error, a_metastable_chain_keeps_both_wells, single_precision_keeps_two_digits;
}

/// Solves for a known solution, and returns the report with the relative error.
fn solved(a: &Bsr<f64>, options: &str, device: &Device) -> Result<(Report, f64)> {
    let expected = Vec::from_iter(Random(1).vector(a.shape().0).iter().map(|x| 1.0 + x));
    let (report, x) = solve_with(a, &reference::product(a, &expected), &options.parse()?, device)?;
    report.check()?;
    Ok((report, distance(&x, &expected)))
}

fn what_ran(report: &Report) -> String {
    report.preconditioner.clone().unwrap_or(report.method.to_string())
}

fn each_kind_of_matrix_gets_its_method(device: &Device) -> Result<()> {
    for (name, expected, words) in [
        ("poisson-3d-12", "cholesky", "symmetric"),
        ("stokes-2d-80", "ldl", "not positive"),
        ("convection-2d-50", "lu", "cheap"),
        ("poisson-3d-45", "amg", "suits multigrid"),
        ("convection-3d-45", "amg", "suits multigrid"),
        ("elasticity-3d-26", "amg", "suits multigrid"),
        ("waterflood-40x40x24", "cpr", "pressure"),
        ("reservoir-3-24x24x24", "ilu0", "dominates"),
    ] {
        let (report, error) = solved(&gallery::matrix(name)?, "", device)?;
        assert!(what_ran(&report) == expected && report.reason.contains(words), "{name}: {}", report.reason);
        assert!(error < 1e-4, "{name}: {error:e}");
    }
    Ok(())
}

fn many_solves_get_a_factor(device: &Device) -> Result<()> {
    let a = gallery::matrix("poisson-3d-36")?;
    assert_eq!(what_ran(&solved(&a, "", device)?.0), "amg");
    assert_eq!(what_ran(&solved(&a, "solves=1000", device)?.0), "cholesky");
    Ok(())
}

/// Both its factor and its coarse levels would fill in.
fn a_random_graph_gets_ilu(device: &Device) -> Result<()> {
    let (random, n) = (&mut Random(3), 30_000);
    let (report, error) =
        solved(&graph_laplacian(n, (0..4 * n).map(|k| (k / 4, random.below(n))))?, "", device)?;
    assert!(
        what_ran(&report) == "ilu0" && report.reason.contains("expander") && error < 1e-6,
        "{}",
        report.reason
    );
    Ok(())
}

/// Each row of a band needs the one before, which leaves a GPU nothing to do at once.
fn a_long_chain_of_rows_gets_a_factor_on_a_gpu_alone(device: &Device) -> Result<()> {
    let n = 100_000;
    let mut band = Coo::new((n, n))?;
    for i in 0..n {
        for j in i.saturating_sub(2)..n.min(i + 3) {
            band.push(i, j, if i == j { 20.0 } else { -1.0 - f64::from(j < i) })?;
        }
    }
    let (report, error) = solved(&band.into_csr()?.into(), "", device)?;
    assert_eq!(what_ran(&report), if *device == Device::cpu() { "ilu0" } else { "lu" });
    assert!(error < 1e-8, "{error:e}");
    Ok(())
}

fn a_named_method_keeps_ilu(device: &Device) -> Result<()> {
    let a = gallery::matrix("poisson-3d-24")?;
    for (options, expected) in
        [("method=cg", "ilu0"), ("method=cg preconditioner=auto", "amg"), ("method=iterative", "amg")]
    {
        assert_eq!(what_ran(&solved(&a, options, device)?.0), expected, "{options}");
    }
    Ok(())
}

fn the_limit_holds_for_all_courses_together(device: &Device) -> Result<()> {
    let a = gallery::matrix("poisson-3d-36")?;
    assert_eq!(what_ran(&solved(&a, "max_iterations=3", device)?.0), "cholesky");
    let options = "method=iterative max_iterations=3".parse()?;
    let (report, _) = solve_with(&a, &vec![1.0; a.shape().0], &options, device)?;
    assert_fails(report.check(), "the limit of 3 iterations");
    assert_eq!(report.iterations, 3.0);
    Ok(())
}

/// A plate's rows sum to zero as a membrane's do, but this multigrid does little for it.
fn a_slow_iteration_gives_way_to_a_factor(device: &Device) -> Result<()> {
    let membrane = gallery::matrix::<f64>("poisson-2d-400")?;
    let plate = membrane.multiply(&membrane)?;
    // Its least mode.
    let arch = |k: usize| (PI * (k + 1) as f64 / 401.0).sin();
    let expected = Vec::from_iter((0..400 * 400).map(|i| arch(i / 400) * arch(i % 400)));
    let (report, x) =
        solve_with(&plate, &reference::product(&plate, &expected), &Default::default(), device)?;
    assert!(report.method == Method::Cholesky && report.reason.contains("took over"), "{}", report.reason);
    assert!(report.iterations < 600.0 && distance(&x, &expected) < 1e-6, "{} iterations", report.iterations);
    Ok(())
}

/// Diffusion in a cube, with islands of 4 × 4 × 4 cells that conduct `contrast` times as well. The cells whose third index is
/// at least `stored_from` also store heat, so that their diagonal dominates.
fn islands(side: usize, contrast: f64, stored_from: usize) -> Result<Bsr<'static, f64>> {
    let strides = [1, side, side * side];
    let is_island = |cell: usize| strides.iter().all(|stride| (3..7).contains(&(cell / stride % side % 10)));
    let mut coo = Coo::new((side.pow(3), side.pow(3)))?;
    for i in 0..side.pow(3) {
        coo.push(i, i, f64::from(i / strides[2] >= stored_from || i / strides[2] == 0))?;
        for j in strides.into_iter().filter(|stride| i / stride % side + 1 < side).map(|stride| i + stride) {
            let conductance = if is_island(i) && is_island(j) { contrast } else { 1.0 };
            for (row, column, sign) in [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)] {
                coo.push(row, column, sign * conductance)?;
            }
        }
    }
    coo.into_csr().map(Bsr::from)
}

fn errors_that_the_residual_hides_are_found(device: &Device) -> Result<()> {
    // ILU(0) meets the tolerance long before it has found the level of each island.
    let suits_ilu = islands(42, 1e9, 10)?;
    let (report, error) = solved(&suits_ilu, "method=cg", device)?;
    assert!(report.met_tolerance && error > 1e-4, "{error:e}");
    for a in [suits_ilu, islands(42, 1e9, 41)?] {
        let (report, error) = solved(&a, "", device)?;
        assert!(error < 1e-6, "{error:e}: {}", report.reason);
    }
    Ok(())
}

/// Multigrid takes the level behind the barrier for a null vector, and converges quickly without it.
fn a_barrier_hides_no_error(device: &Device) -> Result<()> {
    let (a, expected) = barrier(50, 3, 40);
    let (report, x) = solve_with(&a, &reference::product(&a, &expected), &Options::default(), device)?;
    assert!(
        report.converged() && distance(&x, &expected) < 1e-2,
        "{:e}: {}",
        distance(&x, &expected),
        report.reason
    );
    Ok(())
}

/// The guess meets the tolerance, though the islands are at the wrong levels.
fn a_guess_hides_no_error(device: &Device) -> Result<()> {
    let (a, options) = (islands(42, 1e10, 10)?, Options::default());
    let expected = Random(5).vector(a.shape().0);
    let b = upload(&reference::product(&a, &expected), device).into();
    let mut by_residual = System::new(a.to(device)?, &"method=cg".parse()?)?;
    let guess = by_residual.solve_many(&b, None)?.x;
    assert!(distance(&guess.values().to_vec()?, &expected) > 1e-3);
    let x = System::new(a.to(device)?, &options)?.solve_many(&b, Some(&guess))?.x;
    assert!(distance(&x.values().to_vec()?, &expected) < 1e-5);
    Ok(())
}

/// The stationary distribution of a walk in a double well is `exp(−V)`. One state of the first well is pinned to its value.
fn a_metastable_chain_keeps_both_wells(device: &Device) -> Result<()> {
    let (side, pinned) = (36, 36 * 36 * 4 + 500);
    let potential =
        |i: usize| 22.0 * ((2.6 * ((i / (side * side)) as f64 / 35.0 - 0.5)).powi(2) - 1.0).powi(2);
    let rate = |from: usize, to: usize| ((potential(from) - potential(to)) / 2.0).exp();
    let grid = gallery::matrix::<f64>("poisson-3d-36")?;
    let mut leaving = vec![0.0; side.pow(3)];
    grid.entries()?.filter(|&(i, j, _)| i != j).for_each(|(i, j, _)| leaving[i] += rate(i, j));
    let a = changed(&grid, |i, j, _| match i == j {
        _ if i == pinned => f64::from(i == j),
        true => leaving[i],
        false => -rate(j, i),
    });
    let expected = Vec::from_iter((0..side.pow(3)).map(|i| (potential(pinned) - potential(i)).exp()));
    let b = Vec::from_iter((0..side.pow(3)).map(|i| f64::from(i == pinned)));
    let (report, x) = solve_with(&a, &b, &Options::default(), device)?;
    assert!(
        report.converged() && distance(&x, &expected) < 1e-3,
        "{:e}: {}",
        distance(&x, &expected),
        report.reason
    );
    Ok(())
}

/// The default tolerance of 10⁻⁴ alone would leave an error of some percent.
fn single_precision_keeps_two_digits(device: &Device) -> Result<()> {
    let membrane = gallery::matrix::<f64>("poisson-3d-30")?;
    let (plate, expected) = (membrane.multiply(&membrane)?, Random(4).vector(27_000));
    let b = Vec::from_iter(reference::product(&plate, &expected).into_iter().map(|value| value as f32));
    let (report, x) = solve_with(&plate.cast::<f32>()?, &b, &Options::default(), device)?;
    let error = distance(&Vec::from_iter(x.into_iter().map(f64::from)), &expected);
    assert!(report.converged() && error < 2e-3, "{error:e}: {}", report.reason);
    Ok(())
}

fn a_stale_hierarchy_is_renewed(device: &Device) -> Result<()> {
    // The strong couplings turn from one axis to the other.
    let (side, plain) = (120, gallery::matrix::<f64>("poisson-2d-120")?);
    let weak_along = |stride: usize| {
        changed(&plain, |i, j, value| match i.abs_diff(j) {
            0 => 2.002,
            step if step == stride => 1e-3 * value,
            _ => value,
        })
    };
    let b = upload(&Random(2).vector(side * side), device);
    let mut system = System::new(weak_along(1).to(device)?, &Options::default().amg(Default::default()))?;
    let mut iterations = Vec::new();
    for _ in 0..3 {
        iterations.push(system.solve_many(&b.view().into(), None)?.report.iterations);
        system.refactor(weak_along(side).to(device)?)?;
    }
    assert!(iterations[1] > 3.0 * iterations[0] && iterations[2] < 1.5 * iterations[0], "{iterations:?}");
    Ok(())
}
