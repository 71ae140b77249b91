//! The analysis for sparse Cholesky, beside PARDISO's, CHOLMOD's with METIS, and cuDSS's.

use anyhow::{Result, ensure};
use spargo::{
    Coo, Csr,
    cholesky::{Analysis, Options, Ordering},
    io,
};

use crate::{
    Setting,
    cases::Case,
    python,
    record::{Record, median, wall_ms},
};

/// The flops that the ordering of METIS 5.1 leaves, and the milliseconds of the analysis of cuDSS 0.7.1, which was given
/// an H100 and the 16 cores of its host.
const RECORDED: [(&str, f64, Option<f64>); 12] = [
    ("plane-300", 2.99e8, Some(171.0)),
    ("plane-1000", 1.34e10, Some(1839.0)),
    ("plane-2000", 1.18e11, Some(8066.0)),
    ("cube-50", 6.62e10, Some(501.0)),
    ("cube-100", 5.39e12, Some(4200.0)),
    ("shell-400", 2.64e11, Some(1099.0)),
    ("solid-50", 2.73e12, Some(1572.0)),
    ("spe10", 4.00e12, None),
    ("bcsstk16", 1.45e8, None),
    ("bcsstk17", 1.75e8, None),
    ("bcsstk18", 8.08e7, None),
    ("cvxbqp1", 4.37e8, None),
];

/// Every side gets one triangle, with no word of its blocks.
fn lower_triangle(case: &Case) -> Result<Csr<'static, f64>> {
    let mut lower = Coo::new(case.a.shape())?;
    case.a.entries()?.filter(|(i, j, _)| i >= j).try_for_each(|(i, j, value)| lower.push(i, j, value))?;
    Ok(lower.into_csr()?)
}

pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let (case, device) = (Case::load(case)?, &setting.device);
    let (a, options) = (lower_triangle(&case)?, Options::default().ordering(Ordering::Dissection));
    let first = Analysis::new(a.pattern(), &options)?;
    let recorded = RECORDED.iter().find(|recorded| recorded.0 == case.name);
    let (mut peer, mut metis) =
        (("cuDSS", recorded.and_then(|it| it.2).filter(|_| device.cuda_ordinal().is_some())), None);
    if let Some(python) = &setting.python {
        let folder = tempfile::tempdir()?;
        io::write_sparse(folder.path().join("a.npz"), &a)?;
        io::write_permutation(folder.path().join("p.npy"), first.permutation())?;
        let (ms, flops, our_entries): (f64, f64, u64) = python::run(python, "cholmod", folder.path())?;
        ensure!(
            our_entries == first.factor_nnz(),
            "CHOLMOD counts {our_entries} entries, not those of {first:?}"
        );
        (peer, metis) =
            (("PARDISO", Some(python::run(python, "pardiso", folder.path())?)), Some((ms, flops)));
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
        record("analysis", recorded.map(|it| it.1)).beside(peer.0, peer.1).print()?;
        metis.map_or(Ok(()), |(ms, flops)| record("metis", Some(flops)).beside("CHOLMOD", Some(ms)).print())
    })
}
