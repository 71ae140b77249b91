//! SplitMix64 (Steele, Lea and Flood, 2014), which can jump to any index. So threads can share out a
//! stream, and no number depends on how they do.

/// A bijection in which each bit of the result depends on every bit of `z`.
#[inline]
pub(crate) fn mix(mut z: u64) -> u64 {
    z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

/// Number `index` of the stream `seed`.
pub(crate) fn bits(seed: u64, index: u64) -> u64 {
    mix(mix(seed).wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// Number `index` of the stream `seed`, standard normal, by the method of Box and Muller.
pub(crate) fn normal(seed: u64, index: u64) -> f64 {
    let radius = (-2.0 * (1.0 - uniform(seed, 2 * index)).ln()).sqrt();
    radius * (std::f64::consts::TAU * uniform(seed, 2 * index + 1)).cos()
}

/// Number `index` of the stream `seed`, uniform with mean 0 and variance 1.
pub(crate) fn standardized(seed: u64, index: u64) -> f64 {
    (uniform(seed, index) - 0.5) * 12f64.sqrt()
}

/// Number `index` of the stream `seed`, uniform on `[0, 1)`.
pub(crate) fn uniform(seed: u64, index: u64) -> f64 {
    (bits(seed, index) >> 11) as f64 / (1u64 << 53) as f64
}

/// A bijection of the numbers below 2³¹ that hides their order. It is cheap on a GPU too.
#[inline]
pub(crate) fn scramble(mut x: u32) -> u32 {
    const MASK: u32 = u32::MAX >> 1;
    x = x.wrapping_add(1).wrapping_mul(0x2c1b_3c6d) & MASK;
    x = (x ^ x >> 15).wrapping_mul(0x297a_2d39) & MASK;
    x ^ x >> 14
}

/// A key that orders positive sizes by their leading 16 bits, and then by a hash of their indices. So rounding errors decide no tie.
#[inline]
pub(crate) fn rank(size: f64, index: u32) -> u64 {
    // The factor moves round numbers away from where their leading bits change.
    let leading = (size as f32 * (1.0 + 3.0 / 131_072.0)).to_bits() >> 8;
    u64::from(leading) << 32 | u64::from(scramble(index))
}
