//! A region behind a barrier looks singular, but its level is not free. A domain that floats does have a free level.

use spargo::{Bsr, Device, Matrix, Result, System};

use crate::{hermitian::Number, reference, support::*};

crate::tests! {
    EachDevice: the_level_behind_a_barrier_is_right_or_refused, floating_domains_are_still_solved,
        multigrid_finds_a_barrier_in_a_floating_domain, rows_of_the_identity_hide_no_barrier,
        bubbles_in_a_floating_domain_are_solved_in_single_precision;
}

const SIDE: usize = 24;
const CELLS: usize = SIDE * SIDE;

/// Diffusion in a square. Its `walls` conduct `leak` times as well as the rest, and its first line of cells may be grounded.
///
/// It comes with a solution of small integers that vanishes beside each wall. So their product is exact, however small the leak.
fn compartments(walls: usize, leak: f64, is_grounded: bool) -> (Bsr<'static, f64>, Vec<f64>) {
    let (mut random, width) = (Random(7), SIDE / (walls + 1));
    let along = (0..CELLS).filter(|i| i % SIDE + 1 < SIDE).map(|i| (i, i + 1));
    let edges = along.chain((SIDE..CELLS).map(|i| (i - SIDE, i))).map(|(i, j)| {
        let crosses_wall = i / SIDE / width != j / SIDE / width;
        (i, j, (1 + random.below(3)) as f64 * if crosses_wall { leak } else { 1.0 })
    });
    let a = laplacian(CELLS, edges, |i| f64::from(is_grounded && i < SIDE));
    let is_beside_wall = |i: usize| [0, width - 1].contains(&(i / SIDE % width));
    (a, (0..CELLS).map(|i| if is_beside_wall(i) { 0.0 } else { (1 + random.below(8)) as f64 }).collect())
}

/// Each method's errors. A refusal has none.
fn errors<T: Number>((a, expected): (Bsr<f64>, Vec<f64>), device: &Device) -> Result<Vec<Option<Vec<f64>>>> {
    let (rounded, b) = (a.cast::<T>()?, reference::product(&a, &expected));
    let b = upload(&Vec::from_iter(b.iter().map(|&b| T::round(b.into()))), device).into();
    let (sparse, dense) = (Matrix::from(rounded.view()), Matrix::from(rounded.to_dense()?));
    let run = |(a, method): (&Matrix<T>, &str)| {
        let solution =
            System::new(a.to(device)?, &format!("method={method}").parse()?)?.solve_many(&b, None)?;
        let x = solution.x.values().to_vec()?;
        Ok(solution
            .report
            .converged()
            .then(|| x.iter().zip(&expected).map(|(x, y)| x.wide().re - y).collect()))
    };
    [(&sparse, "auto"), (&sparse, "ldl"), (&sparse, "lu"), (&dense, "auto")].into_iter().map(run).collect()
}

/// How far some errors are from being one constant.
fn spread(errors: &[f64]) -> f64 {
    errors.iter().map(|error| (error - errors[0]).abs()).fold(0.0, f64::max)
}

fn the_level_behind_a_barrier_is_right_or_refused(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for (walls, is_grounded) in [(1, true), (3, true), (1, false)] {
            for roundings in [1e-20, 1e-4, 1.0, 30.0, 300.0, 1e5] {
                let system = compartments(walls, roundings * T::ROUNDING, is_grounded);
                for (method, errors) in errors::<T>(system, device)?.into_iter().enumerate() {
                    let is_right = errors.map(|errors| spread(&errors) < 0.05);
                    let name =
                        format!("{} case {method}, {walls} walls of {roundings} ε, {is_grounded}", T::NAME);
                    assert!(is_right.unwrap_or(roundings < 1e5), "{name}: {is_right:?}");
                }
            }
        }
        Ok(())
    }
    check::<f64>(device).and(check::<f32>(device))
}

fn floating_domains_are_still_solved(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for (walls, is_grounded) in [(0, false), (1, true), (3, true), (3, false)] {
            for errors in errors::<T>(compartments(walls, 0.0, is_grounded), device)? {
                let errors = errors.expect("the system has a solution");
                assert!(errors.chunks(CELLS / (walls + 1)).all(|errors| spread(errors) < 1e4 * T::ROUNDING));
            }
        }
        Ok(())
    }
    check::<f64>(device).and(check::<f32>(device))
}

/// The constant null vector is harmless, but must not hide the eigenvalue next to it.
fn multigrid_finds_a_barrier_in_a_floating_domain(device: &Device) -> Result<()> {
    let (grounded, expected) = barrier(36, 3, 39);
    let a = changed(&grounded, |i, j, value| value - f64::from(i == j && i < 36 * 36));
    let (report, x) = solve_with(&a, &reference::product(&a, &expected), &Default::default(), device)?;
    let errors = Vec::from_iter(x.iter().zip(&expected).map(|(x, y)| x - y));
    assert!(report.converged() && spread(&errors) < 1e-2, "{:e}: {}", spread(&errors), report.reason);
    Ok(())
}

/// Boundary values that replace their rows make the matrix unsymmetric.
fn rows_of_the_identity_hide_no_barrier(device: &Device) -> Result<()> {
    for leak in [1e-10, 1e-14, 1e-20] {
        let (a, expected) = compartments(1, leak, false);
        let a = changed(&a, |i, j, value| if i < SIDE { f64::from(i == j) } else { value });
        let (report, x) = solve_with(&a, &reference::product(&a, &expected), &Default::default(), device)?;
        assert!(if report.converged() { distance(&x, &expected) < 1e-2 } else { leak < 1e-10 }, "{leak:e}");
    }
    Ok(())
}

/// The pressure equation of two fluids. Cholesky loses a pivot for a bubble, beside that of the constant null vector.
fn bubbles_in_a_floating_domain_are_solved_in_single_precision(device: &Device) -> Result<()> {
    let is_in_bubble = |i: usize| {
        [12, 28]
            .iter()
            .any(|&centre| (i / 40).abs_diff(centre).pow(2) + (i % 40).abs_diff(centre).pow(2) < 40)
    };
    let edges = (0..1600).filter(|i| i % 40 < 39).map(|i| (i, i + 1)).chain((40..1600).map(|i| (i - 40, i)));
    let mobility = |i, j| if is_in_bubble(i) && is_in_bubble(j) { 1024.0 } else { 1.0 };
    let a = laplacian(1600, edges.map(|(i, j)| (i, j, mobility(i, j))), |_| 0.0);
    for seed in 1..=8 {
        let expected = Random(seed).vector(1600);
        let b = Vec::from_iter(reference::product(&a, &expected).iter().map(|&b| b as f32));
        let (report, x) = solve_with(&a.cast()?, &b, &Default::default(), device)?;
        report.check()?;
        assert!(spread(&Vec::from_iter(x.iter().zip(&expected).map(|(&x, y)| f64::from(x) - y))) < 1e-2);
    }
    Ok(())
}
