//! Arithmetic on small square blocks.

use std::array::from_fn;

use crate::{
    Scalar,
    ilu::SINGULAR_ROUNDINGS,
    scalar::{convert, modulus, quotient, reciprocal_power_of_two},
};

/// A block by columns: `block[c][r]` is in row `r` and column `c`.
pub(super) type Block<T, const B: usize> = [[T; B]; B];

#[inline(always)]
pub(super) fn blocks<T, const B: usize>(values: &[T]) -> &[Block<T, B>] {
    values.as_chunks().0.as_chunks().0
}

#[inline(always)]
pub(super) fn transpose<T: Scalar, const B: usize>(a: &Block<T, B>) -> Block<T, B> {
    from_fn(|c| from_fn(|r| a[r][c]))
}

/// `A x`, in the precision of `x`.
#[inline(always)]
pub(super) fn times<S: Scalar, T: Scalar, const B: usize>(a: &Block<S, B>, x: &[T; B]) -> [T; B] {
    let term = |r: usize, c: usize| convert::<S, T>(a[c][r]) * x[c];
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
pub(super) fn subtract_times<S: Scalar, T: Scalar, const B: usize>(
    y: &mut [T; B],
    a: &Block<S, B>,
    x: &[T; B],
) {
    let product = times(a, x);
    for r in 0..B {
        y[r] -= product[r];
    }
}

/// `C −= A U`.
#[inline(always)]
pub(super) fn subtract_product<T: Scalar, const B: usize>(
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
pub(super) fn invert<T: Scalar, const B: usize>(mut d: Block<T, B>) -> Block<T, B> {
    if B == 1 {
        return [[quotient(T::ONE, d[0][0]); B]; B];
    }
    // Each operation on the columns of D is done to those of X too, so D X stays what D has become.
    let mut x = [[T::default(); B]; B];
    for c in 0..B {
        let largest =
            d[c].iter().fold(0.0, |largest, &v| if modulus(v) > largest { modulus(v) } else { largest });
        x[c][c] = T::narrow(reciprocal_power_of_two(largest).into());
        d[c] = d[c].map(|v| v * x[c][c]);
    }
    for p in 0..B {
        let best =
            (p + 1..B).fold(p, |best, c| if modulus(d[c][p]) > modulus(d[best][p]) { c } else { best });
        d.swap(p, best);
        x.swap(p, best);
        let reciprocal = quotient(T::ONE, d[p][p]);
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
pub(super) fn is_singular<T: Scalar, const B: usize>(
    original: &Block<T, B>,
    d: &Block<T, B>,
    x: &Block<T, B>,
) -> bool {
    let limit = 1.0 / (SINGULAR_ROUNDINGS as f64 * T::EPSILON);
    let sensitivity = |j: usize| {
        (0..B).fold(0.0, |sum, i| sum + modulus(x[i][j]) * (modulus(original[j][i]) + modulus(d[j][i])))
    };
    !(0..B).all(|j| sensitivity(j) < limit)
}
