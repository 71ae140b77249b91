use spargo::{
    Bsr, Coo, Device, Error, Result, gallery,
    ilu::{self, Analysis, Factor, Kind, Options, Precision},
};

use crate::{reference, support::*};

crate::tests! {
    Host: each_triangle_has_its_own_levels, threads_change_no_bit;
    EachDevice: a_case_worked_on_paper, every_variant_matches_the_reference, awkward_patterns_match_the_reference,
        refactor_equals_a_new_factor, pivots_are_judged_by_their_own_scale, a_singular_pivot_names_its_row,
        a_nan_names_its_place, single_precision_scales_or_refuses, any_nan_passes_through, tuning_changes_no_bit;
}

fn factor(a: &Bsr<f64>, options: &Options, device: &Device) -> Result<Factor<f64>> {
    let a = a.to(device)?;
    Analysis::new(a.pattern(), options)?.factor(&a)
}

fn apply(factor: &mut Factor<f64>, r: &[f64]) -> Result<Vec<f64>> {
    let mut z = upload(&vec![f64::NAN; r.len()], factor.device());
    factor.apply_into(&upload(r, factor.device()), &mut z)?;
    z.into_vec()
}

#[track_caller]
fn assert_matches_reference(a: &Bsr<f64>, kind: Kind, device: &Device) -> Result<()> {
    let (r, mut m) = (Random(5).vector(a.shape().0), factor(a, &Options::default().kind(kind), device)?);
    let z = apply(&mut m, &r)?;
    let error = distance(&z, &reference::precondition(a, kind, &r));
    assert!(error < 1e-12, "{kind} of {:?} is off by {error:e}", a.pattern());
    assert!(apply(&mut m, &r)? == z);
    Ok(())
}

fn each_triangle_has_its_own_levels() -> Result<()> {
    assert_eq!(ilu::levels(gallery::matrix::<f64>("reservoir-2-3x4x5")?.pattern())?, (10, 10));
    assert_eq!(ilu::levels(sparse(&[[1.0, 0.0, 1.0], [1.0, 1.0, 0.0], [0.0, 1.0, 1.0]]).pattern())?, (3, 2));
    Ok(())
}

fn a_case_worked_on_paper(device: &Device) -> Result<()> {
    // ILU(0) drops the fill at (1, 2) and (2, 1), so M is A with 1/2 in both places.
    let a = sparse(&[[2.0, 1.0, 1.0], [1.0, 4.5, 0.0], [1.0, 0.0, 8.5]]);
    let (ones_times_m, ones) = ([4.0, 6.0, 10.0], [1.0; 3]);
    assert_eq!(reference::precondition(&a, Kind::Ilu0, &ones_times_m), ones);
    assert_eq!(apply(&mut factor(&a, &Options::default(), device)?, &ones_times_m)?, ones);
    // The absent diagonal joins the pattern, and this factorization is exact.
    assert_eq!(
        apply(&mut factor(&sparse(&[[1.0, 2.0], [1.0, 0.0]]), &Options::default(), device)?, &[3.0, 1.0])?,
        [1.0; 2]
    );
    Ok(())
}

fn every_variant_matches_the_reference(device: &Device) -> Result<()> {
    for_each_block_size(|b| {
        let mut random = Random(b as u64);
        for (n, reach) in [(120, 10), (400, 400)] {
            let places = random.places(n, reach);
            let a = random.matrix(n, b, places);
            [Kind::Ilu0, Kind::Dilu, Kind::Jacobi]
                .into_iter()
                .try_for_each(|kind| assert_matches_reference(&a, kind, device))?;

            let r = random.vector(n * b);
            let expected = reference::precondition(&a, Kind::Ilu0, &r);
            let mixed = distance(
                &apply(&mut factor(&a, &Options::default().precision(Precision::Single), device)?, &r)?,
                &expected,
            );
            assert!((1e-12..1e-7).contains(&mixed), "mixed precision in blocks of {b} is off by {mixed:e}");

            let (a, r) = (
                a.cast::<f32>()?.to(device)?,
                upload(&r.iter().map(|&r| r as f32).collect::<Vec<_>>(), device),
            );
            let z = Analysis::new(a.pattern(), &Options::default())?.factor(&a)?.apply(&r)?.to_vec()?;
            assert!(
                distance(&z.into_iter().map(f64::from).collect::<Vec<_>>(), &expected) < 2e-6,
                "f32 in blocks of {b}"
            );
        }
        Ok(())
    })
}

