//! LDLᵀ factors, checked by multiplying them out, against dense eigenvalues, and by recomputed residuals.

use std::ops::ControlFlow;

use spargo::{
    Bsr, Complex32, Complex64, Coo, Dense, Device, Error, Layout, Method, Progress, Result, System, gallery,
    ldl::{Analysis, Factor, Inertia, Options, Ordering, Symmetry},
    with_threads,
};

use crate::{
    hermitian::{self, Number, Rows, tabulate},
    indefinite::{KINDS, Kind, compressed, dense, eigenvalues, inertia, matrix, mirror, rows_of},
    reference,
    support::*,
};

crate::tests! {
    EachDevice: factors_by_hand, real_matrices_match_their_eigenvalues, hermitian_matrices_match_their_eigenvalues,
        complex_symmetric_matrices_are_factored, units_change_nothing,
        every_storage_gives_the_same_answer, many_right_hand_sides_are_solved, a_refactor_keeps_a_good_plan,
        a_shift_and_signs_serve_an_optimiser, a_singular_system_is_solved_or_refused, a_solve_takes_ldl_by_itself,
        bad_input_is_named, the_bits_are_the_same_every_time, too_much_memory_is_refused;
    Host: a_factorization_can_be_cancelled;
}

pub fn factor<T: Number>(a: &Bsr<T>, device: &Device) -> Result<Factor<T>> {
    Factor::new(&a.to(device)?, &Options::default())
}

pub fn noise<T: Number>(n: usize, seed: u64) -> Vec<T> {
    hermitian::random(1, n, &mut Random(seed)).remove(0)
}

pub fn solve<T: Number>(factor: &mut Factor<T>, b: &[T]) -> Result<Vec<T>> {
    factor.solve(&upload(b, factor.device()))?.into_vec()
}

/// The backward error for a right-hand side that has a solution, in roundings.
pub fn roundings<T: Number>(a: &Bsr<T>, factor: &mut Factor<T>) -> Result<f64> {
    let b = reference::product(a, &noise(a.shape().0, 1));
    Ok(reference::backward_error(a, &b, &solve(factor, &b)?) / T::ROUNDING)
}

/// Checks that `L` and `D` have their shapes, and that their product is `A[p][:, p]` to the rounding of `|L| |D| |Lᴴ|`.
fn check_parts<T: Number>(a: &Rows<T>, symmetry: Symmetry, factor: &Factor<T>) -> Result<()> {
    let (parts, n) = (factor.parts()?, a.len());
    let (l, d, p) = (rows_of(&parts.lower)?, rows_of(&parts.diagonal)?, &parts.permutation);
    for (i, j, _) in parts.diagonal.entries()?.filter(|(i, j, _)| i > j) {
        assert!(i == j + 1 && l[i][j] == Complex64::ZERO && (j == 0 || d[j][j - 1] == Complex64::ZERO));
    }
    assert!(parts.lower.entries()?.all(|(i, j, _)| i >= j) && (0..n).all(|i| l[i][i] == Complex64::ONE));

    let near = |j: usize| j.saturating_sub(1)..n.min(j + 2);
    let ld = tabulate(n, n, |i, j| near(j).map(|k| l[i][k] * d[k][j]).sum::<Complex64>());
    let (mut error, mut size) = (0.0_f64, 0.0_f64);
    for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let terms = (0..=j).map(|k| ld[i][k] * mirror(l[j][k], symmetry));
        error = error.max((terms.clone().sum::<Complex64>() - a[p[i] as usize][p[j] as usize].wide()).norm());
        size = size.max(terms.map(|term| term.l1_norm()).sum());
    }
    // A pivot that is set to zero takes its column's rounding errors with it.
    let allowed = if factor.summary()?.perturbed_pivots > 0 { 1e6 } else { 100.0 };
    assert!(error <= allowed * T::ROUNDING * size, "{error:e} beside {size:e}");
    Ok(())
}

