//! A matching of rows to columns whose entries have about the largest product, and the scaling that goes with it (Duff and Koster, 2001).
//!
//! Each entry costs `−log₂|a|`. A matching has the least cost if there are *duals* with `u[i] + v[j] ≤ cost(i, j)` that make its own
//! entries *tight*, which means equal. Scaling by `2^u` and `2^v` then leaves those entries at 1, and no other larger.
//!
//! Costs are rounded to whole powers of two. That makes many entries tight at once, so a greedy start matches nearly all rows.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use crate::{
    Progress, Result,
    device::host,
    matrix::{Rows, indices::NONE},
};

/// Costs count in halves, so that one can be split evenly between a row and its column.
const HALVES: i32 = 2;

/// The cost of a zero, which cannot be matched.
const ABSENT: i16 = i16::MAX;

const UNREACHED: i64 = i64::MAX;

/// The searches between two reports of progress.
const SEARCHES: usize = 256;

pub(crate) struct Matching<'a> {
    rows: &'a Rows,
    costs: Vec<i16>,
    /// The column of each row, and the row of each column. A structurally singular matrix leaves some with [`NONE`].
    pub column_of: Vec<u32>,
    pub row_of: Vec<u32>,
    row_duals: Vec<i64>,
    column_duals: Vec<i64>,
}

impl<'a> Matching<'a> {
    /// For a symmetric matrix whose entries have these finite moduli.
    pub fn symmetric(rows: &'a Rows, moduli: &[f64], progress: &Progress) -> Result<Self> {
        let mut matching = Self::empty(rows, moduli)?;
        matching.start_equal_duals()?;
        matching.match_mirrored_entries(moduli);
        matching.completed(progress)
    }

    /// For any square matrix whose entries have these finite moduli.
    pub fn new(rows: &'a Rows, moduli: &[f64], progress: &Progress) -> Result<Self> {
        let mut matching = Self::empty(rows, moduli)?;
        matching.start_duals()?;
        matching.match_tight_entries();
        matching.completed(progress)
    }

    fn empty(rows: &'a Rows, moduli: &[f64]) -> Result<Self> {
        let n = rows.len();
        let cost = |modulus: f64| (HALVES * (1023 - (modulus.to_bits() >> 52) as i32)) as i16;
        Ok(Self {
            rows,
            costs: host::tabulate(moduli.len(), |k| if moduli[k] > 0.0 { cost(moduli[k]) } else { ABSENT })?,
            column_of: host::tabulate(n, |_| NONE)?,
            row_of: host::tabulate(n, |_| NONE)?,
            row_duals: Vec::new(),
            column_duals: Vec::new(),
        })
    }

    /// Matches the rows that a greedy start has left, as far as they can be.
    fn completed(mut self, progress: &Progress) -> Result<Self> {
        let mut search = Search::new(self.rows.len())?;
        let free = Vec::from_iter((0..self.rows.len()).filter(|&i| self.column_of[i] == NONE));
        for (k, &row) in free.iter().enumerate() {
            if k % SEARCHES == SEARCHES - 1 {
                progress.report(
                    "matching",
                    k as f64 / free.len() as f64,
                    format_args!("{k} of {} rows", free.len()),
                )?;
            }
            search.augment(&mut self, row);
        }
        Ok(self)
    }

    /// The binary logarithm of the factor for a column.
    pub fn column_log_scale(&self, j: usize) -> f64 {
        self.column_duals[j] as f64 / f64::from(HALVES)
    }

    /// The binary logarithm of the factor for a row and its column that scales the matrix symmetrically (Duff and Pralet, 2005).
    pub fn log_scale(&self, i: usize) -> f64 {
        (self.row_duals[i] + self.column_duals[i]) as f64 / f64::from(2 * HALVES)
    }

    /// The columns of a row's nonzero entries, with their positions and costs.
    #[inline]
    fn entries(&self, i: usize) -> impl Iterator<Item = (usize, usize, i64)> {
        let nonzero = self.rows.range(i).filter(|&k| self.costs[k] != ABSENT);
        nonzero.map(|k| (self.rows.columns[k] as usize, k, self.costs[k].into()))
    }

    fn least_cost(&self, i: usize) -> i64 {
        self.entries(i).map(|(_, _, cost)| cost).min().unwrap_or(0)
    }

    fn has_tight_diagonal(&self, i: usize) -> bool {
        let tight = self.row_duals[i] + self.column_duals[i];
        self.rows.find(i, i).is_some_and(|k| self.costs[k] != ABSENT && i64::from(self.costs[k]) == tight)
    }

    /// A row's dual is its least cost, and a column's the least of what that leaves.
    fn start_duals(&mut self) -> Result<()> {
        let n = self.rows.len();
        let (of_rows, mut of_columns) =
            (host::tabulate(n, |i| self.least_cost(i))?, host::tabulate(n, |_| UNREACHED)?);
        for i in 0..n {
            self.entries(i).for_each(|(j, _, cost)| of_columns[j] = of_columns[j].min(cost - of_rows[i]));
        }
        of_columns.iter_mut().filter(|dual| **dual == UNREACHED).for_each(|dual| *dual = 0);
        (self.row_duals, self.column_duals) = (of_rows, of_columns);
        Ok(())
    }

    /// Each row takes its diagonal entry if that is tight, and otherwise its first free tight entry.
    fn match_tight_entries(&mut self) {
        for i in 0..self.rows.len() {
            if self.has_tight_diagonal(i) {
                self.pair(i, i);
            }
        }
        for i in 0..self.rows.len() {
            if self.column_of[i] != NONE {
                continue;
            }
            let is_tight = |j: usize, cost| cost == self.row_duals[i] + self.column_duals[j];
            let free = self.entries(i).find(|&(j, _, cost)| self.row_of[j] == NONE && is_tight(j, cost));
            if let Some((j, ..)) = free {
                self.pair(i, j);
            }
        }
    }

