//! The analysis, as it lies on a GPU.

use bytemuck::{Pod, Zeroable};

use super::slices::Slices;
use crate::{
    Device, Result, Vector,
    device::{
        cuda::{Address, Gpu},
        host,
    },
    ilu::structure::{Structure, Triangle},
    matrix::indices::NONE,
};

/// Set in a slot's row if that row is coupled.
const COUPLED: u32 = 1 << 31;

pub(in crate::ilu) struct Plan {
    pub(super) gpu: &'static Gpu,
    pub(super) lower: Layout,
    pub(super) upper: Layout,
    /// For each slot of `U`, the same row's slot in `L`.
    pub(super) links: Vector<'static, u32>,
    /// For each block `(i, k)` of `L`, the position of `(k, i)` in the matrix, or [`NONE`].
    pub(super) mirrors: Vector<'static, u32>,
    pub(super) splits: Vector<'static, u32>,
    /// The elimination's work for one warp: a slice of `L`, and [`NONE`] or the one coupled row of it to take.
    pub(super) tasks: Vector<'static, u32>,
    /// The tasks that can run at once.
    pub(super) task_breadth: usize,
    pub(super) has_coupled_rows: bool,
}

/// A triangle's [`Slices`] on the GPU.
pub(super) struct Layout {
    starts: Vector<'static, u32>,
    rows: Vector<'static, u32>,
    /// For each block, the slot of the row that it multiplies, or [`NONE`].
    sources: Vector<'static, u32>,
    /// The slices that can run at once.
    pub breadth: usize,
}

/// `Triangle` in `slices.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TriangleArgument {
    starts: Address,
    rows: Address,
    sources: Address,
    values: Address,
    plane: u64,
    slices: u64,
}

impl Layout {
    fn new(slices: &Slices, structure: &Structure, device: &Device) -> Result<Self> {
        let marked = |row: u32| if structure.coupled[row as usize] { row | COUPLED } else { row };
        Ok(Self {
            starts: Vector::from(bytemuck::cast_slice(&slices.starts)).to(device)?,
            rows: Vector::from(host::tabulate(slices.rows.len(), |slot| marked(slices.rows[slot]))?)
                .to(device)?,
            sources: Vector::from(slices.for_each_block(|_, column| slices.slots[column])?).to(device)?,
            breadth: breadth(&slices.levels),
        })
    }

    pub fn slices(&self) -> usize {
        self.starts.len() / 2 - 1
    }

    pub fn blocks(&self) -> usize {
        self.sources.len()
    }

    pub fn with_values(&self, values: Address, block_size: usize) -> TriangleArgument {
        let [starts, rows, sources] = [&self.starts, &self.rows, &self.sources].map(Address::of);
        TriangleArgument {
            starts,
            rows,
            sources,
            values,
            plane: (self.blocks() * block_size) as u64,
            slices: self.slices() as u64,
        }
    }
}

/// The size of the level that a typical item is in, given where the levels start.
fn breadth(levels: &[u32]) -> usize {
    let squares: usize = levels.windows(2).map(|ends| ((ends[1] - ends[0]) as usize).pow(2)).sum();
    squares.div_ceil(levels.last().map_or(1, |&items| items.max(1) as usize))
}

/// The elimination's tasks, and where each level's start.
fn tasks(lower: &Slices, structure: &Structure) -> (Vec<[u32; 2]>, Vec<u32>) {
    let (mut tasks, mut levels) = (Vec::new(), vec![0]);
    for level in lower.levels.windows(2) {
        for slice in level[0]..level[1] {
            let (first, end) = (lower.starts[slice as usize].slot, lower.starts[slice as usize + 1].slot);
            match structure.coupled[lower.rows[first as usize] as usize] {
                true => tasks.extend((0..end - first).map(|member| [slice, member])),
                false => tasks.push([slice, NONE]),
            }
        }
        levels.push(tasks.len() as u32);
    }
    (tasks, levels)
}

impl Plan {
    pub(in crate::ilu) fn new(structure: &Structure, gpu: &'static Gpu) -> Result<Self> {
        let (device, rows) = (structure.pattern.device(), structure.rows());
        let slices = |triangle| Slices::new(structure, triangle);
        let (lower, upper) = rayon::join(|| slices(Triangle::Lower), || slices(Triangle::Upper));
        let (lower, upper) = (lower?, upper?);
        let links = host::tabulate(rows.len(), |slot| lower.slots[upper.rows[slot] as usize])?;
        let mirrors =
            lower.for_each_block(|i, k| rows.find(k, i).map_or(NONE, |position| position as u32))?;
        let (tasks, task_levels) = tasks(&lower, structure);
        Ok(Self {
            gpu,
            lower: Layout::new(&lower, structure, device)?,
            upper: Layout::new(&upper, structure, device)?,
            links: Vector::from(links).to(device)?,
            mirrors: Vector::from(mirrors).to(device)?,
            splits: Vector::from(&structure.splits[..]).to(device)?,
            tasks: Vector::from(tasks.as_flattened()).to(device)?,
            task_breadth: breadth(&task_levels),
            has_coupled_rows: structure.coupled.contains(&true),
        })
    }
}
