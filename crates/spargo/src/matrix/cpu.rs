//! A sparse matrix's product and checks on the CPU.

use std::ops::Range;

use num_complex::{Complex32, Complex64};

use super::{Bsr, MAX_BLOCK_SIZE, Rows, for_each_block_size};
use crate::{
    Result, Scalar,
    device::{
        host::prefetch_past,
        parallel,
        threads::{SharedSlice, run_tasks},
    },
    scalar::{convert, table_of},
};

/// The values in one task of a product: enough to hide the cost of waking a thread.
const TASK_VALUES: usize = 1 << 16;

type Products<V, T> = [fn(&Rows, Range<usize>, &[V], &[T], &mut [T]); MAX_BLOCK_SIZE];

static F32: Products<f32, f32> = for_each_block_size!(multiply_rows::<f32, f32>);
static F64: Products<f64, f64> = for_each_block_size!(multiply_rows::<f64, f64>);
static C32: Products<Complex32, Complex32> = for_each_block_size!(multiply_rows::<Complex32, Complex32>);
static C64: Products<Complex64, Complex64> = for_each_block_size!(multiply_rows::<Complex64, Complex64>);
static NARROW_F64: Products<f32, f64> = for_each_block_size!(multiply_rows::<f32, f64>);
static NARROW_C64: Products<Complex32, Complex64> =
    for_each_block_size!(multiply_rows::<Complex32, Complex64>);

/// `y = A x`, in tasks of about equally many entries. The values of `A` may have a narrower type than `x`.
///
/// Each task then calls `finish` with its first row and its part of `y`, which is still in the cache.
pub(crate) fn product<V: Scalar, T: Scalar>(
    a: &Bsr<V>,
    x: &[T],
    y: &mut [T],
    finish: &(dyn Fn(usize, &mut [T]) + Sync),
) -> Result<()> {
    let (rows, values, b) = (a.pattern.rows(), a.values.as_slice()?, a.block_size());
    let multiply = table_of::<Products<V, T>>(&[&F32, &F64, &C32, &C64, &NARROW_F64, &NARROW_C64])[b - 1];
    let blocks_per_task = TASK_VALUES / (b * b);
    let first_row =
        |task: usize| rows.offsets[..rows.len()].partition_point(|&k| (k as usize) < task * blocks_per_task);
    let y = SharedSlice::new(y);
    run_tasks(rows.columns.len() / blocks_per_task + 1, usize::MAX, &|task| {
        let (start, end) = (first_row(task), first_row(task + 1));
        // SAFETY: the tasks' rows are disjoint.
        let own = unsafe { y.part(start * b..end * b) };
        multiply(rows, start..end, values, x, own);
        finish(start * b, own);
    });
    Ok(())
}

fn multiply_rows<V: Scalar, T: Scalar, const B: usize>(
    rows: &Rows,
    range: Range<usize>,
    values: &[V],
    x: &[T],
    y: &mut [T],
) {
    let blocks = values.as_chunks::<B>().0.as_chunks::<B>().0;
    let x = &x.as_chunks::<B>().0[..rows.width];
    for (ends, y) in rows.offsets[range.start..=range.end].windows(2).zip(y.as_chunks_mut::<B>().0) {
        let row = ends[0] as usize..ends[1] as usize;
        // Each place of the block has a sum of its own, so no addition waits for another.
        let mut sums = [[T::default(); B]; B];
        let (columns, blocks) = (&rows.columns[row.clone()], &blocks[row]);
        prefetch_past(columns.as_ptr());
        prefetch_past(blocks.as_ptr());
        for (&column, block) in columns.iter().zip(blocks) {
            if B > 1 {
                prefetch_past(block);
            }
            // SAFETY: a pattern's columns are below its width.
            let x = unsafe { x.get_unchecked(column as usize) };
            for r in 0..B {
                for c in 0..B {
                    sums[r][c] += convert::<V, T>(block[r][c]) * x[c];
                }
            }
        }
        *y = sums.map(|sums| sums[1..].iter().fold(sums[0], |total, &sum| total + sum));
    }
}

pub(super) fn first_not_finite<T: Scalar>(values: &[T]) -> Option<usize> {
    let sound = |chunk: &[T]| chunk.iter().fold(true, |sound, value| sound & value.is_finite());
    let start_unless_sound = |piece: Range<usize>| (!sound(&values[piece.clone()])).then_some(piece.start);
    let start = parallel::find_in_pieces(values.len(), TASK_VALUES, &start_unless_sound)?;
    values[start..].iter().position(|value| !value.is_finite()).map(|within| start + within)
}
