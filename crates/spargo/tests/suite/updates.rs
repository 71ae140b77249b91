//! Updated factors and those of the normal equations, against factors of the matrices that they stand for.

use faer::{Mat, Side};
use spargo::{
    Bsr, Complex32, Complex64, Coo, Device, Error, Layout, Result, Vector,
    cholesky::{Factor, NormalFactor, Options, Ordering},
    gallery,
};

use crate::{
    analysis::shuffled,
    cholesky::{factor, filtered, for_each_type, matrix, noise, solve},
    hermitian::Number,
    selected::dense_of,
    support::*,
};

crate::tests! {
    EachDevice: random_changes_match_the_dense_factor, every_storage_can_be_updated, a_failed_downdate_changes_nothing,
        small_downdates_stop_at_a_singular_matrix, a_penalty_can_be_taken_away_again, a_new_entry_enlarges_the_pattern, bad_columns_are_named,
        normal_equations_match_the_dense_product, cancelled_entries_are_in_the_pattern;
    Host: an_update_changes_only_its_path, stiff_ties_come_and_go;
}

fn updatable() -> Options {
    Options::default().updatable(true)
}

fn columns<T: Number>(n: usize, entries: &[&[(usize, T)]]) -> Result<Coo<T>> {
    let mut coo = Coo::new((n, entries.len()))?;
    for (j, column) in entries.iter().enumerate() {
        column.iter().try_for_each(|&(i, value)| coo.push(i, j, value))?;
    }
    Ok(coo)
}

/// `C Cᴴ`.
fn outer<T: Number>(c: &Coo<T>) -> Mat<Complex64> {
    let mut dense = Mat::<Complex64>::zeros(c.shape().0, c.shape().1);
    c.entries().for_each(|(i, j, value)| dense[(i, j)] += value.wide());
    &dense * dense.adjoint()
}

/// Compares `L` with the dense factor of the matrix in the same order, and checks a solve.
fn check<T: Number>(factor: &mut Factor<T>, a: &Mat<Complex64>, roundings: f64) -> Result<()> {
    let (n, p) = (a.nrows(), factor.analysis().permutation().to_vec());
    let permuted = Mat::from_fn(n, n, |i, j| a[(p[i] as usize, p[j] as usize)]);
    let (expected, lower) = (permuted.llt(Side::Lower).unwrap().L().to_owned(), factor.lower()?);
    assert!(lower.nnz() as u64 <= factor.analysis().factor_nnz());
    let error = (dense_of(&lower)? - &expected).norm_l2() / expected.norm_l2();
    assert!(error <= roundings * T::ROUNDING, "{error:e} for {n} rows of {}", T::NAME);

    let b = noise::<T>(n, 1);
    let [x, b] = [solve(factor, &b)?, b].map(|v| Mat::from_fn(n, 1, |i, _| v[i].wide()));
    assert!((a * &x - b).norm_l2() <= roundings * T::ROUNDING * a.norm_l2() * x.norm_l2());
    Ok(())
}

