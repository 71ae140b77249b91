//! Schur complements, against the dense formula and against known solutions.

use faer::{Mat, linalg::solvers::Solve};
use spargo::{
    Bsr, Complex32, Complex64, Dense, Device, Error, Layout, Method, Result, gallery,
    ldl::Symmetry,
    schur::{Complement, Options, Ordering},
};

use crate::{
    analysis::{edges_of, shuffled},
    cholesky::{filtered, for_each_type, matrix, noise},
    hermitian::{self, Number},
    indefinite::{self, Kind},
    reference,
    selected::dense_of,
    support::*,
};

crate::tests! {
    EachDevice: a_complement_by_hand, definite_matrices_match_the_formula, indefinite_matrices_match_the_formula,
        unsymmetric_matrices_match_the_formula, large_systems_are_solved_through_it, only_the_interior_must_be_regular,
        a_refactor_may_change_the_method, bad_input_is_named, a_small_border_by_each_method;
    Host: a_front_has_only_its_own_rows_of_the_border;
}

fn complement<T: Number>(a: &Bsr<T>, keep: &[u32], method: Method, device: &Device) -> Result<Complement<T>> {
    Complement::new(&a.to(device)?, keep, &Options::default().method(method))
}

fn wide<T: Number>(dense: &Dense<T>) -> Result<Mat<Complex64>> {
    let on_host = dense.to(&Device::cpu())?;
    Ok(Mat::from_fn(dense.shape().0, dense.shape().1, |i, j| on_host.get(i, j).unwrap().wide()))
}

/// Compares `S`, a condensed right-hand side and an expanded solution with their formulas, unless the interior is nearly singular.
fn check<T: Number>(
    a: &Bsr<T>,
    keep: &[u32],
    method: Method,
    device: &Device,
) -> Result<Option<Complement<T>>> {
    let (whole, n) = (dense_of(a)?, a.shape().0);
    let (border, interior) = (
        Vec::from_iter(keep.iter().map(|&i| i as usize)),
        Vec::from_iter((0..n).filter(|&i| !keep.contains(&(i as u32)))),
    );
    let part = |of: &Mat<Complex64>, rows: &[usize], columns: &[usize]| {
        Mat::from_fn(rows.len(), columns.len(), |i, j| of[(rows[i], columns[j])])
    };
    let (a11, a12, a21) = (
        part(&whole, &interior, &interior),
        part(&whole, &interior, &border),
        part(&whole, &border, &interior),
    );
    let singular_values = a11.singular_values().unwrap();
    let condition =
        singular_values.first().zip(singular_values.last()).map_or(1.0, |(most, least)| most / least);
    if condition.is_nan() || condition * T::ROUNDING > 1e-4 {
        return Ok(None);
    }
    let (factor, mut complement) = (a11.partial_piv_lu(), complement(a, keep, method, device)?);
    let assert_near = |found: &Dense<T>, expected: Mat<Complex64>| {
        let error = (wide(found)? - &expected).norm_l2() / expected.norm_l2().max(1.0);
        assert!(
            error < 50.0 * condition * T::ROUNDING,
            "{error:e} at {condition:e}: {} of {n} by {method} in {}",
            keep.len(),
            T::NAME
        );
        Ok::<(), Error>(())
    };
    assert_near(complement.matrix()?, part(&whole, &border, &border) - &a21 * factor.solve(&a12))?;

    let random = &mut Random(n as u64);
    let mut columns =
        |rows| Dense::new((rows, 2), Layout::RowMajor, hermitian::random::<T>(rows, 2, random).concat());
    let (b, kept) = (columns(n)?, columns(keep.len())?);
    let (b1, b2) = (part(&wide(&b)?, &interior, &[0, 1]), part(&wide(&b)?, &border, &[0, 1]));
    assert_near(&complement.condense(&b)?, b2 - &a21 * factor.solve(&b1))?;
    let (x1, x2, mut x) = (factor.solve(b1 - a12 * wide(&kept)?), wide(&kept)?, Mat::zeros(n, 2));
    for (rows, part) in [(&interior, &x1), (&border, &x2)] {
        rows.iter().enumerate().for_each(|(k, &row)| x.row_mut(row).copy_from(part.row(k)));
    }
    assert_near(&complement.expand(&kept.to(device)?, Some(&b))?, x)?;
    Ok(Some(complement))
}

/// None, one, all, or a random share of the unknowns, in a random order.
fn some_of(n: usize, trial: usize, random: &mut Random) -> Vec<u32> {
    let size = [n / 3, 0, n / 2, 1, n, random.below(n + 1)][trial % 6].min(n);
    shuffled(n, random)[..size].to_vec()
}

