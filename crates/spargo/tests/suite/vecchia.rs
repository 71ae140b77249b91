//! The closed form and the constrained form of a Vecchia fit.

use std::ops::ControlFlow;

use spargo::{
    Dense, Device, Layout, Progress, Result, Vector, gallery,
    vecchia::{Analysis, Options, Problem},
    with_threads,
};

use crate::{
    fields::{Field, assert_optimal, columns, scattered, weights},
    support::{Random, assert_fails, bits, concurrently, distance, upload},
};

crate::tests! {
    Host: patterns_come_in_every_form, bad_patterns_are_refused, a_fit_can_be_cancelled;
    EachDevice: two_sites_on_paper, columns_of_every_length_are_optimal, bounds_are_met_and_optimal, a_smooth_field_in_f32_is_optimal,
        the_bits_are_the_same_however_the_samples_lie, a_known_factor_is_recovered, redundant_sites_are_listed, bad_samples_are_refused,
        derivatives_match_differences, the_closed_form_solves_the_problem;
    Gpu: the_devices_agree;
    LargeGpu: huge_samples_and_blocks_have_wide_offsets;
}

fn plain() -> Options {
    Options::default().lambda(0.0)
}

const DEFAULT_BOUNDS: [f64; 2] = [0.0, f64::INFINITY];

fn patterns_come_in_every_form() -> Result<()> {
    let band = Analysis::banded(3, 1)?;
    let from_coo = Analysis::from_coo(3, &[2i64, 1, 0, 2, 1, 1], &[2, 0, 0, 1, 1, 0])?;
    let from_csc = Analysis::from_csc(3, &[0i32, 2, 4, 5], &[1, 0, 1, 2, 2])?;
    for analysis in [&band, &from_coo, &from_csc] {
        assert_eq!(analysis.transposed_pattern().columns(), [0, 1, 1, 2, 2]);
        assert_eq!(
            (analysis.permutation(), analysis.neighbors(), analysis.num_sites()),
            (&[2, 1, 0][..], 1, 3)
        );
    }
    let upper = Analysis::new(band.transposed_pattern())?;
    assert_eq!(
        (upper.transposed_pattern().columns(), upper.permutation()),
        (&[0, 0, 1, 1, 2][..], &[0, 1, 2][..])
    );
    assert_eq!(Analysis::banded(4, usize::MAX)?.transposed_pattern().nnz(), 10);
    let grid = Analysis::new(gallery::matrix::<f64>("vecchia-10-4")?.pattern())?;
    assert_eq!(grid.transposed_pattern().columns()[..5], [0, 1, 9, 10, 11]);
    Ok(())
}

fn bad_patterns_are_refused() -> Result<()> {
    let coo = |rows: &[i32], columns: &[i32]| Analysis::from_coo(3, rows, columns);
    assert_fails(coo(&[0, 1, 2, 2, 0], &[0, 1, 2, 1, 2]), "(2, 1) below the diagonal, and (0, 2) above");
    assert_fails(
        coo(&[0, 2, 2], &[0, 1, 2]).map_err(|error| error.counting_from(1)),
        "lacks the diagonal entry (2, 2)",
    );
    assert_fails(coo(&[0, -1], &[0, 1]), "entry 1 has the row index -1");
    assert_fails(coo(&[0], &[]), "1 row indices and 0 column");
    assert_fails(Analysis::from_csc(2, &[0, 1], &[0]), "2 columns need 3 offsets");
    assert_fails(Analysis::from_coo(i32::MAX as usize, &[0], &[0]), "cannot fill a diagonal");
    assert_fails(Analysis::banded(0, 1), "at least one site");
    assert_fails(Analysis::banded(1 << 30, 1024), "past the limit of 1023");
    assert_fails(Analysis::banded(1 << 30, 1000), "entries are past the limit");
    assert_fails(scattered(1100, true, &mut Random(1), |j| if j == 3 { 1024 } else { 0 }), "1024 neighbours");
    Ok(())
}

