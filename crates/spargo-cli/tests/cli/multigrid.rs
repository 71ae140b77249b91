//! `solve` with multigrid and with CPR.

use serde_json::json;

use crate::{Shell, assert_has};

pub fn solves_with_a_hierarchy(shell: &Shell, device: &str) {
    let solve = |arguments: &str| shell.json(&format!("solve {arguments} --device {device}"), 0);
    let report = solve("gallery:poisson-3d-16 --preconditioner amg --null-space constant");
    assert_has(&report, json!({ "method": "cg", "preconditioner": "amg", "coarsening": "classical" }));
    assert!(report["levels"].as_u64() >= Some(3) && report["operator_complexity"].as_f64() > Some(1.0));

    let flood = "gallery:waterflood-20x20x4 --preconditioner cpr";
    assert_has(&solve(flood), json!({ "method": "bicgstab", "preconditioner": "cpr", "pressure_index": 0 }));
    assert_has(&solve(&format!("{flood} --pressure-index 1")), json!({ "pressure_index": 1 }));
    shell.fails(&format!("solve {flood} --pressure-index 2"), 2, "below the block size 2");
    shell.fails("solve gallery:poisson-2d-20 --preconditioner cpr", 2, "give the block size");

    // The same rigid motions, from the gallery, from coordinates and from vectors.
    let points = || (0..900).map(|node| (node % 30, node / 30));
    shell.write(
        "nodes.csv",
        &points().fold("x;y\r\n".into(), |text: String, (x, y)| text + &format!("{x};{y}\r\n")),
    );
    shell.write(
        "modes.txt",
        &points().fold(String::new(), |text, (x, y)| text + &format!("1.0 0.0 {}\n0.0 1.0 {x}\n", -y)),
    );
    let body = "gallery:elasticity-2d-30 --preconditioner amg";
    let iterations = |option: &str| solve(&format!("{body} {option}"))["iterations"].as_f64().unwrap();
    let expected = iterations("--coordinates gallery:elasticity-2d-30");
    assert!(expected < iterations("--null-space constant"));
    for option in ["--coordinates nodes.csv", "--null-space modes.txt"] {
        assert!((iterations(option) - expected).abs() <= 1.0, "{option}");
    }
    shell.fails("solve gallery:elasticity-2d-29 --coordinates nodes.csv", 2, "900 nodes");
    shell.fails("solve gallery:elasticity-2d-29 --null-space modes.txt", 2, "1800 rows");
}
