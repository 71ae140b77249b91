//! Orders and neighbours, cross-validation, and what a fitted model does.

use std::f64::consts::TAU;

use spargo::{
    Dense, Device, Layout, Result, dense, io,
    vecchia::{Analysis, Axis, Locations, Model, Options, Ordering},
    with_threads,
};

use crate::{
    fields::{Field, columns, weights, whitened},
    support::{Random, assert_fails, distance},
};

crate::tests! {
    Host: orders_and_neighbours_match_brute_force, the_sphere_has_no_edge, many_sites_at_one_place_are_quick, bad_locations_are_refused,
        damaged_models_are_refused, the_first_format_is_read, the_second_format_is_read;
    EachDevice: a_model_scores_and_whitens, samples_have_the_models_covariance, gaps_get_their_conditional_means, copies_of_a_site_are_filled,
        a_model_is_saved_whole, validation_scores_what_it_holds_out, validation_follows_the_scale;
}

pub fn locate(points: &[f64], dimensions: usize, options: &Options) -> Result<Locations> {
    Locations::new(&Dense::new((points.len() / dimensions, dimensions), Layout::RowMajor, points)?, options)
}

fn sites_of(analysis: &Analysis) -> Vec<Vec<u32>> {
    let pattern = analysis.transposed_pattern();
    pattern.row_ranges().map(|column| pattern.columns()[column].to_vec()).collect()
}

/// The maximin order from a first site, and the pattern for any order.
struct BruteForce<F>(usize, F);

impl<F: Fn(usize, usize) -> f64> BruteForce<F> {
    fn maximin(&self, first: u32) -> Vec<u32> {
        let (mut order, mut gaps) = (vec![first], vec![f64::INFINITY; self.0]);
        while order.len() < self.0 {
            let last = order[order.len() - 1] as usize;
            (0..self.0).for_each(|site| {
                gaps[site] = if site == last { -1.0 } else { gaps[site].min(self.1(site, last)) }
            });
            order.push((0..self.0).rev().max_by(|&a, &b| gaps[a].total_cmp(&gaps[b])).unwrap() as u32);
        }
        order
    }

    fn pattern(&self, order: &[u32], neighbors: usize) -> Vec<Vec<u32>> {
        let mut columns = vec![Vec::new(); self.0];
        for (rank, site) in order.iter().map(|&site| site as usize).enumerate() {
            let mut earlier = order[..rank].to_vec();
            earlier.sort_by(|&a, &b| self.1(a as usize, site).total_cmp(&self.1(b as usize, site)));
            columns[site] = earlier.into_iter().take(neighbors).chain([site as u32]).collect();
            columns[site].sort();
        }
        columns
    }
}

fn orders_and_neighbours_match_brute_force() -> Result<()> {
    let mut random = Random(1);
    // A coarse lattice gives ties and repeats. Distances that agree in single precision are ties too.
    for (sites, dimensions, lattice) in [
        (1, 2, 1e9),
        (33, 1, 1e9),
        (700, 2, 1e9),
        (700, 2, 8.0),
        (400, 3, 3.0),
        (300, 7, 1e9),
        (4500, 2, 50.0),
    ] {
        let points =
            Vec::from_iter(random.vector(sites * dimensions).iter().map(|x| (x.powi(3) * lattice).round()));
        let point = |site: usize| &points[site * dimensions..][..dimensions];
        let squared = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
        let brute = BruteForce(sites, |a, b| f64::from(squared(point(a), point(b)) as f32));
        let centroid = Field { sites: dimensions, values: points.clone() }.means();
        let first = (0..sites)
            .min_by(|&a, &b| squared(point(a), &centroid).total_cmp(&squared(point(b), &centroid)))
            .unwrap();

        let backwards = Vec::from_iter((0..sites as u32).rev());
        for (ordering, order) in [
            (Ordering::Maximin, brute.maximin(first as u32)),
            (Ordering::Natural, (0..sites as u32).collect()),
            (Ordering::Given(backwards.clone()), backwards),
        ] {
            let locations =
                with_threads(3, || locate(&points, dimensions, &Options::default().ordering(ordering)))??;
            assert_eq!(locations.permutation(), order);
            for neighbors in [0, 1, 12, 40].into_iter().filter(|_| sites < 1000) {
                assert_eq!(sites_of(&locations.analyze(neighbors)?), brute.pattern(&order, neighbors));
            }
        }
        for unit in [2f64.powi(-700), 2f64.powi(700)] {
            let scaled = Vec::from_iter(points.iter().map(|x| x * unit));
            assert_eq!(
                locate(&scaled, dimensions, &Options::default())?.permutation(),
                brute.maximin(first as u32)
            );
        }
    }
    Ok(())
}

