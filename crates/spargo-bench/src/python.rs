//! The peers that run in Python.

use std::{
    ffi::OsStr,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use spargo::{Batch, Tensor, Vector, io};

use crate::{
    cases::Case,
    dense::{self, Float},
    graph::Rows,
    ilu::{Peer, probe},
};

/// Runs a part of `peers/peers.py`, and parses the JSON that it prints.
pub fn run<T: DeserializeOwned>(python: &Path, part: &str, argument: impl AsRef<OsStr>) -> Result<T> {
    let mut command = Command::new(python);
    command.args(["-c", include_str!("../peers/peers.py"), part]).arg(argument).stderr(Stdio::inherit());
    // These would hold OpenBLAS to older kernels than it would choose.
    command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
    let output = command.output().with_context(|| format!("cannot run {}", python.display()))?;
    ensure!(output.status.success(), "the peer {part} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub fn petsc(python: &Path, case: &Case) -> Result<Peer> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).with_extension("npy");
    let [offsets, columns] =
        case.indices().map(|indices| indices.into_iter().map(f64::from).collect::<Vec<_>>().into());
    for (name, array) in [
        ("offsets", &offsets),
        ("columns", &columns),
        ("values", case.a.values()),
        ("b", &case.b),
        ("x", &probe(case).into()),
    ] {
        io::write_vector(path(name), array)?;
    }
    let times = run(python, "petsc", folder.path())?;
    Ok(Peer {
        applied: io::read_vector(path("applied"))?.into_vec()?,
        multiplied: io::read_vector(path("multiplied"))?.into_vec()?,
        ..times
    })
}

/// MKL's time and result. Its features start as far into a cache line as ours.
pub fn spmm(
    python: &Path,
    rows: &Rows,
    x: &Tensor<f32>,
    w: &Tensor<f32>,
) -> Result<(f64, Vector<'static, f32>)> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).with_extension("npy");
    for (name, indices) in [("offsets", &rows.offsets), ("columns", &rows.sources)] {
        let wide = Vec::from_iter(indices.iter().map(|&index| i64::from(index)));
        io::write_indices(path(name), &Tensor::new(&[indices.len()], wide)?)?;
    }
    io::write_indices(
        path("misalignment"),
        &Tensor::new(&[1], vec![x.values().as_ptr().addr() as i64 % 64])?,
    )?;
    io::write_tensor(path("x"), x)?;
    io::write_tensor(path("weights"), w)?;
    Ok((run(python, "spmm", folder.path())?, io::read_dense(path("y"))?.into_values()))
}

pub fn cholesky<T: Float>(python: &Path, a: &Batch<T>) -> Result<dense::Peer<T>> {
    let folder = tempfile::tempdir()?;
    io::write_batch(folder.path().join("a.npy"), a)?;
    let (ms, solves) = run(python, "cholesky", folder.path())?;
    let name = if a.count() == 1 { "OpenBLAS" } else { "NumPy" };
    Ok(dense::Peer { name, ms, solves, factors: io::read_batch(folder.path().join("l.npy"))? })
}
