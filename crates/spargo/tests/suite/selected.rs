//! Selected inverses and gradients, against dense inverses, solves and finite differences.

use faer::{Mat, linalg::solvers::DenseSolveCore};
use spargo::{
    Bsr, Complex32, Complex64, Dense, Device, Error, Layout, Result,
    cholesky::{Options, Ordering, Selected},
    gallery,
    ldl::{self, Symmetry},
    with_threads,
};

use crate::{
    analysis::{Edges, edges_of, network, shuffled},
    cholesky::{factor, filtered, for_each_type, matrix, noise, solve},
    hermitian::{self, Number, Rows, tabulate},
    indefinite::{self, KINDS},
    support::*,
};

crate::tests! {
    EachDevice: an_inverse_by_hand, random_matrices_match_their_inverses, large_fronts_match_solves,
        every_storage_gives_the_same_inverse, indefinite_matrices_match_their_inverses, large_indefinite_fronts_match_solves,
        gradients_match_finite_differences, a_singular_matrix_has_no_inverse, the_bits_are_the_same_every_time,
        a_growth_of_the_factor_costs_no_digits, thin_and_thick_fronts_at_a_small_size;
}

pub fn dense_of<T: Number>(a: &Bsr<T>) -> Result<Mat<Complex64>> {
    let mut dense = Mat::zeros(a.shape().0, a.shape().1);
    a.to(&Device::cpu())?.entries()?.for_each(|(i, j, value)| dense[(i, j)] = value.wide());
    Ok(dense)
}

/// The largest error of a selected inverse, over the largest entry of the `whole` one.
pub fn error_of<T: Number>(selected: &Selected<T>, whole: &Mat<Complex64>) -> Result<f64> {
    let (entries, diagonal) = (selected.entries.to(&Device::cpu())?, selected.diagonal.to_vec()?);
    assert_eq!(diagonal.len(), whole.nrows());
    let found = entries.entries()?.chain(diagonal.into_iter().enumerate().map(|(i, value)| (i, i, value)));
    let errors = found.map(|(i, j, value)| (value.wide() - whole[(i, j)]).norm().min(f64::INFINITY));
    Ok(errors.fold(0.0, f64::max) / whole.norm_max().max(f64::MIN_POSITIVE))
}

/// Compares some columns of the inverse of a matrix that stores both triangles with solves.
pub fn check_columns<T: Number>(
    selected: &Selected<T>,
    tolerance: f64,
    mut solve: impl FnMut(&[T]) -> Result<Vec<T>>,
) -> Result<()> {
    let (entries, diagonal) = (selected.entries.to(&Device::cpu())?, selected.diagonal.to_vec()?);
    let n = diagonal.len();
    for column in (0..12).map(|k| k * (n - 1) / 11) {
        let mut unit = vec![T::default(); n];
        unit[column] = T::ONE;
        let expected = solve(&unit)?;
        let size = expected.iter().map(|x| x.wide().norm()).fold(0.0, f64::max);
        for (i, _, value) in
            entries.entries()?.filter(|it| it.1 == column).chain([(column, column, diagonal[column])])
        {
            let error = (value - expected[i]).wide().norm() / size;
            assert!(
                error <= tolerance,
                "{error:e} at ({i}, {column}) of {:?} in {}",
                entries.pattern(),
                T::NAME
            );
        }
    }
    Ok(())
}

fn an_inverse_by_hand(device: &Device) -> Result<()> {
    // The inverse is [3 2 1; 2 4 2; 1 2 3] / 4.
    let a = sparse(&[[2.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 2.0]]);
    let mut factor = factor(&a, &Options::default(), device)?;
    let inverse = factor.selected_inverse()?;
    assert_eq!(inverse.entries.pattern(), a.pattern());
    assert!(distance(&inverse.entries.values().to_vec()?, &[0.75, 0.5, 0.5, 1.0, 0.5, 0.5, 0.75]) < 1e-15);
    assert!(distance(&factor.inverse_diagonal()?.to_vec()?, &[0.75, 1.0, 0.75]) < 1e-15);
    // The solves share their memory with the inversion.
    assert!(distance(&solve(&mut factor, &[1.0, 0.0, 1.0])?, &[1.0; 3]) < 1e-15);

    let mut swap = crate::ldl::factor(&sparse(&[[0.0, 4.0], [4.0, 0.0]]), device)?;
    assert!(distance(&swap.selected_inverse()?.entries.values().to_vec()?, &[0.25; 2]) < 1e-15);
    assert!(swap.inverse_diagonal()?.to_vec()?.iter().all(|x: &f64| x.abs() < 1e-16));
    Ok(())
}

