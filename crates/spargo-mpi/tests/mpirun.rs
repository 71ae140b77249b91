//! The command under a real `mpirun`. A rank that is left waiting ends in the launcher's timeout.
//!
//! `SPARGO_MPI_BIN` names the command if it has been moved. The test of a GPU is ignored unless it is asked for.

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use spargo::{Bsr, gallery, io};

/// Open MPI gets shared memory alone, and consent to root and to more ranks than cores. Any launcher gives up after so many seconds.
const LAUNCHER_SETTINGS: [(&str, &str); 6] = [
    ("OMPI_MCA_btl", "^tcp,ofi"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("MPIEXEC_TIMEOUT", "300"),
];

/// Runs `solve` in a folder, and returns the exit status and the one JSON object that it prints.
fn solve(ranks: usize, folder: &Path, arguments: &str) -> (i32, Value) {
    let program = std::env::var("SPARGO_MPI_BIN").unwrap_or(env!("CARGO_BIN_EXE_spargo-mpi").into());
    let mut launcher = Command::new("mpirun");
    launcher.envs(LAUNCHER_SETTINGS).current_dir(folder);
    launcher.args(["-n", &ranks.to_string(), &program, "solve", "--json"]).args(arguments.split(' '));
    let output = launcher.output().expect("mpirun is installed");
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report in {output:?}"));
    (output.status.code().expect("the launcher exits"), report)
}

/// A folder with a.mtx and b.npy, and the solution.
fn files(a: &Bsr<f64>) -> (tempfile::TempDir, Vec<f64>) {
    let (folder, x) =
        (tempfile::tempdir().unwrap(), Vec::from_iter((0..a.shape().0).map(|i| (i as f64).sin())));
    io::write_sparse(folder.path().join("a.mtx"), a).unwrap();
    io::write_vector(folder.path().join("b.npy"), &a.apply(&x[..].into()).unwrap()).unwrap();
    (folder, x)
}

fn solutions_are_in_the_files_numbering(device: &str) {
    for (name, options) in [
        ("cloud-3d-24", "--preconditioner amg"),
        ("waterflood-24x24x6", "--block-size 2 --preconditioner cpr --repeat 1"),
        ("elasticity-2d-50", "--preconditioner amg --coordinates gallery:elasticity-2d-50"),
        ("convection-2d-40", "--method fgmres --overlap 1"),
    ] {
        let (folder, expected) = files(&gallery::matrix(name).unwrap());
        for ranks in 1..=4 {
            let (status, report) = solve(
                ranks,
                folder.path(),
                &format!("a.mtx b.npy -o x.npy --rtol 1e-12 --device {device} {options}"),
            );
            assert_eq!(
                (status, &report["ranks"], &report["converged"]),
                (0, &ranks.into(), &true.into()),
                "{report}"
            );
            assert!(report["device"].as_str().unwrap().starts_with(device));
            let x = io::read_vector::<f64>(folder.path().join("x.npy")).unwrap().into_vec().unwrap();
            let error = x.iter().zip(&expected).map(|(x, expected)| (x - expected).abs()).fold(0.0, f64::max);
            assert!(
                x.len() == expected.len() && error < 1e-5,
                "{name} on {ranks} ranks has the error {error:e}"
            );
        }
    }
}

#[test]
fn solutions_on_the_cpu() {
    solutions_are_in_the_files_numbering("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn solutions_on_one_gpu() {
    solutions_are_in_the_files_numbering("cuda");
}

#[test]
fn the_bits_repeat_whatever_the_threads() {
    let (folder, _) = files(&gallery::matrix("poisson-3d-26").unwrap());
    let written = |threads: usize| {
        assert_eq!(solve(3, folder.path(), &format!("a.mtx b.npy -o x.npy --threads {threads}")).0, 0);
        fs::read(folder.path().join("x.npy")).unwrap()
    };
    assert!(written(1) == written(2));
}

#[test]
fn more_ranks_than_rows_and_a_dense_file_are_fine() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), "2,1\n0,4\n").unwrap();
    fs::write(folder.path().join("b.csv"), "2\n9\n").unwrap();
    assert_eq!(solve(4, folder.path(), "a.csv b.csv -o x.npy --transpose").0, 0);
    let x = io::read_vector::<f64>(folder.path().join("x.npy")).unwrap().into_vec().unwrap();
    assert!((x[0] - 1.0).abs() < 1e-9 && (x[1] - 2.0).abs() < 1e-9, "{x:?}");
}

#[test]
fn a_failure_is_reported_once_and_writes_nothing() {
    let mut a = gallery::matrix::<f64>("cloud-2d-40").unwrap();
    let position = a.entries().unwrap().position(|(i, j, _)| (i, j) == (776, 776)).unwrap();
    a.values_mut().as_mut_slice().unwrap()[position] = 0.0;
    let (folder, _) = files(&a);
    for (arguments, expected_status, words) in [
        ("a.mtx b.npy --method cg --preconditioner jacobi --strict", 1, "singular pivot in row 777"),
        ("a.mtx b.npy --method gmres --max-iterations 2", 1, "reached the limit of 2 iterations"),
        ("a.mtx b.npy --method lu", 2, "needs the whole matrix in one process"),
        ("a.mtx b.npy --overlap 2", 2, "overlap must be 0 or 1"),
        ("a.mtx b.npy --threads 0", 2, "the thread count must be"),
        ("a.mtx b.npy --no-such-flag", 2, "unexpected argument"),
        ("a.mtx absent.npy", 2, "absent.npy"),
    ] {
        let (status, report) = solve(3, folder.path(), &format!("{arguments} -o x.npy"));
        assert!(
            status == expected_status && report["error"].as_str().unwrap().contains(words),
            "{status}: {report}"
        );
        assert!(!folder.path().join("x.npy").exists());
    }
    assert_eq!(solve(1, folder.path(), "a.mtx b.npy --method lu").0, 0);
}
