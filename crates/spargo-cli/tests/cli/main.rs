//! The command, run as a user would. `SPARGO_BIN` names another build of it to test.

mod complements;
#[cfg(target_os = "linux")]
mod files;
mod gp;
mod indefinite;
mod multigrid;
#[cfg(unix)]
mod processes;
mod unsymmetric;
mod vecchia;

use std::{env, ffi::OsString, fs, path::Path, process::Command, sync::RwLock};

use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};

fn program() -> OsString {
    env::var_os("SPARGO_BIN").unwrap_or(env!("CARGO_BIN_EXE_spargo").into())
}

/// A folder to run the command in.
struct Shell(tempfile::TempDir);

impl Shell {
    fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        shell.write(
            "a.mtx",
            "%%MatrixMarket matrix coordinate real general\n% ISTL_STRUCT blocked 2 2\n2 2 2\n1 2 2\n2 1 4\n",
        );
        shell.write("b.csv", "flux\n6\n2\n");
        shell
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(program());
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    /// Checks the exit status, and returns the standard output.
    #[track_caller]
    fn text(&self, arguments: &str, status: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "spargo {arguments}: {errors}");
        assert_eq!(errors.contains("error: "), status != 0);
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, arguments: &str, status: i32) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"), status)).unwrap()
    }

    #[track_caller]
    fn fails(&self, arguments: &str, status: i32, words: &str) {
        let report = self.json(arguments, status);
        let error = report["error"].as_str().unwrap();
        assert!(error.contains(words), "expected {words:?} in {error}");
    }
}

#[track_caller]
fn assert_has(report: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&report[key], value, "{key}");
    }
}

fn solves_files(shell: &Shell, device: &str) {
    let report = shell.json(
        &format!("solve a.mtx b.csv -o x.txt --method iterative --device {device} --threads 1 --repeat 2"),
        0,
    );
    assert_has(
        &report,
        json!({ "device": device, "n": 2, "nnz": 4, "block_size": 2, "method": "bicgstab", "converged": true, "iterations": 0.5 }),
    );
    assert!(["read", "analyze", "factor", "solve"].iter().all(|phase| report["times_ms"][phase].is_f64()));
    assert_eq!(shell.read("x.txt"), b"0.5\n3.0\n");
    assert_has(
        &shell.json(&format!("solve a.mtx b.csv --guess x.txt --device {device}"), 0),
        json!({ "iterations": 0 }),
    );
    assert_has(
        &shell.json(&format!("solve a.mtx b.csv --atol 7 --method iterative --device {device}"), 0),
        json!({ "iterations": 0, "relative_residual": 1.0 }),
    );

    let path = |name: &str| shell.0.path().join(name);
    shell.write("diagonal.csv", "2,0\n0,4\n");
    for (shape, matrix) in
        [(&[2][..], "a.mtx"), (&[2, 1], "a.mtx"), (&[2], "diagonal.csv"), (&[2, 1], "diagonal.csv")]
    {
        spargo::io::write_tensor(path("b.npy"), &spargo::Tensor::new(shape, vec![6.0, 2.0]).unwrap())
            .unwrap();
        shell.json(&format!("solve {matrix} b.npy -o x.npy --device {device}"), 0);
        assert_eq!(
            spargo::io::TensorFile::read(path("x.npy"), &Default::default()).unwrap().tensor.shape(),
            shape
        );
    }

    shell.write("complex.csv", "6j\n2\n");
    shell.json(&format!("solve a.mtx complex.csv -o x.txt --device {device}"), 0);
    assert_eq!(shell.read("x.txt"), b"0.5+0.0j\n0.0+3.0j\n");
}

fn solves_with_every_option(shell: &Shell, device: &str) {
    for (options, method) in [
        ("--method iterative --autotune", "cg"),
        ("--method gmres --restart 5 --preconditioner dilu", "gmres"),
        ("--method bicgstab --factor-precision f32 --block-size 2", "bicgstab"),
        ("--method cg --preconditioner jacobi --block-size 8", "cg"),
        ("--method iterative --preconditioner none", "cg"),
        ("--ordering amd --refine 2", "cholesky"),
    ] {
        let report = shell
            .json(&format!("solve gallery:cube-10 -o x.npy --rtol 1e-10 --device {device} {options}"), 0);
        assert_has(
            &report,
            json!({ "method": method, "converged": true, "notes": ["no right-hand side was given, so b is A times a vector of ones"] }),
        );
        let x = spargo::io::read_vector::<f64>(shell.0.path().join("x.npy")).unwrap().into_vec().unwrap();
        assert!(x.len() == 1000 && x.iter().all(|x| (x - 1.0).abs() < 1e-8), "{options}");
    }
}

