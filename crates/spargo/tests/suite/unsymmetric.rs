//! Unsymmetric matrices that need pivoting, and what a plain elimination says of them.

use spargo::{Bsr, Complex64, Coo, Result, gallery};

use crate::{
    hermitian::{Number, Rows, tabulate},
    support::{Random, changed},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Every entry is random.
    Dense,
    /// A few entries in each row, around a random permutation.
    Scattered,
    /// A shuffled triangular matrix with a full block in its middle, so that most pivots are singletons.
    Bordered,
    /// A strong diagonal, but a leading block of low rank, whose pivots fail.
    LowRankCorner,
    /// A mesh of whole numbers, in which many pivots cancel exactly.
    Mesh,
    /// Partial pivoting doubles its last column at each step.
    Wilkinson,
}

pub const KINDS: [Kind; 6] =
    [Kind::Dense, Kind::Scattered, Kind::Bordered, Kind::LowRankCorner, Kind::Mesh, Kind::Wilkinson];

fn shuffled(n: usize, random: &mut Random) -> Vec<usize> {
    let mut order = Vec::from_iter(0..n);
    (1..n).for_each(|k| order.swap(k, random.below(k + 1)));
    order
}

/// Its entries are exact in single precision.
pub fn matrix<T: Number>(kind: Kind, n: usize, random: &mut Random) -> Rows<T> {
    let number = |random: &mut Random| {
        let mut part = || (64.0 * random.signed()).round() / 64.0;
        T::round(Complex64::new(part(), part())).wide()
    };
    let (zero, one, side) = (Complex64::ZERO, Complex64::ONE, n.isqrt());
    let (rows, columns) = (shuffled(n, random), shuffled(n, random));
    let mut a = tabulate(n, n, |_, _| zero);
    match kind {
        Kind::Dense => a = tabulate(n, n, |_, _| number(random)),
        Kind::Scattered => (0..n).for_each(|i| {
            (0..3).for_each(|_| a[i][random.below(n)] = number(random));
            a[i][columns[i]] = one * 2.0;
        }),
        Kind::Bordered => {
            let core = n / 3..n - n / 3;
            for i in 0..n {
                (0..2).for_each(|_| a[rows[i]][columns[random.below(i + 1)]] = number(random));
                core.clone()
                    .filter(|_| core.contains(&i))
                    .for_each(|j| a[rows[i]][columns[j]] = number(random));
                a[rows[i]][columns[i]] = one * 2.0 + number(random);
            }
        }
        Kind::LowRankCorner => {
            let factors = tabulate(2 * n, 3, |_, _| number(random));
            a = tabulate(n, n, |i, j| match i.max(j) < n / 3 + 1 {
                true => (0..3).map(|k| factors[i][k] * factors[n + j][k]).sum::<Complex64>() + 4.0,
                false => number(random),
            });
        }
        Kind::Mesh => {
            a = tabulate(n, n, |i, j| match j as isize - i as isize {
                0 | 1 => one,
                -1 => one * [1.0, -1.0][i % 2],
                step if step.unsigned_abs() == side => one * [1.0, -1.0, 2.0][random.below(3)],
                _ => zero,
            });
        }
        Kind::Wilkinson => {
            a = tabulate(n, n, |i, j| {
                if i == j || j == n - 1 {
                    one
                } else if i > j {
                    -one
                } else {
                    zero
                }
            })
        }
    }
    tabulate(n, n, |i, j| T::round(a[i][j]))
}

/// The determinant's phase and the logarithm of its modulus, and the condition number in the 1-norm.
pub struct Reference {
    pub phase: Complex64,
    pub logarithm: f64,
    pub condition: f64,
}

/// By Gauss-Jordan elimination with complete pivoting, in double precision.
pub fn reference<T: Number>(a: &Rows<T>) -> Reference {
    let n = a.len();
    let entry = |i: usize, j: usize| if j < n { a[i][j].wide() } else { f64::from(i + n == j).into() };
    let (mut both, mut phase, mut logarithm) = (tabulate(n, 2 * n, entry), Complex64::ONE, 0.0);
    let norm = |m: &Rows<Complex64>, first: usize| {
        (first..first + n).map(|j| m.iter().map(|row| row[j].norm()).sum()).fold(0.0, f64::max)
    };
    let of_matrix = norm(&both, 0);
    for k in 0..n {
        let size = |&(i, j): &(usize, usize)| both[i][j].norm_sqr();
        let candidates = (k..n).flat_map(|i| (k..n).map(move |j| (i, j)));
        let (p, q) = candidates.max_by(|x, y| size(x).total_cmp(&size(y))).unwrap();
        both.swap(k, p);
        both.iter_mut().for_each(|row| row.swap(k, q));
        let pivot = both[k][k];
        phase *= pivot / pivot.norm() * if (p == k) == (q == k) { 1.0 } else { -1.0 };
        logarithm += pivot.norm().ln();
        let pivot_row = Vec::from_iter(both[k].iter().map(|entry| entry / pivot));
        for row in &mut both {
            let multiple = row[k];
            row.iter_mut().zip(&pivot_row).for_each(|(entry, above)| *entry -= multiple * above);
        }
        both[k] = pivot_row;
    }
    Reference { phase, logarithm, condition: of_matrix * norm(&both, n) }
}

/// A mesh of the gallery with a drift: its entries above the diagonal are weaker.
pub fn convection(name: &str) -> Result<Bsr<'static, f64>> {
    Ok(changed(&gallery::matrix(name)?, |i, j, value| if j > i { value / 2.0 } else { value }))
}

/// The generator of a Markov chain on so many separate meshes: each row adds up to zero. A step to a later state has the rate `drift`, and one back 1.
pub fn generator(name: &str, copies: usize, drift: f64) -> Result<Bsr<'static, f64>> {
    let mesh = gallery::matrix::<f64>(name)?;
    let n = mesh.shape().0;
    let mut all = Coo::new((copies * n, copies * n))?;
    for first in (0..copies * n).step_by(n) {
        for (i, j, _) in mesh.entries()?.filter(|(i, j, _)| i != j) {
            let rate = if j > i { drift } else { 1.0 };
            all.push(first + i, first + j, rate)?;
            all.push(first + i, first + i, -rate)?;
        }
    }
    Ok(all.into_csr()?.into())
}
