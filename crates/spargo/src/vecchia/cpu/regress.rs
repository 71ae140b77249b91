//! From blocks to weights, for several columns at once, each in a lane of the vector registers.

use super::{
    products::{Products, for_each_run},
    vectorised,
};
use crate::{
    Progress, Result, Vector,
    dense::lanes::{LANES, Lanes, finish_column, packed, pivots},
    device::threads::SharedSlice,
    vecchia::{
        columns::Columns,
        options::bound_of,
        regression::{
            CLAMPED, COPY, COPY_SHARE, LEAST_PIVOT, LOST_SHARE, NOT_FINITE, Rule, SINGULAR,
            effective_samples, least_spread,
        },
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
    let (means, squares) = (x.means.as_slice()?, rule.squares.map(Vector::as_slice).transpose()?);
    let ridge = |site: u32| squares.map_or(rule.lambda, |squares| rule.lambda * squares[site as usize]);
    let site_of = |j: usize| rows.columns[diagonals[j] as usize] as usize;
    let own_entry = |j: usize| (diagonals[j] - rows.offsets[j]) as usize;
    for_each_run(x, columns, progress, |products, run| {
        let mut group = Group::default();
        for members in run.chunks(LANES) {
            let members = members.iter().map(|&j| j as usize).enumerate();
            group.start(members.clone().map(|(_, j)| rows.range(j).len()));
            for (lane, j) in members.clone() {
                products.advance(rows.row(j), site_of(j))?;
                group.load(lane, products, rows.range(j).len(), own_entry(j));
                let observed = products.samples().max(1) as f64;
                group.samples[lane] = effective_samples(observed, x.training() as f64, rows.range(j).len());
                group.add_ridges(lane, rows.row(j), own_entry(j), ridge);
                group.marks[lane] |=
                    mark(SINGULAR, rows.range(j).len() + usize::from(x.center) > products.samples());
            }
            vectorised(
                #[inline(always)]
                || group.eliminate(),
            );
            for (lane, j) in members {
                let (bounds, mean) = (bounds.map(|bounds| bound_of(bounds, site_of(j))), means[site_of(j)]);
                // SAFETY: each column is in one run, and the columns' ranges are disjoint.
                unsafe {
                    outcomes.write(
                        j,
                        group.finish(lane, mean, bounds, own_entry(j), weights.part(rows.range(j))),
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

/// Blocks as packed lower triangles. Each has its neighbours first and its own site last, with rows of the identity between.
#[derive(Default)]
struct Group {
    size: usize,
    entries: Vec<Lanes<f64>>,
    seats: Vec<usize>,
    marks: [usize; LANES],
    /// Each block's effective number of samples, and its own site's sum of squares.
    samples: [f64; LANES],
    squares: [f64; LANES],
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

        self.squares[lane] = square;

        // With a ridge, no pivot shows a constant site or a copy of a neighbour.
        let reciprocal = square.recip();
        let is_copy = self.seats.iter().any(|&seat| {
            let other = products.of(seat)[seat];
            other > 0.0 && with_own[seat] * reciprocal * with_own[seat] >= COPY_SHARE * other
        });
        self.marks[lane] = mark(SINGULAR | COPY, is_copy)
            | mark(SINGULAR, square == 0.0)
            | mark(NOT_FINITE, !square.is_finite());
    }

    /// A neighbour that is constant has a row of zeros. A pivot of 1 gives it the weight 0, and blames no other site.
    fn add_ridges(&mut self, lane: usize, sites: &[u32], own: usize, ridge: impl Fn(u32) -> f64) {
        for row in 0..self.size - 1 {
            let entry = &mut self.entries[packed(row) + row].0[lane];
            *entry = if *entry == 0.0 { 1.0 } else { *entry + ridge(sites[row + usize::from(row >= own)]) };
        }
        self.entries[packed(self.size) - 1].0[lane] += ridge(sites[own]);
    }

    /// Factors the blocks with reciprocals on the diagonal, and then turns the last row `l` into `b = L⁻ᵀ l`.
    #[inline(always)]
    fn eliminate(&mut self) {
        let (entries, mut kept) = (&mut self.entries[..], [0; LANES]);
        for j in 0..self.size {
            let (pivots, mut reciprocals) = (pivots(entries, j), [0.0; LANES]);
            for lane in 0..LANES {
                let (pivot, whole) = (pivots[lane], entries[packed(j) + j].0[lane]);
                let is_sound = pivot > LOST_SHARE * whole + LEAST_PIVOT;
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
        mean: f64,
        [lower, upper]: [f64; 2],
        own: usize,
        weights: &mut [f64],
    ) -> [f64; 2] {
        let (samples, residual, size) = (self.samples[lane], self.residuals[lane], weights.len());
        let free = (samples / residual).sqrt();
        let mut diagonal = free.clamp(lower, upper);
        if diagonal.is_infinite() {
            diagonal = least_spread(self.squares[lane] / samples, mean).recip().max(lower);
        }
        for (entry, b) in (0..own).chain(own + 1..size).zip(&self.entries[packed(self.size - 1)..]) {
            weights[entry] = 0.0 - diagonal * b.0[lane];
        }
        weights[own] = diagonal;
        let marks = self.marks[lane]
            | mark(SINGULAR, self.pivots[lane] < self.size)
            | mark(CLAMPED, diagonal != free)
            | mark(NOT_FINITE, !weights.iter().all(|weight| weight.is_finite()));
        [diagonal * residual * diagonal / 2.0 - samples * diagonal.ln(), marks as f64]
    }
}
