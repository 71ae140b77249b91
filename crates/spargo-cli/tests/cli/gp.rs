//! `spargo gp` and `spargo vecchia condition`.

use serde_json::json;

use crate::{
    Shell, assert_has,
    vecchia::{assert_near, numbers},
};

/// A line for each of 60 sites, from its number, its coordinates and its value.
fn lines(line: impl Fn(usize, f64, f64, f64) -> String) -> String {
    let of_site = |k: usize| {
        let [x, y] = [0.618_034, 0.414_214].map(|step| (k as f64 * step + 0.3).fract());
        line(k, x, y, (4.0 * x).sin() + y * y + 0.05 * ((k * k) as f64).sin()) + "\n"
    };
    (0..60).map(of_site).collect()
}

pub fn fits_and_predicts(shell: &Shell, device: &str) {
    let run = |arguments: &str| shell.json(&format!("gp {arguments} --device {device}"), 0);
    shell.write("sites.csv", &format!("x,y\n{}", lines(|_, x, y, _| format!("{x},{y}"))));
    shell.write("values.csv", &format!("zinc\n{}", lines(|_, _, _, z| z.to_string())));
    let report =
        run("fit sites.csv values.csv --trend linear --smoothness inf --anisotropic -o m.npz --plot fit.png");
    assert_has(&report, json!({ "device": device, "sites": 60, "missing": 0, "neighbors": 30 }));
    assert!(
        report["range"][1].is_f64()
            && report["coefficients"][2].is_f64()
            && report["standard_errors"]["nugget"].is_f64()
    );
    assert!(shell.read("fit.png").starts_with(b"\x89PNG"));

    // With the mean 0, one neighbour at the distance of the range has the weight 2 / (2 + 1) / e.
    shell.write("two.csv", "x,y\n0.5,0\n1000.5,0\n");
    shell.write("z.csv", "3.5\n-1.5\n");
    run("fit two.csv z.csv --smoothness 0.5 --trend none --variance 2 --range 4 --nugget 1 -o fixed.npz");
    shell.write("new.csv", "y,x\n4,0.5\n");
    run("predict fixed.npz new.csv -o mean.csv --deviation sd.csv --draws draws.npy --count 3");
    let weight = 2.0 / 3.0 / 1f64.exp();
    assert_near(&numbers(shell, "mean.csv"), &[3.5 * weight]);
    assert_near(&numbers(shell, "sd.csv"), &[(3.0 - 3.0 * weight * weight).sqrt()]);
    assert_eq!(numbers(shell, "draws.npy").len(), 3);
    run("predict fixed.npz new.csv --deviation sd.csv --no-nugget --plot one.svg");
    assert_near(&numbers(shell, "sd.csv"), &[(2.0 - 3.0 * weight * weight).sqrt()]);
}

