//! A region behind a barrier looks singular, but its level is not free. A domain that floats does have a free level.

use spargo::{Batch, Bsr, Coo, Device, Layout, Matrix, Options, Result, System, ldl};

use crate::{hermitian::Number, reference, spread::Cuts, support::*};

crate::tests! {
    EachDevice: the_level_behind_a_barrier_is_right_or_refused, floating_domains_are_still_solved,
        multigrid_finds_a_barrier_in_a_floating_domain, rows_of_the_identity_hide_no_barrier,
        bubbles_in_a_floating_domain_are_solved_in_single_precision, a_body_on_a_soft_bed_is_right_or_refused,
        a_body_that_moves_freely_is_still_solved, a_batch_hides_no_barrier, ranks_hide_no_barrier,
        a_floating_domain_is_refined_beside_a_barrier, an_empty_row_hides_no_barrier;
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

/// An elastic strip of square elements, whose `stiffness` depends on their position. It is clamped at one end.
///
/// It comes with a solution of small integers that vanishes on every element of another stiffness than 1, so their product is exact.
fn strip(length: usize, stiffness: impl Fn(usize, usize) -> f64) -> (Bsr<'static, f64>, Vec<f64>) {
    const WIDTH: usize = 6;
    const CORNERS: [[i32; 2]; 4] = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
    let (n, mut random) = (2 * length * (WIDTH + 1), Random(3));
    let mut x = Vec::from_iter((0..n).map(|_| (1 + random.below(8)) as f64));
    let mut coo = Coo::new((n, n)).unwrap();
    for (along, across) in (0..length).flat_map(|along| (0..WIDTH).map(move |across| (along, across))) {
        // The nodes at the clamped end have no unknowns.
        let unknowns = CORNERS.iter().filter(|corner| along > 0 || corner[0] > 0).flat_map(|&corner| {
            let node =
                (along + usize::from(corner[0] > 0) - 1) * (WIDTH + 1) + across + usize::from(corner[1] > 0);
            [0, 1].map(|axis| (2 * node + axis, corner, axis))
        });
        let stiffness = stiffness(along, across);
        for (i, p, axis) in unknowns.clone() {
            for (j, q, other) in unknowns.clone().filter(|_| stiffness > 0.0) {
                // 24 times the bilinear element's matrix, for a Poisson's ratio of 0.
                let gradients = |k: usize| 2 * p[k] * q[k] * (3 + p[1 - k] * q[1 - k]);
                let entry = if axis == other {
                    gradients(axis) + gradients(1 - axis) / 2
                } else {
                    3 * p[other] * q[axis]
                };
                coo.push(i, j, stiffness * f64::from(entry)).unwrap();
            }
            x[i] *= f64::from(stiffness == 1.0);
        }
    }
    (coo.into_csr().unwrap().into(), x)
}

/// The stiffness across a bed, as a power of its least one: thin, thick, and graded in two ways.
const BEDS: [&[f64]; 4] = [&[1.0], &[1.0; 4], &[0.5, 1.0, 0.5], &[0.25, 0.5, 0.75, 1.0, 0.75, 0.5, 0.25]];

fn strip_on_bed(bed: &[f64], softness: f64) -> (Bsr<'static, f64>, Vec<f64>) {
    let power_of_two = |power: f64| (power * softness.log2()).round().exp2();
    strip(16, |along, _| bed.get(along.wrapping_sub(3)).map_or(1.0, |&power| power_of_two(power)))
}

fn a_body_on_a_soft_bed_is_right_or_refused(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for (bed, roundings) in
            BEDS.into_iter().flat_map(|bed| [1e-12, 1e-8, 1e-4, 1.0, 100.0, 1e6].map(|it| (bed, it)))
        {
            let (a, expected) = strip_on_bed(bed, roundings * T::ROUNDING);
            let b = Vec::from_iter(reference::product(&a, &expected).iter().map(|&b| T::round(b.into())));
            let by_factor = ldl::Factor::new(&a.cast::<T>()?.to(device)?, &Default::default())?
                .solve(&upload(&b, device));
            let by_factor = by_factor.and_then(|x| x.to_vec()).ok();
            let of_factor =
                by_factor.map(|x| x.iter().zip(&expected).map(|(x, y)| x.wide().re - y).collect());
            for (method, errors) in
                errors::<T>((a, expected), device)?.into_iter().chain([of_factor]).enumerate()
            {
                let is_right = errors.map(|errors| errors.iter().all(|error| error.abs() < 0.1));
                let name = format!("{} case {method}, {} layers of {roundings} ε", T::NAME, bed.len());
                assert!(is_right.unwrap_or(roundings < 1e6), "{name}: {is_right:?}");
            }
        }
        Ok(())
    }
    check::<f64>(device).and(check::<f32>(device))
}

