//! What goes wrong on one rank of a distributed solve is the same error on all, and leaves them in step.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use spargo::{
    Bsr, Coo, Device, Error, Options, Progress, Result, Vector,
    distributed::{Matrix, Partitioned, Ranks, Solver},
    gallery,
};

use crate::{
    reference,
    spread::{Cuts, joined, solved},
    support::*,
    threads::on_ranks,
};

crate::tests! {
    EachDevice: a_nan_is_found_by_rank_and_global_row, a_failed_pivot_is_shared_or_got_round, a_cancellation_ends_all_ranks_wherever_it_comes,
        a_new_pattern_is_refused_and_a_smaller_one_taken;
    Host: bad_indices_are_refused, ranks_that_disagree_are_refused, a_direct_method_needs_one_rank, too_little_memory_is_shared,
        a_partitioned_error_has_the_callers_row;
}

/// The error that all three ranks get from `work`. Afterwards they must still be in step.
fn failure<R>(work: impl Fn(&Ranks) -> Result<R> + Sync) -> Error {
    let outcomes = on_ranks(3, |ranks, _| {
        let outcome = work(ranks).map(|_| ((), Vec::<f64>::new()));
        assert!(ranks.any(ranks.rank() == 2).unwrap());
        outcome
    });
    joined(outcomes).expect_err("the work should fail")
}

fn thirds() -> Result<(Bsr<'static, f64>, Cuts)> {
    Ok((gallery::matrix("poisson-2d-60")?, Cuts(vec![0, 1200, 2400, 3600])))
}

fn a_nan_is_found_by_rank_and_global_row(device: &Device) -> Result<()> {
    let (a, cuts) = thirds()?;
    let spoiled = changed(&a, |i, j, value| if (i, j) == (2400, 2340) { f64::NAN } else { value });
    let error = failure(|ranks| cuts.matrix(ranks, &spoiled, device));
    assert_eq!(
        error.to_string(),
        "on rank 2: the matrix holds a NaN or an infinity in row 2400, column 2340"
    );
    assert!(matches!(error.without_rank(), Error::NotFinite { row: 2400, .. }));

    let mut b = vec![1.0; 3600];
    b[1300] = f64::INFINITY;
    let error = failure(|ranks| {
        solved(
            &mut Solver::new(&cuts.matrix(ranks, &a, device)?, &Options::default())?,
            &b[cuts.own(ranks, 1)],
        )
    });
    assert_eq!(error.to_string(), "on rank 1: the right-hand side holds a NaN or an infinity in row 1300");
    Ok(())
}

fn a_failed_pivot_is_shared_or_got_round(device: &Device) -> Result<()> {
    let (a, cuts) = thirds()?;
    let hollow = changed(&a, |i, j, value| if (i, j) == (1200, 1200) { 0.0 } else { value });
    for (options, words) in [
        ("preconditioner=ilu0", "on rank 1: singular pivot in row 1200"),
        ("preconditioner=amg", "on rank 1: multigrid does not suit the matrix: row 1200 has a zero"),
    ] {
        let strict: Options = format!("{options} strict=true").parse()?;
        let error = failure(|ranks| Solver::new(&cuts.matrix(ranks, &hollow, device)?, &strict));
        assert!(error.to_string().starts_with(words), "{error}");

        let expected = Random(1).vector(3600);
        let lenient = |_: &Ranks| format!("{options} rtol=1e-12").parse().unwrap();
        let (report, x) = cuts.solve(&hollow, &reference::product(&hollow, &expected), lenient, device)?;
        assert!(report.notes[0].contains(words) && distance(&x, &expected) < 1e-6, "{report:?}");
    }
    Ok(())
}

fn a_cancellation_ends_all_ranks_wherever_it_comes(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("waterflood-20x20x6")?;
    let (cuts, b) = (Cuts::of(&a, &[1, 1, 1]), Random(2).vector(4800));
    for method in ["bicgstab", "gmres"] {
        for allowed_calls in 0..9 {
            let error = failure(|ranks| {
                let (calls, cancels) = (AtomicUsize::new(0), ranks.rank() == 1);
                let progress =
                    Progress::new(move |_| match cancels && calls.fetch_add(1, Relaxed) == allowed_calls {
                        true => ControlFlow::Break(()),
                        false => ControlFlow::Continue(()),
                    });
                let options =
                    format!("method={method} preconditioner=cpr").parse::<Options>()?.progress(progress);
                solved(&mut Solver::new(&cuts.matrix(ranks, &a, device)?, &options)?, &b[cuts.own(ranks, 2)])
            });
            assert_eq!(error.to_string(), "on rank 1: cancelled");
        }
    }
    Ok(())
}

fn a_new_pattern_is_refused_and_a_smaller_one_taken(device: &Device) -> Result<()> {
    let (a, cuts) = thirds()?;
    let with_entries = |keep: fn(usize, usize) -> bool, extra: f64| {
        let mut entries = Coo::new(a.shape())?;
        a.entries()?
            .filter(|&(i, j, _)| keep(i, j))
            .try_for_each(|(i, j, value)| entries.push(i, j, value))?;
        entries.push(1500, 7, extra)?;
        entries.into_csr().map(Bsr::from)
    };
    let (larger, smaller) =
        (with_entries(|_, _| true, 1.0)?, with_entries(|i, j| i / 1200 == j / 1200 || i % 2 == 0, 0.0)?);
    let expected = Random(3).vector(3600);
    let b = reference::product(&smaller, &expected);
    let (_, x) = joined(on_ranks(3, |ranks, _| {
        let (mut solver, b) =
            (Solver::new(&cuts.matrix(ranks, &a, device)?, &"rtol=1e-12".parse()?)?, &b[cuts.own(ranks, 1)]);
        assert_fails(
            solver.refactor(&cuts.matrix(ranks, &larger, device)?),
            "on rank 1: the entry (1500, 7) is outside",
        );
        assert_fails(solved(&mut solver, b), "no values");
        assert_fails(
            solver.refactor(&Cuts(vec![0, 1000, 2400, 3600]).matrix(ranks, &a, device)?),
            "another shape",
        );
        solver.refactor(&cuts.matrix(ranks, &smaller, device)?)?;
        solved(&mut solver, b)
    }))?;
    assert!(distance(&x, &expected) < 1e-8);
    Ok(())
}

