//! Drawing samples. In the sites' order `Tᵀ` is lower triangular, so its ILU(0) is exact, and solves with it on either device.

use super::{Model, engine::engine};
use crate::{
    Dense, Error, Layout, Progress, Result, Vector, ilu,
    matrix::{self, indices::invert_permutation},
};

pub(super) fn draw(
    model: &Model,
    count: usize,
    seed: u64,
    progress: &Progress,
) -> Result<Dense<'static, f64>> {
    let (device, order, sites) = (model.device(), model.analysis.permutation(), model.analysis.num_sites());
    let mut draws = Vector::for_overwrite(count.saturating_mul(sites), device)?;

    let (columns, weights, ranks) =
        (model.analysis.columns.rows(), model.weights.to_vec()?, invert_permutation(order)?);
    let positions = |rank: usize| columns.range(order[rank] as usize);
    let triangle = matrix::build(
        (sites, sites),
        1,
        |rank| positions(rank).len(),
        |rank, earlier, values| {
            let mut entries =
                Vec::from_iter(positions(rank).map(|k| (ranks[columns.columns[k] as usize], weights[k])));
            entries.sort_unstable_by_key(|entry| entry.0);
            entries.into_iter().enumerate().for_each(|(k, entry)| (earlier[k], values[k]) = entry);
        },
    )?;
    let mut solver =
        ilu::Analysis::new(&triangle.pattern().to(device)?, &ilu::Options::default())?.factor(&triangle)?;

    let (engine, ranks) = (engine(device), Vector::from(ranks).to(device)?);
    let (mut noise, mut anomalies) =
        (Vector::for_overwrite(sites, device)?, Vector::for_overwrite(sites, device)?);
    let has_nan_means = !model.unobserved().is_empty();
    let check = |values: &Vector<f64>| match engine.add_up(values, 1)?[0].is_finite() {
        true => Ok(()),
        false => Err(unstable("samples")),
    };
    for first in (0..draws.len()).step_by(sites) {
        progress.report(
            "sampling",
            first as f64 / draws.len() as f64,
            format_args!("{} samples", first / sites),
        )?;
        engine.draw_noise(seed, first as u64, &mut noise)?;
        solver.apply_into(&noise, &mut anomalies)?;
        // The draws' sum shows an overflow, unless it is NaN already for the sites that are left out.
        if has_nan_means {
            check(&anomalies)?;
        }
        engine.place(&anomalies, &ranks, &model.means, &mut draws.slice_mut(first..first + sites)?)?;
    }
    if !has_nan_means {
        check(&draws)?;
    }
    Dense::new((count, sites), Layout::RowMajor, draws)
}

/// The error for a solve with `Tᵀ` that overflows.
pub(super) fn unstable(what: &str) -> Error {
    Error::Invalid(format!(
        "the model's {what} overflow, since its regressions are unstable; fit it with fewer neighbours or a larger lambda"
    ))
}
