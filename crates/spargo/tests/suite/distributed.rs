//! Distributed solves, against known solutions and against the same on one rank.

use std::{cmp::Ordering, sync::atomic::Ordering::Relaxed};

use spargo::{
    Batch, Bsr, Complex64, Coo, Dense, Device, Layout, Options, Report, Result, Scalar, System,
    amg::NearNullSpace,
    distributed::{Matrix, Partitioned, Ranks, Solver},
    gallery, with_threads,
};

use crate::{
    hermitian::Number,
    reference,
    spread::{Cuts, joined, solved},
    support::*,
    threads::on_ranks,
};

crate::tests! {
    EachDevice: the_product_is_that_of_the_whole_matrix, blocks_may_come_in_any_order_and_repeat, every_method_and_preconditioner_solves,
        random_systems_are_solved_on_random_ranks, each_rank_factors_its_own_block, an_overlap_saves_iterations,
        multigrid_hardly_notices_the_ranks, every_smoother_spans_the_ranks, rigid_body_modes_span_the_ranks, cpr_hardly_notices_the_ranks,
        single_and_complex_types_work, the_transpose_and_other_blocks_are_solved, refactor_keeps_the_plans,
        the_rule_for_success_sees_all_ranks, a_null_space_is_found_across_ranks, a_barrier_hides_no_error, a_flow_hides_no_error, the_bits_repeat, one_rank_is_a_system,
        a_whole_matrix_is_partitioned, a_small_solve_runs_every_kernel;
    Host: a_partition_is_even_and_compact;
}

/// The weights of the ranks' shares. Some have no rows.
const SHARES: [&[usize]; 3] = [&[1, 1], &[0, 3, 1, 0, 2], &[1; 7]];

/// Solves for a known solution, and checks the error.
fn solve(a: &Bsr<f64>, shares: &[usize], options: &str, device: &Device) -> Result<Report> {
    let expected = Random(1).vector(a.shape().0);
    let parsed = |_: &Ranks| format!("rtol=1e-10 {options}").parse().unwrap();
    let (report, x) = Cuts::of(a, shares).solve(a, &reference::product(a, &expected), parsed, device)?;
    report.check()?;
    assert!(
        distance(&x, &expected) < 1e-5,
        "the error is {:e} with {options} on {shares:?}",
        distance(&x, &expected)
    );
    Ok(report)
}

fn the_product_is_that_of_the_whole_matrix(device: &Device) -> Result<()> {
    let mut random = Random(2);
    for (b, shares) in [1, 3, 2].into_iter().zip(SHARES) {
        let places = random.places(300, 120);
        let (a, x) = (random.matrix(300, b, places), random.vector(300 * b));
        let cuts = Cuts::of(&a, shares);
        let (order, y) = joined(on_ranks(cuts.size(), |ranks, _| {
            let rows = cuts.matrix(ranks, &a, device)?;
            assert_eq!(rows.own_rows(), cuts.own(ranks, b));
            Ok((rows.order(), rows.apply(&upload(&x[rows.own_rows()], device))?.into_vec()?))
        }))?;
        assert_eq!(order, 300 * b);
        assert!(distance(&y, &reference::product(&a, &x)) < 1e-14);
    }
    Ok(())
}

fn blocks_may_come_in_any_order_and_repeat(device: &Device) -> Result<()> {
    // The rows are [0 3 5], [7 0 0] and [1 1 2]. The first two lack their diagonal entries.
    let rows: [(&[u64], &[f64]); 3] =
        [(&[2, 1, 2], &[4.0, 3.0, 1.0]), (&[0], &[7.0]), (&[2, 0, 1, 2], &[0.5, 1.0, 1.0, 1.5])];
    let ((), y) = joined(on_ranks(3, |ranks, _| {
        let (columns, values) = rows[ranks.rank()];
        let a = Matrix::new(
            ranks,
            1,
            &[0, columns.len() as u64],
            columns,
            &upload(&vec![9.0; values.len()], device),
        )?;
        let x = upload(&[10f64.powi(ranks.rank() as i32)], device);
        Ok(((), a.with_values(&values.into())?.apply(&x)?.into_vec()?))
    }))?;
    assert_eq!(y, [530.0, 7.0, 211.0]);
    Ok(())
}

