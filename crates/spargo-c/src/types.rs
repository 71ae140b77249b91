//! The constants that name types and layouts. No two have the same value, so arguments that are swapped are refused.

use std::ffi::c_int;

use spargo::{Layout, Result, dense::Triangle, ldl::Symmetry};

use crate::status::invalid;

/// The type of the values: SPARGO_F32, SPARGO_F64, SPARGO_COMPLEX_F32 or SPARGO_COMPLEX_F64.
pub type spargo_value_type = c_int;
/// float.
pub const SPARGO_F32: spargo_value_type = 101;
/// double.
pub const SPARGO_F64: spargo_value_type = 102;
/// float complex.
pub const SPARGO_COMPLEX_F32: spargo_value_type = 103;
/// double complex.
pub const SPARGO_COMPLEX_F64: spargo_value_type = 104;
/// IEEE half precision, only for the features of a graph.
pub const SPARGO_F16: spargo_value_type = 105;
/// bfloat16, only for the features of a graph.
pub const SPARGO_BF16: spargo_value_type = 106;

/// The type of the indices: SPARGO_I32 or SPARGO_I64.
pub type spargo_index_type = c_int;
/// int32_t.
pub const SPARGO_I32: spargo_index_type = 201;
/// int64_t.
pub const SPARGO_I64: spargo_index_type = 202;

/// The order of the entries of a block or of a dense matrix: SPARGO_ROW_MAJOR or SPARGO_COLUMN_MAJOR.
pub type spargo_layout = c_int;
/// Row after row, as in C.
pub const SPARGO_ROW_MAJOR: spargo_layout = 301;
/// Column after column, as in Fortran.
pub const SPARGO_COLUMN_MAJOR: spargo_layout = 302;

/// The half of a dense matrix that is used: SPARGO_LOWER or SPARGO_UPPER.
pub type spargo_triangle = c_int;
/// The diagonal and what is below it.
pub const SPARGO_LOWER: spargo_triangle = 401;
/// The diagonal and what is above it.
pub const SPARGO_UPPER: spargo_triangle = 402;

/// How the two triangles of a matrix are related: SPARGO_SYMMETRIC or, for complex values, also SPARGO_HERMITIAN.
pub type spargo_symmetry = c_int;
/// The matrix is its own transpose.
pub const SPARGO_SYMMETRIC: spargo_symmetry = 501;
/// The matrix is its own conjugate transpose.
pub const SPARGO_HERMITIAN: spargo_symmetry = 502;

pub(crate) fn symmetry_of(symmetry: spargo_symmetry) -> Result<Symmetry> {
    match symmetry {
        SPARGO_SYMMETRIC => Ok(Symmetry::Symmetric),
        SPARGO_HERMITIAN => Ok(Symmetry::Hermitian),
        _ => Err(invalid!("the symmetry must be SPARGO_SYMMETRIC or SPARGO_HERMITIAN, not {symmetry}")),
    }
}

pub(crate) fn layout_of(layout: spargo_layout) -> Result<Layout> {
    match layout {
        SPARGO_ROW_MAJOR => Ok(Layout::RowMajor),
        SPARGO_COLUMN_MAJOR => Ok(Layout::ColumnMajor),
        _ => Err(invalid!("the layout must be SPARGO_ROW_MAJOR or SPARGO_COLUMN_MAJOR, not {layout}")),
    }
}

pub(crate) fn triangle_of(triangle: spargo_triangle) -> Result<Triangle> {
    match triangle {
        SPARGO_LOWER => Ok(Triangle::Lower),
        SPARGO_UPPER => Ok(Triangle::Upper),
        _ => Err(invalid!("the triangle must be SPARGO_LOWER or SPARGO_UPPER, not {triangle}")),
    }
}

/// Evaluates an expression, which gives a result, with `T` as the type of a family that a constant names.
macro_rules! with_type {
    ($code:expr, $T:ident: Scalar => $body:expr) => {
        with_type!($code, "value_type", $T: [
            SPARGO_F32 = f32, SPARGO_F64 = f64, SPARGO_COMPLEX_F32 = spargo::Complex32, SPARGO_COMPLEX_F64 = spargo::Complex64
        ] => $body)
    };
    ($code:expr, $T:ident: Real => $body:expr) => {
        with_type!($code, "value_type", $T: [SPARGO_F32 = f32, SPARGO_F64 = f64] => $body)
    };
    ($code:expr, $T:ident: Feature => $body:expr) => {
        with_type!($code, "value_type", $T: [
            SPARGO_F32 = f32, SPARGO_F64 = f64, SPARGO_F16 = spargo::f16, SPARGO_BF16 = spargo::bf16
        ] => $body)
    };
    ($code:expr, $T:ident: Index => $body:expr) => {
        with_type!($code, "index_type", $T: [SPARGO_I32 = i32, SPARGO_I64 = i64] => $body)
    };
    ($code:expr, $name:literal, $T:ident: [$($CONSTANT:ident = $Type:ty),+] => $body:expr) => {
        match $code {
            $($crate::types::$CONSTANT => {
                type $T = $Type;
                $body
            })+
            other => Err($crate::status::invalid!(
                "{} must be one of {}, not {other}", $name, [$(stringify!($CONSTANT)),+].join(", ")
            )),
        }
    };
}
pub(crate) use with_type;
