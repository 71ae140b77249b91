//! The figures of peers that were measured in other runs.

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

/// The milliseconds of cuDSS 0.7.1 to analyze, factor and solve, on an H100 and the 16 cores of its host.
pub fn cudss(case: &str, device: &Device) -> Option<[f64; 3]> {
    let times = match case {
        "plane-300" => [171.0, 2.81, 0.908],
        "plane-1000" => [1839.0, 23.8, 3.91],
        "plane-2000" => [8066.0, 96.7, 12.5],
        "cube-50" => [501.0, 36.8, 2.94],
        "cube-100" => [4200.0, 433.0, 26.4],
        "shell-400" => [1099.0, 118.0, 8.11],
        "solid-50" => [1572.0, 285.0, 22.0],
        _ => return None,
    };
    device.name().contains("H100").then_some(times)
}