fn bad_indices_are_refused() -> Result<()> {
    let (a, cuts) = thirds()?;
    type Spoil = fn(&mut Vec<i64>, &mut Vec<i64>);
    let cases: [(Spoil, &str); 5] = [
        (|_, columns| columns[5] = 3600, "row 1201 has the column index 3600, but the ranks have 3600 rows"),
        (|_, columns| columns[0] = -1, "row 1200 has the column index -1"),
        (|_, columns| columns[0] = 1 << 40, "row 1200 has the column index 1099511627776"),
        (|offsets, _| offsets[3] = 0, "the offsets fall, or are negative, at row 1202"),
        (|offsets, _| offsets.clear(), "there are no offsets"),
    ];
    for (spoil, words) in cases {
        let error = failure(|ranks| {
            let (mut offsets, mut columns, values) = cuts.arrays(ranks, &a);
            if ranks.rank() == 1 {
                spoil(&mut offsets, &mut columns);
            }
            Matrix::new(ranks, 1, &offsets, &columns, &values.into())
        });
        assert!(error.to_string().starts_with(&format!("on rank 1: {words}")), "{error}");
    }
    Ok(())
}

fn ranks_that_disagree_are_refused() -> Result<()> {
    let (a, cuts) = thirds()?;
    let solver = |ranks: &Ranks, options: &str| {
        Solver::new(&cuts.matrix(ranks, &a, &Device::cpu())?, &options.parse()?)
    };
    let is_odd_one = |ranks: &Ranks| ranks.rank() == 2;
    let errors = [
        (
            failure(|ranks| solver(ranks, if is_odd_one(ranks) { "rtol=1e-3" } else { "" })),
            "the options must be the same on all ranks, but rank 0 has rtol: None, and rank 2 has rtol: Some(0.001)",
        ),
        (
            failure(|ranks| solver(ranks, "block_size=7")),
            "the block size 7 does not divide the number of rows on rank 0",
        ),
        (
            failure(|ranks| {
                solver(ranks, "")?.solve(&vec![1.0; 1200 + usize::from(is_odd_one(ranks))].into())
            }),
            "on rank 2: the right-hand side has 1201 entries",
        ),
        (
            failure(|ranks| match is_odd_one(ranks) {
                true => Matrix::<f32>::new(ranks, 1, &[0], &[], &Vec::new().into()).map(drop),
                false => Matrix::<f64>::new(ranks, 1, &[0], &[], &Vec::new().into()).map(drop),
            }),
            "the type of the values must be the same on all ranks, but rank 0 has f64, and rank 2 has f32",
        ),
        (
            failure(|ranks| match (solver(ranks, "")?, is_odd_one(ranks)) {
                (_, true) => cuts.matrix(ranks, &a, &Device::cpu()).map(drop),
                (mut solver, false) => solver.solve(&vec![1.0; 1200].into()).map(drop),
            }),
            "the call must be the same on all ranks, but rank 0 has a solve, and rank 2 has a new matrix",
        ),
    ];
    errors.into_iter().for_each(|(error, words)| assert!(error.to_string().starts_with(words), "{error}"));
    Ok(())
}

fn a_direct_method_needs_one_rank() -> Result<()> {
    let (a, cuts) = thirds()?;
    for method in ["direct", "cholesky", "ldl", "lu"] {
        let error = failure(|ranks| {
            Solver::new(&cuts.matrix(ranks, &a, &Device::cpu())?, &format!("method={method}").parse()?)
        });
        assert!(
            error
                .to_string()
                .starts_with(&format!("the method {method} needs the whole matrix in one process")),
            "{error}"
        );
    }
    Ok(())
}

/// One rank runs out while the others are deep in a setup.
fn too_little_memory_is_shared() -> Result<()> {
    let (a, cuts) = thirds()?;
    let error = failure(|ranks| {
        ranks.together(|| {
            let rows = cuts.matrix(ranks, &a, &Device::cpu())?;
            Vector::<f64>::zeros(if ranks.rank() == 2 { 1 << 50 } else { 1 }, &Device::cpu())?;
            Solver::new(&rows, &"preconditioner=amg".parse()?)
        })
    });
    assert!(
        matches!(&error, Error::OnRank { rank: Some(2), cause, .. } if matches!(**cause, Error::OutOfMemory { .. })),
        "{error}"
    );
    Ok(())
}

fn a_partitioned_error_has_the_callers_row() -> Result<()> {
    let a = gallery::matrix::<f64>("cloud-2d-50")?;
    let hollow = changed(&a, |i, j, value| if (i, j) == (1234, 1234) { 0.0 } else { value });
    let outcomes = on_ranks(3, |ranks, _| {
        let first = (ranks.rank() == 0).then_some(&hollow);
        Partitioned::new(ranks, first, &"preconditioner=jacobi strict=true".parse()?).map(drop)
    });
    assert!(outcomes.iter().all(Result::is_err));
    assert_fails(outcomes.into_iter().next().unwrap(), "singular pivot in row 1234");
    Ok(())
}
