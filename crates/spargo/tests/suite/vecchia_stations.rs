//! Vecchia estimation on data as stations give them: in mixed units, with repeated sites, and with gaps.

use std::f64::consts::TAU;

use spargo::{
    Dense, Device, Layout, Result, cholesky, dense,
    vecchia::{Analysis, Axis, Locations, Model, Options},
    with_threads,
};

use crate::{
    fields::{Field, columns, weights},
    support::{Random, assert_fails, bits, distance},
    vecchia_model::locate,
};

crate::tests! {
    Host: names_are_matched_along_each_axis;
    EachDevice: no_unit_changes_the_whitened_samples, repeated_sites_have_no_vote, the_precision_can_be_factored,
        a_mask_is_left_out, a_gappy_site_is_regressed_where_observed, gaps_do_not_bias_the_factor, short_records_do_no_harm,
        neighbours_share_their_samples, a_dry_gauge_has_no_vote,
        the_score_is_that_of_what_was_observed, gaps_give_the_same_bits;
    Gpu: the_devices_impute_alike;
}

fn along_a_line(sites: usize) -> Result<Locations> {
    locate(&Vec::from_iter((0..sites).map(|site| site as f64)), 1, &Options::default())
}

/// With about this share of its values missing, at random.
fn with_gaps(field: &Field, share: f64, seed: u64) -> Field {
    let draws = Random(seed).vector(field.values.len());
    field.map(|sample, site, x| if draws[sample * field.sites + site].abs() < share { f64::NAN } else { x })
}

/// The field at these of its sites.
fn at_sites(field: &Field, sites: &[usize]) -> Field {
    Field {
        sites: sites.len(),
        values: field.rows().flat_map(|x| sites.iter().map(|&site| x[site])).collect(),
    }
}

fn no_unit_changes_the_whitened_samples(device: &Device) -> Result<()> {
    let locations = along_a_line(120)?;
    let plain = Options::default();
    for (seed, options) in
        (0..).zip([plain.clone(), plain.clone().center(false), plain.neighbors(4).lambda(0.0)])
    {
        let mut random = Random(seed);
        let noise = Field::random(40, 120, &mut random);
        let complete = noise.map(|sample, site, x| match site {
            7 => 2.5,
            30 => noise.values[120 * sample + 31],
            _ => x,
        });
        let units = Vec::from_iter(random.vector(120).iter().map(|exponent| 1e14f64.powf(*exponent)));
        for field in [with_gaps(&complete, 0.1, seed), complete] {
            let whitened = |field: &Field| -> Result<_> {
                let model = locations.fit(&field.on(device), &options)?;
                let mut white = Field::of(&model.whiten(&field.on(device))?)?.values;
                white.retain(|z| !z.is_nan());
                Ok((white, model.analysis().neighbors(), model.relative_lambda(), model.singular().to_vec()))
            };
            let (own, rescaled) = (whitened(&field)?, whitened(&field.map(|_, site, x| units[site] * x))?);
            assert!(distance(&rescaled.0, &own.0) < 1e-6, "{options:?}");
            assert_eq!((rescaled.1, rescaled.2, rescaled.3), (own.1, own.2, own.3));
        }
    }
    Ok(())
}

fn repeated_sites_have_no_vote(device: &Device) -> Result<()> {
    let (field, options) = (Field::random(12, 201, &mut Random(1)), Options::default());
    let alone = along_a_line(201)?.choose(&field.on(device), &options)?;
    // The repeats leave the centroid where it was, and so the order.
    let listed = Vec::from_iter((0..201).chain((10..200).step_by(10)));
    let (repeated, noise) = (at_sites(&field, &listed), Random(2).vector(12 * listed.len()));
    let with = |change: &dyn Fn(usize, f64) -> f64| {
        repeated.map(|sample, site, x| if site > 200 { change(12 * site + sample, x) } else { x })
    };
    for (offset, field) in [
        (0.0, with(&|_, x| x)),
        (0.0, with(&|k, x| x + 1e-3 * noise[k])),
        (0.01, with(&|_, x| f64::from((32.0 + 1.8 * x) as f32))),
        (0.3, with(&|_, _| 7.0)),
    ] {
        let place = |(k, &site): (usize, &usize)| site as f64 + if k > 200 { offset } else { 0.0 };
        let locations = locate(&Vec::from_iter(listed.iter().enumerate().map(place)), 1, &options)?;
        let choice = locations.choose(&field.on(device), &options)?;
        assert_eq!((choice.neighbors, choice.relative_lambda), (alone.neighbors, alone.relative_lambda));
    }
    Ok(())
}

