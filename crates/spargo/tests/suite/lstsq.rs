//! Least squares, on problems whose solutions are known exactly.

use spargo::{
    Complex32, Complex64, Coo, Dense, Device, Error, Layout, Result, Vector,
    lstsq::{self, Options},
    with_threads,
};

use crate::{
    hermitian::{self, Number, Rows, tabulate},
    ldl::noise,
    reference,
    support::*,
};

crate::tests! {
    EachDevice: small_problems_have_their_solutions, every_type_meets_the_normal_equations, ill_conditioned_fits_keep_their_digits,
        heavy_rows_leave_the_others_their_say, slight_damping_is_right_or_refused, rank_deficiency_needs_damping, bad_input_is_named, the_bits_are_the_same_every_time;
}

fn solve<T: Number>(rows: &Rows<T>, b: &[T], damp: f64, device: &Device) -> Result<Vec<T>> {
    let a = Dense::new((rows.len(), rows[0].len()), Layout::RowMajor, rows.concat())?.to_csr()?.to(device)?;
    lstsq::solve(a, &upload(b, device).into(), &Options::default().damp(damp))?.x.into_values().into_vec()
}

fn small_problems_have_their_solutions(device: &Device) -> Result<()> {
    let line = vec![vec![1.0, 0.0], vec![1.0, 1.0], vec![1.0, 2.0]];
    for (rows, b, damp, x) in [
        (&line, &[0.0, 3.0, 3.0][..], 0.0, &[0.5, 1.5][..]),
        (&line, &[1e200, 1e200, 1e200], 0.0, &[1e200, 0.0]),
        (&vec![vec![1e-310]; 2], &[1e-310; 2], 0.0, &[1.0]),
        (&vec![vec![3.0, 4.0]], &[50.0], 0.0, &[6.0, 8.0]),
        (&vec![vec![3.0, 4.0]], &[50.0], 5.0, &[3.0, 4.0]),
        (&vec![vec![3.0], vec![4.0]], &[6.0, 8.0], 5.0, &[1.0]),
    ] {
        assert!(distance(&solve(rows, b, damp, device)?, x) < 1e-15);
    }
    assert!(solve(&line, &[1.0, -2.0, 1.0], 0.0, device)?.iter().all(|x| x.abs() < 1e-16));
    assert_eq!(solve(&line, &[0.0; 3], 0.0, device)?, [0.0; 2]);

    let two = Dense::new((3, 2), Layout::RowMajor, vec![0.0, 1.0, 3.0, 1.0, 3.0, 1.0])?;
    let solution = lstsq::solve(
        Dense::new((3, 2), Layout::RowMajor, line.concat())?.to(device)?,
        &two,
        &Options::default(),
    )?;
    assert!(distance(solution.x.values().as_slice()?, &[0.5, 1.5, 1.0, 0.0]) < 1e-15);
    assert!(distance(&solution.residual_norms, &[1.5f64.sqrt(), 0.0]) < 1e-15 && solution.device == *device);
    Ok(())
}

/// The solution has `Aᴴ (b − A x) = damp² x`. Without damping, that of a wide matrix is `Aᴴ y` for some `y`, so one is made so.
fn every_type_meets_the_normal_equations(device: &Device) -> Result<()> {
    fn check<T: Number>(device: &Device) -> Result<()> {
        for (m, n, damp) in [(90, 40, 0.0), (90, 40, 0.3), (40, 90, 0.3), (40, 90, 0.0)] {
            let a = hermitian::random::<T>(m, n, &mut Random(1));
            let times = |x: &[Complex64]| {
                Vec::from_iter(a.iter().map(|row| (0..n).map(|j| row[j].wide() * x[j]).sum::<Complex64>()))
            };
            let adjoint = |y: &[Complex64]| {
                Vec::from_iter(
                    (0..n).map(|j| (0..m).map(|i| a[i][j].wide().conj() * y[i]).sum::<Complex64>()),
                )
            };
            let y = Vec::from_iter(noise::<T>(m, 2).into_iter().map(T::wide));
            let is_shortest = m < n && damp == 0.0;
            let b = Vec::from_iter(
                if is_shortest { times(&adjoint(&y)) } else { y.clone() }.into_iter().map(T::round),
            );

            let x = Vec::from_iter(solve(&a, &b, damp, device)?.into_iter().map(T::wide));
            let residual = Vec::from_iter(b.iter().zip(times(&x)).map(|(b, product)| b.wide() - product));
            let (left, weight) =
                if is_shortest { (adjoint(&y), 1.0) } else { (adjoint(&residual), damp * damp) };
            let error = left.iter().zip(&x).map(|(left, x)| (left - x * weight).norm()).fold(0.0, f64::max);
            assert!(error <= 100.0 * T::ROUNDING, "{error:e} for {m} × {n} with {damp}");
        }
        Ok(())
    }
    concurrently([check::<f64>, check::<f32>, check::<Complex64>, check::<Complex32>], |check| check(device))
}

