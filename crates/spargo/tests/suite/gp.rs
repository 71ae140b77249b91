//! Gaussian processes, against dense ones.

use std::ops::ControlFlow;

use spargo::{
    Device, Error, Progress, Result,
    gp::{Field, Likelihood, Model, Options, Ordering, Parameters, Smoothness, Trend},
    with_threads,
};

use crate::{
    kriging::{Process, Site, dot, inverse, normals, scattered, sites, tabulated},
    support::{Random, assert_fails, bits, concurrently, distance},
};

crate::tests! {
    Host: bad_input_is_refused, a_model_is_saved_whole, the_first_format_is_read, columns_are_matched_by_name, a_fit_can_be_cancelled;
    EachDevice: a_small_process_is_the_dense_one, all_neighbours_give_the_dense_process, few_neighbours_give_the_sum_of_blocks,
        a_fit_finds_the_maximum, fixed_parameters_stay, offsets_and_units_change_nothing, rows_are_left_out_and_counted,
        draws_have_the_predicted_spread, a_gap_is_predicted_as_by_the_dense_process, the_threads_change_no_bit;
}

fn process(smoothness: Smoothness, trend: Trend, ranges: &[f64], nugget: f64) -> Process {
    Process {
        smoothness,
        trend,
        sphere: false,
        parameters: Parameters { variance: 1.7, ranges: ranges.into(), nugget },
    }
}

fn usual() -> Process {
    process(Smoothness::ThreeHalves, Trend::Constant, &[0.4], 0.05)
}

/// Sites in a square, with values that follow the process.
fn survey(process: &Process, count: usize, seed: u64) -> (Vec<Site>, Vec<f64>) {
    let mut random = Random(seed);
    let listed = scattered(count, process.parameters.ranges.len().max(2), 0, &mut random);
    let values = process.draw(&listed, &mut random);
    (listed, values)
}

fn fit(listed: &[Site], values: &[f64], options: &Options, device: &Device) -> Result<Model> {
    Field::new(&sites(listed)?, values, options, device)?.fit()
}

fn flattened(likelihood: &Likelihood) -> Vec<f64> {
    let derivatives = likelihood.derivatives.clone().unwrap();
    [vec![likelihood.negative_log_likelihood], derivatives.gradient, derivatives.fisher_information].concat()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(expected).all(|(x, y)| (x - y).abs() <= tolerance * (1.0 + y.abs()));
    assert!(is_near && found.len() == expected.len(), "{found:?} against {expected:?}");
}

fn check_against_dense(
    process: &Process,
    count: usize,
    dimensions: usize,
    covariates: usize,
    device: &Device,
) -> Result<()> {
    let mut random = Random(count as u64);
    let mut all = scattered(count + count / 2, dimensions, covariates, &mut random);
    if process.sphere {
        all.iter_mut().for_each(|site| {
            [180.0, 90.0].iter().zip(&mut site.coordinates).for_each(|(scale, x)| *x *= scale)
        });
    }
    // One site is observed twice, and one new site is an observed one.
    (all[1].coordinates, all[count].coordinates) = (all[0].coordinates.clone(), all[2].coordinates.clone());
    let (listed, new) = all.split_at(count);
    let values = Vec::from_iter(process.draw(listed, &mut random).iter().map(|value| value + 3.0));
    let field = Field::new(&sites(listed)?, &values, &process.fixed().neighbors(count - 1), device)?;

    let (coefficients, of_coefficients) = process.least_squares(listed, &values);
    let residuals = process.residuals(listed, &values, &coefficients);
    let (found, expected) =
        (field.likelihood_and_derivatives(&process.parameters)?, process.likelihood(listed, &residuals));
    assert_near(&flattened(&found), &expected, 1e-9);
    assert_near(&found.coefficients, &coefficients, 1e-9);
    assert_near(&[field.likelihood(&process.parameters)?.negative_log_likelihood], &expected[..1], 1e-9);

    let model = field.fit()?;
    let errors = Vec::from_iter((0..coefficients.len()).map(|j| of_coefficients[j][j].sqrt()));
    assert_near(&model.summary().coefficient_standard_errors, &errors, 1e-9);
    let (prediction, (anomalies, covariance)) =
        (model.predict(&sites(new)?)?, process.predict(listed, &residuals, new));
    assert_near(&process.residuals(new, prediction.mean(), &coefficients), &anomalies, 1e-9);
    let deviations = |nugget: f64| Vec::from_iter((0..new.len()).map(|i| (covariance[i][i] + nugget).sqrt()));
    assert_near(&prediction.deviations()?, &deviations(process.parameters.nugget), 1e-9);
    assert_near(&prediction.without_nugget().deviations()?, &deviations(0.0), 1e-9);
    Ok(())
}

