//! Vecchia estimation on a square grid.

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use spargo::{
    Dense, Device, Layout, Real, Vector, gallery,
    vecchia::{Analysis, Locations, Model, Options, Ordering, Problem},
};

use crate::{
    Setting,
    cases::scattered,
    python,
    record::{Record, copy_bandwidth, kernel_ms, median, wall_ms},
};

fn on_host(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    median(|| wall_ms(&Device::cpu(), &mut work))
}

/// A case is SIDE:NEIGHBORS:SAMPLES, or SIDE:NEIGHBORS for the search alone.
pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let numbers = case
        .split(':')
        .map(str::parse)
        .collect::<Result<Vec<usize>, _>>()
        .context("a case is made of counts")?;
    let peer = |part| setting.python.as_ref().map(|path| python::run::<f64>(path, part, case)).transpose();
    match numbers[..] {
        [side, neighbors] => {
            let peer_ms = peer("kd_tree")?;
            setting.for_each_thread_count(|| search(case, side * side, neighbors, peer_ms))
        }
        [side, neighbors, samples] => {
            let (name, part) = if setting.device.cuda_ordinal().is_some() {
                ("PyTorch", "torch_fit")
            } else {
                ("NumPy", "numpy_fit")
            };
            let peer_ms = peer(part)?;
            setting.for_each_thread_count(|| {
                fit(case, [side, neighbors, samples], &setting.device, (name, peer_ms))
            })
        }
        _ => anyhow::bail!("a case is SIDE:NEIGHBORS:SAMPLES or SIDE:NEIGHBORS"),
    }
}

fn noise(len: usize) -> Vec<f64> {
    (0..len).into_par_iter().map(scattered).collect()
}

/// On sites that are scattered evenly over a square.
fn search(case: &str, sites: usize, neighbors: usize, peer_ms: Option<f64>) -> Result<()> {
    let (points, cpu) = (Dense::new((sites, 2), Layout::RowMajor, noise(2 * sites))?, Device::cpu());
    let locate = || Locations::new(&points, &Options::default());
    let whole_ms = on_host(|| Ok(locate()?.analyze(neighbors).map(drop)?))?;
    Record::new(case, "neighbours", whole_ms, &cpu).beside("cKDTree", peer_ms).print()?;
    Record::new(case, "order", on_host(|| Ok(locate().map(drop)?))?, &cpu).print()
}