fn the_sphere_has_no_edge() -> Result<()> {
    let mut random = Random(2);
    let degrees = Vec::from_iter((0..400).flat_map(|_| [400.0 * random.signed(), 90.0 * random.signed()]));
    let haversine = |a: usize, b: usize| {
        let [lon_a, lat_a, lon_b, lat_b] =
            [2 * a, 2 * a + 1, 2 * b, 2 * b + 1].map(|k| degrees[k].to_radians());
        ((lat_a - lat_b) / 2.0).sin().powi(2)
            + lat_a.cos() * lat_b.cos() * ((lon_a - lon_b) / 2.0).sin().powi(2)
    };
    let (brute, locations) =
        (BruteForce(400, haversine), locate(&degrees, 2, &Options::default().sphere(true))?);
    assert_eq!(locations.permutation(), brute.maximin(locations.permutation()[0]));
    assert_eq!(sites_of(&locations.analyze(6)?), brute.pattern(locations.permutation(), 6));
    Ok(())
}

/// A search that could not break ties in its bounds would take minutes.
fn many_sites_at_one_place_are_quick() -> Result<()> {
    let locations = locate(&vec![1.5; 400_000], 2, &Options::default())?;
    assert!(locations.permutation().iter().copied().eq(0..200_000));
    assert_eq!(sites_of(&locations.analyze(2)?)[199_999], [0, 1, 199_999]);
    Ok(())
}

fn bad_locations_are_refused() -> Result<()> {
    let (plain, sphere) = (Options::default(), Options::default().sphere(true));
    assert_fails(locate(&[0.0, 1.0, 2.0, f64::NAN], 2, &plain), "in row 1, column 1");
    assert_fails(locate(&[], 2, &plain), "empty");
    assert_fails(locate(&[0.0; 3], 3, &sphere), "not 3 coordinates");
    assert_fails(locate(&[0.0, 1.0, 45.0, 120.0], 2, &sphere), "has the latitude 120");
    assert_fails(locate(&[0.0, 1.0], 1, &plain.ordering(Ordering::Given(vec![1, 1]))), "are both 1");
    Ok(())
}

/// A model whose order is not that of the sites, and more samples of its field.
fn fitted(sites: usize, device: &Device) -> Result<(Model, Field)> {
    let field = Field::random(73, sites, &mut Random(3));
    let options = Options::default().neighbors(5).lambda(0.5);
    let locations = locate(&Vec::from_iter((0..sites).map(|site| site as f64)), 1, &options)?;
    Ok((locations.fit(&field.pick(0..60).on(device), &options)?, field.pick(60..73)))
}

fn a_model_scores_and_whitens(device: &Device) -> Result<()> {
    let (model, field) = fitted(150, device)?;
    let (samples, means) = (field.on(device), model.mean().to_vec()?);
    assert!(distance(&Field::of(&model.whiten(&samples)?)?.values, &whitened(&model, &field).values) < 1e-14);

    let (factor, precision) = (Field::of(&model.factor()?.to_dense()?)?, model.precision()?.to_dense()?);
    let product = Vec::from_iter(
        factor.rows().flat_map(|a| factor.rows().map(|b| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>())),
    );
    assert!(distance(&Field::of(&precision)?.values, &product) < 1e-15);
    let log_determinant = dense::Factor::new(precision, dense::Triangle::Lower)?.log_determinant()?;
    let density = |x: &[f64]| {
        let square: f64 = product
            .iter()
            .enumerate()
            .map(|(k, q)| (x[k / 150] - means[k / 150]) * q * (x[k % 150] - means[k % 150]))
            .sum();
        (log_determinant - square - 150.0 * TAU.ln()) / 2.0
    };
    let densities = Vec::from_iter(field.rows().map(density));
    assert!(distance(&model.log_likelihoods(&samples)?, &densities) < 1e-13);
    assert!(distance(&model.log_likelihoods(&field.pick([4]).on(device))?, &densities[4..5]) < 1e-13);
    assert!(
        (model.mean_negative_log_likelihood(&samples)? + densities.iter().sum::<f64>() / 13.0 / 150.0).abs()
            < 1e-13
    );

    let spoilt =
        field.map(|sample, site, x| if (sample, site) == (2, 9) { f64::INFINITY } else { x }).on(device);
    assert_fails(model.whiten(&spoilt), "in row 2, column 9");
    assert_fails(model.log_likelihoods(&field.map(|_, _, x| 1e200 * x).on(device)), "overflow");
    Ok(())
}