fn gives_the_bits_of_the_library(shell: &Shell, device: &str) {
    let sides = Vec::from_iter((0..432).map(|i| f64::from(i).sin()));
    let b = spargo::Dense::new((216, 2), spargo::Layout::RowMajor, sides).unwrap();
    spargo::io::write_dense(shell.0.path().join("b.npy"), &b).unwrap();
    for (name, options) in [
        ("cube-6", "method=direct"),
        ("cube-6", "method=cg"),
        ("reservoir-3-6x4x3", "restart=9 method=fgmres"),
    ] {
        let options = format!("{options} device={device}");
        let report =
            shell.json(&format!("solve gallery:{name} b.npy -o x.npy --{}", options.replace(' ', " --")), 0);
        let a = spargo::gallery::matrix::<f64>(name).unwrap();
        let mut system = spargo::System::new(a, &options.parse().unwrap()).unwrap();
        let solution = system.solve_many(&b.view().into(), None).unwrap();
        let x = spargo::io::read_dense::<f64>(shell.0.path().join("x.npy"))
            .unwrap()
            .to_layout(spargo::Layout::ColumnMajor)
            .unwrap();
        assert_eq!(x.values().as_slice().unwrap(), solution.x.values().as_slice().unwrap());
        let spargo::Report { backward_error, reason, .. } = solution.report;
        assert_has(
            &report,
            json!({ "met_tolerance": true, "backward_error": backward_error, "reason": reason }),
        );
    }
}

fn failures_have_their_status(shell: &Shell, device: &str) {
    shell.write("x.txt", "earlier");
    shell.write("nan.csv", "1,0\nnan,1\n");
    shell.write("faint.csv", "1,1e-60\n1e-60,2e-60\n");
    shell.write("long.csv", "1\n2\n3\n");
    for (arguments, status, words) in [
        ("gallery:plane-30 --method cg --max-iterations 2", 1, "limit of 2 iterations"),
        ("a.mtx b.csv --block-size 1 --strict", 1, "singular pivot in row 1"),
        ("nan.csv b.csv", 2, "row 2, column 1"),
        ("a.mtx long.csv", 2, "3 entries, but the matrix has 2 rows"),
        ("long.csv b.csv", 2, "square"),
        ("a.mtx faint.csv --precision f32", 2, "row 1, column 2 does not fit f32"),
        ("a.mtx b.csv --guess a.mtx", 2, "the guess is 2 × 2"),
        ("gallery:plane-5 --block-size 2", 2, "does not divide"),
        ("absent.mtx b.csv", 2, "absent.mtx"),
        ("a.mtx b.csv --rtol -1", 2, "rtol"),
        ("a.mtx b.csv --method qr", 2, "bicgstab"),
        ("a.mtx b.csv --plot plot.gif", 2, ".png or .svg"),
    ] {
        shell.fails(&format!("solve {arguments} -o x.txt --device {device}"), status, words);
    }
    assert_eq!(shell.read("x.txt"), b"earlier");
    assert_has(
        &shell.json(&format!("solve gallery:plane-30 --method cg --max-iterations 2 --device {device}"), 1),
        json!({ "converged": false, "iterations": 2 }),
    );
    shell.fails("solve a.mtx --device cuda:99", 1, "");
    shell.fails("solve a.mtx --device tpu", 2, "unknown device");
}