fn every_method_and_preconditioner_solves(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("poisson-3d-14")?;
    for method in ["cg", "bicgstab", "gmres", "fgmres"] {
        for preconditioner in ["ilu0", "dilu", "jacobi", "none", "amg"] {
            let options = format!("method={method} preconditioner={preconditioner} strict=true");
            let report = solve(&a, SHARES[1], &options, device)?;
            assert_eq!(
                (report.method.to_string(), report.preconditioner.as_deref()),
                (method.into(), Some(preconditioner))
            );
        }
    }
    solve(&a, SHARES[0], "autotune=true factor_precision=f32 overlap=1", device).map(drop)
}

fn random_systems_are_solved_on_random_ranks(device: &Device) -> Result<()> {
    let mut random = Random(3);
    for case in 0..12 {
        let (n, b) = (1 + random.below(200), 1 + case % 3);
        let reach = 1 + random.below(n);
        let places = random.places(n, reach);
        let a = random.matrix(n, b, places);
        let shares =
            Vec::from_iter((0..2 + random.below(4)).map(|rank| random.below(3) + usize::from(rank == 1)));
        _ = solve(&a, &shares, ["", "overlap=1", "method=gmres"][case / 4], device)?;
    }
    Ok(())
}

/// Two chains of rows are joined at their last rows. ILU(0) is exact on each, also with the other's end,
/// so one step of GMRES gives a multiple of the subdomains' own solutions.
fn each_rank_factors_its_own_block(device: &Device) -> Result<()> {
    let mut random = Random(4);
    let links = (1..40).map(|i| if i == 15 { (14, 39) } else { (i - 1, i) });
    let a = random.matrix(40, 1, links.flat_map(|(i, j)| [(i, j), (j, i)]));
    let (b, cuts) = (random.vector(40), Cuts(vec![0, 15, 40]));
    for overlap in [0, 1] {
        let mut expected = Vec::new();
        for (own, ghost) in [(0..15, 39), (15..40, 14)] {
            let is_inside = |i: usize| own.contains(&i) || (overlap == 1 && i == ghost);
            let block = changed(
                &a,
                |i, j, value| if is_inside(i) && is_inside(j) { value } else { f64::from(i == j) },
            );
            expected.extend_from_slice(&spargo::solve(&block, &b[..].into())?.as_slice()?[own]);
        }
        let options = |_: &Ranks| format!("method=gmres max_iterations=1 overlap={overlap}").parse().unwrap();
        let (_, x) = cuts.solve(&a, &b, options, device)?;
        let scaled = Vec::from_iter(x.iter().map(|entry| entry * expected[0] / x[0]));
        assert!(distance(&scaled, &expected) < 1e-12, "overlap {overlap}");
    }
    Ok(())
}

fn an_overlap_saves_iterations(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("poisson-3d-16")?;
    for method in ["cg", "gmres"] {
        let iterations = |overlap| {
            solve(&a, &[1; 8], &format!("method={method} overlap={overlap}"), device).map(|it| it.iterations)
        };
        assert!(iterations(1)? < iterations(0)?, "{method}: {} and {}", iterations(1)?, iterations(0)?);
    }
    Ok(())
}

fn multigrid_hardly_notices_the_ranks(device: &Device) -> Result<()> {
    for name in ["poisson-3d-28", "anisotropic-2d-120", "convection-3d-24", "cloud-3d-24", "elasticity-3d-14"]
    {
        let a = gallery::matrix::<f64>(name)?;
        let alone = solve(&a, &[1], "method=iterative preconditioner=amg strict=true", device)?;
        for shares in &SHARES[1..] {
            let report = solve(&a, shares, "preconditioner=amg strict=true", device)?;
            assert!(
                report.iterations <= 1.35 * alone.iterations,
                "{name}: {} and {}",
                report.iterations,
                alone.iterations
            );
            let [own, one] = [&report, &alone].map(|report| &report.hierarchy.as_ref().unwrap().sizes);
            // Classical coarsening makes the same first splitting.
            assert!(
                own[0] == one[0] && (a.block_size() > 1 || own[1].0 == one[1].0),
                "{name}: {own:?} and {one:?}"
            );
        }
    }
    Ok(())
}

fn every_smoother_spans_the_ranks(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("poisson-2d-100")?;
    for coarsening in ["classical", "aggregation"] {
        for smoother in ["l1-jacobi", "l1-jacobi sweeps=3", "chebyshev", "dilu"] {
            let options = format!(
                "method=cg preconditioner=amg strict=true coarsening={coarsening} smoother={smoother}"
            );
            let [alone, spread] =
                [&[1], SHARES[1]].map(|shares| solve(&a, shares, &options, device).unwrap().iterations);
            assert!(spread <= 1.3 * alone + 1.0, "{options}: {spread} and {alone}");
        }
    }
    // A level with no strong coupling is only smoothed.
    let dominant = changed(&a, |i, j, value| if i == j { 100.0 * value } else { value });
    assert_eq!(
        solve(&dominant, SHARES[1], "preconditioner=amg sweeps=2", device)?.hierarchy.unwrap().levels(),
        1
    );
    Ok(())
}

