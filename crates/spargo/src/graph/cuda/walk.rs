//! Specialising and launching a walk.

use bytemuck::{Pod, Zeroable};

use super::{
    PIECES, gather,
    groups::{self, Lanes, aligned_elements},
    one_each,
};
use crate::{
    Feature, Result, Vector,
    device::cuda::{Address, Define, Gpu, Program, WARP},
    graph::{
        space::{Axis, OPERANDS, Space},
        walk::{Ids, Place, Routing, Walk, Winners},
    },
};

static PROGRAM: Program = Program {
    name: "graph-walk",
    files: &[PIECES, groups::HEADER, include_str!("terms.cuh"), include_str!("walk.cu")],
};

/// The kernels' numbers for what `Place` and `Reduce` have no variant for.
const POSITION: usize = 3;
const ABSENT: usize = 4;
const EACH_EDGE: usize = 4;

/// The bytes that a lane has under way. With 32 or more warps on a multiprocessor, that hides the memory's latency.
const BYTES_IN_FLIGHT: usize = 64;

/// The edges of a batch whose indices one lane holds, at most.
const MOST_HELD: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Operands {
    values: [Address; OPERANDS],
    routes: Address,
    widths: [u32; 4],
}

/// A kernel takes only as many as there are. Each at least doubles the terms, of which there are at most 2²⁸.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Axes {
    volume: u32,
    axes: [[u32; 1 + OPERANDS]; 28],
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

/// Everything that a walk's kernel is compiled for.
struct Variant {
    lanes: Lanes,
    /// The kept axes and the summed ones, with how many there are.
    axes: [(usize, Axes); 2],
    /// Whether the operands of one number an edge are first put in the adjacency's order.
    /// Reading one by id costs a whole sector, which is then paid once and not for each tile.
    reorders: bool,
    defines: Vec<Define>,
}

impl Variant {
    /// `aligned` elements can be moved at once. `wide_ids` is the width of the winners, if any are read or written.
    fn new<T: Feature>(walk: &Walk<T>, space: &Space, aligned: usize, wide_ids: Option<bool>) -> Self {
        let (fastest, has_ids) = (space.axes[0], walk.adjacency.ids.is_some());
        let pack = aligned.min(1 << fastest.extent.trailing_zeros());
        let mut packed = space.axes.clone();
        packed[0] = Axis {
            extent: fastest.extent / pack,
            strides: fastest.strides.map(|step| step * pack),
            ..fastest
        };
        let axes = [false, true]
            .map(|is_summed| Axes::new(packed.iter().filter(|axis| axis.is_summed == is_summed)));
        let [kept, summed] = axes.map(|(_, axes)| axes.volume as usize);
        let lanes =
            Lanes::new::<T>(walk.adjacency, pack, [kept, summed], if fastest.is_summed { 1 } else { pack });
        let (trips, reorders) = (summed.div_ceil(lanes.sum), has_ids && kept > lanes.kept);

        let (mut defines, mut bytes) = (lanes.defines::<T>(has_ids), 0);
        for (k, names) in
            [["PLACE_A", "NEED_A"], ["PLACE_B", "NEED_B"], ["PLACE_C", "NEED_C"]].iter().enumerate()
        {
            let need = usize::from(space.widths[k] > 1) + fastest.strides[k];
            let place = match walk.operands.get(k) {
                Some((Place::Edge, _)) if reorders && need == 0 => POSITION,
                Some(&(place, _)) => place as usize,
                None => ABSENT,
            };
            if need == 2 && place != Place::Row as usize {
                bytes += pack * size_of::<T>();
            }
            defines.extend([Define::Int(names[0], place), Define::Int(names[1], need)]);
        }
        let routing = match walk.routing {
            Routing::Whole => 0,
            Routing::Shared(_) => 1,
            Routing::Won(_) => 2,
        };
        bytes += if routing == 2 { pack * size_of::<u32>() } else { 0 };
        let (batch, unrolled) = (WARP.min(MOST_HELD * lanes.group()), if trips <= 4 { trips } else { 2 });
        let depth =
            (BYTES_IN_FLIGHT / (bytes.max(1) * unrolled.div_ceil(2))).clamp(2, 8).min(batch / lanes.edge);
        defines.extend([
            Define::Type("Id", if wide_ids == Some(true) { "u64" } else { "u32" }),
            Define::Int("FORMULA", walk.formula as usize),
            Define::Int("ROUTING", routing),
            Define::Int("REDUCE", walk.reduce.map_or(EACH_EDGE, |reduce| reduce as usize)),
            Define::Int("WINNERS", (wide_ids.is_some() && routing != 2).into()),
            Define::Int("KEPT_AXES", axes[0].0),
            Define::Int("SUMMED_AXES", axes[1].0),
            Define::Int("SUMS_PACK", fastest.is_summed.into()),
            Define::Int("TRIPS", trips),
            Define::Int("UNROLLED_TRIPS", unrolled),
            Define::Int("BATCH", batch),
            Define::Int("DEPTH", 1 << depth.ilog2()),
        ]);
        Self { lanes, axes, reorders, defines }
    }
}

