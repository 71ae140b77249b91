//! The walk over the fronts on a GPU, in two launches for each level of the tree.

mod inverse;
mod plan;
mod solve;

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use self::plan::{Layout, Level, Plan, Task};
use super::{SLAB, Shape, Supernodes, Symbolic};
use crate::{
    Device, Result, Scalar, Vector,
    dense::tiled,
    device::{
        Indices,
        cuda::{Address, Argument, Define, Gpu, Grid, Kernel, Program, WARP},
    },
    matrix::indices::invert_permutation,
};

const _: () = assert!(SLAB == WARP);

pub(crate) const WAITING: &str = include_str!("../../device/cuda/waiting.cuh");

/// What any kernel over fronts needs.
pub(crate) const FRONTS: &str =
    concat!(include_str!("../../dense/cuda/view.cuh"), include_str!("fronts.cuh"));

/// What a kernel for thin fronts needs after that, and one for the tiles of the others.
pub(crate) const THIN_FRONTS: &str = include_str!("thin.cuh");
pub(crate) const THICK_FRONTS: &str = include_str!("thick.cuh");

/// What a kernel that pivots needs after [`FRONTS`], and for its tiles after [`THICK_FRONTS`].
pub(crate) const PIVOTING: &str = include_str!("pivoting.cuh");
pub(crate) const TILE_SLABS: &str = include_str!("slabs.cuh");

static BORDER: Program = Program { name: "border", files: &[FRONTS, include_str!("border.cu")] };

/// The columns that a warp assembles at once: `BUNCH` in fronts.cuh.
const BUNCH: usize = 16;

/// The threads in a block of a kernel for thin fronts, or over values.
pub(crate) const THREADS: usize = 128;

fn border_defines<T: Scalar>() -> [Define; 2] {
    [Define::Type("T", T::CUDA), Define::Int("THREADS", THREADS)]
}

fn upload<Record: Pod>(table: &[Record], device: &Device) -> Result<Indices> {
    Vector::from(bytemuck::cast_slice(table)).to(device)
}

/// `Tree` in fronts.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tree {
    fronts: Address,
    slabs: Address,
    links: Address,
    rows: Address,
    order: Address,
    panels: Address,
    updates: Address,
    panels_len: u64,
    updates_len: u64,
    slab_count: u64,
}

/// `Numbering` in fronts.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Numbering {
    numbers: Address,
    owners: Address,
}

const _: () = assert!(size_of::<Tree>() == 80 && size_of::<Numbering>() == 16);

fn scalars_len(supernodes: &Supernodes, layout: &Layout, shape: Shape) -> usize {
    let [panels, updates] =
        [supernodes.panels_len(), layout.len].map(|len| len.saturating_mul(shape.triangles()));
    panels.saturating_add(updates.max(solve::exchange_len(supernodes)))
}

/// About the bytes of triangular [`Fronts`]. A front has some 160 of tables.
pub(crate) fn memory<T: Scalar>(symbolic: &Symbolic) -> Result<usize> {
    let supernodes = &symbolic.supernodes;
    let tables = 160 * supernodes.len() + 4 * supernodes.all_rows().len() + 12 * supernodes.order.len();
    Ok(scalars_len(supernodes, &Layout::new(supernodes)?, Shape::Triangle)
        .saturating_mul(size_of::<T>())
        .saturating_add(tables))
}

/// The memory of a factor, and the plan for its work.
pub(crate) struct Fronts<T> {
    pub gpu: &'static Gpu,
    symbolic: Arc<Symbolic>,
    shape: Shape,
    pub tree: Tree,
    pub numbering: Numbering,
    /// What those two point to.
    _tables: [Indices; 7],
    sweeps: [Indices; 2],
    thin: Indices,
    tasks: Indices,
    levels: Vec<Level>,
    border: Option<u32>,
    inversion: Option<inverse::Tables>,
    /// The slabs of all fronts.
    pub slabs: usize,
    /// The panels, and then the updates, whose memory the solves use too.
    scalars: Vector<'static, T>,
    /// For a solve that needs more than that.
    wide_exchange: Option<Vector<'static, T>>,
    /// For each slab of each triangle, the columns in which it is finished; then a ticket for each level.
    counters: Indices,
}