fn a_small_process_is_the_dense_one(device: &Device) -> Result<()> {
    check_against_dense(&usual(), 13, 2, 1, device)?;
    check_against_dense(&usual(), 46, 2, 1, device)
}

fn all_neighbours_give_the_dense_process(device: &Device) -> Result<()> {
    use {Smoothness::*, Trend::*};
    let on_sphere = |process: Process| Process { sphere: true, ..process };
    let cases = [
        (process(Half, None, &[0.7], 0.01), 32, 1, 0),
        (process(ThreeHalves, Linear, &[0.5, 1.5], 0.1), 33, 2, 2),
        (process(FiveHalves, Constant, &[0.6], 0.003), 150, 2, 0),
        (process(Infinite, None, &[0.3, 0.5, 2.0], 0.02), 64, 3, 3),
        (process(Half, Constant, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], 0.2), 30, 8, 20),
        (on_sphere(process(FiveHalves, Linear, &[40.0], 0.05)), 70, 2, 0),
        (on_sphere(process(Half, Constant, &[60.0, 0.5], 0.05)), 21, 3, 1),
    ];
    concurrently(cases, |(process, count, dimensions, covariates)| {
        check_against_dense(&process, count, dimensions, covariates, device)
    })
}

fn few_neighbours_give_the_sum_of_blocks(device: &Device) -> Result<()> {
    let process = process(Smoothness::Half, Trend::Linear, &[0.3], 0.02);
    let (listed, values) = survey(&process, 300, 1);
    for neighbors in [1, 6, 30] {
        let field = Field::new(&sites(&listed)?, &values, &process.options().neighbors(neighbors), device)?;
        let (found, order) = (field.likelihood_and_derivatives(&process.parameters)?, field.permutation()?);
        let (residuals, mut expected) =
            (process.residuals(&listed, &values, &found.coefficients), vec![0.0; 13]);
        for (rank, &site) in order.iter().enumerate() {
            let mut block = order[..rank].to_vec();
            let closeness =
                |&other: &u32| process.covariance(&listed[site as usize], &listed[other as usize]);
            block.sort_by(|a, b| closeness(b).total_cmp(&closeness(a)));
            block.truncate(neighbors);
            for sign in [-1.0, 1.0] {
                let (own, of_block): (Vec<_>, Vec<_>) =
                    block.iter().map(|&k| (listed[k as usize].clone(), residuals[k as usize])).unzip();
                expected
                    .iter_mut()
                    .zip(process.likelihood(&own, &of_block))
                    .for_each(|(sum, term)| *sum += sign * term);
                block.push(site);
            }
        }
        assert_near(&flattened(&found), &expected, 1e-9);
    }
    Ok(())
}

fn a_fit_finds_the_maximum(device: &Device) -> Result<()> {
    use Smoothness::*;
    let cases = [(Half, &[0.3][..]), (ThreeHalves, &[0.1, 0.9]), (FiveHalves, &[0.2]), (Infinite, &[0.06])];
    concurrently(cases, |(smoothness, ranges)| {
        let truth = process(smoothness, Trend::Constant, ranges, 0.1);
        let (listed, values) = survey(&truth, 700, 2);
        let model = fit(&listed, &values, &truth.options(), device)?;
        let (estimates, errors) = (model.parameters().to_vec(), model.summary().standard_errors.to_vec());
        for (k, truth) in truth.parameters.to_vec().into_iter().enumerate() {
            assert!(
                (estimates[k] - truth).abs() < 3.5 * errors[k],
                "{smoothness:?}: {estimates:?} ± {errors:?}"
            );
        }
        // With one range, the order is that of a new field.
        if ranges.len() == 1 {
            let found = Field::new(&sites(&listed)?, &values, &truth.options(), device)?
                .likelihood_and_derivatives(model.parameters())?;
            assert_near(&[found.negative_log_likelihood], &[model.summary().negative_log_likelihood], 1e-12);
            let derivatives = found.derivatives.unwrap();
            let covariance = inverse(&tabulated(3, 3, |j, k| derivatives.fisher_information[3 * j + k]));
            assert_near(
                &errors,
                &Vec::from_iter((0..3).map(|k| estimates[k] * covariance[k][k].sqrt())),
                1e-8,
            );
            assert!(
                (0..3)
                    .all(|k| dot(&covariance[k], &derivatives.gradient).abs()
                        < 0.003 * covariance[k][k].sqrt())
            );
        }
        Ok(())
    })
}

