//! The command among signals, limits and other processes.

use std::{
    fs,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::Shell;

fn drafts(shell: &Shell) -> impl Iterator<Item = fs::DirEntry> {
    let entries = fs::read_dir(shell.0.path()).unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with('.'))
}

pub fn an_interruption_leaves_the_earlier_file(shell: &Shell, _: &str) {
    shell.write("a.mtx.gz", "earlier");
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGALRM] {
        let mut command = shell.command("convert gallery:cube-130 a.mtx.gz --json");
        // SAFETY: the call is safe after a fork. These tests may have been started with the signal ignored.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while !drafts(shell)
            .any(|draft| draft.path().join("a.mtx.gz").metadata().is_ok_and(|it| it.len() > 0))
        {
            assert!(child.try_wait().unwrap().is_none(), "the command ended before its draft was seen");
            thread::sleep(Duration::from_millis(2));
        }
        // SAFETY: the child has not been reaped, so the id is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(signal));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(report["error"].to_string().contains("interrupted"));
        assert_eq!((shell.read("a.mtx.gz"), drafts(shell).count()), (b"earlier".to_vec(), 0));
    }
}

/// A limit on a file's size makes a write fail part of the way, as a full disk does.
pub fn a_full_disk_leaves_the_earlier_file(shell: &Shell, _: &str) {
    shell.json("convert gallery:plane-20 samples.npy", 0);
    let mut cases = Vec::from(
        ["mtx", "mtx.gz", "npy", "npz", "csv"]
            .map(|it| ("factor gallery:plane-20 --ordering natural -o", it)),
    );
    cases.extend([
        ("vecchia fit samples.npy --bandwidth 3 -o", "npz"),
        ("info gallery:plane-20 --plot", "png"),
    ]);
    for (arguments, extension) in cases {
        let name = format!("out.{extension}");
        shell.write(&name, "earlier");
        let script = format!("ulimit -f 2; exec \"$0\" {arguments} {name}");
        let mut command = Command::new("sh");
        let output =
            command.args(["-c", &script]).arg(crate::program()).current_dir(shell.0.path()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            errors.starts_with(&format!("error: {name}: File too large")) && errors.lines().count() == 1,
            "{errors}"
        );
        assert_eq!(
            (output.status.code(), shell.read(&name), drafts(shell).count()),
            (Some(2), b"earlier".to_vec(), 0)
        );
    }
}

pub fn a_full_gpu_leaves_the_work_to_the_cpu(shell: &Shell, device: &str) {
    let gpu: spargo::Device = device.parse().unwrap();
    let mut hoard = Vec::new();
    // With this much free a process can start on the GPU, and with the second it cannot.
    for spare in [1 << 30, 1 << 27] {
        let excess = gpu.memory().unwrap().unwrap().free.saturating_sub(spare);
        hoard.push(spargo::Vector::<f64>::zeros(excess / 8, &gpu).unwrap());
        for system in ["gallery:cube-70 --method cholesky", "gallery:reservoir-3"] {
            shell.write("x.npy", "earlier");
            shell.fails(&format!("solve {system} -o x.npy --device {device}"), 1, "out of memory");
            assert_eq!(shell.read("x.npy"), b"earlier");
            let report = shell.json(&format!("solve {system}"), 0);
            assert!(
                report["device"] == "cpu" && report["notes"].to_string().contains("out of memory"),
                "{report}"
            );
        }
    }
    drop(hoard);
    gpu.synchronize().unwrap();
}

pub fn processes_share_a_device_and_a_cold_cache(shell: &Shell, device: &str) {
    for system in ["gallery:cube-30", "gallery:reservoir-3-30x30x20"] {
        let start = |name: &str| {
            let mut command =
                shell.command(&format!("solve {system} -o {name} --repeat 20 --device {device}"));
            command.env("SPARGO_CACHE", shell.0.path().join("cache")).stdout(Stdio::null()).spawn().unwrap()
        };
        for mut child in [start("first.npy"), start("second.npy")] {
            assert!(child.wait().unwrap().success());
        }
        assert!(start("alone.npy").wait().unwrap().success());
        assert!(["first.npy", "second.npy"].iter().all(|name| shell.read(name) == shell.read("alone.npy")));
    }
}
