//! Classical coarsening on the CPU, in the steps that mod.rs describes.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use rayon::prelude::*;

use super::{Coarsened, DOMINANT_PERCENT, LEAST_WEIGHT_PERCENT, MOST_WEIGHTS};
use crate::{
    Bsr, Pattern, Result, Scalar,
    device::{host, threads::SharedSlice},
    matrix::{
        Rows, collect_all_rows,
        indices::{NONE, gather, indices_where},
    },
    random::{rank, scramble},
    scalar::convert,
};

/// The unknowns that a thread takes at a time.
const PIECE: usize = 1 << 10;

/// Some of each row's couplings.
struct Couplings {
    rows: Rows,
    values: Vec<f64>,
}

impl Couplings {
    fn of_row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = self.rows.range(i);
        self.rows.columns[range.clone()]
            .iter()
            .zip(&self.values[range])
            .map(|(&j, &value)| (j as usize, value))
    }
}

pub(super) fn prolongation<T: Scalar>(a: &Bsr<T>, strength: f64) -> Result<Coarsened<T>> {
    let (strong, diagonals) = strong_couplings(a, strength)?;
    let is_coarse = split(&strong.rows, a.pattern())?;
    let earlier_coarse = Rows::offsets(is_coarse.len(), |i| is_coarse[i].into())?;
    let owned = a.pattern().halo().map_or(is_coarse.len(), |halo| halo.columns.owned());
    let (rows, weights) = interpolate(&strong, &diagonals, &is_coarse, &earlier_coarse, owned)?;
    let p = Bsr::new(Pattern::on_host(rows, 1), host::tabulate(weights.len(), |k| convert(weights[k]))?)?;
    Ok((p, earlier_coarse.into()))
}

/// The strong couplings `c`, and the diagonals `d`.
fn strong_couplings<T: Scalar>(a: &Bsr<T>, strength: f64) -> Result<(Couplings, Vec<f64>)> {
    let (rows, values) = (a.pattern().rows(), a.values().as_slice()?);
    let mut diagonals = host::zeros(rows.len())?;
    let lumped = SharedSlice::new(&mut diagonals);
    let append = |_: &mut (), i: usize, columns: &mut Vec<u32>, strong: &mut Vec<f64>| {
        let entries =
            || rows.row(i).iter().zip(&values[rows.range(i)]).map(|(&j, value)| (j, value.widen().re));
        let diagonal = rows.find(i, i).map_or(0.0, |position| values[position].widen().re);
        let sign = diagonal.signum();
        let (sum, largest) = entries().fold((0.0, 0.0), |(sum, largest), (_, value)| {
            (sum + sign * value, if -sign * value > largest { -sign * value } else { largest })
        });
        let is_isolated = 100.0 * sum > DOMINANT_PERCENT as f64 * diagonal.abs();
        let least = if is_isolated { f64::INFINITY } else { (strength * largest).max(f64::MIN_POSITIVE) };

        // Whether a coupling is strong is unpredictable, so each is written, and only the strong ones are kept.
        let (mut end, room) = (columns.len(), rows.range(i).len());
        host::reserve(columns, room).and(host::reserve(strong, room))?;
        columns.resize(end + room, 0);
        strong.resize(end + room, 0.0);
        let first = end;
        for (j, value) in entries() {
            (columns[end], strong[end]) = (j, -sign * value);
            end += usize::from(-sign * value >= least);
        }
        columns.truncate(end);
        strong.truncate(end);
        // SAFETY: each row is appended once.
        unsafe { lumped.write(i, sum + strong[first..].iter().sum::<f64>()) };
        Ok(())
    };
    let (rows, values) = collect_all_rows((rows.len(), rows.len()), || Ok(()), append)?;
    Ok((Couplings { rows, values }, diagonals))
}

/// Whether each unknown is coarse. `pattern` is that of the matrix, for its halo.
fn split(strong: &Rows, pattern: &Pattern) -> Result<Vec<bool>> {
    const UNDECIDED: u8 = 0;
    /// Undecided, but outranked in this round.
    const OUTRANKED: u8 = 1;
    const FINE: u8 = 2;
    const COARSE: u8 = 3;

    let mut dependents = host::zeros::<u32>(strong.len())?;
    strong.columns.iter().for_each(|&j| dependents[j as usize] += 1);
    if let Some(halo) = pattern.halo() {
        halo.update(&mut (&mut dependents[..]).into())?;
    }
    let hash = |i: usize| scramble(pattern.global_index(i) as u32);
    let priorities = host::tabulate(strong.len(), |i| u64::from(dependents[i]) << 32 | u64::from(hash(i)))?;
    let may_be_coarse = |i: usize| dependents[i] > 0 && !strong.row(i).is_empty();
    let states =
        host::tabulate(strong.len(), |i| AtomicU8::new(if may_be_coarse(i) { UNDECIDED } else { FINE }))?;
    let state = |i: u32| states[i as usize].load(Relaxed);
    let set = |i: u32, state: u8| states[i as usize].store(state, Relaxed);
    let update_ghosts = || -> Result<()> {
        let Some(halo) = pattern.halo() else { return Ok(()) };
        let of_ghosts = halo.fetch(|i| state(i as u32))?;
        (halo.columns.owned() as u32..).zip(of_ghosts).for_each(|(ghost, of_owner)| set(ghost, of_owner));
        Ok(())
    };
    update_ghosts()?;

    // Within each pass, no write changes what another thread concludes from a state.
    let mut undecided = indices_where(strong.len(), |i| state(i as u32) == UNDECIDED)?;
    while pattern.ranks().any(!undecided.is_empty())? {
        let each = || undecided.par_iter().with_min_len(PIECE).copied();
        each().for_each(|i| {
            for &j in strong.row(i as usize).iter().filter(|&&j| state(j) <= OUTRANKED) {
                // Hashes repeat only past 2³¹ unknowns. Neither loses then.
                let (own, other) = (priorities[i as usize], priorities[j as usize]);
                if own != other {
                    set(if own < other { i } else { j }, OUTRANKED);
                }
            }
        });
        each().for_each(|i| set(i, if state(i) == UNDECIDED { COARSE } else { UNDECIDED }));
        update_ghosts()?;
        each().for_each(|i| {
            if state(i) == UNDECIDED && strong.row(i as usize).iter().any(|&j| state(j) == COARSE) {
                set(i, FINE);
            }
        });
        undecided =
            gather(&undecided, &indices_where(undecided.len(), |k| state(undecided[k]) == UNDECIDED)?)?;
    }
    host::tabulate(strong.len(), |i| state(i as u32) == COARSE)
}

