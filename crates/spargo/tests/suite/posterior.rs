//! A Vecchia model given observations, against the dense Kalman update.

use spargo::{
    Dense, Device, Layout, Progress, Result,
    vecchia::{Model, Observed, Options, Posterior},
};

use crate::{
    kriging::{apply, dot, inverse, normals, tabulated},
    reference::Block,
    support::{Random, assert_fails, distance},
    vecchia_model::locate,
};

crate::tests! {
    Host: bad_observations_are_refused;
    EachDevice: the_posterior_is_the_kalman_update, draws_have_the_posteriors_covariance, filled_values_have_deviations;
}

const SITES: usize = 90;

fn matrix(rows: &Block) -> Result<Dense<'static, f64>> {
    Dense::new((rows.len(), rows[0].len()), Layout::RowMajor, rows.concat())
}

/// A model of random walks, which never observe the site `masked`; and its mean and covariance.
fn prior(masked: Option<usize>, device: &Device) -> Result<(Model, Vec<f64>, Block)> {
    let (mut random, options) = (Random(1), Options::default().neighbors(4).lambda(0.0));
    let steps = Vec::from_iter((0..60).map(|_| normals(SITES, &mut random)));
    let walks = tabulated(60, SITES, |k, site| {
        if masked == Some(site) { f64::NAN } else { 5.0 + steps[k][..=site].iter().sum::<f64>() }
    });
    let places = Vec::from_iter((0..SITES).map(|site| site as f64));
    let model = locate(&places, 1, &options)?.fit(&matrix(&walks)?.to(device)?, &options)?;
    let (mean, precision) = (model.mean().to_vec()?, model.precision()?.to_dense()?);
    Ok((model, mean, inverse(&tabulated(SITES, SITES, |i, j| precision.get(i, j).unwrap()))))
}

/// The mean and the covariance.
fn kalman(mean: &[f64], covariance: &Block, h: &Block, y: &[f64], noise: &[f64]) -> (Vec<f64>, Block) {
    let across = tabulated(SITES, h.len(), |i, k| dot(&covariance[i], &h[k]));
    let spread = tabulated(h.len(), h.len(), |k, l| {
        dot(&h[k], &apply(covariance, &h[l])) + noise[k] * f64::from(k == l)
    });
    let (precision, innovations) =
        (inverse(&spread), Vec::from_iter(y.iter().zip(apply(h, mean)).map(|(y, expected)| y - expected)));
    let gains = Vec::from_iter(across.iter().map(|row| apply(&precision, row)));
    let updated =
        Vec::from_iter(mean.iter().zip(apply(&gains, &innovations)).map(|(mean, step)| mean + step));
    (updated, tabulated(SITES, SITES, |i, j| covariance[i][j] - dot(&gains[i], &across[j])))
}

/// Each kind of observation, with its noise variance: of sites, of local combinations, and of the whole.
fn observations() -> (Block, Vec<f64>) {
    let row = |entries: &[(usize, f64)]| {
        Vec::from_iter((0..SITES).map(|site| entries.iter().find(|it| it.0 == site).map_or(0.0, |it| it.1)))
    };
    let listed = [
        (row(&[(3, 1.0)]), 0.5),
        (row(&[(3, 1.0)]), 2.0),
        (row(&[(20, -2.0)]), 0.0),
        (row(&[(30, 1.0)]), 1e-20),
        (row(&[(35, 1.0)]), 1e-300),
        (row(&[(40, 0.3), (41, 0.7)]), 0.1),
        (row(&[(50, 0.5), (20, 0.5)]), 0.0),
        (row(&[(60, 1.0), (70, -1.0)]), 1e-12),
        (row(&[]), 1.0),
        (vec![1.0 / SITES as f64; SITES], 0.2),
    ];
    listed.into_iter().unzip()
}

fn condition(model: &Model, h: &Block, values: &Block, noise: &[f64]) -> Result<Posterior> {
    model.condition(
        Observed::Combinations(&*matrix(h)?.to_csr()?),
        &matrix(values)?,
        noise,
        &Progress::default(),
    )
}

