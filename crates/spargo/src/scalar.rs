use std::{
    any::Any,
    fmt::{Debug, Display},
    ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign},
};

use half::{bf16, f16, slice::HalfFloatSliceExt};
use num_complex::{Complex32, Complex64};

pub(crate) mod sealed {
    /// Plain bytes, which may be copied to a GPU.
    pub trait Element: bytemuck::Pod + Send + Sync {}

    pub trait Scalar {
        /// The type of the same field in double precision.
        type Wide: super::Scalar;
        /// That in single precision.
        type Narrow: super::Scalar;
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
        fn exp(self) -> Self;
        fn is_nan(&self) -> bool;
    }

    pub trait Feature: Sized {
        /// The type that arithmetic is done in.
        type Sum: super::Real;
        /// The type's name in kernels.
        const CUDA: &'static str;
        /// The type's name in messages.
        const NAME: &'static str;

        fn widen_all(from: &[Self], to: &mut [Self::Sum]);
        fn narrow_all(from: &[Self::Sum], to: &mut [Self]);
    }

    pub trait Index {
        /// The type's name in kernels.
        const CUDA: &'static str;
        /// The largest index.
        const LARGEST: u64;

        /// The index, or `usize::MAX` if it is negative.
        fn to_usize(self) -> usize;
    }
}

/// What a [`Vector`](crate::Vector) can hold: a [`Scalar`], a [`Feature`] or an [`Index`].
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

/// The type of a graph's features: `f32` or `f64`; or [`struct@f16`] or [`bf16`], which are computed with in `f32`.
pub trait Feature: Element + sealed::Feature + Debug {}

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
            #[inline]
            fn exp(self) -> Self {
                $real::exp(self)
            }
            #[inline]
            fn is_nan(&self) -> bool {
                $real::is_nan(*self)
            }
        }

        impl Feature for $real {}

        impl sealed::Feature for $real {
            type Sum = $real;
            const CUDA: &'static str = $cuda;
            const NAME: &'static str = stringify!($real);

            #[inline(always)]
            fn widen_all(from: &[Self], to: &mut [Self]) {
                to.copy_from_slice(from);
            }
            #[inline(always)]
            fn narrow_all(from: &[Self], to: &mut [Self]) {
                to.copy_from_slice(from);
            }
        }

        impl sealed::Scalar for $real {
            type Wide = f64;
            type Narrow = f32;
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
            type Wide = Complex64;
            type Narrow = Complex32;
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

/// Whether the type's parts are `f32`.
pub(crate) const fn is_single<T: Scalar>() -> bool {
    T::EPSILON > f64::EPSILON
}

/// The same number in another precision.
#[inline(always)]
pub(crate) fn convert<T: Scalar, U: Scalar>(x: T) -> U {
    U::narrow(x.widen())
}

/// The product with a real number, formed in double precision.
#[inline(always)]
pub(crate) fn scaled<T: Scalar>(x: T, factor: f64) -> T {
    T::narrow(x.widen() * factor)
}

/// `|x|`, also where its square is out of range.
#[inline(always)]
pub(crate) fn modulus<T: Scalar>(x: T) -> f64 {
    let z = x.widen();
    if !T::IS_COMPLEX {
        z.re.abs()
    } else if is_single::<T>() || z.norm_sqr().is_normal() {
        z.norm_sqr().sqrt()
    } else {
        z.norm()
    }
}

/// `x / y`, also where the square of a complex `y` is out of range.
#[inline(always)]
pub(crate) fn quotient<T: Scalar>(x: T, y: T) -> T {
    if !T::IS_COMPLEX {
        return x / y;
    }
    let scale = reciprocal_power_of_two(modulus(y));
    T::narrow(x.widen() / (y.widen() * scale) * scale)
}

macro_rules! halves {
    ($($half:ident = $cuda:literal),+) => {$(
        impl sealed::Element for $half {}
        impl Feature for $half {}

        impl sealed::Feature for $half {
            type Sum = f32;
            const CUDA: &'static str = $cuda;
            const NAME: &'static str = stringify!($half);

            #[inline(always)]
            fn widen_all(from: &[Self], to: &mut [f32]) {
                from.convert_to_f32_slice(to);
            }
            #[inline(always)]
            fn narrow_all(from: &[f32], to: &mut [Self]) {
                to.convert_from_f32_slice(from);
            }
        }
    )+};
}
halves!(f16 = "Half", bf16 = "BrainFloat");

/// One feature, in the type that it is computed with.
#[inline(always)]
pub(crate) fn widened<T: Feature>(value: T) -> T::Sum {
    let mut wide = [T::Sum::default()];
    T::widen_all(&[value], &mut wide);
    wide[0]
}

macro_rules! indices {
    ($($index:ty = $cuda:literal),+) => {$(
        impl sealed::Element for $index {}
        impl Index for $index {}

        impl sealed::Index for $index {
            const CUDA: &'static str = $cuda;
            const LARGEST: u64 = <$index>::MAX as u64;

            #[inline]
            fn to_usize(self) -> usize {
                usize::try_from(self).unwrap_or(usize::MAX)
            }
        }
    )+};
}
indices!(i32 = "int", u32 = "u32", i64 = "long long", u64 = "u64", usize = "u64");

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

/// The position of the entry of largest modulus, or 0 if there is none.
pub(crate) fn position_of_largest<T: Scalar>(v: &[T]) -> usize {
    (0..v.len()).max_by(|&i, &j| modulus(v[i]).total_cmp(&modulus(v[j]))).unwrap_or(0)
}