fn the_precision_can_be_factored(device: &Device) -> Result<()> {
    let noise = Field::random(60, 300, &mut Random(3));
    let at = |sample: usize, site: usize| noise.values[300 * sample + site];
    for field in [
        noise.map(|sample, site, _| at(sample, site / 2)),
        noise.map(|sample, site, _| at(sample, 0) + at(sample, 5) * site as f64 / 300.0),
        noise.map(|sample, site, _| {
            (0..9).map(|k| at(sample, k) * (k as f64 * site as f64 / 90.0).cos()).sum()
        }),
        noise.map(|_, site, x| if site % 3 == 0 { 0.0 } else { x }),
    ] {
        let precision = along_a_line(300)?.fit(&field.on(device), &Options::default())?.precision()?;
        let factor = cholesky::Analysis::new(precision.pattern(), &Default::default())?.factor(&precision)?;
        assert!(factor.log_determinant()?.is_finite());
    }
    Ok(())
}

fn a_mask_is_left_out(device: &Device) -> Result<()> {
    let (field, options) = (Field::random(31, 150, &mut Random(4)), Options::default());
    let is_land = |site: usize| (40..90).contains(&site) || site.is_multiple_of(11);
    let sea = Vec::from_iter((0..150).filter(|&site| !is_land(site)));
    let alone = locate(&Vec::from_iter(sea.iter().map(|&site| site as f64)), 1, &options)?
        .fit(&at_sites(&field, &sea).on(device), &options)?;

    // One value is too few for a variance, and a sample that is all gaps counts for nothing.
    let mut masked =
        field.map(|sample, site, x| if is_land(site) && (sample, site) != (3, 44) { f64::NAN } else { x });
    masked.values.extend([f64::NAN; 150]);
    let (fitted, file) = (
        along_a_line(150)?.fit(&masked.on(device), &options)?,
        tempfile::Builder::new().suffix(".npz").tempfile().unwrap(),
    );
    fitted.save(&file)?;
    let model = Model::load(&file)?.to(device)?;
    assert!(model.unobserved().iter().map(|&site| site as usize).eq((0..150).filter(|&site| is_land(site))));
    assert_eq!(
        (model.num_samples(), model.relative_lambda(), model.singular()),
        (31, alone.relative_lambda(), &[][..])
    );
    assert!(distance(&[model.objective()], &[alone.objective()]) < 1e-12);

    let score = model.mean_negative_log_likelihood(&field.on(device))?;
    assert!(
        distance(&[score], &[alone.mean_negative_log_likelihood(&at_sites(&field, &sea).on(device))?])
            < 1e-12
    );
    let gappy = with_gaps(&masked.pick(0..2), 0.2, 4).on(device);
    for result in [model.sample(2, 0)?, model.fill(&gappy)?, model.whiten(&field.pick(0..2).on(device))?] {
        assert!(Field::of(&result)?.values.iter().enumerate().all(|(k, x)| x.is_nan() == is_land(k % 150)));
    }
    assert_fails(
        along_a_line(150)?.fit(&field.map(|_, _, _| f64::NAN).on(device), &options),
        "no site has two values",
    );
    assert_fails(model.mean_negative_log_likelihood(&masked.pick([31]).on(device)), "no value");
    Ok(())
}

