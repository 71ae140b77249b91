//! LU factors, checked by multiplying them out, against a plain elimination, and by known solutions.

use std::ops::ControlFlow;

use spargo::{
    Bsr, Complex32, Complex64, Coo, Dense, Device, Error, Layout, Matrix, Progress, Result,
    lu::{Factor, Operator, Options, Ordering},
    with_threads,
};

use crate::{
    hermitian::{self, Number, Rows, tabulate},
    indefinite::{compressed, dense, rows_of},
    ldl::noise,
    reference,
    support::*,
    unsymmetric::{self, KINDS, Kind, convection, matrix},
};

crate::tests! {
    EachDevice: factors_by_hand, real_matrices_match_a_plain_elimination, complex_matrices_match_a_plain_elimination,
        thin_fronts_and_blocks_are_factored, units_change_nothing, many_right_hand_sides_are_solved,
        a_refactor_keeps_a_good_plan, singletons_follow_the_values, a_singular_matrix_is_refused, bad_input_is_named,
        the_bits_are_the_same_every_time, too_much_memory_is_refused;
    Host: a_factorization_can_be_cancelled;
}

fn factor<T: Number>(a: &Bsr<T>, device: &Device) -> Result<Factor<T>> {
    Factor::new(a.to(device)?, &Options::default())
}

fn solve<T: Number>(factor: &mut Factor<T>, b: &[T], operator: Operator) -> Result<Vec<T>> {
    let solution = factor.solve_many(&upload(b, factor.device()).into(), operator)?;
    solution.report.check()?;
    solution.x.into_values().into_vec()
}

/// The largest backward error of a solve with `A`, `Aᵀ` and `Aᴴ`, in roundings.
pub fn roundings<T: Number>(a: &Bsr<T>, factor: &mut Factor<T>) -> Result<f64> {
    let mut largest: f64 = 0.0;
    for operator in [Operator::Plain, Operator::Transpose, Operator::Adjoint] {
        let mut entries = Coo::new(a.shape())?;
        a.entries()?.try_for_each(|(i, j, value)| match operator {
            Operator::Plain => entries.push(i, j, value),
            Operator::Transpose => entries.push(j, i, value),
            Operator::Adjoint => entries.push(j, i, spargo::Scalar::conj(value)),
        })?;
        let a = entries.into_csr()?;
        let b = reference::product(&a, &noise(a.shape().0, 1));
        largest = largest.max(reference::backward_error(&a, &b, &solve(factor, &b, operator)?));
    }
    Ok(largest / T::ROUNDING)
}

/// The largest entry of `A[p][:, q] − L U` over the largest of `A`, in roundings. It checks the shapes of `L` and `U`.
fn error_of_parts<T: Number>(a: &Rows<T>, factor: &Factor<T>) -> Result<f64> {
    let (parts, n) = (factor.parts()?, a.len());
    let (l, u) = (rows_of(&parts.lower)?, rows_of(&parts.upper)?);
    assert!(parts.lower.entries()?.all(|(i, j, _)| i >= j) && parts.upper.entries()?.all(|(i, j, _)| i <= j));
    assert!((0..n).all(|i| l[i][i] == Complex64::ONE));
    assert!(parts.row_scales.iter().chain(&parts.column_scales).all(|scale| scale.log2().fract() == 0.0));
    let errors = tabulate(n, n, |i, j| {
        let product: Complex64 = (0..=i.min(j)).map(|k| l[i][k] * u[k][j]).sum();
        (product - a[parts.rows[i] as usize][parts.columns[j] as usize].wide()).norm()
    });
    let largest = a.iter().flatten().map(|entry| entry.wide().norm()).fold(0.0, f64::max);
    Ok(errors.into_iter().flatten().fold(0.0, f64::max) / largest / T::ROUNDING)
}

