//! Checking that dense matrices are what a Cholesky factorization takes them for.

use faer::{MatRef, traits::ComplexField};
use rayon::prelude::*;
use spargo::{Batch, Complex32, Complex64, Layout, Result, Scalar};

/// The side of the squares in which a triangle is compared with its mirror image, so that both are read in whole cache lines.
const SQUARE: usize = 64;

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
    let of_matrix = |matrix: usize| {
        let entries = matrices(matrix);
        flaw(n, tolerance, |i, j| entries[(i, j)].wide()).map(|flaw| (matrix, flaw))
    };
    Ok((0..a.count()).into_par_iter().filter_map(of_matrix).collect())
}

/// A norm that cannot overflow. It is NaN if either part is.
fn size(z: Complex64) -> f64 {
    z.re.abs() / 2.0 + z.im.abs() / 2.0
}

/// A difference counts against the smaller of `|A[i,i]|` and `|A[j,j]|`, so that it is slight in both rows.
fn flaw(n: usize, tolerance: f64, entry: impl Fn(usize, usize) -> Complex64 + Sync) -> Option<Flaw> {
    let worst_in_strip = |first: usize| {
        let (end, mut worst) = (n.min(first + SQUARE), (0.0, 0, 0));
        for left in (0..end).step_by(SQUARE) {
            for (i, j) in (first..end).flat_map(|i| (left..(i + 1).min(left + SQUARE)).map(move |j| (i, j))) {
                let (below, above) = (entry(i, j), entry(j, i).conj());
                let difference = size(below - above);
                if difference != 0.0 {
                    let scale = size(entry(i, i)).min(size(entry(j, j)));
                    let share = (difference / scale.max(size(below)).max(size(above))).min(f64::INFINITY);
                    worst = if share > worst.0 { (share, i, j) } else { worst };
                }
            }
        }
        worst
    };
    let worse = |a: (f64, usize, usize), b: (f64, usize, usize)| if b.0 > a.0 { b } else { a };
    let (share, row, column) = match n {
        ..=SQUARE => worst_in_strip(0),
        _ => (0..n).into_par_iter().step_by(SQUARE).map(worst_in_strip).reduce_with(worse)?,
    };
    if share <= tolerance {
        return None;
    }
    // A NaN or an infinity differs from its mirror image by NaN, which has counted as the worst.
    let not_finite = (0..n * n).find(|k| !entry(k / n, k % n).is_finite());
    let values = [entry(row, column), entry(column, row)];
    Some(
        not_finite.map_or(Flaw::Asymmetric { row, column, values }, |k| Flaw::NotFinite {
            row: k / n,
            column: k % n,
        }),
    )
}
