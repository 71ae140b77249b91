//! `factor --method ldl`, and the solves that take it.

use serde_json::json;

use crate::{Shell, assert_has};

const HEADER: &str = "%%MatrixMarket matrix coordinate real symmetric\n";

pub fn factors_and_solves(shell: &Shell, device: &str) {
    // [2 0 1; 0 1 1; 1 1 0] has the determinant −3.
    shell.write("k.mtx", &format!("{HEADER}3 3 4\n1 1 2\n2 2 1\n3 1 1\n3 2 1\n"));
    shell.write("k.csv", "2,0,1\n0,1,1\n1,1,0\n");
    shell.write("b.csv", "0\n0\n3\n");
    let read = |name: &str| {
        let matrix = spargo::io::read_sparse::<f64>(shell.0.path().join(name)).unwrap();
        matrix.to_dense().unwrap().values().to_vec().unwrap()
    };
    let inertia = json!({ "positive": 2, "negative": 1, "zero": 0 });
    for matrix in ["k.mtx", "k.csv"] {
        let outputs = "-o l.mtx --diagonal d.mtx --permutation p.txt";
        let report = shell.json(&format!("factor {matrix} --method ldl {outputs} --device {device}"), 0);
        assert_has(&report, json!({ "inertia": inertia, "determinant_sign": -1, "perturbed_pivots": 0 }));
        assert!((report["log_determinant"].as_f64().unwrap() - 3f64.ln()).abs() < 1e-15);

        let (a, l, d) = (read("k.mtx"), read("l.mtx"), read("d.mtx"));
        let order = String::from_utf8(shell.read("p.txt")).unwrap();
        let p = Vec::from_iter(order.lines().map(|row| row.parse::<usize>().unwrap() - 1));
        let pairs = || (0..9).map(|k| (k / 3, k % 3));
        for (i, j) in pairs() {
            let product: f64 = pairs().map(|(k, m)| l[3 * i + k] * d[3 * k + m] * l[3 * j + m]).sum();
            assert!((product - a[3 * p[i] + p[j]]).abs() < 1e-14);
        }
        let report = shell.json(&format!("solve {matrix} b.csv --device {device}"), 0);
        assert_has(&report, json!({ "method": "ldl", "inertia": inertia, "met_tolerance": true }));
    }
    shell.fails(&format!("factor k.mtx --device {device}"), 1, "not positive definite");
    shell.fails("factor k.mtx --method ldl -o l.mtx", 2, "--diagonal FILE and --permutation FILE");
    shell.fails("factor k.mtx --diagonal d.mtx", 2, "need --method ldl");
    shell.fails("factor a.mtx --method ldl", 2, "not symmetric");
}

pub fn reports_a_singular_matrix(shell: &Shell, device: &str) {
    shell.write("s.mtx", &format!("{HEADER}3 3 2\n2 1 1\n3 1 1\n"));
    shell.write("b.csv", "1\n1\n2\n");
    assert_has(
        &shell.json(&format!("factor s.mtx --method ldl --device {device}"), 0),
        json!({ "inertia": { "positive": 1, "negative": 1, "zero": 1 }, "log_determinant": null, "determinant_sign": 0 }),
    );
    shell.fails(&format!("solve s.mtx b.csv --device {device}"), 1, "singular");
}
