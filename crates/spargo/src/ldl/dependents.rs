//! Unknowns that are left out of a singular matrix's factor, since their columns are combinations of others.
//!
//! The leaves of a star with no diagonal all wait for the hub, so they would form a dense block, though it holds only zeros.
//! But of any number of columns that have entries in only `m` rows, at most `m` are independent. The others are *dependents*: each stands
//! for a zero eigenvalue, and the matrix without them has the same rank. A solve leaves their unknowns at zero.

use std::{cmp::Reverse, collections::BinaryHeap, mem};

use super::{Parts, Symmetry};
use crate::{
    Bsr, Coo, Pattern, Result, Scalar, Vector,
    device::host,
    matrix::{
        indices::{gather, invert_permutation, mask},
        symmetry::entry,
    },
    scalar::{modulus, quotient},
};

/// Splits named columns of one length into at most that many which span all, and the dependents.
///
/// This is Gaussian elimination with the largest entry of each row as its pivot, so no multiple is above 1.
pub(super) fn split<Name, T: Scalar>(mut columns: Vec<(Name, Vec<T>)>) -> (Vec<Name>, Vec<Name>) {
    let (mut spanning, len) = (Vec::new(), columns.first().map_or(0, |(_, column)| column.len()));
    for row in 0..len {
        let size = |k: usize| modulus(columns[k].1[row]);
        let largest = (0..columns.len()).max_by(|&k, &l| size(k).total_cmp(&size(l)));
        let Some(largest) = largest.filter(|&k| size(k) > 0.0) else { continue };
        let (name, pivot) = columns.swap_remove(largest);
        for (_, column) in columns.iter_mut().filter(|(_, column)| column[row] != T::default()) {
            let multiple = quotient(column[row], pivot[row]);
            column
                .iter_mut()
                .zip(&pivot)
                .skip(row)
                .for_each(|(entry, &of_pivot)| *entry -= multiple * of_pivot);
        }
        spanning.push(name);
    }
    (spanning, columns.into_iter().map(|(name, _)| name).collect())
}

/// The matrix with zeros in the dependents' rows and columns, on its device.
pub(super) fn left_out<'a, T: Scalar>(a: &'a Bsr<T>, dependents: &[u32]) -> Result<Bsr<'a, T>> {
    if dependents.is_empty() {
        return Ok(a.view());
    }
    let (is_dependent, on_host) = (mask(dependents, a.shape().0)?, a.on_host()?);
    let kept = |(i, j, value): (usize, usize, T)| {
        if is_dependent[i] || is_dependent[j] { T::default() } else { value }
    };
    let mut values = host::room(a.nnz())?;
    values.extend(on_host.entries()?.map(kept));
    Bsr::new(a.pattern().clone(), Vector::from(values).moved_to(a.device())?)
}

/// From the parts of the matrix that has the dependents [`left_out`] to those of `a` itself, which is on the host.
///
/// The dependents go last. The row `l` of `L` that one has solves `l D Lᴴ = (its row of A)`, and is zero at the `lost` pivots' rows.
pub(super) fn completed<T: Scalar>(
    parts: Parts<T>,
    a: &Bsr<T>,
    symmetry: Symmetry,
    dependents: &[u32],
    lost: &[u32],
) -> Result<Parts<T>> {
    // 1. Renumber the parts.
    let n = a.shape().0;
    let (is_dependent, is_lost) = (mask(dependents, n)?, mask(lost, n)?);
    let others = parts.permutation.iter().filter(|&&row| !is_dependent[row as usize]);
    let permutation = Vec::from_iter(others.chain(dependents).copied());
    let positions = invert_permutation(&permutation)?;
    let moves = gather(&positions, &parts.permutation)?;
    let (mut lower, mut diagonal, mut adjoint) = (Coo::new((n, n))?, Coo::new((n, n))?, Coo::new((n, n))?);
    for (i, j, value) in parts.lower.entries()? {
        lower.push(moves[i] as usize, moves[j] as usize, value)?;
        adjoint.push(moves[j] as usize, moves[i] as usize, symmetry.mirror(value))?;
    }
    for (i, j, value) in parts.diagonal.entries()? {
        diagonal.push(moves[i] as usize, moves[j] as usize, value)?;
    }
    let (diagonal, adjoint) = (diagonal.into_csr()?, adjoint.into_csr()?);
    let blocks = Blocks { pattern: diagonal.pattern(), values: diagonal.values().as_slice()? };
    let (upper, upper_values) = (adjoint.pattern().rows(), adjoint.values().as_slice()?);

    // 2. For each dependent, find `y = l D` by a substitution that visits only the entries which are there.
    let (values, is_sound) = (a.values().as_slice()?, |k: usize| !is_lost[permutation[k] as usize]);
    let mut rest = SparseAccumulator { values: host::zeros(n)?, occupied: BinaryHeap::new() };
    for &row in dependents {
        a.pattern().for_each_in_row(row as usize, |j, at| rest.add(positions[j], values[at]));
        while let Some((j, y)) = rest.take_first() {
            if y == T::default() || !is_sound(j) {
                continue;
            }
            for at in upper.range(j).skip(1) {
                rest.add(upper.columns[at], -y * upper_values[at]);
            }
            if blocks.partner(j).is_none_or(is_sound) {
                for (k, multiple) in blocks.divide(y, j).filter(|&(_, multiple)| multiple != T::default()) {
                    lower.push(positions[row as usize] as usize, k, multiple)?;
                }
            }
        }
    }
    Ok(Parts { permutation, lower: lower.into_csr()?, diagonal })
}

/// A dense vector, with a heap of the places where it may not be zero.
struct SparseAccumulator<T> {
    values: Vec<T>,
    occupied: BinaryHeap<Reverse<u32>>,
}

impl<T: Scalar> SparseAccumulator<T> {
    fn add(&mut self, place: u32, term: T) {
        if self.values[place as usize] == T::default() {
            self.occupied.push(Reverse(place));
        }
        self.values[place as usize] += term;
    }

    fn take_first(&mut self) -> Option<(usize, T)> {
        self.occupied
            .pop()
            .map(|Reverse(place)| (place as usize, mem::take(&mut self.values[place as usize])))
    }
}

/// The arrays of `D`.
struct Blocks<'a, T> {
    pattern: &'a Pattern,
    values: &'a [T],
}

impl<T: Scalar> Blocks<'_, T> {
    /// The other row of a 2 × 2 pivot.
    fn partner(&self, j: usize) -> Option<usize> {
        self.pattern.rows().row(j).iter().map(|&k| k as usize).find(|&k| k != j)
    }

    /// The columns and the entries of `y` times row `j` of `D⁻¹`.
    fn divide(&self, y: T, j: usize) -> impl Iterator<Item = (usize, T)> {
        let d = |i, k| entry(self.pattern, self.values, i, k);
        let entries = match self.partner(j) {
            None => [Some((j, quotient(y, d(j, j)))), None],
            Some(k) => {
                // This is the determinant over d(j, k), which cannot overflow where the entries do not.
                let ratio = quotient(d(k, k), d(j, k));
                let reduced = d(j, j) * ratio - d(k, j);
                [Some((j, quotient(y * ratio, reduced))), Some((k, -quotient(y, reduced)))]
            }
        };
        entries.into_iter().flatten()
    }
}
