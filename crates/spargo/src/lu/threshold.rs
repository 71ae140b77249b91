//! An order of pivots that is sure to be stable, for a matrix on which delays do not settle.
//!
//! This is threshold pivoting (Duff and Reid, 1984), with a test of each pivot's row too, so that it also finds the rank (Gill et al., 1987).
//! It eliminates on the host, and keeps nothing but the order. A front hands the rows and columns that have no pivot to its parent, and drops
//! those that hold only rounding errors. So fronts need not be square.

use faer::{Accum, MatMut, MatRef, Par, linalg::matmul::matmul};

use super::plan::Plan;
use crate::{
    Bsr, Complex32, Complex64, Progress, Result, Scalar,
    device::{host, parallel},
    matrix::indices::gather,
    multifrontal::{cpu::Number, entries::Lines, pivoting::magnitude},
    scalar::{quotient, table_of},
};

/// No entry of a pivot's column is more than so many times the pivot, and none of its row.
const LARGEST_MULTIPLES: [f64; 2] = [10.0, 100.0];

/// A row or a column within so many ε of zero is dropped.
const NOISE_ROUNDINGS: f64 = 64.0;

/// The pivots whose updates are applied to a front together.
const BLOCK: usize = 64;

/// The columns that a thread updates at a time.
const GRAIN: usize = 128;

type Find<T> = fn(&Bsr<T>, [&[f64]; 2], &Plan, &Progress) -> Result<[Vec<u32>; 2]>;

static F32: Find<f32> = find;
static F64: Find<f64> = find;
static C32: Find<Complex32> = find;
static C64: Find<Complex64> = find;

/// The rows of the pivots, and their columns. The matrix is on the host, and the plan to start from is complete.
pub(super) fn order<T: Scalar>(
    a: &Bsr<T>,
    scales: [&[f64]; 2],
    start: &Plan,
    progress: &Progress,
) -> Result<[Vec<u32>; 2]> {
    table_of::<Find<T>>(&[&F32, &F64, &C32, &C64])(a, scales, start, progress)
}

fn find<T: Number>(
    a: &Bsr<T>,
    scales: [&[f64]; 2],
    start: &Plan,
    progress: &Progress,
) -> Result<[Vec<u32>; 2]> {
    // Rows and columns go by their numbers in the supernodes.
    let (supernodes, order, n) = (&start.symbolic.supernodes, start.order()?, start.len());
    let lines = Lines::of_square(a.pattern(), n, start.numbers()?.each_ref().map(Vec::as_slice))?;
    let (values, scales) =
        (a.values().as_slice()?, [gather(scales[0], &order[0])?, gather(scales[1], &order[1])?]);

    let mut pivots = [host::room(n)?, host::room(n)?];
    let (mut stack, mut positions) = (Vec::<Front<T>>::new(), [host::zeros::<usize>(n)?, host::zeros(n)?]);
    for s in 0..supernodes.len() {
        // 1. The front has the children's delayed rows and columns, its own, and those that it only updates.
        let children = stack.split_off(stack.len() - supernodes.children(s).count());
        let numbers = [0, 1].map(|axis| {
            let delayed = children.iter().flat_map(|child| &child.numbers[axis][..child.candidates[axis]]);
            let updated = supernodes.rows(s).iter().map(|&number| number as usize);
            Vec::from_iter(delayed.copied().chain(supernodes.columns(s)).chain(updated))
        });
        for (positions, numbers) in positions.iter_mut().zip(&numbers) {
            numbers.iter().enumerate().for_each(|(position, &number)| positions[number] = position);
        }
        let candidates = numbers.each_ref().map(|numbers| numbers.len() - supernodes.rows(s).len());
        let mut front = Front::new(numbers, candidates)?;

        // 2. Assemble it.
        let mut add = |i: usize, j: usize, value: T| *front.at(positions[0][i], positions[1][j]) += value;
        for k in supernodes.columns(s) {
            let below = lines.line(k).iter().map(|entry| (entry.index(), k, entry.position()));
            let beside = lines.line(n + k).iter().map(|entry| (k, entry.index(), entry.position()));
            for (i, j, position) in below.chain(beside) {
                add(i, j, T::narrow(values[position].widen() * scales[1][j] * scales[0][i]));
            }
        }
        for child in children {
            for (column, &j) in child.entries.chunks(child.height().max(1)).zip(&child.numbers[1]) {
                column.iter().zip(&child.numbers[0]).for_each(|(&value, &i)| add(i, j, value));
            }
        }

        // 3. Eliminate what can be. Whatever a root has left is left out.
        while front.eliminate_some(&mut pivots)? {
            let done = pivots[0].len();
            progress.report("pivoting", done as f64 / n as f64, format_args!("{done} of {n} unknowns"))?;
        }
        if !supernodes.rows(s).is_empty() {
            stack.push(front.without_null_rows()?);
        }
    }
    Ok([gather(&order[0], &pivots[0])?, gather(&order[1], &pivots[1])?])
}

