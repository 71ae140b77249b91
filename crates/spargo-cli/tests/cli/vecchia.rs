//! `spargo vecchia`.

use serde_json::{Value, json};
use spargo::io;

use crate::{Shell, assert_has};

const PATTERN: &str = "%%MatrixMarket matrix coordinate pattern general\n";

pub fn numbers(shell: &Shell, name: &str) -> Vec<f64> {
    let matrix = io::read_dense(shell.0.path().join(name)).unwrap();
    matrix.to_layout(spargo::Layout::RowMajor).unwrap().into_values().into_vec().unwrap()
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64]) {
    let is_near = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-12);
    assert!(is_near && found.len() == expected.len(), "{found:?} against {expected:?}");
}

/// B = [5 1; 1 2], so T = [2/3 0; −1/3 1].
pub fn fits_and_uses_a_model(shell: &Shell, device: &str) {
    let run = |arguments: &str| shell.json(&format!("vecchia {arguments} --device {device}"), 0);
    shell.write("x.csv", "east,west\n2,1\n-1,1\n");
    shell.write("p.mtx", &format!("{PATTERN}2 2 3\n2 1\n1 1\n2 2\n"));
    for pattern in ["--bandwidth 1", "--pattern p.mtx"] {
        let report = run(&format!(
            "fit x.csv {pattern} --lambda 0 --no-center -o m.npz --factor t.mtx --precision-matrix q.npy --repeat 2"
        ));
        assert_has(
            &report,
            json!({ "device": device, "sites": 2, "samples": 2, "lambda": 0.0, "singular": [], "clamped": [], "nnz": 3 }),
        );
        assert!(["read", "analyze", "factor"].iter().all(|phase| report["times_ms"][phase].is_f64()));
        assert_near(&[report["objective"].as_f64().unwrap()], &[2.0 + 2.0 * 1.5f64.ln()]);
        assert_near(&numbers(shell, "t.mtx"), &[2.0 / 3.0, 0.0, -1.0 / 3.0, 1.0]);
        assert_near(&numbers(shell, "q.npy"), &[4.0 / 9.0, -2.0 / 9.0, -2.0 / 9.0, 10.0 / 9.0]);
    }

    let loss = (1.0 + 1.5f64.ln() + std::f64::consts::TAU.ln()) / 2.0;
    let report = run("score m.npz x.csv -o each.txt --whitened z.csv");
    assert_near(&[report["mean_negative_log_likelihood"].as_f64().unwrap()], &[loss]);
    assert_near(&numbers(shell, "each.txt"), &[-2.0 * loss; 2]);
    assert_near(&numbers(shell, "z.csv"), &[1.0, 1.0, -1.0, 1.0]);

    for gappy in [
        ",4\n5,\n1,2\n",
        "NaN 4\n5 nan\n1 2\n",
        "Stations\r\n;East;West\r\n0;NA;4\r\n\r\n1;5,0;#N/A\r\n2;1;2\r\n",
    ] {
        shell.write("gappy.csv", gappy);
        assert_has(&run("fill m.npz gappy.csv -o filled.npy"), json!({ "filled": 2 }));
        assert_near(&numbers(shell, "filled.npy"), &[2.0, 4.0, 5.0, 1.0, 1.0, 2.0]);
    }
    shell.write("bounds.txt", "0.5\n2\n");
    assert_has(
        &run("fit x.csv --bandwidth 1 --lambda 0 --no-center --max-diagonal bounds.txt"),
        json!({ "clamped": [0] }),
    );
    shell.fails("vecchia fit x.csv --bandwidth 1 --lambda 0", 2, "take fewer neighbours or a larger lambda");

    run("sample m.npz --count 3000 --seed 5 -o drawn.npy");
    run("sample m.npz --count 2 --seed 5 -o drawn.csv");
    assert_eq!(numbers(shell, "drawn.csv"), numbers(shell, "drawn.npy")[..4]);
    assert!(
        (run("score m.npz drawn.npy")["mean_negative_log_likelihood"].as_f64().unwrap() - loss).abs() < 0.03
    );
}

