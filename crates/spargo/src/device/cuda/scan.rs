//! Prefix sums, which turn the lengths of rows into their offsets.

use super::{Define, Gpu, Grid, Program};
use crate::{Result, Vector, device::Indices};

static PROGRAM: Program = Program { name: "scan", files: &[include_str!("scan.cu")] };

const THREADS: usize = 256;

/// Each block adds up the totals of all earlier ones, so they must be few.
const MOST_BLOCKS: usize = 2048;

const DEFINES: [Define; 1] = [Define::Int("THREADS", THREADS)];

/// What a prefix sum finds out about its lengths.
pub(crate) struct Totals {
    /// It is exact even if the offsets have overflowed.
    pub sum: usize,
    pub largest: usize,
}

impl Gpu {
    /// Replaces each length by the sum of the earlier ones. The array has one more element, which gets the sum of all. This waits.
    pub fn prefix_sum(&'static self, lengths: &mut Indices) -> Result<Totals> {
        let len = lengths.len() - 1;
        let span = len.div_ceil(MOST_BLOCKS).max(1).next_multiple_of(2 * THREADS);
        let grid = Grid { blocks: len.div_ceil(span).max(1), threads: THREADS };
        let totals = Vector::<u64>::for_overwrite(2 * (grid.blocks + 1), &self.into())?;
        let (all, of_span) = (totals.slice(0..2)?, totals.slice(2..totals.len())?);
        let kernel = |name| self.kernel(&PROGRAM, &DEFINES, name);
        // SAFETY: the spans cover the lengths, and each has its totals.
        unsafe {
            kernel(c"total_spans")?.launch(grid, [lengths, &len, &span, &of_span])?;
            kernel(c"accumulate_spans")?.launch(grid, [lengths, &len, &span, &of_span, &all])?;
        }
        let all = all.to_vec()?;
        Ok(Totals { sum: all[0] as usize, largest: all[1] as usize })
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    super::compile_for_every_chip(&PROGRAM, &[DEFINES.to_vec()], &["total_spans", "accumulate_spans"]);
}
