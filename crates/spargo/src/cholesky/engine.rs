//! What each device does for a factor.

use crate::{
    Pattern, Result, Vector,
    dense::View,
    multifrontal::{Inverted, Substitutions},
};

/// How a factorization ended. Columns are in the supernodes' numbering.
pub(super) enum Outcome {
    Factored {
        /// The column whose pivot has the least ratio to the matrix's diagonal entry, and that ratio.
        weakest: Option<(usize, f64)>,
        lifted_pivots: usize,
    },
    /// The first column whose pivot is not a positive number.
    Indefinite(usize),
    /// With the position of a value that its mirror image does not match.
    Asymmetric(usize),
}

/// A pivot's ratio, packed above its column. Positive numbers order as their bits do, so the weakest pivot gives the least.
pub(super) fn ratio_and_column(ratio: f64, column: usize) -> u64 {
    u64::from((ratio as f32).to_bits()) << 32 | column as u64
}

impl Outcome {
    /// Given the least [`ratio_and_column`], which has all its bits set if there is no pivot.
    pub fn factored(least: u64, lifted_pivots: usize) -> Self {
        let unpacked = || (least as u32 as usize, f32::from_bits((least >> 32) as u32).into());
        Self::Factored { weakest: (least != u64::MAX).then(unpacked), lifted_pivots }
    }
}

pub(super) trait Engine<T>: Send + Sync {
    /// Factors `A + shift I`, given the values of the analyzed pattern on the engine's device. This waits.
    /// With a threshold, lost pivots are [`lifted`](crate::dense::pivots::lifted).
    fn factor(&mut self, values: &Vector<T>, shift: f64, threshold: Option<f64>) -> Result<Outcome>;

    /// The diagonal of the matrix that was just factored with these arguments, in the order of elimination.
    fn matrix_diagonal(&self, values: &Vector<T>, shift: f64) -> Result<Vec<f64>>;

    /// # Safety
    /// `b` is on the engine's device, has the factor's rows, and may be written.
    unsafe fn solve(&mut self, b: View<T>, substitutions: Substitutions) -> Result<()>;

    /// Each supernode's front in its own columns, by columns, one after the other. What is above the diagonal is arbitrary.
    fn panels(&self) -> Result<Vector<'_, T>>;

    /// They are all of the factor's values.
    fn panels_mut(&mut self) -> Result<Vector<'_, T>>;

    /// The analyzed pattern, on the engine's device.
    fn pattern(&self) -> &Pattern;

    /// A [selected inversion](crate::multifrontal::Inversion), on the diagonal and perhaps on that pattern.
    fn invert(&mut self, seed: Option<[View<T>; 2]>, wants_entries: bool) -> Result<Inverted<T>>;

    /// `Σ ln L[j,j]`.
    fn log_diagonal(&self) -> Result<f64>;
}