pub fn chooses_among_locations(shell: &Shell, device: &str) {
    let run = |arguments: &str| shell.json(&format!("vecchia fit {arguments} --device {device}"), 0);
    let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..36).map(cell)).join(",") + "\n";
    let value = |k: usize| (k..k + 4).map(|k| (k as f64).powi(2).sin()).sum::<f64>();
    let rows = String::from_iter((0..30).map(|row| line(&|site| value(50 * row + site).to_string())));
    shell.write("x.csv", &rows);
    shell.write("numbered.csv", &(line(&|site| site.to_string()) + &rows));
    let sites =
        |header: &str, row: fn(usize) -> String| header.to_owned() + &String::from_iter((0..36).map(row));
    shell.write("ring.csv", &sites("", |site| format!("{},{}\n", 10 * site, site % 2)));
    shell.write(
        "named.csv",
        &sites("ID,Lat,Lon\n", |site| format!("{},{},{},\n", site * site, site % 2, 10 * site)),
    );
    shell.write(
        "towns.csv",
        &sites("Station, list\nStation Name,x,y,code\n", |site| {
            format!("St {site},{},{},\n", 10 * site, site % 2)
        }),
    );
    shell.write("order.txt", &sites("", |site| format!("{}\n", site + 1)));

    let summary = |report: Value| ["neighbors", "lambda", "objective"].map(|key| report[key].clone());
    let chosen = run("x.csv --locations ring.csv --sphere --plot cv.svg");
    assert!(chosen["neighbors"].as_u64() > Some(1) && chosen["trials"].as_array().unwrap().len() > 10);
    assert!(String::from_utf8(shell.read("cv.svg")).unwrap().contains("neighbours"));
    assert_eq!(summary(run("numbered.csv --locations named.csv --sphere --neighbors AUTO")), summary(chosen));
    let nearest = |file| summary(run(&format!("x.csv --locations {file} --neighbors 2")));
    assert_eq!(["named.csv", "towns.csv"].map(nearest), ["ring.csv"; 2].map(nearest));
    let natural = summary(run("x.csv --locations ring.csv --ordering natural"));
    assert_eq!(summary(run("x.csv --locations ring.csv --ordering-file order.txt")), natural);
    assert_has(&run("x.csv --pattern gallery:vecchia-6-2 --plot cv.png"), json!({ "neighbors": 2 }));
}

pub fn takes_station_records(shell: &Shell, device: &str) {
    let run = |arguments: &str| shell.json(&format!("vecchia {arguments} --device {device}"), 0);
    let value = |k: usize| (k..k + 2).map(|k| (k as f64).powi(2).sin()).sum::<f64>();
    let cell = |row: usize, site: usize| match site == 2 || (row + 3 * site).is_multiple_of(7) {
        true => String::new(),
        false => value(9 * row + site).to_string(),
    };
    let table = |header: &str, sites: [usize; 4]| {
        let line = |row| sites.map(|site| cell(row, site)).join(",") + "\n";
        format!("{header}\n{}", String::from_iter((0..40).map(line)))
    };
    shell.write("x.csv", &table("Oslo,Bergen,Closed,Bodø", [0, 1, 2, 3]));
    shell.write("y.csv", &table("bodø,Oslo,Bergen,Closed", [3, 0, 1, 2]));
    shell.write("z.csv", &table("Oslo,Bergen,Closed,Molde", [0, 1, 2, 3]));

    let fitted = run("fit x.csv --bandwidth 1 -o m.npz");
    assert_has(&fitted, json!({ "unobserved": [2], "singular": [] }));
    let again = run(&format!("fit x.csv --bandwidth 1 --relative-lambda {}", fitted["relative_lambda"]));
    assert_eq!(again["objective"], fitted["objective"]);

    let scores = ["x", "y"].map(|name| run(&format!("score m.npz {name}.csv")));
    assert_eq!(scores[0]["log_likelihood"], scores[1]["log_likelihood"]);
    let filled = ["x", "y"].map(|name| {
        assert_has(&run(&format!("fill m.npz {name}.csv -o {name}.npy")), json!({ "filled": 17 }));
        numbers(shell, &format!("{name}.npy"))
    });
    assert_eq!(scores[0]["observed"], 120 - 17);
    for (x, y) in filled[0].chunks(4).zip(filled[1].chunks(4)) {
        assert!([x[0], x[1], x[3]] == [y[1], y[2], y[0]] && x[2].is_nan() && y[3].is_nan());
    }
    let reread = ["x", "y"].map(|name| {
        run(&format!("fill m.npz {name}.csv -o filled.csv"));
        run("score m.npz filled.csv")["log_likelihood"].clone()
    });
    assert!(reread[0] == reread[1] && shell.read("filled.csv").starts_with("\"bodø\",\"Oslo\"".as_bytes()));
    shell.fails("vecchia score m.npz z.csv", 2, "z.csv: the model has the column \"Bodø\"");
    assert_eq!(run("score m.npz z.csv --header no")["log_likelihood"], scores[0]["log_likelihood"]);
}

