//! Launching a walk.

use bytemuck::{Pod, Zeroable};

use super::{
    detour,
    groups::{self, aligned_elements},
    one_each,
    variant::{PROGRAM, Variant},
};
use crate::{
    Feature, Result, Vector,
    device::cuda::{Address, Gpu},
    graph::{
        space::{OPERANDS, Space},
        walk::{Ids, Routing, Walk, Winners},
    },
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Operands {
    values: [Address; OPERANDS],
    routes: Address,
    widths: [u32; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Output {
    values: Address,
    winners: [Address; 2],
    part_values: Address,
    part_winners: Address,
    width: u64,
}

pub fn walk<T: Feature>(
    gpu: &'static Gpu,
    walk: &Walk<T>,
    space: &Space,
    out: &mut Vector<T>,
    mut winners: Winners,
) -> Result<()> {
    let Walk { adjacency, operands, routing, .. } = walk;
    let (routes, won) = match routing {
        Routing::Whole => (Address::NULL, None),
        Routing::Shared(offsets) => (Address::of(offsets), None),
        Routing::Won(ids) => (Address::of(&ids.words), Some(*ids)),
    };
    // A pack of ids moves in words of 16 bytes, so an array that is not aligned to those moves one by one.
    let ids: Vec<&Ids> = won.into_iter().chain(winners.iter().flatten()).collect();
    let wide_ids = ids.first().map(|ids| ids.is_wide);
    let aligned =
        if ids.iter().all(|ids| aligned_elements(&ids.words) == 4) { aligned_elements(out) } else { 1 };
    let packed = operands.iter().zip(space.axes[0].strides).filter(|(_, stride)| *stride == 1);
    let aligned = packed.map(|((_, tensor), _)| aligned_elements(tensor.values())).fold(aligned, usize::min);
    let Variant { lanes, merging_lanes, kept, summed, reorders, defines } =
        Variant::new(walk, space, aligned, wide_ids);

    let (mut inputs, mut reordered) = (Operands { routes, ..Operands::zeroed() }, Vec::new());
    for (k, (_, tensor)) in operands.iter().enumerate() {
        (inputs.values[k], inputs.widths[k]) = (Address::of(tensor.values()), space.widths[k] as u32);
        if let (Some(ids), true) = (&adjacency.ids, reorders[k]) {
            let in_order = detour::in_order(gpu, adjacency, ids, tensor.values())?;
            inputs.values[k] = Address::of(&in_order);
            reordered.push(in_order);
        }
    }

    let splits = if walk.reduce.is_some() { adjacency.plan.splits.len() } else { 0 };
    let (parts, device) = (if splits > 0 { adjacency.slots() * space.width } else { 0 }, adjacency.device());
    let part_values = Vector::<T::Sum>::for_overwrite(parts, device)?;
    let has_winners = winners.iter().any(Option::is_some);
    let part_winners = has_winners.then(|| Vector::<u32>::for_overwrite(parts, device)).transpose()?;
    let [nodes, edges] =
        winners.each_mut().map(|ids| ids.as_mut().map(|ids| ids.words.as_mut_ptr()).transpose());
    let output = Output {
        values: Address::from_ptr(out.as_mut_ptr()?),
        winners: [nodes?, edges?].map(|start| start.map_or(Address::NULL, |start| Address::from_ptr(start))),
        part_values: Address::of(&part_values),
        part_winners: part_winners.as_ref().map_or(Address::NULL, Address::of),
        width: space.width as u64,
    };

    let (graph, grid) = (groups::Arrays::of(adjacency), lanes.grid(adjacency, kept.volume as usize)?);
    // SAFETY: every array has a row for each index of its place, of the width that the axes span, and is aligned
    // for its packs.
    unsafe {
        gpu.kernel(&PROGRAM, &defines, c"walk")?.launch(grid, [&graph, &inputs, &kept, &summed, &output])?;
        gpu.kernel(&PROGRAM, &defines, c"merge")?
            .launch(one_each(splits * space.width * merging_lanes), [&graph, &output])
    }
}
