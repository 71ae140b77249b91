//! Checking that dense matrices are what a Cholesky factorization takes them for.

use faer::traits::ComplexField;
use rayon::prelude::*;
use spargo::{Batch, Complex32, Complex64, Error, Layout, Result, Scalar};

/// The side of the squares in which a triangle is compared with its mirror image, so that both are read in whole cache lines.
const SQUARE: usize = 64;

pub trait Number: Scalar + ComplexField {
    /// Mirrored entries may differ by this share, about √ε, which a computed inverse often needs.
    const TOLERANCE: f64;
    const NAN: Self;
    fn wide(self) -> Complex64;
}

macro_rules! numbers {
    ($($Real:ident, $Complex:ident, $tolerance:literal;)+) => {$(
        impl Number for $Real {
            const TOLERANCE: f64 = $tolerance;
            const NAN: Self = $Real::NAN;
            fn wide(self) -> Complex64 { f64::from(self).into() }
        }
        impl Number for $Complex {
            const TOLERANCE: f64 = $tolerance;
            const NAN: Self = Self::new($Real::NAN, 0.0);
            fn wide(self) -> Complex64 { Complex64::new(self.re.into(), self.im.into()) }
        }
    )+};
}
numbers!(f32, Complex32, 3e-4; f64, Complex64, 1e-8;);

/// What keeps a matrix from being factored.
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
}

impl Flaw {
    pub fn row(self) -> usize {
        let (Self::NotFinite { row, .. } | Self::Asymmetric { row, .. } | Self::Indefinite { row }) = self;
        row
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NotFinite { .. } => "not_finite",
            Self::Asymmetric { .. } => "not_symmetric",
            Self::Indefinite { .. } => "not_positive_definite",
        }
    }

    /// The error for a flaw of the input, or `None` for one that the factorization found.
    pub fn refusal(self, matrix: Option<usize>, base: usize) -> Option<Error> {
        let which = matrix.map_or("the matrix".into(), |matrix| format!("matrix {matrix} of the batch"));
        let show = |z: Complex64| {
            if z.im == 0.0 { format!("{:?}", z.re) } else { format!("{:?}{:+?}j", z.re, z.im) }
        };
        Some(Error::Invalid(match self {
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
            Self::Indefinite { .. } => return None,
        }))
    }
}

/// The flaws of a batch of square matrices on the host, each with its matrix.
pub fn flaws<T: Number>(a: &Batch<T>) -> Result<Vec<(usize, Flaw)>> {
    let (values, n, by_rows) = (a.values().as_slice()?, a.shape().0, a.layout() == Layout::RowMajor);
    let of_matrix = |matrix: usize| {
        let (values, stride) = (&values[matrix * a.spacing()..], a.stride());
        flaw(n, T::TOLERANCE, |i, j| values[if by_rows { i * stride + j } else { j * stride + i }].wide())
            .map(|flaw| (matrix, flaw))
    };
    Ok((0..a.count()).into_par_iter().filter_map(of_matrix).collect())
}

/// A difference counts against `√|A[i,i] A[j,j]|`, which no scaling of the unknowns changes.
fn flaw(n: usize, tolerance: f64, entry: impl Fn(usize, usize) -> Complex64 + Sync) -> Option<Flaw> {
    let worst_in_strip = |first: usize| {
        let (end, mut worst) = (n.min(first + SQUARE), (0.0, 0, 0));
        for left in (0..end).step_by(SQUARE) {
            for (i, j) in (first..end).flat_map(|i| (left..(i + 1).min(left + SQUARE)).map(move |j| (i, j))) {
                let (below, above) = (entry(i, j), entry(j, i).conj());
                let difference = (below - above).l1_norm();
                if difference != 0.0 {
                    let scale = entry(i, i).l1_norm().sqrt() * entry(j, j).l1_norm().sqrt();
                    let share =
                        (difference / scale.max(below.l1_norm()).max(above.l1_norm())).min(f64::INFINITY);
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
