//! The variances of new sites.
//!
//! Their anomalies solve `U x = shifts + noise`, so that of site `i` has the variance `‖U⁻ᵀ eᵢ‖²`. That vector is nonzero only on the site's
//! *ancestors*: itself, its new neighbours, theirs, and so on. In the maximin order of a few dimensions, their number grows like `log n`.

use super::engine::{GROUP, Lists, Triangle, engine};
use crate::{
    Csr, Progress, Result,
    device::{host, threads::map_ranges},
    matrix::Rows,
};

/// A batch has at most so many groups, and fewer if their lists could otherwise hold more than so many ancestors.
const MOST_ANCESTORS: usize = 1 << 30;
const MOST_GROUPS: usize = 2048;

/// The variance of each of these rows of `U`. Consecutive ones should be near each other.
pub(super) fn variances(u: &Csr<f64>, members: &[u32], progress: &Progress) -> Result<Vec<f64>> {
    let (rows, [offsets, columns]) = (u.pattern().rows(), u.pattern().arrays());
    let (triangle, tally) = (Triangle { offsets, columns }, progress.tally("deviations", members.len()));
    let mut variances = host::room(members.len())?;
    for batch in members.chunks(GROUP * (MOST_ANCESTORS / rows.len()).clamp(1, MOST_GROUPS)) {
        // Each range takes the groups that start in it.
        let of_ranges = map_ranges(
            batch.len(),
            || host::zeros(rows.len()),
            |is_listed, range| {
                let firsts = (range.start.next_multiple_of(GROUP)..range.end).step_by(GROUP);
                let groups = firsts.map(|first| &batch[first..batch.len().min(first + GROUP)]);
                groups.map(|group| ancestors(rows, group, is_listed)).collect::<Result<Vec<_>>>()
            },
        )?;
        let lists = Vec::from_iter(of_ranges.into_iter().flatten());
        let lists = Rows::build(
            lists.len(),
            rows.len(),
            |k| lists[k].len(),
            |k, row| row.copy_from_slice(&lists[k]),
        )?;
        variances.extend(engine(u.device()).variances(
            &triangle,
            u.values(),
            batch,
            &Lists::new(lists, u.device())?,
        )?);
        tally.add(batch.len())?;
    }
    Ok(variances)
}

/// Those of a group, in ascending order. No mark is set before or after.
fn ancestors(rows: &Rows, group: &[u32], is_listed: &mut [bool]) -> Result<Vec<u32>> {
    let mut listed = group.to_vec();
    listed.iter().for_each(|&site| is_listed[site as usize] = true);
    let mut next = 0;
    while let Some(&site) = listed.get(next) {
        for &neighbor in rows.row(site as usize) {
            if !is_listed[neighbor as usize] {
                is_listed[neighbor as usize] = true;
                host::push(&mut listed, neighbor)?;
            }
        }
        next += 1;
    }
    listed.iter().for_each(|&site| is_listed[site as usize] = false);
    listed.sort_unstable();
    Ok(listed)
}
