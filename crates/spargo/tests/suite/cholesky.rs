//! Sparse Cholesky factors, checked by multiplying them out and by recomputed residuals.

use std::ops::ControlFlow;

use spargo::{
    Bsr, Complex32, Complex64, Coo, Csr, Dense, Device, Error, Layout, Progress, Result, Vector,
    cholesky::{Analysis, Factor, Options, Ordering},
    gallery,
};

use crate::{
    analysis::{Edges, edges_of, network, shuffled},
    hermitian::{self, Number},
    reference,
    support::*,
};

crate::tests! {
    EachDevice: a_factor_by_hand, random_matrices_match_the_textbook, meshes_and_networks_are_solved,
        every_storage_gives_the_same_bits, many_right_hand_sides_are_solved, a_refactor_takes_new_values_and_a_shift,
        refinement_lowers_the_residual, failures_name_their_row, every_unsound_pivot_fails, a_lost_pivot_is_reported,
        dense_rows_take_little_memory, no_front_has_very_many_children, unknowns_can_be_ordered_last, the_bits_are_the_same_every_time, too_much_memory_is_refused;
    Host: a_factorization_can_be_cancelled;
    Gpu: values_come_from_the_host, a_solution_does_not_depend_on_the_width_of_its_pass;
    LargeGpu: huge_matrices_are_factored;
}

/// Runs a generic check for each scalar type.
macro_rules! for_each_type {
    ($check:ident, $device:expr) => {
        concurrently([$check::<f32>, $check::<f64>, $check::<Complex32>, $check::<Complex64>], |check| {
            check($device)
        })
    };
}
pub(crate) use for_each_type;

/// Random values on these edges and their mirror images, with a diagonal that barely dominates.
pub fn matrix<T: Number>(n: usize, edges: &[(usize, usize)], random: &mut Random) -> Result<Csr<'static, T>> {
    let (mut coo, mut diagonal) = (Coo::new((n, n))?, vec![0.01; n]);
    let lower = std::collections::BTreeSet::from_iter(edges.iter().map(|&(i, j)| (i.max(j), i.min(j))));
    for (i, j) in lower.into_iter().filter(|(i, j)| i != j) {
        let value = T::round(Complex64::new(random.signed(), random.signed()));
        coo.push(i, j, value).and_then(|()| coo.push(j, i, value.conj()))?;
        [i, j].into_iter().for_each(|k| diagonal[k] += value.wide().norm());
    }
    (0..n).try_for_each(|i| coo.push(i, i, T::round(diagonal[i].into())))?;
    coo.into_csr()
}

pub fn filtered<T: Number>(
    a: &Bsr<T>,
    entry: impl Fn(usize, usize, T) -> Option<T>,
) -> Result<Csr<'static, T>> {
    let mut coo = Coo::new(a.shape())?;
    a.entries()?
        .try_for_each(|(i, j, value)| entry(i, j, value).map_or(Ok(()), |value| coo.push(i, j, value)))?;
    coo.into_csr()
}

pub fn factor<T: Number>(a: &Bsr<T>, options: &Options, device: &Device) -> Result<Factor<T>> {
    Analysis::new(a.pattern(), options)?.factor(&a.to(device)?)
}

pub fn solve<T: Number>(factor: &mut Factor<T>, b: &[T]) -> Result<Vec<T>> {
    factor.solve(&upload(b, factor.device()))?.into_vec()
}

pub fn noise<T: Number>(n: usize, seed: u64) -> Vec<T> {
    hermitian::random(1, n, &mut Random(seed)).remove(0)
}

/// Checks a solve, `L Lᴴ x = A x` for a random `x`, each half of a solve against `L`, and the determinant.
fn check<T: Number>(a: &Bsr<T>, factor: &mut Factor<T>) -> Result<()> {
    let (n, device, p) = (a.shape().0, factor.device().clone(), factor.analysis().permutation().to_vec());
    let is_small = |error: f64| assert!(error < 10.0 * T::ROUNDING, "{error:e} for {:?}", a.pattern());
    let b = noise::<T>(n, 1);
    is_small(reference::backward_error(a, &b, &solve(factor, &b)?));

    let l = factor.lower()?;
    assert!(l.nnz() as u64 <= factor.analysis().factor_nnz() && l.entries()?.all(|(i, j, _)| i >= j));
    let permuted = |swap: bool| {
        let mut g = Coo::new((n, n))?;
        for (i, j, value) in l.entries()?.map(|(i, j, value)| (p[i] as usize, p[j] as usize, value)) {
            if swap { g.push(j, i, value.conj()) } else { g.push(i, j, value) }?;
        }
        g.into_csr()
    };
    let (g, adjoint) = (permuted(false)?, permuted(true)?);
    is_small(reference::backward_error(a, &reference::product(&g, &reference::product(&adjoint, &b)), &b));
    for (half, matrix) in
        [Factor::solve_forward_in_place, Factor::solve_backward_in_place].into_iter().zip([g, adjoint])
    {
        let mut x = Dense::from(upload(&b, &device));
        half(factor, &mut x)?;
        is_small(reference::backward_error(&matrix, &b, &x.values().to_vec()?));
    }
    let expected: f64 =
        l.entries()?.filter(|(i, j, _)| i == j).map(|entry| 2.0 * entry.2.wide().re.ln()).sum();
    assert!((factor.log_determinant()? - expected).abs() <= 1e-11 * n as f64);
    Ok(())
}