/// Every kind of matrix at sizes on both sides of a slab and of a tile. `SPARGO_TRIALS` asks for more rounds.
fn check_random<T: Number>(symmetry: Symmetry, device: &Device) -> Result<()> {
    let rounds = std::env::var("SPARGO_TRIALS")
        .map_or(1, |trials| trials.parse::<usize>().unwrap().div_ceil(6 * KINDS.len()));
    let (random, mut compared) = (&mut Random(T::ROUNDING.to_bits() + u64::from(T::IS_COMPLEX)), 0);
    for (kind, n) in
        (0..rounds).flat_map(|_| KINDS).flat_map(|kind| [4, 17, 33, 70, 100, 150].map(|n| (kind, n)))
    {
        let rows = matrix::<T>(kind, n, symmetry, random);
        let (a, spectrum) = (compressed(&rows)?, eigenvalues(&rows, symmetry));
        let mut factor = Factor::new(&*a.to(device)?, &Options::default().symmetry(symmetry))?;
        let (summary, Some(expected)) = (factor.summary()?.clone(), inertia::<T>(&spectrum)) else {
            continue;
        };
        let case = format!("{kind:?} of {n} in {}: {summary:?}", T::NAME);
        compared += 1;

        assert_eq!(summary.inertia, (symmetry == Symmetry::Hermitian).then_some(expected), "{case}");
        assert_eq!(summary.perturbed_pivots, expected.zero, "{case}");
        check_parts(&rows, symmetry, &factor)?;
        let (sign, logarithm) = factor.log_determinant()?;
        if expected.zero > 0 {
            assert_eq!((sign, logarithm), (T::default(), f64::NEG_INFINITY));
        } else {
            let of_spectrum: f64 = spectrum.iter().map(|it| it.abs().ln()).sum();
            assert!(
                (logarithm - of_spectrum).abs() < 1e7 * T::ROUNDING,
                "{logarithm} for {of_spectrum}: {case}"
            );
            assert!(
                symmetry == Symmetry::Symmetric || (sign.wide().re < 0.0) == (expected.negative % 2 == 1)
            );
        }
        let error = roundings(&a, &mut factor).unwrap_or_else(|error| panic!("{error}: {case}"));
        assert!(error <= if expected.zero > 0 { 40.0 } else { 10.0 }, "{error} roundings: {case}");
    }
    assert!(compared >= 24 * rounds, "{compared}");
    Ok(())
}

fn factors_by_hand(device: &Device) -> Result<()> {
    let mut swap = factor(&sparse(&[[0.0, 3.0], [3.0, 0.0]]), device)?;
    assert_eq!(swap.inertia()?, Inertia { positive: 1, negative: 1, zero: 0 });
    assert!(distance(&solve(&mut swap, &[3.0, 6.0])?, &[2.0, 1.0]) < 1e-15);
    let (sign, logarithm) = swap.log_determinant()?;
    assert!(sign == -1.0 && (logarithm - 9f64.ln()).abs() < 1e-15);
    assert!(distance(swap.parts()?.diagonal.to_dense()?.values().as_slice()?, &[0.0, 3.0, 3.0, 0.0]) < 1e-15);

    // The determinant is i² − 4.
    let [i, two] = [Complex64::I, 2.0.into()];
    let (phase, logarithm) = factor(&sparse(&[[i, two], [two, i]]), device)?.log_determinant()?;
    assert!((phase * logarithm.exp() + 5.0).norm() < 1e-14);

    let mut zero = factor(&sparse(&[[0.0; 3]; 3]), device)?;
    assert_eq!((zero.inertia()?.zero, solve(&mut zero, &[0.0; 3])?), (3, vec![0.0; 3]));
    let mut empty = factor(&sparse::<f64, 0>(&[]), device)?;
    assert_eq!(
        (empty.inertia()?, empty.log_determinant()?, solve(&mut empty, &[])?),
        (Inertia::default(), (1.0, 0.0), vec![])
    );
    Ok(())
}

fn real_matrices_match_their_eigenvalues(device: &Device) -> Result<()> {
    concurrently([check_random::<f64>, check_random::<f32>], |check| check(Symmetry::Hermitian, device))
}

fn hermitian_matrices_match_their_eigenvalues(device: &Device) -> Result<()> {
    concurrently([check_random::<Complex64>, check_random::<Complex32>], |check| {
        check(Symmetry::Hermitian, device)
    })
}

fn complex_symmetric_matrices_are_factored(device: &Device) -> Result<()> {
    concurrently([check_random::<Complex64>, check_random::<Complex32>], |check| {
        check(Symmetry::Symmetric, device)
    })
}