/// A matrix by columns. Of each pair of fields, the first is for its rows and the second for its columns.
struct Front<T> {
    numbers: [Vec<usize>; 2],
    /// So many of the first are fully summed, and so may hold pivots.
    candidates: [usize; 2],
    entries: Vec<T>,
    /// Whether each has been eliminated or dropped.
    is_gone: [Vec<bool>; 2],
    /// The columns of `L` and the rows of `U` whose product is still to be subtracted.
    pending: [Vec<Vec<T>>; 2],
}

impl<T: Number> Front<T> {
    fn new(numbers: [Vec<usize>; 2], candidates: [usize; 2]) -> Result<Self> {
        let entries = host::zeros(numbers[0].len() * numbers[1].len())?;
        let is_gone = numbers.each_ref().map(|numbers| vec![false; numbers.len()]);
        Ok(Self { numbers, candidates, entries, is_gone, pending: Default::default() })
    }

    fn height(&self) -> usize {
        self.numbers[0].len()
    }

    fn at(&mut self, i: usize, j: usize) -> &mut T {
        &mut self.entries[j * self.numbers[0].len() + i]
    }

    /// Along axis 0 column `k`, and along axis 1 row `k`: with the pending update applied, and with zeros for what is gone.
    fn line(&self, axis: usize, k: usize) -> Vec<T> {
        let mut line = match axis {
            0 => self.entries[k * self.height()..][..self.height()].to_vec(),
            _ => self.entries.iter().skip(k).step_by(self.height()).copied().collect(),
        };
        for (along, across) in self.pending[axis].iter().zip(&self.pending[1 - axis]) {
            let factor = across[k];
            line.iter_mut().zip(along).for_each(|(entry, &other)| *entry -= other * factor);
        }
        (0..self.candidates[axis]).filter(|&i| self.is_gone[axis][i]).for_each(|i| line[i] = T::default());
        line
    }

    /// Tries the columns in turn, until a block of pivots is found. Returns whether any row or column has gone.
    fn eliminate_some(&mut self, pivots: &mut [Vec<u32>; 2]) -> Result<bool> {
        let mut tried = 0;
        while tried < self.candidates[1] && self.pending[0].len() < BLOCK {
            if let Some(at) = (!self.is_gone[1][tried]).then(|| self.pivot_from(tried)).flatten() {
                (0..2).for_each(|axis| pivots[axis].push(self.numbers[axis][at[axis]] as u32));
            }
            tried += 1;
        }
        let has_changed = self.is_gone[1].contains(&true);
        if has_changed {
            *self = self.schur_complement(tried)?;
        }
        Ok(has_changed)
    }

