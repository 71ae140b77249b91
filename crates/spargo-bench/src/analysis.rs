//! The analysis for sparse Cholesky, beside PARDISO's, CHOLMOD's with METIS, and cuDSS's.

use anyhow::{Result, ensure};
use spargo::{
    cholesky::{Analysis, Options, Ordering},
    io,
};

use crate::{
    Setting,
    cases::Case,
    python,
    record::{Record, median, wall_ms},
    recorded,
};

pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let (case, device) = (Case::load(case)?, &setting.device);
    let (a, options) = (case.lower_triangle()?, Options::default().ordering(Ordering::Dissection));
    let first = Analysis::new(a.pattern(), &options)?;
    let (mut peer, mut metis) =
        (("cuDSS", recorded::cudss(&case.name, device).map(|[analyze, ..]| analyze)), None);
    if let Some(python) = &setting.python {
        let folder = tempfile::tempdir()?;
        io::write_sparse(folder.path().join("a.npz"), &a)?;
        io::write_permutation(folder.path().join("p.npy"), first.permutation())?;
        let (ms, flops, our_entries): (f64, f64, u64) =
            python::run(python, "cholmod_analysis", folder.path())?;
        ensure!(
            our_entries == first.factor_nnz(),
            "CHOLMOD counts {our_entries} entries, not those of {first:?}"
        );
        (peer, metis) =
            (("PARDISO", Some(python::run(python, "pardiso_analysis", folder.path())?)), Some((ms, flops)));
    }

    let pattern = a.pattern().to(device)?;
    setting.for_each_thread_count(|| {
        let ms = median(|| {
            let mut analysis = None;
            let ms = wall_ms(device, || Ok(_ = analysis.insert(Analysis::new(&pattern, &options)?)))?;
            ensure!(
                analysis.is_some_and(|it| it.permutation() == first.permutation()),
                "the permutation changed"
            );
            Ok(ms)
        })?;
        let record = |phase, peer_flops| Record {
            flops: Some(first.factor_flops()),
            peer_flops,
            ..Record::new(&case.name, phase, ms, device)
        };
        record("analysis", recorded::metis_flops(&case.name)).beside(peer.0, peer.1).print()?;
        metis.map_or(Ok(()), |(ms, flops)| record("metis", Some(flops)).beside("CHOLMOD", Some(ms)).print())
    })
}