fn factors_by_hand(device: &Device) -> Result<()> {
    let mut swap = factor(&sparse(&[[0.0, 1.0], [1.0, 0.0]]), device)?;
    assert_eq!(solve(&mut swap, &[1.0, 2.0], Operator::Plain)?, [2.0, 1.0]);
    assert_eq!((swap.log_determinant()?, swap.summary()?.singletons), ((-1.0, 0.0), 2));

    let mut full = factor(&sparse(&[[1.0, 2.0], [4.0, 4.0]]), device)?;
    assert_eq!(solve(&mut full, &[9.0, 10.0], Operator::Transpose)?, [1.0, 2.0]);
    let (sign, logarithm) = full.log_determinant()?;
    assert!(sign == -1.0 && (logarithm - 4f64.ln()).abs() < 1e-15 && full.condition_estimate()? == 12.0);

    let mut empty = factor::<f64>(&*Coo::new((0, 0))?.into_csr()?, device)?;
    assert!(solve(&mut empty, &[], Operator::Adjoint)?.is_empty() && empty.parts()?.rows.is_empty());
    assert_eq!(empty.log_determinant()?, (1.0, 0.0));
    Ok(())
}

/// Every kind of matrix at sizes on both sides of a slab and of a tile, sparse and dense. `SPARGO_TRIALS` asks for more rounds.
fn check_random<T: Number>(device: &Device) -> Result<()> {
    const SIZES: [usize; 6] = [4, 17, 33, 64, 100, 150];
    let rounds =
        std::env::var("SPARGO_TRIALS").map_or(1, |trials| trials.parse::<usize>().unwrap().div_ceil(36));
    let (random, mut compared, mut replanned) =
        (&mut Random(T::ROUNDING.to_bits() + u64::from(T::IS_COMPLEX)), 0, 0);
    for (kind, n) in (0..rounds).flat_map(|_| KINDS).flat_map(|kind| SIZES.map(|n| (kind, n))) {
        let rows = matrix::<T>(kind, n, random);
        let (a, expected) = (compressed(&rows)?, unsymmetric::reference(&rows));
        let uncertainty = expected.condition * T::ROUNDING;
        if !expected.logarithm.is_finite() || uncertainty > 1e-2 {
            continue;
        }
        for stored in [Matrix::from(a.to(device)?), dense(&rows)?.to(device)?.into()] {
            let case = format!("{kind:?} of {n}, {stored:?}");
            let mut factor = Factor::new(stored, &Options::default())?;
            assert!(roundings(&a, &mut factor)? <= 8.0, "{case}");
            let (phase, logarithm) = factor.log_determinant()?;
            let error = (phase.wide() - expected.phase).norm() + (logarithm - expected.logarithm).abs();
            assert!(error <= (1e3 * uncertainty).min(0.1), "{error:e} for {case}");
            let condition = factor.condition_estimate()? / expected.condition;
            assert!((0.2..1.1).contains(&condition), "{condition} for {case}");
            let error = error_of_parts(&rows, &factor)?;
            assert!(error <= T::ROUNDING.powf(-0.4) * 10.0, "{error:e} for {case}");
            (compared, replanned) = (compared + 1, replanned + usize::from(factor.summary()?.plans > 1));
        }
    }
    assert!(compared >= 60 * rounds && replanned >= 3 * rounds, "{compared} and {replanned}");
    Ok(())
}

fn real_matrices_match_a_plain_elimination(device: &Device) -> Result<()> {
    concurrently([check_random::<f64>, check_random::<f32>], |check| check(device))
}

fn complex_matrices_match_a_plain_elimination(device: &Device) -> Result<()> {
    concurrently([check_random::<Complex64>, check_random::<Complex32>], |check| check(device))
}

/// Refinement could hide a fault of a kernel, so this takes a single pass.
fn thin_fronts_and_blocks_are_factored(device: &Device) -> Result<()> {
    fn check<T: Number>(a: &Bsr<f64>, device: &Device) -> Result<()> {
        let turned =
            a.entries()?.map(|(i, j, value)| T::round(Complex64::new(value, f64::from(j > i) * value / 4.0)));
        let a = Bsr::new(a.pattern().clone(), Vec::from_iter(turned))?;
        let (mut factor, b) = (factor(&a, device)?, noise::<T>(a.shape().0, 2));
        let x = factor.precondition(&upload(&b, device).into(), false)?.into_values().into_vec()?;
        assert!(reference::backward_error(&a, &b, &x) <= 20.0 * T::ROUNDING && factor.summary()?.plans == 1);
        assert!(roundings(&a, &mut factor)? <= 8.0);
        Ok(())
    }
    for name in ["plane-130", "solid-6"] {
        let a = convection(name)?;
        concurrently([check::<f64>, check::<f32>, check::<Complex64>, check::<Complex32>], |check| {
            check(&a, device)
        })?;
    }
    Ok(())
}

