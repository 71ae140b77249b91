//! The operator's kernels on the CPU; mod.rs says what each computes.

use rayon::prelude::*;

use super::{Operator, Step};
use crate::{
    Bsr, Result, Scalar, Vector,
    device::{host, parallel, threads::SharedSlice},
    matrix::{cpu::product, indices::NONE},
    random::scramble,
    scalar::{convert, modulus, reciprocal_power_of_two, scaled},
};

/// The elements that a thread takes at a time.
const PIECE: usize = 1 << 13;

/// The unit of the row that has this weight.
#[inline(always)]
fn unit<T: Scalar>(weight: T) -> f64 {
    reciprocal_power_of_two(weight.widen().l1_norm())
}

/// Returns the first flawed row, or [`NONE`].
pub(super) fn weigh<T: Scalar>(a: &Bsr<T>, Operator { in_units, weights }: &mut Operator<T>) -> Result<u32> {
    let (pattern, values, mut stored) = (a.pattern(), a.values().as_slice()?, in_units.values_mut());
    let stored = SharedSlice::new(stored.as_mut_slice()?);
    let weigh_row = |(i, weight): (usize, &mut T)| {
        let (mut norm, mut diagonal) = (0.0, T::default());
        pattern.for_each_in_row(i, |j, position| {
            norm += modulus(values[position]);
            diagonal = if j == i { values[position] } else { diagonal };
        });
        let is_hollow = diagonal == T::default();
        let sign = if is_hollow { T::ONE } else { T::narrow(diagonal.conj().widen() / modulus(diagonal)) };
        *weight = if norm == 0.0 { T::default() } else { scaled(sign, 1.0 / norm) };

        let reciprocal_unit = 1.0 / unit(*weight);
        // SAFETY: each position belongs to one row.
        pattern.for_each_in_row(i, |_, at| unsafe {
            stored.write(at, convert(scaled(values[at], reciprocal_unit)))
        });
        let is_sound = norm == 0.0 || (!is_hollow && norm.is_finite() && weight.is_finite());
        if is_sound { NONE } else { i as u32 }
    };
    Ok(weights
        .as_mut_slice()?
        .par_iter_mut()
        .enumerate()
        .with_min_len(PIECE / 8)
        .map(weigh_row)
        .min()
        .unwrap_or(NONE))
}

pub(super) fn residual<T: Scalar>(a: &Operator<T>, b: &[T], x: &[T], r: &mut [T]) -> Result<()> {
    let weights = a.weights.as_slice()?;
    product(&a.in_units, x, r, &|first, sums| {
        for ((sum, &b), &weight) in sums.iter_mut().zip(&b[first..]).zip(&weights[first..]) {
            *sum = b - scaled(*sum, unit(weight));
        }
    })
}

pub(super) fn step<T: Scalar>(
    a: &Operator<T>,
    Step { start, length, b, x }: Step<T>,
    y: &mut [T],
) -> Result<()> {
    let (start, b) = (start.map(Vector::as_slice).transpose()?, b.map(Vector::as_slice).transpose()?);
    let weights = a.weights.as_slice()?;
    product(&a.in_units, x.as_slice()?, y, &|first, sums| {
        let rows = first..first + sums.len();
        let (start, b, weights) =
            (start.map(|it| &it[rows.clone()]), b.map(|it| &it[rows.clone()]), &weights[rows]);
        for (i, sum) in sums.iter_mut().enumerate() {
            let residual = b.map_or(T::default(), |b| b[i]) - scaled(*sum, unit(weights[i]));
            *sum = start.map_or(T::default(), |start| start[i]) + scaled(weights[i] * residual, length);
        }
    })
}

pub(super) fn add_product<T: Scalar>(start: &[T], p: &Bsr<T>, x: &[T], y: &mut [T]) -> Result<()> {
    product(p, x, y, &|first, sums| {
        sums.iter_mut().zip(&start[first..]).for_each(|(sum, &start)| *sum += start)
    })
}

/// `y[i] = combine(u[i], v[i])`.
fn elementwise<T: Scalar>(u: &[T], v: &[T], y: &mut [T], combine: impl Fn(T, T) -> T + Sync) {
    parallel::for_each_chunk(y, PIECE, 1, |piece, y| {
        let [u, v] = [u, v].map(|operand| operand.get(piece * PIECE..).unwrap_or_default());
        y.iter_mut().zip(u.iter().zip(v)).for_each(|(y, (&u, &v))| *y = combine(u, v));
    });
}

pub(super) fn weighted<T: Scalar>(a: &Operator<T>, length: f64, b: &[T], y: &mut [T]) -> Result<()> {
    elementwise(a.weights.as_slice()?, b, y, |weight, b| scaled(weight * b, length));
    Ok(())
}

pub(super) fn add<T: Scalar>(x: &[T], d: &[T], y: &mut [T]) {
    elementwise(x, d, y, |x, d| x + d);
}

/// Numbers in `[-1, 1)` that look random.
pub(super) fn noise<T: Scalar>(len: usize) -> Result<Vec<T>> {
    host::tabulate(len, |i| convert(f64::from(scramble(i as u32)) / f64::from(1 << 30) - 1.0))
}
