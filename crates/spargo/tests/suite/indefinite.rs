//! Symmetric indefinite matrices that need pivoting, and their eigenvalues by a dense method.

use spargo::{
    Bsr, Complex64, Csr, Dense, Layout, Result,
    ldl::{Inertia, Symmetry},
};

use crate::{
    analysis::edges_of,
    hermitian::{Number, Rows, tabulate},
    support::Random,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Every entry is random.
    Dense,
    /// A sparse graph with nothing on the diagonal.
    Hollow,
    /// `[H Bᴴ; B 0]`, where `H` is indefinite and half of its diagonal is absent.
    SaddlePoint,
    /// The same with a dense `H` of low rank, whose strong diagonal promises pivots that are not there.
    LowRankHessian,
    /// A saddle point with some constraints listed twice, and some that are sums of others.
    RedundantConstraints,
    /// A mesh with whole numbers, in which many pivots cancel exactly.
    ShiftedMesh,
    /// A saddle point with a few dense constraints, most of whose unknowns are in no other and have no curvature.
    FreeUnknowns,
}

pub const KINDS: [Kind; 7] = [
    Kind::Dense,
    Kind::Hollow,
    Kind::SaddlePoint,
    Kind::LowRankHessian,
    Kind::RedundantConstraints,
    Kind::ShiftedMesh,
    Kind::FreeUnknowns,
];

pub fn mirror(value: Complex64, symmetry: Symmetry) -> Complex64 {
    if symmetry == Symmetry::Hermitian { value.conj() } else { value }
}

/// A matrix of about `n` rows, whose entries are exact in single precision.
pub fn matrix<T: Number>(kind: Kind, n: usize, symmetry: Symmetry, random: &mut Random) -> Rows<T> {
    let number = |random: &mut Random| {
        let mut part = || (64.0 * random.signed()).round() / 64.0;
        T::round(Complex64::new(part(), part())).wide()
    };
    let (mut lower, primal) = (tabulate(n, n, |_, _| Complex64::ZERO), n - n / 3);
    match kind {
        Kind::Dense => lower = tabulate(n, n, |_, _| number(random)),
        Kind::Hollow => {
            for (i, j) in Vec::from_iter((0..3 * n).map(|_| (random.below(n), random.below(n)))) {
                lower[i.max(j)][i.min(j)] = if i == j { Complex64::ZERO } else { number(random) };
            }
        }
        Kind::LowRankHessian => {
            let (primal, rank) = (n / 2 + 1, 3);
            let v = tabulate(n, rank, |_, _| number(random));
            lower = tabulate(n, n, |i, j| match (i < primal, j < primal) {
                (true, true) => (0..rank).map(|k| v[i][k] * mirror(v[j][k], symmetry)).sum(),
                (false, true) => number(random) / 16.0,
                _ => Complex64::ZERO,
            });
        }
        Kind::SaddlePoint | Kind::RedundantConstraints => {
            for i in 0..n {
                lower[i][i] = if i < primal && i % 2 == 0 { number(random) } else { Complex64::ZERO };
                (0..4).for_each(|_| lower[i][random.below(primal.min(i + 1))] = number(random));
            }
            for i in (primal + 2..n).step_by(5).filter(|_| kind == Kind::RedundantConstraints) {
                let multiple = (i % 2) as f64;
                lower[i] = (0..n).map(|j| lower[i - 1][j] + lower[i - 2][j] * multiple).collect();
            }
        }
        Kind::FreeUnknowns => {
            let (primal, dense) = (n - n / 8 - 1, 1 + random.below(3));
            (0..primal).step_by(4).for_each(|i| lower[i][i] = number(random));
            for i in primal..n {
                let entries = if i + dense >= n { 2 * primal } else { 3 };
                (0..entries).for_each(|_| lower[i][random.below(primal)] = number(random));
            }
        }
        Kind::ShiftedMesh => {
            let (n, edges) = edges_of(&format!("plane-{}", n.isqrt())).unwrap();
            let diagonal = Complex64::from(1.0 + random.below(2) as f64);
            lower = tabulate(n, n, |_, _| Complex64::ZERO);
            edges.into_iter().for_each(|(i, j)| lower[i][j] = -Complex64::ONE);
            (0..n).for_each(|i| lower[i][i] = diagonal);
        }
    }
    let entry = |i: usize, j: usize| match (i > j, i < j) {
        (true, _) => lower[i][j],
        (_, true) => mirror(lower[j][i], symmetry),
        _ => (lower[i][i] + mirror(lower[i][i], symmetry)) / 2.0,
    };
    tabulate(lower.len(), lower.len(), |i, j| T::round(entry(i, j)))
}

pub fn dense<T: Number>(rows: &Rows<T>) -> Result<Dense<'static, T>> {
    Dense::new((rows.len(), rows.len()), Layout::RowMajor, rows.concat())
}

pub fn compressed<T: Number>(rows: &Rows<T>) -> Result<Csr<'static, T>> {
    dense(rows)?.to_csr()
}

pub fn rows_of<T: Number>(a: &Bsr<T>) -> Result<Rows<Complex64>> {
    let mut rows = tabulate(a.shape().0, a.shape().1, |_, _| Complex64::ZERO);
    a.entries()?.for_each(|(i, j, value)| rows[i][j] = value.wide());
    Ok(rows)
}

/// Those of a Hermitian matrix, in double precision. Of a complex symmetric one they are its singular values, with either sign.
pub fn eigenvalues<T: Number>(a: &Rows<T>, symmetry: Symmetry) -> Vec<f64> {
    // [Re −Im; Im Re] has each eigenvalue twice, and [Re Im; Im −Re] each singular value with both signs.
    let (n, sign) = (a.len(), if symmetry == Symmetry::Hermitian { 1.0 } else { -1.0 });
    let real = faer::Mat::from_fn(2 * n, 2 * n, |i, j| {
        let z = a[i % n][j % n].wide();
        [[z.re, -sign * z.im], [z.im, sign * z.re]][i / n][j / n]
    });
    let all = real.self_adjoint_eigenvalues(faer::Side::Lower).unwrap();
    if symmetry == Symmetry::Hermitian { all.into_iter().step_by(2).collect() } else { all[n..].into() }
}

/// The inertia, unless an eigenvalue is neither clearly zero nor clear of the rounding in `T`.
pub fn inertia<T: Number>(eigenvalues: &[f64]) -> Option<Inertia> {
    let largest = eigenvalues.iter().fold(0.0, |largest: f64, it| largest.max(it.abs()));
    let count = |test: &dyn Fn(f64) -> bool| eigenvalues.iter().filter(|&&it| test(it)).count();
    let clear = 1000.0 * T::ROUNDING * largest;
    let inertia = Inertia {
        positive: count(&|it| it > clear),
        negative: count(&|it| it < -clear),
        zero: count(&|it| it.abs() <= 1e-14 * largest),
    };
    (inertia.positive + inertia.negative + inertia.zero == eigenvalues.len()).then_some(inertia)
}
