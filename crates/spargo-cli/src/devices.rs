//! `spargo devices`, and running work where `--device` says.

use indicatif::HumanBytes;
use serde_json::json;
use spargo::{Batch, Device, Error, GpuProperties, Result, Scalar, Work};

use crate::report::Report;

fn describe(device: &Device) -> String {
    match (device.cuda_ordinal(), device.threads()) {
        (Some(_), _) => device.name(),
        (None, 1) => format!("{}, 1 thread", device.name()),
        (None, threads) => format!("{}, {threads} threads", device.name()),
    }
}

/// Works on the given device. Without one, that is the GPU if work of this `size` gains from it and fits, or else the CPU.
pub fn work_on<F>(
    given: Option<Device>,
    size: Work,
    report: &mut Report,
    work: impl Fn(&Device, &mut Report) -> Result<F>,
) -> Result<F> {
    let before = report.clone();
    let mut run = |device: &Device| {
        *report = before.clone();
        announce(device, report);
        work(device, report)
    };
    let (outcome, note) = match given {
        Some(device) => (run(&device), None),
        None => size.run(run),
    };
    note.into_iter().for_each(|note| report.note(note));
    outcome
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
        match GpuProperties::of(ordinal) {
            Ok(GpuProperties { name, memory, .. }) => {
                let device = format!("cuda:{ordinal}");
                report.line(&device, format_args!("{name}, {}", HumanBytes(memory as u64)));
                devices.push(json!({ "device": device, "name": name, "memory_bytes": memory }));
            }
            Err(reason) => unavailable.push(reason),
        }
    }
    let unavailable: Vec<_> = unavailable.iter().map(Error::to_string).collect();
    unavailable.iter().for_each(|reason| report.line("cuda", format_args!("unavailable: {reason}")));
    report.fields(json!({ "devices": devices, "unavailable": unavailable }));
    Ok(())
}
