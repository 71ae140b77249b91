//! The pressure's coupling on the CPU; `Coupling` in mod.rs says what each function computes.

use super::Coupling;
use crate::{
    Bsr, MAX_BLOCK_SIZE, Result, Scalar,
    device::{parallel, threads::SharedSlice},
    scalar::{modulus, quotient, scaled},
};

/// The cells that a thread takes at a time.
const PIECE: usize = 1 << 11;

fn dot<T: Scalar>(x: &[T], y: &[T]) -> T {
    x.iter().zip(y).fold(T::default(), |sum, (&x, &y)| sum + x * y)
}

/// Solves `blockᵀ w = e` by Gauss-Jordan elimination with partial pivoting, and scales `w`.
fn quasi_impes<T: Scalar>(block: Option<&[T]>, pressure_index: usize, weights: &mut [T]) {
    let (b, mut rows) = (weights.len(), [[T::default(); MAX_BLOCK_SIZE + 1]; MAX_BLOCK_SIZE]);
    block.into_iter().flatten().enumerate().for_each(|(k, &value)| rows[k % b][k / b] = value);
    rows[pressure_index][b] = T::ONE;
    for k in 0..b {
        let largest =
            (k..b).fold(k, |best, i| if modulus(rows[i][k]) > modulus(rows[best][k]) { i } else { best });
        rows.swap(k, largest);
        let pivot_row = rows[k];
        for i in (0..b).filter(|&i| i != k) {
            let multiple = quotient(rows[i][k], pivot_row[k]);
            (k..=b).for_each(|j| rows[i][j] -= multiple * pivot_row[j]);
        }
    }
    (0..b).for_each(|i| weights[i] = quotient(rows[i][b], rows[i][i]));
    let largest = weights.iter().fold(0.0, |largest, &weight| modulus(weight).max(largest));
    weights.iter_mut().for_each(|weight| *weight = scaled(*weight, 1.0 / largest));
    if !weights.iter().all(|weight| weight.is_finite()) {
        weights.fill(T::ONE);
    }
}

pub(super) fn take_values<T: Scalar>(
    coupling: &mut Coupling<T>,
    a: &Bsr<T>,
    keeps_weights: bool,
    combined: &mut [T],
) -> Result<()> {
    let (rows, values, b, pressure_index) =
        (a.pattern().rows(), a.values().as_slice()?, a.block_size(), coupling.pressure_index);
    let (columns, combined) =
        (SharedSlice::new(coupling.columns.as_mut_slice()?), SharedSlice::new(combined));
    let block = |position: usize| &values[position * b * b..][..b * b];
    parallel::for_each_chunk(coupling.weights.as_mut_slice()?, b, PIECE, |i, weights| {
        if !keeps_weights {
            quasi_impes(rows.find(i, i).map(block), pressure_index, weights);
        }
        for position in rows.range(i) {
            // SAFETY: each block belongs to one cell's row.
            unsafe {
                let column = columns.part(position * b..(position + 1) * b);
                (0..b).for_each(|r| column[r] = block(position)[r * b + pressure_index]);
                combined.write(position, dot(weights, column));
            }
        }
    });
    Ok(())
}

pub(super) fn combine<T: Scalar>(coupling: &Coupling<T>, r: &[T], combined: &mut [T]) -> Result<()> {
    let (weights, b) = (coupling.weights.as_slice()?, coupling.pattern.block_size());
    parallel::for_each_chunk(&mut combined[..weights.len() / b], 1, PIECE, |i, combined| {
        combined[0] = dot(&weights[i * b..][..b], &r[i * b..][..b])
    });
    Ok(())
}

pub(super) fn remainder<T: Scalar>(
    coupling: &Coupling<T>,
    r: &[T],
    p: &[T],
    remainder: &mut [T],
) -> Result<()> {
    let (rows, columns, b) =
        (coupling.pattern.rows(), coupling.columns.as_slice()?, coupling.pattern.block_size());
    parallel::for_each_chunk(remainder, b, PIECE, |i, remainder| {
        let own = &columns[rows.range(i).start * b..rows.range(i).end * b];
        for (equation, remainder) in remainder.iter_mut().enumerate() {
            let terms = rows.row(i).iter().enumerate().map(|(k, &j)| own[k * b + equation] * p[j as usize]);
            *remainder = terms.fold(r[i * b + equation], |rest, term| rest - term);
        }
    });
    Ok(())
}

pub(super) fn add_pressure<T: Scalar>(coupling: &Coupling<T>, p: &[T], z: &mut [T]) -> Result<()> {
    let b = coupling.pattern.block_size();
    let cells = p.len().min(z.len() / b);
    parallel::for_each_chunk(&mut z[..cells * b], b, PIECE, |i, cell| cell[coupling.pressure_index] += p[i]);
    Ok(())
}