fn random_matrices_match_their_inverses(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        for seed in 0..24 {
            let mut random = Random(seed);
            let n = if seed < 3 { seed as usize } else { 1 + random.below(260) };
            let (reach, sparsity) = (1 + random.below(n), 1 + random.below(6));
            let edges: Edges = random.places(n, reach).into_iter().step_by(sparsity).collect();
            let a = matrix::<T>(n, &edges, &mut random)?;
            let orderings = [Ordering::Auto, Ordering::Natural, Ordering::Given(shuffled(n, &mut random))];
            let options =
                Options::default().ordering(orderings[seed as usize % 3].clone()).relax(seed % 4 > 0);
            let inverse = factor(&a, &options, device)?.selected_inverse()?;
            let error = error_of(&inverse, &dense_of(&a)?.partial_piv_lu().inverse())?;
            assert!(error < 500.0 * T::ROUNDING, "{error:e} for seed {seed} in {}", T::NAME);
        }
        Ok(())
    }
    for_each_type!(run, device)
}

/// Between them they have many thin fronts, fronts of many tiles, accumulators, many roots, and a long chain.
fn large_patterns(random: &mut Random) -> Result<[((usize, Edges), Ordering); 6]> {
    let dense_rows = (0..3000).flat_map(|i| (3000..3060).map(move |j| (i, j))).collect();
    Ok([
        (edges_of("plane-130")?, Ordering::Dissection),
        (edges_of("solid-11")?, Ordering::Dissection),
        ((3000, network(3000, 3, random)), Ordering::Amd),
        ((1500, random.places(1500, 40)), Ordering::Natural),
        ((4000, (0..2000).map(|i| (i, 3999 - i)).collect()), Ordering::Dissection),
        ((3060, dense_rows), Ordering::Auto),
    ])
}