fn a_factor_by_hand(device: &Device) -> Result<()> {
    let a = sparse(&[[4.0, 0.0, 2.0], [0.0, 1.0, 3.0], [2.0, 3.0, 26.0]]);
    let mut factor = factor(&a, &Options::default().ordering(Ordering::Natural), device)?;
    assert_eq!(
        Vec::from_iter(factor.lower()?.entries()?),
        [(0, 0, 2.0), (1, 1, 1.0), (2, 0, 1.0), (2, 1, 3.0), (2, 2, 4.0)]
    );
    assert_eq!(solve(&mut factor, &[10.0, 11.0, 86.0])?, [1.0, 2.0, 3.0]);
    assert!((factor.log_determinant()? - 64f64.ln()).abs() < 1e-14 && factor.nearly_singular_row().is_none());
    assert_fails(solve(&mut factor, &[1.0, 2.0]), "has 2 entries, but needs 3");
    assert_fails(
        solve(&mut factor, &[1.0, f64::NAN, 3.0]),
        "right-hand side holds a NaN or an infinity in row 1",
    );
    Ok(())
}

fn random_matrices_match_the_textbook(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        for seed in 0..24 {
            let mut random = Random(seed);
            let n = if seed < 3 { seed as usize } else { 1 + random.below(220) };
            let (reach, sparsity) = (1 + random.below(n), 1 + random.below(6));
            let edges: Edges = random.places(n, reach).into_iter().step_by(sparsity).collect();
            let a = matrix::<T>(n, &edges, &mut random)?;
            let orderings = [Ordering::Auto, Ordering::Natural, Ordering::Given(shuffled(n, &mut random))];
            let options =
                Options::default().ordering(orderings[seed as usize % 3].clone()).relax(seed % 4 > 0);
            let mut factor = factor(&a, &options, device)?;
            check(&a, &mut factor)?;
            let (whole, p) = (hermitian::rows_of(&a.to_dense()?)?, factor.analysis().permutation());
            let expected =
                hermitian::cholesky(&hermitian::tabulate(n, n, |i, j| whole[p[i] as usize][p[j] as usize]));
            hermitian::assert_close(&hermitian::rows_of(&factor.lower()?.to_dense()?)?, &expected, 200.0);
        }
        Ok(())
    }
    for_each_type!(run, device)
}

