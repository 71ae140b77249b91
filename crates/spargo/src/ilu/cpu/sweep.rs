//! The two triangular solves on the CPU. Both work in place, in the matrix's own numbering.

use std::{ops::Range, sync::atomic::AtomicBool};

use super::{Plan, Triangles, block, schedule::Schedule};
use crate::{
    MAX_BLOCK_SIZE, Real,
    device::{host::prefetch_past, threads::SharedSlice},
    ilu::{Stage, tune::Shapes},
    matrix::for_each_block_size,
    scalar::table_of,
};

pub(super) struct Solve<'a, T> {
    pub plan: &'a Plan,
    pub block_size: usize,
    pub pivots: &'a [T],
    pub shapes: Shapes,
}

/// One sweep with a factor that is stored in `S`.
struct Sweep<'a, T, S> {
    schedule: &'a Schedule,
    values: &'a [S],
    pivots: &'a [T],
    r: &'a [T],
    z: SharedSlice<'a, T>,
}

/// The forward sweeps, and then the backward ones.
type Kernels<T, S> = [[unsafe fn(&Sweep<T, S>, Range<usize>); MAX_BLOCK_SIZE]; 2];

static F32: Kernels<f32, f32> =
    [for_each_block_size!(forward::<f32, f32>), for_each_block_size!(backward::<f32, f32>)];
static F64: Kernels<f64, f64> =
    [for_each_block_size!(forward::<f64, f64>), for_each_block_size!(backward::<f64, f64>)];
static MIXED: Kernels<f64, f32> =
    [for_each_block_size!(forward::<f64, f32>), for_each_block_size!(backward::<f64, f32>)];

impl<T: Real> Solve<'_, T> {
    /// `z = (I + U)⁻¹ (I + L)⁻¹ D⁻¹ r`.
    pub fn run<S: Real>(&self, factors: &Triangles<S>, r: &[T], z: &mut [T], done: &mut [AtomicBool]) {
        assert_eq!(z.len(), self.plan.lower.rows.len() * self.block_size);
        let (z, [forward, backward]) =
            (SharedSlice::new(z), table_of::<Kernels<T, S>>(&[&F32, &F64, &MIXED]));
        for (stage, kernels, schedule, values) in [
            (Stage::Forward, forward, &self.plan.lower, &factors.lower),
            (Stage::Backward, backward, &self.plan.upper, &factors.upper),
        ] {
            let (sweep, kernel) =
                (Sweep { schedule, values, pivots: self.pivots, r, z }, kernels[self.block_size - 1]);
            // SAFETY: the schedule runs each slot once, after those that it needs, and `z` has every row.
            schedule.run(self.shapes[stage], done, &|slots| unsafe { kernel(&sweep, slots) });
        }
    }
}

impl<T: Real, S: Real> Sweep<'_, T, S> {
    /// For each slot, its row and the pairs of a column and a block.
    #[inline(always)]
    fn rows<const B: usize>(
        &self,
        slots: Range<usize>,
    ) -> impl Iterator<Item = (usize, impl DoubleEndedIterator<Item = (&u32, &block::Block<S, B>)>)> {
        let Schedule { rows, blocks, .. } = self.schedule;
        let (columns, values) =
            (&blocks.columns[..], &block::blocks::<S, B>(self.values)[..blocks.columns.len()]);
        rows[slots.clone()].iter().zip(blocks.offsets[slots.start..].windows(2)).map(move |(&row, ends)| {
            let stored = ends[0] as usize..ends[1] as usize;
            let (columns, values) = (&columns[stored.clone()], &values[stored]);
            prefetch_past(columns.as_ptr());
            prefetch_past(values.as_ptr());
            (
                row as usize,
                columns.iter().zip(values.iter().inspect(|&block| {
                    if B > 1 {
                        prefetch_past(block)
                    }
                })),
            )
        })
    }
}

/// `z[i] = D[i]⁻¹ r[i] − Σ L[i,k] z[k]`.
///
/// # Safety
/// No other thread works on these slots, and the rows that they need are done or come earlier among them.
unsafe fn forward<T: Real, S: Real, const B: usize>(sweep: &Sweep<T, S>, slots: Range<usize>) {
    let (r, z) = (sweep.r.as_chunks::<B>().0, sweep.z.chunked::<B>());
    for ((i, entries), pivot) in
        sweep.rows::<B>(slots.clone()).zip(&block::blocks::<T, B>(sweep.pivots)[slots])
    {
        prefetch_past(pivot);
        let mut sum = block::times(pivot, &r[i]);
        // SAFETY: by the contract.
        unsafe {
            entries.for_each(|(&k, l)| block::subtract_times(&mut sum, l, &z.read(k as usize)));
            z.write(i, sum);
        }
    }
}

/// `z[i] −= Σ U[i,j] z[j]`. The nearest row is the latest to be ready, so its term comes last.
///
/// # Safety
/// As for [`forward`].
unsafe fn backward<T: Real, S: Real, const B: usize>(sweep: &Sweep<T, S>, slots: Range<usize>) {
    let z = sweep.z.chunked::<B>();
    for (i, entries) in sweep.rows::<B>(slots) {
        // SAFETY: by the contract.
        unsafe {
            let mut sum = z.read(i);
            entries.rev().for_each(|(&j, u)| block::subtract_times(&mut sum, u, &z.read(j as usize)));
            z.write(i, sum);
        }
    }
}