fn a_fit_can_be_cancelled() -> Result<()> {
    let (field, stop) = (Field::random(10, 50, &mut Random(1)), Progress::new(|_| ControlFlow::Break(())));
    for options in [plain(), Options::default()] {
        assert_fails(field.fit(&Analysis::banded(50, 2)?, &options.progress(stop.clone())), "cancelled");
    }
    let model = field.fit(&Analysis::banded(50, 2)?, &plain())?;
    assert_fails(model.sample_with_progress(1, 0, &stop), "cancelled");
    assert_fails(
        model.fill_with_progress(&Dense::new((1, 50), Layout::RowMajor, vec![f64::NAN; 50])?, &stop),
        "cancelled",
    );
    Ok(())
}

/// B = [5 1; 1 2], so b = 1/2 and s = 9/2 for site 0, and s = 2 for site 1.
fn two_sites_on_paper(device: &Device) -> Result<()> {
    let field = Field { sites: 2, values: vec![2.0, 1.0, -1.0, 1.0] };
    let model = field.fit(&Analysis::banded(2, 1)?.to(device)?, &plain().center(false))?;
    assert!(distance(&weights(&model), &[2.0 / 3.0, -1.0 / 3.0, 1.0]) < 1e-15);
    assert!((model.objective() - 2.0 - 2.0 * 1.5f64.ln()).abs() < 1e-14);
    assert_eq!((model.mean().to_vec()?, model.num_samples(), model.lambda()), (vec![0.0; 2], 2, 0.0));
    Ok(())
}

fn columns_of_every_length_are_optimal(device: &Device) -> Result<()> {
    // The most neighbours, the samples and λ.
    let cases = [
        (0, 2, 0.0),
        (7, 13, 0.0),
        (31, 64, 0.0),
        (31, 9, 0.5),
        (63, 101, 0.0),
        (127, 150, 0.0),
        (140, 20, 2.0),
    ];
    concurrently(cases.into_iter().enumerate(), |(case, (most, samples, lambda))| {
        let (mut random, sites) = (Random(case as u64), 3 * most + 40);
        let field = Field::random(samples, sites, &mut random);
        let analysis = scattered(sites, case % 2 == 0, &mut random, |j| j % (most + 1))?.to(device)?;
        for center in [true, false] {
            let model = field.fit(&analysis, &Options::default().lambda(lambda).center(center))?;
            assert_optimal(&model, &field, |_| DEFAULT_BOUNDS);
            assert!(!center || distance(&model.mean().to_vec()?, &field.means()) < 1e-14);
            assert!(lambda > 0.0 || model.singular().is_empty());
        }
        Ok(())
    })?;
    let field = Field::random(30, 1030, &mut Random(9));
    let longest = scattered(1030, true, &mut Random(9), |j| [1023, 400, 257].get(j).copied().unwrap_or(2))?;
    assert_optimal(&field.fit(&longest.to(device)?, &Options::default().lambda(3.0))?, &field, |_| {
        DEFAULT_BOUNDS
    });
    Ok(())
}

fn bounds_are_met_and_optimal(device: &Device) -> Result<()> {
    let (field, analysis) = (Field::random(60, 200, &mut Random(2)), Analysis::banded(200, 3)?.to(device)?);
    let bounds = |site: usize| [[0.0, 1.2], [2.5, 9.0], [0.1, 50.0], [1.5, 1.5]][site % 4];
    let [lower, upper] = [0, 1].map(|side| Vec::from_iter((0..200).map(|site| bounds(site)[side])));
    let model = field.fit(&analysis, &plain().min_diagonal(&lower).max_diagonal(&upper))?;
    assert_optimal(&model, &field, bounds);
    assert!((140..=150).contains(&model.clamped().len()) && model.singular().is_empty());
    assert_optimal(&field.fit(&analysis, &plain().max_diagonal(&[1.8]))?, &field, |_| [0.0, 1.8]);

    assert_fails(
        field.fit(&analysis, &plain().min_diagonal(&[1.0, 2.0])),
        "2 lower bounds, but needs 1 or 200",
    );
    assert_fails(
        field.fit(&analysis, &plain().min_diagonal(&lower).max_diagonal(&[2.0])),
        "at site 1, as given or by default, are 2.5e0 and 2e0",
    );
    for bad in [0.0, f64::NAN, f64::INFINITY] {
        assert_fails(
            field.fit(&analysis, &plain().min_diagonal(&[0.0]).max_diagonal(&[bad])),
            "a finite, positive max",
        );
        assert_fails(field.fit(&analysis, &plain().lambda(-1.0 - bad)), "lambda must be");
    }
    Ok(())
}

