use std::{
    ops::ControlFlow,
    sync::{Arc, Barrier, Mutex},
};

use spargo::{
    Bsr, Complex64, Device, Error, Progress, Result, Vector, gallery, ilu,
    krylov::{InnerProduct, Method, Operator, Options, Preconditioner, Report, Solver, Stop},
};

use crate::{reference, support::*};

crate::tests! {
    EachDevice: every_method_meets_the_true_residual, single_precision_converges, any_scale_is_solved_alike,
        trivial_systems_take_no_work, an_exact_preconditioner_takes_half_a_step, the_limit_leaves_the_last_iterate,
        an_impossible_tolerance_stagnates, a_breakdown_is_restarted, auto_falls_back_to_gmres, a_singular_system_is_no_success,
        bad_input_is_named, callers_operators_work, two_ranks_solve_as_one, a_solve_can_be_cancelled, complex_systems_are_solved;
}

const METHODS: [Method; 4] = [Method::Cg, Method::BiCgStab, Method::Gmres, Method::Fgmres];

/// Solves from zero, and checks the reported residual against a recomputed one.
fn solve(
    a: &Bsr<f64>,
    b: &[f64],
    method: Method,
    ilu: bool,
    options: &Options,
    device: &Device,
) -> Result<(Report, Vec<f64>)> {
    let (on_device, mut x) = (a.to(device)?, Vector::zeros(b.len(), device)?);
    let mut m = ilu
        .then(|| ilu::Analysis::new(on_device.pattern(), &ilu::Options::default())?.factor(&on_device))
        .transpose()?;
    let report = Solver::new(method, options)?.solve_into(
        &on_device,
        m.as_mut().map(|m| m as _),
        &upload(b, device),
        &mut x,
    )?;
    let x = x.into_vec()?;
    let residual = reference::residual(a, b, &x);
    assert!(
        (residual - report.relative_residual).abs() <= 1e-3 * residual + 1e-13,
        "{residual:e} for {report:?}"
    );
    Ok((report, x))
}

fn every_method_meets_the_true_residual(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("plane-71")?, Random(1).vector(71 * 71));
    for method in METHODS {
        let mut iterations = Vec::new();
        for ilu in [false, true] {
            let (report, x) = solve(&a, &b, method, ilu, &Options::default().rtol(1e-10), device)?;
            assert!(report.converged() && report.relative_residual <= 1e-10, "{report}");
            let last = report.history.last().unwrap();
            assert!(
                last.iteration == report.iterations
                    && (last.residual / report.rhs_norm / report.relative_residual - 1.0).abs() < 0.01
            );
            assert!(
                (report.clone(), x) == solve(&a, &b, method, ilu, &Options::default().rtol(1e-10), device)?
            );
            iterations.push(report.iterations);
        }
        assert!(iterations[1] < iterations[0] / 2.0, "{method} took {iterations:?}");
    }
    // In exact arithmetic these two end after as many steps as there are distinct eigenvalues.
    let diagonal = changed(&Random(2).matrix(100, 1, []), |i, _, _| (1 + i % 5) as f64);
    for method in [Method::Cg, Method::Gmres] {
        assert_eq!(
            solve(&diagonal, &b[..100], method, false, &Options::default(), device)?.0.iterations,
            5.0
        );
    }
    Ok(())
}

fn single_precision_converges(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("cube-12")?, vec![0.01; 1728]);
    let (single, rhs) = (a.cast::<f32>()?.to(device)?, upload(&[0.01f32; 1728], device));
    let mut m = ilu::Analysis::new(single.pattern(), &ilu::Options::default())?.factor(&single)?;
    for method in METHODS {
        let mut x = Vector::zeros(1728, device)?;
        Solver::new(method, &Options::default().rtol(5e-4))?
            .solve_into(&single, Some(&mut m), &rhs, &mut x)?
            .check()?;
        assert!(
            reference::residual(&a, &b, &x.to_vec()?.into_iter().map(f64::from).collect::<Vec<_>>()) < 1e-3
        );
    }
    Ok(())
}

