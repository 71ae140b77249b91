//! Algebraic multigrid and CPR: their errors against known solutions, their iterations, and what they refuse.

use spargo::{
    Bsr, Complex64, Coo, Dense, Device, Error, Layout, Method, Options, Report, Result, Scalar, System,
    Vector,
    amg::{self, Coarsening, Hierarchy, NearNullSpace, Smoother},
    cpr, gallery,
    krylov::{self, Method::*},
    with_threads,
};

use crate::{reference, support::*};

crate::tests! {
    EachDevice: model_problems_take_few_iterations, iterations_hardly_grow_with_the_mesh, every_smoother_and_coarsening_converges,
        the_cycle_is_symmetric_and_definite, rigid_body_modes_help, elasticity_is_recognised_without_blocks,
        a_constant_null_space_is_no_obstacle, a_null_vector_may_become_one_unknown, identity_and_isolated_rows_are_fine, units_and_signs_change_nothing,
        single_and_complex_types_work, refactor_recomputes_every_level, a_small_matrix_is_inverted,
        unsuitable_matrices_are_refused_or_got_round, bad_options_are_refused, the_bits_repeat,
        cpr_follows_its_formula, cpr_finds_the_pressure, cpr_takes_weights_and_new_values, a_small_cycle_runs_every_kernel;
    Gpu: both_devices_build_the_same_levels;
}

fn with_amg(multigrid: amg::Options) -> Options {
    Options::default().amg(multigrid).strict(true).krylov(krylov::Options::default().rtol(1e-10))
}

/// Solves for a known solution, and checks the error.
fn solved(a: &Bsr<f64>, options: &Options, device: &Device) -> Result<Report> {
    let expected = Random(1).vector(a.shape().0);
    let (report, x) = solve_with(a, &reference::product(a, &expected), options, device)?;
    report.check()?;
    assert!(distance(&x, &expected) < 1e-5, "the error is {:e}", distance(&x, &expected));
    Ok(report)
}

#[track_caller]
fn assert_within(report: &Report, iterations: f64) {
    assert!(report.iterations <= iterations, "{} iterations: {:?}", report.iterations, report.hierarchy);
}

fn model_problems_take_few_iterations(device: &Device) -> Result<()> {
    for (name, method, iterations, complexity) in [
        ("poisson-2d-100", Cg, 20.0, 2.6),
        ("poisson-3d-24", Cg, 20.0, 3.2),
        ("anisotropic-2d-80", Cg, 45.0, 2.6),
        ("convection-3d-20", BiCgStab, 15.0, 4.0),
        ("cloud-3d-20", Cg, 20.0, 1.8),
        ("elasticity-2d-50", Cg, 60.0, 1.5),
    ] {
        let report = solved(&gallery::matrix(name)?, &with_amg(Default::default()), device)?;
        assert_within(&report, iterations);
        assert_eq!((report.method, report.preconditioner.as_deref()), (method.into(), Some("amg")));
        let hierarchy = report.hierarchy.expect("multigrid ran");
        assert!(
            hierarchy.levels() >= 3 && hierarchy.operator_complexity() < complexity,
            "{name}: {hierarchy:?}"
        );
    }
    Ok(())
}

fn iterations_hardly_grow_with_the_mesh(device: &Device) -> Result<()> {
    let [coarse, fine] = ["poisson-2d-64", "poisson-2d-256"]
        .map(|name| solved(&gallery::matrix(name)?, &with_amg(Default::default()), device));
    assert_within(&fine?, coarse?.iterations * 4.0 / 3.0);
    Ok(())
}

fn every_smoother_and_coarsening_converges(device: &Device) -> Result<()> {
    let a = gallery::matrix("poisson-2d-50")?;
    for coarsening in [Coarsening::Classical, Coarsening::Aggregation] {
        for smoother in [Smoother::L1Jacobi, Smoother::Chebyshev, Smoother::Dilu] {
            let options = |sweeps| {
                with_amg(amg::Options::default().coarsening(coarsening).smoother(smoother).sweeps(sweeps))
            };
            let (once, thrice) = (solved(&a, &options(1), device)?, solved(&a, &options(3), device)?);
            assert_within(&once, 40.0);
            assert_within(&thrice, once.iterations - 1.0);
        }
    }
    Ok(())
}