/// The numerators of one row of `P`, by coarse unknown. They are all positive, so a zero marks one that is not yet listed.
struct Numerators {
    sums: Vec<f64>,
    listed: Vec<u32>,
    count: usize,
}

impl Numerators {
    #[inline(always)]
    fn add(&mut self, j: usize, term: f64) {
        self.listed[self.count] = j as u32;
        self.count += usize::from(self.sums[j] == 0.0);
        self.sums[j] += term.max(f64::MIN_POSITIVE);
    }

    /// Appends the truncated row, and starts anew.
    fn finish(&mut self, denominator: f64, columns: &mut Vec<u32>, weights: &mut Vec<f64>) {
        let (listed, sums) = (&self.listed[..std::mem::take(&mut self.count)], &mut self.sums);
        let (total, largest) = listed.iter().fold((0.0, 0.0), |(total, largest), &j| {
            (total + sums[j as usize], sums[j as usize].max(largest))
        });

        let mut best = [(0, NONE, 0.0); MOST_WEIGHTS];
        for &j in listed {
            let sum = std::mem::take(&mut sums[j as usize]);
            let mut candidate = (rank(sum / total, j), j, sum);
            if 100.0 * sum >= LEAST_WEIGHT_PERCENT as f64 * largest && candidate.0 > best[MOST_WEIGHTS - 1].0
            {
                for kept in &mut best {
                    if candidate.0 > kept.0 {
                        std::mem::swap(&mut candidate, kept);
                    }
                }
            }
        }
        best.sort_unstable_by_key(|&(_, j, _)| j);

        // A row whose sum is negative would otherwise get huge weights, or negative ones.
        let factor = total / denominator.max(total / 2.0) / best.iter().map(|&(_, _, sum)| sum).sum::<f64>();
        for &(_, j, sum) in best.iter().take_while(|&&(_, j, _)| j != NONE) {
            columns.push(j);
            weights.push(factor * sum);
        }
    }
}

/// The pattern and the weights of the first `owned` rows of `P`. Each coarse unknown has its number in `numbers`, which ends with their count.
fn interpolate(
    strong: &Couplings,
    diagonals: &[f64],
    is_coarse: &[bool],
    numbers: &[u32],
    owned: usize,
) -> Result<(Rows, Vec<f64>)> {
    let n = strong.rows.len();
    let (width, is_coarse) = (numbers[n] as usize, |i: usize| is_coarse[i]);

    // Each fine unknown's couplings to coarse ones, by their coarse numbers.
    let (rows, values) = collect_all_rows(
        (n, width),
        || Ok(()),
        |_, k, columns, values| {
            for (j, coupling) in strong.of_row(k).filter(|&(j, _)| is_coarse(j) && !is_coarse(k)) {
                host::push(columns, numbers[j]).and(host::push(values, coupling))?;
            }
            Ok(())
        },
    )?;
    let direct = Couplings { rows, values };
    let direct_sums = host::tabulate(n, |k| direct.of_row(k).map(|(_, coupling)| coupling).sum::<f64>())?;

    let workspace =
        || Ok(Numerators { sums: host::zeros(width)?, listed: host::zeros(width + 1)?, count: 0 });
    collect_all_rows((owned, width), workspace, |numerators, i, columns, weights| {
        host::reserve(columns, MOST_WEIGHTS).and(host::reserve(weights, MOST_WEIGHTS))?;
        if is_coarse(i) {
            columns.push(numbers[i]);
            weights.push(1.0);
            return Ok(());
        }
        let mut denominator = diagonals[i];
        for (k, coupling) in strong.of_row(i) {
            if is_coarse(k) {
                numerators.add(numbers[k] as usize, coupling);
            } else if !strong.rows.row(k).is_empty() {
                let back = strong.rows.find(k, i).map_or(0.0, |position| strong.values[position]);
                // A neighbour with no coarse neighbour is taken to equal this unknown.
                let share = if direct_sums[k] > 0.0 { coupling / (direct_sums[k] + back) } else { 0.0 };
                denominator -= if direct_sums[k] > 0.0 { share * back } else { coupling };
                direct.of_row(k).for_each(|(j, onward)| numerators.add(j, share * onward));
            }
        }
        numerators.finish(denominator, columns, weights);
        Ok(())
    })
}
