//! A `System`: matrices of each kind, many right-hand sides, transposes, and a caller's preconditioner.

use spargo::{
    Batch, Bsr, Complex32, Complex64, Dense, Device, Error, Layout, Matrix, Options, Result, Setting, System,
    Vector, cholesky, dense, gallery,
    krylov::{Preconditioner, Stop},
};

use crate::{
    hermitian::{self, Number, Rows, tabulate},
    precise::norm,
    reference,
    support::*,
};

crate::tests! {
    Host: options_are_read_by_name;
    EachDevice: each_kind_of_matrix_takes_many_sides, complex_blocks_of_each_size_are_factored, transposes_and_adjoints_differ,
        an_inner_iteration_preconditions_fgmres, a_failed_preconditioner_gives_way, a_batch_keeps_its_good_solutions,
        singular_matrices_factor_only_if_regularized, a_lost_pivot_is_seen_in_any_row, scaled_matrices_are_not_singular,
        absent_entries_are_zeros;
}

fn options(text: &str) -> Options {
    text.parse().unwrap()
}

fn error<T: Number>(x: &[T], expected: &[T]) -> f64 {
    assert_eq!(x.len(), expected.len());
    norm(x.iter().zip(expected).map(|(x, y)| (x.wide() - y.wide()).norm()))
        / norm(expected.iter().map(|y| y.wide().norm()))
}

fn from_rows<T: Number>(rows: &Rows<T>) -> Result<Dense<'static, T>> {
    Dense::new((rows.len(), rows[0].len()), Layout::RowMajor, rows.concat())
}

/// The same pattern, with an imaginary part in each entry.
fn with_phases<T: Number>(a: &Bsr<f64>, random: &mut Random) -> Result<Bsr<'static, T>> {
    let values = a.entries()?.map(|(.., value)| T::round(value * Complex64::cis(random.signed() / 4.0)));
    Bsr::new(a.pattern().clone(), Vec::from_iter(values))
}

fn options_are_read_by_name() -> Result<()> {
    for (text, words) in [
        ("tol=1", "unknown option 'tol'"),
        ("rtol", "name=value"),
        ("rtol=small", "rtol must be a number"),
        ("rtol=-1", "-1"),
        ("restart=-1", "restart must be a count"),
        ("transpose=yes", "true or false"),
        ("method=qr", "unknown method"),
        ("block_size=9", "from 1 to 8"),
    ] {
        assert_fails(text.parse::<Options>(), words);
    }
    for setting in Setting::ALL {
        if let spargo::SettingKind::Choice(words) = setting.kind {
            words.iter().try_for_each(|word| Options::default().set(setting.name, word).map(drop))?;
        }
    }
    Ok(())
}

fn each_kind_of_matrix_takes_many_sides(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let (a, random) = (gallery::matrix::<f64>("plane-9")?.cast::<T>()?, &mut Random(1));
        let mut expected = hermitian::random::<T>(5, 81, random);
        expected[3].fill(T::default());
        let by_columns = Vec::from_iter(expected.iter().flat_map(|x| reference::product(&a, x)));
        let b = Dense::new((81, 5), Layout::ColumnMajor, by_columns)?;
        for method in ["auto", "cg", "bicgstab", "gmres", "fgmres"] {
            for (matrix, layout) in
                [(Matrix::from(a.view()), Layout::RowMajor), (a.to_dense()?.into(), Layout::ColumnMajor)]
            {
                let mut system = System::new(
                    matrix,
                    &options(&format!("method={method} device={device} rtol={:e}", 50.0 * T::ROUNDING)),
                )?;
                let solution = system.solve_many(&b.to_layout(layout)?.into(), None)?;
                assert!(
                    solution.report.met_tolerance
                        && (solution.report.iterations == 1.0) == (method == "auto")
                );
                let x = solution.x.values().as_slice()?;
                assert!(error(x, &expected.concat()) < 1e4 * T::ROUNDING, "{method}");
                assert_eq!(x[3 * 81..4 * 81], expected[3]);
                assert!(system.solve_many(&b.view().into(), Some(&solution.x))?.report.iterations <= 1.0);
            }
        }
        Ok(())
    }
    concurrently([run::<f32>, run::<f64>, run::<Complex32>, run::<Complex64>], |run| run(device))
}

