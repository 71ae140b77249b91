//! Numbers as text.

use super::failure::{Outcome, quoted, refuse};
use crate::Complex64;

/// A real part, and an imaginary one if the text has it.
pub(super) type Number = (f64, Option<f64>);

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

/// A real number with a decimal comma.
pub(super) fn parse_with_comma(text: &[u8]) -> Option<f64> {
    let comma = text.iter().position(|&byte| byte == b',')?;
    parse_real(&[&text[..comma], b".", &text[comma + 1..]].concat())
}

/// A complex number as NumPy, MATLAB and Octave write it: `1+2j`, `(1+2j)`, `2i` or `(1,2)`.
pub(super) fn parse_complex(text: &[u8]) -> Option<Complex64> {
    let bare = text.strip_prefix(b"(").and_then(|rest| rest.strip_suffix(b")")).unwrap_or(text);
    if let Some(comma) = bare.iter().position(|&byte| byte == b',').filter(|_| bare.len() < text.len()) {
        return Some(Complex64::new(parse_real(&bare[..comma])?, parse_real(&bare[comma + 1..])?));
    }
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

/// Parses a file's numbers, and gathers the evidence on what a comma within one means.
#[derive(Default)]
pub(super) struct Decimals {
    has_point: bool,
    /// The first number with a comma, and its line.
    first_comma: Option<(usize, String)>,
    /// Whether some comma cannot be grouping thousands.
    is_certain: bool,
}

impl Decimals {
    pub fn parse(&mut self, text: &[u8], line: usize) -> Option<Number> {
        if let Some(value) = parse_real(text) {
            self.has_point = self.has_point || text.contains(&b'.');
            return Some((value, None));
        }
        let Some(value) = parse_with_comma(text) else {
            return parse_complex(text).map(|z| (z.re, Some(z.im)));
        };
        self.is_certain |= !matches!(text, [.., b',', _, _, _]) || !(1.0..1000.0).contains(&value.abs());
        self.first_comma.get_or_insert_with(|| (line, quoted(text)));
        Some((value, None))
    }

    /// Refuses commas that may have meant something else.
    pub fn check(self) -> Outcome<()> {
        let Some((line, number)) = self.first_comma.filter(|_| self.has_point || !self.is_certain) else {
            return Ok(());
        };
        refuse!(line line, "the comma in {number} may group thousands or mark decimals; use a point")
    }
}

/// The shortest text that reads back as the same bits. An `f32` is written as the `f64` that equals it,
/// since its own shortest text can round differently when read through an `f64`.
pub(super) fn write_real(out: &mut Vec<u8>, value: f64) {
    out.extend_from_slice(ryu::Buffer::new().format(value).as_bytes());
}

pub(super) fn write_whole(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}
