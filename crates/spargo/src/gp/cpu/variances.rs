//! `‖U⁻ᵀ eᵢ‖²`, by back substitution over the ancestors of `i`.

use super::{
    batch::{Pack, ZERO},
    reader,
};
use crate::{
    Result,
    dense::lanes::LANES,
    device::{host, threads::map_ranges},
    gp::engine::{GROUP, Lists, Triangle},
    simd::vectorised,
};

/// Half a group is solved for at a time, so that its unknowns stay in the core's cache.
const WIDTH: usize = GROUP / 2;
const PACKS: usize = WIDTH / LANES;

struct Substitution<'a> {
    offsets: &'a [u32],
    columns: &'a [u32],
    entries: &'a [f64],
    /// Each ancestor's slot, and in that its unknown for each member. Those are zero between solves.
    slots: Vec<u32>,
    unknowns: Vec<[Pack; PACKS]>,
}

pub(super) fn variances(
    triangle: &Triangle,
    entries: &[f64],
    members: &[u32],
    ancestors: &Lists,
) -> Result<Vec<f64>> {
    let (offsets, columns) = (triangle.offsets.as_slice()?, triangle.columns.as_slice()?);
    let (range, sites) = (reader(ancestors)?, ancestors.sites.as_slice()?);
    let workspace = || {
        let (slots, unknowns) = (host::zeros(offsets.len())?, host::zeros(ancestors.longest)?);
        Ok(Substitution { offsets, columns, entries, slots, unknowns })
    };
    // Each range takes the halves that start in it.
    let of_ranges = map_ranges(members.len(), workspace, |substitution, own| {
        let mut squares = Vec::new();
        for first in (own.start.next_multiple_of(WIDTH)..own.end).step_by(WIDTH) {
            let half = &members[first..members.len().min(first + WIDTH)];
            let mut packs = vectorised(
                #[inline(always)]
                || substitution.solve(half, &sites[range(first / GROUP)]),
            );
            squares.extend_from_slice(&Pack::flattened(&mut packs)[..half.len()]);
        }
        Ok(squares)
    })?;
    Ok(of_ranges.concat())
}

impl Substitution<'_> {
    #[inline(always)]
    fn solve(&mut self, members: &[u32], ancestors: &[u32]) -> [Pack; PACKS] {
        let (slots, unknowns, mut squares) = (&mut self.slots[..], &mut self.unknowns[..], [ZERO; PACKS]);
        ancestors.iter().zip(0..).for_each(|(&row, slot)| slots[row as usize] = slot);
        for (k, &member) in members.iter().enumerate() {
            Pack::flattened(&mut unknowns[slots[member as usize] as usize])[k] = 1.0;
        }
        for (slot, &row) in ancestors.iter().enumerate().rev() {
            let mut solved = std::mem::replace(&mut unknowns[slot], [ZERO; PACKS]);
            // The other half's ancestors are skipped.
            if solved.iter().all(|pack| pack.0 == ZERO.0) {
                continue;
            }
            let (start, diagonal) =
                (self.offsets[row as usize] as usize, self.offsets[row as usize + 1] as usize - 1);
            let reciprocal = Pack::all(self.entries[diagonal].recip());
            for k in 0..PACKS {
                solved[k] = solved[k] * reciprocal;
                squares[k] = squares[k] + solved[k] * solved[k];
            }
            for (&column, &entry) in self.columns[start..diagonal].iter().zip(&self.entries[start..diagonal])
            {
                let rest = &mut unknowns[slots[column as usize] as usize];
                for k in 0..PACKS {
                    rest[k] = rest[k] - Pack::all(entry) * solved[k];
                }
            }
        }
        squares
    }
}