fn awkward_patterns_match_the_reference(device: &Device) -> Result<()> {
    let (n, mut random) = (3000, Random(7));
    let both_ways = |(i, j)| [(i, j), (j, i)];
    let chain = || (1..n).map(|i| (i, i - 1)).flat_map(both_ways);
    let spoke = |hub| (0..n).map(move |i| (i, hub)).flat_map(both_ways);
    for b in [1, 3] {
        for a in [
            random.matrix(0, b, []),
            random.matrix(n, b, []),
            random.matrix(n, b, chain()),
            random.matrix(n, b, spoke(0)),
            random.matrix(n, b, spoke(n - 1)),
            random.matrix(n, b, chain().chain(spoke(0)).chain(spoke(n / 2)).chain(spoke(n - 1))),
            random.matrix(n, b, (1..n).map(|i| (i, i % 2)).chain([(1, 0)]).flat_map(both_ways)),
            random.matrix(100, b, (0..2500).map(|k| (50 + k / 50, k % 50)).flat_map(both_ways)),
            random.matrix(70, b, (0..4900).map(|k| (k / 70, k % 70))),
            gallery::matrix(&format!("reservoir-{b}-30x20x25"))?,
        ] {
            assert_matches_reference(&a, Kind::Ilu0, device)?;
        }
    }
    // Absent diagonals, in rows that are coupled.
    let mut coo = Coo::new((200, 200))?;
    let banded =
        random.matrix(200, 1, (0..198).flat_map(|i| [(i, i + 1), (i, i + 2), (0, i)]).flat_map(both_ways));
    banded
        .entries()?
        .filter(|&(i, j, _)| i != j || i % 50 != 49)
        .try_for_each(|(i, j, value)| coo.push(i, j, value))?;
    assert_matches_reference(&*coo.into_csr()?, Kind::Ilu0, device)?;
    assert_matches_reference(&gallery::matrix("solid-9")?, Kind::Ilu0, device)
}

fn refactor_equals_a_new_factor(device: &Device) -> Result<()> {
    for name in ["reservoir-3-9x8x7", "solid-6"] {
        let (a, options) = (gallery::matrix::<f64>(name)?, Options::default());
        let next = changed(&a, |i, j, value| value * (1.0 + f64::from(i == j) + (j % 3) as f64 / 8.0));
        let (r, mut m) = (Random(8).vector(a.shape().0), factor(&a, &options, device)?);
        let (before, after) = (apply(&mut m, &r)?, apply(&mut factor(&next, &options, device)?, &r)?);
        assert!(before != after);
        for (matrix, expected) in
            [(&next.to(device)?, &after), (&a, &before), (&next, &after), (&a.to(device)?, &before)]
        {
            m.refactor(matrix)?;
            assert!(apply(&mut m, &r)? == *expected);
        }
        m.refactor(&*next.to_csr()?)?;
        assert!(apply(&mut m, &r)? == after);
        assert!(matches!(m.refactor(&gallery::matrix("plane-3")?), Err(Error::PatternChanged { .. })));
        m.refactor(&a.to_csr()?.to_bsr(3)?)?;
    }
    Ok(())
}

fn pivots_are_judged_by_their_own_scale(device: &Device) -> Result<()> {
    let a = Random(9).matrix(50, 3, (1..50).flat_map(|i| [(i, i - 1), (i - 1, i)]));
    let (rows, columns) = ([1e-100, 1e80, 1.0], [1e40, 1.0, 1e-30]);
    let scaled = changed(&a, |i, j, value| value * rows[i % 3] * columns[j % 3]);
    let x: Vec<_> = (0..150).map(|j| 1.0 / columns[j % 3]).collect();
    let z = apply(&mut factor(&scaled, &Options::default(), device)?, &reference::product(&scaled, &x))?;
    assert!(z.iter().zip(&x).all(|(z, x)| (z / x - 1.0).abs() < 1e-9));

    let zero_inside = sparse(&[[0.0, 2.0], [4.0, 0.0]]).to_bsr(2)?;
    assert_eq!(apply(&mut factor(&zero_inside, &Options::default(), device)?, &[2.0, 4.0])?, [1.0; 2]);
    Ok(())
}