fn samples_have_the_models_covariance(device: &Device) -> Result<()> {
    let (model, _) = fitted(12, device)?;
    let draws = Field::of(&model.sample(4000, 7)?)?;
    let white = whitened(&model, &draws);
    let mean = |term: &dyn Fn(&[f64]) -> f64| white.rows().map(term).sum::<f64>() / 4000.0;
    for (i, j) in (0..144).map(|k| (k / 12, k % 12)) {
        assert!((mean(&|z| z[i] * z[j]) - f64::from(i == j)).abs() < 0.08 && mean(&|z| z[i]).abs() < 0.06);
    }
    assert!((mean(&|z| z.iter().map(|z| z.powi(4) / 12.0).sum()) - 3.0).abs() < 0.15);
    assert_eq!(Field::of(&model.sample(2, 7)?)?.values, draws.values[..24]);
    assert_ne!(Field::of(&model.sample(2, 8)?)?.values, draws.values[..24]);
    assert_eq!(model.sample(0, 7)?.shape(), (0, 12));
    assert_fails(model.sample(1 << 50, 7), "out of memory");
    Ok(())
}

fn gaps_get_their_conditional_means(device: &Device) -> Result<()> {
    let (model, field) = fitted(300, device)?;
    let is_gap = |sample: usize, site: usize| match sample {
        0 => false,
        1 => true,
        2..6 => (40..200).contains(&site),
        _ => site.is_multiple_of(sample),
    };
    let gappy = field.map(|sample, site, x| if is_gap(sample, site) { f64::NAN } else { x });
    let filled = Field::of(&model.fill(&gappy.on(device))?)?;
    // The density's slope is 0 at each gap.
    let (white, factor) = (whitened(&model, &filled), Field::of(&model.factor()?.to_dense()?)?);
    for (sample, z) in white.rows().enumerate() {
        for (site, row) in factor.rows().enumerate() {
            let slope: f64 = row.iter().zip(z).map(|(t, z)| t * z).sum();
            assert!(if is_gap(sample, site) {
                slope.abs() < 1e-12
            } else {
                filled.values[300 * sample + site] == field.values[300 * sample + site]
            });
        }
    }
    let single =
        Dense::new((13, 300), Layout::RowMajor, Vec::from_iter(gappy.values.iter().map(|&x| x as f32)))?;
    assert!(
        distance(
            &Field::of(&model.fill(&single.to_layout(Layout::ColumnMajor)?.to(device)?)?)?.values,
            &filled.values
        ) < 1e-7
    );
    assert_fails(
        model.fill(&gappy.map(|_, site, x| if site == 5 { f64::INFINITY } else { x }).on(device)),
        "row 0, column 5",
    );
    Ok(())
}

/// Their weights of 10¹⁰ would swamp the rest of the precision matrix.
fn copies_of_a_site_are_filled(device: &Device) -> Result<()> {
    let noise = Field::random(60, 20, &mut Random(4));
    let field = noise.map(|sample, site, x| match site {
        0 | 1 => noise.values[20 * sample + 2],
        _ => x,
    });
    let (analysis, options) = (Analysis::banded(20, 3)?.to(device)?, Options::default().lambda(0.0));
    let gappy = field
        .pick([0, 1])
        .map(|sample, site, x| if site < 3 && site >= sample { f64::NAN } else { x })
        .on(device);
    let filled = Field::of(&field.fit(&analysis, &options)?.fill(&gappy)?)?.values;
    // Site 2 is then only a regression on the sites after it.
    let alone = Field::of(&noise.fit(&analysis, &options)?.fill(&gappy)?)?.values[2];
    assert!(
        distance(&filled[..3], &[alone; 3]) < 1e-7 && distance(&filled[20..23], &field.values[20..23]) < 1e-7
    );
    Ok(())
}