fn factors_and_solves_dense_files(shell: &Shell, device: &str) {
    let run = |arguments: &str, status| shell.json(&format!("{arguments} --device {device}"), status);
    shell.write("spd.csv", "4,2\n2,5\n");
    shell.write("spd.mtx", "%%MatrixMarket matrix array complex hermitian\n2 2\n4 0\n0 2\n5 0\n");
    let report = run("factor spd.csv -o l.txt --repeat 2", 0);
    assert_has(&report, json!({ "device": device, "n": 2, "log_determinant": 16f64.ln() }));
    assert_eq!(shell.read("l.txt"), b"2.0 0.0\n1.0 2.0\n");
    run("factor spd.mtx -o l.txt", 0);
    assert_eq!(shell.read("l.txt"), b"2.0+0.0j 0.0+0.0j\n0.0+1.0j 2.0+0.0j\n");

    shell.write("sides.csv", "8,4,0\n12,2,0\n");
    assert_has(
        &run("solve spd.csv sides.csv -o x.txt", 0),
        json!({ "method": "cholesky", "converged": true, "relative_residual": 0.0 }),
    );
    assert_eq!(shell.read("x.txt"), b"1.0 1.0 0.0\n2.0 0.0 0.0\n");
    assert!(
        run("solve gallery:plane-10 --method cholesky", 0)["relative_residual"].as_f64().unwrap() < 1e-12
    );

    shell.write("minute.csv", "1e-308,0\n0,1\n");
    shell.write("vast.csv", "1.5e308,1e308\n1e308,1.5e308\n");
    shell.write("skewed.csv", "1.7e308,1e308+1e308j\n1e308+0.5e308j,1.7e308\n");
    shell.write("indefinite.csv", "1,2\n2,1\n");
    shell.write("lopsided.csv", "4,1,2\n1.001,4,0\n2.5,0,4\n");
    shell.write("nan.csv", "1,nan\n0,1\n");
    assert!(run("solve indefinite.csv", 0)["notes"].to_string().contains("took over"));
    assert_has(&run("solve lopsided.csv", 0), json!({ "method": "lu" }));
    shell.write("upper.csv", "4,1\n0,2\n");
    shell.write("sums.csv", "5\n2\n");
    run("solve upper.csv sums.csv -o x.txt", 0);
    assert_eq!(shell.read("x.txt"), b"1.0\n1.0\n");
    for (arguments, status, words) in [
        ("factor indefinite.csv", 1, "not positive definite: the pivot in row 2"),
        ("solve indefinite.csv b.csv --method cholesky", 1, "row 2"),
        ("factor lopsided.csv", 2, "(3, 1) is 2.5, but (1, 3) is 2.0"),
        ("factor nan.csv", 2, "row 1, column 2"),
        ("factor sides.csv", 2, "square"),
        ("solve minute.csv b.csv", 1, "beyond the range"),
        ("solve nan.csv sides.csv", 2, "row 1, column 2"),
        ("factor skewed.csv", 2, "not Hermitian"),
        ("solve spd.csv lopsided.csv", 2, "must be 2 × any"),
        ("solve spd.csv nan.csv", 2, "row 1, column 2"),
    ] {
        shell.fails(&format!("{arguments} -o l.txt --device {device}"), status, words);
    }
    assert!(shell.read("l.txt").starts_with(b"2.0+0.0j"));
    shell.fails("solve vast.csv", 2, "A times a vector of ones holds a NaN or an infinity in row 1");
}