    /// Equal duals for rows and columns. Each starts as half its row's least cost, and is then raised until some entry is tight.
    fn start_equal_duals(&mut self) -> Result<()> {
        let mut duals = host::tabulate(self.rows.len(), |i| self.least_cost(i) / 2)?;
        for i in 0..duals.len() {
            let limits = self.entries(i).map(|(j, _, cost)| if j == i { cost / 2 } else { cost - duals[j] });
            duals[i] = limits.min().unwrap_or(0);
        }
        self.column_duals = host::tabulate(duals.len(), |j| duals[j])?;
        self.row_duals = duals;
        Ok(())
    }

    /// Each row that cannot keep its diagonal takes its largest free tight entry, and the mirror image of that. The others take their diagonal.
    fn match_mirrored_entries(&mut self, moduli: &[f64]) {
        let n = self.rows.len();
        for i in 0..n {
            if self.column_of[i] != NONE || self.has_tight_diagonal(i) {
                continue;
            }
            let is_tight = |j: usize, cost| cost == self.row_duals[i] + self.column_duals[j];
            let free = self.entries(i).filter(|&(j, _, cost)| self.row_of[j] == NONE && is_tight(j, cost));
            if let Some((j, ..)) =
                free.reduce(|best, next| if moduli[next.1] > moduli[best.1] { next } else { best })
            {
                self.pair(i, j);
                self.pair(j, i);
            }
        }
        for i in 0..n {
            if self.column_of[i] == NONE && self.has_tight_diagonal(i) {
                self.pair(i, i);
            }
        }
    }

    fn pair(&mut self, row: usize, column: usize) {
        self.column_of[row] = column as u32;
        self.row_of[column] = row as u32;
    }
}

/// Dijkstra's search for the cheapest path from a free row to a free column, along which unmatched and matched entries alternate.
struct Search {
    /// For each column, the length of the shortest known path, and the row before it there.
    distances: Vec<i64>,
    predecessors: Vec<u32>,
    /// The columns that have a distance, and those whose distance is final.
    reached: Vec<u32>,
    settled: Vec<u32>,
    /// Columns at the current distance, and further ones.
    nearest: VecDeque<u32>,
    further: BinaryHeap<Reverse<(i64, u32)>>,
}

impl Search {
    fn new(n: usize) -> Result<Self> {
        let (distances, predecessors) = (host::tabulate(n, |_| UNREACHED)?, host::zeros(n)?);
        let (reached, settled, nearest, further) = Default::default();
        Ok(Self { distances, predecessors, reached, settled, nearest, further })
    }

    /// Matches one more row, if any path allows that.
    fn augment(&mut self, matching: &mut Matching, start: usize) {
        let Some((end, length)) = self.shortest_path(matching, start) else {
            // No later path can leave these columns either. Nothing is nearer than their distance, so none is entered again.
            self.reached.drain(..).for_each(|j| self.distances[j as usize] = i64::MIN);
            return self.settled.clear();
        };

        // 1. Move the duals so that the path is tight, and the matched entries stay so.
        matching.row_duals[start] += length;
        for j in self.settled.drain(..).map(|j| j as usize) {
            let slack = length - self.distances[j];
            matching.column_duals[j] -= slack;
            matching.row_duals[matching.row_of[j] as usize] += slack;
        }

        // 2. Swap the matched and the unmatched entries along it.
        let mut column = end;
        while column != NONE {
            let row = self.predecessors[column as usize] as usize;
            let former = matching.column_of[row];
            matching.pair(row, column as usize);
            column = former;
        }
        self.reached.drain(..).for_each(|j| self.distances[j as usize] = UNREACHED);
        self.nearest.clear();
        self.further.clear();
    }

    /// The free column at its end, and its length.
    fn shortest_path(&mut self, matching: &Matching, start: usize) -> Option<(u32, i64)> {
        let (mut row, mut distance) = (start, 0);
        let (mut end, mut length) = (None, UNREACHED);
        loop {
            for (j, _, cost) in matching.entries(row) {
                // A nearly symmetric matrix can have a cost that is just below its duals.
                let through_row =
                    distance + (cost - matching.row_duals[row] - matching.column_duals[j]).max(0);
                if through_row >= self.distances[j].min(length) {
                    continue;
                } else if self.distances[j] == UNREACHED {
                    self.reached.push(j as u32);
                }
                (self.distances[j], self.predecessors[j]) = (through_row, row as u32);
                if matching.row_of[j] == NONE {
                    (end, length) = (Some(j as u32), through_row);
                } else if through_row == distance {
                    self.nearest.push_back(j as u32);
                } else {
                    self.further.push(Reverse((through_row, j as u32)));
                }
            }
            match self.pop_nearest().filter(|&j| self.distances[j] < length) {
                Some(j) => {
                    self.settled.push(j as u32);
                    (row, distance) = (matching.row_of[j] as usize, self.distances[j]);
                }
                None => return end.map(|end| (end, length)),
            }
        }
    }

    fn pop_nearest(&mut self) -> Option<usize> {
        if let Some(j) = self.nearest.pop_front() {
            return Some(j as usize);
        }
        // The heap also keeps the distances that have since been shortened.
        let mut entries = std::iter::from_fn(|| self.further.pop());
        entries
            .find(|&Reverse((distance, j))| distance == self.distances[j as usize])
            .map(|Reverse((_, j))| j as usize)
    }
}
