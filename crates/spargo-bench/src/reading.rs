//! Reading Matrix Market into CSR.

use anyhow::{Result, ensure};
use serde::Deserialize;
use spargo::{Device, io};

use crate::{
    Setting,
    cases::short_name,
    python,
    record::{Record, check_agreement, median, wall_ms},
};

#[derive(Deserialize)]
struct Scipy {
    ms: f64,
    nnz: usize,
    /// `Σ |a[i,j]| (i + 2j)`.
    checksum: f64,
}

pub fn compare(path: &str, setting: &Setting) -> Result<()> {
    let scipy: Option<Scipy> =
        setting.python.as_ref().map(|python| python::run(python, "mmread", path)).transpose()?;
    if let Some(scipy) = &scipy {
        let a = io::read_sparse::<f64>(path)?;
        ensure!(a.nnz() == scipy.nnz, "spargo read {} entries, and SciPy {}", a.nnz(), scipy.nnz);
        let checksum = a.entries()?.map(|(i, j, value)| value.abs() * (i + 2 * j) as f64).sum();
        check_agreement("the checksum", &[checksum], &[scipy.checksum], 1e-10)?;
    }
    setting.for_each_thread_count(|| {
        let ms = median(|| wall_ms(&Device::cpu(), || Ok(io::read_sparse::<f64>(path).map(drop)?)))?;
        Record::new(short_name(path), "read", ms, &Device::cpu())
            .beside("SciPy", scipy.as_ref().map(|scipy| scipy.ms))
            .print()
    })
}