fn a_complement_by_hand(device: &Device) -> Result<()> {
    let a = sparse(&[[4.0, 2.0, 0.0], [2.0, 5.0, 4.0], [0.0, 4.0, 1.0]]);
    for method in [Method::Auto, Method::Cholesky, Method::Ldl, Method::Lu] {
        let mut complement = complement(&a, &[2, 0], method, device)?;
        assert!(distance(&complement.matrix()?.values().to_vec()?, &[-2.2, -1.6, -1.6, 3.2]) < 1e-15);
        let b = Dense::from(upload(&[8.0, 24.0, 11.0], device));
        assert!(distance(&complement.condense(&b)?.values().to_vec()?, &[-8.2, -1.6]) < 1e-15);
        let x = complement.expand(&upload(&[3.0, 1.0], device).into(), Some(&b))?;
        assert!(distance(&x.values().to_vec()?, &[1.0, 2.0, 3.0]) < 1e-15);
        assert_eq!(complement.method()?, if method == Method::Auto { Method::Cholesky } else { method });
    }
    Ok(())
}

fn definite_matrices_match_the_formula(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        for trial in 0..12 {
            let random = &mut Random(trial as u64);
            let n = 1 + random.below(220);
            let edges =
                Vec::from_iter(random.places(n, 1 + n / (1 + trial)).into_iter().step_by(1 + trial % 5));
            let (a, keep) = (matrix::<T>(n, &edges, random)?, some_of(n, trial, random));
            for method in [Method::Auto, Method::Ldl, Method::Lu] {
                let Some(complement) = check(&a, &keep, method, device)? else { continue };
                assert_eq!(
                    complement.is_by_solves(),
                    keep.len() <= if method == Method::Auto { 0 } else { 32 }
                );
                let s = wide(complement.matrix()?)?;
                assert!(method == Method::Lu || s == s.adjoint().to_owned());
            }
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn indefinite_matrices_match_the_formula(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let (random, mut by_fronts) = (&mut Random(4), 0);
        let symmetries = [Symmetry::Hermitian, Symmetry::Symmetric];
        for (trial, kind) in (0..6).flat_map(|trial| {
            [Kind::Dense, Kind::Hollow, Kind::SaddlePoint, Kind::ShiftedMesh].map(|it| (trial, it))
        }) {
            let rows = indefinite::matrix::<T>(kind, 90 + 20 * trial, symmetries[trial % 2], random);
            // An even interior, whose hollow part can then be regular.
            let keep = shuffled(rows.len(), random)[..34 + rows.len() % 2].to_vec();
            if let Some(complement) = check(&*indefinite::compressed(&rows)?, &keep, Method::Auto, device)? {
                assert_eq!(complement.method()?, Method::Ldl);
                by_fronts += usize::from(!complement.is_by_solves());
            }
        }
        assert!(by_fronts >= 3, "{by_fronts} in {}", T::NAME);
        Ok(())
    }
    for_each_type!(run, device)
}

fn unsymmetric_matrices_match_the_formula(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let mut by_fronts = 0;
        for trial in 0..12 {
            // Each block on the diagonal needs pivoting, and is kept or eliminated whole. Some rows are singletons.
            let random = &mut Random(trial as u64);
            let (blocks, side) = (20 + random.below(60), 1 + trial % 3);
            let places = random.places(blocks, blocks);
            let real = random.matrix(blocks, side, places);
            let turn =
                |i: usize, j: usize| Complex64::cis(if T::IS_COMPLEX { (i + 2 * j) as f64 } else { 0.0 });
            let a = filtered(&real.cast::<T>()?, |i, j, value| Some(T::round(value.wide() * turn(i, j))))?
                .to_bsr(side)?;
            let keep = Vec::from_iter(
                some_of(blocks, trial, random)
                    .into_iter()
                    .flat_map(|k| (0..side as u32).map(move |r| k * side as u32 + r)),
            );
            let complement = check(&a, &keep, Method::Auto, device)?.expect("the diagonal blocks dominate");
            assert_eq!(complement.method()?, Method::Lu);
            by_fronts += usize::from(!complement.is_by_solves());
        }
        assert!(by_fronts >= 4, "{by_fronts} in {}", T::NAME);
        Ok(())
    }
    for_each_type!(run, device)
}

