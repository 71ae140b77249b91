//! The types that the command computes in.

use faer::{MatRef, traits::ComplexField};
use spargo::{Batch, Complex32, Complex64, Layout, Result, Scalar};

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
