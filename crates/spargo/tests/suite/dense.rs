//! Dense Cholesky.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use spargo::{
    Batch, Complex32, Complex64, Dense, Device, Error, Layout, Progress, Result, Vector,
    dense::{BatchFactor, Factor, Triangle, factor_partly},
};

use crate::{
    hermitian::*,
    support::{Random, assert_fails},
};

crate::tests! {
    EachDevice: a_case_worked_on_paper, every_size_and_storage_is_accurate, any_condition_and_scale_is_accurate,
        solves_invert_their_products, the_first_failing_row_is_named, a_partial_factor_leaves_the_schur_complement,
        a_batch_survives_its_bad_matrices, the_bits_are_always_the_same, misuse_is_refused, asymmetries_are_found;
    Host: a_cancelled_refactor_leaves_no_factor;
    Gpu: large_matrices_go_in_panels;
    LargeGpu: huge_matrices_pass_2_to_the_31;
}

/// Runs a generic check for each type at once, since a GPU compiles its kernels anew for each.
macro_rules! for_each_type {
    ($check:ident, $device:expr) => {{
        let checks = [$check::<f32>, $check::<f64>, $check::<Complex32>, $check::<Complex64>];
        crate::support::concurrently(checks, |check| check($device))
    }};
}

/// Around each edge of a group of lanes, a fragment, a tile and a partial sum.
const SIZES: [usize; 27] =
    [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 56, 63, 64, 65, 72, 96, 97, 127, 128, 129, 321];

fn triangle(storage: Storage) -> Triangle {
    storage.triangle.unwrap()
}

fn factor<T: Number>(a: &Rows<T>, storage: Storage, device: &Device) -> Result<Factor<'static, T>> {
    Factor::new(storage.dense(a, device)?, triangle(storage))
}

/// Checks that a factor's error is within four times the textbook's, or about one rounding.
#[track_caller]
fn assert_accurate<T: Number>(a: &Rows<T>, l: &Rows<T>) {
    let (error, usual) = (factor_error(a, l), factor_error(a, &cholesky(a)));
    assert!(
        error <= 4.0 * usual.max(T::ROUNDING / 4.0),
        "{} rows of {}: {error:e} against {usual:e}",
        a.len(),
        T::NAME
    );
    assert!(l.iter().enumerate().all(|(i, row)| row[i].wide().re > 0.0 && row[i].wide().im == 0.0));
}

fn a_case_worked_on_paper(device: &Device) -> Result<()> {
    let a = vec![vec![4.0, 12.0, -16.0], vec![12.0, 37.0, -43.0], vec![-16.0, -43.0, 98.0]];
    let l = vec![vec![2.0, 0.0, 0.0], vec![6.0, 1.0, 0.0], vec![-8.0, 5.0, 3.0]];
    for storage in STORAGES {
        let factor = factor(&a, storage, device)?;
        assert_eq!(rows_of(&factor.lower()?)?, l);
        assert!((factor.log_determinant()? - 36f64.ln()).abs() < 1e-15);
        assert_eq!(storage.read(&factor.into_storage())?, l);
    }
    Ok(())
}

fn every_size_and_storage_is_accurate(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for n in SIZES {
            let a = positive_definite::<T>(n, 10.0, 1.0, &mut Random(n as u64));
            let factors = STORAGES.map(|storage| storage.read(&factor(&a, storage, device)?.into_storage()));
            let mut factors = factors.into_iter().collect::<Result<Vec<_>>>()?;
            factors.dedup();
            factors.iter().for_each(|l| assert_accurate(&a, l));
        }
        Ok(())
    }
    for_each_type!(check, device)
}

