//! The figures of peers that were measured in other runs.

use serde_json::Value;
use spargo::Device;

/// The flops that the ordering of METIS 5.1 leaves.
pub fn metis_flops(case: &str) -> Option<f64> {
    Some(match case {
        "plane-300" => 2.99e8,
        "plane-1000" => 1.34e10,
        "plane-2000" => 1.18e11,
        "cube-50" => 6.62e10,
        "cube-100" => 5.39e12,
        "shell-400" => 2.64e11,
        "solid-50" => 2.73e12,
        "spe10" => 4.00e12,
        "bcsstk16" => 1.45e8,
        "bcsstk17" => 1.75e8,
        "bcsstk18" => 8.08e7,
        "cvxbqp1" => 4.37e8,
        _ => return None,
    })
}

/// The milliseconds of cuDSS 1.0.0 to analyze, factor and solve, on an H100 and the 16 cores of its host.
pub fn cudss(case: &str, device: &Device) -> Option<[f64; 3]> {
    let lines = include_str!("../../../python/benchmarks/cudss-h100.jsonl").lines();
    let mut rows = lines.map(|line| serde_json::from_str::<Value>(line).expect("each line is a record"));
    let row = rows.find(|row| row["case"] == case && row["setting"] == "cholesky")?;
    let times =
        ["analyze_ms", "factor_ms", "solve_ms"].map(|phase| row[phase].as_f64().expect("it has each phase"));
    device.name().contains("H100").then_some(times)
}
