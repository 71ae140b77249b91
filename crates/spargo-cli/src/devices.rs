//! `spargo devices`, and the choice that `--device auto` makes.

use indicatif::HumanBytes;
use serde_json::json;
use spargo::{Batch, Device, Error, Pattern, Result, Scalar, ilu};

use crate::report::Report;

/// A GPU takes about 0.4 s to start. In that time one core solves a system of this many entries, by some 50 to 100 iterations.
const ENTRIES_PER_CORE: usize = 600_000;

/// Or it does this many flops of a factorization.
const FLOPS_PER_CORE: f64 = 1e10;

/// On work of that size, 16 cores are as fast as this many times one.
const MOST_GAIN: usize = 6;

/// A GPU spends as long on a level of a triangular solve as one core does on this many entries.
const GPU_ENTRIES_PER_LEVEL: usize = 1000;

fn useful_cores() -> usize {
    Device::cpu().threads().min(MOST_GAIN)
}

fn describe(device: &Device) -> String {
    match (device.cuda_ordinal(), device.threads()) {
        (Some(_), _) => device.name(),
        (None, 1) => format!("{}, 1 thread", device.name()),
        (None, threads) => format!("{}, {threads} threads", device.name()),
    }
}

/// Works on the given device. Without one, that is the GPU if so many flops gain from it and the work fits, or else the CPU.
pub fn work_on<F>(
    given: Option<Device>,
    flops: f64,
    report: &mut Report,
    work: impl Fn(&Device, &mut Report) -> Result<F>,
) -> Result<F> {
    let gains = flops >= FLOPS_PER_CORE * useful_cores() as f64;
    run_on(given.or_else(|| (!gains).then(Device::cpu)), report, work)
}

/// The same for an iterative solve with this pattern.
pub fn iterate_on<F>(
    given: Option<Device>,
    pattern: &Pattern,
    has_sweeps: bool,
    report: &mut Report,
    work: impl Fn(&Device, &mut Report) -> Result<F>,
) -> Result<F> {
    let gains = pattern.nnz() >= ENTRIES_PER_CORE * useful_cores();
    let mut device = given.or_else(|| (!gains).then(Device::cpu));
    if device.is_none() && has_sweeps && Device::cuda_count().is_ok() {
        let (lower, upper) = ilu::levels(pattern)?;
        if pattern.nnz() < GPU_ENTRIES_PER_LEVEL * (lower + upper) {
            let chain = lower.max(upper);
            report.note(format!(
                "the GPU is not used: a chain of {chain} dependent rows leaves it too little to do at once"
            ));
            device = Some(Device::cpu());
        }
    }
    run_on(device, report, work)
}

/// Without a device, this tries the GPU first.
fn run_on<F>(
    device: Option<Device>,
    report: &mut Report,
    work: impl Fn(&Device, &mut Report) -> Result<F>,
) -> Result<F> {
    let run = |device: &Device, report: &mut Report| {
        announce(device, report);
        work(device, report)
    };
    if device.is_none() && Device::cuda_count().is_ok() {
        let before = report.clone();
        let why = match Device::cuda(0).map(|gpu| run(&gpu, report)) {
            Err(error) | Ok(Err(error @ Error::OutOfMemory { .. })) => error,
            Ok(outcome) => return outcome,
        };
        *report = before;
        report.note(format!("the GPU is not used: {why}"));
    }
    run(&device.unwrap_or_else(Device::cpu), report)
}

pub fn announce(device: &Device, report: &mut Report) {
    report.fields(
        json!({ "device": device.to_string(), "device_name": device.name(), "threads": device.threads() }),
    );
    report.line("device", format_args!("{device} ({})", describe(device)));
}

pub fn report_memory(device: &Device, report: &mut Report) -> Result<()> {
    device.memory()?.inspect(|memory| report.fields(json!({ "peak_device_bytes": memory.peak })));
    Ok(())
}

pub fn download<T: Scalar>(batch: Batch<'static, T>) -> Result<Batch<'static, T>> {
    if batch.device().cuda_ordinal().is_none() { Ok(batch) } else { batch.to(&Device::cpu()) }
}

pub fn run(report: &mut Report) -> Result<()> {
    let cpu = Device::cpu();
    report.line("cpu", describe(&cpu));
    let mut devices = vec![json!({ "device": "cpu", "name": cpu.name(), "threads": cpu.threads() })];
    let mut unavailable: Vec<Error> = Vec::new();
    for ordinal in 0..Device::cuda_count().unwrap_or(1).max(1) {
        match Device::cuda(ordinal).and_then(|gpu| Ok(gpu.memory()?.map(|memory| (gpu, memory)))) {
            Ok(Some((gpu, memory))) => {
                let [free, total] = [memory.free, memory.total].map(|bytes| HumanBytes(bytes as u64));
                report.line(&gpu.to_string(), format_args!("{}, {free} of {total} free", gpu.name()));
                devices.push(json!({ "device": gpu.to_string(), "name": gpu.name(), "memory_bytes": memory.total, "free_bytes": memory.free }));
            }
            other => unavailable.extend(other.err()),
        }
    }
    let unavailable: Vec<_> = unavailable.iter().map(Error::to_string).collect();
    unavailable.iter().for_each(|reason| report.line("cuda", format_args!("unavailable: {reason}")));
    report.fields(json!({ "devices": devices, "unavailable": unavailable }));
    Ok(())
}