fn a_singular_pivot_names_its_row(device: &Device) -> Result<()> {
    let options = Options::default();
    assert_fails(factor(&sparse(&[[0.0, 1.0], [1.0, 1.0]]), &options, device), "singular pivot in row 0");
    for scale in [1e-150, 1.0, 1e150] {
        // Neither pivot comes out as exactly zero.
        let scalar = changed(&sparse(&[[1.0, 3.0], [0.1, 0.3]]), |_, _, value| value * scale);
        assert_fails(factor(&scalar, &options, device), "singular pivot in row 1");
        let block = changed(&sparse(&[[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]]), |_, _, value| {
            value * scale
        });
        assert_fails(factor(&block.to_csr()?.to_bsr(3)?, &options, device), "rows 0 to 2");
    }
    for name in ["reservoir-3-12x12x12", "solid-7"] {
        let a = gallery::matrix::<f64>(name)?;
        let (r, mut m) = (Random(10).vector(a.shape().0), factor(&a, &options, device)?);
        let expected = apply(&mut m, &r)?;
        let singular = changed(&a, |i, _, value| if i == 601 || i == 900 { 0.0 } else { value });
        assert!(matches!(m.refactor(&singular), Err(Error::SingularPivot { row: 600, block_size: 3, .. })));
        assert_fails(apply(&mut m, &r), "refactor failed");
        m.refactor(&a)?;
        assert!(apply(&mut m, &r)? == expected);
    }
    Ok(())
}

fn a_nan_names_its_place(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("reservoir-2-5x5x5")?;
    for kind in [Kind::Ilu0, Kind::Dilu, Kind::Jacobi] {
        for (row, column, bad) in [
            (21, 10, f64::NAN),
            (20, 21, f64::from_bits(u64::MAX)),
            (20, 20, f64::INFINITY),
            (20, 71, -f64::INFINITY),
        ] {
            let spoiled = changed(&a, |i, j, value| if (i, j) == (row, column) { bad } else { value });
            assert_fails(
                factor(&spoiled, &Options::default().kind(kind), device),
                &format!("row {row}, column {column}"),
            );
        }
    }
    Ok(())
}

fn single_precision_scales_or_refuses(device: &Device) -> Result<()> {
    let (a, single) =
        (gallery::matrix::<f64>("reservoir-2-5x5x5")?, Options::default().precision(Precision::Single));
    let r = Random(11).vector(250);
    for scale in [1e-150, 1e150] {
        let scaled = changed(&a, |_, _, value| value * scale);
        let z = apply(&mut factor(&scaled, &single, device)?, &r)?;
        assert!(distance(&z, &reference::precondition(&scaled, Kind::Ilu0, &r)) < 1e-7);
    }
    let lopsided = sparse(&[[1.0, 0.0, 0.0], [0.0, 1.0, 1e50], [0.0, 0.0, 1.0]]);
    assert_fails(factor(&lopsided, &single, device), "overflows f32 in row 1");
    factor(&lopsided, &Options::default(), device).map(drop)
}

/// A GPU marks results that are not yet there with the NaN whose bits are all set.
fn any_nan_passes_through(device: &Device) -> Result<()> {
    let mut m = factor(&gallery::matrix("cube-12")?, &Options::default(), device)?;
    let mut r = vec![1.0; 1728];
    let expected = apply(&mut m, &r)?;
    r[0] = f64::from_bits(u64::MAX);
    assert!(apply(&mut m, &r)?.iter().all(|z| z.is_nan()));
    assert!(apply(&mut m, &[1.0; 1728])? == expected);
    Ok(())
}

fn tuning_changes_no_bit(device: &Device) -> Result<()> {
    for name in ["reservoir-3-20x20x12", "solid-6"] {
        let a = gallery::matrix::<f64>(name)?.to(device)?;
        let (r, mut m) = (Random(12).vector(a.shape().0), factor(&a, &Options::default(), device)?);
        let before = apply(&mut m, &r)?;
        assert_eq!(m.autotune(&a)?.len(), if *device == Device::cpu() { 3 } else { 4 });
        assert!(bits(&apply(&mut m, &r)?) == bits(&before));
        m.refactor(&a)?;
        assert!(bits(&apply(&mut m, &r)?) == bits(&before));
    }
    Ok(())
}

fn threads_change_no_bit() -> Result<()> {
    for name in ["reservoir-2-40x40x20", "solid-14"] {
        let solve = || {
            let a = gallery::matrix::<f64>(name)?;
            let options = spargo::Options::default().method(spargo::Method::Iterative);
            solve_with(&a, &Random(13).vector(a.shape().0), &options, &Device::cpu()).map(|solved| solved.1)
        };
        let alone = bits(&spargo::with_threads(1, solve)??);
        for threads in [2, 7] {
            assert!(bits(&spargo::with_threads(threads, solve)??) == alone, "{name} on {threads} threads");
        }
    }
    Ok(())
}