fn the_cycle_is_symmetric_and_definite(device: &Device) -> Result<()> {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    for (name, smoother) in [
        ("cloud-2d-30", Smoother::Auto),
        ("elasticity-2d-20", Smoother::Auto),
        ("anisotropic-2d-30", Smoother::Dilu),
    ] {
        let (a, random) = (gallery::matrix::<f64>(name)?, &mut Random(2));
        let mut m = Hierarchy::new(&a.to(device)?, &amg::Options::default().smoother(smoother))?;
        let mut cycle = |r: &[f64]| m.apply(&upload(r, device))?.into_vec();
        let (u, v) = (random.vector(a.shape().0), random.vector(a.shape().0));
        let (of_u, of_v) = (cycle(&u)?, cycle(&v)?);
        assert!((dot(&u, &of_v) - dot(&v, &of_u)).abs() < 1e-7 * dot(&u, &of_u), "{name}");

        // Repeated, e −= M⁻¹ A e lowers the energy each time, so the eigenvalues of M⁻¹ A lie between 0 and 2.
        let (mut error, mut energy) = (u, f64::INFINITY);
        for _ in 0..20 {
            let residual = reference::product(&a, &error);
            assert!(
                dot(&error, &residual) < std::mem::replace(&mut energy, dot(&error, &residual)),
                "{name}"
            );
            error.iter_mut().zip(cycle(&residual)?).for_each(|(error, correction)| *error -= correction);
        }
    }
    Ok(())
}

fn rigid_body_modes_help(device: &Device) -> Result<()> {
    for name in ["elasticity-2d-60", "elasticity-3d-14"] {
        let (a, points) = (gallery::matrix(name)?, gallery::coordinates(name)?);
        let with = |space| solved(&a, &with_amg(amg::Options::default().near_null_space(space)), device);
        let rigid = with(NearNullSpace::rigid_body_modes(&points)?)?;
        assert_within(&rigid, 0.8 * solved(&a, &with_amg(Default::default()), device)?.iterations);

        // In other units and far from the origin, they are the same modes.
        let moved = Vec::from_iter(points.values().as_slice()?.iter().map(|x| 1e-3 * x + 1e6));
        assert_within(
            &with(NearNullSpace::rigid_body_modes(&Dense::new(points.shape(), Layout::RowMajor, moved)?)?)?,
            rigid.iterations + 2.0,
        );
    }

    // The modes in the plane, written out, with one of them repeated.
    let (a, n) = (gallery::matrix("elasticity-2d-30")?, 1800);
    let row = |i: usize| {
        if i.is_multiple_of(2) {
            [1.0, 0.0, -((i / 60) as f64), 2.0]
        } else {
            [0.0, 1.0, (i / 2 % 30) as f64, 0.0]
        }
    };
    let vectors =
        NearNullSpace::vectors(&Dense::new((n, 4), Layout::RowMajor, Vec::from_iter((0..n).flat_map(row)))?)?;
    let from_points = NearNullSpace::rigid_body_modes(&gallery::coordinates("elasticity-2d-30")?)?;
    let [written, derived] = [vectors, from_points]
        .map(|space| solved(&a, &with_amg(amg::Options::default().near_null_space(space)), device));
    assert!((written?.iterations - derived?.iterations).abs() <= 1.0);
    Ok(())
}

fn elasticity_is_recognised_without_blocks(device: &Device) -> Result<()> {
    for name in ["elasticity-2d-30", "elasticity-3d-9"] {
        let (blocks, options) = (gallery::matrix::<f64>(name)?, with_amg(Default::default()));
        let (expected, found) =
            (solved(&blocks, &options, device)?, solved(&blocks.with_block_size(1)?, &options, device)?);
        assert_eq!(found.hierarchy, expected.hierarchy);
    }
    Ok(())
}

/// The Laplacian with no boundary values.
fn neumann(name: &str) -> Result<Bsr<'static, f64>> {
    let a = gallery::matrix::<f64>(name)?;
    let sums = reference::product(&a, &vec![1.0; a.shape().0]);
    Ok(changed(&a, |i, j, value| if i == j { value - sums[i] } else { value }))
}

