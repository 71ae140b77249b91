//! Dense Cholesky, of one matrix and of batches.

use std::f64::consts::PI;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use spargo::{
    Batch, Dense, Device, Layout, Real,
    dense::{BatchFactor, Triangle},
};

use crate::{
    Setting,
    cases::scattered,
    cusolver, python,
    record::{Record, median},
};

/// The solves are timed up to this size, and the peer's error is found.
const THOROUGH_ROWS: usize = 8192;

/// `TYPE:N` or `TYPE:COUNTxN`, and then `:rows` for row-major storage or `:CONDITION` for a condition number.
struct Case {
    count: usize,
    n: usize,
    layout: Layout,
    /// With a condition number, `A[i,j] = waves[|i − j|] + waves[i + j + 1]`: the cosine transform of a spectrum.
    waves: Option<Vec<f64>>,
}

/// A peer's time for the factorization, its result, and its times for the solves.
pub struct Peer<T> {
    pub name: &'static str,
    pub ms: f64,
    pub factors: Batch<'static, T>,
    pub solves: [Option<f64>; 2],
}

/// The numbers of right-hand sides to time.
pub const WIDTHS: [usize; 2] = [1, 1024];

impl Case {
    fn parse(size: &str, options: &[&str]) -> Result<Self> {
        let (count, n) = size.split_once('x').unwrap_or(("1", size));
        let mut case =
            Self { count: count.parse()?, n: n.parse()?, layout: Layout::ColumnMajor, waves: None };
        for &option in options {
            match option {
                "rows" => case.layout = Layout::RowMajor,
                condition => case.waves = Some(waves(case.n, condition.parse()?)),
            }
        }
        Ok(case)
    }

    /// Without a condition number, random entries in `[0, 2)`, and 2n more on the diagonal.
    fn entry<T: Float>(&self, matrix: usize, i: usize, j: usize) -> T {
        let random = |i: usize, j: usize| scattered((matrix * self.n + i) * self.n + j);
        T::round(match &self.waves {
            Some(waves) => waves[i.abs_diff(j)] + waves[i + j + 1],
            None => random(i, j) + random(j, i) + if i == j { 2.0 * self.n as f64 } else { 0.0 },
        })
    }

    /// An estimate of `‖A − L Lᵀ‖ / ‖A‖` in the Frobenius norm, from products with random signs, over a sample of the matrices.
    fn error<T: Float>(&self, factors: &Batch<T>) -> Result<f64> {
        let (n, probes) = (self.n, (16_384 / self.n).clamp(1, 64));
        let (mut error, mut norm) = (0.0, 0.0);
        for probe in 0..probes {
            let matrix = (self.count - 1) * probe / (probes - 1).max(1);
            let start = matrix * n * n;
            let values = factors.values().slice(start..start + n * n)?.to_vec()?;
            let l = |i: usize, j: usize| {
                values[if factors.layout() == Layout::RowMajor { i * n + j } else { j * n + i }].into()
            };
            let x: Vec<_> = (0..n).map(|i| (scattered(probe * n + i) - 0.5).signum()).collect();
            let y: Vec<_> = (0..n)
                .into_par_iter()
                .map(|j| (j..n).fold(Sum::default(), |sum, i| sum.plus(l(i, j), x[i])))
                .collect();
            // Rows go in strips, so that either layout is read in whole cache lines.
            let strips = (0..n).into_par_iter().step_by(64).map(|first| {
                let (rows, mut squares) = (first..n.min(first + 64), 0.0);
                let mut sums = [Sum::default(); 64];
                for j in 0..n {
                    for (sum, i) in sums.iter_mut().zip(rows.clone()) {
                        let a: f64 = self.entry::<T>(matrix, i, j).into();
                        (*sum, squares) = (sum.plus(a, -x[j]), squares + a * a);
                        if j <= i {
                            *sum = sum.plus(l(i, j), y[j].high);
                            sum.low += l(i, j) * y[j].low;
                        }
                    }
                }
                (sums.iter().map(|sum| (sum.high + sum.low).powi(2)).sum::<f64>(), squares)
            });
            strips
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|strip| (error, norm) = (error + strip.0, norm + strip.1));
        }
        Ok((error / norm).sqrt())
    }
}

/// The eigenvalues fall geometrically, in a random order.
fn waves(n: usize, condition: f64) -> Vec<f64> {
    let mut ranks = Vec::from_iter(0..n);
    ranks.sort_by(|&i, &j| scattered(i).total_cmp(&scattered(j)));
    let spectrum: Vec<_> =
        ranks.iter().map(|&rank| condition.powf(-(rank as f64) / (n.max(2) - 1) as f64)).collect();
    let term = |d: usize, k: usize| spectrum[k] * (PI * (k * d % (2 * n)) as f64 / n as f64).cos();
    (0..2 * n)
        .into_par_iter()
        .map(|d| (1..n).fold(spectrum[0] / 2.0, |sum, k| sum + term(d, k)) / n as f64)
        .collect()
}

/// A sum in twice the precision.
#[derive(Clone, Copy, Default)]
struct Sum {
    high: f64,
    low: f64,
}

impl Sum {
    fn plus(self, x: f64, y: f64) -> Self {
        let (product, high) = (x * y, self.high + x * y);
        let added = high - self.high;
        let lost = (self.high - (high - added))
            + (product - added)
            + if y.abs() == 1.0 { 0.0 } else { x.mul_add(y, -product) };
        Self { high, low: self.low + lost }
    }
}