fn random_changes_match_the_dense_factor(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        for seed in 0..9 {
            let random = &mut Random(seed);
            let n = 2 + random.below(150);
            let a = matrix::<T>(n, &random.places(n, 1 + n / (1 + seed as usize)), random)?;
            let orderings = [Ordering::Auto, Ordering::Natural, Ordering::Given(shuffled(n, random))];
            let options =
                updatable().ordering(orderings[seed as usize % 3].clone()).refine(usize::from(seed == 4));
            let (mut factor, mut whole, mut added) =
                (factor(&a, &options, device)?, dense_of(&a)?, Vec::new());
            for step in 0..6 {
                // Part of a column of L, which adds no entry to that, or in the last step any rows.
                let (lower, p) = (factor.lower()?, factor.analysis().permutation());
                let mut coo = Coo::new((n, 1 + step % 3))?;
                for j in 0..coo.shape().1 {
                    let chosen = random.below(n);
                    let of_lower = lower.entries()?.filter(|entry| entry.1 == chosen).map(|entry| p[entry.0]);
                    let rows = if step == 5 {
                        shuffled(n, random)[..2].to_vec()
                    } else {
                        of_lower.step_by(1 + j).collect()
                    };
                    for row in rows {
                        coo.push(
                            row as usize,
                            j,
                            T::round(Complex64::new(random.signed(), random.signed())),
                        )?;
                    }
                }
                let (c, analysis) = (coo, factor.analysis().clone());
                factor.update(&c)?;
                let is_on_path = step < 5 && device.cuda_ordinal().is_none() && seed != 4;
                assert!(!is_on_path || factor.analysis().pattern() == analysis.pattern());
                whole += outer(&c);
                check(&mut factor, &whole, 300.0)?;
                added.push(c);
            }
            for c in added {
                factor.downdate(&c)?;
                whole -= outer(&c);
                check(&mut factor, &whole, 3000.0)?;
            }
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn every_storage_can_be_updated(device: &Device) -> Result<()> {
    let random = &mut Random(3);
    let a = matrix::<Complex64>(30, &random.places(30, 4), random)?;
    let (near, far) = (Complex64::new(0.3, 0.7), Complex64::new(-1.0, 0.5));
    let changes = [columns(30, &[&[(4, near)]])?, columns(30, &[&[(1, near), (28, far)]])?];
    for keep in [usize::ge, usize::le, |_: &usize, _: &usize| true] {
        for (layout, block_size) in [(Layout::RowMajor, 1), (Layout::ColumnMajor, 1), (Layout::RowMajor, 3)] {
            let turn = |value: Complex64| if layout == Layout::RowMajor { value } else { value.conj() };
            let stored =
                filtered(&a, |i, j, value| keep(&i, &j).then_some(turn(value)))?.to_bsr(block_size)?;
            let mut factor = factor(&stored, &updatable().layout(layout), device)?;
            factor.refactor_shifted(&stored, 0.5)?;
            let shifted =
                dense_of(&a)? + Mat::<Complex64>::identity(30, 30) * faer::Scale(Complex64::from(0.5));
            let mut whole = shifted.clone();
            for c in &changes {
                factor.update(c)?;
                whole += outer(c);
                check(&mut factor, &whole, 100.0)?;
            }
            // A refactor drops the updates, also for the next one.
            factor.refactor(&stored)?;
            factor.update(&changes[1])?;
            check(&mut factor, &(shifted + outer(&changes[1])), 100.0)?;
        }
    }
    Ok(())
}

fn a_failed_downdate_changes_nothing(device: &Device) -> Result<()> {
    // A Laplacian that is held in one corner, and floats without that.
    let mesh = gallery::matrix::<f64>("plane-12")?;
    let a =
        changed(&mesh, |i, j, value| if i == j { value.round() + f64::from(i == 0) * 0.49 } else { value });
    let b = noise::<f64>(144, 1);
    for options in [updatable(), updatable().refine(1)] {
        let mut factor = factor(&a, &options, device)?;
        factor.update(&columns(144, &[&[(5, 1.0), (6, -1.0)]])?)?;
        let state = |factor: &mut Factor<f64>| {
            Ok::<_, Error>((
                bits(&solve(factor, &b)?),
                factor.log_determinant()?,
                factor.analysis().factor_nnz(),
            ))
        };
        let before = state(&mut factor)?;
        for c in [
            columns(144, &[&[(70, 3.0)]])?,
            columns(144, &[&[(0, 0.7)]])?,
            columns(144, &[&[(5, 0.1), (6, -0.1)], &[(0, 0.5)], &[(0, 0.5)]])?,
            columns(144, &[&[(3, 1.0), (140, 1.0)]])?,
        ] {
            assert!(matches!(factor.downdate(&c), Err(Error::NotPositiveDefinite { .. })));
            assert_eq!(state(&mut factor)?, before);
        }
        factor.downdate(&columns(144, &[&[(5, 1.0), (6, -1.0)]])?)?;
        check(&mut factor, &dense_of(&a)?, 1000.0)?;
    }
    Ok(())
}

fn small_downdates_stop_at_a_singular_matrix(device: &Device) -> Result<()> {
    // A Laplacian that floats, but for a spring in one row. Each downdate takes one part in 256 of that.
    let (mesh, row) = (gallery::matrix::<f64>("plane-60")?, 1200);
    let a = changed(&mesh, |i, j, value| value.round() + f64::from(i == j && i == row)).cast::<f32>()?;
    let (mut factor, c) = (factor(&a, &updatable(), device)?, columns(3600, &[&[(row, 0.0625)]])?);
    let succeeded = (0..257).take_while(|_| factor.downdate(&c).is_ok()).count();
    assert!((240..256).contains(&succeeded), "{succeeded}");
    Ok(())
}

/// The sum would round the matrix's own entries away, and be singular to working precision.
fn stiff_ties_come_and_go() -> Result<()> {
    let a = gallery::matrix::<f64>("plane-10")?;
    let mut factor = factor(&a, &updatable(), &Device::cpu())?;
    let ties = [(5, 6), (50, 51), (3, 97)].map(|(i, j)| columns(100, &[&[(i, 1e9), (j, -1e9)]]));
    // A tie holds two unknowns equal, as they are in this solution anyway.
    let mut change = |c: &Coo<f64>, change: fn(&mut Factor<f64>, &Coo<f64>) -> Result<()>| {
        change(&mut factor, c)?;
        assert!(distance(&solve(&mut factor, &[0.01; 100])?, &[1.0; 100]) < 1e-11);
        Ok::<(), Error>(())
    };
    ties.iter().flatten().try_for_each(|c| change(c, Factor::update))?;
    ties.iter().flatten().try_for_each(|c| change(c, Factor::downdate))?;
    check(&mut factor, &dense_of(&a)?, 100.0)
}

fn a_penalty_can_be_taken_away_again(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("plane-10")?;
    let mut factor = factor(&a, &updatable(), device)?;
    let penalty = columns(100, &[&[(45, 1e10)]])?;
    factor.update(&penalty).and_then(|()| factor.downdate(&penalty))?;
    check(&mut factor, &dense_of(&a)?, 100.0)?;

    // In steps, each of which leaves a good part of what was there.
    let steps = Vec::from_iter((0..30).map(|k| columns(100, &[&[(45, 2f64.powi(k))]])));
    steps.iter().flatten().try_for_each(|c| factor.update(c))?;
    steps.iter().flatten().rev().try_for_each(|c| factor.downdate(c))?;
    check(&mut factor, &dense_of(&a)?, 1e4)
}

fn a_new_entry_enlarges_the_pattern(device: &Device) -> Result<()> {
    let a = sparse(&[[2.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 2.0]]);
    let (mut factor, c) = (factor(&a, &updatable(), device)?, columns(3, &[&[(0, 1.0), (2, -1.0)]])?);
    factor.update(&c)?;
    assert_eq!(factor.analysis().pattern().nnz(), 5);
    assert!(
        distance(&factor.selected_inverse()?.entries.values().to_vec()?, &[0.375, 0.125, 0.5, 0.125, 0.375])
            < 1e-15
    );
    factor.downdate(&c)?;
    check(&mut factor, &dense_of(&a)?, 10.0)
}

fn bad_columns_are_named(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("plane-3")?;
    let (mut own, c) = (factor(&a, &updatable(), device)?, columns(9, &[&[(1, 1.0)]])?);
    assert_fails(factor(&a, &Options::default(), device)?.update(&c), "updatable");
    assert_fails(own.update(&columns(8, &[&[(1, 1.0)]])?), "C has 8 rows, but needs 9");
    assert_fails(
        own.update(&columns(9, &[&[], &[(3, f64::NAN)]])?),
        "C holds a NaN or an infinity in row 3, column 1",
    );
    assert_fails(
        own.update(&columns(9, &[&[(3, 1e200)]])?),
        "the sum A ± C Cᴴ holds a NaN or an infinity in row 3",
    );
    own.update(&columns(9, &[&[], &[(2, 1.0), (2, -1.0)]])?)?;
    check(&mut own, &dense_of(&a)?, 10.0)
}

fn an_update_changes_only_its_path() -> Result<()> {
    let a = gallery::matrix::<f64>("plane-60")?;
    let mut factor = factor(&a, &updatable().ordering(Ordering::Dissection), &Device::cpu())?;
    let (before, c) = (factor.lower()?, columns(3600, &[&[(70, 0.3), (71, -0.3)]])?);
    // A factorization would give the first bits again, and rotations do not.
    factor.update(&c).and_then(|()| factor.downdate(&c))?;
    let after = factor.lower()?;
    let changed = before.entries()?.zip(after.entries()?).filter(|(old, new)| old != new);
    let changed = std::collections::BTreeSet::from_iter(changed.map(|(old, _)| old.1));
    assert!((1..400).contains(&changed.len()), "{}", changed.len());
    assert!(distance(after.values().as_slice()?, before.values().as_slice()?) < 1e-15);
    Ok(())
}

fn normal_equations_match_the_dense_product(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        for seed in 0..6 {
            let random = &mut Random(seed);
            let m = 2 + 2 * random.below(50);
            let (n, mut coo) = (2 * m, Coo::new((m, 2 * m))?);
            for (i, j) in Vec::from_iter((0..2 * n).map(|k| (random.below(m), k / 2))) {
                coo.push(i, j, T::round(Complex64::new(random.signed(), random.signed())))?;
            }
            let a = coo.into_csr()?.to_bsr(1 + seed as usize % 2)?;
            let weights = Vec::from_iter((0..n).map(|_| random.signed().exp2()));
            let product = |a: &Bsr<T>, weights: &[f64], shift: f64| {
                let weighted =
                    Mat::from_fn(n, n, |i, j| Complex64::from(if i == j { weights[i] } else { 0.0 }));
                let a = dense_of(a)?;
                Ok::<_, Error>(
                    &a * weighted * a.adjoint()
                        + Mat::<Complex64>::identity(m, m) * faer::Scale(Complex64::from(shift)),
                )
            };

            let mut factor = NormalFactor::allocate(&a, &updatable(), device)?;
            factor.refactor(None, None, Some(0.5))?;
            check(&mut factor, &product(&a, &vec![1.0; n], 0.5)?, 100.0)?;
            factor.refactor(None, Some(&upload(&weights, device)), None)?;
            check(&mut factor, &product(&a, &weights, 0.5)?, 100.0)?;
            let fewer = filtered(&a, |i, j, value| ((i + j) % 3 > 0).then_some(value + value))?;
            factor.refactor(Some(&fewer), None, Some(1.0))?;
            let c = columns(m, &[&[(0, T::ONE), (m - 1, T::ONE)]])?;
            factor.update(&c)?;
            check(&mut factor, &(product(&fewer, &weights, 1.0)? + outer(&c)), 100.0)?;
            factor.refactor(Some(&a), None, None)?;
            check(&mut factor, &product(&a, &weights, 1.0)?, 100.0)?;
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn cancelled_entries_are_in_the_pattern(device: &Device) -> Result<()> {
    let a = sparse(&[[1.0, 1.0], [1.0, -1.0]]);
    let (mut normal, weights) =
        (NormalFactor::allocate(&a, &Options::default(), device)?, |d: &[f64]| Vector::from(d.to_vec()));
    normal.refactor(None, None, None)?;
    normal.refactor(None, Some(&weights(&[1.0, 2.0])), None)?;
    assert!(distance(&solve(&mut normal, &[2.0, 2.0])?, &[1.0, 1.0]) < 1e-15);
    assert_fails(
        normal.refactor(None, Some(&weights(&[1.0])), None),
        "the vector of weights has 1 entry, but needs 2",
    );
    assert_fails(
        normal.refactor(None, Some(&weights(&[1.0, f64::NAN])), None),
        "weights holds a NaN or an infinity in row 1",
    );
    assert_fails(solve(&mut normal, &[2.0, 2.0]), "no values");

    let mut plain = factor(&sparse(&[[2.0, 0.0], [0.0, 2.0]]), &Options::default(), device)?;
    let failure = plain.refactor(&sparse(&[[3.0, -1.0], [-1.0, 3.0]])).unwrap_err();
    assert!(matches!(failure, Error::PatternChanged { entry: Some((0, 1)), .. }));
    assert!(failure.to_string().contains("(0, 1)") && failure.to_string().contains("cholesky_aat"));
    Ok(())
}
