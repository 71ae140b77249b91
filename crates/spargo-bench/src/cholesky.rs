//! Sparse Cholesky factorizations and solves, beside cuDSS or the faster of CHOLMOD and PARDISO.

use anyhow::{Result, ensure};
use spargo::{
    Dense, Layout, Vector,
    cholesky::{Analysis, Options},
    io,
};

use crate::{
    Setting,
    cases::{Case, scattered},
    python,
    record::{Record, kernel_ms, median, wall_ms},
    recorded,
};

const WIDTH: usize = 32;

/// The name of a peer, and its milliseconds to analyze, factor, solve once, and solve [`WIDTH`] times at once.
type Peer = (&'static str, [Option<f64>; 4]);

/// `‖b − Ax‖ / (‖A‖ ‖x‖ + ‖b‖)` in the maximum norm, which must be that of a stable solve.
fn backward_error(case: &Case, b: &[f64], x: &[f64]) -> Result<f64> {
    let (product, mut sums) = (case.a.apply(&x.into())?.into_vec()?, vec![0.0; b.len()]);
    case.a.entries()?.for_each(|(i, _, value)| sums[i] += value.abs());
    let rest: Vec<_> = product.iter().zip(b).map(|(product, b)| b - product).collect();
    let norm = |x: &[f64]| x.iter().map(|x| x.abs().min(f64::INFINITY)).fold(0.0, f64::max);
    let error = norm(&rest) / (norm(&sums) * norm(x) + norm(b));
    ensure!(error <= 1e-14, "the backward error of {} is {error:e}", case.name);
    Ok(error)
}

pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let (case, device) = (Case::load(case)?, &setting.device);
    let (a, n) = (case.lower_triangle()?, case.b.len());
    let mut peers = Vec::<Peer>::new();
    peers.extend(
        recorded::cudss(&case.name, device).map(|[a, f, s]| ("cuDSS", [Some(a), Some(f), Some(s), None])),
    );
    if let Some(python) = &setting.python {
        let folder = tempfile::tempdir()?;
        io::write_sparse(folder.path().join("a.npz"), &a)?;
        for (name, part) in [("CHOLMOD", "cholmod"), ("PARDISO", "pardiso")] {
            peers.push((name, python::run(python, part, folder.path())?));
        }
    }
    let record = |phase, ms, time: fn([Option<f64>; 4]) -> Option<f64>| {
        let fastest =
            peers.iter().filter_map(|peer| Some((peer.0, time(peer.1)?))).min_by(|a, b| a.1.total_cmp(&b.1));
        Record::new(&case.name, phase, ms, device)
            .beside(fastest.map_or("", |it| it.0), fastest.map(|it| it.1))
    };

    let (a, b, options) = (a.to(device)?, case.b.to(device)?, Options::default());
    let many = Dense::new((n, WIDTH), Layout::ColumnMajor, Vec::from_iter((0..n * WIDTH).map(scattered)))?;
    setting.for_each_thread_count(|| {
        let mut x = Vector::zeros(n, device)?;
        let mut first_solution =
            || Ok(Analysis::new(a.pattern(), &options)?.factor(&a)?.solve_into(&b, &mut x)?);
        let whole = median(|| wall_ms(device, &mut first_solution))?;

        let analysis = Analysis::new(a.pattern(), &options)?;
        device.reset_peak_memory();
        let before = device.memory()?;
        let mut factor = analysis.factor(&a)?;
        let numeric = median(|| wall_ms(device, || Ok(factor.refactor(&a)?)))?;
        let one = kernel_ms(device, || Ok(factor.solve_into(&b, &mut x)?))?;
        let peak = device.memory()?.zip(before).map(|(after, before)| (after.peak - before.held) as f64);
        let error = Some(backward_error(&case, case.b.as_slice()?, &x.to_vec()?)?);
        let (given, mut solved) = (many.to(device)?, many.to(device)?);
        let wide = kernel_ms(device, || {
            solved.values_mut().copy_from(given.values())?;
            Ok(factor.solve_in_place(&mut solved)?)
        })?;
        let last = (WIDTH - 1) * n..WIDTH * n;
        backward_error(
            &case,
            &many.values().as_slice()?[last.clone()],
            &solved.values().slice(last)?.to_vec()?,
        )?;

        Record {
            memory_ratio: peak.map(|peak| peak / (8 * analysis.factor_nnz()) as f64),
            prediction_ratio: peak
                .zip(analysis.memory::<f64>(device).ok())
                .map(|(peak, predicted)| peak / predicted as f64),
            ..record("numeric", numeric, |times| times[1])
        }
        .print()?;
        Record { error, ..record("substitution", one, |times| times[2]) }.print()?;
        record("substitution-32", wide, |times| times[3]).print()?;
        record("first-solution", whole, |times| times[..3].iter().copied().sum()).print()
    })
}