fn units_change_nothing(device: &Device) -> Result<()> {
    let random = &mut Random(3);
    for kind in KINDS {
        let rows = matrix::<f64>(kind, 120, Symmetry::Hermitian, random);
        let units = Vec::from_iter(rows.iter().map(|_| 10f64.powf(12.0 * random.signed())));
        let a = changed(&*compressed(&rows)?, |i, j, value| value * (units[i] * units[j]));
        let expected = inertia::<f64>(&eigenvalues(&rows, Symmetry::Hermitian));
        assert_eq!(factor(&a, device)?.summary()?.inertia, expected, "{kind:?}");
    }
    Ok(())
}

fn every_storage_gives_the_same_answer(device: &Device) -> Result<()> {
    for symmetry in [Symmetry::Hermitian, Symmetry::Symmetric] {
        let rows = matrix::<Complex64>(Kind::SaddlePoint, 60, symmetry, &mut Random(4));
        let (whole, b) = (compressed(&rows)?, noise::<Complex64>(60, 2));
        let part = |keep: fn(usize, usize) -> bool| {
            compressed(&tabulate(60, 60, |i, j| if keep(i, j) { rows[i][j] } else { Complex64::ZERO }))
        };
        let (lower, upper) = (part(|i, j| i >= j)?, part(|i, j| i <= j)?);
        let (by_rows, by_columns) =
            (Options::default().symmetry(symmetry), Options::default().layout(Layout::ColumnMajor));
        for (a, options) in [
            (whole.to_bsr(1)?, &Options::default()),
            (whole.to_bsr(3)?, &by_rows),
            (lower.to_bsr(1)?, &by_rows),
            (upper.to_bsr(1)?, &by_rows),
            (upper.to_bsr(4)?, &by_rows.clone().ordering(Ordering::Natural)),
            (compressed(&tabulate(60, 60, |i, j| rows[j][i]))?.into(), &by_columns),
            (dense(&rows)?.to_full_csr()?.into(), &Options::default()),
        ] {
            let mut factor = Factor::new(&a.to(device)?, options)?;
            assert!(reference::backward_error(&whole, &b, &solve(&mut factor, &b)?) < 2e-15);
        }
        match symmetry {
            Symmetry::Hermitian => {
                assert_fails(factor(&lower, device), "Hermitian or for a complex symmetric")
            }
            Symmetry::Symmetric => assert_fails(factor(&lower, device)?.inertia(), "no inertia"),
        }
    }
    Ok(())
}

fn many_right_hand_sides_are_solved(device: &Device) -> Result<()> {
    fn run<T: Number>(symmetry: Symmetry, device: &Device) -> Result<()> {
        let a = compressed(&matrix::<T>(Kind::SaddlePoint, 200, symmetry, &mut Random(5)))?;
        let mut factor = factor(&a, device)?;
        for width in [3, 11] {
            let b = noise::<T>(200 * width, 6);
            // One pass alone, so that refinement cannot hide a fault in it.
            let mut x = Dense::new((200, width), Layout::ColumnMajor, upload(&b, device))?;
            factor.precondition_in_place(&mut x)?;
            let refined = factor.solve_many(&Dense::new((200, width), Layout::ColumnMajor, &b[..])?)?;
            for (x, allowed) in [(x.values().to_vec()?, 1e-11), (refined.x.values().to_vec()?, 2e-15)] {
                assert!(
                    b.chunks(200)
                        .zip(x.chunks(200))
                        .all(|(b, x)| reference::backward_error(&a, b, x) < allowed)
                );
            }
        }
        Ok(())
    }
    run::<f64>(Symmetry::Hermitian, device)?;
    run::<Complex64>(Symmetry::Symmetric, device)
}