fn fit(
    case: &str,
    [side, neighbors, count]: [usize; 3],
    device: &Device,
    (peer, peer_ms): (&str, Option<f64>),
) -> Result<()> {
    let (sites, plain) = (side * side, Options::default().lambda(0.0).center(false));
    let values = noise(sites * count);
    let on_device = Vector::from(&values[..]).to(device)?;
    let [by_sites, by_samples] = [Layout::ColumnMajor, Layout::RowMajor]
        .map(|layout| Dense::new((count, sites), layout, on_device.view()));
    let (by_sites, by_samples, record) =
        (by_sites?, by_samples?, |phase, ms| Record::new(case, phase, ms, device));

    let factor = gallery::matrix::<f32>(&format!("vecchia-{side}-{neighbors}"))?;
    let analyze = || Analysis::new(factor.pattern())?.to(device);
    let analysis = analyze()?;
    let held = device.memory()?.map(|memory| memory.held);
    device.reset_peak_memory();
    let error = slope(&analysis.fit(&by_sites, &plain)?, &values)?;
    ensure!(error < 1e-12, "the fit is off by {error:e}");
    Record { error: Some(error), ..record("fit", fit_ms(&analysis, &by_sites, &plain)?) }
        .beside(peer, peer_ms)
        .print()?;

    let ms = fit_ms(&analysis, &by_samples, &plain)?;
    let (samples_bytes, factor_bytes) = (8 * values.len(), 12 * factor.nnz());
    let peak = device
        .memory()?
        .zip(held)
        .map(|(memory, held)| memory.peak - held + samples_bytes + factor_bytes / 3);
    Record {
        memory_ratio: peak.map(|peak| peak as f64 / (2 * samples_bytes + factor_bytes) as f64),
        ..record("row-major", ms)
    }
    .print()?;
    record("centred", fit_ms(&analysis, &by_sites, &plain.clone().center(true))?).print()?;
    let single = Vector::from(values.par_iter().map(|&x| x as f32).collect::<Vec<_>>()).to(device)?;
    record("f32", fit_ms(&analysis, &Dense::new((count, sites), Layout::ColumnMajor, single)?, &plain)?)
        .print()?;
    record("analyze", median(|| wall_ms(device, || Ok(analyze().map(drop)?)))?).print()?;
    record(
        "validate",
        median(|| wall_ms(device, || Ok(analysis.choose(&by_sites, &Options::default()).map(drop)?)))?,
    )
    .print()?;

    // The nearest earlier sites in the maximin order, with the sites numbered along the grid and then in that order.
    let mut numbering = Vec::from_iter(0..sites as u32);
    for (phase, ordering) in [("nearest", Ordering::Maximin), ("renumbered", Ordering::Natural)] {
        let points = Vec::from_iter(
            numbering.iter().flat_map(|site| [site % side as u32, site / side as u32].map(f64::from)),
        );
        let locations = Locations::new(
            &Dense::new((sites, 2), Layout::RowMajor, points)?,
            &Options::default().ordering(ordering),
        )?;
        record(phase, fit_ms(&locations.analyze(neighbors)?.to(device)?, &by_sites, &plain)?).print()?;
        numbering = locations.permutation().to_vec();
    }

    let model = analysis.fit(&by_sites, &plain)?;
    record("score", median(|| wall_ms(device, || Ok(model.log_likelihoods(&by_sites).map(drop)?)))?)
        .print()?;
    let problem = Problem::new(&analysis, &by_sites, &plain)?;
    let (x, y) =
        (Vector::from(noise(problem.num_variables())).to(device)?, Vector::from(noise(sites)).to(device)?);
    let (v, mut product) = (x.to(device)?, x.to(device)?);
    let ms = kernel_ms(device, || Ok(problem.hessian_product_into(&x, &y, 1.0, &v, &mut product)?))?;
    // The blocks, the vector and the product; and z and y, in the place of the diagonal for z.
    let bytes = 8 * (problem.hessian_nnz() + 2 * v.len() + sites);
    Record {
        bandwidth_share: copy_bandwidth(device)?.map(|rate| bytes as f64 / ms / rate),
        ..record("Hessian-product", ms)
    }
    .print()
}

fn fit_ms<T: Real>(analysis: &Analysis, samples: &Dense<T>, options: &Options) -> Result<f64> {
    median(|| wall_ms(analysis.device(), || Ok(analysis.fit(samples, options).map(drop)?)))
}

/// The largest entry of `d B w / M − e_j` in some of the columns, for samples that lie site after site.
fn slope(model: &Model, values: &[f64]) -> Result<f64> {
    let (pattern, weights) =
        (model.analysis().transposed_pattern(), model.transposed_factor().values().to_vec()?);
    let (count, mut largest) = (model.num_samples(), 0.0);
    let samples = |k: usize| &values[pattern.columns()[k] as usize * count..][..count];
    for column in pattern.row_ranges().rev().step_by(997) {
        let white = Vec::from_iter(
            (0..count).map(|t| column.clone().map(|k| weights[k] * samples(k)[t]).sum::<f64>()),
        );
        for k in column.clone() {
            let product: f64 = samples(k).iter().zip(&white).map(|(x, z)| x * z).sum();
            let slope = (weights[column.start] * product / count as f64 - f64::from(k == column.start)).abs();
            largest = if slope <= largest { largest } else { slope };
        }
    }
    Ok(largest)
}
