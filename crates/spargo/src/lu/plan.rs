//! Pairing each column with a row, ordering those pairs, and changing that when pivots have failed.

use std::sync::Arc;

use super::{
    Ordering,
    scaling::{Scales, equilibrate},
};
use crate::{
    Bsr, Matrix, Pattern, Progress, Result, Scalar,
    device::{host, parallel, threads::SharedSlice},
    matrix::{
        Rows,
        indices::{NONE, checked_inverse, gather, indices_where},
        selection::{Selection, positions_in},
        symmetry,
    },
    multifrontal::{
        Options, Slabs, Symbolic,
        delays::{Delay, regroup},
    },
    ordering::matching::Matching,
    scalar::{is_single, modulus},
};

/// A matrix needs no matching if no diagonal entry of it is below this, once it is scaled.
const WEAK: f64 = 0.01;

/// The matching takes a diagonal entry for this many times its size. Leaving the diagonal spoils a symmetric pattern, which costs fill.
const DIAGONAL_BONUS: f64 = 8.0;

/// Pairs of a row and a column, and an order of elimination for them. Those of a singular matrix may leave some rows and columns out.
#[derive(Clone)]
pub(super) struct Plan {
    /// The matrix's rows.
    n: usize,
    /// The row of each pair, and its column.
    pub pairs: [Vec<u32>; 2],
    /// Its unknowns are the pairs.
    pub symbolic: Arc<Symbolic>,
    /// For each pair, a number that only its group has. It is empty if all are alone.
    labels: Vec<u32>,
}

impl Plan {
    /// The plan for a finite matrix, and the factors for its columns. A sparse one is on the host. A dense one keeps its diagonal.
    pub fn new<T: Scalar>(a: &Matrix<T>, options: &Options) -> Result<(Self, Vec<f64>)> {
        let n = a.shape().0;
        let (all, ones) = (host::tabulate(n, |i| i as u32)?, host::tabulate(n, |_| 1.0)?);
        if let Matrix::Sparse(sparse) = a {
            let plain = equilibrate(a, &ones)?;
            if has_weak_diagonal(sparse, &plain)? {
                let (pairs, of_columns) = matched(sparse, &plain, &options.progress)?;
                return Ok((Self::ordered(a, pairs, options)?, of_columns));
            }
        }
        Ok((Self::ordered(a, [all.clone(), all], options)?, ones))
    }

    /// The same for a dense matrix, with a matching.
    pub fn with_matching<T: Scalar>(a: &Matrix<T>, options: &Options) -> Result<(Self, Vec<f64>)> {
        let sparse = a.to_sparse(Some(1))?;
        let plain = equilibrate(&sparse.view().into(), &vec![1.0; a.shape().0])?;
        let (pairs, of_columns) = matched(&sparse, &plain, &options.progress)?;
        Ok((Self::ordered(a, pairs, options)?, of_columns))
    }

    /// Has the ordering order these pairs.
    pub fn ordered<T: Scalar>(a: &Matrix<T>, pairs: [Vec<u32>; 2], options: &Options) -> Result<Self> {
        let n = a.shape().0;
        let symbolic = match a {
            Matrix::Sparse(a) => Symbolic::new(
                &paired_pattern(a.pattern(), &pairs)?,
                &restricted(options, &pairs[1], n)?,
                &[],
            )?,
            _ => Symbolic::of_dense(pairs[0].len())?,
        };
        Ok(Self { n, pairs, symbolic: Arc::new(symbolic), labels: Vec::new() })
    }

