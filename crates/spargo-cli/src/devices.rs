//! `spargo devices`, and the choice that `--device auto` makes.

use indicatif::HumanBytes;
use serde_json::json;
use spargo::{Device, Error, Pattern, Result, ilu};

use crate::report::Report;

/// Starting a GPU takes a few tenths of a second, in which the CPU solves a typical system of this many entries.
const GPU_ENTRIES: usize = 2_000_000;

/// A GPU spends as long on a level of a triangular solve as one core does on this many entries.
const GPU_ENTRIES_PER_LEVEL: usize = 1000;

pub fn describe(device: &Device) -> String {
    match (device.cuda_ordinal(), device.threads()) {
        (Some(_), _) => device.name(),
        (None, 1) => format!("{}, 1 thread", device.name()),
        (None, threads) => format!("{}, {threads} threads", device.name()),
    }
}

/// The GPU if there is one, and if a solve with this pattern would gain from it.
pub fn choose(pattern: &Pattern, has_sweeps: bool, report: &mut Report) -> Result<Device> {
    if pattern.nnz() < GPU_ENTRIES || Device::cuda_count().is_err() {
        return Ok(Device::cpu());
    }
    let (lower, upper) = if has_sweeps { ilu::levels(pattern)? } else { (0, 0) };
    if pattern.nnz() < GPU_ENTRIES_PER_LEVEL * (lower + upper) {
        report.note(format!(
            "the GPU is not used: a chain of {} dependent rows leaves it too little to do at once",
            lower.max(upper)
        ));
        return Ok(Device::cpu());
    }
    Device::cuda(0).or_else(|error| {
        report.note(format!("the GPU is not used: {error}"));
        Ok(Device::cpu())
    })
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