fn rigid_body_modes_span_the_ranks(device: &Device) -> Result<()> {
    let (a, points) =
        (gallery::matrix::<f64>("elasticity-2d-90")?, gallery::coordinates("elasticity-2d-90")?);
    let (points, b) =
        (points.to_layout(Layout::RowMajor)?.into_values().into_vec()?, Random(5).vector(a.shape().0));
    let iterations = |shares: &[usize]| {
        let cuts = Cuts::of(&a, shares);
        let options = |ranks: &Ranks| {
            let own = &points[cuts.own(ranks, 2)];
            let modes = NearNullSpace::rigid_body_modes(
                &Dense::new((own.len() / 2, 2), Layout::RowMajor, own).unwrap(),
            );
            "method=cg preconditioner=amg".parse::<Options>().unwrap().near_null_space(modes.unwrap())
        };
        let (report, _) = cuts.solve(&a, &b, options, device)?;
        report.check().map(|()| report.iterations)
    };
    let (alone, spread) = (iterations(&[1])?, iterations(SHARES[1])?);
    assert!(spread <= 1.25 * alone, "{spread} and {alone}");
    Ok(())
}

fn cpr_hardly_notices_the_ranks(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("waterflood-30x30x8")?;
    let alone = solve(&a, &[1], "preconditioner=cpr rtol=1e-12", device)?;
    for shares in SHARES {
        let report = solve(&a, shares, "rtol=1e-12", device)?;
        assert_eq!((report.preconditioner.as_deref(), report.pressure_index), (Some("cpr"), Some(0)));
        assert!(
            report.iterations <= 1.5 * alone.iterations,
            "{} and {}",
            report.iterations,
            alone.iterations
        );
    }
    Ok(())
}

fn single_and_complex_types_work(device: &Device) -> Result<()> {
    fn check<T: Number>(a: &Bsr<T>, options: &str, most_error: f64, device: &Device) -> Result<()> {
        let expected = Vec::from_iter((0..a.shape().0).map(|i| if i % 3 == 0 { T::ONE } else { -T::ONE }));
        let b = a.apply(&expected[..].into())?.into_vec()?;
        let (report, x) = Cuts::of(a, SHARES[1]).solve(a, &b, |_| options.parse().unwrap(), device)?;
        let error = |(&x, &y): (&T, &T)| (x - y).wide().norm();
        assert!(
            report.converged() && x.iter().zip(&expected).map(error).all(|error| error < most_error),
            "{options}"
        );
        Ok(())
    }
    let a = gallery::matrix::<f64>("poisson-3d-16")?;
    check(&a.cast::<f32>()?, "preconditioner=amg rtol=1e-6", 1e-3, device)?;
    let phase = |i: usize| Complex64::from_polar(1.0, 0.001 * i as f64);
    let values = Vec::from_iter(a.entries()?.map(|(i, j, value)| phase(i) * value * phase(j).conj()));
    let hermitian = Bsr::new(a.pattern().clone(), values)?;
    check(&hermitian, "method=cg preconditioner=amg rtol=1e-10", 1e-7, device)?;
    check(
        &gallery::matrix::<Complex64>("helmholtz-2d-20")?,
        "method=gmres overlap=1 restart=200 rtol=1e-10",
        1e-6,
        device,
    )
}

fn the_transpose_and_other_blocks_are_solved(device: &Device) -> Result<()> {
    // Without its zeros, a rank has only some of the unknowns of its ghosts' blocks.
    let mut entries = Coo::new((3000, 3000))?;
    for (i, j, value) in gallery::matrix::<f64>("reservoir-3-10x10x10")?.entries()? {
        if i / 3 == j / 3 || j % 3 != 1 {
            entries.push(i, j, value)?;
        }
    }
    let (a, expected) = (Bsr::from(entries.into_csr()?), Random(6).vector(3000));
    let cuts = Cuts(vec![0, 900, 900, 2100, 3000]);
    for (options, product) in [
        ("transpose=true", a.transpose()?),
        ("block_size=3 preconditioner=cpr", a.to(&Device::cpu())?),
        ("block_size=3 transpose=true overlap=1", a.transpose()?),
    ] {
        let parsed = |_: &Ranks| format!("rtol=1e-12 {options}").parse().unwrap();
        let (_, x) = cuts.solve(&a, &reference::product(&product, &expected), parsed, device)?;
        assert!(distance(&x, &expected) < 1e-9, "{options}");
    }
    let blocks = gallery::matrix::<f64>("elasticity-2d-40")?;
    _ = solve(&blocks, SHARES[1], "preconditioner=amg coarsening=classical", device)?;
    let scalars = Bsr::from(blocks.to_csr()?);
    let report = solve(&scalars, SHARES[0], "preconditioner=amg", device)?;
    assert_eq!(report.hierarchy.unwrap().coarsening.to_string(), "aggregation");
    Ok(())
}