impl Axes {
    fn new<'a>(given: impl Iterator<Item = &'a Axis>) -> (usize, Self) {
        let (mut count, mut all) = (0, Self { volume: 1, ..Self::zeroed() });
        for &Axis { extent, strides: [a, b, c], .. } in given {
            all.axes[count] = [extent, a, b, c].map(|number| number as u32);
            (count, all.volume) = (count + 1, all.volume * extent as u32);
        }
        (count, all)
    }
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
    let (mut wide_ids, mut aligned) = (None, aligned_elements(out));
    let mut note = |ids: &Ids| {
        wide_ids = Some(ids.is_wide);
        aligned = if aligned_elements(&ids.words) == 4 { aligned } else { 1 };
    };
    won.into_iter().for_each(&mut note);
    winners.iter().flatten().for_each(note);
    let packed = operands.iter().zip(space.axes[0].strides).filter(|(_, stride)| *stride == 1);
    let aligned = packed.map(|((_, tensor), _)| aligned_elements(tensor.values())).fold(aligned, usize::min);
    let Variant { lanes, axes: [(_, kept), (_, summed)], reorders, defines } =
        Variant::new(walk, space, aligned, wide_ids);

    let (mut inputs, mut reordered) = (Operands { routes, ..Operands::zeroed() }, Vec::new());
    for (k, &(place, tensor)) in operands.iter().enumerate() {
        (inputs.values[k], inputs.widths[k]) = (Address::of(tensor.values()), space.widths[k] as u32);
        if let (Some(ids), true, Place::Edge, 1) = (&adjacency.ids, reorders, place, space.widths[k]) {
            let in_order = gather(gpu, tensor.values(), ids)?;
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
        gpu.kernel(&PROGRAM, &defines, c"merge")?.launch(one_each(splits * space.width), [&graph, &output])
    }
}

/// The variants are too many to list, so this takes each value of each define, with the others in rotation.
#[test]
#[ignore = "needs NVRTC"]
fn a_cross_section_compiles() {
    use crate::{
        Device, Tensor,
        graph::{Graph, Reduce, walk::Formula::*},
    };

    fn variants<T: Feature>(turn: usize) -> Vec<Vec<Define>> {
        let shapes: [[&[usize]; 3]; 6] = [
            [&[64], &[], &[64]],
            [&[], &[], &[]],
            [&[8, 8], &[8, 1], &[8, 8]],
            [&[602], &[602], &[1]],
            [&[2, 3, 16], &[3, 1], &[2, 1, 16]],
            [&[8, 16], &[8, 16], &[8, 1]],
        ];
        let formulas = [(Mul, 2), (Copy, 1), (Add, 2), (Negate, 1), (Sub, 2), (DivisorSlope, 3), (Div, 2)];
        let variant = |k: usize| {
            let ([a, b, out], (formula, count)) = (shapes[k % 6], formulas[(k + turn) % 7]);
            let ends = Vector::from(vec![k as u32 / 6, 0]);
            let graph = Graph::from_coo(2, 2, &ends, &ends).unwrap();
            let (tensor, shapes) = (Tensor::<T>::zeros(&[], &Device::cpu()).unwrap(), &[a, b, b][..count]);
            let places = [Place::Neighbour, Place::Edge, Place::Row];
            let ids = Ids { words: ends.view(), is_wide: k.is_multiple_of(2) };
            let reduce = match k % 6 {
                ..3 => Some([Reduce::Sum, Reduce::Max, Reduce::Mean, Reduce::Min][(k + turn) % 4]),
                _ => (k / 6 == turn % 2).then_some(Reduce::Sum),
            };
            let has_winners = reduce.is_some_and(Reduce::has_winners);
            let route = if has_winners { 0 } else { (k / 2 + turn) % 3 };
            let routing = [Routing::Whole, Routing::Shared(&ends), Routing::Won(&ids)][route];
            let operands = (0..count).map(|i| (places[(i + k / 5) % 3], &tensor)).collect();
            let walk = Walk { adjacency: graph.incoming(), formula, operands, routing, reduce };
            let wide_ids = (has_winners || route == 2).then_some(ids.is_wide);
            Variant::new(&walk, &Space::new(shapes, out), 16 / size_of::<T>(), wide_ids).defines
        };
        (0..12).map(variant).collect()
    }
    let variants =
        [variants::<f32>(0), variants::<f64>(1), variants::<crate::f16>(2), variants::<crate::bf16>(3)];
    crate::device::cuda::compile_for_every_chip(&PROGRAM, &variants.concat(), &["walk", "merge"]);
}
