//! Arithmetic on small square blocks.

use std::array::from_fn;

use crate::{Real, ilu::SINGULAR_ROUNDINGS};

/// A block by columns: `block[c][r]` is in row `r` and column `c`.
pub(super) type Block<T, const B: usize> = [[T; B]; B];

#[inline(always)]
pub(super) fn blocks<T, const B: usize>(values: &[T]) -> &[Block<T, B>] {
    values.as_chunks().0.as_chunks().0
}

#[inline(always)]
pub(super) fn transpose<T: Real, const B: usize>(a: &Block<T, B>) -> Block<T, B> {
    from_fn(|c| from_fn(|r| a[r][c]))
}

/// `A x`, in the precision of `x`.
#[inline(always)]
pub(super) fn times<S: Real, T: Real, const B: usize>(a: &Block<S, B>, x: &[T; B]) -> [T; B] {
    let term = |r: usize, c: usize| T::from_f64(a[c][r].to_f64()) * x[c];
    let mut y = from_fn(|r| term(r, 0));
    for c in 1..B {
        for r in 0..B {
            y[r] += term(r, c);
        }
    }
    y
}

/// `y −= A x`.
#[inline(always)]
pub(super) fn subtract_times<S: Real, T: Real, const B: usize>(y: &mut [T; B], a: &Block<S, B>, x: &[T; B]) {
    let product = times(a, x);
    for r in 0..B {
        y[r] -= product[r];
    }
}

/// `C −= A U`.
#[inline(always)]
pub(super) fn subtract_product<T: Real, const B: usize>(
    c: &mut Block<T, B>,
    a: &Block<T, B>,
    u: &Block<T, B>,
) {
    for column in 0..B {
        subtract_times(&mut c[column], a, &u[column]);
    }
}

/// The `X` with `X D = I`, by Gauss–Jordan elimination on the columns with scaled partial pivoting.
/// A zero pivot gives entries that are not finite.
#[inline(always)]
pub(super) fn invert<T: Real, const B: usize>(mut d: Block<T, B>) -> Block<T, B> {
    if B == 1 {
        return [[T::ONE / d[0][0]; B]; B];
    }
    // Each operation on the columns of D is done to those of X too, so D X stays what D has become.
    let mut x = [[T::default(); B]; B];
    for c in 0..B {
        let largest =
            d[c].iter().fold(T::default(), |largest, &v| if v.abs() > largest { v.abs() } else { largest });
        x[c][c] = T::from_f64(crate::scalar::reciprocal_power_of_two(largest.to_f64()));
        d[c] = d[c].map(|v| v * x[c][c]);
    }
    for p in 0..B {
        let best = (p + 1..B).fold(p, |best, c| if d[c][p].abs() > d[best][p].abs() { c } else { best });
        d.swap(p, best);
        x.swap(p, best);
        let reciprocal = T::ONE / d[p][p];
        let (d_p, x_p) = (d[p].map(|v| v * reciprocal), x[p].map(|v| v * reciprocal));
        for c in 0..B {
            let multiple = d[c][p];
            for r in 0..B {
                d[c][r] -= multiple * d_p[r];
                x[c][r] -= multiple * x_p[r];
            }
        }
        (d[p], x[p]) = (d_p, x_p);
    }
    x
}

/// Whether the pivot block `d`, which was `original` and has the inverse `x`, is lost in rounding.
///
/// To first order, changing each `d[i,j]` by `δ s[i,j]` changes the determinant by a share of
/// `δ Σ |x[j,i]| s[i,j]`. Here `s = |original| + |d|`, and the sum is judged for each `j`.
#[inline(always)]
pub(super) fn is_singular<T: Real, const B: usize>(
    original: &Block<T, B>,
    d: &Block<T, B>,
    x: &Block<T, B>,
) -> bool {
    let limit = T::from_f64(1.0 / (SINGULAR_ROUNDINGS as f64 * T::EPSILON));
    let sensitivity = |j: usize| {
        (0..B).fold(T::default(), |sum, i| sum + x[i][j].abs() * (original[j][i].abs() + d[j][i].abs()))
    };
    !(0..B).all(|j| sensitivity(j) < limit)
}
