//! The types that the command computes in.

use spargo::{Complex32, Complex64, Scalar};

pub trait Number: Scalar {
    /// As NumPy calls it.
    const DTYPE: &str;

    fn to_complex(self) -> Complex64;
}

macro_rules! numbers {
    ($($Type:ident in $Complex:ident = $name:literal;)+) => {$(
        impl Number for $Type {
            const DTYPE: &str = $name;

            fn to_complex(self) -> Complex64 {
                let z = $Complex::from(self);
                Complex64::new(z.re.into(), z.im.into())
            }
        }
    )+};
}
numbers! {
    f32 in Complex32 = "float32";
    f64 in Complex64 = "float64";
    Complex32 in Complex32 = "complex64";
    Complex64 in Complex64 = "complex128";
}
