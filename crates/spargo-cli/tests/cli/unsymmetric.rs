//! `factor --method lu`, the solves that take it, and `lstsq`.

use serde_json::json;

use crate::{Shell, assert_has};

const HEADER: &str = "%%MatrixMarket matrix coordinate real general\n";

fn numbers(shell: &Shell, name: &str) -> Vec<f64> {
    let matrix = spargo::io::read_sparse::<f64>(shell.0.path().join(name)).unwrap();
    matrix.to_dense().unwrap().values().to_vec().unwrap()
}

pub fn factors_and_solves(shell: &Shell, device: &str) {
    // [0 2 1; 1 0 3; 4 1 0] has the determinant 25.
    shell.write("k.mtx", &format!("{HEADER}3 3 6\n1 2 2\n1 3 1\n2 1 1\n2 3 3\n3 1 4\n3 2 1\n"));
    shell.write("k.csv", "0,2,1\n1,0,3\n4,1,0\n");
    shell.write("b.csv", "3\n4\n5\n");
    for matrix in ["k.mtx", "k.csv"] {
        let outputs = "-o l.mtx --upper u.mtx --permutation p.txt --column-permutation q.txt";
        let report =
            shell.json(&format!("factor {matrix} --method lu {outputs} --device {device} --repeat 1"), 0);
        assert_has(
            &report,
            json!({ "determinant_sign": 1, "perturbed_pivots": 0, "factor_nnz": 9, "device": device }),
        );
        assert!((report["log_determinant"].as_f64().unwrap() - 25f64.ln()).abs() < 1e-15);

        let [a, l, u] = ["k.mtx", "l.mtx", "u.mtx"].map(|name| numbers(shell, name));
        let [p, q] = ["p.txt", "q.txt"].map(|name| {
            Vec::from_iter(
                String::from_utf8(shell.read(name)).unwrap().lines().map(|k| k.parse::<usize>().unwrap() - 1),
            )
        });
        for (i, j) in (0..9).map(|k| (k / 3, k % 3)) {
            let product: f64 = (0..3).map(|k| l[3 * i + k] * u[3 * k + j]).sum();
            assert!((product - a[3 * p[i] + q[j]]).abs() < 1e-14);
        }
        let report = shell.json(&format!("solve {matrix} b.csv -o x.mtx --device {device}"), 0);
        assert_has(
            &report,
            json!({ "method": "lu", "met_tolerance": true, "perturbed_pivots": 0, "factor_nnz": 9 }),
        );
        assert!(numbers(shell, "x.mtx").iter().all(|x| (x - 1.0).abs() < 1e-15));
    }
    assert_has(&shell.json("factor k.mtx --method lu --dry-run", 0), json!({ "factor_nnz": 9 }));
    shell.fails("factor k.mtx --method lu -o l.mtx", 2, "--upper FILE");
    shell.fails("factor k.mtx --upper u.mtx", 2, "need --method lu");

    shell.write("s.mtx", &format!("{HEADER}3 3 3\n1 1 1\n1 2 1\n2 1 2\n"));
    shell.fails(
        &format!("factor s.mtx --method lu --device {device}"),
        1,
        "row 3 and column 3 are left unmatched",
    );
    shell.fails(&format!("solve s.mtx b.csv --device {device}"), 1, "row 3 and column 3 are left unmatched");
}

pub fn fits_least_squares(shell: &Shell, device: &str) {
    shell.write("line.csv", "1,0\n1,1\n1,2\n");
    shell.write("b.csv", "0\n3\n3\n");
    let report = shell.json(&format!("lstsq line.csv b.csv -o x.txt --device {device}"), 0);
    assert_has(&report, json!({ "rows": 3, "columns": 2, "converged": true, "device": device }));
    assert!((report["residual_norm"].as_f64().unwrap() - 1.5f64.sqrt()).abs() < 1e-15);
    assert_eq!(shell.read("x.txt"), b"0.5\n1.5\n");

    shell.write("same.csv", "1,0\n1,0\n1,0\n");
    shell.fails(&format!("lstsq same.csv b.csv -o y.txt --device {device}"), 1, "rank-deficient");
    shell.json(&format!("lstsq same.csv b.csv -o y.txt --damp 1 --device {device}"), 0);
    assert_eq!(shell.read("y.txt"), b"1.5\n0.0\n");
    shell.fails("lstsq line.csv b.csv --damp -1", 2, "damp must be");
    shell.fails("solve line.csv b.csv", 2, "spargo lstsq");
}