fn fixed_parameters_stay(device: &Device) -> Result<()> {
    let (listed, values) = survey(&usual(), 300, 3);
    let field = Field::new(&sites(&listed)?, &values, &Options::default(), device)?;
    for nugget in [0.08, 1e-13, 0.0] {
        for mask in 1..8 {
            let (given, is_fixed) = ([2.0, 0.3, nugget], |k: usize| mask >> k & 1 == 1);
            let mut options = Options::default();
            options = if is_fixed(0) { options.variance(given[0]) } else { options };
            options = if is_fixed(1) { options.ranges(&given[1..2]) } else { options };
            options = if is_fixed(2) { options.nugget(given[2]) } else { options };
            let model = fit(&listed, &values, &options, device)?;
            let (estimates, errors) = (model.parameters().to_vec(), model.summary().standard_errors.to_vec());
            let gradient =
                field.likelihood_and_derivatives(model.parameters())?.derivatives.unwrap().gradient;
            for k in 0..3 {
                match is_fixed(k) {
                    true => assert_eq!((estimates[k], errors[k]), (given[k], 0.0)),
                    false => {
                        assert!(gradient[k].abs() < 0.05 && errors[k] > 0.0, "{mask} {nugget}: {gradient:?}")
                    }
                }
            }
        }
    }
    Ok(())
}

/// A grid is the hard case, since rounding could break its ties in another way.
fn offsets_and_units_change_nothing(device: &Device) -> Result<()> {
    let grid = |step: f64, offset: [f64; 2]| {
        let site = |k: usize| vec![offset[0] + step * (k % 23) as f64, offset[1] + step * (k / 23) as f64];
        Vec::from_iter((0..500).map(|k| Site { coordinates: site(k), covariates: Vec::new() }))
    };
    let (values, options) =
        (usual().draw(&grid(0.1, [0.0; 2]), &mut Random(4)), Options::default().trend(Trend::Linear));
    let plain = fit(&grid(0.1, [-1.1; 2]), &values, &options, device)?;
    let expected = plain.predict(&sites(&grid(0.15, [-1.067; 2]))?)?;
    for (unit, offset, scale, level) in [
        (317.3, [5e5 + 0.1, 4.3e6 + 0.7], 1.0, 1e6),
        (1e-100, [0.0; 2], 1e100, 0.0),
        (1e100, [1e101; 2], 1e-100, 0.0),
    ] {
        let moved = Vec::from_iter(values.iter().map(|value| level + scale * value));
        let model = fit(&grid(0.1 * unit, offset), &moved, &options, device)?;
        assert_eq!(model.permutation(), plain.permutation());
        let Parameters { variance, ref ranges, nugget } = *model.parameters();
        assert_near(
            &[variance / scale / scale, ranges[0] / unit, nugget / scale / scale],
            &plain.parameters().to_vec(),
            1e-7,
        );
        let prediction = model.predict(&sites(&grid(0.15 * unit, offset.map(|x| x + 0.033 * unit)))?)?;
        assert_near(
            &Vec::from_iter(prediction.mean().iter().map(|mean| (mean - level) / scale)),
            expected.mean(),
            1e-6,
        );
    }
    Ok(())
}