    /// Another plan, for pairs that are in their order of elimination. A group starts at each of the `offsets`, or with none at each pair.
    pub fn in_order<T: Scalar>(
        &self,
        a: &Matrix<T>,
        pairs: [Vec<u32>; 2],
        offsets: Option<Vec<u32>>,
    ) -> Result<Self> {
        let len = pairs[0].len();
        let offsets = offsets.map_or_else(|| host::tabulate(len + 1, |k| k as u32), Ok)?;
        let groups = Rows { width: len, offsets, columns: host::tabulate(len, |k| k as u32)? };
        let labels = groups.owners()?;
        let symbolic = match a {
            Matrix::Sparse(a) => {
                let (pattern, ordering) =
                    (paired_pattern(a.pattern(), &pairs)?, self.symbolic.ordering.clone());
                Symbolic::of_ordered_groups(&pattern, groups, ordering, true, Slabs::Aligned)?
            }
            _ => Symbolic::of_dense(len)?,
        };
        Ok(Self { n: self.n, pairs, symbolic: Arc::new(symbolic), labels })
    }

    /// The plan that eliminates these pairs in their order, and stops before the unknowns of a border, which are all the others.
    pub fn bordered(pattern: &Pattern, mut pairs: [Vec<u32>; 2], border: &[u32]) -> Result<Self> {
        let (n, len) = (pattern.shape().0, pairs[0].len());
        pairs.iter_mut().for_each(|list| list.extend(border));
        let (paired, last) =
            (paired_pattern(pattern.fetched()?, &pairs)?, Vec::from_iter(len as u32..n as u32));
        let singles = Rows::singles(host::tabulate(len, |k| k as u32)?)?;
        let symbolic = Symbolic::bordered_in_order(&paired, singles, &last, Slabs::Ignored)?;
        Ok(Self { n, pairs, symbolic: Arc::new(symbolic), labels: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.pairs[0].len()
    }

    /// The rows and the columns in the order of elimination.
    pub fn order(&self) -> Result<[Vec<u32>; 2]> {
        let order = &self.symbolic.supernodes.order;
        Ok([gather(&self.pairs[0], order)?, gather(&self.pairs[1], order)?])
    }

    /// The number of each row and of each column in that order, or [`NONE`] if it is left out.
    pub fn numbers(&self) -> Result<[Vec<u32>; 2]> {
        let [rows, columns] = self.order()?;
        Ok([positions_in(&rows, self.n)?, positions_in(&columns, self.n)?])
    }

    /// The rows and the columns that are in no pair.
    pub fn left_out(&self) -> Result<[Vec<u32>; 2]> {
        if self.is_complete() {
            return Ok(Default::default());
        }
        let [rows, columns] = self.numbers()?.map(|numbers| indices_where(self.n, |k| numbers[k] == NONE));
        Ok([rows?, columns?])
    }

    pub fn is_complete(&self) -> bool {
        self.len() == self.n
    }

    /// The plan in which each column of the `delays` has moved, together with the row of its pivot.
    pub fn delayed<T: Scalar>(&self, a: &Matrix<T>, delays: &[Delay], pivot_rows: &[u32]) -> Result<Self> {
        // Taking its pivot's row leaves another column without one, so that takes its own pivot's, and so on round the cycle.
        let (order, [old_rows, columns]) = (&self.symbolic.supernodes.order, &self.pairs);
        let mut rows = old_rows.clone();
        for delay in delays {
            let next = |&column: &usize| Some(pivot_rows[column] as usize).filter(|&row| row != delay.column);
            for column in std::iter::successors(Some(delay.column), next) {
                rows[order[column] as usize] = old_rows[order[pivot_rows[column] as usize] as usize];
            }
        }
        let (groups, _) = regroup(order, &self.labels, delays)?;
        let pairs = [gather(&rows, &groups.columns)?, gather(columns, &groups.columns)?];
        self.in_order(a, pairs, Some(groups.offsets))
    }

    /// The plan in which a row that was left out has taken the place of a `kept` one, or along axis 1 a column.
    pub fn exchanged<T: Scalar>(&self, a: &Matrix<T>, axis: usize, kept: u32, left_out: u32) -> Result<Self> {
        let mut pairs = self.order()?;
        pairs[axis].iter_mut().filter(|index| **index == kept).for_each(|index| *index = left_out);
        self.in_order(a, pairs, None)
    }

    /// The plan without some pairs of a row and a column, which need not be its own. Their two partners become a pair, at the later position.
    pub fn without<T: Scalar>(&self, a: &Matrix<T>, removed: &[[u32; 2]]) -> Result<Self> {
        let ([mut rows, mut columns], [mut of_rows, mut of_columns]) = (self.order()?, self.numbers()?);
        for &[row, column] in removed {
            let (at_row, at_column) = (of_rows[row as usize] as usize, of_columns[column as usize] as usize);
            let later = at_row.max(at_column);
            (rows[later], columns[later]) = (rows[at_column], columns[at_row]);
            (of_rows[rows[later] as usize], of_columns[columns[later] as usize]) =
                (later as u32, later as u32);
            rows[at_row.min(at_column)] = NONE;
        }
        let kept = indices_where(rows.len(), |k| rows[k] != NONE)?;
        self.in_order(a, [gather(&rows, &kept)?, gather(&columns, &kept)?], None)
    }
}

/// The options for the columns that are `kept` among `n`. A permutation that the caller gave then orders just those.
pub(super) fn restricted(options: &Options, kept: &[u32], n: usize) -> Result<Options> {
    let Ordering::Given(given) = &options.ordering else { return Ok(options.clone()) };
    checked_inverse(given, n, 0, 0)?;
    let mut positions = gather(&positions_in(kept, n)?, given)?;
    positions.retain(|&position| position != NONE);
    Ok(Options { ordering: Ordering::Given(positions), ..options.clone() })
}

/// The pattern that has a row and a column for each pair.
fn paired_pattern(pattern: &Pattern, pairs: &[Vec<u32>; 2]) -> Result<Pattern> {
    let n = pattern.shape().0;
    if pairs.iter().all(|list| list.len() == n && list.is_sorted()) {
        return Ok(pattern.clone());
    }
    let positions = positions_in(&pairs[1], n)?;
    Ok(Selection::new(pattern, &pairs[0], pairs[1].len(), |_, j| positions[j])?.pattern)
}

fn has_weak_diagonal<T: Scalar>(a: &Bsr<T>, scales: &Scales) -> Result<bool> {
    let (values, of_rows, of_columns) =
        (a.values().as_slice()?, scales[0].as_slice()?, scales[1].as_slice()?);
    let diagonal =
        |i: usize| modulus(symmetry::entry(a.pattern(), values, i, i)) * of_columns[i] * of_rows[i];
    Ok(parallel::find_first(a.shape().0, 1 << 12, |i| diagonal(i) < WEAK).is_some())
}

/// The pairs of a weighted matching, by ascending column, and the factors for the columns that go with it.
fn matched<T: Scalar>(a: &Bsr<T>, plain: &Scales, progress: &Progress) -> Result<([Vec<u32>; 2], Vec<f64>)> {
    let a = if a.block_size() == 1 { a.view() } else { a.regrouped(1)? };
    let (rows, values) = (a.pattern().rows(), a.values().as_slice()?);
    let (of_rows, of_columns) = (plain[0].as_slice()?, plain[1].as_slice()?);
    let mut moduli = host::zeros(values.len())?;
    let shared = SharedSlice::new(&mut moduli);
    parallel::for_each(rows.len(), 1 << 10, |i| {
        for (k, &j) in rows.range(i).zip(rows.row(i)) {
            let bonus = if j as usize == i { DIAGONAL_BONUS } else { 1.0 };
            // SAFETY: each row writes the positions of its own entries.
            unsafe { shared.write(k, modulus(values[k]) * of_columns[j as usize] * of_rows[i] * bonus) };
        }
    });
    let matching = Matching::new(rows, &moduli, progress)?;

    // Along a chain the duals grow without bound, so they get only the square root of the type's range.
    let limit = if is_single::<T>() { 63.0 } else { 511.0 };
    let factor = |j: usize| of_columns[j] * matching.column_log_scale(j).clamp(-limit, limit).exp2();
    let columns = indices_where(rows.len(), |j| matching.row_of[j] != NONE)?;
    Ok(([gather(&matching.row_of, &columns)?, columns], host::tabulate(rows.len(), factor)?))
}
