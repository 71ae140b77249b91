//! Seeded numbers.

/// A linear congruential generator.
pub struct Random(pub u64);

impl Random {
    /// Uniform on `[-1, 1)`.
    pub fn signed(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((self.signed() + 1.0) / 2.0 * bound as f64) as usize
    }

    pub fn vector(&mut self, len: usize) -> Vec<f64> {
        (0..len).map(|_| self.signed()).collect()
    }
}
