//! Taking times, and the JSON line that reports one.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use spargo::{Device, Vector};

use crate::cases::{fill, scattered};

/// A time is the median of this many, after one to warm up.
const REPEATS: usize = 7;

/// A kernel of a GPU is timed in a run of this many calls, so that the launch's latency counts once.
const CALLS: u32 = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub hardware: String,
    pub device: String,
    pub threads: usize,
    pub case: String,
    pub phase: String,
    pub ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_iterations: Option<f64>,
    /// The entries of all levels of a hierarchy, over those of the finest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_complexity: Option<f64>,
    /// What `auto` ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The least bytes that the phase must move, over what the device copies in the same time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth_share: Option<f64>,
    /// The peak of device memory, less the Krylov vectors, over the matrix's size; or of a sparse factorization, over the factor's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_ratio: Option<f64>,
    /// That peak, over what the analysis predicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction_ratio: Option<f64>,
    /// `‖A − L Lᴴ‖ / ‖A‖`, or the backward error of a solve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_error: Option<f64>,
    /// What a factorization costs in our ordering, and in that of METIS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_flops: Option<f64>,
    /// The peak of device memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub megabytes: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_megabytes: Option<f64>,
    /// In one iteration of a distributed solve: the exchanges and the gathers, and the most messages and kilobytes that a rank sends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchanges: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gathers: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kilobytes: Option<f64>,
}

impl Record {
    pub fn new(case: &str, phase: &str, ms: f64, device: &Device) -> Self {
        let (hardware, threads) = (device.name(), device.threads());
        Self {
            hardware,
            device: device.to_string(),
            threads,
            case: case.into(),
            phase: phase.into(),
            ms,
            ..Self::default()
        }
    }

    pub fn beside(self, peer: &str, peer_ms: Option<f64>) -> Self {
        Self { peer: peer_ms.map(|_| peer.into()), peer_ms, ..self }
    }

    pub fn print(mut self) -> Result<()> {
        let figures = [
            &mut self.peer_ms,
            &mut self.bandwidth_share,
            &mut self.memory_ratio,
            &mut self.prediction_ratio,
            &mut self.error,
            &mut self.peer_error,
            &mut self.flops,
            &mut self.peer_flops,
        ];
        for figure in figures.into_iter().flatten().chain([&mut self.ms]) {
            *figure = format!("{figure:.3e}").parse()?;
        }
        println!("{}", serde_json::to_string(&self)?);
        Ok(())
    }
}

/// The median of the milliseconds that `time` returns. Slow work is repeated less.
pub fn median(mut time: impl FnMut() -> Result<f64>) -> Result<f64> {
    let first = time()?;
    let repeats = if first > 5000.0 {
        1
    } else if first > 400.0 {
        3
    } else {
        REPEATS
    };
    let mut times = (0..repeats).map(|_| time()).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[repeats / 2])
}

/// The host's time for `work` and all that it queues.
pub fn wall_ms(device: &Device, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    device.synchronize()?;
    let start = Instant::now();
    work()?;
    device.synchronize()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// The median time of work that does not wait.
pub fn kernel_ms(device: &Device, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let once = device.time(&mut work).and_then(|_| device.time(&mut work))?;
    let calls = if device.cuda_ordinal().is_some() && once.as_millis() < 10 { CALLS } else { 1 };
    median(|| Ok((device.time(|| (0..calls).try_for_each(|_| work()))? / calls).as_secs_f64() * 1e3))
}

/// Bytes read plus bytes written in a millisecond, by a large copy on a GPU.
pub fn copy_bandwidth(device: &Device) -> Result<Option<f64>> {
    const LEN: usize = 1 << 27;
    if device.cuda_ordinal().is_none() {
        return Ok(None);
    }
    let (mut from, mut to) = (Vector::zeros(LEN, device)?, Vector::zeros(LEN, device)?);
    fill(&mut from, &Vec::from_iter((0..LEN / 128).map(scattered)).into())?;
    Ok(Some(16.0 * LEN as f64 / kernel_ms(device, || Ok(to.copy_from(&from)?))?))
}

/// Fails unless `‖ours − theirs‖₂ ≤ tolerance ‖theirs‖₂`.
pub fn check_agreement(what: &str, ours: &[f64], theirs: &[f64], tolerance: f64) -> Result<()> {
    let difference: f64 = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).powi(2)).sum();
    let distance = (difference / theirs.iter().map(|theirs| theirs * theirs).sum::<f64>()).sqrt();
    ensure!(ours.len() == theirs.len() && distance <= tolerance, "{what} is off by {distance:e}");
    Ok(())
}
