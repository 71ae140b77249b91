//! The two triangular solves on the CPU. Both work in place, in the matrix's own numbering.

use std::{ops::Range, sync::atomic::AtomicBool};

use super::{
    Plan, Triangles,
    block::{self, Block},
    schedule::Schedule,
};
use crate::{
    Complex32, Complex64, MAX_BLOCK_SIZE, Scalar,
    device::{
        host::{prefetch, prefetch_past},
        threads::SharedSlice,
    },
    ilu::{Stage, tune::Shapes},
    matrix::for_each_block_size,
    scalar::table_of,
};

/// With large blocks, a run is too short for the processor to learn where in the vectors it is going.
const ROWS_AHEAD: usize = 12;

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

macro_rules! kernels {
    ($($NAME:ident: $T:ty, $S:ty;)+) => {$(
        static $NAME: Kernels<$T, $S> =
            [for_each_block_size!(forward::<$T, $S>), for_each_block_size!(backward::<$T, $S>)];
    )+};
}
kernels! {
    F32: f32, f32;
    F64: f64, f64;
    MIXED: f64, f32;
    C32: Complex32, Complex32;
    C64: Complex64, Complex64;
    COMPLEX_MIXED: Complex64, Complex32;
}

impl<T: Scalar> Solve<'_, T> {
    /// `z = (I + U)⁻¹ (I + L)⁻¹ D⁻¹ r`.
    pub fn run<S: Scalar>(&self, factors: &Triangles<S>, r: &[T], z: &mut [T], done: &mut [AtomicBool]) {
        assert_eq!(z.len(), self.plan.lower.rows.len() * self.block_size);
        let (z, [forward, backward]) = (
            SharedSlice::new(z),
            table_of::<Kernels<T, S>>(&[&F32, &F64, &MIXED, &C32, &C64, &COMPLEX_MIXED]),
        );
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

impl<T: Scalar, S: Scalar> Sweep<'_, T, S> {
    /// Calls `work` with each slot, its row, and that row's columns and blocks.
    #[inline(always)]
    fn for_each_row<const B: usize, const READS_R: bool>(
        &self,
        slots: Range<usize>,
        work: impl Fn(usize, usize, &[u32], &[Block<S, B>]),
    ) {
        let Schedule { rows, blocks, .. } = self.schedule;
        let (columns, values) =
            (&blocks.columns[..], &block::blocks::<S, B>(self.values)[..blocks.columns.len()]);
        let ahead = |slot: usize| rows.get(slot + ROWS_AHEAD).map_or(0, |&row| row as usize * B);
        let rows = rows[slots.clone()].iter().zip(blocks.offsets[slots.start..].windows(2));
        for (slot, (&row, ends)) in slots.zip(rows) {
            let stored = ends[0] as usize..ends[1] as usize;
            let (columns, values) = (&columns[stored.clone()], &values[stored]);
            prefetch_past(columns.as_ptr());
            prefetch_past(values.as_ptr());
            if B > 2 {
                prefetch(self.z.as_ptr().wrapping_add(ahead(slot)), B);
                if READS_R {
                    prefetch(self.r.as_ptr().wrapping_add(ahead(slot)), B);
                }
            }
            work(slot, row as usize, columns, values);
        }
    }
}

/// `sum −= Σ block × z[column]`.
///
/// # Safety
/// The columns' rows of `z` are done.
#[inline(always)]
unsafe fn subtract_terms<'a, T: Scalar, S: Scalar, const B: usize>(
    mut sum: [T; B],
    terms: impl Iterator<Item = (&'a u32, &'a Block<S, B>)>,
    z: SharedSlice<[T; B]>,
) -> [T; B] {
    for (&column, block) in terms {
        if B > 1 {
            prefetch_past(block);
        }
        // SAFETY: by the contract.
        block::subtract_times(&mut sum, block, &unsafe { z.read(column as usize) });
    }
    sum
}

/// `z[i] = D[i]⁻¹ r[i] − Σ L[i,k] z[k]`.
///
/// # Safety
/// No other thread works on these slots, and the rows that they need are done or come earlier among them.
unsafe fn forward<T: Scalar, S: Scalar, const B: usize>(sweep: &Sweep<T, S>, slots: Range<usize>) {
    let (r, z, pivots) =
        (sweep.r.as_chunks::<B>().0, sweep.z.chunked::<B>(), block::blocks::<T, B>(sweep.pivots));
    sweep.for_each_row::<B, true>(
        slots,
        #[inline(always)]
        move |slot, i, columns, blocks| {
            prefetch_past(&pivots[slot]);
            // SAFETY: by the contract.
            unsafe {
                z.write(i, subtract_terms(block::times(&pivots[slot], &r[i]), columns.iter().zip(blocks), z))
            }
        },
    )
}

/// `z[i] −= Σ U[i,j] z[j]`. The nearest row is the latest to be ready, so its term comes last. The
/// others come in the order of memory, since going backwards defeats the processor's prefetcher.
///
/// # Safety
/// As for [`forward`].
unsafe fn backward<T: Scalar, S: Scalar, const B: usize>(sweep: &Sweep<T, S>, slots: Range<usize>) {
    let z = sweep.z.chunked::<B>();
    sweep.for_each_row::<B, false>(
        slots,
        #[inline(always)]
        move |_, i, columns, blocks| {
            // SAFETY: by the contract.
            unsafe {
                let terms = || columns.iter().zip(blocks);
                let sum = subtract_terms(z.read(i), terms().skip(1), z);
                z.write(i, subtract_terms(sum, terms().next().into_iter(), z))
            }
        },
    )
}