/// Its pivots are 10⁻⁶ of its variance, and its mean is far above either.
fn a_smooth_field_in_f32_is_optimal(device: &Device) -> Result<()> {
    let noise = Field::random(80, 100, &mut Random(3));
    let wave = |sample: usize, site: usize, k: usize| {
        noise.values[100 * sample + 5 * k] * (k as f64 * (1.0 + site as f64 / 40.0)).sin()
    };
    let field = noise.map(|sample, site, x| {
        f64::from((280.0 + (1..6).map(|k| wave(sample, site, k)).sum::<f64>() + 3e-3 * x) as f32)
    });
    let single = Vec::from_iter(field.values.iter().map(|&x| x as f32));
    let samples = Dense::new((80, 100), Layout::RowMajor, single)?.to(device)?;
    for bandwidth in [7, 39] {
        let model = Analysis::banded(100, bandwidth)?.to(device)?.fit(&samples, &plain())?;
        assert_optimal(&model, &field, |_| DEFAULT_BOUNDS);
        assert!(model.singular().is_empty() && columns(&model)[0][0].1 > 300.0);
    }
    Ok(())
}

fn the_bits_are_the_same_however_the_samples_lie(device: &Device) -> Result<()> {
    let field = Field::random(45, 700, &mut Random(4));
    let analysis = scattered(700, false, &mut Random(4), |j| [3, 31, 39][j % 3])?.to(device)?;
    let expected = field.fit(&analysis, &plain())?;
    let check = |model: spargo::vecchia::Model| {
        assert_eq!(bits(&weights(&model)), bits(&weights(&expected)));
        assert_eq!(model.objective().to_bits(), expected.objective().to_bits());
    };
    for threads in [1, 5] {
        check(with_threads(threads, || field.fit(&analysis, &plain()))??);
    }
    for (layout, stride, skipped) in [
        (Layout::ColumnMajor, 45, 0),
        (Layout::ColumnMajor, 48, 0),
        (Layout::ColumnMajor, 46, 1),
        (Layout::RowMajor, 703, 3),
    ] {
        let place = |sample, site| {
            skipped + if layout == Layout::RowMajor { sample * stride + site } else { site * stride + sample }
        };
        let mut values = vec![f64::NAN; place(44, 699) + 1 + usize::from(stride == 48)];
        field.values.iter().enumerate().for_each(|(k, &x)| values[place(k / 700, k % 700)] = x);
        let (single, double) =
            (upload(&Vec::from_iter(values.iter().map(|&x| x as f32)), device), upload(&values, device));
        check(analysis.fit(
            &Dense::with_stride((45, 700), layout, stride, single.slice(skipped..values.len())?)?,
            &plain(),
        )?);
        check(analysis.fit(
            &Dense::with_stride((45, 700), layout, stride, double.slice(skipped..values.len())?)?,
            &plain(),
        )?);
    }
    Ok(())
}

fn a_known_factor_is_recovered(device: &Device) -> Result<()> {
    const COLUMN: [f64; 3] = [2.0, -1.2, 0.4];
    let (sites, mut random) = (30, Random(5));
    let known = Vec::from_iter((0..sites).flat_map(|j| COLUMN.into_iter().take(sites - j)));
    for samples in [100, 2500, 62_500] {
        // x T = z, for noise of unit variance.
        let mut field = Field { sites, values: random.vector(samples * sites) };
        for x in field.values.chunks_mut(sites) {
            for j in (0..sites).rev() {
                x[j] = (3f64.sqrt() * x[j]
                    - x[j + 1..].iter().zip(&COLUMN[1..]).map(|(x, w)| x * w).sum::<f64>())
                    / COLUMN[0];
            }
        }
        let error =
            distance(&weights(&field.fit(&Analysis::banded(sites, 2)?.to(device)?, &plain())?), &known);
        assert!((0.7..1.7).contains(&(error * (samples as f64).sqrt())), "{error} from {samples} samples");
    }
    Ok(())
}