/// Site 0 is nobody's neighbour, so its column is the regression on the samples that have it.
fn a_gappy_site_is_regressed_where_observed(device: &Device) -> Result<()> {
    let (field, options) = (Field::random(401, 80, &mut Random(5)), Options::default().lambda(0.0));
    let has_it = |sample: usize| !sample.is_multiple_of(3) && !(100..150).contains(&sample);
    let observed = field.pick((0..401).filter(|&sample| has_it(sample)));
    let gappy = field.map(|sample, site, x| if site > 0 || has_it(sample) { x } else { f64::NAN });
    for bandwidth in [2, 15, 39, 70] {
        let analysis = Analysis::banded(80, bandwidth)?.to(device)?;
        let (model, plain) = (gappy.fit(&analysis, &options)?, observed.fit(&analysis, &options)?);
        let first = |model: &Model| Vec::from_iter(columns(model)[0].iter().map(|entry| entry.1));
        let (own, count) = (first(&model), observed.rows().len() as f64);
        // If its values do not bear so many neighbours, it keeps the nearest.
        let plain = if own.len() > bandwidth {
            plain
        } else {
            observed.fit(&Analysis::banded(80, own.len() - 1)?, &options)?
        };
        let shrinkage = (1.0 - (2 * own.len() + 1) as f64 * (1.0 - count / 401.0) / count).sqrt();
        assert!(distance(&own, &Vec::from_iter(first(&plain).iter().map(|w| shrinkage * w))) < 1e-11);
        assert!(
            distance(
                &weights(&model)[own.len()..],
                &weights(&field.fit(&analysis, &options)?)[bandwidth + 1..]
            ) < 1e-11
        );
        let white = Field::of(&model.whiten(&observed.on(device))?)?;
        assert!(white.means()[0].abs() < 1e-12);
    }
    Ok(())
}

/// The bounds on the errors are a few times those of sampling.
fn gaps_do_not_bias_the_factor(device: &Device) -> Result<()> {
    let (analysis, options) = (Analysis::banded(40, 2)?.to(device)?, Options::default().lambda(0.0));
    let truth = Field::random(500, 40, &mut Random(6)).fit(&analysis, &options)?;
    let field = Field::of(&truth.sample(4000, 1)?)?;
    let (scattered, means) = (with_gaps(&field, 0.3, 6), truth.mean().to_vec()?);
    let in_stretches = field.map(|sample, site, x| if (sample / 400 + site) % 10 < 3 { f64::NAN } else { x });
    // A site is missing where its first neighbour is high, so its observed mean is far off.
    let is_censored =
        |sample: usize, site: usize| site % 4 == 1 && field.values[40 * sample + site + 1] > means[site + 1];
    let censored = field.map(|sample, site, x| if is_censored(sample, site) { f64::NAN } else { x });
    for gappy in [scattered, in_stretches, censored] {
        let model = gappy.fit(&analysis, &options)?;
        let errors =
            [distance(&weights(&model), &weights(&truth)), distance(&model.mean().to_vec()?, &means)];
        assert!(errors[0] < 0.045 && errors[1] < 0.03, "{errors:?}");
    }
    Ok(())
}

fn short_records_do_no_harm(device: &Device) -> Result<()> {
    let (field, locations, options) =
        (Field::random(200, 200, &mut Random(7)), along_a_line(200)?, Options::default());
    let (training, test) = (field.pick(0..100), field.pick(100..200));
    let is_short = |site: usize| site % 10 == 3;
    let short = training.map(|sample, site, x| if is_short(site) && sample >= 8 { f64::NAN } else { x });
    let (model, full) =
        (locations.fit(&short.on(device), &options)?, locations.fit(&training.on(device), &options)?);
    for (site, column) in columns(&model).iter().enumerate() {
        assert!(if is_short(site) {
            column.len() <= 3
        } else {
            column.iter().all(|entry| !is_short(entry.0))
        });
    }
    let loss = |model: &Model| model.mean_negative_log_likelihood(&test.on(device)).unwrap();
    assert!(loss(&model) < loss(&full) + 0.1, "{} against {}", loss(&model), loss(&full));
    Ok(())
}