fn a_constant_null_space_is_no_obstacle(device: &Device) -> Result<()> {
    let centred =
        |x: &[f64]| Vec::from_iter(x.iter().map(|value| value - x.iter().sum::<f64>() / x.len() as f64));
    for (name, coarsening) in [
        ("poisson-2d-60", Coarsening::Classical),
        ("poisson-3d-14", Coarsening::Aggregation),
        ("poisson-2d-8", Coarsening::Auto),
    ] {
        let a = neumann(name)?;
        let expected = centred(&Random(3).vector(a.shape().0));
        let options = with_amg(amg::Options::default().coarsening(coarsening));
        let (report, x) = solve_with(&a, &reference::product(&a, &expected), &options, device)?;
        assert_within(&report, 25.0);
        assert!(report.converged() && distance(&centred(&x), &expected) < 1e-7);

        // A right-hand side that does not sum to zero has no solution.
        assert!(!solve_with(&a, &vec![1.0; a.shape().0], &options, device)?.0.converged());
    }
    Ok(())
}

/// All spokes of a wheel depend on the hub, which is then the whole coarse level. Its diagonal entry is mere rounding.
fn a_null_vector_may_become_one_unknown(device: &Device) -> Result<()> {
    let (n, mut random) = (300, Random(8));
    let edges =
        Vec::from_iter((1..n).flat_map(|i| [(0, i, 2.0 + random.signed()), (i, i % (n - 1) + 1, 1.1)]));
    let a = laplacian(n, edges, |_| 0.0);
    let b = reference::product(&a, &random.vector(n));
    let (report, x) = solve_with(&a, &b, &with_amg(Default::default()).method(Cg), device)?;
    assert_eq!(report.hierarchy.as_ref().unwrap().sizes[1].0, 1);
    assert!(
        report.converged()
            && x.iter().all(|x| x.abs() < 10.0)
            && distance(&reference::product(&a, &x), &b) < 1e-9
    );
    assert_within(&report, 20.0);
    Ok(())
}

fn identity_and_isolated_rows_are_fine(device: &Device) -> Result<()> {
    let a = neumann("poisson-2d-60")?;
    let is_fixed = |i: usize| i < 60 || i.is_multiple_of(97);
    let replaced = changed(&a, |i, j, value| if is_fixed(i) { f64::from(i == j) } else { value });
    let eliminated =
        changed(
            &a,
            |i, j, value| if is_fixed(i) || is_fixed(j) && i != j { f64::from(i == j) } else { value },
        );
    for coarsening in [Coarsening::Classical, Coarsening::Aggregation] {
        for a in [&replaced, &eliminated] {
            assert_within(
                &solved(a, &with_amg(amg::Options::default().coarsening(coarsening)), device)?,
                25.0,
            );
        }
    }

    // With nothing but such rows, the smoother is the whole cycle.
    let report = solved(
        &changed(&a, |i, j, _| f64::from(i == j) * (i + 1) as f64),
        &with_amg(Default::default()),
        device,
    )?;
    assert_eq!((report.iterations, report.hierarchy.map(|it| it.levels())), (1.0, Some(1)));
    Ok(())
}

fn units_and_signs_change_nothing(device: &Device) -> Result<()> {
    for name in ["cloud-2d-40", "elasticity-2d-20"] {
        let (a, options) = (gallery::matrix(name)?, with_amg(Default::default()));
        let plain = solved(&a, &options, device)?;
        for factor in [-1.0, 2f64.powi(200), 2f64.powi(-200)] {
            let scaled = solved(&changed(&a, |_, _, value| factor * value), &options, device)?;
            assert_eq!(
                (scaled.iterations, scaled.method, &scaled.hierarchy),
                (plain.iterations, Cg.into(), &plain.hierarchy)
            );
        }
    }
    Ok(())
}