fn refactor_keeps_the_plans(device: &Device) -> Result<()> {
    for (name, options) in [
        ("poisson-3d-24", "preconditioner=amg"),
        ("waterflood-24x24x6", "preconditioner=cpr"),
        ("convection-2d-40", "overlap=1"),
    ] {
        let first = gallery::matrix::<f64>(name)?;
        let second = changed(&first, |i, j, value| if i == j { 1.01 * value } else { value } * 3.0);
        let (cuts, expected) = (Cuts::of(&first, SHARES[1]), Random(7).vector(first.shape().0));
        let b = reference::product(&second, &expected);
        let (report, x) = joined(on_ranks(cuts.size(), |ranks, traffic| {
            let mut solver =
                Solver::new(&cuts.matrix(ranks, &first, device)?, &format!("rtol=1e-12 {options}").parse()?)?;
            let own_b = &b[cuts.own(ranks, first.block_size())];
            _ = solved(&mut solver, own_b)?;
            let plans = traffic.all_to_alls.load(Relaxed);
            solver.refactor(&cuts.matrix(ranks, &second, device)?)?;
            let outcome = solved(&mut solver, own_b);
            assert_eq!(traffic.all_to_alls.load(Relaxed), plans, "{name}");
            outcome
        }))?;
        assert!(
            report.converged() && distance(&x, &expected) < 1e-6,
            "{name}: {:e}",
            distance(&x, &expected)
        );
    }
    Ok(())
}

/// One rank's rows are so heavy that the plain residual sees no others.
fn the_rule_for_success_sees_all_ranks(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("poisson-2d-30")?;
    let penalized = changed(&a, |i, j, value| if i == j && i < 30 { 1e20 } else { value });
    for options in ["", "method=gmres", "preconditioner=amg"] {
        assert!(solve(&penalized, &[1, 29], options, device)?.scaled_residual < 1e-8);
    }
    Ok(())
}

fn a_null_space_is_found_across_ranks(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("poisson-2d-60")?;
    let lengths = Vec::from_iter(a.pattern().row_ranges().map(|row| row.len()));
    let neumann = changed(&a, |i, j, _| if i == j { lengths[i] as f64 - 1.0 } else { -1.0 });
    let (cuts, mut b) = (Cuts::of(&a, SHARES[1]), reference::product(&neumann, &Random(8).vector(3600)));
    let (report, x) = cuts.solve(&neumann, &b, |_| Options::default(), device)?;
    assert!(report.converged() && distance(&reference::product(&neumann, &x), &b) < 1e-8);
    b[0] += 1.0;
    assert_fails(cuts.solve(&neumann, &b, |_| Options::default(), device)?.0.check(), "singular");
    Ok(())
}

/// No factorization can take over, so the answer is right or refused.
fn a_barrier_hides_no_error(device: &Device) -> Result<()> {
    for (halvings, options) in [(30, ""), (40, ""), (44, "max_iterations=2000")] {
        let (a, expected) = barrier(110, 2, halvings);
        let (report, x) = Cuts::of(&a, SHARES[1]).solve(
            &a,
            &reference::product(&a, &expected),
            |_| options.parse().unwrap(),
            device,
        )?;
        let error = distance(&x, &expected);
        assert!(if report.converged() { error < 1e-2 } else { halvings > 30 }, "{halvings}: {error:e}");
    }
    Ok(())
}

/// The flow runs away from the only boundary values, so one mode has an exponentially small eigenvalue that the coarse levels miss.
fn a_flow_hides_no_error(device: &Device) -> Result<()> {
    let (side, (diffusion, expected)) = (120, barrier(120, 2, 0));
    let later_neighbours = |i: usize| f64::from(i % side + 1 < side) + f64::from(i / side + 1 < side);
    let a = changed(&diffusion, |i, j, value| match j.cmp(&i) {
        Ordering::Less => value,
        Ordering::Equal => value + 0.15 * later_neighbours(i),
        Ordering::Greater => value - 0.15,
    });
    let (report, x) = Cuts::of(&a, &[1; 3]).solve(
        &a,
        &reference::product(&a, &expected),
        |_| Options::default(),
        device,
    )?;
    assert!(report.converged() && distance(&x, &expected) < 1e-4, "{:e}", distance(&x, &expected));
    Ok(())
}