fn any_condition_and_scale_is_accurate(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        let (worst, extreme) = if T::ROUNDING < 1e-10 { (1e12, 1e280) } else { (1e4, 1e30) };
        for (condition, scale) in
            [(1.01, 1.0), (worst, 1.0), (100.0, 1e12), (100.0, extreme), (100.0, 1.0 / extreme)]
        {
            for (n, storage) in [8, 32, 65, 150].into_iter().zip(STORAGES) {
                let a = positive_definite::<T>(n, condition, scale, &mut Random(7));
                assert_accurate(&a, &rows_of(&factor(&a, storage, device)?.lower()?)?);
            }
        }
        Ok(())
    }
    // Subnormal pivots, and the largest.
    for (a, l) in [
        (f64::from_bits(1), 2f64.powi(-537)),
        (f64::from_bits(9 << 40), 3.0 * 2f64.powi(-517)),
        (f64::MAX, f64::MAX.sqrt()),
    ] {
        let found = Factor::new(Dense::new((1, 1), Layout::RowMajor, vec![a])?.to(device)?, Triangle::Lower)?
            .lower()?
            .values()
            .to_vec()?[0];
        assert!((found / l - 1.0).abs() <= f64::EPSILON, "{found:e} is not {l:e}");
    }
    for_each_type!(check, device)
}

fn solves_invert_their_products(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        let mut seed = Random(1);
        let cases = [
            (0, 0),
            (1, 1),
            (5, 40),
            (16, 1),
            (17, 3),
            (32, 17),
            (33, 1),
            (64, 64),
            (100, 67),
            (290, 2),
            (330, 5),
        ];
        for (k, (n, width)) in cases.into_iter().flat_map(|case| [case; 4]).enumerate() {
            let (storage, whole) = (STORAGES[k % 4], STORAGES[(k + k / 4) % 4].whole());
            let (a, x) = (positive_definite::<T>(n, 10.0, 3.0, &mut seed), random::<T>(n, width, &mut seed));
            let (factor, l) = (factor(&a, storage, device)?, cholesky(&a));
            let mut b = whole.dense(&product(&a, &x), device)?;
            factor.solve_in_place(&mut b)?;
            assert_close(&whole.read(&b)?, &x, 50.0);

            let mut halves =
                [whole.dense(&product(&l, &x), device)?, whole.dense(&product(&adjoint(&l), &x), device)?];
            factor.solve_forward_in_place(&mut halves[0])?;
            factor.solve_backward_in_place(&mut halves[1])?;
            halves.iter().try_for_each(|half| whole.read(half).map(|half| assert_close(&half, &x, 50.0)))?;

            let inverse = rows_of(&factor.inverse()?)?;
            assert!(inverse == adjoint(&inverse));
            assert_close(&product(&inverse, &product(&a, &x)), &x, 50.0);

            // The eigenvalues' geometric mean is known.
            let expected = n as f64 * (3f64.ln() - if n > 1 { 10f64.ln() / 2.0 } else { 0.0 });
            assert!((factor.log_determinant()? - expected).abs() <= 20.0 * n as f64 * T::ROUNDING);
        }
        Ok(())
    }
    for_each_type!(check, device)
}

fn failing_row<R: std::fmt::Debug>(result: Result<R>) -> usize {
    match result {
        Err(Error::NotPositiveDefinite { row, matrix: None, .. }) => row,
        other => panic!("expected a failing row, not {other:?}"),
    }
}

fn the_first_failing_row_is_named(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for (k, (n, i, j)) in [
            (1, 0, 0),
            (7, 4, 1),
            (30, 29, 0),
            (50, 8, 7),
            (200, 0, 0),
            (200, 64, 63),
            (200, 131, 5),
            (200, 199, 198),
        ]
        .into_iter()
        .enumerate()
        {
            let (sound, storage) = (positive_definite::<T>(n, 10.0, 1.0, &mut Random(2)), STORAGES[k % 4]);
            let mut factor = factor(&sound, storage, device)?;
            let before = rows_of(&factor.lower()?)?;
            for (column, value) in
                [(i, 0.0), (i, f64::INFINITY), (i, f64::NAN), (j, -9.0), (j, f64::NAN), (j, f64::INFINITY)]
            {
                let mut a = sound.clone();
                a[n - 1][n - 1] = -T::ONE;
                a[i][column] = T::round(value.into());
                assert_eq!(
                    failing_row(factor.refactor(&storage.dense(&a, device)?)),
                    i,
                    "{value} in column {column}"
                );
            }
            assert_eq!(failing_row(factor.log_determinant()), i);
            factor.refactor(&storage.dense(&sound, device)?)?;
            assert!(rows_of(&factor.lower()?)? == before);
        }
        Ok(())
    }
    for_each_type!(check, device)
}