/// The even sites closed when the odd ones opened, so nothing shows how the two vary together.
fn neighbours_share_their_samples(device: &Device) -> Result<()> {
    let field = Field::random(120, 100, &mut Random(12));
    let halves = field.map(|sample, site, x| if sample / 60 == site % 2 { x } else { f64::NAN });
    let options = Options::default();
    let at_locations = along_a_line(100)?.fit(&halves.on(device), &options.clone().neighbors(4))?;
    for (model, size) in
        [(at_locations, 5), (halves.fit(&Analysis::banded(100, 4)?.to(device)?, &options)?, 3)]
    {
        let columns = columns(&model);
        assert!(
            columns
                .iter()
                .enumerate()
                .all(|(site, column)| column.iter().all(|entry| entry.0 % 2 == site % 2))
        );
        assert!(columns.iter().filter(|column| column.len() == size).count() > 85);
    }
    Ok(())
}

fn a_dry_gauge_has_no_vote(device: &Device) -> Result<()> {
    let (noise, locations) = (Field::random(100, 100, &mut Random(13)), along_a_line(100)?);
    let smooth = noise.map(|sample, site, x| noise.values[100 * sample + site / 10] + 0.01 * x);
    let share = |field: &Field| {
        locations.choose(&field.on(device), &Options::default()).map(|it| it.relative_lambda.unwrap())
    };
    let dry = smooth.map(|sample, site, x| if site == 35 { f64::from(sample == 17) } else { x });
    assert!(share(&dry)? < 4.0 * share(&smooth)? && share(&smooth)? < 1e-3);
    Ok(())
}

/// Against the Gaussian whose covariance is the observed part of the inverse of `T Tᵀ`.
fn the_score_is_that_of_what_was_observed(device: &Device) -> Result<()> {
    let field = Field::random(66, 30, &mut Random(8));
    let model = along_a_line(30)?.fit(&field.pick(0..60).on(device), &Options::default())?;
    let gappy = with_gaps(&field.pick(60..66), 0.4, 8).map(|sample, site, x| match sample {
        0 => field.values[site],
        1 => f64::NAN,
        _ => x,
    });
    let (means, factor) =
        (model.mean().to_vec()?, dense::Factor::new(model.precision()?.to_dense()?, dense::Triangle::Lower)?);
    let column =
        |j: usize| factor.solve(&Vec::from_iter((0..30).map(|i| f64::from(i == j))).into())?.into_vec();
    let covariance = (0..30).map(column).collect::<Result<Vec<_>>>()?;
    let density = |x: &[f64]| -> Result<f64> {
        let seen = Vec::from_iter((0..30).filter(|&site| !x[site].is_nan()));
        let part = Vec::from_iter(
            seen.iter().flat_map(|&i| seen.iter().map(move |&j| (i, j))).map(|(i, j)| covariance[i][j]),
        );
        let factor = dense::Factor::new(
            Dense::new((seen.len(), seen.len()), Layout::RowMajor, part)?,
            dense::Triangle::Lower,
        )?;
        let anomalies = Vec::from_iter(seen.iter().map(|&site| x[site] - means[site]));
        let square: f64 = factor
            .solve(&anomalies.clone().into())?
            .into_vec()?
            .iter()
            .zip(&anomalies)
            .map(|(a, b)| a * b)
            .sum();
        Ok(-(square + factor.log_determinant()? + seen.len() as f64 * TAU.ln()) / 2.0)
    };
    let score = model.score(&gappy.on(device), &Default::default())?;
    assert!(
        distance(&score.log_likelihoods, &gappy.rows().map(density).collect::<Result<Vec<_>>>()?) < 1e-11
    );
    assert_eq!(score.observed, gappy.values.iter().filter(|x| !x.is_nan()).count());
    let white = Field::of(&model.whiten(&gappy.on(device))?)?;
    assert!(white.values.iter().zip(&gappy.values).all(|(z, x)| z.is_nan() == x.is_nan()));
    Ok(())
}