/// Between them they have many thin fronts, fronts of many tiles, many children, many roots, and a long chain.
fn meshes_and_networks_are_solved(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let mut random = Random(2);
        let (hubs, band) = (network(3000, 3, &mut random), random.places(1500, 40));
        for ((n, edges), ordering) in [
            (edges_of("plane-130")?, Ordering::Dissection),
            (edges_of("solid-11")?, Ordering::Dissection),
            ((3000, hubs), Ordering::Amd),
            ((1500, band), Ordering::Natural),
            ((4000, (0..2000).map(|i| (i, 3999 - i)).collect()), Ordering::Dissection),
        ] {
            let a = matrix::<T>(n, &edges, &mut random)?;
            check(&a, &mut factor(&a, &Options::default().ordering(ordering), device)?)?;
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn every_storage_gives_the_same_bits(device: &Device) -> Result<()> {
    let (n, edges) = edges_of("solid-4")?;
    let (a, b) = (matrix::<Complex64>(n, &edges, &mut Random(3))?, noise(n, 4));
    let solution =
        |a: &Bsr<_>, layout| solve(&mut factor(a, &Options::default().layout(layout).refine(1), device)?, &b);
    let expected = solution(&a, Layout::RowMajor)?;
    assert!(reference::backward_error(&a, &b, &expected) < 1e-16);
    for keep in [usize::ge, usize::le, |_: &usize, _: &usize| true] {
        let by_rows = filtered(&a, |i, j, value| keep(&i, &j).then_some(value))?;
        let by_columns = filtered(&a, |i, j, value| keep(&j, &i).then_some(value.conj()))?;
        assert_eq!(solution(&by_rows, Layout::RowMajor)?, expected);
        assert_eq!(solution(&by_rows.to_bsr(3)?, Layout::RowMajor)?, expected);
        assert_eq!(solution(&by_columns, Layout::ColumnMajor)?, expected);
    }
    Ok(())
}

fn many_right_hand_sides_are_solved(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        let (n, edges) = edges_of("cube-12")?;
        let a = matrix::<T>(n, &edges, &mut Random(5))?;
        for (width, layout, steps) in [
            (0, Layout::RowMajor, 0),
            (2, Layout::RowMajor, 0),
            (5, Layout::RowMajor, 1),
            (19, Layout::RowMajor, 0),
            (33, Layout::ColumnMajor, 0),
        ] {
            let mut factor = factor(&a, &Options::default().refine(steps), device)?;
            let (lines, stride) = if layout == Layout::RowMajor { (n, width + 2) } else { (width, n + 2) };
            let b = Dense::with_stride((n, width), layout, stride, noise::<T>(lines * stride, 6))?;
            let mut x = b.to(device)?;
            factor.solve_in_place(&mut x)?;
            let x = x.to(&Device::cpu())?;
            for c in 0..width {
                let column = |of: &Dense<T>| (0..n).map(|i| of.get(i, c)).collect::<Result<Vec<_>>>();
                assert!(reference::backward_error(&a, &column(&b)?, &column(&x)?) < 4.0 * T::ROUNDING);
            }
            let gaps = |of: &Dense<T>| {
                of.values()
                    .to_vec()
                    .map(|all| Vec::from_iter(all.into_iter().skip(stride - 1).step_by(stride)))
            };
            assert_eq!(gaps(&x)?, gaps(&b)?);
        }
        Ok(())
    }
    for_each_type!(run, device)
}

/// A pass is narrower where memory is short, and that must change no bit.
fn a_solution_does_not_depend_on_the_width_of_its_pass(gpu: &Device) -> Result<()> {
    fn run<T: Number>(gpu: &Device) -> Result<()> {
        let (n, edges) = edges_of("cube-12")?;
        let mut factor = factor(&*matrix::<T>(n, &edges, &mut Random(5))?, &Options::default(), gpu)?;
        let b = noise::<T>(40 * n, 6);
        for half in [Factor::solve_in_place, Factor::solve_forward_in_place, Factor::solve_backward_in_place]
        {
            let mut solved = |width: usize| {
                let mut x = Dense::new((n, width), Layout::ColumnMajor, upload(&b[..width * n], gpu))?;
                half(&mut factor, &mut x)?;
                x.values().to_vec()
            };
            let widest = solved(40)?;
            for width in [2, 8, 9, 24] {
                assert!(solved(width)? == widest[..width * n], "{width} columns");
            }
        }
        Ok(())
    }
    for_each_type!(run, gpu)
}

fn a_refactor_takes_new_values_and_a_shift(device: &Device) -> Result<()> {
    let (n, edges) = edges_of("plane-30")?;
    let hollow = |seed| {
        filtered(&*matrix::<f64>(n, &edges, &mut Random(seed))?, |i, j, value| (i > j).then_some(value))
    };
    let analysis = Analysis::new(hollow(0)?.pattern(), &Options::default().refine(1))?;
    let mut factor = Factor::allocate(&analysis, device)?;
    assert_fails(solve(&mut factor, &vec![1.0; n]), "no values");
    for (seed, home) in [(1, device), (2, &Device::cpu()), (3, &Device::cpu())] {
        factor.refactor_shifted(&*hollow(seed)?.to(home)?, 4.0 + seed as f64)?;
        let whole = matrix::<f64>(n, &edges, &mut Random(seed))?;
        check(&changed(&whole, |i, j, value| if i == j { 4.0 + seed as f64 } else { value }), &mut factor)?;
    }
    assert_fails(factor.refactor_shifted(&*hollow(0)?, f64::NAN), "shift");
    assert!(matches!(factor.refactor(&gallery::matrix("plane-30")?), Err(Error::PatternChanged { .. })));
    Ok(())
}

fn refinement_lowers_the_residual(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f32>("solid-9")?;
    let b = noise::<f32>(a.shape().0, 7);
    let error = |steps| {
        Ok::<_, Error>(reference::backward_error(
            &a,
            &b,
            &solve(&mut factor(&a, &Options::default().refine(steps), device)?, &b)?,
        ))
    };
    assert!(error(2)? < error(0)?, "{} after, {} before", error(2)?, error(0)?);
    Ok(())
}

fn failures_name_their_row(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("cube-16")?;
    let mut factor = factor(&a, &Options::default(), device)?;
    let (p, b) = (factor.analysis().permutation().to_vec(), noise(4096, 8));
    let expected = solve(&mut factor, &b)?;
    for (first, later) in
        [(0, 4095), (777, 2000), (4000, 4001), (4095, 4095)].map(|(i, j)| (p[i] as usize, p[j] as usize))
    {
        let mut refactor =
            |change: &dyn Fn(usize, usize, f64) -> f64| factor.refactor(&changed(&a, change).to(device)?);
        let indefinite =
            refactor(&|i, j, value| if i == j && (i == first || i == later) { -0.5 } else { value });
        assert_fails(indefinite, &format!("not positive definite: the pivot in row {first} "));
        for bad in [f64::NAN, f64::INFINITY] {
            assert_fails(
                refactor(&|i, j, value| if (i, j) == (first, first) { bad } else { value }),
                &format!("infinity in row {first},"),
            );
        }
        assert_fails(factor.log_determinant(), "no values");
    }
    let lopsided =
        |by: f64| changed(&a, |i, j, value| if (i, j) == (7, 8) { by * value } else { value }).to(device);
    assert_fails(factor.refactor(&lopsided(2.0)?), "its entry (7, 8) is -2.0, but (8, 7) is -1.0");
    factor.refactor(&lopsided(1.0 + 1e-12)?)?;
    assert_eq!(solve(&mut factor, &b)?, expected);
    Ok(())
}

fn every_unsound_pivot_fails(device: &Device) -> Result<()> {
    fn run<T: Number>(device: &Device) -> Result<()> {
        // Many small fronts take another path on a GPU than one does.
        for (n, pivot) in
            [1, 600].into_iter().flat_map(|n| [0.0, -0.0, -1e-310, -1e-40, -0.5, -1e30].map(|x| (n, x)))
        {
            let ones = matrix::<T>(n, &[], &mut Random(0))?;
            let a =
                filtered(&ones, |i, _, value| Some(if i == n / 2 { T::round(pivot.into()) } else { value }))?;
            assert_fails(factor(&a, &Options::default(), device), &format!("the pivot in row {} ", n / 2));
        }
        Ok(())
    }
    for_each_type!(run, device)
}

fn a_lost_pivot_is_reported(device: &Device) -> Result<()> {
    for scale in [-600, 0, 600].map(|exponent| 2f64.powi(exponent)) {
        let factor = |excess: f64, regularize| {
            let a = sparse(&[[1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, 1.0, 1.0 + excess]]);
            let scaled = changed(&a, |i, _, value| if i > 0 { scale * value } else { value });
            factor(&scaled, &Options::default().ordering(Ordering::Natural).regularize(regularize), device)
        };
        let lost = factor(2.0 * f64::EPSILON, false);
        assert!(matches!(lost, Err(Error::NotPositiveDefinite { row: 2, is_singular: true, .. })));
        assert_eq!(factor(2.0 * f64::EPSILON, true)?.nearly_singular_row(), Some(2));
        assert_eq!(factor(1e-12, true)?.nearly_singular_row(), None);
    }
    Ok(())
}

fn the_bits_are_the_same_every_time(device: &Device) -> Result<()> {
    let (n, edges) = edges_of("cube-30")?;
    let (a, b) = (matrix::<f64>(n, &edges, &mut Random(9))?, noise::<f64>(5 * n, 10));
    let outcome = |threads| {
        spargo::with_threads(threads, || {
            let mut factor = factor(&a, &Options::default(), device)?;
            let mut x = Dense::new((n, 5), Layout::RowMajor, upload(&b, device))?;
            factor.solve_in_place(&mut x)?;
            let one = solve(&mut factor, &b[..n])?;
            assert!(reference::backward_error(&a, &b[..n], &one) < 1e-15);
            Ok::<_, Error>((bits(&one), bits(&x.values().to_vec()?), factor.log_determinant()?))
        })?
    };
    let first = outcome(1)?;
    assert!(outcome(2)? == first && outcome(7)? == first);
    Ok(())
}

/// Very many small fronts wait for one parent. They have all of its rows, or each has some.
fn dense_rows_take_little_memory(device: &Device) -> Result<()> {
    let (n, border, random) = (3000, 60, &mut Random(12));
    for fraction in [1.0, 0.7] {
        let all = (0..n).flat_map(|i| (n..n + border).map(move |j| (i, j)));
        let edges = Edges::from_iter(all.filter(|_| random.signed().abs() < fraction));
        let a = matrix::<f64>(n + border, &edges, random)?;
        let mut factor = factor(&a, &Options::default(), device)?;
        let (bytes, entries) =
            (factor.analysis().memory::<f64>(device)?, factor.analysis().factor_nnz() as usize);
        assert!(bytes <= if fraction == 1.0 { 3 } else { 6 } * 8 * entries, "{bytes} for {entries}");
        check(&a, &mut factor)?;
    }
    Ok(())
}

/// Each other row is coupled to some of a few hubs, so thousands of supernodes would have the same parent.
fn no_front_has_very_many_children(device: &Device) -> Result<()> {
    let random = &mut Random(13);
    for (n, hubs, fraction) in [(6000, 1, 1.0), (4000, 3, 1.0), (6000, 12, 0.5), (3000, 30, 0.9)] {
        let all = (0..n).flat_map(|i| (n..n + hubs).map(move |j| (i, j)));
        let edges = Edges::from_iter(all.filter(|_| random.signed().abs() < fraction));
        let a = matrix::<f64>(n + hubs, &edges, random)?;
        let mut factor = factor(&a, &Options::default(), device)?;
        let mut children = vec![0; factor.analysis().supernodes().len()];
        factor.analysis().supernodes().filter_map(|it| it.parent()).for_each(|parent| children[parent] += 1);
        assert!(children.len() > 200 && children.iter().all(|&count| count <= 100), "{hubs} hubs");
        check(&a, &mut factor)?;
    }
    Ok(())
}

fn unknowns_can_be_ordered_last(device: &Device) -> Result<()> {
    let (a, last) = (gallery::matrix::<f64>("solid-4")?, vec![100, 7, 8, 191]);
    for ordering in [Ordering::Auto, Ordering::Dissection, Ordering::Natural] {
        let mut factor = factor(&a, &Options::default().ordering(ordering).last(last.clone()), device)?;
        assert!(factor.analysis().permutation().ends_with(&last));
        check(&a, &mut factor)?;
    }
    assert_fails(
        Analysis::new(a.pattern(), &Options::default().last(vec![3, 3])),
        "unknown 3 is listed twice",
    );
    assert_fails(Analysis::new(a.pattern(), &Options::default().last(vec![192])), "has 192 rows");
    Ok(())
}

fn too_much_memory_is_refused(device: &Device) -> Result<()> {
    let star = matrix::<f64>(1 << 20, &Edges::from_iter((1..1 << 20).map(|i| (i, 0))), &mut Random(0))?;
    let refused = factor(&star, &Options::default().ordering(Ordering::Natural), device);
    assert!(
        matches!(refused, Err(Error::OutOfMemory { needed, available, .. }) if needed >> 43 == 1 && available < needed)
    );
    Ok(())
}

fn a_factorization_can_be_cancelled() -> Result<()> {
    let stop = Progress::new(|it| {
        if it.task == "factor" && it.fraction > 0.5 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let outcome =
        factor(&gallery::matrix::<f64>("cube-20")?, &Options::default().progress(stop), &Device::cpu());
    assert!(matches!(outcome, Err(Error::Cancelled)));
    Ok(())
}

fn values_come_from_the_host(gpu: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("cube-20")?;
    let mut factor = factor(&a, &Options::default(), gpu)?;
    for scale in [2.0, 4.0] {
        let scaled = changed(&a, |_, _, value| scale * value);
        factor.refactor(&scaled)?;
        check(&scaled, &mut factor)?;
    }
    assert_fails(factor.solve(&Vector::zeros(8000, &Device::cpu())?), "is on cpu");
    Ok(())
}

fn huge_matrices_are_factored(gpu: &Device) -> Result<()> {
    let a = gallery::matrix::<f32>("solid-72")?;
    let mut factor = factor(&a, &Options::default(), gpu)?;
    assert!(factor.analysis().factor_nnz() > 1 << 31);
    let b = noise(a.shape().0, 11);
    assert!(reference::backward_error(&a, &b, &solve(&mut factor, &b)?) < 1e-6);
    Ok(())
}