/// For `b = A x`, the kept part of `x` solves the condensed system, and expands to the whole.
pub fn check_solution<T: Number>(
    a: &Bsr<T>,
    complement: &mut Complement<T>,
    keep: &[u32],
    tolerance: f64,
) -> Result<()> {
    let x = noise::<T>(a.shape().0, 3);
    let b = Dense::from(spargo::Vector::from(reference::product(a, &x)));
    let kept = Dense::from(spargo::Vector::from(Vec::from_iter(keep.iter().map(|&row| x[row as usize]))));
    let (s, condensed) = (wide(complement.matrix()?)?, wide(&complement.condense(&b)?)?);
    let residual = (&s * wide(&kept)? - &condensed).norm_l2() / condensed.norm_l2();
    let expected = wide(&spargo::Vector::from(x).into())?;
    let error = (wide(&complement.expand(&kept, Some(&b))?)? - &expected).norm_l2() / expected.norm_l2();
    assert!(residual < tolerance && error < tolerance, "{residual:e} and {error:e} for {:?}", a.pattern());
    Ok(())
}

fn large_systems_are_solved_through_it(device: &Device) -> Result<()> {
    fn run<T: Number>(a: &Bsr<T>, keep: Vec<u32>, method: Method, device: &Device) -> Result<()> {
        let mut complement = complement(a, &keep, Method::Auto, device)?;
        assert!(complement.method()? == method && !complement.is_by_solves(), "{:?}", a.pattern());
        check_solution(a, &mut complement, &keep, 1e-9)
    }
    run::<f64>(&gallery::matrix("cube-20")?, (0..400).collect(), Method::Cholesky, device)?;
    run::<f64>(
        &gallery::matrix("plane-130")?,
        (0..16_900).step_by(57).rev().collect(),
        Method::Cholesky,
        device,
    )?;
    run::<f64>(&gallery::matrix("solid-8")?, (100..400).collect(), Method::Cholesky, device)?;
    run::<f64>(&gallery::matrix("convection-3d-18")?, (0..324).collect(), Method::Lu, device)?;
    run::<f64>(&gallery::matrix("convection-2d-130")?, (0..130).collect(), Method::Lu, device)?;
    run::<Complex64>(&gallery::matrix("helmholtz-2d-130")?, (0..130).collect(), Method::Ldl, device)?;

    // The border has thousands of children, whose updates go through accumulators.
    let edges = Vec::from_iter((0..3000).flat_map(|i| (3000..3100).map(move |j| (i, j))));
    run::<f64>(&*matrix(3100, &edges, &mut Random(1))?, (3000..3100).collect(), Method::Cholesky, device)
}

/// If each front that touches the border had all of its rows, this would be over ten times the flops.
fn a_front_has_only_its_own_rows_of_the_border() -> Result<()> {
    let (a, flops) =
        (gallery::matrix::<f64>("plane-100")?, std::sync::Arc::new(std::sync::Mutex::new(String::new())));
    let seen = flops.clone();
    let progress = spargo::Progress::new(move |update| {
        *seen.lock().unwrap() = update.detail.to_string();
        std::ops::ControlFlow::Continue(())
    });
    Complement::new(&a, &Vec::from_iter((0..10_000).step_by(37)), &Options::default().progress(progress))?;
    let flops: f64 = flops.lock().unwrap().trim_end_matches(" flops").parse().unwrap();
    assert!(flops < 5e7, "{flops:e}");
    Ok(())
}

fn only_the_interior_must_be_regular(device: &Device) -> Result<()> {
    // A free bar between its two ends is one spring.
    let bar = sparse(&[[1.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 1.0]]);
    let saddle = sparse(&[[2.0, 0.0, 1.0], [0.0, 2.0, 1.0], [1.0, 1.0, 0.0]]);
    for method in [Method::Auto, Method::Cholesky, Method::Ldl, Method::Lu] {
        let spring = complement(&bar, &[0, 2], method, device)?;
        assert!(distance(&spring.matrix()?.values().to_vec()?, &[0.5, -0.5, -0.5, 0.5]) < 1e-15);
        assert!(
            distance(&complement(&saddle, &[2], method, device)?.matrix()?.values().to_vec()?, &[-1.0])
                < 1e-15
        );
        let failure = complement(&saddle, &[0, 1], method, device).map(drop).unwrap_err();
        assert!(
            matches!(
                failure,
                Error::SingularInterior { row: 2, .. } | Error::NotPositiveDefinite { row: 2, .. }
            ),
            "{failure}"
        );
    }
    assert_eq!(complement(&saddle, &[2], Method::Auto, device)?.method()?, Method::Cholesky);

    // The interior has a floating part, which rounding leaves with positive pivots.
    let (n, edges) = edges_of("plane-9")?;
    let mut coo = spargo::Coo::new((n + 1, n + 1))?;
    for (i, j) in edges.into_iter().filter(|(i, j)| i < j) {
        let weight = 0.1 * (1 + (i + j) % 7) as f64;
        [(i, i, weight), (j, j, weight), (i, j, -weight), (j, i, -weight)]
            .into_iter()
            .try_for_each(|(i, j, value)| coo.push(i, j, value))?;
    }
    coo.push(n, n, 1.0)?;
    let floating = coo.into_csr()?;
    for method in [Method::Auto, Method::Ldl, Method::Lu] {
        assert_fails(complement(&floating, &[n as u32], method, device), "there is no Schur complement");
    }
    assert!(matches!(
        complement(&floating, &[n as u32], Method::Cholesky, device),
        Err(Error::NotPositiveDefinite { .. })
    ));
    Ok(())
}