fn gaps_give_the_same_bits(device: &Device) -> Result<()> {
    let (field, options) = (with_gaps(&Field::random(21, 700, &mut Random(9)), 0.2, 9), Options::default());
    let (locations, samples) = (along_a_line(700)?, field.on(device));
    let expected = bits(&weights(&with_threads(1, || locations.fit(&samples, &options))??));
    let single = Vec::from_iter(field.values.iter().map(|&x| x as f32));
    let single =
        Dense::new((21, 700), Layout::RowMajor, single)?.to_layout(Layout::ColumnMajor)?.to(device)?;
    assert_eq!(bits(&weights(&with_threads(3, || locations.fit(&single, &options))??)), expected);

    let choice = locations.choose(&samples, &options)?;
    let analysis = locations.adapted_to(&samples, &options)?.analyze(choice.neighbors)?.to(device)?;
    assert_eq!(bits(&weights(&analysis.fit(&samples, &choice.options)?)), expected);
    Ok(())
}

fn the_devices_impute_alike(device: &Device) -> Result<()> {
    let field = with_gaps(&Field::random(75, 500, &mut Random(10)), 0.15, 10);
    for options in
        [Options::default(), Options::default().neighbors(36).center(false), Options::default().neighbors(70)]
    {
        let [host, gpu] = [&Device::cpu(), device]
            .map(|device| along_a_line(500).unwrap().fit(&field.on(device), &options).unwrap());
        assert!(distance(&weights(&gpu), &weights(&host)) < 1e-7, "{options:?}");
    }
    Ok(())
}

fn names_are_matched_along_each_axis() -> Result<()> {
    let axis = |name: &str, labels: &str| Axis {
        name: name.into(),
        labels: labels.split(' ').map(String::from).collect(),
    };
    let unnamed = Field::random(9, 6, &mut Random(11)).fit(&Analysis::banded(6, 1)?, &Options::default())?;
    let named = |axes| unnamed.to(&Device::cpu())?.with_axes(axes);
    let columns =
        |model: &Model, given: &[Axis]| Ok(model.match_sites(given)?.map(|it| it.columns().to_vec()));

    let grid = named(vec![axis("lat", "-1.5 1.5"), axis("lon", "10.0 20.0 30.0")])?;
    assert_eq!(columns(&grid, grid.axes())?, None);
    assert_eq!(
        columns(&grid, &[axis("lon", "10 20 30"), axis("lat", "1.5 -1.5")])?,
        Some(vec![1, 3, 5, 0, 2, 4])
    );
    assert_fails(columns(&grid, &[axis("lat", "-1.5 2.5"), axis("lon", "10 20 30")]), "the lat \"1.5\"");
    assert_fails(columns(&grid, &[axis("y", "-1.5 1.5"), axis("lon", "10 20 30")]), "the axes");
    assert_fails(columns(&grid, &[axis("", "a b c d e f")]), "the axes");

    let table = named(vec![axis("", "s0 s1 s2 s3 s4 s5")])?;
    assert_eq!(columns(&table, &[axis("", "S5 s1 s2 s3 s4 s0")])?, Some(vec![5, 1, 2, 3, 4, 0]));
    assert_fails(columns(&table, &[axis("", "t0 t1 t2 t3 t4 t5")]), "the column \"s0\"");
    assert_fails(columns(&table, &[axis("", "s0 s1 s2 s3 s4 s5 s6")]), "the samples have 7");
    for (model, given) in
        [(&table, vec![axis("", "0 1 2 3 4 5")]), (&table, vec![]), (&unnamed, table.axes().to_vec())]
    {
        assert_eq!(columns(model, &given)?, None::<Vec<usize>>);
    }
    assert_fails(
        columns(&named(vec![axis("lon", "0 1 2 3 4 5")])?, &[axis("lon", "-3 -2 -1 0 1 2")]),
        "the lon \"3\"",
    );
    assert_fails(named(vec![axis("", "a b")]), "names for 2 sites");
    Ok(())
}