fn single_and_complex_types_work(device: &Device) -> Result<()> {
    fn check<T: Scalar>(
        a: &Bsr<T>,
        coarsening: Coarsening,
        device: &Device,
        error: impl Fn(T) -> f64,
    ) -> Result<()> {
        let options = Options::default().amg(amg::Options::default().coarsening(coarsening)).strict(true);
        let (report, x) =
            solve_with(a, &reference::product(a, &vec![T::ONE; a.shape().0]), &options, device)?;
        assert_within(&report, 20.0);
        assert!(report.converged() && x.into_iter().all(|x| error(x - T::ONE) < 1e-2));
        Ok(())
    }
    // Diffusion in the frequency domain, which is complex symmetric.
    let real = gallery::matrix::<f64>("poisson-2d-40")?;
    let values =
        Vec::from_iter(real.entries()?.map(|(i, j, value)| Complex64::new(value, 0.02 * f64::from(i == j))));
    let complex = Bsr::new(real.pattern().clone(), values)?;
    concurrently([Coarsening::Classical, Coarsening::Aggregation], |coarsening| {
        check(&real.cast::<f32>()?, coarsening, device, |x| x.abs().into())?;
        check(&complex, coarsening, device, Complex64::norm)?;
        check(&complex.cast::<spargo::Complex32>()?, coarsening, device, |z| z.norm().into())
    })
}

fn refactor_recomputes_every_level(device: &Device) -> Result<()> {
    for (name, smoother) in [
        ("poisson-2d-50", Smoother::Auto),
        ("convection-2d-50", Smoother::Dilu),
        ("elasticity-2d-25", Smoother::Auto),
    ] {
        let a = gallery::matrix::<f64>(name)?;
        let r = upload(&Random(4).vector(a.shape().0), device);
        let mut m = Hierarchy::new(&a.to(device)?, &amg::Options::default().smoother(smoother))?;
        let first = m.apply(&r)?.into_vec()?;
        m.refactor(&changed(&a, |_, _, value| 4.0 * value))?;
        assert_eq!(Vec::from_iter(m.apply(&r)?.into_vec()?.iter().map(|z| 4.0 * z)), first);

        assert!(matches!(
            m.refactor(&changed(&a, |i, _, value| if i == 77 { f64::NAN } else { value })),
            Err(Error::NotFinite { row: 77, .. })
        ));
        assert_fails(m.apply(&r), "the last refactor failed");
        assert!(matches!(m.refactor(&gallery::matrix("poisson-2d-49")?), Err(Error::PatternChanged { .. })));
        m.refactor(&a.to(device)?)?;
        assert_eq!(m.apply(&r)?.into_vec()?, first);
    }
    Ok(())
}

fn a_small_matrix_is_inverted(device: &Device) -> Result<()> {
    let report = solved(&gallery::matrix("convection-2d-9")?, &with_amg(Default::default()), device)?;
    assert_eq!((report.iterations, report.hierarchy.map(|it| it.levels())), (0.5, Some(1)));
    let empty = Coo::<f64>::new((0, 0))?.into_csr()?.to(device)?;
    assert!(Hierarchy::new(&empty, &Default::default())?.apply(&Vector::zeros(0, device)?)?.is_empty());
    Ok(())
}

/// The Laplacian of a graph with these edges, plus a small shift.
pub fn graph_laplacian(n: usize, edges: impl Iterator<Item = (usize, usize)>) -> Result<Bsr<'static, f64>> {
    let mut coo = Coo::new((n, n))?;
    for (i, j) in edges {
        [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)]
            .into_iter()
            .try_for_each(|(i, j, value)| coo.push(i, j, value))?;
    }
    (0..n).try_for_each(|i| coo.push(i, i, 0.01))?;
    coo.into_csr().map(Bsr::from)
}

fn unsuitable_matrices_are_refused_or_got_round(device: &Device) -> Result<()> {
    let (random, n) = (&mut Random(5), 8000);
    let hollow = changed(
        &gallery::matrix("poisson-2d-20")?,
        |i, j, value| if (i, j) == (33, 33) { 0.0 } else { value },
    );
    let star = graph_laplacian(n, (1..n).flat_map(|i| [(i - 1, i), (5, i)]))?;
    let expander = graph_laplacian(4 * n, (0..16 * n).map(|k| (k / 4, random.below(4 * n))))?;
    for (a, words) in
        [(hollow, "row 33 has a zero on the diagonal"), (star, "row 5 is dense"), (expander, "would fill in")]
    {
        assert_fails(Hierarchy::new(&a.to(device)?, &Default::default()), words);
        let report = solved(&a, &with_amg(Default::default()).strict(false), device)?;
        assert!(report.notes[0].contains(words) && report.hierarchy.is_none(), "{report:?}");
    }
    Ok(())
}