/// A block tridiagonal matrix has no fill, so its ILU(0) is its LU.
fn complex_blocks_of_each_size_are_factored(device: &Device) -> Result<()> {
    fn run<T: Number>(size: usize, storage: &str, tolerance: f64, device: &Device) -> Result<()> {
        let random = &mut Random(size as u64);
        let a = with_phases::<T>(
            &random.matrix(70, size, (1..70).flat_map(|i| [(i, i - 1), (i - 1, i)])),
            random,
        )?;
        let expected = hermitian::random::<T>(1, 70 * size, random).remove(0);
        let b = upload(&reference::product(&a, &expected), device).into();
        let options = options(&format!("method=bicgstab strict=true factor_precision={storage}"));
        let mut system = System::new(a.to(device)?, &options)?;
        assert!(error(&system.precondition(&b, false)?.values().to_vec()?, &expected) < tolerance);
        let report = system.solve_many(&b, None)?.report;
        assert!(report.met_tolerance && report.iterations <= 1.0, "{report:?}");
        Ok(())
    }
    for_each_block_size(|size| {
        run::<Complex64>(size, "f64", 1e-13, device)?;
        if size % 2 == 0 {
            run::<Complex32>(size, "f64", 1e-5, device)
        } else {
            run::<Complex64>(size, "f32", 1e-5, device)
        }
    })
}

fn transposes_and_adjoints_differ(device: &Device) -> Result<()> {
    let random = &mut Random(2);
    let general = with_phases::<Complex64>(&gallery::matrix("reservoir-2-4x3x2")?, random)?;
    let hermitian =
        from_rows(&hermitian::positive_definite::<Complex64>(48, 10.0, 1.0, random))?.to_csr()?.into();
    let expected = hermitian::random::<Complex64>(1, 48, random).remove(0);
    for a in [general, hermitian] {
        let mut products = [vec![Complex64::ZERO; 48], vec![Complex64::ZERO; 48]];
        for (i, j, value) in a.entries()? {
            products[0][j] += value * expected[i];
            products[1][j] += value.conj() * expected[i];
        }
        let [transposed, adjoint] = products.map(|b| upload(&b, device));
        for matrix in [Matrix::from(a.to(device)?), a.to_dense()?.to(device)?.into()] {
            let x = System::new(matrix.view(), &options("transpose=true"))?.solve(&transposed)?;
            let y = System::new(matrix.view(), &Options::default())?.solve_adjoint(&adjoint.view().into())?.x;
            assert!(error(&x.to_vec()?, &expected) < 1e-6 && error(&y.values().to_vec()?, &expected) < 1e-6);
        }
    }
    Ok(())
}