fn any_scale_is_solved_alike(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("plane-12")?, Random(3).vector(144));
    for (method, ilu) in METHODS.into_iter().flat_map(|method| [(method, false), (method, true)]) {
        let usual = solve(&a, &b, method, ilu, &Options::default(), device)?.0.iterations;
        for (of_a, of_b) in [(1e-150, 1e-150), (1e150, 1e150), (1e150, 1e-150), (1.0, 1e-290), (1.0, 1e290)] {
            let (a, b) =
                (changed(&a, |_, _, value| value * of_a), b.iter().map(|b| b * of_b).collect::<Vec<_>>());
            let report = solve(&a, &b, method, ilu, &Options::default(), device)?.0;
            assert!(
                report.converged() && (report.iterations - usual).abs() <= 0.1 * usual + 1.0,
                "{report} at {of_a:e}, {of_b:e}"
            );
        }
    }
    Ok(())
}

fn trivial_systems_take_no_work(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("plane-5")?.to(device)?;
    let guess = Random(4).vector(25);
    for method in METHODS {
        let mut solver = Solver::new(method, &Options::default())?;
        for (b, expected) in
            [(Vector::zeros(25, device)?, vec![0.0; 25]), (a.apply(&upload(&guess, device))?, guess.clone())]
        {
            let mut x = upload(&guess, device);
            let report = solver.solve_into(&a, None, &b, &mut x)?;
            assert_eq!(
                (report.stop, report.iterations, report.relative_residual, x.to_vec()?),
                (Stop::Converged, 0.0, 0.0, expected)
            );
        }
        assert!(
            solve(&Random(0).matrix(0, 1, []), &[], method, true, &Options::default(), device)?.0.converged()
        );
    }
    Ok(())
}

fn an_exact_preconditioner_takes_half_a_step(device: &Device) -> Result<()> {
    for a in
        [gallery::matrix::<f64>("reservoir-2-50x1x1")?, changed(&Random(0).matrix(100, 1, []), |_, _, _| 2.0)]
    {
        let report = solve(&a, &[1.0; 100], Method::BiCgStab, true, &Options::default(), device)?.0;
        assert_eq!((report.stop, report.iterations, report.breakdowns), (Stop::Converged, 0.5, 0));
        assert_eq!(
            solve(&a, &[1.0; 100], Method::Gmres, true, &Options::default(), device)?.0.iterations,
            1.0
        );
    }
    Ok(())
}

fn the_limit_leaves_the_last_iterate(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("plane-40")?, Random(5).vector(1600));
    for method in METHODS {
        let report =
            solve(&a, &b, method, false, &Options::default().max_iterations(37).restart(10), device)?.0;
        assert_eq!((report.stop, report.iterations), (Stop::MaxIterations, 37.0));
        assert!(
            (report.history.last().unwrap().residual / report.rhs_norm / report.relative_residual - 1.0)
                .abs()
                < 1e-6
        );
        assert_fails(report.check(), "reached the limit of 37 iterations");
    }
    Ok(())
}

fn an_impossible_tolerance_stagnates(device: &Device) -> Result<()> {
    let (a, b) = (gallery::matrix::<f64>("plane-10")?, Random(6).vector(100));
    for method in METHODS {
        let report = solve(&a, &b, method, true, &Options::default().rtol(1e-19), device)?.0;
        assert!(report.stop == Stop::Stagnation && report.relative_residual < 1e-13, "{report}");
    }
    Ok(())
}

fn a_breakdown_is_restarted(device: &Device) -> Result<()> {
    // (r, Ar) = 0 for the first residual.
    let (a, b) = (sparse(&[[0.0, 1.0, 0.0], [2.0, 3.0, 1.0], [0.0, 1.0, 4.0]]), [1.0, 0.0, 0.0]);
    let report = solve(&a, &b, Method::BiCgStab, false, &Options::default(), device)?.0;
    assert!(report.converged() && report.breakdowns >= 1 && report.restarts >= 1, "{report:?}");
    assert_eq!(solve(&a, &b, Method::Cg, false, &Options::default(), device)?.0.stop, Stop::Breakdown);
    Ok(())
}