fn a_partial_factor_leaves_the_schur_complement(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for (k, (n, pivots)) in
            [(5, 0), (5, 2), (20, 20), (70, 1), (70, 64), (150, 37), (150, 149), (330, 270), (800, 270)]
                .into_iter()
                .enumerate()
        {
            let (mut a, storage) = (positive_definite::<T>(n, 10.0, 1.0, &mut Random(3)), STORAGES[k % 4]);
            let l = cholesky(&a);
            // The complement need not be positive definite.
            (pivots..n).for_each(|i| a[i][i] = -a[i][i]);
            let schur =
                |i: usize, j: usize| (0..pivots).fold(a[i][j], |rest, k| rest - l[i][k] * l[j][k].conj());
            let mut stored = storage.dense(&a, device)?;
            factor_partly(&mut stored, triangle(storage), pivots)?;
            assert_close(
                &storage.read(&stored)?,
                &tabulate(n, n, |i, j| if j < pivots || j > i { l[i][j] } else { schur(i, j) }),
                20.0,
            );
        }
        let mut a = positive_definite::<T>(9, 10.0, 1.0, &mut Random(3));
        a[7][5] = T::round(f64::NAN.into());
        assert_fails(
            factor_partly(&mut STORAGES[3].dense(&a, device)?, Triangle::Upper, 3),
            "row 5, column 7",
        );
        Ok(())
    }
    for_each_type!(check, device)
}

fn a_batch_survives_its_bad_matrices(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        let mut seed = Random(4);
        for (k, n) in [1, 3, 8, 8, 9, 16, 25, 32, 40, 64, 70].into_iter().enumerate() {
            let (storage, whole, count) = (STORAGES[k % 4], STORAGES[k / 2 % 4].whole(), 19);
            let mut a: Vec<_> = (0..count).map(|_| positive_definite::<T>(n, 10.0, 1.0, &mut seed)).collect();
            let x: Vec<_> = (0..count).map(|_| random::<T>(n, 1 + k % 5, &mut seed)).collect();
            let mut b =
                whole.batch(&a.iter().zip(&x).map(|(a, x)| product(a, x)).collect::<Vec<_>>(), device)?;
            (a[2][n / 2][n / 2], a[17][n - 1][0]) = (-T::ONE, T::round(f64::NAN.into()));

            let factors = BatchFactor::new(storage.batch(&a, device)?, triangle(storage))?;
            assert!(factors.failures().iter().map(|it| (it.matrix, it.row)).eq([(2, n / 2), (17, n - 1)]));
            assert_fails(factors.check(), "matrix 2 of the batch");
            factors.solve_in_place(&mut b)?;
            let (solved, logs, inverses) =
                (whole.read_batch(&b)?, factors.log_determinants()?, factors.inverse()?);
            for (m, l) in storage.read_batch(&factors.into_storage())?.iter().enumerate() {
                if m == 2 || m == 17 {
                    assert!(
                        logs[m].is_nan()
                            && !l[0][0].is_finite()
                            && solved[m].iter().flatten().all(|x| !x.is_finite())
                    );
                    continue;
                }
                assert_accurate(&a[m], l);
                assert_close(&solved[m], &x[m], 50.0);
                assert!(
                    (logs[m] + (n - usize::from(n == 1)) as f64 * 10f64.ln() / 2.0).abs()
                        <= 20.0 * n as f64 * T::ROUNDING
                );
                let inverse = inverses.matrix(m)?.to(&Device::cpu())?;
                assert_close(
                    &product(&tabulate(n, n, |i, j| inverse.get(i, j).unwrap()), &product(&a[m], &x[m])),
                    &x[m],
                    50.0,
                );
            }
        }
        let none =
            BatchFactor::new(Batch::<T>::zeros(0, (5, 5), Layout::RowMajor, device)?, Triangle::Lower)?;
        assert!(none.log_determinants()?.is_empty() && none.inverse()?.count() == 0);
        Ok(())
    }
    for_each_type!(check, device)
}