fn factors_and_solves_sparse_files(shell: &Shell, device: &str) {
    let run = |arguments: &str, status| shell.json(&format!("{arguments} --device {device}"), status);
    let write = |name: &str, symmetry: &str, entries: &str| {
        let (size, entries) = (entries.split(',').count(), entries.replace(',', "\n"));
        shell
            .write(name, &format!("%%MatrixMarket matrix coordinate real {symmetry}\n3 3 {size}\n{entries}"));
    };
    let arrow = "1 1 6,2 1 2,2 2 4,3 1 4,3 3 16";
    write("arrow.mtx", "symmetric", arrow);
    write("triangle.mtx", "general", arrow);
    shell.write("order.txt", "3\n2\n1\n");
    shell.write("sides.csv", "12,6\n6,2\n20,4\n");
    for name in ["arrow.mtx", "triangle.mtx"] {
        let report = run(&format!("factor {name} --ordering-file order.txt -o l.txt --permutation p.txt"), 0);
        assert_has(&report, json!({ "device": device, "factor_nnz": 5, "nearly_singular_row": null }));
        assert!((report["log_determinant"].as_f64().unwrap() - 256f64.ln()).abs() < 1e-14);
        assert_eq!(shell.read("l.txt"), b"4.0 0.0 0.0\n0.0 2.0 0.0\n1.0 1.0 2.0\n");
        assert_eq!(shell.read("p.txt"), b"3\n2\n1\n");
        let half = if name == "triangle.mtx" { " --symmetric" } else { "" };
        run(&format!("solve {name} sides.csv --method cholesky --ordering-file order.txt -o x.txt{half}"), 0);
        assert_eq!(shell.read("x.txt"), b"1.0 1.0\n1.0 0.0\n1.0 0.0\n");
    }
    let report = run("solve arrow.mtx --repeat 2 --preconditioner dilu", 0);
    assert_has(&report, json!({ "method": "cholesky", "converged": true, "iterations": 1 }));
    assert!(report["notes"].to_string().contains("no use for --preconditioner"));
    assert_has(&run("solve triangle.mtx", 0), json!({ "method": "lu" }));
    shell.write("half.csv", "i,j,x\n1,1,4\n1,2,-1\n2,2,2\n");
    assert!(run("solve half.csv", 2)["error"].to_string().contains("--symmetric=no"));
    assert_has(&run("solve half.csv --symmetric", 0), json!({ "nnz": 4 }));
    assert_has(&run("solve half.csv --symmetric=no", 0), json!({ "nnz": 3 }));
    run("factor half.csv", 0);

    write("indefinite.mtx", "symmetric", "1 1 1,2 2 1,3 2 2,3 3 1");
    let report = run("solve indefinite.mtx --ordering natural", 0);
    assert!(report["method"] != "cholesky" && report["notes"].to_string().contains("row 3"));
    write("singular.mtx", "symmetric", "1 1 1,2 2 1,3 2 1,3 3 1.0000000000000002");
    let report = run("factor singular.mtx --ordering natural --regularize", 0);
    assert_has(&report, json!({ "nearly_singular_row": 2, "perturbed_pivots": 1 }));
    assert_has(&run("solve singular.mtx", 0), json!({ "met_tolerance": true, "perturbed_pivots": 1 }));

    write("lopsided.mtx", "general", "1 1 4,2 2 4,3 3 4,3 1 1,1 3 2");
    write("nan.mtx", "symmetric", "1 1 4,2 2 nan,3 3 4");
    for (arguments, status, words) in [
        ("factor indefinite.mtx --ordering natural", 1, "not positive definite: the pivot in row 3"),
        ("solve indefinite.mtx sides.csv --ordering natural --method cholesky", 1, "row 3"),
        ("factor lopsided.mtx --ordering natural", 2, "(3, 1)"),
        ("factor singular.mtx --ordering natural", 1, "row 3"),
        ("solve singular.mtx sides.csv", 1, "singular"),
        ("solve lopsided.mtx sides.csv --method cholesky", 2, "(3, 1)"),
        ("solve triangle.mtx sides.csv --method cholesky", 2, "needs the whole matrix"),
        ("solve lopsided.mtx sides.csv --symmetric", 2, "entries in both"),
        ("factor nan.mtx", 2, "row 2, column 2"),
        ("factor arrow.mtx --permutation ./l.txt", 2, "cannot both go"),
        ("factor gallery:plane-200", 2, "too large to make dense"),
    ] {
        shell.fails(&format!("{arguments} -o l.txt --device {device}"), status, words);
    }
    assert!(shell.read("l.txt").starts_with(b"4.0"));
}

