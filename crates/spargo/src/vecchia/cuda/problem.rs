//! The evaluations of the constrained form.

use bytemuck::{Pod, Zeroable};

use super::{Cuda, THREADS, arguments::ColumnArrays};
use crate::{
    Result, Vector,
    device::cuda::{Address, Grid},
    vecchia::{
        blocks::Blocks,
        columns::Columns,
        engine::{Evaluator, Formula, Numbers, Operands},
    },
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BlockArrays {
    offsets: Address,
    owners: Address,
    starts: Address,
    values: Address,
    rows: u64,
}

/// With a thread for each row.
fn arrays_and_grid(blocks: &Blocks) -> (BlockArrays, Grid) {
    let arrays = BlockArrays {
        offsets: ColumnArrays::of(&blocks.columns).offsets,
        owners: Address::of(&blocks.owners),
        starts: Address::of(&blocks.starts),
        values: Address::of(&blocks.values),
        rows: blocks.owners.len() as u64,
    };
    (arrays, Grid::one_each(blocks.owners.len(), THREADS))
}

impl Evaluator for Cuda {
    fn multiply(
        &self,
        blocks: &Blocks,
        scale: f64,
        v: &Numbers,
        times_v: bool,
        out: &mut Numbers,
    ) -> Result<()> {
        let ((arrays, grid), out) = (arrays_and_grid(blocks), Address::from_ptr(out.as_mut_ptr()?));
        // SAFETY: both vectors have an entry for each row.
        unsafe { self.on_vectors(c"multiply")?.launch(grid, [&arrays, &scale, v, &u32::from(times_v), &out]) }
    }

    fn scale(&self, values: &Numbers, scale: f64, out: &mut Numbers) -> Result<()> {
        let (grid, out) =
            (Grid::one_each(values.len().div_ceil(4), THREADS), Address::from_ptr(out.as_mut_ptr()?));
        // SAFETY: both vectors have this length.
        unsafe {
            self.on_vectors(c"scale_blocks")?.launch(grid, [values, &(values.len() as u64), &scale, &out])
        }
    }

    fn list_entries(&self, blocks: &Blocks, rows: &mut Vector<i32>, columns: &mut Vector<i32>) -> Result<()> {
        let (arrays, grid) = arrays_and_grid(blocks);
        // SAFETY: both vectors have an entry for each of the blocks' values.
        unsafe { self.on_vectors(c"list_entries")?.launch(grid, [&arrays, rows, columns]) }
    }

    fn evaluate(
        &self,
        columns: &Columns,
        formula: Formula,
        operands: Operands,
        out: &mut Numbers,
    ) -> Result<()> {
        let (Operands { samples, x, y, v }, out) = (operands, Address::from_ptr(out.as_mut_ptr()?));
        let [y, v] = [y, v].map(|vector| vector.map_or(Address::NULL, Address::of));
        let (sites, weights, grid) =
            (columns.len() as u32, columns.pattern.nnz() as u32, Grid::one_each(columns.len(), THREADS));
        // SAFETY: the formula's operands are there, and all have their lengths.
        unsafe {
            self.on_vectors(c"evaluate")?.launch(
                grid,
                [&(formula as u32), &columns.diagonals, &sites, &weights, &samples, x, &y, &v, &out],
            )
        }
    }
}