fn rows_are_left_out_and_counted(device: &Device) -> Result<()> {
    let (listed, values) = survey(&usual(), 200, 5);
    let plain = fit(&listed, &values, &Options::default(), device)?;
    let nowhere = Site { coordinates: vec![f64::NAN; 2], covariates: Vec::new() };
    let (doubled, mut twice) =
        ([&[nowhere], &listed[..], &listed].concat(), [&[f64::NAN], &values[..], &values].concat());
    let model = fit(&doubled, &twice, &Options::default(), device)?;
    assert_eq!(
        (model.summary().missing, model.summary().copies, model.parameters()),
        (1, 200, plain.parameters())
    );
    assert!(model.permutation().iter().zip(plain.permutation()).all(|(row, plain)| *row == plain + 1));
    let reversed = Options::default().ordering(Ordering::Given((0..401).rev().collect()));
    assert!(fit(&doubled, &twice, &reversed, device)?.permutation().iter().copied().eq((1..=200).rev()));

    // On the sphere, a pole is one site, and the date line has two longitudes.
    let places = [[0.0, 90.0], [50.0, 90.0], [-180.0, 10.0], [180.0, 10.0], [0.0, 0.0], [20.0, -30.0]];
    let globe = places.map(|place| Site { coordinates: place.into(), covariates: Vec::new() });
    let model = fit(&globe, &[1.0, 1.0, 2.0, 2.0, 0.0, 4.0], &Options::default().sphere(true), device)?;
    assert_eq!(model.summary().copies, 2);

    // Replicates that differ all count, and tell the nugget.
    twice.iter_mut().zip(normals(401, &mut Random(6))).for_each(|(value, noise)| *value += noise);
    let model = fit(&doubled, &twice, &Options::default(), device)?;
    assert!(model.summary().copies == 0 && (model.parameters().nugget - 1.0).abs() < 0.25, "{model:?}");
    Ok(())
}

fn draws_have_the_predicted_spread(device: &Device) -> Result<()> {
    let (process, count) = (process(Smoothness::ThreeHalves, Trend::None, &[0.8], 0.3), 3000);
    let (listed, values) = survey(&process, 15, 7);
    let new = scattered(150, 2, 0, &mut Random(8));
    let (_, covariance) = process.predict(&listed, &values, &new);
    // Few neighbours make long chains of ancestors. Many give the dense covariance.
    for (neighbors, nugget) in [(3, 0.3), (31, 0.0)] {
        let mut prediction =
            fit(&listed, &values, &process.fixed().neighbors(neighbors), device)?.predict(&sites(&new)?)?;
        prediction = if nugget == 0.0 { prediction.without_nugget() } else { prediction };
        let draws = prediction.sample(count, 1)?.into_values().into_vec()?;
        assert_eq!(bits(&draws[..300]), bits(prediction.sample(2, 1)?.values().as_slice()?));
        let (mean, deviations) = (prediction.mean(), prediction.deviations()?);
        let moment = |i: usize, j: usize| {
            draws.chunks(150).map(|x| (x[i] - mean[i]) * (x[j] - mean[j])).sum::<f64>() / count as f64
        };
        for i in 0..150 {
            assert!((moment(i, i).sqrt() / deviations[i] - 1.0).abs() < 0.06);
            assert!(
                neighbors < 31
                    || (moment(i, 0) - covariance[i][0]).abs() < 0.1 * deviations[i] * deviations[0]
            );
        }
    }
    Ok(())
}

fn a_gap_is_predicted_as_by_the_dense_process(device: &Device) -> Result<()> {
    let process = process(Smoothness::Half, Trend::None, &[1.5], 0.001);
    let (all, values) = survey(&process, 900, 9);
    let (hidden, seen): (Vec<_>, Vec<_>) =
        all.into_iter().zip(values).partition(|(site, _)| dot(&site.coordinates, &site.coordinates) < 0.6);
    let ((listed, values), new): ((Vec<_>, Vec<_>), _) =
        (seen.into_iter().unzip(), Vec::from_iter(hidden.into_iter().map(|it| it.0)));
    let prediction = fit(&listed, &values, &process.fixed(), device)?.predict(&sites(&new)?)?;
    let (mean, covariance) = process.predict(&listed, &values, &new);
    let exact = Vec::from_iter((0..new.len()).map(|i| (covariance[i][i] + 0.001).sqrt()));
    let errors = Vec::from_iter((0..new.len()).map(|i| (prediction.mean()[i] - mean[i]) / exact[i]));
    assert!((dot(&errors, &errors) / new.len() as f64).sqrt() < 0.15);
    assert!(distance(&prediction.deviations()?, &exact) < 0.02);
    Ok(())
}

fn the_threads_change_no_bit(device: &Device) -> Result<()> {
    let mut random = Random(10);
    let (listed, new) = (scattered(20_000, 2, 1, &mut random), scattered(6_000, 2, 1, &mut random));
    let values = Vec::from_iter(
        listed
            .iter()
            .map(|site| (9.0 * site.coordinates[0] * site.coordinates[1]).sin() + 0.1 * random.signed()),
    );
    let run = |threads| {
        with_threads(threads, || {
            let model = fit(&listed, &values, &Options::default().neighbors(8), device)?;
            let mut prediction = model.predict(&sites(&new)?)?;
            let draws = prediction.sample(1, 0)?.into_values().into_vec()?;
            Ok::<_, Error>(bits(&[model.parameters().to_vec(), prediction.deviations()?, draws].concat()))
        })?
    };
    assert!(run(1)? == run(5)?);
    Ok(())
}