    /// Eliminates a pivot in column `q`, or else in a column that its best row leads to. Returns its position, unless none is stable.
    fn pivot_from(&mut self, mut q: usize) -> Option<[usize; 2]> {
        let mut last_size = 0.0;
        loop {
            let mut column = self.line(0, q);
            if is_null(&column) {
                self.is_gone[1][q] = true;
                return None;
            }
            // The column's own row keeps the pattern as it was planned, so it is taken whenever it is nearly the best.
            let (best, best_size) = largest(&column[..self.candidates[0]]);
            let own = self.numbers[0][..self.candidates[0]].iter().position(|&row| row == self.numbers[1][q]);
            let p = own.filter(|&own| 2.0 * magnitude(column[own]) >= best_size).unwrap_or(best);
            let size = if best_size > 0.0 { magnitude(column[p]) } else { 0.0 };
            if size <= last_size || largest(&column).1 > LARGEST_MULTIPLES[0] * size {
                return None;
            }

            let row = self.line(1, p);
            if largest(&row).1 <= LARGEST_MULTIPLES[1] * size {
                let reciprocal = quotient(T::ONE, column[p]);
                column.iter_mut().for_each(|entry| *entry *= reciprocal);
                (self.is_gone[0][p], self.is_gone[1][q]) = (true, true);
                self.pending[0].push(column);
                self.pending[1].push(row);
                return Some([p, q]);
            }
            (q, last_size) = (largest(&row[..self.candidates[1]]).0, size);
        }
    }

    /// No update may be pending.
    fn without_null_rows(mut self) -> Result<Self> {
        for i in 0..self.candidates[0] {
            self.is_gone[0][i] = is_null(&self.line(1, i));
        }
        if self.is_gone[0].contains(&true) { self.schur_complement(0) } else { Ok(self) }
    }

    /// The front of what is not gone, with the pending update applied. The first columns were `tried` in vain, and go behind the other candidates.
    fn schur_complement(&self, tried: usize) -> Result<Self> {
        let kept = [(0, 0), (1, tried)].map(|(axis, tried)| {
            let (candidates, all) = (self.candidates[axis], self.numbers[axis].len());
            let turns = (tried..candidates).chain(0..tried).chain(candidates..all);
            Vec::from_iter(turns.filter(|&k| !self.is_gone[axis][k]))
        });
        let mut rest = Self::new(
            [0, 1].map(|axis| kept[axis].iter().map(|&k| self.numbers[axis][k]).collect()),
            [0, 1].map(|axis| kept[axis].iter().filter(|&&k| k < self.candidates[axis]).count()),
        )?;
        let factors = [0, 1].map(|axis| {
            Vec::from_iter(self.pending[axis].iter().flat_map(|line| kept[axis].iter().map(|&k| line[k])))
        });
        let [lower, upper] = [0, 1].map(|axis| {
            MatRef::from_column_major_slice(&factors[axis], kept[axis].len(), self.pending[0].len())
        });
        let height = kept[0].len();
        parallel::for_each_chunk(&mut rest.entries, GRAIN * height.max(1), 1, |piece, entries| {
            let (first, width) = (piece * GRAIN, entries.len() / height);
            for (to, &j) in entries.chunks_exact_mut(height).zip(&kept[1][first..]) {
                let from = &self.entries[j * self.height()..];
                to.iter_mut().zip(&kept[0]).for_each(|(to, &i)| *to = from[i]);
            }
            let target = MatMut::from_column_major_slice_mut(entries, height, width);
            matmul(target, Accum::Add, lower, upper.subrows(first, width).transpose(), -T::ONE, Par::Seq);
        });
        Ok(rest)
    }
}

/// The position of the first entry that is largest, and its magnitude.
fn largest<T: Scalar>(line: &[T]) -> (usize, f64) {
    let sizes = line.iter().map(|&entry| magnitude(entry)).enumerate();
    sizes.fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
}

fn is_null<T: Scalar>(line: &[T]) -> bool {
    line.iter().all(|&entry| magnitude(entry) <= NOISE_ROUNDINGS * T::EPSILON)
}