fn redundant_sites_are_listed(device: &Device) -> Result<()> {
    let noise = Field::random(200, 150, &mut Random(6));
    let at = |sample: usize, site: usize| noise.values[150 * sample + site];
    let field = noise.map(|sample, site, x| match site {
        0 => 0.1,
        2 => at(sample, 3),
        5 => at(sample, 6) / 3.0 - 0.7 * at(sample, 7),
        _ => x,
    });
    for bandwidth in [3, 39, 70] {
        let analysis = Analysis::banded(150, bandwidth)?.to(device)?;
        let model = field.fit(&analysis, &plain())?;
        let columns = columns(&model);
        // Site 3 has all of 5, 6 and 7 among its neighbours only in a wider band.
        assert!(model.singular().iter().copied().eq((0..6).filter(|&site| site != 3 || bandwidth > 3)));
        assert_eq!(model.clamped(), [0, 2, 5]);
        // Site 3 repeats the neighbour before it.
        assert_eq!(columns[1][2].1, 0.0);
        // The constant site keeps 10⁻⁶ of its value, and the copy 10⁻⁴ of its standard deviation.
        let mean = field.means()[2];
        let spread = (field.rows().map(|x| (x[2] - mean).powi(2)).sum::<f64>() / 200.0).sqrt();
        assert!(distance(&[columns[0][0].1], &[1e7]) < 1e-14 && model.objective().is_finite());
        assert!(distance(&[columns[2][0].1, columns[2][1].1], &[1e4 / spread, -1e4 / spread]) < 1e-9);
        assert_eq!(self::columns(&field.fit(&analysis, &plain().max_diagonal(&[1e10]))?)[2][0].1, 1e10);
        assert_eq!(field.fit(&analysis, &Options::default().lambda(0.1))?.singular(), [0, 2]);

        // Three centred samples have the rank 2.
        for options in [plain(), plain().lambda(1e-30), plain().relative_lambda(0.0)] {
            assert_fails(
                noise.pick(0..3).fit(&analysis, &options),
                "take fewer neighbours or a larger lambda",
            );
        }
        let few = noise.pick(0..3).fit(&analysis, &plain().lambda(0.1))?;
        assert!(few.singular().iter().copied().eq(0..148) && few.clamped().is_empty());
    }
    Ok(())
}

fn bad_samples_are_refused(device: &Device) -> Result<()> {
    let (field, ridged) = (Field::random(9, 80, &mut Random(7)), plain().lambda(0.5));
    for (bandwidth, options) in
        [(3, plain()), (3, Options::default()), (39, ridged.clone().center(false)), (70, ridged)]
    {
        let analysis = Analysis::banded(80, bandwidth)?.to(device)?;
        for bad in [f64::NAN, f64::NEG_INFINITY] {
            let spoilt = field.map(|sample, site, x| if (sample, site) == (8, 41) { bad } else { x });
            if bad.is_infinite() {
                assert_fails(spoilt.fit(&analysis, &options), "an infinity in row 8, column 41");
            }
            assert_fails(Problem::new(&analysis, &spoilt.on(device), &options), "in row 8, column 41");
        }
        assert_fails(field.map(|_, _, x| 1e160 * x).fit(&analysis, &options), "overflow; rescale");
    }
    let analysis = Analysis::banded(9, 1)?.to(device)?;
    assert_fails(field.fit(&analysis, &plain()), "each of 9 sites, but have 80; is their array transposed?");
    assert_fails(Field { sites: 9, values: vec![] }.fit(&analysis, &plain()), "samples, not 0");
    assert_fails(
        Field { sites: 9, values: vec![1.0; 9] }.fit(&analysis, &Options::default()),
        "too few for cross-validation",
    );
    Ok(())
}

/// The result of one of a problem's `_into` methods.
fn evaluated(len: usize, device: &Device, evaluate: impl FnOnce(&mut Vector<f64>) -> Result<()>) -> Vec<f64> {
    let mut out = upload(&vec![f64::NAN; len], device);
    evaluate(&mut out).and_then(|()| out.into_vec()).unwrap()
}