pub trait Float: Real + Into<f64> {
    const ROUNDING: f64;
    fn round(value: f64) -> Self;
}

impl Float for f32 {
    const ROUNDING: f64 = f32::EPSILON as f64;
    fn round(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const ROUNDING: f64 = f64::EPSILON;
    fn round(value: f64) -> Self {
        value
    }
}

pub fn compare(name: &str, setting: &Setting) -> Result<()> {
    let context = || format!("in the case {name:?}");
    match &name.split(':').collect::<Vec<_>>()[..] {
        ["f32", size, options @ ..] => {
            compare_in::<f32>(name, &Case::parse(size, options).with_context(context)?, setting)
        }
        ["f64", size, options @ ..] => {
            compare_in::<f64>(name, &Case::parse(size, options).with_context(context)?, setting)
        }
        _ => bail!("a case is f32:SIZE or f64:SIZE, not {name:?}"),
    }
}

/// The median time of `work` on a fresh copy of `given`. The result stays in `copy`.
pub fn in_place_ms<T: Float>(
    given: &Batch<T>,
    copy: &mut Batch<T>,
    mut work: impl FnMut(&mut Batch<T>) -> Result<()>,
) -> Result<f64> {
    median(|| {
        copy.values_mut().copy_from(given.values())?;
        given.device().synchronize()?;
        Ok(given.device().time(|| work(copy))?.as_secs_f64() * 1e3)
    })
}

pub fn right_hand_sides<T: Float>(
    count: usize,
    n: usize,
    width: usize,
    device: &Device,
) -> Result<Batch<'static, T>> {
    let values: Vec<_> = (0..count * n * width).into_par_iter().map(|k| T::round(scattered(k))).collect();
    Ok(Batch::new(count, (n, width), Layout::ColumnMajor, values)?.to(device)?)
}

fn compare_in<T: Float>(name: &str, case: &Case, setting: &Setting) -> Result<()> {
    let (&Case { count, n, layout, .. }, device) = (case, &setting.device);
    let mut values = spargo::Vector::<T>::zeros(count * n * n, &Device::cpu())?;
    values.as_mut_slice()?.par_chunks_mut(n).enumerate().for_each(|(line, values)| {
        values.iter_mut().enumerate().for_each(|(k, value)| *value = case.entry(line / n, line % n, k))
    });
    let a = Batch::new(count, (n, n), layout, values)?.to(device)?;
    let widths = &WIDTHS[..if n > THOROUGH_ROWS {
        0
    } else if count > 1 {
        1
    } else {
        2
    }];
    let peer = match (device.cuda_ordinal(), &setting.python) {
        (Some(_), _) => Some(cusolver::measure(&a, widths)?),
        (None, Some(python)) => Some(python::cholesky(python, &a)?),
        (None, None) => None,
    };
    let peer_error =
        peer.as_ref().filter(|_| n <= THOROUGH_ROWS).map(|peer| case.error(&peer.factors)).transpose()?;
    let (peer, peer_ms, peer_solves) =
        peer.map_or(("", None, [None; 2]), |peer| (peer.name, Some(peer.ms), peer.solves));

    setting.for_each_thread_count(|| {
        let mut factors = a.to(device)?;
        let ms =
            in_place_ms(&a, &mut factors, |a| Ok(BatchFactor::new(a.view_mut(), Triangle::Lower)?.check()?))?;
        let error = case.error(&factors)?;
        ensure!(
            error <= 4.0 * peer_error.unwrap_or(4.0 * T::ROUNDING),
            "{name} is off by {error:e}, and the peer by {peer_error:?}"
        );
        let phase = if case.waves.is_some() {
            "conditioned"
        } else if count > 1 {
            "batch"
        } else {
            "cholesky"
        };
        Record {
            error: Some(error),
            peer_error,
            ..Record::new(name, phase, ms, device).beside(peer, peer_ms)
        }
        .print()?;

        factors.values_mut().copy_from(a.values())?;
        let factors = BatchFactor::new(factors, Triangle::Lower)?;
        for (&width, peer_ms) in widths.iter().zip(peer_solves) {
            let b = right_hand_sides::<T>(count, n, width, device)?;
            let mut x = b.to(device)?;
            let ms = in_place_ms(&b, &mut x, |b| Ok(factors.solve_in_place(b)?))?;
            check_solution(case, &b.matrix(count - 1)?, &x.matrix(count - 1)?)?;
            Record::new(name, &format!("solve-{width}"), ms, device).beside(peer, peer_ms).print()?;
        }
        Ok(())
    })
}

/// Checks the backward error of the last matrix's last solution.
fn check_solution<T: Float>(case: &Case, b: &Dense<T>, x: &Dense<T>) -> Result<()> {
    let (n, width) = b.shape();
    let [b, x] = [b, x].map(|matrix| matrix.values().slice(n * (width - 1)..n * width)?.to_vec());
    let (b, x) = (b?, x?);
    let is_sound = |i: usize| {
        let terms = (0..n).map(|j| case.entry::<T>(case.count - 1, i, j).into() * x[j].into());
        let (residual, scale) = terms
            .fold((b[i].into(), 0.0), |(rest, scale): (f64, f64), term| (rest - term, scale + term.abs()));
        residual.abs() <= 100.0 * T::ROUNDING * scale
    };
    ensure!((0..n).into_par_iter().all(is_sound), "a solution is wrong");
    Ok(())
}