/// A few steps of conjugate gradients, which are no linear map.
struct Inner(System<'static, f64>);

impl Preconditioner<f64> for Inner {
    fn apply_into(&mut self, r: &Vector<f64>, z: &mut Vector<f64>) -> Result<()> {
        z.copy_from(self.0.solve_many(&r.view().into(), None)?.x.values())
    }
}

fn an_inner_iteration_preconditions_fgmres(device: &Device) -> Result<()> {
    let (a, expected) = (gallery::matrix::<f64>("plane-20")?, Random(3).vector(400));
    let inner = Inner(System::new(a.to(device)?, &options("method=cg max_iterations=6"))?);
    let mut system = System::with_preconditioner(a.to(device)?, &options("method=fgmres rtol=1e-11"), inner)?;
    let solution = system.solve_many(&Vector::from(reference::product(&a, &expected)).into(), None)?;
    assert!(
        solution.report.iterations <= 20.0 && solution.report.attempts.len() == 1,
        "{:?}",
        solution.report
    );
    assert!(distance(solution.x.values().as_slice()?, &expected) < 1e-8);
    Ok(())
}

fn a_failed_preconditioner_gives_way(device: &Device) -> Result<()> {
    let a = sparse(&[[0.0, 1.0, 0.0], [2.0, 0.0, 1.0], [0.0, 1.0, 4.0]]).to(device)?;
    let solution = System::new(a.view(), &options("method=iterative"))?
        .solve_many(&Vector::from(vec![2.0, 5.0, 14.0]).into(), None)?;
    assert!(distance(solution.x.values().as_slice()?, &[1.0, 2.0, 3.0]) < 1e-7);
    assert_eq!(solution.report.preconditioner.as_deref(), Some("ilu0 shifted by 0.01"));
    assert!(solution.report.notes[0].contains("ilu0 failed"), "{:?}", solution.report);
    assert!(matches!(System::new(a, &options("strict=true")), Err(Error::SingularPivot { row: 0, .. })));
    Ok(())
}

fn a_batch_keeps_its_good_solutions(device: &Device) -> Result<()> {
    // Definite; indefinite; singular with a solution; singular without one.
    let a = [[2.0, 1.0, 1.0, 2.0], [1.0, 2.0, 2.0, 1.0], [0.7; 4], [0.7; 4]].concat();
    let b = Batch::new(4, (2, 1), Layout::RowMajor, vec![3.0, 3.0, 3.0, 3.0, 0.7, 0.7, 1.0, 0.0])?;
    let a = Batch::new(4, (2, 2), Layout::RowMajor, a)?.to(device)?;
    let solution = System::new(a, &Options::default())?.solve_many(&b, None)?;
    assert_eq!(Vec::from_iter(solution.report.failures.iter().map(|failure| failure.0)), [1, 3]);
    assert_fails(solution.report.check(), "not positive definite");
    let x: &[f64] = solution.x.values().as_slice()?;
    assert!(
        distance(&[x[0], x[1], x[4] + x[5]], &[1.0; 3]) < 1e-14
            && [2, 3, 6, 7].iter().all(|&i| x[i].is_nan())
    );
    Ok(())
}

/// `S G Gᴴ S`, for a random `G` of so many rows and columns and a diagonal `S` that spans so many decades.
fn gram<T: Number>(n: usize, rank: usize, decades: f64, random: &mut Random) -> Rows<T> {
    let g = hermitian::random::<T>(n, rank, random);
    let scales = Vec::from_iter((0..n).map(|_| 10f64.powf(decades / 2.0 * random.signed())));
    tabulate(n, n, |i, j| {
        let dot: Complex64 = g[i].iter().zip(&g[j]).map(|(x, y)| x.wide() * y.wide().conj()).sum();
        T::round(dot * (scales[i] * scales[j]))
    })
}

/// The sizes reach each kind of dense kernel and of front.
const SIZES: [usize; 5] = [3, 12, 40, 100, 200];

fn singular_matrices_factor_only_if_regularized(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let random = &mut Random(4);
        for (n, deficit) in SIZES.into_iter().flat_map(|n| [(n, 1), (n, n / 2)]) {
            let a = from_rows(&gram::<T>(n, n - deficit, 4.0, random))?;
            let (sparse, name) = (a.to_csr()?, format!("{n} rows of {}, less {deficit}", T::NAME));
            let factor_sparse = |regularize| {
                let options = cholesky::Options::default().regularize(regularize);
                cholesky::Analysis::new(sparse.pattern(), &options)?.factor(&*sparse.to(device)?)
            };
            let factor_dense = |regularize| {
                dense::Factor::with_options(
                    a.to(device)?,
                    dense::Triangle::Lower,
                    &dense::Options::default().regularize(regularize),
                )
            };
            for outcome in [factor_sparse(false).map(drop), factor_dense(false).map(drop)] {
                assert!(
                    matches!(outcome, Err(Error::NotPositiveDefinite { row, .. }) if row < n),
                    "{name}: {outcome:?}"
                );
            }

            let b = reference::product(&sparse, &hermitian::random::<T>(1, n, random)[0]);
            let (mut of_sparse, of_dense) =
                (factor_sparse(true).expect(&name), factor_dense(true).expect(&name));
            for (lifted, x) in [
                (of_sparse.perturbed_pivots(), of_sparse.solve(&upload(&b, device))?),
                (of_dense.perturbed_pivots(), of_dense.solve(&upload(&b, device))?),
            ] {
                let residual = error(&reference::product(&sparse, &x.to_vec()?), &b);
                assert!(
                    (deficit..deficit + 3).contains(&lifted) && residual < 30.0 * T::ROUNDING.sqrt(),
                    "{name}: {lifted}, {residual:e}"
                );
            }

            // Any other right-hand side has no solution.
            let b = upload(&hermitian::random::<T>(1, n, random)[0], device).into();
            let report =
                System::new(sparse.to(device)?, &options("method=direct"))?.solve_many(&b, None)?.report;
            assert_eq!((report.converged(), report.stop), (false, Stop::Singular), "{name}");
        }
        Ok(())
    }
    concurrently([run::<f32>, run::<f64>, run::<Complex32>, run::<Complex64>], |run| run(device))
}

