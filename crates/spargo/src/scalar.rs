use std::{
    any::Any,
    fmt::{Debug, Display},
    ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign},
};

use num_complex::{Complex32, Complex64};

pub(crate) mod sealed {
    /// Plain bytes, which may be copied to a GPU.
    pub trait Element: bytemuck::Pod + Send + Sync {}

    pub trait Scalar {
        /// The spacing of the real type's numbers above 1.
        const EPSILON: f64;
        /// The type's name in kernels.
        const CUDA: &'static str;

        fn widen(self) -> num_complex::Complex64;
        /// Rounds to this type. A real type drops the imaginary part.
        fn narrow(value: num_complex::Complex64) -> Self;
    }

    pub trait Real {
        fn to_f64(self) -> f64;
        fn from_f64(value: f64) -> Self;
        fn abs(self) -> Self;
    }

    pub trait Index {
        /// The index, or `usize::MAX` if it is negative.
        fn to_usize(self) -> usize;
    }
}

/// What a [`Vector`](crate::Vector) can hold: a [`Scalar`] or an [`Index`].
pub trait Element: sealed::Element {}

impl<T: sealed::Element> Element for T {}

/// The type of a matrix's entries: `f32`, `f64`, [`Complex32`] or [`Complex64`].
pub trait Scalar:
    Element
    + sealed::Scalar
    + Debug
    + Display
    + Default
    + PartialEq
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
{
    /// The type of the real part.
    type Real: Real;
    /// `"f32"`, `"f64"`, `"complex32"` or `"complex64"`.
    const NAME: &'static str;
    /// Whether the type has an imaginary part.
    const IS_COMPLEX: bool;

    /// The number 1. The default is 0.
    const ONE: Self;

    /// The complex conjugate.
    #[must_use]
    fn conj(self) -> Self;
    /// Whether no part is a NaN or an infinity.
    fn is_finite(self) -> bool;
}

/// `f32` or `f64`.
pub trait Real: Scalar<Real = Self> + sealed::Real + PartialOrd {}

/// The type of the indices that a caller hands in: an integer of 32 or 64 bits.
pub trait Index: Element + sealed::Index + Display {}

macro_rules! scalars {
    ($real:ident, $complex:ident, $complex_name:literal, $cuda:literal) => {
        impl sealed::Element for $real {}
        impl sealed::Element for $complex {}
        impl Real for $real {}

        impl sealed::Real for $real {
            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline]
            fn from_f64(value: f64) -> Self {
                value as $real
            }
            #[inline]
            fn abs(self) -> Self {
                $real::abs(self)
            }
        }

        impl sealed::Scalar for $real {
            const EPSILON: f64 = $real::EPSILON as f64;
            const CUDA: &'static str = $cuda;

            #[inline]
            fn widen(self) -> Complex64 {
                f64::from(self).into()
            }
            #[inline]
            fn narrow(value: Complex64) -> Self {
                value.re as $real
            }
        }

        impl sealed::Scalar for $complex {
            const EPSILON: f64 = $real::EPSILON as f64;
            const CUDA: &'static str = concat!("Complex<", $cuda, ">");

            #[inline]
            fn widen(self) -> Complex64 {
                Complex64::new(self.re.into(), self.im.into())
            }
            #[inline]
            fn narrow(value: Complex64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }
        }

        impl Scalar for $real {
            type Real = $real;
            const NAME: &'static str = stringify!($real);
            const IS_COMPLEX: bool = false;
            const ONE: Self = 1.0;

            #[inline]
            fn conj(self) -> Self {
                self
            }
            #[inline]
            fn is_finite(self) -> bool {
                $real::is_finite(self)
            }
        }

        impl Scalar for $complex {
            type Real = $real;
            const NAME: &'static str = $complex_name;
            const IS_COMPLEX: bool = true;
            const ONE: Self = Self::new(1.0, 0.0);

            #[inline]
            fn conj(self) -> Self {
                Self::new(self.re, -self.im)
            }
            #[inline]
            fn is_finite(self) -> bool {
                self.re.is_finite() && self.im.is_finite()
            }
        }
    };
}
scalars!(f32, Complex32, "complex32", "float");
scalars!(f64, Complex64, "complex64", "double");

macro_rules! indices {
    ($($index:ty),+) => {$(
        impl sealed::Element for $index {}
        impl Index for $index {}

        impl sealed::Index for $index {
            #[inline]
            fn to_usize(self) -> usize {
                usize::try_from(self).unwrap_or(usize::MAX)
            }
        }
    )+};
}
indices!(i32, u32, i64, u64, usize);

/// Picks the table of kernels whose type is `Table`.
///
/// CPU kernels are reached through static tables of function pointers, one for each scalar type.
/// So they are compiled once, here, and not again in each crate that calls a generic function.
pub(crate) fn table_of<Table: Any>(tables: &[&'static dyn Any]) -> &'static Table {
    let found = tables.iter().find_map(|table| table.downcast_ref());
    found.expect("the scalar traits are sealed, and each of their types has a table")
}

/// The power of two that brings a magnitude into `[1, 2)`, as far as the range allows. Scaling by it is exact.
#[inline]
pub(crate) fn reciprocal_power_of_two(magnitude: f64) -> f64 {
    let biased_exponent = (magnitude.to_bits() >> 52 & 0x7ff).clamp(1, 2045);
    f64::from_bits((2046 - biased_exponent) << 52)
}
