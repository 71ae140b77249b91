//! The softmax over incoming edges, and its backward pass.

use bytemuck::{Pod, Zeroable};

use super::{
    PIECES,
    groups::{self, Lanes, aligned_elements},
    one_each,
};
use crate::{
    Feature, Result, Vector,
    device::cuda::{Address, Define, Gpu, Program},
    graph::adjacency::Adjacency,
};

static PROGRAM: Program =
    Program { name: "graph-softmax", files: &[PIECES, groups::HEADER, include_str!("softmax.cu")] };

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arrays {
    values: Address,
    gradient: Address,
    out: Address,
    parts: Address,
    width: u64,
}

fn defines<T: Feature>(lanes: Lanes, has_ids: bool, is_backward: bool) -> Vec<Define> {
    [lanes.defines::<T>(has_ids), vec![Define::Int("BACKWARD", is_backward.into())]].concat()
}

/// Each array has `width` elements for each edge.
pub fn softmax<T: Feature>(
    gpu: &'static Gpu,
    adjacency: &Adjacency,
    width: usize,
    values: &Vector<T>,
    gradient: Option<&Vector<T>>,
    out: &mut Vector<T>,
) -> Result<()> {
    let alignments =
        [aligned_elements(values), aligned_elements(out), aligned_elements(gradient.unwrap_or(values))];
    let pack = alignments.into_iter().fold(1 << width.trailing_zeros(), usize::min);
    let lanes = Lanes::new::<T>(adjacency, pack, [width / pack, 1], pack);
    let defines = defines::<T>(lanes, adjacency.ids.is_some(), gradient.is_some());
    let kernel = |name| gpu.kernel(&PROGRAM, &defines, name);

    let parts = Vector::<T::Sum>::for_overwrite(2 * adjacency.slots() * width, adjacency.device())?;
    let arrays = Arrays {
        values: Address::of(values),
        gradient: gradient.map_or(Address::NULL, Address::of),
        out: Address::from_ptr(out.as_mut_ptr()?),
        parts: Address::of(&parts),
        width: width as u64,
    };
    let (graph, grid, splits) =
        (groups::Arrays::of(adjacency), lanes.grid(adjacency, width / pack)?, adjacency.plan.splits.len());
    // SAFETY: the arrays have a row for each edge id or slot, and are aligned for their packs.
    unsafe {
        kernel(c"summarise")?.launch(grid, [&graph, &arrays])?;
        if splits > 0 {
            kernel(c"merge")?.launch(one_each(splits * width), [&graph, &arrays])?;
            kernel(c"write_parts")?.launch(grid, [&graph, &arrays])?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn every_type_compiles() {
    fn variants<T: Feature>() -> Vec<Vec<Define>> {
        let narrow = Lanes { pack: 1, edge: 8, kept: 1, sum: 1 };
        let wide = Lanes { pack: 16 / size_of::<T>(), edge: 1, kept: 16, sum: 1 };
        [false, true].map(|back| [defines::<T>(narrow, back, back), defines::<T>(wide, !back, back)]).concat()
    }
    let variants =
        [variants::<f32>(), variants::<f64>(), variants::<crate::f16>(), variants::<crate::bf16>()];
    crate::device::cuda::compile_for_every_chip(
        &PROGRAM,
        &variants.concat(),
        &["summarise", "merge", "write_parts"],
    );
}