fn a_model_is_saved_whole(device: &Device) -> Result<()> {
    let (folder, field) = (tempfile::tempdir().unwrap(), Field::random(4, 40, &mut Random(5)));
    let (path, options) =
        (folder.path().join("model.npz"), Options::default().neighbors(3).lambda(0.25).max_diagonal(&[1.5]));
    let axis =
        |name: &str, len| Axis { name: name.into(), labels: (0..len).map(|k| format!("{k}°é")).collect() };
    let model = locate(&Random(5).vector(80), 2, &options)?.fit(&field.on(device), &options)?;
    let model = model.with_axes(vec![axis("lat", 4), axis("lon", 10)])?;
    model.save(&path)?;
    let contents = |model: &Model| {
        let lists = [model.analysis().permutation(), model.singular(), model.clamped()].map(<[u32]>::to_vec);
        (
            columns(model),
            model.mean().to_vec().unwrap(),
            lists,
            model.num_samples(),
            model.lambda(),
            model.objective(),
            model.axes().to_vec(),
        )
    };
    assert_eq!(contents(&Model::load(&path)?.to(device)?), contents(&model));
    assert!(!model.singular().is_empty() && !model.clamped().is_empty());
    assert!(io::read_sparse::<f64>(&path)?.entries()?.eq(model.factor()?.entries()?));
    assert_fails(model.save(folder.path().join("model.npy")), "must end in .npz");
    Ok(())
}

/// T = [2 0 0; −1 1 0; 0 0.5 4] and μ = (1, 2, 3), saved by NumPy from the description in docs/formats.md.
const FIRST_FORMAT: &[u8] = include_bytes!("vecchia-1.npz");

fn load(bytes: &[u8]) -> Result<Model> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Model::load(&file)
}

fn the_first_format_is_read() -> Result<()> {
    let model = load(FIRST_FORMAT)?;
    assert_eq!(columns(&model), [vec![(0, 2.0), (1, -1.0)], vec![(1, 1.0), (2, 0.5)], vec![(2, 4.0)]]);
    assert_eq!(
        (model.mean().to_vec()?, model.analysis().permutation()),
        (vec![1.0, 2.0, 3.0], &[2, 1, 0][..])
    );
    assert_eq!(
        (model.num_samples(), model.lambda(), model.objective(), model.singular(), model.clamped()),
        (7, 0.5, -1.5, &[][..], &[2][..])
    );
    assert!(model.axes().is_empty() && model.unobserved().is_empty() && model.relative_lambda().is_none());
    Ok(())
}

/// The file is a fit of four named columns, of which the third is empty. The values are those that NumPy reads from it.
fn the_second_format_is_read() -> Result<()> {
    let model = load(include_bytes!("vecchia-2.npz"))?;
    assert_eq!(columns(&model)[0], [(0, 0.7232591160228818), (1, -0.40984683241296627)]);
    let mean = model.mean().to_vec()?;
    assert!(mean[..2] == [2.0, 2.5] && mean[2].is_nan() && mean[3] == 3.0);
    assert_eq!((model.num_samples(), model.relative_lambda(), model.unobserved()), (5, Some(0.25), &[2][..]));
    assert_eq!(model.axes()[0].labels, ["Oslo", "Bergen", "Sea", "Tromsø"]);
    Ok(())
}

