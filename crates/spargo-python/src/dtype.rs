//! The types of elements, and the step from one that is known at run time to generic code.

use spargo::{Complex32, Complex64, Element, bf16, f16};

/// A type as DLPack describes it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct DType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DType {
    /// As NumPy calls it.
    pub fn name(self) -> String {
        let kind = match (self.code, self.lanes) {
            (0, 1) => "int",
            (1, 1) => "uint",
            (2, 1) => "float",
            (4, 1) => "bfloat",
            (5, 1) => "complex",
            (6, 1) => return "bool".into(),
            _ => "unknown",
        };
        format!("{kind}{}", self.bits)
    }
}

pub trait Typed: Element {
    const DTYPE: DType;
}

macro_rules! typed {
    ($($Type:ty = $code:literal),+) => {$(
        impl Typed for $Type {
            const DTYPE: DType = DType { code: $code, bits: (8 * size_of::<Self>()) as u8, lanes: 1 };
        }
    )+};
}
typed!(i32 = 0, i64 = 0, f16 = 2, f32 = 2, f64 = 2, bf16 = 4, Complex32 = 5, Complex64 = 5);

/// Evaluates an expression, which gives a result, with `T` as the one of a family of types that `dtype` names.
macro_rules! typed_as {
    ($dtype:expr, $T:ident: Scalar => $body:expr) => {
        typed_as!($dtype, $T: [f32, f64, spargo::Complex32, spargo::Complex64] => $body)
    };
    ($dtype:expr, $T:ident: Real => $body:expr) => { typed_as!($dtype, $T: [f32, f64] => $body) };
    ($dtype:expr, $T:ident: Feature => $body:expr) => { typed_as!($dtype, $T: [f32, f64, spargo::f16, spargo::bf16] => $body) };
    ($dtype:expr, $T:ident: Index => $body:expr) => { typed_as!($dtype, $T: [i32, i64] => $body) };
    ($dtype:expr, $T:ident: [$($Type:ty),+] => $body:expr) => {
        match $dtype {
            $(<$Type as $crate::dtype::Typed>::DTYPE => {
                type $T = $Type;
                $body
            })+
            other => Err(spargo::Error::Invalid(format!("an array of {} cannot be used here", other.name()))),
        }
    };
}
pub(crate) use typed_as;