fn the_bits_repeat(device: &Device) -> Result<()> {
    for name in ["poisson-3d-24", "waterflood-30x30x8"] {
        let a = gallery::matrix::<f64>(name)?;
        let (cuts, b) = (Cuts::of(&a, &[1; 4]), Random(9).vector(a.shape().0));
        let run = |threads: usize| {
            let work = |ranks: &Ranks| {
                solved(
                    &mut Solver::new(&cuts.matrix(ranks, &a, device)?, &Options::default())?,
                    &b[cuts.own(ranks, a.block_size())],
                )
            };
            joined(on_ranks(4, |ranks, _| with_threads(threads, || work(ranks))?)).map(|(_, x)| bits(&x))
        };
        assert!(run(1)? == run(3)?, "{name}");
    }
    Ok(())
}

fn one_rank_is_a_system(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("convection-2d-30")?, Random(10).vector(900));
    for options in ["method=direct", "method=bicgstab transpose=true"] {
        let (_, x) = Cuts::of(&a, &[1]).solve(&a, &b, |_| options.parse().unwrap(), device)?;
        assert_eq!(
            bits(&x),
            bits(&System::new(a.to(device)?, &options.parse()?)?.solve(&b[..].into())?.into_vec()?)
        );
    }
    Ok(())
}

fn a_whole_matrix_is_partitioned(device: &Device) -> Result<()> {
    for (name, size) in [("cloud-2d-70", 3), ("elasticity-2d-40", 4), ("poisson-2d-1", 2)] {
        let a = gallery::matrix::<f64>(name)?;
        let (n, doubled) = (a.shape().0, changed(&a, |_, _, value| 2.0 * value));
        let expected = Random(11).vector(2 * n);
        let b = Vec::from_iter(expected.chunks(n).flat_map(|x| reference::product(&doubled, x)));
        let ((), x) = joined(on_ranks(size, |ranks, _| {
            let mut options: Options = format!("preconditioner=amg rtol=1e-11 device={device}").parse()?;
            let is_first = ranks.rank() == 0;
            if is_first && a.block_size() > 1 {
                options =
                    options.near_null_space(NearNullSpace::rigid_body_modes(&gallery::coordinates(name)?)?);
            }
            let mut system = Partitioned::new(ranks, is_first.then_some(&a), &options)?;
            system.refactor(is_first.then_some(&doubled))?;
            let b = Batch::new(1, (n, 2), Layout::ColumnMajor, &b[..])?;
            let solution = system.solve_many(is_first.then_some(&b), None)?;
            solution.report.check()?;
            let again = system.solve_many(is_first.then_some(&b), is_first.then_some(&solution.x))?;
            assert_eq!(again.report.iterations, 0.0);
            Ok(((), solution.x.into_values().into_vec()?))
        }))?;
        assert!(distance(&x, &expected) < 1e-6, "{name}");
    }
    Ok(())
}

/// The points are in a random order, so consecutive rows would have nearly all others as ghosts.
fn a_partition_is_even_and_compact() -> Result<()> {
    let a = gallery::matrix::<f64>("cloud-2d-150")?;
    for outcome in on_ranks(5, |ranks, traffic| {
        let system =
            Partitioned::new(ranks, (ranks.rank() == 0).then_some(&a), &"preconditioner=amg".parse()?)?;
        Ok::<_, spargo::Error>((
            system.matrix().own_rows().len(),
            system.matrix().ghosts(),
            traffic.longest_gather.load(Relaxed),
        ))
    }) {
        let (rows, ghosts, longest_gather) = outcome?;
        assert!(rows == 4500 && ghosts < 600, "{rows} rows and {ghosts} ghosts");
        assert!(longest_gather < a.nnz() * 8 / 4, "a gather has {longest_gather} bytes");
    }
    Ok(())
}

/// For the sanitizers.
fn a_small_solve_runs_every_kernel(device: &Device) -> Result<()> {
    _ = solve(
        &gallery::matrix("waterflood-20x20x6")?,
        &[2, 0, 1],
        "preconditioner=cpr overlap=1 rtol=1e-12",
        device,
    )?;
    solve(&gallery::matrix("elasticity-2d-34")?, &[1, 1], "preconditioner=amg smoother=dilu", device)
        .map(drop)
}
