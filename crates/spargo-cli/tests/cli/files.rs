//! No file is lost, and none is guessed at.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, PermissionsExt, symlink},
    process::{Command, Output},
    thread,
};

use serde_json::json;

use crate::{Shell, assert_has};

impl Shell {
    /// Runs the command after a shell's `ulimit`.
    fn limited(&self, limit: &str, arguments: &str) -> Output {
        let script = format!("ulimit {limit}; exec \"$0\" {arguments}");
        Command::new("sh")
            .args(["-c", &script])
            .arg(crate::program())
            .current_dir(self.0.path())
            .output()
            .unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }
}

pub fn an_input_is_never_replaced(shell: &Shell, _: &str) {
    let path = |name: &str| shell.0.path().join(name);
    shell.write("x.csv", "2.5,1\n-1,1.5\n0,3.5\n");
    shell.write("g.txt", "0 1\n");
    shell.json("vecchia fit x.csv --bandwidth 1 -o m.npz", 0);
    symlink("a.mtx", path("soft.mtx")).unwrap();
    symlink("new.npy", path("dangling.npy")).unwrap();
    fs::hard_link(path("a.mtx"), path("hard.mtx")).unwrap();
    let before = ["a.mtx", "b.csv", "x.csv", "m.npz"].map(|name| shell.read(name));
    for arguments in [
        "solve a.mtx -o a.mtx",
        "solve a.mtx b.csv -o ./b.csv",
        "solve a.mtx b.csv --guess x.csv -o x.csv",
        "convert a.mtx soft.mtx",
        "convert soft.mtx hard.mtx",
        "factor a.mtx --ordering-file b.csv --permutation b.csv",
        "aggregate g.txt b.csv -o y.csv --reduce max --arg-node b.csv",
        "vecchia fit x.csv --bandwidth 1 --factor x.csv",
        "vecchia fit x.csv --bandwidth 1 --max-diagonal b.csv --factor b.csv",
        "vecchia score m.npz x.csv --whitened x.csv",
        "vecchia fill m.npz x.csv -o x.csv",
    ] {
        shell.fails(arguments, 2, "is an input");
    }
    assert_eq!(["a.mtx", "b.csv", "x.csv", "m.npz"].map(|name| shell.read(name)), before);
    shell.fails("factor gallery:plane-2 -o new.npy --permutation dangling.npy", 2, "cannot both go");
}

pub fn an_output_keeps_what_its_file_was(shell: &Shell, _: &str) {
    let path = |name: &str| shell.0.path().join(name);
    let solve = |name: &str, status| shell.json(&format!("solve a.mtx b.csv -o {name}"), status);
    for (name, mode) in [("own.csv", 0o600), ("shared.csv", 0o666), ("kept.csv", 0o444)] {
        shell.write(name, "old");
        fs::set_permissions(path(name), fs::Permissions::from_mode(mode)).unwrap();
        solve(name, if mode == 0o444 { 2 } else { 0 });
        assert_eq!(shell.read(name), if mode == 0o444 { &b"old"[..] } else { b"0.5\n3.0\n" });
        assert_eq!(fs::metadata(path(name)).unwrap().permissions().mode() & 0o777, mode);
    }
    shell.write("own.csv", "old");
    for (link, target) in [("link.csv", "own.csv"), ("dangling.csv", "new.csv")] {
        symlink(target, path(link)).unwrap();
        solve(link, 0);
        assert!(path(link).is_symlink() && shell.read(target) == b"0.5\n3.0\n");
    }
    symlink("loop.csv", path("loop.csv")).unwrap();
    shell.fails("solve a.mtx b.csv -o loop.csv", 2, "symbolic links");

    // An archive is written out of order, which a pipe does not allow.
    assert!(Command::new("mkfifo").arg(path("pipe.npz")).status().unwrap().success());
    thread::scope(|scope| {
        scope.spawn(|| shell.json("convert a.mtx pipe.npz", 0));
        assert_has(&shell.json("info pipe.npz", 0), json!({ "rows": 2, "declared_block_size": 2 }));
    });
    assert!(fs::metadata(path("pipe.npz")).unwrap().file_type().is_fifo());
    assert!(shell.names().iter().all(|name| !name.starts_with('.')));
}