fn the_bits_are_always_the_same(device: &Device) -> Result<()> {
    let (a, b) =
        (positive_definite::<f64>(1100, 1e6, 1.0, &mut Random(5)), random(1100, 300, &mut Random(6)));
    for storage in &STORAGES[..2] {
        let run = || {
            let (factor, mut x) = (factor(&a, *storage, device)?, storage.whole().dense(&b, device)?);
            factor.solve_in_place(&mut x)?;
            Ok([rows_of(&factor.lower()?)?, storage.whole().read(&x)?])
        };
        let first: Result<_> = run();
        let first = first?;
        for threads in [1, 2, 5] {
            assert!(spargo::with_threads(threads, run)?? == first, "with {threads} threads");
        }
    }
    Ok(())
}

fn misuse_is_refused(device: &Device) -> Result<()> {
    let matrix = |rows, columns, value: f64| {
        Dense::new((rows, columns), Layout::RowMajor, vec![value; rows * columns])?.to(device)
    };
    assert_fails(Factor::new(matrix(2, 3, 1.0)?, Triangle::Lower), "not one of 2 × 3");
    assert_fails(Factor::new(matrix(1, 1, 1.0)?.view(), Triangle::Lower), "read");
    assert_fails(factor_partly(&mut matrix(2, 2, 1.0)?, Triangle::Lower, 3), "no 3 pivots");
    let mut factor = Factor::new(matrix(1, 1, 4.0)?, Triangle::Lower)?;
    assert_fails(factor.solve(matrix(2, 1, 1.0)?.values()), "has 2 entries, but needs 1");
    assert_fails(factor.solve_in_place(&mut matrix(2, 1, 1.0)?), "has 2 rows, but needs 1");
    assert_fails(factor.solve(matrix(1, 1, f64::NAN)?.values()), "the right-hand side holds a NaN");
    let tiny = Factor::new(matrix(1, 1, 1e-200)?, Triangle::Lower)?;
    assert_fails(
        tiny.solve(matrix(1, 1, 1e200)?.values()),
        "the solution holds a NaN or an infinity in row 0",
    );
    assert_fails(factor.refactor(&matrix(1, 2, 1.0)?), "square");
    assert_fails(Batch::with_strides(2, (2, 2), Layout::RowMajor, 2, 3, vec![0.0; 9]), "overlap");
    assert_fails(Batch::new(usize::MAX, (2, 2), Layout::RowMajor, vec![0.0; 4]), "do not fill");
    Ok(())
}

/// `A[i,j] = p[i] (1 + min(i, j)) conj(p[j])` with `p[i]` a power of −1 or of i, whose factor is exactly `p[i] conj(p[j])`.
fn phase<T: Number>(i: usize, j: usize) -> T {
    let turns = |i: usize| i * i / 3 % 4 * if T::IS_COMPLEX { 1 } else { 2 };
    T::round([Complex64::ONE, Complex64::I, -Complex64::ONE, -Complex64::I][(8 + turns(i) - turns(j)) % 4])
}

fn staircase<T: Number>(i: usize, j: usize) -> T {
    phase::<T>(i, j) * T::round((1.0 + i.min(j) as f64).into())
}