fn auto_falls_back_to_gmres(device: &Device) -> Result<()> {
    // (r, Ar) = 0 for every r, so ω is always zero.
    let a = sparse(&[[0.0, 1.0], [-1.0, 0.0]]).to(device)?;
    let (b, mut x) = (upload(&[1.0, 0.0], device), Vector::zeros(2, device)?);
    let mut solver = spargo::Solver::new(a.pattern(), &spargo::Options::default().preconditioner(None))?;
    solver.refactor(&a)?;
    let report = solver.solve_into(&a, &b, &mut x)?;
    let outcomes: Vec<_> =
        report.attempts.iter().map(|attempt| (attempt.method, attempt.converged())).collect();
    assert_eq!(outcomes, [(Method::BiCgStab, false), (Method::Gmres, true)]);
    assert!(distance(&x.to_vec()?, &[0.0, 1.0]) < 1e-12);
    Ok(())
}

fn a_singular_system_is_no_success(device: &Device) -> Result<()> {
    for (a, b) in [(sparse(&[[1.0, 1.0], [1.0, 1.0]]), [1.0, 0.0]), (sparse(&[[0.0; 2]; 2]), [1.0, 1.0])] {
        for method in METHODS {
            let (report, x) = solve(&a, &b, method, false, &Options::default(), device)?;
            assert!(
                !report.converged() && report.iterations < 100.0 && x.iter().all(|x| x.is_finite()),
                "{report}"
            );
        }
    }
    Ok(())
}

fn bad_input_is_named(device: &Device) -> Result<()> {
    let (a, options) = (sparse(&[[2.0, 1.0], [1.0, 2.0]]), Options::default());
    let attempt = |a: &Bsr<f64>, b: &[f64], x: &[f64]| {
        Solver::new(Method::Gmres, &options)?.solve_into(
            &a.to(device)?,
            None,
            &upload(b, device),
            &mut upload(x, device),
        )
    };
    assert_fails(
        attempt(&a, &[1.0, f64::NAN], &[0.0; 2]),
        "the right-hand side holds a NaN or an infinity in row 1",
    );
    assert_fails(
        attempt(&a, &[1.0; 2], &[f64::INFINITY, 0.0]),
        "the starting guess holds a NaN or an infinity in row 0",
    );
    assert_fails(attempt(&sparse(&[[2.0, 1.0], [f64::NAN, 2.0]]), &[1.0; 2], &[0.0; 2]), "row 1, column 0");
    assert_fails(attempt(&a, &[1.0; 3], &[0.0; 3]), "has 3 entries, but needs 2");
    assert_fails(attempt(&a, &[1.0; 2], &[0.0; 3]), "the solution has 3 entries");
    assert_fails(Solver::<f64>::new(Method::Cg, &options.clone().rtol(f64::NAN)), "rtol must be finite");
    assert_fails(spargo::solve(&*sparse(&[[1.0, 2.0]]).to(device)?, &upload(&[1.0], device)), "square");
    Ok(())
}

/// `y[i] = weight(i) x[i]`, computed on the host.
struct Diagonal<F>(F);

impl<F: Fn(usize) -> f64> Operator<f64> for Diagonal<F> {
    fn apply_into(&self, x: &Vector<f64>, y: &mut Vector<f64>) -> Result<()> {
        y.copy_from(&x.to_vec()?.iter().enumerate().map(|(i, x)| self.0(i) * x).collect::<Vec<_>>().into())
    }
}

impl<F: Fn(usize) -> f64> Preconditioner<f64> for Diagonal<F> {
    fn apply_into(&mut self, r: &Vector<f64>, z: &mut Vector<f64>) -> Result<()> {
        Operator::apply_into(self, r, z)
    }
}

