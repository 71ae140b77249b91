//! Dense Hermitian matrices, and plain references for their factors.

use std::f64::consts::PI;

use spargo::{Batch, Complex32, Complex64, Dense, Device, Layout, Result, Scalar, dense::Triangle};

use crate::support::Random;

pub trait Number: Scalar {
    const ROUNDING: f64;
    fn wide(self) -> Complex64;
    fn round(z: Complex64) -> Self;
}

macro_rules! numbers {
    ($($Real:ident, $Complex:ident;)+) => {$(
        impl Number for $Real {
            const ROUNDING: f64 = $Real::EPSILON as f64;
            fn wide(self) -> Complex64 { f64::from(self).into() }
            fn round(z: Complex64) -> Self { z.re as $Real }
        }
        impl Number for $Complex {
            const ROUNDING: f64 = $Real::EPSILON as f64;
            fn wide(self) -> Complex64 { Complex64::new(self.re.into(), self.im.into()) }
            fn round(z: Complex64) -> Self { Self::new(z.re as $Real, z.im as $Real) }
        }
    )+};
}
numbers!(f32, Complex32; f64, Complex64;);

/// A matrix on the host, as its rows.
pub type Rows<T> = Vec<Vec<T>>;

pub fn tabulate<T>(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> T) -> Rows<T> {
    (0..rows).map(|i| (0..columns).map(|j| entry(i, j)).collect()).collect()
}

pub fn random<T: Number>(rows: usize, columns: usize, random: &mut Random) -> Rows<T> {
    tabulate(rows, columns, |_, _| T::round(Complex64::new(random.signed(), random.signed())))
}

/// `Q Λ Qᴴ`, where `Q` is the cosine transform with random phases, and `Λ` falls from `scale` by a factor
/// of `condition`, in a random order.
pub fn positive_definite<T: Number>(n: usize, condition: f64, scale: f64, random: &mut Random) -> Rows<T> {
    let mut spectrum: Vec<_> =
        (0..n).map(|k| scale * condition.powf(-(k as f64) / (n.max(2) - 1) as f64)).collect();
    (1..n).for_each(|k| spectrum.swap(k, random.below(k + 1)));
    let cosines: Vec<_> = (0..2 * n).map(|k| (PI * k as f64 / n as f64).cos()).collect();
    let wave = |d: usize| {
        (1..n).fold(spectrum[0] / 2.0, |sum, k| sum + spectrum[k] * cosines[k * d % (2 * n)]) / n as f64
    };
    let waves: Vec<_> = (0..2 * n).map(wave).collect();
    let phases: Vec<_> =
        (0..n).map(|_| if T::IS_COMPLEX { PI * random.signed() } else { 0.0 }).map(Complex64::cis).collect();
    tabulate(n, n, |i, j| T::round(phases[i] * phases[j].conj() * (waves[i.abs_diff(j)] + waves[i + j + 1])))
}

/// The textbook factor, in the precision of `T`.
pub fn cholesky<T: Number>(a: &Rows<T>) -> Rows<T> {
    let mut l = tabulate(a.len(), a.len(), |_, _| T::default());
    for i in 0..a.len() {
        for j in 0..=i {
            let rest = a[i][j] - (0..j).fold(T::default(), |sum, k| sum + l[i][k] * l[j][k].conj());
            l[i][j] =
                T::round(if i == j { rest.wide().re.sqrt().into() } else { rest.wide() / l[j][j].wide().re });
        }
    }
    l
}

/// `start − Σ x y`, as if in twice the precision.
fn subtract_products(start: f64, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, error) = pairs.fold((start, 0.0), |(sum, error), (x, y)| {
        let next = sum - x * y;
        let taken = sum - next;
        (next, error + (sum - (next + taken)) + (taken - x * y) - x.mul_add(y, -x * y))
    });
    sum + error
}

/// `‖A − L Lᴴ‖ / ‖A‖` in the Frobenius norm, over the lower triangle.
pub fn factor_error<T: Number>(a: &Rows<T>, l: &Rows<T>) -> f64 {
    let (mut error, mut norm) = (0.0f64, f64::MIN_POSITIVE);
    for (i, j) in (0..a.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let pairs = || l[i][..=j].iter().zip(&l[j]).map(|(x, y)| (x.wide(), y.wide()));
        let re =
            subtract_products(a[i][j].wide().re, pairs().flat_map(|(x, y)| [(x.re, y.re), (x.im, y.im)]));
        let terms = pairs().take_while(|_| T::IS_COMPLEX).flat_map(|(x, y)| [(x.im, y.re), (-x.re, y.im)]);
        error = error.hypot(re.hypot(subtract_products(a[i][j].wide().im, terms)));
        norm = norm.hypot(a[i][j].wide().norm());
    }
    error / norm
}

pub fn adjoint<T: Number>(a: &Rows<T>) -> Rows<T> {
    tabulate(a.first().map_or(0, Vec::len), a.len(), |i, j| a[j][i].conj())
}