/// Fourth differences, whose condition number reaches 1e10. A cubic is orthogonal to the columns, and all numbers are exact.
fn ill_conditioned_fits_keep_their_digits(device: &Device) -> Result<()> {
    for n in [50, 300, 1400] {
        let (mut tall, mut wide) = (Coo::new((n + 4, n))?, Coo::new((n, n + 4))?);
        for (j, (k, weight)) in
            (0..n).flat_map(|j| [1.0, -4.0, 6.0, -4.0, 1.0].into_iter().enumerate().map(move |it| (j, it)))
        {
            tall.push(j + k, j, weight)?;
            wide.push(j, j + k, weight)?;
        }
        let (tall, wide) = (tall.into_csr()?, wide.into_csr()?);
        let x = Vec::from_iter(noise::<f64>(n, 3).iter().map(|x| (100.0 * x).round()));
        let in_range = reference::product(&tall, &x);
        let b = Vec::from_iter(in_range.iter().zip(0..).map(|(b, i)| b + f64::from(i * i) / 1024.0));
        for (a, b, x) in [(&tall, &b, &x), (&wide, &reference::product(&wide, &in_range), &in_range)] {
            let found = lstsq::solve(a.to(device)?, &Vector::from(&b[..]).into(), &Options::default())?;
            let error = distance(found.x.values().as_slice()?, x);
            assert!(error < 1e-10, "{error:e} for {:?}", a.shape());
            assert!(found.iterations <= 30 + n / 3, "{} solves", found.iterations);
        }
    }
    Ok(())
}

/// Two rows act as constraints. All numbers are exact, and so is the solution.
fn heavy_rows_leave_the_others_their_say(device: &Device) -> Result<()> {
    for (seed, weight) in (0..12).zip([1e8, 1e9, 1e10, 1e11].into_iter().cycle()) {
        let random = hermitian::random::<f64>(8, 5, &mut Random(seed));
        let a = tabulate(8, 5, |i, j| (64.0 * random[i][j]).round() * if i < 2 { weight } else { 1.0 });
        let x = [3.0, -1.0, 4.0, 1.0, -5.0];
        let b = Vec::from_iter(a.iter().map(|row| (0..5).map(|j| row[j] * x[j]).sum::<f64>()));
        let error = distance(&solve(&a, &b, 0.0, device)?, &x);
        assert!(error < 1e-8, "{error:e} for a weight of {weight:e}");
    }
    Ok(())
}

/// For `A = u vᵀ`, the solution is `v uᵀb / (‖u‖² ‖v‖² + damp²)`.
fn slight_damping_is_right_or_refused(device: &Device) -> Result<()> {
    let (short, long) = (&[1.0, 2.0][..], &[1.0, 2.0, 3.0][..]);
    for (digits, (u, v)) in (2..17).flat_map(|digits| [(digits, (short, long)), (digits, (long, short))]) {
        let (a, damp) = (tabulate(u.len(), v.len(), |i, j| u[i] * v[j]), 0.1f64.powi(digits));
        let x = Vec::from_iter(v.iter().map(|v| v * u.iter().sum::<f64>() / (70.0 + damp * damp)));
        match solve(&a, &vec![1.0; u.len()], damp, device) {
            Ok(found) => assert!(distance(&found, &x) < if digits > 8 { 1e-2 } else { 1e-8 }, "{damp:e}"),
            Err(error) => assert!(digits > 8, "{damp:e}: {error}"),
        }
    }
    Ok(())
}

fn rank_deficiency_needs_damping(device: &Device) -> Result<()> {
    let mut rows = hermitian::random::<f64>(60, 20, &mut Random(4));
    rows.iter_mut().for_each(|row| row[7] = 0.3 * row[2] + row[11] / 7.0);
    let transposed = tabulate(20, 60, |i, j| rows[j][i]);
    for (a, is_wide) in [(&rows, false), (&transposed, true)] {
        let b = noise(a.len(), 5);
        let refused = solve(a, &b, 0.0, device);
        assert!(
            matches!(refused, Err(Error::RankDeficient { index: 2 | 7 | 11, is_row, .. }) if is_row == is_wide),
            "{refused:?}"
        );
        assert!(solve(a, &b, 1e-3, device)?.iter().all(|x| x.abs() < 10.0));
    }
    assert_fails(solve(&vec![vec![1.0, 0.0]; 3], &[1.0; 3], 0.0, device), "column 1 depends on the others");
    Ok(())
}

fn bad_input_is_named(device: &Device) -> Result<()> {
    let a = vec![vec![1.0], vec![2.0]];
    assert_fails(solve(&a, &[1.0], 0.0, device), "1 row, but needs 2");
    assert_fails(
        solve(&a, &[1.0, f64::NAN], 0.0, device),
        "right-hand side holds a NaN or an infinity in row 1",
    );
    assert_fails(solve(&a, &[1.0; 2], -1.0, device), "damp must be");
    assert_fails(solve(&vec![vec![1.0], vec![f64::INFINITY]], &[1.0; 2], 0.0, device), "row 1, column 0");
    assert_fails(solve(&vec![vec![1e-200]], &[1e200], 0.0, device), "beyond the range");
    Ok(())
}

fn the_bits_are_the_same_every_time(device: &Device) -> Result<()> {
    let (a, b) = (hermitian::random::<f64>(500, 70, &mut Random(6)), noise(500, 7));
    let run = || solve(&a, &b, 0.0, device).map(|x| bits(&x));
    assert!(with_threads(1, run)?? == with_threads(5, run)??);
    Ok(())
}