pub fn refuses_bad_fields(shell: &Shell, device: &str) {
    let fails = |arguments: &str, words: &str| {
        shell.fails(&format!("vecchia {arguments} --device {device}"), 2, words)
    };
    shell.write("x.csv", "2,1\n-1,1\n0,3\n");
    shell.write("inf.csv", "2,1\n-1,1\n0,inf\n");
    shell.write("wide.csv", "2,1,0\n-1,1,5\n");
    shell.write("full.mtx", &format!("{PATTERN}2 2 4\n1 1\n2 1\n1 2\n2 2\n"));
    shell.write("hollow.mtx", &format!("{PATTERN}2 2 2\n1 1\n2 1\n"));
    fails(
        "fit x.csv --pattern full.mtx",
        "full.mtx: the pattern is not triangular: it has the entry (2, 1) below",
    );
    fails("fit x.csv --pattern hollow.mtx", "lacks the diagonal entry (2, 2)");
    fails("fit inf.csv --bandwidth 1 -o m.npz", "in row 3, column 2");
    fails(
        "fit wide.csv --pattern full.mtx",
        "wide.csv has 3 columns, but full.mtx has 2 sites; it needs a row for each sample",
    );
    fails(
        "fit wide.csv --locations inf.csv",
        "inf.csv: the array of coordinates holds a NaN or an infinity in row 3, column 2",
    );
    fails("fit x.csv", "--bandwidth");
    fails("fit x.csv --bandwidth 1 --neighbors 2", "cannot be used with");
    fails("fit x.csv --bandwidth 1 --lambda -1e-3", "not negative");
    fails("fit x.csv --bandwidth 1 --lambda 0 --plot a.png", "must be auto");
    fails("fit x.csv --bandwidth 1 -o m.csv", "must end in .npz");
    fails("fit x.csv --bandwidth 1 -o m.npz --factor m.npz", "cannot both go");
    assert!(!shell.0.path().join("m.npz").exists());

    shell.json("vecchia fit x.csv --bandwidth 1 -o m.npz --factor t.npz", 0);
    fails("score t.npz x.csv", "expected a Vecchia model");
    fails("score x.csv m.npz", "not an .npz archive");
    fails("score m.npz inf.csv", "in row 3, column 2");
    fails("score m.npz wide.csv", "but the model has 2 sites");
    fails("fill m.npz wide.csv -o y.csv", "wide.csv has 3 columns, but the model has 2 sites");
    fails("fill m.npz b.csv -o y.csv", "b.csv has 1 column,");
    fails("sample m.npz --count 0 -o y.csv", "--count");
}