fn callers_operators_work(device: &Device) -> Result<()> {
    let (a, b) = (Diagonal(|i| (i + 1) as f64), upload(&[1.0; 500], device));
    let expected: Vec<_> = (0..500).map(|i| 1.0 / (i + 1) as f64).collect();
    for method in METHODS {
        let (mut m, mut x) = (Diagonal(|i| (1 + i % 2) as f64 / (i + 1) as f64), upload(&[3.0; 500], device));
        let mut solver = Solver::new(method, &Options::default())?;
        let report = solver.solve_into(&a, Some(&mut m), &b, &mut x)?;
        assert!(
            report.converged() && report.iterations <= 2.0 && distance(&x.to_vec()?, &expected) < 1e-9,
            "{report}"
        );

        let mut x = Vector::zeros(500, device)?;
        let report = solver.solve_into(&a, Some(&mut Diagonal(|_| f64::NAN)), &b, &mut x)?;
        assert_eq!((report.stop, x.to_vec()?), (Stop::Breakdown, vec![0.0; 500]));
    }
    Ok(())
}

/// One of two threads that add up their sums, as two processes would.
struct Rank(usize, Arc<(Barrier, Mutex<[Vec<f64>; 2]>)>);

impl InnerProduct for Rank {
    fn complete(&mut self, sums: &mut Vector<f64>) -> Result<()> {
        let (barrier, shares) = &*self.1;
        shares.lock().unwrap()[self.0] = sums.to_vec()?;
        barrier.wait();
        let [first, second] = shares.lock().unwrap().clone();
        barrier.wait();
        sums.copy_from(
            &first.iter().zip(second).map(|(first, second)| first + second).collect::<Vec<_>>().into(),
        )
    }
}

fn two_ranks_solve_as_one(device: &Device) -> Result<()> {
    for method in METHODS {
        let shared = Arc::new((Barrier::new(2), Mutex::default()));
        let solve_part = |rank: usize| -> Result<_> {
            let (a, mut x) = (Diagonal(|i| (1 + 3 * rank + i % 3) as f64), Vector::zeros(30, device)?);
            let mut solver =
                Solver::new(method, &Options::default())?.inner_product(Rank(rank, shared.clone()));
            Ok((solver.solve_into(&a, None, &upload(&[1.0; 30], device), &mut x)?, x.to_vec()?))
        };
        let [first, second] = std::thread::scope(|scope| {
            [0, 1].map(|rank| scope.spawn(move || solve_part(rank))).map(|part| part.join().unwrap())
        });
        let (first, second) = (first?, second?);
        // Either half alone has three eigenvalues, and the whole has six.
        assert!(first.0 == second.0 && first.0.converged() && first.0.iterations > 5.0, "{}", first.0);
        assert!(distance(&second.1[..3], &[0.25, 0.2, 1.0 / 6.0]) < 1e-7);
    }
    Ok(())
}

fn a_solve_can_be_cancelled(device: &Device) -> Result<()> {
    let halfway =
        Progress::new(
            |update| if update.fraction > 0.5 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        );
    let (a, options) = (gallery::matrix("plane-30")?, Options::default().progress(halfway));
    assert!(matches!(
        solve(&a, &Random(7).vector(900), Method::Cg, true, &options, device),
        Err(Error::Cancelled)
    ));
    Ok(())
}

fn complex_systems_are_solved(device: &Device) -> Result<()> {
    let (real, mut random) = (gallery::matrix::<f64>("reservoir-3-5x4x3")?, Random(8));
    let values: Vec<_> = real.entries()?.map(|(.., re)| Complex64::new(re, random.signed() / 4.0)).collect();
    let a = Bsr::new(real.pattern().clone(), values)?;
    let expected: Vec<_> = (0..180).map(|_| Complex64::new(random.signed(), random.signed())).collect();
    let x = spargo::solve(&a.to(device)?, &upload(&reference::product(&a, &expected), device))?.to_vec()?;
    assert!(x.iter().zip(&expected).all(|(x, expected)| (x - expected).norm() < 1e-7));

    let (one, i) = (Complex64::ONE, Complex64::I);
    assert_fails(
        spargo::solve(&*sparse(&[[one, i], [-i, one]]).to(device)?, &upload(&[one; 2], device)),
        "singular",
    );
    Ok(())
}