fn bad_input_is_refused() -> Result<()> {
    let (cpu, options, mut random) = (Device::cpu(), Options::default(), Random(11));
    let (listed, values) = (scattered(40, 2, 2, &mut random), random.vector(40));
    let with_sites = |change: &dyn Fn(usize, &mut Site), options: &Options| {
        let mut changed = listed.clone();
        changed.iter_mut().enumerate().for_each(|(k, site)| change(k, site));
        fit(&changed, &values, options, &cpu)
    };
    let with_values =
        |value: &dyn Fn(usize) -> f64| fit(&listed, &Vec::from_iter((0..40).map(value)), &options, &cpu);
    let with_options = |options: Options| fit(&listed, &values, &options, &cpu);

    assert_fails(with_values(&|_| 2.5), "the field is constant: every value is 2.5");
    assert_fails(
        with_values(&|k| 1.0 + 3.0 * listed[k].covariates[1]),
        "the trend explains the values exactly",
    );
    assert_fails(
        with_values(&|k| if k == 7 { f64::INFINITY } else { values[k] }),
        "values holds a NaN or an infinity in row 7",
    );
    assert_fails(
        with_values(&|k| if k < 4 { values[k] } else { f64::NAN }),
        "needs 5 rows with a value, but the data have 4",
    );
    assert_fails(with_values(&|k| 1e200 * values[k]), "scale them");
    assert_fails(fit(&listed, &values[1..], &options, &cpu), "40 sites, but 39 values");

    assert_fails(
        with_sites(&|_, site| site.covariates[1] = 1e3 - 0.3 * site.covariates[0], &options),
        "collinear: the covariate 1,",
    );
    assert_fails(with_sites(&|_, site| site.covariates[0] = 7.0, &options), "collinear: the covariate 0,");
    assert_fails(
        with_sites(
            &|_, site| site.coordinates[1] = site.coordinates[0],
            &options.clone().trend(Trend::Linear),
        ),
        "the coordinate 1,",
    );
    assert_fails(
        with_sites(&|_, site| site.coordinates.fill(3.0), &options),
        "all sites have the same place",
    );
    assert_fails(
        with_sites(&|_, site| site.coordinates[1] = 3.0, &options.clone().anisotropic(true)),
        "the same coordinate 1",
    );
    assert_fails(
        with_sites(&|k, site| site.coordinates[1] /= f64::from(k != 3), &options),
        "in row 3, column 1",
    );
    assert_fails(
        with_sites(&|k, site| site.coordinates[1] = 3.0 * k as f64, &options.clone().sphere(true)),
        "site 31, counted from 0, has the latitude 93",
    );
    assert_fails(with_sites(&|_, site| site.coordinates.resize(65, 0.0), &options), "past the limit of 64");

    assert_fails(with_options(options.clone().neighbors(0)), "at least one neighbour");
    assert_fails(with_options(options.clone().ranges(&[1.0, 2.0])), "has 1 range, not 2");
    assert_fails(with_options(options.clone().variance(-1.0)), "variance must be positive");
    assert_fails(with_options(options.clone().nugget(f64::NAN)), "nugget must be finite");
    assert_fails(with_options(options.clone().sphere(true).anisotropic(true)), "needs a third coordinate");
    assert_fails("2".parse::<Smoothness>(), "0.5, 1.5, 2.5 or inf, not 2");
    let (many, values) = survey(&usual(), 100, 12);
    let crowd = scattered(30_000, 2, 0, &mut random);
    let ripples =
        Vec::from_iter(crowd.iter().map(|site| (9.0 * site.coordinates[0]).sin() + random.signed()));
    assert_fails(
        fit(&crowd, &ripples, &options.clone().neighbors(5).max_iterations(0), &cpu),
        "does not converge: the log-likelihood can still rise",
    );

    let model = fit(&many, &values, &options, &cpu)?;
    assert_fails(model.predict(&sites(&listed)?), "the model has 0 covariates, but the new sites have 2");
    assert_fails(model.predict(&sites(&scattered(2, 3, 0, &mut random))?), "the model has 2 coordinates");
    // Far from all data, the prediction is the prior.
    let far = model.predict(&sites(
        &[1e308, -1e308, 1e30].map(|x| Site { coordinates: vec![x, x], covariates: Vec::new() }),
    )?)?;
    assert_near(far.mean(), &[model.coefficients()[0]; 3], 1e-14);
    assert_near(
        &far.deviations()?,
        &[(model.parameters().variance + model.parameters().nugget).sqrt(); 3],
        1e-14,
    );
    Ok(())
}