pub fn a_failure_leaves_all_outputs_old(shell: &Shell, _: &str) {
    shell.write("x.csv", "2.5,1\n-1,1.5\n0,3.5\n");
    let outputs = ["l.mtx", "p.npy", "f.png"];
    outputs.iter().for_each(|name| shell.write(name, "old"));
    let before = shell.names();
    for arguments in [
        "factor gallery:plane-2 -o l.mtx --permutation p.npy --plot f.png",
        "solve a.mtx b.csv -o p.npy --plot f.png",
        "vecchia fit x.csv --bandwidth 1 --factor l.mtx --precision-matrix p.npy --plot f.png",
        "convert gallery:plane-40 big.mtx",
    ] {
        let output = shell.limited("-f 2", arguments);
        let (report, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(
            output.status.code() == Some(2)
                && errors.contains("File too large")
                && !errors.contains(".spargo-"),
            "{errors}"
        );
        assert!(!report.contains("written") && shell.names() == before);
        assert!(outputs.iter().all(|name| shell.read(name) == b"old"));
    }
}

pub fn a_useless_output_is_refused(shell: &Shell, _: &str) {
    shell.json("convert gallery:plane-10 ten.mtx", 0);
    shell.fails("factor ten.mtx -o l.mtx", 2, "--permutation");
    shell.fails("solve ten.mtx -o x.npy", 2, "needs a right-hand side");
    assert_eq!(shell.names(), ["a.mtx", "b.csv", "ten.mtx"]);
    for options in ["--permutation p.txt", "--ordering-file p.txt", "--ordering natural"] {
        shell.json(&format!("factor ten.mtx -o l.mtx {options}"), 0);
    }
}

pub fn flags_settle_a_table(shell: &Shell, _: &str) {
    shell.write("pandas.csv", "0,1\n2,0\n1,0\n");
    shell.write("x.csv", "1.5\n10\n100\n");
    shell.write("times.txt", "1 0 1136073600\n2 0 1136160000\n");
    for (arguments, expected) in [
        ("pandas.csv --header yes", "2.0\n0.0\n0.0\n"),
        ("pandas.csv --header no", "2.0\n1.0\n0.0\n"),
        ("pandas.csv x.csv --header yes", "110.0\n0.0\n0.0\n"),
        ("pandas.csv x.csv --header pandas.csv=no", "110.0\n1.5\n0.0\n"),
        ("times.txt --columns 1,2", "2.0\n0.0\n0.0\n"),
        ("times.txt x.csv --columns times.txt=1,2", "110.0\n0.0\n0.0\n"),
    ] {
        shell.json(&format!("aggregate {arguments} -o y.csv"), 0);
        assert_eq!(shell.read("y.csv"), expected.as_bytes(), "{arguments}");
    }
    for (arguments, words) in [
        ("pandas.csv", "(--header yes)"),
        ("times.txt x.csv", "times (--columns times.txt=1,2)"),
        ("times.txt x.csv --columns 1,2", "say --columns times.txt=1,2 or --columns x.csv=1,2"),
        ("pandas.csv --header other.csv=yes", "say --header pandas.csv=yes"),
        ("pandas.csv --header maybe", "yes or no"),
        ("a.mtx --columns 1,2", "no input is a table"),
    ] {
        shell.fails(&format!("aggregate {arguments} -o y.csv"), 2, words);
    }

    shell.write("sites.csv", "station,x,y\nnorth,0,9\neast,7,0\nwest,-9,0\n");
    shell.write("ordered.csv", "-9,0\n0,9\n7,0\n");
    shell.write(
        "named.csv",
        "time,west,north,east\n2020-01-01,1.5,7.1,3.3\n2020-01-02,1.1,7.9,3.0\n2020-01-03,1.9,6.8,3.8\n",
    );
    let [by_name, in_order] = ["sites.csv", "ordered.csv"].map(|name| {
        shell.json(&format!("vecchia fit named.csv --locations {name} --neighbors 1 --lambda 1"), 0)
    });
    assert!(
        by_name["objective"] == in_order["objective"] && by_name["notes"].to_string().contains("by name")
    );
}

pub fn running_out_of_memory_is_an_error(shell: &Shell, _: &str) {
    let output =
        shell.limited("-v 3000000", "factor gallery:cube-70 --ordering natural --device cpu --threads 2");
    let errors = String::from_utf8_lossy(&output.stderr);
    let bytes = Vec::from_iter(errors.split(' ').filter_map(|word| word.parse::<u64>().ok()));
    assert!(
        errors.contains("under ulimit -v")
            && matches!(bytes[..], [needed, available] if available < needed.min(3_072_000_000)),
        "{errors}"
    );

    // Each limit makes another allocation fail.
    let before = shell.names();
    let limits = (0..)
        .map(|step| (40_000.0 * 1.15f64.powi(step)) as u64)
        .take_while(|&kibibytes| kibibytes < 20_000_000);
    let (mut failures, mut has_ended) = (0, false);
    for limit in limits {
        let output = shell.limited(
            &format!("-d {limit}"),
            "solve gallery:cube-30 -o x.npy --method cholesky --device cpu --threads 4",
        );
        let errors = String::from_utf8_lossy(&output.stderr);
        has_ended = output.status.success();
        if has_ended {
            break;
        }
        assert!(
            output.status.code() == Some(1) && errors.contains("under ulimit -d"),
            "{limit} KiB: {errors}"
        );
        assert_eq!(shell.names(), before);
        failures += 1;
    }
    assert!(has_ended && failures > 2);
}