fn a_refactor_keeps_a_good_plan(device: &Device) -> Result<()> {
    let mesh = gallery::matrix::<f64>("plane-30")?;
    let with_diagonal = |diagonal: f64| changed(&mesh, |i, j, _| if i == j { diagonal } else { -1.0 });
    let analysis = Analysis::new(mesh.pattern(), &Options::default())?;
    let mut factor = analysis.factor(&with_diagonal(3.7).to(device)?)?;
    let mut plans_after = |a: Bsr<f64>| {
        factor.refactor(&a)?;
        assert!(roundings(&a, &mut factor)? <= 10.0);
        factor.summary().map(|summary| (summary.plans, summary.factor_nnz))
    };
    assert_eq!(plans_after(with_diagonal(3.1))?, (1, analysis.factor_nnz()));
    assert_eq!(plans_after(changed(&with_diagonal(3.1), |_, _, value| 1e30 * value))?.0, 1);

    // No diagonal entry is a pivot now.
    let replanned = plans_after(with_diagonal(1e-9))?;
    assert!(replanned.0 > 1);
    assert_eq!(plans_after(with_diagonal(1.1e-9))?, replanned);
    Ok(())
}

fn a_shift_and_signs_serve_an_optimiser(device: &Device) -> Result<()> {
    let rows = matrix::<f64>(Kind::RedundantConstraints, 90, Symmetry::Hermitian, &mut Random(7));
    let signs = Vec::from_iter((0..90).map(|i| if i < 60 { 1 } else { -1 }));
    let a = compressed(&rows)?.to(device)?;
    let mut factor = Factor::for_pattern(a.pattern(), &Options::default().signs(signs), device)?;
    assert_fails(factor.inertia(), "no values");

    // The first matrix is quasi-definite. The others belie the signs, and get their own inertia all the same.
    for (primal, dual) in [(10.0, -1e-6), (0.1, -1e-6), (0.0, 0.0)] {
        let shift = Vec::from_iter((0..90).map(|i| if i < 60 { primal } else { dual }));
        factor.refactor_shifted(&a, &shift)?;
        factor.refactor(&a)?;
        let shifted = tabulate(90, 90, |i, j| rows[i][j] + if i == j { shift[i] } else { 0.0 });
        assert_eq!(factor.summary()?.inertia, inertia::<f64>(&eigenvalues(&shifted, Symmetry::Hermitian)));
        assert!(primal < 10.0 || factor.inertia()? == Inertia { positive: 60, negative: 30, zero: 0 });
        assert!(roundings(&*compressed(&shifted)?, &mut factor)? <= 40.0);
    }
    Ok(())
}

fn a_singular_system_is_solved_or_refused(device: &Device) -> Result<()> {
    // The constraint x + y = c is listed twice.
    let a = sparse(&[[2.0, 0.0, 1.0, 1.0], [0.0, 1.0, 1.0, 1.0], [1.0, 1.0, 0.0, 0.0], [1.0, 1.0, 0.0, 0.0]]);
    let mut factor = factor(&a, device)?;
    assert_eq!(factor.inertia()?, Inertia { positive: 2, negative: 1, zero: 1 });
    assert!(distance(&solve(&mut factor, &[0.0, 0.0, 3.0, 3.0])?[..2], &[1.0, 2.0]) < 1e-15);
    let refused = solve(&mut factor, &[0.0, 0.0, 3.0, 4.0]);
    assert!(
        matches!(refused, Err(Error::NotConverged { is_singular: true, row: Some(2 | 3), .. })),
        "{refused:?}"
    );
    assert_fails(
        spargo::solve(&*a.to(device)?, &upload(&[0.0, 0.0, 3.0, 4.0], device)),
        "is lost in rounding",
    );
    Ok(())
}

fn a_solve_takes_ldl_by_itself(device: &Device) -> Result<()> {
    fn run<T: Number>(rows: &Rows<T>, words: &str, device: &Device) -> Result<()> {
        let (a, b) = (compressed(rows)?, noise::<T>(rows.len(), 8));
        for given in [spargo::Matrix::from(a.to(device)?), dense(rows)?.to(device)?.into()] {
            let mut system = System::new(given, &Default::default())?;
            let rhs = upload(&b, device).into();
            let solution = system.solve_many(&rhs, None)?;
            assert!(
                solution.report.method == Method::Ldl && solution.report.reason.contains(words),
                "{:?}",
                solution.report
            );
            assert!(reference::backward_error(&a, &b, &solution.x.values().to_vec()?) < 2e-15);
            let adjoint = compressed(&hermitian::adjoint(rows))?;
            assert!(
                reference::backward_error(&adjoint, &b, &system.solve_adjoint(&rhs)?.x.values().to_vec()?)
                    < 2e-15
            );
        }
        Ok(())
    }
    let random = &mut Random(9);
    run(
        &matrix::<f64>(Kind::SaddlePoint, 80, Symmetry::Hermitian, random),
        "diagonal is not positive",
        device,
    )?;
    run(&matrix::<Complex64>(Kind::Dense, 80, Symmetry::Symmetric, random), "complex symmetric", device)?;
    run(&matrix::<f64>(Kind::ShiftedMesh, 100, Symmetry::Hermitian, random), "Cholesky failed", device)?;

    // Cholesky's ordering is kept.
    let mesh = gallery::matrix::<f64>("plane-30")?;
    let system = System::new(
        changed(&mesh, |i, j, _| if i == j { 3.7 } else { -1.0 }).to(device)?,
        &Default::default(),
    )?;
    assert_eq!(
        system.ldl().unwrap().factor_nnz,
        spargo::cholesky::Analysis::new(mesh.pattern(), &Default::default())?.factor_nnz()
    );
    Ok(())
}

