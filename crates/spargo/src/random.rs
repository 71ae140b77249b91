/// Number `index` of the stream `seed`, uniform on `[0, 1)`.
///
/// This is SplitMix64 (Steele, Lea and Flood, 2014), which can jump to any index. So threads can
/// share out a stream, and no number depends on how they do.
pub(crate) fn uniform(seed: u64, index: u64) -> f64 {
    let mix = |mut z: u64| {
        z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    let state = mix(seed).wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (mix(state) >> 11) as f64 / (1u64 << 53) as f64
}