fn bad_options_are_refused(device: &Device) -> Result<()> {
    let (a, plain) = (gallery::matrix::<f64>("elasticity-2d-10")?.to(device)?, amg::Options::default);
    let table = |rows: usize, columns: usize, value: f64| {
        Dense::new((rows, columns), Layout::RowMajor, vec![value; rows * columns])
    };
    let with = |space| Hierarchy::new(&a, &plain().near_null_space(space));
    assert_fails(with(NearNullSpace::vectors(&table(199, 2, 1.0)?)?), "has 199 rows, but the matrix 200");
    assert_fails(with(NearNullSpace::rigid_body_modes(&table(100, 3, 1.0)?)?), "100 nodes in 3 dimensions");
    assert_fails(NearNullSpace::vectors(&table(200, 17, 1.0)?), "1 to 16 columns");
    assert_fails(NearNullSpace::vectors(&table(200, 1, 0.0)?), "all zeros");
    assert_fails(NearNullSpace::rigid_body_modes(&table(100, 2, f64::NAN)?), "NaN");
    assert_fails(Hierarchy::new(&a, &plain().sweeps(0)), "sweeps must be from 1 to 8");
    assert_fails(Hierarchy::new(&a, &plain().strength(f64::NAN)), "strength must be from 0 to 1");
    assert_fails(Hierarchy::new(&sparse(&[[1.0, 2.0]]), &plain()), "square");

    let stages = |options: cpr::Options| cpr::Preconditioner::new(&a, &options);
    assert_fails(stages(cpr::Options::default().pressure_index(2)), "below the block size 2");
    assert_fails(stages(cpr::Options::default().weights(&[1.0; 100])), "has 100 entries, but needs 200");
    assert_fails(stages(cpr::Options::default().weights(&[0.0; 200])), "cell 0 are all zero");
    assert_fails(
        cpr::Preconditioner::new(&a.with_block_size(1)?, &Default::default()),
        "give the block size",
    );
    Ok(())
}

fn the_bits_repeat(device: &Device) -> Result<()> {
    for (name, preconditioner) in
        [("cloud-3d-22", "amg"), ("elasticity-2d-70", "amg"), ("waterflood-30x30x8", "cpr")]
    {
        let (a, options) =
            (gallery::matrix::<f64>(name)?, Options::default().set("preconditioner", preconditioner)?);
        let b = Random(6).vector(a.shape().0);
        let [one, several] =
            [1, 5].map(|threads| with_threads(threads, || solve_with(&a, &b, &options, device))?);
        assert_eq!(bits(&one?.1), bits(&several?.1), "{name}");
    }
    Ok(())
}

fn both_devices_build_the_same_levels(gpu: &Device) -> Result<()> {
    for name in ["poisson-3d-20", "anisotropic-2d-50", "convection-2d-60", "cloud-3d-18", "elasticity-3d-12"]
    {
        let mut options = amg::Options::default();
        if let Ok(points) = gallery::coordinates(name) {
            options = options.near_null_space(NearNullSpace::rigid_body_modes(&points)?);
        }
        let a = gallery::matrix::<f64>(name)?;
        let r = Random(7).vector(a.shape().0);
        let [host, card] = [&Device::cpu(), gpu].map(|device| {
            let mut m = Hierarchy::new(&a.to(device)?, &options)?;
            Ok::<_, Error>((m.summary().clone(), m.apply(&upload(&r, device))?.into_vec()?))
        });
        let (host, card) = (host?, card?);
        assert_eq!(host.0, card.0, "{name}");
        // Where weights tie, as on a regular grid, rounding decides which are kept.
        assert!(distance(&card.1, &host.1) < if name.starts_with("cloud") { 1e-12 } else { 1e-2 }, "{name}");
    }
    Ok(())
}