/// Sites in space and time, with a covariate.
fn stored_case() -> Result<(Model, spargo::gp::Sites)> {
    let (mut random, names) =
        (Random(13), |list: &[&str]| Vec::from_iter(list.iter().map(|name| name.to_string())));
    let (listed, new) = (scattered(30, 3, 1, &mut random), scattered(3, 3, 1, &mut random));
    let process =
        Process { sphere: true, ..process(Smoothness::FiveHalves, Trend::Constant, &[1.0, 2.0], 0.01) };
    let named = sites(&listed)?.with_names(&names(&["lon", "lat", "day"]), &names(&["höhe"]))?;
    let field = Field::new(
        &named,
        &process.draw(&listed, &mut random),
        &process.options().neighbors(9),
        &Device::cpu(),
    )?;
    Ok((field.fit()?, sites(&new)?))
}

fn load(bytes: &[u8]) -> Result<Model> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Model::load(&file)
}

fn a_model_is_saved_whole() -> Result<()> {
    let ((model, new), folder) = (stored_case()?, tempfile::tempdir().unwrap());
    let path = folder.path().join("model.npz");
    model.save(&path)?;
    let loaded = Model::load(&path)?;
    assert_eq!(
        (loaded.parameters(), loaded.summary(), loaded.names()),
        (model.parameters(), model.summary(), model.names())
    );
    assert_eq!((loaded.permutation(), loaded.coefficients()), (model.permutation(), model.coefficients()));
    assert_eq!(
        loaded.predict(&new)?.sample(2, 0)?.values().to_vec()?,
        model.predict(&new)?.sample(2, 0)?.values().to_vec()?
    );
    assert_fails(spargo::vecchia::Model::load(&path), "expected a Vecchia model");
    assert_fails(load(include_bytes!("vecchia-2.npz")), "expected a Gaussian process");
    assert_fails(load(&std::fs::read(&path).unwrap()[..2000]), "damaged");
    Ok(())
}

/// The file is `stored_case`, as the first version saved it. NumPy has read the parameters from it.
fn the_first_format_is_read() -> Result<()> {
    let stored = load(include_bytes!("gp-1.npz"))?;
    assert_eq!(stored.names().concat(), ["lon", "lat", "day", "höhe"]);
    assert_eq!(
        (stored.permutation().len(), stored.neighbors(), stored.smoothness()),
        (30, 9, Smoothness::FiveHalves)
    );
    assert_eq!(
        stored.parameters().to_vec(),
        [4.257510534140373, 2.0203741505182484, 2.7788412501796134, 0.09183392966717002]
    );
    let prediction =
        stored.predict(&sites(&[Site { coordinates: vec![0.1, 0.2, 0.3], covariates: vec![0.5] }])?)?;
    assert_near(&[prediction.mean()[0], prediction.deviations()?[0]], &[1.070, 0.360], 0.01);
    Ok(())
}

fn columns_are_matched_by_name() -> Result<()> {
    let (model, at) = (stored_case()?.0, |coordinates: [f64; 3]| {
        sites(&[Site { coordinates: coordinates.into(), covariates: vec![0.5] }])
    });
    let named = |names: [&str; 3]| at([0.3, 0.1, 0.2])?.with_names(&names.map(String::from), &[]);
    assert_eq!(
        model.predict(&named(["Day", "lon", "lat"])?)?.mean(),
        model.predict(&at([0.1, 0.2, 0.3])?)?.mean()
    );
    assert_fails(model.predict(&named(["year", "lon", "lat"])?), "the coordinate \"day\"");
    Ok(())
}

fn a_fit_can_be_cancelled() -> Result<()> {
    let (listed, values) = survey(&usual(), 50, 14);
    for task in ["ordering", "searching", "fitting"] {
        let progress = Progress::new(move |update| {
            if update.task == task { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        assert_fails(
            fit(&listed, &values, &Options::default().progress(progress), &Device::cpu()),
            "cancelled",
        );
    }
    Ok(())
}
