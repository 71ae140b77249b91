//! The augmented matrix `[I B; Bᴴ 0]`, and how a problem's vectors go in and out.

use std::ops::Range;

use crate::{
    Bsr, Error, Result, Scalar,
    device::host,
    matrix::{build, check_dimensions},
    scalar::{modulus, reciprocal_power_of_two, scaled},
};

pub(super) struct Augmented<T> {
    /// On the host.
    pub matrix: Bsr<'static, T>,
    /// The rows of `B`. Its columns are the other unknowns.
    pub height: usize,
    /// Whether `B` comes from `Aᴴ`, and the rows that it has without the damping.
    is_wide: bool,
    given_height: usize,
    /// The power of two that has brought the norm of each of its columns to about 1.
    scales: Vec<f64>,
}

impl<T: Scalar> Augmented<T> {
    /// For a finite matrix of scalar entries on the host.
    pub fn new(a: &Bsr<T>, damp: f64) -> Result<Self> {
        let (adjoint, is_wide) = (a.on_host()?.adjoint()?, a.shape().0 < a.shape().1);
        let (by_rows, by_columns) =
            if is_wide { (adjoint.view(), a.view()) } else { (a.view(), adjoint.view()) };
        let (given_height, width) = by_rows.shape();
        let height = given_height + if damp > 0.0 { width } else { 0 };
        check_dimensions(height + width, 0)?;

        let (rows, of_rows) = (by_rows.pattern().rows(), by_rows.values().as_slice()?);
        let (columns, of_columns) = (by_columns.pattern().rows(), by_columns.values().as_slice()?);
        let scales = host::tabulate(width, |j| {
            let moduli = of_columns[columns.range(j)].iter().map(|&value| modulus(value)).chain([damp]);
            let of_largest = reciprocal_power_of_two(moduli.clone().fold(0.0, f64::max));
            let norm = moduli.map(|modulus| (modulus * of_largest).powi(2)).sum::<f64>().sqrt();
            if norm > 0.0 { reciprocal_power_of_two(norm / of_largest) } else { 1.0 }
        })?;

        // The entries of a row, from left to right.
        let for_each_in_row = |i: usize, visit: &mut dyn FnMut(usize, T)| {
            let damping = |j: usize| scaled(T::ONE, damp * scales[j]);
            if let Some(j) = i.checked_sub(height) {
                columns
                    .range(j)
                    .for_each(|k| visit(columns.columns[k] as usize, scaled(of_columns[k], scales[j])));
                if damp > 0.0 {
                    visit(given_height + j, damping(j));
                }
                return visit(i, T::default());
            }
            visit(i, T::ONE);
            match i.checked_sub(given_height) {
                Some(j) => visit(height + j, damping(j)),
                None => rows.range(i).for_each(|k| {
                    let j = rows.columns[k] as usize;
                    visit(height + j, scaled(of_rows[k], scales[j]));
                }),
            }
        };
        let length = |i: usize| {
            let mut count = 0;
            for_each_in_row(i, &mut |_, _| count += 1);
            count
        };
        let matrix = build((height + width, height + width), 1, length, |i, columns, values| {
            let mut filled = 0;
            for_each_in_row(i, &mut |j, value| {
                (columns[filled], values[filled]) = (j as u32, value);
                filled += 1;
            });
        })?;
        Ok(Self { matrix, height, is_wide, given_height, scales })
    }

    pub fn len(&self) -> usize {
        self.matrix.shape().0
    }

    /// The augmented right-hand side, and the power of two that has brought its largest entry to about 1.
    pub fn right_hand_side(&self, b: &[T]) -> (Vec<T>, f64) {
        let scale = |i: usize| if self.is_wide { self.scales[i] } else { 1.0 };
        let largest = (0..b.len()).map(|i| modulus(b[i]) * scale(i)).fold(0.0, f64::max);
        let (unit, mut whole) = (reciprocal_power_of_two(largest), vec![T::default(); self.len()]);
        let first = if self.is_wide { self.height } else { 0 };
        (0..b.len()).for_each(|i| whole[first + i] = T::narrow(b[i].widen() * scale(i) * unit));
        (whole, unit)
    }

    /// The unknowns that stand for `x`.
    pub fn wanted(&self) -> Range<usize> {
        if self.is_wide { 0..self.given_height } else { self.height..self.len() }
    }

    /// `x`, from the solution for a right-hand side that was multiplied by `unit`.
    pub fn solution(&self, whole: &[T], unit: f64) -> Vec<T> {
        let scale = |j: usize| if self.is_wide { 1.0 } else { self.scales[j] };
        let wanted = whole[self.wanted()].iter().enumerate();
        wanted.map(|(j, entry)| T::narrow(entry.widen() * scale(j) / unit)).collect()
    }

    /// The error for a `B` in which this column depends on the others.
    pub fn deficiency(&self, column: usize) -> Error {
        Error::RankDeficient { index: column, is_row: self.is_wide }
    }
}
