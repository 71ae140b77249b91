//! `exp` of many numbers that are not positive, in vectors. It has no fused operation, so every processor gives the same bits.
//!
//! With `n` the integer nearest to `x / ln 2`, `exp x = 2ⁿ exp r` for `|r| ≤ ½ ln 2`, where Taylor's series is short.

use std::f64::consts::{LN_2, LOG2_E};

use crate::Real;

/// The first nine bits of ln 2, whose product with `n` is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;

/// The rest, with what `LN_2` itself has lost.
const LN_2_TAIL: f64 = LN_2 - LN_2_HEAD + 2.319_046_813_846_299_6e-17;

macro_rules! exponential {
    ($name:ident, $real:ident, $degree:literal) => {
        #[inline(always)]
        pub(crate) fn $name(x: $real) -> $real {
            const INVERSE_FACTORIALS: [$real; $degree + 1] = {
                let (mut inverses, mut k, mut factorial) = ([1.0; $degree + 1], 1, 1.0f64);
                while k <= $degree {
                    factorial *= k as f64;
                    (inverses[k], k) = ((1.0 / factorial) as $real, k + 1);
                }
                inverses
            };
            // Adding this rounds to an integer, and leaves the biased exponent of 2ⁿ in the last bits.
            const SHIFTER: $real = 1.5 / $real::EPSILON + ($real::MAX_EXP - 1) as $real;
            let shifted = x * LOG2_E as $real + SHIFTER;
            let (n, power) =
                (shifted - SHIFTER, $real::from_bits(shifted.to_bits() << ($real::MANTISSA_DIGITS - 1)));
            let r = x - n * LN_2_HEAD as $real - n * LN_2_TAIL as $real;
            let series = INVERSE_FACTORIALS[..$degree]
                .iter()
                .rfold(INVERSE_FACTORIALS[$degree], |sum, term| sum * r + term);
            if n < ($real::MIN_EXP - 1) as $real { 0.0 } else { series * power }
        }
    };
}
exponential!(single, f32, 7);
exponential!(double, f64, 13);

/// What would be subnormal may become 0. A NaN stays one.
#[inline(always)]
pub fn exp_in_place<S: Real>(values: &mut [S]) {
    for x in values {
        *x = match size_of::<S>() {
            4 => bytemuck::cast(single(bytemuck::cast(*x))),
            _ => bytemuck::cast(double(bytemuck::cast(*x))),
        };
    }
}

#[test]
fn the_error_is_about_one_rounding() {
    for k in 0..100_000 {
        let x = -(f64::from(k) / 1e5).powi(3);
        assert!((double(708.0 * x) / (708.0 * x).exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
        let x = (87.0 * x) as f32;
        assert!((f64::from(single(x)) / f64::from(x).exp() - 1.0).abs() <= f64::from(f32::EPSILON), "{x}");
    }
    assert_eq!([0.0, -89.0, -1e9, f32::MIN, f32::NEG_INFINITY].map(single), [1.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!([0.0, -710.0, -1e18, f64::MIN, f64::NEG_INFINITY].map(double), [1.0, 0.0, 0.0, 0.0, 0.0]);
    assert!(single(f32::NAN).is_nan() && double(f64::NAN).is_nan());
}
