//! Numbers as text.

use crate::Complex64;

/// A real number, also with Fortran's exponents: `0.4D+01`, and `0.4+101` with no letter.
pub(super) fn parse_real(text: &[u8]) -> Option<f64> {
    let (value, used) = fast_float2::parse_partial(text).ok()?;
    match &text[used..] {
        [] => Some(value),
        [b'd' | b'D', exponent @ ..] => fast_float2::parse([&text[..used], b"e", exponent].concat()).ok(),
        exponent @ [b'+' | b'-', b'1'..=b'3', _, _] if text[..used].contains(&b'.') => {
            fast_float2::parse([&text[..used], b"e", exponent].concat()).ok()
        }
        _ => None,
    }
}

/// A complex number as NumPy and MATLAB write it: `1+2j`, `(1+2j)` or `2i`.
pub(super) fn parse_complex(text: &[u8]) -> Option<Complex64> {
    let bare = text.strip_prefix(b"(").and_then(|rest| rest.strip_suffix(b")")).unwrap_or(text);
    let parts = bare.strip_suffix(b"j").or(bare.strip_suffix(b"i"))?;
    let (first, used) = fast_float2::parse_partial(parts).ok()?;
    match &parts[used..] {
        [] => Some(Complex64::new(0.0, first)),
        imaginary @ [b'+' | b'-', ..] => Some(Complex64::new(first, fast_float2::parse(imaginary).ok()?)),
        _ => None,
    }
}

/// A count or an index, also in the form `3.0e+00`.
pub(super) fn parse_whole(text: &[u8]) -> Option<usize> {
    parse_real(text).filter(|value| *value >= 0.0 && value.fract() == 0.0).map(|value| value as usize)
}

/// The shortest text that reads back as the same bits. An `f32` is written as the `f64` that equals it,
/// since its own shortest text can round differently when read through an `f64`.
pub(super) fn write_real(out: &mut Vec<u8>, value: f64) {
    out.extend_from_slice(ryu::Buffer::new().format(value).as_bytes());
}

pub(super) fn write_whole(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}