fn a_refactor_may_change_the_method(device: &Device) -> Result<()> {
    let (a, keep) = (gallery::matrix::<f64>("plane-12")?, Vec::from_iter(0..36));
    let mut complement = complement(&a, &keep, Method::Auto, device)?;
    let on_diagonal = |i: usize, j: usize| f64::from(i == j);
    for (next, method) in [
        (changed(&a, |i, j, value| value + on_diagonal(i, j)), Method::Cholesky),
        (changed(&a, |i, j, value| value - 1.3 * on_diagonal(i, j)), Method::Ldl),
        (changed(&a, |i, j, value| if i < j { value / 2.0 } else { value }), Method::Lu),
        (filtered(&a, |i, j, value| (i <= j).then_some(value))?.into(), Method::Lu),
        (changed(&a, |_, _, value| 2.0 * value), Method::Cholesky),
    ] {
        complement.refactor(&next)?;
        assert_eq!(complement.method()?, method);
        check_solution(&next, &mut complement, &keep, 1e-11)?;
    }
    assert_fails(complement.refactor(&changed(&a, |_, _, _| 0.0)), "there is no Schur complement");
    assert_fails(complement.matrix(), "no values");
    complement.refactor(&a)?;
    check_solution(&a, &mut complement, &keep, 1e-11)
}

fn bad_input_is_named(device: &Device) -> Result<()> {
    let (a, new) = (gallery::matrix::<f64>("plane-3")?, |a: &Bsr<f64>, keep: &[u32], method| {
        complement(a, keep, method, device)
    });
    assert_fails(
        new(&a, &[1, 9], Method::Auto),
        "entry 1 of the unknowns to keep is 9, but the rows run from 0 to 8",
    );
    assert_fails(new(&a, &[4, 1, 4], Method::Auto), "entries 0 and 2 of the unknowns to keep are both 4");
    assert_fails(new(&sparse(&[[1.0, 2.0]]), &[0], Method::Auto), "needs a square matrix");
    assert_fails(new(&a, &[0], Method::Iterative), "needs a factorization");
    assert_fails(
        new(&changed(&a, |i, j, value| if (i, j) == (1, 0) { f64::NAN } else { value }), &[0], Method::Auto),
        "row 1, column 0",
    );
    // The asymmetry is in the border's row.
    let uneven = changed(&a, |i, j, value| if (i, j) == (0, 1) { 7.0 } else { value });
    let nearly = changed(&a, |i, j, value| if (i, j) == (0, 1) { value + 1e-10 } else { value });
    assert_eq!(new(&nearly, &[0], Method::Auto)?.method()?, Method::Lu);
    assert_fails(new(&uneven, &[0], Method::Ldl), "not symmetric");
    assert_fails(
        Complement::new(&a, &[0], &Options::default().ordering(Ordering::Given((0..9).collect()))),
        "no permutation",
    );

    let mut complement =
        new(&*filtered(&a, |i, j, value| (i >= j).then_some(value))?, &[0, 8], Method::Cholesky)?;
    check_solution(&a, &mut complement, &[0, 8], 1e-13)?;
    let column = |values: &[f64]| Dense::from(upload(values, device));
    assert_fails(complement.condense(&column(&[1.0; 8])), "has 8 rows, but needs 9");
    assert_fails(
        complement.expand(&column(&[1.0, f64::NAN]), None),
        "the kept solution holds a NaN or an infinity in row 1",
    );
    Ok(())
}

/// Small enough for a sanitizer.
fn a_small_border_by_each_method(device: &Device) -> Result<()> {
    let (a, keep) = (gallery::matrix::<f64>("plane-14")?, Vec::from_iter(3..73));
    for method in [Method::Cholesky, Method::Ldl, Method::Lu] {
        assert!(check(&a, &keep, method, device)?.is_some_and(|complement| !complement.is_by_solves()));
    }
    Ok(())
}
