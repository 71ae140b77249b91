//! A Vecchia factor on a square grid.

use crate::{Bsr, Result, Scalar, matrix};

/// A step is at most this long along each axis.
const REACH: i64 = 8;

/// The side and the neighbours, of `vecchia-K-M`.
pub(super) fn parse(name: &str) -> Option<(usize, usize)> {
    let (side, neighbors) = name.strip_prefix("vecchia-")?.split_once('-')?;
    let (side, neighbors) = (side.parse::<u32>().ok()? as usize, neighbors.parse().ok()?);
    (side > 0 && neighbors <= steps().len()).then_some((side, neighbors))
}

/// The steps to later sites, shortest first.
fn steps() -> Vec<(i64, i64)> {
    let all = (0..=REACH).flat_map(|dy| (-REACH..=REACH).map(move |dx| (dx, dy)));
    let mut steps = Vec::from_iter(all.filter(|&(dx, dy)| dy > 0 || dx > 0));
    steps.sort_by_key(|(dx, dy)| dx * dx + dy * dy);
    steps
}

pub(super) fn factor<T: Scalar>(side: usize, neighbors: usize) -> Result<Bsr<'static, T>> {
    let n = side.saturating_mul(side);
    matrix::check_dimensions(n, n)?;
    matrix::check_entry_count(n * (neighbors + 1))?;
    let shifts = steps()
        .into_iter()
        .take(neighbors)
        .filter_map(|(dx, dy)| usize::try_from(dx + side as i64 * dy).ok());
    let mut shifts = Vec::from_iter(shifts.chain([0]));
    shifts.sort_unstable();
    shifts.dedup();
    let length = |row: usize| shifts.partition_point(|&shift| shift <= row);
    matrix::build((n, n), 1, length, |row, columns, values| {
        for (k, shift) in shifts[..columns.len()].iter().rev().enumerate() {
            columns[k] = (row - shift) as u32;
            values[k] = T::narrow(if *shift == 0 { 1.0 } else { -0.9 / neighbors as f64 }.into());
        }
    })
}