fn units_change_nothing(device: &Device) -> Result<()> {
    let random = &mut Random(3);
    for kind in [Kind::Scattered, Kind::Bordered, Kind::Dense] {
        let (plain, x) = (matrix::<f64>(kind, 90, random), noise::<f64>(90, 4));
        let units = tabulate(2, 90, |_, _| 2f64.powi(random.below(200) as i32 - 100));
        let rows = tabulate(90, 90, |i, j| plain[i][j] * units[0][i] * units[1][j]);
        let b = Vec::from_iter(
            reference::product(&*compressed(&plain)?, &x).iter().zip(&units[0]).map(|(b, r)| b * r),
        );
        for stored in [Matrix::from(compressed(&rows)?.to(device)?), dense(&rows)?.to(device)?.into()] {
            let found = solve(&mut Factor::new(stored, &Options::default())?, &b, Operator::Plain)?;
            let error = distance(&Vec::from_iter(found.iter().zip(&units[1]).map(|(x, c)| x * c)), &x);
            assert!(error < 1e-10, "{error:e} for {kind:?}");
        }
    }
    Ok(())
}

fn many_right_hand_sides_are_solved(device: &Device) -> Result<()> {
    let rows = matrix::<f64>(Kind::Bordered, 200, &mut Random(5));
    let transposed = tabulate(200, 200, |i, j| rows[j][i]);
    let mut factor = factor(&*compressed(&rows)?, device)?;
    for (width, a, operator) in
        [(3, &rows, Operator::Plain), (37, &rows, Operator::Plain), (9, &transposed, Operator::Transpose)]
    {
        let (a, x) = (compressed(a)?, hermitian::random::<f64>(width, 200, &mut Random(6)));
        let b = Vec::from_iter(x.iter().flat_map(|x| reference::product(&a, x)));
        let solution = factor.solve_many(&Dense::new((200, width), Layout::ColumnMajor, b)?, operator)?;
        assert!(distance(solution.x.values().as_slice()?, &x.concat()) < 1e-10);
    }
    Ok(())
}

fn a_refactor_keeps_a_good_plan(device: &Device) -> Result<()> {
    let first = compressed(&matrix::<f64>(Kind::Scattered, 300, &mut Random(7)))?;
    let mut factor = factor(&first, device)?;
    let plans = factor.summary()?.plans;
    let near = changed(&first, |i, j, value| value * (1.0 + 0.01 * ((i + 2 * j) % 7) as f64) * 1e5);
    factor.refactor(near.to(device)?)?;
    assert!(roundings(&near, &mut factor)? <= 8.0 && factor.summary()?.plans == plans);

    // The entries that were matched nearly vanish.
    let far = changed(&first, |i, _, value| if value == 2.0 && i % 3 == 0 { 1e-13 } else { value });
    factor.refactor(far.to(device)?)?;
    assert!(roundings(&far, &mut factor)? <= 8.0 && factor.summary()?.plans > plans);
    Ok(())
}

fn singletons_follow_the_values(device: &Device) -> Result<()> {
    let whole = convection("plane-12")?;
    let lower = changed(&whole, |i, j, value| if j > i { 0.0 } else { value });
    let upper = changed(&whole, |i, j, value| if j < i { 0.0 } else { value });
    let mut factor = factor(&lower, device)?;
    for (a, singletons) in [(&lower, 144), (&upper, 144), (&whole, 0)] {
        factor.refactor(a.to(device)?)?;
        assert!(roundings(a, &mut factor)? <= 8.0 && factor.summary()?.singletons == singletons);
    }
    Ok(())
}