fn large_matrices_go_in_panels(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        let n = 8301;
        let mut a = tabulate(n, n, staircase::<T>);
        for (storage, pivots) in [(STORAGES[0], n), (STORAGES[1], 2100)] {
            let mut stored = storage.dense(&a, device)?;
            factor_partly(&mut stored, triangle(storage), pivots)?;
            let expected =
                |i, j: usize| phase::<T>(i, j) * T::round((1.0 + j.saturating_sub(pivots) as f64).into());
            let rows = storage.read(&stored)?;
            assert!(
                (0..n).all(|i| (0..=i).all(|j| rows[i][j] == expected(i, j))),
                "{} in {storage:?}",
                T::NAME
            );
        }
        let row = if T::IS_COMPLEX { 2070 } else { 8000 };
        a[row][3] = T::round(f64::NAN.into());
        assert_eq!(failing_row(factor(&a, STORAGES[2], device)), row);
        Ok(())
    }
    for_each_type!(check, device)
}

fn huge_matrices_pass_2_to_the_31(device: &Device) -> Result<()> {
    let n = 46_500;
    // Row i of min(i, j) + 1 is the start of the last row, so the lower triangle is copied from that.
    let last = Vector::from((1..=n).map(|j| j as f32).collect::<Vec<_>>()).to(device)?;
    let mut a = Dense::<f32>::zeros((n, n), Layout::RowMajor, device)?;
    (0..n).try_for_each(|i| {
        a.values_mut().slice_mut(i * n..i * n + i + 1)?.copy_from(&last.slice(0..i + 1)?)
    })?;
    let factor = Factor::new(a, Triangle::Lower)?;
    assert_eq!(factor.log_determinant()?, 0.0);
    let x = factor.solve(&last)?.to_vec()?;
    assert!(x[..n - 1].iter().all(|&x| x == 0.0) && x[n - 1] == 1.0);
    assert!(factor.into_storage().values().slice(n * n - n..n * n)?.to_vec()?.iter().all(|&l| l == 1.0));
    Ok(())
}

fn asymmetries_are_found(device: &Device) -> Result<()> {
    for (n, layout) in [(3, Layout::RowMajor), (150, Layout::RowMajor), (150, Layout::ColumnMajor)] {
        let at = |m: usize, i, j| m * n * n + if layout == Layout::RowMajor { i * n + j } else { j * n + i };
        let mut values = Vec::from_iter((0..4 * n * n).map(|k| (1 + k / n % n + k % n) as f64));
        let batch = |values: &[f64]| Batch::new(4, (n, n), layout, values)?.to(device);
        values[at(0, 1, 0)] += 1e-9;
        batch(&values)?.check_hermitian()?;

        (values[at(1, n - 1, 0)], values[at(1, 0, n - 2)]) = (-1.0, -2.0);
        let cause = format!(
            "matrix 1 of the batch is not symmetric: its entry ({}, 0) is -1.0, but (0, {0}) is {n}.0",
            n - 1
        );
        assert_fails(batch(&values)?.check_hermitian(), &cause);
        values[at(3, 2, 2)] = f64::INFINITY;
        let found = batch(&values)?.flaws(1e-8)?.collect::<Result<Vec<_>>>()?;
        assert!(matches!(
            found[..],
            [(1, Error::NotHermitian { matrix: Some(1), .. }), (3, Error::NotFinite { .. })]
        ));
        assert_eq!(
            found[1].1.to_string(),
            "the batch holds a NaN or an infinity in row 2, column 2 of matrix 3"
        );
    }
    Ok(())
}

fn a_cancelled_refactor_leaves_no_factor() -> Result<()> {
    let a = Batch::from(spargo::gallery::matrix::<f64>("plane-17")?.to_dense()?);
    let stops = AtomicBool::new(false);
    let every_other = Progress::new(move |_| {
        if stops.fetch_not(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let mut factor = BatchFactor::with_progress(a.to(a.device())?, Triangle::Lower, every_other)?;
    assert_fails(factor.refactor(&a), "cancelled");
    assert!(factor.check().is_err());
    factor.refactor(&a).and_then(|()| factor.check())
}
