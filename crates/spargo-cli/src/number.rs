//! The types that the command computes in.

use spargo::{Complex32, Complex64, Scalar};

pub trait Number: Scalar {
    /// As NumPy calls it.
    const DTYPE: &str;
}

macro_rules! numbers {
    ($($Type:ident = $name:literal),+) => {$(
        impl Number for $Type {
            const DTYPE: &str = $name;
        }
    )+};
}
numbers!(f32 = "float32", f64 = "float64", Complex32 = "complex64", Complex64 = "complex128");