/// The identity with `[1 1; 1 1 + 2ε]` in rows 0 and `k`. Its pivot in row `k` is positive, so only its size shows that it is lost.
fn a_lost_pivot_is_seen_in_any_row(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        for (n, k) in [3, 20, 45, 100].into_iter().flat_map(|n| (1..n).map(move |k| (n, k))) {
            let entry = |i, j| match (i, j) {
                _ if i == k && j == k => 1.0 + 2.0 * T::ROUNDING,
                (0, other) | (other, 0) if other == k => 1.0,
                _ => f64::from(i == j),
            };
            let values = tabulate(n, n, |i, j| T::round(entry(i, j).into())).concat();
            for layout in [Layout::RowMajor, Layout::ColumnMajor] {
                let a = Dense::new((n, n), layout, values.clone())?.to(device)?;
                let outcome = dense::Factor::new(a, dense::Triangle::Lower).map(drop);
                assert!(
                    matches!(outcome, Err(Error::NotPositiveDefinite { row, is_singular: true, .. }) if row == k),
                    "row {k} of {n}, in {}: {outcome:?}",
                    T::NAME
                );
            }
        }
        Ok(())
    }
    concurrently([run::<f32>, run::<f64>, run::<Complex32>, run::<Complex64>], |run| run(device))
}

fn scaled_matrices_are_not_singular(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let random = &mut Random(5);
        for n in SIZES {
            let ill_conditioned = hermitian::positive_definite::<T>(n, 0.01 / T::ROUNDING, 1.0, random);
            for a in [from_rows(&gram::<T>(n, 2 * n, 16.0, random))?, from_rows(&ill_conditioned)?] {
                let sparse = a.to_csr()?.to(device)?;
                let of_sparse =
                    cholesky::Analysis::new(sparse.pattern(), &Default::default())?.factor(&sparse)?;
                let of_dense = dense::Factor::new(a.to(device)?, dense::Triangle::Lower)?;
                assert!((of_sparse.log_determinant()? - of_dense.log_determinant()?).abs() < 0.1);
            }
        }
        Ok(())
    }
    concurrently([run::<f32>, run::<f64>], |run| run(device))
}

fn absent_entries_are_zeros(device: &Device) -> Result<()> {
    let matrices = [
        [[2.0, 1.0, 0.0], [1.0, 2.0, 0.0], [0.0, 0.0, 2.0]],
        [[4.0, 0.0, 0.0], [0.0, 4.0, 0.0], [0.0, 0.0, 4.0]],
        [[4.0, 0.0, 1.0], [0.0, 4.0, 0.0], [1.0, 0.0, 4.0]],
    ];
    let [first, fewer, other] = matrices.map(|rows| sparse(&rows).to(device).unwrap());
    for method in ["cholesky", "gmres"] {
        let mut system = System::new(first.view(), &options(&format!("method={method}")))?;
        assert!(matches!(system.refactor(other.view()), Err(Error::PatternChanged { .. })));
        assert_fails(system.solve(&vec![4.0; 3].into()), "no values");
        system.refactor(fewer.view())?;
        assert!(distance(system.solve(&vec![4.0; 3].into())?.as_slice()?, &[1.0; 3]) < 1e-15);
    }

    let mut factor = cholesky::Analysis::new(first.pattern(), &Default::default())?.factor(&first)?;
    factor.refactor_shifted(&first, 1.0)?;
    factor.refactor(&fewer)?;
    assert!((factor.log_determinant()? - 125f64.ln()).abs() < 1e-14);
    Ok(())
}