fn derivatives_match_differences(device: &Device) -> Result<()> {
    let (mut random, sites, sigma) = (Random(8), 90, 0.7);
    let field = Field::random(21, sites, &mut random);
    let analysis = scattered(sites, true, &mut random, |j| if j < 4 { 67 + j } else { j % 4 + j % 2 * 28 })?
        .to(device)?;
    let problem = Problem::new(&analysis, &field.on(device), &Options::default().lambda(0.3))?;
    let n = problem.num_variables();
    let (x, v, y) = (random.vector(n), random.vector(n), random.vector(sites));
    let (on_x, on_v, on_y) = (upload(&x, device), upload(&v, device), upload(&y, device));

    let gradient = |x: &Vector<f64>| evaluated(n, device, |out| problem.gradient_into(x, out));
    let pulled =
        |x: &Vector<f64>| evaluated(n, device, |out| problem.jacobian_transpose_product_into(x, &on_y, out));
    let along_v = |f: &dyn Fn(&Vector<f64>) -> Vec<f64>| {
        let [ahead, behind] =
            [1e-5, -1e-5].map(|step| f(&upload(&Vec::from_iter((0..n).map(|k| x[k] + step * v[k])), device)));
        Vec::from_iter(ahead.iter().zip(behind).map(|(ahead, behind)| (ahead - behind) / 2e-5))
    };
    let slope: f64 = gradient(&on_x).iter().zip(&v).map(|(g, v)| g * v).sum();
    assert!(distance(&along_v(&|x| vec![problem.objective(x).unwrap()]), &[slope]) < 1e-7);

    let pushed = evaluated(sites, device, |out| problem.jacobian_product_into(&on_x, &on_v, out));
    assert!(
        distance(&along_v(&|x| evaluated(sites, device, |out| problem.constraints_into(x, out))), &pushed)
            < 1e-9
    );
    let ((rows, columns), mut products) = (problem.jacobian_structure()?, [vec![0.0; sites], vec![0.0; n]]);
    let values = evaluated(problem.jacobian_nnz(), device, |out| problem.jacobian_into(&on_x, out));
    for ((i, j), value) in rows.into_vec()?.into_iter().zip(columns.into_vec()?).zip(values) {
        products[0][i as usize] += value * v[j as usize];
        products[1][j as usize] += value * y[i as usize];
    }
    assert!(distance(&products[0], &pushed) < 1e-15 && distance(&products[1], &pulled(&on_x)) < 1e-15);

    let curved = evaluated(n, device, |out| problem.hessian_product_into(&on_x, &on_y, sigma, &on_v, out));
    let differences =
        along_v(&|x| gradient(x).iter().zip(pulled(x)).map(|(g, pulled)| sigma * g + pulled).collect());
    assert!(
        distance(&differences, &curved) < 1e-9
            && distance(&differences[n - sites..], &curved[n - sites..]) < 1e-8
    );
    let ((rows, columns), mut product) = (problem.hessian_structure()?, vec![0.0; n]);
    let mut places = Vec::from_iter(
        rows.into_vec()?.into_iter().zip(columns.into_vec()?).map(|(i, j)| (i as usize, j as usize)),
    );
    for (&(i, j), value) in places
        .iter()
        .zip(evaluated(problem.hessian_nnz(), device, |out| problem.hessian_into(&on_x, &on_y, sigma, out)))
    {
        product[i] += value * v[j];
        product[j] += if i == j { 0.0 } else { value * v[i] };
    }
    places.sort();
    assert!(
        distance(&product, &curved) < 1e-14
            && places.is_sorted_by(|a, b| a < b)
            && places.iter().all(|(i, j)| i >= j)
    );

    assert_fails(problem.objective(&on_y), "the vector of variables has 90 entries");
    assert_fails(problem.gradient_into(&on_x, &mut upload(&y, device)), "the result has 90 entries");
    assert_fails(problem.gradient_into(&on_x, &mut on_v.view()), "for reading only");
    Ok(())
}

