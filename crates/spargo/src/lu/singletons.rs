//! Peeling off the rows and columns that have just one nonzero entry.
//!
//! Such an entry is a pivot that changes no other, and removing its row and column can leave more of them. In the order
//!
//! ```text
//! [ T₁           ]   the head: singleton rows, as they were found
//! [ A₂₁  K       ]   the core
//! [ A₃₁  A₃₂  T₂ ]   the tail: singleton columns, in reverse
//! ```
//!
//! `T₁` and `T₂` are lower triangular. So only `K` is factored, and a solve substitutes with the rest, which is the *border*.

use std::{
    ops::Range,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use super::cuda;
use crate::{
    Bsr, Device, Result, Scalar, Vector,
    dense::{Region, View},
    device::{host, parallel},
    matrix::{
        Rows,
        indices::{NONE, indices_where, invert_permutation, mask},
        selection::{Selection, take},
    },
    scalar::quotient,
};

/// The rows that a thread takes at a time.
const GRAIN: usize = 2048;

/// The pivots that were peeled off, each as its row and its column.
type Peeled = Vec<[u32; 2]>;

pub(super) struct Singletons<T> {
    /// The matrix's rows and its columns in the new order, and where the core is in that.
    pub order: [Vec<u32>; 2],
    pub core: Range<usize>,
    /// Those two on the device, and their inverses.
    lists: [Vector<'static, u32>; 2],
    positions: [Vector<'static, u32>; 2],
    of_core: Selection,
    /// The border and its transpose, in the new order.
    of_borders: [Selection; 2],
    /// Where the matrix has the pivots, and its entries above the border. The order holds only while the latter are zero.
    pivots: Vector<'static, u32>,
    zeros: Vector<'static, u32>,
    /// Those of the last matrix.
    pub borders: Vec<Bsr<'static, T>>,
}

impl<T: Scalar> Singletons<T> {
    /// Those of a matrix on the host, if it has any.
    pub fn find(a: &Bsr<T>) -> Result<Option<Self>> {
        if !has_any(a)? {
            return Ok(None);
        }
        let (n, (head, tail)) = (a.shape().0, peel(a)?);
        let order_along = |axis: usize| -> Result<Vec<u32>> {
            let is_peeled = mask(&Vec::from_iter(head.iter().chain(&tail).map(|pivot| pivot[axis])), n)?;
            let (head, tail) = (head.iter().map(|pivot| pivot[axis]), tail.iter().map(|pivot| pivot[axis]));
            Ok(head.chain(indices_where(n, |k| !is_peeled[k])?).chain(tail.rev()).collect())
        };
        let (order, core) = ([order_along(0)?, order_along(1)?], head.len()..n - tail.len());
        let positions = [invert_permutation(&order[0])?, invert_permutation(&order[1])?];

        let in_core = |k: usize| core.contains(&k);
        let of_core = Selection::new(a.pattern(), &order[0][core.clone()], core.len(), |_, j| {
            if in_core(positions[1][j] as usize) { positions[1][j] - core.start as u32 } else { NONE }
        })?;
        let border = Selection::new(a.pattern(), &order[0], n, |i, j| {
            let column = positions[1][j] as usize;
            if column <= i && !(in_core(i) && in_core(column)) { column as u32 } else { NONE }
        })?;
        let (mut pivots, mut zeros) = (Vec::new(), Vec::new());
        for (i, &row) in order[0].iter().enumerate() {
            let last_in_border = if in_core(i) { core.end - 1 } else { i };
            a.pattern().for_each_in_row(row as usize, |j, position| match positions[1][j] as usize {
                column if column > last_in_border => zeros.push(position as u32),
                column if column == i && !in_core(i) => pivots.push(position as u32),
                _ => {}
            });
        }
        let transposed = border.transposed()?;
        Ok(Some(Self {
            lists: order.clone().map(Vector::from),
            positions: positions.map(Vector::from),
            order,
            core,
            of_core,
            of_borders: [border, transposed],
            pivots: pivots.into(),
            zeros: zeros.into(),
            borders: Vec::new(),
        }))
    }

    /// Frees the values, and has the tables on this device.
    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        self.borders.clear();
        let lists =
            self.lists.iter_mut().chain(&mut self.positions).chain([&mut self.pivots, &mut self.zeros]);
        for list in lists.filter(|list| list.device() != device) {
            *list = list.to(device)?;
        }
        self.of_borders
            .iter_mut()
            .chain([&mut self.of_core])
            .try_for_each(|selection| selection.move_to(device))
    }

    /// Here and below, the matrix has the pattern of the first, and is where the tables are.
    pub fn core_of(&self, a: &Bsr<T>) -> Result<Bsr<'static, T>> {
        self.of_core.of(a)
    }

    /// Those of the head, and then those of the tail.
    pub fn pivots_of(&self, a: &Bsr<T>) -> Result<Vec<T>> {
        take(a.values(), &self.pivots, 1)?.into_vec()
    }

    /// Whether these are singletons of another matrix too.
    pub fn suit(&self, a: &Bsr<T>) -> Result<bool> {
        let zeros = take(a.values(), &self.zeros, 1)?.into_vec()?;
        Ok(!self.pivots_of(a)?.contains(&T::default()) && zeros.iter().all(|&value| value == T::default()))
    }

    pub fn take_values(&mut self, a: &Bsr<T>) -> Result<()> {
        self.borders = self.of_borders.iter().map(|border| border.of(a)).collect::<Result<_>>()?;
        Ok(())
    }

    pub fn border_nnz(&self) -> usize {
        self.of_borders[0].pattern.nnz()
    }

    /// Solves with the matrix or its adjoint for each column of `x`, given a solve with the core or its adjoint.
    pub fn solve(
        &self,
        x: &mut Vector<T>,
        is_adjoint: bool,
        solve_core: impl FnOnce(&mut Vector<T>) -> Result<()>,
    ) -> Result<()> {
        let (n, core, given) = (self.order[0].len(), self.core.clone(), usize::from(is_adjoint));
        let (width, border) = (x.len() / n, &self.borders[given]);
        let (before, after) =
            if is_adjoint { (core.start..n, 0..core.start) } else { (0..core.end, core.end..n) };

        let mut y = take(x, &self.lists[given], width)?;
        substitute(border, before, is_adjoint, &mut y)?;
        if !core.is_empty() {
            let mut z = Vector::for_overwrite(core.len() * width, x.device())?;
            let in_whole = View::by_columns(&y, n, width).part(core.clone(), 0..width);
            // SAFETY: `y` and `z` are ours.
            unsafe {
                View::by_columns(&z, core.len(), width).copy_from(in_whole, Region::All)?;
                solve_core(&mut z)?;
                in_whole.copy_from(View::by_columns(&z, core.len(), width), Region::All)?;
            }
        }
        substitute(border, after, is_adjoint, &mut y)?;
        x.copy_from(&take(&y, &self.positions[1 - given], width)?)
    }
}

/// `yᵢ ← (yᵢ − Σⱼ bᵢⱼ yⱼ) / bᵢᵢ` for these rows of a border, in each column of `y`. A row of the core has no `bᵢᵢ`, and is not divided.
///
/// The rows go in ascending order. For the adjoint, the border is the transposed one; they then descend, and its values are conjugated.
fn substitute<T: Scalar>(
    border: &Bsr<T>,
    rows: Range<usize>,
    is_adjoint: bool,
    y: &mut Vector<T>,
) -> Result<()> {
    if let Some(gpu) = y.device().gpu() {
        return cuda::substitute(gpu, border, rows, is_adjoint, y);
    }
    let (pattern, values) = (border.pattern(), border.values().as_slice()?);
    parallel::for_each_chunk(y.as_mut_slice()?, border.shape().0, 1, |_, y| {
        for step in 0..rows.len() {
            let i = if is_adjoint { rows.end - 1 - step } else { rows.start + step };
            let (mut rest, mut pivot) = (y[i], None);
            pattern.for_each_in_row(i, |j, position| {
                let value = if is_adjoint { values[position].conj() } else { values[position] };
                if j == i { pivot = Some(value) } else { rest -= value * y[j] }
            });
            y[i] = pivot.map_or(rest, |pivot| quotient(rest, pivot));
        }
    });
    Ok(())
}

/// Whether a row or a column has exactly one nonzero entry. Most matrices have none, and this finds that on all threads.
fn has_any<T: Scalar>(a: &Bsr<T>) -> Result<bool> {
    let (values, in_columns) = (a.values().as_slice()?, host::zeros::<AtomicU8>(a.shape().0)?);
    let is_singleton_row = |i: usize| {
        let mut count = 0;
        a.pattern().for_each_in_row(i, |j, position| {
            if values[position] != T::default() {
                count += 1;
                // Counting stops at two, so that few entries need the costly addition.
                _ = in_columns[j].fetch_update(Relaxed, Relaxed, |seen| (seen < 2).then_some(seen + 1));
            }
        });
        count == 1
    };
    let has_row = parallel::find_first(a.shape().0, GRAIN, is_singleton_row).is_some();
    Ok(has_row || in_columns.iter().any(|count| count.load(Relaxed) == 1))
}

/// The singleton rows and the singleton columns, each in the order in which they are found.
///
/// Removing a singleton row takes nothing from any other column, and likewise for a column. So one round for each kind finds all.
fn peel<T: Scalar>(a: &Bsr<T>) -> Result<(Peeled, Peeled)> {
    let (n, values) = (a.shape().0, a.values().as_slice()?);
    let mut by_rows = Rows { width: n, offsets: vec![0], columns: host::room(a.nnz())? };
    for i in 0..n {
        a.pattern().for_each_in_row(i, |j, position| {
            by_rows.columns.extend((values[position] != T::default()).then_some(j as u32));
        });
        by_rows.offsets.push(by_rows.columns.len() as u32);
    }
    let lines = [&by_rows, &by_rows.transposed()?.0];

    let mut is_peeled = [host::zeros::<bool>(n)?, host::zeros::<bool>(n)?];
    let mut peeled = [Peeled::new(), Peeled::new()];
    for (axis, across) in [(0, 1), (1, 0)] {
        let remaining = |line: usize, is_peeled: &[bool]| {
            lines[axis].row(line).iter().filter(|&&other| !is_peeled[other as usize]).count()
        };
        let mut counts = host::tabulate(n, |line| remaining(line, &is_peeled[across]))?;
        let mut waiting = indices_where(n, |line| counts[line] == 1 && !is_peeled[axis][line])?;
        while let Some(line) = waiting.pop() {
            // Its one entry is gone if another singleton had the same partner, which makes the matrix singular.
            let entries = lines[axis].row(line as usize);
            let Some(&partner) = entries.iter().find(|&&other| !is_peeled[across][other as usize]) else {
                continue;
            };
            is_peeled[axis][line as usize] = true;
            is_peeled[across][partner as usize] = true;
            peeled[axis].push(if axis == 0 { [line, partner] } else { [partner, line] });
            for &other in lines[across].row(partner as usize) {
                counts[other as usize] -= 1;
                if counts[other as usize] == 1 && !is_peeled[axis][other as usize] {
                    waiting.push(other);
                }
            }
        }
    }
    Ok(peeled.into())
}