impl<T: Scalar> Fronts<T> {
    /// A factor that does not fit is refused before its tables are made.
    pub fn new(symbolic: &Arc<Symbolic>, shape: Shape, gpu: &'static Gpu) -> Result<Self> {
        let (supernodes, device) = (&symbolic.supernodes, &Device::from(gpu));
        let layout = Layout::new(supernodes)?;
        let scalars = Vector::for_overwrite(scalars_len(supernodes, &layout, shape), device)?;
        let plan = Plan::new(supernodes, &layout, shape, tiled::side::<T>(gpu.acts_as_chip))?;
        let tables = [
            upload(&plan.fronts, device)?,
            upload(&plan.slabs, device)?,
            upload(&plan.links, device)?,
            upload(supernodes.all_rows(), device)?,
            upload(&supernodes.order, device)?,
            upload(&invert_permutation(&supernodes.order)?, device)?,
            upload(&plan.owners, device)?,
        ];
        let [fronts, slabs, links, rows, order, numbers, owners] = tables.each_ref().map(Address::of);
        let panels = Address::of(&scalars);
        let updates = panels.add::<T>(shape.triangles() * supernodes.panels_len());
        let slab_count = plan.slabs.len() - 1;
        Ok(Self {
            gpu,
            symbolic: symbolic.clone(),
            shape,
            tree: Tree {
                fronts,
                slabs,
                links,
                rows,
                order,
                panels,
                updates,
                panels_len: supernodes.panels_len() as u64,
                updates_len: layout.len as u64,
                slab_count: slab_count as u64,
            },
            numbering: Numbering { numbers, owners },
            _tables: tables,
            sweeps: [upload(&plan.sweeps[0], device)?, upload(&plan.sweeps[1], device)?],
            thin: upload(&plan.thin, device)?,
            tasks: upload(&plan.tasks, device)?,
            slabs: slab_count,
            counters: Vector::for_overwrite(shape.triangles() * slab_count + plan.levels.len(), device)?,
            levels: plan.levels,
            border: plan.border,
            inversion: None,
            scalars,
            wide_exchange: None,
        })
    }

    pub fn supernodes(&self) -> &Supernodes {
        &self.symbolic.supernodes
    }

    /// A triangle of each supernode's front in its own columns, by columns, one after the other.
    pub fn panels(&self, triangle: usize) -> Result<Vector<'_, T>> {
        let len = self.supernodes().panels_len();
        self.scalars.slice(triangle * len..(triangle + 1) * len)
    }

    /// Those of all triangles.
    pub fn panels_mut(&mut self) -> Result<Vector<'_, T>> {
        self.scalars.slice_mut(0..self.panels_len())
    }

    fn panels_len(&self) -> usize {
        self.shape.triangles() * self.supernodes().panels_len()
    }

    /// Eliminates every front. `thin` is asked for its kernel only if there are thin fronts.
    ///
    /// # Safety
    /// The panels hold the matrix. The kernels take the parameters that thin.cuh and thick.cuh state, the last of which is `pivoting`.
    pub unsafe fn eliminate(
        &mut self,
        thin: impl FnOnce() -> Result<Kernel>,
        thick: Kernel,
        pivoting: &dyn Argument,
    ) -> Result<()> {
        self.counters.fill_bytes(0)?;
        let (gpu, finished) = (self.gpu, Address::of(&self.counters));
        let thin = (!self.thin.is_empty()).then(thin).transpose()?;
        for (level, Level { thin: fronts, tasks, .. }) in self.levels.iter().enumerate() {
            if let Some(thin) = thin {
                let listed = Address::of(&self.thin).add::<u32>(fronts.start);
                let grid = Grid::one_each(WARP * fronts.len(), THREADS);
                // SAFETY: the plan lists fronts whose children are in earlier launches.
                unsafe { thin.launch(grid, [&self.tree, &listed, &(fronts.len() as u32), pivoting]) }?;
            }
            let listed = Address::of(&self.tasks).add::<Task>(tasks.start);
            let board =
                tiled::Board::new(gpu, finished.add::<u32>(self.shape.triangles() * self.slabs + level));
            let grid = tiled::grid::<T>(gpu, true, tasks.len());
            // SAFETY: as above, and each tile is listed after those that it waits for.
            unsafe {
                thick.launch(grid, [&self.tree, &listed, &(tasks.len() as u32), &board, &finished, pivoting])
            }?;
        }
        self.border.map_or(Ok(()), |border| self.assemble(border))
    }

    /// Adds the children's updates to the border's panels.
    fn assemble(&self, border: u32) -> Result<()> {
        let (size, triangles) = (self.supernodes().border_columns().len(), self.shape.triangles());
        let grid = Grid::one_each(triangles * size.div_ceil(BUNCH) * size.next_multiple_of(WARP), THREADS);
        let kernel = self.gpu.kernel(&BORDER, &border_defines::<T>(), c"assemble")?;
        // SAFETY: the border is a root, so nothing has overwritten its children's updates.
        unsafe { kernel.launch(grid, [&self.tree, &border, &(triangles as u32)]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{compile_for_every_chip, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        compile_for_every_chip(&BORDER, &each_type!(border_defines()), &["assemble"]);
    }
}
