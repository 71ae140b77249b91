//! Dense systems in about 32 digits, which share no code with the library.

use std::ops::{Add, Mul, Neg};

use spargo::Complex64;

use crate::hermitian::{Rows, tabulate};

/// The unevaluated sum of two numbers, of which the second is within the rounding of the first (Dekker, 1971).
#[derive(Clone, Copy, Default)]
struct Double(f64, f64);

impl Double {
    fn sum(a: f64, b: f64) -> Self {
        let (sum, part_of_b) = (a + b, (a + b) - a);
        Self(sum, (a - (sum - part_of_b)) + (b - part_of_b))
    }

    /// One step of Newton's method doubles the digits.
    fn reciprocal(self) -> Self {
        let guess = Self(1.0 / self.0, 0.0);
        guess + guess * (Self(1.0, 0.0) + -(self * guess))
    }
}

impl Add for Double {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let high = Self::sum(self.0, other.0);
        Self::sum(high.0, high.1 + (self.1 + other.1))
    }
}

impl Mul for Double {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        Self::sum(high, self.0.mul_add(other.0, -high) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl Neg for Double {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

/// A complex system as a real one with the real parts first. A real system keeps its size.
pub struct Precise {
    a: Rows<f64>,
    b: Vec<f64>,
    /// The reciprocal of each row's largest entry.
    weights: Vec<f64>,
}

pub fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::hypot)
}

/// The largest singular value, by the power method.
fn spectral_norm(a: &Rows<f64>) -> f64 {
    let mut v = Vec::from_iter((0..a.len()).map(|i| (1.0 + i as f64).sin()));
    let mut size = 0.0;
    for _ in 0..20 {
        let length = norm(v.iter().copied());
        let u = Vec::from_iter(
            a.iter().map(|row| row.iter().zip(&v).map(|(a, v)| a * (v / length)).sum::<f64>()),
        );
        size = norm(u.iter().copied());
        v = (0..a.len()).map(|j| a.iter().zip(&u).map(|(row, u)| row[j] * (u / size)).sum()).collect();
    }
    size
}

impl Precise {
    pub fn new(a: &Rows<Complex64>, b: &[Complex64], is_complex: bool) -> Self {
        let (n, size) = (a.len(), a.len() * (1 + usize::from(is_complex)));
        let entry = |i: usize, j: usize| {
            let z = a[i % n][j % n];
            [[z.re, -z.im], [z.im, z.re]][i / n][j / n]
        };
        let weights =
            (0..size).map(|i| a[i % n].iter().fold(0.0, |most, z| z.norm().max(most)).recip()).collect();
        Self { a: tabulate(size, size, entry), b: parts(b, size).collect(), weights }
    }

    /// `‖b − Ax‖ / ‖b‖`, as it is and with the rows scaled.
    pub fn residuals(&self, x: &[Complex64]) -> [f64; 2] {
        let rest = |(row, &b): (&Vec<f64>, _)| {
            let terms = row.iter().zip(parts(x, row.len()));
            terms.fold(Double(b, 0.0), |sum, (&a, x)| sum + Double(-a, 0.0) * Double(x, 0.0)).0
        };
        let r = Vec::from_iter(self.a.iter().zip(&self.b).map(rest));
        let scaled = |v: &[f64]| norm(v.iter().zip(&self.weights).map(|(v, weight)| v * weight));
        [norm(r.iter().copied()) / norm(self.b.iter().copied()), scaled(&r) / scaled(&self.b)]
    }

    /// `‖x − A⁻¹b‖ / ‖A⁻¹b‖`, and the condition number of `A` with its rows scaled.
    pub fn error_and_condition(&self, x: &[Complex64]) -> [f64; 2] {
        // Gauss–Jordan elimination with row exchanges turns [DA, I, Db] into [I, (DA)⁻¹, A⁻¹b].
        let n = self.a.len();
        let scaled = |i: usize, value: f64| Double(self.weights[i], 0.0) * Double(value, 0.0);
        let mut rows = tabulate(n, 2 * n + 1, |i, j| match j / n {
            0 => scaled(i, self.a[i][j]),
            1 => Double(f64::from(j == n + i), 0.0),
            _ => scaled(i, self.b[i]),
        });
        let norm_of_a = spectral_norm(&tabulate(n, n, |i, j| rows[i][j].0));
        for p in 0..n {
            let best = (p..n).max_by(|&i, &k| rows[i][p].0.abs().total_cmp(&rows[k][p].0.abs())).unwrap();
            rows.swap(p, best);
            let reciprocal = rows[p][p].reciprocal();
            let pivot_row = Vec::from_iter(rows[p].iter().map(|&value| value * reciprocal));
            for row in rows.iter_mut().filter(|row| row[p].0 != 0.0) {
                let multiplier = -row[p];
                (p..=2 * n).for_each(|j| row[j] = row[j] + multiplier * pivot_row[j]);
            }
            rows[p] = pivot_row;
        }
        let error = norm(rows.iter().zip(parts(x, n)).map(|(row, x)| (row[2 * n] + Double(-x, 0.0)).0));
        let norm_of_inverse = spectral_norm(&tabulate(n, n, |i, j| rows[i][n + j].0));
        [error / norm(rows.iter().map(|row| row[2 * n].0)), norm_of_a * norm_of_inverse]
    }
}

/// The real parts and then the imaginary ones, up to `count` in all.
fn parts(v: &[Complex64], count: usize) -> impl Iterator<Item = f64> {
    v.iter().map(|z| z.re).chain(v.iter().map(|z| z.im)).take(count)
}
