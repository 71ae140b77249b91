//! The factorization on the CPU.

use std::{
    ops::Range,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use super::{
    Plan,
    block::{self, Block},
};
use crate::{
    Complex32, Complex64, MAX_BLOCK_SIZE, Scalar,
    device::threads::SharedSlice,
    ilu::{
        Fault,
        cpu::structure::{Triangle, common},
    },
    matrix::for_each_block_size,
    matrix::indices::NONE,
    scalar::{convert, table_of},
};

/// One factorization. `full` and `narrow` hold `L` and then `U`.
pub(super) struct Job<'a, T: Scalar> {
    pub plan: &'a Plan,
    pub matrix: &'a [T],
    pub pivots: SharedSlice<'a, T>,
    pub full: [SharedSlice<'a, T>; 2],
    pub narrow: Option<[SharedSlice<'a, T::Narrow>; 2]>,
    pub fault: AtomicU32,
}

type Kernels<T> = [unsafe fn(&Job<T>, Range<usize>); MAX_BLOCK_SIZE];

static F32: Kernels<f32> = for_each_block_size!(factor_rows::<f32>);
static F64: Kernels<f64> = for_each_block_size!(factor_rows::<f64>);
static C32: Kernels<Complex32> = for_each_block_size!(factor_rows::<Complex32>);
static C64: Kernels<Complex64> = for_each_block_size!(factor_rows::<Complex64>);

impl<T: Scalar> Job<'_, T> {
    /// Factors the rows in these slots of `L`.
    ///
    /// # Safety
    /// No other thread works on these slots, and the rows that they need are done or come earlier among them.
    pub unsafe fn run(&self, slots: Range<usize>) {
        // SAFETY: by the contract.
        unsafe {
            table_of::<Kernels<T>>(&[&F32, &F64, &C32, &C64])[self.plan.structure.pattern.block_size() - 1](
                self, slots,
            )
        }
    }
}

/// # Safety
/// As for [`Job::run`].
unsafe fn factor_rows<T: Scalar, const B: usize>(job: &Job<T>, slots: Range<usize>) {
    let (plan, structure) = (job.plan, &job.plan.structure);
    let (matrix, pivots) = (block::blocks::<T, B>(job.matrix), job.pivots.chunked::<B>().chunked::<B>());
    let [all_l, all_u] = job.full.map(|values| values.chunked::<B>().chunked::<B>());

    for slot in slots {
        let i = plan.lower.rows[slot] as usize;
        let stored = [plan.lower.blocks.range(slot), plan.upper.stored(i)];
        // SAFETY: these are row i's own blocks.
        let (l, u) = unsafe { (all_l.part(stored[0].clone()), all_u.part(stored[1].clone())) };
        // SAFETY: `k` is a stored block of a row that this one needs.
        let finished_u = |k: usize| unsafe { all_u.read(k) };
        for (blocks, triangle) in [(&mut *l, Triangle::Lower), (&mut *u, Triangle::Upper)] {
            blocks
                .iter_mut()
                .zip(&matrix[structure.entries(triangle, i)])
                .for_each(|(to, from)| *to = block::transpose(from));
        }
        let original = structure.diagonal(i).map_or([[T::default(); B]; B], |k| block::transpose(&matrix[k]));

        let mut d = original;
        for (e, &mirror) in plan.mirrors[stored[0].clone()].iter().enumerate() {
            let a = l[e];
            if mirror != NONE {
                block::subtract_product(&mut d, &a, &finished_u(mirror as usize));
            }
            if structure.coupled[i] {
                let (earlier, later) =
                    (plan.lower.blocks.row(slot), &plan.upper.blocks.columns[stored[1].clone()]);
                let theirs = plan.upper.stored(earlier[e] as usize);
                for (blocks, columns) in [(&mut l[e + 1..], &earlier[e + 1..]), (&mut *u, later)] {
                    for (j, k) in common(columns, &plan.upper.blocks.columns[theirs.clone()]) {
                        block::subtract_product(&mut blocks[j], &a, &finished_u(theirs.start + k));
                    }
                }
            }
        }

        let x = block::invert(d);
        // SAFETY: this is row i's own pivot.
        unsafe { pivots.write(slot, x) };
        let mut finite = scale(&x, l) & scale(&x, u);
        for (narrow, (blocks, stored)) in job.narrow.iter().flatten().zip([l, u].into_iter().zip(stored)) {
            // SAFETY: these are row i's own blocks.
            finite &= round(blocks, unsafe { narrow.part(stored.start * B * B..stored.end * B * B) });
        }
        let singular = block::is_singular(&original, &d, &x);
        if singular || !finite {
            job.fault.fetch_min(
                2 * i as u32 + if singular { Fault::Singular } else { Fault::Overflow } as u32,
                Relaxed,
            );
        }
    }
}

/// Multiplies each block by `x` from the left. Returns whether all results are finite.
#[inline(always)]
fn scale<T: Scalar, const B: usize>(x: &Block<T, B>, blocks: &mut [Block<T, B>]) -> bool {
    blocks.as_flattened_mut().iter_mut().fold(true, |finite, column| {
        *column = block::times(x, column);
        column.iter().fold(finite, |finite, value| finite & value.is_finite())
    })
}

/// Returns whether all results are finite.
#[inline(always)]
fn round<T: Scalar, const B: usize>(blocks: &[Block<T, B>], rounded: &mut [T::Narrow]) -> bool {
    rounded.iter_mut().zip(blocks.as_flattened().as_flattened()).fold(true, |finite, (to, from)| {
        *to = convert(*from);
        finite & to.is_finite()
    })
}