pub fn product<T: Number>(a: &Rows<T>, b: &Rows<T>) -> Rows<T> {
    let entry =
        |i: usize, j: usize| T::round(a[i].iter().zip(b).map(|(x, row)| x.wide() * row[j].wide()).sum());
    tabulate(a.len(), b.first().map_or(0, Vec::len), entry)
}

/// Checks that `‖a − b‖ ≤ roundings × ε ‖b‖`.
#[track_caller]
pub fn assert_close<T: Number>(a: &Rows<T>, b: &Rows<T>, roundings: f64) {
    assert!(a.iter().map(Vec::len).eq(b.iter().map(Vec::len)));
    let pairs = || a.iter().flatten().zip(b.iter().flatten()).map(|(a, b)| (a.wide(), b.wide()));
    let (difference, norm) =
        pairs().fold((0.0, 0.0), |sums, (a, b)| (sums.0 + (a - b).norm_sqr(), sums.1 + b.norm_sqr()));
    assert!(
        difference.sqrt() <= roundings * T::ROUNDING * norm.sqrt(),
        "{} rows of {} are off by {:e}",
        a.len(),
        T::NAME,
        (difference / norm).sqrt()
    );
}

/// How matrices lie in memory. All the rest of it holds NaN, so reading or writing there shows.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    pub layout: Layout,
    /// `None` is the whole matrix.
    pub triangle: Option<Triangle>,
    pub gap: usize,
}

pub const STORAGES: [Storage; 4] = [
    Storage { layout: Layout::ColumnMajor, triangle: Some(Triangle::Lower), gap: 3 },
    Storage { layout: Layout::RowMajor, triangle: Some(Triangle::Lower), gap: 0 },
    Storage { layout: Layout::ColumnMajor, triangle: Some(Triangle::Upper), gap: 0 },
    Storage { layout: Layout::RowMajor, triangle: Some(Triangle::Upper), gap: 1 },
];

impl Storage {
    pub fn whole(self) -> Self {
        Self { triangle: None, ..self }
    }

    /// The stride and the spacing.
    fn steps(self, (rows, columns): (usize, usize)) -> (usize, usize) {
        let (lines, length) = if self.layout == Layout::RowMajor { (rows, columns) } else { (columns, rows) };
        (length + self.gap, lines * (length + self.gap) + self.gap)
    }

    /// Where an entry of a whole matrix or of a lower triangle is, and whether it is conjugated there.
    fn place(self, shape: (usize, usize), matrix: usize, i: usize, j: usize) -> Option<(usize, bool)> {
        let ((stride, spacing), upper) = (self.steps(shape), self.triangle == Some(Triangle::Upper));
        let (line, within) = if (self.layout == Layout::RowMajor) != upper { (i, j) } else { (j, i) };
        (self.triangle.is_none() || j <= i).then_some((matrix * spacing + line * stride + within, upper))
    }

    pub fn batch<T: Number>(self, matrices: &[Rows<T>], device: &Device) -> Result<Batch<'static, T>> {
        let shape = (matrices[0].len(), matrices[0].first().map_or(0, Vec::len));
        let (stride, spacing) = self.steps(shape);
        let mut values = vec![T::round(f64::NAN.into()); matrices.len() * spacing];
        for (matrix, rows) in matrices.iter().enumerate() {
            for (i, j) in (0..shape.0).flat_map(|i| (0..shape.1).map(move |j| (i, j))) {
                if let Some((k, conjugate)) = self.place(shape, matrix, i, j) {
                    values[k] = if conjugate { rows[i][j].conj() } else { rows[i][j] };
                }
            }
        }
        Batch::with_strides(matrices.len(), shape, self.layout, stride, spacing, values)?.to(device)
    }

    pub fn dense<T: Number>(self, rows: &Rows<T>, device: &Device) -> Result<Dense<'static, T>> {
        self.batch(std::slice::from_ref(rows), device)?.matrix(0)?.to(device)
    }

    /// The matrices, or their lower triangles with zeros above. Checks that all else is still NaN.
    pub fn read_batch<T: Number>(self, batch: &Batch<T>) -> Result<Vec<Rows<T>>> {
        let (mut values, shape) = (batch.values().to_vec()?, batch.shape());
        let mut take = |(k, conjugate): (usize, bool)| {
            let value = std::mem::replace(&mut values[k], T::round(f64::NAN.into()));
            if conjugate { value.conj() } else { value }
        };
        let read = |matrix| {
            tabulate(shape.0, shape.1, |i, j| self.place(shape, matrix, i, j).map_or(T::default(), &mut take))
        };
        let matrices = (0..batch.count()).map(read).collect();
        assert!(values.iter().all(|value| !value.is_finite()), "something was written outside {self:?}");
        Ok(matrices)
    }

    pub fn read<T: Number>(self, dense: &Dense<T>) -> Result<Rows<T>> {
        Ok(self.read_batch(&dense.view().into())?.remove(0))
    }
}

/// A matrix that the library has made, and so has no gaps.
pub fn rows_of<T: Number>(dense: &Dense<T>) -> Result<Rows<T>> {
    Storage { layout: dense.layout(), triangle: None, gap: 0 }.read(dense)
}