/// Two more unknowns share one equation, so the matrix is unsymmetric and structurally singular.
fn an_empty_row_hides_no_barrier(device: &Device) -> Result<()> {
    for softness in [1e-21, 1e-9] {
        let (body, expected) = strip_on_bed(BEDS[0], softness);
        let n = expected.len();
        let mut coo = Coo::new((n + 2, n + 2))?;
        for (i, j, value) in body.entries()?.chain([(n, n, 1.0), (n, n + 1, 2.0)]) {
            coo.push(i, j, value)?;
        }
        let b = [reference::product(&body, &expected), vec![3.0, 0.0]].concat();
        let (report, x) = solve_with(&coo.into_csr()?.into(), &b, &Default::default(), device)?;
        let is_right = distance(&x[..n], &expected) < 1e-2;
        assert!(if report.converged() { is_right } else { softness < 1e-9 }, "{softness:e}");
    }
    Ok(())
}

/// Its null vectors vanish on a part of the strip, as those of a bed do.
fn a_body_that_moves_freely_is_still_solved(device: &Device) -> Result<()> {
    let is_cut = |along: usize, _| along == 4;
    let is_hinged = |along: usize, across: usize| (along == 4 && across > 0) || (along == 5 && across != 1);
    for is_void in [&is_cut as &dyn Fn(usize, usize) -> bool, &is_hinged] {
        let softness = |along: usize| if along == 8 { 0.5f64.powi(20) } else { 1.0 };
        let (a, x) = strip(12, |along, across| if is_void(along, across) { 0.0 } else { softness(along) });
        for errors in errors::<f64>((a.view(), x), device)? {
            let forces = reference::product(&a, &errors.expect("the system has a solution"));
            assert!(forces.iter().all(|force| force.abs() < 1e-9));
        }
    }
    Ok(())
}

fn a_batch_hides_no_barrier(device: &Device) -> Result<()> {
    let diffusion = [1e-20, 0.0].map(|leak| compartments(1, leak, true));
    for systems in [diffusion, [1e-20, 0.0].map(|softness| strip_on_bed(BEDS[0], softness))] {
        let (n, mut values, mut b) = (systems[0].1.len(), Vec::new(), Vec::new());
        for (a, expected) in &systems {
            values.extend(a.to_dense()?.into_values().into_vec()?);
            b.extend(reference::product(a, expected));
        }
        let a = Batch::new(2, (n, n), Layout::RowMajor, upload(&values, device))?;
        let b = Batch::new(2, (n, 1), Layout::RowMajor, upload(&b, device))?;
        let report = System::new(a, &Options::default())?.solve_many(&b, None)?.report;
        assert_eq!(Vec::from_iter(report.failures.iter().map(|&(matrix, _)| matrix)), [0]);
    }
    Ok(())
}

/// Without the barrier, the part behind it floats, and is solved.
fn ranks_hide_no_barrier(device: &Device) -> Result<()> {
    for leak in [1e-16, 1e-24, 0.0] {
        for (a, expected) in [compartments(1, leak, true), strip_on_bed(BEDS[0], leak)] {
            let b = reference::product(&a, &expected);
            let (report, x) = Cuts::of(&a, &[2, 0, 1, 1, 1]).solve(&a, &b, |_| Options::default(), device)?;
            let is_right = leak == 0.0 || distance(&x, &expected) < 1e-2;
            assert!(if report.converged() { is_right } else { leak > 0.0 }, "{} rows, {leak:e}", b.len());
        }
    }
    Ok(())
}

/// One pivot is lost, and rightly so. But the next eigenvalue is so small that one solve leaves few digits.
fn a_floating_domain_is_refined_beside_a_barrier(device: &Device) -> Result<()> {
    for halvings in [36, 40, 42] {
        for errors in errors::<f64>(compartments(1, 0.5f64.powi(halvings), false), device)? {
            let spread = spread(&errors.expect("the system has a solution"));
            assert!(spread < 1e-7, "{halvings}: {spread:e}");
        }
    }
    Ok(())
}