fn solves_the_matrix_as_given(shell: &Shell, device: &str) {
    let run = |arguments: &str| shell.json(&format!("{arguments} --device {device}"), 0);
    let fails = |arguments: &str, words| shell.fails(&format!("{arguments} --device {device}"), 2, words);
    // Penalties on the boundary rows do not make it symmetric.
    shell.write("penalty.csv", "1e20,0,0\n-1,2,-1\n0,0,1e20\n");
    shell.write("ends.csv", "1e20\n0\n1e20\n");
    // It passes for symmetric, but its inverse magnifies the difference.
    shell.write("tilted.csv", "1,0.999999909\n0.9999999,1\n");
    shell.write("complex.csv", "4,1+1j\n1+1j,4\n");
    for (extension, as_sparse) in [("csv", ""), ("csv", " --ordering natural"), ("npz", "")] {
        for name in ["penalty", "tilted"] {
            shell.text(&format!("convert {name}.csv {name}.npz"), 0);
        }
        assert_has(
            &run(&format!("solve penalty.{extension} ends.csv -o x.txt{as_sparse}")),
            json!({ "converged": true }),
        );
        assert_eq!(shell.read("x.txt"), b"1.0\n1.0\n1.0\n");
        fails(&format!("factor penalty.{extension}{as_sparse}"), "not symmetric");
        let report = run(&format!("solve tilted.{extension} b.csv{as_sparse}"));
        assert!(report["method"] == "cholesky" && report["relative_residual"].as_f64().unwrap() <= 1e-8);
    }
    fails("factor complex.csv --ordering amd", "the conjugate of (2, 1) is 1.0-1.0j");

    // The zeros of a dense file count, and those that fill a block do not.
    shell.write("lower.csv", "4,0\n2,5\n");
    fails("factor lower.csv --ordering natural", "not symmetric");
    let write = |name: &str, values: [f32; 4]| {
        let dense = spargo::Dense::new((2, 2), spargo::Layout::RowMajor, &values[..]).unwrap();
        spargo::io::write_sparse(shell.0.path().join(name), &dense.to_csr().unwrap().to_bsr(2).unwrap())
            .unwrap();
    };
    write("lower.npz", [4.0, 0.0, 2.0, 5.0]);
    run("factor lower.npz --ordering natural -o l.txt");
    assert_eq!(shell.read("l.txt"), b"2.0 0.0\n1.0 2.0\n");
    write("single.npz", [4.0, 2.0001, 2.0, 5.0]);
    assert!(run("solve single.npz --method cholesky")["relative_residual"].as_f64().unwrap() <= 1e-8);
}

fn factors_and_solves_batches(shell: &Shell, device: &str) {
    let run = |arguments: &str, status| shell.json(&format!("{arguments} --device {device}"), status);
    let write = |name: &str, values: &[[f32; 4]]| {
        let batch = spargo::Batch::new(values.len(), (2, 2), spargo::Layout::RowMajor, values.as_flattened());
        spargo::io::write_batch(shell.0.path().join(name), &batch.unwrap()).unwrap();
    };
    let read = |name: &str| {
        format!(
            "{:?}",
            spargo::io::read_batch::<f32>(shell.0.path().join(name)).unwrap().values().to_vec().unwrap()
        )
    };
    let (sound, diagonal) = ([4.0, 2.0, 2.0, 5.0], [1.0, 0.0, 0.0, 16.0]);
    write("a.npy", &[sound, diagonal]);
    assert_has(&run("factor a.npy -o l.npy", 0), json!({ "batch": 2, "type": "float32", "failures": [] }));
    assert_eq!(read("l.npy"), "[2.0, 0.0, 1.0, 2.0, 1.0, 0.0, 0.0, 4.0]");
    run("solve a.npy a.npy -o x.npy", 0);
    assert_eq!(read("x.npy"), "[1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0]");
    shell.fails("factor a.npy -o l.csv", 2, "only .npy");
    shell.fails("solve a.npy --method cg", 2, "batch");
    assert_has(&shell.json("info a.npy", 0), json!({ "batch": 2, "rows": 2 }));

    // The first is symmetric to single precision, and its solution is that of both triangles.
    // The second is singular, though rounding may leave it a pivot.
    write("a.npy", &[[4.0, 2.000001, 2.0, 5.0], [2.0; 4]]);
    shell.write("b.csv", "8,12\n1,0\n");
    let report = run("solve a.npy b.csv -o x.npy", 1);
    assert_eq!(
        (report["failures"].as_array().unwrap().len(), read("x.npy")),
        (1, "[0.9999994, 2.0000002, NaN, NaN]".into())
    );
    spargo::io::write_batch(
        shell.0.path().join("a.npy"),
        &spargo::Batch::<f32>::new(1 << 40, (0, 0), spargo::Layout::RowMajor, vec![]).unwrap(),
    )
    .unwrap();
    shell.fails("factor a.npy", 2, "implausible");

    write("a.npy", &[[1.0, 2.0, 2.0, 1.0], sound]);
    shell.write("b.csv", "3,3\n6,7\n");
    let report = run("solve a.npy b.csv -o x.npy", 1);
    assert_has(
        &report,
        json!({ "converged": false, "failures": [{ "matrix": 0, "row": 1, "cause": "not_positive_definite" }] }),
    );
    assert_eq!(read("x.npy"), "[NaN, NaN, 1.0, 1.0]");
    write("a.npy", &[diagonal, [1.0, f32::NAN, 0.0, 1.0], [4.0, 1.0, 2.0, 4.0]]);
    let report = run("factor a.npy", 2);
    assert!(report["error"].to_string().contains("infinity in row 0, column 1 of matrix 1"));
    assert_has(&report, json!({ "log_determinant": [16f64.ln(), null, null] }));
}