fn large_fronts_match_solves(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let mut random = Random(2);
        for ((n, edges), ordering) in large_patterns(&mut random)? {
            let mut factor = factor(
                &*matrix::<T>(n, &edges, &mut random)?,
                &Options::default().ordering(ordering),
                device,
            )?;
            check_columns(&factor.selected_inverse()?, 500.0 * T::ROUNDING, |b| solve(&mut factor, b))?;
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn every_storage_gives_the_same_inverse(device: &Device) -> Result<()> {
    let (n, edges) = edges_of("solid-4")?;
    let a = matrix::<Complex64>(n, &edges, &mut Random(3))?;
    let whole = dense_of(&a)?.partial_piv_lu().inverse();
    for keep in [usize::ge, usize::le, |_: &usize, _: &usize| true] {
        for (layout, expected) in
            [(Layout::RowMajor, whole.clone()), (Layout::ColumnMajor, whole.transpose().to_owned())]
        {
            let turn = |value: Complex64| if layout == Layout::RowMajor { value } else { value.conj() };
            let scalars = filtered(&a, |i, j, value| keep(&i, &j).then_some(turn(value)))?;
            for stored in [scalars.to_bsr(1)?, scalars.to_bsr(3)?] {
                let options = ldl::Options::default().layout(layout).symmetry(Symmetry::Hermitian);
                for inverse in [
                    factor(&stored, &Options::default().layout(layout), device)?.selected_inverse()?,
                    ldl::Factor::new(&stored.to(device)?, &options)?.selected_inverse()?,
                ] {
                    assert_eq!(inverse.entries.pattern(), stored.pattern());
                    assert!(error_of(&inverse, &expected)? < 1e-13);
                }
            }
        }
    }
    Ok(())
}

fn indefinite_matrices_match_their_inverses(device: &Device) -> Result<()> {
    fn run<T: Number>(symmetry: Symmetry, device: &Device) -> Result<()> {
        let (random, mut compared) = (&mut Random(5), 0);
        let rounds = std::env::var("SPARGO_TRIALS").map_or(1, |trials| trials.parse().unwrap());
        for (kind, n) in
            (0..rounds).flat_map(|_| KINDS).flat_map(|kind| [4, 17, 33, 70, 150].map(|n| (kind, n)))
        {
            let rows = indefinite::matrix::<T>(kind, n, symmetry, random);
            let (a, spectrum) = (indefinite::compressed(&rows)?, indefinite::eigenvalues(&rows, symmetry));
            let Some(inertia) = indefinite::inertia::<T>(&spectrum) else { continue };
            let inverse = ldl::Factor::new(&*a.to(device)?, &ldl::Options::default().symmetry(symmetry))?
                .selected_inverse();
            if inertia.zero > 0 {
                assert!(matches!(inverse, Err(Error::Singular { .. })), "{kind:?} of {n}");
                continue;
            }
            let sizes = spectrum.iter().map(|it| it.abs());
            let condition = sizes.clone().fold(0.0, f64::max) / sizes.fold(f64::INFINITY, f64::min);
            let error = error_of(&inverse?, &dense_of(&a)?.partial_piv_lu().inverse())?;
            assert!(
                error < 1000.0 * condition * T::ROUNDING,
                "{error:e} at {condition:e}: {kind:?} of {n} in {}",
                T::NAME
            );
            compared += 1;
        }
        assert!(compared >= 12, "{compared}");
        Ok(())
    }
    use Symmetry::{Hermitian, Symmetric};
    type Run = fn(Symmetry, &Device) -> Result<()>;
    let runs: [(Run, _); 5] = [
        (run::<f32>, Hermitian),
        (run::<f64>, Hermitian),
        (run::<Complex64>, Hermitian),
        (run::<Complex32>, Symmetric),
        (run::<Complex64>, Symmetric),
    ];
    concurrently(runs, |(run, symmetry)| run(symmetry, device))
}

/// These pivots pass, but the inversion loses the square of their growth, in entries that A Z hardly depends on.
fn a_growth_of_the_factor_costs_no_digits(device: &Device) -> Result<()> {
    for seed in 0..12 {
        // [I Bᵀ; B −δ I] is well conditioned, and the order takes the small pivots first.
        let (random, m) = (&mut Random(seed), 40);
        let (delta, mut coo) = (10f64.powi(-2 - seed as i32 % 4), spargo::Coo::new((3 * m, 3 * m))?);
        for i in 0..m {
            coo.push(i, i, -delta)?;
            for (j, value) in [(m + i, 1.0), (m + random.below(2 * m), random.signed() / 2.0)] {
                coo.push(i, j, value).and_then(|()| coo.push(j, i, value))?;
            }
        }
        (m..3 * m).try_for_each(|i| coo.push(i, i, 1.5 + random.signed()))?;
        let (a, signs) = (coo.into_csr()?, Vec::from_iter((0..3 * m).map(|i| if i < m { -1 } else { 1 })));
        let options = ldl::Options::default().signs(signs).ordering(Ordering::Natural);
        let inverse = ldl::Factor::new(&*a.to(device)?, &options)?.selected_inverse()?;
        let error = error_of(&inverse, &dense_of(&a)?.partial_piv_lu().inverse())?;
        assert!(error < 1e-10, "{error:e} for seed {seed}");
    }
    Ok(())
}

fn large_indefinite_fronts_match_solves(device: &Device) -> Result<()> {
    fn run<T: Number>(name: &str, device: &Device) -> Result<()> {
        let mut factor = crate::ldl::factor(&gallery::matrix::<T>(name)?, device)?;
        check_columns(&factor.selected_inverse()?, 1e-9, |b| crate::ldl::solve(&mut factor, b))
    }
    ["control-2d-70", "control-3d-12", "stokes-2d-60", "stokes-3d-10"]
        .into_iter()
        .try_for_each(|name| run::<f64>(name, device))?;
    ["helmholtz-2d-130", "helmholtz-3d-20"].into_iter().try_for_each(|name| run::<Complex64>(name, device))
}

/// Checks the derivative of `Re tr(Wᴴ G⁻¹ B)` along a random change of the matrix's entries.
fn check_gradient<T: Number>(
    n: usize,
    edges: &Edges,
    ordering: Ordering,
    width: usize,
    device: &Device,
) -> Result<()> {
    const STEP: f64 = 1e-7;
    let (random, options) = (&mut Random(n as u64), Options::default().ordering(ordering));
    let (a, change) = (matrix::<T>(n, edges, random)?, matrix::<T>(n, edges, random)?);
    let (b, w): (Rows<T>, Rows<T>) =
        (hermitian::random(n, width, random), hermitian::random(n, width, random));
    let placed = |rows: &Rows<T>| Dense::new((n, width), Layout::RowMajor, rows.concat())?.to(device);
    let dot = |x: &[T], y: &[T]| x.iter().zip(y).map(|(x, y)| (x.wide().conj() * y.wide()).re).sum::<f64>();

    let (mut own, mut x) = (factor(&a, &options, device)?, placed(&b)?);
    let mut u = placed(&tabulate(n, width, |i, j| -w[i][j]))?;
    own.solve_forward_in_place(&mut x).and_then(|()| own.solve_backward_in_place(&mut u))?;
    let gradient = own.gradient(&u, &x)?.entries.values().to_vec()?;
    let found = dot(&gradient, change.values().as_slice()?);

    // In double precision, whatever the type.
    let value_at = |step: f64| {
        let moved = a.cast::<Complex64>()?.add_scaled(step.into(), &change.cast()?)?;
        let mut x =
            Dense::new((n, width), Layout::RowMajor, Vec::from_iter(b.concat().iter().map(|b| b.wide())))?;
        factor(&moved, &options, &Device::cpu())?.solve_forward_in_place(&mut x)?;
        Ok::<f64, Error>(
            w.concat().iter().zip(x.values().as_slice()?).map(|(w, x)| (w.wide().conj() * x).re).sum(),
        )
    };
    let expected = (value_at(STEP)? - value_at(-STEP)?) / (2.0 * STEP);
    let tolerance = (1e-6 + 100.0 * T::ROUNDING) * dot(&gradient, &gradient).sqrt();
    assert!((found - expected).abs() < tolerance, "{found} for {expected}: {n} rows of {}", T::NAME);
    Ok(())
}

fn gradients_match_finite_differences(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let mut random = Random(7);
        check_gradient::<T>(1, &Vec::new(), Ordering::Auto, 1, device)?;
        check_gradient::<T>(
            150,
            &random.places(150, 150),
            Ordering::Given(shuffled(150, &mut random)),
            3,
            device,
        )?;
        for (name, width) in [("plane-100", 1), ("solid-7", 2)] {
            let (n, edges) = edges_of(name)?;
            check_gradient::<T>(n, &edges, Ordering::Dissection, width, device)?;
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn a_singular_matrix_has_no_inverse(device: &Device) -> Result<()> {
    let singular = sparse(&[[1.0, -1.0], [-1.0, 1.0]]);
    let mut lifted = factor(&singular, &Options::default().regularize(true), device)?;
    assert!(matches!(lifted.selected_inverse(), Err(Error::NotPositiveDefinite { .. })));
    assert!(matches!(crate::ldl::factor(&singular, device)?.inverse_diagonal(), Err(Error::Singular { .. })));
    assert!(
        lifted.refactor(&sparse(&[[1.0, 2.0], [2.0, 1.0]])).is_err() && lifted.inverse_diagonal().is_err()
    );

    let tiny = sparse(&[[1e-39_f32]]);
    assert_fails(
        factor(&tiny, &Options::default(), device)?.inverse_diagonal(),
        "the inverse holds a NaN or an infinity in row 0",
    );
    Ok(())
}

fn the_bits_are_the_same_every_time(device: &Device) -> Result<()> {
    let (n, edges) = edges_of("solid-12")?;
    let a = matrix::<f64>(n, &edges, &mut Random(9))?;
    let inverses = |threads| {
        with_threads(threads, || {
            let mut factor = factor(&a, &Options::default(), device)?;
            (0..3)
                .map(|_| Ok(bits(&factor.selected_inverse()?.entries.values().to_vec()?)))
                .collect::<Result<Vec<_>>>()
        })?
    };
    let all = [inverses(1)?, inverses(3)?].concat();
    assert!(all.iter().all(|inverse| *inverse == all[0]));
    Ok(())
}

/// Small enough for a sanitizer, with a level of thin fronts that have children, and a root of several tiles.
fn thin_and_thick_fronts_at_a_small_size(device: &Device) -> Result<()> {
    let (n, edges) = edges_of("plane-90")?;
    let a = matrix::<f64>(n, &edges, &mut Random(1))?;
    let (mut cholesky, mut ldl) = (factor(&a, &Options::default(), device)?, crate::ldl::factor(&a, device)?);
    let inverse = cholesky.selected_inverse()?.entries.values().to_vec()?;
    assert!(distance(&ldl.selected_inverse()?.entries.values().to_vec()?, &inverse) < 1e-13);

    // ‖G⁻¹ b‖² / 2 has the gradient −x xᵀ / 2, where x = A⁻¹ b.
    let b = noise::<f64>(n, 2);
    let (x, mut half) = (solve(&mut cholesky, &b)?, Dense::from(upload(&b, device)));
    cholesky.solve_forward_in_place(&mut half)?;
    let gradient = cholesky.gradient(&upload(&x, device).into(), &half)?.entries;
    let expected = Vec::from_iter(a.entries()?.map(|(i, j, _)| x[i] * x[j] / 2.0));
    assert!(distance(&gradient.values().to_vec()?, &expected) < 1e-12);
    Ok(())
}