fn the_posterior_is_the_kalman_update(device: &Device) -> Result<()> {
    let ((model, mean, covariance), (h, noise), mut random) =
        (prior(None, device)?, observations(), Random(2));
    let sets = Vec::from_iter((0..19).map(|_| random.vector(h.len())));
    for count in 1..=h.len() {
        let values = Vec::from_iter(sets.iter().map(|set| set[..count].to_vec()));
        let (h, noise) = (h[..count].to_vec(), &noise[..count]);
        let mut posterior = condition(&model, &h, &values, noise)?;
        let (means, deviations) = (posterior.mean().values().to_vec()?, posterior.deviations()?);
        for set in [0, 18] {
            let (mean, covariance) = kalman(&mean, &covariance, &h, &values[set], noise);
            assert!(distance(&means[set * SITES..][..SITES], &mean) < 1e-10, "{count}");
            assert!((0..SITES).all(|i| (deviations[i].powi(2) - covariance[i][i]).abs() < 1e-9), "{count}");
        }
    }
    // With every site known, nothing is left to solve for.
    let (all, values) = (Vec::from_iter(0..SITES as u32), random.vector(SITES));
    let mut known = model.condition(
        Observed::Sites(&all),
        &matrix(&vec![values.clone()])?,
        &[0.0],
        &Progress::default(),
    )?;
    assert!(
        distance(known.sample(1, 0)?.values().as_slice()?, &values) < 1e-14
            && known.deviations()? == [0.0; SITES]
    );
    Ok(())
}

fn draws_have_the_posteriors_covariance(device: &Device) -> Result<()> {
    let ((model, mean, covariance), (h, noise), count) = (prior(None, device)?, observations(), 2000);
    let values = vec![Random(3).vector(h.len()), Random(4).vector(h.len())];
    let draws = condition(&model, &h, &values, &noise)?.sample(count, 5)?.into_values().into_vec()?;
    for set in 0..2 {
        let (mean, covariance) = kalman(&mean, &covariance, &h, &values[set], &noise);
        let anomalies =
            tabulated(count, SITES, |draw, site| draws[(2 * draw + set) * SITES + site] - mean[site]);
        let unit_vectors = tabulated(SITES, SITES, |i, j| f64::from(i == j));
        for combination in h.iter().chain(&unit_vectors) {
            let (found, exact) =
                (apply(&anomalies, combination), dot(combination, &apply(&covariance, combination)));
            assert!((dot(&found, &found) / count as f64 - exact).abs() <= 0.14 * exact + 1e-10);
        }
    }
    Ok(())
}

fn filled_values_have_deviations(device: &Device) -> Result<()> {
    let (model, _, _) = prior(Some(7), device)?;
    let is_seen = |sample: usize, site: usize| site.is_multiple_of(5 + sample) && site != 7;
    let samples =
        tabulated(2, SITES, |sample, site| if is_seen(sample, site) { site as f64 / 9.0 } else { f64::NAN });
    let [filled, deviations] =
        model.fill_with_deviations(&matrix(&samples)?.to(device)?, &Progress::default())?;
    let all = Vec::from_iter(0..SITES as u32);
    for sample in 0..2 {
        let mut posterior = model.condition(
            Observed::Sites(&all),
            &matrix(&samples[sample..=sample].to_vec())?,
            &[0.0],
            &Progress::default(),
        )?;
        for (found, mut expected) in
            [(&filled, posterior.mean().values().to_vec()?), (&deviations, posterior.deviations()?)]
        {
            let mut found = found.values().to_vec()?[sample * SITES..][..SITES].to_vec();
            assert!(
                found.remove(7).is_nan()
                    && expected.remove(7).is_nan()
                    && distance(&found, &expected) < 1e-12
            );
        }
    }
    Ok(())
}

fn bad_observations_are_refused() -> Result<()> {
    let (model, _, _) = prior(Some(7), &Device::cpu())?;
    let at = |sites: &[u32], values: &[[f64; 2]], noise: &[f64]| {
        let values = Dense::new((values.len(), 2), Layout::RowMajor, values.as_flattened())?;
        model.condition(Observed::Sites(sites), &values, noise, &Progress::default())
    };
    assert_fails(at(&[1, 90], &[[0.0; 2]], &[1.0]), "90");
    assert_fails(at(&[1, 7], &[[0.0; 2]], &[1.0]), "observation 1 needs site 7");
    assert_fails(at(&[1, 2, 3], &[[0.0; 2]], &[1.0]), "each of 3 observations, but are 1 × 2");
    assert_fails(at(&[1, 2], &[[0.0; 2]], &[1.0; 3]), "must be 1 or 2");
    assert_fails(at(&[1, 2], &[[0.0; 2]], &[1.0, -1.0]), "variance of observation 1");
    assert_fails(
        at(&[1, 2], &[[0.0; 2], [0.0, f64::NAN]], &[1.0]),
        "observation 1 is missing in set 1 but not in all",
    );
    assert_fails(at(&[1, 2], &[[f64::INFINITY, 0.0]], &[1.0]), "in row 0, column 0");
    assert_fails(
        at(&[1, 1], &[[0.0, 1.0]], &[0.0]),
        "observation 1, counted from 0, has no noise to speak of",
    );
    assert_fails(condition(&model, &vec![vec![1.0; 3]], &vec![vec![0.0]], &[1.0]), "H has 3 columns");
    Ok(())
}
