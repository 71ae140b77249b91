//! Block ILU(0), the product and whole solves.

use anyhow::Result;
use serde::Deserialize;
use spargo::{Bsr, Device, Vector, ilu, krylov};

use crate::{
    Setting,
    cases::{Case, scattered},
    cusparse, python,
    record::{Record, check_agreement, copy_bandwidth, kernel_ms, median, wall_ms},
};

/// A peer's times in milliseconds, and its results for the vector [`probe`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Peer {
    pub name: String,
    pub analyze: Option<f64>,
    pub factor: Option<f64>,
    pub apply: Option<f64>,
    pub product: Option<f64>,
    /// Of BiCGSTAB.
    pub solve: Option<f64>,
    pub iterations: Option<f64>,
    pub applied: Vec<f64>,
    pub multiplied: Vec<f64>,
}

/// The vectors of a BiCGSTAB solve: `b`, `x`, and seven of its own.
const SOLVE_VECTORS: usize = 9;

pub fn probe(case: &Case) -> Vec<f64> {
    (0..case.b.len()).map(|k| scattered(k + (1 << 40))).collect()
}

pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let (case, device) = (Case::load(case)?, &setting.device);
    let peer = match (device.cuda_ordinal(), &setting.python) {
        (Some(_), _) => cusparse::ilu::measure(&case, device)?,
        (None, Some(python)) => python::petsc(python, &case)?,
        (None, None) => Peer::default(),
    };
    setting.for_each_thread_count(|| {
        time_phases(&case, &peer, device)?;
        // ILU(0) does not suit every matrix, and its phases are worth timing all the same.
        time_solve(&case, &peer, device).or_else(|error| match error.downcast_ref() {
            Some(spargo::Error::NotConverged { .. }) => {
                eprintln!("{} has no solve to time: {error}", case.name);
                Ok(())
            }
            _ => Err(error),
        })
    })
}

fn time_phases(case: &Case, peer: &Peer, device: &Device) -> Result<()> {
    let (a, x) = (case.a.to(device)?, Vector::from(probe(case)).to(device)?);
    let (mut y, bandwidth) = (Vector::zeros(x.len(), device)?, copy_bandwidth(device)?);
    let record = |phase, ms, peer_ms| Record::new(&case.name, phase, ms, device).beside(&peer.name, peer_ms);
    let least_bytes = case.matrix_bytes() + 4 * a.pattern().block_rows() + 16 * x.len();
    let with_share = |record: Record| Record {
        bandwidth_share: bandwidth.map(|rate| least_bytes as f64 / record.ms / rate),
        ..record
    };

    let analyze = || ilu::Analysis::new(a.pattern(), &ilu::Options::default());
    record("analyze", median(|| wall_ms(device, || Ok(analyze().map(drop)?)))?, peer.analyze).print()?;
    let mut factor = analyze()?.factor(&a)?;
    record("factor", median(|| wall_ms(device, || Ok(factor.refactor(&a)?)))?, peer.factor).print()?;

    let ms = kernel_ms(device, || Ok(factor.apply_into(&x, &mut y)?))?;
    let applied = y.to_vec()?;
    if peer.apply.is_some() {
        check_agreement("M⁻¹x", &applied, &peer.applied, 1e-9)?;
    }
    with_share(record("apply", ms, peer.apply)).print()?;

    let mut mixed =
        ilu::Analysis::new(a.pattern(), &ilu::Options::default().precision(ilu::Precision::Single))?
            .factor(&a)?;
    let ms = kernel_ms(device, || Ok(mixed.apply_into(&x, &mut y)?))?;
    check_agreement("M⁻¹x in mixed precision", &y.to_vec()?, &applied, 1e-3)?;
    record("apply-f32", ms, None).print()?;

    let ms = kernel_ms(device, || Ok(a.apply_into(&x, &mut y)?))?;
    check_agreement("Ax", &y.to_vec()?, &plain_product(&case.a, &probe(case))?, 1e-12)?;
    if peer.product.is_some() {
        check_agreement("the peer's Ax", &peer.multiplied, &y.to_vec()?, 1e-12)?;
    }
    with_share(record("product", ms, peer.product)).print()
}

/// `solve` is BiCGSTAB to 1e-8 from zero. `whole` is that with the analysis, the factorization and all allocation.
fn time_solve(case: &Case, peer: &Peer, device: &Device) -> Result<()> {
    device.reset_peak_memory();
    let (a, b) = (case.a.to(device)?, case.b.to(device)?);
    let (mut x, mut iterations, mut solve_times) = (Vector::zeros(0, device)?, 0.0, Vec::new());
    let whole = median(|| {
        x = Vector::zeros(0, device)?;
        wall_ms(device, || {
            let mut m = ilu::Analysis::new(a.pattern(), &ilu::Options::default())?.factor(&a)?;
            let mut solver = krylov::Solver::new(krylov::Method::BiCgStab, &krylov::Options::default())?;
            x = Vector::zeros(b.len(), device)?;
            solve_times.push(wall_ms(device, || {
                let report = solver.solve_into(&a, Some(&mut m), &b, &mut x)?;
                iterations = report.iterations;
                Ok(report.check()?)
            })?);
            Ok(())
        })
    })?;
    check_agreement(
        "the solution's Ax",
        &plain_product(&case.a, &x.to_vec()?)?,
        case.b.as_slice()?,
        1.02e-8,
    )?;
    solve_times[1..].sort_by(f64::total_cmp);
    let beyond_vectors = device.memory()?.map(|memory| memory.peak - SOLVE_VECTORS * 8 * b.len());
    let solve = Record::new(&case.name, "solve", solve_times[solve_times.len() / 2], device)
        .beside(&peer.name, peer.solve);
    let memory_ratio = beyond_vectors
        .map(|bytes| bytes as f64 / (case.matrix_bytes() + 4 * a.pattern().block_rows()) as f64);
    Record { iterations: Some(iterations), peer_iterations: peer.iterations, memory_ratio, ..solve }
        .print()?;
    let peer_whole = peer
        .solve
        .zip(peer.factor)
        .zip(peer.analyze)
        .map(|((solve, factor), analyze)| analyze + factor + solve);
    Record::new(&case.name, "whole", whole, device).beside(&peer.name, peer_whole).print()
}

fn plain_product(a: &Bsr<f64>, x: &[f64]) -> Result<Vec<f64>> {
    let mut y = vec![0.0; a.shape().0];
    a.entries()?.for_each(|(i, j, value)| y[i] += value * x[j]);
    Ok(y)
}

pub fn tune(case: &str, setting: &Setting) -> Result<()> {
    let case = Case::load(case)?;
    let a = case.a.to(&setting.device)?;
    setting.for_each_thread_count(|| {
        for tuned in ilu::Analysis::new(a.pattern(), &ilu::Options::default())?.factor(&a)?.autotune(&a)? {
            let trials = tuned
                .trials
                .iter()
                .map(|(threads, time)| format!("{threads}: {:.3}", time.as_secs_f64() * 1e3));
            println!(
                "{} {}, threads: ms | {}",
                case.name,
                tuned.stage,
                trials.collect::<Vec<_>>().join(" | ")
            );
        }
        Ok(())
    })
}
