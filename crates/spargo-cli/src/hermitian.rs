//! Checking that dense matrices are what a Cholesky factorization takes them for.

use faer::{MatRef, traits::ComplexField};
use rayon::prelude::*;
use spargo::{Batch, Complex32, Complex64, Layout, Result, Scalar, dense::Asymmetry};

/// Mirrored entries may differ by about √ε of their file, which a computed inverse often needs.
pub const SINGLE_TOLERANCE: f64 = 3e-4;
const DOUBLE_TOLERANCE: f64 = 1e-8;

pub trait Number: Scalar + ComplexField {
    /// As NumPy calls it.
    const DTYPE: &str;
    const NAN: Self;
    fn wide(self) -> Complex64;
}

macro_rules! numbers {
    ($($Real:ident, $Complex:ident, $real:literal, $complex:literal;)+) => {$(
        impl Number for $Real {
            const DTYPE: &str = $real;
            const NAN: Self = $Real::NAN;
            fn wide(self) -> Complex64 { f64::from(self).into() }
        }
        impl Number for $Complex {
            const DTYPE: &str = $complex;
            const NAN: Self = Self::new($Real::NAN, 0.0);
            fn wide(self) -> Complex64 { Complex64::new(self.re.into(), self.im.into()) }
        }
    )+};
}
numbers!(f32, Complex32, "float32", "complex64"; f64, Complex64, "float64", "complex128";);

/// What keeps a matrix from being factored, or its system from being solved.
#[derive(Clone, Copy)]
pub enum Flaw {
    NotFinite {
        row: usize,
        column: usize,
    },
    /// The pair that differs most, below the diagonal and then above.
    Asymmetric {
        row: usize,
        column: usize,
        values: [Complex64; 2],
    },
    Indefinite {
        row: usize,
    },
    /// It has a factor, but the solution is of no use.
    Unsolved {
        residual: f64,
    },
}

impl Flaw {
    pub fn row(self) -> Option<usize> {
        match self {
            Self::NotFinite { row, .. } | Self::Asymmetric { row, .. } | Self::Indefinite { row } => {
                Some(row)
            }
            Self::Unsolved { .. } => None,
        }
    }

    /// Whether the input is to blame, and not the mathematics.
    pub fn is_of_input(self) -> bool {
        matches!(self, Self::NotFinite { .. } | Self::Asymmetric { .. })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NotFinite { .. } => "not_finite",
            Self::Asymmetric { .. } => "not_symmetric",
            Self::Indefinite { .. } => "not_positive_definite",
            Self::Unsolved { .. } => "unsolved",
        }
    }

    pub fn message(self, matrix: Option<usize>, base: usize) -> String {
        let which = matrix.map_or("the matrix".into(), |matrix| format!("matrix {matrix} of the batch"));
        let show = |z: Complex64| {
            if z.im == 0.0 { format!("{:?}", z.re) } else { format!("{:?}{:+?}j", z.re, z.im) }
        };
        match self {
            Self::NotFinite { row, column } => {
                format!("{which} holds a NaN or an infinity in row {}, column {}", row + base, column + base)
            }
            Self::Asymmetric { row, column, values } => {
                let (i, j, [below, above]) = (row + base, column + base, values.map(show));
                let word = if values.iter().all(|z| z.im == 0.0) { "symmetric" } else { "Hermitian" };
                match i == j {
                    true => {
                        format!("{which} is not {word}: its entry ({i}, {i}) is {below}, which is not real")
                    }
                    false => format!(
                        "{which} is not {word}: its entry ({i}, {j}) is {below}, but ({j}, {i}) is {above}"
                    ),
                }
            }
            Self::Indefinite { row } => format!(
                "{which} is not positive definite: the pivot in row {} is not a positive number",
                row + base
            ),
            Self::Unsolved { residual } => format!(
                "{which} is singular to working precision, or its solution is beyond the range of f64: the relative residual is {residual:.2e}"
            ),
        }
    }
}

/// Each matrix of a batch that is on the host and has no gaps.
pub fn as_faer<'a, T: Number>(batch: &'a Batch<T>) -> Result<impl Fn(usize) -> MatRef<'a, T> + Sync> {
    let (values, (rows, columns)) = (batch.values().as_slice()?, batch.shape());
    Ok(move |matrix: usize| {
        let values = &values[matrix * batch.spacing()..][..rows * columns];
        match batch.layout() {
            Layout::RowMajor => MatRef::from_row_major_slice(values, rows, columns),
            Layout::ColumnMajor => MatRef::from_column_major_slice(values, rows, columns),
        }
    })
}

/// The flaws of a batch of square matrices on the host, each with its matrix.
pub fn flaws<T: Number>(a: &Batch<T>, was_single_precision: bool) -> Result<Vec<(usize, Flaw)>> {
    let tolerance = if was_single_precision { SINGLE_TOLERANCE } else { DOUBLE_TOLERANCE };
    let (matrices, n) = (as_faer(a)?, a.shape().0);
    let flaw = |Asymmetry { matrix, .. }| (matrix, flaw(n, |i, j| matrices(matrix)[(i, j)].wide()));
    Ok(a.asymmetries(tolerance)?.into_iter().map(flaw).collect())
}

/// The worst that can be said of a matrix with an asymmetry.
fn flaw(n: usize, entry: impl Fn(usize, usize) -> Complex64 + Sync) -> Flaw {
    if let Some(k) = (0..n * n).find(|k| !entry(k / n, k % n).is_finite()) {
        return Flaw::NotFinite { row: k / n, column: k % n };
    }
    let share = |(i, j)| {
        let scale = entry(i, i).norm().min(entry(j, j).norm()).max(entry(i, j).norm());
        (((entry(i, j) - entry(j, i).conj()).norm() / scale).max(0.0), (i, j))
    };
    let pairs = (0..n).into_par_iter().flat_map_iter(|i| (0..=i).map(move |j| (i, j)));
    let (_, (row, column)) = pairs.map(share).min_by(|a, b| b.0.total_cmp(&a.0)).unwrap_or_default();
    Flaw::Asymmetric { row, column, values: [entry(row, column), entry(column, row)] }
}