fn bad_input_is_named(device: &Device) -> Result<()> {
    let a = sparse(&[[0.0, 1.0], [1.0, 0.0]]);
    assert_fails(factor(&sparse(&[[0.0, 1.0]]), device), "square matrix, not 1 × 2");
    assert_fails(
        factor(&sparse(&[[0.0, 1.0], [2.0, 0.0]]), device),
        "not symmetric: its entry (0, 1) is 1.0",
    );
    assert_fails(
        factor(&sparse(&[[0.0, 1.0], [1.0, f64::NAN]]), device),
        "NaN or an infinity in row 1, column 1",
    );
    assert_fails(Factor::new(&a, &Options::default().signs(vec![1])), "there are 1 signs");
    assert_fails(Factor::new(&a, &Options::default().signs(vec![1, 0])), "sign 1 is neither");

    let mut factor = factor(&a, device)?;
    assert_fails(solve(&mut factor, &[1.0]), "has 1 entry, but needs 2");
    assert_fails(solve(&mut factor, &[1.0, f64::NAN]), "right-hand side holds a NaN");
    assert_fails(factor.refactor_shifted(&a, &[1.0; 3]), "the shift has 3 entries");
    assert_fails(
        factor.refactor_shifted(&a, &[1.0, f64::INFINITY]),
        "the shift holds a NaN or an infinity in row 1",
    );
    assert!(matches!(factor.refactor(&sparse(&[[1.0, 1.0], [1.0, 0.0]])), Err(Error::PatternChanged { .. })));
    assert_fails(solve(&mut factor, &[1.0, 1.0]), "no values");
    factor.refactor(&a)?;
    assert_eq!(factor.inertia()?.negative, 1);
    Ok(())
}

fn the_bits_are_the_same_every_time(device: &Device) -> Result<()> {
    // Whole numbers make pivots fail, so the plans are part of what must repeat.
    let a = changed(&gallery::matrix::<f64>("cube-16")?, |i, j, _| if i == j { 1.0 } else { -1.0 });
    let outcome = |threads| {
        with_threads(threads, || -> Result<_> {
            let mut factor = factor(&a, device)?;
            Ok((
                bits(&solve(&mut factor, &noise(4096, 10))?),
                factor.parts()?.permutation,
                factor.summary()?.plans,
            ))
        })?
    };
    let first = outcome(1)?;
    assert!(first.2 > 1 && outcome(2)? == first && outcome(7)? == first);
    Ok(())
}

fn too_much_memory_is_refused(device: &Device) -> Result<()> {
    let mut star = Coo::new((1 << 20, 1 << 20))?;
    (0..1 << 20).try_for_each(|i| star.push(i, 0, 1.0).and_then(|()| star.push(i, i, -2.0)))?;
    let refused =
        Factor::new(&*star.into_csr()?.to(device)?, &Options::default().ordering(Ordering::Natural));
    assert!(matches!(refused, Err(Error::OutOfMemory { needed, .. }) if needed >> 43 == 1));
    Ok(())
}

fn a_factorization_can_be_cancelled() -> Result<()> {
    let stop =
        Progress::new(
            |it| if it.task == "factor" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        );
    let outcome = Factor::new(&gallery::matrix::<f64>("cube-10")?, &Options::default().progress(stop));
    assert!(matches!(outcome, Err(Error::Cancelled)));
    Ok(())
}