/// With so few cells the pressure is solved exactly, so dense algebra gives each stage.
fn cpr_follows_its_formula(device: &Device) -> Result<()> {
    let (a, cells) = (gallery::matrix::<f64>("waterflood-5x4x3")?, 60);
    let (dense, r) = (a.to_dense()?, Random(8).vector(2 * cells));
    let entry = |i, j| dense.get(i, j).unwrap();
    let combined = |cell: usize, equation: &dyn Fn(usize) -> f64| {
        entry(2 * cell + 1, 2 * cell + 1) * equation(2 * cell)
            - entry(2 * cell, 2 * cell + 1) * equation(2 * cell + 1)
    };
    let pressure_matrix =
        Vec::from_iter((0..cells * cells).map(|k| combined(k / cells, &|i| entry(i, 2 * (k % cells)))));
    let mut system = System::new(
        Dense::new((cells, cells), Layout::RowMajor, pressure_matrix)?,
        &Options::default().method(Method::Lu),
    )?;
    let p =
        system.solve(&Vec::from_iter((0..cells).map(|cell| combined(cell, &|i| r[i]))).into())?.into_vec()?;
    let spread = Vec::from_iter(p.iter().flat_map(|&p| [p, 0.0]));
    let remainder =
        Vec::from_iter(r.iter().zip(reference::product(&a, &spread)).map(|(r, product)| r - product));
    let second = reference::precondition(&a, spargo::ilu::Kind::Ilu0, &remainder);
    let expected = Vec::from_iter(spread.iter().zip(second).map(|(first, second)| first + second));

    let z = cpr::Preconditioner::new(&a.to(device)?, &Default::default())?.apply(&upload(&r, device))?;
    assert!(distance(&z.into_vec()?, &expected) < 1e-8);
    Ok(())
}

fn with_cpr(pressure: cpr::Options) -> Options {
    Options::default().cpr(pressure).strict(true).krylov(krylov::Options::default().rtol(1e-12))
}

fn cpr_finds_the_pressure(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("waterflood-30x40x6")?;
    let mut exchanged = Coo::new(a.shape())?;
    a.entries()?.try_for_each(|(i, j, value)| exchanged.push(i, j ^ 1, value))?;
    let incomplete =
        solved(&a, &with_cpr(Default::default()).preconditioner(Some(Default::default())), device)?;
    for (a, index) in [(a, 0), (exchanged.into_csr()?.to_bsr(2)?, 1)] {
        let report = solved(&a, &with_cpr(Default::default()), device)?;
        assert_eq!((report.pressure_index, report.preconditioner.as_deref()), (Some(index), Some("cpr")));
        assert_within(&report, incomplete.iterations / 4.0);
    }
    Ok(())
}

fn cpr_takes_weights_and_new_values(device: &Device) -> Result<()> {
    // The sum of the two equations is that of the whole volume.
    let a = gallery::matrix::<f64>("waterflood-20x20x4")?;
    let own = cpr::Options::default().weights(&vec![1.0; a.shape().0]);
    assert_within(&solved(&a, &with_cpr(own.clone()), device)?, 40.0);

    let (r, mut results) = (upload(&Random(9).vector(a.shape().0), device), Vec::new());
    for options in [own, cpr::Options::default()] {
        let mut m = cpr::Preconditioner::new(&a.to(device)?, &options)?;
        let first = m.apply(&r)?.into_vec()?;
        m.refactor(&changed(&a, |_, _, value| value / 8.0))?;
        assert_eq!(Vec::from_iter(m.apply(&r)?.into_vec()?.iter().map(|z| z / 8.0)), first);
        results.push(first);
    }
    assert!(distance(&results[0], &results[1]) > 1e-3);
    Ok(())
}

/// It is small enough for a sanitizer.
fn a_small_cycle_runs_every_kernel(device: &Device) -> Result<()> {
    let modes = NearNullSpace::rigid_body_modes(&gallery::coordinates("elasticity-2d-12")?)?;
    for (name, options) in [
        ("poisson-3d-8", amg::Options::default()),
        ("elasticity-2d-12", amg::Options::default().near_null_space(modes).smoother(Smoother::Dilu)),
    ] {
        let a = gallery::matrix::<f64>(name)?.with_block_size(1)?;
        let ones = vec![1.0; a.shape().0];
        let z = Hierarchy::new(&a.to(device)?, &options)?
            .apply(&upload(&reference::product(&a, &ones), device))?;
        assert!(distance(&z.into_vec()?, &ones) < 0.7, "{name}");
    }
    Ok(())
}