fn solves_spe9(shell: &Shell, device: &str) {
    for name in ["opm_spe9.mtx.gz", "opm_spe9_b.mtx.gz"] {
        fs::copy(
            Path::new(&env::var_os("SPARGO_DATA").unwrap()).join("general").join(name),
            shell.0.path().join(name),
        )
        .unwrap();
    }
    let command = format!("solve opm_spe9.mtx.gz opm_spe9_b.mtx.gz --device {device}");
    assert_has(
        &shell.json(&command, 0),
        json!({ "n": 27_000, "nnz": 667_728, "block_size": 3, "converged": true, "pressure_index": 1 }),
    );
    assert_has(&shell.json(&format!("{command} --method bicgstab"), 0), json!({ "iterations": 27.5 }));
}

fn describes_converts_and_plots(shell: &Shell, _: &str) {
    shell.text("convert gallery:solid-4 <b>&.npz", 0);
    shell.text("convert <b>&.npz solid.csv.gz", 0);
    let shared = json!({ "rows": 192, "nnz": 9000, "symmetric": true, "block_size": 3 });
    assert_has(&shell.json("info <b>&.npz --plot pattern.svg", 0), shared.clone());
    assert_has(&shell.json("info solid.csv.gz --plot pattern.png", 0), shared);
    assert!(String::from_utf8(shell.read("pattern.svg")).unwrap().contains("&lt;b&gt;&amp;.npz"));
    assert!(shell.text("info a.mtx", 0).contains("│⠊│"));

    shell.write("zeros.csv", "0\n0\n");
    for arguments in ["solid.csv.gz", "a.mtx zeros.csv", "a.mtx b.csv --rtol 0"] {
        shell.text(&format!("solve {arguments} --plot plot.png"), 0);
        assert!(shell.read("plot.png").starts_with(b"\x89PNG"));
    }
    assert_eq!(shell.json("devices", 0)["devices"][0]["device"], "cpu");
}

fn analyzes_on_a_dry_run(shell: &Shell, _: &str) {
    let entries = "4 4 7\n1 1 9\n2 2 9\n3 3 9\n4 4 9\n2 1 1\n3 1 1\n4 1 1\n";
    shell.write("arrow.mtx", &format!("%%MatrixMarket matrix coordinate real symmetric\n{entries}"));
    let run = |options: &str| shell.json(&format!("factor arrow.mtx --dry-run {options}"), 0);
    let report = run("--ordering Natural --permutation p.txt --repeat 1");
    assert_has(
        &report,
        json!({ "n": 4, "device": "cpu", "factor_nnz": 10, "factor_flops": 30, "notes": [] }),
    );
    assert!(report["times_ms"]["analyze"].is_f64() && report["factor_memory_bytes"].as_u64() > Some(80));
    assert!(report.get("log_determinant").is_none());
    assert_eq!(shell.read("p.txt"), b"1\n2\n3\n4\n");
    for ordering in ["auto", "dissection", "amd"] {
        assert_has(&run(&format!("--ordering {ordering}")), json!({ "factor_nnz": 7, "factor_flops": 13 }));
    }

    shell.write("from_0.csv", "3,1,2,0\n");
    for (from, to) in [("from_0.csv", "p.npy"), ("p.npy", "p.mtx.gz"), ("p.mtx.gz", "p.txt")] {
        let report = run(&format!("--ordering-file {from} --permutation {to}"));
        assert_has(&report, json!({ "ordering": "given", "factor_nnz": 7 }));
    }
    assert_eq!(shell.read("p.txt"), b"4\n2\n3\n1\n");
    assert!(shell.read("p.npy").ends_with([3i64, 1, 2, 0].map(i64::to_ne_bytes).as_flattened()));
    for (text, words) in [
        ("1\n2\n2\n4\n", "entries 2 and 3 of the permutation are both 2"),
        ("1\n2\n5\n4\n", "entry 3 of the permutation is 5, but the rows run from 1 to 4"),
        ("1\n-2\n3\n4\n", "entry 2 is -2"),
        ("1\n2\n", "has 2 entries, but the matrix has 4 rows"),
    ] {
        shell.write("bad.txt", text);
        shell.fails("factor arrow.mtx --dry-run --ordering-file bad.txt", 2, words);
    }
    shell.fails("factor arrow.mtx --dry-run --ordering metis", 2, "auto, dissection, amd, natural");
    shell.fails("factor arrow.mtx --dry-run --permutation p.npz", 2, "use .npy");

    // The factor is one run of dots in each row.
    run("--ordering natural --plot fill.svg");
    assert_eq!(String::from_utf8(shell.read("fill.svg")).unwrap().matches("#F4B26A").count(), 4);
    assert!(
        shell.json("factor a.mtx --dry-run", 0)["notes"][0].to_string().contains("not exactly symmetric")
    );
    shell.write("dense.csv", "4,1\n1,4\n");
    let dense = json!({ "factor_nnz": 3, "factor_flops": 5, "factor_memory_bytes": 32 });
    assert_has(&shell.json("factor dense.csv --dry-run", 0), dense);
}

