//! The constrained form. `blocks.rs` has the blocks' layout.

use std::ops::Range;

use rayon::prelude::*;

use super::{Cpu, products::for_each_run, set_each, vectorised};
use crate::{
    Progress, Result, Vector,
    device::{host, threads::SharedSlice},
    vecchia::{
        blocks::{Blocks, stored_entries},
        columns::Columns,
        engine::{Evaluator, Formula, Numbers, Operands},
        samples::Anomalies,
    },
};

/// The blocks that a thread takes at a time.
const RUN: usize = 128;

/// The two rows of each stored entry of a block.
fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> {
    let diagonal = move |distance: usize| (0..size).zip((distance..size).chain(0..distance));
    (0..size).flat_map(diagonal).take(stored_entries(size))
}

fn stored(start: u64, size: usize) -> Range<usize> {
    start as usize..start as usize + stored_entries(size)
}

pub(super) fn store_blocks(x: &Anomalies, lambda: f64, blocks: &mut Blocks) -> Result<()> {
    let (rows, starts, values) =
        (blocks.columns.rows(), blocks.starts.as_slice()?, SharedSlice::new(blocks.values.as_mut_slice()?));
    for_each_run(x, &blocks.columns, &Progress::default(), |products, run| {
        for (j, sites) in run.iter().map(|&j| (j as usize, rows.row(j as usize))) {
            products.advance(sites, j)?;
            // SAFETY: each column is in one run, and the blocks are disjoint.
            let block = unsafe { values.part(stored(starts[j], sites.len())) };
            pairs(sites.len())
                .enumerate()
                .for_each(|(k, (a, b))| block[k] = products.of(products.seat(a))[products.seat(b)]);
            block[..sites.len()].iter_mut().for_each(|entry| *entry += lambda);
        }
        Ok(())
    })
}

impl Evaluator for Cpu {
    fn multiply(
        &self,
        blocks: &Blocks,
        scale: f64,
        v: &Numbers,
        times_v: bool,
        out: &mut Numbers,
    ) -> Result<()> {
        let (rows, starts, values) =
            (blocks.columns.rows(), blocks.starts.as_slice()?, blocks.values.as_slice()?);
        let (v, out) = (v.as_slice()?, SharedSlice::new(out.as_mut_slice()?));
        (0..rows.len()).into_par_iter().step_by(RUN).for_each(|first| {
            let mut twice = Vec::new();
            vectorised(
                #[inline(always)]
                || {
                    for j in first..rows.len().min(first + RUN) {
                        // SAFETY: the columns' ranges are disjoint.
                        let (v, out) = (&v[rows.range(j)], unsafe { out.part(rows.range(j)) });
                        multiply_block(&values[stored(starts[j], v.len())], v, out, &mut twice);
                        for i in 0..v.len() {
                            out[i] = scale * out[i] * if times_v { v[i] } else { 1.0 };
                        }
                    }
                },
            )
        });
        Ok(())
    }

    fn scale(&self, values: &Numbers, scale: f64, out: &mut Numbers) -> Result<()> {
        let values = values.as_slice()?;
        set_each(out.as_mut_slice()?, |k| scale * values[k]);
        Ok(())
    }

    fn list_entries(&self, blocks: &Blocks, rows: &mut Vector<i32>, columns: &mut Vector<i32>) -> Result<()> {
        let (rows, columns) =
            (SharedSlice::new(rows.as_mut_slice()?), SharedSlice::new(columns.as_mut_slice()?));
        blocks.starts.as_slice()?.par_iter().enumerate().with_min_len(RUN).for_each(|(j, &start)| {
            let variables = blocks.columns.rows().range(j);
            // SAFETY: the blocks are disjoint.
            let [rows, columns] =
                [rows, columns].map(|it| unsafe { it.part(stored(start, variables.len())) });
            pairs(variables.len()).enumerate().for_each(|(k, (a, b))| {
                (rows[k], columns[k]) =
                    ((variables.start + a.max(b)) as i32, (variables.start + a.min(b)) as i32)
            });
        });
        Ok(())
    }

    fn evaluate(
        &self,
        columns: &Columns,
        formula: Formula,
        operands: Operands,
        out: &mut Numbers,
    ) -> Result<()> {
        let Operands { samples, x, y, v } = operands;
        let (x, y, v) =
            (x.as_slice()?, y.map_or(Ok(&[][..]), Vector::as_slice)?, v.map(Vector::as_slice).transpose()?);
        let (diagonals, weights, out) =
            (columns.diagonals.as_slice()?, columns.pattern.nnz(), out.as_mut_slice()?);
        let (d, exp_z) = (|j: usize| diagonals[j] as usize, |j: usize| x[weights + j].exp());
        let v = |k: usize| v.map_or(1.0, |v| v[k]);
        match formula {
            Formula::Constraints => set_each(out, |j| exp_z(j) - x[d(j)]),
            Formula::Jacobian => set_each(out, |k| if k.is_multiple_of(2) { -1.0 } else { exp_z(k / 2) }),
            Formula::JacobianProduct => set_each(out, |j| exp_z(j) * v(weights + j) - v(d(j))),
            Formula::TransposedProduct => {
                (0..y.len()).for_each(|j| out[d(j)] = -y[j]);
                set_each(&mut out[weights..], |j| exp_z(j) * y[j]);
            }
            Formula::Curvature => set_each(out, |j| y[j] * exp_z(j) * v(weights + j)),
            Formula::Likelihood => set_each(out, |j| -samples * v(weights + j)),
        }
        Ok(())
    }
}

/// With `v` and the sums each laid out twice in a row, no index has to wrap round.
#[inline(always)]
fn multiply_block(block: &[f64], v: &[f64], out: &mut [f64], twice: &mut Vec<f64>) {
    let size = v.len();
    twice.clear();
    twice.extend_from_slice(v);
    twice.extend_from_slice(v);
    twice.resize(4 * size, 0.0);
    let (v_twice, mirrored) = twice.split_at_mut(2 * size);
    for i in 0..size {
        out[i] = block[i] * v[i];
    }
    for (distance, diagonal) in block.chunks(size).enumerate().skip(1) {
        host::prefetch(diagonal.as_ptr().wrapping_add(512), size);
        let len = diagonal.len();
        let (out, v, ahead, mirrored) =
            (&mut out[..len], &v[..len], &v_twice[distance..][..len], &mut mirrored[distance..][..len]);
        for i in 0..len {
            out[i] += diagonal[i] * ahead[i];
            mirrored[i] += diagonal[i] * v[i];
        }
    }
    for i in 0..size {
        out[i] += mirrored[i] + mirrored[size + i];
    }
}