fn damaged_models_are_refused() -> Result<()> {
    use std::io::{Cursor, Read, Write};
    // The same archive, with the last eight bytes of one array replaced.
    let with = |name: &str, last: [u8; 8]| {
        let (mut old, mut new) = (
            zip::ZipArchive::new(Cursor::new(FIRST_FORMAT)).unwrap(),
            zip::ZipWriter::new(Cursor::new(Vec::new())),
        );
        for k in 0..old.len() {
            let (mut array, mut bytes) = (old.by_index(k).unwrap(), Vec::new());
            array.read_to_end(&mut bytes).unwrap();
            if array.name_raw() == format!("{name}.npy").as_bytes() {
                *bytes.last_chunk_mut().unwrap() = last;
            }
            new.start_file(
                String::from_utf8_lossy(array.name_raw()),
                zip::write::SimpleFileOptions::default(),
            )
            .unwrap();
            new.write_all(&bytes).unwrap();
        }
        load(new.finish().unwrap().get_ref())
    };
    assert_fails(with("format_version", 3i64.to_le_bytes()), "the format version 3");
    assert_fails(with("data", 0f64.to_le_bytes()), "is 0 at site 2");
    assert_fails(with("mean", f64::NAN.to_le_bytes()), "\"mean\" must hold finite");
    assert_fails(with("indices", 1i64.to_le_bytes()), "the rows of column 2");
    assert_fails(with("indices", 3i64.to_le_bytes()), "the row index 3");
    assert_fails(with("indptr", 9i64.to_le_bytes()), "the offsets run");
    assert_fails(with("permutation", 1i64.to_le_bytes()), "are both 1");
    assert_fails(with("clamped", 7i64.to_le_bytes()), "the site index 7");
    (0..FIRST_FORMAT.len()).step_by(37).for_each(|len| assert!(load(&FIRST_FORMAT[..len]).is_err()));
    Ok(())
}

fn validation_scores_what_it_holds_out(device: &Device) -> Result<()> {
    let field = Field::random(23, 100, &mut Random(6));
    let locations = locate(&Vec::from_iter((0..100).map(f64::from)), 1, &Options::default())?;
    for center in [true, false] {
        // With one sum of squares at all sites, a relative ridge is a plain one.
        let means = if center { field.means() } else { vec![0.0; 100] };
        let norm = |site: usize| field.rows().map(|x| (x[site] - means[site]).powi(2)).sum::<f64>().sqrt();
        let field = field.map(|_, site, x| x / norm(site));
        let choice = locations.choose(&field.on(device), &Options::default().center(center))?;
        let mut least = f64::INFINITY;
        for trial in &choice.trials {
            let (options, mut loss) =
                (choice.options.clone().neighbors(trial.neighbors).lambda(trial.lambda), 0.0);
            for held_out in (0..5).map(|fold| fold * 23 / 5..(fold + 1) * 23 / 5) {
                let model = locations.fit(
                    &field.pick((0..23).filter(|row| !held_out.contains(row))).on(&Device::cpu()),
                    &options,
                )?;
                loss -= model.log_likelihoods(&field.pick(held_out).on(&Device::cpu()))?.iter().sum::<f64>()
                    / 2300.0;
            }
            assert!(
                (trial.mean_negative_log_likelihood / loss - 1.0).abs() < 1e-9,
                "{trial:?} against {loss}"
            );
            least = least.min(loss);
        }
        let chosen = choice
            .trials
            .iter()
            .find(|it| (it.neighbors, it.lambda) == (choice.neighbors, choice.lambda))
            .unwrap();
        assert!(
            chosen.mean_negative_log_likelihood < least + 2e-4
                && (2..8).contains(&choice.neighbors)
                && choice.lambda > 0.0
        );
    }
    let fixed = locations.choose(&field.on(device), &Options::default().lambda(0.125))?;
    assert!(fixed.trials.len() > 3 && fixed.trials.iter().all(|trial| trial.lambda == 0.125));
    Ok(())
}

fn validation_follows_the_scale(device: &Device) -> Result<()> {
    let options = Options::default();
    let locations = locate(&Vec::from_iter((0..2000).map(|site| f64::from(site / 2))), 1, &options)?;
    let field = Field::random(16, 2000, &mut Random(7)).map(|_, site, x| if site < 500 { 3.3 } else { x });
    let model = locations.fit(&field.on(device), &options)?;
    // The constant sites do not pull λ down to 0.
    assert!(model.lambda() > 0.1 && model.singular().iter().copied().eq(0..500));
    for scale in [1e-6, 1e6, 1e-40] {
        let scaled = locations.fit(&field.map(|_, _, x| scale * x).on(device), &options)?;
        assert!(
            distance(&Vec::from_iter(weights(&scaled).iter().map(|w| w * scale)), &weights(&model)) < 1e-11
        );
        assert!(
            (scaled.lambda() / scale / scale / model.lambda() - 1.0).abs() < 1e-12
                && scaled.clamped() == model.singular()
        );
    }
    assert_eq!(locations.fit(&field.map(|_, _, _| 1.0).on(device), &options)?.singular().len(), 2000);
    Ok(())
}