fn aggregates_files(shell: &Shell, device: &str) {
    shell.write("g.csv", "from,to\n0,1\n2,1\n1,1\n");
    shell.write("x.csv", "1,-2\n3,4\n3,6\n7,8\n");
    shell.write("w.txt", "2\n1\n0.5\n");
    let run = |arguments: &str| shell.json(&format!("aggregate {arguments} --device {device}"), 0);
    let text = |name| String::from_utf8(shell.read(name)).unwrap();
    for (arguments, expected) in [
        ("g.csv", "0.0\n3.0\n0.0\n"),
        ("g.csv --nodes 4 --undirected", "1.0\n3.0\n1.0\n0.0\n"),
        ("g.csv x.csv", "0.0,0.0\n7.0,8.0\n0.0,0.0\n0.0,0.0\n"),
        ("g.csv x.csv --edge-features w.txt --precision bf16", "0.0,0.0\n6.5,4.0\n0.0,0.0\n0.0,0.0\n"),
        ("g.csv --edge-features w.txt --reduce min --undirected", "2.0\n0.5\n1.0\n"),
        ("a.mtx b.csv", "4.0\n24.0\n"),
        ("a.mtx b.csv --op sub --reduce mean", "0.0\n2.0\n"),
    ] {
        run(&format!("{arguments} -o y.csv"));
        assert_eq!(text("y.csv"), expected, "{arguments}");
    }
    let report =
        run("g.csv x.csv -o y.npy --reduce max --undirected --arg-node u.csv --arg-edge e.csv --repeat 2");
    assert_has(
        &report,
        json!({ "device": device, "edges": 5, "op": "copy_lhs", "shape": [4, 2], "type": "float64" }),
    );
    assert!(["read", "analyze", "compute"].iter().all(|phase| report["times_ms"][phase].is_f64()));
    assert_eq!([text("u.csv"), text("e.csv")], ["1,1\n2,2\n1,1\n-1,-1\n", "0,0\n1,1\n1,1\n-1,-1\n"]);

    run("g.csv x.csv -o half.npy --precision f16");
    assert_has(&run("g.csv half.npy -o y.npy"), json!({ "type": "float16" }));
    assert_has(
        &run("gallery:arxiv-like-1000 -o y.npy --op mul"),
        json!({ "sources": 1000, "edges": 13_581 }),
    );
    assert_has(&run("gallery:plane-3 -o y.npy"), json!({ "edges": 33, "op": "copy_rhs" }));
    run("a.mtx -o half.npy --precision f16");
    assert_has(&run("a.mtx half.npy -o y.npy"), json!({ "type": "float32" }));
    shell.write("both.txt", "0 1 2\n1 0 3\n1 2 5\n");
    assert_has(&run("both.txt --undirected -o y.csv"), json!({ "edges": 4 }));
    assert_eq!(text("y.csv"), "3.0\n7.0\n5.0\n");
    shell.write("zero.txt", "1\n0\n1\n");
    assert!(
        run("g.csv --edge-features zero.txt --op div -o y.npy")["notes"]
            .to_string()
            .contains("first at node 1")
    );
}

