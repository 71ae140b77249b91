//! From blocks to weights, for several columns at once, each in a lane of the vector registers.

use super::{
    products::{Products, for_each_run},
    vectorised,
};
use crate::{
    Progress, Result,
    dense::lanes::{LANES, Lanes, finish_column, packed, pivots},
    device::threads::SharedSlice,
    vecchia::{
        columns::Columns,
        options::bound_of,
        regression::{CLAMPED, LEAST_PIVOT, LOST_SHARE, NOT_FINITE, Rule, SINGULAR},
        samples::Anomalies,
    },
};

pub(super) fn regress(
    x: &Anomalies,
    columns: &Columns,
    rule: &Rule,
    weights: &mut [f64],
    outcomes: &mut [f64],
    progress: &Progress,
) -> Result<()> {
    let (rows, diagonals) = (columns.rows(), columns.diagonals.as_slice()?);
    let (weights, outcomes) = (SharedSlice::new(weights), SharedSlice::new(outcomes).chunked::<2>());
    let bounds = [rule.bounds[0].as_slice()?, rule.bounds[1].as_slice()?];
    let own_entry = |j: usize| (diagonals[j] - rows.offsets[j]) as usize;
    for_each_run(x, columns, progress, |products, run| {
        let mut group = Group::default();
        for members in run.chunks(LANES) {
            let members = members.iter().map(|&j| j as usize).enumerate();
            group.start(members.clone().map(|(_, j)| rows.range(j).len()));
            for (lane, j) in members.clone() {
                products.advance(rows.row(j))?;
                group.load(lane, products, rows.range(j).len(), own_entry(j));
            }
            vectorised(
                #[inline(always)]
                || group.eliminate(rule),
            );
            for (lane, j) in members {
                let site = rows.columns[diagonals[j] as usize] as usize;
                // SAFETY: each column is in one run, and the columns' ranges are disjoint.
                unsafe {
                    let bounds = bounds.map(|bounds| bound_of(bounds, site));
                    outcomes.write(
                        j,
                        group.finish(lane, rule, bounds, own_entry(j), weights.part(rows.range(j))),
                    );
                }
            }
        }
        Ok(())
    })
}

fn mark(mark: usize, applies: bool) -> usize {
    if applies { mark } else { 0 }
}

/// Blocks as packed lower triangles. Each has its neighbours first and its own site last, with rows of zeros between.
#[derive(Default)]
struct Group {
    size: usize,
    entries: Vec<Lanes<f64>>,
    seats: Vec<usize>,
    marks: [usize; LANES],
    pivots: [usize; LANES],
    residuals: [f64; LANES],
}

impl Group {
    fn start(&mut self, mut sizes: impl Iterator<Item = usize> + Clone) {
        self.size = sizes.clone().max().unwrap_or(0);
        if sizes.any(|size| size < self.size) {
            self.entries.clear();
        }
        self.entries.resize(packed(self.size), Lanes([0.0; LANES]));
    }

    fn load(&mut self, lane: usize, products: &Products, size: usize, own: usize) {
        self.seats.clear();
        self.seats.extend((0..own).chain(own + 1..size).map(|entry| products.seat(entry)));
        let mut copy_row = |row: usize, seats: &[usize], from: &[f64]| {
            self.entries[packed(row)..]
                .iter_mut()
                .zip(seats)
                .for_each(|(entry, &seat)| entry.0[lane] = from[seat]);
        };
        for (row, &seat) in self.seats.iter().enumerate() {
            copy_row(row, &self.seats[..=row], products.of(seat));
        }
        let with_own = products.of(products.seat(own));
        copy_row(self.size - 1, &self.seats, with_own);
        let square = with_own[products.seat(own)];
        self.entries[packed(self.size) - 1].0[lane] = square;

        // No pivot shows a constant site or a copy of a neighbour if λ is positive.
        let is_copy = |&seat: &usize| with_own[seat] == square && products.of(seat)[seat] == square;
        let is_degenerate = square == 0.0 || self.seats.iter().any(is_copy);
        self.marks[lane] = mark(SINGULAR, is_degenerate) | mark(NOT_FINITE, !square.is_finite());
    }

    /// Factors the blocks with reciprocals on the diagonal, and then turns the last row `l` into `b = L⁻ᵀ l`.
    #[inline(always)]
    fn eliminate(&mut self, rule: &Rule) {
        let (entries, most_pivots, mut kept) = (&mut self.entries[..], rule.most_pivots(), [0; LANES]);
        for j in 0..self.size {
            let (pivots, mut reciprocals) = (pivots(entries, j), [0.0; LANES]);
            for lane in 0..LANES {
                let (pivot, whole) =
                    (pivots[lane] + rule.lambda, entries[packed(j) + j].0[lane] + rule.lambda);
                let is_sound = (pivot > LOST_SHARE * whole + LEAST_PIVOT) & (kept[lane] < most_pivots);
                kept[lane] += usize::from(is_sound);
                self.residuals[lane] = if is_sound { pivot } else { 0.0 };
                reciprocals[lane] = if is_sound { pivot.sqrt().recip() } else { 0.0 };
            }
            entries[packed(j) + j].0 = reciprocals;
            finish_column(entries, self.size, j, reciprocals);
        }
        self.pivots = kept;

        let (factor, b) = entries.split_at_mut(packed(self.size - 1));
        for i in (0..self.size - 1).rev() {
            let (row, mut solved) = (&factor[packed(i)..=packed(i) + i], b[i].0);
            for lane in 0..LANES {
                solved[lane] *= row[i].0[lane];
            }
            for (rest, entry) in b[..i].iter_mut().zip(row) {
                for lane in 0..LANES {
                    rest.0[lane] -= entry.0[lane] * solved[lane];
                }
            }
            b[i].0 = solved;
        }
    }

    /// Writes a column's weights, and returns its outcome.
    fn finish(
        &self,
        lane: usize,
        rule: &Rule,
        [lower, upper]: [f64; 2],
        own: usize,
        weights: &mut [f64],
    ) -> [f64; 2] {
        let (samples, residual, size) = (rule.samples as f64, self.residuals[lane], weights.len());
        let free = (samples / residual).sqrt();
        let diagonal = free.clamp(lower, upper);
        for (entry, b) in (0..own).chain(own + 1..size).zip(&self.entries[packed(self.size - 1)..]) {
            weights[entry] = 0.0 - diagonal * b.0[lane];
        }
        weights[own] = diagonal;
        // With λ, the rows of zeros have pivots too.
        let lost = if rule.lambda > LOST_SHARE * rule.lambda + LEAST_PIVOT { self.size } else { size }
            - self.pivots[lane];
        let marks = self.marks[lane]
            | mark(SINGULAR, lost > 0 || size > rule.rank)
            | mark(CLAMPED, diagonal != free)
            | mark(NOT_FINITE, !weights.iter().all(|weight| weight.is_finite()));
        [diagonal * residual * diagonal / 2.0 - samples * diagonal.ln(), marks as f64]
    }
}