pub fn reads_surveys_as_they_are_saved(shell: &Shell, device: &str) {
    let fit = |arguments: &str| {
        let report = shell.json(&format!("gp fit {arguments} --device {device}"), 0);
        assert_has(&report, json!({ "sites": 59, "missing": 1 }));
        report["negative_log_likelihood"].clone()
    };
    let value = |k: usize, z: f64, gap: &str| if k == 7 { gap.into() } else { z.to_string() };
    shell.write("sites.csv", &format!("well,x,y\n{}", lines(|k, x, y, _| format!("w{k},{x},{y}"))));
    shell.write("values.csv", &lines(|k, _, _, z| value(k, z, "NaN")));
    let expected = fit("sites.csv values.csv");
    let shuffled = Vec::from_iter(
        lines(|k, _, _, z| format!("w{k};{}", value(k, z, "").replace('.', ",")))
            .lines()
            .rev()
            .map(String::from),
    );
    for values in [
        format!("zinc\n{}", lines(|k, _, _, z| value(k, z, "\"\""))),
        lines(|k, _, _, z| value(k, z, "")),
        format!("Survey\n\nzinc\n{}\n", lines(|k, _, _, z| value(k, z, "NA") + "\r\n")),
        format!("well;zinc\n{}", shuffled.join("\n")),
    ] {
        shell.write("values.csv", &values);
        assert_eq!(fit("sites.csv values.csv"), expected, "{values}");
    }

    shell.write(
        "all.csv",
        &format!(
            "x,y,<depth>,zinc\n{}",
            lines(|k, x, y, z| format!("{x},{y},{},{}", y * y, value(k, z, "")))
        ),
    );
    let one_table = "all.csv all.csv --columns x,y --value-column zinc";
    assert_eq!(fit(one_table), expected);
    assert!(fit(&format!("{one_table} --covariate-columns <depth> -o m.npz")).as_f64() < expected.as_f64());
    shell.json("gp predict m.npz all.csv -o mean.npy", 0);
    shell.json("gp fit all.csv all.csv --columns x,y --value-column <depth> --plot map.svg --neighbors 3", 0);
    assert!(String::from_utf8(shell.read("map.svg")).unwrap().contains("&lt;depth&gt;: mean"));

    shell.fails("gp predict m.npz sites.csv -o mean.npy", 2, "has no column \"<depth>\"");
    shell.fails("gp fit all.csv all.csv --columns x,y --value-column y", 2, "list the coordinates alone");
    shell.fails(
        "gp fit all.csv values.csv --columns all.csv=1-3 --plot map.png",
        2,
        "need 2 coordinates, not 3",
    );
    shell.write("values.csv", &format!("well;zinc\n{}", shuffled.join("\n").replace("w3;", "w3a;")));
    shell.fails("gp fit sites.csv values.csv", 2, "must have the location \"w3\" exactly once");
    shell.write("values.csv", "1.5\n2.5\n");
    shell.fails("gp fit sites.csv values.csv", 2, "60 locations, but 2 rows");
    shell.write("values.csv", &lines(|k, _, _, z| value(k, z, "inf")));
    shell.fails("gp fit sites.csv values.csv", 2, "in row 8");
}

/// The model's covariance is [5 1; 1 2] / 2.
pub fn conditions_a_model(shell: &Shell, device: &str) {
    let run = |arguments: &str| shell.json(&format!("vecchia {arguments} --device {device}"), 0);
    shell.write("x.csv", "east,west\n2,1\n-1,1\n");
    run("fit x.csv --bandwidth 1 --lambda 0 --no-center -o m.npz");
    shell.write("named.csv", "west\n4.0\n-2.0\n");
    shell.write("sites.txt", "2\n");
    shell.write("h.mtx", "%%MatrixMarket matrix coordinate real general\n1 2 1\n1 2 1\n");
    for observed in ["", " --sites sites.txt", " --operator h.mtx"] {
        run(&format!(
            "condition m.npz named.csv{observed} --noise-variance 1 -o mean.npy --deviation sd.npy --draws d.npy --count 3"
        ));
        assert_near(&numbers(shell, "mean.npy"), &[1.0, 2.0, -0.5, -1.0]);
        assert_near(&numbers(shell, "sd.npy"), &[2.375f64.sqrt(), 0.5f64.sqrt()]);
        assert_eq!(numbers(shell, "d.npy").len(), 12);
    }
    shell.write("both.csv", "west,east\n4.0,1.0\n");
    for noise in ["east,west\n1e30,1.0\n", "site,variance\neast,1e30\nwest,1.0\n", "1.0\n1e30\n"] {
        shell.write("noise.csv", noise);
        run("condition m.npz both.csv --noise-variance noise.csv -o mean.npy");
        assert_near(&numbers(shell, "mean.npy"), &[1.0, 2.0]);
    }
    shell.write("sites.txt", "1\n");
    shell.fails(
        "vecchia condition m.npz named.csv --sites sites.txt --noise-variance 1 -o mean.npy",
        2,
        "other sites",
    );
    shell.write("gaps.csv", "east,west\nNA,4\n");
    run("fill m.npz gaps.csv -o filled.npy --deviation sd.npy");
    assert_near(&numbers(shell, "sd.npy"), &[1.5, 0.0]);
    shell.fails("vecchia condition m.npz named.csv --noise-variance -1 -o mean.npy", 2, "not negative");
}