fn a_singular_matrix_is_refused(device: &Device) -> Result<()> {
    let crowded = sparse(&[[1.0, 2.0, 3.0], [0.0, 0.0, 4.0], [0.0, 0.0, 5.0]]);
    let refused = factor(&crowded, device);
    assert!(
        matches!(refused, Err(Error::StructurallySingular { row: 1 | 2, column: 0 | 1, .. })),
        "{refused:?}"
    );

    let dependent = sparse(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    assert!(matches!(factor(&dependent, device), Err(Error::Singular { .. })));
    assert_fails(
        Factor::new(dependent.to_dense()?.to(device)?, &Options::default()),
        "singular to working precision",
    );

    let chain = unsymmetric::generator("plane-30", 1, 0.9)?;
    let regular = changed(&chain, |i, j, value| value - f64::from(i == j));
    let mut factor = factor(&regular, device)?;
    assert_fails(factor.refactor(chain.to(device)?), "singular to working precision");
    assert_fails(factor.log_determinant(), "singular");
    factor.refactor(regular.to(device)?)?;
    assert!(roundings(&regular, &mut factor)? <= 8.0);
    Ok(())
}

fn bad_input_is_named(device: &Device) -> Result<()> {
    assert_fails(factor(&sparse(&[[1.0, 2.0]]), device), "lstsq");
    assert_fails(factor(&sparse(&[[1.0, 2.0], [f64::NAN, 1.0]]), device), "row 1, column 0");
    let a = sparse(&[[1.0, 2.0, 0.0], [3.0, 1.0, 0.0], [1.0, 0.0, 1.0]]);
    let given = |order: &[u32]| {
        Factor::new(a.to(device)?, &Options::default().ordering(Ordering::Given(order.into())))
    };
    assert_fails(given(&[0, 1, 1]), "both 1");
    let mut factor = given(&[1, 2, 0])?;
    assert_fails(solve(&mut factor, &[1.0], Operator::Adjoint), "1 entry, but needs 3");
    assert_fails(solve(&mut factor, &[1.0, f64::INFINITY, 0.0], Operator::Plain), "row 1");
    assert!(matches!(factor.refactor(sparse(&[[1.0; 3]; 3])), Err(Error::PatternChanged { .. })));
    assert_fails(factor.parts(), "no values");
    Ok(())
}

fn the_bits_are_the_same_every_time(device: &Device) -> Result<()> {
    let rows = matrix::<f64>(Kind::LowRankCorner, 400, &mut Random(8));
    for a in [Matrix::from(convection("cube-16")?), compressed(&rows)?.into(), dense(&rows)?.into()] {
        let run = || {
            let mut factor = Factor::new(a.to(device)?, &Options::default())?;
            solve(&mut factor, &noise(a.shape().0, 9), Operator::Plain).map(|x| bits(&x))
        };
        let first = with_threads(1, run)??;
        assert!(with_threads(3, run)?? == first && with_threads(8, run)?? == first);
    }
    Ok(())
}

fn too_much_memory_is_refused(device: &Device) -> Result<()> {
    let mut star = Coo::new((1 << 20, 1 << 20))?;
    for i in 0..1 << 20 {
        [(i, 0, 1.0), (0, i, 0.5), (i, i, -2.0)]
            .into_iter()
            .try_for_each(|(i, j, value)| star.push(i, j, value))?;
    }
    let refused = Factor::new(star.into_csr()?.to(device)?, &Options::default().ordering(Ordering::Natural));
    assert!(matches!(refused, Err(Error::OutOfMemory { needed, .. }) if needed >> 44 == 1));
    Ok(())
}

fn a_factorization_can_be_cancelled() -> Result<()> {
    let stop =
        Progress::new(
            |it| if it.task == "factor" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        );
    let a = convection("cube-8")?;
    for stored in [Matrix::from(a.to_dense()?), a.into()] {
        assert!(matches!(
            Factor::new(stored, &Options::default().progress(stop.clone())),
            Err(Error::Cancelled)
        ));
    }
    Ok(())
}