fn the_closed_form_solves_the_problem(device: &Device) -> Result<()> {
    let (field, sites) = (Field::random(50, 120, &mut Random(9)), 120);
    let analysis = scattered(sites, false, &mut Random(9), |j| j % 8)?.to(device)?;
    let options = Options::default().min_diagonal(&[0.75]).max_diagonal(&[1.0]);
    assert_fails(Problem::new(&analysis, &field.on(device), &plain().relative_lambda(0.1)), "one lambda");
    let problem = Problem::new(&analysis, &field.on(device), &options)?;
    let model = field.fit(&analysis, &options.lambda(problem.lambda()))?;
    let (n, (lower, upper)) = (problem.num_variables(), problem.bounds()?);
    let (lower, upper, start) = (lower.into_vec()?, upper.into_vec()?, problem.start()?);
    let diagonals = Vec::from_iter((0..n).filter(|&k| lower[k] == 0.75 && upper[k] == 1.0));
    assert_eq!(
        (diagonals.len(), lower.iter().zip(&upper).filter(|ends| ends.1 - ends.0 == f64::INFINITY).count()),
        (sites, n - sites)
    );
    assert!(start.to_vec()?.iter().enumerate().all(|(k, &x)| x == f64::from(diagonals.contains(&k))));
    assert_eq!(evaluated(sites, device, |out| problem.constraints_into(&start, out)), vec![0.0; sites]);

    let mut x = weights(&model);
    x.extend(Vec::from_iter(diagonals.iter().map(|&k| x[k].ln())));
    let (on_x, y) =
        (upload(&x, device), upload(&Vec::from_iter(diagonals.iter().map(|&k| 50.0 / x[k])), device));
    let gradient = evaluated(n, device, |out| problem.gradient_into(&on_x, out));
    let pulled = evaluated(n, device, |out| problem.jacobian_transpose_product_into(&on_x, &y, out));
    for (k, slope) in (0..n).map(|k| (k, (gradient[k] + pulled[k]) / 50.0)) {
        assert!(slope.abs() < 1e-12 || x[k] == lower[k] && slope > 0.0 || x[k] == upper[k] && slope < 0.0);
    }
    assert!((10..110).contains(&model.clamped().len()) && problem.lambda() > 0.0);

    let recovered = problem.model(&on_x)?;
    assert_eq!((weights(&recovered), recovered.mean().to_vec()?), (weights(&model), model.mean().to_vec()?));
    assert!((recovered.objective() / model.objective() - 1.0).abs() < 1e-13);
    x[diagonals[7]] = 0.0;
    assert_fails(problem.model(&upload(&x, device)), "is 0 at site 7");
    Ok(())
}

fn the_devices_agree(device: &Device) -> Result<()> {
    let (field, analysis) =
        (Field::random(150, 3000, &mut Random(10)), scattered(3000, true, &mut Random(10), |j| j % 97)?);
    let [host, gpu] = [&Device::cpu(), device]
        .map(|device| field.fit(&analysis.to(device).unwrap(), &Options::default()).unwrap());
    assert!(
        distance(&weights(&gpu), &weights(&host)) < 1e-12
            && (gpu.lambda() / host.lambda() - 1.0).abs() < 1e-12
    );
    assert!(
        distance(&Field::of(&gpu.sample(3, 1)?)?.values, &Field::of(&host.sample(3, 1)?)?.values) < 1e-10
    );
    assert_fails(analysis.fit(&field.on(device), &plain()), "is on cuda:0 but is needed on cpu");
    Ok(())
}

/// Over 2³¹ values of samples, and over 2³² of blocks. The samples repeat every 1,000 sites, so the weights must too.
fn huge_samples_and_blocks_have_wide_offsets(device: &Device) -> Result<()> {
    let (sites, period) = (2_200_000, 1000 * 1000);
    let piece = upload(&Vec::from_iter(Random(11).vector(period).iter().map(|&x| x as f32)), device);
    let mut values = Vector::zeros(1000 * sites, device)?;
    (0..values.len())
        .step_by(period)
        .try_for_each(|first| values.slice_mut(first..first + period)?.copy_from(&piece))?;
    let (samples, analysis) =
        (Dense::new((1000, sites), Layout::ColumnMajor, values)?, Analysis::banded(sites, 63)?.to(device)?);
    let model = analysis.fit(&samples, &plain())?;
    let (mut x, late) = (weights(&model), 64 * (sites - 2000));
    assert_eq!(x[..64_000], x[late..late + 64_000]);
    let expected = model.objective() / (1000 * sites) as f64 + std::f64::consts::TAU.ln() / 2.0;
    assert!((model.mean_negative_log_likelihood(&samples)? - expected).abs() < 1e-10);

    let problem = Problem::new(&analysis, &samples, &plain())?;
    x.resize(problem.num_variables(), 0.0);
    let gradient = evaluated(x.len(), device, |out| problem.gradient_into(&upload(&x, device), out));
    assert!(
        (late..late + 64_000)
            .all(|k| (gradient[k] - if k % 64 == 0 { 1000.0 / x[k] } else { 0.0 }).abs() < 1e-9)
    );
    Ok(())
}
