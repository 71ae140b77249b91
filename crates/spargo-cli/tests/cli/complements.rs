//! `schur`, and the parts of the inverse that `factor` writes.

use serde_json::json;

use crate::{Shell, assert_has};

/// Its inverse is [3 2 1; 2 4 2; 1 2 3] / 4.
const CHAIN: &str =
    "%%MatrixMarket matrix coordinate real symmetric\n3 3 5\n1 1 2\n2 1 -1\n2 2 2\n3 2 -1\n3 3 2\n";

#[track_caller]
fn assert_holds(shell: &Shell, name: &str, expected: &[f64]) {
    let matrix = spargo::io::read_sparse::<f64>(shell.0.path().join(name)).unwrap();
    let found = matrix.to_dense().unwrap().values().to_vec().unwrap();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-14),
        "{found:?}"
    );
}

pub fn writes_parts_of_the_inverse(shell: &Shell, device: &str) {
    shell.write("k.mtx", CHAIN);
    let outputs = "--inverse-diagonal d.npy --selected-inverse z.mtx";
    shell.write("half.mtx", &CHAIN.replace("symmetric", "general"));
    for (method, matrix) in
        [("cholesky", "k.mtx"), ("cholesky", "half.mtx"), ("ldl", "k.mtx"), ("ldl", "half.mtx")]
    {
        let report = shell.json(&format!("factor {matrix} --method {method} {outputs} --device {device}"), 0);
        assert!(report["times_ms"]["invert"].is_number());
        assert_holds(shell, "d.npy", &[0.75, 1.0, 0.75]);
        assert_holds(shell, "z.mtx", &[0.75, 0.5, 0.0, 0.5, 1.0, 0.5, 0.0, 0.5, 0.75]);
    }
    shell.write("dense.csv", "4,0\n0,2\n");
    shell.json(&format!("factor dense.csv --inverse-diagonal d.npy --device {device}"), 0);
    assert_holds(shell, "d.npy", &[0.25, 0.5]);

    shell.write("s.csv", "1,1\n1,1\n");
    shell.fails(
        &format!("factor s.csv --method ldl --inverse-diagonal s.npy --device {device}"),
        1,
        "singular",
    );
    assert!(!shell.0.path().join("s.npy").exists());
    shell.fails("factor k.mtx --method lu --inverse-diagonal d.npy", 2, "need --method cholesky or ldl");
}

pub fn eliminates_condenses_and_expands(shell: &Shell, device: &str) {
    shell.write("k.mtx", CHAIN);
    shell.write("b.csv", "0\n0\n4\n");
    shell.write("kept.csv", "3\n1\n");
    let files = "-o s.npy --rhs b.csv --condensed g.npy --kept-solution kept.csv --expanded x.npy";
    for (keep, first, method) in
        [("3\n1\n", 1, "cholesky"), ("2,0\r\n", 0, "ldl"), ("\u{feff}node\n3\n\n1\n", 1, "lu")]
    {
        shell.write("keep.csv", keep);
        let report =
            shell.json(&format!("schur k.mtx keep.csv {files} --method {method} --device {device}"), 0);
        assert_has(&report, json!({ "kept": 2, "keep_counts_from": first, "method": method }));
        assert_holds(shell, "s.npy", &[1.5, -0.5, -0.5, 1.5]);
        assert_holds(shell, "g.npy", &[4.0, 0.0]);
        assert_holds(shell, "x.npy", &[1.0, 2.0, 3.0]);
    }
    for (keep, words) in [
        ("1\n4\n", "is 4, but the rows run from 1 to 3"),
        ("2\n2\n", "are both 2"),
        ("1.5\n", "not a row's number"),
    ] {
        shell.write("keep.txt", keep);
        shell.fails("schur k.mtx keep.txt -o s.npy", 2, words);
    }
    shell.write("keep.txt", "0\n1\n0\n");
    assert_has(
        &shell.json("schur k.mtx keep.txt -o s.npy", 0),
        json!({ "kept": 1, "keep_counts_from": null }),
    );
    assert_holds(shell, "s.npy", &[1.0]);
    shell.fails(
        "schur k.mtx keep.txt --kept-solution b.csv --expanded x.npy",
        2,
        "3 entries, but S has 1 row",
    );
    shell.write("keep.txt", "1\n");
    shell.fails(
        &format!("schur a.mtx keep.txt --device {device}"),
        1,
        "singular to working precision in row 2",
    );
    shell.fails("schur k.mtx keep.txt --rhs b.csv", 2, "--condensed FILE");
}