fn refuses_to_aggregate(shell: &Shell, device: &str) {
    shell.write("y.csv", "earlier");
    shell.write("g.txt", "0 1\n2 1\n");
    shell.write("x.csv", "1,2\n3,4\n5,1e9\n");
    shell.write("w.csv", "1,2,3\n4,5,6\n");
    for (arguments, words) in [
        ("g.txt b.csv", "g.txt, line 2: there is no node 2 among 2"),
        ("g.txt x.csv --nodes 5", "each of the 5 source nodes"),
        ("g.txt x.csv --edge-features x.csv", "each of the 2 edges"),
        ("g.txt x.csv --edge-features w.csv", "(3, 2) and (2, 3) do not broadcast"),
        ("g.txt x.csv --op mul", "needs --edge-features"),
        ("g.txt x.csv --op dot", "copy_lhs"),
        ("g.txt x.csv --precision f16", "too large for f16"),
        ("g.txt x.csv --arg-node u.npy", "max or min"),
        ("g.txt x.csv --reduce max --arg-edge y.csv", "cannot both go to"),
        ("a.mtx --nodes 3", "2 × 2, but --nodes is 3"),
        ("gallery:arxiv", "arxiv-like"),
    ] {
        shell.fails(&format!("aggregate {arguments} -o y.csv --device {device}"), 2, words);
    }
    assert_eq!(shell.read("y.csv"), b"earlier");
}

fn main() {
    let (has_gpu, has_data) = (spargo::Device::cuda(0).is_ok(), env::var_os("SPARGO_DATA").is_some());
    let mut trials = Vec::new();
    let mut add = |name: &str, test: fn(&Shell, &str), device: &'static str, runnable: bool| {
        static GPU: RwLock<()> = RwLock::new(());
        let is_greedy = name.contains("full_gpu");
        let run = move || {
            let _turn = (is_greedy.then(|| GPU.write()), (!is_greedy).then(|| GPU.read()));
            test(&Shell::new(), device);
            Ok(())
        };
        trials.push(Trial::test(format!("{name}::{device}"), run).with_ignored_flag(!runnable));
    };
    macro_rules! add {
        ($device:expr, $runnable:expr; $($test:path),+) => { $(add(stringify!($test), $test, $device, $runnable);)+ };
    }
    add!("cpu", true; describes_converts_and_plots, analyzes_on_a_dry_run);
    #[cfg(unix)]
    add!("cpu", true; processes::an_interruption_leaves_the_earlier_file, processes::a_full_disk_leaves_the_earlier_file);
    #[cfg(target_os = "linux")]
    {
        add!("cpu", true; files::an_input_is_never_replaced, files::an_output_keeps_what_its_file_was, files::flags_settle_a_table);
        add!("cpu", true; files::a_failure_leaves_all_outputs_old, files::a_useless_output_is_refused, files::running_out_of_memory_is_an_error);
    }
    for (device, present) in [("cpu", true), ("cuda:0", has_gpu)] {
        add!(device, present; solves_files, solves_with_every_option, failures_have_their_status, solves_the_matrix_as_given);
        add!(device, present; factors_and_solves_dense_files, factors_and_solves_sparse_files, factors_and_solves_batches);
        add!(device, present; indefinite::factors_and_solves, indefinite::reports_a_singular_matrix);
        add!(device, present; complements::writes_parts_of_the_inverse, complements::eliminates_condenses_and_expands);
        add!(device, present; unsymmetric::factors_and_solves, unsymmetric::fits_least_squares);
        add!(device, present; multigrid::solves_with_a_hierarchy);
        add!(device, present; gives_the_bits_of_the_library, aggregates_files, refuses_to_aggregate);
        add!(device, present; vecchia::fits_and_uses_a_model, vecchia::chooses_among_locations, vecchia::takes_station_records, vecchia::refuses_bad_fields);
        add!(device, present; gp::fits_and_predicts, gp::reads_surveys_as_they_are_saved, gp::conditions_a_model);
        add!(device, present && has_data; solves_spe9);
        #[cfg(unix)]
        add!(device, present; processes::processes_share_a_device_and_a_cold_cache);
    }
    #[cfg(unix)]
    add!("cuda:0", has_gpu; processes::a_full_gpu_leaves_the_work_to_the_cpu);
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
